#include "parse.h"

uint64_t psample_take64(struct psample_cursor *cur)
{
	const uint8_t *bytes = psample_skip(cur, 8);
	uint64_t value = 0;

	if (bytes)
		memcpy(&value, bytes, 8);
	return value;
}

static void psample_take_pair(struct psample_cursor *cur, uint32_t *first,
			      uint32_t *second)
{
	uint64_t both = psample_take64(cur);

	*first = (uint32_t)(PSAMPLE_BIG_ENDIAN ? both >> 32 : both);
	*second = (uint32_t)(PSAMPLE_BIG_ENDIAN ? both : both >> 32);
}

static const char *psample_take_name(struct psample_cursor *cur)
{
	size_t size = (size_t)(cur->end - cur->at);
	const uint8_t *name = psample_skip(cur, size);

	cur->failed |= !name || !memchr(name, 0, size);
	return (const char *)name;
}

/* What every record has: a sample after its address, and others at the end. */
struct psample_identity_fields {
	uint32_t pid, tid;
	uint64_t time, id;
};

static void psample_take_sample(struct psample_cursor *cur,
				struct psample_record *record)
{
	unsigned mode = record->misc & PSAMPLE_PERF_RECORD_MISC_CPUMODE_MASK;

	record->type = PSAMPLE_RECORD_SAMPLE;
	record->count = 1;
	record->ip = psample_take64(cur);
	if (mode != PSAMPLE_PERF_RECORD_MISC_USER)
		record->state = record->tid ? PSAMPLE_STATE_KERNEL :
					      PSAMPLE_STATE_IDLE;
	cur->at += sizeof(struct psample_identity_fields);
	record->rest_size = (uint32_t)(cur->end - cur->at);
	record->rest = cur->data + cur->at;
}

static void psample_take_mmap(struct psample_cursor *cur,
			      struct psample_record *record, int is_mmap2)
{
	struct psample_mmap *mmap = &record->mmap;
	uint32_t major;

	record->type = PSAMPLE_RECORD_MMAP;
	psample_take_pair(cur, &record->pid, &record->tid);
	mmap->start = psample_take64(cur);
	mmap->end = mmap->start + psample_take64(cur);
	mmap->offset = psample_take64(cur);
	if (PSAMPLE_WHOLE && is_mmap2 &&
	    record->misc & PSAMPLE_PERF_RECORD_MISC_MMAP_BUILD_ID) {
		mmap->build_id_size = (uint32_t)psample_get(cur, 1);
		cur->failed |= mmap->build_id_size > 20;
		psample_skip(cur, 3);
		mmap->build_id = psample_skip(cur, 28);
	} else if (is_mmap2) {
		psample_take_pair(cur, &major, &mmap->minor);
		mmap->minor &= 255;
		mmap->inode = (uint32_t)psample_take64(cur);
		psample_skip(cur, 16);
	}
	mmap->path = psample_take_name(cur);
}

int psample_record_parse(struct psample_record *record, const void *bytes,
			 size_t size)
{
	struct psample_cursor cur = psample_cursor_over(bytes, size);
	struct psample_perf_event_header header;
	struct psample_identity_fields identity;
	size_t at;

	/* Most records have little else, so this much needs no cursor. */
	if (size < sizeof(header) + sizeof(identity))
		return -EBADMSG;
	memcpy(&header, bytes, sizeof(header));
	at = psample_time_offset(header) -
	     offsetof(struct psample_identity_fields, time);
	if (at > size - sizeof(identity))
		return -EBADMSG;
	memcpy(&identity, cur.data + at, sizeof(identity));
	record->misc = header.misc;
	record->pid = identity.pid;
	record->writer = record->tid = identity.tid;
	record->time = identity.time;
	record->id = identity.id;
	cur.at = sizeof(header);
	if (header.type != PSAMPLE_PERF_RECORD_SAMPLE)
		cur.end = at;
	switch (header.type) {
	case PSAMPLE_PERF_RECORD_SAMPLE:
		psample_take_sample(&cur, record);
		break;
	case PSAMPLE_PERF_RECORD_MMAP:
	case PSAMPLE_PERF_RECORD_MMAP2:
		if (PSAMPLE_WITH_PROFILE)
			psample_take_mmap(&cur, record,
					  header.type ==
						  PSAMPLE_PERF_RECORD_MMAP2);
		break;
	case PSAMPLE_PERF_RECORD_COMM:
		record->type = PSAMPLE_RECORD_COMM;
		psample_take_pair(&cur, &record->pid, &record->tid);
		if (PSAMPLE_WITH_PROFILE)
			record->comm = psample_take_name(&cur);
		break;
	case PSAMPLE_PERF_RECORD_FORK:
	case PSAMPLE_PERF_RECORD_EXIT:
		record->type = header.type == PSAMPLE_PERF_RECORD_FORK ?
				       PSAMPLE_RECORD_FORK :
				       PSAMPLE_RECORD_EXIT;
		psample_take_pair(&cur, &record->pid, &record->parent_pid);
		psample_take_pair(&cur, &record->tid, &record->parent_tid);
		break;
	case PSAMPLE_PERF_RECORD_LOST:
		psample_skip(&cur, 8);
		record->count = psample_take64(&cur);
		break;
#ifndef PSAMPLE_CORE
	case PSAMPLE_PERF_RECORD_SWITCH:
	case PSAMPLE_PERF_RECORD_SWITCH_CPU_WIDE:
		record->type = PSAMPLE_RECORD_SWITCH;
		break;
#endif
	default: /* the end of a throttling, which has no count, or its start */
		record->type = PSAMPLE_RECORD_THROTTLE;
		record->count = header.type == PSAMPLE_PERF_RECORD_THROTTLE;
	}
	return cur.failed ? -EBADMSG : 0;
}
