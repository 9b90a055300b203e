#include "fde.h"
#include "../base/system.h"

/* How pointers are encoded: a format in the low half, a base in the high. */
enum {
	PSAMPLE_PE_SIGNED = 0x08,
	PSAMPLE_PE_FORMAT = 0x0f,
	PSAMPLE_PE_PC_RELATIVE = 0x10,
	PSAMPLE_PE_BASE = 0x70,
	PSAMPLE_PE_SEARCH_TABLE = 0x3b /* 4 signed bytes from the header */
};

struct psample_frame_table {
	struct psample_elf *elf;
	struct psample_cursor all;
	psample_word bias; /* from a file offset to an address */
	uint32_t is_debug;
	/* The CIE that was read last, since most entries share one. */
	size_t cie;
	uint8_t encoding, augmented;
};

static psample_word psample_get_encoded(const struct psample_frame_table *table,
					struct psample_cursor *cur,
					unsigned encoding)
{
	psample_word base = 0;
	unsigned size = encoding & 7;

	if ((encoding & PSAMPLE_PE_BASE) == PSAMPLE_PE_PC_RELATIVE)
		base = (psample_word)cur->at + table->bias;
	/* No compiler or linker writes the formats of varying length. */
	if (size == 1 || size > 4) {
		cur->failed = 1;
		return 0;
	}
	size = size ? 1u << (size - 1) : table->elf->word;
	return base + (encoding & PSAMPLE_PE_SIGNED ?
			       (psample_word)psample_get_signed(cur, size) :
			       (psample_word)psample_get(cur, size));
}

/* Passes one entry, and returns a cursor over what follows its length. */
static struct psample_cursor psample_get_entry(struct psample_cursor *cur)
{
	uint32_t size = (uint32_t)psample_get(cur, 4);
	struct psample_cursor entry = *cur;

	psample_skip(cur, size);
	cur->failed |= !size;
	entry.end = cur->at;
	return entry;
}

static int psample_read_cie(struct psample_frame_table *table, size_t offset,
			    struct psample_fde *fde)
{
	struct psample_cursor *cur = &fde->common, data = table->all;
	char augmentation[8];
	const char *letter;
	unsigned version;

	data.at = offset;
	*cur = psample_get_entry(&data);
	psample_skip(cur, 4);
	version = (unsigned)psample_get(cur, 1);
	psample_get_string(cur, augmentation, sizeof(augmentation));
	if (version >= 4)
		psample_skip(cur, 2); /* the sizes of addresses and segments */
	fde->code_align = (uint32_t)psample_get_uleb(cur);
	fde->data_align = (int32_t)psample_get_sleb(cur);
	fde->return_column = (uint32_t)psample_get(cur, 1);
	table->encoding = 0;
	table->augmented = augmentation[0] == 'z';
	if (table->augmented) {
		uint64_t size = psample_get_uleb(cur);

		data = *cur;
		psample_skip(cur, size);
	} else if (augmentation[0]) {
		cur->failed = 1;
	}
	for (letter = augmentation; *letter; letter++) {
		if (*letter == 'R')
			table->encoding = (uint8_t)psample_get(&data, 1);
		else if (*letter == 'L')
			psample_skip(&data, 1);
		else if (*letter == 'P')
			psample_get_encoded(table, &data,
					    (unsigned)psample_get(&data, 1));
	}
	table->cie = cur->failed ? SIZE_MAX : offset;
	return !cur->failed;
}

/* Passes one entry. Returns whether it was a sound FDE. */
static int psample_read_fde(struct psample_frame_table *table,
			    struct psample_cursor *cur, struct psample_fde *fde)
{
	struct psample_cursor *own = &fde->own;
	uint32_t link;
	size_t cie;

	*own = psample_get_entry(cur);
	link = (uint32_t)psample_get(own, 4);
	if (own->failed || link == (table->is_debug ? UINT32_MAX : 0))
		return 0;
	cie = table->is_debug ? table->all.at + link : own->at - 4 - link;
	if ((cie != table->cie || cie == SIZE_MAX) &&
	    !psample_read_cie(table, cie, fde))
		return 0;
	fde->start = psample_get_encoded(table, own, table->encoding);
	fde->size = psample_get_encoded(table, own,
					table->encoding & PSAMPLE_PE_FORMAT);
	if (table->augmented)
		psample_skip(own, psample_get_uleb(own));
	/* Linkers leave the entries of discarded functions at address 0. */
	return !own->failed && fde->start && fde->size;
}

static void psample_open_frame_table(struct psample_frame_table *table,
				     const struct psample_span *span)
{
	table->all = psample_elf_cursor(table->elf, span->offset, span->size);
	table->bias = (psample_word)(span->address - span->offset);
	table->cie = SIZE_MAX;
}

/* What lies outside the first executable segment joins the last stripe. */
static unsigned psample_stripe_of(const struct psample_span *text,
				  psample_word address)
{
	psample_word within = address - (psample_word)text->address;
	psample_word size = (psample_word)text->size;

	for (; size >= PSAMPLE_NR_STRIPES; size >>= 1)
		within >>= 1;
	return (unsigned)PSAMPLE_MIN(within, PSAMPLE_NR_STRIPES - 1);
}

/* Goes on where it stopped. Returns whether it was done by @deadline. */
static int psample_build_fde_index(struct psample_fde_index *index,
				   struct psample_frame_table *table,
				   uint64_t deadline, struct psample_fde *fde)
{
	const struct psample_span *text = psample_elf_text(table->elf);
	struct psample_cursor cur = table->all;

	for (cur.at += index->built; psample_more(&cur);) {
		uint32_t from = (uint32_t)(cur.at - table->all.at);
		unsigned i, last;

		if (deadline && from - index->built > PSAMPLE_BLOCK_SIZE) {
			index->built = from;
			if (psample_now(PSAMPLE_THREAD_TIME) >= deadline)
				return 0;
		}
		if (!psample_read_fde(table, &cur, fde))
			continue;
		last = psample_stripe_of(text, fde->start + fde->size - 1);
		for (i = psample_stripe_of(text, fde->start); i <= last; i++) {
			if (!index->stripes[i].to)
				index->stripes[i].from = from;
			index->stripes[i].to =
				(uint32_t)(cur.at - table->all.at);
		}
	}
	index->built = (uint32_t)(cur.end - table->all.at);
	return 1;
}

/* Searches a table that has no index of its own. */
static int psample_scan_fdes(struct psample_fde_indexes *indexes,
			     struct psample_frame_table *table,
			     psample_word address, struct psample_fde *fde)
{
	const struct psample_span *text = psample_elf_text(table->elf);
	struct psample_fde_index *index, *oldest = indexes->of;
	struct psample_cursor cur = table->all;
	unsigned stripe;

	if (!text || cur.end - cur.at <= 4)
		return 0;
	for (index = indexes->of;; index++) {
		if (index == indexes->of + PSAMPLE_NR_FDE_INDEXES) {
			index = oldest;
			memset(index, 0, sizeof(*index));
			index->file = table->elf->file.id;
			index->is_debug = table->is_debug;
		}
		if (index->file == table->elf->file.id &&
		    index->is_debug == table->is_debug)
			break;
		if (index->last_used < oldest->last_used)
			oldest = index;
	}
	index->last_used = ++indexes->clock;
	if (!psample_build_fde_index(index, table, indexes->deadline, fde)) {
		indexes->unfinished = 1;
		return 0;
	}
	stripe = psample_stripe_of(text, address);
	cur.end = cur.at + index->stripes[stripe].to;
	cur.at += index->stripes[stripe].from;
	while (psample_more(&cur))
		if (psample_read_fde(table, &cur, fde) &&
		    address - fde->start < fde->size)
			return 1;
	return 0;
}

/* Searches .eh_frame, through .eh_frame_hdr if that has a table. */
static int psample_search_eh_frame(struct psample_fde_indexes *indexes,
				   struct psample_frame_table *table,
				   psample_word address,
				   struct psample_fde *fde)
{
	struct psample_elf *elf = table->elf;
	psample_word header = (psample_word)elf->eh_frame_hdr.address;
	struct psample_span span = elf->eh_frame;
	struct psample_cursor cur, frames;
	uint32_t low = 0, count = 0;
	uint8_t form[4]; /* version; encodings of pointer, count and table */
	size_t pairs;

	psample_open_frame_table(table, &elf->eh_frame_hdr);
	cur = table->all;
	psample_get_bytes(&cur, form, sizeof(form));
	if (form[0] == 1) {
		span.address = psample_get_encoded(table, &cur, form[1]);
		frames = psample_elf_at(elf, span.address);
		span.offset = frames.at;
		span.size = frames.end - frames.at;
		if (form[3] == PSAMPLE_PE_SEARCH_TABLE)
			count = (uint32_t)psample_get_encoded(table, &cur,
							      form[2]);
	}
	psample_open_frame_table(table, &span);
	if (!count)
		return psample_scan_fdes(indexes, table, address, fde);

	/* Sorted pairs: a function's address, and its entry's. */
	for (pairs = cur.at; count > 1; count -= count / 2) {
		cur.at = pairs + (size_t)(low + count / 2) * 8;
		if (header + (psample_word)psample_get_signed(&cur, 4) <=
		    address)
			low += count / 2;
	}
	cur.at = pairs + (size_t)low * 8 + 4;
	frames = table->all;
	frames.at =
		(size_t)(header + (psample_word)psample_get_signed(&cur, 4) -
			 table->bias);
	return psample_read_fde(table, &frames, fde) &&
	       address - fde->start < fde->size;
}

int psample_find_fde(struct psample_fde_indexes *indexes,
		     struct psample_elf *elf, psample_word address,
		     struct psample_fde *fde)
{
	struct psample_frame_table table;

	table.elf = elf;
	table.is_debug = 0;
	if (psample_search_eh_frame(indexes, &table, address, fde))
		return 1;
	table.is_debug = 1;
	psample_open_frame_table(&table, &elf->debug_frame);
	return psample_scan_fdes(indexes, &table, address, fde);
}
