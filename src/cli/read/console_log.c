/* Sorts the lines that the scanner finds into captures, and repairs them. */
#include "console_log.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
	PAYLOAD = PSAMPLE_ARMOR_PAYLOAD,
	GROUP = PSAMPLE_ARMOR_GROUP,
	REPAIRS = PSAMPLE_ARMOR_REPAIRS,
	/* Bounds on the effort of filing lines, which keep the time linear. */
	FIXED_EFFORT = 1 << 26,
	EFFORT_PER_LINE = 256
};

/* One capture's lines, in the order in which they were sent, each once. */
struct console_lines {
	struct console_line *lines;
	size_t count, room;
};

struct group {
	uint64_t first; /* number of its first data line */
	unsigned bytes; /* as far as the surviving lines tell */
	bool present[GROUP];
	uint8_t data[GROUP][PAYLOAD];
	const struct console_line *repairs[REPAIRS];
	unsigned repair_count;
};

/* The capture being put together, and the account of what it lacks. */
struct assembly {
	struct console_capture *out;
	struct psample_galois field;
	uint64_t last; /* the latest line accounted for */
	uint64_t repaired, missing;
	char gaps[320];
	uint64_t gaps_unlisted;
};

/* A line's place among those with its number; negative for unknown kinds. */
static int rank(const struct console_line *line)
{
	int repair = line->kind - PSAMPLE_ARMOR_REPAIR;

	if (line->kind == PSAMPLE_ARMOR_DATA)
		return 0;
	if (line->kind == PSAMPLE_ARMOR_END)
		return 1 + REPAIRS;
	return repair >= 0 && repair < REPAIRS ? 1 + repair : -1;
}

static bool precedes(const struct console_line *a, const struct console_line *b)
{
	return a->number != b->number ? a->number < b->number :
					rank(a) < rank(b);
}

static unsigned lines_for(unsigned bytes)
{
	return (bytes + PAYLOAD - 1) / PAYLOAD;
}

/* The number nearest to @near that is written as @number. */
static uint64_t unwrap(uint64_t number, uint64_t near)
{
	const uint64_t wrap = PSAMPLE_ARMOR_NUMBERS;

	if (number + wrap / 2 >= near)
		return number;
	return number + (near + wrap / 2 - number) / wrap * wrap;
}

static size_t find_place(const struct console_lines *capture,
			 const struct console_line *line)
{
	size_t low = 0, high = capture->count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (precedes(&capture->lines[middle], line))
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static bool insert_line(struct console_lines *capture, size_t at,
			const struct console_line *line)
{
	if (capture->count == capture->room) {
		size_t room = 2 * capture->room + 16;
		void *lines = reallocarray(capture->lines, room, sizeof(*line));

		if (!lines)
			return false;
		capture->lines = lines;
		capture->room = room;
	}
	memmove(capture->lines + at + 1, capture->lines + at,
		(capture->count++ - at) * sizeof(*line));
	capture->lines[at] = *line;
	return true;
}

static bool start_capture(struct console_log *log,
			  const struct console_line *line)
{
	struct console_lines *captures =
		reallocarray(log->captures, log->count + 1, sizeof(*captures));

	if (!captures)
		return false;
	log->captures = captures;
	captures[log->count] = (struct console_lines){ 0 };
	if (!insert_line(&captures[log->count], 0, line))
		return false;
	log->count++;
	return true;
}

static bool file_line(struct console_log *log, const struct console_line *found)
{
	struct console_line line = *found;
	struct console_lines *capture;
	const struct console_line *twin;
	unsigned index = log->count;
	size_t at;

	while (index && log->captures[index - 1].lines->id != line.id)
		index--;
	log->effort += log->count - index;
	if (!index)
		return start_capture(log, found);
	capture = &log->captures[index - 1];
	line.number =
		unwrap(line.number, capture->lines[capture->count - 1].number);
	at = find_place(capture, &line);
	twin = &capture->lines[at];
	if (at == capture->count || precedes(&line, twin)) {
		log->effort += capture->count - at;
		return insert_line(capture, at, &line);
	}
	if (twin->group_bytes == line.group_bytes &&
	    !memcmp(twin->payload, line.payload, PAYLOAD))
		return true;
	/* Not a repeat: another capture happens to have the same ID. */
	return start_capture(log, found);
}

static void add_line(void *context, const struct console_line *line)
{
	struct console_log *log = context;
	bool is_end = line->kind == PSAMPLE_ARMOR_END;

	if (log->error || rank(line) < 0 ||
	    line->group_bytes > GROUP * PAYLOAD || is_end != !line->group_bytes)
		return;
	log->lines_seen++;
	log->ended = is_end;
	if (!file_line(log, line))
		log->error = -ENOMEM;
	else if (log->effort > FIXED_EFFORT + EFFORT_PER_LINE * log->lines_seen)
		log->error = -E2BIG;
}

static uint64_t group_start(const struct console_line *line)
{
	return line->number + 1 - lines_for(line->group_bytes);
}

/* Gathers the group that starts at @line; returns the line after it. */
static const struct console_line *gather(struct group *group,
					 const struct console_line *line,
					 const struct console_line *end)
{
	*group = (struct group){ .first = group_start(line) };
	for (; line < end && group_start(line) == group->first; line++) {
		if (line->group_bytes > group->bytes)
			group->bytes = line->group_bytes;
		if (line->kind == PSAMPLE_ARMOR_DATA) {
			group->present[line->number - group->first] = true;
			memcpy(group->data[line->number - group->first],
			       line->payload, PAYLOAD);
		} else if (group->repair_count < REPAIRS) {
			group->repairs[group->repair_count++] = line;
		}
	}
	return line;
}

/*
 * Each repair line, less the data lines that arrived, is an equation in those
 * that did not: a row of weights, followed by their weighted sum.
 */
static void write_equation(const struct psample_galois *field,
			   const struct group *group,
			   const struct console_line *repair, uint8_t *row)
{
	static const uint8_t one = 1;
	unsigned unknowns = 0;

	memcpy(row + REPAIRS, repair->payload, PAYLOAD);
	for (unsigned i = 0; i < lines_for(group->bytes); i++) {
		uint8_t divisor =
			psample_armor_divisor((uint32_t)rank(repair) - 1, i);

		if (group->present[i])
			psample_galois_add(field, row + REPAIRS, group->data[i],
					   PAYLOAD, 1, divisor);
		else
			psample_galois_add(field, row + unknowns++, &one, 1, 1,
					   divisor);
	}
}

/* Restores all the lost lines or none, and returns how many. */
static unsigned repair_group(const struct psample_galois *field,
			     struct group *group)
{
	uint8_t rows[REPAIRS][REPAIRS + PAYLOAD] = { { 0 } };
	unsigned lost[GROUP], count = 0;

	for (unsigned i = 0; i < lines_for(group->bytes); i++)
		if (!group->present[i])
			lost[count++] = i;
	if (count > group->repair_count)
		return 0;
	for (unsigned i = 0; i < count; i++)
		write_equation(field, group, group->repairs[i], rows[i]);
	/* Gauss-Jordan. A Cauchy matrix never needs its rows swapped. */
	for (unsigned pivot = 0; pivot < count; pivot++)
		for (unsigned i = 0; i < count; i++)
			if (i != pivot)
				psample_galois_add(field, rows[i], rows[pivot],
						   sizeof(*rows),
						   rows[i][pivot],
						   rows[pivot][pivot]);
	for (unsigned i = 0; i < count; i++) {
		psample_galois_add(field, group->data[lost[i]],
				   rows[i] + REPAIRS, PAYLOAD, 1, rows[i][i]);
		group->present[lost[i]] = true;
	}
	return count;
}

/* Accounts for the lines before @next that have not appeared. */
static void skip_to(struct assembly *assembly, uint64_t next)
{
	uint64_t from = assembly->last + 1, to = next - 1;
	size_t used = strlen(assembly->gaps);
	size_t room = sizeof(assembly->gaps) - used;
	const char *comma = used ? ", " : "";

	if (next <= from)
		return;
	assembly->missing += next - from;
	assembly->last = to;
	if (room < 48)
		assembly->gaps_unlisted += next - from;
	else if (from == to)
		snprintf(assembly->gaps + used, room, "%s%" PRIu64, comma, to);
	else
		snprintf(assembly->gaps + used, room, "%s%" PRIu64 "-%" PRIu64,
			 comma, from, to);
}

static void append_group(struct assembly *assembly, const struct group *group)
{
	struct console_capture *out = assembly->out;

	for (unsigned i = 0; i < lines_for(group->bytes); i++) {
		size_t size = group->bytes - i * PAYLOAD;

		if (!group->present[i])
			continue;
		if (size > PAYLOAD)
			size = PAYLOAD;
		skip_to(assembly, group->first + i);
		assembly->last = group->first + i;
		memcpy(out->data + out->size, group->data[i], size);
		out->size += size;
	}
}

static void write_warning(const struct assembly *assembly,
			  const struct console_line *end_line)
{
	struct console_capture *out = assembly->out;
	char bytes[64] = "", more[48] = "", cut[80] = "";
	uint64_t total = 0;

	if (end_line) {
		for (int i = 7; i >= 0; i--)
			total = total << 8 | end_line->payload[i];
		snprintf(bytes, sizeof(bytes),
			 " (%" PRIu64 " of %" PRIu64 " bytes)",
			 total - out->size, total);
	} else {
		snprintf(cut, sizeof(cut),
			 "%sthe log stops at line %" PRIu64
			 ", before the capture's end",
			 assembly->missing ? "; " : "", assembly->last);
	}
	if (assembly->gaps_unlisted)
		snprintf(more, sizeof(more), " and %" PRIu64 " more",
			 assembly->gaps_unlisted);
	if (assembly->missing)
		snprintf(out->warning, sizeof(out->warning),
			 "%" PRIu64 " of %" PRIu64 " console lines%s are "
			 "missing, beyond repair: %s%s%s",
			 assembly->missing, assembly->last, bytes,
			 assembly->gaps, more, cut);
	else
		snprintf(out->warning, sizeof(out->warning), "%s", cut);
}

static void write_note(const struct assembly *assembly)
{
	struct console_capture *out = assembly->out;
	int used = 0;

	if (out->count > 1)
		used = snprintf(out->note, sizeof(out->note),
				"the log holds %u captures; this is number %u%s"
				" (choose with --capture N)",
				out->count, out->number,
				out->number == out->count ? ", the last" : "");
	if (assembly->repaired)
		snprintf(out->note + used, sizeof(out->note) - (size_t)used,
			 "%srepaired %" PRIu64 " damaged line%s",
			 used ? "; " : "", assembly->repaired,
			 assembly->repaired == 1 ? "" : "s");
}

static int assemble(const struct console_lines *capture,
		    struct console_capture *out)
{
	const struct console_line *line = capture->lines;
	const struct console_line *end = line + capture->count;
	const struct console_line *end_line = NULL;
	struct assembly assembly = { .out = out };
	struct group group;

	/* A repair line restores one data line at most. */
	out->data = calloc(capture->count, PAYLOAD);
	if (!out->data)
		return -ENOMEM;
	if (end[-1].kind == PSAMPLE_ARMOR_END)
		end_line = --end;
	psample_galois_init(&assembly.field);
	while (line < end) {
		line = gather(&group, line, end);
		assembly.repaired += repair_group(&assembly.field, &group);
		append_group(&assembly, &group);
	}
	skip_to(&assembly, capture->lines[capture->count - 1].number + 1);
	write_warning(&assembly, end_line);
	write_note(&assembly);
	return 0;
}

void console_log_init(struct console_log *log)
{
	*log = (struct console_log){ .scanner = { .found = add_line,
						  .context = log } };
}

int console_log_capture(const struct console_log *log, unsigned choice,
			struct console_capture *out)
{
	*out = (struct console_capture){ .number = choice ? choice : log->count,
					 .count = log->count };
	if (log->error)
		return log->error;
	if (!log->count)
		return -ENOMSG;
	if (choice > log->count)
		return -ERANGE;
	return assemble(&log->captures[out->number - 1], out);
}

void console_log_free(struct console_log *log)
{
	for (unsigned i = 0; i < log->count; i++)
		free(log->captures[i].lines);
	free(log->captures);
}

int console_log_read(const void *text, size_t size, unsigned choice,
		     struct console_capture *out)
{
	char *copy = malloc(size + 1);
	struct console_log log;
	int error;

	console_log_init(&log);
	log.error = copy ? 0 : -ENOMEM;
	if (copy && size)
		console_scan(&log.scanner, memcpy(copy, text, size), size);
	free(copy);
	error = console_log_capture(&log, choice, out);
	console_log_free(&log);
	return error;
}
