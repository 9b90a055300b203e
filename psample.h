/* Generated from src/lib by "make": edit there, not here. */
/* SPDX-License-Identifier: MIT. Copyright (c) 2026 the psample authors */
/*
 * Contents: the API and its manual, and then the implementation.
 *
 *	1. The library
 */
/*
 * psample: a sampling profiler for small Linux boards, in one header.
 *
 *	#define PSAMPLE_IMPLEMENTATION		// in one C or C++ file
 *	#include "psample.h"
 *
 *	struct psample *ps;
 *
 *	if (psample_open(&ps, NULL) == 0) {	// this process, 997 Hz
 *		psample_start(ps);
 *		while (work())
 *			psample_poll(ps, 0);	// each second; stacks: 25 ms
 *		psample_stop(ps);
 *		psample_print(ps, stdout, 10);
 *		psample_close(ps);
 *	}
 *
 * With an event loop, wait on psample_fd(); with no loop, give psample_run() a
 * thread. Set .stacks for call stacks, .write for a capture that "psample
 * report" reads, and .log to learn the cause and remedy of whatever fails or
 * degrades. Functions return 0 or a negative errno value.
 *
 * The library uses no signal, starts no thread, changes no limit, has no
 * mutable global, never exits or prints unasked, and opens everything
 * close-on-exec. Handles are independent. Any thread may use a handle, but not
 * from a signal handler or from one of its callbacks, and psample_close() must
 * come last. After fork() the child may only call psample_close().
 *
 * Define these to leave parts out; asking for one then gives -EOPNOTSUPP.
 *
 *	PSAMPLE_NO_DWARF	stacks through .eh_frame and .debug_frame
 *	PSAMPLE_NO_EXIDX	stacks through .ARM.exidx
 *	PSAMPLE_NO_DECODE	stacks by reading instructions
 *	PSAMPLE_NO_UNWIND	those three; the kernel's own walk remains
 *	PSAMPLE_NO_SYMBOLS	function names; a host can add them later
 *	PSAMPLE_NO_OFF_CPU	.off_cpu
 *	PSAMPLE_NO_CONSOLE	.console
 *	PSAMPLE_NO_CAPTURE	.write, .last_ms and .console
 *	PSAMPLE_NO_PROFILE	all but counts, counters and .on_sample
 *	PSAMPLE_NO_MESSAGES	the words of errors and warnings
 */
#ifndef PSAMPLE_H
#define PSAMPLE_H

#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#ifdef __cplusplus
extern "C" {
#endif

#define PSAMPLE_VERSION "0.1.0"

struct psample;

/* Values of psample_config.stacks. */
enum psample_stacks {
	PSAMPLE_STACKS_NONE,
	PSAMPLE_STACKS_UNWIND, /* copy the stack and walk it; for any program */
	PSAMPLE_STACKS_FP      /* the kernel's walk; needs frame pointers */
};

enum psample_state {
	PSAMPLE_STATE_USER,
	PSAMPLE_STATE_KERNEL,
	PSAMPLE_STATE_IDLE, /* the idle task, which also serves interrupts */
	PSAMPLE_STATE_BLOCKED,
	PSAMPLE_STATE_PREEMPTED
};

struct psample_frame {
	const char *module; /* a path, "[kernel]", "[incomplete]"... or NULL */
	const char *function; /* NULL if unknown, and always in .on_sample */
	uint64_t address;     /* in the module; without one, at run time */
};

/* It and all that it points to last until the callback returns. */
struct psample_sample {
	uint64_t time;	/* nanoseconds; 0 in psample_walk() */
	uint64_t ip;	/* run-time address; 0 in psample_walk() */
	uint64_t count; /* samples, or sampling periods spent waiting */
	int pid, tid, cpu;
	enum psample_state state;
	const char *comm;
	const struct psample_frame *frames; /* innermost first */
	unsigned depth;
};

typedef void psample_sample_fn(void *context,
			       const struct psample_sample *sample);

/* Returns the bytes that it took, 0 if it would block, or a negative errno. */
typedef long psample_write_fn(void *context, const void *data, size_t size);

/*
 * Zero is every field's default, and new fields are added at the end. Strings
 * and arrays need only last until psample_open() returns.
 */
struct psample_config {
	const char *event;    /* as perf names it; default "cpu-clock" */
	unsigned frequency;   /* samples a second; default 997 */
	int stacks;	      /* an enum psample_stacks */
	uint64_t period;      /* events a sample, in place of a frequency */
	unsigned stack_bytes; /* copied with each sample, up to 65528 */
	int off_cpu;	/* also charge waiting time to the stack that waited */
	int count_only; /* no samples; see psample_read_counter() */
	int strict;	/* fail in psample_open() rather than degrade */

	/* The target; default: every thread of this process, and no child. */
	const int *pids;  /* processes and their new children; ends with 0 */
	const int *tids;  /* these threads alone; ends with 0 */
	int all_cpus;	  /* everything that runs */
	const char *cpus; /* only CPUs such as "0,2-3"; alone, all on them */
	int on_exec;	  /* the target is sampled from its next exec */

	size_t memory;	     /* ceiling in bytes, with rings; default 16 MiB */
	unsigned ring_pages; /* in each CPU's ring; default: to suit the rate */
	void *block;	     /* .memory bytes to use, and never allocate */
	void *(*allocate)(void *context, size_t size); /* default malloc() */
	void (*release)(void *context, void *pointer); /* default free() */

	psample_write_fn *write; /* takes the capture as the run goes on */
	unsigned last_ms;  /* instead, keep this long for psample_save() */
	int console;	   /* write printable, self-repairing lines */
	int timeline;	   /* keep each sample's time */
	const char *title; /* of the capture, such as a command line */

	psample_sample_fn *on_sample; /* each sample, in time order */
	/* One line: a warning if @error is 0, or else that error's cause. */
	void (*log)(void *context, int error, const char *message);
	void *context; /* passed to each callback above */
};

/* Exact, and counted since psample_open(). */
struct psample_counts {
	uint64_t samples;
	uint64_t lost;	    /* records that found the ring full */
	uint64_t throttled; /* times that the kernel paused sampling */
	uint64_t waiting;   /* time off the CPU, in sampling periods */
	uint64_t whole_stacks, incomplete_stacks; /* of user space */
};

/* If events shared the hardware, scale: value * enabled_ns / running_ns. */
struct psample_counter {
	uint64_t value, enabled_ns, running_ns;
};

/* Attaches, stopped. @config may be NULL. On failure *@ps is NULL. */
int psample_open(struct psample **ps, const struct psample_config *config);

/* Starts, or goes on after psample_stop(). */
int psample_start(struct psample *ps);

/* Waits up to @timeout_ms (-1: a second) for work, then drains the rings. */
int psample_poll(struct psample *ps, int timeout_ms);

/* Readable when psample_poll() is due. The handle owns it. */
int psample_fd(const struct psample *ps);

/*
 * Starts a handle that was never started or stopped, and polls until another
 * thread calls psample_stop(). Returns at once if that has happened already.
 */
int psample_run(struct psample *ps);

/* Stops, then drains what is left. */
int psample_stop(struct psample *ps);

/*
 * Stops for good and ends the capture. Returns -EAGAIN while .write would
 * block: call it again. psample_close() tries this once if you did not.
 */
int psample_finish(struct psample *ps);

/*
 * Writes the last .last_ms as one capture, while sampling goes on. If @write
 * would block it returns -EAGAIN: call it again for the rest of that capture.
 */
int psample_save(struct psample *ps, psample_write_fn *write, void *context);

void psample_get_counts(const struct psample *ps,
			struct psample_counts *counts);

/* The event's total over the whole target; it needs no polling. */
int psample_read_counter(struct psample *ps, struct psample_counter *counter);

/*
 * The profile holds what was drained since psample_open() or psample_reset().
 * A handle that writes a capture also empties it about once a minute.
 * psample_print() prints its @rows hottest functions (0: all); psample_walk()
 * visits each distinct thread, CPU, state and stack.
 */
int psample_print(struct psample *ps, FILE *out, unsigned rows);
int psample_walk(struct psample *ps, psample_sample_fn *visit, void *context);
int psample_reset(struct psample *ps);

/* Takes NULL too. */
void psample_close(struct psample *ps);

#ifdef __cplusplus
}
#endif

#endif

#if defined(PSAMPLE_IMPLEMENTATION) && !defined(PSAMPLE_IMPLEMENTED)
#define PSAMPLE_IMPLEMENTED
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wunused-function"
/* ==== 1. The library ==== */

/* ---- src/lib/base/base.h ---- */
/* What every part of the library shares. */

#include <errno.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define PSAMPLE_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define PSAMPLE_MIN(a, b) ((a) < (b) ? (a) : (b))
#define PSAMPLE_MAX(a, b) ((a) > (b) ? (a) : (b))
#define PSAMPLE_PRINTF(at) __attribute__((format(printf, at, (at) + 1)))

/*
 * The switches, as constants for a plain "if": every part is always compiled,
 * and the compiler drops what is no longer called.
 */
enum {
#ifdef PSAMPLE_NO_PROFILE
	PSAMPLE_WITH_PROFILE = 0,
#else
	PSAMPLE_WITH_PROFILE = 1,
#endif
#ifdef PSAMPLE_NO_UNWIND
	PSAMPLE_WITH_UNWIND = 0,
#else
	PSAMPLE_WITH_UNWIND = PSAMPLE_WITH_PROFILE,
#endif
#ifdef PSAMPLE_NO_DWARF
	PSAMPLE_WITH_DWARF = 0,
#else
	PSAMPLE_WITH_DWARF = PSAMPLE_WITH_UNWIND,
#endif
#ifdef PSAMPLE_NO_EXIDX
	PSAMPLE_WITH_EXIDX = 0,
#else
	PSAMPLE_WITH_EXIDX = PSAMPLE_WITH_UNWIND,
#endif
#ifdef PSAMPLE_NO_DECODE
	PSAMPLE_WITH_DECODE = 0,
#else
	PSAMPLE_WITH_DECODE = PSAMPLE_WITH_UNWIND,
#endif
#ifdef PSAMPLE_NO_SYMBOLS
	PSAMPLE_WITH_SYMBOLS = 0,
#else
	PSAMPLE_WITH_SYMBOLS = PSAMPLE_WITH_PROFILE,
#endif
#ifdef PSAMPLE_NO_OFF_CPU
	PSAMPLE_WITH_OFF_CPU = 0,
#else
	PSAMPLE_WITH_OFF_CPU = PSAMPLE_WITH_PROFILE,
#endif
#ifdef PSAMPLE_NO_CAPTURE
	PSAMPLE_WITH_CAPTURE = 0,
#else
	PSAMPLE_WITH_CAPTURE = PSAMPLE_WITH_PROFILE,
#endif
#ifdef PSAMPLE_NO_CONSOLE
	PSAMPLE_WITH_CONSOLE = 0
#else
	PSAMPLE_WITH_CONSOLE = PSAMPLE_WITH_CAPTURE
#endif
};

#define PSAMPLE_BIG_ENDIAN (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__)

enum {
	PSAMPLE_MAX_EVENTS = 8,
	PSAMPLE_MAX_BUILD_ID = 32,
	PSAMPLE_MAX_DEPTH = 1024
};

/* What an address in a module means; the capture format fixes the numbers. */
enum psample_module_kind {
	PSAMPLE_KIND_ELF,
	PSAMPLE_KIND_UNREAD,
	PSAMPLE_KIND_KERNEL,
	PSAMPLE_KIND_KERNEL_MODULE,
	PSAMPLE_KIND_ANONYMOUS,
	PSAMPLE_KIND_LABEL
};

/* ---- src/lib/base/checksum.c ---- */
/* CRC-32, four bits at a time, so that the table takes 64 bytes. */

/* As in gzip; start with a @crc of 0. */
static uint32_t psample_crc32(uint32_t crc, const void *data, size_t size)
{
	static const uint32_t nibble[16] = { 0x00000000, 0x1db71064, 0x3b6e20c8,
					     0x26d930ac, 0x76dc4190, 0x6b6b51f4,
					     0x4db26158, 0x5005713c, 0xedb88320,
					     0xf00f9344, 0xd6d6a3e8, 0xcb61b38c,
					     0x9b64c2b0, 0x86d3d2d4, 0xa00ae278,
					     0xbdbdf21c };
	const uint8_t *byte = (const uint8_t *)data;

	for (crc = ~crc; size; size--) {
		crc ^= *byte++;
		crc = crc >> 4 ^ nibble[crc & 15];
		crc = crc >> 4 ^ nibble[crc & 15];
	}
	return ~crc;
}

/* ---- src/lib/base/sort.c ---- */
/* Heapsort: small, in place, and never quadratic. */

static void psample_swap(uint8_t *a, uint8_t *b, size_t size)
{
	uint32_t word;
	uint8_t byte;

	for (; size >= 4; size -= 4, a += 4, b += 4) {
		memcpy(&word, a, 4);
		memcpy(a, b, 4);
		memcpy(b, &word, 4);
	}
	while (size--) {
		byte = a[size];
		a[size] = b[size];
		b[size] = byte;
	}
}

/* As qsort(), which may allocate. */
static void psample_sort(void *items, size_t count, size_t size,
			 int (*compare)(const void *, const void *))
{
	uint8_t *heap = (uint8_t *)items;
	size_t unbuilt = count / 2, root, child;

	while (count > 1) {
		if (unbuilt)
			unbuilt--;
		else
			psample_swap(heap, heap + --count * size, size);
		for (root = unbuilt; 2 * root + 1 < count; root = child) {
			child = 2 * root + 1;
			if (child + 1 < count &&
			    compare(heap + child * size,
				    heap + (child + 1) * size) < 0)
				child++;
			if (compare(heap + root * size, heap + child * size) >=
			    0)
				break;
			psample_swap(heap + root * size, heap + child * size,
				     size);
		}
	}
}

/* ---- src/lib/base/format.h ---- */
/* Text and integers. libc's printf would bring floating point with it. */

typedef void psample_put_fn(void *context, const char *text, size_t size);

/* ---- src/lib/base/format.c ---- */
/* One conversion, as it is laid out. */
struct psample_field {
	const char *text;
	size_t size, width;
	char sign, pad;
	int left;
};

struct psample_text {
	char *at;
	size_t room;
};

/* Skips blanks, then reads digits in @base and moves *@text past them. */
static uint64_t psample_parse(const char **text, unsigned base)
{
	const char *at = *text;
	uint64_t value = 0;

	while (*at == ' ' || *at == '\t')
		at++;
	for (;; at++) {
		unsigned digit = (unsigned)(*at - '0');

		if (digit > 9)
			digit = (*at | 32) < 'a' ?
					base :
					(unsigned)(*at | 32) - 'a' + 10;
		if (digit >= base)
			break;
		value = value * base + digit;
	}
	*text = at;
	return value;
}

static size_t psample_put_field(psample_put_fn *put, void *context,
				const struct psample_field *field)
{
	size_t used = field->size + !!field->sign;

	if (field->sign && field->pad == '0')
		put(context, &field->sign, 1);
	for (; !field->left && used < field->width; used++)
		put(context, &field->pad, 1);
	if (field->sign && field->pad != '0')
		put(context, &field->sign, 1);
	put(context, field->text, field->size);
	for (; used < field->width; used++)
		put(context, " ", 1);
	return used;
}

static void psample_field_digits(struct psample_field *field, char *end,
				 uint64_t value, unsigned base)
{
	char *at = end;

	do
		*--at = "0123456789abcdef"[value % base];
	while (value /= base);
	field->text = at;
	field->size = (size_t)(end - at);
}

/* Reads the flags, width and precision; returns what follows them. */
static const char *psample_field_layout(struct psample_field *field,
					const char *format, va_list *args)
{
	int number;

	for (;; format++) {
		if (*format == '-')
			field->left = 1;
		else if (*format == '+')
			field->sign = '+';
		else if (*format == '0')
			field->pad = '0';
		else
			break;
	}
	number = *format == '*' ? (format++, va_arg(*args, int)) :
				  (int)psample_parse(&format, 10);
	field->left |= number < 0;
	field->width = (size_t)(number < 0 ? -number : number);
	if (*format == '.')
		field->size = *++format == '*' ?
				      (format++, (size_t)va_arg(*args, int)) :
				      (size_t)psample_parse(&format, 10);
	return format;
}

/* Reads the size and the conversion; returns what follows them. */
static const char *psample_field_value(struct psample_field *field, char *end,
				       const char *format, va_list *args)
{
	unsigned longs = 0;
	size_t size = 0;

	for (; *format == 'l' || *format == 'z'; format++)
		longs++;
	if (*format == 's') {
		field->text = va_arg(*args, const char *);
		while (size < field->size && field->text[size])
			size++;
		field->size = size;
	} else if (*format == 'd') {
		int64_t value = longs > 1 ? va_arg(*args, long long) :
				longs	  ? va_arg(*args, long) :
					    va_arg(*args, int);

		if (value < 0)
			field->sign = '-';
		psample_field_digits(
			field, end,
			value < 0 ? -(uint64_t)value : (uint64_t)value, 10);
	} else if (*format == 'u' || *format == 'x' || *format == 'o') {
		psample_field_digits(field, end,
				     longs > 1 ?
					     va_arg(*args, unsigned long long) :
				     longs ? va_arg(*args, unsigned long) :
					     va_arg(*args, unsigned),
				     *format == 'u' ? 10 :
				     *format == 'x' ? 16 :
						      8);
	} else {
		end[-1] = (char)(*format == 'c' ? va_arg(*args, int) : '%');
		field->text = end - 1;
		field->size = 1;
	}
	return format + !!*format;
}

/*
 * printf's %c %d %o %s %u %x and %%, with the flags - + and 0, a width, a
 * precision for strings, and the sizes l, ll and z. Returns the length.
 */
static size_t psample_vformat(psample_put_fn *put, void *context, const char *format,
			      va_list args)
{
	size_t length = 0;
	char digits[24];
	va_list rest;

	va_copy(rest, args);
	while (*format) {
		struct psample_field field = { format, SIZE_MAX, 0, 0, ' ', 0 };

		if (*format == '%') {
			format =
				psample_field_layout(&field, format + 1, &rest);
			format = psample_field_value(
				&field, digits + sizeof(digits), format, &rest);
		} else {
			while (*format && *format != '%')
				format++;
			field.size = (size_t)(format - field.text);
		}
		length += psample_put_field(put, context, &field);
	}
	va_end(rest);
	return length;
}

static void psample_put_text(void *context, const char *text, size_t size)
{
	struct psample_text *out = (struct psample_text *)context;

	size = PSAMPLE_MIN(size, out->room);
	memcpy(out->at, text, size);
	out->at += size;
	out->room -= size;
}

/* Into @text, cut to fit @size > 0. Returns the length that was stored. */
static size_t psample_vsformat(char *text, size_t size, const char *format,
			       va_list args)
{
	struct psample_text out = { text, size - 1 };

	psample_vformat(psample_put_text, &out, format, args);
	*out.at = '\0';
	return (size_t)(out.at - text);
}

static size_t psample_format(char *text, size_t size, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	size = psample_vsformat(text, size, format, args);
	va_end(args);
	return size;
}

/* ---- src/lib/base/memory.h ---- */
/* The memory budget, through which the library takes every byte. */

/* All zero: malloc(), with no limit. */
struct psample_memory {
	size_t limit, used;
	void *(*allocate)(void *context, size_t size);
	void (*release)(void *context, void *pointer);
	void *context;
	struct psample_piece *block, *block_end;
	struct psample_piece *first_free; /* no free piece lies before it */
};

/* All zero: empty. Items move when it grows. */
struct psample_array {
	void *items;
	uint32_t count, capacity;
};

/* ---- src/lib/base/memory.c ---- */
/* Heads each allocation, and is the unit in which they are measured. */
struct psample_piece {
	size_t units; /* this header included */
	size_t taken;
};

/* From now on, carves everything out of these bytes. */
static void psample_memory_use_block(struct psample_memory *memory, void *block,
				     size_t size)
{
	size_t unit = sizeof(struct psample_piece);
	size_t skip = -(uintptr_t)block % unit;
	size_t units = size > skip ? (size - skip) / unit : 0;

	memory->block = (struct psample_piece *)(void *)((char *)block + skip);
	memory->first_free = memory->block;
	memory->block_end = memory->block + units;
	if (units) {
		memory->block->units = units;
		memory->block->taken = 0;
	}
}

/* First fit, joining free neighbours on the way. */
static struct psample_piece *psample_carve(struct psample_memory *memory,
					   size_t units)
{
	struct psample_piece *end = memory->block_end, *piece, *next;

	for (piece = memory->first_free; piece < end; piece += piece->units) {
		if (piece->taken) {
			if (piece == memory->first_free)
				memory->first_free += piece->units;
			continue;
		}
		while ((next = piece + piece->units) < end && !next->taken)
			piece->units += next->units;
		if (piece->units > units) {
			piece[units].units = piece->units - units;
			piece[units].taken = 0;
		}
		if (piece->units >= units)
			return piece;
	}
	return NULL;
}

/* Zeroed; NULL past the limit. */
static void *psample_alloc(struct psample_memory *memory, size_t size)
{
	struct psample_piece *piece;
	size_t units = size / sizeof(*piece) + 2;

	if (size > SIZE_MAX / 2)
		return NULL;
	size = units * sizeof(*piece);
	if (memory->limit && memory->used + size > memory->limit)
		return NULL;
	if (memory->block)
		piece = psample_carve(memory, units);
	else if (memory->allocate)
		piece = (struct psample_piece *)memory->allocate(
			memory->context, size);
	else
		piece = (struct psample_piece *)calloc(1, size);
	if (!piece)
		return NULL;
	/* calloc() leaves fresh pages untouched, and so not yet resident. */
	if (memory->block || memory->allocate)
		memset(piece, 0, size);
	piece->units = units;
	piece->taken = 1;
	memory->used += size;
	return piece + 1;
}

static void psample_free(struct psample_memory *memory, void *pointer)
{
	struct psample_piece *piece = (struct psample_piece *)pointer;

	if (!piece)
		return;
	piece--;
	memory->used -= piece->units * sizeof(*piece);
	piece->taken = 0;
	if (memory->block)
		memory->first_free = PSAMPLE_MIN(memory->first_free, piece);
	else if (!memory->allocate)
		free(piece);
	else if (memory->release)
		memory->release(memory->context, piece);
}

/* Appends @count zeroed items of @size bytes; returns the first, or NULL. */
static void *psample_array_add(struct psample_memory *memory,
			       struct psample_array *array, size_t size,
			       uint32_t count)
{
	uint64_t needed = (uint64_t)array->count + count;
	size_t used = array->count * size;
	char *items = (char *)array->items;

	if (needed > array->capacity || !items) {
		uint64_t capacity = needed + needed / 2 + 4;

		if (capacity > UINT32_MAX || capacity * size > SIZE_MAX / 2)
			return NULL;
		items = (char *)psample_alloc(memory, (size_t)capacity * size);
		if (!items)
			return NULL;
		if (array->items)
			memcpy(items, array->items, used);
		psample_free(memory, array->items);
		array->items = items;
		array->capacity = (uint32_t)capacity;
	}
	array->count = (uint32_t)needed;
	return memset(items + used, 0, count * size);
}

static void psample_array_free(struct psample_memory *memory,
			       struct psample_array *array)
{
	psample_free(memory, array->items);
	memset(array, 0, sizeof(*array));
}

/* ---- src/lib/base/table.h ---- */
/* A hash table that numbers its items 1, 2, 3... as they are added. */

/* An item starts with its key: a multiple of 4 bytes, with no padding. */
struct psample_table {
	struct psample_memory *memory;
	struct psample_array array;
	uint32_t *slots, nr_slots;
	uint16_t item_size, key_size;
};

/* NULL for ID 0. The pointer lasts until the table changes. */
static inline void *psample_table_at(const struct psample_table *table,
				     uint32_t id)
{
	return id ? (char *)table->array.items +
			       (size_t)(id - 1) * table->item_size :
		    NULL;
}

/* ---- src/lib/base/table.c ---- */
static void psample_table_init(struct psample_table *table,
			       struct psample_memory *memory, size_t item_size,
			       size_t key_size)
{
	memset(table, 0, sizeof(*table));
	table->memory = memory;
	table->item_size = (uint16_t)item_size;
	table->key_size = (uint16_t)key_size;
}

static uint32_t psample_key_word(const void *key, unsigned offset)
{
	uint32_t word;

	memcpy(&word, (const char *)key + offset, 4);
	return word;
}

/* The slot that holds @key, or the empty one where it belongs. */
static uint32_t *psample_table_slot(const struct psample_table *table,
				    const void *key)
{
	uint32_t hash = 0, *slot;
	unsigned i;

	for (i = 0; i < table->key_size; i += 4) {
		hash = (hash ^ psample_key_word(key, i)) * 0x9e3779b1;
		hash ^= hash >> 15;
	}
	for (;; hash++) {
		const void *item;

		slot = &table->slots[hash & (table->nr_slots - 1)];
		item = psample_table_at(table, *slot);
		if (!item)
			return slot;
		for (i = 0;
		     psample_key_word(item, i) == psample_key_word(key, i);)
			if ((i += 4) == table->key_size)
				return slot;
	}
}

static void psample_table_place(struct psample_table *table, uint32_t id)
{
	*psample_table_slot(table, psample_table_at(table, id)) = id;
}

/* The ID of the item with @key, or 0. */
static uint32_t psample_table_find(const struct psample_table *table, const void *key)
{
	return table->slots ? *psample_table_slot(table, key) : 0;
}

/* The same, but adds a missing item, zeroed past its key; 0 means no room. */
static uint32_t psample_table_add(struct psample_table *table, const void *key)
{
	uint32_t id = psample_table_find(table, key);
	void *item;

	if (id)
		return id;
	if (table->array.count >= table->nr_slots / 2) {
		uint32_t count = table->nr_slots ? 2 * table->nr_slots : 16;
		void *slots = count >> 29 ? NULL :
					    psample_alloc(table->memory,
							  (size_t)count * 4);

		if (!slots)
			return 0;
		psample_free(table->memory, table->slots);
		table->slots = (uint32_t *)slots;
		table->nr_slots = count;
		for (id = 1; id <= table->array.count; id++)
			psample_table_place(table, id);
	}
	item = psample_array_add(table->memory, &table->array, table->item_size,
				 1);
	if (!item)
		return 0;
	memcpy(item, key, table->key_size);
	psample_table_place(table, table->array.count);
	return table->array.count;
}

/* The last item takes over @id. */
static void psample_table_remove(struct psample_table *table, uint32_t id)
{
	void *item = psample_table_at(table, id);
	void *last = psample_table_at(table, table->array.count);
	uint32_t *slot = psample_table_slot(table, item), moved;

	/* Whatever was probed past the hole has to be placed again. */
	for (*slot = 0;;) {
		if (++slot == table->slots + table->nr_slots)
			slot = table->slots;
		moved = *slot;
		if (!moved)
			break;
		*slot = 0;
		psample_table_place(table, moved);
	}
	if (item != last) {
		*psample_table_slot(table, last) = id;
		memcpy(item, last, table->item_size);
	}
	table->array.count--;
}

/* Both leave it empty and usable; the first keeps its memory. */
static void psample_table_clear(struct psample_table *table)
{
	if (table->array.count)
		memset(table->slots, 0, (size_t)table->nr_slots * 4);
	table->array.count = 0;
}

static void psample_table_free(struct psample_table *table)
{
	psample_array_free(table->memory, &table->array);
	psample_free(table->memory, table->slots);
	table->slots = NULL;
	table->nr_slots = 0;
}

/* ---- src/lib/base/system.h ---- */
/* The system calls that libc hides under -std=c99, and small text files. */

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* libc's syscall(), under a name that cannot clash with its declaration. */
extern long psample_syscall(long number, ...) __asm__("syscall");
extern int psample_page_size(void) __asm__("getpagesize");

#ifdef O_CLOEXEC
#define PSAMPLE_CLOEXEC O_CLOEXEC
#else
#define PSAMPLE_CLOEXEC 02000000
#endif

enum psample_clock {
	PSAMPLE_REALTIME,
	PSAMPLE_MONOTONIC,
	PSAMPLE_THREAD_TIME = 3
};

#define PSAMPLE_SECOND UINT64_C(1000000000)

/* In nanoseconds. libc defines st_mtime as a macro only beside st_mtim. */
static inline uint64_t psample_modified(const struct stat *status)
{
#ifdef st_mtime
	uint64_t fraction = (uint64_t)status->st_mtim.tv_nsec;
#else
	uint64_t fraction = status->st_mtimensec;
#endif
	return (uint64_t)status->st_mtime * PSAMPLE_SECOND + fraction;
}

/* Streams a file of any size, a line at a time. */
struct psample_lines {
	int fd, skipping;
	unsigned start, end;
	char text[4352]; /* a line of /proc/PID/maps, with the longest path */
};

/* ---- src/lib/base/system.c ---- */
/* Nanoseconds. */
static uint64_t psample_now(enum psample_clock clock)
{
	unsigned long time[2] = { 0, 0 };

#ifdef SYS_clock_gettime32
	psample_syscall(SYS_clock_gettime32, (long)clock, time);
#else
	psample_syscall(SYS_clock_gettime, (long)clock, time);
#endif
	return time[0] * PSAMPLE_SECOND + time[1];
}

static uint32_t psample_timer_resolution(void)
{
	unsigned long time[2] = { 0, 1 };

#ifdef SYS_clock_getres_time32
	psample_syscall(SYS_clock_getres_time32, (long)PSAMPLE_MONOTONIC, time);
#else
	psample_syscall(SYS_clock_getres, (long)PSAMPLE_MONOTONIC, time);
#endif
	return (uint32_t)time[1];
}

/* Whether there is such a thread, anyone's, even without /proc. */
static int psample_task_exists(uint32_t tid)
{
	return psample_syscall(SYS_getpgid, (long)tid) >= 0 || errno != ESRCH;
}

/* Copies from another task, given the right to trace it. Returns the size. */
static size_t psample_read_memory(uint32_t tid, uint64_t address, void *bytes,
				  size_t size)
{
	ssize_t got;
	char path[32];
	int fd;

	psample_format(path, sizeof(path), "/proc/%u/mem", tid);
	fd = open(path, O_RDONLY | PSAMPLE_CLOEXEC);
	if (fd < 0)
		return 0;
		/* Our user's off_t may be too narrow for an address. */
#if defined(SYS__llseek) && !defined(__LP64__)
	psample_syscall(SYS__llseek, (long)fd, (long)(address >> 32),
			(long)address, &address, (long)SEEK_SET);
#else
	lseek(fd, (off_t)address, SEEK_SET);
#endif
	got = read(fd, bytes, size);
	close(fd);
	return got < 0 ? 0 : (size_t)got;
}

/*
 * Opens a regular file to read, and never a FIFO or a device. Returns the
 * descriptor or a negative errno; @status may be NULL.
 */
static int psample_open_file(const char *path, struct stat *status)
{
	struct stat own;
	int fd;

	if (!status)
		status = &own;
	/* Look first: merely opening a device can have effects. */
	if (stat(path, status))
		return -errno;
	if (!S_ISREG(status->st_mode))
		return -ENOEXEC;
	fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | PSAMPLE_CLOEXEC);
	if (fd < 0)
		return -errno;
	if (!fstat(fd, status) && S_ISREG(status->st_mode))
		return fd;
	close(fd);
	return -ENOEXEC;
}

/* The same from @fd, which it closes, and which may be a negative errno. */
static int psample_read_text(int fd, char *text, size_t size)
{
	int length;

	text[0] = '\0';
	if (fd < 0)
		return fd;
	length = (int)read(fd, text, size - 1);
	if (length < 0)
		length = -errno;
	else
		text[length] = '\0';
	close(fd);
	return length;
}

/*
 * Reads up to @size - 1 bytes and adds a NUL. Returns their number or -errno.
 */
static int psample_read_file(const char *path, char *text, size_t size)
{
	return psample_read_text(psample_open_file(path, NULL), text, size);
}

/* The decimal number that a file starts with, or @otherwise. */
static long psample_read_number(const char *path, long otherwise)
{
	char text[24];
	const char *at = text;

	if (psample_read_file(path, text, sizeof(text)) <= 0)
		return otherwise;
	if (*at != '-')
		return (long)psample_parse(&at, 10);
	at++;
	return -(long)psample_parse(&at, 10);
}

/* Takes over @fd, which may be a negative errno; returns 0 or that. */
static int psample_lines_open(struct psample_lines *lines, int fd)
{
	lines->fd = fd;
	lines->skipping = 0;
	lines->start = lines->end = 0;
	return fd < 0 ? fd : 0;
}

/* The next line without its newline, cut if it is too long; NULL at the end. */
static char *psample_next_line(struct psample_lines *lines)
{
	for (;;) {
		char *line = lines->text + lines->start;
		unsigned size = lines->end - lines->start;
		char *newline = (char *)memchr(line, '\n', size);
		int skip = lines->skipping;
		ssize_t got;

		if (newline) {
			*newline = '\0';
			lines->start += (unsigned)(newline - line) + 1;
			lines->skipping = 0;
			if (skip)
				continue;
			return line;
		}
		if (skip)
			size = 0;
		memmove(lines->text, line, size);
		lines->start = lines->end = 0;
		got = read(lines->fd, lines->text + size,
			   sizeof(lines->text) - 1 - size);
		if (got <= 0) {
			/* The last line, or one that fills the buffer. */
			lines->text[size] = '\0';
			lines->skipping = 1;
			return size ? lines->text : NULL;
		}
		lines->end = size + (unsigned)got;
	}
}

static void psample_lines_close(struct psample_lines *lines)
{
	if (lines->fd >= 0)
		close(lines->fd);
}

/* ---- src/lib/base/file.h ---- */
/*
 * Files, read through a fixed cache and a bounded number of descriptors.
 * Mapping them would raise SIGBUS when one is truncated.
 */

enum {
	PSAMPLE_BLOCK_SIZE = 4096,
	PSAMPLE_NR_BLOCKS = 64,
	PSAMPLE_MAX_OPEN_FILES = 64
};

/* It may not move while it is open. */
struct psample_file {
	struct psample_cache *cache; /* NULL for an image */
	const uint8_t *image;
	const char *path;
	uint64_t size, inode, modified;
	uint32_t id; /* never reused within its cache, and never 0 */
	uint32_t last_used;
	int fd;
	int pinned; /* @path no longer leads here, so keep @fd if possible */
};

struct psample_cache {
	uint8_t *bytes;
	struct {
		uint32_t file, number, size;
	} blocks[PSAMPLE_NR_BLOCKS];
	struct psample_file *open[PSAMPLE_MAX_OPEN_FILES];
	uint32_t nr_blocks, last_id, clock;
};

/* ---- src/lib/base/file.c ---- */
/* Returns 0 or -ENOMEM. */
static int psample_cache_init(struct psample_cache *cache,
			      struct psample_memory *memory)
{
	memset(cache, 0, sizeof(*cache));
	/* A small budget spares an eighth of itself. */
	cache->nr_blocks = PSAMPLE_NR_BLOCKS;
	while (memory->limit && cache->nr_blocks > 4 &&
	       cache->nr_blocks > memory->limit / 8 / PSAMPLE_BLOCK_SIZE)
		cache->nr_blocks /= 2;
	cache->bytes = (uint8_t *)psample_alloc(
		memory, (size_t)cache->nr_blocks * PSAMPLE_BLOCK_SIZE);
	return cache->bytes ? 0 : -ENOMEM;
}

static void psample_cache_free(struct psample_cache *cache,
			       struct psample_memory *memory)
{
	psample_free(memory, cache->bytes);
	cache->bytes = NULL;
}

static void psample_file_close(struct psample_file *file)
{
	unsigned i;

	for (i = 0; file->cache && i < PSAMPLE_MAX_OPEN_FILES; i++) {
		if (file->cache->open[i] == file) {
			file->cache->open[i] = NULL;
			close(file->fd);
		}
	}
	file->fd = -1;
}

/* Gives @file the descriptor @fd, at the cost of the one least missed. */
static void psample_file_hold(struct psample_file *file, int fd)
{
	struct psample_file **open = file->cache->open, **spare = open;
	unsigned i;

	for (i = 1; i < PSAMPLE_MAX_OPEN_FILES && *spare; i++) {
		if (!open[i] || open[i]->pinned < (*spare)->pinned ||
		    (open[i]->pinned == (*spare)->pinned &&
		     open[i]->last_used < (*spare)->last_used))
			spare = &open[i];
	}
	if (*spare)
		psample_file_close(*spare);
	*spare = file;
	file->fd = fd;
	file->last_used = ++file->cache->clock;
}

/* Presents bytes in memory as a file. @cache only gives it its ID. */
static void psample_file_wrap(struct psample_file *file, struct psample_cache *cache,
			      const void *image, size_t size)
{
	memset(file, 0, sizeof(*file));
	file->image = (const uint8_t *)image;
	file->size = size;
	file->id = ++cache->last_id;
	file->fd = -1;
}

/*
 * Opens the regular file at @path, which must outlive it: the descriptor may be
 * closed and opened again, unless the file has changed. Returns 0 or -errno.
 */
static int psample_file_open(struct psample_file *file, struct psample_cache *cache,
			     const char *path)
{
	struct stat status;
	int fd = psample_open_file(path, &status);

	psample_file_wrap(file, cache, NULL, 0);
	if (fd < 0)
		return fd;
	file->cache = cache;
	file->path = path;
	file->size = (uint64_t)status.st_size;
	file->inode = status.st_ino;
	file->modified = psample_modified(&status);
	psample_file_hold(file, fd);
	return 0;
}

static int psample_file_changed(const struct psample_file *file,
				const struct stat *status)
{
	return file->inode != status->st_ino ||
	       file->size != (uint64_t)status->st_size ||
	       file->modified != psample_modified(status);
}

static int psample_file_reopen(struct psample_file *file)
{
	struct stat status;
	int fd = psample_open_file(file->path, &status);

	if (fd < 0)
		return fd;
	if (psample_file_changed(file, &status)) {
		close(fd);
		return -ESTALE;
	}
	psample_file_hold(file, fd);
	return 0;
}

/* Returns the number of bytes read. */
static uint32_t psample_file_fill(struct psample_file *file, uint32_t number,
				  uint8_t *bytes)
{
	off_t offset = (off_t)((uint64_t)number * PSAMPLE_BLOCK_SIZE);
	struct stat status;
	ssize_t size;

	if (file->fd < 0 && psample_file_reopen(file))
		return 0;
	file->last_used = ++file->cache->clock;
	if (lseek(file->fd, offset, SEEK_SET) != offset)
		return 0;
	size = read(file->fd, bytes, PSAMPLE_BLOCK_SIZE);
	/* cp writes over a file in place, and that is another build's bytes. */
	if (size < 0 || fstat(file->fd, &status) ||
	    psample_file_changed(file, &status))
		return 0;
	return (uint32_t)size;
}

/*
 * The bytes at @offset, with the number that follow there in *@size; or NULL.
 * They last until the next read of any file in the cache.
 */
static const uint8_t *psample_file_peek(struct psample_file *file, uint64_t offset,
					size_t *size)
{
	struct psample_cache *cache = file->cache;
	uint32_t number = (uint32_t)(offset / PSAMPLE_BLOCK_SIZE);
	uint32_t within = (uint32_t)(offset % PSAMPLE_BLOCK_SIZE), slot;
	uint8_t *bytes;

	if (offset >= file->size)
		return NULL;
	if (!cache) {
		*size = (size_t)(file->size - offset);
		return file->image + offset;
	}
	slot = (number + file->id * 23) & (cache->nr_blocks - 1);
	bytes = cache->bytes + (size_t)slot * PSAMPLE_BLOCK_SIZE;
	if (cache->blocks[slot].file != file->id ||
	    cache->blocks[slot].number != number) {
		cache->blocks[slot].file = file->id;
		cache->blocks[slot].number = number;
		cache->blocks[slot].size =
			psample_file_fill(file, number, bytes);
	}
	if (within >= cache->blocks[slot].size)
		return NULL;
	*size = cache->blocks[slot].size - within;
	return bytes + within;
}

/* ---- src/lib/base/cursor.h ---- */
/*
 * The bounded cursor, through which all outside bytes are parsed. Failure
 * sticks and reads then give zero: check .failed once a record, and in loops.
 */

/* Copy it to keep a place; set .at to seek. */
struct psample_cursor {
	const uint8_t *data;	   /* memory, or else */
	struct psample_file *file; /* a file */
	uint64_t at, end;	   /* offsets in either */
	int big_endian, failed;
};

/* Whether there is more to read. */
static inline int psample_more(const struct psample_cursor *cur)
{
	return !cur->failed && cur->at < cur->end;
}

/* ---- src/lib/base/cursor.c ---- */
/* Over memory; little-endian until told otherwise. */
static struct psample_cursor psample_cursor_over(const void *data, size_t size)
{
	struct psample_cursor cur = {
		(const uint8_t *)data, NULL, 0, size, 0, 0
	};

	return cur;
}

/* Passes @size bytes. Over memory, returns them; otherwise NULL. */
static const uint8_t *psample_skip(struct psample_cursor *cur, uint64_t size)
{
	if (cur->failed || cur->at > cur->end || size > cur->end - cur->at) {
		cur->failed = 1;
		return NULL;
	}
	cur->at += size;
	return cur->data ? cur->data + (cur->at - size) : NULL;
}

static void psample_get_bytes(struct psample_cursor *cur, void *bytes, size_t size)
{
	uint64_t offset = cur->at;
	const uint8_t *from = psample_skip(cur, size);
	size_t done, run = size;

	for (done = 0; done < size; done += run) {
		if (PSAMPLE_WITH_PROFILE && cur->file && !cur->failed)
			from = psample_file_peek(cur->file, offset + done,
						 &run);
		if (!from) {
			cur->failed = 1;
			memset(bytes, 0, size);
			return;
		}
		run = PSAMPLE_MIN(run, size - done);
		memcpy((uint8_t *)bytes + done, from, run);
	}
}

/* An unsigned or signed integer of 1 to 8 bytes. */
static uint64_t psample_get(struct psample_cursor *cur, unsigned size)
{
	const uint8_t *from = NULL;
	uint64_t value = 0;
	uint8_t bytes[8];
	size_t run = 0;
	unsigned i;

	/* Copy only what straddles two blocks. */
	if (PSAMPLE_WITH_PROFILE && cur->file)
		from = psample_file_peek(cur->file, cur->at, &run);
	if (!cur->file) {
		from = psample_skip(cur, size);
	} else if (from && run >= size) {
		psample_skip(cur, size);
	} else {
		psample_get_bytes(cur, bytes, size);
		from = bytes;
	}
	if (cur->failed || !from)
		return 0;
	if (cur->big_endian)
		for (i = 0; i < size; i++)
			value = value << 8 | from[i];
	else
		while (size--)
			value = value << 8 | from[size];
	return value;
}

static int64_t psample_get_signed(struct psample_cursor *cur, unsigned size)
{
	uint64_t sign = (uint64_t)1 << (8 * size - 1);

	return (int64_t)((psample_get(cur, size) ^ sign) - sign);
}

static uint64_t psample_get_leb(struct psample_cursor *cur, int is_signed)
{
	uint64_t value = 0, byte;
	unsigned shift = 0;

	do {
		byte = psample_get(cur, 1);
		if (shift > 63)
			cur->failed = 1;
		if (cur->failed)
			return 0;
		value |= (byte & 127) << shift;
		shift += 7;
	} while (byte & 128);
	if (is_signed && byte & 64 && shift < 64)
		value |= UINT64_MAX << shift;
	return value;
}

static uint64_t psample_get_uleb(struct psample_cursor *cur)
{
	return psample_get_leb(cur, 0);
}

static int64_t psample_get_sleb(struct psample_cursor *cur)
{
	return (int64_t)psample_get_leb(cur, 1);
}

/* Reads past a NUL, or until @size - 1 bytes are stored. Returns the length. */
static size_t psample_get_string(struct psample_cursor *cur, char *text, size_t size)
{
	size_t length = 0;

	while (length + 1 < size &&
	       (text[length] = (char)psample_get(cur, 1)) != '\0')
		length++;
	text[length] = '\0';
	return length;
}

/* ---- src/lib/unwind/outcome.h ---- */
/* Why the walk of a user stack ended. The capture format fixes the numbers. */

enum psample_outcome {
	PSAMPLE_STACK_WHOLE,
	PSAMPLE_STACK_COPY_TOO_SMALL,
	PSAMPLE_STACK_NO_RULE,
	PSAMPLE_STACK_BAD_RETURN,
	PSAMPLE_STACK_UNREADABLE_CODE,
	PSAMPLE_STACK_TOO_DEEP,
	PSAMPLE_STACK_NO_REGISTERS,
	PSAMPLE_STACK_BROKEN_CHAIN,
	PSAMPLE_NR_OUTCOMES
};

/* ---- src/lib/base/outcome.c ---- */
/* The words for a stack that stopped short, the same on board and host. */

/* The cause and the remedy, to follow "12% of stacks stop short: ". */
static const char *psample_outcome_text(enum psample_outcome outcome)
{
	switch (outcome) {
	case PSAMPLE_STACK_COPY_TOO_SMALL:
		return "the stack is larger than its copy; try --call-graph dwarf,65528";
	case PSAMPLE_STACK_NO_RULE:
		return "no way was found through some code; build it with -funwind-tables";
	case PSAMPLE_STACK_BAD_RETURN:
		return "a return address did not follow a call; build with -funwind-tables";
	case PSAMPLE_STACK_UNREADABLE_CODE:
		return "the code has no file that can be read; run as root, or give JIT code frame pointers";
	case PSAMPLE_STACK_TOO_DEEP:
		return "the stack has more frames than the limit; its innermost ones are kept";
	case PSAMPLE_STACK_NO_REGISTERS:
		return "the kernel gave no usable registers; use a psample built for that program's architecture";
	case PSAMPLE_STACK_BROKEN_CHAIN:
		return "the frame-pointer chain broke; use plain -g, or build with -fno-omit-frame-pointer";
	default:
		return "";
	}
}

/* ---- src/lib/base/log.h ---- */
/* What the library has to say: its errors, and the warnings that it keeps. */

struct psample_log {
	void (*print)(void *context, int error, const char *message);
	void *context;
	int strict;
	int error; /* the first; it sticks */
	unsigned size;
	char warnings[3072]; /* for the capture, each with its NUL */
};

/* Besides these, a message's level may be a negative errno. */
enum psample_level {
	PSAMPLE_NOTE,	 /* a reader can work it out, so it is not kept */
	PSAMPLE_WARNING, /* said once, and kept */
	PSAMPLE_DEGRADED /* likewise; but an error if .strict */
};

#define PSAMPLE_MEMORY_MESSAGE                                                 \
	"too little memory to start; allow more (--memory)"

/* ---- src/lib/base/log.c ---- */
/* Returns whether @text is new. */
static int psample_log_keep(struct psample_log *log, const char *text)
{
	size_t size = strlen(text) + 1;
	const char *kept;

	for (kept = log->warnings; kept < log->warnings + log->size;
	     kept += strlen(kept) + 1)
		if (!strcmp(kept, text))
			return 0;
	if (size <= sizeof(log->warnings) - log->size) {
		memcpy(log->warnings + log->size, text, size);
		log->size += (unsigned)size;
	}
	return 1;
}

/* Returns the sticky error. Only the first error is told. */
static int psample_say(struct psample_log *log, int level, const char *format, ...)
{
	size_t length = 0;
	char text[400];
	va_list args;

	if (level == PSAMPLE_DEGRADED && log->strict) {
		level = -EOPNOTSUPP;
		length = psample_format(text, sizeof(text),
					"strict mode refuses this: ");
	}
	va_start(args, format);
	psample_vsformat(text + length, sizeof(text) - length, format, args);
	va_end(args);
	if (level < 0 ? log->error : level && !psample_log_keep(log, text))
		return log->error;
	if (level < 0)
		log->error = level;
	if (log->print)
		log->print(log->context, PSAMPLE_MIN(level, 0), text);
	return log->error;
}

static int psample_no_memory(struct psample_log *log)
{
	return psample_say(log, -ENOMEM, PSAMPLE_MEMORY_MESSAGE);
}

/* ---- src/lib/kernel/perf.h ---- */
/*
 * The kernel's perf-event interface. It is spelled out here because a
 * toolchain's headers are often older than the kernel that it builds for.
 */

#include <sys/ioctl.h>

struct psample_attr {
	uint32_t type, size;
	uint64_t config;
	uint64_t period; /* or the frequency */
	uint64_t sample_type, read_format, flags;
	uint32_t watermark, unused;
	uint64_t more_config[3];
	uint64_t user_regs;
	uint32_t user_stack;
	int32_t clock;
};

/* .flags are C bit-fields to the kernel, so their order follows the bytes'. */
#define PSAMPLE_BIT(n) (UINT64_C(1) << (PSAMPLE_BIG_ENDIAN ? 63 - (n) : (n)))
#define PSAMPLE_ATTR_DISABLED PSAMPLE_BIT(0)
#define PSAMPLE_ATTR_INHERIT PSAMPLE_BIT(1)
#define PSAMPLE_ATTR_NO_USER PSAMPLE_BIT(4)
#define PSAMPLE_ATTR_NO_KERNEL (PSAMPLE_BIT(5) | PSAMPLE_BIT(6))
#define PSAMPLE_ATTR_MMAP PSAMPLE_BIT(8)
#define PSAMPLE_ATTR_COMM PSAMPLE_BIT(9)
#define PSAMPLE_ATTR_FREQUENCY PSAMPLE_BIT(10)
#define PSAMPLE_ATTR_ON_EXEC PSAMPLE_BIT(12)
#define PSAMPLE_ATTR_TASK PSAMPLE_BIT(13)
#define PSAMPLE_ATTR_WATERMARK PSAMPLE_BIT(14)
#define PSAMPLE_ATTR_PRECISE PSAMPLE_BIT(PSAMPLE_BIG_ENDIAN ? 16 : 15)
#define PSAMPLE_ATTR_ID_ALL PSAMPLE_BIT(18)
#define PSAMPLE_ATTR_NO_KERNEL_CHAIN PSAMPLE_BIT(21)
#define PSAMPLE_ATTR_NO_USER_CHAIN PSAMPLE_BIT(22)
#define PSAMPLE_ATTR_MMAP2 PSAMPLE_BIT(23)
#define PSAMPLE_ATTR_CLOCK PSAMPLE_BIT(25)
#define PSAMPLE_ATTR_SWITCHES PSAMPLE_BIT(26)
#define PSAMPLE_ATTR_BUILD_ID PSAMPLE_BIT(34)
#define PSAMPLE_ATTR_ONLY_THREADS PSAMPLE_BIT(35)

#define PSAMPLE_IOC_ENABLE _IO('$', 0)
#define PSAMPLE_IOC_DISABLE _IO('$', 1)
#define PSAMPLE_IOC_SET_OUTPUT _IO('$', 5)

/* In a call chain, values from the first up say whose frames follow. */
#define PSAMPLE_CHAIN_MARKS ((uint64_t)-4095)
#define PSAMPLE_CHAIN_KERNEL ((uint64_t)-128)
#define PSAMPLE_CHAIN_USER ((uint64_t)-512)

enum psample_event_type {
	PSAMPLE_TYPE_HARDWARE,
	PSAMPLE_TYPE_SOFTWARE,
	PSAMPLE_TYPE_TRACEPOINT,
	PSAMPLE_TYPE_CACHE,
	PSAMPLE_TYPE_RAW
};

enum {
	PSAMPLE_CPU_CLOCK = 0,
	PSAMPLE_TASK_CLOCK = 1,
	PSAMPLE_CONTEXT_SWITCHES = 3,

	PSAMPLE_OPEN_CLOEXEC = 8,
	PSAMPLE_READ_TIMES = 3,
	PSAMPLE_READ_LOST = 16,

	PSAMPLE_FIELDS_ALWAYS = 7, /* address, thread and time */
	PSAMPLE_FIELD_CHAIN = 1 << 5,
	PSAMPLE_FIELD_ID = 1 << 6,
	PSAMPLE_FIELD_PERIOD = 1 << 8,
	PSAMPLE_FIELD_SNAPSHOT = 3 << 12, /* user registers and stack */

	PSAMPLE_MISC_MODE = 7,
	PSAMPLE_MODE_KERNEL = 1,
	PSAMPLE_MODE_USER = 2,
	PSAMPLE_MISC_EXEC = 1 << 13,
	PSAMPLE_MISC_SWITCH_OUT = 1 << 13,
	PSAMPLE_MISC_PREEMPTED = 1 << 14,
	PSAMPLE_MISC_BUILD_ID = 1 << 14,

	PSAMPLE_ABI_32 = 1,
	PSAMPLE_MAX_STACK_COPY = 65528
};

enum psample_record_type {
	PSAMPLE_RECORD_MMAP = 1,
	PSAMPLE_RECORD_LOST,
	PSAMPLE_RECORD_COMM,
	PSAMPLE_RECORD_EXIT,
	PSAMPLE_RECORD_THROTTLE,
	PSAMPLE_RECORD_FORK = 7,
	PSAMPLE_RECORD_SAMPLE = 9,
	PSAMPLE_RECORD_MMAP2,
	PSAMPLE_RECORD_SWITCH = 14,
	PSAMPLE_RECORD_CPU_SWITCH
};

struct psample_record_head {
	uint32_t type;
	uint16_t misc, size;
};

/* ---- src/lib/kernel/event.h ---- */
/* Events, by the names that perf gives them. */

struct psample_event {
	uint64_t config;
	uint32_t type;
	uint8_t no_user, no_kernel, precise;
	char name[96];
};

static inline int psample_is_clock(const struct psample_event *event)
{
	return event->type == PSAMPLE_TYPE_SOFTWARE &&
	       event->config <= PSAMPLE_TASK_CLOCK;
}

static inline int psample_needs_pmu(const struct psample_event *event)
{
	return event->type != PSAMPLE_TYPE_SOFTWARE &&
	       event->type != PSAMPLE_TYPE_TRACEPOINT;
}

/* ---- src/lib/kernel/event.c ---- */
/* In the order of their numbers. */
static const char psample_software_events[] =
	"cpu-clock task-clock page-faults context-switches cpu-migrations minor-faults major-faults alignment-faults emulation-faults";
static const char psample_hardware_events[] =
	"cycles instructions cache-references cache-misses branches branch-misses bus-cycles stalled-cycles-frontend stalled-cycles-backend ref-cycles";
static const char psample_caches[] =
	"L1-dcache L1-icache LLC dTLB iTLB branch node";
static const char psample_cache_accesses[] =
	"loads load-misses stores store-misses prefetches prefetch-misses";

/* Other spellings, and the index of the event that each means. */
static const char psample_aliases[] =
	"faults cs migrations cpu-cycles branch-instructions";
static const uint8_t psample_aliased[] = { 2, 3, 4, 9, 13 };

enum {
	PSAMPLE_NR_SOFTWARE = 9,
	PSAMPLE_NR_HARDWARE = 10,
	PSAMPLE_NR_CACHES = 7,
	PSAMPLE_NR_ACCESSES = 6
};

/* Copies one of @words, and returns its end. */
static char *psample_copy_word(char *to, const char *words, unsigned index)
{
	while (index)
		index -= *words++ == ' ';
	while (*words > ' ')
		*to++ = *words++;
	*to = '\0';
	return to;
}

/* Gives the @index'th built-in event; returns 0 past the last. */
static int psample_event_at(unsigned index, struct psample_event *event)
{
	unsigned cache, access;
	char *end;

	memset(event, 0, sizeof(*event));
	if (index < PSAMPLE_NR_SOFTWARE) {
		event->type = PSAMPLE_TYPE_SOFTWARE;
		event->config = index;
		psample_copy_word(event->name, psample_software_events, index);
		return 1;
	}
	index -= PSAMPLE_NR_SOFTWARE;
	if (index < PSAMPLE_NR_HARDWARE) {
		event->config = index;
		psample_copy_word(event->name, psample_hardware_events, index);
		return 1;
	}
	cache = (index - PSAMPLE_NR_HARDWARE) / PSAMPLE_NR_ACCESSES;
	access = (index - PSAMPLE_NR_HARDWARE) % PSAMPLE_NR_ACCESSES;
	if (cache >= PSAMPLE_NR_CACHES)
		return 0;
	event->type = PSAMPLE_TYPE_CACHE;
	event->config = cache | access / 2 << 8 | access % 2 << 16;
	end = psample_copy_word(event->name, psample_caches, cache);
	*end = '-';
	psample_copy_word(end + 1, psample_cache_accesses, access);
	return 1;
}

/* The folder of tracepoints, which is "" if tracefs cannot be read. */
static const char *psample_tracepoints(void)
{
	const char *own = "/sys/kernel/tracing/events";
	const char *old = "/sys/kernel/debug/tracing/events";

	return !access(own, X_OK) ? own : !access(old, X_OK) ? old : "";
}

/* Finds the event called @name, which has no modifiers. */
static int psample_event_find(struct psample_event *event, const char *name)
{
	const char *digits = name + 1;
	unsigned i;

	for (i = 0; psample_event_at(i, event); i++)
		if (!strcmp(event->name, name))
			return 1;
	for (i = 0; i < sizeof(psample_aliased); i++) {
		psample_copy_word(event->name, psample_aliases, i);
		if (!strcmp(event->name, name))
			return psample_event_at(psample_aliased[i], event);
	}
	if (name[0] != 'r' || *digits <= ' ' || strlen(digits) > 16)
		return 0;
	event->type = PSAMPLE_TYPE_RAW;
	event->config = psample_parse(&digits, 16);
	return !*digits;
}

/* @name is "SYSTEM:NAME". */
static int psample_tracepoint_find(struct psample_event *event, char *name,
				   struct psample_log *log)
{
	const char *folder = psample_tracepoints();
	char path[sizeof(event->name) + 48];
	long id;

	if (!*folder)
		return psample_say(
			log, -ENOENT,
			"'%s' is no built-in event, and tracepoints cannot be read; as root, mount -t tracefs none /sys/kernel/tracing",
			name);
	psample_format(path, sizeof(path), "%s/%s/id", folder, name);
	*strchr(path, ':') = '/';
	id = psample_read_number(path, -1);
	event->type = PSAMPLE_TYPE_TRACEPOINT;
	event->config = (uint64_t)id;
	return id < 0 ? -ENOENT : 0;
}

static int psample_event_modify(struct psample_event *event,
				const char *letters)
{
	int user = 0, kernel = 0;

	for (; *letters; letters++) {
		if (*letters == 'u')
			user = 1;
		else if (*letters == 'k')
			kernel = 1;
		else if (*letters == 'p' && event->precise < 3)
			event->precise++;
		else
			return -EINVAL;
	}
	event->no_user = kernel && !user;
	event->no_kernel = user && !kernel;
	return 0;
}

static int psample_event_parse(struct psample_event *event, const char *name,
			       struct psample_log *log)
{
	char bare[sizeof(event->name)], *colon;
	int error = 0;

	psample_format(bare, sizeof(bare), "%s", name);
	colon = strchr(bare, ':');
	if (colon)
		*colon = '\0';
	if (!psample_event_find(event, bare)) {
		error = -ENOENT;
		if (colon && strlen(colon + 1) > strspn(colon + 1, "ukp")) {
			*colon = ':';
			colon = strchr(colon + 1, ':');
			if (colon)
				*colon = '\0';
			error = psample_tracepoint_find(event, bare, log);
		}
	}
	if (error)
		return psample_say(
			log, error,
			"there is no event '%s'; 'psample list' names them",
			name);
	if (colon && psample_event_modify(event, colon + 1))
		return psample_say(
			log, -EINVAL,
			"'%s' has an unknown modifier; use u, k, p, pp or ppp",
			name);
	psample_format(event->name, sizeof(event->name), "%s", name);
	return 0;
}

/* ---- src/lib/base/mmap.h ---- */
/* An executable mapping, as a ring record or /proc describes it. */

struct psample_mmap {
	uint64_t start, end, offset;
	const char *path;
	/* The kernel gives a build ID, or else an inode; old ones neither. */
	const uint8_t *build_id;
	uint32_t build_id_size;
	uint32_t inode, minor; /* the low bits, which overlays leave alone */
};

/* ---- src/lib/kernel/record.h ---- */
/* The records that the kernel writes to a ring. */

/* What was asked of the kernel, and so what its records hold. */
struct psample_layout {
	uint32_t fields; /* PSAMPLE_FIELD_* */
	uint32_t nr_regs;
	uint64_t regs; /* a bit for each */
};

/* It points into the record's bytes. Only its own type's members are set. */
struct psample_record {
	uint32_t type, misc;
	uint32_t pid, tid;
	uint32_t writer; /* the thread whose event wrote it */
	uint64_t time, id;

	uint64_t ip, period;
	const uint64_t *chain, *regs;
	const uint8_t *stack;
	uint32_t chain_length, stack_size, stack_room;
	uint32_t abi; /* 0 if there are no .regs */

	uint32_t parent_pid, parent_tid;
	const char *comm;
	uint64_t lost;
	struct psample_mmap mmap;
};

/* Where the time is in a record of that type and size. */
static inline uint32_t psample_time_offset(const struct psample_layout *layout,
					   struct psample_record_head head)
{
	if (head.type == PSAMPLE_RECORD_SAMPLE)
		return 24;
	return head.size - (layout->fields & PSAMPLE_FIELD_ID ? 16u : 8u);
}

/* ---- src/lib/kernel/record.c ---- */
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

/* @bytes are aligned to 8. Returns 0, or -EBADMSG. */
static int psample_record_parse(struct psample_record *record,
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

/* ---- src/lib/kernel/ring.h ---- */
/* The rings that the kernel fills, one for each CPU, read in time order. */

/* Positions wrap at 32 bits, which every CPU loads and stores atomically. */
struct psample_ring {
	uint8_t *page; /* the kernel's page of positions; NULL if unmapped */
	uint32_t tail, released;
	/* This pass ends at the goal, or a little after. */
	uint32_t goal, head;
	uint64_t time; /* of the record at .tail */
	int fd, cpu;
	uint8_t was_full; /* records may have been lost that no record tells */
};

struct psample_rings {
	struct psample_ring *ring;
	unsigned count;
	uint32_t page_size, size; /* of each ring's records; a power of two */
	struct psample_layout layout;
	uint8_t *spare; /* for a record that wraps around */
	uint32_t spare_size;
};

/* ---- src/lib/kernel/ring.c ---- */
enum {
	PSAMPLE_HEAD_OFFSET = 1024 + 4 * PSAMPLE_BIG_ENDIAN,
	PSAMPLE_TAIL_OFFSET = PSAMPLE_HEAD_OFFSET + 8
};

static uint32_t psample_ring_head(const struct psample_ring *ring)
{
	return __atomic_load_n(
		(uint32_t *)(void *)(ring->page + PSAMPLE_HEAD_OFFSET),
		__ATOMIC_ACQUIRE);
}

static void psample_ring_release(struct psample_ring *ring)
{
	ring->released = ring->tail;
	__atomic_store_n((uint32_t *)(void *)(ring->page + PSAMPLE_TAIL_OFFSET),
			 ring->tail, __ATOMIC_RELEASE);
}

/* Records are made of 8-byte words, and no word wraps around. */
static const uint8_t *psample_ring_at(const struct psample_rings *rings,
				      const struct psample_ring *ring,
				      uint32_t offset)
{
	return ring->page + rings->page_size +
	       ((ring->tail + offset) & (rings->size - 8));
}

static void psample_ring_peek(const struct psample_rings *rings,
			      struct psample_ring *ring)
{
	struct psample_record_head head;

	if (ring->tail == ring->head)
		return;
	memcpy(&head, psample_ring_at(rings, ring, 0), sizeof(head));
	memcpy(&ring->time,
	       psample_ring_at(rings, ring,
			       psample_time_offset(&rings->layout, head)),
	       sizeof(ring->time));
}

/* Begins a pass over the records that are there now. */
/*
 * Each head is loaded twice. Whatever led to a record of the first round, such
 * as a mapping made on another CPU, is in its ring by the second.
 */
static void psample_rings_begin(struct psample_rings *rings)
{
	struct psample_ring *ring, *end = rings->ring + rings->count;

	for (ring = rings->ring; ring < end; ring++)
		ring->goal = psample_ring_head(ring);
	for (ring = rings->ring; ring < end; ring++) {
		ring->head = psample_ring_head(ring);
		psample_ring_peek(rings, ring);
	}
}

/* The ring with the oldest record, or NULL at the end of the pass. */
static struct psample_ring *psample_rings_next(struct psample_rings *rings)
{
	struct psample_ring *ring, *oldest = NULL;
	int due = 0;

	for (ring = rings->ring; ring < rings->ring + rings->count; ring++) {
		uint32_t taken = ring->tail - ring->released;

		/*
		 * In batches, since the kernel writes to the same cache line.
		 */
		if (taken >= rings->size / 8 ||
		    (taken && ring->tail == ring->head)) {
			uint32_t before = ring->released;

			psample_ring_release(ring);
			ring->was_full |= psample_ring_head(ring) - before +
						  rings->spare_size >=
					  rings->size;
		}
		if (ring->tail == ring->head)
			continue;
		due |= (int32_t)(ring->goal - ring->tail) > 0;
		if (!oldest || ring->time < oldest->time)
			oldest = ring;
	}
	return due ? oldest : NULL;
}

/*
 * Takes that record, which lasts until the next call on @rings. One that makes
 * no sense is given as one lost record.
 */
static void psample_ring_take(struct psample_rings *rings, struct psample_ring *ring,
			      struct psample_record *record)
{
	const uint8_t *bytes = psample_ring_at(rings, ring, 0);
	uint32_t to_end = rings->size - (ring->tail & (rings->size - 8));
	uint32_t size = ring->head - ring->tail;
	struct psample_record_head head;

	memcpy(&head, bytes, sizeof(head));
	if (!head.size || head.size % 8 || head.size > size ||
	    size > rings->size)
		bytes = NULL;
	else
		size = head.size;
	if (size > to_end && size > rings->spare_size)
		bytes = NULL;
	if (bytes && size > to_end) {
		memcpy(rings->spare, bytes, to_end);
		memcpy(rings->spare + to_end, ring->page + rings->page_size,
		       size - to_end);
		bytes = rings->spare;
	}
	if (!bytes ||
	    psample_record_parse(record, &rings->layout, bytes, size)) {
		record->type = PSAMPLE_RECORD_LOST;
		record->lost = 1;
		record->time = 0;
	}
	ring->tail += size;
	psample_ring_peek(rings, ring);
}

/* ---- src/lib/kernel/proc.h ---- */
/* What /proc and /sys tell of tasks and CPUs. */

/* Lists processes or threads. opendir() would allocate. */
struct psample_folder {
	int fd;
	unsigned at, size;
	uint64_t entries[128];
};

struct psample_task_stat {
	char comm[16];
	char state;
	int kernel_thread;
	uint64_t user_ms, system_ms; /* with the children that it waited for */
};

enum {
	PSAMPLE_MAX_CPUS = 8192,
	PSAMPLE_BAD_CPU_LIST = -2
};

/* ---- src/lib/kernel/proc.c ---- */
enum {
	PSAMPLE_PF_KTHREAD = 0x00200000,
	PSAMPLE_MS_PER_TICK =
		10, /* as /proc counts, whatever the kernel's is */
	PSAMPLE_DIRENT_LENGTH = 16,
	PSAMPLE_DIRENT_NAME = 19
};

/* The threads of @pid, or with 0 the processes. Returns 0 or -errno. */
static int psample_folder_open(struct psample_folder *folder, uint32_t pid)
{
	char path[32];

	psample_format(path, sizeof(path), pid ? "/proc/%u/task" : "/proc",
		       pid);
	folder->at = folder->size = 0;
	folder->fd = open(path, O_RDONLY | PSAMPLE_CLOEXEC);
	return folder->fd < 0 ? -errno : 0;
}

/* The next ID. At the end it closes @folder, and returns 0. */
static uint32_t psample_folder_next(struct psample_folder *folder)
{
	while (folder->fd >= 0) {
		const char *entry = (const char *)folder->entries + folder->at;
		uint16_t length;
		long size;

		if (folder->at < folder->size) {
			memcpy(&length, entry + PSAMPLE_DIRENT_LENGTH, 2);
			folder->at += length;
			entry += PSAMPLE_DIRENT_NAME;
			if (*entry >= '1' && *entry <= '9')
				return (uint32_t)psample_parse(&entry, 10);
			continue;
		}
		size = psample_syscall(SYS_getdents64, (long)folder->fd,
				       folder->entries,
				       sizeof(folder->entries));
		folder->at = 0;
		folder->size = (unsigned)size;
		if (size <= 0) {
			close(folder->fd);
			folder->fd = -1;
		}
	}
	return 0;
}

/* Each returns whether it could. A @tid of 0 means the whole process. */
/*
 * A "status" without VmPeak would suggest a kernel thread, but so look zombies
 * and leaders that have exited. The flag settles it, and takes one short read.
 */
static int psample_parse_stat(const char *text, struct psample_task_stat *stat)
{
	const char *comm = strchr(text, '('), *at = strrchr(text, ')');
	unsigned field;

	memset(stat, 0, sizeof(*stat));
	if (!comm || !at || at < comm || !at[1] || !at[2])
		return 0;
	psample_format(stat->comm, sizeof(stat->comm), "%.*s",
		       (int)(at - comm - 1), comm + 1);
	stat->state = at[2];
	for (at += 3, field = 4; field <= 17 && *at == ' '; field++) {
		uint64_t value;

		at += at[1] == '-' ? 2 : 1;
		value = psample_parse(&at, 10);
		if (field == 9)
			stat->kernel_thread = !!(value & PSAMPLE_PF_KTHREAD);
		else if (field == 14 || field == 16)
			stat->user_ms += value * PSAMPLE_MS_PER_TICK;
		else if (field == 15 || field == 17)
			stat->system_ms += value * PSAMPLE_MS_PER_TICK;
	}
	return field > 17;
}

/* Opens the file @name of a thread. Returns a descriptor or -errno. */
static int psample_open_task_file(uint32_t pid, uint32_t tid, const char *name)
{
	char path[64];
	int fd;

	if (tid)
		psample_format(path, sizeof(path), "/proc/%u/task/%u/%s", pid,
			       tid, name);
	else
		psample_format(path, sizeof(path), "/proc/%u/%s", pid, name);
	fd = open(path, O_RDONLY | PSAMPLE_CLOEXEC);
	return fd < 0 ? -errno : fd;
}

static int psample_read_stat(uint32_t pid, uint32_t tid,
			     struct psample_task_stat *stat)
{
	char text[512];

	psample_read_text(psample_open_task_file(pid, tid, "stat"), text,
			  sizeof(text));
	return psample_parse_stat(text, stat);
}

/* The process that @tid belongs to; @tid itself if /proc cannot tell. */
static uint32_t psample_process_of(uint32_t tid)
{
	const char *at;
	char text[256];

	psample_read_text(psample_open_task_file(tid, 0, "status"), text,
			  sizeof(text));
	for (at = text; (at = strchr(at, '\n'));) {
		if (!strncmp(++at, "Tgid:", 5)) {
			at += 5;
			return (uint32_t)psample_parse(&at, 10);
		}
	}
	return tid;
}

/* A hexadecimal number, and then @end. */
static uint64_t psample_maps_field(const char **at, char end)
{
	uint64_t value = psample_parse(at, 16);

	*at = **at == end ? *at + 1 : "";
	return value;
}

/* Returns whether that line of "maps" is executable; @mmap points into it. */
static int psample_parse_mmap(char *line, struct psample_mmap *mmap)
{
	const char *at = line;

	memset(mmap, 0, sizeof(*mmap));
	mmap->start = psample_maps_field(&at, '-');
	mmap->end = psample_maps_field(&at, ' ');
	if (!at[0] || !at[1] || at[2] != 'x' || !at[3])
		return 0;
	at += 4;
	mmap->offset = psample_maps_field(&at, ' ');
	psample_maps_field(&at, ':');
	mmap->minor = psample_maps_field(&at, ' ') & 255;
	if (!*at)
		return 0;
	mmap->inode = (uint32_t)psample_parse(&at, 10);
	while (*at == ' ')
		at++;
	for (mmap->path = line; *at; line++) {
		int newline = !strncmp(at, "\\012", 4);

		*line = newline ? '\n' : *at;
		at += newline ? 4 : 1;
	}
	*line = '\0';
	return 1;
}

/* The lowest CPU above @after in a list such as "0,2-3", or -1. */
static int psample_next_cpu(const char *list, int after)
{
	uint64_t first = 0, last;
	int next = -1, in_range = 0;

	for (;; in_range = *list++ == '-') {
		if (*list < '0' || *list > '9')
			return PSAMPLE_BAD_CPU_LIST;
		last = psample_parse(&list, 10);
		if (!in_range)
			first = last;
		if (last < first || last >= PSAMPLE_MAX_CPUS)
			return PSAMPLE_BAD_CPU_LIST;
		if ((int)last > after && (next < 0 || (int)first < next))
			next = PSAMPLE_MAX((int)first, after + 1);
		if (!*list || *list == '\n')
			return next;
		if (*list != ',' && (*list != '-' || in_range))
			return PSAMPLE_BAD_CPU_LIST;
	}
}

/* ---- src/lib/kernel/source.h ---- */
/* One event, attached to its target: where records and counts come from. */

enum {
	/* So as not to keep step with firmware's 1 ms and 10 ms loops. */
	PSAMPLE_DEFAULT_HZ = 997
};

/* What older kernels lack. */
enum psample_feature {
	PSAMPLE_HAS_SNAPSHOT = 1,      /* 3.7 to 5.12, by architecture */
	PSAMPLE_HAS_CLOEXEC = 2,       /* 3.14 */
	PSAMPLE_HAS_MMAP2 = 4,	       /* 3.16 */
	PSAMPLE_HAS_CLOCK = 8,	       /* 4.1 */
	PSAMPLE_HAS_SWITCHES = 16,     /* 4.3 */
	PSAMPLE_HAS_BUILD_ID = 32,     /* 5.12 */
	PSAMPLE_HAS_ONLY_THREADS = 64, /* 5.13 */
	PSAMPLE_HAS_LOST = 128,	       /* 6.0 */
	PSAMPLE_HAS_ALL = 255
};

enum psample_duty {
	PSAMPLE_DUTY_MAIN,
	PSAMPLE_DUTY_SWITCHES, /* a sample of period 1 at each switch */
	PSAMPLE_DUTY_STANDBY   /* cpu-clock, in case the PMU stays silent */
};

enum psample_scope {
	PSAMPLE_SELF,
	PSAMPLE_PROCESSES,
	PSAMPLE_THREADS,
	PSAMPLE_WHOLE_CPUS
};

struct psample_descriptor {
	int fd; /* -1 while its CPU is offline */
	uint16_t ring, duty;
	uint32_t enabled; /* the low bits of its time, at the last look */
};

struct psample_totals {
	struct psample_counter counter;
	uint64_t lost;
};

struct psample_source {
	struct psample_memory *memory;
	struct psample_log *log;
	uint64_t period;    /* 0 if the kernel varies it */
	unsigned frequency; /* 0 if a period was asked for */
	unsigned features;
	uint32_t stack_bytes;
	enum psample_scope scope;
	uint8_t stacks, off_cpu, count_only, on_exec;
	uint8_t on_standby; /* cpu-clock has taken over */
	uint8_t raced;	    /* some threads may have the event twice */
	struct psample_array targets;	  /* of uint32_t: pids or tids */
	struct psample_array descriptors; /* of struct psample_descriptor */
	struct psample_rings rings;	  /* unmapped, if it only counts */
	struct psample_totals closed;	  /* of descriptors that are gone */
	unsigned nr_cpus;		  /* in the machine */
	struct psample_event event;
};

/* source.c */
static int psample_out_of_files(const struct psample_source *source);

/* Closes the events, and leaves the rings. */
static void psample_source_detach(struct psample_source *source);

/* ---- src/lib/kernel/attr.c ---- */
/* Puts a source's choices into the kernel's terms. */

static long psample_paranoia(void)
{
	return psample_read_number("/proc/sys/kernel/perf_event_paranoid", 2);
}

/* An event that anyone may open, and that can share a ring with the others. */
static void psample_plain_attr(const struct psample_source *source,
			       struct psample_attr *attr)
{
	memset(attr, 0, sizeof(*attr));
	attr->type = PSAMPLE_TYPE_SOFTWARE;
	attr->flags = PSAMPLE_ATTR_DISABLED | PSAMPLE_ATTR_NO_KERNEL |
		      PSAMPLE_ATTR_ID_ALL;
	attr->sample_type = source->rings.layout.fields &
			    (PSAMPLE_FIELDS_ALWAYS | PSAMPLE_FIELD_ID);
	if (source->features & PSAMPLE_HAS_CLOCK) {
		attr->flags |= PSAMPLE_ATTR_CLOCK;
		attr->clock = PSAMPLE_MONOTONIC;
	}
}

static void psample_attr_sample(const struct psample_source *source,
				struct psample_attr *attr)
{
	attr->sample_type = source->rings.layout.fields;
	if (source->features & PSAMPLE_HAS_LOST)
		attr->read_format |= PSAMPLE_READ_LOST;
	if (!(source->features & PSAMPLE_HAS_SNAPSHOT))
		return;
	attr->sample_type |= PSAMPLE_FIELD_SNAPSHOT;
	attr->user_regs = source->rings.layout.regs;
	attr->user_stack = source->stack_bytes;
	if (source->stacks == PSAMPLE_STACKS_UNWIND)
		attr->flags |= PSAMPLE_ATTR_NO_USER_CHAIN;
}

/* The main event also reports on tasks and their mappings. */
static void psample_attr_main(const struct psample_source *source,
			      struct psample_attr *attr)
{
	attr->type = source->event.type;
	attr->config = source->event.config;
	attr->flags |= source->event.precise * PSAMPLE_ATTR_PRECISE;
	if (source->count_only)
		return;
	attr->period = source->period ? source->period : source->frequency;
	if (!source->period)
		attr->flags |= PSAMPLE_ATTR_FREQUENCY;
	attr->flags |= PSAMPLE_ATTR_MMAP | PSAMPLE_ATTR_COMM |
		       PSAMPLE_ATTR_TASK;
	if (source->features & PSAMPLE_HAS_MMAP2)
		attr->flags |= PSAMPLE_ATTR_MMAP2;
	if (source->features & PSAMPLE_HAS_BUILD_ID)
		attr->flags |= PSAMPLE_ATTR_BUILD_ID;
	if (source->features & PSAMPLE_HAS_SWITCHES)
		attr->flags |= PSAMPLE_ATTR_SWITCHES;
}

/* attr.c. Opening returns a descriptor or a negative errno. */
static void psample_source_attr(const struct psample_source *source,
				enum psample_duty duty, struct psample_attr *attr)
{
	psample_plain_attr(source, attr);
	attr->read_format = PSAMPLE_READ_TIMES;
	if (!source->event.no_kernel)
		attr->flags &= ~PSAMPLE_ATTR_NO_KERNEL;
	if (source->event.no_user)
		attr->flags |= PSAMPLE_ATTR_NO_USER;
	if (source->scope <= PSAMPLE_PROCESSES)
		attr->flags |= PSAMPLE_ATTR_INHERIT;
	if (source->features & PSAMPLE_HAS_ONLY_THREADS)
		attr->flags |= PSAMPLE_ATTR_ONLY_THREADS;
	if (source->on_exec && duty != PSAMPLE_DUTY_STANDBY)
		attr->flags |= PSAMPLE_ATTR_ON_EXEC;
	if (!source->count_only)
		psample_attr_sample(source, attr);

	if (duty == PSAMPLE_DUTY_MAIN) {
		psample_attr_main(source, attr);
	} else if (duty == PSAMPLE_DUTY_SWITCHES) {
		attr->config = PSAMPLE_CONTEXT_SWITCHES;
		attr->period = 1;
	} else {
		attr->period =
			PSAMPLE_SECOND / (source->frequency ?
						  source->frequency :
						  (unsigned)PSAMPLE_DEFAULT_HZ);
	}
}

static int psample_perf_open(const struct psample_source *source,
			     struct psample_attr *attr, int tid, int cpu)
{
	long flags = source->features & PSAMPLE_HAS_CLOEXEC ?
			     PSAMPLE_OPEN_CLOEXEC :
			     0;
	int fd;

	attr->size = sizeof(*attr);
	fd = (int)psample_syscall(SYS_perf_event_open, attr, (long)tid,
				  (long)cpu, -1L, flags);
	/* New kernels want this said too, and those before 3.7 refuse it. */
	if (fd < 0 && errno == EACCES && attr->flags & PSAMPLE_ATTR_NO_KERNEL &&
	    !(attr->flags & PSAMPLE_ATTR_NO_KERNEL_CHAIN)) {
		attr->flags |= PSAMPLE_ATTR_NO_KERNEL_CHAIN;
		return psample_perf_open(source, attr, tid, cpu);
	}
	if (fd < 0)
		return -errno;
	if (!flags)
		fcntl(fd, F_SETFD, FD_CLOEXEC);
	return fd;
}

/* ---- src/lib/base/machine.h ---- */
/* The architectures, and which of them this build carries. */

/* Architectures go by their ELF machine numbers. */
enum psample_machine {
	PSAMPLE_X86 = 3,
	PSAMPLE_MIPS = 8,
	PSAMPLE_ARM = 40,
	PSAMPLE_X86_64 = 62,
	PSAMPLE_AARCH64 = 183,
	PSAMPLE_RISCV = 243
};

/* The one that we run on, and its 32-bit sibling if the kernel runs both. */
#if defined(__x86_64__)
#define PSAMPLE_NATIVE PSAMPLE_X86_64
#define PSAMPLE_COMPAT PSAMPLE_X86
#elif defined(__aarch64__)
#define PSAMPLE_NATIVE PSAMPLE_AARCH64
#define PSAMPLE_COMPAT PSAMPLE_ARM
#elif defined(__i386__)
#define PSAMPLE_NATIVE PSAMPLE_X86
#elif defined(__arm__)
#define PSAMPLE_NATIVE PSAMPLE_ARM
#elif defined(__mips__)
#define PSAMPLE_NATIVE PSAMPLE_MIPS
#elif defined(__riscv)
#define PSAMPLE_NATIVE PSAMPLE_RISCV
#else
#define PSAMPLE_NATIVE 0
#endif
#ifndef PSAMPLE_COMPAT
#define PSAMPLE_COMPAT PSAMPLE_NATIVE
#endif

/* Whether this build carries the code for the constant @machine. */
#ifdef PSAMPLE_ALL_ARCHITECTURES
#define PSAMPLE_CARRIES(machine) 1
#else
#define PSAMPLE_CARRIES(machine)                                               \
	((machine) == PSAMPLE_NATIVE ? 1 : (machine) == PSAMPLE_COMPAT)
#endif

/* ---- src/lib/kernel/probe.c ---- */
/* Finds out what this kernel allows by trying it, and steps down to that. */
#include <sys/utsname.h>

enum {
	PSAMPLE_DEFAULT_STACK_COPY = 4096 * sizeof(long),
	/* Enough to get out of the innermost functions that have no frame. */
	PSAMPLE_FP_STACK_COPY = 256,
	PSAMPLE_SHORTEST_PERIOD = 10000 /* of a clock, in nanoseconds */
};

/* Tries the main event on ourselves, or with @any_event a mere clock. */
static int psample_try(const struct psample_source *source, int any_event)
{
	struct psample_attr attr;
	int fd;

	psample_source_attr(source, PSAMPLE_DUTY_MAIN, &attr);
	if (any_event) {
		attr.type = PSAMPLE_TYPE_SOFTWARE;
		attr.config = PSAMPLE_CPU_CLOCK;
		attr.period = PSAMPLE_SECOND;
		attr.flags |= PSAMPLE_ATTR_NO_KERNEL;
		attr.flags &= ~(PSAMPLE_ATTR_FREQUENCY | PSAMPLE_ATTR_NO_USER |
				3 * PSAMPLE_ATTR_PRECISE);
	}
	fd = psample_perf_open(source, &attr, 0, -1);
	return fd < 0 ? fd : close(fd);
}

/* Vendors port features back, so each is tried by itself. */
static int psample_probe_features(struct psample_source *source)
{
	unsigned wanted = source->features, feature;
	int error;

	if (!psample_try(source, 1))
		return 0;
	source->features = 0;
	error = psample_try(source, 1);
	if (error == -EACCES || error == -EPERM)
		return psample_say(
			source->log, error,
			"perf events are forbidden: run as root, set kernel.perf_event_paranoid (now %ld) to 2 or less, let the container call perf_event_open, or use record --ptrace",
			psample_paranoia());
	if (error == -EMFILE)
		return psample_out_of_files(source);
	if (error)
		return psample_say(
			source->log, error,
			"this kernel has no perf events (error %d); build it with CONFIG_PERF_EVENTS=y, or use record --ptrace",
			-error);
	for (feature = 1; feature <= wanted; feature <<= 1) {
		source->features |= wanted & feature;
		if (wanted & feature && psample_try(source, 1))
			source->features &= ~feature;
	}
	return 0;
}

/* The registers go by the kernel's architecture, which may not be ours. */
static void psample_choose_registers(struct psample_source *source,
				     const char *machine)
{
	struct psample_layout *layout = &source->rings.layout;
	int wide = sizeof(long) == 8 || !strncmp(machine, "aarch64", 7) ||
		   !strncmp(machine, "armv8", 5);
	uint64_t left;

	switch (PSAMPLE_NATIVE) {
	case PSAMPLE_X86:
	case PSAMPLE_X86_64:
		layout->regs = wide ? 0xff01ff : 0x1ff;
		break;
	case PSAMPLE_ARM:
	case PSAMPLE_AARCH64:
		layout->regs = wide ? UINT64_C(0x1ffffffff) : 0xffff;
		break;
	case PSAMPLE_MIPS:
		layout->regs = 0xf3ffffff;
		break;
	case PSAMPLE_RISCV:
		layout->regs = 0xffffffff;
		break;
	}
	for (left = layout->regs; left; left &= left - 1)
		layout->nr_regs++;
}

static void psample_limit_rate(struct psample_source *source)
{
	const char *why = "kernel.perf_event_max_sample_rate allows no more";
	uint32_t most = (uint32_t)psample_read_number(
		"/proc/sys/kernel/perf_event_max_sample_rate", 100000);
	uint32_t second = PSAMPLE_SECOND, shortest = psample_timer_resolution();

	if (psample_is_clock(&source->event)) {
		if (shortest > PSAMPLE_SHORTEST_PERIOD)
			psample_say(
				source->log, PSAMPLE_WARNING,
				"samples are bound to the kernel's %u Hz tick, so periodic work may be missed or overcounted; use -e cycles or CONFIG_HIGH_RES_TIMERS=y",
				second / shortest);
		else
			shortest = PSAMPLE_SHORTEST_PERIOD;
		if (second / shortest <= most) {
			most = second / shortest;
			why = "the timer is no finer";
		}
		if (source->period && source->period < second / most) {
			source->frequency = second / (uint32_t)source->period;
			source->period = 0;
		}
	}
	if (source->frequency > most) {
		psample_say(source->log, PSAMPLE_DEGRADED,
			    "the rate is lowered from %u to %u Hz: %s",
			    source->frequency, most, why);
		source->frequency = most;
	}
	if (source->frequency && psample_is_clock(&source->event))
		source->period = second / source->frequency;
}

static void psample_source_use_clock(struct psample_source *source)
{
	struct psample_event *event = &source->event;

	psample_format(event->name, sizeof(event->name), "cpu-clock%s",
		       event->no_user	? ":k" :
		       event->no_kernel ? ":u" :
					  "");
	event->type = PSAMPLE_TYPE_SOFTWARE;
	event->config = PSAMPLE_CPU_CLOCK;
	event->precise = 0;
	source->period = 0;
	if (!source->frequency)
		source->frequency = PSAMPLE_DEFAULT_HZ;
	psample_limit_rate(source);
}

/* Whether the kernel's side may be watched is the same for every event. */
static void psample_probe_privilege(struct psample_source *source)
{
	struct psample_attr attr;
	int fd;

	psample_plain_attr(source, &attr);
	attr.flags &= ~PSAMPLE_ATTR_NO_KERNEL;
	fd = psample_perf_open(source, &attr, 0, -1);
	if (fd >= 0)
		close(fd);
	if (fd != -EACCES && fd != -EPERM)
		return;
	source->event.no_kernel = 1;
	psample_say(
		source->log, source->event.no_user ? fd : PSAMPLE_DEGRADED,
		"the kernel's side is left out: kernel.perf_event_paranoid is %ld; set it to 1 or run as root",
		psample_paranoia());
}

static int psample_probe_event(struct psample_source *source)
{
	struct psample_event *event = &source->event;
	unsigned precise = event->precise;
	int error;

	while ((error = psample_try(source, 0)) && event->precise)
		event->precise--;
	if (!error && event->precise < precise)
		psample_say(
			source->log, PSAMPLE_DEGRADED,
			"%s is sampled with precision %u, the most that this PMU has",
			event->name, event->precise);
	if (error && !source->count_only && psample_needs_pmu(event)) {
		psample_say(
			source->log, PSAMPLE_DEGRADED,
			"no PMU here can sample %s, so cpu-clock is used instead; 'psample doctor' says more",
			event->name);
		psample_source_use_clock(source);
		error = psample_try(source, 0);
	}
	if (!error)
		return source->log->error;
	return psample_say(
		source->log, error == -EACCES ? error : -EOPNOTSUPP,
		"%s is not available here (error %d); 'psample list' shows what is",
		event->name, -error);
}

static void psample_probe_off_cpu(struct psample_source *source,
				  const char *release)
{
	uint64_t version = psample_parse(&release, 10) << 8;

	release += *release == '.';
	version |= psample_parse(&release, 10);
	if (!psample_is_clock(&source->event))
		psample_say(source->log, -EINVAL,
			    "off-CPU time cannot be added to %s; use cpu-clock",
			    source->event.name);
	else if (!(source->features & PSAMPLE_HAS_SWITCHES))
		psample_say(
			source->log, -EOPNOTSUPP,
			"off-CPU time needs the switch records of Linux 4.3; running time can still be had, without --off-cpu");
	else if (source->event.no_kernel)
		psample_say(
			source->log, PSAMPLE_DEGRADED,
			"without the kernel's side, each thread's waiting time is measured, but not where it waited");
	/* Nothing can be tried to tell this: a flag just never comes. */
	else if (version < (4 << 8 | 17))
		psample_say(
			source->log, PSAMPLE_WARNING,
			"before Linux 4.17, waiting for a CPU is counted as blocked");
}

static void psample_choose_wishes(struct psample_source *source,
				  const struct psample_config *config)
{
	/* Small rings must still hold several samples. */
	size_t copy = PSAMPLE_MIN(source->memory->limit / 1024 * 8,
				  (size_t)PSAMPLE_DEFAULT_STACK_COPY);
	unsigned spared = 0;

	if (source->stacks == PSAMPLE_STACKS_FP)
		copy = PSAMPLE_FP_STACK_COPY;
	source->stack_bytes = (config->stack_bytes + 7) & ~7u;
	if (!source->stack_bytes)
		source->stack_bytes = (uint32_t)copy;
	if (!PSAMPLE_WITH_UNWIND || !source->stacks)
		spared |= PSAMPLE_HAS_SNAPSHOT;
	if (!source->off_cpu)
		spared |= PSAMPLE_HAS_SWITCHES;
	if (source->scope != PSAMPLE_SELF)
		spared |= PSAMPLE_HAS_ONLY_THREADS;
	source->features = PSAMPLE_HAS_ALL & ~spared;

	source->rings.layout.fields = PSAMPLE_FIELDS_ALWAYS;
	if (source->stacks)
		source->rings.layout.fields |= PSAMPLE_FIELD_CHAIN;
	if (source->scope <= PSAMPLE_PROCESSES && !source->on_exec)
		source->rings.layout.fields |= PSAMPLE_FIELD_ID;

	source->period = config->period;
	source->frequency = config->frequency;
	if (source->period || source->frequency)
		return;
	if (source->event.type == PSAMPLE_TYPE_TRACEPOINT)
		source->period = 1;
	else
		source->frequency = PSAMPLE_DEFAULT_HZ;
}

/* probe.c: settles the event, its rate and its fields with this kernel. */
static int psample_source_choose(struct psample_source *source,
				 const struct psample_config *config)
{
	struct psample_layout *layout = &source->rings.layout;
	struct utsname system;

	if (psample_event_parse(&source->event,
				config->event ? config->event : "cpu-clock",
				source->log))
		return source->log->error;
	psample_choose_wishes(source, config);
	if (PSAMPLE_WITH_PROFILE)
		uname(&system);
	if (PSAMPLE_WITH_UNWIND)
		psample_choose_registers(source, system.machine);
	if (psample_probe_features(source))
		return source->log->error;
	if (!source->event.no_kernel)
		psample_probe_privilege(source);
	if (!source->count_only)
		psample_limit_rate(source);
	if (source->log->error || psample_probe_event(source))
		return source->log->error;

	if (source->features & PSAMPLE_HAS_SNAPSHOT) {
		layout->fields |= PSAMPLE_FIELD_SNAPSHOT;
	} else if (PSAMPLE_WITH_UNWIND &&
		   source->stacks == PSAMPLE_STACKS_UNWIND) {
		source->stacks = PSAMPLE_STACKS_FP;
		psample_say(
			source->log, PSAMPLE_DEGRADED,
			"this kernel cannot copy registers and stacks, so only its own frame-pointer walk is used; record --ptrace gives whole stacks");
	}
	/* Given a period, a software event would then sample every time. */
	if (!source->period || source->off_cpu)
		layout->fields |= PSAMPLE_FIELD_PERIOD;
	if (PSAMPLE_WITH_OFF_CPU && source->off_cpu)
		psample_probe_off_cpu(source, system.release);
	return source->log->error;
}

/* ---- src/lib/kernel/cpus.c ---- */
/* The CPUs to watch, and a ring for each. */
#include <sys/mman.h>

enum {
	PSAMPLE_SMALL_RING = 256 << 10,
	PSAMPLE_LARGE_RING = 1 << 20,
	/* A record less its stack: the longest path, or 1,000 frames more. */
	PSAMPLE_PLAIN_RECORD = 4352,
	PSAMPLE_CHAIN_RECORD = 8704
};

/* Offline ones too: a task's event waits there for the CPU to return. */
static void psample_present_cpus(const struct psample_source *source,
				 char *list, size_t size)
{
	struct psample_attr attr;
	int last = 0, fd;

	psample_read_file("/sys/devices/system/cpu/present", list, size);
	if (psample_next_cpu(list, -1) >= 0)
		return;
	psample_plain_attr(source, &attr);
	for (; (fd = psample_perf_open(source, &attr, 0, last + 1)) >= 0;
	     last++)
		close(fd);
	psample_format(list, size, "0-%d", last);
}

/* cpus.c: lists the CPUs, and gives each a ring within the memory's limit. */
static int psample_source_cpus(struct psample_source *source, const char *list)
{
	struct psample_rings *rings = &source->rings;
	int any = source->count_only && !list &&
		  source->scope != PSAMPLE_WHOLE_CPUS;
	char present[256];
	int cpu = -1;

	psample_present_cpus(source, present, sizeof(present));
	while ((cpu = psample_next_cpu(present, cpu)) >= 0)
		source->nr_cpus++;
	rings->ring = (struct psample_ring *)psample_alloc(
		source->memory, source->nr_cpus * sizeof(*rings->ring));
	if (!rings->ring)
		return psample_no_memory(source->log);
	if (any) {
		rings->ring[rings->count++].cpu = -1;
		return 0;
	}
	if (!list)
		list = present;
	while ((cpu = psample_next_cpu(list, cpu)) >= 0 &&
	       psample_next_cpu(present, cpu - 1) == cpu)
		rings->ring[rings->count++].cpu = cpu;
	if (cpu == -1)
		return 0;
	return psample_say(source->log, -EINVAL,
			   "'%s' is not a list of CPUs here; choose from %.*s",
			   list, (int)strspn(present, "0123456789,-"), present);
}

static void psample_source_unmap(struct psample_source *source)
{
	struct psample_rings *rings = &source->rings;
	struct psample_ring *ring;

	for (ring = rings->ring; ring && ring < rings->ring + rings->count;
	     ring++) {
		if (ring->page) {
			munmap(ring->page, rings->page_size + rings->size);
			close(ring->fd);
		}
		ring->page = NULL;
	}
}

/* An idle event of our own holds each ring, since any target may exit. */
static int psample_map_rings(struct psample_source *source)
{
	struct psample_rings *rings = &source->rings;
	struct psample_ring *ring;
	struct psample_attr attr;

	psample_plain_attr(source, &attr);
	attr.flags |= PSAMPLE_ATTR_WATERMARK;
	/* On boards new code takes longer to walk, so more room is kept. */
	attr.watermark = rings->size / 4;
#ifdef __x86_64__
	attr.watermark *= 2;
#endif
	for (ring = rings->ring; ring < rings->ring + rings->count; ring++) {
		void *page;

		ring->fd = psample_perf_open(source, &attr, 0, ring->cpu);
		if (ring->fd < 0)
			return ring->fd;
		page = mmap(NULL, rings->page_size + rings->size,
			    PROT_READ | PROT_WRITE, MAP_SHARED, ring->fd, 0);
		if (page == MAP_FAILED) {
			close(ring->fd);
			return -EPERM;
		}
		ring->page = (uint8_t *)page;
	}
	return 0;
}

/*
 * Room for a second of small samples or an eighth of a second of large ones,
 * but all rings together take at most a quarter of the memory.
 */
static uint32_t psample_ring_size(const struct psample_source *source,
				  uint32_t least)
{
	uint64_t wanted = source->stacks ? 512 : 64;
	uint32_t size = least;

	if (source->features & PSAMPLE_HAS_SNAPSHOT)
		wanted += source->stack_bytes;
	/* Nobody knows how often a period will pass, or a thread will wait. */
	if (source->frequency && !source->off_cpu)
		wanted *= source->frequency;
	else
		wanted *= PSAMPLE_MAX(source->frequency, 4000u);
	if (wanted > PSAMPLE_LARGE_RING)
		wanted = PSAMPLE_MAX(wanted / 9, (uint64_t)PSAMPLE_LARGE_RING);
	wanted = PSAMPLE_MAX(wanted, (uint64_t)PSAMPLE_SMALL_RING);
	while (size < wanted && size < 1u << 30 &&
	       size <= source->memory->limit / 8 / source->rings.count)
		size *= 2;
	return size;
}

static int psample_source_map(struct psample_source *source, unsigned pages)
{
	struct psample_memory *memory = source->memory;
	struct psample_rings *rings = &source->rings;
	uint32_t least, wanted;
	uint64_t total;
	int error;

	rings->page_size = least = (uint32_t)psample_page_size();
	if (source->features & PSAMPLE_HAS_SNAPSHOT)
		rings->spare_size = source->stack_bytes;
	while (least <= rings->spare_size + 2048)
		least *= 2;
	rings->spare_size += source->stacks ? PSAMPLE_CHAIN_RECORD :
					      PSAMPLE_PLAIN_RECORD;
	wanted = pages ? least : psample_ring_size(source, least);
	while (wanted / rings->page_size < pages && wanted < 1u << 30)
		wanted *= 2;
	if (pages && least / rings->page_size / 2 >= pages)
		psample_say(
			source->log, PSAMPLE_WARNING,
			"the rings are raised to %u pages, to hold a sample",
			least / rings->page_size);

	total = (uint64_t)(wanted + rings->page_size) * rings->count;
	if (!memory->block && total + memory->used >= memory->limit)
		return psample_say(
			source->log, -ENOMEM,
			"the rings alone need %llu KiB; allow more memory (--memory), or make them smaller (-m)",
			(unsigned long long)(total >> 10));
	if (!memory->block)
		memory->limit -= (size_t)total;
	rings->spare = (uint8_t *)psample_alloc(memory, rings->spare_size);
	if (!rings->spare)
		return psample_no_memory(source->log);

	for (rings->size = wanted; (error = psample_map_rings(source));
	     rings->size /= 2) {
		psample_source_unmap(source);
		if (error == -EMFILE)
			return psample_out_of_files(source);
		if (rings->size == least)
			break;
	}
	if (!error && rings->size == wanted)
		return 0;
	return psample_say(
		source->log, error ? error : PSAMPLE_DEGRADED,
		"locked memory is short, so rings of %u KiB %s; raise ulimit -l or kernel.perf_event_mlock_kb",
		rings->size >> 10,
		error ? "cannot be had" : "are used, which overflow sooner");
}

/* ---- src/lib/kernel/attach.c ---- */
/* Opens the event on every thread or CPU of the target. */

enum {
	PSAMPLE_MAX_SCANS = 6,
	PSAMPLE_MAX_ATTEMPTS = 50
};

/* attach.c */
static int psample_source_target(struct psample_source *source,
				 const struct psample_config *config)
{
	const int self[] = { (int)getpid(), 0 };
	const int *id = config->pids ? config->pids : config->tids;

	if (!!config->pids + !!config->tids + !!config->all_cpus > 1 ||
	    (id ? *id <= 0 : config->on_exec))
		return psample_say(
			source->log, -EINVAL,
			"give one target: processes, threads or all CPUs; only the first two can wait for an exec");
	source->on_exec = config->on_exec != 0;
	if (id)
		source->scope = config->pids ? PSAMPLE_PROCESSES :
					       PSAMPLE_THREADS;
	else if (config->all_cpus || config->cpus)
		source->scope = PSAMPLE_WHOLE_CPUS;
	else
		id = self;
	for (; id && *id > 0; id++) {
		uint32_t *target = (uint32_t *)psample_array_add(
			source->memory, &source->targets, sizeof(*target), 1);

		if (!target)
			return psample_no_memory(source->log);
		*target = (uint32_t)*id;
		if (source->scope == PSAMPLE_PROCESSES && !source->on_exec)
			*target = psample_process_of(*target);
	}
	return 0;
}

static int psample_source_open(struct psample_source *source, enum psample_duty duty,
			       int tid, const struct psample_ring *ring)
{
	struct psample_attr attr;
	int fd, error;

	psample_source_attr(source, duty, &attr);
	fd = psample_perf_open(source, &attr, tid, ring->cpu);
	if (fd < 0 || !ring->page ||
	    !ioctl(fd, PSAMPLE_IOC_SET_OUTPUT, ring->fd))
		return fd;
	error = -errno;
	close(fd);
	/* Newer kernels refuse like this once the thread has exited. */
	return tid > 0 && !psample_task_exists((uint32_t)tid) ? -ESRCH : error;
}

static int psample_attach_event(struct psample_source *source,
				enum psample_duty duty, int tid, unsigned ring)
{
	int fd = psample_source_open(source, duty, tid,
				     &source->rings.ring[ring]);
	struct psample_descriptor *descriptor;

	if (fd == -ENODEV || fd == -ENOENT)
		psample_say(
			source->log, PSAMPLE_WARNING,
			fd == -ENODEV ?
				"CPU %d is offline for now" :
				"CPU %d is left out: its PMU lacks the event; cpu-clock covers every CPU",
			source->rings.ring[ring].cpu);
	else if (fd < 0)
		return fd;
	if (fd == -ENOENT)
		return 0;
	descriptor = (struct psample_descriptor *)psample_array_add(
		source->memory, &source->descriptors, sizeof(*descriptor), 1);
	if (!descriptor) {
		if (fd >= 0)
			close(fd);
		return -ENOMEM;
	}
	descriptor->fd = PSAMPLE_MAX(fd, -1);
	descriptor->ring = (uint16_t)ring;
	descriptor->duty = (uint16_t)duty;
	return 0;
}

/* A @tid of -1 means whatever runs. */
static int psample_attach_thread(struct psample_source *source, int tid)
{
	enum psample_duty second = PSAMPLE_DUTY_MAIN;
	unsigned ring;
	int error = 0;

	if (source->off_cpu && !source->event.no_kernel)
		second = PSAMPLE_DUTY_SWITCHES;
	else if (!source->count_only && psample_needs_pmu(&source->event))
		second = PSAMPLE_DUTY_STANDBY;
	for (ring = 0; !error && ring < source->rings.count; ring++) {
		error = psample_attach_event(source, PSAMPLE_DUTY_MAIN, tid,
					     ring);
		if (!error && second)
			error = psample_attach_event(source, second, tid, ring);
	}
	return error;
}

/*
 * Attaches to the threads of @target that are not yet in @seen. They are all
 * listed first, so that none on the first list can have inherited the event.
 */
static int psample_attach_target(struct psample_source *source,
				 struct psample_table *seen, uint32_t target)
{
	uint32_t next = seen->array.count, tid;
	struct psample_folder folder;
	int error = -ESRCH, fits = 1;

	folder.fd = -1;
	if (source->scope != PSAMPLE_THREADS && !source->on_exec)
		psample_folder_open(&folder, target);
	tid = folder.fd < 0 ? target : psample_folder_next(&folder);
	for (; tid; tid = psample_folder_next(&folder))
		fits &= psample_table_add(seen, &tid) != 0;
	if (!fits)
		return -ENOMEM;
	/* It may have been named twice. */
	if (psample_table_find(seen, &target) - 1 < next)
		error = 0;
	while (next < seen->array.count && (!error || error == -ESRCH)) {
		int result = psample_attach_thread(
			source, ((const int *)seen->array.items)[next++]);

		if (result != -ESRCH)
			error = result;
	}
	return error;
}

static int psample_attach_failed(struct psample_source *source, int error,
				 uint32_t target)
{
	const char *kind = source->scope == PSAMPLE_THREADS ? "thread" :
							      "process";

	if (error == -ENOMEM)
		return psample_no_memory(source->log);
	if (error == -EMFILE)
		return psample_out_of_files(source);
	if (error == -ESRCH)
		return psample_say(source->log, error,
				   "there is no running %s %u; ps lists them",
				   kind, target);
	if (error != -EACCES && error != -EPERM)
		return psample_say(
			source->log, error,
			"the kernel refuses %s on this target (error %d); try cpu-clock, or 'psample doctor'",
			source->event.name, -error);
	if (target)
		return psample_say(
			source->log, error,
			"no permission to watch %s %u; run as its owner, or as root",
			kind, target);
	return psample_say(
		source->log, error,
		"no permission to watch whole CPUs: kernel.perf_event_paranoid is %ld; set it to 0, run as root, or choose a process",
		psample_paranoia());
}

/*
 * A thread that is born meanwhile may or may not inherit the event, so the
 * scan is repeated until it finds nothing new.
 */
static int psample_attach_targets(struct psample_source *source)
{
	const uint32_t *targets = (const uint32_t *)source->targets.items;
	struct psample_table seen;
	uint32_t scan, known, i;

	psample_table_init(&seen, source->memory, 4, 4);
	for (scan = 0; scan < PSAMPLE_MAX_SCANS; scan++) {
		known = seen.array.count;
		for (i = 0; i < source->targets.count && !source->log->error;
		     i++) {
			int error = psample_attach_target(source, &seen,
							  targets[i]);

			if (error && (error != -ESRCH || !scan))
				psample_attach_failed(source, error,
						      targets[i]);
		}
		if (seen.array.count == known)
			break;
	}
	source->raced = scan > 1;
	psample_table_free(&seen);
	return source->log->error;
}

static int psample_source_attach(struct psample_source *source)
{
	unsigned attempt;
	int error;

	if (source->scope == PSAMPLE_WHOLE_CPUS) {
		error = psample_attach_thread(source, -1);
		return error ? psample_attach_failed(source, error, 0) : 0;
	}
	/*
	 * Samples say which event took them, but counts cannot be told apart.
	 */
	for (attempt = 1;; attempt++) {
		error = psample_attach_targets(source);
		if (error || !source->raced || !source->count_only)
			return error;
		if (attempt == PSAMPLE_MAX_ATTEMPTS)
			return psample_say(
				source->log, PSAMPLE_DEGRADED,
				"threads start so fast that some may be counted twice; count the program from its start");
		psample_source_detach(source);
	}
}

/* ---- src/lib/kernel/source.c ---- */
/* Switching and reading a source that is attached. */

enum {
	PSAMPLE_PR_SET_NAME = 15,
	PSAMPLE_PR_GET_NAME = 16,
	PSAMPLE_LONG_BITS = 8 * sizeof(long)
};

static struct psample_descriptor *
psample_descriptor_at(const struct psample_source *source, uint32_t index)
{
	if (index >= source->descriptors.count)
		return NULL;
	return (struct psample_descriptor *)source->descriptors.items + index;
}

static int psample_out_of_files(const struct psample_source *source)
{
	return psample_say(
		source->log, -EMFILE,
		"too many open files, at one for each thread and CPU; raise ulimit -n, or watch whole CPUs (-a)");
}

static void psample_switch(const struct psample_source *source,
			   const struct psample_descriptor *descriptor, int on)
{
	if (descriptor->fd < 0 ||
	    (descriptor->duty == PSAMPLE_DUTY_STANDBY && !source->on_standby))
		return;
	if (on)
		ioctl(descriptor->fd, PSAMPLE_IOC_ENABLE, 0);
	else
		ioctl(descriptor->fd, PSAMPLE_IOC_DISABLE, 0);
}

static void psample_source_enable(struct psample_source *source, int on)
{
	const struct psample_descriptor *descriptor;
	uint32_t i;

	for (i = 0; (descriptor = psample_descriptor_at(source, i)); i++)
		psample_switch(source, descriptor, on);
}

/* Adds to @sum, and returns how long it has been enabled. */
static uint64_t psample_add_totals(const struct psample_source *source,
				   const struct psample_descriptor *descriptor,
				   struct psample_totals *sum)
{
	struct psample_totals own = { { 0, 0, 0 }, 0 };

	if (descriptor->fd < 0 || read(descriptor->fd, &own, sizeof(own)) <= 0)
		return 0;
	sum->lost += own.lost;
	if (descriptor->duty !=
	    (source->on_standby ? PSAMPLE_DUTY_STANDBY : PSAMPLE_DUTY_MAIN))
		return own.counter.enabled_ns;
	sum->counter.value += own.counter.value;
	sum->counter.running_ns += own.counter.running_ns;
	/* A thread's time is "enabled" on each CPU's event alike. */
	if (!descriptor->ring || source->scope == PSAMPLE_WHOLE_CPUS)
		sum->counter.enabled_ns += own.counter.enabled_ns;
	return own.counter.enabled_ns;
}

static struct psample_totals psample_source_read(const struct psample_source *source)
{
	const struct psample_descriptor *descriptor;
	struct psample_totals sum = source->closed;
	uint32_t i;

	for (i = 0; (descriptor = psample_descriptor_at(source, i)); i++)
		psample_add_totals(source, descriptor, &sum);
	/* Time on CPUs that were not asked for is no reason to scale. */
	if (sum.counter.enabled_ns < sum.counter.running_ns ||
	    (source->rings.count && source->rings.ring->cpu >= 0 &&
	     source->rings.count < source->nr_cpus &&
	     source->scope != PSAMPLE_WHOLE_CPUS))
		sum.counter.enabled_ns = sum.counter.running_ns;
	return sum;
}

/* Attaches again to CPUs that were offline. */
/* A CPU that goes offline drops its events for good, and their time stops. */
static void psample_source_revive(struct psample_source *source)
{
	struct psample_descriptor *descriptor;
	uint32_t i;

	for (i = 0; (descriptor = psample_descriptor_at(source, i)); i++) {
		const struct psample_ring *ring =
			&source->rings.ring[descriptor->ring];
		struct psample_totals ignored = source->closed;
		uint32_t before = descriptor->enabled;

		if (descriptor->fd >= 0) {
			if (descriptor->duty == PSAMPLE_DUTY_STANDBY &&
			    !source->on_standby)
				continue;
			descriptor->enabled = (uint32_t)psample_add_totals(
				source, descriptor, &ignored);
			if (descriptor->enabled != before)
				continue;
			psample_add_totals(source, descriptor, &source->closed);
			close(descriptor->fd);
			psample_say(
				source->log, PSAMPLE_WARNING,
				"CPU %d went offline; it is picked up within seconds of its return",
				ring->cpu);
		}
		descriptor->fd = psample_source_open(
			source, (enum psample_duty)descriptor->duty, -1, ring);
		psample_switch(source, descriptor, 1);
	}
}

/* Gives this thread its own name again, on that CPU and watched by its ring. */
static void psample_provoke_ring(const struct psample_source *source,
				 const struct psample_ring *ring)
{
	unsigned long before[1024 / PSAMPLE_LONG_BITS] = { 0 };
	unsigned long only[PSAMPLE_COUNT(before)] = { 0 };
	unsigned cpu = (unsigned)ring->cpu % 1024;
	struct psample_attr attr;
	char name[16];
	int fd;

	psample_plain_attr(source, &attr);
	attr.flags ^= PSAMPLE_ATTR_DISABLED | PSAMPLE_ATTR_COMM;
	fd = psample_perf_open(source, &attr, 0, ring->cpu);
	if (fd < 0)
		return;
	ioctl(fd, PSAMPLE_IOC_SET_OUTPUT, ring->fd);
	only[cpu / PSAMPLE_LONG_BITS] = 1UL << cpu % PSAMPLE_LONG_BITS;
	psample_syscall(SYS_sched_getaffinity, 0L, sizeof(before), before);
	psample_syscall(SYS_sched_setaffinity, 0L, sizeof(only), only);
	psample_syscall(SYS_prctl, (long)PSAMPLE_PR_GET_NAME, name);
	psample_syscall(SYS_prctl, (long)PSAMPLE_PR_SET_NAME, name);
	psample_syscall(SYS_sched_setaffinity, 0L, sizeof(before), before);
	close(fd);
}

/* Makes an old kernel write the count of lost records that it holds back. */
static void psample_source_provoke(struct psample_source *source)
{
	unsigned i;

	for (i = 0; i < source->rings.count; i++) {
		if (source->rings.ring[i].was_full)
			psample_provoke_ring(source, &source->rings.ring[i]);
		source->rings.ring[i].was_full = 0;
	}
}

static void psample_source_detach(struct psample_source *source)
{
	const struct psample_descriptor *descriptor;
	uint32_t i;

	for (i = 0; (descriptor = psample_descriptor_at(source, i)); i++)
		if (descriptor->fd >= 0)
			close(descriptor->fd);
	source->descriptors.count = 0;
}

/* ---- src/lib/code/elf.h ---- */
/* The outline of an ELF file of any class, byte order and machine. */

/* A part of the file and its virtual address. A size of 0 means absent. */
struct psample_span {
	uint64_t offset, address, size;
};

struct psample_section {
	struct psample_span span;
	uint64_t flags, align, entry_size;
	uint32_t type, link, info;
	char name[32];
};

enum {
	PSAMPLE_SHF_ALLOC = 2,
	PSAMPLE_SHF_EXECUTE = 4,
	PSAMPLE_DT_STRTAB = 5,
	PSAMPLE_MAX_LOADS = 8
};

struct psample_elf {
	struct psample_file file;
	uint8_t word; /* bytes in an address: 4 or 8 */
	uint8_t big_endian;
	uint8_t nr_loads;
	uint8_t executable; /* a bit for each of .loads */
	uint16_t type, machine;
	uint32_t flags;
	uint64_t entry;
	uint64_t interpreter; /* the file offset of the loader's path, or 0 */
	uint64_t headers_end; /* the file offset past the program headers */
	struct psample_span loads[PSAMPLE_MAX_LOADS];
	struct psample_span dynamic, eh_frame_hdr, exidx;
	struct psample_span eh_frame, debug_frame; /* from section headers */
	uint64_t sections, section_names;	   /* file offsets */
	uint32_t nr_sections;
	uint8_t build_id_size, build_id[PSAMPLE_MAX_BUILD_ID];
	/* A relocatable file's user may give each section's address here. */
	const uint64_t *placement;
};

/* ---- src/lib/code/elf.c ---- */
enum {
	PSAMPLE_PT_LOAD = 1,
	PSAMPLE_PT_DYNAMIC = 2,
	PSAMPLE_PT_INTERP = 3,
	PSAMPLE_PT_NOTE = 4,
	PSAMPLE_PT_EH_FRAME = 0x6474e550,
	PSAMPLE_PT_ARM_EXIDX = 0x70000001,
	PSAMPLE_PF_EXECUTE = 1,
	PSAMPLE_DT_STRSZ = 10,
	PSAMPLE_SHT_NOTE = 7,
	PSAMPLE_SHT_NOBITS = 8,
	PSAMPLE_SHF_COMPRESSED = 0x800,
	PSAMPLE_NT_BUILD_ID = 3,
	PSAMPLE_MAX_NOTES = 256,
	PSAMPLE_MAX_DYNAMIC = 4096,
	PSAMPLE_CHECKSUM_BYTES = 128 << 10 /* at each end of the code */
};

/* Over those bytes of the file, in its byte order; .at is a file offset. */
static struct psample_cursor psample_elf_cursor(struct psample_elf *elf,
						uint64_t offset, uint64_t size)
{
	struct psample_cursor cur = psample_cursor_over(NULL, 0);

	cur.file = &elf->file;
	cur.big_endian = elf->big_endian;
	cur.failed = offset > elf->file.size;
	if (!cur.failed) {
		cur.at = offset;
		cur.end = offset + PSAMPLE_MIN(size, elf->file.size - offset);
	}
	return cur;
}

/* From a virtual address to its segment's end; failed if it is in none. */
static struct psample_cursor psample_elf_at(struct psample_elf *elf, uint64_t address)
{
	const struct psample_span *load;

	for (load = elf->loads; load < elf->loads + elf->nr_loads; load++) {
		uint64_t within = address - load->address;

		if (within < load->size)
			return psample_elf_cursor(elf, load->offset + within,
						  load->size - within);
	}
	return psample_elf_cursor(elf, UINT64_MAX, 0);
}

/* The executable segment that holds the virtual @address, or NULL. */
static const struct psample_span *psample_elf_code(const struct psample_elf *elf,
						   uint64_t address)
{
	unsigned i;

	for (i = 0; i < elf->nr_loads; i++)
		if (elf->executable >> i & 1 &&
		    address - elf->loads[i].address < elf->loads[i].size)
			return &elf->loads[i];
	return NULL;
}

/* The first executable segment, or NULL. */
static const struct psample_span *psample_elf_text(const struct psample_elf *elf)
{
	unsigned i;

	for (i = 0; i < elf->nr_loads; i++)
		if (elf->executable >> i & 1)
			return &elf->loads[i];
	return NULL;
}

/* The virtual address of the code at a file @offset. */
static uint64_t psample_elf_address(const struct psample_elf *elf, uint64_t offset)
{
	const struct psample_span *load, *found = psample_elf_text(elf);

	/* Segments can share a page, so the mapping alone cannot choose one. */
	for (load = elf->loads; load < elf->loads + elf->nr_loads; load++)
		if (offset - load->offset < load->size)
			found = load;
	return found ? offset - found->offset + found->address : offset;
}

/* Each returns 0, or -ENOENT. */
static int psample_elf_section(struct psample_elf *elf, uint32_t index,
			       struct psample_section *section)
{
	unsigned word = elf->word, size = 16 + 6 * word;
	struct psample_cursor cur = psample_elf_cursor(
		elf, elf->sections + (uint64_t)index * size, size);
	uint64_t name = psample_get(&cur, 4);

	section->type = (uint32_t)psample_get(&cur, 4);
	section->flags = psample_get(&cur, word);
	section->span.address = psample_get(&cur, word);
	section->span.offset = psample_get(&cur, word);
	section->span.size = psample_get(&cur, word);
	section->link = (uint32_t)psample_get(&cur, 4);
	section->info = (uint32_t)psample_get(&cur, 4);
	section->align = psample_get(&cur, word);
	section->entry_size = psample_get(&cur, word);
	if (cur.failed || index >= elf->nr_sections)
		return -ENOENT;
	if (elf->placement)
		section->span.address = elf->placement[index];
	cur = psample_elf_cursor(elf, elf->section_names + name, UINT64_MAX);
	psample_get_string(&cur, section->name, sizeof(section->name));
	return 0;
}

static int psample_elf_find_section(struct psample_elf *elf, const char *name,
				    struct psample_section *section)
{
	uint32_t i;

	for (i = 1; !psample_elf_section(elf, i, section); i++)
		if (!strcmp(section->name, name))
			return 0;
	return -ENOENT;
}

/* The value of the first dynamic entry with @tag, or 0. */
static uint64_t psample_elf_dynamic(struct psample_elf *elf, uint64_t tag)
{
	struct psample_cursor cur =
		psample_elf_cursor(elf, elf->dynamic.offset, elf->dynamic.size);
	unsigned i;

	for (i = 0; i < PSAMPLE_MAX_DYNAMIC; i++) {
		uint64_t found = psample_get(&cur, elf->word);
		uint64_t value = psample_get(&cur, elf->word);

		if (!found)
			break;
		if (found == tag)
			return value;
	}
	return 0;
}

/* As psample_elf_at(), for the address in that entry. */
static struct psample_cursor psample_elf_dynamic_at(struct psample_elf *elf,
						    uint64_t tag)
{
	uint64_t address = psample_elf_dynamic(elf, tag);

	return psample_elf_at(elf, address ? address : UINT64_MAX);
}

/* Tells builds apart where there is no build ID, and survives stripping. */
/*
 * Leaves out what packaging rewrites: strip the file's header, sstrip those of
 * the segments, and patchelf the library path among the dynamic strings.
 */
static uint32_t psample_elf_checksum(struct psample_elf *elf)
{
	const struct psample_span *text = psample_elf_text(elf);
	uint64_t strings_end =
		psample_elf_dynamic_at(elf, PSAMPLE_DT_STRTAB).at +
		psample_elf_dynamic(elf, PSAMPLE_DT_STRSZ);
	uint64_t at, end, middle;
	uint32_t crc = 0;
	size_t run;

	if (!text)
		return 0;
	end = text->offset + text->size;
	at = PSAMPLE_MAX(text->offset, elf->headers_end);
	if (at < strings_end && strings_end < end)
		at = strings_end;
	for (middle = at + PSAMPLE_CHECKSUM_BYTES; at < end; at += run) {
		const uint8_t *bytes;

		if (at == middle)
			at = PSAMPLE_MAX(at, end - PSAMPLE_CHECKSUM_BYTES);
		bytes = psample_file_peek(&elf->file, at, &run);
		if (!bytes)
			return 0;
		run = (size_t)PSAMPLE_MIN(run, end - at);
		if (at < middle)
			run = (size_t)PSAMPLE_MIN(run, middle - at);
		crc = psample_crc32(crc, bytes, run);
	}
	return crc;
}

/* Looks through notes for a build ID. Returns its size, or 0. */
static uint8_t psample_find_build_id(struct psample_cursor *notes,
				     uint8_t id[PSAMPLE_MAX_BUILD_ID])
{
	unsigned i;

	for (i = 0; i < PSAMPLE_MAX_NOTES && psample_more(notes); i++) {
		uint64_t name_size = psample_get(notes, 4);
		uint64_t size = psample_get(notes, 4);
		uint64_t type = psample_get(notes, 4);
		struct psample_cursor note = *notes;
		char name[4];

		psample_skip(notes,
			     (name_size + 3) / 4 * 4 + (size + 3) / 4 * 4);
		if (type != PSAMPLE_NT_BUILD_ID || name_size != 4)
			continue;
		size = PSAMPLE_MIN(size, (uint64_t)PSAMPLE_MAX_BUILD_ID);
		psample_get_bytes(&note, name, 4);
		psample_get_bytes(&note, id, (size_t)size);
		if (!note.failed && !memcmp(name, "GNU", 4))
			return (uint8_t)size;
	}
	return 0;
}

static void psample_elf_read_notes(struct psample_elf *elf,
				   const struct psample_span *span)
{
	struct psample_cursor notes =
		psample_elf_cursor(elf, span->offset, span->size);

	if (!elf->build_id_size)
		elf->build_id_size =
			psample_find_build_id(&notes, elf->build_id);
}

static void psample_elf_add_load(struct psample_elf *elf,
				 const struct psample_span *span,
				 unsigned executable)
{
	unsigned i = elf->nr_loads;

	if (i < PSAMPLE_MAX_LOADS) {
		elf->nr_loads++;
	} else {
		/* With no room left, code takes the place of the last data. */
		while (i && elf->executable >> --i & 1)
			;
		if (!executable || !i)
			return;
	}
	elf->executable |= (uint8_t)(executable << i);
	elf->loads[i] = *span;
}

static void psample_elf_read_segment(struct psample_elf *elf,
				     struct psample_cursor *cur)
{
	uint64_t type = psample_get(cur, 4);
	uint64_t flags = elf->word == 8 ? psample_get(cur, 4) : 0;
	struct psample_span span;

	span.offset = psample_get(cur, elf->word);
	span.address = psample_get(cur, elf->word);
	psample_skip(cur, elf->word);
	span.size = psample_get(cur, elf->word);
	psample_skip(cur, elf->word);
	if (elf->word == 4)
		flags = psample_get(cur, 4);
	psample_skip(cur, elf->word);
	if (cur->failed)
		return;
	if (type == PSAMPLE_PT_LOAD) {
		psample_elf_add_load(elf, &span, flags & PSAMPLE_PF_EXECUTE);
	} else if (type == PSAMPLE_PT_DYNAMIC) {
		elf->dynamic = span;
	} else if (type == PSAMPLE_PT_INTERP) {
		elf->interpreter = span.offset;
	} else if (type == PSAMPLE_PT_NOTE) {
		psample_elf_read_notes(elf, &span);
	} else if (type == PSAMPLE_PT_EH_FRAME) {
		elf->eh_frame_hdr = span;
	} else if (type == PSAMPLE_PT_ARM_EXIDX &&
		   elf->machine == PSAMPLE_ARM) {
		elf->exidx = span;
	}
}

static void psample_elf_read_sections(struct psample_elf *elf, uint32_t names)
{
	struct psample_section section;
	uint32_t i;

	if (psample_elf_section(elf, names, &section)) {
		elf->nr_sections = 0;
		return;
	}
	elf->section_names = section.span.offset;
	for (i = 1; !psample_elf_section(elf, i, &section); i++) {
		if (section.type == PSAMPLE_SHT_NOBITS ||
		    section.flags & PSAMPLE_SHF_COMPRESSED)
			continue;
		if (section.type == PSAMPLE_SHT_NOTE)
			psample_elf_read_notes(elf, &section.span);
		else if (!strcmp(section.name, ".eh_frame"))
			elf->eh_frame = section.span;
		else if (!strcmp(section.name, ".debug_frame"))
			elf->debug_frame = section.span;
	}
}

/* Fills in the rest from .file, which is open. Returns 0 or -ENOEXEC. */
static int psample_elf_read(struct psample_elf *elf)
{
	struct psample_cursor cur;
	uint64_t segments, nr_segments;
	uint32_t names;
	uint8_t ident[16];

	memset(&elf->word, 0,
	       sizeof(*elf) - offsetof(struct psample_elf, word));
	cur = psample_elf_cursor(elf, 0, UINT64_MAX);
	psample_get_bytes(&cur, ident, sizeof(ident));
	if (memcmp(ident, "\177ELF", 4) || ident[4] < 1 || ident[4] > 2)
		return -ENOEXEC;
	elf->word = (uint8_t)(4 * ident[4]);
	cur.big_endian = elf->big_endian = ident[5] == 2;
	elf->type = (uint16_t)psample_get(&cur, 2);
	elf->machine = (uint16_t)psample_get(&cur, 2);
	psample_skip(&cur, 4);
	elf->entry = psample_get(&cur, elf->word);
	segments = psample_get(&cur, elf->word);
	elf->sections = psample_get(&cur, elf->word);
	elf->flags = (uint32_t)psample_get(&cur, 4);
	psample_skip(&cur, 4);
	nr_segments = psample_get(&cur, 2);
	psample_skip(&cur, 2);
	elf->nr_sections = (uint32_t)psample_get(&cur, 2);
	names = (uint32_t)psample_get(&cur, 2);
	if (cur.failed)
		return -ENOEXEC;

	cur.at = segments;
	while (nr_segments-- && !cur.failed)
		psample_elf_read_segment(elf, &cur);
	elf->headers_end = cur.at;
	psample_elf_read_sections(elf, names);
	return 0;
}

/* ---- src/lib/code/symbols.h ---- */
/*
 * Names for addresses. Symbol tables can be larger than the memory budget, so
 * each is streamed once past a sorted batch of addresses.
 */

struct psample_lookup {
	const uint64_t *addresses; /* ascending */
	uint32_t count;
	struct psample_memory *memory; /* for scratch, freed before returning */
	/*
	 * Says that addresses[@index] lies in that function. The last call for
	 * an address holds; one that no symbol covers gets none.
	 */
	void (*found)(void *context, uint32_t index, uint64_t start,
		      uint64_t size, const char *name);
	void *context;
	/* Unless NULL, called now and then while a long table is read. */
	void (*pause)(void *context);
};

/*
 * The kernel itself, or one of its modules. A module's size includes data that
 * may lie elsewhere, so where parts overlap, the one that starts last is meant.
 */
struct psample_kernel_part {
	const char *name;    /* NULL for the kernel itself */
	uint64_t base, size; /* the kernel's: _stext, and 0 */
};

/* Each returns 0 or a negative errno. */

/* ---- src/lib/code/lookup.h ---- */
/* What the readers of symbols share. */

enum {
	PSAMPLE_MAX_NAME = 2048, /* with its NUL; longer names are cut */
	/*
	 * Real functions hardly overlap. Past this many for each address, the
	 * rest of a table is ignored, or it could take quadratic time.
	 */
	PSAMPLE_MAX_OVERLAP = 4096
};

enum psample_binding {
	PSAMPLE_LOCAL,
	PSAMPLE_GLOBAL,
	PSAMPLE_WEAK
};

/* Counts one more entry of a table, and now and then lets the caller work. */
static inline void psample_lookup_pause(const struct psample_lookup *lookup,
					unsigned *count)
{
	if (lookup->pause && !(++*count % 512))
		lookup->pause(lookup->context);
}

/* ---- src/lib/code/lookup.c ---- */
/* The index of the first address from @address up; the count if none. */
static uint32_t psample_lookup_index(const struct psample_lookup *lookup,
				     uint64_t address)
{
	uint32_t low = 0, high = lookup->count;

	while (low < high) {
		uint32_t middle = low + (high - low) / 2;

		if (lookup->addresses[middle] < address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/*
 * Of several names for one function, the highest rank is the one that people
 * know. Mapping symbols and the assembler's own labels are no names: 0.
 */
/*
 * In order: what stripping leaves, so that board and host agree; read before
 * __read; strchr before the weak index; open before open64. The sum of the
 * letters settles the rest, since tables differ in their order.
 */
static uint32_t psample_name_rank(const char *name, enum psample_binding binding)
{
	uint32_t underscores = 0, length, sum = 0;

	if (!name[0] || (name[0] == '.' && name[1] == 'L') ||
	    (name[0] == '$' && strchr("adtx", name[1])))
		return 0;
	while (underscores < 3 && name[underscores] == '_')
		underscores++;
	for (length = 0; name[length] && length < 255; length++)
		sum += (uint8_t)name[length];
	return ~((uint32_t)(binding == PSAMPLE_LOCAL) << 27 |
		 underscores << 25 | (uint32_t)(binding == PSAMPLE_WEAK) << 24 |
		 length << 16 | sum);
}

/* ---- src/lib/code/plt.h ---- */
/* The stubs through which code calls other modules, and ifuncs. */

struct psample_stub {
	uint64_t start, size;
	uint32_t symbol;   /* its target's index in .dynsym; if that is 0, */
	uint64_t resolver; /* the address of the ifunc that picks a target */
	/* Of tables that may still be read, lest time grow quadratically. */
	int64_t bytes_left;
};

/* ---- src/lib/arch/rule.h ---- */
/*
 * What every method of unwinding yields: how to get from a frame to its
 * caller.
 */

/* The caller's registers that a rule recovers, besides its stack pointer. */
enum psample_role {
	PSAMPLE_RETURN, /* the return address */
	PSAMPLE_FRAME,	/* r11, s8, x29, s0 on RISC-V, rbp or ebp */
	PSAMPLE_FRAME2, /* r7 for Thumb, s1 for MIPS16e, rbx or ebx */
	PSAMPLE_NR_ROLES
};

enum psample_where {
	PSAMPLE_LOST,	     /* nobody knows */
	PSAMPLE_IN_REGISTER, /* in .reg, which is itself if it was left alone */
	PSAMPLE_AT_CFA,	     /* in memory at the CFA plus .offset */
	PSAMPLE_AT_REGISTER  /* in memory at .reg plus .offset */
};

/* Registers go by their DWARF numbers, and mean their values in this frame. */
struct psample_saved {
	int32_t offset;
	uint8_t where, reg;
};

enum {
	PSAMPLE_RULE_OUTERMOST = 1, /* there is no caller */
	PSAMPLE_RULE_SIGNAL = 2,    /* all registers lie at sp plus .offset */
	PSAMPLE_RULE_INDIRECT = 4   /* load from there, then add .addend */
};

/* The CFA, which is the caller's stack pointer, is .base plus .offset. */
struct psample_rule {
	int32_t offset;
	uint8_t base, flags;
	int16_t addend;
	struct psample_saved saved[PSAMPLE_NR_ROLES];
};

/* ---- src/lib/arch/arch.h ---- */
/* The table that holds all that is particular to one architecture. */

/* Wide enough for an address on every machine that this build carries. */
#ifdef PSAMPLE_ALL_ARCHITECTURES
typedef uint64_t psample_word;
#else
typedef uintptr_t psample_word;
#endif

/* Keeps a table from dragging in the parts that a build has left out. */
#define PSAMPLE_IF(with, pointer) (PSAMPLE_WITH_##with ? (pointer) : NULL)

struct psample_segment;
struct psample_step;

enum {
	PSAMPLE_HAS_MODE_BIT = 1,    /* bit 0 of a pc marks Thumb or MIPS16e */
	PSAMPLE_CALL_PUSHES = 2,     /* there is no link register */
	PSAMPLE_RECORD_AT_FP = 4,    /* {frame pointer, return address} */
	PSAMPLE_RECORD_BELOW_FP = 8, /* the same, ending there */
	PSAMPLE_RECORD_FLOATS = 16,  /* it may lie anywhere in its frame */
	PSAMPLE_SIGNS_RETURNS = 32,  /* pointer authentication */
	PSAMPLE_LINK_ON_TOP = 64,    /* only arguments are saved above it */
	PSAMPLE_FRAMES_SAVE_SP =
		128, /* without switching stacks, as APCS does */
	PSAMPLE_EXEC_KEEPS_LINK =
		256,		      /* a new program inherits the old one's */
	PSAMPLE_CODE_LIKE_DATA = 512, /* in byte order; else little-endian */
	PSAMPLE_PC_HAS_MODE = 1024    /* in samples too, not only in links */
};

/* In place of a trampoline's .context. */
enum {
	PSAMPLE_PC_THUNK = 0xfffe, /* i386's way to learn the pc */
	PSAMPLE_THREAD_EXIT
};

/* Code that is known by its bytes, which are little-endian here. */
struct psample_trampoline {
	uint16_t context; /* from sp to the registers in a signal frame */
	uint8_t size;	  /* 0 ends a list */
	char code[11];
};

struct psample_signal_frames {
	const struct psample_trampoline *trampolines;
	/* Where @reg lies among the saved registers; NULL if they are in order.
	 */
	unsigned (*offset_of)(unsigned reg, unsigned word, int big_endian);
	/* The rule in a page of the kernel's, given the word at sp; or NULL. */
	int (*page_rule)(const char *path, psample_word top,
			 struct psample_rule *rule);
};

/* What the search in unwind/ needs in order to read the instructions. */
struct psample_decoding {
	uint8_t alignment; /* of an instruction without the mode bit */
	void (*step)(struct psample_segment *code, uint32_t pc,
		     struct psample_step *step);
	/* The rest may be NULL. Whether the code around @at has the mode bit.
	 */
	int (*mode_at)(struct psample_segment *code, uint32_t at);
	/* Whether @pc seems to be the second half of an instruction. */
	int (*splits)(struct psample_segment *code, uint32_t pc);
	/* False if the instruction surely does not count from sp or the pc. */
	int (*may_use)(struct psample_segment *code, uint32_t pc, unsigned reg);
};

/* Any of these may be NULL. Those for rules return whether there is one. */
struct psample_methods {
	/* Reads the PLT stub at @pc, up to its end. Returns its GOT slot, or 0.
	 */
	uint64_t (*plt_slot)(struct psample_elf *elf,
			     struct psample_cursor *code, uint64_t pc);
	/* From a kind of table other than DWARF's. */
	int (*table_rule)(struct psample_elf *elf, uint32_t address,
			  struct psample_rule *rule);
	/* These two serve an architecture that has no .step. */
	int (*code_rule)(struct psample_elf *elf, uint64_t address,
			 int returned, struct psample_rule *rule);
	int (*follows_call)(struct psample_elf *elf, uint64_t address);
};

/* C++ takes its designated initializers only as an __extension__, and all in
 * order. */
struct psample_arch {
	uint16_t machine, traits;
	uint8_t word; /* of the programs whose instructions can be read */
	/* Registers go by their DWARF numbers. */
	uint8_t sp, pc, roles[PSAMPLE_NR_ROLES];
	uint32_t scratch;	     /* a bit for each that a call may change */
	uint64_t sampled;	     /* perf_event_attr.sample_regs_user */
	const uint8_t *perf_numbers; /* NULL if they are the same */
	struct psample_signal_frames signals;
	struct psample_decoding decoding;
	struct psample_methods methods;
};

static const struct psample_arch *psample_arch_aarch64(void);
static const struct psample_arch *psample_arch_arm(void);
static const struct psample_arch *psample_arch_i386(void);
static const struct psample_arch *psample_arch_mips(void);
static const struct psample_arch *psample_arch_riscv(void);
static const struct psample_arch *psample_arch_x86_64(void);

/* NULL if this build does not carry @machine. */
static const struct psample_arch *psample_arch_of(unsigned machine);

static inline psample_word psample_mode_bit(const struct psample_arch *arch)
{
	return arch->traits & PSAMPLE_HAS_MODE_BIT;
}

/* Whether this build reads the instructions of @arch. */
static inline int psample_decodes(const struct psample_arch *arch)
{
	return PSAMPLE_WITH_DECODE &&
	       (arch->decoding.step || arch->methods.code_rule);
}

/* The number that perf events give to @reg, which is at most .pc or 31. */
static inline unsigned psample_perf_number(const struct psample_arch *arch,
					   unsigned reg)
{
	return arch->perf_numbers ? arch->perf_numbers[reg] : reg;
}

/* ---- src/lib/code/plt.c ---- */
/*
 * Linkers differ in the size, order and section of their stubs, so none of that
 * is assumed. A stub's instructions tell which GOT slot it jumps through, and
 * that slot's relocation tells where to.
 */

enum {
	PSAMPLE_SHT_RELA = 4,
	PSAMPLE_SHT_REL = 9,
	PSAMPLE_DT_PLTRELSZ = 2,
	PSAMPLE_DT_RELA = 7,
	PSAMPLE_DT_REL = 17,
	PSAMPLE_DT_PLTREL = 20,
	PSAMPLE_DT_JMPREL = 23,
	PSAMPLE_LONGEST_STUB = 24
};

/* From the end, since the many relative relocations come first. */
static int psample_stub_search(struct psample_elf *elf,
			       struct psample_cursor table, int addends,
			       uint64_t slot, struct psample_stub *stub)
{
	unsigned word = elf->word, size = (addends ? 3 : 2) * word;
	uint64_t first = table.at, next = table.end;

	while (next - first >= size && !table.failed &&
	       (stub->bytes_left -= size) >= 0) {
		table.at = next -= size;
		if (psample_get(&table, word) != slot)
			continue;
		stub->symbol = (uint32_t)(psample_get(&table, word) >>
					  (word == 8 ? 32 : 8));
		if (!addends)
			table = psample_elf_at(elf, slot);
		stub->resolver = psample_get(&table, word);
		return 1;
	}
	return 0;
}

static struct psample_cursor psample_stub_table(struct psample_elf *elf,
						unsigned tag, unsigned size_tag)
{
	return psample_elf_cursor(elf, psample_elf_dynamic_at(elf, tag).at,
				  psample_elf_dynamic(elf, size_tag));
}

static int psample_stub_target(struct psample_elf *elf, uint64_t slot,
			       struct psample_stub *stub)
{
	struct psample_section section;
	struct psample_cursor table;
	uint32_t i = elf->nr_sections;

	if (!i) {
		uint64_t kind = psample_elf_dynamic(elf, PSAMPLE_DT_PLTREL);
		int addends = kind ? kind == PSAMPLE_DT_RELA : elf->word == 8;
		unsigned other = addends ? PSAMPLE_DT_RELA : PSAMPLE_DT_REL;

		table = psample_stub_table(elf, PSAMPLE_DT_JMPREL,
					   PSAMPLE_DT_PLTRELSZ);
		/* A function whose address is taken has an ordinary slot. */
		return psample_stub_search(elf, table, addends, slot, stub) ||
		       psample_stub_search(
			       elf, psample_stub_table(elf, other, other + 1),
			       addends, slot, stub);
	}
	while ((stub->bytes_left -= (int64_t)sizeof(section)) >= 0 &&
	       !psample_elf_section(elf, --i, &section)) {
		if (!(section.flags & PSAMPLE_SHF_ALLOC) ||
		    (section.type != PSAMPLE_SHT_RELA &&
		     section.type != PSAMPLE_SHT_REL))
			continue;
		table = psample_elf_cursor(elf, section.span.offset,
					   section.span.size);
		if (psample_stub_search(elf, table,
					section.type == PSAMPLE_SHT_RELA, slot,
					stub))
			return 1;
	}
	return 0;
}

/* The addresses that hold every stub; all of them without section headers. */
static struct psample_span psample_plt_span(struct psample_elf *elf)
{
	struct psample_span all = { 0, 0, elf->nr_sections ? 0 : UINT64_MAX };
	struct psample_section section;
	uint32_t i;

	for (i = 1; !psample_elf_section(elf, i, &section); i++) {
		if (strncmp(section.name, ".plt", 4) &&
		    strcmp(section.name, ".iplt"))
			continue;
		if (!all.size)
			all.address = section.span.address;
		all.size =
			section.span.address + section.span.size - all.address;
	}
	return all;
}

/* Returns whether @address lies in a stub. Set .bytes_left before the first. */
static int psample_plt_find(struct psample_elf *elf, uint64_t address,
			    struct psample_stub *stub)
{
	const struct psample_arch *arch = psample_arch_of(elf->machine);
	unsigned back;

	/* The farthest start first, so that optional prefixes count. */
	for (back = PSAMPLE_LONGEST_STUB; arch && back; back -= 4) {
		uint64_t pc = (address & ~(uint64_t)3) + 4 - back, slot;
		struct psample_cursor code = psample_elf_at(elf, pc);
		uint64_t offset = code.at;

		code.big_endian &= !!(arch->traits & PSAMPLE_CODE_LIKE_DATA);
		slot = arch->methods.plt_slot(elf, &code, pc);
		stub->start = pc;
		stub->size = code.at - offset;
		if (slot && !code.failed && address - pc < stub->size)
			return psample_stub_target(
				elf, elf->word == 4 ? (uint32_t)slot : slot,
				stub);
	}
	return 0;
}

/* ---- src/lib/code/symbols.c ---- */
/* Names from an ELF file's symbol tables. */

enum {
	PSAMPLE_SHT_SYMTAB = 2,
	PSAMPLE_SHT_DYNSYM = 11,
	PSAMPLE_DT_HASH = 4,
	PSAMPLE_DT_SYMTAB = 6,
	PSAMPLE_DT_GNU_HASH = 0x6ffffef5,
	PSAMPLE_STT_NOTYPE = 0,
	PSAMPLE_STT_OBJECT = 1,
	PSAMPLE_STT_FUNC = 2,
	PSAMPLE_STT_IFUNC = 10,
	PSAMPLE_MAX_SYMBOL_TABLE = 256 << 20, /* bytes; a sparse file has any */
	PSAMPLE_MAX_STUB_SEARCH = 512 << 20
};

struct psample_symtab {
	struct psample_cursor entries;
	uint64_t strings; /* a file offset */
};

struct psample_symbol {
	uint64_t start, name; /* the latter a file offset */
	uint32_t size;
	uint32_t rank; /* 0 if it names nothing */
	uint16_t section;
	uint8_t type, binding;
};

/* What is known of an address, and of the gap between it and the one below. */
struct psample_match {
	struct psample_symbol around; /* the innermost whose size covers it */
	struct psample_symbol last;   /* the highest in the gap */
	uint64_t first;		      /* the lowest start in the gap, or 0 */
};

struct psample_search {
	struct psample_elf *elf;
	const struct psample_lookup *lookup;
	struct psample_match *matches; /* one more than there are addresses */
	struct psample_symtab symtab, dynsym;
	uint64_t overlaps_left;
	uint32_t above; /* the next gap up that has a symbol */
	int has_locals; /* so no function is missing from the tables */
	char *name;	/* of PSAMPLE_MAX_NAME bytes */
};

static unsigned psample_symbol_size(const struct psample_elf *elf)
{
	return 8 + 2u * elf->word;
}

/* Leaves off the version that .symtab may append, and room for "@plt". */
static char *psample_symbol_name(struct psample_search *search, uint64_t offset)
{
	struct psample_cursor cur =
		psample_elf_cursor(search->elf, offset, UINT64_MAX);
	char *version;

	psample_get_string(&cur, search->name, PSAMPLE_MAX_NAME - 4);
	version = strchr(search->name, '@');
	if (version)
		*version = '\0';
	return search->name;
}

static uint32_t psample_symbol_rank(struct psample_search *search,
				    const struct psample_symbol *symbol)
{
	return psample_name_rank(psample_symbol_name(search, symbol->name),
				 symbol->binding > PSAMPLE_WEAK ?
					 PSAMPLE_GLOBAL :
					 (enum psample_binding)symbol->binding);
}

/* Returns whether it is code or data that this file defines. */
static int psample_symbol_read(struct psample_elf *elf,
			       struct psample_symtab *table,
			       struct psample_symbol *symbol)
{
	struct psample_cursor *cur = &table->entries;
	unsigned info;

	symbol->name = table->strings + psample_get(cur, 4);
	if (elf->word == 4) {
		symbol->start = psample_get(cur, 4);
		symbol->size = (uint32_t)psample_get(cur, 4);
	}
	info = (unsigned)psample_get(cur, 4);
	if (elf->word != 4) {
		symbol->start = psample_get(cur, 8);
		symbol->size = (uint32_t)psample_get(cur, 8);
	}
	symbol->section = (uint16_t)(elf->big_endian ? info : info >> 16);
	info = (uint8_t)(elf->big_endian ? info >> 24 : info);
	symbol->binding = (uint8_t)(info >> 4);
	symbol->type = info & 15;
	symbol->rank = 0;
	if (symbol->type == PSAMPLE_STT_IFUNC)
		symbol->type = PSAMPLE_STT_FUNC;
	if (elf->machine == PSAMPLE_ARM || elf->machine == PSAMPLE_MIPS)
		symbol->start &= ~(uint64_t)1;
	if (elf->placement && symbol->section < elf->nr_sections)
		symbol->start += elf->placement[symbol->section];
	return !cur->failed && symbol->section && symbol->section < 0xff00 &&
	       symbol->type <= PSAMPLE_STT_FUNC;
}

/* Offers a symbol to the addresses that it covers, from the @index-th up. */
static void psample_search_cover(struct psample_search *search,
				 struct psample_symbol *symbol, uint32_t index)
{
	const struct psample_lookup *lookup = search->lookup;

	for (; index < lookup->count && search->overlaps_left &&
	       lookup->addresses[index] - symbol->start < symbol->size;
	     index++) {
		struct psample_symbol *best = &search->matches[index].around;

		search->overlaps_left--;
		if (!symbol->rank)
			symbol->rank = psample_symbol_rank(search, symbol);
		if (symbol->rank && (symbol->start == best->start ?
					     symbol->rank > best->rank :
					     symbol->start > best->start))
			*best = *symbol;
	}
}

/* Notes a symbol in its gap, where it bounds those that have no size. */
static void psample_search_bound(struct psample_search *search,
				 struct psample_symbol *symbol,
				 struct psample_match *match)
{
	int lowest = !match->first || symbol->start < match->first;
	struct psample_symbol *last = &match->last;

	if (!lowest && symbol->start < last->start)
		return;
	if (!symbol->size && symbol->type != PSAMPLE_STT_OBJECT) {
		symbol->rank = psample_symbol_rank(search, symbol);
		if (!symbol->rank)
			return;
		/* A mere label, such as _ftext, yields to a function. */
		symbol->rank >>= symbol->type != PSAMPLE_STT_FUNC;
	}
	if (lowest)
		match->first = symbol->start;
	if (symbol->start > last->start ||
	    (symbol->start == last->start && !last->size &&
	     (symbol->size || symbol->rank > last->rank)))
		*last = *symbol;
}

static void psample_search_table(struct psample_search *search,
				 struct psample_symtab table)
{
	struct psample_symbol symbol;
	unsigned count = 0;

	while (psample_more(&table.entries)) {
		uint32_t index;

		psample_lookup_pause(search->lookup, &count);
		if (!psample_symbol_read(search->elf, &table, &symbol))
			continue;
		if (!search->has_locals && symbol.binding == PSAMPLE_LOCAL &&
		    symbol.type != PSAMPLE_STT_OBJECT)
			search->has_locals =
				psample_symbol_rank(search, &symbol) != 0;
		index = psample_lookup_index(search->lookup, symbol.start);
		if (symbol.type != PSAMPLE_STT_OBJECT)
			psample_search_cover(search, &symbol, index);
		psample_search_bound(search, &symbol, &search->matches[index]);
	}
}

/* Without section headers, only a hash table tells how many there are. */
static uint64_t psample_dynsym_count(struct psample_elf *elf)
{
	struct psample_cursor hash =
		psample_elf_dynamic_at(elf, PSAMPLE_DT_HASH);
	uint64_t buckets, unhashed, last = 0;

	if (psample_get(&hash, 4))
		return psample_get(&hash, 4);
	hash = psample_elf_dynamic_at(elf, PSAMPLE_DT_GNU_HASH);
	hash.end = PSAMPLE_MIN(hash.end, hash.at + PSAMPLE_MAX_SYMBOL_TABLE);
	buckets = psample_get(&hash, 4);
	unhashed = psample_get(&hash, 4);
	psample_skip(&hash, psample_get(&hash, 4) * elf->word + 4);
	while (buckets-- && !hash.failed) {
		uint64_t chain = psample_get(&hash, 4);

		last = PSAMPLE_MAX(last, chain);
	}
	if (last < unhashed)
		return unhashed;
	psample_skip(&hash, (last - unhashed) * 4);
	while (!hash.failed && !(psample_get(&hash, 4) & 1))
		last++;
	return last + 1;
}

/* The first table of that type; empty if there is none. */
static struct psample_symtab psample_symtab_find(struct psample_elf *elf,
						 uint32_t type)
{
	struct psample_section section, strings;
	uint64_t offset = 0, size = 0;
	struct psample_symtab table;
	uint32_t i;

	table.strings = 0;
	for (i = 1; !size && !psample_elf_section(elf, i, &section); i++) {
		if (section.type != type ||
		    psample_elf_section(elf, section.link, &strings))
			continue;
		offset = section.span.offset;
		size = section.span.size;
		table.strings = strings.span.offset;
	}
	if (!elf->nr_sections && type == PSAMPLE_SHT_DYNSYM) {
		offset = psample_elf_dynamic_at(elf, PSAMPLE_DT_SYMTAB).at;
		size = psample_dynsym_count(elf) * psample_symbol_size(elf);
		table.strings =
			psample_elf_dynamic_at(elf, PSAMPLE_DT_STRTAB).at;
	}
	table.entries = psample_elf_cursor(
		elf, offset,
		PSAMPLE_MIN(size, (uint64_t)PSAMPLE_MAX_SYMBOL_TABLE));
	return table;
}

/* Fills in @matches, which are zero, for the addresses of @lookup. */
static void psample_search_run(struct psample_search *search,
			       const struct psample_lookup *lookup,
			       struct psample_match *matches)
{
	search->lookup = lookup;
	search->matches = matches;
	search->overlaps_left = (uint64_t)lookup->count * PSAMPLE_MAX_OVERLAP;
	psample_search_table(search, search->symtab);
	psample_search_table(search, search->dynsym);
}

/* Where the name of a stub's target lies in the file, or 0. */
static uint64_t psample_stub_name(struct psample_search search,
				  struct psample_stub *stub)
{
	struct psample_lookup lookup = *search.lookup;
	struct psample_match matches[2];

	if (stub->symbol) {
		struct psample_cursor *entry = &search.dynsym.entries;
		uint64_t name;

		/* Imports may lie past those that the hash table counts. */
		entry->end = entry->at ? search.elf->file.size : 0;
		psample_skip(entry, (uint64_t)stub->symbol *
					    psample_symbol_size(search.elf));
		name = psample_get(entry, 4);
		return name ? search.dynsym.strings + name : 0;
	}
	stub->bytes_left -=
		(int64_t)(search.symtab.entries.end - search.symtab.entries.at +
			  search.dynsym.entries.end - search.dynsym.entries.at);
	lookup.addresses = &stub->resolver;
	lookup.count = 1;
	memset(matches, 0, sizeof(matches));
	psample_search_run(&search, &lookup, matches);
	return matches[0].around.name;
}

/*
 * A symbol with no size reaches to the next one, or to its section's end. Where
 * local symbols were stripped, that could take in any number of functions.
 */
static int psample_symbol_stretch(struct psample_search *search,
				  struct psample_symbol *symbol, uint32_t index)
{
	const struct psample_lookup *lookup = search->lookup;
	uint64_t address = lookup->addresses[index], end;
	struct psample_section section;

	if (symbol->size || !symbol->rank || !search->has_locals ||
	    psample_elf_section(search->elf, symbol->section, &section) ||
	    !(section.flags & PSAMPLE_SHF_EXECUTE))
		return 0;
	end = section.span.address + section.span.size;
	while (search->above <= index ||
	       (search->above < lookup->count &&
		!search->matches[search->above].first))
		search->above++;
	if (search->matches[search->above].first)
		end = PSAMPLE_MIN(end, search->matches[search->above].first);
	symbol->size = (uint32_t)(end - symbol->start);
	return address < end && address - symbol->start < symbol->size;
}

static void psample_search_report(struct psample_search *search)
{
	const struct psample_lookup *lookup = search->lookup;
	struct psample_span stubs = psample_plt_span(search->elf);
	struct psample_symbol below, symbol;
	struct psample_stub stub;
	uint32_t i;

	memset(&below, 0, sizeof(below));
	stub.bytes_left = PSAMPLE_MAX_STUB_SEARCH;
	for (i = 0; i < lookup->count; i++) {
		const struct psample_match *match = &search->matches[i];
		uint64_t address = lookup->addresses[i], target;

		if (match->last.section)
			below = match->last;
		symbol = match->around;
		if (!symbol.rank && address - stubs.address < stubs.size &&
		    psample_plt_find(search->elf, address, &stub)) {
			target = psample_stub_name(*search, &stub);
			if (!target)
				continue;
			memcpy(strchr(psample_symbol_name(search, target), 0),
			       "@plt", 5);
			lookup->found(lookup->context, i, stub.start, stub.size,
				      search->name);
			continue;
		}
		if (!symbol.rank) {
			symbol = below;
			if (!psample_symbol_stretch(search, &symbol, i))
				continue;
		}
		lookup->found(lookup->context, i, symbol.start, symbol.size,
			      psample_symbol_name(search, symbol.name));
	}
}

/* ELF virtual addresses, from .symtab, .dynsym and the PLT. */
static int psample_symbols_find(struct psample_elf *elf,
				const struct psample_lookup *lookup)
{
	size_t size =
		((size_t)lookup->count + 1) * sizeof(struct psample_match);
	struct psample_search search;
	struct psample_match *matches = (struct psample_match *)psample_alloc(
		lookup->memory, size + PSAMPLE_MAX_NAME);

	if (!matches)
		return -ENOMEM;
	search.elf = elf;
	search.name = (char *)matches + size;
	search.above = 0;
	search.has_locals = 0;
	search.symtab = psample_symtab_find(elf, PSAMPLE_SHT_SYMTAB);
	search.dynsym = psample_symtab_find(elf, PSAMPLE_SHT_DYNSYM);
	psample_search_run(&search, lookup, matches);
	psample_search_report(&search);
	psample_free(lookup->memory, matches);
	return 0;
}

/* ---- src/lib/code/kallsyms.c ---- */
/*
 * The kernel's names. /proc/kallsyms lists the kernel's own symbols in order,
 * then each module's in no order, and gives no sizes.
 */

enum {
	/* Nothing marks the end of a module's last function. */
	PSAMPLE_LONGEST_MODULE_FUNCTION = 32768
};

struct psample_kallsym {
	uint64_t start;
	char *name;
	uint32_t rank; /* 0 if it only ends the function before it */
	int in_module;
};

/* The symbols above one address, and up to the next. */
struct psample_kallsyms_gap {
	struct psample_kallsym last;
	uint64_t first;
};

struct psample_kallsyms {
	const struct psample_lookup *lookup;
	struct psample_kallsyms_gap *gaps; /* one more than the addresses */
	struct psample_kallsyms_gap *open; /* its last name is still in .name */
	int error;
	char name[512];
};

/* Reads "ADDRESS TYPE NAME", and perhaps a tab and "[MODULE]". */
static int psample_kallsym_parse(char *line, struct psample_kallsym *symbol)
{
	const char *at = line;
	char *tab;

	symbol->start = psample_parse(&at, 16);
	if (at[0] != ' ' || !at[1] || at[2] != ' ')
		return 0;
	symbol->name = line + (at - line) + 3;
	symbol->rank = (at[1] | 32) == 't' || (at[1] | 32) == 'w';
	tab = strchr(symbol->name, '\t');
	symbol->in_module = tab != NULL;
	if (tab)
		*tab = '\0';
	return 1;
}

/*
 * The linker's marks, such as __sched_text_start, share functions' addresses.
 */
static uint32_t psample_kallsym_rank(const char *name)
{
	const char *text = name[0] == '_' ? strstr(name, "text") : NULL;
	int mark = text && (text - name <= 2 || text[-1] == '_') &&
		   (!text[4] || !strcmp(text + 4, "_start") ||
		    !strcmp(text + 4, "_end"));

	return psample_name_rank(name, mark ? PSAMPLE_LOCAL : PSAMPLE_GLOBAL);
}

/* Most names are soon outdone, so one is copied only when its gap is left. */
static void psample_kallsyms_settle(struct psample_kallsyms *search)
{
	struct psample_kallsym *last;
	size_t size;

	if (!search->open)
		return;
	last = &search->open->last;
	size = strlen(search->name) + 1;
	search->open = NULL;
	psample_free(search->lookup->memory, last->name);
	last->name = (char *)psample_alloc(search->lookup->memory, size);
	if (last->name)
		memcpy(last->name, search->name, size);
	else
		search->error = -ENOMEM;
}

static void psample_kallsyms_offer(struct psample_kallsyms *search,
				   const struct psample_kallsym *symbol)
{
	struct psample_kallsyms_gap *gap = &search->gaps[psample_lookup_index(
		search->lookup, symbol->start)];
	size_t length = strlen(symbol->name);

	if (!gap->first || symbol->start < gap->first)
		gap->first = symbol->start;
	if (symbol->start < gap->last.start ||
	    (symbol->start == gap->last.start &&
	     symbol->rank <= gap->last.rank))
		return;
	if (gap != search->open)
		psample_kallsyms_settle(search);
	search->open = gap;
	gap->last.start = symbol->start;
	gap->last.rank = symbol->rank;
	gap->last.in_module = symbol->in_module;
	length = PSAMPLE_MIN(length, sizeof(search->name) - 1);
	memcpy(search->name, symbol->name, length);
	search->name[length] = '\0';
}

/* Returns whether it stopped early, with every address in the kernel's text. */
static int psample_kallsyms_scan(struct psample_kallsyms *search,
				 const char *path)
{
	const struct psample_lookup *lookup = search->lookup;
	int in_text = 0, done = 0;
	unsigned nr_lines = 0;
	struct psample_kallsym symbol;
	struct psample_lines lines;
	char *line;

	search->error =
		psample_lines_open(&lines, psample_open_file(path, NULL));
	while (!search->error && !done && (line = psample_next_line(&lines))) {
		psample_lookup_pause(lookup, &nr_lines);
		if (!psample_kallsym_parse(line, &symbol))
			continue;
		if (!strcmp(symbol.name, "_stext")) {
			search->error = symbol.start ? 0 : -EPERM;
			in_text = lookup->addresses[0] >= symbol.start;
		}
		done = in_text &&
		       symbol.start > lookup->addresses[lookup->count - 1];
		if (!strcmp(symbol.name, "_etext") ||
		    !strcmp(symbol.name, "_einittext")) {
			in_text = 0;
			symbol.rank = 0;
		} else if (symbol.rank) {
			symbol.rank = psample_kallsym_rank(symbol.name);
			if (!symbol.rank)
				continue;
		}
		/* ARM returns here without a call, and callers are one less. */
		if (!strcmp(symbol.name, "ret_fast_syscall"))
			symbol.start--;
		psample_kallsyms_offer(search, &symbol);
	}
	psample_lines_close(&lines);
	return done;
}

/* Reads "NAME SIZE USERS DEPENDENTS STATE 0xADDRESS". */
static void psample_modules_list(
	const char *path,
	void (*found)(void *context, const struct psample_kernel_part *part),
	void *context)
{
	struct psample_kernel_part part;
	struct psample_lines lines;
	char *line;

	if (psample_lines_open(&lines, psample_open_file(path, NULL)))
		return;
	while ((line = psample_next_line(&lines))) {
		const char *base = strstr(line, " 0x"), *size;
		char *blank = strchr(line, ' ');

		if (!base)
			continue;
		size = blank;
		base += 3;
		part.name = line;
		part.size = psample_parse(&size, 10);
		part.base = psample_parse(&base, 16);
		*blank = '\0';
		if (part.base)
			found(context, &part);
	}
	psample_lines_close(&lines);
}

/* A module's first functions may be unlisted; they are not the last one's. */
static void psample_kallsyms_fence(void *search,
				   const struct psample_kernel_part *part)
{
	char nothing[] = "";
	struct psample_kallsym fence = { part->base, nothing, 0, 1 };

	psample_kallsyms_offer((struct psample_kallsyms *)search, &fence);
}

static void psample_kallsyms_report(const struct psample_kallsyms *search)
{
	const struct psample_lookup *lookup = search->lookup;
	const struct psample_kallsym *below = &search->gaps[0].last;
	uint32_t i, above = 0;

	for (i = 0; i < lookup->count; i++) {
		uint64_t size;

		if (search->gaps[i].first)
			below = &search->gaps[i].last;
		while (above <= i ||
		       (above < lookup->count && !search->gaps[above].first))
			above++;
		size = search->gaps[above].first - below->start;
		if (below->in_module || !search->gaps[above].first)
			size = PSAMPLE_MIN(
				size,
				(uint64_t)PSAMPLE_LONGEST_MODULE_FUNCTION);
		if (below->rank && lookup->addresses[i] - below->start < size)
			lookup->found(lookup->context, i, below->start, size,
				      below->name);
	}
}

static int psample_kallsyms_search(const char *kallsyms, const char *modules,
				   const struct psample_lookup *lookup)
{
	struct psample_kallsyms search;
	uint32_t i;

	if (!lookup->count)
		return 0;
	search.lookup = lookup;
	search.open = NULL;
	search.gaps = (struct psample_kallsyms_gap *)psample_alloc(
		lookup->memory,
		((size_t)lookup->count + 1) * sizeof(*search.gaps));
	if (!search.gaps)
		return -ENOMEM;
	if (!psample_kallsyms_scan(&search, kallsyms))
		psample_modules_list(modules, psample_kallsyms_fence, &search);
	psample_kallsyms_settle(&search);
	if (!search.error)
		psample_kallsyms_report(&search);
	for (i = 0; i <= lookup->count; i++)
		psample_free(lookup->memory, search.gaps[i].last.name);
	psample_free(lookup->memory, search.gaps);
	return search.error;
}

/* Run-time addresses, from /proc/kallsyms. */
static int psample_kallsyms_find(const struct psample_lookup *lookup)
{
	return psample_kallsyms_search("/proc/kallsyms", "/proc/modules",
				       lookup);
}

static int psample_kernel_base(const char *path, uint64_t *base)
{
	struct psample_kallsym symbol;
	struct psample_lines lines;
	int error = -ENOENT;
	char *line;

	if (psample_lines_open(&lines, psample_open_file(path, NULL)))
		return error;
	while (error == -ENOENT && (line = psample_next_line(&lines))) {
		if (psample_kallsym_parse(line, &symbol) &&
		    !strcmp(symbol.name, "_stext")) {
			*base = symbol.start;
			error = symbol.start ? 0 : -EPERM;
		}
	}
	psample_lines_close(&lines);
	return error;
}

/*
 * Lists the kernel and then its modules, cheaply. Returns -EPERM if addresses
 * are hidden; without kallsyms it lists a base of 0, and returns -ENOENT.
 */
static int psample_kernel_parts(void (*found)(void *context,
					      const struct psample_kernel_part *part),
				void *context)
{
	struct psample_kernel_part kernel = { NULL, 0, 0 };
	int error = psample_kernel_base("/proc/kallsyms", &kernel.base);

	if (error == -EPERM)
		return error;
	found(context, &kernel);
	psample_modules_list("/proc/modules", found, context);
	return error;
}

/* The build ID of the module @name, or else the kernel's; returns its size. */
static uint8_t psample_kernel_build_id(const char *name,
				       uint8_t id[PSAMPLE_MAX_BUILD_ID])
{
	struct psample_cursor cur;
	char path[128], notes[1024];
	int size;

	if (name)
		psample_format(path, sizeof(path),
			       "/sys/module/%s/notes/.note.gnu.build-id", name);
	size = psample_read_file(name ? path : "/sys/kernel/notes", notes,
				 sizeof(notes));
	cur = psample_cursor_over(notes, size < 0 ? 0 : (size_t)size);
	cur.big_endian = PSAMPLE_BIG_ENDIAN;
	return psample_find_build_id(&cur, id);
}

/* ---- src/lib/code/jit.c ---- */
/* The names that a JIT compiler lists in /tmp, where anybody can write. */

enum {
	PSAMPLE_AT_FDCWD = -100,
	PSAMPLE_MAX_JIT_MAP = 256 << 20
};

/* The number that @pid goes by in its own container. */
static uint32_t psample_inner_pid(uint32_t pid, struct psample_lines *lines)
{
	const char *line;
	char path[32];

	psample_format(path, sizeof(path), "/proc/%u/status", pid);
	if (psample_lines_open(lines, psample_open_file(path, NULL)))
		return pid;
	while ((line = psample_next_line(lines))) {
		if (strncmp(line, "NSpid:\t", 7))
			continue;
		line = strrchr(line, '\t');
		pid = (uint32_t)psample_parse(&line, 10);
	}
	psample_lines_close(lines);
	return pid;
}

/* Whether @fd was reached through no symbolic link in @path's last part. */
static int psample_opened_directly(int fd, const char *path)
{
	const char *name = strrchr(path, '/');
	long length = (long)strlen(name), size;
	char link[32], real[1024];

	psample_format(link, sizeof(link), "/proc/self/fd/%d", fd);
	size = psample_syscall(SYS_readlinkat, (long)PSAMPLE_AT_FDCWD, link,
			       real, sizeof(real));
	return size >= length &&
	       !memcmp(real + size - length, name, (size_t)length);
}

static int psample_jit_open(const char *path, uint32_t uid)
{
	struct stat status;
	int fd = psample_open_file(path, &status);

	if (fd < 0)
		return fd == -ENOEXEC ? -EPERM : fd;
	if ((!status.st_uid || status.st_uid == uid) && status.st_nlink == 1 &&
	    status.st_size <= PSAMPLE_MAX_JIT_MAP &&
	    psample_opened_directly(fd, path))
		return fd;
	close(fd);
	return -EPERM;
}

static uint64_t psample_jit_number(const char **text)
{
	uint64_t number = psample_parse(text, 16);

	if (number || **text != 'x')
		return number;
	++*text;
	return psample_parse(text, 16);
}

/* Reads "START SIZE NAME". Memory is reused, so later lines hold. */
static void psample_jit_scan(struct psample_lines *lines,
			     const struct psample_lookup *lookup)
{
	uint64_t overlaps_left = (uint64_t)lookup->count * PSAMPLE_MAX_OVERLAP;
	const char *line;

	while ((line = psample_next_line(lines))) {
		uint64_t start = psample_jit_number(&line);
		uint64_t size = psample_jit_number(&line);
		uint32_t i = psample_lookup_index(lookup, start);

		if (line[0] != ' ' || !line[1])
			continue;
		for (; i < lookup->count && lookup->addresses[i] - start < size;
		     i++) {
			if (!overlaps_left--)
				return;
			lookup->found(lookup->context, i, start, size,
				      line + 1);
		}
	}
}

/*
 * Run-time addresses, from /tmp/perf-@pid.map. Returns -EPERM unless that is a
 * plain file of at most 256 MiB, which root or @uid owns.
 */
static int psample_jit_find(uint32_t pid, uint32_t uid,
			    const struct psample_lookup *lookup)
{
	struct psample_lines lines;
	char path[64];
	int fd;

	psample_format(path, sizeof(path), "/proc/%u/root/tmp/perf-%u.map", pid,
		       psample_inner_pid(pid, &lines));
	fd = psample_jit_open(path, uid);
	if (fd < 0 && fd != -EPERM) {
		/* The process may be gone, and its view of /tmp with it. */
		psample_format(path, sizeof(path), "/tmp/perf-%u.map", pid);
		fd = psample_jit_open(path, uid);
	}
	if (psample_lines_open(&lines, fd))
		return fd;
	psample_jit_scan(&lines, lookup);
	psample_lines_close(&lines);
	return 0;
}

/* ---- src/lib/code/module.h ---- */
/* Modules: the programs, libraries and other code that addresses lie in. */

struct psample_function {
	uint64_t start;
	uint32_t size;
	uint32_t name; /* an offset in its module's .names */
	uint32_t mark; /* for the caller */
};

struct psample_module_identity {
	uint32_t path_crc;
	uint32_t contents; /* from the build ID, or the inode */
	uint32_t pid;	   /* for code without a file */
};

struct psample_module {
	struct psample_module *next;
	const char *path;
	struct psample_elf *elf; /* NULL until it has been read */
	enum psample_module_kind kind;
	struct psample_module_identity identity;
	uint64_t base; /* of the kernel or a kernel module */
	uint32_t inode, minor;
	uint32_t uid; /* of the process, for code without a file */

	struct psample_array functions, names; /* those met so far, in order */
	struct psample_space *unnamed;	    /* the others, from their starts */
	uint64_t looked_up_at, lookup_cost; /* for the caller */

	uint8_t tried;	 /* to read it */
	uint8_t missed;	 /* that failed, and its process had gone */
	uint8_t retired; /* new mappings get a newer module */
	uint8_t marked;	 /* as in use, for psample_modules_sweep() */
	uint8_t build_id_size, build_id[PSAMPLE_MAX_BUILD_ID];
};

struct psample_modules {
	struct psample_memory *memory;
	struct psample_table table; /* from identities to modules */
	struct psample_module *first;
	uint32_t count;
	struct psample_cache cache;
};

/* reach.c: tries, once, to read what @pid has mapped from @start to @end. */
static void psample_module_read(struct psample_modules *modules,
				struct psample_module *module, uint32_t pid,
				uint64_t start, uint64_t end);

static void psample_module_forget(struct psample_module *module,
				  struct psample_memory *memory);

static inline const char *
psample_function_name(const struct psample_module *module,
		      const struct psample_function *function)
{
	return (const char *)module->names.items + function->name;
}

/* ---- src/lib/code/module.c ---- */
struct psample_module_slot {
	struct psample_module_identity identity;
	struct psample_module *module;
};

/* Returns 0 or -ENOMEM. */
static int psample_modules_init(struct psample_modules *modules,
				struct psample_memory *memory)
{
	modules->memory = memory;
	psample_table_init(&modules->table, memory,
			   sizeof(struct psample_module_slot),
			   sizeof(struct psample_module_identity));
	return psample_cache_init(&modules->cache, memory);
}

static struct psample_module_slot *
psample_module_slot_of(struct psample_modules *modules,
		       const struct psample_module_identity *identity)
{
	return (struct psample_module_slot *)psample_table_at(
		&modules->table, psample_table_add(&modules->table, identity));
}

/* Whether a new mapping by @pid may be of something else, or be readable. */
static int psample_module_outdated(const struct psample_module *module,
				   uint32_t pid)
{
	const struct psample_file *file;
	struct stat status;

	if (!module->elf)
		return module->missed && psample_task_exists(pid);
	/* Copying over a file keeps its inode. */
	file = &module->elf->file;
	return module->inode && file->path && !stat(file->path, &status) &&
	       file->inode == status.st_ino &&
	       (file->size != (uint64_t)status.st_size ||
		file->modified != psample_modified(&status));
}

/* A module that it makes has a .kind of PSAMPLE_KIND_UNREAD. */
static struct psample_module *
psample_module_find(struct psample_modules *modules, const char *path,
		    size_t length, uint32_t contents, uint32_t owner,
		    uint32_t pid)
{
	struct psample_module_identity identity = {
		psample_crc32(0, path, length), contents, owner
	};
	struct psample_module_slot *slot =
		psample_module_slot_of(modules, &identity);
	struct psample_module *module;

	if (!slot)
		return NULL;
	if (slot->module && !psample_module_outdated(slot->module, pid))
		return slot->module;
	module = (struct psample_module *)psample_alloc(
		modules->memory, sizeof(*module) + length + 1);
	if (!module)
		return NULL;
	module->path = (const char *)memcpy(module + 1, path, length);
	module->kind = PSAMPLE_KIND_UNREAD;
	module->identity = identity;
	module->next = modules->first;
	modules->first = module;
	modules->count++;
	if (slot->module)
		slot->module->retired = 1;
	return slot->module = module;
}

static int psample_is_anonymous(const char *path)
{
	static const char starts[][10] = { "//anon",   "[anon", "[heap",
					   "[stack",   "/SYSV", "/dev/zero",
					   "/anon_hug" };
	unsigned i;

	for (i = 0; i < PSAMPLE_COUNT(starts); i++)
		if (!strncmp(path, starts[i], strlen(starts[i])))
			return 1;
	return !*path;
}

static struct psample_module *
psample_module_anonymous(struct psample_modules *modules, uint32_t pid)
{
	struct psample_module *module =
		psample_module_find(modules, "[anon]", 6, 0, pid, pid);
	struct stat status;
	char path[24];

	if (module && !module->tried) {
		psample_format(path, sizeof(path), "/proc/%u", pid);
		module->uid = stat(path, &status) ? geteuid() : status.st_uid;
		module->kind = PSAMPLE_KIND_ANONYMOUS;
		module->tried = 1;
	}
	return module;
}

/* The module that process @pid has mapped like that; NULL without memory. */
static struct psample_module *psample_module_get(struct psample_modules *modules,
						 uint32_t pid,
						 const struct psample_mmap *mmap)
{
	size_t length = strlen(mmap->path);
	struct psample_module *module;
	uint32_t contents =
		psample_crc32(mmap->inode, mmap->build_id, mmap->build_id_size);

	if (psample_is_anonymous(mmap->path))
		return psample_module_anonymous(modules, pid);
	if (length > 10 && !strcmp(mmap->path + length - 10, " (deleted)"))
		length -= 10;
	/* Tasks of 32 and of 64 bits have different vDSOs. */
	if (mmap->path[0] == '[')
		contents = mmap->start >> 32 != 0;
	module = psample_module_find(modules, mmap->path, length, contents, 0,
				     pid);
	if (!module || module->tried)
		return module;
	module->inode = mmap->inode;
	module->minor = mmap->minor;
	module->build_id_size = (uint8_t)mmap->build_id_size;
	if (mmap->build_id_size)
		memcpy(module->build_id, mmap->build_id, mmap->build_id_size);
	if (strncmp(mmap->path, "/memfd:", 7))
		return module;
	/* That is either a program run from memory, or a JIT's code. */
	psample_module_read(modules, module, pid, mmap->start, mmap->end);
	if (module->elf)
		return module;
	module->tried = module->missed = 0;
	return psample_module_anonymous(modules, pid);
}

/* The same for a label or a part of the kernel. */
static struct psample_module *psample_module_named(struct psample_modules *modules,
						   enum psample_module_kind kind,
						   const char *name, uint64_t base)
{
	struct psample_module *module = psample_module_find(
		modules, name, strlen(name), (uint32_t)base, UINT32_MAX, 0);

	if (module) {
		module->kind = kind;
		module->base = base;
		module->tried = 1;
	}
	return module;
}

/* Frees the modules that are not marked, and takes the marks off the rest. */
static void psample_modules_sweep(struct psample_modules *modules)
{
	struct psample_module **link = &modules->first, *module;

	psample_table_clear(&modules->table);
	while ((module = *link)) {
		if (module->marked) {
			struct psample_module_slot *slot =
				module->retired ?
					NULL :
					psample_module_slot_of(
						modules, &module->identity);

			if (slot)
				slot->module = module;
			module->marked = 0;
			link = &module->next;
			continue;
		}
		*link = module->next;
		modules->count--;
		if (module->elf)
			psample_file_close(&module->elf->file);
		psample_module_forget(module, modules->memory);
		psample_free(modules->memory, module->elf);
		psample_free(modules->memory, module);
	}
}

static void psample_modules_free(struct psample_modules *modules)
{
	psample_modules_sweep(modules);
	psample_table_free(&modules->table);
	psample_cache_free(&modules->cache, modules->memory);
}

/* ---- src/lib/code/reach.c ---- */
/* Finds the very file that a process has mapped, wherever it now is. */

enum {
	PSAMPLE_AT_VDSO = 33,
	PSAMPLE_MAX_VDSO = 1 << 16,
	PSAMPLE_PROC_PREFIX = 72 /* room for a path under /proc/PID */
};

/* The ways to a file, in the order in which they are tried. */
enum psample_way {
	PSAMPLE_BY_ROOT, /* also inside a container */
	PSAMPLE_BY_MAP,	 /* even if it was deleted; needs privilege */
	PSAMPLE_BY_EXE,	 /* likewise, for the program itself, and with none */
	PSAMPLE_BY_PATH, /* even if the process has gone */
	PSAMPLE_NR_WAYS
};

/* Our own vDSO, and its size, which ends with its section headers. */
static const uint8_t *psample_own_vdso(size_t *size)
{
	unsigned long vector[128] = { 0 }, *pair, sections;
	const uint8_t *image;
	uint16_t table[2];

	psample_read_file("/proc/self/auxv", (char *)vector,
			  sizeof(vector) - 2 * sizeof(long));
	for (pair = vector; pair[0] && pair[0] != PSAMPLE_AT_VDSO; pair += 2)
		;
	image = (const uint8_t *)pair[1];
	if (!pair[0] || !image)
		return NULL;
	memcpy(&sections, image + 24 + 2 * sizeof(long), sizeof(sections));
	memcpy(table, image + 34 + 3 * sizeof(long), sizeof(table));
	*size = sections + (size_t)table[0] * table[1];
	return image;
}

static struct psample_elf *psample_reach_vdso(struct psample_modules *modules,
					      uint32_t pid, uint64_t start,
					      uint64_t end)
{
	size_t size =
		(size_t)PSAMPLE_MIN(end - start, (uint64_t)PSAMPLE_MAX_VDSO);
	const uint8_t *image = NULL;
	struct psample_elf *elf;

	if ((start >> 32 != 0) == (sizeof(long) == 8))
		image = psample_own_vdso(&size);
	elf = (struct psample_elf *)psample_alloc(
		modules->memory, sizeof(*elf) + (image ? 0 : size));
	if (!elf)
		return NULL;
	if (!image) {
		image = (const uint8_t *)(elf + 1);
		size = psample_read_memory(pid, start, elf + 1, size);
	}
	psample_file_wrap(&elf->file, &modules->cache, image, size);
	if (!psample_elf_read(elf))
		return elf;
	psample_free(modules->memory, elf);
	return NULL;
}

static int psample_is_mapped_file(const struct psample_module *module,
				  const struct psample_elf *elf,
				  enum psample_way way)
{
	struct stat status;

	if (module->build_id_size)
		return !memcmp(module->build_id, elf->build_id,
			       module->build_id_size);
	if (module->inode == (uint32_t)elf->file.inode)
		return 1;
	if (way == PSAMPLE_BY_EXE || !module->inode)
		return way != PSAMPLE_BY_EXE;
	/* An overlay has a device of its own, and may renumber its files. */
	return way != PSAMPLE_BY_PATH && !fstat(elf->file.fd, &status) &&
	       (status.st_dev & 255) != module->minor;
}

static struct psample_elf *psample_reach_file(struct psample_modules *modules,
					      struct psample_module *module,
					      uint32_t pid, uint64_t start,
					      uint64_t end)
{
	size_t room = strlen(module->path) + PSAMPLE_PROC_PREFIX;
	struct psample_elf *elf = (struct psample_elf *)psample_alloc(
		modules->memory, sizeof(*elf) + room);
	struct stat status;
	int way;

	for (way = 0; elf && way < PSAMPLE_NR_WAYS; way++) {
		char *path = (char *)(elf + 1);

		if (way == PSAMPLE_BY_ROOT)
			psample_format(path, room, "/proc/%u/root%s", pid,
				       module->path);
		else if (way == PSAMPLE_BY_MAP)
			psample_format(path, room,
				       "/proc/%u/map_files/%llx-%llx", pid,
				       (unsigned long long)start,
				       (unsigned long long)end);
		else
			psample_format(path, room, "/proc/%u/exe", pid);
		memset(elf, 0, sizeof(*elf));
		if (psample_file_open(&elf->file, &modules->cache,
				      way == PSAMPLE_BY_PATH ? module->path :
							       path))
			continue;
		if (psample_elf_read(elf) ||
		    !psample_is_mapped_file(module, elf,
					    (enum psample_way)way)) {
			psample_file_close(&elf->file);
			continue;
		}
		if (!stat(module->path, &status) &&
		    status.st_ino == elf->file.inode)
			elf->file.path = module->path;
		else
			elf->file.pinned = 1;
		return elf;
	}
	psample_free(modules->memory, elf);
	return NULL;
}

static void psample_module_read(struct psample_modules *modules,
				struct psample_module *module, uint32_t pid,
				uint64_t start, uint64_t end)
{
	struct psample_elf *elf = NULL;

	if (module->tried)
		return;
	module->tried = 1;
	if (module->path[0] == '/')
		elf = psample_reach_file(modules, module, pid, start, end);
	else if (!strcmp(module->path, "[vdso]"))
		elf = psample_reach_vdso(modules, pid, start, end);
	if (!elf) {
		module->missed = !psample_task_exists(pid);
		return;
	}
	module->elf = elf;
	module->kind = PSAMPLE_KIND_ELF;
	module->build_id_size = elf->build_id_size;
	memcpy(module->build_id, elf->build_id, sizeof(module->build_id));
}

/* ---- src/lib/code/space.h ---- */
/* The executable mappings of one address space. */

struct psample_mapping {
	uint64_t start, end, offset;
	struct psample_module *module;
};

/* NULL is an empty one. A fork shares it until either side changes it. */
struct psample_space;

static void psample_space_drop(struct psample_space **space,
			       struct psample_memory *memory);

/* ---- src/lib/code/functions.c ---- */
/* The functions of a module that samples have met, and their names. */

struct psample_learning {
	struct psample_module *module;
	struct psample_memory *memory;
	struct psample_function *found; /* one for each address */
	uint32_t last_name;
	void (*pause)(void *context);
	void *context;
};

/* It orders functions too, since they begin with their address. */
static int psample_compare_addresses(const void *a, const void *b)
{
	uint64_t first = *(const uint64_t *)a, second = *(const uint64_t *)b;

	return first < second ? -1 : first > second;
}

/* functions.c: the function around @address, if it has been learnt. */
static struct psample_function *
psample_function_at(const struct psample_module *module, uint64_t address)
{
	struct psample_function *functions =
		(struct psample_function *)module->functions.items;
	uint32_t low = 0, high = module->functions.count;

	while (low < high) {
		uint32_t middle = low + (high - low) / 2;

		if (functions[middle].start <= address)
			low = middle + 1;
		else
			high = middle;
	}
	if (low-- && address - functions[low].start < functions[low].size)
		return &functions[low];
	return NULL;
}

static void psample_learn_name(void *context, uint32_t index, uint64_t start,
			       uint64_t size, const char *name)
{
	struct psample_learning *learning = (struct psample_learning *)context;
	struct psample_array *names = &learning->module->names;
	uint32_t length = (uint32_t)strlen(name) + 1;

	if (learning->last_name >= names->count ||
	    strcmp((const char *)names->items + learning->last_name, name)) {
		void *copy =
			psample_array_add(learning->memory, names, 1, length);

		if (!copy)
			return;
		memcpy(copy, name, length);
		learning->last_name = names->count - length;
	}
	learning->found[index].start = start;
	learning->found[index].size = (uint32_t)PSAMPLE_MIN(size, UINT32_MAX);
	learning->found[index].name = learning->last_name;
}

static void psample_learn_pause(void *context)
{
	struct psample_learning *learning = (struct psample_learning *)context;

	learning->pause(learning->context);
}

/* Adds each function that was found once. */
static void psample_learn_keep(const struct psample_learning *learning,
			       uint32_t count)
{
	struct psample_array *functions = &learning->module->functions;
	const struct psample_function *found = learning->found;
	uint32_t known = functions->count, i;

	for (i = 0; i < count; i++) {
		void *function = NULL;

		if (found[i].size && (!i || !found[i - 1].size ||
				      found[i].start != found[i - 1].start))
			function = psample_array_add(
				learning->memory, functions, sizeof(*found), 1);
		if (function)
			memcpy(function, &found[i], sizeof(*found));
	}
	if (functions->count > known)
		psample_sort(functions->items, functions->count, sizeof(*found),
			     psample_compare_addresses);
}

/*
 * Learns the functions around @addresses, which it sorts. The kernel's module
 * stands for its modules too, and takes run-time addresses. Reading names
 * can be slow, so @pause is called now and then. Returns 0 or -errno.
 */
static int psample_module_learn(struct psample_module *module,
				struct psample_memory *memory,
				struct psample_array *addresses,
				void (*pause)(void *context), void *context)
{
	struct psample_learning learning = { module,	 memory, NULL,
					     UINT32_MAX, pause,	 context };
	struct psample_lookup lookup;
	int error;

	learning.found = (struct psample_function *)psample_alloc(
		memory, addresses->count * sizeof(*learning.found));
	if (!learning.found)
		return -ENOMEM;
	psample_sort(addresses->items, addresses->count, sizeof(uint64_t),
		     psample_compare_addresses);
	memset(&lookup, 0, sizeof(lookup));
	lookup.addresses = (const uint64_t *)addresses->items;
	lookup.count = addresses->count;
	lookup.memory = memory;
	lookup.found = psample_learn_name;
	lookup.pause = psample_learn_pause;
	lookup.context = &learning;
	if (module->elf)
		error = psample_symbols_find(module->elf, &lookup);
	else if (module->kind == PSAMPLE_KIND_KERNEL)
		error = psample_kallsyms_find(&lookup);
	else
		error = psample_jit_find(module->identity.pid, module->uid,
					 &lookup);
	psample_learn_keep(&learning, addresses->count);
	psample_free(memory, learning.found);
	return error;
}

static void psample_module_forget(struct psample_module *module,
				  struct psample_memory *memory)
{
	psample_array_free(memory, &module->functions);
	psample_array_free(memory, &module->names);
	psample_space_drop(&module->unnamed, memory);
}

/* ---- src/lib/code/space.c ---- */
/*
 * The mappings follow, in order. The spare room lies where the last one was
 * added, so that thousands of neighbours can be added without moving the rest.
 */
struct psample_space {
	uint32_t users, capacity;
	uint32_t gap, gap_end;
};

static struct psample_mapping *
psample_mappings(const struct psample_space *space)
{
	return (struct psample_mapping *)(uintptr_t)(space + 1);
}

/* The index of the first mapping that ends above @address, or the capacity. */
static uint32_t psample_space_search(const struct psample_space *space,
				     uint64_t address)
{
	const struct psample_mapping *mappings = psample_mappings(space);
	uint32_t low = 0, high = space->gap;

	if (!high || mappings[high - 1].end <= address) {
		low = space->gap_end;
		high = space->capacity;
	}
	while (low < high) {
		uint32_t middle = low + (high - low) / 2;

		if (mappings[middle].end <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* The first mapping that ends above @address, and so may hold it; or NULL. */
static const struct psample_mapping *
psample_space_above(const struct psample_space *space, uint64_t address)
{
	uint32_t index;

	if (!space)
		return NULL;
	index = psample_space_search(space, address);
	return index < space->capacity ? psample_mappings(space) + index : NULL;
}

/* Makes *@space ours alone, with room for two more mappings. */
static int psample_space_own(struct psample_space **space,
			     struct psample_memory *memory)
{
	const size_t size = sizeof(struct psample_mapping);
	struct psample_space *old = *space, *own;
	uint32_t below = old ? old->gap : 0;
	uint32_t above = old ? old->capacity - old->gap_end : 0;
	uint32_t capacity = below + above + (below + above) / 2 + 6;

	if (old && old->users == 1 && old->gap_end - old->gap >= 2)
		return 0;
	own = (struct psample_space *)psample_alloc(
		memory, sizeof(*own) + capacity * size);
	if (!own)
		return -ENOMEM;
	own->users = 1;
	own->capacity = capacity;
	own->gap = below;
	own->gap_end = capacity - above;
	if (old) {
		memcpy(psample_mappings(own), psample_mappings(old),
		       below * size);
		memcpy(psample_mappings(own) + own->gap_end,
		       psample_mappings(old) + old->gap_end, above * size);
	}
	psample_space_drop(space, memory);
	*space = own;
	return 0;
}

/* Replaces whatever @mapping overlaps. Returns 0 or -ENOMEM. */
static int psample_space_add(struct psample_space **owner,
			     struct psample_memory *memory,
			     const struct psample_mapping *mapping)
{
	struct psample_mapping *mappings, *next, *end;
	struct psample_space *space;
	uint32_t index;

	if (mapping->end <= mapping->start)
		return 0;
	if (psample_space_own(owner, memory))
		return -ENOMEM;
	space = *owner;
	mappings = psample_mappings(space);
	index = psample_space_search(space, mapping->start);
	while (space->gap > index)
		mappings[--space->gap_end] = mappings[--space->gap];
	while (space->gap_end < index)
		mappings[space->gap++] = mappings[space->gap_end++];

	next = mappings + space->gap_end;
	end = mappings + space->capacity;
	if (next < end && next->start < mapping->start) {
		mappings[space->gap] = *next;
		mappings[space->gap++].end = mapping->start;
	}
	mappings[space->gap++] = *mapping;
	for (; next < end && next->end <= mapping->end; next++)
		space->gap_end++;
	if (next < end && next->start < mapping->end) {
		next->offset += mapping->end - next->start;
		next->start = mapping->end;
	}
	return 0;
}

static struct psample_space *psample_space_share(struct psample_space *space)
{
	if (space)
		space->users++;
	return space;
}

static void psample_space_drop(struct psample_space **space,
			       struct psample_memory *memory)
{
	if (*space && !--(*space)->users)
		psample_free(memory, *space);
	*space = NULL;
}

/* Marks its modules as in use. */
static void psample_space_mark(struct psample_space *space)
{
	uint32_t i;

	for (i = 0; space && i < space->capacity; i++)
		if (i < space->gap || i >= space->gap_end)
			psample_mappings(space)[i].module->marked = 1;
}

/* ---- src/lib/code/tasks.h ---- */
/* Threads and processes, through fork, exec and exit. */

/* Where a thread waits, for off-CPU time. */
struct psample_wait {
	uint64_t since; /* what has passed before this is charged; 0 if it runs
			 */
	uint64_t spare; /* nanoseconds short of a period, for the next wait */
	uint32_t stack;
	uint16_t cpu;
	uint8_t state;
	uint8_t has_stack;
};

struct psample_thread {
	uint32_t tid, pid;
	char comm[16];
	uint32_t tree_id;  /* in the profile, or 0 */
	uint8_t exited;	   /* 1, plus the sweeps since then */
	uint8_t in_kernel; /* a kernel thread */
	struct psample_wait wait;
};

struct psample_process {
	uint32_t pid, nr_threads;
	uint32_t trusted_in; /* the round in which .space was known to be whole
			      */
	uint32_t read_in;    /* the slice in which /proc was last asked */
	struct psample_space *space;
};

/* Pointers into these last until a task is added or swept. */
struct psample_tasks {
	struct psample_memory *memory;
	struct psample_table threads, processes;
	uint32_t nr_exits; /* since the last sweep */
};

/* ---- src/lib/code/tasks.c ---- */
static void psample_tasks_init(struct psample_tasks *tasks,
			       struct psample_memory *memory)
{
	tasks->memory = memory;
	psample_table_init(&tasks->threads, memory,
			   sizeof(struct psample_thread), sizeof(uint32_t));
	psample_table_init(&tasks->processes, memory,
			   sizeof(struct psample_process), sizeof(uint32_t));
}

static void psample_tasks_free(struct psample_tasks *tasks)
{
	struct psample_process *processes =
		(struct psample_process *)tasks->processes.array.items;
	uint32_t i;

	for (i = 0; i < tasks->processes.array.count; i++)
		psample_space_drop(&processes[i].space, tasks->memory);
	psample_table_free(&tasks->threads);
	psample_table_free(&tasks->processes);
}

/* Each returns NULL for one that is not known. */
static struct psample_thread *psample_thread_find(const struct psample_tasks *tasks,
						  uint32_t tid)
{
	return (struct psample_thread *)psample_table_at(
		&tasks->threads, psample_table_find(&tasks->threads, &tid));
}

static struct psample_process *psample_process_find(const struct psample_tasks *tasks,
						    uint32_t pid)
{
	return (struct psample_process *)psample_table_at(
		&tasks->processes, psample_table_find(&tasks->processes, &pid));
}

/* For going through them all; NULL past the last. */
static struct psample_thread *psample_thread_at(const struct psample_tasks *tasks,
						uint32_t index)
{
	if (index >= tasks->threads.array.count)
		return NULL;
	return (struct psample_thread *)tasks->threads.array.items + index;
}

/* A process goes with its last thread. */
static void psample_process_leave(struct psample_tasks *tasks, uint32_t pid)
{
	uint32_t id = psample_table_find(&tasks->processes, &pid);
	struct psample_process *process =
		(struct psample_process *)psample_table_at(&tasks->processes,
							   id);

	if (!process || --process->nr_threads)
		return;
	psample_space_drop(&process->space, tasks->memory);
	psample_table_remove(&tasks->processes, id);
}

/* Adds a thread, in place of any that had its ID; NULL without memory. */
static struct psample_thread *psample_thread_new(struct psample_tasks *tasks,
						 uint32_t pid, uint32_t tid)
{
	struct psample_thread *thread = psample_thread_find(tasks, tid);
	struct psample_process *process =
		(struct psample_process *)psample_table_at(
			&tasks->processes,
			psample_table_add(&tasks->processes, &pid));

	if (!process)
		return NULL;
	process->nr_threads++;
	if (thread)
		psample_process_leave(tasks, thread->pid);
	else
		thread = (struct psample_thread *)psample_table_at(
			&tasks->threads,
			psample_table_add(&tasks->threads, &tid));
	if (!thread) {
		psample_process_leave(tasks, pid);
		return NULL;
	}
	memset(thread, 0, sizeof(*thread));
	thread->tid = tid;
	thread->pid = pid;
	return thread;
}

static void psample_thread_name(struct psample_thread *thread, const char *comm)
{
	memset(thread->comm, 0, sizeof(thread->comm));
	memcpy(thread->comm, comm,
	       PSAMPLE_MIN(strlen(comm), sizeof(thread->comm) - 1));
	thread->tree_id = 0;
}

static void psample_tasks_fork(struct psample_tasks *tasks, uint32_t pid, uint32_t tid,
			       const struct psample_thread *parent)
{
	struct psample_thread before = *parent;
	struct psample_thread *thread = psample_thread_new(tasks, pid, tid);
	struct psample_process *from, *to;

	if (!thread)
		return;
	psample_thread_name(thread, before.comm);
	from = psample_process_find(tasks, before.pid);
	to = psample_process_find(tasks, pid);
	if (!from || from == to)
		return;
	psample_space_drop(&to->space, tasks->memory);
	to->space = psample_space_share(from->space);
	to->trusted_in = from->trusted_in;
}

/*
 * Forgets threads that exited before the last sweep; until then they may still
 * be sampled. With @probe, it also looks for exits that no record told of.
 */
static void psample_tasks_sweep(struct psample_tasks *tasks, int probe)
{
	uint32_t id;

	/* Downwards, since the last thread takes the place of one removed. */
	for (id = tasks->threads.array.count; id; id--) {
		struct psample_thread *thread =
			psample_thread_at(tasks, id - 1);

		if (thread->exited > 1) {
			psample_process_leave(tasks, thread->pid);
			psample_table_remove(&tasks->threads, id);
		} else if (thread->exited ||
			   (probe && !psample_task_exists(thread->tid))) {
			thread->exited++;
			thread->wait.since = 0;
		}
	}
	tasks->nr_exits = 0;
}

/* Marks the modules that are mapped as in use. */
static void psample_tasks_mark(const struct psample_tasks *tasks)
{
	const struct psample_process *processes =
		(const struct psample_process *)tasks->processes.array.items;
	uint32_t i;

	for (i = 0; i < tasks->processes.array.count; i++)
		psample_space_mark(processes[i].space);
}

/* ---- src/lib/arch/arch.c ---- */
static const struct psample_arch *psample_arch_of(unsigned machine)
{
	if (PSAMPLE_CARRIES(PSAMPLE_AARCH64) && machine == PSAMPLE_AARCH64)
		return psample_arch_aarch64();
	if (PSAMPLE_CARRIES(PSAMPLE_ARM) && machine == PSAMPLE_ARM)
		return psample_arch_arm();
	if (PSAMPLE_CARRIES(PSAMPLE_MIPS) && machine == PSAMPLE_MIPS)
		return psample_arch_mips();
	if (PSAMPLE_CARRIES(PSAMPLE_RISCV) && machine == PSAMPLE_RISCV)
		return psample_arch_riscv();
	if (PSAMPLE_CARRIES(PSAMPLE_X86) && machine == PSAMPLE_X86)
		return psample_arch_i386();
	if (PSAMPLE_CARRIES(PSAMPLE_X86_64) && machine == PSAMPLE_X86_64)
		return psample_arch_x86_64();
	return NULL;
}

/* The rule of a function that has touched nothing yet. */
static void psample_leaf_rule(const struct psample_arch *arch,
			      struct psample_rule *rule)
{
	unsigned role;

	memset(rule, 0, sizeof(*rule));
	rule->base = arch->sp;
	for (role = 0; role < PSAMPLE_NR_ROLES; role++) {
		rule->saved[role].where = PSAMPLE_IN_REGISTER;
		rule->saved[role].reg = arch->roles[role];
	}
	if (arch->traits & PSAMPLE_CALL_PUSHES) {
		rule->offset = arch->word;
		rule->saved[PSAMPLE_RETURN].where = PSAMPLE_AT_CFA;
		rule->saved[PSAMPLE_RETURN].offset = -rule->offset;
	}
}

/* ---- src/lib/arch/step.h ---- */
/*
 * One instruction of any set, reduced to what matters for unwinding. Addresses
 * are the low 32 bits of virtual ones, with bit 0 set in Thumb and MIPS16e.
 */

/* Registers go by their DWARF numbers, and these two. */
enum {
	PSAMPLE_ZERO = 32,
	PSAMPLE_UNTRACKED,
	PSAMPLE_NR_TRACKED
};

enum psample_flow {
	PSAMPLE_NEXT,
	PSAMPLE_PADDING, /* a no-op, as may lie between functions */
	PSAMPLE_CALL,
	PSAMPLE_JUMP,	  /* to .target */
	PSAMPLE_SWITCH,	  /* within the function; one case is at any .target */
	PSAMPLE_INDIRECT, /* to .via: a return, a tail call or a switch */
	PSAMPLE_LEAVE,	  /* to .via, and by convention not a switch */
	PSAMPLE_TRAP
};

/* Below these are ARM's conditions, in which bit 0 gives the opposite. */
enum {
	PSAMPLE_ALWAYS = 14,
	PSAMPLE_SOMETIMES
};

enum psample_delay {
	PSAMPLE_UNDELAYED,
	PSAMPLE_DELAYED,
	PSAMPLE_DELAYED_IF_TAKEN
};

/* The move happens first, then the sum, the clobbers and the flow. */
struct psample_step {
	uint8_t size, condition;
	uint8_t it; /* Thumb's IT: the conditions of what follows */

	/* Words move between .regs and the memory from .base + .offset up. */
	uint8_t stores, base, count;

	/* .to = .from + .addend + .other, or minus .other. */
	uint8_t to, from, other, subtracts;

	uint8_t flow, delay, via;
	uint8_t regs[16];
	uint32_t offset, addend, target;
	uint32_t clobbers; /* a bit for each register changed in another way */
};

/*
 * An executable segment. Its window is a block of the file cache, so it must be
 * opened anew after anything else has read a file.
 */
struct psample_segment {
	const struct psample_arch *arch;
	struct psample_elf *elf;
	uint64_t offset;
	uint32_t start, size, window, window_size;
	const uint8_t *bytes;
	int big_endian;
};

/* Moves the window over @at, and returns whether it could. */
static int psample_segment_slide(struct psample_segment *code, uint32_t at);

/* Ignores bit 0 of @at, and gives 0 outside the segment. */
static inline uint32_t psample_segment_half(struct psample_segment *code,
					    uint32_t at)
{
	const uint8_t *bytes;

	at &= ~1u;
	if (at - code->window >= code->window_size &&
	    !psample_segment_slide(code, at))
		return 0;
	bytes = code->bytes + (at - code->window);
	return (uint32_t)(code->big_endian ? bytes[0] << 8 | bytes[1] :
					     bytes[1] << 8 | bytes[0]);
}

/* Spares long scans most of their decoding. */
static inline int psample_may_use(struct psample_segment *code, uint32_t pc,
				  unsigned reg)
{
	return !code->arch->decoding.may_use ||
	       code->arch->decoding.may_use(code, pc, reg);
}

static inline int psample_splits(struct psample_segment *code, uint32_t pc)
{
	return pc & 1 && code->arch->decoding.splits &&
	       code->arch->decoding.splits(code, pc);
}

/* How closely the instructions around @pc may follow each other. */
static inline uint32_t psample_stride(const struct psample_segment *code,
				      uint32_t pc)
{
	return pc & 1 ? 2 : code->arch->decoding.alignment;
}

/* Most literals are offsets or addresses, whose top byte is 0 or 255. */
static inline int psample_may_be_literal(uint32_t word)
{
	return word + (1 << 24) < 1 << 25;
}

/* The rest serves the decoders, which are given a step that does nothing. */

static inline uint32_t psample_bits(uint32_t word, unsigned low, unsigned count)
{
	return word >> low & ((1u << count) - 1);
}

static inline uint32_t psample_signed_bits(uint32_t word, unsigned low,
					   unsigned count)
{
	return (uint32_t)((int32_t)(word << (32 - low - count)) >>
			  (32 - count));
}

static inline void psample_step_jump(struct psample_step *step,
				     unsigned condition, uint32_t target)
{
	step->flow = PSAMPLE_JUMP;
	step->condition = (uint8_t)condition;
	step->target = target;
}

static inline uint32_t psample_get_instruction(struct psample_cursor *code)
{
	return (uint32_t)psample_get(code, 4);
}

/* ---- src/lib/arch/step.c ---- */
enum {
	PSAMPLE_EF_ARM_BE8 = 0x00800000 /* only the data is big-endian */
};

/* Returns whether @address lies in an executable segment. */
static int psample_segment_open(struct psample_segment *code, struct psample_elf *elf,
				uint64_t address)
{
	const struct psample_span *span = psample_elf_code(elf, address);

	code->arch = psample_arch_of(elf->machine);
	if (!span || !code->arch)
		return 0;
	code->elf = elf;
	code->offset = span->offset;
	code->start = (uint32_t)span->address;
	code->size = (uint32_t)span->size;
	code->window_size = 0;
	code->big_endian = elf->big_endian &&
			   code->arch->traits & PSAMPLE_CODE_LIKE_DATA &&
			   !(elf->flags & PSAMPLE_EF_ARM_BE8);
	return !(code->start & 1);
}

static int psample_segment_slide(struct psample_segment *code, uint32_t at)
{
	uint32_t within = at - code->start;
	uint32_t back = ((uint32_t)code->offset + within) % PSAMPLE_BLOCK_SIZE;
	size_t size = 0;

	if (within >= code->size)
		return 0;
	within -= PSAMPLE_MIN(back & ~1u, within);
	code->bytes = psample_file_peek(&code->elf->file, code->offset + within,
					&size);
	if (!code->bytes)
		code->size = within;
	code->window = code->start + within;
	code->window_size = (uint32_t)PSAMPLE_MIN(size, code->size - within) &
			    ~1u;
	return at - code->window < code->window_size;
}

static uint32_t psample_segment_word(struct psample_segment *code, uint32_t at)
{
	uint32_t first = psample_segment_half(code, at);
	uint32_t second = psample_segment_half(code, at + 2);

	return code->big_endian ? first << 16 | second : second << 16 | first;
}

/* Decodes the instruction at @pc; outside the segment, that is a trap. */
static void psample_step_at(struct psample_segment *code, uint32_t pc,
			    struct psample_step *step)
{
	/* Calling memset() would cost as much as the decoding. */
	step->it = step->stores = step->base = step->count = 0;
	step->from = step->subtracts = step->flow = step->delay = step->via = 0;
	step->offset = step->addend = step->clobbers = 0;
	step->size = 4;
	step->condition = PSAMPLE_ALWAYS;
	step->to = PSAMPLE_UNTRACKED;
	step->other = PSAMPLE_ZERO;
	if (pc - code->start >= code->size ||
	    pc & (psample_stride(code, pc) - 2))
		step->flow = PSAMPLE_TRAP;
	else
		code->arch->decoding.step(code, pc, step);
}

static void psample_step_add(struct psample_step *step, unsigned to, unsigned from,
			     uint32_t addend)
{
	step->to = (uint8_t)to;
	step->from = (uint8_t)from;
	step->addend = addend;
}

static void psample_step_combine(struct psample_step *step, unsigned to, unsigned from,
				 unsigned other, unsigned subtracts)
{
	psample_step_add(step, to, from, 0);
	step->other = (uint8_t)other;
	step->subtracts = !!subtracts;
}

/* A load or store of @reg; a literal has the @base PSAMPLE_ZERO. */
static void psample_step_move(struct psample_step *step, unsigned stores, unsigned reg,
			      unsigned base, uint32_t offset)
{
	step->stores = !!stores;
	step->regs[step->count++] = (uint8_t)reg;
	step->base = (uint8_t)base;
	step->offset = offset;
}

/* Makes that move add its offset to its base: before it, or else after. */
static void psample_step_write_back(struct psample_step *step, unsigned before)
{
	psample_step_add(step, step->base, step->base, step->offset);
	if (!before)
		step->offset = 0;
}

/* ---- src/lib/arch/arm/arm.h ---- */
/* 32-bit ARM, with its two instruction sets. */

enum {
	PSAMPLE_ARM_IP = 12,
	PSAMPLE_ARM_SP,
	PSAMPLE_ARM_LR,
	PSAMPLE_ARM_PC,
	PSAMPLE_THUMB_WIDE = 0xe800 /* and above: the first of two halves */
};

/* ---- src/lib/arch/arm/a32.c ---- */
/* ARM's 32-bit instructions. */

enum {
	/* The bits of loads and stores. */
	PSAMPLE_ARM_LOADS = 1 << 20,
	PSAMPLE_ARM_WRITES_BACK = 1 << 21,
	PSAMPLE_ARM_UP = 1 << 23,
	PSAMPLE_ARM_BEFORE = 1 << 24
};

/* One load or store, with any indexing; an untracked @reg moves nothing. */
static void psample_arm_move(uint32_t word, uint32_t pc, unsigned stores,
			     unsigned reg, uint32_t offset,
			     struct psample_step *step)
{
	unsigned base = psample_bits(word, 16, 4);

	if (!(word & PSAMPLE_ARM_UP))
		offset = -offset;
	if (base == PSAMPLE_ARM_PC) {
		base = PSAMPLE_ZERO;
		offset += pc;
	}
	psample_step_move(step, stores, reg, base, offset);
	if (base != PSAMPLE_ZERO &&
	    (word & PSAMPLE_ARM_WRITES_BACK || !(word & PSAMPLE_ARM_BEFORE)))
		psample_step_write_back(step, word & PSAMPLE_ARM_BEFORE);
}

static void psample_arm_multiple(uint32_t word, struct psample_step *step)
{
	unsigned base = psample_bits(word, 16, 4), reg;
	uint32_t size, up = word & PSAMPLE_ARM_UP;

	for (reg = 0; reg < 16; reg++)
		if (word >> reg & 1)
			psample_step_move(step, ~word & PSAMPLE_ARM_LOADS, reg,
					  base, 0);
	size = 4u * step->count;
	step->offset = (up ? 0 : -size) +
		       (!up == !(word & PSAMPLE_ARM_BEFORE) ? 4 : 0);
	if (word & PSAMPLE_ARM_WRITES_BACK)
		psample_step_add(step, base, base, up ? size : -size);
}

static void psample_arm_arithmetic(uint32_t word, struct psample_step *step)
{
	unsigned to = psample_bits(word, 12, 4),
		 from = psample_bits(word, 16, 4);
	unsigned opcode = psample_bits(word, 21, 4);
	unsigned turn = psample_bits(word, 8, 4) * 2;
	uint32_t value = (word & 255) >> turn | (word & 255) << (-turn & 31);
	int immediate = word >> 25 & 1, subtracts = opcode == 2;

	if (opcode >> 2 == 2) {
		/* Comparisons, and in their gaps movw, movt and oddments. */
		value = from << 12 | (word & 0xfff);
		if ((word & 0x0ff00000) == 0x03000000)
			psample_step_add(step, to, PSAMPLE_ZERO, value);
		else if ((word & 0x0ff00000) == 0x03400000)
			psample_step_add(step, to, to, value << 16);
		else if (!immediate && !(word >> 20 & 1))
			step->clobbers = 1u << (word & 0x80 ? from : to);
		return;
	}
	if (opcode == 13) /* mov */
		from = PSAMPLE_ZERO;
	else if (opcode != 4 && !subtracts)
		from = PSAMPLE_UNTRACKED;
	if (immediate)
		psample_step_add(step, to, from, subtracts ? -value : value);
	else
		psample_step_combine(
			step, to, from,
			word & 0xff0 ? (unsigned)PSAMPLE_UNTRACKED : word & 15,
			(unsigned)subtracts);
}

/* Multiplications, and moves of halfwords, signed bytes and pairs. */
static void psample_arm_extra(uint32_t word, uint32_t pc,
			      struct psample_step *step)
{
	unsigned reg = psample_bits(word, 12, 4),
		 kind = psample_bits(word, 5, 2);
	uint32_t offset = (word >> 4 & 0xf0) | (word & 15);
	int pair = kind > 1 && !(word & PSAMPLE_ARM_LOADS);

	if (!kind) {
		if (!(word >> 24 & 1))
			step->clobbers = 1u << psample_bits(word, 16, 4);
		if (word & 3 << 23)
			step->clobbers |= 1u << reg;
	} else if (pair && word >> 22 & 1) {
		psample_arm_move(word, pc, kind & 1, reg, offset, step);
		step->regs[step->count++] = (uint8_t)(reg + 1);
	} else if (pair ? kind == 2 : word & PSAMPLE_ARM_LOADS) {
		step->clobbers = (pair ? 3u : 1u) << reg;
	}
}

/* Thumb shares this: the instruction @word, in which the pc reads as @pc. */
static void psample_arm_effects(uint32_t word, uint32_t pc, struct psample_step *step)
{
	unsigned reg = psample_bits(word, 12, 4),
		 base = psample_bits(word, 16, 4);
	unsigned loads = word & PSAMPLE_ARM_LOADS;

	switch (psample_bits(word, 25, 3)) {
	case 0:
		if ((word & 0x90) == 0x90) {
			psample_arm_extra(word, pc, step);
			break;
		}
		/* fall through */
	case 1:
		psample_arm_arithmetic(word, step);
		break;
	case 2:
		psample_arm_move(word, pc, !loads, reg, word & 0xfff, step);
		if (loads && word >> 22 & 1) /* a byte */
			step->clobbers = 1u << reg;
		break;
	case 3:
		if ((word & 0x01f000f0) == 0x01f000f0) /* udf */
			step->flow = PSAMPLE_TRAP;
		else if (word & 16) /* media; the multiplications differ */
			step->clobbers = 1u << (psample_bits(word, 23, 2) == 2 ?
							base :
							reg);
		else if (loads)
			psample_step_add(step, reg, PSAMPLE_UNTRACKED, 0);
		break;
	case 4:
		psample_arm_multiple(word, step);
		break;
	case 6:
		/* vpush, vpop and literals; vmov to a pair of registers. */
		if (word & PSAMPLE_ARM_WRITES_BACK || base == PSAMPLE_ARM_PC) {
			psample_arm_move(word, pc, !loads, PSAMPLE_UNTRACKED,
					 (word & 255) * 4, step);
			if (word & 0x100)
				step->regs[step->count++] = PSAMPLE_UNTRACKED;
		} else if ((word & 0x01f00000) == 0x00500000) {
			step->clobbers = 1u << reg | 1u << base;
		}
		break;
	case 7:
		if ((word & 0x01100010) == 0x00100010) /* mrc, vmov */
			step->clobbers = 1u << reg;
		break;
	}
}

/* Makes a jump of a step that writes the pc. */
static void psample_arm_notice_jump(struct psample_step *step)
{
	if (step->to == PSAMPLE_ARM_PC ||
	    (step->count && !step->stores &&
	     step->regs[step->count - 1] == PSAMPLE_ARM_PC)) {
		step->via = PSAMPLE_ARM_PC;
		step->flow = PSAMPLE_INDIRECT;
		/* As the PLT and the linker's veneers do. */
		if (step->count && (step->base == PSAMPLE_ARM_IP ||
				    step->base == PSAMPLE_ZERO))
			step->flow = PSAMPLE_LEAVE;
	}
}

static void psample_a32_step(struct psample_segment *code, uint32_t pc,
			     struct psample_step *step)
{
	uint32_t word = psample_segment_word(code, pc);
	unsigned condition = word >> 28;

	if (psample_bits(word, 25, 3) == 5) {
		psample_step_jump(step, PSAMPLE_MIN(condition, 14u),
				  pc + 8 +
					  psample_signed_bits(word, 0, 24) * 4);
		if (condition == 15 || word >> 24 & 1)
			step->flow = PSAMPLE_CALL;
		return;
	}
	if (condition == 15) /* vectors, barriers and hints */
		return;
	step->condition = (uint8_t)condition;
	if (!word) {
		step->condition = PSAMPLE_ALWAYS;
		step->flow = PSAMPLE_TRAP;
	} else if (word == 0xe1a00000 || word == 0xe320f000) {
		step->flow = PSAMPLE_PADDING;
	} else if ((word & 0x0fffffd0) == 0x012fff10) { /* bx, blx */
		step->flow = word & 0x20 ? PSAMPLE_CALL : PSAMPLE_INDIRECT;
		step->via = word & 15;
	} else {
		psample_arm_effects(word, pc + 8, step);
	}
	psample_arm_notice_jump(step);
	if ((word & 0x0ffff010) == 0x008ff000) { /* add pc, pc, ... */
		step->flow = PSAMPLE_SWITCH;
		step->target = pc + 8;
	} else if ((word & 0x0ffffff0) == 0x079ff100) { /* ldr pc, [pc, ...] */
		step->flow = PSAMPLE_SWITCH;
		step->target = psample_segment_word(code, pc + 8);
	}
	/* Before ARMv5, "mov lr, pc" made a call of any jump. */
	if (step->flow >= PSAMPLE_INDIRECT &&
	    psample_segment_word(code, pc - 4) << 4 == 0x1a0e00f0)
		step->flow = PSAMPLE_CALL;
}

/* ---- src/lib/arch/arm/thumb.c ---- */
/* Thumb and Thumb-2. */

/* What pc-relative loads count from. */
static uint32_t psample_thumb_origin(uint32_t pc)
{
	return (pc + 4) & ~3u;
}

/* add, cmp, mov, bx and blx, which reach all 16 registers. */
static void psample_thumb_high(uint32_t half, uint32_t pc,
			       struct psample_step *step)
{
	unsigned to = (half & 7) | (half >> 4 & 8), from = half >> 3 & 15;

	if (half == 0x46c0) {
		step->flow = PSAMPLE_PADDING;
	} else if (half == 0x4778) { /* bx pc */
		psample_step_jump(step, PSAMPLE_ALWAYS,
				  psample_thumb_origin(pc));
	} else if (half >> 8 == 0x47) {
		step->flow = half & 0x80 ? PSAMPLE_CALL : PSAMPLE_INDIRECT;
		step->via = (uint8_t)from;
		if (half & 7)
			step->flow = PSAMPLE_TRAP;
	} else if (half >> 8 != 0x45) {
		psample_step_combine(step, to, from,
				     half & 0x200 ? (unsigned)PSAMPLE_ZERO : to,
				     0);
	}
}

static void psample_thumb_miscellany(uint32_t half, uint32_t pc,
				     struct psample_step *step)
{
	uint32_t size = (half & 127) * 4;

	if ((half & 0x500) == 0x100) /* cbz, cbnz */
		psample_step_jump(step, PSAMPLE_SOMETIMES,
				  pc + 4 + (half >> 2 & 62) + (half >> 3 & 64));
	else if (half >> 8 == 0xb0)
		psample_step_add(step, PSAMPLE_ARM_SP, PSAMPLE_ARM_SP,
				 half & 0x80 ? -size : size);
	else if (half >> 9 == 0xb4 >> 1) /* push */
		psample_arm_effects(
			0xe92d0000 | (half & 255) | (half & 256) << 6, 0, step);
	else if (half >> 9 == 0xbc >> 1) /* pop */
		psample_arm_effects(
			0xe8bd0000 | (half & 255) | (half & 256) << 7, 0, step);
	else if (half == 0xbf00)
		step->flow = PSAMPLE_PADDING;
	else if (half >> 8 == 0xbf)
		step->it = half & 15 ? (uint8_t)half : 0;
	else if ((half & 0x700) == 0x200) /* extensions and reversals */
		step->clobbers = 1u << (half & 7);
	else
		step->flow = PSAMPLE_TRAP;
}

static void psample_thumb_narrow(uint32_t half, uint32_t pc,
				 struct psample_step *step)
{
	unsigned low = half & 7, middle = half >> 3 & 7, high = half >> 8 & 7;
	unsigned loads = half & 0x800, condition = half >> 8 & 15;
	uint32_t byte = half & 255, small = half >> 6 & 7;

	switch (half >> 12) {
	case 0:
	case 1:
		if (!half)
			step->flow = PSAMPLE_TRAP;
		if (half >> 10 == 7)
			psample_step_add(step, low, middle,
					 half & 0x200 ? -small : small);
		else
			step->clobbers = 1u << low;
		break;
	case 2:
		if (!loads)
			psample_step_add(step, high, PSAMPLE_ZERO, byte);
		break;
	case 3:
		psample_step_add(step, high, high, loads ? -byte : byte);
		break;
	case 4:
		if (loads)
			psample_step_move(step, 0, high, PSAMPLE_ZERO,
					  psample_thumb_origin(pc) + byte * 4);
		else if (half & 0x400)
			psample_thumb_high(half, pc, step);
		else if (!(0x0d00 >> (half >> 6 & 15) & 1)) /* tst, cmp, cmn */
			step->clobbers = 1u << low;
		break;
	case 5:
		if (half >= 0x5600)
			step->clobbers = 1u << low;
		break;
	case 6:
	case 7:
	case 8:
		if (loads)
			step->clobbers = 1u << low;
		break;
	case 9:
		psample_step_move(step, !loads, high, PSAMPLE_ARM_SP, byte * 4);
		break;
	case 10:
		psample_step_add(step, high,
				 loads ? PSAMPLE_ARM_SP : PSAMPLE_ARM_PC,
				 byte * 4);
		break;
	case 11:
		psample_thumb_miscellany(half, pc, step);
		break;
	case 12:
		step->clobbers = 1u << high | (loads ? byte : 0);
		break;
	case 13:
		if (condition < 14)
			psample_step_jump(
				step, condition,
				pc + 4 + psample_signed_bits(half, 0, 8) * 2);
		else if (condition == 14) /* udf */
			step->flow = PSAMPLE_TRAP;
		break;
	default:
		psample_step_jump(step, PSAMPLE_ALWAYS,
				  pc + 4 +
					  psample_signed_bits(half, 0, 11) * 2);
	}
}

/* "movs, lsls" is how Thumb-1 comes by the size of a large frame. */
static void psample_thumb_shifted_constant(struct psample_segment *code,
					   uint32_t half, uint32_t pc,
					   struct psample_step *step)
{
	uint32_t before = half < 0x800 ? psample_segment_half(code, pc - 2) : 0;

	if (before >> 8 == (0x20 | (half >> 3 & 7))) {
		step->clobbers = 0;
		psample_step_add(step, half & 7, PSAMPLE_ZERO,
				 (before & 255) << (half >> 6));
	}
}

static void psample_thumb_branch(uint32_t word, uint32_t pc,
				 struct psample_step *step)
{
	uint32_t j1 = word >> 13 & 1, j2 = word >> 11 & 1;
	uint32_t sign = psample_signed_bits(word, 26, 1);
	uint32_t target = pc + 4 + (word & 0x7ff) * 2;
	unsigned condition = psample_bits(word, 22, 4);

	if (word & 0x4000)
		step->flow = PSAMPLE_CALL;
	else if (word & 0x1000)
		psample_step_jump(step, PSAMPLE_ALWAYS,
				  target + (psample_bits(word, 16, 10) << 12) +
					  ((sign << 22) ^ (j1 ^ 1) << 23 ^
					   (j2 ^ 1) << 22));
	else if (condition < 14)
		psample_step_jump(step, condition,
				  target + (psample_bits(word, 16, 6) << 12 |
					    j1 << 18 | j2 << 19 | sign << 20));
	else if (word >> 20 == 0xf7f) /* udf */
		step->flow = PSAMPLE_TRAP;
	else if (word == 0xf3af8000)
		step->flow = PSAMPLE_PADDING;
}

static void psample_thumb_arithmetic(uint32_t word, struct psample_step *step)
{
	unsigned to = psample_bits(word, 8, 4),
		 from = psample_bits(word, 16, 4);
	unsigned opcode = psample_bits(word, 21, 5);
	uint32_t value = (word >> 15 & 0x800) | (word >> 4 & 0x700) |
			 (word & 255);
	int immediate = word >> 28 == 15;
	unsigned subtracts;

	if (to == PSAMPLE_ARM_PC) /* a comparison */
		return;
	if (!immediate)
		opcode &= 15;
	subtracts = opcode == 13 || opcode == 21;
	if (opcode == 18 || opcode == 22) { /* movw, movt */
		value |= from << 12;
		if (opcode == 18)
			psample_step_add(step, to, PSAMPLE_ZERO, value);
		else
			psample_step_add(step, to, to, value << 16);
		return;
	}
	if (opcode == 2 && from == PSAMPLE_ARM_PC) /* mov */
		from = PSAMPLE_ZERO;
	else if (opcode != 8 && opcode != 16 && !subtracts)
		from = PSAMPLE_UNTRACKED;
	if (!immediate) {
		psample_step_combine(
			step, to, from,
			word & 0x70f0 ? (unsigned)PSAMPLE_UNTRACKED : word & 15,
			subtracts);
		return;
	}
	/* Repeated bytes, the other form, are never the size of a frame. */
	if (opcode < 16 && value > 0x3ff)
		value = (128 | (value & 127)) << (32 - (value >> 7));
	psample_step_add(step, to, from, subtracts ? -value : value);
}

/* Loads and stores of one register, which it hands on in ARM's encoding. */
static void psample_thumb_single(uint32_t word, uint32_t pc,
				 struct psample_step *step)
{
	unsigned reg = psample_bits(word, 12, 4), loads = word >> 20 & 1;
	uint32_t arm = 0xe4000000 | (word & 0x001ff000);

	if (psample_bits(word, 21, 2) != 2) {
		if (!loads || reg == PSAMPLE_ARM_PC) /* or a hint */
			return;
		step->clobbers = 1u << reg;
	}
	if (word >> 23 & 1 || psample_bits(word, 16, 4) == PSAMPLE_ARM_PC)
		psample_arm_effects(arm | 1 << 24 | (word & 0x00800fff),
				    psample_thumb_origin(pc), step);
	else if (word & 0x800)
		psample_arm_effects(arm | (word & 0x600) << 14 |
					    (word & 0x100) << 13 | (word & 255),
				    0, step);
	else if (loads)
		psample_step_add(step, reg, PSAMPLE_UNTRACKED, 0);
}

/* Pairs, exclusive loads and stores, and table branches. */
static void psample_thumb_pair(struct psample_segment *code, uint32_t word,
			       uint32_t pc, struct psample_step *step)
{
	uint32_t first;

	if (word & 0x01200000) {
		psample_arm_effects(0xe4000000 | (word & 0x01bff000) |
					    (word & 255) * 4,
				    psample_thumb_origin(pc), step);
		step->regs[step->count++] = word >> 8 & 15;
	} else if ((word & 0xffffffe0) == 0xe8dff000) {
		first = psample_segment_half(code, pc + 4);
		if (!(word & 16))
			first = code->big_endian ? first >> 8 : first & 255;
		step->flow = PSAMPLE_SWITCH;
		step->target = pc + 4 + first * 2;
	} else {
		step->clobbers = 1u << (word >> (word >> 20 & 1 ? 12 : 8) & 15);
	}
}

static void psample_thumb_wide(struct psample_segment *code, uint32_t word,
			       uint32_t pc, struct psample_step *step)
{
	switch (psample_bits(word, 25, 4)) {
	case 4:
		if (word >> 22 & 1)
			psample_thumb_pair(code, word, pc, step);
		else
			psample_arm_effects(word, 0, step);
		break;
	case 6:
	case 7:
		if (word >> 24 != 0xef) /* which is for vectors */
			psample_arm_effects(word, psample_thumb_origin(pc),
					    step);
		break;
	case 5:
	case 8:
	case 9:
	case 10:
	case 11:
		if (word >> 28 == 15 && word & 0x8000)
			psample_thumb_branch(word, pc, step);
		else
			psample_thumb_arithmetic(word, step);
		break;
	case 12:
		if ((word & 0x01100000) != 0x01000000) /* likewise */
			psample_thumb_single(word, pc, step);
		break;
	case 13:
		step->clobbers = 1u << psample_bits(word, 8, 4);
		if (psample_bits(word, 23, 2) == 3) /* a long product */
			step->clobbers |= 1u << psample_bits(word, 12, 4);
		break;
	}
}

/* GCC's large switches jump through a table of words that comes next. */
static void psample_thumb_switch(struct psample_segment *code, uint32_t pc,
				 struct psample_step *step)
{
	uint32_t table = (pc + step->size + 1) & ~3u;
	uint32_t before = psample_segment_half(code, pc - 2);

	step->target = psample_segment_word(code, table);
	if (step->size == 4 && before >> 11 == 0x14 &&
	    psample_segment_half(code, pc) == (0xf850 | (before >> 8 & 7))) {
		step->flow = PSAMPLE_SWITCH; /* adr, ldr.w pc */
	} else if (before >> 8 == 0x44 && psample_segment_half(code, pc - 6) ==
						  (0xf850u | step->via)) {
		step->flow = PSAMPLE_SWITCH; /* ldr.w, add, bx */
		step->target += table;
	}
}

static void psample_thumb_step(struct psample_segment *code, uint32_t pc,
			       struct psample_step *step)
{
	uint32_t half = psample_segment_half(code, pc);

	if (half == 0xffff) { /* the top of a negative literal */
		step->size = 2;
		step->flow = PSAMPLE_TRAP;
	} else if (half < PSAMPLE_THUMB_WIDE) {
		step->size = 2;
		psample_thumb_narrow(half, pc, step);
		psample_thumb_shifted_constant(code, half, pc, step);
	} else {
		psample_thumb_wide(
			code, half << 16 | psample_segment_half(code, pc + 2),
			pc, step);
	}
	psample_arm_notice_jump(step);
	if (step->flow == PSAMPLE_INDIRECT)
		psample_thumb_switch(code, pc, step);
}

static int psample_splits_thumb(struct psample_segment *code, uint32_t pc)
{
	unsigned run = 0;
	uint32_t half;

	/* Above 0xff00, it is more often the top of a negative literal. */
	do
		half = psample_segment_half(code, pc - 2 * ++run);
	while (run < 32 && half >= PSAMPLE_THUMB_WIDE &&
	       (run > 1 || half < 0xff00));
	return !(run & 1);
}

/* ---- src/lib/arch/arm/mode.c ---- */
/* Telling Thumb from ARM, by the bytes alone. */

/*
 * How much more a word looks like two halves of Thumb than like ARM, roughly in
 * bits. Most of ARM's have the condition "always" and one of a few opcodes.
 */
static int psample_thumb_likeness(uint32_t word)
{
	static const int8_t always[16] = { -3, -9, -9, -9, -2, -7, 3, 0,
					   -1, 0,  -2, -2, 0,  0,  0, 0 };
	unsigned condition = word >> 28, opcode = word >> 24 & 15;
	unsigned low = word >> 8 & 255;
	int thumb = 0;

	/* The low half starts a 32-bit instruction, or is mov or ldr. */
	if ((low >= 0xe8 && low < 0xfc) || low == 0x46 || low == 0x68)
		thumb = 3;
	if (opcode >> 1 == 5 && condition < 15) { /* a branch, which is near */
		if ((uint8_t)((word >> 16) + 16) >= 32)
			return 4;
		thumb = 0;
	}
	/* Floating point reads the same in both, but for vmrs. */
	if ((word & 0xfc000e00) == 0xec000a00)
		return word == 0xeef1fa10 ? -6 : 0;
	if (psample_may_be_literal(word))
		return 0;
	if (condition == 14)
		return thumb + always[opcode];
	if (condition == 15 && opcode - 2 < 4) /* or ARM's vectors */
		return thumb;
	/* Conditions, and conditional opcodes, that ARM seldom uses. */
	if (condition >> 2 == 1 || condition == 15 || !(0x042e >> opcode & 1))
		return thumb + 4;
	return thumb - 1;
}

/*
 * Adds up the evidence on the way to @at from either side. The sums are capped,
 * so that a neighbour in the other set is soon forgotten.
 */
static int psample_looks_like_thumb(struct psample_segment *code, uint32_t at)
{
	int before = 0, after = 0;
	uint32_t distance;

	at &= ~3u;
	for (distance = 128; distance; distance -= 4) {
		before += psample_thumb_likeness(
			psample_segment_word(code, at - distance));
		before = PSAMPLE_MAX(-12, PSAMPLE_MIN(before, 12));
	}
	for (distance = 128; distance; distance -= 4) {
		after = PSAMPLE_MAX(-14, PSAMPLE_MIN(after, 14));
		after += psample_thumb_likeness(
			psample_segment_word(code, at + distance - 4));
	}
	return before + after >= 0;
}

/* ---- src/lib/arch/arm/exidx.c ---- */
/* ARM's exception tables, .ARM.exidx and .ARM.extab. */

enum {
	PSAMPLE_EXIDX_CANNOT_UNWIND = 1,
	PSAMPLE_EXIDX_FINISH = 0xb0
};

/* Opcodes are packed into words, the first in the top byte. */
struct psample_opcodes {
	struct psample_cursor cur;
	uint32_t word;
	unsigned left; /* bytes, in .word and after it */
};

static unsigned psample_next_opcode(struct psample_opcodes *ops)
{
	if (!ops->left)
		return PSAMPLE_EXIDX_FINISH;
	if (ops->left-- % 4 == 0)
		ops->word = (uint32_t)psample_get(&ops->cur, 4);
	return ops->word >> ops->left % 4 * 8 & 255;
}

/* The address that the 31-bit offset in @word, found at @address, leads to. */
static uint32_t psample_prel31(uint32_t address, uint32_t word)
{
	return address + ((word & 0x7fffffff) ^ 0x40000000) - 0x40000000;
}

static int psample_find_opcodes(struct psample_elf *elf, uint32_t address,
				struct psample_opcodes *ops)
{
	uint32_t entry = (uint32_t)elf->exidx.address, found = 0;
	uint32_t count = (uint32_t)elf->exidx.size / 8, word;

	/* Sorted pairs: a function, and its opcodes or the way to them. */
	while (count) {
		uint32_t middle = entry + count / 2 * 8;

		ops->cur = psample_elf_at(elf, middle);
		word = (uint32_t)psample_get(&ops->cur, 4);
		if ((psample_prel31(middle, word) & ~1u) <= address) {
			found = middle + 4;
			entry = middle + 8;
			count--;
		}
		count /= 2;
	}
	ops->cur = psample_elf_at(elf, found);
	word = (uint32_t)psample_get(&ops->cur, 4);
	if (!found || ops->cur.failed || word == PSAMPLE_EXIDX_CANNOT_UNWIND)
		return 0;
	if (!(word >> 31)) {
		ops->cur = psample_elf_at(elf, psample_prel31(found, word));
		word = (uint32_t)psample_get(&ops->cur, 4);
	}
	if (!(word >> 31)) {
		/* A personality routine; GCC's and LLVM's share this form. */
		word = (uint32_t)psample_get(&ops->cur, 4);
		ops->left = 3 + (word >> 24) * 4;
	} else if (word >> 24 == 0x80) {
		ops->left = 3;
	} else {
		ops->left = 2 + (word >> 16 & 255) * 4;
	}
	ops->word = word;
	return 1;
}

/* Pops the registers in @mask from .base plus @offset; returns their size. */
static uint32_t psample_exidx_pop(const struct psample_arch *arch,
				  unsigned mask, uint32_t offset,
				  struct psample_rule *rule)
{
	uint32_t size = 0;
	unsigned reg, role;

	for (reg = 0; mask >> reg; reg++) {
		if (!(mask >> reg & 1))
			continue;
		for (role = 0; role < PSAMPLE_NR_ROLES; role++) {
			if (reg != arch->roles[role])
				continue;
			rule->saved[role].where = PSAMPLE_AT_REGISTER;
			rule->saved[role].reg = rule->base;
			rule->saved[role].offset = (int32_t)(offset + size);
		}
		size += 4;
	}
	return size;
}

/*
 * The rule that .ARM.exidx gives for the body of the function around @address.
 * It is wrong in the prologue and epilogues.
 */
static int psample_exidx_rule(struct psample_elf *elf, uint32_t address,
			      struct psample_rule *rule)
{
	const struct psample_arch *arch = psample_arch_arm();
	unsigned op, shift, popped = 0;
	struct psample_opcodes ops;
	uint32_t offset = 0;

	if (!psample_find_opcodes(elf, address, &ops))
		return 0;
	psample_leaf_rule(arch, rule);
	while ((op = psample_next_opcode(&ops)) != PSAMPLE_EXIDX_FINISH) {
		unsigned mask = 0;

		if (op < 0x40) { /* add to sp */
			offset += op * 4 + 4;
		} else if (op < 0x80) { /* subtract from sp */
			offset -= (op & 63) * 4 + 4;
		} else if (op < 0x90) { /* pop any of r4 to r15 */
			mask = (op & 15) << 12 | psample_next_opcode(&ops) << 4;
			if (!mask || mask >> arch->sp & 1 || mask >> arch->pc)
				return 0;
		} else if (op < 0xa0) { /* take sp from a register */
			if (popped >> (op & 15) & 1)
				return 0;
			rule->base = op & 15;
			offset = 0;
		} else if (op < 0xb0) { /* pop r4 and up, and perhaps lr */
			mask = ((2u << (op & 7)) - 1) << 4 | (op & 8) << 11;
		} else if (op == 0xb1) { /* pop any of r0 to r3 */
			mask = psample_next_opcode(&ops) & 15;
		} else if (op == 0xb2) { /* add much to sp */
			offset += 0x204;
			for (shift = 2; op & 128 && shift < 30; shift += 7) {
				op = psample_next_opcode(&ops);
				offset += (op & 127) << shift;
			}
		} else if (op == 0xb3 || op == 0xc8 || op == 0xc9) {
			/* Pop doubles; the older form has a spare word. */
			offset += (psample_next_opcode(&ops) & 15) * 8 +
				  (op == 0xb3 ? 12 : 8);
		} else if (op >> 3 == 0xb8 >> 3 || op >> 3 == 0xd0 >> 3) {
			/* Likewise, from d8 up. */
			offset += (op & 7) * 8 + (op < 0xd0 ? 12 : 8);
		} else {
			return 0;
		}
		offset += psample_exidx_pop(arch, mask, offset, rule);
		popped |= mask;
	}
	rule->offset = (int32_t)offset;
	return !ops.cur.failed;
}

/* ---- src/lib/arch/arm/arm.c ---- */
/* The two signal frames; the first word of the plain one is the mark. */
enum {
	PSAMPLE_ARM_PLAIN_CONTEXT = 32,
	PSAMPLE_ARM_RT_CONTEXT = 160,
	PSAMPLE_ARM_PLAIN_MARK = 0x5ac3c35a
};

/* sigreturn, rt_sigreturn and exit, each in ARM, Thumb and Thumb-2 code. */
static const struct psample_trampoline psample_arm_trampolines[] = {
	{ PSAMPLE_ARM_PLAIN_CONTEXT, 8, "\x77\x70\xa0\xe3\0\0\0\xef" },
	{ PSAMPLE_ARM_PLAIN_CONTEXT, 4, "\x77\x27\0\xdf" },
	{ PSAMPLE_ARM_PLAIN_CONTEXT, 6, "\x4f\xf0\x77\x07\0\xdf" },
	{ PSAMPLE_ARM_RT_CONTEXT, 8, "\xad\x70\xa0\xe3\0\0\0\xef" },
	{ PSAMPLE_ARM_RT_CONTEXT, 4, "\xad\x27\0\xdf" },
	{ PSAMPLE_ARM_RT_CONTEXT, 6, "\x4f\xf0\xad\x07\0\xdf" },
	{ PSAMPLE_THREAD_EXIT, 8, "\x01\x70\xa0\xe3\0\0\0\xef" },
	{ PSAMPLE_THREAD_EXIT, 4, "\x01\x27\0\xdf" },
	{ PSAMPLE_THREAD_EXIT, 6, "\x4f\xf0\x01\x07\0\xdf" },
	{ 0, 0, "" }
};

/* The kernel's two pages of helpers are not ELF files. */
static int psample_arm_page_rule(const char *path, psample_word top,
				 struct psample_rule *rule)
{
	psample_leaf_rule(psample_arch_arm(), rule);
	if (strcmp(path, "[sigpage]"))
		return !strcmp(path, "[vectors]");
	rule->flags = PSAMPLE_RULE_SIGNAL;
	rule->offset = top == PSAMPLE_ARM_PLAIN_MARK ?
			       PSAMPLE_ARM_PLAIN_CONTEXT :
			       PSAMPLE_ARM_RT_CONTEXT;
	return 1;
}

static void psample_arm_step(struct psample_segment *code, uint32_t pc,
			     struct psample_step *step)
{
	if (pc & 1)
		psample_thumb_step(code, pc, step);
	else
		psample_a32_step(code, pc, step);
}

static int psample_arm_may_use(struct psample_segment *code, uint32_t pc,
			       unsigned reg)
{
	uint32_t half;

	if (!(pc & 1))
		return psample_bits(psample_segment_word(code, pc), 16, 4) ==
		       reg;
	half = psample_segment_half(code, pc);
	if (half >= PSAMPLE_THUMB_WIDE)
		return (half & 15) == reg;
	return half >> 11 ==
	       (reg == PSAMPLE_ARM_SP ? 0xb000 >> 11 : 0x4800 >> 11);
}

static uint64_t psample_arm_plt_slot(struct psample_elf *elf,
				     struct psample_cursor *code, uint64_t pc)
{
	uint32_t word = psample_get_instruction(code), slot = (uint32_t)pc + 8;
	unsigned i;

	(void)elf;
	if ((word & 0xffff) == 0x4778) { /* bx pc, for callers in Thumb */
		word = psample_get_instruction(code);
		slot += 4;
	}
	if (word == 0xe59fc004) { /* ldr ip, 1f; add ip, ip, pc; ldr pc, [ip] */
		if (psample_get(code, 8) != UINT64_C(0xe59cf000e08cc00f))
			return 0;
		return slot + 4 + psample_get_instruction(code);
	}
	/* add ip, pc, #n; up to two of add ip, ip, #n; ldr pc, [ip, #n]! */
	for (i = 0; i < 3 && word >> 12 == (i ? 0xe28cc : 0xe28fc); i++) {
		uint32_t byte = word & 255, turn = word >> 7 & 30;

		slot += byte >> turn | byte << (-turn & 31);
		word = psample_get_instruction(code);
	}
	return i && word >> 12 == 0xe5bcf ? slot + (word & 0xfff) : 0;
}

static const struct psample_arch *psample_arch_arm(void)
{
	__extension__ static const struct psample_arch arch = {
		.machine = PSAMPLE_ARM,
		.traits = PSAMPLE_HAS_MODE_BIT | PSAMPLE_RECORD_AT_FP |
			  PSAMPLE_LINK_ON_TOP | PSAMPLE_FRAMES_SAVE_SP |
			  PSAMPLE_CODE_LIKE_DATA,
		.word = 4,
		.sp = PSAMPLE_ARM_SP,
		.pc = PSAMPLE_ARM_PC,
		.roles = { PSAMPLE_ARM_LR, 11, 7 },
		.scratch = 0x100f,
		.sampled = 0xffff,
		.perf_numbers = NULL,
		.signals = { psample_arm_trampolines, NULL,
			     PSAMPLE_IF(UNWIND, psample_arm_page_rule) },
		.decoding = { 4, PSAMPLE_IF(UNWIND, psample_arm_step),
			      PSAMPLE_IF(DECODE, psample_looks_like_thumb),
			      PSAMPLE_IF(DECODE, psample_splits_thumb),
			      PSAMPLE_IF(DECODE, psample_arm_may_use) },
		.methods = { psample_arm_plt_slot,
			     PSAMPLE_IF(EXIDX, psample_exidx_rule), NULL, NULL }
	};

	return &arch;
}

/* ---- src/lib/arch/aarch64.c ---- */
/* AArch64. Constants are kept to 32 bits, which is enough for any frame. */

enum {
	PSAMPLE_AARCH64_SP = 31
};

/* Where the number 31 means the zero register, which is the usual case. */
static unsigned psample_aarch64_register(uint32_t word, unsigned low)
{
	unsigned reg = psample_bits(word, low, 5);

	return reg == 31 ? (unsigned)PSAMPLE_ZERO : reg;
}

static void psample_aarch64_immediate(uint32_t word, struct psample_step *step)
{
	unsigned rd = psample_aarch64_register(word, 0);
	unsigned shift = psample_bits(word, 21, 2) * 16;
	unsigned opcode = psample_bits(word, 29, 2);
	uint32_t value;

	switch (psample_bits(word, 23, 3)) {
	case 2: /* add, sub */
		value = psample_bits(word, 10, 12) << (word >> 22 & 1) * 12;
		psample_step_add(step, opcode & 1 ? rd : word & 31,
				 psample_bits(word, 5, 5),
				 opcode & 2 ? -value : value);
		break;
	case 4: /* logic, which can align sp */
		psample_step_add(step, opcode == 3 ? rd : word & 31,
				 PSAMPLE_UNTRACKED, 0);
		break;
	case 5: /* movn, movz, movk */
		value = shift < 32 ? psample_bits(word, 5, 16) << shift : 0;
		psample_step_add(step, rd,
				 opcode == 3 ? rd : (unsigned)PSAMPLE_ZERO,
				 opcode ? value : ~value);
		break;
	default:
		psample_step_add(step, rd, PSAMPLE_UNTRACKED, 0);
	}
}

static void psample_aarch64_branch(uint32_t word, uint32_t pc,
				   struct psample_step *step)
{
	unsigned rn = psample_bits(word, 5, 5);

	if (psample_bits(word, 26, 5) == 5) { /* b, bl */
		psample_step_jump(step, PSAMPLE_ALWAYS,
				  pc + psample_signed_bits(word, 0, 26) * 4);
		if (word >> 31)
			step->flow = PSAMPLE_CALL;
	} else if (psample_bits(word, 25, 6) == 27) { /* tbz, tbnz */
		psample_step_jump(step, PSAMPLE_SOMETIMES,
				  pc + psample_signed_bits(word, 5, 14) * 4);
	} else if (psample_bits(word, 25, 6) == 26 || word >> 24 == 0x54) {
		psample_step_jump(step, PSAMPLE_SOMETIMES,
				  pc + psample_signed_bits(word, 5, 19) * 4);
	} else if (word >> 25 == 0x6b) { /* br, blr, ret; signed ones too */
		step->via = (uint8_t)(rn == 31 ? 30 : rn);
		if (word >> 21 & 1)
			step->flow = PSAMPLE_CALL;
		else if (word >> 22 & 1 || rn >> 1 == 8) /* x16, x17 */
			step->flow = PSAMPLE_LEAVE;
		else
			step->flow = PSAMPLE_INDIRECT;
	} else if (word >> 24 == 0xd4 && word != 0xd4000001) { /* but svc */
		step->flow = PSAMPLE_TRAP;
	} else if (word == 0xd503201f) {
		step->flow = PSAMPLE_PADDING;
	}
}

static void psample_aarch64_move(uint32_t word, struct psample_step *step)
{
	unsigned vector = word >> 26 & 1, size = word >> 30;
	unsigned base = psample_bits(word, 5, 5), stores = !(word >> 22 & 1);
	unsigned rt = vector ? (unsigned)PSAMPLE_UNTRACKED :
			       psample_aarch64_register(word, 0);
	unsigned indexing = psample_bits(word, 10, 2);

	if (psample_bits(word, 28, 2) == 2) { /* a pair */
		indexing = psample_bits(word, 23, 2);
		psample_step_move(step, stores, rt, base,
				  psample_signed_bits(word, 15, 7)
					  << (2 + (vector ? size : size >> 1)));
		step->regs[step->count++] =
			(uint8_t)(vector ? rt :
					   psample_aarch64_register(word, 10));
	} else if (psample_bits(word, 28, 2) != 3 ||
		   (word & 0x01200000) == 0x00200000) {
		return; /* literals, atomics and indexing by a register */
	} else if (word >> 24 & 1) {
		indexing = 0;
		if (vector && word >> 23 & 1)
			size = 4;
		psample_step_move(step, stores, rt, base,
				  psample_bits(word, 10, 12) << size);
	} else {
		psample_step_move(step, stores, rt, base,
				  psample_signed_bits(word, 12, 9));
	}
	if (indexing & 1)
		psample_step_write_back(step, indexing & 2);
}

static void psample_aarch64_step(struct psample_segment *code, uint32_t pc,
				 struct psample_step *step)
{
	uint32_t word = psample_segment_word(code, pc);
	unsigned rd = psample_aarch64_register(word, 0);
	unsigned rm = psample_aarch64_register(word, 16);

	if (!(word >> 16))
		step->flow = PSAMPLE_TRAP;
	else if (psample_bits(word, 26, 3) == 4)
		psample_aarch64_immediate(word, step);
	else if (psample_bits(word, 26, 3) == 5)
		psample_aarch64_branch(word, pc, step);
	else if ((word & 0x0a000000) == 0x08000000)
		psample_aarch64_move(word, step);
	else if ((word & 0xbfe00000) == 0x8b200000) /* add and sub, of sp too */
		psample_step_combine(
			step, word & 31, psample_bits(word, 5, 5),
			word & 0x1c00 ? (unsigned)PSAMPLE_UNTRACKED : rm,
			word >> 30 & 1);
	else if ((word & 0xffe0ffe0) == 0xaa0003e0) /* mov */
		psample_step_add(step, rd, rm, 0);
	else if (psample_bits(word, 25, 3) == 5)
		psample_step_add(step, rd, PSAMPLE_UNTRACKED, 0);
	else if ((word & 0xffa0f81f) == 0x0420501f) /* SVE's addvl to sp */
		step->clobbers = 1u << PSAMPLE_AARCH64_SP;
}

static uint64_t psample_aarch64_plt_slot(struct psample_elf *elf,
					 struct psample_cursor *code,
					 uint64_t pc)
{
	uint32_t page = psample_get_instruction(code), load, jump;

	(void)elf;
	if (page == 0xd503245f) { /* bti c */
		page = psample_get_instruction(code);
		pc += 4;
	}
	load = psample_get_instruction(code);
	psample_skip(code, 4);
	jump = psample_get_instruction(code);
	if ((jump | 0x40) == 0xd50321df) /* autia1716 or autib1716 */
		jump = psample_get_instruction(code);
	/* adrp x16, n; ldr x17, [x16, #n]; add x16, x16, #n; br x17 */
	if ((page & 0x9f00001f) != 0x90000010 ||
	    (load & 0xffc003ff) != 0xf9400211 || jump != 0xd61f0220)
		return 0;
	page = (page >> 3 & 0x1ffffc) | (page >> 29 & 3);
	return (((pc >> 12) +
		 (uint64_t)(int32_t)psample_signed_bits(page, 0, 21))
		<< 12) +
	       (load >> 10 & 0xfff) * 8;
}

static const struct psample_arch *psample_arch_aarch64(void)
{
	static const struct psample_trampoline trampolines[] = {
		{ 312, 8, "\x68\x11\x80\xd2\x01\0\0\xd4" }, /* rt_sigreturn */
		{ PSAMPLE_THREAD_EXIT, 8, "\xa8\x0b\x80\xd2\x01\0\0\xd4" },
		{ 0, 0, "" }
	};
	__extension__ static const struct psample_arch arch = {
		.machine = PSAMPLE_AARCH64,
		.traits = PSAMPLE_RECORD_AT_FP | PSAMPLE_RECORD_FLOATS |
			  PSAMPLE_SIGNS_RETURNS,
		.word = 8,
		.sp = PSAMPLE_AARCH64_SP,
		.pc = 32,
		.roles = { 30, 29, 29 },
		.scratch = 0x0007ffff,
		.sampled = UINT64_C(0x1ffffffff),
		.perf_numbers = NULL,
		.signals = { trampolines, NULL, NULL },
		.decoding = { 4, PSAMPLE_IF(UNWIND, psample_aarch64_step), NULL,
			      NULL, NULL },
		.methods = { psample_aarch64_plt_slot, NULL, NULL, NULL }
	};

	return &arch;
}

/* ---- src/lib/arch/mips/mips.h ---- */
/* 32-bit MIPS, with its two instruction sets. */

enum {
	PSAMPLE_MIPS_T9 = 25,
	PSAMPLE_MIPS_SP = 29,
	PSAMPLE_MIPS_RA = 31
};

/* ---- src/lib/arch/mips/mips32.c ---- */
/* MIPS32, releases 1 to 5. */

static unsigned psample_mips_register(uint32_t word, unsigned low)
{
	unsigned reg = psample_bits(word, low, 5);

	return reg ? reg : (unsigned)PSAMPLE_ZERO;
}

static void psample_mips_special(uint32_t word, struct psample_step *step)
{
	unsigned rs = psample_mips_register(word, 21);
	unsigned rt = psample_mips_register(word, 16);
	unsigned rd = psample_bits(word, 11, 5);

	switch (word & 63) {
	case 8: /* jr; a function is entered with its address in t9 */
		step->flow = rs == PSAMPLE_MIPS_T9 ? PSAMPLE_LEAVE :
						     PSAMPLE_INDIRECT;
		step->via = (uint8_t)rs;
		step->delay = PSAMPLE_DELAYED;
		break;
	case 9: /* jalr */
		step->flow = PSAMPLE_CALL;
		step->delay = PSAMPLE_DELAYED;
		break;
	case 13: /* break */
		step->flow = PSAMPLE_TRAP;
		break;
	case 33: /* addu */
	case 35: /* subu */
		psample_step_combine(step, rd, rs, rt, word & 2);
		break;
	case 37: /* or, which is also move */
		psample_step_add(
			step, rd,
			rt == PSAMPLE_ZERO ? rs : (unsigned)PSAMPLE_UNTRACKED,
			0);
		break;
	case 52: /* teq */
		if (rs == rt)
			step->flow = PSAMPLE_TRAP;
		break;
	default:
		if (!word)
			step->flow = PSAMPLE_PADDING;
		else if ((word & 63) < 48)
			step->clobbers = 1u << rd;
	}
}

static void psample_mips_branch(uint32_t word, uint32_t pc, int always,
				unsigned likely, struct psample_step *step)
{
	psample_step_jump(step, always ? PSAMPLE_ALWAYS : PSAMPLE_SOMETIMES,
			  pc + 4 + psample_signed_bits(word, 0, 16) * 4);
	step->delay = likely ? PSAMPLE_DELAYED_IF_TAKEN : PSAMPLE_DELAYED;
}

static void psample_mips32_step(struct psample_segment *code, uint32_t pc,
				struct psample_step *step)
{
	uint32_t word = psample_segment_word(code, pc);
	uint32_t value = psample_signed_bits(word, 0, 16);
	unsigned opcode = word >> 26, rs = psample_mips_register(word, 21);
	unsigned rt = psample_bits(word, 16, 5), rd = psample_bits(word, 11, 5);

	switch (opcode) {
	case 0:
		psample_mips_special(word, step);
		break;
	case 1: /* bltz and bgez, which can link */
		if (rt & 12)
			break;
		psample_mips_branch(word, pc, rs == PSAMPLE_ZERO && rt & 1,
				    rt & 2, step);
		/* Linking to the next instruction, or never, reads the pc. */
		if (rt & 16 &&
		    (value == 1 || (rs == PSAMPLE_ZERO && !(rt & 1))))
			step->clobbers = 1u << PSAMPLE_MIPS_RA;
		else if (rt & 16)
			step->flow = PSAMPLE_CALL;
		if (step->clobbers)
			step->target = pc + 8;
		break;
	case 2:	 /* j */
	case 3:	 /* jal */
	case 29: /* jalx */
		step->flow = opcode == 2 ? PSAMPLE_JUMP : PSAMPLE_CALL;
		step->target = ((pc + 4) & 0xf0000000) | word << 6 >> 4;
		step->delay = PSAMPLE_DELAYED;
		break;
	case 4: /* beq, bne, blez, bgtz */
	case 5:
	case 6:
	case 7:
	case 20: /* the same, "likely" */
	case 21:
	case 22:
	case 23:
		psample_mips_branch(word, pc, word >> 16 == 0x1000, opcode & 16,
				    step);
		break;
	case 8: /* addi, addiu */
	case 9:
		psample_step_add(step, rt, rs, value);
		break;
	case 13: /* ori, which completes a constant */
		psample_step_add(step, rt, rs, word & 0xffff);
		break;
	case 15: /* lui */
		psample_step_add(step, rt, PSAMPLE_ZERO, word << 16);
		break;
	case 17: /* the FPU's branches, and moves from it */
		if (rs == 8)
			psample_mips_branch(word, pc, 0, rt & 2, step);
		else if (psample_bits(word, 21, 5) < 4)
			step->clobbers = 1u << rt;
		break;
	case 28: /* mul, clz */
		step->clobbers = 1u << rd;
		break;
	case 31: /* seb and its kin; ext, ins and rdhwr */
		step->clobbers = 1u << ((word & 63) == 32 ? rd : rt);
		break;
	case 35: /* lw */
	case 43: /* sw */
		psample_step_move(step, opcode & 8, rt, rs, value);
		break;
	default:
		if (opcode >> 3 == 1 || opcode >> 3 == 4 || opcode == 48)
			step->clobbers = 1u << rt;
	}
}

/* ---- src/lib/arch/mips/mips16.c ---- */
/* MIPS16e. */

enum {
	PSAMPLE_MIPS16_EXTEND = 30 /* the opcode of the prefix */
};

/* Three bits name s0, s1, or one of v0 to a3. */
static unsigned psample_mips16_register(uint32_t word, unsigned low)
{
	unsigned reg = psample_bits(word, low, 3);

	return reg < 2 ? reg + 16 : reg;
}

/* In @word, any prefix is the upper half. It replaces the @plain immediate. */
static uint32_t psample_mips16_value(uint32_t word, uint32_t plain)
{
	if (!(word >> 16))
		return plain;
	return psample_signed_bits(word, 16, 5) << 11 | (word >> 16 & 0x7e0) |
	       (word & 31);
}

static void psample_mips16_branch(uint32_t word, uint32_t pc, unsigned bits,
				  struct psample_step *step)
{
	uint32_t halves =
		psample_mips16_value(word, psample_signed_bits(word, 0, bits));

	psample_step_jump(step, bits == 8 ? PSAMPLE_SOMETIMES : PSAMPLE_ALWAYS,
			  pc + step->size + halves * 2);
}

/* save and restore */
static void psample_mips16_frame(uint32_t word, struct psample_step *step)
{
	uint32_t size = ((word >> 16 & 0xf0) | (word & 15)) * 8;
	unsigned more = psample_bits(word, 24, 3), saves = word & 0x80, reg;
	uint32_t regs = (word & 0x20) << 11 | (word & 0x10) << 13 |
			((1u << PSAMPLE_MIN(more, 6u)) - 1) << 18 |
			(uint32_t)(more == 7) << 30 | (word & 0x40) << 25;

	if (!size && !(word >> 16))
		size = 128;
	for (reg = 16; reg < 32; reg++)
		if (regs >> reg & 1)
			psample_step_move(step, saves, reg, PSAMPLE_MIPS_SP, 0);
	step->offset = (saves ? 0 : size) - 4u * step->count;
	psample_step_add(step, PSAMPLE_MIPS_SP, PSAMPLE_MIPS_SP,
			 saves ? -size : size);
}

/* The instructions that name sp, ra or any of the 32 registers. */
static void psample_mips16_special(uint32_t word, uint32_t pc,
				   struct psample_step *step)
{
	unsigned to = (word >> 5 & 7) | (word & 24);

	switch (psample_bits(word, 8, 3)) {
	case 0: /* bteqz, btnez */
	case 1:
		psample_mips16_branch(word, pc, 8, step);
		break;
	case 2:
		psample_step_move(step, 1, PSAMPLE_MIPS_RA, PSAMPLE_MIPS_SP,
				  psample_mips16_value(word, (word & 255) * 4));
		break;
	case 3:
		psample_step_add(step, PSAMPLE_MIPS_SP, PSAMPLE_MIPS_SP,
				 psample_mips16_value(
					 word,
					 psample_signed_bits(word, 0, 8) * 8));
		break;
	case 4:
		psample_mips16_frame(word, step);
		break;
	case 5:
		if (to)
			psample_step_add(step, to,
					 psample_mips16_register(word, 0), 0);
		else
			step->flow = PSAMPLE_PADDING;
		break;
	case 7:
		psample_step_add(step, psample_mips16_register(word, 5),
				 word & 31, 0);
		break;
	default:
		step->flow = PSAMPLE_TRAP;
	}
}

/* Jumps through registers, and operations on two of them. */
static void psample_mips16_pair(uint32_t word, struct psample_step *step)
{
	unsigned rx = psample_mips16_register(word, 8), function = word & 31;

	if (!function) {
		step->flow = word & 0x40 ? PSAMPLE_CALL : PSAMPLE_INDIRECT;
		step->via =
			(uint8_t)(word & 0x20 ? (unsigned)PSAMPLE_MIPS_RA : rx);
		step->delay = word & 0x80 ? PSAMPLE_UNDELAYED : PSAMPLE_DELAYED;
	} else if (function == 5) { /* break */
		step->flow = PSAMPLE_TRAP;
	} else if (function == 4 || function == 6 || function == 7) {
		step->clobbers = 1u << psample_mips16_register(word, 5);
	} else if (function > 10 && function < 24) {
		step->clobbers = 1u << rx;
	}
}

static void psample_mips16_step(struct psample_segment *code, uint32_t pc,
				struct psample_step *step)
{
	uint32_t word = psample_segment_half(code, pc), scaled;
	unsigned rx, ry;

	if (word >> 11 == PSAMPLE_MIPS16_EXTEND)
		word = word << 16 | psample_segment_half(code, pc + 2);
	else if (word >> 11 != 3)
		step->size = 2;
	rx = psample_mips16_register(word, 8);
	ry = psample_mips16_register(word, 5);
	scaled = psample_mips16_value(word, (word & 255) * 4);
	switch (psample_bits(word, 11, 5)) {
	case 0:
		psample_step_add(step, rx, PSAMPLE_MIPS_SP, scaled);
		if (!word)
			step->flow = PSAMPLE_TRAP;
		break;
	case 1: /* addiu from the pc; shifts */
	case 6:
		step->clobbers = 1u << rx;
		break;
	case 2:
		psample_mips16_branch(word, pc, 11, step);
		break;
	case 3: /* jal, jalx */
		step->flow = PSAMPLE_CALL;
		step->delay = PSAMPLE_DELAYED;
		break;
	case 4: /* beqz, bnez */
	case 5:
		psample_mips16_branch(word, pc, 8, step);
		break;
	case 8:
		psample_step_add(step, ry, rx,
				 word >> 16 ? psample_signed_bits(word, 16, 4)
							      << 11 |
						      (word >> 16 & 0x7f0) |
						      (word & 15) :
					      psample_signed_bits(word, 0, 4));
		break;
	case 9:
		psample_step_add(
			step, rx, rx,
			psample_mips16_value(word,
					     psample_signed_bits(word, 0, 8)));
		break;
	case 12:
		psample_mips16_special(word, pc, step);
		break;
	case 13:
		psample_step_add(step, rx, PSAMPLE_ZERO,
				 psample_mips16_value(word, word & 255) &
					 0xffff);
		break;
	case 16: /* loads through a register */
	case 17:
	case 19:
	case 20:
	case 21:
		step->clobbers = 1u << ry;
		break;
	case 18: /* lw and sw through sp */
	case 26:
		psample_step_move(step, word & 0x4000, rx, PSAMPLE_MIPS_SP,
				  scaled);
		break;
	case 22:
		psample_step_move(step, 0, rx, PSAMPLE_ZERO,
				  (pc & ~3u) + scaled);
		break;
	case 28: /* addu, subu */
		psample_step_combine(step, psample_mips16_register(word, 2), rx,
				     ry, word & 2);
		break;
	case 29:
		psample_mips16_pair(word, step);
		break;
	case 7: /* only in 64-bit code */
	case 15:
	case 23:
	case 30:
	case 31:
		step->flow = PSAMPLE_TRAP;
	}
}

/* ---- src/lib/arch/mips/mips.c ---- */
enum {
	PSAMPLE_EF_MIPS_ARCH_ASE_M16 = 0x04000000
};

static const struct psample_trampoline psample_mips_trampolines[] = {
	{ 32, 8, "\x17\x10\x02\x24\x0c\0\0\0" },  /* sigreturn */
	{ 184, 8, "\x61\x10\x02\x24\x0c\0\0\0" }, /* rt_sigreturn */
	{ PSAMPLE_THREAD_EXIT, 8, "\xa1\x0f\x02\x24\x0c\0\0\0" },
	{ 0, 0, "" }
};

/* A signal frame has the pc and then every register, each in 64 bits. */
static unsigned psample_mips_offset_of(unsigned reg, unsigned word,
				       int big_endian)
{
	return (reg ? reg + 1 : 0) * 8 + (big_endian ? 8 - word : 0);
}

static void psample_mips_step(struct psample_segment *code, uint32_t pc,
			      struct psample_step *step)
{
	if (pc & 1)
		psample_mips16_step(code, pc, step);
	else
		psample_mips32_step(code, pc, step);
}

/* Goes by the next call, return or prologue that is typical of either set. */
static int psample_looks_like_mips16(struct psample_segment *code, uint32_t at)
{
	uint32_t end = at + 16384, word, half;

	if (!(code->elf->flags & PSAMPLE_EF_MIPS_ARCH_ASE_M16))
		return 0;
	for (at &= ~3u; at - end > 1u << 31; at += 2) {
		word = psample_segment_word(code, at);
		half = psample_segment_half(code, at);
		if (!(at & 2) && (word == 0x03e00008 || word == 0x03200008 ||
				  word == 0x0320f809 || word >> 16 == 0x27bd))
			return 0;
		if ((half & 0xff7f) == 0xe820 || (half & 0xff40) == 0x6440 ||
		    (half & 0xfff8) == 0x6538)
			return 1;
	}
	return 0;
}

static uint64_t psample_mips_plt_slot(struct psample_elf *elf,
				      struct psample_cursor *code, uint64_t pc)
{
	uint32_t high = psample_get_instruction(code),
		 load = psample_get_instruction(code);
	uint32_t last;

	(void)elf;
	(void)pc;
	psample_skip(code, 4);
	last = psample_get_instruction(code);
	/* MIPS16: lw v0, 1f; lw v1, (v0); four more; 1: the slot */
	if (high == (code->big_endian ? 0xb2039a60 : 0x9a60b203))
		return last;
	/* lui t7, n; lw t9, n(t7); a jump and its delay slot */
	if (high >> 16 != 0x3c0f || load >> 16 != 0x8df9)
		return 0;
	return (high << 16) + psample_signed_bits(load, 0, 16);
}

static const struct psample_arch *psample_arch_mips(void)
{
	/* perf events put the pc in place of register 0, and omit k0 and k1. */
	__extension__ static const struct psample_arch arch = {
		.machine = PSAMPLE_MIPS,
		.traits = PSAMPLE_HAS_MODE_BIT | PSAMPLE_PC_HAS_MODE |
			  PSAMPLE_CODE_LIKE_DATA,
		.word = 4,
		.sp = PSAMPLE_MIPS_SP,
		.pc = 0,
		.roles = { PSAMPLE_MIPS_RA, 30, 17 },
		.scratch = 0x0300fffe,
		.sampled = 0xf3ffffff,
		.perf_numbers = NULL,
		.signals = { psample_mips_trampolines, psample_mips_offset_of,
			     NULL },
		.decoding = { 4, PSAMPLE_IF(UNWIND, psample_mips_step),
			      PSAMPLE_IF(DECODE, psample_looks_like_mips16),
			      NULL, NULL },
		.methods = { psample_mips_plt_slot, NULL, NULL, NULL }
	};

	return &arch;
}

/* ---- src/lib/arch/riscv.c ---- */
/* 64-bit RISC-V, with the compressed instructions. */

enum {
	PSAMPLE_RISCV_RA = 1,
	PSAMPLE_RISCV_SP,
	PSAMPLE_RISCV_T1 = 6
};

static unsigned psample_riscv_register(uint32_t word, unsigned low)
{
	unsigned reg = psample_bits(word, low, 5);

	return reg ? reg : (unsigned)PSAMPLE_ZERO;
}

/* Immediates are scattered: this moves @count bits from @low to @place. */
static uint32_t psample_field(uint32_t word, unsigned low, unsigned count,
			      unsigned place)
{
	return psample_bits(word, low, count) << place;
}

static void psample_riscv_jump_via(struct psample_step *step, unsigned link,
				   unsigned via)
{
	step->via = (uint8_t)via;
	/* Tail calls go through t1, and PLT stubs link to it. */
	if (link == PSAMPLE_RISCV_RA)
		step->flow = PSAMPLE_CALL;
	else if (via == PSAMPLE_RISCV_RA || via == PSAMPLE_RISCV_T1 ||
		 link == PSAMPLE_RISCV_T1)
		step->flow = PSAMPLE_LEAVE;
	else if (link == PSAMPLE_ZERO)
		step->flow = PSAMPLE_INDIRECT;
	else
		step->flow = PSAMPLE_TRAP;
}

static void psample_riscv_compressed(uint32_t half, uint32_t pc,
				     struct psample_step *step)
{
	unsigned rd = psample_riscv_register(half, 7), links = half >> 12 & 1;
	unsigned rs2 = psample_riscv_register(half, 2);
	unsigned short_rd = 8 + psample_bits(half, 2, 3);
	uint32_t small = (psample_signed_bits(half, 12, 1) << 5) +
			 psample_field(half, 2, 5, 0);

	step->size = 2;
	switch ((half & 3) << 3 | half >> 13) {
	case 000: /* addi4spn */
		psample_step_add(step, short_rd, PSAMPLE_RISCV_SP,
				 psample_field(half, 11, 2, 4) +
					 psample_field(half, 7, 4, 6) +
					 psample_field(half, 6, 1, 2) +
					 psample_field(half, 5, 1, 3));
		if (!half)
			step->flow = PSAMPLE_TRAP;
		break;
	case 002: /* lw */
	case 003: /* ld */
		step->clobbers = 1u << short_rd;
		break;
	case 010: /* addi */
	case 011: /* addiw */
		psample_step_add(step, rd, rd, small);
		if (half == 1)
			step->flow = PSAMPLE_PADDING;
		break;
	case 012: /* li */
		psample_step_add(step, rd, PSAMPLE_ZERO, small);
		break;
	case 013: /* addi16sp, lui */
		if (rd == PSAMPLE_RISCV_SP)
			psample_step_add(step, rd, rd,
					 (psample_signed_bits(half, 12, 1)
					  << 9) + psample_field(half, 6, 1, 4) +
						 psample_field(half, 5, 1, 6) +
						 psample_field(half, 3, 2, 7) +
						 psample_field(half, 2, 1, 5));
		else
			psample_step_add(step, rd, PSAMPLE_ZERO, small << 12);
		break;
	case 014: /* arithmetic */
		step->clobbers = 1u << (8 + psample_bits(half, 7, 3));
		break;
	case 015: /* j */
		psample_step_jump(
			step, PSAMPLE_ALWAYS,
			pc + (psample_signed_bits(half, 12, 1) << 11) +
				psample_field(half, 11, 1, 4) +
				psample_field(half, 9, 2, 8) +
				psample_field(half, 8, 1, 10) +
				psample_field(half, 7, 1, 6) +
				psample_field(half, 6, 1, 7) +
				psample_field(half, 3, 3, 1) +
				psample_field(half, 2, 1, 5));
		break;
	case 016: /* beqz */
	case 017: /* bnez */
		psample_step_jump(step, PSAMPLE_SOMETIMES,
				  pc + (psample_signed_bits(half, 12, 1) << 8) +
					  psample_field(half, 10, 2, 3) +
					  psample_field(half, 5, 2, 6) +
					  psample_field(half, 3, 2, 1) +
					  psample_field(half, 2, 1, 5));
		break;
	case 020: /* slli */
	case 022: /* lwsp */
		psample_step_add(step, rd, PSAMPLE_UNTRACKED, 0);
		break;
	case 023: /* ldsp */
		psample_step_move(step, 0, rd, PSAMPLE_RISCV_SP,
				  psample_field(half, 12, 1, 5) +
					  psample_field(half, 5, 2, 3) +
					  psample_field(half, 2, 3, 6));
		break;
	case 024: /* mv, add; jr, jalr; ebreak */
		if (rs2 != PSAMPLE_ZERO)
			psample_step_combine(
				step, rd, rs2,
				links ? rd : (unsigned)PSAMPLE_ZERO, 0);
		else if (rd != PSAMPLE_ZERO)
			psample_riscv_jump_via(
				step, links ? links : (unsigned)PSAMPLE_ZERO,
				rd);
		else
			step->flow = PSAMPLE_TRAP;
		break;
	case 027: /* sdsp */
		psample_step_move(step, 1, rs2, PSAMPLE_RISCV_SP,
				  psample_field(half, 10, 3, 3) +
					  psample_field(half, 7, 3, 6));
		break;
	default:
		break;
	}
}

static void psample_riscv_step(struct psample_segment *code, uint32_t pc,
			       struct psample_step *step)
{
	uint32_t word = psample_segment_word(code, pc);
	uint32_t immediate = psample_signed_bits(word, 20, 12);
	unsigned rd = psample_riscv_register(word, 7), major = word & 0x7f;
	unsigned rs1 = psample_riscv_register(word, 15);
	unsigned rs2 = psample_riscv_register(word, 20);

	if ((word & 0xe003) == 0x2001 && code->elf->word == 4) { /* c.jal */
		step->size = 2;
		step->flow = PSAMPLE_CALL;
	} else if ((word & 3) != 3) {
		psample_riscv_compressed(word & 0xffff, pc, step);
	} else if (word == 0x13) {
		step->flow = PSAMPLE_PADDING;
	} else if ((word & 0x7077) == 0x13) { /* addi, addiw */
		psample_step_add(step, rd, rs1, immediate);
	} else if ((word & 0xbe00707f) == 0x33) { /* add, sub */
		psample_step_combine(step, rd, rs1, rs2, word >> 30);
	} else if (major == 0x37) { /* lui */
		psample_step_add(step, rd, PSAMPLE_ZERO, word & 0xfffff000);
	} else if ((word & 0x707f) == 0x3003 && rs1 != PSAMPLE_ZERO) { /* ld */
		psample_step_move(step, 0, rd, rs1, immediate);
	} else if ((word & 0x707f) == 0x3023) { /* sd */
		psample_step_move(step, 1, rs2, rs1,
				  (immediate & ~31u) |
					  psample_bits(word, 7, 5));
	} else if (major == 0x63) { /* branches */
		psample_step_jump(
			step, PSAMPLE_SOMETIMES,
			pc + (psample_signed_bits(word, 31, 1) << 12) +
				psample_field(word, 25, 6, 5) +
				psample_field(word, 8, 4, 1) +
				psample_field(word, 7, 1, 11));
	} else if (major == 0x6f) { /* jal */
		psample_step_jump(
			step, PSAMPLE_ALWAYS,
			pc + (psample_signed_bits(word, 31, 1) << 20) +
				psample_field(word, 21, 10, 1) +
				psample_field(word, 20, 1, 11) +
				psample_field(word, 12, 8, 12));
		if (rd == PSAMPLE_RISCV_RA)
			step->flow = PSAMPLE_CALL;
		else
			psample_step_add(step, rd, PSAMPLE_ZERO, pc + 4);
	} else if (major == 0x67) {
		psample_riscv_jump_via(step, rd, rs1);
	} else if (major == 0x03 || (major & 0x53) == 0x13 || major == 0x2f) {
		psample_step_add(step, rd, PSAMPLE_UNTRACKED, 0);
	}
}

static uint64_t psample_riscv_plt_slot(struct psample_elf *elf,
				       struct psample_cursor *code, uint64_t pc)
{
	uint32_t high = psample_get_instruction(code),
		 load = psample_get_instruction(code);

	(void)elf;
	psample_skip(code, 8);
	/* auipc t3, n; lw or ld t3, n(t3); jalr t1, t3; nop */
	if ((high & 0xfff) != 0xe17 || (load & 0xfefff) != 0xe2e03)
		return 0;
	return pc + (uint64_t)(int32_t)(high & 0xfffff000) +
	       (uint64_t)((int32_t)load >> 20);
}

static const struct psample_arch *psample_arch_riscv(void)
{
	static const struct psample_trampoline trampolines[] = {
		{ 304, 8, "\x93\x08\xb0\x08\x73\0\0\0" }, /* rt_sigreturn */
		{ PSAMPLE_THREAD_EXIT, 8, "\x93\x08\xd0\x05\x73\0\0\0" },
		{ 0, 0, "" }
	};
	/* perf events put the pc in place of register 0. */
	__extension__ static const struct psample_arch arch = {
		.machine = PSAMPLE_RISCV,
		.traits = PSAMPLE_RECORD_BELOW_FP | PSAMPLE_EXEC_KEEPS_LINK,
		.word = 8,
		.sp = PSAMPLE_RISCV_SP,
		.pc = 0,
		.roles = { PSAMPLE_RISCV_RA, 8, 8 },
		.scratch = 0xf003fce0,
		.sampled = 0xffffffff,
		.perf_numbers = NULL,
		.signals = { trampolines, NULL, NULL },
		.decoding = { 2, PSAMPLE_IF(UNWIND, psample_riscv_step), NULL,
			      NULL, NULL },
		.methods = { psample_riscv_plt_slot, NULL, NULL, NULL }
	};

	return &arch;
}

/* ---- src/lib/arch/x86/x86.h ---- */
/* Reading x86-64 instructions, for the code without tables: musl, above all. */

enum psample_x86_kind {
	PSAMPLE_X86_OTHER,
	PSAMPLE_X86_PUSH,
	PSAMPLE_X86_PUSH_BP,
	PSAMPLE_X86_POP,
	PSAMPLE_X86_POP_BP,
	PSAMPLE_X86_LEAVE,
	PSAMPLE_X86_ADD_SP,	/* of .operand */
	PSAMPLE_X86_SP_FROM_BP, /* plus .operand */
	PSAMPLE_X86_BP_FROM_SP,
	PSAMPLE_X86_LOSE_SP,
	PSAMPLE_X86_CALL,
	PSAMPLE_X86_BRANCH, /* by .operand, as is a jump */
	PSAMPLE_X86_JUMP,
	PSAMPLE_X86_COMPUTED_JUMP,
	PSAMPLE_X86_RETURN, /* or a tail call through the GOT */
	PSAMPLE_X86_TRAP
};

/* One instruction, as far as it bears on the stack. */
struct psample_x86_step {
	enum psample_x86_kind kind;
	uint32_t operand;
};

/* ---- src/lib/arch/x86/decode.c ---- */
/* The length of any x86-64 instruction, and the meaning of a few. */

enum {
	PSAMPLE_X86_REX_B = 1,
	PSAMPLE_X86_REX_R = 4,
	PSAMPLE_X86_REX_W = 8,
	PSAMPLE_X86_SP = 4,
	PSAMPLE_X86_BP = 5,
	PSAMPLE_X86_RIP = 16,
	PSAMPLE_X86_INDEXED
};

struct psample_x86_fields {
	unsigned opcode; /* with the number of its map above the low byte */
	unsigned rex, narrow;
	unsigned reg, rm, in_memory; /* in memory, .rm is the base */
	uint32_t displacement, immediate;
};

/*
 * What follows each opcode: an immediate of a byte (b), two (w), the operand's
 * size up to four (z) or eight (v), or eight (q); or a ModRM byte, alone (m) or
 * with an immediate (B, Z). Also p for a prefix, and x for what is not in use.
 */
static char psample_x86_form(unsigned opcode)
{
	static const char maps[] = "mmmmbzxxmmmmbzxxmmmmbzxxmmmmbzxx"
				   "mmmmbzpxmmmmbzpxmmmmbzpxmmmmbzpx"
				   "pppppppppppppppp................"
				   "xxxmppppzZbBxxxxbbbbbbbbbbbbbbbb"
				   "BZxBmmmmmmmmmmmm..........x....."
				   "qqqq....bz......bbbbbbbbvvvvvvvv"
				   "BBw.xxBZx.xxxbxxmmmmxxx.mmmmmmmm"
				   "bbbbxxxxzzxbxxxxpxppx.BZ......mm"
				   /* After 0f. */
				   "mmmmx.xxxxxxxmxxmmmmmmmmmmmmmmmm"
				   "xxxxxxxxmmmmmmmmx.x.xxxxxxxxxxxx"
				   "mmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmm"
				   "mmmmmmmmmmmmmmmmBBBBmmm.mmmmmmmm"
				   "zzzzzzzzzzzzzzzzmmmmmmmmmmmmmmmm"
				   "xx.mBmxxxxxmBmmmmmmmmmmmmxBmmmmm"
				   "mmBmBBBm........mmmmmmmmmmmmmmmm"
				   "mmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmx";

	if (opcode < 0x200)
		return maps[opcode];
	return opcode >> 8 == 3 ? 'B' : 'm';
}

static void psample_x86_get_opcode(struct psample_cursor *cur,
				   struct psample_x86_fields *fields)
{
	unsigned byte, map = 0, length = 0;

	while (psample_x86_form(byte = (unsigned)psample_get(cur, 1)) == 'p' &&
	       ++length < 15) {
		fields->narrow |= byte == 0x66;
		fields->rex = byte >> 4 == 4 ? byte : 0;
	}
	if (byte == 0xc4 || byte == 0xc5 || byte == 0x62) { /* VEX, EVEX */
		map = (unsigned)psample_get(cur, 1) & 7;
		map = byte == 0xc5 || !map ? 1 : map;
		psample_skip(cur, byte == 0x62 ? 2 : byte == 0xc4);
		byte = (unsigned)psample_get(cur, 1);
	} else if (byte == 0x0f) {
		byte = (unsigned)psample_get(cur, 1);
		map = byte == 0x38 ? 2 : byte == 0x3a ? 3 : 1;
		if (map > 1)
			byte = (unsigned)psample_get(cur, 1);
	}
	fields->opcode = map << 8 | byte;
}

static void psample_x86_get_modrm(struct psample_cursor *cur,
				  struct psample_x86_fields *fields)
{
	unsigned modrm = (unsigned)psample_get(cur, 1), mode = modrm >> 6;
	unsigned base = modrm & 7, index = PSAMPLE_X86_SP;

	fields->reg = (modrm >> 3 & 7) | (fields->rex & PSAMPLE_X86_REX_R) << 1;
	fields->in_memory = mode != 3;
	if (fields->in_memory && base == PSAMPLE_X86_SP) {
		index = (unsigned)psample_get(cur, 1);
		base = index & 7;
		index = index >> 3 & 7;
	}
	fields->rm = base | (fields->rex & PSAMPLE_X86_REX_B) << 3;
	if (!mode && base == PSAMPLE_X86_BP) {
		fields->rm = PSAMPLE_X86_RIP;
		mode = 2;
	}
	if (index != PSAMPLE_X86_SP)
		fields->rm = PSAMPLE_X86_INDEXED;
	if (mode == 1 || mode == 2)
		fields->displacement =
			(uint32_t)psample_get_signed(cur, mode * mode);
}

static void psample_x86_get_operands(struct psample_cursor *cur,
				     struct psample_x86_fields *fields)
{
	char form = psample_x86_form(fields->opcode);
	unsigned wide = fields->rex & PSAMPLE_X86_REX_W, size = 0;

	if (form == 'm' || form == 'B' || form == 'Z')
		psample_x86_get_modrm(cur, fields);
	if (form == 'x' || form == 'p')
		cur->failed = 1;
	else if ((fields->opcode | 1) == 0xf7 && fields->reg & 6)
		size = 0; /* of its group, only "test" has an immediate */
	else if (form == 'b' || form == 'B')
		size = 1;
	else if (form == 'q' || (form == 'v' && wide))
		size = 8;
	else if (form != '.' && form != 'm')
		size = form == 'w' || (fields->narrow && !wide) ? 2 : 4;
	if (size)
		fields->immediate = (uint32_t)psample_get_signed(cur, size);
}

/* Arithmetic, mov and lea: what they do to sp, and to bp as a frame pointer. */
static void psample_x86_arithmetic(const struct psample_x86_fields *fields,
				   struct psample_x86_step *step)
{
	unsigned opcode = fields->opcode, to = fields->reg, from = fields->rm;
	int copies = opcode == 0x8d ||
		     ((opcode | 2) == 0x8b && !fields->in_memory);
	int immediate = (opcode | 2) == 0x83;

	if (immediate || (!(opcode & 2) && opcode != 0x8d)) {
		to = fields->in_memory ? (unsigned)PSAMPLE_X86_INDEXED : from;
		from = fields->reg;
	}
	step->operand = fields->displacement;
	if (copies && to == PSAMPLE_X86_BP && from == PSAMPLE_X86_SP)
		step->kind = PSAMPLE_X86_BP_FROM_SP;
	if (to != PSAMPLE_X86_SP || (immediate && from == 7)) /* cmp */
		return;
	step->kind = PSAMPLE_X86_LOSE_SP;
	if (immediate && (from == 0 || from == 5)) { /* add, sub */
		step->kind = PSAMPLE_X86_ADD_SP;
		step->operand = from ? -fields->immediate : fields->immediate;
	} else if (copies && from == PSAMPLE_X86_SP) {
		step->kind = PSAMPLE_X86_ADD_SP;
	} else if (copies && from == PSAMPLE_X86_BP) {
		step->kind = PSAMPLE_X86_SP_FROM_BP;
	}
}

/* Passes the instruction at @cur. */
static struct psample_x86_step psample_x86_get_step(struct psample_cursor *cur)
{
	struct psample_x86_step step = { PSAMPLE_X86_OTHER, 0 };
	struct psample_x86_fields fields;
	unsigned op, group;

	memset(&fields, 0, sizeof(fields));
	psample_x86_get_opcode(cur, &fields);
	psample_x86_get_operands(cur, &fields);
	op = fields.opcode;
	group = op == 0xff ? fields.reg : 0;
	step.operand = fields.immediate;
	if (cur->failed)
		step.kind = PSAMPLE_X86_TRAP;
	else if ((op | 8) == 0x5d && !(fields.rex & PSAMPLE_X86_REX_B))
		step.kind = op & 8 ? PSAMPLE_X86_POP_BP : PSAMPLE_X86_PUSH_BP;
	else if (op >> 3 == 0x50 >> 3 || (op | 2) == 0x6a || op == 0x9c ||
		 group == 6)
		step.kind = PSAMPLE_X86_PUSH;
	else if (op >> 3 == 0x58 >> 3 || op == 0x8f || op == 0x9d)
		step.kind = PSAMPLE_X86_POP;
	else if (op == 0xc9)
		step.kind = PSAMPLE_X86_LEAVE;
	else if (op == 0xe8 || group == 2)
		step.kind = PSAMPLE_X86_CALL;
	else if (op >> 4 == 0x7 || op >> 4 == 0x18 || op >> 2 == 0xe0 >> 2)
		step.kind = PSAMPLE_X86_BRANCH;
	else if ((op | 2) == 0xeb)
		step.kind = PSAMPLE_X86_JUMP;
	else if ((op | 1) == 0xc3 ||
		 (group == 4 && fields.rm == PSAMPLE_X86_RIP))
		step.kind = PSAMPLE_X86_RETURN;
	else if (group == 4)
		step.kind = PSAMPLE_X86_COMPUTED_JUMP;
	else if (fields.rex & PSAMPLE_X86_REX_W &&
		 ((op < 0x38 && (op & 5) == 1) || (op | 2) == 0x83 ||
		  (op | 2) == 0x8b || op == 0x8d))
		psample_x86_arithmetic(&fields, &step);
	return step;
}

/* ---- src/lib/arch/x86/search.c ---- */
/*
 * The return address is always on the stack here, so it is enough to follow sp:
 * forward to a return, or else from a prologue to the instruction in question.
 */

enum {
	PSAMPLE_X86_DWARF_BP = 6,
	PSAMPLE_X86_DWARF_SP,
	PSAMPLE_X86_MAX_VISITS = 4096,
	PSAMPLE_X86_MAX_FORKS = 32,
	PSAMPLE_X86_MAX_PROLOGUES = 64,
	PSAMPLE_X86_MAX_FUNCTION_SIZE = 4096,
	PSAMPLE_X86_PROLOGUE_SIZE = 64
};

/* Values are told in terms of the registers where the search began. */
struct psample_x86_path {
	uint64_t at; /* a file offset */
	struct psample_saved sp, bp;
	struct psample_saved pushed_bp, bp_slot;
	struct psample_saved call; /* the highest sp at any call so far */
};

struct psample_x86_search {
	struct psample_cursor cur;
	struct psample_x86_path path, forks[PSAMPLE_X86_MAX_FORKS];
	unsigned nr_forks, visits, calls;
	uint8_t seen[1024]; /* a bit for each byte, modulo 8 KiB */
};

static void psample_x86_add(struct psample_saved *value, uint32_t addend)
{
	value->offset = (int32_t)((uint32_t)value->offset + addend);
}

static int psample_x86_comparable(const struct psample_saved *a,
				  const struct psample_saved *b)
{
	return a->where == PSAMPLE_IN_REGISTER &&
	       b->where == PSAMPLE_IN_REGISTER && a->reg == b->reg;
}

static void psample_x86_pop_bp(struct psample_x86_path *path)
{
	path->bp = path->sp;
	if (psample_x86_comparable(&path->sp, &path->bp_slot) &&
	    path->sp.offset == path->bp_slot.offset)
		path->bp = path->pushed_bp;
	else if (path->sp.where == PSAMPLE_IN_REGISTER)
		path->bp.where = PSAMPLE_AT_REGISTER;
	psample_x86_add(&path->sp, 8);
}

/* Other writes to bp can go unnoticed: they lie between a push and a pop. */
static void psample_x86_apply(struct psample_x86_path *path,
			      struct psample_x86_step step)
{
	switch (step.kind) {
	case PSAMPLE_X86_PUSH:
	case PSAMPLE_X86_PUSH_BP:
		psample_x86_add(&path->sp, (uint32_t)-8);
		if (step.kind == PSAMPLE_X86_PUSH_BP && !path->bp_slot.where) {
			path->bp_slot = path->sp;
			path->pushed_bp = path->bp;
		}
		break;
	case PSAMPLE_X86_POP:
		psample_x86_add(&path->sp, 8);
		break;
	case PSAMPLE_X86_LEAVE:
		path->sp = path->bp;
		/* fall through */
	case PSAMPLE_X86_POP_BP:
		psample_x86_pop_bp(path);
		break;
	case PSAMPLE_X86_SP_FROM_BP:
		path->sp = path->bp;
		/* fall through */
	case PSAMPLE_X86_ADD_SP:
		psample_x86_add(&path->sp, step.operand);
		break;
	case PSAMPLE_X86_BP_FROM_SP:
		path->bp = path->sp;
		psample_x86_add(&path->bp, step.operand);
		break;
	case PSAMPLE_X86_LOSE_SP:
		path->sp.where = PSAMPLE_LOST;
		break;
	case PSAMPLE_X86_CALL:
		if (!psample_x86_comparable(&path->sp, &path->call) ||
		    path->sp.offset > path->call.offset)
			path->call = path->sp;
		break;
	default:
		break;
	}
}

static void psample_x86_begin(struct psample_x86_search *search, uint64_t at)
{
	struct psample_x86_path *path = search->forks;

	memset(search->seen, 0, sizeof(search->seen));
	memset(path, 0, sizeof(*path));
	path->at = at;
	path->sp.where = path->bp.where = PSAMPLE_IN_REGISTER;
	path->sp.reg = PSAMPLE_X86_DWARF_SP;
	path->bp.reg = PSAMPLE_X86_DWARF_BP;
	search->nr_forks = 1;
	search->visits = 0;
}

/* Follows the next path to its end: the kind of its last step, or @goal. */
static unsigned psample_x86_follow(struct psample_x86_search *search,
				   uint64_t goal)
{
	struct psample_x86_path *path = &search->path;

	*path = search->forks[--search->nr_forks];
	while (path->at != goal && search->visits++ < PSAMPLE_X86_MAX_VISITS) {
		uint8_t *seen =
			&search->seen[path->at / 8 % sizeof(search->seen)];
		struct psample_x86_step step;
		uint64_t target;

		if (*seen >> path->at % 8 & 1)
			break;
		*seen |= (uint8_t)(1 << path->at % 8);
		search->cur.at = path->at;
		search->cur.failed = 0;
		step = psample_x86_get_step(&search->cur);
		path->at = search->cur.at;
		target = path->at + (uint64_t)(int32_t)step.operand;
		psample_x86_apply(path, step);
		search->calls += step.kind == PSAMPLE_X86_CALL;
		if (step.kind > PSAMPLE_X86_JUMP)
			return step.kind;
		/* Past its frame record, V8's code pops any number of words. */
		if (!goal && path->bp.where == PSAMPLE_AT_REGISTER &&
		    path->bp.reg == PSAMPLE_X86_DWARF_BP && !path->bp.offset)
			return PSAMPLE_X86_RETURN;
		if (step.kind == PSAMPLE_X86_JUMP)
			path->at = target;
		if (step.kind == PSAMPLE_X86_BRANCH &&
		    search->nr_forks < PSAMPLE_X86_MAX_FORKS) {
			search->forks[search->nr_forks] = *path;
			search->forks[search->nr_forks++].at = target;
		}
	}
	return path->at == goal ? PSAMPLE_X86_OTHER : PSAMPLE_X86_TRAP;
}

/* Whether the path, which has ended in @kind, leaves a function. */
static int psample_x86_returns(const struct psample_x86_path *path,
			       unsigned kind)
{
	const struct psample_saved *sp = &path->sp;

	if (sp->where != PSAMPLE_IN_REGISTER ||
	    (sp->reg == PSAMPLE_X86_DWARF_SP && sp->offset < 0))
		return 0;
	/* After an epilogue, a computed jump is no switch but a tail call. */
	return kind == PSAMPLE_X86_RETURN ||
	       (kind == PSAMPLE_X86_COMPUTED_JUMP && sp->offset > 0);
}

/* Returns whether @rule is certain. If it has an .offset, it may be true. */
static int psample_x86_look_ahead(struct psample_x86_search *search,
				  uint64_t at, int returned,
				  struct psample_rule *rule)
{
	struct psample_x86_path *path = &search->path;

	psample_x86_begin(search, at);
	if (returned)
		search->forks->call = search->forks->sp;
	search->calls = (unsigned)returned;
	while (search->nr_forks) {
		if (!psample_x86_returns(path, psample_x86_follow(search, 0)))
			continue;
		rule->base = path->sp.reg;
		rule->offset = (int32_t)((uint32_t)path->sp.offset + 8);
		rule->saved[PSAMPLE_FRAME] = path->bp;
		if (path->bp.where == PSAMPLE_IN_REGISTER &&
		    path->bp.reg != PSAMPLE_X86_DWARF_BP)
			rule->saved[PSAMPLE_FRAME].where = PSAMPLE_LOST;
		/*
		 * A call with no frame around it is rare. More often it never
		 * returns, and the path has run on into the next function.
		 */
		if (!psample_x86_comparable(&path->sp, &path->call) ||
		    path->sp.offset > path->call.offset)
			return 1;
	}
	return 0;
}

/*
 * Takes the frame that the code from @prologue to @at builds, if it is larger.
 */
static int psample_x86_try_prologue(struct psample_x86_search *search,
				    uint64_t prologue, uint64_t at,
				    struct psample_rule *rule)
{
	const struct psample_x86_path *path = &search->path;
	const struct psample_saved *base = &path->sp;
	struct psample_saved *bp = &rule->saved[PSAMPLE_FRAME];
	uint32_t size;

	psample_x86_begin(search, prologue);
	while (psample_x86_follow(search, at) != PSAMPLE_X86_OTHER)
		if (!search->nr_forks)
			return 0;
	/* Calls are made with sp a multiple of 16: half a prologue may show. */
	if (path->call.where && (8 - (uint32_t)path->call.offset) % 16)
		return 0;
	if (!base->where)
		base = &path->bp;
	size = 8 - (uint32_t)base->offset;
	if (base->where != PSAMPLE_IN_REGISTER ||
	    base->reg != PSAMPLE_X86_DWARF_SP || (int32_t)size <= rule->offset)
		return 0;
	rule->base = base == &path->sp ? PSAMPLE_X86_DWARF_SP :
					 PSAMPLE_X86_DWARF_BP;
	rule->offset = (int32_t)size;
	*bp = path->bp;
	if (path->bp_slot.where) {
		bp->where = PSAMPLE_AT_CFA;
		bp->offset = (int32_t)((uint32_t)path->bp_slot.offset - 8);
	} else if (bp->reg != PSAMPLE_X86_DWARF_BP) {
		bp->where = PSAMPLE_LOST;
	}
	return 1;
}

/*
 * Decoding from anywhere soon falls into step with the instructions. Of the
 * pushes before @at, the first in the prologue makes the largest frame.
 */
static int psample_x86_look_back(struct psample_x86_search *search, uint64_t at,
				 struct psample_rule *rule)
{
	uint32_t starts[PSAMPLE_X86_MAX_PROLOGUES], count = 0, tries;
	uint64_t limit =
		PSAMPLE_MIN(at, (unsigned)PSAMPLE_X86_MAX_FUNCTION_SIZE);
	struct psample_cursor *cur = &search->cur;

	for (cur->at = at - limit; cur->at < at;) {
		uint32_t back = (uint32_t)(at - cur->at);
		struct psample_x86_step step;

		cur->failed = 0;
		step = psample_x86_get_step(cur);
		if (step.kind == PSAMPLE_X86_PUSH ||
		    step.kind == PSAMPLE_X86_PUSH_BP ||
		    (step.kind == PSAMPLE_X86_ADD_SP && step.operand >> 31))
			starts[count++ % PSAMPLE_X86_MAX_PROLOGUES] = back;
		if (cur->failed)
			cur->at = at - back + 1;
	}
	rule->offset = 0;
	for (tries = PSAMPLE_MIN(count, (unsigned)PSAMPLE_X86_MAX_PROLOGUES);
	     tries--;) {
		uint32_t back = starts[--count % PSAMPLE_X86_MAX_PROLOGUES];

		if (back <= limit &&
		    psample_x86_try_prologue(search, at - back, at, rule))
			limit = back + PSAMPLE_X86_PROLOGUE_SIZE;
	}
	return rule->offset != 0;
}

/* The rule at @address, which is a return address if @returned. */
static int psample_x86_rule(struct psample_elf *elf, uint64_t address, int returned,
			    struct psample_rule *rule)
{
	struct psample_x86_search search;
	struct psample_rule built;
	uint64_t at;

	search.cur = psample_elf_at(elf, address - (unsigned)returned);
	if (search.cur.failed)
		return 0;
	at = search.cur.at + (unsigned)returned;
	psample_leaf_rule(psample_arch_x86_64(), rule);
	rule->offset = 0;
	rule->saved[PSAMPLE_FRAME2].where = PSAMPLE_LOST;
	built = *rule;
	if (psample_x86_look_ahead(&search, at, returned, rule))
		return 1;
	/* With neither frame nor calls, it loops for ever or jumps onwards. */
	if (!search.calls)
		rule->offset = 8;
	if (psample_x86_look_back(&search, at, &built))
		*rule = built;
	return rule->offset != 0;
}

/* ---- src/lib/arch/x86/x86.c ---- */
enum {
	PSAMPLE_DT_PLTGOT = 3
};

/* The length of the x86 instruction "call *operand" at @code, or 0. */
static unsigned psample_x86_indirect_call(const uint8_t *code)
{
	unsigned mode = code[1] >> 6, base = code[1] & 7, length = 2;

	if (code[0] != 0xff || (code[1] >> 3 & 7) != 2)
		return 0;
	if (mode == 3)
		return length;
	if (base == 4) {
		base = code[2] & 7;
		length++;
	}
	return length + (mode == 1 ? 1 : mode == 2 || base == 5 ? 4 : 0);
}

static int psample_follows_x86_call(struct psample_elf *elf, uint64_t address)
{
	struct psample_cursor cur = psample_elf_at(elf, address - 1);
	unsigned size = (unsigned)PSAMPLE_MIN(cur.at + 1, 7u), i;
	uint8_t bytes[8] = { 0 };

	cur.at -= size - 1;
	psample_get_bytes(&cur, bytes + 7 - size, size);
	for (i = 2; i <= 7; i++)
		if (psample_x86_indirect_call(bytes + 7 - i) == i)
			return 1;
	return bytes[2] == 0xe8;
}

static uint64_t psample_x86_plt_slot(struct psample_elf *elf,
				     struct psample_cursor *code, uint64_t pc)
{
	uint64_t start = code->at, slot, opcode, mode;
	int wide = (psample_get_instruction(code) | 0x01000000) == 0xfb1e0ff3;

	if (!wide) /* no endbr */
		code->at = start;
	opcode = psample_get(code, 1);
	if (opcode == 0x41 && psample_get(code, 1) == 0xbb) { /* mov $n,%r11d */
		psample_skip(code, 4);
		opcode = psample_get(code, 1);
	}
	if (opcode == 0xf2) /* bnd */
		opcode = psample_get(code, 1);
	mode = psample_get(code, 1);
	slot = (uint64_t)psample_get_signed(code, 4);
	if (opcode != 0xff || (mode != 0x25 && mode != 0xa3) || pc % 8)
		return 0;
	if (mode == 0xa3) /* jmp *n(%ebx) */
		slot += psample_elf_dynamic(elf, PSAMPLE_DT_PLTGOT);
	else if (elf->machine == PSAMPLE_X86_64) /* jmp *n(%rip) */
		slot += pc + code->at - start;
	opcode = psample_get(code, 1);
	code->at =
		start + (wide || (opcode != 0x66 && opcode != 0x90) ? 16 : 8);
	return slot;
}

static unsigned psample_i386_offset_of(unsigned reg, unsigned word,
				       int big_endian)
{
	static const uint8_t slots[] = { 11, 10, 9, 8, 7, 6, 5, 4, 14 };

	(void)big_endian;
	return slots[reg] * word;
}

static const struct psample_arch *psample_arch_i386(void)
{
	static const uint8_t perf_numbers[] = { 0, 2, 3, 1, 7, 6, 4, 5, 8 };
	static const struct psample_trampoline trampolines[] = {
		{ 0, 7, "\xb8\x77\0\0\0\xcd\x80" },	/* after the pop */
		{ 4, 8, "\x58\xb8\x77\0\0\0\xcd\x80" }, /* sigreturn */
		{ 160, 7, "\xb8\xad\0\0\0\xcd\x80" },	/* rt_sigreturn */
		{ PSAMPLE_PC_THUNK, 4, "\x8b\x1c\x24\xc3" },
		{ PSAMPLE_THREAD_EXIT, 5, "\x31\xc0\x40\xcd\x80" },
		{ 0, 0, "" }
	};
	__extension__ static const struct psample_arch arch = {
		.machine = PSAMPLE_X86,
		.traits = PSAMPLE_CALL_PUSHES | PSAMPLE_RECORD_AT_FP,
		.word = 4,
		.sp = 4,
		.pc = 8,
		.roles = { 8, 5, 3 },
		.scratch = 0,
		.sampled = 0x1ff,
		.perf_numbers = perf_numbers,
		.signals = { trampolines, psample_i386_offset_of, NULL },
		.decoding = { 1, NULL, NULL, NULL, NULL },
		.methods = { psample_x86_plt_slot, NULL, NULL,
			     PSAMPLE_IF(UNWIND, psample_follows_x86_call) }
	};

	return &arch;
}

static unsigned psample_x86_64_offset_of(unsigned reg, unsigned word,
					 int big_endian)
{
	static const uint8_t slots[] = { 13, 12, 14, 11, 9, 8, 10, 15, 0,
					 1,  2,	 3,  4,	 5, 6, 7,  16 };

	(void)big_endian;
	return slots[reg] * word;
}

static const struct psample_arch *psample_arch_x86_64(void)
{
	static const uint8_t perf_numbers[] = { 0,  3,	2,  1,	4,  5,
						6,  7,	16, 17, 18, 19,
						20, 21, 22, 23, 8 };
	static const struct psample_trampoline trampolines[] = {
		{ 40, 9, "\x48\xc7\xc0\x0f\0\0\0\x0f\x05" }, /* rt_sigreturn */
		{ 40, 7, "\xb8\x0f\0\0\0\x0f\x05" },
		{ PSAMPLE_THREAD_EXIT, 4, "\xb0\x3c\x0f\x05" },
		{ 0, 0, "" }
	};
	__extension__ static const struct psample_arch arch = {
		.machine = PSAMPLE_X86_64,
		.traits = PSAMPLE_CALL_PUSHES | PSAMPLE_RECORD_AT_FP,
		.word = 8,
		.sp = 7,
		.pc = 16,
		.roles = { 16, 6, 3 },
		.scratch = 0,
		.sampled = 0xff01ff,
		.perf_numbers = perf_numbers,
		.signals = { trampolines, psample_x86_64_offset_of, NULL },
		.decoding = { 1, NULL, NULL, NULL, NULL },
		.methods = { psample_x86_plt_slot, NULL,
			     PSAMPLE_IF(DECODE, psample_x86_rule),
			     PSAMPLE_IF(UNWIND, psample_follows_x86_call) }
	};

	return &arch;
}

/* ---- src/lib/unwind/walk.h ---- */
/* The walk of a user stack, from registers and a copy of its top. */

/* Where a run-time address lies. */
struct psample_place {
	struct psample_module
		*module;	 /* opaque to the walk; NULL if unmapped */
	struct psample_elf *elf; /* NULL if there is none to be read */
	const char *path;	 /* also "[vdso]", "[sigpage]", "[anon]" */
	uint64_t pc;		 /* at run time */
	uint64_t address;	 /* in the module */
};

/* A task's executable mappings. */
struct psample_locator {
	/* Fills in all of @place, and returns whether @pc is in one. */
	int (*locate)(void *context, uint64_t pc, struct psample_place *place);
	void *context;
};

enum {
	PSAMPLE_MAX_REGS = 33
};

/* A thread at one instant. */
struct psample_snapshot {
	uint16_t machine; /* an enum psample_machine: the task's own */
	uint8_t word, big_endian;
	uint64_t known;			 /* a bit for each of .regs */
	uint64_t regs[PSAMPLE_MAX_REGS]; /* numbered as perf events do */
	const uint8_t *stack;		 /* from the stack pointer up */
	uint32_t stack_size;
	int cut; /* the copy took all its room, so the stack may go on */
};

/*
 * Frames, innermost first. A caller's place is its return address minus one,
 * after the Thumb or MIPS16 bit was cleared.
 */
struct psample_trace {
	struct psample_place *places;
	unsigned depth, capacity;
};

struct psample_unwinder;

static void psample_unwinder_free(struct psample_unwinder *unwinder,
				  struct psample_memory *memory);

/* The start of the function around @address, with no symbols; or 0. */
static uint64_t psample_function_start(struct psample_unwinder *unwinder,
				       struct psample_elf *elf, uint64_t address);

/* ---- src/lib/unwind/snapshot.c ---- */
/* From what the kernel tells of a thread to a snapshot. */

enum {
	PSAMPLE_SAMPLE_REGS_ABI_32 = 1
};

/* The machine of this family that has words of that size, if it is carried. */
static const struct psample_arch *psample_family_member(unsigned word)
{
	if (word == sizeof(long))
		return psample_arch_of(PSAMPLE_NATIVE);
	return PSAMPLE_COMPAT != PSAMPLE_NATIVE ?
		       psample_arch_of(PSAMPLE_COMPAT) :
		       NULL;
}

/* perf_event_attr.sample_regs_user, for a kernel that uname() calls @machine.
 */
static uint64_t psample_sample_regs_user(const char *machine)
{
	const struct psample_arch *arch = psample_arch_of(PSAMPLE_NATIVE);

	/* A 64-bit ARM kernel numbers a 32-bit task's registers as its own. */
	if (PSAMPLE_CARRIES(PSAMPLE_ARM) &&
	    (!strncmp(machine, "aarch64", 7) || !strncmp(machine, "armv8", 5)))
		return (UINT64_C(1) << PSAMPLE_MAX_REGS) - 1;
	return arch ? arch->sampled : 0;
}

/* Fills in all but the stack, from a sample's PERF_SAMPLE_REGS_USER. */
static void psample_snapshot_from_perf(struct psample_snapshot *snapshot, uint64_t abi,
				       uint64_t mask, const uint64_t *regs)
{
	const struct psample_arch *arch;
	unsigned reg;

	snapshot->word = abi == PSAMPLE_SAMPLE_REGS_ABI_32 ? 4 : 8;
	arch = psample_family_member(snapshot->word);
	snapshot->machine = arch ? arch->machine : 0;
	snapshot->big_endian = PSAMPLE_BIG_ENDIAN;
	snapshot->known = mask;
	for (reg = 0; mask; reg++, mask >>= 1)
		if (mask & 1)
			snapshot->regs[reg] = *regs++;
	/* Before Linux 5.8, that kernel gives the pc only in its own place. */
	if (arch && reg == PSAMPLE_MAX_REGS)
		snapshot->regs[arch->pc] = snapshot->regs[reg - 1];
}

/* Makes these two its only registers. Returns whether .machine is carried. */
static int psample_snapshot_set_sp_pc(struct psample_snapshot *snapshot, uint64_t sp,
				      uint64_t pc)
{
	const struct psample_arch *arch = psample_arch_of(snapshot->machine);
	unsigned sp_number, pc_number;

	if (!arch)
		return 0;
	sp_number = psample_perf_number(arch, arch->sp);
	pc_number = psample_perf_number(arch, arch->pc);
	snapshot->regs[sp_number] = sp;
	snapshot->regs[pc_number] = pc;
	snapshot->known = UINT64_C(1) << sp_number | UINT64_C(1) << pc_number;
	return 1;
}

static uint64_t
psample_snapshot_pointer(const struct psample_snapshot *snapshot, int is_pc)
{
	const struct psample_arch *arch = psample_arch_of(snapshot->machine);
	uint64_t value;

	if (!arch)
		return 0;
	value = snapshot->regs[psample_perf_number(arch, is_pc ? arch->pc :
								 arch->sp)];
	return snapshot->word == 8 ? value : (uint32_t)value;
}

/* Both give 0 for a machine that this build does not carry. */
static uint64_t psample_snapshot_pc(const struct psample_snapshot *snapshot)
{
	return psample_snapshot_pointer(snapshot, 1);
}

static uint64_t psample_snapshot_sp(const struct psample_snapshot *snapshot)
{
	return psample_snapshot_pointer(snapshot, 0);
}

/*
 * The name of the page at @pc if every process has it and no record tells of
 * it, with the *@offset in it; or NULL.
 */
static const char *psample_fixed_page(uint64_t pc, uint64_t *offset)
{
	if (!PSAMPLE_CARRIES(PSAMPLE_ARM) || pc >> 12 != 0xffff0)
		return NULL;
	*offset = pc & 0xfff;
	return "[vectors]";
}

/* ---- src/lib/unwind/path.h ---- */
/*
 * Following every path from an instruction, with registers as symbols: each
 * value is told in terms of the registers and memory where the search began.
 */

enum {
	PSAMPLE_MAX_VISITS = 16384, /* instructions in one search */
	PSAMPLE_MAX_FORKS = 64,	    /* paths that wait their turn */
	PSAMPLE_MAX_SLOTS = 6
};

/*
 * A value is a struct psample_saved: unknown, a register plus an offset (with
 * PSAMPLE_ZERO, a constant), or the word in memory at that sum.
 */
struct psample_slot {
	struct psample_saved place, value;
};

struct psample_path {
	uint32_t pc;
	uint16_t calls;
	uint8_t it, holds; /* Thumb's IT state, and a condition known to hold */
	uint8_t nr_slots;
	uint8_t stored; /* a bit for each role whose first value was saved */
	struct psample_slot slots[PSAMPLE_MAX_SLOTS];
	struct psample_saved regs[PSAMPLE_NR_TRACKED];
};

enum psample_path_event {
	PSAMPLE_EXHAUSTED, /* there are no more paths, or no more time */
	PSAMPLE_AT_GOAL,
	PSAMPLE_AT_CALL,       /* which is yet to be made */
	PSAMPLE_AT_ALLOCATION, /* of stack; likewise */
	PSAMPLE_AT_SWITCH,     /* known to be one */
	PSAMPLE_AT_JUMP	       /* to .destination, which ends the path */
};

struct psample_paths {
	struct psample_segment code;
	const struct psample_arch *arch;
	uint32_t goal, visits;
	unsigned nr_forks;
	uint8_t alive;	 /* .path goes on */
	uint8_t dropped; /* some path was not followed, for want of room */
	uint8_t dynamic; /* sp moved by an amount that is not constant */
	enum psample_path_event event;
	struct psample_saved destination;
	struct psample_step step;
	struct psample_path path, forks[PSAMPLE_MAX_FORKS];
	uint8_t seen[4096]; /* a bit for each halfword, modulo 64 KiB */
};

/* Marks the literals that @step loads, so that no path runs into them. */
static void psample_paths_literals(struct psample_paths *search,
				   const struct psample_step *step);

/* Whether @value is what @reg held at the start. */
static inline int psample_is_initial(const struct psample_saved *value,
				     unsigned reg)
{
	return value->where == PSAMPLE_IN_REGISTER && value->reg == reg &&
	       !value->offset;
}

static inline int psample_is_constant(const struct psample_saved *value)
{
	return value->where == PSAMPLE_IN_REGISTER &&
	       value->reg == PSAMPLE_ZERO;
}

/* Whether @step takes a constant amount of stack. */
static inline int psample_allocates(const struct psample_arch *arch,
				    const struct psample_step *step)
{
	return step->to == arch->sp && step->from == arch->sp &&
	       (int32_t)step->addend < 0;
}

/* ---- src/lib/unwind/decode.h ---- */
/*
 * Unwinding by reading the instructions. Addresses are the module's virtual
 * ones; in a return address, bit 0 marks Thumb or MIPS16e code.
 */

/* Scratch space; all zero at first. */
struct psample_decoder {
	struct psample_paths search;
	/* The entries last found, which every frame of a function asks for. */
	struct {
		uint32_t file, pc, entry;
	} entries[256];
};

/* ---- src/lib/unwind/fde.h ---- */
/* DWARF's call frame information, in .eh_frame or .debug_frame. */

/* A frame description entry, with what its common entry (CIE) adds. */
struct psample_fde {
	psample_word start, size;
	struct psample_cursor common, own; /* their instructions */
	uint32_t code_align, return_column;
	int32_t data_align;
};

enum {
	PSAMPLE_NR_STRIPES = 256,
	PSAMPLE_NR_FDE_INDEXES = 8
};

/*
 * Stands in for a missing .eh_frame_hdr, in a fixed size: the code is cut into
 * stripes, each of which knows the stretch of the table that describes it.
 */
struct psample_fde_index {
	uint32_t file, is_debug, last_used;
	struct {
		uint32_t from, to;
	} stripes[PSAMPLE_NR_STRIPES];
};

/* All zero: empty. */
struct psample_fde_indexes {
	struct psample_fde_index of[PSAMPLE_NR_FDE_INDEXES];
	uint32_t clock;
};

/* ---- src/lib/unwind/sites.h ---- */
/*
 * What is known of each address in code: found by the best method, and cached.
 */

enum psample_finding {
	PSAMPLE_SITE_RULE,    /* .rule holds */
	PSAMPLE_SITE_UNKNOWN, /* no method knows this code */
	PSAMPLE_SITE_NO_CALL, /* not a return address after all */
	PSAMPLE_SITE_PLANTED  /* nor this, but the start of a function */
};

struct psample_site {
	psample_word address;
	uint32_t file;
	uint8_t returned, finding;
	uint8_t near_entry; /* so if there is no way out, there is no caller */
	struct psample_rule rule;
};

struct psample_unwinder {
	struct psample_site *sites; /* in pairs, the newer first */
	uint32_t nr_pairs;
	struct psample_fde_indexes *indexes;
	struct psample_decoder *decoder;
};

/* ---- src/lib/unwind/trampoline.c ---- */
/*
 * The code that signal handlers and threads return to. Tables seldom describe
 * it, so it is known by its instructions: load a system call's number, and
 * call.
 */

enum {
	PSAMPLE_TRAMPOLINE_REACH = 16 /* bytes to either side of an address */
};

static int psample_trampoline_matches(const struct psample_trampoline *known,
				      const char *code, unsigned swap)
{
	unsigned i = 0;

	while (i < known->size && code[i] == known->code[i ^ swap])
		i++;
	return i == known->size;
}

/*
 * Whether @address is in a trampoline. If so, @rule is a signal frame's, or
 * that of a thread's outermost frame.
 */
static int psample_trampoline_rule(struct psample_elf *elf, psample_word address,
				   int returned, struct psample_rule *rule)
{
	const struct psample_arch *arch = psample_arch_of(elf->machine);
	const struct psample_trampoline *known = arch->signals.trampolines;
	char code[2 * PSAMPLE_TRAMPOLINE_REACH] = { 0 };
	char *here = code + PSAMPLE_TRAMPOLINE_REACH;
	struct psample_cursor cur = psample_elf_at(elf, address);
	size_t before =
		(size_t)PSAMPLE_MIN(cur.at, (unsigned)PSAMPLE_TRAMPOLINE_REACH);
	size_t after = (size_t)PSAMPLE_MIN(cur.end - cur.at,
					   (unsigned)PSAMPLE_TRAMPOLINE_REACH);
	struct psample_segment segment;
	unsigned swap;

	if (!psample_segment_open(&segment, elf, address))
		return 0;
	swap = segment.big_endian ? 3 : 0;
	cur.at -= before;
	psample_get_bytes(&cur, here - before, before + after);
	for (; known->size; known++) {
		int exits = known->context == PSAMPLE_THREAD_EXIT;
		/* During the system call, the pc is already past it. */
		const char *at = here - (returned ? 0 : known->size);
		/* A thread's result may be moved into place first. */
		const char *last = exits ? here + 8 : here;

		while (at <= last &&
		       !psample_trampoline_matches(known, at, swap))
			at++;
		if (at > last || (exits && !returned))
			continue;
		rule->flags = exits ? PSAMPLE_RULE_OUTERMOST :
				      PSAMPLE_RULE_SIGNAL;
		rule->offset = known->context;
		if (known->context == PSAMPLE_PC_THUNK)
			psample_leaf_rule(arch, rule);
		return 1;
	}
	return 0;
}

/* ---- src/lib/unwind/fde.c ---- */
/* How pointers are encoded: a format in the low half, a base in the high. */
enum {
	PSAMPLE_PE_LEB = 0x01,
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
	uint64_t cie;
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
	if (size > 4)
		cur->failed = 1;
	if (size == PSAMPLE_PE_LEB || size > 4)
		return base + (encoding & PSAMPLE_PE_SIGNED ?
				       (psample_word)psample_get_sleb(cur) :
				       (psample_word)psample_get_uleb(cur));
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

static int psample_read_cie(struct psample_frame_table *table, uint64_t offset,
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
	table->cie = cur->failed ? UINT64_MAX : offset;
	return !cur->failed;
}

/* Passes one entry. Returns whether it was a sound FDE. */
static int psample_read_fde(struct psample_frame_table *table,
			    struct psample_cursor *cur, struct psample_fde *fde)
{
	struct psample_cursor *own = &fde->own;
	uint32_t link;
	uint64_t cie;

	*own = psample_get_entry(cur);
	link = (uint32_t)psample_get(own, 4);
	if (own->failed || link == (table->is_debug ? UINT32_MAX : 0))
		return 0;
	cie = table->is_debug ? table->all.at + link : own->at - 4 - link;
	if ((cie != table->cie || cie == UINT64_MAX) &&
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
	table->cie = UINT64_MAX;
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

static void psample_build_fde_index(struct psample_fde_index *index,
				    struct psample_frame_table *table,
				    const struct psample_span *text,
				    struct psample_fde *fde)
{
	struct psample_cursor cur = table->all;

	memset(index, 0, sizeof(*index));
	index->file = table->elf->file.id;
	index->is_debug = table->is_debug;
	while (psample_more(&cur)) {
		uint32_t from = (uint32_t)(cur.at - table->all.at);
		unsigned i, last;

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
			psample_build_fde_index(index, table, text, fde);
		}
		if (index->file == table->elf->file.id &&
		    index->is_debug == table->is_debug)
			break;
		if (index->last_used < oldest->last_used)
			oldest = index;
	}
	index->last_used = ++indexes->clock;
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
	uint64_t pairs;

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
		cur.at = pairs + (uint64_t)(low + count / 2) * 8;
		if (header + (psample_word)psample_get_signed(&cur, 4) <=
		    address)
			low += count / 2;
	}
	cur.at = pairs + (uint64_t)low * 8 + 4;
	frames = table->all;
	frames.at = header + (psample_word)psample_get_signed(&cur, 4) -
		    table->bias;
	return psample_read_fde(table, &frames, fde) &&
	       address - fde->start < fde->size;
}

/* Finds the entry that describes @address; returns whether there is one. */
static int psample_find_fde(struct psample_fde_indexes *indexes,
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

/* ---- src/lib/unwind/cfi.c ---- */
enum {
	PSAMPLE_CFA_NOP = 0x00,
	PSAMPLE_CFA_ADVANCE_1 = 0x02,
	PSAMPLE_CFA_ADVANCE_2,
	PSAMPLE_CFA_ADVANCE_4,
	PSAMPLE_CFA_OFFSET_EXTENDED,
	PSAMPLE_CFA_RESTORE_EXTENDED,
	PSAMPLE_CFA_UNDEFINED,
	PSAMPLE_CFA_SAME_VALUE,
	PSAMPLE_CFA_REGISTER,
	PSAMPLE_CFA_REMEMBER_STATE,
	PSAMPLE_CFA_RESTORE_STATE,
	PSAMPLE_CFA_DEF,
	PSAMPLE_CFA_DEF_REGISTER,
	PSAMPLE_CFA_DEF_OFFSET,
	PSAMPLE_CFA_DEF_EXPRESSION,
	PSAMPLE_CFA_EXPRESSION,
	PSAMPLE_CFA_OFFSET_SIGNED,
	PSAMPLE_CFA_DEF_SIGNED,
	PSAMPLE_CFA_DEF_OFFSET_SIGNED,
	PSAMPLE_CFA_VALUE_OFFSET,
	PSAMPLE_CFA_VALUE_OFFSET_SIGNED,
	PSAMPLE_CFA_VALUE_EXPRESSION,
	PSAMPLE_CFA_NEGATE_RA_STATE = 0x2d,
	PSAMPLE_CFA_ARGS_SIZE,
	/* These hold an operand in their low six bits. */
	PSAMPLE_CFA_ADVANCE = 0x40,
	PSAMPLE_CFA_OFFSET = 0x80,
	PSAMPLE_CFA_RESTORE = 0xc0
};

enum {
	PSAMPLE_DW_DEREF = 0x06,
	PSAMPLE_DW_AND = 0x1a,
	PSAMPLE_DW_PLUS = 0x22,
	PSAMPLE_DW_PLUS_CONSTANT,
	PSAMPLE_DW_SHIFT_LEFT,
	PSAMPLE_DW_AT_LEAST = 0x2a,
	PSAMPLE_DW_LITERAL = 0x30,
	PSAMPLE_DW_REGISTER = 0x70
};

enum {
	PSAMPLE_BAD_REGISTER = 255,
	PSAMPLE_MAX_REMEMBERED = 4,
	PSAMPLE_MAX_OPERANDS = 4
};

struct psample_cfi {
	const struct psample_arch *arch;
	const struct psample_fde *fde;
	psample_word location, target;
	struct psample_rule rule, initial, remembered[PSAMPLE_MAX_REMEMBERED];
	unsigned nr_remembered;
};

static uint32_t psample_get_operand(struct psample_cursor *cur)
{
	return (uint32_t)psample_get_uleb(cur);
}

static uint8_t psample_get_column(struct psample_cursor *cur)
{
	uint32_t column = psample_get_operand(cur);

	return (uint8_t)PSAMPLE_MIN(column, (unsigned)PSAMPLE_BAD_REGISTER);
}

static int32_t psample_get_factored(const struct psample_cfi *cfi,
				    struct psample_cursor *cur, int is_signed)
{
	uint32_t factor = is_signed ? (uint32_t)psample_get_sleb(cur) :
				      psample_get_operand(cur);

	return (int32_t)(factor * (uint32_t)cfi->fde->data_align);
}

/*
 * Reduces an expression to the .base, .offset, .flags and .addend of @result,
 * so that it can be cached like any rule. Those in real code start with a
 * register, add a constant or some function of the pc (PLT stubs), and load at
 * most once (realigned stacks). Any other gives PSAMPLE_BAD_REGISTER.
 */
static void psample_reduce_expression(const struct psample_cfi *cfi,
				      struct psample_cursor *outer,
				      struct psample_rule *result)
{
	uint32_t size = psample_get_operand(outer);
	uint32_t stack[PSAMPLE_MAX_OPERANDS], *top = stack;
	struct psample_cursor cur = *outer;
	unsigned base;

	psample_skip(outer, size);
	cur.end = outer->at;
	base = (unsigned)psample_get(&cur, 1) - PSAMPLE_DW_REGISTER;
	*top = (uint32_t)psample_get_sleb(&cur);
	result->flags = 0;
	while (psample_more(&cur)) {
		unsigned op = (unsigned)psample_get(&cur, 1);
		int room = top < stack + PSAMPLE_MAX_OPERANDS - 1;

		if (op == PSAMPLE_DW_PLUS_CONSTANT) {
			*top += psample_get_operand(&cur);
		} else if (op == PSAMPLE_DW_DEREF && top == stack &&
			   !result->flags) {
			result->flags = PSAMPLE_RULE_INDIRECT;
			result->offset = (int32_t)*top;
			*top = 0;
		} else if (op - PSAMPLE_DW_LITERAL < 32 && room) {
			*++top = op - PSAMPLE_DW_LITERAL;
		} else if (op - PSAMPLE_DW_REGISTER == cfi->arch->pc && room) {
			*++top = (uint32_t)cfi->target +
				 (uint32_t)psample_get_sleb(&cur);
		} else if (op == PSAMPLE_DW_PLUS && top > stack) {
			top--;
			*top += top[1];
		} else if (op == PSAMPLE_DW_AND && top > stack + 1) {
			top--;
			*top &= top[1];
		} else if (op == PSAMPLE_DW_AT_LEAST && top > stack + 1) {
			top--;
			*top = *top >= top[1];
		} else if (op == PSAMPLE_DW_SHIFT_LEFT && top > stack + 1) {
			top--;
			*top <<= top[1] & 31;
		} else {
			cur.failed = 1;
		}
	}
	if (result->flags)
		result->addend = (int16_t)*top;
	else
		result->offset = (int32_t)*top;
	if (cur.failed || base > 31 || top != stack ||
	    (result->flags && result->addend != (int32_t)*top))
		base = PSAMPLE_BAD_REGISTER;
	result->base = (uint8_t)base;
}

/* Runs an instruction about one register; fails @cur if @op is not one. */
static void psample_cfi_save(struct psample_cfi *cfi,
			     struct psample_cursor *cur, unsigned op,
			     uint8_t column)
{
	struct psample_saved saved = { 0, PSAMPLE_LOST, column };
	struct psample_rule place;
	unsigned role;

	switch (op) {
	case PSAMPLE_CFA_OFFSET_EXTENDED:
	case PSAMPLE_CFA_OFFSET_SIGNED:
		saved.where = PSAMPLE_AT_CFA;
		saved.offset = psample_get_factored(
			cfi, cur, op == PSAMPLE_CFA_OFFSET_SIGNED);
		break;
	case PSAMPLE_CFA_REGISTER:
		saved.reg = psample_get_column(cur);
		/* fall through */
	case PSAMPLE_CFA_SAME_VALUE:
		saved.where = PSAMPLE_IN_REGISTER;
		break;
	case PSAMPLE_CFA_EXPRESSION:
	case PSAMPLE_CFA_VALUE_EXPRESSION:
		psample_reduce_expression(cfi, cur, &place);
		if (op == PSAMPLE_CFA_EXPRESSION && !place.flags) {
			saved.where = PSAMPLE_AT_REGISTER;
			saved.reg = place.base;
			saved.offset = place.offset;
		}
		break;
	case PSAMPLE_CFA_VALUE_OFFSET:
	case PSAMPLE_CFA_VALUE_OFFSET_SIGNED:
		psample_get_operand(cur);
		break;
	case PSAMPLE_CFA_UNDEFINED:
		saved.reg = PSAMPLE_BAD_REGISTER;
		break;
	case PSAMPLE_CFA_RESTORE_EXTENDED:
		break;
	default:
		cur->failed = 1;
	}
	/* A saved sp means a switch of stacks, unless in ARM's APCS frames. */
	if (column == cfi->arch->sp && saved.where != PSAMPLE_LOST &&
	    op != PSAMPLE_CFA_SAME_VALUE &&
	    !(cfi->arch->traits & PSAMPLE_FRAMES_SAVE_SP))
		cfi->rule.base = PSAMPLE_BAD_REGISTER;
	for (role = 0; role < PSAMPLE_NR_ROLES; role++)
		if (column == (role == PSAMPLE_RETURN ?
				       cfi->fde->return_column :
				       cfi->arch->roles[role]))
			cfi->rule.saved[role] =
				op == PSAMPLE_CFA_RESTORE_EXTENDED ?
					cfi->initial.saved[role] :
					saved;
}

static void psample_cfi_step(struct psample_cfi *cfi,
			     struct psample_cursor *cur)
{
	unsigned op = (unsigned)psample_get(cur, 1);
	struct psample_rule *rule = &cfi->rule;
	uint8_t low = op & 63;

	switch (op < PSAMPLE_CFA_ADVANCE ? op : op - low) {
	case PSAMPLE_CFA_ADVANCE:
		cfi->location += (psample_word)low * cfi->fde->code_align;
		break;
	case PSAMPLE_CFA_ADVANCE_1:
	case PSAMPLE_CFA_ADVANCE_2:
	case PSAMPLE_CFA_ADVANCE_4:
		cfi->location +=
			(psample_word)psample_get(
				cur, 1u << (op - PSAMPLE_CFA_ADVANCE_1)) *
			cfi->fde->code_align;
		break;
	case PSAMPLE_CFA_OFFSET:
		psample_cfi_save(cfi, cur, PSAMPLE_CFA_OFFSET_EXTENDED, low);
		break;
	case PSAMPLE_CFA_RESTORE:
		psample_cfi_save(cfi, cur, PSAMPLE_CFA_RESTORE_EXTENDED, low);
		break;
	case PSAMPLE_CFA_REMEMBER_STATE:
		if (cfi->nr_remembered < PSAMPLE_MAX_REMEMBERED)
			cfi->remembered[cfi->nr_remembered++] = *rule;
		else
			cur->failed = 1;
		break;
	case PSAMPLE_CFA_RESTORE_STATE:
		if (cfi->nr_remembered)
			*rule = cfi->remembered[--cfi->nr_remembered];
		else
			cur->failed = 1;
		break;
	case PSAMPLE_CFA_DEF:
	case PSAMPLE_CFA_DEF_SIGNED:
	case PSAMPLE_CFA_DEF_REGISTER:
		rule->base = psample_get_column(cur);
		rule->flags = 0;
		if (op == PSAMPLE_CFA_DEF_REGISTER)
			break;
		/* fall through */
	case PSAMPLE_CFA_DEF_OFFSET:
	case PSAMPLE_CFA_DEF_OFFSET_SIGNED:
		rule->offset = op < PSAMPLE_CFA_DEF_SIGNED ?
				       (int32_t)psample_get_operand(cur) :
				       psample_get_factored(cfi, cur, 1);
		break;
	case PSAMPLE_CFA_DEF_EXPRESSION:
		psample_reduce_expression(cfi, cur, rule);
		break;
	case PSAMPLE_CFA_ARGS_SIZE:
		psample_get_operand(cur);
		break;
	case PSAMPLE_CFA_NOP:
	case PSAMPLE_CFA_NEGATE_RA_STATE: /* signatures are always stripped */
		break;
	default:
		psample_cfi_save(cfi, cur, op, psample_get_column(cur));
	}
}

static int psample_cfi_run(struct psample_cfi *cfi, struct psample_cursor *cur)
{
	cfi->initial = cfi->rule;
	while (psample_more(cur) && cfi->location <= cfi->target)
		psample_cfi_step(cfi, cur);
	return !cur->failed;
}

/* Runs @fde up to @address. Returns whether a rule can express the result. */
static int psample_cfi_rule(const struct psample_arch *arch, struct psample_fde *fde,
			    psample_word address, struct psample_rule *rule)
{
	struct psample_cfi cfi;
	struct psample_saved *link = &cfi.rule.saved[PSAMPLE_RETURN];

	cfi.arch = arch;
	cfi.fde = fde;
	cfi.location = fde->start;
	cfi.target = address;
	cfi.nr_remembered = 0;
	psample_leaf_rule(arch, &cfi.rule);
	link->reg = (uint8_t)fde->return_column;
	if (!psample_cfi_run(&cfi, &fde->common) ||
	    !psample_cfi_run(&cfi, &fde->own))
		return 0;
	*rule = cfi.rule;
	if (link->where == PSAMPLE_LOST && link->reg == PSAMPLE_BAD_REGISTER)
		rule->flags = PSAMPLE_RULE_OUTERMOST;
	else if (link->where == PSAMPLE_LOST)
		return 0;
	return rule->base != PSAMPLE_BAD_REGISTER;
}

/* ---- src/lib/unwind/path_values.c ---- */
/* What instructions do to the symbolic registers and stack of a path. */

/* In the .reg of an unknown value: it is the link that a call left behind. */
enum {
	PSAMPLE_STALE_LINK = 255
};

static void psample_path_forget(struct psample_path *path, uint32_t regs)
{
	struct psample_saved *value;

	for (value = path->regs; regs; regs >>= 1, value++)
		if (regs & 1)
			value->where = value->reg = PSAMPLE_LOST;
}

/* Forgets what a call may change. */
static void psample_paths_call(struct psample_paths *search)
{
	const struct psample_arch *arch = search->arch;
	unsigned link = arch->roles[PSAMPLE_RETURN];

	psample_path_forget(&search->path, arch->scratch | 1u << link);
	search->path.regs[link].reg = PSAMPLE_STALE_LINK;
}

/* Gives each register its own first value. */
static void psample_path_reset(struct psample_path *path,
			       const struct psample_arch *arch)
{
	unsigned reg;

	memset(path, 0, sizeof(*path));
	for (reg = 0; reg <= PSAMPLE_ZERO; reg++) {
		path->regs[reg].where = PSAMPLE_IN_REGISTER;
		path->regs[reg].reg = (uint8_t)reg;
	}
	if (arch->pc < PSAMPLE_ZERO)
		psample_path_forget(path, 1u << arch->pc);
}

static struct psample_saved psample_sum(struct psample_saved value,
					uint32_t addend)
{
	if (value.where == PSAMPLE_IN_REGISTER)
		value.offset = (int32_t)((uint32_t)value.offset + addend);
	else if (addend)
		value.where = value.reg = PSAMPLE_LOST;
	return value;
}

static struct psample_slot *psample_path_slot(struct psample_path *path,
					      struct psample_saved place)
{
	struct psample_slot *slot;

	for (slot = path->slots; slot < path->slots + path->nr_slots; slot++)
		if (slot->place.reg == place.reg &&
		    slot->place.offset == place.offset)
			return slot;
	return NULL;
}

static struct psample_saved psample_paths_load(struct psample_paths *search,
					       struct psample_saved place)
{
	struct psample_slot *slot = psample_path_slot(&search->path, place);
	uint32_t at = (uint32_t)place.offset;

	if (search->step.base == PSAMPLE_ZERO) {
		place.offset = (int32_t)psample_segment_word(&search->code, at);
	} else if (place.where != PSAMPLE_IN_REGISTER ||
		   place.reg == PSAMPLE_ZERO) {
		place.where = place.reg = PSAMPLE_LOST;
	} else if (slot) {
		place = slot->value;
	} else {
		place.where = PSAMPLE_AT_REGISTER;
	}
	return place;
}

/* Remembers only the stores that may be saving one of the roles. */
static void psample_paths_store(struct psample_paths *search, unsigned reg,
				struct psample_saved place)
{
	struct psample_path *path = &search->path;
	struct psample_slot *slot = psample_path_slot(path, place);
	const struct psample_saved *value = &path->regs[reg];
	const uint8_t *roles = search->arch->roles;
	unsigned role;
	int wanted = 0;

	/* The next function's prologue: the last call did not return. */
	if (value->reg == PSAMPLE_STALE_LINK)
		search->alive = 0;
	if (place.where != PSAMPLE_IN_REGISTER || place.reg != search->arch->sp)
		return;
	for (role = 0; role < PSAMPLE_NR_ROLES; role++) {
		if (psample_is_initial(value, roles[role])) {
			path->stored |= (uint8_t)(1 << role);
			wanted = 1;
		}
		wanted |= reg == roles[role] &&
			  value->where == PSAMPLE_AT_REGISTER;
	}
	if (!slot && wanted && path->nr_slots < PSAMPLE_MAX_SLOTS)
		slot = &path->slots[path->nr_slots++];
	if (slot) {
		slot->place = place;
		slot->value = *value;
	}
}

/* Drops the slots that now lie below the stack pointer. */
static void psample_path_release(struct psample_path *path,
				 const struct psample_saved *sp)
{
	unsigned i;

	for (i = path->nr_slots; i--;)
		if (path->slots[i].place.reg == sp->reg &&
		    path->slots[i].place.offset < sp->offset)
			path->slots[i] = path->slots[--path->nr_slots];
}

/* Brings about the effects of .step on .path. */
static void psample_paths_apply(struct psample_paths *search)
{
	const struct psample_step *step = &search->step;
	struct psample_path *path = &search->path;
	struct psample_saved *regs = path->regs, *sp = &regs[search->arch->sp];
	struct psample_saved place =
		psample_sum(regs[step->base], step->offset);
	struct psample_saved from = regs[step->from], other = regs[step->other];
	uint32_t word = search->arch->word;
	unsigned i;

	psample_paths_literals(search, step);
	for (i = 0; i < step->count; i++, place = psample_sum(place, word)) {
		struct psample_saved loaded;

		if (step->stores) {
			psample_paths_store(search, step->regs[i], place);
			continue;
		}
		loaded = psample_paths_load(search, place);
		if (step->regs[i] < PSAMPLE_ZERO)
			regs[step->regs[i]] = loaded;
	}
	if (step->to < PSAMPLE_ZERO) {
		if (!step->subtracts && psample_is_constant(&from)) {
			from = other;
			other = regs[step->from];
		}
		regs[step->to] = psample_sum(
			from, step->addend + (step->subtracts ?
						      -(uint32_t)other.offset :
						      (uint32_t)other.offset));
		if (!psample_is_constant(&other))
			psample_path_forget(path, 1u << step->to);
	}
	psample_path_forget(path, step->clobbers);
	if (sp->where != PSAMPLE_IN_REGISTER)
		search->dynamic = 1;
	else if (step->to == search->arch->sp)
		psample_path_release(path, sp);
}

/* The slot in which @path keeps the first value of @reg, or NULL. */
static const struct psample_saved *psample_saved_at(const struct psample_path *path,
						    unsigned reg)
{
	unsigned i;

	for (i = 0; i < path->nr_slots; i++)
		if (psample_is_initial(&path->slots[i].value, reg))
			return &path->slots[i].place;
	return NULL;
}

/* ---- src/lib/unwind/path.c ---- */
/* The order in which paths are followed, and where each of them goes. */

/* How far before a literal its load is looked for. */
enum {
	PSAMPLE_LITERAL_REACH = 1024
};

/* Marks @at as seen, and returns whether it was before. */
static int psample_paths_mark(struct psample_paths *search, uint32_t at)
{
	uint8_t *byte = &search->seen[at / 16 % sizeof(search->seen)];
	unsigned bit = 1u << (at / 2 % 8), before = *byte & bit;

	*byte |= (uint8_t)bit;
	return before != 0;
}

/* Starts at @pc; .code and .arch must be set. A @goal of 0 is none. */
static void psample_paths_begin(struct psample_paths *search, uint32_t pc,
				uint32_t goal)
{
	struct psample_path *path = &search->path;

	memset(search->seen, 0, sizeof(search->seen));
	psample_path_reset(path, search->arch);
	path->pc = pc;
	path->holds = PSAMPLE_ALWAYS;
	search->goal = goal;
	search->visits = search->nr_forks = 0;
	search->dropped = search->dynamic = 0;
	search->alive = 1;
	search->event = PSAMPLE_EXHAUSTED;
}

/* Sets a copy of the path aside, to go on at @pc, where @holds is true. */
static void psample_paths_fork(struct psample_paths *search, uint32_t pc,
			       unsigned holds)
{
	struct psample_path *fork = &search->forks[search->nr_forks];

	if (search->nr_forks == PSAMPLE_MAX_FORKS) {
		search->dropped = 1;
		return;
	}
	search->nr_forks++;
	*fork = search->path;
	fork->pc = pc;
	fork->holds = (uint8_t)holds;
}

/* Any call may be one that never returns, so the fewest calls go first. */
static int psample_paths_resume(struct psample_paths *search)
{
	struct psample_path *fork, *best = search->forks;

	if (!search->nr_forks)
		return 0;
	for (fork = best; fork < search->forks + search->nr_forks; fork++)
		if (fork->calls <= best->calls)
			best = fork;
	search->path = *best;
	*best = search->forks[--search->nr_forks];
	return search->alive = 1;
}

static unsigned psample_path_condition(const struct psample_path *path,
				       const struct psample_step *step)
{
	return path->it ? path->it >> 4 : step->condition;
}

/* Whether @step has a condition, and the path knows if it holds. */
static int psample_path_decides(const struct psample_path *path,
				const struct psample_step *step)
{
	return path->holds < PSAMPLE_ALWAYS &&
	       (psample_path_condition(path, step) ^ path->holds) < 2;
}

/*
 * Whether the path performs the step. Where it matters and is not known, the
 * other case is set aside. Neighbours with one condition go the same way.
 */
static int psample_paths_performs(struct psample_paths *search, uint32_t next)
{
	const struct psample_step *step = &search->step;
	struct psample_path *path = &search->path;
	unsigned condition = psample_path_condition(path, step);
	int decided = psample_path_decides(path, step);

	if (path->it)
		path->it = path->it & 7 ? (uint8_t)((path->it & 0xe0) |
						    (path->it << 1 & 31)) :
					  0;
	else
		path->it = step->it;
	if (decided)
		return condition == path->holds;
	path->holds = PSAMPLE_ALWAYS;
	if (condition == PSAMPLE_ALWAYS ||
	    (step->flow < PSAMPLE_CALL && step->to != search->arch->sp))
		return 1;
	if (step->flow >= PSAMPLE_CALL) {
		/* A delay slot runs on this way too, unless it is annulled. */
		if (step->delay == PSAMPLE_DELAYED_IF_TAKEN)
			next += 4;
		psample_paths_fork(search, next, PSAMPLE_ALWAYS);
		return 1;
	}
	psample_paths_fork(search, next, condition ^ 1);
	path->holds = (uint8_t)condition;
	return 1;
}

/* Takes one step. Returns its event, or PSAMPLE_EXHAUSTED if it has none. */
static enum psample_path_event psample_paths_step(struct psample_paths *search)
{
	struct psample_step *step = &search->step, jump;
	struct psample_path *path = &search->path;

	psample_step_at(&search->code, path->pc, step);
	/* A conditional epilogue is passed twice: done, and skipped. */
	if (psample_paths_mark(search, path->pc) &&
	    !psample_path_decides(path, step)) {
		search->alive = 0;
		return PSAMPLE_EXHAUSTED;
	}
	path->pc += step->size;
	if (!psample_paths_performs(search, path->pc))
		return PSAMPLE_EXHAUSTED;
	if (psample_allocates(search->arch, step))
		return PSAMPLE_AT_ALLOCATION;
	psample_paths_apply(search);
	search->destination = path->regs[step->via];
	if (step->delay) {
		jump = *step;
		psample_step_at(&search->code, path->pc, step);
		path->pc += step->size;
		if (jump.flow == PSAMPLE_JUMP &&
		    psample_allocates(search->arch, step)) {
			path->pc = jump.target;
			return PSAMPLE_AT_ALLOCATION;
		}
		psample_paths_apply(search);
		*step = jump;
	}
	switch (step->flow) {
	case PSAMPLE_CALL:
		return PSAMPLE_AT_CALL;
	case PSAMPLE_JUMP:
		path->pc = step->target;
		break;
	case PSAMPLE_SWITCH:
		path->pc = step->target;
		return PSAMPLE_AT_SWITCH;
	case PSAMPLE_INDIRECT:
		/* As routines that save registers for their callers return. */
		if (psample_is_constant(&search->destination)) {
			path->pc = (uint32_t)search->destination.offset;
			break;
		}
		/* fall through */
	case PSAMPLE_LEAVE:
		search->alive = 0;
		return PSAMPLE_AT_JUMP;
	case PSAMPLE_TRAP:
		search->alive = 0;
	}
	return PSAMPLE_EXHAUSTED;
}

/* Runs to the next event, at which .path and .step tell how things stand. */
static enum psample_path_event psample_paths_next(struct psample_paths *search)
{
	struct psample_path *path = &search->path;

	if (search->alive && search->event == PSAMPLE_AT_ALLOCATION)
		psample_paths_apply(search);
	if (search->alive && search->event == PSAMPLE_AT_CALL) {
		psample_paths_call(search);
		path->calls++;
		psample_paths_fork(search, path->pc, PSAMPLE_ALWAYS);
		search->alive = 0;
	}
	search->event = PSAMPLE_EXHAUSTED;
	while (!search->event &&
	       (search->alive || psample_paths_resume(search))) {
		if (search->goal && path->pc == search->goal) {
			search->goal = 0;
			search->event = PSAMPLE_AT_GOAL;
		} else if (++search->visits > PSAMPLE_MAX_VISITS) {
			search->dropped = 1;
			break;
		} else {
			search->event = psample_paths_step(search);
		}
	}
	return search->event;
}

static void psample_paths_literals(struct psample_paths *search,
				   const struct psample_step *step)
{
	uint32_t i;

	if (step->base == PSAMPLE_ZERO)
		for (i = 0; i < 2u * step->count; i++)
			psample_paths_mark(search, step->offset + 2 * i);
}

/* The same for literals just @after @pc that are loaded just @before it. */
static void psample_paths_pools(struct psample_paths *search, uint32_t pc,
				uint32_t before, uint32_t after)
{
	uint32_t stride = psample_stride(&search->code, pc), at;
	struct psample_step step;

	if (!(pc & 1 || search->arch->decoding.may_use))
		return;
	for (at = pc - before; at != pc; at += stride) {
		if (!psample_may_use(&search->code, at, search->arch->pc))
			continue;
		psample_step_at(&search->code, at, &step);
		if (step.offset - (pc & ~1u) < after)
			psample_paths_literals(search, &step);
	}
}

/* The same for any literals at @pc, as may follow a call that never returns. */
static void psample_paths_avoid_literals(struct psample_paths *search, uint32_t pc)
{
	uint32_t at, words = 0;

	at = (pc + 2) & ~3u;
	while (!psample_may_be_literal(
		psample_segment_word(&search->code, at + 4 * words)))
		if (++words == 5)
			return;
	psample_paths_pools(search, pc, PSAMPLE_LITERAL_REACH, 64);
}

/* ---- src/lib/unwind/query.h ---- */
/* The search for the rule at one instruction, which weighs what it finds. */

enum {
	PSAMPLE_MAX_FRAME_SIZE = 1 << 24,
	PSAMPLE_MAX_FUNCTION_SIZE = 1 << 17
};

/* How well a rule is founded, from worst to best. */
enum psample_evidence {
	PSAMPLE_UNFOUNDED,
	PSAMPLE_NEARBY_CALL, /* the function before it is too large to search */
	PSAMPLE_NEARBY_SWITCH, /* the function before it has a switch */
	PSAMPLE_TAIL_CALL,     /* a jump follows that may be one */
	PSAMPLE_NEARBY_GOTO,   /* the function before it has such jumps too */
	PSAMPLE_LEAF_CASE,     /* after that jump comes code without a frame */
	PSAMPLE_NEW_FRAME,     /* a prologue follows */
	PSAMPLE_PATH,	       /* a prologue leads here */
	PSAMPLE_RETURNS
};

struct psample_query {
	struct psample_paths *search;
	struct psample_rule *rule;
	uint32_t pc;
	uint32_t after_jump; /* what follows a jump that may be a tail call */
	uint32_t stray;	     /* the nearest allocation that is no prologue */
	int returned;
	int frame_only; /* only whether there is a frame matters */
	int enters;	/* a prologue follows */
	enum psample_evidence evidence;
};

/* Takes @rule, if it can be true and is founded no worse than the last. */
static void psample_propose(struct psample_query *query,
			    const struct psample_rule *rule,
			    enum psample_evidence evidence);

/* ---- src/lib/unwind/ahead.c ---- */
/* The rule at an instruction, from following the code after it to a return. */

/* Whether @value came from stack that has since been given up. */
static int psample_was_popped(const struct psample_saved *value,
			      const struct psample_saved *sp)
{
	return value->where == PSAMPLE_AT_REGISTER && value->reg == sp->reg &&
	       value->offset < sp->offset &&
	       (uint32_t)sp->offset - (uint32_t)value->offset <
		       PSAMPLE_MAX_FRAME_SIZE;
}

/* Proposes that the path, as it stands, returns to @link. */
static void psample_propose_return(struct psample_query *query,
				   const struct psample_saved *link,
				   enum psample_evidence evidence)
{
	const struct psample_arch *arch = query->search->arch;
	const struct psample_path *path = &query->search->path;
	const struct psample_saved *sp = &path->regs[arch->sp];
	struct psample_rule rule;
	unsigned role;

	/* Saved through sp and reloaded otherwise, slots cannot be matched. */
	if (sp->where != PSAMPLE_IN_REGISTER ||
	    (path->stored && sp->reg != arch->sp))
		return;
	memset(&rule, 0, sizeof(rule));
	rule.base = sp->reg;
	rule.offset = sp->offset;
	for (role = 0; role < PSAMPLE_NR_ROLES; role++) {
		const struct psample_saved *value =
			role ? &path->regs[arch->roles[role]] : link;

		if (psample_was_popped(value, sp)) {
			rule.saved[role].where = PSAMPLE_AT_CFA;
			rule.saved[role].offset = value->offset - sp->offset;
		} else if (psample_is_initial(value, value->reg) &&
			   value->reg < PSAMPLE_ZERO) {
			rule.saved[role] = *value;
		}
	}
	psample_propose(query, &rule, evidence);
}

/* Works out what a jump through a register is. */
static void psample_consider_jump(struct psample_query *query)
{
	const struct psample_paths *search = query->search;
	unsigned reg = search->arch->roles[PSAMPLE_RETURN];
	const struct psample_saved *sp = &search->path.regs[search->arch->sp];
	const struct psample_saved *link = &search->path.regs[reg];
	const struct psample_saved *to = &search->destination;

	/* Of two addresses that were popped, the higher is the way back. */
	if (search->step.via != reg && psample_was_popped(link, sp) &&
	    !(psample_was_popped(to, sp) && to->offset > link->offset))
		psample_propose_return(query, link, PSAMPLE_RETURNS);
	else if (search->step.via == reg || psample_is_initial(to, reg) ||
		 (psample_was_popped(to, sp) &&
		  search->step.flow == PSAMPLE_INDIRECT))
		psample_propose_return(query, to, PSAMPLE_RETURNS);
	else if (psample_is_initial(link, reg))
		psample_propose_return(query, link,
				       search->step.flow == PSAMPLE_LEAVE ||
						       sp->offset > 0 ?
					       PSAMPLE_RETURNS :
					       PSAMPLE_TAIL_CALL);
}

/* Works out whose frame is about to grow. */
static void psample_consider_allocation(struct psample_query *query)
{
	struct psample_paths *search = query->search;
	unsigned reg = search->arch->roles[PSAMPLE_RETURN];
	const struct psample_saved *sp = &search->path.regs[search->arch->sp];
	const struct psample_saved *link = &search->path.regs[reg];

	/* One frame was given up before another is made: a tail call. */
	if (psample_was_popped(link, sp) ||
	    (psample_is_initial(link, reg) && sp->reg == search->arch->sp &&
	     sp->offset > 0))
		psample_propose_return(query, link, PSAMPLE_RETURNS);
	else if (query->returned || search->path.calls)
		search->alive = 0; /* the call did not return */
	else if (sp->where == PSAMPLE_IN_REGISTER)
		query->enters = 1;
}

/* The two methods: from where the code returns to, and from its prologue. */
static void psample_look_ahead(struct psample_query *query)
{
	struct psample_paths *search = query->search;
	const struct psample_arch *arch = search->arch;
	const struct psample_saved *slot;
	enum psample_path_event event;
	struct psample_rule rule;

	psample_paths_begin(search, query->pc, 0);
	if (query->returned)
		psample_paths_call(search);
	/* Only a sampled address is sure to be an instruction. */
	if (query->returned || query->frame_only)
		psample_paths_avoid_literals(
			search, query->pc & (query->frame_only ? ~2u : ~0u));
	while (query->evidence < PSAMPLE_RETURNS &&
	       (event = psample_paths_next(search))) {
		slot = psample_saved_at(&search->path,
					arch->roles[PSAMPLE_RETURN]);

		if (event == PSAMPLE_AT_JUMP) {
			psample_consider_jump(query);
			query->after_jump = search->path.pc;
		}
		if (event == PSAMPLE_AT_ALLOCATION)
			psample_consider_allocation(query);
		/*
		 * The link went into a frame made since, even if nothing
		 * returns.
		 */
		if (slot && slot->reg == arch->sp && slot->offset < 0) {
			psample_leaf_rule(arch, &rule);
			psample_propose(query, &rule, PSAMPLE_NEW_FRAME);
		}
		if (event != PSAMPLE_AT_CALL)
			continue;
		/* A call needs a frame: one made on the way, or else before. */
		if (query->frame_only) {
			if (query->evidence != PSAMPLE_NEW_FRAME)
				query->rule->base = PSAMPLE_UNTRACKED;
			query->evidence = PSAMPLE_RETURNS;
			return;
		}
		psample_paths_avoid_literals(search, search->path.pc);
	}
}

/* ---- src/lib/unwind/prologue.c ---- */
/* The rule at an instruction, from following its function's prologue to it. */

enum {
	/* How far before the link is saved a frame may begin, as for "...". */
	PSAMPLE_PROLOGUE_LEAD = 32,
	PSAMPLE_MAX_PROLOGUES = 16
};

/* The rule for a path that began at a prologue, counting from @base. */
static void psample_frame_rule(const struct psample_paths *search,
			       unsigned base, struct psample_rule *rule)
{
	const struct psample_path *path = &search->path;
	const struct psample_saved *value = &path->regs[base], *slot;
	unsigned role, reg;

	psample_leaf_rule(search->arch, rule);
	rule->base = (uint8_t)base;
	rule->offset = (int32_t)(0 - (uint32_t)value->offset);
	if (value->where != PSAMPLE_IN_REGISTER ||
	    value->reg != search->arch->sp)
		rule->base = PSAMPLE_UNTRACKED;
	for (role = 0; role < PSAMPLE_NR_ROLES; role++) {
		reg = search->arch->roles[role];
		slot = psample_saved_at(path, reg);
		if (slot && slot->offset < 0 &&
		    slot->offset > -PSAMPLE_MAX_FRAME_SIZE) {
			rule->saved[role].where = PSAMPLE_AT_CFA;
			rule->saved[role].offset = slot->offset;
		} else if (!psample_is_initial(&path->regs[reg], reg)) {
			rule->saved[role].where = PSAMPLE_LOST;
		}
	}
}

/* The frame register of the instruction set at @pc. */
static unsigned psample_frame_register(const struct psample_arch *arch,
				       uint32_t pc)
{
	return arch->roles[pc & 1 ? PSAMPLE_FRAME2 : PSAMPLE_FRAME];
}

/* Whether the frame register points where compilers make one point. */
static int psample_is_frame_pointer(const struct psample_rule *by_frame,
				    const struct psample_rule *by_sp)
{
	unsigned role;

	for (role = 0; role < PSAMPLE_NR_ROLES; role++)
		if (-by_frame->saved[role].offset == by_frame->offset)
			return 1;
	return by_frame->offset == by_sp->offset;
}

/* Unlike GCC, Clang sets up its kind of @frame pointer in any function. */
static int psample_may_call_alloca(const struct psample_paths *search,
				   unsigned frame)
{
	const struct psample_saved *value = &search->path.regs[frame];
	const struct psample_saved *slot =
		psample_saved_at(&search->path, frame);

	return value->reg == search->arch->sp && slot &&
	       (search->dynamic || slot->offset != value->offset);
}

/* What an event on the way from a prologue says of the goal. */
static enum psample_evidence psample_weigh(struct psample_query *query,
					   unsigned frame)
{
	struct psample_paths *search = query->search;
	const struct psample_arch *arch = search->arch;
	const struct psample_path *path = &search->path;
	unsigned link = arch->roles[PSAMPLE_RETURN];
	int framed = !!psample_saved_at(path, link);

	switch (search->event) {
	case PSAMPLE_AT_GOAL:
		/* A function may follow a call that does not return. */
		return path->calls && query->enters ? PSAMPLE_UNFOUNDED :
						      PSAMPLE_PATH;
	case PSAMPLE_AT_ALLOCATION:
		/* A new function follows an epilogue, and may follow a call. */
		if (!framed && path->stored & 1 << PSAMPLE_RETURN)
			search->alive = 0;
		if (path->calls && !psample_may_call_alloca(search, frame))
			search->alive = 0;
		return PSAMPLE_UNFOUNDED;
	case PSAMPLE_AT_CALL:
		search->alive &= (uint8_t)framed;
		return framed ? PSAMPLE_NEARBY_CALL : PSAMPLE_UNFOUNDED;
	case PSAMPLE_AT_SWITCH:
		return framed ? PSAMPLE_NEARBY_SWITCH : PSAMPLE_UNFOUNDED;
	default:
		if (search->step.flow == PSAMPLE_LEAVE ||
		    psample_is_initial(&search->destination, link))
			return PSAMPLE_UNFOUNDED;
		return framed ? PSAMPLE_NEARBY_GOTO : PSAMPLE_UNFOUNDED;
	}
}

static void psample_begin_prologue(struct psample_paths *search, uint32_t pc,
				   uint32_t goal)
{
	const struct psample_step *before = &search->step;

	/* Take in a branch whose delay slot this is, or "mov ip, sp". */
	psample_step_at(&search->code, pc - 4, &search->step);
	if (before->flow == PSAMPLE_JUMP ?
		    before->delay :
		    !(pc & 1) && before->other == search->arch->sp)
		pc -= 4;
	psample_paths_begin(search, pc, goal);
	psample_paths_avoid_literals(search, pc & ~2u);
}

/*
 * Follows the code from a @prologue to the instruction in question. Returns
 * whether it saves the link.
 */
static int psample_try_prologue(struct psample_query *query, uint32_t prologue)
{
	struct psample_paths *search = query->search;
	unsigned frame = psample_frame_register(search->arch, prologue);
	enum psample_evidence best = PSAMPLE_UNFOUNDED, evidence;
	struct psample_rule by_sp, by_frame;
	int saves = 0, calls = 0, hidden = 0;

	psample_begin_prologue(search, prologue, query->pc);
	while (psample_paths_next(search)) {
		saves |= search->path.stored & 1 << PSAMPLE_RETURN;
		calls |= search->event == PSAMPLE_AT_CALL;
		evidence = psample_weigh(query, frame);
		hidden |= evidence == PSAMPLE_NEARBY_SWITCH ||
			  evidence == PSAMPLE_NEARBY_GOTO ||
			  (search->event == PSAMPLE_AT_ALLOCATION &&
			   search->path.calls);
		if (evidence <= best)
			continue;
		best = evidence;
		psample_frame_rule(search, search->arch->sp, &by_sp);
		psample_frame_rule(search, frame, &by_frame);
		/* Or else go on, to see whether any path calls alloca(). */
		if (best == PSAMPLE_PATH && saves &&
		    by_frame.base == PSAMPLE_UNTRACKED)
			break;
	}
	/* Calls without a saved link: this is not where the frame began. */
	if (calls && !saves) {
		if (!query->stray)
			query->stray = prologue;
		return 0;
	}
	if (!best || (best == PSAMPLE_NEARBY_CALL && !search->dropped))
		return saves;
	/* Nor did it begin here, if another function has begun since. */
	if (best < PSAMPLE_PATH && query->stray &&
	    !psample_paths_mark(search, query->stray))
		return saves;
	if (by_frame.base != PSAMPLE_UNTRACKED &&
	    (search->dynamic || ((hidden || search->dropped) &&
				 psample_is_frame_pointer(&by_frame, &by_sp))))
		by_sp = by_frame;
	psample_propose(query, &by_sp, best);
	return saves;
}

/* The nearest instruction before @pc that takes stack, within @range; or 0. */
static uint32_t psample_last_allocation(struct psample_paths *search, uint32_t pc,
					uint32_t range)
{
	uint32_t stride = psample_stride(&search->code, pc), back, taken = 0;
	struct psample_step *step = &search->step;
	unsigned amount = PSAMPLE_UNTRACKED;

	range = PSAMPLE_MIN(range, pc - search->code.start);
	for (back = 0; back <= range; back += stride) {
		if (back - taken > 8 &&
		    !psample_may_use(&search->code, pc - back,
				     search->arch->sp))
			continue;
		psample_step_at(&search->code, pc - back, step);
		/* A large amount is first put in a register. */
		if (step->to == search->arch->sp && step->subtracts) {
			amount = step->other;
			taken = back;
		}
		if (!back)
			continue;
		if (!psample_allocates(search->arch, step) &&
		    !(amount < PSAMPLE_ZERO && step->to == amount &&
		      step->from == PSAMPLE_ZERO && back - taken <= 8))
			continue;
		if (!psample_splits(&search->code, pc - back))
			return pc - back;
	}
	return 0;
}

static void psample_look_back(struct psample_query *query)
{
	uint32_t range = PSAMPLE_MAX_FUNCTION_SIZE, pc = query->pc, prologue;
	unsigned tries;

	for (tries = 0; tries < PSAMPLE_MAX_PROLOGUES; tries++) {
		prologue = psample_last_allocation(query->search, pc, range);
		if (!prologue)
			break;
		range -= pc - prologue;
		pc = prologue;
		if (psample_try_prologue(query, prologue))
			range = PSAMPLE_MIN(range,
					    (uint32_t)PSAMPLE_PROLOGUE_LEAD);
	}
}

/* ---- src/lib/unwind/entry.c ---- */
/* Where a function may begin: after code that ends, with no branch to it. */

/* The sweep; its three kinds of marks lie side by side in the search's map. */
enum {
	PSAMPLE_SWEEP_BEFORE = 1536,
	PSAMPLE_SWEEP_AFTER = 256,
	PSAMPLE_POOL_REACH = 4096,
	PSAMPLE_MARK_BRANCH = 16384,
	PSAMPLE_MARK_AFTER_END = 32768
};

static int psample_may_end_function(const struct psample_step *step)
{
	/* A jump that links is how MIPS reads its pc. */
	if (step->flow == PSAMPLE_JUMP)
		return !step->clobbers;
	return step->flow >= PSAMPLE_CALL && step->flow != PSAMPLE_SWITCH;
}

/* The nearest place at or before @pc where a function may begin; or 0. */
static uint32_t psample_last_entry(struct psample_paths *search, uint32_t pc)
{
	uint32_t stride = psample_stride(&search->code, pc), at, back;
	uint32_t before = PSAMPLE_MIN((pc - search->code.start) & ~3u,
				      (uint32_t)PSAMPLE_SWEEP_BEFORE);
	uint32_t from = pc - before, size = before + PSAMPLE_SWEEP_AFTER;
	struct psample_step *step = &search->step;
	int ended = before < PSAMPLE_SWEEP_BEFORE, slot = 0, conditional = 0;

	memset(search->seen, 0, sizeof(search->seen));
	psample_paths_pools(search, from,
			    PSAMPLE_POOL_REACH - PSAMPLE_SWEEP_BEFORE, before);
	for (at = from; at - from < size; at += step->size) {
		psample_step_at(&search->code, at, step);
		/* Only a literal can have been marked before it is reached. */
		if (at != pc && psample_paths_mark(search, at)) {
			step->size = (uint8_t)stride;
			continue;
		}
		psample_paths_literals(search, step);
		if (slot) {
			slot = 0;
			continue;
		}
		if (step->flow == PSAMPLE_PADDING)
			continue;
		if (ended && step->flow != PSAMPLE_TRAP)
			psample_paths_mark(search, at + PSAMPLE_MARK_AFTER_END);
		conditional |= step->condition != PSAMPLE_ALWAYS;
		if (conditional && step->flow == PSAMPLE_JUMP &&
		    step->target - from < size)
			psample_paths_mark(search,
					   step->target + PSAMPLE_MARK_BRANCH);
		ended = !conditional && psample_may_end_function(step);
		slot = step->delay;
		conditional = step->it;
	}
	for (back = 0; back <= before; back += stride)
		if (psample_paths_mark(search,
				       pc - back + PSAMPLE_MARK_AFTER_END) &&
		    !psample_paths_mark(search,
					pc - back + PSAMPLE_MARK_BRANCH))
			return pc - back;
	return 0;
}

/* ---- src/lib/unwind/decode.c ---- */
/* Rules and function starts: the methods, put in order and weighed. */

enum {
	PSAMPLE_MAX_ENTRY_TRIES = 12
};

enum psample_question {
	PSAMPLE_INTERRUPTED,
	PSAMPLE_AFTER_CALL,
	PSAMPLE_IS_FRAMED
};

static void psample_propose(struct psample_query *query,
			    const struct psample_rule *rule,
			    enum psample_evidence evidence)
{
	const struct psample_arch *arch = query->search->arch;
	const struct psample_saved *link = &rule->saved[PSAMPLE_RETURN];
	int on_stack = link->where >= PSAMPLE_AT_CFA;

	if (evidence < query->evidence || link->where == PSAMPLE_LOST ||
	    rule->base >= PSAMPLE_ZERO || rule->offset & 3 ||
	    rule->offset > PSAMPLE_MAX_FRAME_SIZE ||
	    rule->offset < -PSAMPLE_MAX_FRAME_SIZE)
		return;
	if (on_stack && arch->traits & PSAMPLE_LINK_ON_TOP &&
	    link->offset < -32)
		return;
	/* After a call, the walk knows no other registers. */
	if (query->returned &&
	    (!on_stack || (rule->base != arch->sp &&
			   rule->base != arch->roles[PSAMPLE_FRAME] &&
			   rule->base != arch->roles[PSAMPLE_FRAME2])))
		return;
	if (rule->base == arch->sp &&
	    rule->offset + (link->where == PSAMPLE_AT_CFA ? link->offset : 0) <
		    0)
		return;
	*query->rule = *rule;
	query->evidence = evidence;
}

/* Returns whether there is a decoder for the code at @address. */
static int psample_decoder_open(struct psample_decoder *decoder,
				struct psample_elf *elf, uint64_t address)
{
	struct psample_paths *search = &decoder->search;

	if (!psample_segment_open(&search->code, elf, address))
		return 0;
	search->arch = search->code.arch;
	return search->arch->decoding.step && elf->word == search->arch->word;
}

/* Whether things stand as they do on entry to a function. */
static int psample_is_leaf_rule(const struct psample_arch *arch,
				const struct psample_rule *rule)
{
	return rule->base == arch->sp && !rule->offset &&
	       rule->saved[PSAMPLE_RETURN].where == PSAMPLE_IN_REGISTER;
}

/* Looks ahead, which is all that most instructions need. */
static void psample_begin_query(struct psample_query *query,
				struct psample_paths *search, uint32_t pc,
				enum psample_question asked,
				struct psample_rule *rule)
{
	memset(query, 0, sizeof(*query));
	query->search = search;
	query->rule = rule;
	query->pc = pc;
	query->returned = asked == PSAMPLE_AFTER_CALL;
	query->frame_only = asked == PSAMPLE_IS_FRAMED;
	psample_look_ahead(query);
}

/* If the jump is a switch after all, the code after it is one of its cases. */
static int psample_jumps_without_frame(const struct psample_query *query)
{
	struct psample_rule rule;
	struct psample_query next;

	psample_begin_query(&next, query->search, query->after_jump,
			    PSAMPLE_INTERRUPTED, &rule);
	return next.evidence == PSAMPLE_RETURNS &&
	       psample_is_leaf_rule(next.search->arch, &rule);
}

static int psample_ask(struct psample_paths *search, uint32_t pc,
		       enum psample_question asked, struct psample_rule *rule)
{
	struct psample_query query;

	psample_begin_query(&query, search, pc, asked, rule);
	if (query.evidence == PSAMPLE_TAIL_CALL &&
	    psample_jumps_without_frame(&query))
		query.evidence = PSAMPLE_LEAF_CASE;
	if (query.evidence < PSAMPLE_RETURNS)
		psample_look_back(&query);
	return query.evidence != PSAMPLE_UNFOUNDED;
}

/*
 * The rule at @address: a return address with its mode bit if @returned, or
 * else an interrupted instruction, whose mode is worked out unless bit 0 is
 * set. Only then can the rule name a register other than the stack pointer and
 * the two frame registers. Returns whether there is a rule.
 */
static int psample_decode_rule(struct psample_decoder *decoder,
			       struct psample_elf *elf, uint64_t address, int returned,
			       struct psample_rule *rule)
{
	const struct psample_arch *arch;
	uint32_t pc = (uint32_t)address;

	if (!psample_decoder_open(decoder, elf, address - (returned ? 2 : 0)))
		return 0;
	arch = decoder->search.arch;
	if (!returned && psample_mode_bit(arch) &&
	    !(arch->traits & PSAMPLE_PC_HAS_MODE) &&
	    (pc & 3 || arch->decoding.mode_at(&decoder->search.code, pc)))
		pc |= 1;
	return psample_ask(&decoder->search, pc,
			   returned ? PSAMPLE_AFTER_CALL : PSAMPLE_INTERRUPTED,
			   rule);
}

static int psample_is_frameless(struct psample_paths *search, uint32_t pc)
{
	struct psample_rule rule;

	return psample_ask(search, pc, PSAMPLE_IS_FRAMED, &rule) &&
	       psample_is_leaf_rule(search->arch, &rule);
}

/* The instruction that holds the byte at @at, with its mode bit. */
static uint32_t psample_instruction_around(struct psample_segment *code,
					   uint32_t at)
{
	if (code->arch->decoding.mode_at &&
	    code->arch->decoding.mode_at(code, at))
		return (at | 1) - (psample_splits(code, at | 1) ? 2 : 0);
	return at & -psample_stride(code, 0);
}

static uint32_t psample_cached_entry(struct psample_decoder *decoder,
				     uint32_t file, uint32_t pc)
{
	uint32_t i = pc * 0x9e3779b1u >> 24;

	if (decoder->entries[i].file != file || decoder->entries[i].pc != pc) {
		decoder->entries[i].file = file;
		decoder->entries[i].pc = pc;
		decoder->entries[i].entry =
			psample_last_entry(&decoder->search, pc);
	}
	return decoder->entries[i].entry;
}

/* Goes back in turns to where a frame began, and to the entry before that. */
static uint32_t psample_find_start(struct psample_decoder *decoder,
				   uint32_t file, uint32_t pc)
{
	struct psample_paths *search = &decoder->search;
	unsigned tries;

	for (tries = 0; pc && tries < PSAMPLE_MAX_ENTRY_TRIES; tries++) {
		if (psample_is_frameless(search, pc)) {
			pc = psample_cached_entry(decoder, file, pc);
			if (!pc || psample_is_frameless(search, pc))
				return pc;
		}
		pc = psample_last_allocation(search, pc,
					     PSAMPLE_MAX_FUNCTION_SIZE);
	}
	return 0;
}

/*
 * The start of the function around @address, without a mode bit; or 0.
 * @address has no mode bit either, and may lie inside an instruction.
 */
static uint64_t psample_decode_start(struct psample_decoder *decoder,
				     struct psample_elf *elf, uint64_t address)
{
	uint32_t pc, start;

	if (!psample_decoder_open(decoder, elf, address))
		return 0;
	pc = psample_instruction_around(&decoder->search.code,
					(uint32_t)address);
	start = psample_find_start(decoder, elf->file.id, pc);
	return start ? address - ((uint32_t)address - (start & ~1u)) : 0;
}

/* Whether the return @address follows a call, on any architecture. */
static int psample_follows_call(struct psample_elf *elf, uint64_t address)
{
	uint32_t pc = (uint32_t)address, back;
	struct psample_segment code;
	struct psample_step step;

	/* A call that never returns may be the last thing in its segment. */
	if (!psample_segment_open(&code, elf, address - 2))
		return 0;
	if (code.arch->methods.follows_call)
		return code.arch->methods.follows_call(elf, address);
	if (pc & 1 && !psample_mode_bit(code.arch))
		return 0;
	for (back = 2; back <= 8; back += 2) {
		psample_step_at(&code, pc - back, &step);
		if (step.flow == PSAMPLE_CALL &&
		    step.size + (step.delay ? psample_stride(&code, pc) : 0) ==
			    back)
			return 1;
	}
	return 0;
}

/* ---- src/lib/unwind/sites.c ---- */
enum {
	PSAMPLE_MAX_SITE_PAIRS = 4096,
	PSAMPLE_ENTRY_CODE_SIZE = 256,
	PSAMPLE_TAG_NEEDED = 1,
	PSAMPLE_TAG_SONAME = 14
};

/* Takes all the memory that it will need; NULL if there is too little. */
static struct psample_unwinder *psample_unwinder_new(struct psample_memory *memory)
{
	size_t indexes =
		PSAMPLE_WITH_DWARF ? sizeof(struct psample_fde_indexes) : 0;
	size_t pair = 2 * sizeof(struct psample_site);
	uint32_t nr_pairs = PSAMPLE_MAX_SITE_PAIRS;
	struct psample_unwinder *unwinder;

	/* A small budget spares an eighth of itself. */
	while (memory->limit && nr_pairs > 32 &&
	       nr_pairs * pair > memory->limit / 8)
		nr_pairs /= 2;
	unwinder = (struct psample_unwinder *)psample_alloc(memory,
							    sizeof(*unwinder));
	if (!unwinder)
		return NULL;
	unwinder->nr_pairs = nr_pairs;
	unwinder->sites =
		(struct psample_site *)psample_alloc(memory, nr_pairs * pair);
	unwinder->indexes =
		(struct psample_fde_indexes *)psample_alloc(memory, indexes);
	unwinder->decoder = (struct psample_decoder *)psample_alloc(
		memory, sizeof(*unwinder->decoder));
	if (unwinder->sites && unwinder->indexes && unwinder->decoder)
		return unwinder;
	psample_unwinder_free(unwinder, memory);
	return NULL;
}

static void psample_unwinder_free(struct psample_unwinder *unwinder,
				  struct psample_memory *memory)
{
	if (!unwinder)
		return;
	psample_free(memory, unwinder->decoder);
	psample_free(memory, unwinder->indexes);
	psample_free(memory, unwinder->sites);
	psample_free(memory, unwinder);
}

/* Whether the kernel starts a process shortly before @address. */
static int psample_is_near_entry(struct psample_elf *elf, psample_word address)
{
	if (!elf->entry || address - ((psample_word)elf->entry & ~1u) >=
				   PSAMPLE_ENTRY_CODE_SIZE)
		return 0;
	/*
	 * Libraries and the vDSO have entry points too; only a loader's is
	 * run.
	 */
	return !psample_elf_dynamic(elf, PSAMPLE_TAG_SONAME) ||
	       (elf->nr_loads > 1 &&
		!psample_elf_dynamic(elf, PSAMPLE_TAG_NEEDED));
}

/* The rule from whichever table describes the instruction at @address. */
static int psample_table_rule(struct psample_unwinder *unwinder,
			      const struct psample_arch *arch,
			      struct psample_elf *elf, psample_word address,
			      int returned, struct psample_rule *rule)
{
	struct psample_fde fde;
	int found = PSAMPLE_WITH_DWARF &&
		    psample_find_fde(unwinder->indexes, elf, address, &fde) &&
		    psample_cfi_rule(arch, &fde, address, rule);

	if (!found && arch->methods.table_rule)
		found = arch->methods.table_rule(elf, (uint32_t)address, rule);
	/* A call overwrites the link register, whatever a table says. */
	return found &&
	       !(returned &&
		 rule->saved[PSAMPLE_RETURN].where == PSAMPLE_IN_REGISTER &&
		 rule->saved[PSAMPLE_RETURN].reg ==
			 arch->roles[PSAMPLE_RETURN]);
}

static enum psample_finding psample_examine(struct psample_unwinder *unwinder,
					    struct psample_elf *elf,
					    psample_word address, int returned,
					    struct psample_rule *rule)
{
	const struct psample_arch *arch = psample_arch_of(elf->machine);
	struct psample_decoder *decoder = unwinder->decoder;
	psample_word plain = address & ~psample_mode_bit(arch);
	psample_word inside = plain - (psample_word)returned;
	/*
	 * Outside x86, many tables are right only at calls: .ARM.exidx always,
	 * and DWARF from compilers that leave epilogues undescribed.
	 */
	int code_first = !returned && !(arch->traits & PSAMPLE_CALL_PUSHES);

	/* Most new sites are of this kind, and need not read the code at all.
	 */
	if (!returned && !code_first &&
	    psample_table_rule(unwinder, arch, elf, inside, returned, rule))
		return PSAMPLE_SITE_RULE;
	if (psample_trampoline_rule(elf, plain, returned, rule))
		return PSAMPLE_SITE_RULE;
	if (returned && !psample_follows_call(elf, address))
		return psample_function_start(unwinder, elf, plain) == plain ?
			       PSAMPLE_SITE_PLANTED :
			       PSAMPLE_SITE_NO_CALL;
	if (returned &&
	    psample_table_rule(unwinder, arch, elf, inside, returned, rule))
		return PSAMPLE_SITE_RULE;
	if (PSAMPLE_WITH_DECODE &&
	    (arch->methods.code_rule ?
		     arch->methods.code_rule(elf, address, returned, rule) :
		     psample_decode_rule(decoder, elf, address, returned,
					 rule)))
		return PSAMPLE_SITE_RULE;
	if (code_first &&
	    psample_table_rule(unwinder, arch, elf, inside, returned, rule))
		return PSAMPLE_SITE_RULE;
	return PSAMPLE_SITE_UNKNOWN;
}

/*
 * @address is a return address if @returned, and else an instruction that was
 * interrupted; either keeps its mode bit. The result lasts until the next call.
 */
static const struct psample_site *psample_site_at(struct psample_unwinder *unwinder,
						  struct psample_elf *elf,
						  psample_word address, int returned)
{
	uint32_t file = elf->file.id;
	uint32_t hash = ((uint32_t)address + (file << 20)) * 0x9e3779b1u >> 16;
	struct psample_site *pair =
		unwinder->sites + (size_t)(hash & (unwinder->nr_pairs - 1)) * 2;
	struct psample_site *site;

	for (site = pair; site < pair + 2; site++)
		if (site->address == address && site->file == file &&
		    site->returned == returned)
			return site;
	/* Return addresses recur far more, so others do not push them out. */
	site = pair + (pair->returned > returned);
	pair[1] = pair[0];
	memset(site, 0, sizeof(*site));
	site->address = address;
	site->file = file;
	site->returned = (uint8_t)returned;
	site->near_entry = (uint8_t)psample_is_near_entry(elf, address);
	site->finding = (uint8_t)psample_examine(unwinder, elf, address,
						 returned, &site->rule);
	return site;
}

static uint64_t psample_function_start(struct psample_unwinder *unwinder,
				       struct psample_elf *elf, uint64_t address)
{
	const struct psample_arch *arch = psample_arch_of(elf->machine);
	struct psample_fde fde;

	if (!arch)
		return 0;
	if (PSAMPLE_WITH_DWARF && psample_find_fde(unwinder->indexes, elf,
						   (psample_word)address, &fde))
		return fde.start & ~psample_mode_bit(arch);
	/*
	 * Not from .ARM.exidx, where neighbours with one rule share an entry.
	 */
	return PSAMPLE_WITH_DECODE ?
		       psample_decode_start(unwinder->decoder, elf, address) :
		       0;
}

/* ---- src/lib/unwind/walk.c ---- */
/* A frame pointer further from sp than this is taken for something else. */
enum {
	PSAMPLE_MAX_RECORD_DISTANCE = 1 << 20
};

/* A walk, standing in one frame. */
struct psample_unwinding {
	struct psample_unwinder *unwinder;
	const struct psample_snapshot *snapshot;
	const struct psample_locator *locator;
	const struct psample_arch *arch;
	struct psample_trace *trace;
	psample_word mask;   /* of the task's word */
	psample_word bottom; /* the address of the stack copy */

	psample_word sp, values[PSAMPLE_NR_ROLES]; /* the pc is the first */
	unsigned known;				   /* a bit for each */
	int returned;	      /* it made a call, so other registers are gone */
	psample_word context; /* or else they lie here; if 0, in the snapshot */
	int by_record;	      /* a frame pointer led here, unconfirmed */

	/* The way out of the frame. */
	const struct psample_rule *rule; /* NULL if there is none */
	struct psample_rule made;	 /* for code that is not in a file */
	int readable, near_entry;

	enum psample_outcome outcome;
};

/* Ends the walk; like every step that cannot go on, it returns 0. */
static int psample_unwind_end(struct psample_unwinding *walk,
			      enum psample_outcome outcome)
{
	if (walk->near_entry && (outcome == PSAMPLE_STACK_NO_RULE ||
				 outcome == PSAMPLE_STACK_BAD_RETURN))
		outcome = PSAMPLE_STACK_WHOLE;
	walk->outcome = outcome;
	return 0;
}

static int psample_unwind_load(struct psample_unwinding *walk,
			       psample_word address, psample_word *value)
{
	const struct psample_snapshot *snapshot = walk->snapshot;
	psample_word offset = (address - walk->bottom) & walk->mask;
	uint32_t narrow;

	if (offset >= snapshot->stack_size ||
	    snapshot->stack_size - offset < snapshot->word)
		return psample_unwind_end(
			walk, snapshot->cut && address >= walk->bottom ?
				      PSAMPLE_STACK_COPY_TOO_SMALL :
				      PSAMPLE_STACK_BAD_RETURN);
	if (snapshot->big_endian != PSAMPLE_BIG_ENDIAN) {
		struct psample_cursor cur = psample_cursor_over(
			snapshot->stack + offset, snapshot->word);

		cur.big_endian = snapshot->big_endian;
		*value = (psample_word)psample_get(&cur, snapshot->word);
	} else if (snapshot->word == sizeof(*value)) {
		/*
		 * Every frame comes this way; a cursor would double its cost.
		 */
		memcpy(value, snapshot->stack + offset, sizeof(*value));
	} else {
		memcpy(&narrow, snapshot->stack + offset, sizeof(narrow));
		*value = narrow;
	}
	return 1;
}

/* Any register of an interrupted frame. */
static int psample_unwind_interrupted(struct psample_unwinding *walk,
				      unsigned reg, psample_word *value)
{
	const struct psample_snapshot *snapshot = walk->snapshot;
	const struct psample_arch *arch = walk->arch;

	if (reg > (arch->pc ? arch->pc : 31u))
		return psample_unwind_end(walk, PSAMPLE_STACK_NO_RULE);
	if (walk->context)
		return psample_unwind_load(
			walk,
			walk->context + (arch->signals.offset_of ?
						 arch->signals.offset_of(
							 reg, snapshot->word,
							 snapshot->big_endian) :
						 reg * snapshot->word),
			value);
	reg = psample_perf_number(arch, reg);
	*value = (psample_word)snapshot->regs[reg] & walk->mask;
	return snapshot->known >> reg & 1 ||
	       psample_unwind_end(walk, PSAMPLE_STACK_NO_REGISTERS);
}

static int psample_unwind_register(struct psample_unwinding *walk, unsigned reg,
				   psample_word *value)
{
	unsigned role;

	*value = walk->sp;
	if (reg == walk->arch->sp)
		return 1;
	if (!walk->returned)
		return psample_unwind_interrupted(walk, reg, value);
	for (role = PSAMPLE_FRAME; role < PSAMPLE_NR_ROLES; role++) {
		*value = walk->values[role];
		if (reg == walk->arch->roles[role] && walk->known >> role & 1)
			return 1;
	}
	return psample_unwind_end(walk, PSAMPLE_STACK_NO_RULE);
}

/*
 * Moves to the frame that the sample, or a signal with @context, interrupted.
 */
static int psample_unwind_resume(struct psample_unwinding *walk,
				 psample_word context)
{
	walk->context = context;
	walk->returned = walk->by_record = 0;
	return psample_unwind_interrupted(walk, walk->arch->pc, walk->values) &&
	       psample_unwind_interrupted(walk, walk->arch->sp, &walk->sp);
}

/* Finds the caller's value of the register that plays @role. */
static int psample_unwind_recover(struct psample_unwinding *walk, unsigned role,
				  psample_word cfa, psample_word *value)
{
	const struct psample_saved *saved = &walk->rule->saved[role];
	psample_word slot = cfa;

	if (saved->where == PSAMPLE_LOST)
		return psample_unwind_end(walk, PSAMPLE_STACK_NO_RULE);
	if (saved->where == PSAMPLE_IN_REGISTER)
		return psample_unwind_register(walk, saved->reg, value);
	if (saved->where == PSAMPLE_AT_REGISTER &&
	    !psample_unwind_register(walk, saved->reg, &slot))
		return 0;
	slot += (psample_word)saved->offset;
	/* Tables do not bother to say that an epilogue has popped it. */
	if (slot < walk->sp && !walk->returned && role != PSAMPLE_RETURN)
		return psample_unwind_register(walk, walk->arch->roles[role],
					       value);
	return psample_unwind_load(walk, slot, value);
}

static int psample_unwind_cfa(struct psample_unwinding *walk, psample_word *cfa)
{
	const struct psample_rule *rule = walk->rule;
	const struct psample_saved *frame = &rule->saved[PSAMPLE_FRAME];

	/*
	 * If a record may lie anywhere in its frame, the last one did
	 * not tell sp. This frame's own record is the way back in.
	 */
	if (walk->by_record && rule->base == walk->arch->sp &&
	    frame->where == PSAMPLE_AT_CFA &&
	    walk->arch->traits & PSAMPLE_RECORD_FLOATS) {
		*cfa = walk->values[PSAMPLE_FRAME] -
		       (psample_word)frame->offset;
		return 1;
	}
	if (!psample_unwind_register(walk, rule->base, cfa))
		return 0;
	*cfa = (*cfa + (psample_word)rule->offset) & walk->mask;
	if (rule->flags & PSAMPLE_RULE_INDIRECT) {
		if (!psample_unwind_load(walk, *cfa, cfa))
			return 0;
		*cfa = *cfa + (psample_word)rule->addend;
	}
	return 1;
}

static int psample_unwind_apply(struct psample_unwinding *walk)
{
	psample_word cfa, values[PSAMPLE_NR_ROLES] = { 0 };
	unsigned role, known = 0;

	if (walk->rule->flags & PSAMPLE_RULE_SIGNAL)
		return psample_unwind_resume(
			walk, walk->sp + (psample_word)walk->rule->offset);
	if (!psample_unwind_cfa(walk, &cfa))
		return 0;
	/*
	 * Only a leaf can do without stack, so no walk goes round in circles.
	 */
	if (cfa < walk->sp + (psample_word)walk->returned)
		return psample_unwind_end(walk, PSAMPLE_STACK_BAD_RETURN);
	for (role = 0; role < PSAMPLE_NR_ROLES; role++) {
		if (psample_unwind_recover(walk, role, cfa, &values[role]))
			known |= 1u << role;
		else if (role == PSAMPLE_RETURN)
			return 0;
	}
	memcpy(walk->values, values, sizeof(values));
	walk->known = known;
	walk->sp = cfa;
	walk->returned = 1;
	walk->by_record = 0;
	return 1;
}

/* Why a frame without a rule could not be left. */
static int psample_unwind_stuck(struct psample_unwinding *walk)
{
	return psample_unwind_end(walk, walk->readable ?
						PSAMPLE_STACK_NO_RULE :
						PSAMPLE_STACK_UNREADABLE_CODE);
}

/* Whether a chain of frame pointers has come to its end, a null. */
static int psample_unwind_chain_ended(const struct psample_unwinding *walk)
{
	return walk->by_record && !walk->values[PSAMPLE_FRAME];
}

/* The rule of a function with a frame record. Returns whether there is one. */
static int psample_record_rule(const struct psample_arch *arch, int32_t word,
			       struct psample_rule *rule)
{
	memset(rule, 0, sizeof(*rule));
	rule->base = arch->roles[PSAMPLE_FRAME];
	rule->offset = arch->traits & PSAMPLE_RECORD_AT_FP ? 2 * word : 0;
	rule->saved[PSAMPLE_RETURN].where = PSAMPLE_AT_CFA;
	rule->saved[PSAMPLE_RETURN].offset = -word;
	rule->saved[PSAMPLE_FRAME].where = PSAMPLE_AT_CFA;
	rule->saved[PSAMPLE_FRAME].offset = -2 * word;
	return arch->traits & (PSAMPLE_RECORD_AT_FP | PSAMPLE_RECORD_BELOW_FP);
}

/* Moves to the caller: by the rule, or else by the frame pointer. */
static int psample_unwind_leave(struct psample_unwinding *walk)
{
	const struct psample_arch *arch = walk->arch;
	psample_word record;

	if (walk->rule)
		return psample_unwind_apply(walk);
	if (psample_unwind_chain_ended(walk))
		return psample_unwind_end(walk, PSAMPLE_STACK_WHOLE);
	/*
	 * Decoders find the record of any function that has one. Where they
	 * fail, the frame pointer is some caller's, and would skip another.
	 */
	if ((walk->readable && psample_decodes(arch)) ||
	    !psample_record_rule(arch, walk->snapshot->word, &walk->made) ||
	    !psample_unwind_register(walk, walk->made.base, &record) ||
	    record - walk->sp > PSAMPLE_MAX_RECORD_DISTANCE || record & 3)
		return psample_unwind_stuck(walk);
	walk->rule = &walk->made;
	if (!psample_unwind_apply(walk))
		return walk->outcome == PSAMPLE_STACK_COPY_TOO_SMALL ?
			       0 :
			       psample_unwind_stuck(walk);
	walk->by_record = 1;
	return 1;
}

static int psample_unwind_locate(struct psample_unwinding *walk,
				 struct psample_place *place)
{
	/* A signature fills what the kernel's size of addresses leaves free. */
	static const uint8_t address_bits[] = { 48, 47, 42, 39 };
	const struct psample_locator *locator = walk->locator;
	uint64_t pc = walk->values[0] & ~psample_mode_bit(walk->arch);
	unsigned i;

	if (!(walk->arch->traits & PSAMPLE_SIGNS_RETURNS) || !walk->returned)
		return locator->locate(locator->context, pc, place);
	for (i = 0; i < sizeof(address_bits); i++) {
		pc &= ((uint64_t)1 << address_bits[i]) - 1;
		walk->values[0] = (psample_word)pc;
		if (locator->locate(locator->context, pc, place))
			return 1;
	}
	return 0;
}

static void psample_unwind_kernel_page(struct psample_unwinding *walk,
				       const char *path)
{
	psample_word top = 0;

	psample_unwind_load(walk, walk->sp, &top);
	if (walk->arch->signals.page_rule &&
	    walk->arch->signals.page_rule(path, top, &walk->made))
		walk->rule = &walk->made;
}

static int psample_unwind_has_no_frame(const struct psample_unwinding *walk)
{
	return walk->known >> PSAMPLE_FRAME & 1 && !walk->values[PSAMPLE_FRAME];
}

/* Start-up code that jumps onwards leaves a null for both link and frame. */
static int psample_unwind_at_start(const struct psample_unwinding *walk)
{
	return !walk->by_record && !walk->values[PSAMPLE_RETURN] &&
	       psample_unwind_has_no_frame(walk);
}

/*
 * A coroutine's first function returns to where it was told: to the start of a
 * function, or as in Go to anywhere, but with a null frame pointer.
 */
static int psample_unwind_is_planted(const struct psample_unwinding *walk,
				     const struct psample_site *site)
{
	if (walk->by_record)
		return psample_unwind_chain_ended(walk);
	return site->finding == PSAMPLE_SITE_PLANTED ||
	       (walk->snapshot->word == 8 && psample_unwind_has_no_frame(walk));
}

/* Whether sp is where a process starts: at argc, and that many pointers. */
static int psample_unwind_at_arguments(struct psample_unwinding *walk)
{
	psample_word word = walk->snapshot->word, count = 0, first = 0, end = 0;

	return psample_unwind_load(walk, walk->sp, &count) &&
	       count - 1 < UINT16_MAX &&
	       psample_unwind_load(walk, walk->sp + word, &first) &&
	       first > walk->sp &&
	       psample_unwind_load(walk, walk->sp + (count + 1) * word, &end) &&
	       !end;
}

/* The walk has come to something that is not a return address. */
static int psample_unwind_reject(struct psample_unwinding *walk,
				 int ends_thread)
{
	if (ends_thread || (walk->arch->traits & PSAMPLE_EXEC_KEEPS_LINK &&
			    psample_unwind_at_arguments(walk)))
		return psample_unwind_end(walk, PSAMPLE_STACK_WHOLE);
	return walk->by_record ?
		       psample_unwind_stuck(walk) :
		       psample_unwind_end(walk, PSAMPLE_STACK_BAD_RETURN);
}

/* Checks the frame, adds it to the trace, and finds the way out of it. */
static int psample_unwind_enter(struct psample_unwinding *walk)
{
	struct psample_trace *trace = walk->trace;
	struct psample_place *place = &trace->places[trace->depth];
	const struct psample_arch *arch = walk->arch;
	const struct psample_site *site;

	if (trace->depth >= trace->capacity)
		return psample_unwind_end(walk, PSAMPLE_STACK_TOO_DEEP);
	if (!psample_unwind_locate(walk, place)) {
		if (walk->returned)
			return psample_unwind_reject(
				walk, psample_unwind_at_start(walk));
		trace->depth += !walk->context;
		return psample_unwind_end(walk, PSAMPLE_STACK_UNREADABLE_CODE);
	}
	walk->rule = NULL;
	if (place->elf && place->elf->machine == arch->machine) {
		site = psample_site_at(walk->unwinder, place->elf,
				       (psample_word)place->address |
					       (walk->values[0] &
						psample_mode_bit(arch)),
				       walk->returned);
		if (site->finding >= PSAMPLE_SITE_NO_CALL)
			return psample_unwind_reject(
				walk, psample_unwind_is_planted(walk, site));
		if (site->finding == PSAMPLE_SITE_RULE)
			walk->rule = &site->rule;
		walk->readable = 1;
		walk->near_entry = site->near_entry;
	} else {
		psample_unwind_kernel_page(walk, place->path);
		walk->readable = walk->near_entry = 0;
	}
	trace->depth++;
	if (walk->returned &&
	    !(walk->rule && walk->rule->flags & PSAMPLE_RULE_SIGNAL)) {
		place->pc--;
		place->address--;
	}
	if (walk->rule && walk->rule->flags & PSAMPLE_RULE_OUTERMOST)
		return psample_unwind_end(walk, PSAMPLE_STACK_WHOLE);
	return 1;
}

/* Returns whether the snapshot has the registers to start from. */
static int psample_unwind_begin(struct psample_unwinding *walk,
				struct psample_unwinder *unwinder,
				const struct psample_snapshot *snapshot,
				const struct psample_locator *locator,
				struct psample_trace *trace)
{
	memset(walk, 0, sizeof(*walk));
	walk->unwinder = unwinder;
	walk->snapshot = snapshot;
	walk->locator = locator;
	walk->trace = trace;
	walk->arch = psample_arch_of(snapshot->machine);
	walk->mask =
		(psample_word)(snapshot->word == 8 ? UINT64_MAX : UINT32_MAX);
	if (!walk->arch || !psample_unwind_resume(walk, 0))
		return 0;
	walk->bottom = walk->sp;
	return 1;
}

/* Appends the frames of @snapshot to @trace, its own pc first if known. */
static enum psample_outcome psample_unwind(struct psample_unwinder *unwinder,
					   const struct psample_snapshot *snapshot,
					   const struct psample_locator *locator,
					   struct psample_trace *trace)
{
	struct psample_unwinding walk;

	if (!psample_unwind_begin(&walk, unwinder, snapshot, locator, trace))
		return PSAMPLE_STACK_NO_REGISTERS;
	while (psample_unwind_enter(&walk) && psample_unwind_leave(&walk))
		;
	return walk.outcome;
}

/* Whether the frame may have a record; if not, a chain skips its caller. */
static int psample_unwind_has_record(const struct psample_unwinding *walk)
{
	const struct psample_rule *rule = walk->rule;

	if (!rule)
		return 1;
	if (walk->arch->traits & PSAMPLE_CALL_PUSHES)
		return rule->base == walk->arch->roles[PSAMPLE_FRAME];
	return rule->saved[PSAMPLE_FRAME].where >= PSAMPLE_AT_CFA;
}

/* Leaves a frame that has not touched the frame pointer, by its rule. */
static int psample_unwind_leave_frameless(struct psample_unwinding *walk)
{
	unsigned reg = walk->arch->roles[PSAMPLE_FRAME];
	psample_word before, after;

	return walk->rule && psample_unwind_register(walk, reg, &before) &&
	       psample_unwind_apply(walk) &&
	       psample_unwind_register(walk, reg, &after) && before == after;
}

/*
 * The same from the kernel's frame-pointer @chain, whose first entry is the pc.
 * It keeps the frames that pass the checks. Whatever registers and stack
 * @snapshot has give the callers of innermost functions without a frame.
 */
static enum psample_outcome
psample_unwind_chain(struct psample_unwinder *unwinder,
		     const struct psample_snapshot *snapshot,
		     const uint64_t *chain, unsigned length,
		     const struct psample_locator *locator,
		     struct psample_trace *trace)
{
	struct psample_unwinding walk;
	int by_rule =
		psample_unwind_begin(&walk, unwinder, snapshot, locator, trace);
	unsigned next = 1;

	if (!walk.arch || !length)
		return PSAMPLE_STACK_NO_REGISTERS;
	walk.values[0] = (psample_word)chain[0] & walk.mask;
	while (psample_unwind_enter(&walk)) {
		by_rule = by_rule && psample_unwind_leave_frameless(&walk);
		if (by_rule)
			continue;
		if (next == length || !psample_unwind_has_record(&walk))
			return walk.near_entry ? PSAMPLE_STACK_WHOLE :
						 PSAMPLE_STACK_BROKEN_CHAIN;
		walk.values[0] = (psample_word)chain[next++] & walk.mask;
		walk.returned = 1;
		walk.known = 0;
	}
	return walk.outcome == PSAMPLE_STACK_BAD_RETURN ?
		       PSAMPLE_STACK_BROKEN_CHAIN :
		       walk.outcome;
}

/* ---- src/lib/profile/tree.h ---- */
/* One epoch's profile: a tree of stacks, and what was counted on them. */

struct psample_module;

/* Items are numbered from 1. In place of any of them, 0 means "[other]". */

struct psample_tree_thread {
	uint32_t pid, tid;
	char comm[16];
};

struct psample_tree_module {
	struct psample_module *module;
	uint32_t unnamed; /* the last of its frames that wait for a name */
};

struct psample_tree_frame {
	uint64_t address;
	uint32_t module;
	uint32_t unnamed;  /* the one before it in that list */
	uint32_t distance; /* 1 + that from its function's start, or 0 */
};

/* Its frame's key is repeated here, so that a known stack takes one lookup. */
struct psample_tree_stack {
	uint64_t address;
	struct psample_module *module;
	uint32_t caller;
	uint32_t frame;
};

struct psample_count_key {
	uint32_t thread, stack;
	uint16_t cpu, state;
};

struct psample_tree_count {
	struct psample_count_key key;
	uint32_t entry; /* its index in .slice, if it is there */
	uint64_t total;
};

struct psample_slice_entry {
	struct psample_count_key key;
	uint32_t count;
	uint32_t time; /* microseconds into the slice, for a timeline */
};

enum {
	PSAMPLE_NR_STATES = 5
};

struct psample_tree {
	struct psample_table threads, modules, frames, stacks, counts;
	struct psample_array slice; /* of the entries not yet written */
	size_t size;		    /* in bytes, roughly */
	int full;		    /* set by its owner: add nothing new */
	/* What found no room at all, in the epoch and in the slice. */
	uint64_t spilled[PSAMPLE_NR_STATES], unwritten[PSAMPLE_NR_STATES];
	/* How many of each the capture has been told, and is about to be. */
	uint32_t told_threads, told_modules, told_frames, told_stacks;
	uint32_t due_modules, due_frames, due_stacks;
	uint32_t placed_frames; /* whose .distance has been looked for */
};

enum psample_slicing {
	PSAMPLE_UNSLICED,
	PSAMPLE_SLICED,
	PSAMPLE_TIMED
};

static inline struct psample_tree_module *
psample_tree_module_at(const struct psample_tree *tree, uint32_t id)
{
	return (struct psample_tree_module *)psample_table_at(&tree->modules,
							      id);
}

static inline struct psample_tree_frame *
psample_tree_frame_at(const struct psample_tree *tree, uint32_t id)
{
	return (struct psample_tree_frame *)psample_table_at(&tree->frames, id);
}

static inline const struct psample_tree_stack *
psample_tree_stack_at(const struct psample_tree *tree, uint32_t id)
{
	return (const struct psample_tree_stack *)psample_table_at(
		&tree->stacks, id);
}

/* ---- src/lib/profile/tree.c ---- */
static void psample_tree_init(struct psample_tree *tree, struct psample_memory *memory)
{
	memset(tree, 0, sizeof(*tree));
	psample_table_init(&tree->threads, memory,
			   sizeof(struct psample_tree_thread),
			   sizeof(struct psample_tree_thread));
	psample_table_init(&tree->modules, memory,
			   sizeof(struct psample_tree_module),
			   offsetof(struct psample_tree_module, unnamed));
	psample_table_init(&tree->frames, memory,
			   sizeof(struct psample_tree_frame),
			   offsetof(struct psample_tree_frame, unnamed));
	psample_table_init(&tree->stacks, memory,
			   sizeof(struct psample_tree_stack),
			   offsetof(struct psample_tree_stack, frame));
	psample_table_init(&tree->counts, memory,
			   sizeof(struct psample_tree_count),
			   sizeof(struct psample_count_key));
}

static void psample_tree_free(struct psample_tree *tree)
{
	psample_table_free(&tree->threads);
	psample_table_free(&tree->modules);
	psample_table_free(&tree->frames);
	psample_table_free(&tree->stacks);
	psample_table_free(&tree->counts);
	psample_array_free(tree->counts.memory, &tree->slice);
}

static uint32_t psample_tree_add(struct psample_tree *tree,
				 struct psample_table *table, const void *key,
				 int even_if_full)
{
	uint32_t known = table->array.count, id;

	if (tree->full && !even_if_full)
		return psample_table_find(table, key);
	id = psample_table_add(table, key);
	if (id > known)
		tree->size += table->item_size + 3 * sizeof(uint32_t);
	return id;
}

/* Each returns the item's ID, or 0 if there is no room for it. */
static uint32_t psample_tree_add_thread(struct psample_tree *tree,
					const struct psample_tree_thread *thread)
{
	return psample_tree_add(tree, &tree->threads, thread, 0);
}

static uint32_t psample_tree_add_frame(struct psample_tree *tree,
				       struct psample_module *module,
				       uint64_t address)
{
	struct psample_tree_frame key = { address, 0, 0, 0 };
	uint32_t known = tree->frames.array.count, id;

	key.module = psample_tree_add(tree, &tree->modules, &module, 0);
	id = key.module ? psample_tree_add(tree, &tree->frames, &key, 0) : 0;
	if (id > known) {
		uint32_t *last =
			&psample_tree_module_at(tree, key.module)->unnamed;

		psample_tree_frame_at(tree, id)->unnamed = *last;
		*last = id;
	}
	return id;
}

static uint32_t psample_tree_add_call(struct psample_tree *tree, uint32_t caller,
				      struct psample_module *module, uint64_t address)
{
	struct psample_tree_stack stack = { address, module, caller, 0 };
	uint32_t id = psample_table_find(&tree->stacks, &stack);

	if (id)
		return id;
	stack.frame = psample_tree_add_frame(tree, module, address);
	if (stack.frame)
		id = psample_tree_add(tree, &tree->stacks, &stack, 0);
	if (id)
		memcpy(psample_table_at(&tree->stacks, id), &stack,
		       sizeof(stack));
	return id;
}

/* Returns whether there was room. */
static int psample_tree_count_on(struct psample_tree *tree,
				 const struct psample_slice_entry *entry,
				 enum psample_slicing slicing)
{
	struct psample_tree_count *count =
		(struct psample_tree_count *)psample_table_at(
			&tree->counts,
			psample_tree_add(tree, &tree->counts, &entry->key,
					 !entry->key.stack));
	struct psample_slice_entry *same = NULL;

	if (!count)
		return 0;
	if (count->entry < tree->slice.count &&
	    (slicing == PSAMPLE_SLICED || tree->full))
		same = (struct psample_slice_entry *)tree->slice.items +
		       count->entry;
	if (same && !memcmp(&same->key, &entry->key, sizeof(entry->key)) &&
	    entry->count <= UINT32_MAX - same->count) {
		same->count += entry->count;
	} else if (slicing) {
		uint32_t capacity = tree->slice.capacity;
		void *added = psample_array_add(
			tree->counts.memory, &tree->slice, sizeof(*entry), 1);

		if (!added)
			return 0;
		memcpy(added, entry, sizeof(*entry));
		count->entry = tree->slice.count - 1;
		tree->size +=
			(tree->slice.capacity - capacity) * sizeof(*entry);
	}
	count->total += entry->count;
	return 1;
}

/* Never fails. Returns whether the stack had to give way to "[other]". */
static int psample_tree_charge(struct psample_tree *tree,
			       struct psample_slice_entry entry,
			       enum psample_slicing slicing)
{
	if (entry.key.stack && psample_tree_count_on(tree, &entry, slicing))
		return 0;
	entry.key.stack = 0;
	if (!psample_tree_count_on(tree, &entry, slicing)) {
		tree->spilled[entry.key.state] += entry.count;
		tree->unwritten[entry.key.state] += entry.count;
	}
	return 1;
}

/* ---- src/lib/profile/format.h ---- */
/*
 * The numbers of docs/capture-format.md, shared by the writer and the reader.
 */

#define PSAMPLE_MAGIC "\x89PS"

enum {
	PSAMPLE_FORMAT_VERSION = 2,
	PSAMPLE_CHUNK_HEAD = 10,
	PSAMPLE_CHUNK_TAIL = 4,
	PSAMPLE_MAX_PAYLOAD = 4096,
	PSAMPLE_MAX_STRING = 2048
};

enum psample_chunk_kind {
	PSAMPLE_CHUNK_HEADER = 'H',
	PSAMPLE_CHUNK_EVENT = 'V',
	PSAMPLE_CHUNK_DIAGNOSTIC = 'D',
	PSAMPLE_CHUNK_WARNING = 'W', /* only in version 1 */
	PSAMPLE_CHUNK_THREADS = 'T',
	PSAMPLE_CHUNK_MODULE = 'M',
	PSAMPLE_CHUNK_FRAMES = 'F',
	PSAMPLE_CHUNK_NAMES = 'N',
	PSAMPLE_CHUNK_STACKS = 'S',
	PSAMPLE_CHUNK_COUNTS = 'C',
	PSAMPLE_CHUNK_SPAN_NAMES = 'L',
	PSAMPLE_CHUNK_WAITS = 'I',
	PSAMPLE_CHUNK_SPANS = 'B',
	PSAMPLE_CHUNK_PROCESSES = 'P',
	PSAMPLE_CHUNK_READINGS = 'R',
	PSAMPLE_CHUNK_UNSAMPLED = 'U',
	PSAMPLE_CHUNK_SLICE = 'E',
	PSAMPLE_CHUNK_END = 'Z'
};

enum psample_header_key {
	PSAMPLE_HEADER_VERSION = 1,
	PSAMPLE_HEADER_RUN,
	PSAMPLE_HEADER_EVENT,
	PSAMPLE_HEADER_FREQUENCY,
	PSAMPLE_HEADER_PERIOD,
	PSAMPLE_HEADER_FLAGS,
	PSAMPLE_HEADER_COMMAND,
	PSAMPLE_HEADER_KERNEL,
	PSAMPLE_HEADER_MACHINE,
	PSAMPLE_HEADER_HOST,
	PSAMPLE_HEADER_CPUS,
	PSAMPLE_HEADER_UPTIME,
	PSAMPLE_HEADER_DATE,
	PSAMPLE_HEADER_WRITER,
	PSAMPLE_HEADER_CPU_LIST
};

enum psample_header_flag {
	PSAMPLE_FLAG_STACKS = 1,
	PSAMPLE_FLAG_TIMELINE = 2,
	PSAMPLE_FLAG_OFF_CPU = 4,
	PSAMPLE_FLAG_WHOLE_CPUS = 8,
	PSAMPLE_FLAG_CLOCK = 16,
	PSAMPLE_FLAG_PTRACE = 32,
	PSAMPLE_FLAG_FLIGHT = 64,
	PSAMPLE_FLAG_NO_KERNEL = 128,
	PSAMPLE_FLAG_INTERVALS = 256,
	PSAMPLE_FLAG_WAKERS = 512,
	PSAMPLE_FLAG_ALL_SWITCHES = 1024
};

/* An event's other keys are the header's. */
enum {
	PSAMPLE_EVENT_NUMBER = 1
};

enum psample_diagnostic_key {
	PSAMPLE_DIAGNOSTIC_CODE = 1,
	PSAMPLE_DIAGNOSTIC_TEXT
};

enum psample_label_key {
	PSAMPLE_LABEL_EVENT = 1,
	PSAMPLE_LABEL_SPAN,
	PSAMPLE_LABEL_WEIGHTS
};

enum psample_interval_key {
	PSAMPLE_INTERVAL_THREAD = 1,
	PSAMPLE_INTERVAL_UNFINISHED,
	PSAMPLE_INTERVAL_STACK,
	PSAMPLE_INTERVAL_CPU,
	PSAMPLE_INTERVAL_PREEMPTED,
	PSAMPLE_INTERVAL_CAUSE,
	PSAMPLE_INTERVAL_WAKER,
	PSAMPLE_INTERVAL_HOLDER,
	PSAMPLE_INTERVAL_SPAN,
	PSAMPLE_INTERVAL_DEPTH,
	PSAMPLE_NR_INTERVAL_KEYS,
	PSAMPLE_INTERVAL_SLOTS = 64
};

/* What ended a wait. */
enum psample_cause {
	PSAMPLE_CAUSE_UNKNOWN,
	PSAMPLE_CAUSE_TASK,
	PSAMPLE_CAUSE_INTERRUPT,
	PSAMPLE_CAUSE_TIMER
};

enum psample_module_key {
	PSAMPLE_MODULE_ID = 1,
	PSAMPLE_MODULE_KIND,
	PSAMPLE_MODULE_PATH,
	PSAMPLE_MODULE_BUILD_ID,
	PSAMPLE_MODULE_CHECKSUM,
	PSAMPLE_MODULE_TEXT_OFFSET,
	PSAMPLE_MODULE_TEXT_ADDRESS,
	PSAMPLE_MODULE_TEXT_SIZE,
	PSAMPLE_MODULE_MACHINE,
	PSAMPLE_MODULE_BASE,
	PSAMPLE_MODULE_PID
};

/* Keys of a slice's figures. */
enum psample_stat {
	PSAMPLE_STAT_START = 1,
	PSAMPLE_STAT_END,
	PSAMPLE_STAT_SAMPLES,
	PSAMPLE_STAT_WAITING,
	PSAMPLE_STAT_LOST,
	PSAMPLE_STAT_THROTTLED,
	PSAMPLE_STAT_WAKEUPS,
	PSAMPLE_STAT_MMAPS,
	PSAMPLE_STAT_COMMS,
	PSAMPLE_STAT_FORKS,
	PSAMPLE_STAT_EXITS,
	PSAMPLE_STAT_PROC_THREADS,
	PSAMPLE_STAT_PROC_MAPPINGS,
	PSAMPLE_STAT_KERNEL_THREADS,
	PSAMPLE_STAT_DUPLICATES,
	PSAMPLE_STAT_OTHER,
	PSAMPLE_STAT_EVENTS,
	PSAMPLE_STAT_SWITCHES,
	PSAMPLE_STAT_DROPPED_INTERVALS,
	PSAMPLE_STAT_OUTCOMES = 32, /* plus an enum psample_outcome */
	PSAMPLE_NR_STATS = PSAMPLE_STAT_OUTCOMES + PSAMPLE_NR_OUTCOMES
};

/* ---- src/lib/profile/writer.h ---- */
/* Encodes a capture's chunks, and queues them until they are wanted. */

/* Its payload follows it. Its number and checksum come on the way out. */
struct psample_chunk {
	struct psample_chunk *next;
	uint64_t time; /* the end of its slice, in microseconds */
	uint16_t size, epoch;
	uint8_t kind;
	uint8_t after_loss; /* one before it found no memory */
};

struct psample_writer {
	struct psample_memory *memory;
	struct psample_chunk *first, *last; /* new ones go after .last */
	size_t queued;			    /* bytes */
	struct psample_chunk open; /* being written, unless its kind is 0 */
	uint32_t subject; /* of open names, the module; of stacks, the top frame
			   */
	uint8_t payload[PSAMPLE_MAX_PAYLOAD];
};

/* ---- src/lib/profile/writer.c ---- */
enum {
	PSAMPLE_MAX_NUMBER = 10 /* bytes */
};

/* Ends the open chunk, and opens one of @kind unless that is 0. */
static void psample_write_chunk(struct psample_writer *writer, int kind)
{
	struct psample_chunk *open = &writer->open, *chunk = NULL;
	size_t size = sizeof(*chunk) + open->size;

	if (open->kind)
		chunk = (struct psample_chunk *)psample_alloc(writer->memory,
							      size);
	if (chunk) {
		struct psample_chunk **link =
			writer->last ? &writer->last->next : &writer->first;

		*chunk = *open;
		memcpy(chunk + 1, writer->payload, open->size);
		chunk->next = *link;
		*link = chunk;
		writer->last = chunk;
		writer->queued += size;
	}
	if (open->kind)
		open->after_loss = !chunk;
	open->kind = (uint8_t)kind;
	open->size = 0;
}

/* Frees the chunk after @before, or with NULL the first. */
static void psample_writer_drop(struct psample_writer *writer,
				struct psample_chunk *before)
{
	struct psample_chunk **link = before ? &before->next : &writer->first;
	struct psample_chunk *chunk = *link;

	*link = chunk->next;
	if (chunk == writer->last)
		writer->last = before;
	writer->queued -= sizeof(*chunk) + chunk->size;
	psample_free(writer->memory, chunk);
}

/* Opens a chunk, unless one of @kind is open with that room; says which. */
static int psample_write_needs(struct psample_writer *writer, int kind,
			       size_t size)
{
	if (writer->open.kind == kind &&
	    writer->open.size + size <= PSAMPLE_MAX_PAYLOAD)
		return 0;
	psample_write_chunk(writer, kind);
	return 1;
}

static void psample_write_bytes(struct psample_writer *writer, const void *bytes,
				size_t size)
{
	memcpy(writer->payload + writer->open.size, bytes, size);
	writer->open.size = (uint16_t)(writer->open.size + size);
}

static void psample_write_number(struct psample_writer *writer, uint64_t value)
{
	for (; value > 127; value >>= 7)
		writer->payload[writer->open.size++] = (uint8_t)(value | 128);
	writer->payload[writer->open.size++] = (uint8_t)value;
}

static void psample_write_string(struct psample_writer *writer,
				 const void *bytes, size_t size)
{
	size = PSAMPLE_MIN(size, (size_t)PSAMPLE_MAX_STRING);
	psample_write_number(writer, size);
	psample_write_bytes(writer, bytes, size);
}

/* Fields; those that are zero or empty are left out. */
static void psample_write_field(struct psample_writer *writer, unsigned key,
				uint64_t value)
{
	if (!value)
		return;
	psample_write_number(writer, 2 * key);
	psample_write_number(writer, value);
}

static void psample_write_string_field(struct psample_writer *writer, unsigned key,
				       const void *bytes, size_t size)
{
	if (!size)
		return;
	psample_write_number(writer, 2 * key + 1);
	psample_write_string(writer, bytes, size);
}

static void psample_write_text_field(struct psample_writer *writer, unsigned key,
				     const char *text)
{
	psample_write_string_field(writer, key, text, text ? strlen(text) : 0);
}

/* The capture's IDs are the tree's plus one; the first is for "[other]". */
static void psample_write_other(struct psample_writer *writer)
{
	static const char name[] = "[other]";

	psample_write_chunk(writer, PSAMPLE_CHUNK_THREADS);
	psample_write_bytes(writer, "\1\0\0", 3);
	psample_write_string(writer, name, sizeof(name) - 1);
	psample_write_chunk(writer, PSAMPLE_CHUNK_MODULE);
	psample_write_field(writer, PSAMPLE_MODULE_ID, 1);
	psample_write_field(writer, PSAMPLE_MODULE_KIND, PSAMPLE_KIND_LABEL);
	psample_write_text_field(writer, PSAMPLE_MODULE_PATH, name);
	psample_write_chunk(writer, PSAMPLE_CHUNK_FRAMES);
	psample_write_bytes(writer, "\1\1\0\0", 4);
	psample_write_chunk(writer, PSAMPLE_CHUNK_STACKS);
	psample_write_bytes(writer, "\1\0\1", 3);
}

static void psample_write_name(struct psample_writer *writer, uint32_t module,
			       uint64_t start, uint64_t size, const char *name)
{
	size_t length = strlen(name);

	if (writer->subject != module)
		psample_write_chunk(writer, 0);
	writer->subject = module;
	if (psample_write_needs(writer, PSAMPLE_CHUNK_NAMES,
				3 * PSAMPLE_MAX_NUMBER + length))
		psample_write_number(writer, module + 1);
	psample_write_number(writer, start);
	psample_write_number(writer, size);
	psample_write_string(writer, name, length);
}

/* The next item of @table that was not told yet, with room made for it. */
static const void *psample_write_next(struct psample_writer *writer, int kind,
				      const struct psample_table *table,
				      uint32_t *told, uint32_t due)
{
	if (*told == due)
		return NULL;
	if (psample_write_needs(writer, kind, 4 * PSAMPLE_MAX_NUMBER)) {
		psample_write_number(writer, *told + 2);
		writer->subject = 0;
	}
	return psample_table_at(table, ++*told);
}

/* The threads, frames and stacks of @tree that are due. */
static void psample_write_news(struct psample_writer *writer,
			       struct psample_tree *tree)
{
	const struct psample_tree_thread *thread;
	const struct psample_tree_frame *frame;
	const struct psample_tree_stack *stack;

	while ((thread = (const struct psample_tree_thread *)psample_write_next(
			writer, PSAMPLE_CHUNK_THREADS, &tree->threads,
			&tree->told_threads, tree->threads.array.count))) {
		psample_write_number(writer, thread->pid);
		psample_write_number(writer, thread->tid);
		psample_write_string(writer, thread->comm,
				     strlen(thread->comm));
	}
	while ((frame = (const struct psample_tree_frame *)psample_write_next(
			writer, PSAMPLE_CHUNK_FRAMES, &tree->frames,
			&tree->told_frames, tree->due_frames))) {
		psample_write_number(writer, frame->module + 1);
		psample_write_number(writer, frame->address);
		psample_write_number(writer, frame->distance);
	}
	while ((stack = (const struct psample_tree_stack *)psample_write_next(
			writer, PSAMPLE_CHUNK_STACKS, &tree->stacks,
			&tree->told_stacks, tree->due_stacks))) {
		uint32_t back =
			stack->caller ? tree->told_stacks - stack->caller : 0;
		uint32_t id = stack->frame + 1;

		psample_write_number(writer,
				     (id == writer->subject + 1 ? 0 : 2 * id) +
					     (back == 1));
		if (back != 1)
			psample_write_number(writer, back);
		writer->subject = PSAMPLE_MAX(writer->subject, id);
	}
}

static int psample_compare_groups(const struct psample_slice_entry *a,
				  const struct psample_slice_entry *b)
{
	if (a->time != b->time)
		return a->time < b->time ? -1 : 1;
	if (a->key.thread != b->key.thread)
		return a->key.thread < b->key.thread ? -1 : 1;
	return (a->key.cpu - b->key.cpu) * 8 + a->key.state - b->key.state;
}

static int psample_compare_entries(const void *first, const void *second)
{
	const struct psample_slice_entry *a =
		(const struct psample_slice_entry *)first;
	const struct psample_slice_entry *b =
		(const struct psample_slice_entry *)second;
	int order = psample_compare_groups(a, b);

	return order ? order : (int)(a->key.stack - b->key.stack);
}

/* @count entries in order, as groups; each ends before the chunk does. */
static void psample_write_entries(struct psample_writer *writer,
				  const struct psample_slice_entry *entry,
				  uint32_t count, uint64_t start, uint64_t end)
{
	const struct psample_slice_entry *last = entry + count;
	const size_t room = PSAMPLE_MAX_PAYLOAD - 2 * PSAMPLE_MAX_NUMBER;

	while (entry < last) {
		const struct psample_slice_entry *first = entry;
		uint32_t before = 0;

		if (psample_write_needs(writer, PSAMPLE_CHUNK_COUNTS,
					6 * PSAMPLE_MAX_NUMBER)) {
			psample_write_number(writer, start);
			psample_write_number(writer, end - start);
		}
		psample_write_number(writer, first->key.thread + 1);
		psample_write_number(writer, first->key.cpu);
		psample_write_number(writer, first->key.state);
		psample_write_number(writer, first->time);
		do {
			psample_write_number(
				writer, 2 * (entry->key.stack + 1 - before) +
						(entry->count > 1));
			if (entry->count > 1)
				psample_write_number(writer, entry->count);
			before = entry++->key.stack + 1;
		} while (entry < last && writer->open.size < room &&
			 entry->key.stack >= before &&
			 !psample_compare_groups(first, entry));
		psample_write_number(writer, 0);
	}
}

/* Empties the tree's slice into the capture. */
static void psample_write_counts(struct psample_writer *writer,
				 struct psample_tree *tree, uint64_t start,
				 uint64_t end)
{
	struct psample_slice_entry other = { { 0, 0, 0, 0 }, 0, 0 };

	psample_write_chunk(writer, 0);
	writer->open.time = end;
	if (tree->slice.count) {
		psample_sort(tree->slice.items, tree->slice.count,
			     sizeof(other), psample_compare_entries);
		psample_write_entries(
			writer,
			(const struct psample_slice_entry *)tree->slice.items,
			tree->slice.count, start, end);
	}
	tree->slice.count = 0;
	for (; other.key.state < PSAMPLE_NR_STATES; other.key.state++) {
		uint64_t *left = &tree->unwritten[other.key.state];

		for (; *left; *left -= other.count) {
			other.count = (uint32_t)PSAMPLE_MIN(*left, UINT32_MAX);
			psample_write_entries(writer, &other, 1, start, end);
		}
	}
}

/* A slice's figures, or the capture's. */
static void psample_write_stats(struct psample_writer *writer,
				enum psample_chunk_kind kind, const uint64_t *stats)
{
	unsigned key;

	psample_write_chunk(writer, (int)kind);
	for (key = 0; key < PSAMPLE_NR_STATS; key++)
		psample_write_field(writer, key, stats[key]);
	psample_write_chunk(writer, 0);
}

/* ---- src/lib/profile/window.h ---- */
/* A writer's queue as a flight recorder: the last seconds, kept in memory. */

/* ---- src/lib/profile/window.c ---- */
static int psample_is_counted(const struct psample_chunk *chunk)
{
	return chunk->kind == PSAMPLE_CHUNK_COUNTS ||
	       chunk->kind == PSAMPLE_CHUNK_SLICE;
}

/* The start of the first slice that ends after @horizon, or NULL. */
static const struct psample_chunk *
psample_window_start(const struct psample_writer *writer, uint64_t horizon)
{
	const struct psample_chunk *chunk = writer->first;

	while (chunk && !(psample_is_counted(chunk) && chunk->time > horizon))
		chunk = chunk->next;
	return chunk;
}

/* Later slices need the definitions of their epoch, but no earlier counts. */
static void psample_window_cut(struct psample_writer *writer,
			       const struct psample_chunk *start)
{
	struct psample_chunk *before = NULL, *chunk;

	while ((chunk = before ? before->next : writer->first) != start) {
		if (chunk->epoch != start->epoch || psample_is_counted(chunk))
			psample_writer_drop(writer, before);
		else
			before = chunk;
	}
}

/*
 * Forgets the slices that ended by @horizon, and then the oldest until the
 * queue fits @budget, but never the newest. Returns whether it had to do that.
 */
static int psample_window_trim(struct psample_writer *writer, uint64_t horizon,
			       size_t budget)
{
	const struct psample_chunk *start;
	unsigned cuts = 0;

	while ((!cuts || writer->queued > budget) &&
	       (start = psample_window_start(writer, horizon))) {
		psample_window_cut(writer, start);
		horizon = start->time;
		cuts++;
	}
	return cuts > 1;
}

/* Adds up the figures of the slices that are left. */
static void psample_window_sum(const struct psample_writer *writer, uint64_t *stats)
{
	const struct psample_chunk *chunk;
	int first = 1;

	memset(stats, 0, PSAMPLE_NR_STATS * sizeof(*stats));
	for (chunk = writer->first; chunk; chunk = chunk->next) {
		struct psample_cursor cur =
			psample_cursor_over(chunk + 1, chunk->size);

		if (chunk->kind != PSAMPLE_CHUNK_SLICE)
			continue;
		while (psample_more(&cur)) {
			uint64_t key = psample_get_uleb(&cur) / 2;
			uint64_t value = psample_get_uleb(&cur);

			if (key != PSAMPLE_STAT_START || first)
				stats[key] += value;
		}
		stats[PSAMPLE_STAT_END] = chunk->time;
		first = 0;
	}
}

/* ---- src/lib/profile/armor.h ---- */
/*
 * Console armor: turns a capture's bytes into short printable lines that
 * survive a noisy serial console. docs/console-format.md specifies them.
 */

enum {
	PSAMPLE_ARMOR_LINE = 80,	  /* the longest, with its newline */
	PSAMPLE_ARMOR_PAYLOAD = 48,	  /* capture bytes in a line */
	PSAMPLE_ARMOR_GROUP = 128,	  /* most data lines in a group */
	PSAMPLE_ARMOR_REPAIRS = 12,	  /* most repair lines after it */
	PSAMPLE_ARMOR_NUMBERS = 10000000, /* where line numbers wrap */

	PSAMPLE_ARMOR_MARK = '#',
	PSAMPLE_ARMOR_DATA = ':',
	PSAMPLE_ARMOR_REPAIR = 'a', /* and the letters after it */
	PSAMPLE_ARMOR_END = '.'
};

/* Base 85, without the characters that mail, HTML and editors rewrite. */
#define PSAMPLE_ARMOR_DIGITS                                                   \
	"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"       \
	"!$%()*+,-./:;?@[]^_{|}~"

/* GF(256), in which repair lines are weighted sums of data lines. */
struct psample_galois {
	uint8_t log[256];
	uint8_t exp[2 * 255];
};

struct psample_armor {
	struct psample_galois field;
	uint8_t payload[PSAMPLE_ARMOR_PAYLOAD];
	uint8_t repairs[PSAMPLE_ARMOR_REPAIRS][PSAMPLE_ARMOR_PAYLOAD];
	uint64_t total; /* bytes taken */
	uint32_t id;
	uint32_t number;      /* of the last data line */
	uint32_t filled;      /* bytes in @payload */
	uint32_t group_bytes; /* those included */
	uint32_t next_repair;
	uint32_t ends_due;
	int closing; /* the group takes no more */
};

/* ---- src/lib/profile/armor.c ---- */
/* One more than the longest burst that is promised to do no harm. */
enum {
	PSAMPLE_ARMOR_SPARES = 4
};

static void psample_galois_init(struct psample_galois *field)
{
	unsigned power = 1;

	field->log[0] = 0;
	for (unsigned i = 0; i < 255; i++) {
		field->log[power] = (uint8_t)i;
		field->exp[i] = field->exp[i + 255] = (uint8_t)power;
		power = power << 1 ^ (power & 0x80 ? 0x11d : 0);
	}
}

/* Adds @size bytes, times @factor and divided by @divisor (not 0), to @sum. */
static void psample_galois_add(const struct psample_galois *field, uint8_t *sum,
			       const uint8_t *bytes, size_t size, uint8_t factor,
			       uint8_t divisor)
{
	unsigned scale =
		(field->log[factor] + 255u - field->log[divisor]) % 255;

	for (size_t i = 0; factor && i < size; i++)
		if (bytes[i])
			sum[i] ^= field->exp[field->log[bytes[i]] + scale];
}

/*
 * What a group's data line is divided by in a repair line, both counted from
 * 0. These make a Cauchy matrix, so any N repair lines restore any N others.
 */
static uint8_t psample_armor_divisor(uint32_t repair, uint32_t line)
{
	return (uint8_t)((PSAMPLE_ARMOR_GROUP + repair) ^ line);
}

/* @capture_id tells captures in one log apart: take it from a fine clock. */
static void psample_armor_init(struct psample_armor *armor, uint32_t capture_id)
{
	memset(armor, 0, sizeof(*armor));
	psample_galois_init(&armor->field);
	armor->id = (capture_id ^ capture_id >> 16) & 0xffff;
}

/* Returns how many bytes it took, which is 0 while lines are due. */
static size_t psample_armor_put(struct psample_armor *armor, const uint8_t *data,
				size_t size)
{
	size_t room = PSAMPLE_ARMOR_PAYLOAD - armor->filled;

	if (armor->closing)
		return 0;
	if (size > room)
		size = room;
	memcpy(armor->payload + armor->filled, data, size);
	armor->filled += (uint32_t)size;
	armor->group_bytes += (uint32_t)size;
	armor->total += size;
	armor->closing = armor->group_bytes ==
			 PSAMPLE_ARMOR_GROUP * PSAMPLE_ARMOR_PAYLOAD;
	return size;
}

/*
 * Makes the partial line and the repair lines due. That costs four lines or
 * more, unless nothing was put since the last call. @last ends the capture.
 */
static void psample_armor_flush(struct psample_armor *armor, int last)
{
	armor->closing = armor->group_bytes > 0;
	if (last)
		armor->ends_due = PSAMPLE_ARMOR_SPARES;
}

static char *psample_armor_word(char *text, uint32_t word)
{
	for (int i = 4; i >= 0; i--, word /= 85)
		text[i] = PSAMPLE_ARMOR_DIGITS[word % 85];
	return text + 5;
}

static size_t psample_armor_format(const struct psample_armor *armor,
				   char *line, uint32_t kind,
				   const uint8_t *payload)
{
	char *text = line;
	uint32_t scale = 1;

	*text++ = PSAMPLE_ARMOR_MARK;
	while (scale * 10 <= armor->number)
		scale *= 10;
	for (; scale; scale /= 10)
		*text++ = (char)('0' + armor->number / scale % 10);
	*text++ = (char)kind;
	text = psample_armor_word(text, armor->id | armor->group_bytes << 16);
	for (int i = 0; i < PSAMPLE_ARMOR_PAYLOAD; i += 4) {
		uint32_t word = 0;

		for (int byte = 3; byte >= 0; byte--)
			word = word << 8 | payload[i + byte];
		text = psample_armor_word(text, word);
	}
	text = psample_armor_word(text, psample_crc32(0, line,
						      (size_t)(text - line)));
	*text++ = '\n';
	return (size_t)(text - line);
}

static size_t psample_armor_data(struct psample_armor *armor, char *line)
{
	uint32_t index = (armor->group_bytes - 1) / PSAMPLE_ARMOR_PAYLOAD;

	memset(armor->payload + armor->filled, 0,
	       PSAMPLE_ARMOR_PAYLOAD - armor->filled);
	for (uint32_t i = 0; i < PSAMPLE_ARMOR_REPAIRS; i++)
		psample_galois_add(&armor->field, armor->repairs[i],
				   armor->payload, PSAMPLE_ARMOR_PAYLOAD, 1,
				   psample_armor_divisor(i, index));
	armor->filled = 0;
	armor->number = (armor->number + 1) % PSAMPLE_ARMOR_NUMBERS;
	return psample_armor_format(armor, line, PSAMPLE_ARMOR_DATA,
				    armor->payload);
}

static size_t psample_armor_repair(struct psample_armor *armor, char *line)
{
	uint32_t lines = (armor->group_bytes - 1) / PSAMPLE_ARMOR_PAYLOAD + 1;
	/* Enough for a group of any size to outlast 2% of random loss. */
	uint32_t count = PSAMPLE_ARMOR_SPARES + (lines + 11) / 16;
	uint32_t index = armor->next_repair++;
	size_t length = psample_armor_format(armor, line,
					     PSAMPLE_ARMOR_REPAIR + index,
					     armor->repairs[index]);

	if (armor->next_repair == count) {
		memset(armor->repairs, 0, sizeof(armor->repairs));
		armor->next_repair = armor->group_bytes = 0;
		armor->closing = 0;
	}
	return length;
}

static size_t psample_armor_end(struct psample_armor *armor, char *line)
{
	uint64_t total = armor->total;

	for (int i = 0; i < PSAMPLE_ARMOR_PAYLOAD; i++, total >>= 8)
		armor->payload[i] = (uint8_t)total;
	armor->ends_due--;
	return psample_armor_format(armor, line, PSAMPLE_ARMOR_END,
				    armor->payload);
}

/* Returns the length of the next due line, newline included, or 0. */
static size_t psample_armor_line(struct psample_armor *armor,
				 char line[PSAMPLE_ARMOR_LINE])
{
	if (armor->filled == PSAMPLE_ARMOR_PAYLOAD ||
	    (armor->filled && armor->closing))
		return psample_armor_data(armor, line);
	if (armor->closing)
		return psample_armor_repair(armor, line);
	return armor->ends_due ? psample_armor_end(armor, line) : 0;
}

/* ---- src/lib/profile/output.h ---- */
/* Hands one capture's chunks to a write callback, as bytes or as lines. */

struct psample_output {
	psample_write_fn *write;
	void *context;
	struct psample_armor *armor; /* NULL for plain bytes */
	uint16_t sequence;
	uint8_t ended; /* the capture's last chunk has been put */
	unsigned size, sent, line_size, line_sent;
	char line[PSAMPLE_ARMOR_LINE];
	uint8_t bytes[2 * PSAMPLE_MAX_PAYLOAD];
};

/* ---- src/lib/profile/output.c ---- */
/* Begins a capture. */
static void psample_output_begin(struct psample_output *output)
{
	output->sequence = output->ended = 0;
	output->size = output->sent = output->line_size = output->line_sent = 0;
	if (PSAMPLE_WITH_CONSOLE && output->armor)
		psample_armor_init(output->armor,
				   (uint32_t)psample_now(PSAMPLE_MONOTONIC) ^
					   (uint32_t)getpid());
}

static uint8_t *psample_store(uint8_t *to, uint32_t value, unsigned size)
{
	for (; size; size--, value >>= 8)
		*to++ = (uint8_t)value;
	return to;
}

/* Returns whether there was room, which there is after a flush. */
static int psample_output_put(struct psample_output *output,
			      const struct psample_chunk *chunk)
{
	unsigned size = PSAMPLE_CHUNK_HEAD + chunk->size;
	uint8_t *start = output->bytes + output->size, *at = start + 3;

	if (output->size + size + PSAMPLE_CHUNK_TAIL > sizeof(output->bytes))
		return 0;
	/* A gap in the numbers tells the reader. */
	if (chunk->after_loss && output->sequence)
		output->sequence++;
	memcpy(start, PSAMPLE_MAGIC, (size_t)(at - start));
	at = psample_store(at, chunk->kind, 1);
	at = psample_store(at, chunk->size, 2);
	at = psample_store(at, output->sequence++, 2);
	at = psample_store(at, chunk->epoch, 2);
	memcpy(at, chunk + 1, chunk->size);
	psample_store(start + size, psample_crc32(0, start, size),
		      PSAMPLE_CHUNK_TAIL);
	output->size += size + PSAMPLE_CHUNK_TAIL;
	output->ended = chunk->kind == PSAMPLE_CHUNK_END;
	return 1;
}

static int psample_output_send(const struct psample_output *output,
			       const void *bytes, unsigned size, unsigned *sent)
{
	while (*sent < size) {
		long taken = output->write(output->context,
					   (const char *)bytes + *sent,
					   size - *sent);

		if (taken <= 0)
			return taken ? (int)taken : -EAGAIN;
		*sent += (unsigned)taken;
	}
	return 0;
}

static int psample_output_lines(struct psample_output *output, int pause)
{
	int error;

	while (!(error = psample_output_send(output, output->line,
					     output->line_size,
					     &output->line_sent))) {
		output->line_sent = 0;
		output->line_size = (unsigned)psample_armor_line(output->armor,
								 output->line);
		if (output->line_size)
			continue;
		if (output->sent < output->size) {
			output->sent += (unsigned)psample_armor_put(
				output->armor, output->bytes + output->sent,
				output->size - output->sent);
		} else if (pause && output->size) {
			psample_armor_flush(output->armor, output->ended);
			output->size = output->sent = 0;
		} else {
			break;
		}
	}
	return error;
}

/*
 * Writes what was put; with @pause, also what a console would hold back for
 * more. Returns 0, -EAGAIN or the callback's error.
 */
static int psample_output_flush(struct psample_output *output, int pause)
{
	int error = PSAMPLE_WITH_CONSOLE && output->armor ?
			    psample_output_lines(output, pause) :
			    psample_output_send(output, output->bytes,
						output->size, &output->sent);

	if (!error)
		output->size = output->sent = 0;
	return error;
}

/* ---- src/lib/sampler/handle.h ---- */
/* The handle behind the public API, and what the sampler's files share. */

#define PSAMPLE_MILLISECOND UINT64_C(1000000)

/* Only the larger builds of the command have anything to feed a handle with. */
enum {
#if defined(PSAMPLE_IMPLEMENTED) || defined(BUILD_MINI)
	PSAMPLE_WITH_FEED = 0
#else
	PSAMPLE_WITH_FEED = 1
#endif
};

enum psample_phase {
	PSAMPLE_NEW,
	PSAMPLE_RUNNING,
	PSAMPLE_STOPPED,
	PSAMPLE_FINISHED
};

/* Which modules' symbols to read now, whatever that costs. */
enum psample_urgency {
	PSAMPLE_NAME_CHEAP,
	PSAMPLE_NAME_LIVE, /* all, but the kernel's only now and then */
	PSAMPLE_NAME_ALL
};

/* Times are nanoseconds on the monotonic clock. */
struct psample_capture {
	uint64_t date, epoch_start;
	uint64_t window; /* of a flight recording, or 0 */
	uint32_t epoch;	 /* from 1 */
	unsigned told_warnings;
	int write_error;
	struct psample_chunk *saved; /* the last that a save has taken */
	uint8_t epoch_begun, timeline, saving;
	uint8_t blocked; /* the write callback has not taken everything */
	char title[512], cpus[128];
	uint64_t written[PSAMPLE_NR_STATS]; /* the figures at the last slice */
	struct psample_writer writer;
	struct psample_output output;
};

struct psample_profile {
	struct psample_unwinder *unwinder;
	struct psample_trace trace;
	struct psample_frame *frames; /* the trace, for callbacks */
	struct psample_module *unknown, *incomplete, *kernel;
	struct psample_space *kernel_modules;
	uint8_t kernel_listed, kernel_hidden;
	uint32_t round; /* moves on whenever mappings may have been missed */
	uint32_t nr_slices, modules_kept;
	uint64_t lost_before; /* this slice */
	size_t eighth;	      /* of the memory that was free at first */
	struct psample_tasks tasks;
	struct psample_tree tree;
	struct psample_modules modules;
};

struct psample {
	struct psample_memory memory;
	struct psample_capture *capture; /* NULL if none is written */
	struct psample_table first_ids;	 /* against events attached twice */
	psample_sample_fn *on_sample;
	void *context;

	uint64_t lost_in_records;
	uint64_t idle_throttles;    /* of CPUs that had stopped their tick */
	int64_t user_ms, system_ms; /* by /proc, while it ran */
	int times_unknown;

	uint64_t origin, stopped_at, tick, next_tick;
	uint64_t slice_start, slice_end, slice_length;
	int64_t clock_offset; /* from the records' clock to ours */

	uint32_t pid;
	int epoll_fd, timer_fd, lock;
	enum psample_phase phase;
	unsigned nr_stops, nr_runners;
	uint8_t nested;	   /* the rings are drained while a slice is written */
	uint8_t provoking; /* the next records are of our own making */
	uint8_t fed;	   /* samples come from psample_feed() */

	/* Large members come last: short offsets make for less code. */
	struct psample_source source;
	uint64_t stats[PSAMPLE_NR_STATS];
	struct psample_profile profile;
	struct psample_log log;
};

static int psample_wait_open(struct psample *ps);
static void psample_wait_close(struct psample *ps);

/* drain.c: takes what is in the rings. The present stands still at a stop. */
static void psample_drain(struct psample *ps);
static void psample_settle_losses(struct psample *ps);

/* health.c */
static void psample_check_health(struct psample *ps);
static void psample_note_times(struct psample *ps, int sign);
static void psample_explain(struct psample *ps);

/* track.c: keeps tasks and mappings in step with records and with /proc. */
static void psample_synthesize(struct psample *ps);
static void psample_track(struct psample *ps, const struct psample_record *record);
/* It is learnt if it is new; NULL without memory. */
static struct psample_thread *psample_thread_of(struct psample *ps, uint32_t pid,
						uint32_t tid);

/* stack.c: each fills in .trace, and returns -1 if no user stack was walked. */
static int psample_trace_record(struct psample *ps,
				const struct psample_thread *thread,
				const struct psample_record *record);

/* charge.c: the ID of the stack in .trace, and counting on such an ID. */
static uint32_t psample_keep_trace(struct psample *ps);
/* Counts @sample, whose .comm and .frames it fills in for the callback. */
static void psample_charge(struct psample *ps, struct psample_thread *thread,
			   uint32_t stack, struct psample_sample *sample);

/* off_cpu.c */
static void psample_find_sleepers(struct psample *ps, uint64_t now);
static void psample_switched(struct psample *ps, const struct psample_record *record,
			     int cpu);
static void psample_charge_waits(struct psample *ps, uint64_t until);

/* epoch.c. The first returns whether it did anything, which moves the rings. */
static int psample_keep_up(struct psample *ps, uint64_t time);

/* capture.c */
static int psample_capture_open(struct psample *ps,
				const struct psample_config *config);
static void psample_capture_close(struct psample *ps);
static void psample_begin_epoch(struct psample *ps);
static void psample_write_slice(struct psample *ps, struct psample_tree *tree,
				uint64_t end, enum psample_urgency urgency);

/* deliver.c. Streaming returns 0, -EAGAIN or the write callback's error. */
static int psample_stream(struct psample *ps);
static void psample_trim_window(struct psample *ps);

static inline struct psample_capture *
psample_capturing(const struct psample *ps)
{
	return PSAMPLE_WITH_CAPTURE ? ps->capture : NULL;
}

static inline int psample_profiling(const struct psample *ps)
{
	return PSAMPLE_WITH_PROFILE && !ps->source.count_only;
}

static inline int psample_off_cpu(const struct psample *ps)
{
	return PSAMPLE_WITH_OFF_CPU && ps->source.off_cpu;
}

static inline int psample_is_fed(const struct psample *ps)
{
	return PSAMPLE_WITH_FEED && ps->fed;
}

static inline size_t psample_room(const struct psample *ps)
{
	return ps->memory.limit - ps->memory.used;
}

/* ---- src/lib/sampler/open.c ---- */
/* Making a handle, and taking it apart. */

enum {
	PSAMPLE_DEFAULT_MEMORY = 16 << 20,
	PSAMPLE_MEMORY_PER_CPU = 4 << 20
};

/* The switch that left out something which @config asks for, or NULL. */
static const char *psample_left_out(const struct psample_config *config)
{
	if (!PSAMPLE_WITH_PROFILE && config->stacks)
		return "PROFILE";
	if (!PSAMPLE_WITH_UNWIND && config->stacks == PSAMPLE_STACKS_UNWIND)
		return "UNWIND";
	if (!PSAMPLE_WITH_OFF_CPU && config->off_cpu)
		return "OFF_CPU";
	if (!PSAMPLE_WITH_CAPTURE && (config->write || config->last_ms))
		return "CAPTURE";
	return !PSAMPLE_WITH_CONSOLE && config->console ? "CONSOLE" : NULL;
}

/* What is wrong with @config, or NULL. */
static const char *psample_mistake(const struct psample_config *config)
{
	if (config->frequency && config->period)
		return "a frequency or a period, not both";
	if (config->period >> 63)
		return "a period below 2^63";
	if ((unsigned)config->stacks > PSAMPLE_STACKS_FP)
		return ".stacks of 0, 1 or 2";
	if (config->stack_bytes > PSAMPLE_MAX_STACK_COPY)
		return "a stack copy of at most 65528 bytes";
	if (config->block && !config->memory)
		return "the size of .block in .memory";
	if (config->write && config->last_ms)
		return ".write or .last_ms, not both";
	if (config->count_only && (config->write || config->last_ms ||
				   config->stacks || config->off_cpu))
		return "no stacks or capture with .count_only";
	return NULL;
}

static int psample_profile_open(struct psample *ps)
{
	struct psample_profile *profile = &ps->profile;
	struct psample_memory *memory = &ps->memory;
	size_t depth = 1;

	psample_tasks_init(&profile->tasks, memory);
	psample_tree_init(&profile->tree, memory);
	profile->round = profile->nr_slices = 1;
	if (psample_modules_init(&profile->modules, memory))
		return psample_no_memory(&ps->log);
	if (ps->source.stacks)
		depth = PSAMPLE_MIN(memory->limit / 1024,
				    (size_t)PSAMPLE_MAX_DEPTH - 1);
	/* One more, for "[incomplete]". */
	profile->trace.capacity = (unsigned)depth++;
	profile->trace.places = (struct psample_place *)psample_alloc(
		memory, depth * sizeof(struct psample_place));
	profile->frames = (struct psample_frame *)psample_alloc(
		memory, depth * sizeof(struct psample_frame));
	profile->unknown = psample_module_named(
		&profile->modules, PSAMPLE_KIND_LABEL, "[unknown]", 0);
	profile->incomplete = psample_module_named(
		&profile->modules, PSAMPLE_KIND_LABEL, "[incomplete]", 0);
	if (PSAMPLE_WITH_UNWIND)
		profile->unwinder = psample_unwinder_new(memory);
	profile->eighth = psample_room(ps) / 8;
	if (!profile->trace.places || !profile->frames || !profile->unknown ||
	    !profile->incomplete || (PSAMPLE_WITH_UNWIND && !profile->unwinder))
		return psample_no_memory(&ps->log);
	return 0;
}

static void psample_profile_close(struct psample *ps)
{
	struct psample_profile *profile = &ps->profile;

	if (!profile->round)
		return;
	if (PSAMPLE_WITH_UNWIND && profile->unwinder)
		psample_unwinder_free(profile->unwinder, &ps->memory);
	psample_free(&ps->memory, profile->trace.places);
	psample_free(&ps->memory, profile->frames);
	psample_space_drop(&profile->kernel_modules, &ps->memory);
	psample_tree_free(&profile->tree);
	psample_tasks_free(&profile->tasks);
	psample_modules_free(&profile->modules);
}

static int psample_open_events(struct psample *ps,
			       const struct psample_config *config)
{
	struct psample_source *source = &ps->source;

	if (psample_source_choose(source, config) ||
	    psample_source_cpus(source, config->cpus))
		return ps->log.error;
	if (!config->memory && source->rings.count < 512)
		ps->memory.limit = PSAMPLE_MAX(ps->memory.limit,
					       (size_t)source->rings.count *
						       PSAMPLE_MEMORY_PER_CPU);
	if (!(source->features & PSAMPLE_HAS_CLOCK))
		ps->clock_offset = INT64_MAX;
	if (!source->count_only &&
	    psample_source_map(source, config->ring_pages))
		return ps->log.error;
	return psample_source_attach(source);
}

static int psample_set_up(struct psample *ps,
			  const struct psample_config *config)
{
	struct psample_source *source = &ps->source;

	if (psample_left_out(config))
		return psample_say(&ps->log, -EOPNOTSUPP,
				   "that needs a build without PSAMPLE_NO_%s",
				   psample_left_out(config));
	if (psample_mistake(config))
		return psample_say(&ps->log, -EINVAL, "give %s",
				   psample_mistake(config));
	source->memory = &ps->memory;
	source->log = &ps->log;
	source->count_only = config->count_only != 0;
	source->off_cpu = config->off_cpu != 0;
	source->stacks = (uint8_t)config->stacks;
	if (source->off_cpu && !source->stacks)
		source->stacks = PSAMPLE_WITH_UNWIND ? PSAMPLE_STACKS_UNWIND :
						       PSAMPLE_STACKS_FP;
	if (psample_source_target(source, config))
		return ps->log.error;
	if (psample_is_fed(ps))
		source->period = PSAMPLE_SECOND /
				 (source->frequency = config->frequency);
	else if (psample_open_events(ps, config))
		return ps->log.error;
	if (psample_profiling(ps) && psample_profile_open(ps))
		return ps->log.error;
	if (PSAMPLE_WITH_CAPTURE && (config->write || config->last_ms) &&
	    psample_capture_open(ps, config))
		return ps->log.error;
	if (psample_profiling(ps) && psample_room(ps) < 32768)
		return psample_no_memory(&ps->log);
	return psample_wait_open(ps);
}

/* The handle lives in the memory that it accounts for. */
static struct psample *psample_allocate(const struct psample_config *config)
{
	struct psample_memory memory;
	struct psample *ps;

	memset(&memory, 0, sizeof(memory));
	memory.limit = config->memory ? config->memory :
					(size_t)PSAMPLE_DEFAULT_MEMORY;
	memory.allocate = config->allocate;
	memory.release = config->release;
	memory.context = config->context;
	if (config->block)
		psample_memory_use_block(&memory, config->block,
					 config->memory);
	ps = (struct psample *)psample_alloc(&memory, sizeof(*ps));
	if (ps)
		ps->memory = memory;
	return ps;
}

/* open.c. A handle that is @fed opens no event; see feed.h. */
static int psample_create(struct psample **handle, const struct psample_config *config,
			  int fed)
{
	struct psample *ps = psample_allocate(config);
	int error;

	*handle = NULL;
	if (!ps) {
		if (config->log)
			config->log(config->context, -ENOMEM,
				    PSAMPLE_MEMORY_MESSAGE);
		return -ENOMEM;
	}
	ps->log.print = config->log;
	ps->log.context = ps->context = config->context;
	ps->log.strict = config->strict;
	ps->on_sample = config->on_sample;
	if (PSAMPLE_WITH_FEED)
		ps->fed = (uint8_t)fed;
	ps->pid = (uint32_t)getpid();
	ps->epoll_fd = ps->timer_fd = -1;
	ps->slice_length = PSAMPLE_SECOND;
	psample_table_init(&ps->first_ids, &ps->memory, 16, 8);
	error = psample_set_up(ps, config);
	if (error)
		psample_close(ps);
	else
		*handle = ps;
	return error;
}

int psample_open(struct psample **ps, const struct psample_config *config)
{
	struct psample_config defaults;

	memset(&defaults, 0, sizeof(defaults));
	return psample_create(ps, config ? config : &defaults, 0);
}

/*
 * A child has no rings, and another thread may have been changing the handle
 * when it was forked. So it frees nothing, and only closes what it inherited.
 */
static void psample_close_in_child(struct psample *ps)
{
	struct psample_file **files = ps->profile.modules.cache.open;
	unsigned i;

	for (i = 0; i < ps->source.rings.count; i++)
		if (ps->source.rings.ring[i].page)
			close(ps->source.rings.ring[i].fd);
	for (i = 0; PSAMPLE_WITH_PROFILE && i < PSAMPLE_MAX_OPEN_FILES; i++)
		if (files[i])
			close(files[i]->fd);
}

void psample_close(struct psample *ps)
{
	struct psample_memory memory;
	int ours;

	if (!ps)
		return;
	ours = ps->pid == (uint32_t)getpid();
	if (ours && ps->phase != PSAMPLE_NEW)
		psample_finish(ps);
	psample_source_detach(&ps->source);
	psample_wait_close(ps);
	if (!ours) {
		psample_close_in_child(ps);
		return;
	}
	psample_source_unmap(&ps->source);
	if (psample_capturing(ps))
		psample_capture_close(ps);
	if (PSAMPLE_WITH_PROFILE)
		psample_profile_close(ps);
	psample_table_free(&ps->first_ids);
	memory = ps->memory;
	psample_free(&memory, ps->source.targets.items);
	psample_free(&memory, ps->source.descriptors.items);
	psample_free(&memory, ps->source.rings.ring);
	psample_free(&memory, ps->source.rings.spare);
	psample_free(&memory, ps);
}

/* ---- src/lib/sampler/wait.c ---- */
/* Waiting for the rings, for the time, and for other threads; no signals. */
#include <sys/epoll.h>

enum {
	PSAMPLE_FREE,
	PSAMPLE_HELD,
	PSAMPLE_WANTED,
	PSAMPLE_FUTEX_WAIT = 128,
	PSAMPLE_FUTEX_WAKE = 129
};

/* wait.c */
/* A futex, so that a program without threads needs no thread library. */
static void psample_lock(const struct psample *ps)
{
	int *lock = (int *)(uintptr_t)&ps->lock, state = PSAMPLE_HELD;

	while (__atomic_exchange_n(lock, state, __ATOMIC_ACQUIRE)) {
		if (state == PSAMPLE_WANTED)
			psample_syscall(SYS_futex, lock,
					(long)PSAMPLE_FUTEX_WAIT,
					(long)PSAMPLE_WANTED, 0L);
		state = PSAMPLE_WANTED;
	}
}

static int psample_unlock(const struct psample *ps, int result)
{
	int *lock = (int *)(uintptr_t)&ps->lock;

	if (__atomic_exchange_n(lock, PSAMPLE_FREE, __ATOMIC_RELEASE) ==
	    PSAMPLE_WANTED)
		psample_syscall(SYS_futex, lock, (long)PSAMPLE_FUTEX_WAKE, 1L);
	return result;
}

/* By edges, since a ring hangs up for ever once its opener's thread exits. */
static int psample_wait_for(const struct psample *ps, int fd, uint32_t how)
{
	struct epoll_event event;

	memset(&event, 0, sizeof(event));
	event.events = (uint32_t)EPOLLIN | how;
	return epoll_ctl(ps->epoll_fd, EPOLL_CTL_ADD, fd, &event);
}

static int psample_wait_open(struct psample *ps)
{
	const struct psample_rings *rings = &ps->source.rings;
	unsigned i;
	int failed;

	ps->epoll_fd =
		(int)psample_syscall(SYS_epoll_create1, (long)PSAMPLE_CLOEXEC);
	if (ps->epoll_fd >= 0)
		ps->timer_fd = (int)psample_syscall(SYS_timerfd_create,
						    (long)PSAMPLE_MONOTONIC,
						    (long)PSAMPLE_CLOEXEC);
	failed = ps->timer_fd < 0 || psample_wait_for(ps, ps->timer_fd, 0);
	for (i = 0; !failed && rings->size && i < rings->count; i++)
		failed = psample_wait_for(ps, rings->ring[i].fd,
					  (uint32_t)EPOLLET);
	if (failed && errno == EMFILE)
		return psample_out_of_files(&ps->source);
	if (failed)
		return psample_say(
			&ps->log, -errno,
			"cannot wait for samples (error %d); the kernel needs CONFIG_EPOLL and CONFIG_TIMERFD",
			errno);
	return ps->log.error;
}

static void psample_wait_close(struct psample *ps)
{
	if (ps->epoll_fd >= 0)
		close(ps->epoll_fd);
	if (ps->timer_fd >= 0)
		close(ps->timer_fd);
}

static void psample_await(const struct psample *ps, int timeout_ms)
{
	struct epoll_event events[16];

	epoll_wait(ps->epoll_fd, events, PSAMPLE_COUNT(events), timeout_ms);
}

/* Makes the descriptor readable after that many nanoseconds; 0 means never. */
static void psample_wake_in(const struct psample *ps, uint64_t delay)
{
	long times[4] = { 0, 0, 0, 0 };

	times[3] = (long)PSAMPLE_MIN(delay, PSAMPLE_SECOND - 1);
#ifdef SYS_timerfd_settime32
	psample_syscall(SYS_timerfd_settime32, (long)ps->timer_fd, 0L, times,
			0L);
#else
	psample_syscall(SYS_timerfd_settime, (long)ps->timer_fd, 0L, times, 0L);
#endif
}

int psample_fd(const struct psample *ps)
{
	return ps->epoll_fd;
}

/* ---- src/lib/sampler/control.c ---- */
/* Starting, polling and stopping. */

/* Early ticks come soon, to open programs' files before they can vanish. */
#define PSAMPLE_FIRST_TICK (50 * PSAMPLE_MILLISECOND)

static void psample_schedule(struct psample *ps, uint64_t now)
{
	const struct psample_capture *capture = psample_capturing(ps);
	int blocked = capture && capture->blocked && !capture->window &&
		      !capture->write_error;
	uint64_t delay = blocked ? PSAMPLE_FIRST_TICK : 0;

	if (ps->phase == PSAMPLE_RUNNING && !blocked) {
		delay = ps->tick;
		ps->tick = PSAMPLE_MIN(2 * ps->tick, PSAMPLE_SECOND);
		if (psample_profiling(ps) && ps->slice_end < now + delay)
			delay = ps->slice_end > now ? ps->slice_end - now : 1;
	}
	ps->next_tick = now + delay;
	/* A thread in psample_run() must see that it was stopped. */
	psample_wake_in(
		ps, ps->nr_runners && ps->phase != PSAMPLE_RUNNING ? 1 : delay);
}

static void psample_begin(struct psample *ps)
{
	ps->origin = ps->stopped_at = psample_now(PSAMPLE_MONOTONIC);
	ps->slice_start = ps->origin;
	ps->slice_end = ps->origin + ps->slice_length;
	ps->tick = PSAMPLE_FIRST_TICK;
	if (psample_capturing(ps))
		psample_begin_epoch(ps);
}

/* Reading all of /proc takes long enough to overflow the rings. */
static void psample_go(struct psample *ps)
{
	int first = ps->phase == PSAMPLE_NEW, profiling = psample_profiling(ps);
	int everything = ps->source.scope == PSAMPLE_WHOLE_CPUS;
	int waits_for_exec = first && ps->source.on_exec;
	uint64_t now;

	if (profiling && everything && (first || psample_off_cpu(ps)))
		psample_synthesize(ps);
	if (first)
		psample_begin(ps);
	else
		ps->profile.round++;
	if (profiling)
		psample_note_times(ps, -1);
	ps->phase = PSAMPLE_RUNNING;
	now = psample_now(PSAMPLE_MONOTONIC);
	if (!waits_for_exec) {
		psample_source_enable(&ps->source, 1);
		if (profiling && !everything && (first || psample_off_cpu(ps)))
			psample_synthesize(ps);
		if (psample_off_cpu(ps))
			psample_find_sleepers(ps, now);
	}
	psample_stream(ps);
	psample_schedule(ps, now);
}

static void psample_halt(struct psample *ps)
{
	if (ps->phase == PSAMPLE_RUNNING) {
		psample_source_enable(&ps->source, 0);
		ps->stopped_at = psample_now(PSAMPLE_MONOTONIC);
		ps->phase = PSAMPLE_STOPPED;
		psample_settle_losses(ps);
		if (psample_off_cpu(ps))
			psample_charge_waits(ps, ps->stopped_at);
		if (psample_profiling(ps))
			psample_note_times(ps, 1);
	}
	ps->nr_stops++;
}

int psample_start(struct psample *ps)
{
	psample_lock(ps);
	if (ps->phase == PSAMPLE_FINISHED)
		return psample_unlock(ps, -EINVAL);
	if (ps->phase != PSAMPLE_RUNNING)
		psample_go(ps);
	return psample_unlock(ps, ps->log.error);
}

int psample_stop(struct psample *ps)
{
	psample_lock(ps);
	psample_halt(ps);
	psample_stream(ps);
	psample_schedule(ps, 0);
	return psample_unlock(ps, ps->log.error);
}

int psample_finish(struct psample *ps)
{
	struct psample_capture *capture = psample_capturing(ps);
	int error;

	psample_lock(ps);
	if (ps->phase == PSAMPLE_NEW)
		psample_begin(ps);
	psample_halt(ps);
	if (ps->phase != PSAMPLE_FINISHED) {
		ps->phase = PSAMPLE_FINISHED;
		if (psample_profiling(ps))
			psample_explain(ps);
		if (capture)
			psample_write_slice(ps, &ps->profile.tree,
					    ps->stopped_at, PSAMPLE_NAME_ALL);
		if (capture && !capture->window)
			psample_write_stats(&capture->writer, PSAMPLE_CHUNK_END,
					    capture->written);
	}
	error = psample_stream(ps);
	psample_schedule(ps, 0);
	return psample_unlock(ps, error ? error : ps->log.error);
}

static void psample_serve(struct psample *ps)
{
	uint64_t now = psample_now(PSAMPLE_MONOTONIC);
	int due = now >= ps->next_tick;

	if (ps->phase == PSAMPLE_RUNNING) {
		ps->stats[PSAMPLE_STAT_WAKEUPS]++;
		psample_drain(ps);
		if (due && !ps->source.count_only)
			psample_check_health(ps);
	}
	psample_stream(ps);
	if (due || ps->phase != PSAMPLE_RUNNING)
		psample_schedule(ps, now);
}

int psample_poll(struct psample *ps, int timeout_ms)
{
	/* A handle that is stopped has no timer to end the wait. */
	psample_await(ps, timeout_ms < 0 ? 1000 : timeout_ms);
	psample_lock(ps);
	psample_serve(ps);
	return psample_unlock(ps, ps->log.error);
}

int psample_run(struct psample *ps)
{
	unsigned nr_stops;

	psample_lock(ps);
	nr_stops = ps->nr_stops;
	if (ps->phase == PSAMPLE_NEW && !nr_stops)
		psample_go(ps);
	while (ps->phase == PSAMPLE_RUNNING && ps->nr_stops == nr_stops &&
	       !ps->log.error) {
		ps->nr_runners++;
		psample_unlock(ps, 0);
		psample_await(ps, -1);
		psample_lock(ps);
		ps->nr_runners--;
		psample_serve(ps);
	}
	return psample_unlock(ps, ps->log.error);
}

void psample_get_counts(const struct psample *ps, struct psample_counts *counts)
{
	const uint64_t *outcomes = ps->stats + PSAMPLE_STAT_OUTCOMES;
	unsigned i;

	psample_lock(ps);
	counts->samples = ps->stats[PSAMPLE_STAT_SAMPLES];
	counts->lost = ps->stats[PSAMPLE_STAT_LOST];
	counts->throttled = ps->stats[PSAMPLE_STAT_THROTTLED];
	counts->waiting = ps->stats[PSAMPLE_STAT_WAITING];
	counts->whole_stacks = outcomes[PSAMPLE_STACK_WHOLE];
	counts->incomplete_stacks = 0;
	for (i = PSAMPLE_STACK_WHOLE + 1; i < PSAMPLE_NR_OUTCOMES; i++)
		counts->incomplete_stacks += outcomes[i];
	psample_unlock(ps, 0);
}

int psample_read_counter(struct psample *ps, struct psample_counter *counter)
{
	psample_lock(ps);
	*counter = psample_source_read(&ps->source).counter;
	return psample_unlock(ps, 0);
}

/* ---- src/lib/sampler/drain.c ---- */
/* Takes each record from the rings, counts it, and sends it on its way. */

enum {
	/* Starting afresh costs a thread at most one sample. */
	PSAMPLE_MAX_FIRST_IDS = 16384
};

enum psample_strand {
	PSAMPLE_OF_TASKS,
	PSAMPLE_OF_SAMPLES,
	PSAMPLE_OF_SWITCHES,
	PSAMPLE_NR_STRANDS
};

struct psample_first_id {
	uint32_t tid;
	uint32_t strand; /* of which CPU */
	uint64_t id;
};

static uint64_t psample_present(const struct psample *ps)
{
	return ps->phase == PSAMPLE_RUNNING ? psample_now(PSAMPLE_MONOTONIC) :
					      ps->stopped_at;
}

static enum psample_strand
psample_strand_of(const struct psample *ps, const struct psample_record *record)
{
	if (record->type != PSAMPLE_RECORD_SAMPLE)
		return PSAMPLE_OF_TASKS;
	return psample_off_cpu(ps) && record->period == 1 ?
		       PSAMPLE_OF_SWITCHES :
		       PSAMPLE_OF_SAMPLES;
}

/*
 * A thread that was born while we attached may have its own event and an
 * inherited one. Only the first to be heard from counts.
 */
static int psample_is_duplicate(struct psample *ps,
				const struct psample_record *record,
				const struct psample_ring *ring)
{
	const struct psample_rings *rings = &ps->source.rings;
	struct psample_first_id key = { record->writer, 0, 0 }, *first;

	if (ps->first_ids.array.count >= PSAMPLE_MAX_FIRST_IDS)
		psample_table_clear(&ps->first_ids);
	key.strand = (uint32_t)(ring - rings->ring) * PSAMPLE_NR_STRANDS +
		     psample_strand_of(ps, record);
	first = (struct psample_first_id *)psample_table_at(
		&ps->first_ids, psample_table_add(&ps->first_ids, &key));
	if (first && !first->id)
		first->id = record->id;
	if (first && first->id != record->id)
		return 1;
	/* The new thread's ID may have been another's. */
	key.tid = record->tid;
	for (key.strand = 0; record->type == PSAMPLE_RECORD_FORK &&
			     key.strand < rings->count * PSAMPLE_NR_STRANDS;
	     key.strand++) {
		first = (struct psample_first_id *)psample_table_at(
			&ps->first_ids,
			psample_table_find(&ps->first_ids, &key));
		if (first)
			first->id = 0;
	}
	return 0;
}

static void psample_take_sample_record(struct psample *ps,
				       const struct psample_record *record,
				       int cpu)
{
	struct psample_frame frame = { NULL, NULL, record->ip };
	struct psample_thread *thread;
	struct psample_sample sample;
	int outcome;

	sample.time = record->time;
	sample.ip = record->ip;
	sample.count = 1;
	sample.pid = (int)record->pid;
	sample.tid = (int)record->tid;
	sample.cpu = cpu;
	if ((record->misc & PSAMPLE_MISC_MODE) == PSAMPLE_MODE_USER)
		sample.state = PSAMPLE_STATE_USER;
	else
		sample.state = record->tid ? PSAMPLE_STATE_KERNEL :
					     PSAMPLE_STATE_IDLE;
	ps->stats[PSAMPLE_STAT_SAMPLES]++;
	ps->stats[PSAMPLE_STAT_EVENTS] += record->period ? record->period :
							   ps->source.period;
	if (!PSAMPLE_WITH_PROFILE) {
		sample.comm = "";
		sample.frames = &frame;
		sample.depth = 1;
		if (ps->on_sample)
			ps->on_sample(ps->context, &sample);
		return;
	}
	/* Tasks outside our pid namespace have the idle task's number. */
	if (!record->tid && sample.state == PSAMPLE_STATE_USER)
		thread = psample_thread_of(ps, UINT32_MAX, UINT32_MAX);
	else
		thread = psample_thread_of(ps, record->pid, record->tid);
	outcome = psample_trace_record(ps, thread, record);
	if (outcome >= 0)
		ps->stats[PSAMPLE_STAT_OUTCOMES + outcome]++;
	if (thread)
		thread->wait.since = 0;
	psample_charge(ps, thread, psample_keep_trace(ps), &sample);
}

static void psample_note_lost(struct psample *ps, uint64_t total)
{
	if (total > ps->stats[PSAMPLE_STAT_LOST])
		ps->stats[PSAMPLE_STAT_LOST] = total;
}

static void psample_consume(struct psample *ps,
			    const struct psample_record *record,
			    const struct psample_ring *ring)
{
	enum psample_strand strand = psample_strand_of(ps, record);

	if (record->type == PSAMPLE_RECORD_LOST) {
		psample_note_lost(ps, ps->lost_in_records += record->lost);
	} else if (record->type == PSAMPLE_RECORD_THROTTLE) {
		ps->stats[PSAMPLE_STAT_THROTTLED]++;
		ps->idle_throttles += !record->tid;
	} else if (ps->provoking || (ps->source.scope == PSAMPLE_SELF &&
				     record->pid != ps->pid)) {
		return;
	} else if (ps->source.raced && psample_is_duplicate(ps, record, ring)) {
		ps->stats[PSAMPLE_STAT_DUPLICATES] += strand ==
						      PSAMPLE_OF_SAMPLES;
	} else if (strand == PSAMPLE_OF_SAMPLES) {
		psample_take_sample_record(ps, record, ring->cpu);
	} else if (psample_off_cpu(ps) &&
		   (strand == PSAMPLE_OF_SWITCHES ||
		    record->type == PSAMPLE_RECORD_SWITCH)) {
		psample_switched(ps, record, ring->cpu);
	} else if (PSAMPLE_WITH_PROFILE) {
		psample_track(ps, record);
	}
}

/* An old kernel's clock is its own, but no record can come from the future. */
static uint64_t psample_our_time(struct psample *ps, uint64_t time,
				 uint64_t now)
{
	if (!(ps->source.features & PSAMPLE_HAS_CLOCK) &&
	    (int64_t)(now - time) < ps->clock_offset)
		ps->clock_offset = (int64_t)(now - time);
	return PSAMPLE_MIN(time + (uint64_t)ps->clock_offset, now);
}

static void psample_drain(struct psample *ps)
{
	struct psample_rings *rings = &ps->source.rings;
	struct psample_record record;
	struct psample_ring *ring;
	uint64_t now;

	if (ps->source.count_only)
		return;
	psample_rings_begin(rings);
	now = psample_present(ps);
	while ((ring = psample_rings_next(rings))) {
		uint64_t time = psample_our_time(ps, ring->time, now);

		if (PSAMPLE_WITH_PROFILE && psample_keep_up(ps, time)) {
			now = psample_present(ps);
			continue;
		}
		psample_ring_take(rings, ring, &record);
		record.time = time;
		psample_consume(ps, &record, ring);
	}
	if (PSAMPLE_WITH_PROFILE)
		psample_keep_up(ps, now);
}

/* A loss is only told in front of a later record, and at a stop none comes. */
static void psample_settle_losses(struct psample *ps)
{
	psample_drain(ps);
	if (ps->source.count_only)
		return;
	if (ps->source.features & PSAMPLE_HAS_LOST) {
		psample_note_lost(ps, psample_source_read(&ps->source).lost);
		return;
	}
	psample_source_provoke(&ps->source);
	ps->provoking = 1;
	psample_drain(ps);
	ps->provoking = 0;
}

/* ---- src/lib/sampler/track.c ---- */
/*
 * Keeps tasks and mappings in step with the kernel's records, and with /proc.
 */

enum {
	PSAMPLE_EXITS_PER_SWEEP = 256,
	PSAMPLE_MAX_EAGER_MODULES = 512
};

static void psample_tasks_overflow(struct psample *ps)
{
	psample_say(
		&ps->log, PSAMPLE_WARNING,
		"some tasks or mappings found no memory, so their samples are [other] or [unknown]; allow more (--memory)");
}

static int psample_tasks_fit(struct psample *ps)
{
	if (psample_room(ps) >= ps->profile.eighth)
		return 1;
	psample_tasks_overflow(ps);
	return 0;
}

static struct psample_thread *psample_add_thread(struct psample *ps,
						 uint32_t pid, uint32_t tid,
						 const char *comm)
{
	struct psample_thread *thread = NULL;

	if (psample_tasks_fit(ps))
		thread = psample_thread_new(&ps->profile.tasks, pid, tid);
	if (thread)
		psample_thread_name(thread, comm);
	return thread;
}

static struct psample_thread *psample_thread_of(struct psample *ps, uint32_t pid,
						uint32_t tid)
{
	struct psample_thread *thread =
		psample_thread_find(&ps->profile.tasks, tid);
	struct psample_task_stat stat;
	const char *comm = tid ? "[unknown]" : "swapper";

	if (thread && thread->pid == pid)
		return thread;
	/* A task that is being reaped loses its numbers one by one. */
	if (pid == UINT32_MAX || tid == UINT32_MAX)
		pid = tid = UINT32_MAX;
	else if (tid && psample_read_stat(pid, tid, &stat))
		comm = stat.comm;
	return psample_add_thread(ps, pid, tid, comm);
}

static void psample_add_mmap(struct psample *ps, uint32_t pid, uint32_t tid,
			     const struct psample_mmap *mmap)
{
	struct psample_modules *modules = &ps->profile.modules;
	struct psample_process *process =
		psample_process_find(&ps->profile.tasks, pid);
	struct psample_mapping mapping = { mmap->start, mmap->end, mmap->offset,
					   ps->profile.unknown };

	if (!process)
		return;
	/* Even without its module, it must hide what was there before. */
	if (psample_tasks_fit(ps))
		mapping.module = psample_module_get(modules, pid, mmap);
	if (!mapping.module ||
	    psample_space_add(&process->space, &ps->memory, &mapping)) {
		psample_tasks_overflow(ps);
		psample_space_drop(&process->space, &ps->memory);
	} else if (ps->source.scope != PSAMPLE_WHOLE_CPUS &&
		   modules->count < PSAMPLE_MAX_EAGER_MODULES) {
		/* By the time that it is sampled, the file may have gone. */
		psample_module_read(modules, mapping.module, tid, mmap->start,
				    mmap->end);
	}
}

/* Through the thread, since a leader that has exited shows no mappings. */
static unsigned psample_add_maps(struct psample *ps,
				 const struct psample_thread *thread)
{
	struct psample_process *process =
		psample_process_find(&ps->profile.tasks, thread->pid);
	struct psample_lines lines;
	struct psample_mmap mmap;
	unsigned count = 0;
	char *line;

	process->trusted_in = ps->profile.round;
	process->read_in = ps->profile.nr_slices;
	if (psample_lines_open(&lines,
			       psample_open_task_file(thread->pid, thread->tid,
						      "maps")))
		return 0;
	while ((line = psample_next_line(&lines))) {
		if (psample_parse_mmap(line, &mmap)) {
			psample_add_mmap(ps, thread->pid, thread->tid, &mmap);
			count++;
		}
	}
	psample_lines_close(&lines);
	return count;
}

static void psample_read_maps(struct psample *ps, const struct psample_thread *thread)
{
	if (thread->tid && thread->tid != UINT32_MAX)
		psample_add_maps(ps, thread);
}

/* Returns whether it is a kernel thread. */
static int psample_synthesize_thread(struct psample *ps, uint32_t pid,
				     uint32_t tid)
{
	struct psample_task_stat stat;
	struct psample_thread *thread;

	if (!psample_read_stat(pid, tid, &stat) || stat.state == 'Z')
		return 0;
	thread = psample_add_thread(ps, pid, tid, stat.comm);
	ps->stats[stat.kernel_thread ? PSAMPLE_STAT_KERNEL_THREADS :
				       PSAMPLE_STAT_PROC_THREADS]++;
	if (thread && stat.kernel_thread)
		thread->in_kernel = 1;
	else if (thread &&
		 !psample_process_find(&ps->profile.tasks, pid)->trusted_in)
		ps->stats[PSAMPLE_STAT_PROC_MAPPINGS] +=
			psample_add_maps(ps, thread);
	return stat.kernel_thread;
}

static void psample_synthesize_process(struct psample *ps, uint32_t pid)
{
	struct psample_folder threads;
	uint32_t tid;

	if (psample_synthesize_thread(ps, pid, pid))
		return;
	psample_folder_open(&threads, pid);
	while ((tid = psample_folder_next(&threads)))
		if (tid != pid)
			psample_synthesize_thread(ps, pid, tid);
}

static void psample_synthesize(struct psample *ps)
{
	const uint32_t *targets = (const uint32_t *)ps->source.targets.items;
	struct psample_folder processes;
	uint32_t i;

	if (access("/proc/self/maps", F_OK))
		psample_say(
			&ps->log, PSAMPLE_DEGRADED,
			"without /proc, threads and code from before the run stay unknown; mount -t proc proc /proc");
	for (i = 0; i < ps->source.targets.count; i++) {
		if (ps->source.scope == PSAMPLE_THREADS)
			psample_synthesize_thread(
				ps, psample_process_of(targets[i]), targets[i]);
		else
			psample_synthesize_process(ps, targets[i]);
	}
	if (ps->source.scope != PSAMPLE_WHOLE_CPUS)
		return;
	psample_folder_open(&processes, 0);
	while ((i = psample_folder_next(&processes)))
		psample_synthesize_process(ps, i);
}

static void psample_track_comm(struct psample *ps,
			       const struct psample_record *record)
{
	struct psample_tasks *tasks = &ps->profile.tasks;
	struct psample_thread *thread = psample_thread_find(tasks, record->tid);
	struct psample_process *process;

	/* A thread that executes a program takes over its leader's ID. */
	if (!thread || thread->exited || thread->pid != record->pid)
		psample_add_thread(ps, record->pid, record->tid, record->comm);
	else
		psample_thread_name(thread, record->comm);
	process = psample_process_find(tasks, record->pid);
	if (process && record->misc & PSAMPLE_MISC_EXEC) {
		psample_space_drop(&process->space, &ps->memory);
		process->trusted_in = ps->profile.round;
		process->read_in = 0;
	}
}

static void psample_track_exit(struct psample *ps, uint32_t tid)
{
	struct psample_tasks *tasks = &ps->profile.tasks;
	struct psample_thread *thread = psample_thread_find(tasks, tid);

	if (thread) {
		thread->exited = 1;
		thread->wait.since = 0;
	}
	/* Each sweep visits every thread, so many threads mean fewer sweeps. */
	if (++tasks->nr_exits >=
	    PSAMPLE_EXITS_PER_SWEEP + tasks->threads.array.count / 8)
		psample_tasks_sweep(tasks, 0);
}

static void psample_track(struct psample *ps, const struct psample_record *record)
{
	const struct psample_thread *parent;

	if (!record->pid)
		return;
	switch (record->type) {
	case PSAMPLE_RECORD_MMAP:
		ps->stats[PSAMPLE_STAT_MMAPS]++;
		psample_thread_of(ps, record->pid, record->tid);
		psample_add_mmap(ps, record->pid, record->tid, &record->mmap);
		break;
	case PSAMPLE_RECORD_COMM:
		ps->stats[PSAMPLE_STAT_COMMS]++;
		psample_track_comm(ps, record);
		break;
	case PSAMPLE_RECORD_FORK:
		ps->stats[PSAMPLE_STAT_FORKS]++;
		parent = psample_thread_of(ps, record->parent_pid,
					   record->parent_tid);
		if (parent && psample_tasks_fit(ps))
			psample_tasks_fork(&ps->profile.tasks, record->pid,
					   record->tid, parent);
		break;
	case PSAMPLE_RECORD_EXIT:
		ps->stats[PSAMPLE_STAT_EXITS]++;
		psample_track_exit(ps, record->tid);
		break;
	}
}

/* ---- src/lib/sampler/kernel_code.c ---- */
/* Places kernel addresses in the kernel or in one of its modules. */

static void psample_add_kernel_part(void *context,
				    const struct psample_kernel_part *part)
{
	struct psample *ps = (struct psample *)context;
	struct psample_profile *profile = &ps->profile;
	const struct psample_mapping *next =
		psample_space_above(profile->kernel_modules, part->base);
	struct psample_mapping mapping = { part->base, part->base + part->size,
					   0, NULL };
	char name[64];

	psample_format(name, sizeof(name), "[%s]",
		       part->name ? part->name : "kernel");
	mapping.module = psample_module_named(
		&profile->modules,
		part->name ? PSAMPLE_KIND_KERNEL_MODULE : PSAMPLE_KIND_KERNEL,
		name, part->base);
	if (!part->name)
		profile->kernel = mapping.module;
	if (next && next->start > part->base)
		mapping.end = PSAMPLE_MIN(mapping.end, next->start);
	if (mapping.module)
		psample_space_add(&profile->kernel_modules, &ps->memory,
				  &mapping);
}

static void psample_list_kernel(struct psample *ps)
{
	const struct psample_kernel_part hidden = { NULL, 0, 0 };
	struct psample_profile *profile = &ps->profile;
	int error;

	psample_space_drop(&profile->kernel_modules, &ps->memory);
	error = psample_kernel_parts(psample_add_kernel_part, ps);
	profile->kernel_listed = 1;
	profile->kernel_hidden = error == -EPERM;
	if (profile->kernel_hidden) {
		psample_add_kernel_part(ps, &hidden);
		psample_say(
			&ps->log, PSAMPLE_WARNING,
			"kernel addresses are hidden, so all of them are one [kernel]; run as root, with kernel.kptr_restrict at 0 or 1");
	} else if (error) {
		psample_say(
			&ps->log, PSAMPLE_WARNING,
			"without /proc/kallsyms the kernel's functions have no names; set CONFIG_KALLSYMS=y, or give its vmlinux to report --symbol-dir");
	}
}

/* kernel_code.c */
static void psample_locate_kernel(struct psample *ps, uint64_t pc,
				  struct psample_place *place)
{
	struct psample_profile *profile = &ps->profile;
	const struct psample_mapping *mapping;

	if (!profile->kernel_listed)
		psample_list_kernel(ps);
	mapping = psample_space_above(profile->kernel_modules, pc);
	place->module = mapping && mapping->start <= pc ? mapping->module :
							  profile->kernel;
	place->address = 0;
	if (place->module && !profile->kernel_hidden)
		place->address = pc - place->module->base;
}

/* ---- src/lib/sampler/stack.c ---- */
/* From a sample's addresses and registers to its frames. */

#define PSAMPLE_ARM_VECTORS UINT64_C(0xffff0000)

struct psample_whereabouts {
	struct psample *ps;
	const struct psample_space *space;
	uint32_t tid;
};

/* The frames in the kernel's chain that follow the mark @whose. */
static const uint64_t *psample_chain_of(const struct psample_record *record,
					uint64_t whose, unsigned *length)
{
	unsigned first = 0;

	while (first < record->chain_length && record->chain[first++] != whose)
		;
	for (*length = 0; first + *length < record->chain_length &&
			  record->chain[first + *length] < PSAMPLE_CHAIN_MARKS;)
		++*length;
	return *length ? record->chain + first : NULL;
}

static const struct psample_mapping *
psample_mapping_at(const struct psample_space *space, uint64_t pc)
{
	const struct psample_mapping *mapping = psample_space_above(space, pc);

	return mapping && mapping->start <= pc ? mapping : NULL;
}

static int psample_locate(void *context, uint64_t pc,
			  struct psample_place *place)
{
	const struct psample_whereabouts *where =
		(const struct psample_whereabouts *)context;
	const struct psample_mapping *mapping =
		psample_mapping_at(where->space, pc);
	struct psample_modules *modules = &where->ps->profile.modules;
	struct psample_module *module = mapping ? mapping->module : NULL;

	place->pc = place->address = pc;
	if (module && !module->tried)
		psample_module_read(modules, module, where->tid, mapping->start,
				    mapping->end);
	if (module && module->kind != PSAMPLE_KIND_ANONYMOUS)
		place->address += mapping->offset - mapping->start;
	/* No record tells of this page, which every ARM process has. */
	if (PSAMPLE_CARRIES(PSAMPLE_ARM) &&
	    pc >> 12 == PSAMPLE_ARM_VECTORS >> 12 && !module) {
		module = psample_module_named(modules, PSAMPLE_KIND_UNREAD,
					      "[vectors]", 0);
		place->address = pc - PSAMPLE_ARM_VECTORS;
	}
	place->module = module;
	place->elf = module ? module->elf : NULL;
	place->path = module ? module->path : "";
	if (place->elf)
		place->address =
			psample_elf_address(place->elf, place->address);
	return module != NULL;
}

/*
 * Asks /proc if records may have been missed, or if a running @pc is nowhere.
 */
static struct psample_whereabouts
psample_whereabouts_of(struct psample *ps, const struct psample_thread *thread,
		       uint64_t pc)
{
	struct psample_whereabouts where = { ps, NULL, 0 };
	const struct psample_process *process;

	if (!thread)
		return where;
	process = psample_process_find(&ps->profile.tasks, thread->pid);
	if (process->trusted_in != ps->profile.round ||
	    (pc && process->read_in != ps->profile.nr_slices &&
	     !psample_mapping_at(process->space, pc)))
		psample_read_maps(ps, thread);
	where.space = process->space;
	where.tid = thread->tid;
	return where;
}

/* Callers' entries are return addresses, which may lie past their function. */
static void psample_trace_chain(struct psample *ps,
				struct psample_whereabouts *where,
				const uint64_t *chain, unsigned length)
{
	struct psample_trace *trace = &ps->profile.trace;
	unsigned i;

	for (i = 0; i < length && trace->depth < trace->capacity; i++) {
		struct psample_place *place = &trace->places[trace->depth++];

		if (where) {
			if (!psample_locate(where, chain[i] - (i > 0), place) &&
			    i) {
				trace->depth--;
				break;
			}
			continue;
		}
		psample_locate_kernel(ps, chain[i] - (i > 0), place);
		if (ps->profile.kernel_hidden)
			break;
	}
}

/*
 * The kernel's copy ends at a page that was never touched, as in a large
 * buffer. Reading a byte of each maps the page of zeros there, for the samples
 * to come.
 */
static void psample_bridge_hole(uint32_t tid,
				const struct psample_snapshot *snapshot)
{
#ifdef SYS_process_vm_readv
	char bytes[16];
	uintptr_t to[] = { (uintptr_t)bytes, sizeof(bytes) };
	uintptr_t from[sizeof(bytes)][2];
	/* A copy may stop a little short of the page that failed. */
	uintptr_t hole = (uintptr_t)psample_snapshot_sp(snapshot) +
			 snapshot->stack_size + 255;
	unsigned i;

	for (i = 0; i < sizeof(bytes); i++, hole += 4096) {
		from[i][0] = hole;
		from[i][1] = 1;
	}
	psample_syscall(SYS_process_vm_readv, (long)tid, to, 1L, from, (long)i,
			0L);
#else
	(void)tid;
	(void)snapshot;
#endif
}

static int psample_trace_user(struct psample_whereabouts *where,
			      const struct psample_snapshot *snapshot,
			      const uint64_t *chain, unsigned length)
{
	const struct psample_locator locator = { psample_locate, where };
	struct psample_profile *profile = &where->ps->profile;
	struct psample_trace *trace = &profile->trace;
	unsigned before = trace->depth;
	enum psample_outcome outcome;

	if (!PSAMPLE_WITH_UNWIND || !where->ps->source.stacks) {
		psample_trace_chain(where->ps, where, chain, length);
		return -1;
	}
	if (where->ps->source.stacks == PSAMPLE_STACKS_FP)
		outcome = psample_unwind_chain(profile->unwinder, snapshot,
					       chain, length, &locator, trace);
	else
		outcome = psample_unwind(profile->unwinder, snapshot, &locator,
					 trace);
	if (outcome == PSAMPLE_STACK_BAD_RETURN && !snapshot->cut)
		psample_bridge_hole(where->tid, snapshot);
	if (trace->depth == before)
		psample_trace_chain(where->ps, where, chain, length > 0);
	if (outcome != PSAMPLE_STACK_WHOLE)
		trace->places[trace->depth++].module = profile->incomplete;
	return (int)outcome;
}

/* Without registers to say so, the code that it runs tells what a task is. */
static void psample_guess_machine(struct psample_whereabouts *where,
				  uint64_t pc,
				  struct psample_snapshot *snapshot)
{
	struct psample_place place;

	snapshot->machine = PSAMPLE_NATIVE;
	snapshot->word = sizeof(long);
	snapshot->big_endian = PSAMPLE_BIG_ENDIAN;
	if (psample_locate(where, pc, &place) && place.elf) {
		snapshot->machine = place.elf->machine;
		snapshot->word = place.elf->word;
	}
}

static uint16_t psample_machine_of(int wide)
{
	switch (PSAMPLE_NATIVE) {
	case PSAMPLE_X86:
	case PSAMPLE_X86_64:
		return wide ? PSAMPLE_X86_64 : PSAMPLE_X86;
	case PSAMPLE_ARM:
	case PSAMPLE_AARCH64:
		return wide ? PSAMPLE_AARCH64 : PSAMPLE_ARM;
	default:
		return wide == (sizeof(long) == 8) ? PSAMPLE_NATIVE : 0;
	}
}

static void psample_snapshot_of(const struct psample_record *record,
				uint64_t known,
				struct psample_snapshot *snapshot)
{
	const uint64_t *value = record->regs;
	unsigned reg;

	snapshot->machine = psample_machine_of(record->abi != PSAMPLE_ABI_32);
	snapshot->word = record->abi == PSAMPLE_ABI_32 ? 4 : 8;
	snapshot->big_endian = PSAMPLE_BIG_ENDIAN;
	snapshot->known = known;
	for (reg = 0; known; reg++, known >>= 1)
		if (known & 1)
			snapshot->regs[reg] = *value++;
	/*
	 * Before Linux 5.8, an AArch64 kernel gives ARM's pc only as its own.
	 */
	if (snapshot->machine == PSAMPLE_ARM && reg == PSAMPLE_MAX_REGS)
		snapshot->regs[15] = snapshot->regs[32];
	snapshot->stack = record->stack;
	snapshot->stack_size = record->stack_size;
	snapshot->cut = record->stack_size == record->stack_room;
}

static int psample_trace_record(struct psample *ps,
				const struct psample_thread *thread,
				const struct psample_record *record)
{
	unsigned mode = record->misc & PSAMPLE_MISC_MODE, length;
	int running = mode == PSAMPLE_MODE_USER;
	struct psample_whereabouts where;
	struct psample_snapshot snapshot;
	const uint64_t *chain;

	ps->profile.trace.depth = 0;
	if (mode == PSAMPLE_MODE_KERNEL) {
		chain = psample_chain_of(record, PSAMPLE_CHAIN_KERNEL, &length);
		psample_trace_chain(ps, NULL, chain ? chain : &record->ip,
				    chain ? length : 1);
	}
	chain = psample_chain_of(record, PSAMPLE_CHAIN_USER, &length);
	if (!chain && running) {
		chain = &record->ip;
		length = 1;
	}
	if (!chain && (!record->abi || !record->tid))
		return -1;
	where = psample_whereabouts_of(ps, thread, running ? record->ip : 0);
	if (PSAMPLE_WITH_UNWIND && record->abi) {
		psample_snapshot_of(record, ps->source.rings.layout.regs,
				    &snapshot);
		/* In exec and exit, they belong to a program that has gone. */
		if (!running && !snapshot.stack_size &&
		    !psample_mapping_at(where.space,
					psample_snapshot_pc(&snapshot)))
			return -1;
	} else if (PSAMPLE_WITH_UNWIND && ps->source.stacks && chain) {
		memset(&snapshot, 0, sizeof(snapshot));
		psample_guess_machine(&where, *chain, &snapshot);
	}
	return psample_trace_user(&where, &snapshot, chain, length);
}

/* Tells @snapshot what kind of machine runs the code at @pc. */
static void psample_identify(struct psample *ps, const struct psample_thread *thread,
			     uint64_t pc, struct psample_snapshot *snapshot)
{
	struct psample_whereabouts where =
		psample_whereabouts_of(ps, thread, pc);

	psample_guess_machine(&where, pc, snapshot);
}

static int psample_trace_snapshot(struct psample *ps,
				  const struct psample_thread *thread, uint64_t pc,
				  const struct psample_snapshot *snapshot)
{
	struct psample_whereabouts where =
		psample_whereabouts_of(ps, thread, pc);

	ps->profile.trace.depth = 0;
	return psample_trace_user(&where, snapshot, &pc, 1);
}

/* ---- src/lib/sampler/charge.c ---- */
/* Counts a trace in the profile, and shows it to the caller. */

static uint32_t psample_keep_trace(struct psample *ps)
{
	struct psample_profile *profile = &ps->profile;
	struct psample_place *places = profile->trace.places, *place;
	uint32_t stack = 0;

	if (!profile->trace.depth)
		places[profile->trace.depth++].module = NULL;
	for (place = places; place < places + profile->trace.depth; place++) {
		if (!place->module)
			place->module = profile->unknown;
		if (place->module->kind == PSAMPLE_KIND_LABEL)
			place->address = 0;
	}
	do {
		place--;
		stack = psample_tree_add_call(&profile->tree, stack,
					      place->module, place->address);
	} while (stack && place > places);
	return stack;
}

static void psample_load_trace(struct psample *ps, const struct psample_tree *tree,
			       uint32_t id)
{
	struct psample_trace *trace = &ps->profile.trace;
	const struct psample_tree_stack *stack;

	for (trace->depth = 0; (stack = psample_tree_stack_at(tree, id));
	     id = stack->caller) {
		trace->places[trace->depth].module = stack->module;
		trace->places[trace->depth++].address = stack->address;
	}
}

static void psample_show_trace(struct psample *ps, struct psample_sample *sample)
{
	const struct psample_trace *trace = &ps->profile.trace;
	struct psample_frame *frames = ps->profile.frames;
	unsigned i;

	frames->module = "[other]";
	frames->function = NULL;
	frames->address = 0;
	for (i = 0; i < trace->depth; i++) {
		frames[i].module = trace->places[i].module->path;
		frames[i].function = NULL;
		frames[i].address = trace->places[i].address;
	}
	sample->frames = frames;
	sample->depth = PSAMPLE_MAX(trace->depth, 1u);
}

static uint32_t psample_keep_thread(struct psample_tree *tree,
				    struct psample_thread *thread)
{
	struct psample_tree_thread key;

	if (thread && !thread->tree_id) {
		key.pid = thread->pid;
		key.tid = thread->tid;
		memcpy(key.comm, thread->comm, sizeof(key.comm));
		thread->tree_id = psample_tree_add_thread(tree, &key);
	}
	return thread ? thread->tree_id : 0;
}

static void psample_charge(struct psample *ps, struct psample_thread *thread,
			   uint32_t stack, struct psample_sample *sample)
{
	const struct psample_capture *capture = psample_capturing(ps);
	enum psample_slicing slicing = PSAMPLE_UNSLICED;
	struct psample_slice_entry entry;

	entry.key.thread = psample_keep_thread(&ps->profile.tree, thread);
	entry.key.stack = stack;
	entry.key.cpu = (uint16_t)sample->cpu;
	entry.key.state = (uint16_t)sample->state;
	entry.count = (uint32_t)sample->count;
	entry.time = 0;
	if (capture)
		slicing = capture->timeline ? PSAMPLE_TIMED : PSAMPLE_SLICED;
	if (slicing == PSAMPLE_TIMED && sample->time > ps->slice_start)
		entry.time =
			(uint32_t)((sample->time - ps->slice_start) / 1000);
	if (psample_tree_charge(&ps->profile.tree, entry, slicing))
		ps->stats[PSAMPLE_STAT_OTHER] += sample->count;
	if (!ps->on_sample)
		return;
	if (sample->state >= PSAMPLE_STATE_BLOCKED)
		psample_load_trace(ps, &ps->profile.tree, stack);
	sample->comm = thread ? thread->comm : "[other]";
	psample_show_trace(ps, sample);
	ps->on_sample(ps->context, sample);
}

/* ---- src/lib/unwind/abi.h ---- */
/* The former names, until the sampler calls psample_snapshot_set_sp_pc(). */
#define psample_abi psample_arch
#define psample_abi_of psample_arch_of

/* ---- src/lib/sampler/off_cpu.c ---- */
/* Time off the CPU, charged in sampling periods to the stack that waited. */

/* What is left over goes to the next wait, so that short ones add up. */
static void psample_charge_wait(struct psample *ps,
				struct psample_thread *thread, uint64_t until)
{
	struct psample_wait *wait = &thread->wait;
	struct psample_sample sample;
	uint64_t time;

	if (!wait->since || until <= wait->since)
		return;
	time = until - wait->since + wait->spare;
	wait->since = until;
	wait->spare = time % ps->source.period;
	memset(&sample, 0, sizeof(sample));
	sample.count = (uint32_t)(time / ps->source.period);
	if (!sample.count)
		return;
	sample.time = until;
	sample.pid = (int)thread->pid;
	sample.tid = (int)thread->tid;
	sample.cpu = wait->cpu;
	sample.state = (enum psample_state)wait->state;
	ps->stats[PSAMPLE_STAT_WAITING] += sample.count;
	psample_charge(ps, thread, wait->stack, &sample);
}

static void psample_charge_waits(struct psample *ps, uint64_t until)
{
	struct psample_thread *thread;
	uint32_t i;

	for (i = 0; (thread = psample_thread_at(&ps->profile.tasks, i)); i++)
		psample_charge_wait(ps, thread, until);
}

/* With no stack to be had, the time still goes to the thread. */
static uint32_t psample_unknown_wait(struct psample *ps)
{
	ps->profile.trace.depth = 0;
	return psample_keep_trace(ps);
}

/*
 * At each switch away the sample with the stack comes first, then the record.
 */
static void psample_switched(struct psample *ps, const struct psample_record *record,
			     int cpu)
{
	struct psample_thread *thread;
	struct psample_wait *wait;

	ps->stats[PSAMPLE_STAT_SWITCHES] += record->type ==
					    PSAMPLE_RECORD_SWITCH;
	if (!record->tid || record->tid == UINT32_MAX)
		return;
	thread = psample_thread_of(ps, record->pid, record->tid);
	if (!thread || thread->exited)
		return;
	wait = &thread->wait;
	if (record->type == PSAMPLE_RECORD_SAMPLE) {
		psample_trace_record(ps, thread, record);
		wait->stack = psample_keep_trace(ps);
		wait->since = 0;
	} else if (record->misc & PSAMPLE_MISC_SWITCH_OUT) {
		if (!wait->has_stack)
			wait->stack = psample_unknown_wait(ps);
		wait->since = record->time;
		wait->cpu = (uint16_t)cpu;
		wait->state = record->misc & PSAMPLE_MISC_PREEMPTED ?
				      PSAMPLE_STATE_PREEMPTED :
				      PSAMPLE_STATE_BLOCKED;
	} else {
		psample_charge_wait(ps, thread, record->time);
		wait->since = 0;
	}
	wait->has_stack = record->type == PSAMPLE_RECORD_SAMPLE;
}

/* "syscall" ends with the stack pointer and the pc of a thread that sleeps. */
static uint32_t psample_sleeper_stack(struct psample *ps,
				      const struct psample_thread *thread)
{
	const struct psample_source *source = &ps->source;
	struct psample_snapshot snapshot;
	const struct psample_abi *abi;
	uint64_t sp = 0, pc = 0;
	const char *at;
	char text[256];

	psample_read_text(psample_open_task_file(thread->pid, thread->tid,
						 "syscall"),
			  text, sizeof(text));
	for (at = text; (at = strchr(at, 'x'));) {
		at++;
		sp = pc;
		pc = psample_parse(&at, 16);
	}
	if (!pc)
		return psample_unknown_wait(ps);
	memset(&snapshot, 0, sizeof(snapshot));
	psample_identify(ps, thread, pc, &snapshot);
	abi = PSAMPLE_WITH_UNWIND ? psample_abi_of(snapshot.machine) : NULL;
	if (abi && source->features & PSAMPLE_HAS_SNAPSHOT) {
		unsigned sp_number = psample_perf_number(abi, abi->sp);
		unsigned pc_number = psample_perf_number(abi, abi->pc);

		snapshot.regs[sp_number] = sp;
		snapshot.regs[pc_number] = pc;
		snapshot.known = UINT64_C(1) << sp_number |
				 UINT64_C(1) << pc_number;
		snapshot.stack = source->rings.spare;
		snapshot.stack_size = (uint32_t)psample_read_memory(
			thread->tid, sp, source->rings.spare,
			source->stack_bytes);
		snapshot.cut = snapshot.stack_size == source->stack_bytes;
	}
	psample_trace_snapshot(ps, thread, pc, &snapshot);
	return psample_keep_trace(ps);
}

/* A thread that is asleep from the start may never be heard from. */
static void psample_find_sleepers(struct psample *ps, uint64_t now)
{
	struct psample_task_stat stat;
	struct psample_thread *thread;
	uint32_t i;

	for (i = 0; (thread = psample_thread_at(&ps->profile.tasks, i)); i++) {
		memset(&thread->wait, 0, sizeof(thread->wait));
		if (thread->in_kernel || !thread->tid ||
		    !psample_read_stat(thread->pid, thread->tid, &stat) ||
		    stat.state == 'R' || stat.state == 'Z')
			continue;
		thread->wait.stack = psample_sleeper_stack(ps, thread);
		thread->wait.state = PSAMPLE_STATE_BLOCKED;
		thread->wait.cpu = (uint16_t)ps->source.rings.ring->cpu;
		thread->wait.since = now;
	}
}

/* ---- src/lib/sampler/naming.c ---- */
/* Names the profile's new frames, a module at a time. */

enum {
	/* How many times as long as a symbol table took, to leave it alone. */
	PSAMPLE_REST_LIVE = 10,
	PSAMPLE_REST = 300,
	/* The hot functions are met early, so after that it rests this long. */
	PSAMPLE_REST_SECONDS = 4
};

/* The kernel keeps its modules' names too, by their run-time addresses. */
static struct psample_module *psample_namer(const struct psample *ps,
					    struct psample_module *module)
{
	if (module->kind == PSAMPLE_KIND_KERNEL_MODULE && ps->profile.kernel)
		return ps->profile.kernel;
	return module;
}

/* The name of the function around a frame or NULL, and where that starts. */
static const char *psample_frame_name(const struct psample *ps,
				      struct psample_module *module, uint64_t address,
				      uint64_t *start)
{
	const struct psample_module *namer = psample_namer(ps, module);
	const struct psample_function *function =
		psample_function_at(namer, address + module->base);

	if (!PSAMPLE_WITH_SYMBOLS || !function)
		return NULL;
	*start = function->start - module->base;
	return psample_function_name(namer, function);
}

/*
 * Takes frames off the module's list of unnamed ones: those whose function is
 * known, which the capture is then told of, and with @all the rest too.
 */
static void psample_settle_names(struct psample *ps, struct psample_tree *tree,
				 uint32_t id, int all)
{
	struct psample_tree_module *entry = psample_tree_module_at(tree, id);
	struct psample_module *namer = psample_namer(ps, entry->module);
	struct psample_capture *capture = psample_capturing(ps);
	uint64_t base = entry->module->base;
	uint32_t *link = &entry->unnamed;
	struct psample_tree_frame *frame;

	while ((frame = psample_tree_frame_at(tree, *link))) {
		struct psample_function *function =
			psample_function_at(namer, frame->address + base);

		if (function && capture && function->mark != capture->epoch) {
			function->mark = capture->epoch;
			psample_write_name(
				&capture->writer, id, function->start - base,
				function->size,
				psample_function_name(namer, function));
		}
		if (function || (all && *link <= tree->due_frames))
			*link = frame->unnamed;
		else
			link = &frame->unnamed;
	}
}

/* It may move the items of the profile's tree. */
static void psample_pause(void *context)
{
	struct psample *ps = (struct psample *)context;

	if (ps->nested)
		psample_drain(ps);
}

/* Looks up the unnamed frames of every module that @namer has the names of. */
static void psample_learn_names(struct psample *ps, struct psample_tree *tree,
				struct psample_module *namer)
{
	struct psample_array addresses = { NULL, 0, 0 };
	uint64_t began = psample_now(PSAMPLE_THREAD_TIME);
	const struct psample_tree_frame *frame;
	uint32_t id;

	for (id = 1; id <= tree->due_modules; id++) {
		const struct psample_tree_module *entry =
			psample_tree_module_at(tree, id);

		if (psample_namer(ps, entry->module) != namer)
			continue;
		for (frame = psample_tree_frame_at(tree, entry->unnamed); frame;
		     frame = psample_tree_frame_at(tree, frame->unnamed)) {
			uint64_t *address = (uint64_t *)psample_array_add(
				&ps->memory, &addresses, sizeof(*address), 1);

			if (address)
				*address = frame->address + entry->module->base;
		}
	}
	switch (psample_module_learn(namer, &ps->memory, &addresses,
				     psample_pause, ps)) {
	case -ENOMEM:
		psample_say(
			&ps->log, PSAMPLE_WARNING,
			"some names found no memory; allow more (--memory), or add them with report --symbol-dir");
		break;
	case -EPERM:
		if (namer->kind == PSAMPLE_KIND_ANONYMOUS)
			psample_say(
				&ps->log, PSAMPLE_WARNING,
				"/tmp/perf-%u.map is ignored; it must be a plain file of that process's user, up to 256 MiB",
				namer->identity.pid);
	}
	psample_array_free(&ps->memory, &addresses);
	for (id = 1; id <= tree->due_modules; id++)
		if (psample_namer(ps,
				  psample_tree_module_at(tree, id)->module) ==
		    namer)
			psample_settle_names(ps, tree, id, 1);
	namer->lookup_cost = psample_now(PSAMPLE_THREAD_TIME) - began;
	namer->looked_up_at = psample_present(ps);
}

static int psample_names_are_due(const struct psample *ps,
				 const struct psample_module *namer,
				 enum psample_urgency urgency)
{
	int kernel = namer->kind == PSAMPLE_KIND_KERNEL;
	uint64_t rested = psample_present(ps) - namer->looked_up_at;

	if (kernel ? ps->profile.kernel_hidden :
		     !namer->elf && namer->kind != PSAMPLE_KIND_ANONYMOUS)
		return 0;
	if (urgency == PSAMPLE_NAME_CHEAP)
		return !kernel && rested >= namer->lookup_cost * PSAMPLE_REST &&
		       rested >= PSAMPLE_REST_SECONDS * PSAMPLE_SECOND;
	return !kernel || urgency == PSAMPLE_NAME_ALL ||
	       rested >= namer->lookup_cost * PSAMPLE_REST_LIVE;
}

/*
 * Finding a start can take a search, so it is kept with all that lies between.
 */
static uint64_t psample_start_of(struct psample *ps,
				 struct psample_module *module,
				 uint64_t address)
{
	const struct psample_mapping *known =
		psample_space_above(module->unnamed, address);
	struct psample_mapping range = { 0, address + 1, 0, NULL };

	if (known && known->start <= address)
		return known->start - known->offset;
	range.start = psample_function_start(ps->profile.unwinder, module->elf,
					     address);
	if (range.start)
		psample_space_add(&module->unnamed, &ps->memory, &range);
	psample_pause(ps);
	return range.start;
}

/*
 * Code with no name is still grouped by function, where its start can be had.
 */
static void psample_find_starts(struct psample *ps, struct psample_tree *tree)
{
	while (tree->placed_frames < tree->due_frames) {
		struct psample_tree_frame frame =
			*psample_tree_frame_at(tree, ++tree->placed_frames);
		struct psample_module *module =
			psample_tree_module_at(tree, frame.module)->module;
		uint64_t start;

		if (!module->elf ||
		    psample_frame_name(ps, module, frame.address, &start))
			continue;
		start = psample_start_of(ps, module, frame.address);
		if (start && frame.address - start < UINT32_MAX)
			psample_tree_frame_at(tree, tree->placed_frames)
				->distance =
				(uint32_t)(frame.address - start) + 1;
	}
}

/* naming.c */
static void psample_name_frames(struct psample *ps, struct psample_tree *tree,
				enum psample_urgency urgency)
{
	uint32_t count = PSAMPLE_WITH_SYMBOLS ? tree->due_modules : 0;
	uint32_t id;

	for (id = 1; id <= count; id++)
		psample_settle_names(ps, tree, id, 0);
	for (id = 1; id <= count; id++) {
		const struct psample_tree_module *entry =
			psample_tree_module_at(tree, id);
		struct psample_module *namer = psample_namer(ps, entry->module);

		if (entry->unnamed && psample_names_are_due(ps, namer, urgency))
			psample_learn_names(ps, tree, namer);
	}
	if (PSAMPLE_WITH_UNWIND)
		psample_find_starts(ps, tree);
}

/* ---- src/lib/sampler/epoch.c ---- */
/* Ends slices and epochs, which is what keeps a long run's memory flat. */

enum {
	PSAMPLE_SMALLEST_TREE = 8 << 10,
	PSAMPLE_EPOCH_SECONDS = 60,
	/* A flight recorder holds up to an epoch more than its window. */
	PSAMPLE_FLIGHT_EPOCH_SECONDS = 20,
	PSAMPLE_SLICES_PER_PROBE = 32
};

static void psample_sweep_modules(struct psample *ps)
{
	struct psample_profile *profile = &ps->profile;
	uint32_t id;

	psample_tasks_mark(&profile->tasks);
	psample_space_mark(profile->kernel_modules);
	for (id = 1; id <= profile->tree.modules.array.count; id++)
		psample_tree_module_at(&profile->tree, id)->module->marked = 1;
	profile->unknown->marked = profile->incomplete->marked = 1;
	if (profile->kernel)
		profile->kernel->marked = 1;
	psample_modules_sweep(&profile->modules);
	profile->modules_kept = profile->modules.count;
}

/* Names are kept for the next epoch, unless they may change or crowd it. */
static void psample_forget_names(struct psample *ps)
{
	int short_of_memory = psample_room(ps) < 3 * ps->profile.eighth;
	struct psample_module *module;

	for (module = ps->profile.modules.first; module; module = module->next)
		if (short_of_memory || module->kind == PSAMPLE_KIND_ANONYMOUS)
			psample_module_forget(module, &ps->memory);
}

/* Threads that wait take their stacks along to the new tree. */
static void psample_move_threads(struct psample *ps,
				 const struct psample_tree *old)
{
	struct psample_thread *thread;
	uint32_t i;

	for (i = 0; (thread = psample_thread_at(&ps->profile.tasks, i)); i++) {
		struct psample_wait *wait = &thread->wait;

		thread->tree_id = 0;
		if (psample_off_cpu(ps) && (wait->since || wait->has_stack)) {
			psample_load_trace(ps, old, wait->stack);
			wait->stack = psample_keep_trace(ps);
		}
	}
}

/* The new tree is already taking samples while the old one is named. */
static void psample_end_epoch(struct psample *ps, uint64_t time)
{
	struct psample_capture *capture = psample_capturing(ps);
	struct psample_profile *profile = &ps->profile;
	struct psample_tree old = profile->tree;

	psample_table_free(&old.counts);
	psample_tree_init(&profile->tree, &ps->memory);
	psample_move_threads(ps, &old);
	if (capture) {
		psample_write_slice(ps, &old, time, PSAMPLE_NAME_ALL);
		capture->epoch++;
		capture->epoch_start = time;
		capture->epoch_begun = 0;
	}
	psample_tree_free(&old);
	psample_forget_names(ps);
	psample_sweep_modules(ps);
	profile->kernel_listed = 0;
}

static void psample_tidy(struct psample *ps)
{
	struct psample_profile *profile = &ps->profile;
	int lost = ps->stats[PSAMPLE_STAT_LOST] != profile->lost_before;

	/* A thread alone does not hear of what the others map. */
	if (lost || psample_is_fed(ps) || ps->source.scope == PSAMPLE_THREADS)
		profile->round++;
	profile->lost_before = ps->stats[PSAMPLE_STAT_LOST];
	psample_tasks_sweep(
		&profile->tasks,
		!(++profile->nr_slices % PSAMPLE_SLICES_PER_PROBE) || lost);
	if (profile->modules.count > 2 * profile->modules_kept + 64)
		psample_sweep_modules(ps);
}

static void psample_end_slice(struct psample *ps, uint64_t time)
{
	const struct psample_capture *capture = psample_capturing(ps);
	uint64_t end = time - (time - ps->origin) % ps->slice_length;

	ps->slice_end = end + ps->slice_length;
	if (psample_off_cpu(ps))
		psample_charge_waits(ps, end);
	psample_tidy(ps);
	/* Rather than queue up behind a slow line, the slice grows longer. */
	if (!capture || capture->blocked)
		return;
	if (end >=
	    capture->epoch_start +
		    PSAMPLE_SECOND * (capture->window ?
					      PSAMPLE_FLIGHT_EPOCH_SECONDS :
					      PSAMPLE_EPOCH_SECONDS))
		psample_end_epoch(ps, end);
	else
		psample_write_slice(ps, &ps->profile.tree, end,
				    PSAMPLE_NAME_CHEAP);
}

static int psample_keep_up(struct psample *ps, uint64_t time)
{
	const struct psample_capture *capture = psample_capturing(ps);
	struct psample_tree *tree = &ps->profile.tree;
	size_t eighth = ps->profile.eighth;

	if (time >= ps->slice_end && !ps->nested) {
		psample_end_slice(ps, time);
		return 1;
	}
	/* A table that grows needs about its own size again. */
	tree->full = tree->size > PSAMPLE_SMALLEST_TREE &&
		     tree->size > psample_room(ps);
	if (!capture || ps->nested || time <= capture->epoch_start)
		return 0;
	/* An epoch ends early enough to leave room for the next beside it. */
	if ((!tree->full &&
	     tree->size < (capture->window ? eighth : 2 * eighth)) ||
	    (capture->blocked && capture->writer.queued > 2 * eighth))
		return 0;
	psample_end_epoch(ps, time);
	psample_stream(ps);
	return 1;
}

int psample_reset(struct psample *ps)
{
	if (!psample_profiling(ps))
		return -EOPNOTSUPP;
	psample_lock(ps);
	if (ps->phase == PSAMPLE_FINISHED)
		return psample_unlock(ps, -EINVAL);
	if (ps->phase != PSAMPLE_NEW)
		psample_end_epoch(ps, psample_present(ps));
	return psample_unlock(ps, 0);
}

/* ---- src/lib/sampler/capture.c ---- */
/* Says in a capture's chunks what was measured, and what each slice held. */

enum {
	PSAMPLE_SLICES_PER_WINDOW = 16,
	PSAMPLE_SHORTEST_SLICE_MS = 20
};

static int psample_capture_open(struct psample *ps,
				const struct psample_config *config)
{
	int console = PSAMPLE_WITH_CONSOLE && config->console;
	struct psample_capture *capture =
		(struct psample_capture *)psample_alloc(
			&ps->memory,
			sizeof(*capture) +
				(console ? sizeof(struct psample_armor) : 0));
	unsigned slice_ms = config->last_ms / PSAMPLE_SLICES_PER_WINDOW;

	if (!capture)
		return psample_no_memory(&ps->log);
	ps->capture = capture;
	capture->writer.memory = &ps->memory;
	capture->output.write = config->write;
	capture->output.context = config->context;
	if (console)
		capture->output.armor = (struct psample_armor *)(capture + 1);
	psample_output_begin(&capture->output);
	capture->epoch = 1;
	capture->timeline = config->timeline != 0;
	capture->window = config->last_ms * PSAMPLE_MILLISECOND;
	if (capture->window && slice_ms < 1000)
		ps->slice_length =
			PSAMPLE_MAX(slice_ms,
				    (unsigned)PSAMPLE_SHORTEST_SLICE_MS) *
			PSAMPLE_MILLISECOND;
	psample_format(capture->title, sizeof(capture->title), "%s",
		       config->title ? config->title : "");
	if (config->cpus)
		psample_format(capture->cpus, sizeof(capture->cpus), "%s",
			       config->cpus);
	else if (psample_read_file("/sys/devices/system/cpu/online",
				   capture->cpus, sizeof(capture->cpus)) > 0)
		capture->cpus[strlen(capture->cpus) - 1] = '\0';
	return 0;
}

static void psample_capture_close(struct psample *ps)
{
	while (ps->capture->writer.first)
		psample_writer_drop(&ps->capture->writer, NULL);
	psample_free(&ps->memory, ps->capture);
}

static unsigned psample_header_flags(const struct psample *ps)
{
	const struct psample_source *source = &ps->source;

	return (source->stacks ? PSAMPLE_FLAG_STACKS : 0) |
	       (ps->capture->timeline ? PSAMPLE_FLAG_TIMELINE : 0) |
	       (source->off_cpu ? PSAMPLE_FLAG_OFF_CPU : 0) |
	       (source->scope == PSAMPLE_WHOLE_CPUS ? PSAMPLE_FLAG_WHOLE_CPUS :
						      0) |
	       (psample_is_clock(&source->event) ? PSAMPLE_FLAG_CLOCK : 0) |
	       (psample_is_fed(ps) ? PSAMPLE_FLAG_PTRACE : 0) |
	       (ps->capture->window ? PSAMPLE_FLAG_FLIGHT : 0) |
	       (source->event.no_kernel ? PSAMPLE_FLAG_NO_KERNEL : 0);
}

static void psample_write_header(struct psample *ps)
{
	const struct psample_source *source = &ps->source;
	struct psample_capture *capture = ps->capture;
	struct psample_writer *writer = &capture->writer;
	struct utsname system;

	if (!capture->date) {
		capture->date = psample_now(PSAMPLE_REALTIME) + 1;
		capture->epoch_start = ps->origin;
	}
	uname(&system);
	writer->open.epoch = (uint16_t)(capture->epoch - 1);
	psample_write_chunk(writer, PSAMPLE_CHUNK_HEADER);
	psample_write_field(writer, PSAMPLE_HEADER_VERSION,
			    PSAMPLE_FORMAT_VERSION);
	psample_write_field(writer, PSAMPLE_HEADER_RUN,
			    capture->date ^ (uint64_t)ps->pid << 40);
	psample_write_text_field(writer, PSAMPLE_HEADER_EVENT,
				 source->event.name);
	psample_write_field(writer, PSAMPLE_HEADER_FREQUENCY,
			    source->frequency);
	psample_write_field(writer, PSAMPLE_HEADER_PERIOD, source->period);
	psample_write_field(writer, PSAMPLE_HEADER_FLAGS,
			    psample_header_flags(ps));
	psample_write_text_field(writer, PSAMPLE_HEADER_COMMAND,
				 capture->title);
	psample_write_text_field(writer, PSAMPLE_HEADER_KERNEL, system.release);
	psample_write_text_field(writer, PSAMPLE_HEADER_MACHINE,
				 system.machine);
	psample_write_text_field(writer, PSAMPLE_HEADER_HOST, system.nodename);
	psample_write_field(writer, PSAMPLE_HEADER_CPUS, source->nr_cpus);
	psample_write_field(writer, PSAMPLE_HEADER_UPTIME,
			    ps->origin / PSAMPLE_MILLISECOND);
	psample_write_field(writer, PSAMPLE_HEADER_DATE,
			    capture->date / PSAMPLE_SECOND);
	psample_write_text_field(writer, PSAMPLE_HEADER_WRITER,
				 PSAMPLE_VERSION);
	if (source->scope == PSAMPLE_WHOLE_CPUS)
		psample_write_text_field(writer, PSAMPLE_HEADER_CPU_LIST,
					 capture->cpus);
	capture->epoch_begun = 1;
	capture->told_warnings = 0;
}

static void psample_write_warnings(struct psample *ps)
{
	struct psample_capture *capture = ps->capture;

	while (capture->told_warnings < ps->log.size) {
		const char *text = ps->log.warnings + capture->told_warnings;

		psample_write_chunk(&capture->writer, PSAMPLE_CHUNK_WARNING);
		psample_write_bytes(&capture->writer, text, strlen(text));
		capture->told_warnings += (unsigned)strlen(text) + 1;
	}
}

static void psample_write_elf(struct psample_writer *writer,
			      struct psample_elf *elf)
{
	const struct psample_span *text = psample_elf_text(elf);

	psample_write_field(writer, PSAMPLE_MODULE_MACHINE, elf->machine);
	if (!text)
		return;
	if (!elf->build_id_size)
		psample_write_field(writer, PSAMPLE_MODULE_CHECKSUM,
				    psample_elf_checksum(elf));
	psample_write_field(writer, PSAMPLE_MODULE_TEXT_OFFSET, text->offset);
	psample_write_field(writer, PSAMPLE_MODULE_TEXT_ADDRESS, text->address);
	psample_write_field(writer, PSAMPLE_MODULE_TEXT_SIZE, text->size);
}

static void psample_write_module(struct psample_writer *writer, uint32_t id,
				 struct psample_module *module)
{
	char name[64];

	if (module->kind == PSAMPLE_KIND_KERNEL ||
	    module->kind == PSAMPLE_KIND_KERNEL_MODULE) {
		psample_format(name, sizeof(name), "%.*s",
			       (int)strlen(module->path) - 2, module->path + 1);
		module->build_id_size = psample_kernel_build_id(
			module->kind == PSAMPLE_KIND_KERNEL ? NULL : name,
			module->build_id);
	}
	psample_write_chunk(writer, PSAMPLE_CHUNK_MODULE);
	psample_write_field(writer, PSAMPLE_MODULE_ID, id + 1);
	psample_write_field(writer, PSAMPLE_MODULE_KIND, module->kind);
	psample_write_text_field(writer, PSAMPLE_MODULE_PATH, module->path);
	psample_write_string_field(writer, PSAMPLE_MODULE_BUILD_ID,
				   module->build_id, module->build_id_size);
	psample_write_field(writer, PSAMPLE_MODULE_BASE, module->base);
	if (module->kind == PSAMPLE_KIND_ANONYMOUS)
		psample_write_field(writer, PSAMPLE_MODULE_PID,
				    module->identity.pid);
	if (module->elf)
		psample_write_elf(writer, module->elf);
}

static void psample_begin_epoch(struct psample *ps)
{
	if (ps->capture->epoch_begun)
		return;
	psample_write_header(ps);
	psample_write_warnings(ps);
	psample_write_other(&ps->capture->writer);
	psample_write_chunk(&ps->capture->writer, 0);
}

/* Names what is new in @tree, and tells the capture if there is one. */
static void psample_define(struct psample *ps, struct psample_tree *tree,
			   enum psample_urgency urgency)
{
	struct psample_capture *capture = psample_capturing(ps);

	tree->due_modules = tree->modules.array.count;
	tree->due_frames = tree->frames.array.count;
	tree->due_stacks = tree->stacks.array.count;
	if (capture)
		psample_begin_epoch(ps);
	while (capture && tree->told_modules < tree->due_modules) {
		uint32_t id = ++tree->told_modules;

		psample_write_module(&capture->writer, id,
				     psample_tree_module_at(tree, id)->module);
	}
	psample_name_frames(ps, tree, urgency);
	if (capture) {
		psample_write_warnings(ps);
		psample_write_news(&capture->writer, tree);
		psample_write_chunk(&capture->writer, 0);
	}
}

/*
 * Naming can take longer than a ring takes to fill. So the counts are closed
 * first, the rings are drained into the next slice meanwhile, and the
 * definitions are then queued in front of the counts.
 */
static void psample_write_slice(struct psample *ps, struct psample_tree *tree,
				uint64_t end, enum psample_urgency urgency)
{
	struct psample_capture *capture = ps->capture;
	struct psample_writer *writer = &capture->writer;
	struct psample_chunk *before;
	uint64_t own[PSAMPLE_NR_STATS];
	unsigned key;

	end = PSAMPLE_MAX(end, ps->slice_start);
	ps->stats[PSAMPLE_STAT_END] = (end - ps->origin) / 1000;
	for (key = 0; key < PSAMPLE_NR_STATS; key++)
		own[key] = ps->stats[key] - capture->written[key];
	own[PSAMPLE_STAT_START] = capture->written[PSAMPLE_STAT_END];
	own[PSAMPLE_STAT_END] = ps->stats[PSAMPLE_STAT_END];
	memcpy(capture->written, ps->stats, sizeof(capture->written));
	ps->slice_start = end;

	psample_begin_epoch(ps);
	before = writer->last;
	psample_write_counts(writer, tree, own[PSAMPLE_STAT_START],
			     own[PSAMPLE_STAT_END]);
	psample_write_stats(writer, PSAMPLE_CHUNK_SLICE, own);
	writer->last = before;
	ps->nested = ps->phase == PSAMPLE_RUNNING;
	psample_define(ps, tree, urgency);
	ps->nested = 0;
	while (writer->last ? writer->last->next : writer->first)
		writer->last = writer->last ? writer->last->next :
					      writer->first;
	if (capture->window && !capture->saving)
		psample_trim_window(ps);
}

/* ---- src/lib/sampler/deliver.c ---- */
/* Hands queued chunks to the caller: as they come, or a flight recording. */

/* Returns 0, -EAGAIN or the write callback's error. */
static int psample_deliver(struct psample_capture *capture)
{
	struct psample_writer *writer = &capture->writer;
	struct psample_chunk *chunk;
	int error;

	do {
		chunk = capture->saved ? capture->saved->next : writer->first;
		if (capture->output.ended)
			chunk = NULL;
		error = 0;
		if (!chunk || !psample_output_put(&capture->output, chunk))
			error = psample_output_flush(&capture->output, !chunk);
		else if (capture->window && chunk->kind != PSAMPLE_CHUNK_END)
			capture->saved = chunk;
		else
			psample_writer_drop(writer, capture->saved);
	} while (chunk && !error);
	capture->blocked = error != 0;
	return error;
}

static int psample_stream(struct psample *ps)
{
	struct psample_capture *capture = psample_capturing(ps);
	int error;

	if (!capture || capture->window ||
	    !(capture->writer.first || capture->blocked))
		return 0;
	if (!capture->write_error) {
		error = psample_deliver(capture);
		if (!error || error == -EAGAIN)
			return error;
		capture->write_error = error;
	}
	psample_say(&ps->log, capture->write_error,
		    "the capture cannot be written (error %d), so it ends here",
		    -capture->write_error);
	return capture->write_error;
}

static void psample_trim_window(struct psample *ps)
{
	struct psample_capture *capture = ps->capture;
	uint64_t end = ps->stats[PSAMPLE_STAT_END],
		 length = capture->window / 1000;

	if (psample_window_trim(&capture->writer,
				end > length ? end - length : 0,
				3 * ps->profile.eighth))
		psample_say(
			&ps->log, PSAMPLE_WARNING,
			"the flight recording is shorter than was asked for; allow more memory (--memory)");
}

static void psample_begin_save(struct psample *ps)
{
	struct psample_capture *capture = ps->capture;
	uint64_t stats[PSAMPLE_NR_STATS];

	if (ps->phase != PSAMPLE_FINISHED) {
		uint64_t now;

		psample_drain(ps);
		now = psample_present(ps);
		if (psample_off_cpu(ps))
			psample_charge_waits(ps, now);
		psample_end_epoch(ps, now);
	}
	psample_window_sum(&capture->writer, stats);
	psample_write_stats(&capture->writer, PSAMPLE_CHUNK_END, stats);
	psample_output_begin(&capture->output);
	capture->saving = 1;
}

/*
 * After an error, the rest goes the same way, so that the next save is whole.
 */
static long psample_discard(void *context, const void *data, size_t size)
{
	(void)context;
	(void)data;
	return (long)size;
}

int psample_save(struct psample *ps, psample_write_fn *write, void *context)
{
	struct psample_capture *capture = psample_capturing(ps);
	int error;

	if (!PSAMPLE_WITH_CAPTURE)
		return -EOPNOTSUPP;
	psample_lock(ps);
	if (!capture || !capture->window || ps->phase == PSAMPLE_NEW)
		return psample_unlock(ps, -EINVAL);
	if (!capture->saving)
		psample_begin_save(ps);
	capture->output.write = write;
	capture->output.context = context;
	error = psample_deliver(capture);
	if (error != -EAGAIN) {
		capture->output.write = psample_discard;
		psample_deliver(capture);
		capture->saving = 0;
		capture->saved = NULL;
	}
	return psample_unlock(ps, error);
}

/* ---- src/lib/sampler/health.c ---- */
/* Notices samples that should be there and are not, and says why. */

enum {
	PSAMPLE_SILENCE_MS = 200, /* on a CPU, before a PMU is given up on */
	PSAMPLE_ENOUGH_EVENTS = 100000,
	PSAMPLE_LEAST_SHORTFALL = 10 /* samples */
};

/* A PMU whose interrupt is not wired up opens, and may even count. */
static int psample_pmu_is_silent(const struct psample *ps,
				 const struct psample_counter *counter)
{
	const struct psample_source *source = &ps->source;
	uint64_t enough = source->period ? source->period :
					   (uint64_t)PSAMPLE_ENOUGH_EVENTS;

	if (counter->running_ns < PSAMPLE_SILENCE_MS * PSAMPLE_MILLISECOND)
		return 0;
	if (!counter->value)
		return source->event.type == PSAMPLE_TYPE_HARDWARE &&
		       source->event.config <= 1;
	return counter->value / 2 > enough * (source->descriptors.count +
					      ps->stats[PSAMPLE_STAT_FORKS]);
}

static void psample_check_health(struct psample *ps)
{
	struct psample_source *source = &ps->source;
	struct psample_counter counter;

	if (source->scope == PSAMPLE_WHOLE_CPUS)
		psample_source_revive(source);
	if (ps->stats[PSAMPLE_STAT_SAMPLES] || ps->stats[PSAMPLE_STAT_LOST] ||
	    !psample_needs_pmu(&source->event))
		return;
	counter = psample_source_read(source).counter;
	if (!psample_pmu_is_silent(ps, &counter))
		return;
	psample_say(
		&ps->log, PSAMPLE_DEGRADED,
		"the PMU never interrupts for %s, so cpu-clock is used from here on; check its node in the device tree",
		source->event.name);
	if (psample_capturing(ps))
		psample_end_epoch(ps, psample_present(ps));
	psample_source_use_clock(source);
	source->on_standby = 1;
	psample_source_enable(source, 1);
}

/* /proc also counts the time of tasks that have shaken off their events. */
static void psample_note_times(struct psample *ps, int sign)
{
	const uint32_t *targets = (const uint32_t *)ps->source.targets.items;
	struct psample_task_stat stat;
	uint32_t i;

	ps->times_unknown |= ps->source.scope != PSAMPLE_PROCESSES ||
			     (!psample_is_fed(ps) &&
			      ps->source.rings.count != ps->source.nr_cpus);
	for (i = 0; i < ps->source.targets.count && !ps->times_unknown; i++) {
		ps->times_unknown = !psample_read_stat(targets[i], 0, &stat);
		ps->user_ms += sign * (int64_t)stat.user_ms;
		ps->system_ms += sign * (int64_t)stat.system_ms;
	}
}

static inline unsigned psample_percent(uint64_t part, uint64_t whole)
{
	return (unsigned)((part * 100 + whole / 2) / whole);
}

/* Returns whether it had something to say. */
static int psample_explain_shortfall(struct psample *ps, uint64_t watched_ns)
{
	const struct psample_source *source = &ps->source;
	const uint64_t *stats = ps->stats;
	uint64_t got = stats[PSAMPLE_STAT_SAMPLES] + stats[PSAMPLE_STAT_LOST];
	uint64_t left_out = 0, due;
	const char *why;

	if (source->event.no_kernel || source->event.no_user) {
		if (ps->times_unknown)
			return 0;
		left_out = PSAMPLE_MILLISECOND *
			   (uint64_t)(source->event.no_user ? ps->user_ms :
							      ps->system_ms);
	}
	due = (watched_ns - PSAMPLE_MIN(left_out, watched_ns)) / source->period;
	if (due < got + PSAMPLE_LEAST_SHORTFALL || got >= due - due / 5)
		return 0;
	if (stats[PSAMPLE_STAT_THROTTLED])
		why = "the kernel throttled sampling; lower -F";
	else if ((stats[PSAMPLE_STAT_EXITS] +
		  stats[PSAMPLE_STAT_PROC_THREADS]) *
			 source->rings.count >=
		 due - got)
		why = "many tasks ran for less than a sampling period; use -a, or raise -F";
	else if (left_out)
		why = "timers came late, or in the mode that is left out; lower -F, or sample both modes";
	else
		why = "timers came late; lower -F, or use -e cycles";
	psample_say(
		&ps->log, PSAMPLE_WARNING,
		"%u%% of the %llu samples due for the CPU time are missing: %s",
		psample_percent(due - got, due), (unsigned long long)due, why);
	return 1;
}

static int psample_explain_unwatched(struct psample *ps, uint64_t watched_ns)
{
	uint64_t used = (uint64_t)(ps->user_ms + ps->system_ms);
	uint64_t watched = watched_ns / PSAMPLE_MILLISECOND;

	if (ps->times_unknown || used < watched + watched / 4 + 100)
		return 0;
	psample_say(
		&ps->log, PSAMPLE_WARNING,
		"%u%% of the %llu ms of CPU time could not be sampled: it ran in a setuid program%s; use -a, as root",
		psample_percent(used - watched, used), (unsigned long long)used,
		ps->source.on_exec ? "" :
				     ", or in children older than the run");
	return 1;
}

static void psample_explain_empty(struct psample *ps,
				  const struct psample_counter *counter)
{
	const struct psample_event *event = &ps->source.event;

	if (!psample_is_clock(event))
		psample_say(
			&ps->log, PSAMPLE_WARNING,
			"no samples: %s happened %llu times; give a shorter period (-c), or another event",
			event->name, (unsigned long long)counter->value);
	else
		psample_say(
			&ps->log, PSAMPLE_WARNING,
			"no samples: the target ran for %llu us%s; raise -F, run it longer, or see where it waits with --off-cpu",
			(unsigned long long)counter->running_ns / 1000,
			event->no_kernel || event->no_user ?
				", perhaps in the mode that is left out" :
				"");
}

static void psample_explain_stacks(struct psample *ps)
{
	const uint64_t *outcomes = ps->stats + PSAMPLE_STAT_OUTCOMES;
	uint64_t all = 0;
	unsigned i;

	for (i = 0; i < PSAMPLE_NR_OUTCOMES; i++)
		all += outcomes[i];
	for (i = PSAMPLE_STACK_WHOLE + 1; i < PSAMPLE_NR_OUTCOMES; i++)
		if (outcomes[i] > 2 && outcomes[i] >= all / 50)
			psample_say(
				&ps->log, PSAMPLE_NOTE,
				"%u%% of stacks stop short: %s",
				psample_percent(outcomes[i], all),
				psample_outcome_text((enum psample_outcome)i));
}

static void psample_explain(struct psample *ps)
{
	struct psample_counter counter =
		psample_source_read(&ps->source).counter;
	const uint64_t *stats = ps->stats;
	int said = psample_is_fed(ps);

	if (stats[PSAMPLE_STAT_LOST])
		said = !psample_say(
			&ps->log, PSAMPLE_WARNING,
			"%llu records were lost before they could be read; raise -m or -r, or lower -F",
			(unsigned long long)stats[PSAMPLE_STAT_LOST]);
	if (stats[PSAMPLE_STAT_THROTTLED] > ps->idle_throttles)
		psample_say(
			&ps->log, PSAMPLE_WARNING,
			"the kernel throttled sampling %llu times; lower -F, or raise kernel.perf_event_max_sample_rate",
			(unsigned long long)stats[PSAMPLE_STAT_THROTTLED]);
	if (stats[PSAMPLE_STAT_OTHER])
		psample_say(
			&ps->log, PSAMPLE_WARNING,
			"%llu counts found the profile full and went to [other]; allow more memory (--memory)",
			(unsigned long long)stats[PSAMPLE_STAT_OTHER]);
	/*
	 * Some idle CPUs take no samples, and events that are there twice
	 * count so.
	 */
	if (!psample_is_fed(ps) && psample_is_clock(&ps->source.event) &&
	    ps->source.scope != PSAMPLE_WHOLE_CPUS &&
	    !stats[PSAMPLE_STAT_DUPLICATES])
		said |= psample_explain_shortfall(ps, counter.running_ns);
	if (!psample_is_fed(ps) && !ps->source.on_standby)
		said |= psample_explain_unwatched(ps, counter.running_ns);
	if (!said && !stats[PSAMPLE_STAT_SAMPLES] &&
	    !stats[PSAMPLE_STAT_WAITING])
		psample_explain_empty(ps, &counter);
	psample_explain_stacks(ps);
}

/* ---- src/lib/sampler/show.c ---- */
/*
 * The profile as the caller sees it: stack by stack, or its hottest functions.
 */

struct psample_row {
	uint64_t start;
	const struct psample_module *module; /* NULL for "[other]" */
	const char *name;
	uint32_t seen_in; /* the last count that it was added to */
	uint64_t self, total;
};

static const struct psample_tree_count *
psample_count_at(const struct psample_tree *tree, uint32_t id)
{
	if (id > tree->counts.array.count)
		return NULL;
	return (const struct psample_tree_count *)psample_table_at(
		&tree->counts, id);
}

static void psample_bring_up_to_date(struct psample *ps)
{
	if (ps->phase == PSAMPLE_RUNNING && psample_off_cpu(ps)) {
		psample_drain(ps);
		psample_charge_waits(ps, psample_present(ps));
	}
	if (ps->phase != PSAMPLE_NEW)
		psample_define(ps, &ps->profile.tree,
			       ps->phase == PSAMPLE_RUNNING ?
				       PSAMPLE_NAME_LIVE :
				       PSAMPLE_NAME_ALL);
}

static void psample_visit(struct psample *ps, struct psample_count_key key,
			  uint64_t count, psample_sample_fn *visit,
			  void *context)
{
	struct psample_profile *profile = &ps->profile;
	const struct psample_tree_thread *thread =
		(const struct psample_tree_thread *)psample_table_at(
			&profile->tree.threads, key.thread);
	struct psample_sample sample;
	uint64_t start;
	unsigned i;

	memset(&sample, 0, sizeof(sample));
	sample.count = count;
	sample.cpu = key.cpu;
	sample.state = (enum psample_state)key.state;
	sample.comm = thread ? thread->comm : "[other]";
	sample.pid = thread ? (int)thread->pid : 0;
	sample.tid = thread ? (int)thread->tid : 0;
	psample_load_trace(ps, &profile->tree, key.stack);
	psample_show_trace(ps, &sample);
	for (i = 0; i < profile->trace.depth; i++)
		profile->frames[i].function = psample_frame_name(
			ps, profile->trace.places[i].module,
			profile->trace.places[i].address, &start);
	if (count)
		visit(context, &sample);
}

int psample_walk(struct psample *ps, psample_sample_fn *visit, void *context)
{
	const struct psample_tree *tree = &ps->profile.tree;
	struct psample_count_key other = { 0, 0, 0, 0 };
	const struct psample_tree_count *count;
	uint32_t id;

	if (!psample_profiling(ps))
		return -EOPNOTSUPP;
	psample_lock(ps);
	psample_bring_up_to_date(ps);
	for (id = 1; (count = psample_count_at(tree, id)); id++)
		psample_visit(ps, count->key, count->total, visit, context);
	for (; other.state < PSAMPLE_NR_STATES; other.state++)
		psample_visit(ps, other, tree->spilled[other.state], visit,
			      context);
	return psample_unlock(ps, 0);
}

/* The row of the innermost function of @stack; NULL without memory. */
static struct psample_row *
psample_row_of(const struct psample *ps, struct psample_table *rows,
	       const struct psample_tree_stack *stack)
{
	struct psample_row key, *row;
	uint32_t distance;

	memset(&key, 0, sizeof(key));
	if (stack) {
		distance =
			psample_tree_frame_at(&ps->profile.tree, stack->frame)
				->distance;
		key.module = stack->module;
		key.start = stack->address - (distance ? distance - 1 : 0);
		key.name = psample_frame_name(ps, stack->module, stack->address,
					      &key.start);
	}
	row = (struct psample_row *)psample_table_at(
		rows, psample_table_add(rows, &key));
	if (row)
		row->name = key.name;
	return row;
}

/* Adds @count to each function of a stack once. Returns whether it could. */
static int psample_add_rows(const struct psample *ps,
			    struct psample_table *rows, uint32_t mark,
			    uint32_t id, uint64_t count)
{
	uint64_t self = count;

	do {
		const struct psample_tree_stack *stack =
			psample_tree_stack_at(&ps->profile.tree, id);
		struct psample_row *row = psample_row_of(ps, rows, stack);

		if (!row)
			return 0;
		row->self += self;
		if (row->seen_in != mark)
			row->total += count;
		row->seen_in = mark;
		self = 0;
		id = stack ? stack->caller : 0;
	} while (id);
	return 1;
}

static int psample_compare_rows(const void *first, const void *second)
{
	const struct psample_row *a = (const struct psample_row *)first;
	const struct psample_row *b = (const struct psample_row *)second;

	if (a->self != b->self)
		return a->self > b->self ? -1 : 1;
	return a->total > b->total ? -1 : a->total < b->total;
}

static void psample_print_row(const struct psample_row *row, uint64_t all,
			      FILE *out)
{
	const char *path = row->module ? row->module->path : "[other]";
	const char *file = strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
	unsigned self = (unsigned)((row->self * 1000 + all / 2) / all);
	unsigned total = (unsigned)((row->total * 1000 + all / 2) / all);
	char name[200], line[320], *at;

	if (row->name || !row->start)
		psample_format(name, sizeof(name), "%s",
			       row->name ? row->name : file);
	else
		psample_format(name, sizeof(name), "%.100s+0x%llx", file,
			       (unsigned long long)row->start);
	psample_format(line, sizeof(line), "%3u.%u%% %3u.%u%% %8llu  %-34s %s",
		       self / 10, self % 10, total / 10, total % 10,
		       (unsigned long long)row->self, name, file);
	/*
	 * Names come from the profiled program, and must not drive a terminal.
	 */
	for (at = line; *at; at++)
		if (*at < ' ' || *at > '~')
			*at = '?';
	fputs(line, out);
	fputs("\n", out);
}

int psample_print(struct psample *ps, FILE *out, unsigned count)
{
	const struct psample_tree *tree = &ps->profile.tree;
	const struct psample_tree_count *counted;
	struct psample_table rows;
	struct psample_row *row;
	uint64_t all = 0;
	uint32_t i;
	int fits;

	if (!psample_profiling(ps))
		return -EOPNOTSUPP;
	psample_lock(ps);
	psample_bring_up_to_date(ps);
	psample_table_init(&rows, &ps->memory, sizeof(*row),
			   offsetof(struct psample_row, name));
	for (i = 0; i < PSAMPLE_NR_STATES; i++)
		all += tree->spilled[i];
	fits = !all || psample_add_rows(ps, &rows, UINT32_MAX, 0, all);
	for (i = 1; fits && (counted = psample_count_at(tree, i)); i++) {
		fits = psample_add_rows(ps, &rows, i, counted->key.stack,
					counted->total);
		all += counted->total;
	}
	row = (struct psample_row *)rows.array.items;
	if (!count || count > rows.array.count)
		count = rows.array.count;
	if (fits) {
		psample_sort(row, rows.array.count, sizeof(*row),
			     psample_compare_rows);
		fputs("  self  total  samples  function                           module\n",
		      out);
		for (i = 0; all && i < count; i++)
			psample_print_row(&row[i], all, out);
	}
	psample_table_free(&rows);
	return psample_unlock(ps, !fits ? -ENOMEM : ferror(out) ? -EIO : 0);
}

#pragma GCC diagnostic pop
#undef PSAMPLE_COUNT
#undef PSAMPLE_MIN
#undef PSAMPLE_MAX
#undef PSAMPLE_PRINTF
#undef PSAMPLE_BIG_ENDIAN
#undef PSAMPLE_CLOEXEC
#undef PSAMPLE_SECOND
#undef PSAMPLE_MEMORY_MESSAGE
#undef PSAMPLE_BIT
#undef PSAMPLE_ATTR_DISABLED
#undef PSAMPLE_ATTR_INHERIT
#undef PSAMPLE_ATTR_NO_USER
#undef PSAMPLE_ATTR_NO_KERNEL
#undef PSAMPLE_ATTR_MMAP
#undef PSAMPLE_ATTR_COMM
#undef PSAMPLE_ATTR_FREQUENCY
#undef PSAMPLE_ATTR_ON_EXEC
#undef PSAMPLE_ATTR_TASK
#undef PSAMPLE_ATTR_WATERMARK
#undef PSAMPLE_ATTR_PRECISE
#undef PSAMPLE_ATTR_ID_ALL
#undef PSAMPLE_ATTR_NO_KERNEL_CHAIN
#undef PSAMPLE_ATTR_NO_USER_CHAIN
#undef PSAMPLE_ATTR_MMAP2
#undef PSAMPLE_ATTR_CLOCK
#undef PSAMPLE_ATTR_SWITCHES
#undef PSAMPLE_ATTR_BUILD_ID
#undef PSAMPLE_ATTR_ONLY_THREADS
#undef PSAMPLE_IOC_ENABLE
#undef PSAMPLE_IOC_DISABLE
#undef PSAMPLE_IOC_SET_OUTPUT
#undef PSAMPLE_CHAIN_MARKS
#undef PSAMPLE_CHAIN_KERNEL
#undef PSAMPLE_CHAIN_USER
#undef PSAMPLE_NATIVE
#undef PSAMPLE_COMPAT
#undef PSAMPLE_CARRIES
#undef PSAMPLE_IF
#undef PSAMPLE_MAGIC
#undef PSAMPLE_ARMOR_DIGITS
#undef PSAMPLE_MILLISECOND
#undef PSAMPLE_FIRST_TICK
#undef PSAMPLE_ARM_VECTORS
#undef psample_abi
#undef psample_abi_of
#endif
