#include "record.h"
#include "../base/cursor.h"

/* Records are in our own byte order, which spares psample_get()'s work. */
static void psample_take(struct psample_cursor *cur, void *value, size_t size)
{
	const uint8_t *bytes = psample_skip(cur, size);

	if (bytes)
		memcpy(value, bytes, size);
	else
		memset(value, 0, size);
}

static uint32_t psample_take32(struct psample_cursor *cur)
{
	uint32_t value;

	psample_take(cur, &value, sizeof(value));
	return value;
}

static uint64_t psample_take64(struct psample_cursor *cur)
{
	uint64_t value;

	psample_take(cur, &value, sizeof(value));
	return value;
}

/* A count or a size, which no record has room for if it is large. */
static uint32_t psample_take_size(struct psample_cursor *cur)
{
	uint64_t size = psample_take64(cur);

	cur->failed |= size > UINT16_MAX;
	return (uint16_t)size;
}

static const uint64_t *psample_take_words(struct psample_cursor *cur,
					  uint32_t count)
{
	return (const uint64_t *)(const void *)psample_skip(cur, 8 * count);
}

static const char *psample_take_name(struct psample_cursor *cur)
{
	size_t size = (size_t)(cur->end - cur->at);
	const uint8_t *name = psample_skip(cur, size);

	cur->failed |= !name || !memchr(name, 0, size);
	return (const char *)name;
}

/* The fields that every record has, at its start or at its end. */
static void psample_take_identity(struct psample_cursor *cur,
				  struct psample_record *record,
				  const struct psample_layout *layout)
{
	record->pid = psample_take32(cur);
	record->tid = record->writer = psample_take32(cur);
	record->time = psample_take64(cur);
	record->id = layout->fields & PSAMPLE_FIELD_ID ? psample_take64(cur) :
							 0;
}

static void psample_take_sample(struct psample_cursor *cur,
				struct psample_record *record,
				const struct psample_layout *layout)
{
	record->ip = psample_take64(cur);
	psample_take_identity(cur, record, layout);
	record->period =
		layout->fields & PSAMPLE_FIELD_PERIOD ? psample_take64(cur) : 0;
	record->chain_length = record->abi = record->stack_size = 0;
	if (layout->fields & PSAMPLE_FIELD_CHAIN) {
		record->chain_length = psample_take_size(cur);
		record->chain = psample_take_words(cur, record->chain_length);
	}
	if (!(layout->fields & PSAMPLE_FIELD_SNAPSHOT))
		return;
	record->abi = psample_take_size(cur);
	record->regs =
		psample_take_words(cur, record->abi ? layout->nr_regs : 0);
	record->stack_room = psample_take_size(cur);
	record->stack = psample_skip(cur, record->stack_room);
	if (record->stack_room)
		record->stack_size = psample_take_size(cur);
	cur->failed |= record->stack_size > record->stack_room;
}

static void psample_take_mmap(struct psample_cursor *cur,
			      struct psample_record *record)
{
	struct psample_mmap *mmap = &record->mmap;

	memset(mmap, 0, sizeof(*mmap));
	mmap->start = psample_take64(cur);
	mmap->end = mmap->start + psample_take64(cur);
	mmap->offset = psample_take64(cur);
	if (record->type == PSAMPLE_RECORD_MMAP2) {
		if (record->misc & PSAMPLE_MISC_BUILD_ID) {
			mmap->build_id_size = (uint32_t)psample_get(cur, 1);
			cur->failed |= mmap->build_id_size > 20;
			psample_skip(cur, 3);
			mmap->build_id = psample_skip(cur, 20);
		} else {
			psample_skip(cur, 4);
			mmap->minor = psample_take32(cur) & 255;
			mmap->inode = (uint32_t)psample_take64(cur);
			psample_skip(cur, 8);
		}
		psample_skip(cur, 8);
	}
	record->type = PSAMPLE_RECORD_MMAP;
	mmap->path = psample_take_name(cur);
}

int psample_record_parse(struct psample_record *record,
			 const struct psample_layout *layout, const void *bytes,
			 size_t size)
{
	struct psample_cursor cur = psample_cursor_over(bytes, size), trailer;
	struct psample_record_head head;

	psample_take(&cur, &head, sizeof(head));
	record->type = head.type;
	record->misc = head.misc;
	if (head.type == PSAMPLE_RECORD_SAMPLE) {
		psample_take_sample(&cur, record, layout);
		return cur.failed ? -EBADMSG : 0;
	}
	trailer = cur;
	trailer.at = cur.end = psample_time_offset(layout, head) - 8u;
	psample_take_identity(&trailer, record, layout);
	cur.failed |= trailer.failed;

	switch (head.type) {
	case PSAMPLE_RECORD_MMAP:
	case PSAMPLE_RECORD_MMAP2:
	case PSAMPLE_RECORD_COMM:
		record->pid = psample_take32(&cur);
		record->tid = psample_take32(&cur);
		if (head.type == PSAMPLE_RECORD_COMM)
			record->comm = psample_take_name(&cur);
		else
			psample_take_mmap(&cur, record);
		break;
	case PSAMPLE_RECORD_FORK:
	case PSAMPLE_RECORD_EXIT:
		record->pid = psample_take32(&cur);
		record->parent_pid = psample_take32(&cur);
		record->tid = psample_take32(&cur);
		record->parent_tid = psample_take32(&cur);
		break;
	case PSAMPLE_RECORD_LOST:
		psample_skip(&cur, 8);
		record->lost = psample_take64(&cur);
		break;
	case PSAMPLE_RECORD_CPU_SWITCH:
		record->type = PSAMPLE_RECORD_SWITCH;
		break;
	}
	return cur.failed ? -EBADMSG : 0;
}
