/* Generated from src/lib by "make": edit there, not here. */
/* SPDX-License-Identifier: MIT. Copyright (c) 2026 the psample authors */
/*
 * Contents: the API and its manual, and then the implementation.
 *
 *	1. Basics
 *	2. Perf events
 *	3. ELF files and their names
 *	4. The pipeline and the profile
 *	5. Architectures and unwinding
 *	6. More names: stubs, the vDSO, the kernel, JIT code
 *	7. Stacks
 *	8. Off-CPU time
 *	9. Spans
 *	10. Guards against long runs, missing samples, odd kernels and odd boards
 *	11. Captures
 *	12. Joining the optional parts
 *	13. The public calls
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
 *	PSAMPLE_CORE		all but counts, counters and the flat profile;
 *				"make core" writes a header with no more in it
 *	PSAMPLE_NO_DWARF	stacks through .eh_frame and .debug_frame
 *	PSAMPLE_NO_EXIDX	stacks through .ARM.exidx
 *	PSAMPLE_NO_DECODE	stacks by reading instructions
 *	PSAMPLE_NO_UNWIND	those three; the kernel's own walk remains
 *	PSAMPLE_NO_SYMBOLS	function names; a host can add them later
 *	PSAMPLE_NO_OFF_CPU	.off_cpu
 *	PSAMPLE_NO_SPANS	spans, whose calls then compile to nothing
 *	PSAMPLE_NO_CONSOLE	.console
 *	PSAMPLE_NO_CAPTURE	.write, .last_ms and .console
 *	PSAMPLE_NO_PROFILE	all but counts, counters and .on_sample
 *	PSAMPLE_NO_MESSAGES	the words of errors and warnings
 */
#ifndef PSAMPLE_H
#define PSAMPLE_H

#include <errno.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#ifdef __cplusplus
extern "C" {
#endif

#define PSAMPLE_VERSION "0.2.0"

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
	const char *event; /* its name, without terms */
	uint64_t weight;   /* the events, or nanoseconds, that it stands for */
	const char *span;  /* the innermost, or NULL; in .on_sample only */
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
	/* Up to 8, as in "cpu-clock,page-faults/period=20/,cycles/freq=99/". */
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
	void *context;	     /* passed to each callback above */
	unsigned trigger_ms; /* a longer span makes psample_poll() return 1 */
};

/* Exact, and counted since psample_open(). */
struct psample_counts {
	uint64_t samples;
	uint64_t lost;	    /* records that found the ring full */
	uint64_t throttled; /* times that the kernel paused sampling */
	uint64_t waiting;   /* time off the CPU, in sampling periods */
	uint64_t whole_stacks, incomplete_stacks; /* of user space */
	uint64_t dropped_spans;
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
 * It returns 1 when psample_poll() does; call it again to go on.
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

/*
 * A span on the calling thread, up to 8 deep; @name must outlive the handle.
 * They never block, lock or allocate, and give -ENOBUFS for a dropped span.
 */
int psample_begin(struct psample *ps, const char *name);
int psample_end(struct psample *ps);
#ifdef PSAMPLE_NO_SPANS
static inline int psample_no_span(struct psample *ps, const char *name)
{
	return (void)ps, (void)name, -EOPNOTSUPP;
}
#define psample_begin(ps, name) psample_no_span(ps, name)
#define psample_end(ps) psample_no_span(ps, NULL)
#endif

void psample_get_counts(const struct psample *ps,
			struct psample_counts *counts);

/* The first event's total over the whole target; it needs no polling. */
int psample_read_counter(struct psample *ps, struct psample_counter *counter);

/*
 * The profile holds what was drained since psample_open() or psample_reset().
 * A handle that writes a capture also empties it about once a minute.
 * psample_print() prints each event's @rows hottest functions (0: all), and
 * psample_walk() visits each distinct event, thread, CPU, state and stack.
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
/* ==== 1. Basics ==== */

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
/* Where psample's own commands are the only callers, they need less. */
#ifdef PSAMPLE_ONLY_COMMANDS
	PSAMPLE_EMBEDDED = 0,
#else
	PSAMPLE_EMBEDDED = 1,
#endif
/* The rarer parts, which psample-mini goes without. */
#ifdef PSAMPLE_MINI
	PSAMPLE_WITH_RARE = 0,
#else
	PSAMPLE_WITH_RARE = 1,
#endif
	/* It has one handle, and exits after that, so it need free nothing. */
	PSAMPLE_WITH_CLOSE = PSAMPLE_WITH_RARE,
#ifdef PSAMPLE_NO_PROFILE
	PSAMPLE_WITH_PROFILE = 0,
#else
	PSAMPLE_WITH_PROFILE = 1,
#endif
#ifndef PSAMPLE_CORE
	PSAMPLE_WHOLE = 1,
#else
	PSAMPLE_WHOLE = 0,
#endif
	/* Whether samples can have callers, or be of waiting time. */
	PSAMPLE_WITH_STACKS = PSAMPLE_WITH_PROFILE & PSAMPLE_WHOLE,
#ifdef PSAMPLE_NO_SYMBOLS
	PSAMPLE_WITH_SYMBOLS = 0
#else
	PSAMPLE_WITH_SYMBOLS = PSAMPLE_WITH_PROFILE
#endif
};

#ifndef PSAMPLE_CORE
enum {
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
#ifdef PSAMPLE_NO_OFF_CPU
	PSAMPLE_WITH_OFF_CPU = 0,
#else
	PSAMPLE_WITH_OFF_CPU = PSAMPLE_WITH_PROFILE,
#endif
#ifdef PSAMPLE_NO_SPANS
	PSAMPLE_WITH_SPANS = 0,
#else
	PSAMPLE_WITH_SPANS = PSAMPLE_WITH_PROFILE & PSAMPLE_EMBEDDED,
#endif
	PSAMPLE_WITH_WAKERS = PSAMPLE_WITH_OFF_CPU & PSAMPLE_WITH_RARE,
	PSAMPLE_WITH_INTERVALS = PSAMPLE_WITH_WAKERS | PSAMPLE_WITH_SPANS,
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
#endif

#define PSAMPLE_BIG_ENDIAN (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__)

enum {
/* A PC does this many times a board's work between looks at the clock. */
#ifdef __x86_64__
	PSAMPLE_PACE = 4,
#else
	PSAMPLE_PACE = 1,
#endif
	PSAMPLE_MAX_EVENTS = 8,
	PSAMPLE_MAX_BUILD_ID = 32
};

/* Architectures go by their ELF machine numbers. */
enum psample_machine {
	PSAMPLE_X86 = 3,
	PSAMPLE_MIPS = 8,
	PSAMPLE_ARM = 40,
	PSAMPLE_X86_64 = 62,
	PSAMPLE_AARCH64 = 183,
	PSAMPLE_RISCV = 243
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

typedef int psample_compare_fn(const void *first, const void *second);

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
			 psample_compare_fn *compare)
{
	uint8_t *heap = (uint8_t *)items;
	size_t top = count / 2, root, child;

	while (count > 1) {
		if (top)
			top--;
		else
			psample_swap(heap, heap + --count * size, size);
		for (root = top; (child = 2 * root + 1) < count; root = child) {
			uint8_t *larger = heap + child * size;

			if (child + 1 < count &&
			    compare(larger, larger + size) < 0)
				larger = heap + ++child * size;
			if (compare(heap + root * size, larger) >= 0)
				break;
			psample_swap(heap + root * size, larger, size);
		}
	}
}

/*
 * One short step of sorting numbers, which is several times quicker than
 * psample_sort(). Call it with each @step from 0 up, until it returns 0.
 */
static int psample_sort_step(uint64_t *heap, uint32_t count, uint32_t step)
{
	uint32_t root = 0, child;
	uint64_t sinking;

	if (step < count / 2) {
		root = count / 2 - 1 - step;
		sinking = heap[root];
	} else if (step - count / 2 + 1 < count) {
		count -= step - count / 2 + 1;
		sinking = heap[count];
		heap[count] = heap[0];
	} else {
		return 0;
	}
	for (; (child = 2 * root + 1) < count; root = child) {
		if (child + 1 < count && heap[child] < heap[child + 1])
			child++;
		if (sinking >= heap[child])
			break;
		heap[root] = heap[child];
	}
	heap[root] = sinking;
	return 1;
}

/* ---- src/lib/base/format.h ---- */
/* Text and integers. libc's printf would bring floating point with it. */

typedef void psample_put_fn(void *context, const char *text, size_t size);

/* ---- src/lib/base/format.c ---- */
/* One conversion, as it is laid out. */
struct psample_conversion {
	const char *text;
	size_t size, width;
	char pad;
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
				const struct psample_conversion *field)
{
	size_t used = field->size;

	for (; !field->left && used < field->width; used++)
		put(context, &field->pad, 1);
	put(context, field->text, field->size);
	for (; used < field->width; used++)
		put(context, " ", 1);
	return used;
}

/* Writes @value so that it stops at @end. Returns where it starts. */
static char *psample_digits(char *end, uint64_t value, unsigned base)
{
	/* Small cores divide 64 bits slowly. */
	do {
		uint64_t rest = PSAMPLE_WITH_PROFILE && value <= UINT32_MAX ?
					(uint32_t)value / base :
					value / base;

		*--end = "0123456789abcdef"[value - rest * base];
		value = rest;
	} while (value);
	return end;
}

/* Reads the flags and the width; returns what follows them. */
static const char *psample_field_padding(struct psample_conversion *field,
					 const char *format, va_list *args)
{
	(void)args; /* unless a width is among them */
	field->left = *format == '-';
	format += field->left;
	field->width = (size_t)psample_parse(&format, 10);
	return format;
}

/* Reads the rest. What is no string is written so that it stops at @end. */
static const char *psample_field_value(struct psample_conversion *field,
				       char *end, const char *format,
				       va_list *args)
{
	size_t most = SIZE_MAX;
	unsigned longs = 0;
	char *at = end;

	if (*format == '.')
		most = *++format == '*' ?
			       (format++, (size_t)va_arg(*args, int)) :
			       (size_t)psample_parse(&format, 10);
	for (; *format == 'l' || *format == 'z'; format++)
		longs++;
	if (*format == 's') {
		field->text = va_arg(*args, const char *);
		while (field->size < most && field->text[field->size])
			field->size++;
		return format + 1;
	}
	if (*format == 'c' || *format == '%') {
		*--at = (char)(*format == 'c' ? va_arg(*args, int) : '%');
	} else {
		at = psample_digits(end,
				    longs > 1 ?
					    va_arg(*args, unsigned long long) :
				    longs ? va_arg(*args, unsigned long) :
					    va_arg(*args, unsigned),
				    *format == 'x' ? 16 : 10);
	}
	field->text = at;
	field->size = (size_t)(end - at);
	return format + !!*format;
}

/*
 * printf's %c %s %u %x and %%, with the flag -, a width, a precision for
 * strings, and the sizes l, ll and z. Outside psample.h it also has %d, %o, a
 * width of *, and the flag 0 for what is not negative. Returns the length.
 */
static size_t psample_vformat(psample_put_fn *put, void *context, const char *format,
			      va_list args)
{
	size_t length = 0;
	char digits[24];
	va_list rest;

	va_copy(rest, args);
	while (*format) {
		struct psample_conversion field = { format, 0, 0, ' ', 0 };

		if (*format == '%') {
			format++;
			/* Only the profile's table pads. */
			if (PSAMPLE_WITH_PROFILE)
				format = psample_field_padding(&field, format,
							       &rest);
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

/* The memory policy: who gets how many 128ths of the limit. */
enum psample_share {
	PSAMPLE_FOR_RINGS = 32, /* most other shares are of what they leave */
	PSAMPLE_FOR_FILE_CACHE = 16,
	PSAMPLE_FOR_RESERVE = 12, /* tasks and names leave this much free */
#ifndef PSAMPLE_CORE
	PSAMPLE_FOR_STACK_COPY = 1, /* so that small rings hold several */
	PSAMPLE_FOR_FRAMES = 6,	    /* of one stack, while it is walked */
	PSAMPLE_FOR_RULE_CACHE = 16,
	PSAMPLE_FOR_BACKLOG = 8, /* and of a large limit, four times that */
	PSAMPLE_FOR_EPOCH = 20,	 /* there are two while one is written out */
	PSAMPLE_FOR_FLIGHT_EPOCH = 10,
	PSAMPLE_FOR_WINDOW = 36, /* the flight recording */
	PSAMPLE_FOR_OUTPUT = 20, /* what waits for a slow line */
	PSAMPLE_FOR_SPANS = 2,
	PSAMPLE_FOR_INTERVALS = 8, /* of a slice; there may be two */
	PSAMPLE_FOR_JIT_FRAMES = 8 /* those that wait for a name */
#endif
};

static inline size_t psample_share_of(const struct psample_memory *memory,
				      enum psample_share share)
{
	return memory->limit / 128 * share;
}

static inline size_t psample_room(const struct psample_memory *memory)
{
	return memory->limit - memory->used;
}

static inline int psample_memory_is_low(const struct psample_memory *memory)
{
	return psample_room(memory) <
	       psample_share_of(memory, PSAMPLE_FOR_RESERVE);
}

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

static size_t psample_units(size_t size)
{
	return size / sizeof(struct psample_piece) + 2;
}

static int psample_uses_malloc(const struct psample_memory *memory)
{
	return !PSAMPLE_EMBEDDED || (!memory->block && !memory->allocate);
}

static int psample_fits(const struct psample_memory *memory, size_t units)
{
	return !memory->limit ||
	       memory->used + units * sizeof(struct psample_piece) <=
		       memory->limit;
}

/* Zeroed; NULL past the limit. */
static void *psample_alloc(struct psample_memory *memory, size_t size)
{
	struct psample_piece *piece;
	size_t units = psample_units(size);

	if (size > SIZE_MAX / 2 || !psample_fits(memory, units))
		return NULL;
	size = units * sizeof(*piece);
	if (psample_uses_malloc(memory))
		piece = (struct psample_piece *)calloc(1, size);
	else if (memory->block)
		piece = psample_carve(memory, units);
	else
		piece = (struct psample_piece *)memory->allocate(
			memory->context, size);
	if (!piece)
		return NULL;
	/* calloc() leaves fresh pages untouched, and so not yet resident. */
	if (!psample_uses_malloc(memory))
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
	if (PSAMPLE_EMBEDDED && memory->block)
		memory->first_free = PSAMPLE_MIN(memory->first_free, piece);
	else if (PSAMPLE_EMBEDDED && memory->release)
		memory->release(memory->context, piece);
	else
		free(piece);
}

/*
 * Moves @used bytes to a place of @size. realloc() moves the pages of a large
 * array, where a copy would take milliseconds on a slow core.
 */
static void *psample_enlarge(struct psample_memory *memory, void *old,
			     size_t used, size_t size)
{
	struct psample_piece *piece = (struct psample_piece *)old;
	size_t units = psample_units(size);
	void *moved;

	if (PSAMPLE_WITH_PROFILE && old && psample_uses_malloc(memory) &&
	    psample_fits(memory, units)) {
		piece = (struct psample_piece *)realloc(piece - 1,
							units * sizeof(*piece));
		if (!piece)
			return NULL;
		memory->used += (units - piece->units) * sizeof(*piece);
		piece->units = units;
		return piece + 1;
	}
	moved = psample_alloc(memory, size);
	if (moved && old) {
		memcpy(moved, old, used);
		psample_free(memory, old);
	}
	return moved;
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
		items = (char *)psample_enlarge(memory, items, used,
						(size_t)capacity * size);
		if (!items)
			return NULL;
		array->items = items;
		array->capacity = (uint32_t)capacity;
	}
	array->count = (uint32_t)needed;
	return memset(items + used, 0, count * size);
}

/* Appends a copy of @count @items. Returns whether there was room. */
static int psample_array_append(struct psample_memory *memory,
				struct psample_array *array, const void *items,
				size_t size, uint32_t count)
{
	void *room = psample_array_add(memory, array, size, count);

	if (room)
		memcpy(room, items, size * count);
	return room != NULL;
}

static void psample_array_free(struct psample_memory *memory,
			       struct psample_array *array)
{
	psample_free(memory, array->items);
	memset(array, 0, sizeof(*array));
}

/* ---- src/lib/base/table.h ---- */
/* A hash table that numbers its items 1, 2, 3... as they are added. */

/*
 * It grows by one bucket at a time (linear hashing), so no addition stalls.
 * An item starts with its key: a multiple of 4 bytes, with no padding.
 */
struct psample_table {
	struct psample_memory *memory;
	struct psample_array array;
	struct psample_array buckets; /* at least as many as items */
	uint32_t mask;		      /* covers their indexes */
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

/* By its index from 0; NULL past the last. */
static inline void *psample_table_item(const struct psample_table *table,
				       uint32_t index)
{
	return index < table->array.count ? psample_table_at(table, index + 1) :
					    NULL;
}

/* ---- src/lib/base/table.c ---- */
/* The first item in a bucket; and after the item of that index, the next. */
struct psample_bucket {
	uint32_t first, next;
};

/* A hash of bytes, which goes on from @digest. It is quicker than a CRC. */
static uint32_t psample_digest(uint32_t digest, const void *data, size_t size)
{
	const uint8_t *byte = (const uint8_t *)data, *end;

	for (end = size ? byte + size : byte; byte != end; byte++)
		digest = (digest ^ *byte) * 0x9e3779b1u;
	return digest;
}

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

/* The link to the item with @key, or the empty one where it belongs. */
static uint32_t *psample_table_link(const struct psample_table *table,
				    const void *key)
{
	struct psample_bucket *buckets =
		(struct psample_bucket *)table->buckets.items;
	unsigned size = table->key_size, i = 0;
	uint32_t hash = 0, *link;

	do
		hash = (hash ^ hash >> 15 ^ psample_key_word(key, i)) *
		       0x9e3779b1;
	while ((i += 4) < size);
	hash = (hash ^ hash >> 15) & table->mask;
	if (hash >= table->buckets.count)
		hash &= table->mask >> 1;
	for (link = &buckets[hash].first; *link;
	     link = &buckets[*link - 1].next) {
		const char *item = (const char *)table->array.items +
				   (size_t)(*link - 1) * table->item_size;

		for (i = 0;
		     psample_key_word(item, i) == psample_key_word(key, i);)
			if ((i += 4) == size)
				return link;
	}
	return link;
}

/* Links the item @id in. Returns the one that followed it before. */
static uint32_t psample_table_place(struct psample_table *table, uint32_t id)
{
	struct psample_bucket *bucket =
		(struct psample_bucket *)table->buckets.items + (id - 1);
	uint32_t next = bucket->next;

	bucket->next = 0;
	*psample_table_link(table, psample_table_at(table, id)) = id;
	return next;
}

/* The ID of the item with @key, or 0. */
static uint32_t psample_table_find(const struct psample_table *table, const void *key)
{
	return table->array.count ? *psample_table_link(table, key) : 0;
}

/* A new bucket takes about half the items of an old one. Says if it could. */
static int psample_table_split(struct psample_table *table)
{
	uint32_t index = table->buckets.count, id;
	struct psample_bucket *old;

	if (!psample_array_add(table->memory, &table->buckets, sizeof(*old), 1))
		return 0;
	table->mask |= index;
	old = (struct psample_bucket *)table->buckets.items +
	      (index & table->mask >> 1);
	id = old->first;
	for (old->first = 0; id;)
		id = psample_table_place(table, id);
	return 1;
}

/*
 * The ID of the item with @key. A missing one is added, zeroed past its key; 0
 * means that there was no room.
 */
static uint32_t psample_table_add(struct psample_table *table, const void *key)
{
	uint32_t *link;
	void *item;

	if (table->array.count == table->buckets.count &&
	    !psample_table_split(table))
		return psample_table_find(table, key);
	link = psample_table_link(table, key);
	if (*link)
		return *link;
	item = psample_array_add(table->memory, &table->array, table->item_size,
				 1);
	if (!item)
		return 0;
	memcpy(item, key, table->key_size);
	return *link = table->array.count;
}

static void *psample_table_unlink(struct psample_table *table, uint32_t id)
{
	uint32_t *next =
		&((struct psample_bucket *)table->buckets.items)[id - 1].next;
	void *item = psample_table_at(table, id);

	*psample_table_link(table, item) = *next;
	*next = 0;
	return item;
}

/* The last item takes over @id. */
static void psample_table_remove(struct psample_table *table, uint32_t id)
{
	void *item = psample_table_unlink(table, id);

	if (id < table->array.count) {
		memcpy(item, psample_table_unlink(table, table->array.count),
		       table->item_size);
		psample_table_place(table, id);
	}
	table->array.count--;
}

/* Empties it, and frees its memory. It can still be used. */
static void psample_table_free(struct psample_table *table)
{
	psample_array_free(table->memory, &table->array);
	psample_array_free(table->memory, &table->buckets);
	table->mask = 0;
}

/* The item with @key, or NULL. */
static void *psample_table_lookup(const struct psample_table *table, const void *key)
{
	return psample_table_at(table, psample_table_find(table, key));
}

/* The item with @key, which is added if it is missing; NULL without room. */
static void *psample_table_get(struct psample_table *table, const void *key)
{
	return psample_table_at(table, psample_table_add(table, key));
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

/* In nanoseconds. libc defines st_mtime as a macro only beside st_mtim. */
#ifdef st_mtime
#define PSAMPLE_FILE_TIME(status, x)                                           \
	((uint64_t)(status)->st_##x##time * PSAMPLE_SECOND +                   \
	 (uint64_t)(status)->st_##x##tim.tv_nsec)
#else
#define PSAMPLE_FILE_TIME(status, x)                                           \
	((uint64_t)(status)->st_##x##time * PSAMPLE_SECOND +                   \
	 (status)->st_##x##timensec)
#endif

enum {
#ifdef SYS_clock_gettime32 /* as musl calls them on 32 bits */
	PSAMPLE_CLOCK_GETTIME = SYS_clock_gettime32,
	PSAMPLE_CLOCK_GETRES = SYS_clock_getres_time32,
	PSAMPLE_TIMERFD_SETTIME = SYS_timerfd_settime32,
#else
	PSAMPLE_CLOCK_GETTIME = SYS_clock_gettime,
	PSAMPLE_CLOCK_GETRES = SYS_clock_getres,
	PSAMPLE_TIMERFD_SETTIME = SYS_timerfd_settime,
#endif
	/* Old headers lack these. MIPS counts its calls from 4000. */
	PSAMPLE_CLOCK_GETTIME64 = SYS_getpid / 1000 * 1000 + 403,
	PSAMPLE_CLOCK_GETRES64 = PSAMPLE_CLOCK_GETTIME64 + 3,
	PSAMPLE_TIMERFD_SETTIME64 = PSAMPLE_CLOCK_GETTIME64 + 8,
	PSAMPLE_FUTEX_TIME64 = PSAMPLE_CLOCK_GETTIME64 + 19
};

enum psample_clock {
	PSAMPLE_REALTIME,
	PSAMPLE_MONOTONIC,
	PSAMPLE_THREAD_TIME = 3
};

#define PSAMPLE_SECOND UINT64_C(1000000000)
#define PSAMPLE_MILLISECOND UINT64_C(1000000)

/* Streams a file of any size, a line at a time. */
struct psample_lines {
	int fd, skipping;
	unsigned start, end;
	char text[4352]; /* a line of /proc/PID/maps, with the longest path */
};

/* ---- src/lib/base/system.c ---- */
/* Some 32-bit kernels have only the 64-bit calls, and old ones lack them. */
static uint64_t psample_ask_clock(long call, long call64, long clock)
{
	long narrow[2] = { 0, 0 };
	int64_t wide[2] = { 0, 0 };

	if (psample_syscall(call, clock, narrow))
		psample_syscall(call64, clock, wide);
	return (uint64_t)(narrow[0] + wide[0]) * PSAMPLE_SECOND +
	       (uint64_t)(narrow[1] + wide[1]);
}

/* In nanoseconds. */
static uint64_t psample_now(enum psample_clock clock)
{
	return psample_ask_clock(PSAMPLE_CLOCK_GETTIME, PSAMPLE_CLOCK_GETTIME64,
				 clock);
}

static uint32_t psample_timer_resolution(void)
{
	return (uint32_t)psample_ask_clock(PSAMPLE_CLOCK_GETRES,
					   PSAMPLE_CLOCK_GETRES64,
					   PSAMPLE_MONOTONIC);
}

/* Whether there is such a thread, anyone's, even without /proc. */
static int psample_task_exists(uint32_t tid)
{
	return psample_syscall(SYS_getpgid, (long)tid) >= 0 || errno != ESRCH;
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

/*
 * Reads up to @size - 1 bytes from @fd, adds a NUL, and closes it. Returns how
 * many, or -errno, which @fd may be too.
 */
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

/* psample_read_text() of the regular file at @path. */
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
	/*
	 * A kernel without preemption keeps even a real-time thread waiting
	 * while it words a file of /proc, and a page can take milliseconds.
	 */
	const size_t piece = 1024;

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
			   PSAMPLE_MIN(sizeof(lines->text) - 1 - size, piece));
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
	uint64_t inode, modified;
	size_t size; /* a 32-bit CPU reads only the first 4 GiB */
	uint32_t id; /* never reused within its cache, and never 0 */
	uint32_t last_used;
	int fd;
	int pinned; /* @path no longer leads here, so keep @fd if possible */
};

struct psample_block {
	uint8_t *bytes;
	uint32_t file, number, size;
};

/* It may not move either. */
struct psample_cache {
	uint8_t *bytes;
	uint32_t nr_blocks, last_id, clock;
	struct psample_file *open[PSAMPLE_MAX_OPEN_FILES];
	/* In pairs, lest two tables that are read in turns share a place. */
	struct psample_block blocks[PSAMPLE_NR_BLOCKS], *last;
	uint8_t newer[PSAMPLE_NR_BLOCKS]; /* of each pair, at its first */
};

/* ---- src/lib/base/file.c ---- */
/* Returns 0 or -ENOMEM. */
static int psample_cache_init(struct psample_cache *cache,
			      struct psample_memory *memory)
{
	memset(cache, 0, sizeof(*cache));
	cache->last = cache->blocks;
	cache->nr_blocks = PSAMPLE_NR_BLOCKS;
	while (memory->limit && cache->nr_blocks > 4 &&
	       cache->nr_blocks >
		       psample_share_of(memory, PSAMPLE_FOR_FILE_CACHE) /
			       PSAMPLE_BLOCK_SIZE)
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

/* Closes its descriptors, and changes nothing: for a child after fork(). */
static void psample_cache_close_files(const struct psample_cache *cache)
{
	unsigned i;

	for (i = 0; i < PSAMPLE_MAX_OPEN_FILES; i++)
		if (cache->open[i])
			close(cache->open[i]->fd);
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

static size_t psample_size_of(const struct stat *status)
{
	return (size_t)PSAMPLE_MIN((uint64_t)status->st_size, SIZE_MAX);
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
	file->size = psample_size_of(&status);
	file->inode = status.st_ino;
	file->modified = PSAMPLE_FILE_TIME(&status, m);
	psample_file_hold(file, fd);
	return 0;
}

/* Whether it can still be read, and is as it was when it was opened. */
static int psample_file_is_intact(struct psample_file *file)
{
	struct stat status;
	int fd = file->fd < 0 ? psample_open_file(file->path, NULL) : -1;

	if (fd >= 0)
		psample_file_hold(file, fd);
	return !fstat(file->fd, &status) && file->inode == status.st_ino &&
	       file->size == psample_size_of(&status) &&
	       file->modified == PSAMPLE_FILE_TIME(&status, m);
}

/* Returns the number of bytes read. */
static uint32_t psample_file_fill(struct psample_file *file, uint32_t number,
				  uint8_t *bytes)
{
	off_t offset = (off_t)((uint64_t)number * PSAMPLE_BLOCK_SIZE);
	ssize_t size;

	if ((file->fd < 0 && !psample_file_is_intact(file)) ||
	    lseek(file->fd, offset, SEEK_SET) != offset)
		return 0;
	file->last_used = ++file->cache->clock;
	size = read(file->fd, bytes, PSAMPLE_BLOCK_SIZE);
	/* cp writes over a file in place, and that is another build's bytes. */
	return size > 0 && psample_file_is_intact(file) ? (uint32_t)size : 0;
}

/* Makes that block the last one. It is kept apart, being seldom needed. */
static __attribute__((noinline)) void
psample_file_turn(struct psample_file *file, uint32_t number)
{
	struct psample_cache *cache = file->cache;
	uint32_t pair = 2 * (number + file->id * 23) & (cache->nr_blocks - 1);
	struct psample_block *block = &cache->blocks[pair + cache->newer[pair]];

	if (block->number != number || block->file != file->id)
		block = &cache->blocks[pair + (cache->newer[pair] ^= 1)];
	cache->last = block;
	if (block->number == number && block->file == file->id)
		return;
	block->file = file->id;
	block->number = number;
	block->bytes = cache->bytes +
		       (size_t)(block - cache->blocks) * PSAMPLE_BLOCK_SIZE;
	block->size = psample_file_fill(file, number, block->bytes);
}

/*
 * The bytes at @offset, with the number that follow there in *@size; or NULL.
 * They last until the next read of any file in the cache.
 */
static const uint8_t *psample_file_peek(struct psample_file *file, size_t offset,
					size_t *size)
{
	const struct psample_cache *cache = file->cache;
	uint32_t number = (uint32_t)(offset / PSAMPLE_BLOCK_SIZE);
	uint32_t within = (uint32_t)(offset % PSAMPLE_BLOCK_SIZE);

	if (offset >= file->size)
		return NULL;
	if (!cache) {
		*size = file->size - offset;
		return file->image + offset;
	}
	if (cache->last->number != number || cache->last->file != file->id)
		psample_file_turn(file, number);
	if (within >= cache->last->size)
		return NULL;
	*size = cache->last->size - within;
	return cache->last->bytes + within;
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
	size_t at, end;		   /* offsets in either */
	int big_endian, failed;
};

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
	cur->at += (size_t)size;
	return cur->data ? cur->data + (cur->at - (size_t)size) : NULL;
}

static void psample_get_bytes(struct psample_cursor *cur, void *bytes, size_t size)
{
	size_t offset = cur->at;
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

/* An unsigned integer of 1 to 8 @bytes, which are known to be there. */
static uint64_t psample_decode(const uint8_t *bytes, unsigned size, int big_endian)
{
	uint64_t value = 0;
	uint32_t word;
	unsigned i;

	if (PSAMPLE_WITH_PROFILE && big_endian == PSAMPLE_BIG_ENDIAN) {
		if (size == 4)
			return memcpy(&word, bytes, 4), word;
		if (size == 8)
			return memcpy(&value, bytes, 8), value;
	}
	for (i = 0; i < size; i++)
		value = value << 8 | bytes[big_endian ? i : size - 1 - i];
	return value;
}

/* An unsigned integer of 1 to 8 bytes. */
static uint64_t psample_get(struct psample_cursor *cur, unsigned size)
{
	const uint8_t *from = NULL;
	uint8_t bytes[8];
	size_t run = size;

	if (!cur->failed && cur->at < cur->end && size <= cur->end - cur->at)
		from = PSAMPLE_WITH_PROFILE && cur->file ?
			       psample_file_peek(cur->file, cur->at, &run) :
			       cur->data + cur->at;
	/* Copy only what fails, or straddles two blocks. */
	if (from && run >= size) {
		cur->at += size;
	} else {
		psample_get_bytes(cur, bytes, size);
		from = bytes;
	}
	return size == 1 ? *from : psample_decode(from, size, cur->big_endian);
}

/* Reads past a NUL, or until @size - 1 bytes are stored. Returns the length. */
static size_t psample_get_string(struct psample_cursor *cur, char *text, size_t size)
{
	size_t start = cur->at, length = 0;

	/* It reads ahead in short runs, and then goes back to the NUL. */
	do {
		size_t run = PSAMPLE_MIN(size - 1 - length, (size_t)32);

		if (cur->at < cur->end)
			run = PSAMPLE_MIN(run, cur->end - cur->at);
		psample_get_bytes(cur, text + length, run);
		text[length + run] = '\0';
		length += strlen(text + length);
	} while (!cur->failed && cur->at == start + length &&
		 length + 1 < size);
	cur->at = PSAMPLE_MIN(cur->at, start + length + 1);
	return length;
}

/* Whether there is more to read. */
static int psample_more(const struct psample_cursor *cur)
{
	return !cur->failed && cur->at < cur->end;
}

/* ---- src/lib/base/log.h ---- */
/* Diagnostics: codes with arguments, which a handle's owner puts in words. */

/* Captures keep these numbers, so new ones go at the end of their range. */
enum psample_code {
	PSAMPLE_DIAG_NO_MEMORY = 1,
	PSAMPLE_DIAG_LEFT_OUT,
	PSAMPLE_DIAG_BAD_CONFIG,
	PSAMPLE_DIAG_UNKNOWN_EVENT,
	PSAMPLE_DIAG_BAD_TERM,
	PSAMPLE_DIAG_EXTRA_EVENT,
	PSAMPLE_DIAG_NO_TRACEFS,
	PSAMPLE_DIAG_NO_PERF_EVENTS,
	PSAMPLE_DIAG_FORBIDDEN,
	PSAMPLE_DIAG_NO_KERNEL,
	PSAMPLE_DIAG_EVENT_REFUSED,
	PSAMPLE_DIAG_NO_PMU,
	PSAMPLE_DIAG_LESS_PRECISE,
	PSAMPLE_DIAG_TICK_BOUND,
	PSAMPLE_DIAG_RATE_LOWERED,
	PSAMPLE_DIAG_BAD_CPUS,
	PSAMPLE_DIAG_CPU_OFFLINE,
	PSAMPLE_DIAG_CPU_LACKS_EVENT,
	PSAMPLE_DIAG_RINGS_RAISED,
	PSAMPLE_DIAG_RINGS_TOO_LARGE,
	PSAMPLE_DIAG_LOCKED_MEMORY,
	PSAMPLE_DIAG_CALL_FAILED,
	PSAMPLE_DIAG_NO_FILES,
	PSAMPLE_DIAG_NO_TARGET,
	PSAMPLE_DIAG_TARGET_FORBIDDEN,
	PSAMPLE_DIAG_CPUS_FORBIDDEN,
	PSAMPLE_DIAG_ATTACH_RACE,
	PSAMPLE_DIAG_NO_PROC,
	PSAMPLE_DIAG_TASKS_FULL,
	PSAMPLE_DIAG_PROFILE_FULL,
	PSAMPLE_DIAG_NAMES_FULL,
	PSAMPLE_DIAG_LOST,
	PSAMPLE_DIAG_THROTTLED,
#ifndef PSAMPLE_CORE
	PSAMPLE_DIAG_UNSAMPLED,
	PSAMPLE_DIAG_TOO_BRIEF,
	PSAMPLE_DIAG_TOO_FEW_EVENTS,
	PSAMPLE_DIAG_SHORT_TASKS = 48,
	PSAMPLE_DIAG_SETUID,
	PSAMPLE_DIAG_PMU_SILENT,
	PSAMPLE_DIAG_NO_STACK_COPIES,
	PSAMPLE_DIAG_STACKS_SHORT,
	PSAMPLE_DIAG_KERNEL_HIDDEN,
	PSAMPLE_DIAG_NO_KALLSYMS,
	PSAMPLE_DIAG_JIT_MAP_IGNORED,
	PSAMPLE_DIAG_WAITS_NEED_CLOCK,
	PSAMPLE_DIAG_NO_SWITCHES,
	PSAMPLE_DIAG_NO_WAIT_STACKS,
	PSAMPLE_DIAG_NO_PREEMPTION,
	PSAMPLE_DIAG_WINDOW_SHORT,
	PSAMPLE_DIAG_WRITE_FAILED,
	PSAMPLE_DIAG_CAPTURE_FULL,
	PSAMPLE_DIAG_CPU_UNPLUGGED,
	PSAMPLE_DIAG_THINNED,
	PSAMPLE_DIAG_NO_WAKERS,
	PSAMPLE_DIAG_SPANS_DROPPED,

	PSAMPLE_DIAG_OVERWEIGHT,
	PSAMPLE_DIAG_LINE_SLOW,
#endif
	PSAMPLE_NR_CODES = 128
};

/* Besides these, a diagnostic's level may be a negative errno. */
enum psample_level {
	PSAMPLE_NOTE, /* a reader can work it out, so no capture keeps it */
	PSAMPLE_WARNING,
	PSAMPLE_DEGRADED /* a warning; but an error if .strict */
};

struct psample_diagnostic {
	unsigned code;
	int level;
	const char *name; /* in its words, $s stands for this */
	uint64_t a, b;	  /* and $a and $b for these */
};

struct psample_log {
	/* The pattern for a diagnostic's words. */
	const char *(*words)(const struct psample_diagnostic *diagnostic);
	void (*print)(void *context, int error, const char *message);
	void (*keep)(void *keeper, unsigned code, const char *message);
	void *context, *keeper;
	int strict;
	int error;			 /* the first; it sticks */
	uint32_t said[PSAMPLE_NR_CODES]; /* a bit for each subject, by a hash */
};

/* psample_say() for a code without arguments. */
static int psample_tell(struct psample_log *log, int level, unsigned code);

static inline int psample_no_memory(struct psample_log *log)
{
	return psample_tell(log, -ENOMEM, PSAMPLE_DIAG_NO_MEMORY);
}

/* ---- src/lib/base/log.c ---- */
static void psample_put_words(char *text, size_t size, const char *pattern,
			      const struct psample_diagnostic *diagnostic)
{
	size_t at = strlen(text);

	for (; *pattern; pattern++) {
		if (*pattern != '$')
			at += psample_format(text + at, size - at, "%c",
					     *pattern);
		else if (*++pattern == 's')
			at += psample_format(text + at, size - at, "%.120s",
					     diagnostic->name);
		else
			at += psample_format(
				text + at, size - at, "%llu",
				(unsigned long long)(*pattern == 'a' ?
							     diagnostic->a :
							     diagnostic->b));
	}
}

/* The same for counts that may pass 32 bits, which make a call longer. */
static int psample_say_counts(struct psample_log *log, int level, unsigned code,
			      const char *name, uint64_t a, uint64_t b)
{
	struct psample_diagnostic diagnostic = { code, level, name, a, b };
	uint32_t hash = psample_digest(0, name, strlen(name)) >> 16;
	uint32_t subject = 1u << (hash + a) % 32;
	char text[400] = "";

	if (level == PSAMPLE_DEGRADED && log->strict) {
		level = -EOPNOTSUPP;
		psample_format(text, sizeof(text),
			       "strict mode refuses this: ");
	}
	if (level < 0 ? log->error != 0 : (log->said[code] & subject) != 0)
		return log->error;
	log->said[code] |= subject;
	if (level < 0)
		log->error = level;
	psample_put_words(text, sizeof(text), log->words(&diagnostic),
			  &diagnostic);
#ifndef PSAMPLE_CORE
	if (level > 0 && log->keep)
		log->keep(log->keeper, code, text);
#endif
	if (log->print)
		log->print(log->context, PSAMPLE_MIN(level, 0), text);
	return log->error;
}

/* Says each warning once, and only the first error. Returns that error. */
static int psample_say(struct psample_log *log, int level, unsigned code,
		       const char *name, uint32_t a, uint32_t b)
{
	return psample_say_counts(log, level, code, name, a, b);
}

/* Fails with @error, which the system call @name gave. */
static int psample_call_failed(struct psample_log *log, int error, const char *name)
{
	return psample_say(log, error,
			   error == -EMFILE ? PSAMPLE_DIAG_NO_FILES :
					      PSAMPLE_DIAG_CALL_FAILED,
			   name, (uint32_t)-error, 0);
}

static int psample_tell(struct psample_log *log, int level, unsigned code)
{
	return psample_say(log, level, code, "", 0, 0);
}
#ifndef PSAMPLE_CORE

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

#endif

/* ---- src/lib/base/words.c ---- */
/* What the library says to its embedder: the cause, and then any remedy. */
#ifndef PSAMPLE_CORE
#endif

/* The library's own words, in terms of the config's fields. */
static const char *psample_words(const struct psample_diagnostic *diagnostic)
{
	switch (diagnostic->code) {
#ifndef PSAMPLE_NO_MESSAGES
	case PSAMPLE_DIAG_NO_MEMORY:
		return "too little memory to start; raise .memory";
	case PSAMPLE_DIAG_LEFT_OUT:
		return "that needs the whole psample.h, built without $s";
	case PSAMPLE_DIAG_BAD_CONFIG:
		return "give $s";
	case PSAMPLE_DIAG_UNKNOWN_EVENT:
		return "there is no event '$s'; 'psample list' names them";
	case PSAMPLE_DIAG_BAD_TERM:
		return "'$s' has a bad modifier or term; use :u, :k, :p, /period=N/ or /freq=N/";
	case PSAMPLE_DIAG_EXTRA_EVENT:
		return "'$s' is one event too many; give each once, and at most $a";
	case PSAMPLE_DIAG_NO_TRACEFS:
		return "'$s' is no built-in event, and tracepoints cannot be read; as root, mount -t tracefs none /sys/kernel/tracing";
	case PSAMPLE_DIAG_NO_PERF_EVENTS:
		return "this kernel has no perf events (error $a); build it with CONFIG_PERF_EVENTS=y";
	case PSAMPLE_DIAG_FORBIDDEN:
		return "perf events are forbidden, by a seccomp filter or by kernel.perf_event_paranoid (now $a), which must be 2 or less";
	case PSAMPLE_DIAG_NO_KERNEL:
		return "kernel time is left out: kernel.perf_event_paranoid is $a; set it to 1 or run as root";
	case PSAMPLE_DIAG_EVENT_REFUSED:
		return "$s is not available here (error $a); 'psample list' shows what is";
	case PSAMPLE_DIAG_LESS_PRECISE:
		return "$s is sampled with precision $a, the most that this PMU has";
	case PSAMPLE_DIAG_TICK_BOUND:
		return "samples are bound to the kernel's $a Hz tick, so periodic work may be missed or overcounted; set CONFIG_HIGH_RES_TIMERS=y";
	case PSAMPLE_DIAG_RATE_LOWERED:
		return "the rate is lowered from $a to $b Hz, the most that $s allows";
	case PSAMPLE_DIAG_BAD_CPUS:
		return "'$s' is not a list of CPUs here; choose .cpus from 0-$a";
	case PSAMPLE_DIAG_CPU_OFFLINE:
		return "CPU $a is offline for now";
	case PSAMPLE_DIAG_CPU_LACKS_EVENT:
		return "CPU $a is left out: it has no PMU for $s; cpu-clock covers every CPU";
	case PSAMPLE_DIAG_RINGS_TOO_LARGE:
		return "the rings alone need $a KiB; raise .memory";
	case PSAMPLE_DIAG_LOCKED_MEMORY:
		return "locked memory is short, so rings of $a KiB $s; raise RLIMIT_MEMLOCK or kernel.perf_event_mlock_kb";
	case PSAMPLE_DIAG_CALL_FAILED:
		return "$s failed (error $a); 'psample doctor' says what this kernel lacks";
	case PSAMPLE_DIAG_NO_FILES:
		return "too many open files, at one for each event, thread and CPU; raise RLIMIT_NOFILE";
	case PSAMPLE_DIAG_NO_TARGET:
		return "there is no running $s $a";
	case PSAMPLE_DIAG_TARGET_FORBIDDEN:
		return "no permission to watch $s $a; run as its owner, or as root";
	case PSAMPLE_DIAG_CPUS_FORBIDDEN:
		return "no permission to watch whole CPUs: kernel.perf_event_paranoid is $a; set it to 0, or run as root";
	case PSAMPLE_DIAG_ATTACH_RACE:
		return "threads start so fast that some may be counted twice; open the handle before they do";
	case PSAMPLE_DIAG_NO_PROC:
		return "without /proc, threads and code from before the run stay unknown; mount -t proc proc /proc";
	case PSAMPLE_DIAG_TASKS_FULL:
		return "some tasks or mappings found no memory, so their samples are [other] or [unknown]; raise .memory";
	case PSAMPLE_DIAG_PROFILE_FULL:
		return "the profile is full, so some samples go to [other]; raise .memory";
	case PSAMPLE_DIAG_NAMES_FULL:
		return "no memory is left, so some names are missing; raise .memory";
	case PSAMPLE_DIAG_LOST:
		return "$a records, of samples or of mappings, were lost to a full ring; poll more often, or set .ring_pages to $b";
	case PSAMPLE_DIAG_THROTTLED:
		return "the kernel throttled sampling $a times; sample less often, or raise kernel.perf_event_max_sample_rate";
#ifndef PSAMPLE_CORE
	case PSAMPLE_DIAG_NO_PMU:
		return "no PMU here can sample $s, so cpu-clock is used instead, and the profile shows time";
	case PSAMPLE_DIAG_RINGS_RAISED:
		return "the rings are raised to $a pages, to hold a sample";
	case PSAMPLE_DIAG_UNSAMPLED:
		return "$a% of the $b samples due for $s are missing, by the kernel's own count";
	case PSAMPLE_DIAG_TOO_BRIEF:
		return "no samples: the target ran for $a us$s";
	case PSAMPLE_DIAG_TOO_FEW_EVENTS:
		return "no samples: $s happened $a times";
	case PSAMPLE_DIAG_SHORT_TASKS:
		return "$a% of the $b samples due for $s are missing: many tasks ran for less than a sampling period; sample more often, or set .all_cpus";
	case PSAMPLE_DIAG_SETUID:
		return "$a% of the $b samples due for $s are missing: a setuid program ran, which only .all_cpus can sample";
	case PSAMPLE_DIAG_PMU_SILENT:
		return "the PMU never interrupts for $s on CPU $a, so cpu-clock is used from here on; check its node in the device tree";
	case PSAMPLE_DIAG_NO_STACK_COPIES:
		return "this kernel cannot copy registers and stacks, so only its own frame-pointer walk is used";
	case PSAMPLE_DIAG_STACKS_SHORT:
		return diagnostic->a == PSAMPLE_STACK_COPY_TOO_SMALL ?
			       "$b% of stacks stop short: the stack is larger than its copy; raise .stack_bytes" :
			       "$b% of stacks stop short; 'psample report' says why, given a capture";
	case PSAMPLE_DIAG_KERNEL_HIDDEN:
		return "kernel addresses are hidden, so all of them are one [kernel]; that takes root, and kernel.kptr_restrict at 0 or 1";
	case PSAMPLE_DIAG_NO_KALLSYMS:
		return "without /proc/kallsyms the kernel's functions have no names; set CONFIG_KALLSYMS=y";
	case PSAMPLE_DIAG_JIT_MAP_IGNORED:
		return "/tmp/perf-$a.map is ignored; it must be a plain file of that process's user, up to 256 MiB";
	case PSAMPLE_DIAG_WAITS_NEED_CLOCK:
		return "off-CPU time cannot be added to $s; put cpu-clock first";
	case PSAMPLE_DIAG_NO_SWITCHES:
		return ".off_cpu needs the switch records of Linux 4.3";
	case PSAMPLE_DIAG_NO_WAIT_STACKS:
		return "without kernel samples, each thread's waiting time is measured, but not where it waited";
	case PSAMPLE_DIAG_NO_PREEMPTION:
		return "before Linux 4.17, waiting for a CPU is counted as blocked";
	case PSAMPLE_DIAG_NO_WAKERS:
		return "wake-ups are not traced; that takes root, tracefs, and no container";
	case PSAMPLE_DIAG_SPANS_DROPPED:
		return "spans were dropped; poll more often, and nest at most 8";
	case PSAMPLE_DIAG_WINDOW_SHORT:
		return "the flight recording is shorter than was asked for; raise .memory";
	case PSAMPLE_DIAG_WRITE_FAILED:
		return "the capture cannot be written (error $a), so it ends here";
	case PSAMPLE_DIAG_CAPTURE_FULL:
		return "no memory is left, so the capture ends here; raise .memory";
	case PSAMPLE_DIAG_THINNED:
		return "walks fell behind, so $a samples took the stack of one just before; poll more often, or lower .frequency";
	case PSAMPLE_DIAG_LINE_SLOW:
		return "to keep up with 115200 baud, $a samples took the stack of one just before";
	case PSAMPLE_DIAG_OVERWEIGHT:
		return "the samples of $s weigh $a% of what happened, so shares are off; give it a fixed period";
	case PSAMPLE_DIAG_CPU_UNPLUGGED:
		return "CPU $a went offline; it is picked up within seconds of its return";
#endif
#endif
	default:
		return "PSAMPLE_NO_MESSAGES hides the reason";
	}
}

/* ==== 2. Perf events ==== */

/* ---- src/lib/kernel/abi.h ---- */
/*
 * The interface of perf_event_open(2), by the names in its manual. It is
 * spelled out because a toolchain's headers are often older than the board's
 * kernel.
 */

#include <sys/ioctl.h>

struct psample_perf_event_attr {
	uint32_t type, size;
	uint64_t config, sample_period, sample_type, read_format;
	unsigned disabled : 1, inherit : 1, : 2;
	unsigned exclude_user : 1, exclude_kernel : 1, exclude_hv : 1, : 1;
	unsigned mmap : 1, comm : 1, freq : 1, : 1, enable_on_exec : 1;
	unsigned task : 1, watermark : 1, precise_ip : 2, : 1;
	unsigned sample_id_all : 1, : 2, exclude_callchain_kernel : 1;
	unsigned exclude_callchain_user : 1, mmap2 : 1, : 1, use_clockid : 1;
	unsigned context_switch : 1, : 5;
	unsigned : 2, build_id : 1, inherit_thread : 1, : 28;
	uint32_t wakeup_watermark, bp_type;
	uint64_t config1, config2, branch_sample_type, sample_regs_user;
	uint32_t sample_stack_user;
	int32_t clockid;
};

struct psample_perf_event_header {
	uint32_t type;
	uint16_t misc, size;
};

enum {
	PSAMPLE_PERF_TYPE_HARDWARE,
	PSAMPLE_PERF_TYPE_SOFTWARE,
	PSAMPLE_PERF_TYPE_TRACEPOINT,
	PSAMPLE_PERF_TYPE_HW_CACHE,
	PSAMPLE_PERF_TYPE_RAW,
	PSAMPLE_PERF_COUNT_SW_CPU_CLOCK = 0,
	PSAMPLE_PERF_COUNT_SW_TASK_CLOCK,

	PSAMPLE_PERF_SAMPLE_IP = 1 << 0,
	PSAMPLE_PERF_SAMPLE_TID = 1 << 1,
	PSAMPLE_PERF_SAMPLE_TIME = 1 << 2,
	PSAMPLE_PERF_SAMPLE_ID = 1 << 6,
	PSAMPLE_PERF_SAMPLE_PERIOD = 1 << 8,
	PSAMPLE_PERF_FORMAT_TOTAL_TIME_ENABLED = 1 << 0,
	PSAMPLE_PERF_FORMAT_TOTAL_TIME_RUNNING = 1 << 1,
	PSAMPLE_PERF_FORMAT_ID = 1 << 2,
	PSAMPLE_PERF_FORMAT_LOST = 1 << 4,
	PSAMPLE_PERF_FLAG_FD_CLOEXEC = 1 << 3,
	PSAMPLE_PERF_EVENT_IOC_ENABLE = _IO('$', 0),
	PSAMPLE_PERF_EVENT_IOC_DISABLE = _IO('$', 1),
	PSAMPLE_PERF_EVENT_IOC_SET_OUTPUT = _IO('$', 5),

	PSAMPLE_PERF_RECORD_MMAP = 1,
	PSAMPLE_PERF_RECORD_LOST,
	PSAMPLE_PERF_RECORD_COMM,
	PSAMPLE_PERF_RECORD_EXIT,
	PSAMPLE_PERF_RECORD_THROTTLE,
	PSAMPLE_PERF_RECORD_FORK = 7,
	PSAMPLE_PERF_RECORD_SAMPLE = 9,
	PSAMPLE_PERF_RECORD_MMAP2,
	PSAMPLE_PERF_RECORD_SWITCH = 14,
	PSAMPLE_PERF_RECORD_SWITCH_CPU_WIDE,
	PSAMPLE_PERF_RECORD_MISC_CPUMODE_MASK = 7,
	PSAMPLE_PERF_RECORD_MISC_USER = 2,
	PSAMPLE_PERF_RECORD_MISC_COMM_EXEC = 1 << 13,
	PSAMPLE_PERF_RECORD_MISC_MMAP_BUILD_ID = 1 << 14
};

#ifndef PSAMPLE_CORE
enum {
	PSAMPLE_PERF_COUNT_HW_INSTRUCTIONS = 1,
	PSAMPLE_PERF_COUNT_SW_CONTEXT_SWITCHES = 3,
	PSAMPLE_PERF_SAMPLE_CALLCHAIN = 1 << 5,
	PSAMPLE_PERF_SAMPLE_RAW = 1 << 10,
	PSAMPLE_PERF_SAMPLE_REGS_USER = 1 << 12,
	PSAMPLE_PERF_SAMPLE_STACK_USER = 1 << 13,
	PSAMPLE_PERF_RECORD_MISC_SWITCH_OUT = 1 << 13,
	PSAMPLE_PERF_RECORD_MISC_SWITCH_OUT_PREEMPT = 1 << 14,

	/* In a call chain, values from the last up say whose frames follow. */
	PSAMPLE_PERF_CONTEXT_KERNEL = -128,
	PSAMPLE_PERF_CONTEXT_USER = -512,
	PSAMPLE_PERF_CONTEXT_MAX = -4095
};
#endif

/* ---- src/lib/kernel/event.h ---- */
/* Events, by the names that perf gives them. */

enum {
	PSAMPLE_MAX_HELPERS = 7,
	PSAMPLE_MAX_STACK_COPY = 65528,
	/* So as not to keep step with firmware's 1 ms and 10 ms loops. */
	PSAMPLE_DEFAULT_HZ = 997
};

struct psample_event {
	uint64_t config;
	uint64_t period;    /* 0 if the kernel varies it */
	uint32_t frequency; /* 0 if a period was asked for */
	uint32_t type;
	uint8_t exclude_user, exclude_kernel, precise_ip;
	uint8_t dormant; /* it is opened but not started, to replace event 0 */
	char name[96];
};

static inline int psample_is_dormant(const struct psample_event *event)
{
	return PSAMPLE_WHOLE && event->dormant;
}

static inline int psample_is_clock(const struct psample_event *event)
{
	return event->type == PSAMPLE_PERF_TYPE_SOFTWARE &&
	       event->config <= PSAMPLE_PERF_COUNT_SW_TASK_CLOCK;
}

static inline int psample_needs_pmu(const struct psample_event *event)
{
	return event->type != PSAMPLE_PERF_TYPE_SOFTWARE &&
	       event->type != PSAMPLE_PERF_TYPE_TRACEPOINT;
}

/* ---- src/lib/kernel/event.c ---- */
/* Each list is in the order of the kernel's numbers. */
static const char *const psample_software_events[] = {
	"cpu-clock",	    "task-clock",	"page-faults",
	"context-switches", "cpu-migrations",	"minor-faults",
	"major-faults",	    "alignment-faults", "emulation-faults"
};
static const char *const psample_hardware_events[] = {
	"cycles",
	"instructions",
	"cache-references",
	"cache-misses",
	"branches",
	"branch-misses",
	"bus-cycles",
	"stalled-cycles-frontend",
	"stalled-cycles-backend",
	"ref-cycles"
};
static const char *const psample_caches[] = {
	"L1-dcache", "L1-icache", "LLC", "dTLB", "iTLB", "branch", "node"
};
static const char *const psample_cache_accesses[] = {
	"loads",	"load-misses", "stores",
	"store-misses", "prefetches",  "prefetch-misses"
};

static const char *const psample_event_aliases[][2] = {
	{ "faults", "page-faults" },
	{ "cs", "context-switches" },
	{ "migrations", "cpu-migrations" },
	{ "cpu-cycles", "cycles" },
	{ "branch-instructions", "branches" }
};

/* Gives the @index'th built-in event; returns 0 past the last. */
static int psample_event_at(unsigned index, struct psample_event *event)
{
	const size_t nr_accesses = PSAMPLE_COUNT(psample_cache_accesses);
	size_t hardware = index - PSAMPLE_COUNT(psample_software_events);
	size_t cached = hardware - PSAMPLE_COUNT(psample_hardware_events);
	size_t cache = cached / nr_accesses, access = cached % nr_accesses;

	memset(event, 0, sizeof(*event));
	if (index < PSAMPLE_COUNT(psample_software_events)) {
		event->type = PSAMPLE_PERF_TYPE_SOFTWARE;
		event->config = index;
		psample_format(event->name, sizeof(event->name), "%s",
			       psample_software_events[index]);
	} else if (hardware < PSAMPLE_COUNT(psample_hardware_events)) {
		event->config = hardware;
		psample_format(event->name, sizeof(event->name), "%s",
			       psample_hardware_events[hardware]);
	} else if (cache < PSAMPLE_COUNT(psample_caches)) {
		event->type = PSAMPLE_PERF_TYPE_HW_CACHE;
		event->config = cache | access / 2 << 8 | access % 2 << 16;
		psample_format(event->name, sizeof(event->name), "%s-%s",
			       psample_caches[cache],
			       psample_cache_accesses[access]);
	}
	return event->name[0];
}

/* The folder of tracepoints, which is "" if tracefs cannot be read. */
static const char *psample_tracepoints(void)
{
	const char *own = "/sys/kernel/tracing/events";
	const char *old = "/sys/kernel/debug/tracing/events";

	return !access(own, X_OK) ? own : !access(old, X_OK) ? old : "";
}

/* @name is bare: that of a built-in event, "rHEX" or "SYSTEM:TRACEPOINT". */
static int psample_event_find(struct psample_event *event, const char *name)
{
	const char *digits = name + 1;
	char path[sizeof(event->name) + 48];
	unsigned i;

	for (i = 0; i < PSAMPLE_COUNT(psample_event_aliases); i++)
		if (!strcmp(name, psample_event_aliases[i][0]))
			name = psample_event_aliases[i][1];
	for (i = 0; psample_event_at(i, event); i++)
		if (!strcmp(event->name, name))
			return 1;
	if (strchr(name, ':')) {
		psample_format(path, sizeof(path), "%s/%s/id",
			       psample_tracepoints(), name);
		*strchr(path, ':') = '/';
		event->type = PSAMPLE_PERF_TYPE_TRACEPOINT;
		event->config = (uint64_t)psample_read_number(path, 0);
		return event->config != 0;
	}
	if (name[0] != 'r' || *digits <= ' ' || strlen(digits) > 16)
		return 0;
	event->type = PSAMPLE_PERF_TYPE_RAW;
	event->config = psample_parse(&digits, 16);
	return !*digits;
}

/* Reads ":ukp" and "/period=N/" or "/freq=N/". Returns what follows them. */
static const char *psample_event_modify(struct psample_event *event,
					const char *at)
{
	const char *term;
	int user = 0, kernel = 0, is_period;
	uint64_t value;

	for (at += *at == ':'; *at && strchr("ukp", *at); at++) {
		user |= *at == 'u';
		kernel |= *at == 'k';
		event->precise_ip = (uint8_t)(event->precise_ip + (*at == 'p'));
	}
	event->exclude_user = kernel && !user;
	event->exclude_kernel = user && !kernel;
	is_period = !strncmp(at, "/period=", 8);
	if (!is_period && strncmp(at, "/freq=", 6))
		return at;
	term = strchr(at, '=') + 1;
	value = psample_parse(&term, 10);
	if (!value || *term != '/' || term - at > (is_period ? 26 : 15))
		return at;
	event->period = is_period ? value : 0;
	event->frequency = is_period ? 0 : (uint32_t)value;
	return term + 1;
}

/* Reads one event of a list, and moves *@list to the comma or the end. */
static int psample_event_parse(struct psample_event *event, const char **list,
			       struct psample_log *log)
{
	const char *start = *list, *end = start + strcspn(start, ",/:");
	char bare[sizeof(event->name)];

	psample_format(bare, sizeof(bare), "%.*s", (int)(end - start), start);
	if (!psample_event_find(event, bare)) {
		/* Unless modifiers follow the colon, it is a tracepoint's. */
		if (*end == ':' &&
		    strspn(end + 1, "ukp") < strcspn(end + 1, ",/"))
			end += 1 + strcspn(end + 1, ",/:");
		psample_format(bare, sizeof(bare), "%.*s", (int)(end - start),
			       start);
		if (!psample_event_find(event, bare))
			return psample_say(
				log, -ENOENT,
				strchr(bare, ':') && !*psample_tracepoints() ?
					PSAMPLE_DIAG_NO_TRACEFS :
					PSAMPLE_DIAG_UNKNOWN_EVENT,
				bare, 0, 0);
	}
	psample_format(event->name, sizeof(event->name), "%.*s",
		       (int)strcspn(start, ",/"), start);
	*list = psample_event_modify(event, end);
	if ((!**list || **list == ',') && event->precise_ip <= 3)
		return 0;
	psample_format(bare, sizeof(bare), "%.*s", (int)strcspn(start, ","),
		       start);
	return psample_say(log, -EINVAL, PSAMPLE_DIAG_BAD_TERM, bare, 0, 0);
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

/* ---- src/lib/pipeline/record.h ---- */
/* The one value that travels along the pipeline. */

enum psample_record_type {
	/* What happened to the target, in time order. */
	PSAMPLE_RECORD_SAMPLE,
	PSAMPLE_RECORD_DUPLICATE, /* a sample by an event that is there twice */
	PSAMPLE_RECORD_MMAP,
	PSAMPLE_RECORD_COMM,
	PSAMPLE_RECORD_FORK,
	PSAMPLE_RECORD_EXIT,
	PSAMPLE_RECORD_SWITCH,
#ifndef PSAMPLE_CORE
	PSAMPLE_RECORD_CULPRIT, /* of .parent_tid's wait; see waits.h */
	PSAMPLE_RECORD_WAIT,	/* these two have an .interval */
	PSAMPLE_RECORD_SPAN,
#endif
	PSAMPLE_RECORD_DROPPED, /* .count spans */
	PSAMPLE_RECORD_THROTTLE,
	PSAMPLE_RECORD_LOST,	  /* .count records; with 0, perhaps some */
	PSAMPLE_RECORD_UNSAMPLED, /* .weight of .event, on .cpu or -1 */
	/* A thread in /proc: its state is .misc, and .count its mappings. */
	PSAMPLE_RECORD_FOUND,

	/* The course of the run. */
	PSAMPLE_RECORD_SCAN, /* learn the target from /proc; or else thread
			      * .tid, and with a .count its mappings */
	PSAMPLE_RECORD_START,
	PSAMPLE_RECORD_SLICE, /* one ends, as it does about once a second */
	PSAMPLE_RECORD_TICK,  /* as often, when the source has been drained */
	PSAMPLE_RECORD_WORK,  /* until the CPU time .time; set .count to the
			       * nanoseconds after which to be called again */
	PSAMPLE_RECORD_FLUSH, /* hold nothing back: the profile will be read */
	PSAMPLE_RECORD_RESET, /* empty the profile */
	PSAMPLE_RECORD_MARK,  /* mark the modules that are still in use */
	PSAMPLE_RECORD_STOP,
	PSAMPLE_RECORD_FINISH,
	PSAMPLE_RECORD_CLOSE /* free all but the stage itself */
};

/* What it points to lasts while it is passed on. Unused members are zero. */
struct psample_record {
	enum psample_record_type type;
	unsigned event; /* an index into the events */
	uint32_t pid, tid;
	int cpu;
	enum psample_state state;
	uint64_t time, ip;
	uint64_t count, weight; /* in samples, and in events or nanoseconds */
	const char *comm, *span;
	const struct psample_interval *interval;
	const struct psample_frame *frames; /* innermost first */
	unsigned depth;
	unsigned outcome; /* 1 + why the walk of its user stack ended, or 0 */
	uint32_t thread_id, stack_id; /* in the profile, once it is counted */

	uint32_t misc; /* as perf events give it */
	uint32_t parent_pid, parent_tid;
	struct psample_mmap mmap;
	int only_samples; /* were lost, if any: they are the largest records */

	/* From perf events: which one wrote it, and a sample's other fields. */
	uint64_t id;
	uint32_t writer, rest_size;
	const uint8_t *rest;
	const struct psample_raw_stack *stack; /* to be walked, or NULL */
};

/* ---- src/lib/kernel/parse.h ---- */
/* From the bytes in a ring to the pipeline's records. */

/* Where the time is in a record of that type and size. */
static inline uint32_t
psample_time_offset(struct psample_perf_event_header header)
{
	if (header.type == PSAMPLE_PERF_RECORD_SAMPLE)
		return 24;
	return header.size - 16u;
}

/* ---- src/lib/kernel/parse.c ---- */
/* A word in our own byte order, which spares psample_get()'s work. */
static uint64_t psample_take64(struct psample_cursor *cur)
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

/*
 * Returns 0, or -EBADMSG. What follows a sample's ID depends on its event, and
 * is left in .rest.
 */
static int psample_record_parse(struct psample_record *record, const void *bytes,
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

/* ---- src/lib/kernel/ring.h ---- */
/* The rings that the kernel fills, one for each CPU, read in time order. */

enum {
	PSAMPLE_LONGEST_RECORD = 4352 /* but for a stack: the longest path */
};

/* Positions wrap at 32 bits, which every CPU loads and stores atomically. */
struct psample_ring {
	uint8_t *page; /* the kernel's page of positions; NULL if unmapped */
	uint32_t tail, released;
	/* This pass ends at the goal, or a little after. */
	uint32_t goal, head;
	struct psample_perf_event_header header; /* of the record at .tail */
	uint64_t time;
	uint32_t overflow; /* where the head was when it was last seen full */
	int fd;
	uint8_t overflow_ahead; /* the tail has yet to get there */
	uint8_t was_full;	/* since the last stop */
	uint8_t was_crammed;	/* ever too full even for a mapping */
};

struct psample_rings {
	struct psample_ring *ring;
	unsigned count;
	uint32_t page_size, size; /* of each ring's records; a power of two */
	uint8_t *spare;		  /* for a record that wraps or is unaligned */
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

/* If the largest record did not fit, the kernel may have dropped some. */
static void psample_ring_release(const struct psample_rings *rings,
				 struct psample_ring *ring)
{
	uint32_t before = ring->released, head;

	ring->released = ring->tail;
	__atomic_store_n((uint32_t *)(void *)(ring->page + PSAMPLE_TAIL_OFFSET),
			 ring->tail, __ATOMIC_RELEASE);
	head = psample_ring_head(ring);
	if (head - before + PSAMPLE_LONGEST_RECORD >= rings->size)
		ring->was_crammed = 1;
	if (head - before + rings->spare_size >= rings->size &&
	    !ring->overflow_ahead) {
		ring->overflow = head;
		ring->overflow_ahead = ring->was_full = 1;
	}
}

/* Copies two words of the record at the tail, which may wrap between them. */
static void psample_ring_load(const struct psample_rings *rings,
			      const struct psample_ring *ring, uint32_t offset,
			      void *bytes)
{
	const uint32_t *words =
		(const uint32_t *)(void *)(ring->page + rings->page_size);
	uint32_t at = ring->tail + offset, mask = rings->size - 1;
	const uint32_t pair[] = { words[(at & mask) / 4],
				  words[((at + 4) & mask) / 4] };

	memcpy(bytes, pair, sizeof(pair));
}

static void psample_ring_peek(const struct psample_rings *rings,
			      struct psample_ring *ring)
{
	if (ring->tail == ring->head)
		return;
	psample_ring_load(rings, ring, 0, &ring->header);
	psample_ring_load(rings, ring, psample_time_offset(ring->header),
			  &ring->time);
	/* Its end and the next one's start may be in another CPU's cache. */
	__builtin_prefetch(
		ring->page + rings->page_size +
		((ring->tail + ring->header.size) & (rings->size - 1)));
}

/*
 * Begins a pass over the records that are there now.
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

		/* In batches, since the kernel writes to that cache line. */
		if (taken >= rings->size / 8 ||
		    (taken && ring->tail == ring->head))
			psample_ring_release(rings, ring);
		if (ring->overflow_ahead && ring->tail == ring->overflow)
			return ring;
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
 * no sense is given as one lost record, and the place of an overflow as none.
 */
static void psample_ring_take(struct psample_rings *rings, struct psample_ring *ring,
			      struct psample_record *record)
{
	uint32_t at = ring->tail & (rings->size - 1), size = ring->header.size;
	uint32_t filled = ring->head - ring->tail;
	const uint8_t *bytes = ring->page + rings->page_size + at;
	int readable = 1;

	record->type = PSAMPLE_RECORD_LOST;
	record->time = ring->time;
	record->cpu = (int)(ring - rings->ring);
	record->only_samples = !ring->was_crammed;
	if (ring->overflow_ahead && ring->tail == ring->overflow) {
		ring->overflow_ahead = 0;
		return;
	}
	/* A 32-bit kernel's copy of a stack can leave a size of 8n + 4. */
	if (!size || size % 4 || size > filled || filled > rings->size) {
		readable = 0;
		size = filled;
		ring->overflow_ahead = 0;
	} else if (size > rings->size - at || at % 8) {
		uint32_t first = PSAMPLE_MIN(size, rings->size - at);

		readable = size <= rings->spare_size;
		if (readable) {
			memcpy(rings->spare, bytes, first);
			memcpy(rings->spare + first, bytes - at, size - first);
		}
		bytes = rings->spare;
	}
	if (!readable || psample_record_parse(record, bytes, size)) {
		record->type = PSAMPLE_RECORD_LOST;
		record->count = 1;
		record->only_samples = 0;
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
#ifndef PSAMPLE_CORE
	uint32_t ppid;
	uint32_t flags;		     /* the kernel's PF_ bits */
	uint64_t user_ms, system_ms; /* with the children that it waited for */
#endif
};

#ifndef PSAMPLE_CORE
static int psample_parse_stat_numbers(const char *at, struct psample_task_stat *stat);
#endif

struct psample_task_status {
	uint32_t pid; /* 0 if that is not known */
	int kernel_thread;
};

enum {
	PSAMPLE_MS_PER_TICK = 10, /* in /proc, whatever the kernel's tick is */
	PSAMPLE_MAX_CPUS = 8192,
	PSAMPLE_BAD_CPU_LIST = -2
};

/* ---- src/lib/kernel/proc.c ---- */
enum {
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

/* Parses a task's "stat". Returns whether it could. */
static int psample_parse_stat(const char *text, struct psample_task_stat *stat)
{
	const char *comm = strchr(text, '('), *at = strrchr(text, ')');

	memset(stat, 0, sizeof(*stat));
	if (!comm || !at || at < comm || !at[1] || !at[2])
		return 0;
	psample_format(stat->comm, sizeof(stat->comm), "%.*s",
		       (int)(at - comm - 1), comm + 1);
	stat->state = at[2];
#ifndef PSAMPLE_CORE
	return psample_parse_stat_numbers(at + 3, stat);
#else
	return 1;
#endif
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

/* Returns whether it could. A @tid of 0 means the whole process. */
static int psample_read_stat(uint32_t pid, uint32_t tid,
			     struct psample_task_stat *stat)
{
	char text[512];

	psample_read_text(psample_open_task_file(pid, tid, "stat"), text,
			  sizeof(text));
	return psample_parse_stat(text, stat);
}

/*
 * Reads a task's "status" from @fd, which it closes; that may be -errno.
 * A kernel thread has no memory, so its "Threads" line comes with no "VmPeak"
 * before it. So does a zombie's, and that of a leader which has exited; their
 * state is Z. A read that ends before "Threads" decides nothing.
 */
static struct psample_task_status psample_read_status(int fd)
{
	struct psample_task_status status = { 0, 0 };
	struct psample_lines lines;
	int in_user_space = 0;
	const char *line;

	psample_lines_open(&lines, fd);
	while ((line = psample_next_line(&lines)) &&
	       strncmp(line, "Threads:", 8)) {
		in_user_space |= !strncmp(line, "VmPeak:", 7) ||
				 !strncmp(line, "State:\tZ", 8);
		if (!strncmp(line, "Tgid:", 5)) {
			line += 5;
			status.pid = (uint32_t)psample_parse(&line, 10);
		}
	}
	psample_lines_close(&lines);
	status.kernel_thread = PSAMPLE_WITH_PROFILE && line && !in_user_space;
	return status;
}

/* The process that @tid belongs to; @tid itself if /proc cannot tell. */
static uint32_t psample_process_of(uint32_t tid)
{
	uint32_t pid =
		psample_read_status(psample_open_task_file(tid, 0, "status"))
			.pid;

	return pid ? pid : tid;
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

/* ---- src/lib/pipeline/stage.h ---- */
/*
 * A source yields records, and each passes through a list of stages:
 *
 *	source -> books -> tracker -> walker -> tally -> profile -> capture
 *
 * A stage sees the records, its own structure and the run's setup, but never
 * the handle.
 */

enum psample_scope {
	PSAMPLE_SELF,
	PSAMPLE_PROCESSES,
	PSAMPLE_THREADS,
	PSAMPLE_WHOLE_CPUS
};

/* What is measured, as it was settled with the kernel. */
struct psample_setup {
	struct psample_memory memory;
	struct psample_stage *stages;
	enum psample_scope scope;
	int cpu_wide; /* the events watch CPUs, whatever the target is */
	int stacks, off_cpu, count_only, on_exec;
	unsigned nr_cpus, nr_events;
	struct psample_array targets; /* of uint32_t: pids or tids */
	char *cpus;		      /* those that are sampled; NULL for all */
	uint64_t origin;	      /* the time of the first start */
	uint64_t slice_length;
	struct psample_log log;
	/* Those that were asked for, and after them the source's helpers. */
	struct psample_event events[PSAMPLE_MAX_EVENTS + PSAMPLE_MAX_HELPERS];
};

struct psample_source {
	/* Each returns at once. After a stop, next() gives what is left. */
	void (*start)(struct psample_source *source);
	void (*stop)(struct psample_source *source);
	/* Fills in a zeroed record; returns 0 when there is none for now. */
	int (*next)(struct psample_source *source,
		    struct psample_record *record);
	/* The kernel's own count of an event, on one CPU or with -1 on all. */
	struct psample_counter (*read)(struct psample_source *source,
				       unsigned event, int cpu);
	/* In a forked child it only closes descriptors, and frees nothing. */
	void (*close)(struct psample_source *source, int in_child);
	/* The @index'th descriptor that tells of new records, or -1. */
	int (*fd)(const struct psample_source *source, unsigned index);
	uint64_t drained_to; /* when next() gives 0, it has none before this */
	uint32_t ring_size; /* in bytes; 0 if it has no rings */
};

/* Where a stage stands. Those of one rank stand in the order of adding. */
enum psample_rank {
	PSAMPLE_BEFORE_BOOKS,
	PSAMPLE_AT_BOOKS,
	PSAMPLE_AT_TRACKER = PSAMPLE_AT_BOOKS + 2,
	PSAMPLE_AT_WALKER = PSAMPLE_AT_TRACKER + 2,
	PSAMPLE_AT_TALLY = PSAMPLE_AT_WALKER + 2,
	PSAMPLE_AT_PROFILE = PSAMPLE_AT_TALLY + 2
};

/* Returns whether the record goes on to the next stage. */
typedef int psample_take_fn(struct psample_stage *stage,
			    struct psample_record *record);

/* It is the first member of the stage's own structure. */
struct psample_stage {
	struct psample_stage *next;
	struct psample_setup *setup;
	psample_take_fn *take;
	int rank;
};

/* Whether @id is among its .targets. */
static int psample_is_target(const struct psample_setup *setup, uint32_t id);

/* ---- src/lib/kernel/perf.h ---- */
/* The source that takes its records from the kernel's perf events. */

/*
 * Event 0 also reports on tasks and mappings. On a thread or a CPU that it does
 * not watch, an idle clock with this index does that in its place.
 */
enum {
	PSAMPLE_TRACKING = PSAMPLE_MAX_EVENTS + PSAMPLE_MAX_HELPERS - 1
};

/* One event, opened on one thread and CPU. Its children share its ID. */
struct psample_descriptor {
	uint64_t id;
	struct psample_counter counter; /* as it was last read */
	uint64_t lost;
	int fd, cpu;
	unsigned event;
};

struct psample_perf {
	struct psample_source source;
	struct psample_setup *setup;
	long open_flags;
	int cgroup;	     /* a descriptor of the one to watch, or 0 */
	unsigned nr_helpers; /* events after those that were asked for */
	int in_pass, stopped, disabled;
	int may_race; /* a stage drops the duplicates */
	int raced;    /* some threads may have an event twice */
	struct psample_rings rings;
	struct psample_table descriptors;
	/* What all events ask for, of the things that this kernel has. */
	struct psample_perf_event_attr attr;
	uint64_t lost_in_records, lost_told;
	int64_t clock_offset; /* from the records' clock to ours */
};

static inline struct psample_descriptor *
psample_descriptor_at(const struct psample_perf *perf, uint32_t index)
{
	return (struct psample_descriptor *)psample_table_item(
		&perf->descriptors, index);
}

/* ---- src/lib/kernel/probe.c ---- */
/* Finds out what this kernel allows by trying it, and steps down to that. */

enum {
	PSAMPLE_SHORTEST_PERIOD = 10000, /* of a clock, in nanoseconds */
#if defined(__x86_64__) || defined(__i386__)
	PSAMPLE_MOST_PRECISION = 3
#else
	PSAMPLE_MOST_PRECISION = 0 /* these PMUs take any, and ignore it */
#endif
};

static uint32_t psample_perf_event_paranoid(void)
{
	long level =
		psample_read_number("/proc/sys/kernel/perf_event_paranoid", 2);

	return level < 0 ? 0 : (uint32_t)level;
}

/* The system call. Returns a descriptor or a negative errno. */
static int psample_perf_event_open(const struct psample_perf *perf,
				   const struct psample_perf_event_attr *wanted,
				   int tid, int cpu)
{
	struct psample_perf_event_attr attr = *wanted;
	long flags = perf->open_flags, target = tid;
	int fd;

	attr.size = sizeof(attr);
	fd = (int)psample_syscall(SYS_perf_event_open, &attr, target, (long)cpu,
				  -1L, flags);
	/* New kernels want this said too, and those before 3.7 refuse it. */
	if (fd < 0 && errno == EACCES && attr.exclude_kernel &&
	    !attr.exclude_callchain_kernel) {
		attr.exclude_callchain_kernel = 1;
		return psample_perf_event_open(perf, &attr, tid, cpu);
	}
	if (fd >= 0 && !perf->open_flags)
		fcntl(fd, F_SETFD, FD_CLOEXEC);
	return fd < 0 ? -errno : fd;
}

/* An idle clock that anyone may open, and that can share the events' rings. */
static void psample_idle_attr(const struct psample_perf *perf,
			      struct psample_perf_event_attr *attr)
{
	*attr = perf->attr;
	attr->mmap = attr->mmap2 = attr->build_id = attr->comm = attr->task = 0;
	attr->context_switch = attr->inherit = attr->inherit_thread = 0;
}

static void psample_event_attr(const struct psample_perf *perf, unsigned index,
			       struct psample_perf_event_attr *attr)
{
	const struct psample_event *event = &perf->setup->events[index];

	*attr = perf->attr;
	if (index && index != PSAMPLE_TRACKING && !psample_is_dormant(event)) {
		psample_idle_attr(perf, attr);
		attr->inherit = perf->attr.inherit;
		attr->inherit_thread = perf->attr.inherit_thread;
	}
	attr->enable_on_exec = perf->setup->on_exec &&
			       !psample_is_dormant(event);
	if (index == PSAMPLE_TRACKING) {
#ifndef PSAMPLE_CORE
		/* A wait can end on a CPU that is not sampled. */
		if (!perf->setup->cpus)
			attr->context_switch = 0;
#endif
		return;
	}
	attr->type = event->type;
	attr->config = event->config;
	attr->exclude_user = event->exclude_user != 0;
	attr->exclude_kernel = attr->exclude_hv = event->exclude_kernel != 0;
	attr->precise_ip = event->precise_ip & 3u;
	attr->sample_period = event->period;
	if (event->period || !event->frequency)
		return;
	attr->sample_period = event->frequency;
	attr->freq = 1;
	/* With a fixed period, software events would sample always. */
	attr->sample_type |= PSAMPLE_PERF_SAMPLE_PERIOD;
}

/* Opens it on ourselves. Returns 0 or -errno. */
static int psample_try(const struct psample_perf *perf,
		       const struct psample_perf_event_attr *attr)
{
	int fd = psample_perf_event_open(perf, attr, 0, -1);

	return fd < 0 ? fd : close(fd);
}

#ifndef PSAMPLE_CORE
/* Adds to what all events ask for, if the kernel takes @attr. Says whether. */
static int psample_perf_adopt(struct psample_perf *perf,
			      const struct psample_perf_event_attr *attr)
{
	if (psample_try(perf, attr))
		return 0;
	perf->attr = *attr;
	return 1;
}
#endif

/* Vendors port features back, so each is tried by itself. */
static void psample_probe_features(struct psample_perf *perf)
{
	struct psample_perf_event_attr *attr = &perf->attr;

	perf->open_flags = PSAMPLE_PERF_FLAG_FD_CLOEXEC; /* Linux 3.14 */
	if (psample_try(perf, attr))
		perf->open_flags = 0;
	attr->inherit_thread = perf->setup->scope == PSAMPLE_SELF; /* 5.13 */
	if (psample_try(perf, attr))
		attr->inherit_thread = 0;
	if (perf->setup->count_only)
		return;
	attr->task = 1;
	attr->use_clockid = 1; /* 4.1 */
	attr->clockid = PSAMPLE_MONOTONIC;
	if (psample_try(perf, attr))
		attr->clockid = attr->use_clockid = 0;
	attr->read_format |= PSAMPLE_PERF_FORMAT_LOST; /* 6.0 */
	if (psample_try(perf, attr))
		attr->read_format ^= PSAMPLE_PERF_FORMAT_LOST;
	if (!PSAMPLE_WITH_PROFILE)
		return;
	attr->mmap = attr->comm = 1;
	attr->mmap2 = 1; /* 3.16 */
	if (psample_try(perf, attr))
		attr->mmap2 = 0;
#ifndef PSAMPLE_CORE
	attr->build_id = 1; /* 5.12; the core tells files by their inodes */
	if (psample_try(perf, attr))
		attr->build_id = 0;
#endif
}

static void psample_limit_rate(struct psample_log *log,
			       struct psample_event *event)
{
	const char *limit = "kernel.perf_event_max_sample_rate";
	uint32_t most = (uint32_t)psample_read_number(
		"/proc/sys/kernel/perf_event_max_sample_rate", 100000);
	uint32_t second = PSAMPLE_SECOND, shortest = psample_timer_resolution();

	if (psample_is_clock(event)) {
		if (shortest > PSAMPLE_SHORTEST_PERIOD)
			psample_say(log, PSAMPLE_WARNING,
				    PSAMPLE_DIAG_TICK_BOUND, "",
				    second / shortest, 0);
		else
			shortest = PSAMPLE_SHORTEST_PERIOD;
		if (second / shortest <= most) {
			most = second / shortest;
			limit = "the timer";
		}
		if (event->period && event->period < second / most)
			event->frequency = second / (uint32_t)event->period;
	}
	if (event->frequency > most)
		psample_say(log, PSAMPLE_DEGRADED, PSAMPLE_DIAG_RATE_LOWERED,
			    limit, event->frequency, most);
	event->frequency = PSAMPLE_MIN(event->frequency, most);
	if (event->frequency && psample_is_clock(event))
		event->period = second / event->frequency;
}

#ifndef PSAMPLE_CORE
/* Makes @event cpu-clock, at about its rate and in its modes. */
static void psample_use_clock(struct psample_event *event, struct psample_log *log)
{
	psample_format(event->name, sizeof(event->name), "cpu-clock%s",
		       event->exclude_user   ? ":k" :
		       event->exclude_kernel ? ":u" :
					       "");
	event->type = PSAMPLE_PERF_TYPE_SOFTWARE;
	event->config = event->period = event->precise_ip = 0;
	if (!event->frequency)
		event->frequency = PSAMPLE_DEFAULT_HZ;
	psample_limit_rate(log, event);
}

/* Without a PMU, time is the next best thing, unless it is sampled anyway. */
static int psample_may_use_clock(const struct psample_setup *setup,
				 const struct psample_event *event)
{
	unsigned i;

	for (i = 0; i < setup->nr_events; i++)
		if (psample_is_clock(&setup->events[i]))
			return 0;
	return !setup->count_only && psample_needs_pmu(event);
}
#endif

static void psample_probe_event(struct psample_perf *perf, unsigned index)
{
	struct psample_setup *setup = perf->setup;
	struct psample_event *event = &setup->events[index];
	struct psample_perf_event_attr attr;
	unsigned precision = event->precise_ip;
	int error;

	if (!setup->count_only)
		psample_limit_rate(&setup->log, event);
	if (precision > PSAMPLE_MOST_PRECISION)
		event->precise_ip = PSAMPLE_MOST_PRECISION;
	psample_event_attr(perf, index, &attr);
	while ((error = psample_try(perf, &attr)) && event->precise_ip)
		attr.precise_ip = --event->precise_ip & 3u;
	if (!error && event->precise_ip < precision)
		psample_say(&setup->log, PSAMPLE_DEGRADED,
			    PSAMPLE_DIAG_LESS_PRECISE, event->name,
			    event->precise_ip, 0);
#ifndef PSAMPLE_CORE
	if (error && psample_may_use_clock(setup, event)) {
		psample_say(&setup->log, PSAMPLE_DEGRADED, PSAMPLE_DIAG_NO_PMU,
			    event->name, (uint32_t)-error, 0);
		psample_use_clock(event, &setup->log);
		return;
	}
#endif
	if (error)
		psample_say(&setup->log, error == -EACCES ? error : -EOPNOTSUPP,
			    PSAMPLE_DIAG_EVENT_REFUSED, event->name,
			    (uint32_t)-error, 0);
}

/* Settles the features, the events and their rates with this kernel. */
static int psample_perf_probe(struct psample_perf *perf)
{
	struct psample_setup *setup = perf->setup;
	struct psample_perf_event_attr attr = perf->attr;
	int error = psample_try(perf, &attr), kernel_error;
	unsigned i;

	if (error == -EACCES || error == -EPERM)
		return psample_say(&setup->log, error, PSAMPLE_DIAG_FORBIDDEN,
				   "", psample_perf_event_paranoid(), 0);
	if (error)
		return psample_say(&setup->log, error,
				   error == -EMFILE ?
					   PSAMPLE_DIAG_NO_FILES :
					   PSAMPLE_DIAG_NO_PERF_EVENTS,
				   "", (uint32_t)-error, 0);
	attr.exclude_kernel = attr.exclude_hv = 0;
	kernel_error = psample_try(perf, &attr);
	psample_probe_features(perf);
	for (i = 0; i < setup->nr_events && !setup->log.error; i++) {
		struct psample_event *event = &setup->events[i];

		if (kernel_error && !event->exclude_kernel)
			psample_say(&setup->log,
				    event->exclude_user ? kernel_error :
							  PSAMPLE_DEGRADED,
				    PSAMPLE_DIAG_NO_KERNEL, "",
				    psample_perf_event_paranoid(), 0);
		event->exclude_kernel |= kernel_error != 0;
		psample_probe_event(perf, i);
	}
	return setup->log.error;
}

/* ---- src/lib/kernel/cpus.c ---- */
/* The CPUs, and a ring for each. */
#include <sys/mman.h>

enum {
	PSAMPLE_SMALL_RING = 256 << 10,
	PSAMPLE_LARGE_RING = 1 << 20,
	PSAMPLE_GUESSED_HZ = 4000 /* where nobody knows the rate */
};

/*
 * Sets the setup's .nr_cpus, and checks its .cpus.
 * Offline ones too: a task's event waits there for the CPU to return.
 */
static int psample_perf_count_cpus(struct psample_perf *perf)
{
	struct psample_setup *setup = perf->setup;
	struct psample_perf_event_attr idle;
	int cpu = -1, count = 0, fd;
	char present[256];

	psample_idle_attr(perf, &idle);
	psample_read_file("/sys/devices/system/cpu/present", present,
			  sizeof(present));
	while ((cpu = psample_next_cpu(present, cpu)) >= 0)
		count = cpu + 1;
	/* Without /sys, the kernel is asked for one after another. */
	while (!*present &&
	       (fd = psample_perf_event_open(perf, &idle, 0, count)) >= 0)
		count += !close(fd);
	setup->nr_cpus = (unsigned)count;
	if (setup->cpus && psample_next_cpu(setup->cpus, count - 1) != -1)
		return psample_say(&setup->log, -EINVAL, PSAMPLE_DIAG_BAD_CPUS,
				   setup->cpus, setup->nr_cpus - 1, 0);
	return 0;
}

static void psample_perf_unmap(struct psample_perf *perf, int in_child)
{
	struct psample_rings *rings = &perf->rings;

	while (rings->count) {
		struct psample_ring *ring = &rings->ring[--rings->count];

		if (!in_child)
			munmap(ring->page, rings->page_size + rings->size);
		close(ring->fd);
	}
}

/* An idle event of our own holds each ring, since any target may exit. */
static int psample_map_rings(struct psample_perf *perf, uint32_t rate)
{
	struct psample_perf_event_attr attr;
	struct psample_rings *rings = &perf->rings;

	psample_idle_attr(perf, &attr);
	attr.watermark = 1;
	/* Wake-ups are dear, but should leave 30 ms for the reader to come. */
	attr.wakeup_watermark = rings->size / (rings->size > rate / 16 ? 2 : 4);
	for (; rings->count < perf->setup->nr_cpus; rings->count++) {
		int fd = psample_perf_event_open(perf, &attr, 0,
						 (int)rings->count);
		void *page = mmap(NULL, rings->page_size + rings->size,
				  PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

		if (page == MAP_FAILED) {
			int error = fd < 0 ? fd : -errno;

			close(fd);
			psample_perf_unmap(perf, 0);
			return error;
		}
		rings->ring[rings->count].page = (uint8_t *)page;
		rings->ring[rings->count].fd = fd;
	}
	return 0;
}

/* The bytes of samples that a busy CPU may write in a second. */
static uint32_t psample_ring_rate(const struct psample_perf *perf)
{
	const struct psample_setup *setup = perf->setup;
	uint32_t hz = 0, size = 64;
	unsigned i;

	for (i = 0; i < setup->nr_events; i++)
		hz += setup->events[i].frequency ? setup->events[i].frequency :
						   (unsigned)PSAMPLE_GUESSED_HZ;
	if (PSAMPLE_WITH_STACKS && setup->off_cpu)
		hz = PSAMPLE_MAX(hz, (unsigned)PSAMPLE_GUESSED_HZ);
	if (PSAMPLE_WITH_STACKS && setup->stacks)
		size = 512 + perf->attr.sample_stack_user;
	return PSAMPLE_MIN(hz, UINT32_MAX / size) * size;
}

/* Room for a second of small samples, or a ninth of a second of large ones. */
static uint32_t psample_ring_size(const struct psample_setup *setup,
				  uint32_t wanted, uint32_t size)
{
	size_t most = psample_share_of(&setup->memory, PSAMPLE_FOR_RINGS) /
		      setup->nr_cpus;

	if (wanted > PSAMPLE_LARGE_RING)
		wanted = PSAMPLE_MAX(wanted / 9, (uint32_t)PSAMPLE_LARGE_RING);
	while ((size < wanted || size < PSAMPLE_SMALL_RING) &&
	       size < 1u << 30 && size <= most / 2)
		size *= 2;
	return size;
}

/* Gives each CPU a ring, of @pages unless that is 0. */
static int psample_perf_map(struct psample_perf *perf, unsigned pages)
{
	struct psample_memory *memory = &perf->setup->memory;
	struct psample_log *log = &perf->setup->log;
	struct psample_rings *rings = &perf->rings;
	uint32_t least = (uint32_t)psample_page_size(), wanted;
	uint32_t rate = psample_ring_rate(perf);
	uint64_t total;
	int error;

	rings->page_size = least;
	rings->spare_size += PSAMPLE_LONGEST_RECORD;
	wanted = pages ? least : psample_ring_size(perf->setup, rate, least);
	while (wanted / least < pages && wanted < 1u << 30)
		wanted *= 2;
#ifndef PSAMPLE_CORE
	while (least <= perf->attr.sample_stack_user + 2048)
		least *= 2;
	if (pages && wanted < least)
		psample_say(log, PSAMPLE_WARNING, PSAMPLE_DIAG_RINGS_RAISED, "",
			    least / rings->page_size, 0);
	wanted = PSAMPLE_MAX(wanted, least);
#endif
	total = (uint64_t)(wanted + rings->page_size) * perf->setup->nr_cpus;
	if (!memory->block && total >= psample_room(memory))
		return psample_say_counts(log, -ENOMEM,
					  PSAMPLE_DIAG_RINGS_TOO_LARGE, "",
					  total >> 10, 0);
	if (!memory->block)
		memory->limit -= (size_t)total;
	rings->spare = (uint8_t *)psample_alloc(memory, rings->spare_size);
	rings->ring = (struct psample_ring *)psample_alloc(
		memory, perf->setup->nr_cpus * sizeof(*rings->ring));
	if (!rings->spare || !rings->ring)
		return psample_no_memory(log);

	rings->size = wanted;
	while ((error = psample_map_rings(perf, rate)) == -EPERM &&
	       rings->size > least)
		rings->size /= 2;
	perf->source.ring_size = rings->size;
	if (error && error != -EPERM)
		return psample_call_failed(log, error, "mapping a ring");
	if (error || rings->size < wanted)
		psample_say(log, error ? error : PSAMPLE_DEGRADED,
			    PSAMPLE_DIAG_LOCKED_MEMORY,
			    error ? "cannot be had" :
				    "are used, which overflow sooner",
			    rings->size >> 10, 0);
	return log->error;
}

/* ---- src/lib/kernel/attach.c ---- */
/* Opens the events on every thread or CPU of the target. */

enum {
	PSAMPLE_MAX_SCANS = 6,
	PSAMPLE_MAX_ATTEMPTS = 50
};

/*
 * Opens one event. A @tid of -1 means whatever runs, and a @cpu of -1 any CPU.
 */
static int psample_attach_as(struct psample_perf *perf,
			     const struct psample_perf_event_attr *attr,
			     unsigned event, int tid, int cpu)
{
	int fd = psample_perf_event_open(perf, attr, tid, cpu);
	uint64_t values[5] = { 0 }; /* count, two times, ID and losses */
	struct psample_descriptor *descriptor = NULL;
	int error = -ENOMEM;

	if (fd < 0)
		return fd;
	if (read(fd, values, sizeof(values)) < 0 ||
	    (perf->rings.count && ioctl(fd, PSAMPLE_PERF_EVENT_IOC_SET_OUTPUT,
					perf->rings.ring[cpu].fd)))
		error = -errno;
	else
		descriptor = (struct psample_descriptor *)psample_table_get(
			&perf->descriptors, &values[3]);
	if (!descriptor) {
		close(fd);
		/* Newer kernels refuse a ring once the thread has exited. */
		return tid > 0 && !psample_task_exists((uint32_t)tid) ? -ESRCH :
									error;
	}
	descriptor->fd = fd;
	descriptor->cpu = cpu;
	descriptor->event = event;
	return 0;
}

static int psample_attach_event(struct psample_perf *perf, unsigned event,
				int tid, int cpu)
{
	struct psample_perf_event_attr attr;

	psample_event_attr(perf, event, &attr);
	return psample_attach_as(perf, &attr, event, tid, cpu);
}

static int psample_is_sampled(const struct psample_setup *setup, int tid,
			      int cpu)
{
	return (setup->scope != PSAMPLE_THREADS ||
		psample_is_target(setup, (uint32_t)tid)) &&
	       (!setup->cpus || psample_next_cpu(setup->cpus, cpu - 1) == cpu);
}

static int psample_attach_cpu(struct psample_perf *perf, int tid, int cpu)
{
	struct psample_setup *setup = perf->setup;
	int sampled = psample_is_sampled(setup, tid, cpu), tracked = sampled;
	unsigned i;
	int error = 0;

	for (i = 0;
	     sampled && !error && i < setup->nr_events + perf->nr_helpers;
	     i++) {
		error = psample_attach_event(perf, i, tid, cpu);
		if (error == -ENOENT) {
			error = psample_say(&setup->log, PSAMPLE_DEGRADED,
					    PSAMPLE_DIAG_CPU_LACKS_EVENT,
					    setup->events[i].name,
					    (uint32_t)cpu, 0);
			tracked &= i > 0;
		}
	}
	if (!error && !tracked)
		error = psample_attach_event(perf, PSAMPLE_TRACKING, tid, cpu);
	if (error == -ENODEV && sampled)
		psample_say(&setup->log, PSAMPLE_WARNING,
			    PSAMPLE_DIAG_CPU_OFFLINE, "", (uint32_t)cpu, 0);
	return error == -ENODEV ? 0 : error;
}

/* A count on "any CPU" would cover only one of two clusters' PMUs. */
static int psample_attach_thread(struct psample_perf *perf, int tid)
{
	const struct psample_setup *setup = perf->setup;
	int cpu, error = 0;

	if (setup->count_only && tid > 0 && !setup->cpus &&
	    !psample_needs_pmu(setup->events))
		return psample_attach_cpu(perf, tid, -1);
	for (cpu = 0; !error && cpu < (int)setup->nr_cpus; cpu++)
		error = psample_attach_cpu(perf, tid, cpu);
	return error;
}

/*
 * Attaches to the threads of @target that are not yet in @seen. They are all
 * listed first, so that none on the first list can have inherited the event.
 * A lone thread's neighbours are tracked, since they may map its code.
 */
static int psample_attach_target(struct psample_perf *perf,
				 struct psample_table *seen, uint32_t target)
{
	const struct psample_setup *setup = perf->setup;
	uint32_t next = seen->array.count, tid = target;
	/* It may have been named twice. */
	int error = psample_table_find(seen, &target) ? 0 : -ESRCH, fits = 1;
	struct psample_folder folder;

	folder.fd = -1;
	if (!setup->on_exec &&
	    (setup->scope != PSAMPLE_THREADS || !setup->count_only))
		psample_folder_open(&folder, target);
	for (; tid; tid = psample_folder_next(&folder))
		fits &= psample_table_add(seen, &tid) != 0;
	while (next < seen->array.count && (!error || error == -ESRCH)) {
		int result = psample_attach_thread(
			perf, ((const int *)seen->array.items)[next++]);

		if (result != -ESRCH)
			error = result;
	}
	return fits ? error : -ENOMEM;
}

static int psample_attach_failed(struct psample_setup *setup, int error,
				 uint32_t target)
{
	const char *kind = setup->scope == PSAMPLE_THREADS ? "thread" :
							     "process";
	struct psample_log *log = &setup->log;

	if (error == -ENOMEM)
		return psample_no_memory(log);
	if (error == -ESRCH)
		return psample_say(log, error, PSAMPLE_DIAG_NO_TARGET, kind,
				   target, 0);
	if (error != -EACCES && error != -EPERM)
		return psample_call_failed(log, error,
					   "attaching to the target");
	if (target)
		return psample_say(log, error, PSAMPLE_DIAG_TARGET_FORBIDDEN,
				   kind, target, 0);
	return psample_say(log, error, PSAMPLE_DIAG_CPUS_FORBIDDEN, "",
			   psample_perf_event_paranoid(), 0);
}

/*
 * A thread that is born meanwhile may or may not inherit the event, so the
 * scan is repeated until it finds nothing new.
 */
static int psample_attach_targets(struct psample_perf *perf)
{
	struct psample_setup *setup = perf->setup;
	const uint32_t *targets = (const uint32_t *)setup->targets.items;
	struct psample_table seen;
	uint32_t scan, known = UINT32_MAX, i;

	psample_table_init(&seen, &setup->memory, 4, 4);
	for (scan = 0; scan < PSAMPLE_MAX_SCANS && seen.array.count != known;
	     scan++) {
		known = seen.array.count;
		for (i = 0; i < setup->targets.count && !setup->log.error;
		     i++) {
			int error =
				psample_attach_target(perf, &seen, targets[i]);

			if (error && (error != -ESRCH || !scan))
				psample_attach_failed(setup, error, targets[i]);
		}
	}
	perf->raced = scan > 2 && perf->attr.inherit;
	psample_table_free(&seen);
	return setup->log.error;
}

static void psample_perf_detach(struct psample_perf *perf)
{
	const struct psample_descriptor *descriptor;
	uint32_t i;

	for (i = 0; (descriptor = psample_descriptor_at(perf, i)); i++)
		close(descriptor->fd);
}

static int psample_perf_attach(struct psample_perf *perf)
{
	unsigned attempt;
	int error;

	if (perf->setup->cpu_wide) {
		error = psample_attach_thread(perf, -1);
		return error ? psample_attach_failed(perf->setup, error, 0) : 0;
	}
	for (attempt = 1;; attempt++) {
		error = psample_attach_targets(perf);
		if (error || !perf->raced || perf->may_race)
			return error;
		if (attempt == PSAMPLE_MAX_ATTEMPTS)
			return psample_tell(&perf->setup->log, PSAMPLE_DEGRADED,
					    PSAMPLE_DIAG_ATTACH_RACE);
		psample_perf_detach(perf);
		psample_table_free(&perf->descriptors);
	}
}

/* ---- src/lib/kernel/perf.c ---- */
/* The source's calls: switching the events, and reading records and counts. */

enum {
	PSAMPLE_PR_SET_NAME = 15,
	PSAMPLE_PR_GET_NAME = 16,
	PSAMPLE_LONG_BITS = 8 * sizeof(long)
};

static void psample_perf_switch(struct psample_perf *perf, int on)
{
	const struct psample_descriptor *descriptor;
	uint32_t i;

	for (i = 0; (descriptor = psample_descriptor_at(perf, i)); i++)
		if (!psample_is_dormant(
			    &perf->setup->events[descriptor->event]))
			ioctl(descriptor->fd,
			      on ? PSAMPLE_PERF_EVENT_IOC_ENABLE :
				   PSAMPLE_PERF_EVENT_IOC_DISABLE,
			      0);
	perf->stopped = perf->disabled = !on;
	perf->source.drained_to = psample_now(PSAMPLE_MONOTONIC);
	perf->in_pass = 0;
}

static void psample_perf_start(struct psample_source *source)
{
	psample_perf_switch((struct psample_perf *)source, 1);
}

static void psample_perf_stop(struct psample_source *source)
{
	psample_perf_switch((struct psample_perf *)source, 0);
}

static void psample_descriptor_read(struct psample_descriptor *descriptor)
{
	uint64_t values[5] = { 0 };

	if (read(descriptor->fd, values, sizeof(values)) <= 0)
		return;
	memcpy(&descriptor->counter, values, sizeof(descriptor->counter));
	descriptor->lost = values[4];
}

/*
 * A thread's time counts as enabled on every CPU's event alike. Its time on
 * CPUs that are only tracked is taken off, being no reason to scale a count.
 */
static struct psample_counter psample_perf_read(struct psample_source *source,
						unsigned event, int cpu)
{
	struct psample_perf *perf = (struct psample_perf *)source;
	struct psample_counter sum = { 0, 0, 0 };
	struct psample_descriptor *one;
	uint64_t elsewhere = 0;
	uint32_t i;

	for (i = 0; (one = psample_descriptor_at(perf, i)); i++) {
		if ((cpu >= 0 && one->cpu != cpu) ||
		    (one->event != event && one->event != PSAMPLE_TRACKING))
			continue;
		psample_descriptor_read(one);
		if (one->cpu <= 0 || perf->setup->cpu_wide)
			sum.enabled_ns += one->counter.enabled_ns;
		if (one->event == event) {
			sum.value += one->counter.value;
			sum.running_ns += one->counter.running_ns;
		} else {
			elsewhere += one->counter.running_ns;
		}
	}
	sum.enabled_ns =
		PSAMPLE_MAX(sum.enabled_ns, sum.running_ns + elsewhere) -
		elsewhere;
	return sum;
}

/*
 * Before Linux 6.0, a loss is only told in front of a later record. So this
 * thread writes one, by giving itself its own name again on that CPU.
 */
static void psample_flush_losses(const struct psample_perf *perf, unsigned cpu)
{
	struct psample_perf_event_attr attr;
	unsigned long before[1024 / PSAMPLE_LONG_BITS] = { 0 };
	unsigned long only[PSAMPLE_COUNT(before)] = { 0 };
	char name[16];
	int fd;

	psample_idle_attr(perf, &attr);
	attr.disabled = 0;
	attr.comm = 1;
	fd = psample_perf_event_open(perf, &attr, 0, (int)cpu);
	ioctl(fd, PSAMPLE_PERF_EVENT_IOC_SET_OUTPUT, perf->rings.ring[cpu].fd);
	only[cpu % 1024 / PSAMPLE_LONG_BITS] = 1UL << cpu % PSAMPLE_LONG_BITS;
	psample_syscall(SYS_sched_getaffinity, 0L, sizeof(before), before);
	psample_syscall(SYS_sched_setaffinity, 0L, sizeof(only), only);
	psample_syscall(SYS_prctl, (long)PSAMPLE_PR_GET_NAME, name);
	psample_syscall(SYS_prctl, (long)PSAMPLE_PR_SET_NAME, name);
	psample_syscall(SYS_sched_setaffinity, 0L, sizeof(before), before);
	close(fd);
}

/* Records and reads tell of the same losses; @total is what one of them has. */
static void psample_count_losses(struct psample_perf *perf,
				 struct psample_record *record, uint64_t total)
{
	record->count = total - PSAMPLE_MIN(total, perf->lost_told);
	perf->lost_told += record->count;
}

/* At a stop, gives the losses that no record told. Says if a ring filled. */
static int psample_settle_losses(struct psample_perf *perf,
				 struct psample_record *record)
{
	struct psample_descriptor *descriptor;
	uint64_t total = 0;
	uint32_t i, any = 0;

	for (i = 0; i < perf->rings.count; i++) {
		if (perf->rings.ring[i].was_full &&
		    !(perf->attr.read_format & PSAMPLE_PERF_FORMAT_LOST))
			psample_flush_losses(perf, i);
		any |= perf->rings.ring[i].was_full;
		perf->rings.ring[i].was_full = 0;
	}
	for (i = 0; any && (descriptor = psample_descriptor_at(perf, i)); i++) {
		psample_descriptor_read(descriptor);
		total += descriptor->lost;
	}
	record->type = PSAMPLE_RECORD_LOST;
	psample_count_losses(perf, record, total);
	perf->stopped = 0;
	return (int)any;
}

/* Gives a record its event, and a sample its weight. */
static void psample_perf_identify(struct psample_perf *perf,
				  struct psample_record *record)
{
	const struct psample_descriptor *descriptor =
		(const struct psample_descriptor *)psample_table_lookup(
			&perf->descriptors, &record->id);

	record->event = descriptor ? descriptor->event : 0;
	if (record->type != PSAMPLE_RECORD_SAMPLE)
		return;
	record->weight = perf->setup->events[record->event].period;
	if (!record->weight && record->rest_size >= 8) {
		memcpy(&record->weight, record->rest, 8);
		record->rest += 8;
		record->rest_size -= 8;
	}
}

static int psample_perf_next(struct psample_source *source,
			     struct psample_record *record)
{
	struct psample_perf *perf = (struct psample_perf *)source;
	struct psample_ring *ring;

	if (!perf->in_pass) {
		psample_rings_begin(&perf->rings);
		/* A run ends at its stop, however long the last drain takes. */
		if (!perf->disabled)
			source->drained_to = psample_now(PSAMPLE_MONOTONIC);
	}
	ring = psample_rings_next(&perf->rings);
	perf->in_pass = ring != NULL;
	if (!ring)
		return perf->stopped && psample_settle_losses(perf, record);
	psample_ring_take(&perf->rings, ring, record);
	if (record->type == PSAMPLE_RECORD_LOST)
		psample_count_losses(perf, record,
				     perf->lost_in_records += record->count);
	psample_perf_identify(perf, record);
	/* An old kernel has its own clock, but no record is of the future. */
	if (!perf->attr.use_clockid &&
	    (int64_t)(source->drained_to - record->time) < perf->clock_offset)
		perf->clock_offset =
			(int64_t)(source->drained_to - record->time);
	record->time = PSAMPLE_MIN(record->time + (uint64_t)perf->clock_offset,
				   source->drained_to);
	return 1;
}

static int psample_perf_fd(const struct psample_source *source, unsigned index)
{
	const struct psample_rings *rings =
		&((const struct psample_perf *)source)->rings;

	return index < rings->count ? rings->ring[index].fd : -1;
}

static void psample_perf_close(struct psample_source *source, int in_child)
{
	struct psample_perf *perf = (struct psample_perf *)source;

	psample_perf_detach(perf);
	psample_perf_unmap(perf, in_child);
	if (in_child)
		return;
	psample_table_free(&perf->descriptors);
	psample_free(&perf->setup->memory, perf->rings.ring);
	psample_free(&perf->setup->memory, perf->rings.spare);
}

/* Probes the kernel, but does not yet map the rings or attach. */
static int psample_perf_open(struct psample_perf *perf, struct psample_setup *setup)
{
	struct psample_perf_event_attr *attr = &perf->attr;

	perf->source.start = psample_perf_start;
	perf->source.stop = psample_perf_stop;
	perf->source.next = psample_perf_next;
	perf->source.read = psample_perf_read;
	if (PSAMPLE_WITH_CLOSE)
		perf->source.close = psample_perf_close;
	perf->source.fd = psample_perf_fd;
	perf->setup = setup;
	psample_table_init(&perf->descriptors, &setup->memory,
			   sizeof(struct psample_descriptor), sizeof(uint64_t));
	attr->type = PSAMPLE_PERF_TYPE_SOFTWARE;
	attr->disabled = attr->sample_id_all = 1;
	attr->exclude_kernel = attr->exclude_hv = 1;
	attr->inherit = setup->scope <= PSAMPLE_PROCESSES && !setup->cpu_wide;
	attr->sample_type = PSAMPLE_PERF_SAMPLE_IP | PSAMPLE_PERF_SAMPLE_TID |
			    PSAMPLE_PERF_SAMPLE_TIME | PSAMPLE_PERF_SAMPLE_ID;
	attr->read_format = PSAMPLE_PERF_FORMAT_TOTAL_TIME_ENABLED |
			    PSAMPLE_PERF_FORMAT_TOTAL_TIME_RUNNING |
			    PSAMPLE_PERF_FORMAT_ID;
	if (psample_perf_probe(perf))
		return setup->log.error;
	perf->clock_offset = attr->use_clockid ? 0 : INT64_MAX;
	return psample_perf_count_cpus(perf);
}

/* ==== 3. ELF files and their names ==== */

/* ---- src/lib/code/elf.h ---- */
/* The outline of an ELF file of any class, byte order and machine. */

/* A part of the file and its virtual address. A size of 0 means absent. */
struct psample_span {
	uint64_t offset, address, size;
};

struct psample_section {
	struct psample_span span;
	uint32_t type, flags, link;
	char name[32];
};

enum {
#ifndef PSAMPLE_CORE
	PSAMPLE_SHF_ALLOC = 2,
	PSAMPLE_SHF_EXECUTE = 4,
	PSAMPLE_DT_STRTAB = 5,
#endif
	PSAMPLE_MAX_LOADS = 8
};

struct psample_elf {
	struct psample_file file;
	uint8_t word; /* bytes in an address: 4 or 8 */
	uint8_t big_endian;
	uint8_t nr_loads;
	uint8_t executable; /* a bit for each of .loads */
	uint16_t type, machine;
	uint16_t names_index; /* of the section that names the sections */
	uint32_t flags, nr_sections;
	uint64_t entry;
	uint64_t sections; /* the file offset of their headers */
	struct psample_span loads[PSAMPLE_MAX_LOADS];
#ifndef PSAMPLE_CORE
	uint8_t build_id_size, build_id[PSAMPLE_MAX_BUILD_ID];
	uint64_t interpreter;	/* the file offset of the loader's path, or 0 */
	uint64_t headers_end;	/* the file offset past the program headers */
	uint64_t section_names; /* a file offset */
	struct psample_span dynamic, eh_frame_hdr, exidx;
	struct psample_span eh_frame, debug_frame; /* from section headers */
	uint32_t checksum, summed; /* of so many bytes; at last UINT32_MAX */
#endif
};

#ifndef PSAMPLE_CORE
/* Keeps the place of a segment that only the optional parts read. */
static void psample_elf_note_segment(struct psample_elf *elf, uint32_t type,
				     const struct psample_span *span);

/* Finds the sections with notes, and with tables for unwinding. */
static void psample_elf_read_sections(struct psample_elf *elf);
#endif

/* ---- src/lib/code/elf.c ---- */
enum {
	PSAMPLE_PT_LOAD = 1,
	PSAMPLE_PF_EXECUTE = 1
};

/* Over those bytes of the file, in its byte order; .at is a file offset. */
static struct psample_cursor psample_elf_cursor(struct psample_elf *elf,
						uint64_t offset, uint64_t size)
{
	struct psample_cursor cur = psample_cursor_over(NULL, 0);
	size_t end = elf->file.size;

	cur.file = &elf->file;
	cur.big_endian = elf->big_endian;
	cur.failed = offset > end;
	if (!cur.failed) {
		cur.at = (size_t)offset;
		cur.end = cur.at + (size_t)PSAMPLE_MIN(size, end - cur.at);
	}
	return cur;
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
	const struct psample_span *load, *found = NULL;

	/* Segments can share a page, so the mapping alone cannot choose one. */
	for (load = elf->loads; load < elf->loads + elf->nr_loads; load++)
		if (offset - load->offset < load->size)
			found = load;
	found = found ? found : psample_elf_text(elf);
	return found ? offset - found->offset + found->address : offset;
}

/* Reads the header of section @index. Returns 0 or -ENOENT. */
static int psample_elf_section(struct psample_elf *elf, uint32_t index,
			       struct psample_section *section)
{
	unsigned word = elf->word, size = 16 + 6 * word;
	struct psample_cursor cur = psample_elf_cursor(
		elf, elf->sections + (uint64_t)index * size, size);
	uint8_t bytes[64];
	const uint8_t *words = bytes + 8;
	int big = elf->big_endian;

	psample_get_bytes(&cur, bytes, size);
	section->type = (uint32_t)psample_decode(bytes + 4, 4, big);
	section->span.offset = psample_decode(words + 2 * word, word, big);
	section->span.size = psample_decode(words + 3 * word, word, big);
	section->link = (uint32_t)psample_decode(words + 4 * word, 4, big);
	if (cur.failed || index >= elf->nr_sections)
		return -ENOENT;
#ifndef PSAMPLE_CORE
	section->flags = (uint32_t)psample_decode(words, word, big);
	section->span.address = psample_decode(words + word, word, big);
	cur = psample_elf_cursor(
		elf, elf->section_names + psample_decode(bytes, 4, big),
		UINT64_MAX);
	psample_get_string(&cur, section->name, sizeof(section->name));
#endif
	return 0;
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
	uint32_t type = (uint32_t)psample_get(cur, 4);
	uint64_t flags = elf->word == 8 ? psample_get(cur, 4) : 0;
	struct psample_span span;

	span.offset = psample_get(cur, elf->word);
	span.address = psample_get(cur, elf->word);
	psample_get(cur, elf->word); /* its physical address */
	span.size = psample_get(cur, elf->word);
	psample_get(cur, elf->word); /* its size in memory */
	if (elf->word == 4)
		flags = psample_get(cur, 4);
	psample_get(cur, elf->word); /* its alignment */
	if (cur->failed)
		return;
	if (type == PSAMPLE_PT_LOAD)
		psample_elf_add_load(elf, &span, flags & PSAMPLE_PF_EXECUTE);
#ifndef PSAMPLE_CORE
	else
		psample_elf_note_segment(elf, type, &span);
#endif
}

/* Fills in the rest from .file, which is open. Returns 0 or -ENOEXEC. */
static int psample_elf_read(struct psample_elf *elf)
{
	struct psample_cursor cur;
	uint32_t nr_segments;
	uint64_t segments;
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
	psample_get(&cur, 4); /* the version */
	elf->entry = psample_get(&cur, elf->word);
	segments = psample_get(&cur, elf->word);
	elf->sections = psample_get(&cur, elf->word);
	elf->flags = (uint32_t)psample_get(&cur, 4);
	psample_get(&cur, 4); /* the sizes of this header and a segment's */
	nr_segments = (uint32_t)psample_get(&cur, 2);
	psample_get(&cur, 2); /* the size of a section's header */
	elf->nr_sections = (uint32_t)psample_get(&cur, 2);
	elf->names_index = (uint16_t)psample_get(&cur, 2);
	if (cur.failed)
		return -ENOEXEC;

	cur = psample_elf_cursor(elf, segments, UINT64_MAX);
	while (nr_segments-- && !cur.failed)
		psample_elf_read_segment(elf, &cur);
#ifndef PSAMPLE_CORE
	elf->headers_end = cur.at;
	psample_elf_read_sections(elf);
#endif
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
};

/* ---- src/lib/code/lookup.h ---- */
/* What the readers of symbols share. */

enum {
	PSAMPLE_SYMBOLS_PER_STEP = 64 * PSAMPLE_PACE,
	PSAMPLE_NAMES_PER_STEP = 32 * PSAMPLE_PACE,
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

/* ---- src/lib/code/lookup.c ---- */
/* The index of the first address from @address up; the count if none. */
static uint32_t psample_lookup_index(const struct psample_lookup *lookup,
				     uint64_t address)
{
	uint32_t low = 0, count, half;

	/* In this form it needs no branch, which would be foreseen badly. */
	for (count = lookup->count + 1; (half = count / 2); count -= half)
		if (lookup->addresses[low + half - 1] < address)
			low += half;
	return low;
}

/*
 * Of several names for one function, the highest rank is the one that people
 * know. Mapping symbols and the assembler's own labels are no names: 0.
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
#ifndef PSAMPLE_CORE

/* ---- src/lib/code/plt.h ---- */
/* The stubs through which code calls other modules, and ifuncs. */

struct psample_stub {
	uint64_t start, size;
	uint32_t symbol;   /* its target's index in .dynsym; if that is 0, */
	uint64_t resolver; /* the address of the ifunc that picks a target */
	/* Of tables that may still be read, lest time grow quadratically. */
	int64_t bytes_left;
};

#endif

/* ---- src/lib/code/symtab.h ---- */
/* A search of an ELF file's symbol tables, while it is under way. */

#ifndef PSAMPLE_CORE
#endif

enum {
	PSAMPLE_STT_OBJECT = 1,
	PSAMPLE_STT_FUNC,
	PSAMPLE_MAX_SYMBOL_TABLE = 256 << 20 /* bytes; a sparse file has any */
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
#ifndef PSAMPLE_CORE
	struct psample_symbol last; /* the highest in the gap */
	uint64_t first;		    /* the lowest start in the gap, or 0 */
#endif
};

struct psample_search {
	struct psample_elf *elf;
	const struct psample_lookup *lookup;
	struct psample_match *matches; /* one more than there are addresses */
	struct psample_symtab symtab, dynsym;
	struct psample_symtab table; /* what is left of the one being read */
	unsigned in_dynsym; /* 1 once that is .dynsym; 2 past its end */
	uint32_t reported;
	uint64_t overlaps_left;
	char *name; /* of PSAMPLE_MAX_NAME bytes */
#ifndef PSAMPLE_CORE
	struct psample_symbol below; /* the last before the next address */
	uint32_t above;		     /* the next gap up that has a symbol */
	int has_locals; /* so no function is missing from the tables */
	struct psample_span stubs;
	/* A second scan finds the name of a stub's resolver. */
	struct psample_stub stub;
	struct psample_lookup resolver;
	struct psample_match resolved[2];
#endif
};

#ifndef PSAMPLE_CORE
/*
 * Finds .dynsym without section headers. Gives the file offsets of the table
 * and its strings, and returns its size.
 */
static uint64_t psample_find_dynsym(struct psample_elf *elf, uint64_t *offset,
				    uint64_t *strings);

/*
 * Notes a symbol in its gap between addresses, where it bounds those with no
 * size.
 */
static void psample_search_bound(struct psample_search *search,
				 struct psample_symbol *symbol,
				 struct psample_match *match);

/*
 * Names each address in turn, if no symbol's size covers it. Returns whether it
 * lies in a stub, for which it may have begun a scan with another .lookup.
 */
static int psample_search_between(struct psample_search *search, uint32_t index);

/* Names the stub once that scan has ended, and goes back to @lookup. */
static void psample_search_resolved(struct psample_search *search,
				    const struct psample_lookup *lookup);
#endif

/* ---- src/lib/code/symbols.c ---- */
/* Names from an ELF file's symbol tables. */

enum {
	PSAMPLE_SHT_SYMTAB = 2,
	PSAMPLE_SHT_DYNSYM = 11,
	PSAMPLE_STT_IFUNC = 10,
	PSAMPLE_NAME_EFFORT = 4 /* in symbols whose names are left unread */
};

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
	unsigned word = elf->word, info;
	uint8_t bytes[24];
	const uint8_t *kind = bytes + (word == 4 ? 12 : 4);
	int big = elf->big_endian;

	psample_get_bytes(cur, bytes, 8 + 2 * word);
	symbol->name = table->strings + psample_decode(bytes, 4, big);
	symbol->start = psample_decode(bytes + word, word, big);
	symbol->size = (uint32_t)psample_decode(bytes + 2 * word, word, big);
	symbol->section = (uint16_t)(kind[3 - big] << 8 | kind[2 + big]);
	info = kind[0];
	symbol->binding = (uint8_t)(info >> 4);
	symbol->type = info & 15;
	symbol->rank = 0;
	if (symbol->type == PSAMPLE_STT_IFUNC)
		symbol->type = PSAMPLE_STT_FUNC;
	if (elf->machine == PSAMPLE_ARM || elf->machine == PSAMPLE_MIPS)
		symbol->start &= ~(uint64_t)1;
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

/* Matches some more symbols to the addresses. Returns whether any are left. */
static int psample_search_scan(struct psample_search *search)
{
	struct psample_symbol symbol;
	int left = PSAMPLE_SYMBOLS_PER_STEP * PSAMPLE_NAME_EFFORT;

	if (!psample_more(&search->table.entries) && !search->in_dynsym++)
		search->table = search->dynsym;
	while (left-- > 0 && psample_more(&search->table.entries)) {
		uint32_t index;

		if (!psample_symbol_read(search->elf, &search->table, &symbol))
			continue;
		index = psample_lookup_index(search->lookup, symbol.start);
		if (symbol.type != PSAMPLE_STT_OBJECT)
			psample_search_cover(search, &symbol, index);
#ifndef PSAMPLE_CORE
		psample_search_bound(search, &symbol, &search->matches[index]);
#endif
		left -= symbol.rank ? PSAMPLE_NAME_EFFORT : 0;
	}
	return search->in_dynsym < 2;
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
#ifndef PSAMPLE_CORE
	if (!elf->nr_sections && type == PSAMPLE_SHT_DYNSYM)
		size = psample_find_dynsym(elf, &offset, &table.strings);
#endif
	table.entries = psample_elf_cursor(
		elf, offset,
		PSAMPLE_MIN(size, (uint64_t)PSAMPLE_MAX_SYMBOL_TABLE));
	return table;
}

/* Reports some addresses. It stops at a stub, which takes a search. */
static void psample_search_report(struct psample_search *search)
{
	const struct psample_lookup *lookup = search->lookup;
	unsigned left = PSAMPLE_NAMES_PER_STEP;

	while (left-- && search->reported < lookup->count) {
		uint32_t index = search->reported++;
		const struct psample_symbol *symbol =
			&search->matches[index].around;

		if (symbol->rank)
			lookup->found(lookup->context, index, symbol->start,
				      symbol->size,
				      psample_symbol_name(search,
							  symbol->name));
#ifndef PSAMPLE_CORE
		if (psample_search_between(search, index))
			break;
#endif
	}
}

/*
 * Names ELF virtual addresses, from .symtab, .dynsym and the PLT. It does a
 * bounded step, and keeps its place in *@state, which is NULL at first. Call it
 * until it returns 0 or a negative errno.
 */
static int psample_symbols_step(struct psample_elf *elf,
				const struct psample_lookup *lookup, void **state)
{
	struct psample_search *search = (struct psample_search *)*state;
	size_t size = ((size_t)lookup->count + 1) * sizeof(*search->matches);

	if (!search) {
		*state =
			psample_alloc(lookup->memory, sizeof(*search) + size +
							      PSAMPLE_MAX_NAME);
		search = (struct psample_search *)*state;
		if (!search)
			return -ENOMEM;
		search->elf = elf;
		search->lookup = lookup;
		search->matches = (struct psample_match *)(search + 1);
		search->name = (char *)search->matches + size;
		search->overlaps_left =
			(uint64_t)lookup->count * PSAMPLE_MAX_OVERLAP;
		search->table = search->symtab =
			psample_symtab_find(elf, PSAMPLE_SHT_SYMTAB);
		search->dynsym = psample_symtab_find(elf, PSAMPLE_SHT_DYNSYM);
	}
	if (search->in_dynsym < 2) {
		psample_search_scan(search);
#ifndef PSAMPLE_CORE
	} else if (search->lookup != lookup) {
		psample_search_resolved(search, lookup);
#endif
	} else if (search->reported < lookup->count) {
		psample_search_report(search);
	} else {
		psample_free(lookup->memory, search);
		return 0;
	}
	return 1;
}

/* ---- src/lib/code/module.h ---- */
/* Modules: the programs, libraries and other code that addresses lie in. */

struct psample_function {
	uint64_t start;
	uint32_t size;
	uint32_t name; /* an offset in its module's .names */
};

struct psample_module_identity {
	uint32_t path_digest;
	uint32_t contents; /* from the build ID, or the inode */
	uint32_t pid;	   /* for code without a file */
};

struct psample_module {
	struct psample_module *next;
	const char *path;	      /* which follows this structure */
	struct psample_module *namer; /* which keeps its names; NULL for none */
	struct psample_elf *elf;      /* NULL until it has been read */
	enum psample_module_kind kind;
	struct psample_module_identity identity;
	uint64_t base;	    /* of the kernel or a kernel module */
	uint64_t mapped_at; /* when it was first seen to be */
	uint64_t since;	    /* before that, its inode may have had other code */
	uint32_t inode, minor;
	uint32_t uid; /* of the process, for code without a file */

	struct psample_array functions, names; /* those met so far, in order */
	struct psample_space *unnamed; /* the others, from their starts */
	struct psample_array wanted;   /* addresses that wait for its names */
	struct psample_module *next_wanted;

	uint8_t tried;	 /* to read it */
	uint8_t missed;	 /* that failed, as we came too late */
	uint8_t swapped; /* it and another have had the same addresses */
	uint8_t marked;	 /* as in use, for psample_sweep_modules() */
	uint8_t build_id_size, build_id[PSAMPLE_MAX_BUILD_ID];
};

struct psample_module_slot {
	struct psample_module_identity identity;
	struct psample_module *module;
};

struct psample_modules {
	struct psample_memory *memory;
	struct psample_table table; /* of slots */
	struct psample_module *first;
	uint32_t count;
	struct psample_cache cache;
};

/* Tries, once, to read the file that @pid has mapped from @start to @end. */
static void psample_module_read(struct psample_modules *modules,
				struct psample_module *module, uint32_t pid,
				uint64_t start, uint64_t end);

#ifndef PSAMPLE_CORE
/* The user whose map of JIT code is believed for process @pid. */
static uint32_t psample_owner_of(uint32_t pid);

static struct psample_elf *psample_reach_vdso(struct psample_modules *modules,
					      uint32_t pid, uint64_t start,
					      uint64_t end);

/* If @mapping has no file and lies over the program's text, it is a copy. */
struct psample_mapping;
static void psample_find_moved_text(struct psample_modules *modules, uint32_t pid,
				    const struct psample_mapping *old,
				    struct psample_mapping *mapping);
#endif

/* What to add to an address in it, for the symbols of its .namer. */
static inline uint64_t psample_base_of(const struct psample_module *module)
{
	return PSAMPLE_WHOLE ? module->base : 0;
}

/* The module whose own .path this is, as a frame's is. */
static inline struct psample_module *psample_module_of(const char *path)
{
	return (struct psample_module *)(uintptr_t)path - 1;
}

/* ---- src/lib/code/space.h ---- */
/* The executable mappings of one address space. */

struct psample_mapping {
	uint64_t start, end, offset;
	struct psample_module *module;
	uint64_t since; /* the time before which it may have been another */
};

/* NULL is an empty one. A fork shares it until either side changes it. */
struct psample_space;

static void psample_space_drop(struct psample_space **space,
			       struct psample_memory *memory);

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

/* The one that holds it, or NULL. */
static const struct psample_mapping *
psample_mapping_at(const struct psample_space *space, uint64_t address)
{
	const struct psample_mapping *mapping =
		psample_space_above(space, address);

	return mapping && mapping->start <= address ? mapping : NULL;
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

/* ---- src/lib/code/module.c ---- */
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

/* Whether a new mapping by @pid may be of something else, or be readable. */
static int psample_module_outdated(const struct psample_module *module,
				   uint32_t pid)
{
	if (!module->elf)
		return module->missed && psample_task_exists(pid);
	/* Copying over a file keeps its inode. */
	return module->inode && !psample_file_is_intact(&module->elf->file);
}

/* A module that it makes has a .kind of PSAMPLE_KIND_UNREAD. */
static struct psample_module *
psample_module_find(struct psample_modules *modules, const char *path,
		    size_t length, uint32_t contents, uint32_t owner,
		    uint32_t pid)
{
	struct psample_module_identity identity = {
		psample_digest(1, path, length), contents, owner
	};
	struct psample_module_slot *slot =
		(struct psample_module_slot *)psample_table_get(&modules->table,
								&identity);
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
	return slot->module = module;
}

static int psample_is_anonymous(const char *path)
{
	static const char starts[][10] = { "//anon",   "[anon", "[heap",
					   "[stack",   "/SYSV", "/dev/zero",
					   "/anon_hug" };
	unsigned i;

	for (i = 0; *path && i < PSAMPLE_COUNT(starts); i++)
		if (path[1] == starts[i][1] &&
		    !strncmp(path, starts[i], strlen(starts[i])))
			return 1;
	return !*path;
}

static struct psample_module *
psample_module_anonymous(struct psample_modules *modules, uint32_t pid)
{
	/* The core names no JIT code, so one module serves all processes. */
	struct psample_module *module = psample_module_find(
		modules, "[anon]", 6, 0, PSAMPLE_WHOLE ? pid : 0, pid);

	if (module && !module->tried) {
#ifndef PSAMPLE_CORE
		module->uid = psample_owner_of(pid);
		module->namer = module;
#endif
		module->kind = PSAMPLE_KIND_ANONYMOUS;
		module->tried = 1;
	}
	return module;
}

/* The module that process @pid has mapped like that; NULL without memory. */
static struct psample_module *psample_module_get(struct psample_modules *modules,
						 uint32_t pid,
						 const struct psample_mmap *mmap,
						 uint64_t time)
{
	size_t length = strlen(mmap->path);
	struct psample_module *module;
	uint32_t contents = psample_digest(mmap->inode, mmap->build_id,
					   mmap->build_id_size);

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
	module->mapped_at = time;
	module->inode = mmap->inode;
	module->minor = mmap->minor;
#ifndef PSAMPLE_CORE
	module->build_id_size = (uint8_t)mmap->build_id_size;
	if (mmap->build_id_size)
		memcpy(module->build_id, mmap->build_id, mmap->build_id_size);
#endif
	if (strncmp(mmap->path, "/memfd:", 7))
		return module;
	/* That is either a program run from memory, or a JIT's code. */
	psample_module_read(modules, module, pid, mmap->start, mmap->end);
	if (module->elf || !module->tried)
		return module;
	module->tried = module->missed = 0;
	return psample_module_anonymous(modules, pid);
}

/* The module of a label or a part of the kernel; NULL without memory. */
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

/* Forgets its functions, which can be learnt again. */
static void psample_module_forget(struct psample_module *module,
				  struct psample_memory *memory)
{
	psample_array_free(memory, &module->functions);
	psample_array_free(memory, &module->names);
	psample_space_drop(&module->unnamed, memory);
}

/* Takes *@link out of their list, and frees it. Its slot stays. */
static void psample_module_free(struct psample_modules *modules,
				struct psample_module **link)
{
	struct psample_module *module = *link;

	*link = module->next;
	modules->count--;
	if (module->elf)
		psample_file_close(&module->elf->file);
	psample_module_forget(module, modules->memory);
	psample_free(modules->memory, module->elf);
	psample_free(modules->memory, module);
}

static void psample_modules_free(struct psample_modules *modules)
{
	while (modules->first)
		psample_module_free(modules, &modules->first);
	psample_table_free(&modules->table);
	psample_cache_free(&modules->cache, modules->memory);
}

/* ---- src/lib/code/reach.c ---- */
/* Finds the very file that a process has mapped, wherever it now is. */

enum {
	PSAMPLE_EXE_LINK = 24,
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

/*
 * The time from which a file is sure to have been as it is now. Its own times
 * lag by a tick or so, and some file systems for flash only keep seconds.
 */
static uint64_t psample_unchanged_since(const struct stat *status)
{
	/* In this order, a pause between the two can only add to the doubt. */
	uint64_t today = psample_now(PSAMPLE_REALTIME);
	uint64_t now = psample_now(PSAMPLE_MONOTONIC);
	uint64_t changed = status->st_nlink ? PSAMPLE_FILE_TIME(status, c) :
					      PSAMPLE_FILE_TIME(status, m);

	/* On a board with no clock, files seem to come from the future. */
	if (today - changed > now)
		return 0;
	return now - (today - changed) +
	       (changed % PSAMPLE_SECOND ? 20 * PSAMPLE_MILLISECOND :
					   PSAMPLE_SECOND);
}

static int psample_is_mapped_inode(const struct psample_module *module,
				   const struct stat *status, int way)
{
	if (module->inode == (uint32_t)status->st_ino)
		return 1;
	if (way == PSAMPLE_BY_EXE || !module->inode)
		return way != PSAMPLE_BY_EXE;
	/* An overlay has a device of its own, and may renumber its files. */
	return way != PSAMPLE_BY_PATH &&
	       (status->st_dev & 255) != module->minor;
}

static const char *psample_exe_link(char link[PSAMPLE_EXE_LINK], uint32_t pid)
{
	psample_format(link, PSAMPLE_EXE_LINK, "/proc/%u/exe", pid);
	return link;
}

static int psample_is_running(const struct stat *file, uint32_t pid)
{
	struct stat program;
	char link[PSAMPLE_EXE_LINK];

	return !stat(psample_exe_link(link, pid), &program) &&
	       program.st_ino == file->st_ino;
}

static int psample_is_mapped_file(struct psample_module *module,
				  const struct psample_elf *elf, int way,
				  uint32_t pid)
{
	struct stat status;

#ifndef PSAMPLE_CORE
	if (module->build_id_size)
		return !memcmp(module->build_id, elf->build_id,
			       module->build_id_size);
#endif
	if (fstat(elf->file.fd, &status) ||
	    !psample_is_mapped_inode(module, &status, way))
		return 0;
	/* An inode can be written over, or used again, before we open it. */
	module->since = psample_unchanged_since(&status);
	/* But not that of a program, while it runs. */
	if (module->since > module->mapped_at &&
	    psample_is_running(&status, pid))
		module->since = module->mapped_at;
	/* While its next change might not show in its times, we wait. */
	module->tried = module->since <= psample_now(PSAMPLE_MONOTONIC);
	return module->tried;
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
			psample_exe_link(path, pid);
		memset(elf, 0, sizeof(*elf));
		if (psample_file_open(&elf->file, &modules->cache,
				      way == PSAMPLE_BY_PATH ? module->path :
							       path))
			continue;
		if (psample_elf_read(elf) ||
		    !psample_is_mapped_file(module, elf, way, pid)) {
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
	struct stat status;

	if (module->tried)
		return;
	module->tried = 1;
	if (module->path[0] == '/')
		elf = psample_reach_file(modules, module, pid, start, end);
#ifndef PSAMPLE_CORE
	else if (!strcmp(module->path, "[vdso]"))
		elf = psample_reach_vdso(modules, pid, start, end);
#endif
	if (!elf) {
		module->missed = module->tried &&
				 (!psample_task_exists(pid) ||
				  (!stat(module->path, &status) &&
				   psample_unchanged_since(&status) >
					   module->mapped_at));
		return;
	}
	module->elf = elf;
	module->namer = module;
	module->kind = PSAMPLE_KIND_ELF;
#ifndef PSAMPLE_CORE
	module->build_id_size = elf->build_id_size;
	memcpy(module->build_id, elf->build_id, sizeof(module->build_id));
#endif
}

/* ---- src/lib/code/naming.h ---- */
/* Learning the names of addresses: a job that is advanced in bounded steps. */

/* What the job does with the addresses that are wanted of one module. */
enum psample_naming_phase {
	PSAMPLE_SORTING,
	PSAMPLE_SIFTING,    /* drops repeats */
	PSAMPLE_LOOKING_UP, /* in its symbol tables */
	PSAMPLE_KEEPING	    /* adds what was found to the module */
};

struct psample_naming {
	struct psample_log *log;
	struct psample_memory *memory;
	struct psample_module *wanted; /* a list of those that wait */

	/* The batch that is being looked up, unless .module is NULL. */
	struct psample_module *module;
	enum psample_naming_phase phase;
	uint32_t done; /* items, in that phase */
	struct psample_array addresses, found;
	struct psample_lookup lookup;
	void *state;
};

#ifndef PSAMPLE_CORE

/* ---- src/lib/code/lists.h ---- */
/* Names that are listed in text files: the kernel's, and those of JIT code. */

/*
 * The kernel itself, or one of its modules. A module's size includes data that
 * may lie elsewhere, so where parts overlap, the one that starts last is meant.
 */
struct psample_kernel_part {
	const char *name;    /* NULL for the kernel itself */
	uint64_t base, size; /* the kernel's: _stext, and 0 */
};

/* MIPS's vDSO has no symbols for its signal trampolines. */
static void psample_name_trampolines(struct psample_elf *elf,
				     const struct psample_lookup *lookup);

/* These two go in steps, as psample_symbols_step() does. */

/* Run-time addresses, from /proc/kallsyms. */
static int psample_kallsyms_step(const struct psample_lookup *lookup, void **state);

/*
 * Run-time addresses, from /tmp/perf-@pid.map. Returns -EPERM unless that is a
 * plain file of at most 256 MiB, which root or @uid owns.
 */
static int psample_jit_step(uint32_t pid, uint32_t uid,
			    const struct psample_lookup *lookup, void **state);

#endif

/* ---- src/lib/code/naming.c ---- */
#ifndef PSAMPLE_CORE
#endif

/* How many of its known functions start at or before @address. */
static uint32_t psample_functions_to(const struct psample_module *namer,
				     uint64_t address)
{
	const struct psample_function *all =
		(const struct psample_function *)namer->functions.items;
	uint32_t low = 0, high = namer->functions.count;

	while (low < high) {
		uint32_t middle = low + (high - low) / 2;

		if (all[middle].start <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* The name around @address, if it has been learnt, and where it lies. */
static const char *psample_name_at(const struct psample_module *module,
				   uint64_t address, struct psample_function *function)
{
	const struct psample_module *namer = module->namer ? module->namer :
							     module;
	const struct psample_function *all =
		(const struct psample_function *)namer->functions.items;
	uint32_t index =
		psample_functions_to(namer, address += psample_base_of(module));

	if (!index-- || address - all[index].start >= all[index].size)
		return NULL;
	*function = all[index];
	function->start -= psample_base_of(module);
	return (const char *)namer->names.items + function->name;
}

static void psample_naming_full(const struct psample_naming *naming)
{
	psample_tell(naming->log, PSAMPLE_WARNING, PSAMPLE_DIAG_NAMES_FULL);
}

/* Between jobs, asks for a name, unless it is known or there is none. */
static void psample_naming_want(struct psample_naming *naming,
				const struct psample_module *module, uint64_t address)
{
	struct psample_module *namer = module->namer;
	struct psample_function known;

	if (!PSAMPLE_WITH_SYMBOLS || !namer ||
	    psample_name_at(module, address, &known))
		return;
	address += psample_base_of(module);
	if (!psample_array_append(naming->memory, &namer->wanted, &address, 8,
				  1)) {
		psample_naming_full(naming);
	} else if (namer->wanted.count == 1) {
		namer->next_wanted = naming->wanted;
		naming->wanted = namer;
	}
}

static void psample_naming_found(void *context, uint32_t index, uint64_t start,
				 uint64_t size, const char *name)
{
	struct psample_naming *naming = (struct psample_naming *)context;
	struct psample_function *found =
		(struct psample_function *)naming->found.items + index;
	struct psample_array *names = &naming->module->names;
	uint32_t length = (uint32_t)strlen(name) + 1;
	const char *last =
		names->count >= length ?
			(const char *)names->items + (names->count - length) :
			"";

	/* Neighbouring addresses share their function's name. */
	if (strcmp(last, name) &&
	    !psample_array_append(naming->memory, names, name, 1, length)) {
		psample_naming_full(naming);
		return;
	}
	found->start = start;
	found->size = (uint32_t)PSAMPLE_MIN(size, UINT32_MAX);
	found->name = names->count - length;
}

/* Each phase does one item at a time, and returns whether there was one. */

/* Counts the addresses that differ, and makes room for what they will find. */
static int psample_naming_sift(struct psample_naming *naming)
{
	uint64_t *addresses = (uint64_t *)naming->addresses.items;
	uint32_t i = naming->done, count = naming->found.count;

	if (i == naming->addresses.count)
		return 0;
	addresses[count] = addresses[i];
	if ((!count || addresses[count - 1] != addresses[i]) &&
	    !psample_array_add(naming->memory, &naming->found,
			       sizeof(struct psample_function), 1))
		psample_naming_full(naming);
	return 1;
}

/* Keeps each function that was found once, and in order. */
static int psample_naming_keep(struct psample_naming *naming)
{
	const struct psample_function *found =
		(const struct psample_function *)naming->found.items;
	struct psample_array *functions = &naming->module->functions;
	struct psample_function *place;
	uint32_t index;

	if (naming->done >= naming->found.count)
		return 0;
	found += naming->done;
	if (!found->size ||
	    (naming->done && !memcmp(found, found - 1, sizeof(*found))))
		return 1;
	index = psample_functions_to(naming->module, found->start);
	if (!psample_array_add(naming->memory, functions, sizeof(*found), 1)) {
		psample_naming_full(naming);
		return 0;
	}
	place = (struct psample_function *)functions->items + index;
	memmove(place + 1, place,
		(functions->count - 1 - index) * sizeof(*place));
	*place = *found;
	return 1;
}

static int psample_naming_look_up(struct psample_naming *naming)
{
	struct psample_lookup *lookup = &naming->lookup;
	struct psample_module *module = naming->module;
	int more = 0;

	if (!naming->done) {
		lookup->addresses = (const uint64_t *)naming->addresses.items;
		lookup->count = naming->found.count;
		lookup->memory = naming->memory;
		lookup->found = psample_naming_found;
		lookup->context = naming;
		naming->state = NULL;
	}
	if (module->elf)
		more = psample_symbols_step(module->elf, lookup,
					    &naming->state);
#ifndef PSAMPLE_CORE
	else if (module->kind == PSAMPLE_KIND_KERNEL)
		more = psample_kallsyms_step(lookup, &naming->state);
	else if ((more = psample_jit_step(module->identity.pid, module->uid,
					  lookup, &naming->state)) == -EPERM)
		psample_say(naming->log, PSAMPLE_WARNING,
			    PSAMPLE_DIAG_JIT_MAP_IGNORED, "",
			    module->identity.pid, 0);
	if (!more && module->elf && module->path[0] == '[')
		psample_name_trampolines(module->elf, lookup);
#endif
	if (more == -ENOMEM)
		psample_naming_full(naming);
	return more > 0;
}

static int psample_naming_advance(struct psample_naming *naming)
{
	switch (naming->phase) {
	case PSAMPLE_SORTING:
		return psample_sort_step((uint64_t *)naming->addresses.items,
					 naming->addresses.count, naming->done);
	case PSAMPLE_SIFTING:
		return psample_naming_sift(naming);
	case PSAMPLE_LOOKING_UP:
		return naming->found.count && psample_naming_look_up(naming);
	default:
		return psample_naming_keep(naming);
	}
}

/* Returns whether there is more to do. Only then does the job hold memory. */
static int psample_naming_step(struct psample_naming *naming)
{
	if (!PSAMPLE_WITH_SYMBOLS || (!naming->module && !naming->wanted))
		return 0;
	if (!naming->module) {
		naming->module = naming->wanted;
		naming->wanted = naming->module->next_wanted;
		naming->addresses = naming->module->wanted;
		memset(&naming->module->wanted, 0, sizeof(naming->addresses));
		naming->phase = PSAMPLE_SORTING;
	}
	while (psample_naming_advance(naming))
		if (!(++naming->done % PSAMPLE_NAMES_PER_STEP) ||
		    naming->phase == PSAMPLE_LOOKING_UP)
			return 1;
	naming->done = 0;
	if (naming->phase == PSAMPLE_KEEPING) {
		psample_array_free(naming->memory, &naming->addresses);
		psample_array_free(naming->memory, &naming->found);
		naming->module = NULL;
	} else {
		naming->phase = (enum psample_naming_phase)(naming->phase + 1);
	}
	return 1;
}

/* ---- src/lib/code/tasks.h ---- */
/* Threads and processes, through fork, exec and exit. */

struct psample_thread {
	uint32_t tid, pid;
	char comm[16];
	unsigned exited; /* 1, plus the sweeps since then */
};

struct psample_process {
	uint32_t pid, nr_threads;
	uint64_t known_at;  /* when .space was last known to be right */
	uint64_t read_at;   /* when /proc was last asked */
	uint32_t read_cost; /* in nanoseconds */
	struct psample_space *space;
};

/* Pointers into these last until a task is added or swept. */
struct psample_tasks {
	struct psample_table threads, processes;
};

static inline struct psample_thread *
psample_thread_find(const struct psample_tasks *tasks, uint32_t tid)
{
	return (struct psample_thread *)psample_table_lookup(&tasks->threads,
							     &tid);
}

static inline struct psample_process *
psample_process_find(const struct psample_tasks *tasks, uint32_t pid)
{
	return (struct psample_process *)psample_table_lookup(&tasks->processes,
							      &pid);
}

/* ---- src/lib/code/tasks.c ---- */
static void psample_tasks_init(struct psample_tasks *tasks,
			       struct psample_memory *memory)
{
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
		psample_space_drop(&processes[i].space,
				   tasks->processes.memory);
	psample_table_free(&tasks->threads);
	psample_table_free(&tasks->processes);
}

/* A process goes with its last thread. */
static void psample_process_leave(struct psample_tasks *tasks, uint32_t pid)
{
	struct psample_process *process = psample_process_find(tasks, pid);

	if (--process->nr_threads)
		return;
	psample_space_drop(&process->space, tasks->processes.memory);
	psample_table_remove(&tasks->processes,
			     psample_table_find(&tasks->processes, &pid));
}

/* Adds a thread, in place of any that had its ID; NULL without memory. */
static struct psample_thread *psample_thread_new(struct psample_tasks *tasks,
						 uint32_t pid, uint32_t tid,
						 const char *comm)
{
	struct psample_process *process =
		(struct psample_process *)psample_table_get(&tasks->processes,
							    &pid);
	struct psample_thread *thread = psample_thread_find(tasks, tid);

	if (!process)
		return NULL;
	process->nr_threads++;
	if (thread)
		psample_process_leave(tasks, thread->pid);
	else
		thread = (struct psample_thread *)psample_table_get(
			&tasks->threads, &tid);
	if (!thread) {
		psample_process_leave(tasks, pid);
		return NULL;
	}
	memset(thread, 0, sizeof(*thread));
	thread->tid = tid;
	thread->pid = pid;
	psample_format(thread->comm, sizeof(thread->comm), "%s", comm);
	return thread;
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
			(struct psample_thread *)psample_table_at(
				&tasks->threads, id);

		if (thread->exited > 1) {
			psample_process_leave(tasks, thread->pid);
			psample_table_remove(&tasks->threads, id);
		} else if (thread->exited ||
			   (probe && !psample_task_exists(thread->tid))) {
			thread->exited++;
		}
	}
}

/* ==== 4. The pipeline and the profile ==== */

/* ---- src/lib/pipeline/stage.c ---- */
/* Adds a zeroed stage of @size bytes; or says why not, and returns NULL. */
static void *psample_add_stage(struct psample_setup *setup, int rank,
			       psample_take_fn *take, size_t size)
{
	struct psample_stage **link = &setup->stages;
	struct psample_stage *stage =
		(struct psample_stage *)psample_alloc(&setup->memory, size);

	if (!stage) {
		psample_no_memory(&setup->log);
		return NULL;
	}
	while (*link && (*link)->rank <= rank)
		link = &(*link)->next;
	stage->next = *link;
	stage->setup = setup;
	stage->take = take;
	stage->rank = rank;
	return *link = stage;
}

/* Passes @record through @stage, which may be NULL, and those after it. */
static void psample_push(struct psample_stage *stage, struct psample_record *record)
{
	while (stage && stage->take(stage, record))
		stage = stage->next;
}

/* Pushes a record that has only a type and a time. Returns its count. */
static uint64_t psample_announce(struct psample_stage *stage,
				 enum psample_record_type type, uint64_t time)
{
	struct psample_record record;

	memset(&record, 0, sizeof(record));
	record.type = type;
	record.time = time;
	psample_push(stage, &record);
	return record.count;
}

/* ---- src/lib/pipeline/setup.c ---- */
/* From a caller's config to the run's setup, before the kernel has its say. */

/* What is wrong with @config, or NULL. */
static const char *psample_config_error(const struct psample_config *config)
{
	const int *ids = config->pids ? config->pids : config->tids;

	if (config->frequency && config->period)
		return "a frequency or a period, not both";
	if (config->period >> 63)
		return "a period below 2^63";
#ifndef PSAMPLE_CORE
	if ((unsigned)config->stacks > PSAMPLE_STACKS_FP)
		return ".stacks of 0, 1 or 2";
	if (config->stack_bytes > PSAMPLE_MAX_STACK_COPY)
		return "a stack copy of at most 65528 bytes";
	if (config->write && config->last_ms)
		return ".write or .last_ms, not both";
#endif
	if (config->count_only &&
	    (config->write || config->last_ms || config->stacks ||
	     config->off_cpu || (config->event && strchr(config->event, ','))))
		return "one event, and no stacks or capture, with .count_only";
	if (config->block && !config->memory)
		return "the size of .block in .memory";
	if (!!config->pids + !!config->tids + !!config->all_cpus > 1 ||
	    (ids ? *ids <= 0 : config->on_exec))
		return "one target: processes, threads or all CPUs; only the first two can wait for an exec";
	return NULL;
}

static int psample_take_events(struct psample_setup *setup,
			       const struct psample_config *config)
{
	const char *list = config->event ? config->event : "cpu-clock";
	unsigned i;

	do {
		struct psample_event *event = &setup->events[setup->nr_events];
		int extra = setup->nr_events == PSAMPLE_MAX_EVENTS;

		if (psample_event_parse(event, &list, &setup->log))
			return setup->log.error;
		for (i = 0; i < setup->nr_events; i++)
			extra |= !strcmp(setup->events[i].name, event->name);
		if (extra)
			return psample_say(&setup->log, -EINVAL,
					   PSAMPLE_DIAG_EXTRA_EVENT,
					   event->name, PSAMPLE_MAX_EVENTS, 0);
		if (!event->period && !event->frequency) {
			event->period = config->period;
			event->frequency = config->frequency;
		}
		if (setup->count_only)
			event->period = event->frequency = 0;
		else if (!event->period && !event->frequency &&
			 event->type == PSAMPLE_PERF_TYPE_TRACEPOINT)
			event->period = 1;
		else if (!event->period && !event->frequency)
			event->frequency = PSAMPLE_DEFAULT_HZ;
		setup->nr_events++;
	} while (*list++);
	return 0;
}

static int psample_is_target(const struct psample_setup *setup, uint32_t id)
{
	uint32_t i;

	for (i = 0; i < setup->targets.count; i++)
		if (((const uint32_t *)setup->targets.items)[i] == id)
			return 1;
	return 0;
}

/* Takes in @config. Returns 0, or an error that it has told of. */
static int psample_set_up(struct psample_setup *setup,
			  const struct psample_config *config)
{
	const int self[] = { (int)getpid(), 0 };
	const int *id = config->pids ? config->pids : config->tids;
	size_t size = config->cpus ? strlen(config->cpus) + 1 : 0;

	if (PSAMPLE_EMBEDDED && psample_config_error(config))
		return psample_say(&setup->log, -EINVAL,
				   PSAMPLE_DIAG_BAD_CONFIG,
				   psample_config_error(config), 0, 0);
	setup->stacks = config->stacks;
	setup->off_cpu = config->off_cpu != 0;
	setup->count_only = config->count_only != 0;
	setup->on_exec = config->on_exec != 0;
	setup->slice_length = PSAMPLE_SECOND;
	setup->cpu_wide = !id && (config->all_cpus || config->cpus);
	if (id)
		setup->scope = config->pids ? PSAMPLE_PROCESSES :
					      PSAMPLE_THREADS;
	else if (setup->cpu_wide)
		setup->scope = PSAMPLE_WHOLE_CPUS;
	else
		id = self;
	for (; id && *id > 0; id++) {
		uint32_t target = config->pids ?
					  psample_process_of((uint32_t)*id) :
					  (uint32_t)*id;

		if (!psample_array_append(&setup->memory, &setup->targets,
					  &target, sizeof(target), 1))
			return psample_no_memory(&setup->log);
	}
	if (size &&
	    !(setup->cpus = (char *)psample_alloc(&setup->memory, size)))
		return psample_no_memory(&setup->log);
	if (size)
		memcpy(setup->cpus, config->cpus, size);
	return psample_take_events(setup, config);
}

/* ---- src/lib/pipeline/tracker.h ---- */
/*
 * The tracker follows tasks and their mappings, by records and from /proc. It
 * gives each sample its thread's name and its innermost frame.
 */

struct psample_tracker {
	struct psample_stage stage;
	struct psample_module *unknown, *kernel;
	uint64_t lost_at;  /* when records were last lost */
	uint64_t doubt_at; /* when they last may have been */
	uint32_t nr_exits, nr_slices, modules_kept;
	struct psample_frame frame;
	struct psample_tasks tasks;
	struct psample_modules modules;
};

#ifndef PSAMPLE_CORE
/* Once their number has doubled, frees the modules that are no longer used. */
static void psample_sweep_modules(struct psample_tracker *tracker);
#endif

/* Learns the threads and mappings of the target from /proc. */
static void psample_scan_target(struct psample_tracker *tracker);

/* ---- src/lib/pipeline/mappings.c ---- */
/* Which code a process had mapped at a given time. When in doubt, none. */

/* What @process had mapped at @pc at the time of @record; NULL if not known. */
static const struct psample_mapping *
psample_code_at(struct psample_tracker *tracker,
		const struct psample_process *process,
		const struct psample_record *record, uint64_t pc)
{
	const struct psample_mapping *mapping =
		process ? psample_mapping_at(process->space, pc) : NULL;

	if (!mapping || mapping->since > record->time ||
	    (process->known_at < tracker->doubt_at &&
	     (mapping->module->swapped || mapping->since)))
		return NULL;
	psample_module_read(&tracker->modules, mapping->module, record->tid,
			    mapping->start, mapping->end);
	return mapping->module->since > record->time ? NULL : mapping;
}

/* Where @pc lies in the module of @mapping. */
static uint64_t psample_address_in(const struct psample_mapping *mapping, uint64_t pc)
{
	const struct psample_module *module = mapping->module;
	uint64_t offset = pc - mapping->start + mapping->offset;

	if (module->elf)
		return psample_elf_address(module->elf, offset);
	return module->kind == PSAMPLE_KIND_UNREAD ? offset :
	       module->kind == PSAMPLE_KIND_LABEL  ? 0 :
						     pc;
}

/* Records tell a file by its build ID and /proc by its inode: two modules. */
static int psample_is_same_code(const struct psample_module *a,
				const struct psample_module *b)
{
	return a == b ||
	       (a->elf && b->elf && a->elf->file.inode == b->elf->file.inode &&
		a->elf->file.modified == b->elf->file.modified);
}

/* Adds the mapping of @record; from @since on, if @before had another there. */
static void psample_add_mapping(struct psample_tracker *tracker,
				const struct psample_record *record,
				const struct psample_space *before,
				uint64_t since)
{
	struct psample_process *process =
		psample_process_find(&tracker->tasks, record->pid);
	struct psample_setup *setup = tracker->stage.setup;
	const struct psample_mmap *mmap = &record->mmap;
	const struct psample_mapping *old =
		psample_space_above(before, mmap->start);
	struct psample_mapping mapping = { mmap->start, mmap->end, mmap->offset,
					   NULL, since };

	if (old && old->start >= mmap->end)
		old = NULL;
	if (!psample_memory_is_low(&setup->memory))
		mapping.module = psample_module_get(
			&tracker->modules, record->pid, mmap, record->time);
	if (!mapping.module) {
		/* Even so, it must hide what was there before. */
		psample_tell(&setup->log, PSAMPLE_WARNING,
			     PSAMPLE_DIAG_TASKS_FULL);
		mapping.module = tracker->unknown;
	}
#ifndef PSAMPLE_CORE
	if (PSAMPLE_WITH_RARE && (old || record->type != PSAMPLE_RECORD_MMAP) &&
	    mapping.module->kind == PSAMPLE_KIND_ANONYMOUS)
		psample_find_moved_text(&tracker->modules, record->pid, old,
					&mapping);
#endif
	/* The file may go before it is sampled; but /proc lists too many. */
	if (record->type == PSAMPLE_RECORD_MMAP ||
	    setup->scope != PSAMPLE_WHOLE_CPUS || old)
		psample_module_read(&tracker->modules, mapping.module,
				    record->tid, mmap->start, mmap->end);
	/* The kernel may put its own code in a hole of the loader's. */
	if (record->type == PSAMPLE_RECORD_MMAP &&
	    (!strcmp(mmap->path, "[vdso]") || !strcmp(mmap->path, "[sigpage]")))
		old = NULL;
	if (old && !psample_is_same_code(old->module, mapping.module)) {
		old->module->swapped = mapping.module->swapped = 1;
	} else if (old && since &&
		   old->start - old->offset == mmap->start - mmap->offset) {
		mapping.module = old->module;
		mapping.since = old->module->swapped ? since : old->since;
	}
	if (psample_space_add(&process->space, &setup->memory, &mapping)) {
		psample_tell(&setup->log, PSAMPLE_WARNING,
			     PSAMPLE_DIAG_TASKS_FULL);
		psample_space_drop(&process->space, &setup->memory);
	}
}

/* Follows a mapping by a process that is known. */
static void psample_track_mmap(struct psample_tracker *tracker,
			       const struct psample_record *record)
{
	struct psample_process *process =
		psample_process_find(&tracker->tasks, record->pid);

	/* It may undo what /proc said later, and the redoing may be lost. */
	process->known_at = PSAMPLE_MIN(process->known_at, record->time);
	psample_add_mapping(tracker, record, process->space, 0);
}

/*
 * Asks /proc for the mappings of @record's process, and returns their number.
 * Those that may have been others a moment ago only hold from now on, unless
 * @at_rest says that no record or sample is older than this call.
 * Through the thread, since a leader that has exited shows no mappings.
 */
static unsigned psample_read_maps(struct psample_tracker *tracker,
				  const struct psample_record *record, int at_rest)
{
	struct psample_process *process =
		psample_process_find(&tracker->tasks, record->pid);
	struct psample_memory *memory = &tracker->stage.setup->memory;
	struct psample_space *before = psample_space_share(process->space);
	int in_doubt = at_rest || process->known_at < tracker->doubt_at;
	struct psample_record found = *record;
	uint64_t began = psample_now(PSAMPLE_THREAD_TIME);
	struct psample_lines lines;
	unsigned count = 0;
	char *line;

	/* If the process has gone, only a certain loss is worth its names. */
	if (process->known_at < tracker->lost_at)
		psample_space_drop(&process->space, memory);
	found.time = process->read_at = psample_now(PSAMPLE_MONOTONIC);
	psample_lines_open(&lines, psample_open_task_file(record->pid,
							  record->tid, "maps"));
	while ((line = psample_next_line(&lines))) {
		if (!psample_parse_mmap(line, &found.mmap) ||
		    (!in_doubt && psample_mapping_at(before, found.mmap.start)))
			continue;
		if (!count++ && in_doubt)
			psample_space_drop(&process->space, memory);
		/* The line may be later than the reading's start. */
		psample_add_mapping(tracker, &found, before,
				    at_rest ? 0 :
					      psample_now(PSAMPLE_MONOTONIC));
	}
	/* What is kept of one that has gone stays in doubt. */
	if (count || !process->space)
		process->known_at = found.time;
	psample_lines_close(&lines);
	psample_space_drop(&before, memory);
	process->read_cost =
		(uint32_t)(psample_now(PSAMPLE_THREAD_TIME) - began);
	return count;
}

/* ---- src/lib/pipeline/tracker.c ---- */
enum {
	PSAMPLE_MAPS_REST = 16, /* times as long as the reading took */
	PSAMPLE_EXITS_PER_SWEEP = 256,
	PSAMPLE_ROOM_PER_EXIT = 16 << 10,
	PSAMPLE_SLICES_PER_PROBE = 32
};

/* Like psample_thread_new(), but it keeps memory in reserve, and warns. */
static struct psample_thread *psample_track_thread(struct psample_tracker *tracker,
						   uint32_t pid, uint32_t tid,
						   const char *comm)
{
	struct psample_setup *setup = tracker->stage.setup;
	struct psample_thread *thread = NULL;

	if (!psample_memory_is_low(&setup->memory) ||
	    psample_thread_find(&tracker->tasks, tid))
		thread = psample_thread_new(&tracker->tasks, pid, tid, comm);
	if (!thread)
		psample_tell(&setup->log, PSAMPLE_WARNING,
			     PSAMPLE_DIAG_TASKS_FULL);
	return thread;
}

/* One that no record has told of is looked up in /proc; NULL without memory. */
static struct psample_thread *psample_thread_of(struct psample_tracker *tracker,
						uint32_t pid, uint32_t tid)
{
	struct psample_thread *thread =
		psample_thread_find(&tracker->tasks, tid);
	struct psample_task_stat stat;

	if (thread && thread->pid == pid)
		return thread;
	return psample_track_thread(tracker, pid, tid,
				    !tid ? "swapper" :
				    psample_read_stat(pid, tid, &stat) ?
					   stat.comm :
					   "[unknown]");
}

/*
 * After a loss /proc is asked again, but not so often as to cause the next. No
 * record tells of mremap() either, so code that is nowhere is asked after.
 */
static int psample_maps_are_due(const struct psample_tracker *tracker,
				const struct psample_process *process,
				const struct psample_record *sample)
{
	if (process->known_at < tracker->doubt_at)
		return process->read_at + (uint64_t)process->read_cost *
						  PSAMPLE_MAPS_REST <
		       sample->time;
	return sample->state == PSAMPLE_STATE_USER &&
	       process->read_at + PSAMPLE_SECOND < sample->time &&
	       !psample_mapping_at(process->space, sample->ip);
}

static void psample_track_sample(struct psample_tracker *tracker,
				 struct psample_record *record)
{
	int in_user = record->state == PSAMPLE_STATE_USER;
	const struct psample_mapping *mapping = NULL;
	const struct psample_process *process;
	const struct psample_thread *thread;

	/* A task has no IDs while it is reaped, or in another pid namespace. */
	if (record->pid == UINT32_MAX || record->tid == UINT32_MAX ||
	    (!record->tid && in_user))
		record->pid = record->tid = UINT32_MAX;
	thread = psample_thread_of(tracker, record->pid, record->tid);
	process = psample_process_find(&tracker->tasks, record->pid);
	if (process && record->tid &&
	    psample_maps_are_due(tracker, process, record))
		psample_read_maps(tracker, record, 0);
	if (in_user)
		mapping = psample_code_at(tracker, process, record, record->ip);
	tracker->frame.module = (mapping ? mapping->module :
				 in_user ? tracker->unknown :
					   tracker->kernel)
					->path;
	tracker->frame.address =
		mapping ? psample_address_in(mapping, record->ip) : 0;
	record->comm = thread ? thread->comm : NULL;
	record->frames = &tracker->frame;
	record->depth = 1;
}

/* A thread that executes a program takes over its leader's ID. */
static void psample_track_comm(struct psample_tracker *tracker,
			       const struct psample_record *record)
{
	struct psample_process *process;

	psample_track_thread(tracker, record->pid, record->tid, record->comm);
	process = psample_process_find(&tracker->tasks, record->pid);
	if (process && record->misc & PSAMPLE_PERF_RECORD_MISC_COMM_EXEC) {
		psample_space_drop(&process->space,
				   &tracker->stage.setup->memory);
		process->known_at = record->time;
		process->read_at = 0;
	}
}

static void psample_track_fork(struct psample_tracker *tracker,
			       const struct psample_record *record)
{
	const struct psample_thread *known = psample_thread_of(
		tracker, record->parent_pid, record->parent_tid);
	struct psample_thread parent = { 0, 0, "[unknown]", 0 };
	struct psample_process *from, *to;

	if (known)
		parent = *known;
	psample_track_thread(tracker, record->pid, record->tid, parent.comm);
	from = psample_process_find(&tracker->tasks, record->parent_pid);
	to = psample_process_find(&tracker->tasks, record->pid);
	if (!to || from == to)
		return;
	psample_space_drop(&to->space, &tracker->stage.setup->memory);
	to->space = from ? psample_space_share(from->space) : NULL;
	to->known_at = from ? PSAMPLE_MIN(from->known_at, record->time) : 0;
}

/*
 * An overflow is dated by its start. The ring stayed full until it was read,
 * so what /proc said meanwhile is in doubt too.
 */
static void psample_track_loss(struct psample_tracker *tracker,
			       const struct psample_record *record)
{
	uint64_t end = record->count ? record->time :
				       psample_now(PSAMPLE_MONOTONIC);

	tracker->doubt_at = PSAMPLE_MAX(tracker->doubt_at, end);
	if (record->count)
		tracker->lost_at = end;
}

static void psample_tracker_sweep(struct psample_tracker *tracker, int probe)
{
	psample_tasks_sweep(&tracker->tasks, probe);
	tracker->nr_exits = 0;
#ifndef PSAMPLE_CORE
	psample_sweep_modules(tracker);
#endif
}

/*
 * The dead keep their mappings for two sweeps, so little room means more of
 * those. A sweep visits every thread, so many threads mean fewer.
 */
static size_t psample_exits_per_sweep(const struct psample_tracker *tracker)
{
	size_t fit = psample_room(&tracker->stage.setup->memory) /
		     PSAMPLE_ROOM_PER_EXIT;

	return PSAMPLE_MIN(fit, (size_t)PSAMPLE_EXITS_PER_SWEEP) +
	       tracker->tasks.threads.array.count / 8;
}

static int psample_tracker_take(struct psample_stage *stage,
				struct psample_record *record)
{
	struct psample_tracker *tracker = (struct psample_tracker *)stage;
	struct psample_thread *thread;

	switch (record->type) {
	case PSAMPLE_RECORD_SAMPLE:
		psample_track_sample(tracker, record);
		break;
	case PSAMPLE_RECORD_MMAP:
		if (record->pid &&
		    psample_thread_of(tracker, record->pid, record->tid))
			psample_track_mmap(tracker, record);
		break;
	case PSAMPLE_RECORD_COMM:
		if (record->pid)
			psample_track_comm(tracker, record);
		break;
	case PSAMPLE_RECORD_FORK:
		if (record->pid)
			psample_track_fork(tracker, record);
		break;
	case PSAMPLE_RECORD_EXIT:
		thread = psample_thread_find(&tracker->tasks, record->tid);
		if (thread && record->tid)
			thread->exited = 1;
		if (++tracker->nr_exits >= psample_exits_per_sweep(tracker))
			psample_tracker_sweep(tracker, 0);
		break;
	case PSAMPLE_RECORD_LOST:
		if (!record->only_samples)
			psample_track_loss(tracker, record);
		break;
	case PSAMPLE_RECORD_SCAN:
		if (!record->pid)
			psample_scan_target(tracker);
		break;
	case PSAMPLE_RECORD_SLICE:
		psample_tracker_sweep(
			tracker,
			!(++tracker->nr_slices % PSAMPLE_SLICES_PER_PROBE) ||
				tracker->lost_at + PSAMPLE_SECOND >
					record->time);
		break;
	case PSAMPLE_RECORD_CLOSE:
		if (!PSAMPLE_WITH_CLOSE)
			break;
		psample_tasks_free(&tracker->tasks);
		psample_modules_free(&tracker->modules);
		break;
	default:
		break;
	}
	return 1;
}

/* NULL if it fails. */
static struct psample_tracker *psample_add_tracker(struct psample_setup *setup)
{
	struct psample_tracker *tracker =
		(struct psample_tracker *)psample_add_stage(
			setup, PSAMPLE_AT_TRACKER, psample_tracker_take,
			sizeof(*tracker));

	if (!tracker)
		return NULL;
	psample_tasks_init(&tracker->tasks, &setup->memory);
	tracker->doubt_at = 1; /* of a process that has never been known */
	if (psample_modules_init(&tracker->modules, &setup->memory) ||
	    !(tracker->unknown = psample_module_named(
		      &tracker->modules, PSAMPLE_KIND_LABEL, "[unknown]", 0)) ||
	    !(tracker->kernel = psample_module_named(
		      &tracker->modules, PSAMPLE_KIND_KERNEL, "[kernel]", 0)))
		psample_no_memory(&setup->log);
	return tracker;
}

/* ---- src/lib/pipeline/scan.c ---- */
/* Learns from /proc what ran before the events were there to tell of it. */

/* A zombie keeps its name. Its process's mappings come from a live thread. */
static void psample_scan_thread(struct psample_tracker *tracker,
				struct psample_record *found, uint32_t tid)
{
	struct psample_process *process;
	struct psample_task_stat stat;

	if (!psample_read_stat(found->pid, tid, &stat) ||
	    !psample_track_thread(tracker, found->pid, tid, stat.comm) ||
	    stat.state == 'Z')
		return;
	found->tid = tid;
	found->comm = stat.comm;
	found->misc = (uint8_t)stat.state;
	found->count = 0;
	process = psample_process_find(&tracker->tasks, found->pid);
	/* A kernel thread has no mappings, so no loss puts them in doubt. */
	if (found->state != PSAMPLE_STATE_USER)
		process->known_at = UINT64_MAX;
	else if (process->read_at < found->time)
		found->count = psample_read_maps(tracker, found, 1);
	psample_push(tracker->stage.next, found);
}

static void psample_scan_task(struct psample_tracker *tracker, uint32_t id,
			      uint64_t time)
{
	struct psample_task_status status =
		psample_read_status(psample_open_task_file(id, 0, "status"));
	struct psample_record found;
	struct psample_folder threads;
	uint32_t tid;

	memset(&found, 0, sizeof(found));
	found.type = PSAMPLE_RECORD_FOUND;
	found.time = time;
	found.pid = status.pid ? status.pid : id;
	found.state = status.kernel_thread ? PSAMPLE_STATE_KERNEL :
					     PSAMPLE_STATE_USER;
	psample_scan_thread(tracker, &found, id);
	if (status.kernel_thread ||
	    tracker->stage.setup->scope == PSAMPLE_THREADS)
		return;
	psample_folder_open(&threads, id);
	while ((tid = psample_folder_next(&threads)))
		if (tid != id)
			psample_scan_thread(tracker, &found, tid);
}

static void psample_scan_target(struct psample_tracker *tracker)
{
	struct psample_setup *setup = tracker->stage.setup;
	uint64_t now = psample_now(PSAMPLE_MONOTONIC);
	struct psample_folder processes;
	uint32_t i;

	if (access("/proc/self/maps", F_OK))
		psample_tell(&setup->log, PSAMPLE_DEGRADED,
			     PSAMPLE_DIAG_NO_PROC);
	for (i = 0; i < setup->targets.count; i++)
		psample_scan_task(tracker,
				  ((const uint32_t *)setup->targets.items)[i],
				  now);
	if (setup->scope != PSAMPLE_WHOLE_CPUS)
		return;
	psample_folder_open(&processes, 0);
	while ((i = psample_folder_next(&processes)))
		psample_scan_task(tracker, i, now);
	/* No event was running to tell what changed meanwhile. */
	tracker->doubt_at = psample_now(PSAMPLE_MONOTONIC);
}

/* ---- src/lib/pipeline/tally.h ---- */
/* The first sink: it keeps the public counts, and calls .on_sample. */

struct psample_tally {
	struct psample_stage stage;
	struct psample_counts counts;
	psample_sample_fn *on_sample;
	void *context;
	uint64_t throttled_at_work;
	uint32_t ring_size;
};

static inline int psample_is_waiting(enum psample_state state)
{
	return PSAMPLE_WITH_STACKS && state >= PSAMPLE_STATE_BLOCKED;
}

/* ---- src/lib/pipeline/tally.c ---- */
/* Shows @record to a callback. */
static void psample_show(const struct psample_setup *setup,
			 const struct psample_record *record, psample_sample_fn *visit,
			 void *context)
{
	struct psample_frame unplaced = { NULL, NULL, record->ip };
	struct psample_sample sample;

	sample.time = record->time;
	sample.ip = record->ip;
	sample.count = record->count;
	sample.pid = (int)record->pid;
	sample.tid = (int)record->tid;
	sample.cpu = record->cpu;
	sample.state = record->state;
	sample.comm = record->comm	   ? record->comm :
		      PSAMPLE_WITH_PROFILE ? "[other]" :
					     "";
	sample.frames = record->depth ? record->frames : &unplaced;
	sample.depth = PSAMPLE_MAX(record->depth, 1u);
	sample.event = setup->events[record->event].name;
	sample.weight = record->weight;
	sample.span = record->span;
	visit(context, &sample);
}

static void psample_tell_losses(const struct psample_tally *tally)
{
	struct psample_log *log = &tally->stage.setup->log;

	if (tally->counts.lost)
		psample_say_counts(log, PSAMPLE_WARNING, PSAMPLE_DIAG_LOST, "",
				   tally->counts.lost,
				   tally->ring_size /
					   (unsigned)psample_page_size() * 4);
	if (tally->throttled_at_work)
		psample_say_counts(log, PSAMPLE_WARNING, PSAMPLE_DIAG_THROTTLED,
				   "", tally->throttled_at_work, 0);
}

static int psample_tally_take(struct psample_stage *stage,
			      struct psample_record *record)
{
	struct psample_tally *tally = (struct psample_tally *)stage;
	struct psample_counts *counts = &tally->counts;

	if (record->type == PSAMPLE_RECORD_LOST)
		counts->lost += record->count;
	if (record->type == PSAMPLE_RECORD_THROTTLE)
		counts->throttled += record->count;
	/* An idle CPU with its tick stopped throttles, and loses nothing. */
	if (record->type == PSAMPLE_RECORD_THROTTLE && record->tid)
		tally->throttled_at_work += record->count;
	if (record->type == PSAMPLE_RECORD_FINISH)
		psample_tell_losses(tally);
	if (PSAMPLE_WITH_STACKS && record->type == PSAMPLE_RECORD_DROPPED)
		counts->dropped_spans += record->count;
	if (record->type != PSAMPLE_RECORD_SAMPLE)
		return 1;
	if (record->event >= stage->setup->nr_events || !record->count)
		return 0;
	*(psample_is_waiting(record->state) ?
		  &counts->waiting :
		  &counts->samples) += record->count;
	if (PSAMPLE_WITH_STACKS && record->outcome)
		*(record->outcome == 1 ?
			  &counts->whole_stacks :
			  &counts->incomplete_stacks) += record->count;
	if (PSAMPLE_EMBEDDED && tally->on_sample)
		psample_show(stage->setup, record, tally->on_sample,
			     tally->context);
	return 1;
}

/* ---- src/lib/profile/tree.h ---- */
/* One epoch's profile: a tree of stacks, and what was counted on them. */

/* Items are numbered from 1. In place of any of them, 0 means "[other]". */

struct psample_tree_thread {
	uint32_t pid, tid;
	char comm[16];
};

struct psample_stack {
	uint64_t address; /* of its innermost frame */
	struct psample_module *module;
	uint32_t caller;
	uint32_t callee; /* the last that was met, and so a likely one */
};

struct psample_count_key {
	uint32_t thread, stack;
	uint16_t cpu;
	uint8_t state, event;
};

struct psample_count {
	struct psample_count_key key;
	uint32_t time; /* in a timeline's slice, the microseconds into it */
	uint32_t span; /* in a slice */
	uint64_t count, weight;
};

enum {
	PSAMPLE_NR_STATES = PSAMPLE_STATE_PREEMPTED + 1,
	PSAMPLE_NR_SPILLS = PSAMPLE_MAX_EVENTS * PSAMPLE_NR_STATES
};

/* Counts by key. Those that find no room are still kept, by event and state. */
struct psample_tallies {
	struct psample_table table;
	struct psample_count spills[PSAMPLE_NR_SPILLS];
};

struct psample_tree {
	struct psample_table threads, stacks;
	struct psample_tallies counts;
};

#ifndef PSAMPLE_CORE
/* Marks the modules of its stacks as in use. */
static void psample_tree_mark(const struct psample_tree *tree);
#endif

static inline const struct psample_stack *
psample_stack_at(const struct psample_tree *tree, uint32_t id)
{
	return (const struct psample_stack *)psample_table_item(&tree->stacks,
								id - 1);
}

/* ---- src/lib/profile/tree.c ---- */
enum {
	PSAMPLE_SMALLEST_TREE = 8 << 10
};

static void psample_tree_init(struct psample_tree *tree, struct psample_memory *memory)
{
	memset(tree, 0, sizeof(*tree));
	psample_table_init(&tree->threads, memory,
			   sizeof(struct psample_tree_thread),
			   sizeof(struct psample_tree_thread));
	psample_table_init(&tree->stacks, memory, sizeof(struct psample_stack),
			   offsetof(struct psample_stack, callee));
	psample_table_init(&tree->counts.table, memory,
			   sizeof(struct psample_count),
			   sizeof(struct psample_count_key));
}

static void psample_tree_free(struct psample_tree *tree)
{
	psample_table_free(&tree->threads);
	psample_table_free(&tree->stacks);
	psample_table_free(&tree->counts.table);
}

/* In bytes, roughly. */
static size_t psample_tree_size(const struct psample_tree *tree)
{
	size_t items = (size_t)tree->threads.array.count +
		       tree->stacks.array.count +
		       tree->counts.table.array.count;

	return items * (sizeof(struct psample_count) + 3 * sizeof(uint32_t));
}

/* Whether it takes nothing new: a table that grows needs its own size again. */
static int psample_tree_is_full(const struct psample_tree *tree)
{
	size_t size = psample_tree_size(tree);

	return size > PSAMPLE_SMALLEST_TREE &&
	       size > psample_room(tree->stacks.memory);
}

/* Adds to the count @kept, or if that is NULL to a spill. */
static void psample_count_on(struct psample_tallies *tallies,
			     struct psample_count *kept,
			     const struct psample_record *sample)
{
	if (!kept) {
		kept = &tallies->spills[sample->event * PSAMPLE_NR_STATES +
					sample->state];
		kept->key.event = (uint8_t)sample->event;
		kept->key.state = (uint8_t)sample->state;
	}
	kept->count += sample->count;
	kept->weight += sample->weight;
}

static uint32_t psample_tree_add(struct psample_table *table, const void *key,
				 int full)
{
	return full ? psample_table_find(table, key) :
		      psample_table_add(table, key);
}

/* Returns the ID of its stack, or 0 if that is new and the tree is @full. */
static uint32_t psample_tree_descend(struct psample_tree *tree,
				     const struct psample_record *record, int full)
{
	struct psample_stack *stacks =
		(struct psample_stack *)tree->stacks.array.items;
	struct psample_stack key = { 0, NULL, 0, 0 };
	uint32_t id = 0;
	unsigned i;

	for (i = PSAMPLE_WITH_STACKS ? record->depth : 1; i--;
	     key.caller = id) {
		key.address = record->frames[i].address;
		key.module = psample_module_of(record->frames[i].module);
		id = PSAMPLE_WITH_STACKS && id ? stacks[id - 1].callee : 0;
		if (id && stacks[id - 1].address == key.address &&
		    stacks[id - 1].module == key.module)
			continue;
		id = psample_tree_add(&tree->stacks, &key, full);
		if (!id)
			break;
		stacks = (struct psample_stack *)tree->stacks.array.items;
		if (PSAMPLE_WITH_STACKS && key.caller)
			stacks[key.caller - 1].callee = id;
	}
	return id;
}

/* Sets the IDs of its thread and its stack. */
static void psample_tree_place(struct psample_tree *tree,
			       struct psample_record *record)
{
	struct psample_tree_thread thread = { record->pid, record->tid, "" };
	int full = psample_tree_is_full(tree);

	record->thread_id = 0;
	if (record->comm) {
		memcpy(thread.comm, record->comm,
		       strlen(record->comm) % sizeof(thread.comm));
		record->thread_id =
			psample_tree_add(&tree->threads, &thread, full);
	}
	record->stack_id = psample_tree_descend(tree, record, full);
}

/* Counts @sample under its IDs, which never fails: it may become "[other]". */
static void psample_tree_count(struct psample_tree *tree,
			       struct psample_record *sample)
{
	struct psample_count_key key = { sample->thread_id, sample->stack_id,
					 (uint16_t)sample->cpu,
					 (uint8_t)sample->state,
					 (uint8_t)sample->event };
	struct psample_table *counts = &tree->counts.table;
	uint32_t id;

	id = psample_tree_add(counts, &key, psample_tree_is_full(tree));
	if (!id) {
		key.stack = sample->stack_id = 0;
		id = psample_table_add(counts, &key);
	}
	psample_count_on(&tree->counts,
			 (struct psample_count *)psample_table_at(counts, id),
			 sample);
}

/* The spills and then the rest; NULL past the last. */
static const struct psample_count *
psample_count_at(const struct psample_tallies *tallies, uint32_t index)
{
	if (index < PSAMPLE_NR_SPILLS)
		return &tallies->spills[index];
	return (const struct psample_count *)psample_table_item(
		&tallies->table, index - PSAMPLE_NR_SPILLS);
}

/* ---- src/lib/profile/profile.h ---- */
/* The sink that counts samples in a tree, and the ways to read it. */

struct psample_profile {
	struct psample_stage stage;
	int only_stacks; /* counts are left to the capture */
	int captured;	 /* a reset leaves the tree for the capture to take */
	/*
	 * Unless NULL: where the function around code with no name starts, or
	 * 0. It gives up at the CPU time @deadline, unless that is 0.
	 */
	uint64_t (*start_of)(void *context, struct psample_module *module,
			     uint64_t address, uint64_t deadline);
	void *context;
	struct psample_naming naming;
	struct psample_tree tree;
};

/* ---- src/lib/profile/profile.c ---- */
static int psample_profile_take(struct psample_stage *stage,
				struct psample_record *record)
{
	struct psample_profile *profile = (struct psample_profile *)stage;
	struct psample_tree *tree = &profile->tree;

	if (record->type == PSAMPLE_RECORD_SAMPLE) {
		if (!record->stack_id)
			psample_tree_place(tree, record);
		if (PSAMPLE_WITH_RARE && !profile->only_stacks)
			psample_tree_count(tree, record);
		if (!record->stack_id)
			psample_tell(&stage->setup->log, PSAMPLE_WARNING,
				     PSAMPLE_DIAG_PROFILE_FULL);
#ifndef PSAMPLE_CORE
	} else if (record->type == PSAMPLE_RECORD_MARK) {
		psample_tree_mark(tree);
#endif
	} else if ((record->type == PSAMPLE_RECORD_RESET &&
		    !profile->captured) ||
		   record->type == PSAMPLE_RECORD_CLOSE) {
		psample_tree_free(tree);
		psample_tree_init(tree, &stage->setup->memory);
	}
	return 1;
}

/* NULL if it fails. */
static struct psample_profile *psample_add_profile(struct psample_setup *setup)
{
	struct psample_profile *profile =
		(struct psample_profile *)psample_add_stage(
			setup, PSAMPLE_AT_PROFILE, psample_profile_take,
			sizeof(*profile));

	if (profile) {
		psample_tree_init(&profile->tree, &setup->memory);
		profile->naming.memory = &setup->memory;
		profile->naming.log = &setup->log;
	}
	return profile;
}

/* Learns the names of all its frames. */
static void psample_profile_name(struct psample_profile *profile)
{
	const struct psample_stack *stack;
	uint32_t id;

	for (id = 1; (stack = psample_stack_at(&profile->tree, id)); id++)
		psample_naming_want(&profile->naming, stack->module,
				    stack->address);
	while (psample_naming_step(&profile->naming))
		;
}

/* Fills @frames with the stack @id. Returns whether there was room. */
static int psample_load_frames(struct psample_profile *profile, uint32_t id,
			       struct psample_array *frames)
{
	struct psample_frame frame = { "[other]", NULL, 0 };
	struct psample_function function;

	frames->count = 0;
	do {
		const struct psample_stack *stack =
			psample_stack_at(&profile->tree, id);

		if (stack) {
			frame.module = stack->module->path;
			frame.function = psample_name_at(
				stack->module, stack->address, &function);
			frame.address = stack->address;
			id = stack->caller;
		}
		if (!psample_array_append(&profile->stage.setup->memory, frames,
					  &frame, sizeof(frame), 1))
			return 0;
	} while (PSAMPLE_WITH_STACKS && id);
	return 1;
}

/* Visits each count, with its stack. Returns 0 or -ENOMEM. */
static int psample_profile_walk(struct psample_profile *profile,
				psample_sample_fn *visit, void *context)
{
	struct psample_array frames = { NULL, 0, 0 };
	const struct psample_count *count;
	struct psample_record sample;
	uint32_t i;

	memset(&sample, 0, sizeof(sample));
	for (i = 0; (count = psample_count_at(&profile->tree.counts, i)) &&
		    psample_load_frames(profile, count->key.stack, &frames);
	     i++) {
		const struct psample_tree_thread *thread =
			(const struct psample_tree_thread *)psample_table_at(
				&profile->tree.threads, count->key.thread);

		sample.count = count->count;
		sample.weight = count->weight;
		sample.event = count->key.event;
		sample.cpu = count->key.cpu;
		sample.state = (enum psample_state)count->key.state;
		sample.comm = thread ? thread->comm : NULL;
		sample.pid = thread ? thread->pid : 0;
		sample.tid = thread ? thread->tid : 0;
		sample.frames = (const struct psample_frame *)frames.items;
		sample.depth = frames.count;
		if (sample.count)
			psample_show(profile->stage.setup, &sample, visit,
				     context);
	}
	psample_array_free(&profile->stage.setup->memory, &frames);
	return count ? -ENOMEM : 0;
}

/* ---- src/lib/profile/print.c ---- */
/* The table of the hottest functions. */

struct psample_row {
	uint64_t start;
	const struct psample_module *module; /* NULL for "[other]" */
	const char *name;
	uint32_t seen_in;	       /* the last count that it was added to */
	uint64_t samples, self, total; /* the last two by weight */
};

/* The row of the innermost function of @stack; NULL without memory. */
static struct psample_row *psample_row_of(const struct psample_profile *profile,
					  struct psample_table *rows,
					  const struct psample_stack *stack)
{
	struct psample_function function = { 0, 0, 0 };
	struct psample_row key = { 0, NULL, NULL, 0, 0, 0, 0 }, *row;

	if (stack) {
		key.module = stack->module;
		key.name = psample_name_at(stack->module, stack->address,
					   &function);
		if (PSAMPLE_WITH_STACKS && !key.name && profile->start_of)
			function.start = profile->start_of(profile->context,
							   stack->module,
							   stack->address, 0);
		key.start = function.start ? function.start : stack->address;
	}
	row = (struct psample_row *)psample_table_get(rows, &key);
	if (row)
		row->name = key.name;
	return row;
}

/* Adds @count to each function of its stack once. Returns whether it could. */
static int psample_add_rows(const struct psample_profile *profile,
			    struct psample_table *rows,
			    const struct psample_count *count, uint32_t mark)
{
	uint32_t id = count->key.stack;

	do {
		const struct psample_stack *stack =
			psample_stack_at(&profile->tree, id);
		struct psample_row *row = psample_row_of(profile, rows, stack);

		if (!row)
			return 0;
		if (id == count->key.stack) {
			row->samples += count->count;
			row->self += count->weight;
		}
		if (PSAMPLE_WITH_STACKS && row->seen_in != mark)
			row->total += count->weight;
		row->seen_in = mark;
		id = PSAMPLE_WITH_STACKS && stack ? stack->caller : 0;
	} while (id);
	return 1;
}

/* The hottest first: by .self, and then by .total. */
static int psample_compare_rows(const void *first, const void *second)
{
	const struct psample_row *a = (const struct psample_row *)first;
	const struct psample_row *b = (const struct psample_row *)second;

	if (a->self != b->self)
		return a->self > b->self ? -1 : 1;
	return PSAMPLE_WITH_STACKS ?
		       (a->total < b->total) - (a->total > b->total) :
		       0;
}

/* Names come from the profiled program, and must not drive a terminal. */
static int psample_add_line(struct psample_memory *memory,
			    struct psample_array *text, char *line)
{
	char *at;

	for (at = line; *at; at++)
		if (*at < ' ' || *at > '~')
			*at = '?';
	*at++ = '\n';
	return psample_array_append(memory, text, line, 1,
				    (uint32_t)(at - line));
}

static void psample_format_row(char *line, size_t size,
			       const struct psample_row *row, uint64_t all)
{
	const char *path = row->module ? row->module->path : "[other]";
	const char *file = strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
	unsigned self = (unsigned)((row->self * 1000 + all / 2) / all);
	unsigned total =
		PSAMPLE_WITH_STACKS ?
			(unsigned)((row->total * 1000 + all / 2) / all) :
			self;
	char name[200];

	psample_format(name, sizeof(name),
		       row->name || !row->start ? "%s" : "%.100s+0x%llx",
		       row->name ? row->name : file,
		       (unsigned long long)row->start);
	psample_format(line, size, "%3u.%u%% %3u.%u%% %8llu  %-34s %s",
		       self / 10, self % 10, total / 10, total % 10,
		       (unsigned long long)row->samples, name, file);
}

static int psample_print_event(struct psample_profile *profile, unsigned event,
			       unsigned most, struct psample_array *text)
{
	struct psample_setup *setup = profile->stage.setup;
	const struct psample_count *count;
	struct psample_table rows;
	uint64_t all = 0;
	char line[320];
	uint32_t i;
	int fits;

	psample_format(line, sizeof(line),
		       "  self  total  samples  %-34s module%s%s", "function",
		       setup->nr_events > 1 ? ", for " : "",
		       setup->nr_events > 1 ? setup->events[event].name : "");
	fits = psample_add_line(&setup->memory, text, line);
	psample_table_init(&rows, &setup->memory, sizeof(struct psample_row),
			   offsetof(struct psample_row, name));
	for (i = 0;
	     fits && (count = psample_count_at(&profile->tree.counts, i));
	     i++) {
		if (count->key.event != event || !count->weight)
			continue;
		fits = psample_add_rows(profile, &rows, count, i + 1);
		all += count->weight;
	}
	psample_sort(rows.array.items, rows.array.count,
		     sizeof(struct psample_row), psample_compare_rows);
	most = most ? PSAMPLE_MIN(most, rows.array.count) : rows.array.count;
	for (i = 0; fits && all && i < most; i++) {
		psample_format_row(
			line, sizeof(line),
			(const struct psample_row *)rows.array.items + i, all);
		fits = psample_add_line(&setup->memory, text, line);
	}
	psample_table_free(&rows);
	return fits;
}

/* Appends each event's hottest functions to @text. Returns 0 or -ENOMEM. */
static int psample_profile_print(struct psample_profile *profile, unsigned rows,
				 struct psample_array *text)
{
	unsigned event;

	for (event = 0; event < profile->stage.setup->nr_events; event++)
		if (!psample_print_event(profile, event, rows, text))
			return -ENOMEM;
	return 0;
}

/* ---- src/lib/pipeline/drain.h ---- */
/* Moves records from the source through the stages, and keeps the time. */

enum {
	PSAMPLE_POLL_TIME = 1000000 /* of CPU, in nanoseconds */
};

enum psample_phase {
	PSAMPLE_NEW,
	PSAMPLE_RUNNING,
	PSAMPLE_STOPPED,
	PSAMPLE_FINISHED
};

/* Times are nanoseconds on the monotonic clock. */
struct psample_pipeline {
	struct psample_source *source;
	enum psample_phase phase;
	uint64_t now; /* of the latest record; it never goes back */
	uint64_t slice_end, next_tick, tick;
	uint64_t behind_since;	      /* the last poll, if it left work */
	uint64_t deadline, looked_at; /* the drain's, in CPU time */
	struct psample_setup setup;
};

/* ---- src/lib/pipeline/drain.c ---- */
enum {
	/* Early ticks come soon, to open programs' files before they vanish. */
	PSAMPLE_FIRST_TICK = 50000000,
	PSAMPLE_LATE_POLL = 200000000,
	PSAMPLE_EFFORT_PER_LOOK = 32 * PSAMPLE_PACE /* at the clock */
};

/* Tells every stage, and returns the record's count. */
static uint64_t psample_broadcast(struct psample_pipeline *pipeline,
				  enum psample_record_type type)
{
	return psample_announce(pipeline->setup.stages, type, pipeline->now);
}

/* Moves on to @time, and ends the slice if that lies past it. */
static void psample_advance(struct psample_pipeline *pipeline, uint64_t time)
{
	const struct psample_setup *setup = &pipeline->setup;

	if (time >= pipeline->slice_end) {
		pipeline->now =
			time - (time - setup->origin) % setup->slice_length;
		pipeline->slice_end = pipeline->now + setup->slice_length;
		psample_broadcast(pipeline, PSAMPLE_RECORD_SLICE);
	}
	pipeline->now = PSAMPLE_MAX(pipeline->now, time);
}

/*
 * Takes the source's records until this thread's CPU time reaches @deadline.
 * Returns whether it left any.
 */
static int psample_drain(struct psample_pipeline *pipeline, uint64_t deadline)
{
	struct psample_source *source = pipeline->source;
	struct psample_record record;
	unsigned effort = 0;

	pipeline->deadline = deadline;
	while (pipeline->looked_at < deadline) {
		memset(&record, 0, sizeof(record));
		if (!source->next(source, &record)) {
			psample_advance(pipeline, source->drained_to);
			return 0;
		}
		psample_advance(pipeline, record.time);
		record.time = pipeline->now;
		psample_push(pipeline->setup.stages, &record);
		/* A mapping may mean a file to open, and a stack a walk. */
		effort += record.type == PSAMPLE_RECORD_MMAP || record.stack ?
				  6 :
				  1;
		if (effort < PSAMPLE_EFFORT_PER_LOOK)
			continue;
		pipeline->looked_at = psample_now(PSAMPLE_THREAD_TIME);
		effort = 0;
	}
	return 1;
}

static void psample_pipeline_begin(struct psample_pipeline *pipeline)
{
	struct psample_setup *setup = &pipeline->setup;

	pipeline->now = psample_now(PSAMPLE_MONOTONIC);
	if (pipeline->phase != PSAMPLE_NEW)
		return;
	setup->origin = pipeline->now - pipeline->now % PSAMPLE_MILLISECOND;
	pipeline->slice_end = setup->origin + setup->slice_length;
	pipeline->tick = PSAMPLE_FIRST_TICK;
	pipeline->next_tick = pipeline->now + pipeline->tick;
}

/*
 * /proc is read once the events run, so that no change falls between the two.
 * But all of it would overflow the rings, and for a region of our own program
 * the reading would be sampled.
 */
static void psample_pipeline_start(struct psample_pipeline *pipeline)
{
	int first = pipeline->phase == PSAMPLE_NEW;
	int scan_first = !first || pipeline->setup.scope == PSAMPLE_WHOLE_CPUS;

	if (scan_first)
		psample_broadcast(pipeline, PSAMPLE_RECORD_SCAN);
	psample_pipeline_begin(pipeline);
	pipeline->phase = PSAMPLE_RUNNING;
	psample_broadcast(pipeline, PSAMPLE_RECORD_START);
	if (first && pipeline->setup.on_exec && !pipeline->setup.cpu_wide)
		return;
	pipeline->source->start(pipeline->source);
	if (!scan_first && !pipeline->setup.on_exec)
		psample_broadcast(pipeline, PSAMPLE_RECORD_SCAN);
}

static void psample_pipeline_stop(struct psample_pipeline *pipeline)
{
	if (pipeline->phase != PSAMPLE_RUNNING)
		return;
	pipeline->source->stop(pipeline->source);
	psample_drain(pipeline, UINT64_MAX);
	pipeline->phase = PSAMPLE_STOPPED;
	psample_broadcast(pipeline, PSAMPLE_RECORD_STOP);
}

static void psample_pipeline_finish(struct psample_pipeline *pipeline)
{
	if (pipeline->phase == PSAMPLE_NEW)
		psample_pipeline_begin(pipeline);
	psample_pipeline_stop(pipeline);
	if (pipeline->phase != PSAMPLE_FINISHED)
		psample_broadcast(pipeline, PSAMPLE_RECORD_FINISH);
	pipeline->phase = PSAMPLE_FINISHED;
}

/* A caller that ignores the descriptor and comes seldom must keep up too. */
static uint64_t psample_poll_deadline(struct psample_pipeline *pipeline)
{
	uint64_t since = pipeline->behind_since;
	uint64_t late = since ? psample_now(PSAMPLE_MONOTONIC) - since : 0;

	pipeline->looked_at = psample_now(PSAMPLE_THREAD_TIME);
	return pipeline->looked_at + (late > PSAMPLE_LATE_POLL ?
					      late / 8 :
					      (uint64_t)PSAMPLE_POLL_TIME);
}

/* Drains and works for a bounded time. Returns when to go on, or 0. */
static uint64_t psample_pipeline_serve(struct psample_pipeline *pipeline)
{
	uint64_t deadline = psample_poll_deadline(pipeline);
	int running = pipeline->phase == PSAMPLE_RUNNING;
	int behind = running && psample_drain(pipeline, deadline);
	uint64_t delay = 0, due;

	if (running && !behind && pipeline->now >= pipeline->next_tick) {
		psample_broadcast(pipeline, PSAMPLE_RECORD_TICK);
		pipeline->tick =
			PSAMPLE_MIN(2 * pipeline->tick, PSAMPLE_SECOND);
		pipeline->next_tick = pipeline->now + pipeline->tick;
	}
	/* The core's stages put off no work. */
	if (PSAMPLE_WHOLE)
		delay = psample_announce(pipeline->setup.stages,
					 PSAMPLE_RECORD_WORK, deadline);
	pipeline->behind_since =
		behind || delay == 1 ? psample_now(PSAMPLE_MONOTONIC) : 0;
	if (!running)
		return delay;
	/* One wake-up serves for the tick and the slice. */
	pipeline->next_tick =
		PSAMPLE_MIN(pipeline->next_tick, pipeline->slice_end);
	due = pipeline->next_tick;
	due = behind || due <= pipeline->now ? 1 : due - pipeline->now;
	return delay && delay < due ? delay : due;
}

/* ---- src/lib/pipeline/wait.h ---- */
/* Waiting for records, for the time and for other threads, with no signals. */

struct psample_mutex {
	int state;
	int cancel_state; /* its holder's, to be restored */
};

struct psample_waiter {
	int epoll_fd, timer_fd;
};

/* ---- src/lib/pipeline/wait.c ---- */
#include <sys/epoll.h>

enum {
	PSAMPLE_FREE,
	PSAMPLE_HELD,
	PSAMPLE_WANTED,
	PSAMPLE_FUTEX_WAIT = 128,
	PSAMPLE_FUTEX_WAKE = 129,
	PSAMPLE_CANCEL_DISABLE = 1
};

/* Older C libraries keep this in libpthread, which a program may go without. */
#if defined(__GLIBC__) && __GLIBC__ * 100 + __GLIBC_MINOR__ < 234
#define PSAMPLE_IF_THREADED __attribute__((weak))
#else
#define PSAMPLE_IF_THREADED
#endif
extern PSAMPLE_IF_THREADED int
psample_setcancelstate(int state, int *old) __asm__("pthread_setcancelstate");

static int psample_set_cancel_state(int state)
{
	int (*set)(int, int *) = psample_setcancelstate;

	if (set)
		set(state, &state);
	return state;
}

static void psample_futex(int *word, long operation, long value)
{
	if (psample_syscall(SYS_futex, word, operation, value, 0L) < 0 &&
	    errno == ENOSYS)
		psample_syscall(PSAMPLE_FUTEX_TIME64, word, operation, value,
				0L);
}

/*
 * A thread that holds it cannot be cancelled, in a callback either.
 * A futex, so that a program without threads needs no thread library.
 */
static void psample_lock(struct psample_mutex *mutex)
{
	int state = PSAMPLE_HELD, cancel_state;

	if (!PSAMPLE_EMBEDDED)
		return;
	cancel_state = psample_set_cancel_state(PSAMPLE_CANCEL_DISABLE);
	while (__atomic_exchange_n(&mutex->state, state, __ATOMIC_ACQUIRE)) {
		if (state == PSAMPLE_WANTED)
			psample_futex(&mutex->state, PSAMPLE_FUTEX_WAIT,
				      PSAMPLE_WANTED);
		state = PSAMPLE_WANTED;
	}
	mutex->cancel_state = cancel_state;
}

/* Returns @result. */
static int psample_unlock(struct psample_mutex *mutex, int result)
{
	int cancel_state = mutex->cancel_state;

	if (!PSAMPLE_EMBEDDED)
		return result;
	if (__atomic_exchange_n(&mutex->state, PSAMPLE_FREE,
				__ATOMIC_RELEASE) == PSAMPLE_WANTED)
		psample_futex(&mutex->state, PSAMPLE_FUTEX_WAKE, 1);
	psample_set_cancel_state(cancel_state);
	return result;
}

/* Returns 0 or -errno; close it either way. */
static int psample_waiter_open(struct psample_waiter *waiter,
			       const struct psample_source *source)
{
	struct epoll_event event = { (uint32_t)EPOLLIN, { NULL } };
	unsigned i = 0;
	int fd;

	waiter->epoll_fd =
		(int)psample_syscall(SYS_epoll_create1, (long)PSAMPLE_CLOEXEC);
	if (waiter->epoll_fd >= 0)
		waiter->timer_fd = (int)psample_syscall(SYS_timerfd_create,
							(long)PSAMPLE_MONOTONIC,
							(long)PSAMPLE_CLOEXEC);
	for (fd = waiter->timer_fd; fd >= 0; fd = source->fd(source, i++)) {
		if (epoll_ctl(waiter->epoll_fd, EPOLL_CTL_ADD, fd, &event))
			return -errno;
		/* Once its opener's thread exits, a ring is ready for ever. */
		event.events |= (uint32_t)EPOLLET;
	}
	return i ? 0 : -errno;
}

static void psample_waiter_close(const struct psample_waiter *waiter)
{
	close(waiter->epoll_fd);
	close(waiter->timer_fd);
}

static void psample_await(const struct psample_waiter *waiter, int timeout_ms)
{
	struct epoll_event events[16];

	epoll_wait(waiter->epoll_fd, events, PSAMPLE_COUNT(events), timeout_ms);
}

/* Makes the descriptor readable after that many nanoseconds; 0 means never. */
static void psample_wake_in(const struct psample_waiter *waiter, uint64_t delay)
{
	long narrow[4] = { 0, 0, 0,
			   (long)PSAMPLE_MIN(delay, PSAMPLE_SECOND - 1) };
	int64_t wide[4] = { 0, 0, 0, narrow[3] };

	if (psample_syscall(PSAMPLE_TIMERFD_SETTIME, (long)waiter->timer_fd, 0L,
			    narrow, 0L) &&
	    errno == ENOSYS)
		psample_syscall(PSAMPLE_TIMERFD_SETTIME64,
				(long)waiter->timer_fd, 0L, wide, 0L);
}
#ifndef PSAMPLE_CORE

/* ---- src/lib/base/machine.h ---- */
/* Which architectures this build carries. */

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
#define PSAMPLE_CARRIES_ONE 0
#else
#define PSAMPLE_CARRIES(machine)                                               \
	((machine) == PSAMPLE_NATIVE ? 1 : (machine) == PSAMPLE_COMPAT)
#define PSAMPLE_CARRIES_ONE (PSAMPLE_NATIVE == PSAMPLE_COMPAT)
#endif

/* ---- src/lib/capture/format.h ---- */
/* The numbers of docs/capture-format.md, for the writer and the reader. */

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
	PSAMPLE_CHUNK_THREADS = 'T',
	PSAMPLE_CHUNK_MODULE = 'M',
	PSAMPLE_CHUNK_FRAMES = 'F',
	PSAMPLE_CHUNK_NAMES = 'N',
	PSAMPLE_CHUNK_STACKS = 'S',
	PSAMPLE_CHUNK_COUNTS = 'C',
	PSAMPLE_CHUNK_SPAN_NAMES = 'L',
	PSAMPLE_CHUNK_WAITS = 'I',
	PSAMPLE_CHUNK_SPANS = 'B',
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
	PSAMPLE_FLAG_FLIGHT = 64,
	PSAMPLE_FLAG_NO_KERNEL = 128,
	PSAMPLE_FLAG_INTERVALS = 256,
	PSAMPLE_FLAG_WAKERS = 512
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
	PSAMPLE_LABEL_WEIGHTS,
	PSAMPLE_LABEL_TIMES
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
	PSAMPLE_MODULE_PID,
	PSAMPLE_MODULE_STAMP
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

/* ---- src/lib/pipeline/interval.h ---- */
/* The rest of a wait's or a span's record, whose time is the end. */

struct psample_interval {
	uint64_t start;
	uint64_t ready; /* from here on, it waited for a CPU */
	enum psample_cause cause;
	int unfinished; /* the rest of it comes in a later record */
	unsigned depth; /* of a span */
	/* Who woke it, and who had its CPU; a tid of 0 means nobody known. */
	struct psample_tree_thread waker, holder;
};

/* Says when a flight recording is worth saving. Times are nanoseconds. */
struct psample_trigger {
	uint64_t limit;	 /* 0 if there is none */
	uint64_t sequel; /* what follows an overrun is kept for this long */
	uint64_t due;	 /* 0 unless there has been one */
};

static inline void psample_judge_cycle(struct psample_trigger *trigger,
				       uint64_t start, uint64_t end)
{
	if (trigger->limit && end > start + trigger->limit && !trigger->due)
		trigger->due = end + trigger->sequel;
}

static inline int psample_trigger_fires(struct psample_trigger *trigger,
					uint64_t now)
{
	if (!trigger->due || now < trigger->due)
		return 0;
	trigger->due = 0;
	return 1;
}

#endif

/* ---- src/lib/handle.h ---- */
/* What a handle is made of, and how the command makes one of its own kind. */

#ifndef PSAMPLE_CORE
#endif

/* The pipeline's members. Those that a handle goes without are NULL. */
struct psample_parts {
	struct psample_tracker *tracker;
	struct psample_tally *tally;
	struct psample_profile *profile;
#ifndef PSAMPLE_CORE
	struct psample_books *books;
	struct psample_capture *capture;
	struct psample_spans *spans;
	struct psample_trigger trigger;
	const char *tracepoints; /* their folder, if it is not the usual one */
#endif
	struct psample_perf perf;
	struct psample_pipeline pipeline;
};

/* Each hook returns 0, or an error that it has told the log of. */
struct psample_hooks {
	const char *(*words)(const struct psample_diagnostic *diagnostic);
	/* Unless NULL, it is called first, and may set a source of its own. */
	int (*before)(struct psample_parts *parts,
		      const struct psample_config *config);
	/* Unless NULL, it may add stages and events before the attaching. */
	int (*after)(struct psample_parts *parts,
		     const struct psample_config *config);
};

#ifndef PSAMPLE_CORE

#endif

/* ==== 5. Architectures and unwinding ==== */
#ifndef PSAMPLE_CORE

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

/* ---- src/lib/base/varint.c ---- */
/* The signed and variable-length integers of DWARF and of captures. */

/* A signed integer of 1 to 8 bytes. */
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

/* ---- src/lib/base/peek.c ---- */
/* Reading another task's memory. */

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

/* ---- src/lib/kernel/stat.c ---- */
/* The numbers in a task's "stat", which follow its name and its state. */

static int psample_parse_stat_numbers(const char *at, struct psample_task_stat *stat)
{
	unsigned field;

	for (field = 4; field <= 17 && *at == ' '; field++) {
		uint64_t value;

		at += at[1] == '-' ? 2 : 1;
		value = psample_parse(&at, 10);
		if (field == 4)
			stat->ppid = (uint32_t)value;
		else if (field == 9)
			stat->flags = (uint32_t)value;
		else if (field == 14 || field == 16)
			stat->user_ms += value * PSAMPLE_MS_PER_TICK;
		else if (field == 15 || field == 17)
			stat->system_ms += value * PSAMPLE_MS_PER_TICK;
	}
	return field > 17;
}

/* ---- src/lib/code/tables.c ---- */
/* Where an ELF file keeps its build ID, dynamic entries and unwind tables. */

enum {
	PSAMPLE_PT_DYNAMIC = 2,
	PSAMPLE_PT_INTERP = 3,
	PSAMPLE_PT_NOTE = 4,
	PSAMPLE_PT_EH_FRAME = 0x6474e550,
	PSAMPLE_PT_ARM_EXIDX = 0x70000001,
	PSAMPLE_SHT_NOTE = 7,
	PSAMPLE_SHT_NOBITS = 8,
	PSAMPLE_SHF_COMPRESSED = 0x800,
	PSAMPLE_DT_HASH = 4,
	PSAMPLE_DT_SYMTAB = 6,
	PSAMPLE_DT_GNU_HASH = 0x6ffffef5,
	PSAMPLE_NT_BUILD_ID = 3,
	PSAMPLE_MAX_NOTES = 256,
	PSAMPLE_MAX_DYNAMIC = 4096
};

/* Looks through notes for a build ID. Returns its size, or 0. */
static uint8_t psample_find_build_id(struct psample_cursor *notes,
				     uint8_t id[PSAMPLE_MAX_BUILD_ID])
{
	unsigned i;

	for (i = 0; i < PSAMPLE_MAX_NOTES && psample_more(notes); i++) {
		uint32_t name_size = (uint32_t)psample_get(notes, 4);
		uint32_t size = (uint32_t)psample_get(notes, 4);
		uint32_t type = (uint32_t)psample_get(notes, 4);
		struct psample_cursor note = *notes;
		char name[4];

		psample_skip(notes, (uint64_t)name_size + size +
					    -name_size % 4 + -size % 4);
		if (type != PSAMPLE_NT_BUILD_ID || name_size != 4)
			continue;
		size = PSAMPLE_MIN(size, (uint32_t)PSAMPLE_MAX_BUILD_ID);
		psample_get_bytes(&note, name, 4);
		psample_get_bytes(&note, id, size);
		if (!note.failed && !memcmp(name, "GNU", 4))
			return (uint8_t)size;
	}
	return 0;
}

/* Takes the build ID from the notes in @span, unless it has one. */
static void psample_elf_read_notes(struct psample_elf *elf,
				   const struct psample_span *span)
{
	struct psample_cursor notes =
		psample_elf_cursor(elf, span->offset, span->size);

	if (!elf->build_id_size)
		elf->build_id_size =
			psample_find_build_id(&notes, elf->build_id);
}

static void psample_elf_note_segment(struct psample_elf *elf, uint32_t type,
				     const struct psample_span *span)
{
	if (type == PSAMPLE_PT_DYNAMIC)
		elf->dynamic = *span;
	else if (type == PSAMPLE_PT_NOTE)
		psample_elf_read_notes(elf, span);
	else if (type == PSAMPLE_PT_INTERP)
		elf->interpreter = span->offset;
	else if (type == PSAMPLE_PT_EH_FRAME)
		elf->eh_frame_hdr = *span;
	else if (type == PSAMPLE_PT_ARM_EXIDX && elf->machine == PSAMPLE_ARM)
		elf->exidx = *span;
}

static void psample_elf_read_sections(struct psample_elf *elf)
{
	struct psample_section section;
	uint32_t i;

	if (psample_elf_section(elf, elf->names_index, &section)) {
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

/* A cursor from the address in the dynamic entry @tag. */
static struct psample_cursor psample_elf_dynamic_at(struct psample_elf *elf,
						    uint64_t tag)
{
	uint64_t address = psample_elf_dynamic(elf, tag);

	return psample_elf_at(elf, address ? address : UINT64_MAX);
}

/* Without section headers, only a hash table tells how many there are. */
static uint32_t psample_dynsym_count(struct psample_elf *elf)
{
	struct psample_cursor hash =
		psample_elf_dynamic_at(elf, PSAMPLE_DT_HASH);
	uint32_t buckets, unhashed, last = 0;

	if (psample_get(&hash, 4))
		return (uint32_t)psample_get(&hash, 4);
	hash = psample_elf_dynamic_at(elf, PSAMPLE_DT_GNU_HASH);
	hash.end = PSAMPLE_MIN(hash.end, hash.at + PSAMPLE_MAX_SYMBOL_TABLE);
	buckets = (uint32_t)psample_get(&hash, 4);
	unhashed = (uint32_t)psample_get(&hash, 4);
	psample_skip(&hash, psample_get(&hash, 4) * elf->word + 4);
	while (buckets-- && !hash.failed) {
		uint32_t chain = (uint32_t)psample_get(&hash, 4);

		last = PSAMPLE_MAX(last, chain);
	}
	if (last < unhashed)
		return unhashed;
	psample_skip(&hash, (uint64_t)(last - unhashed) * 4);
	while (!hash.failed && !(psample_get(&hash, 4) & 1))
		last++;
	return last + 1;
}

static uint64_t psample_find_dynsym(struct psample_elf *elf, uint64_t *offset,
				    uint64_t *strings)
{
	*offset = psample_elf_dynamic_at(elf, PSAMPLE_DT_SYMTAB).at;
	*strings = psample_elf_dynamic_at(elf, PSAMPLE_DT_STRTAB).at;
	return (uint64_t)psample_dynsym_count(elf) * (8 + 2u * elf->word);
}

/* ---- src/lib/code/text.c ---- */
/* The executable segments of an ELF file, and their checksum. */

enum {
	PSAMPLE_DT_STRSZ = 10,
	PSAMPLE_CHECKSUM_BYTES = 128 << 10 /* at each end of the code */
};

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

/*
 * Works out some more of .checksum, which tells builds apart where there is no
 * build ID. Returns whether there was any left.
 * Leaves out what packaging rewrites: strip the file's header, sstrip those of
 * the segments, and patchelf the library path among the dynamic strings.
 */
static int psample_elf_sum(struct psample_elf *elf)
{
	const struct psample_span *text = psample_elf_text(elf);
	uint64_t start, at, end, strings_end, middle;
	const uint8_t *bytes;
	size_t run;

	if (!text || elf->summed == UINT32_MAX)
		return 0;
	strings_end = psample_elf_dynamic_at(elf, PSAMPLE_DT_STRTAB).at +
		      psample_elf_dynamic(elf, PSAMPLE_DT_STRSZ);
	end = text->offset + text->size;
	start = PSAMPLE_MAX(text->offset, elf->headers_end);
	if (start < strings_end && strings_end < end)
		start = strings_end;
	at = start + elf->summed;
	middle = start + PSAMPLE_CHECKSUM_BYTES;
	if (at < middle)
		end = PSAMPLE_MIN(end, middle);
	else if (end > middle + PSAMPLE_CHECKSUM_BYTES)
		at += end - PSAMPLE_CHECKSUM_BYTES - middle;
	bytes = at < end ? psample_file_peek(&elf->file, (size_t)at, &run) :
			   NULL;
	if (!bytes) {
		elf->checksum = at < end ? 0 : elf->checksum;
		elf->summed = UINT32_MAX;
		return 0;
	}
	run = (size_t)PSAMPLE_MIN(run, end - at);
	elf->checksum = psample_crc32(elf->checksum, bytes, run);
	elf->summed += (uint32_t)run;
	return 1;
}

/* ---- src/lib/arch/rule.h ---- */
/* What every method yields: how to get from a frame to its caller. */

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
	uint16_t zero; /* in place of padding, so that memcmp() serves */
};

enum {
	PSAMPLE_RULE_OUTERMOST = 1, /* there is no caller */
	PSAMPLE_RULE_SIGNAL = 2,    /* all registers lie at sp plus .offset */
	PSAMPLE_RULE_INDIRECT = 4,  /* load from there, then add .addend */
	PSAMPLE_RULE_PLAIN = 8	    /* all is in the frame, or left alone */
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

/* Traits. A frame record is a saved frame pointer and a return address. */
enum {
	PSAMPLE_HAS_MODE_BIT = 1,    /* bit 0 of a pc marks Thumb or MIPS16e */
	PSAMPLE_CALL_PUSHES = 2,     /* there is no link register */
	PSAMPLE_RECORD_AT_FP = 4,    /* the frame pointer is a record's start */
	PSAMPLE_RECORD_BELOW_FP = 8, /* the frame pointer is a record's end */
	PSAMPLE_RECORD_FLOATS = 16,  /* a record lies anywhere in its frame */
	PSAMPLE_SIGNS_RETURNS = 32,  /* pointer authentication */
	PSAMPLE_LINK_ON_TOP = 64,    /* only arguments lie above a saved link */
	PSAMPLE_FRAMES_SAVE_SP = 128,  /* with no change of stack, as in APCS */
	PSAMPLE_EXEC_KEEPS_LINK = 256, /* a new program gets a stale link */
	PSAMPLE_CODE_LIKE_DATA = 512,  /* code may be big-endian too */
	PSAMPLE_PC_HAS_MODE = 1024,    /* samples have the mode bit too */
	PSAMPLE_EXACT_TABLES = 2048    /* a table with epilogues always holds */
};

/* In place of a trampoline's .context. */
enum {
	PSAMPLE_PARTIAL_SYSCALL = 0xfffd, /* saves only scratch registers */
	PSAMPLE_PC_THUNK,		  /* i386's way to learn the pc */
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
	/* Where @reg lies among those saved; NULL if they are in order. */
	unsigned (*offset_of)(unsigned reg, unsigned word, int big_endian);
	/* The rule in a page of the kernel's, given the word at sp; or NULL. */
	int (*page_rule)(const char *path, psample_word top,
			 struct psample_rule *rule);
};

/*
 * Spares long scans most of their decoding. An instruction passes if its less
 * or more significant half, as .upper says, fits either pattern.
 */
struct psample_sieve {
	uint16_t upper, mask, value, other_mask, other_value;
};

/* What the search in unwind/ needs in order to read the instructions. */
struct psample_decoding {
	uint8_t alignment; /* of an instruction without the mode bit */
	void (*step)(struct psample_segment *code, uint32_t pc,
		     struct psample_step *step);
	/* The rest may be NULL. Whether the code at @at has the mode bit. */
	int (*mode_at)(struct psample_segment *code, uint32_t at);
	/* Whether @pc seems to be the second half of an instruction. */
	int (*splits)(struct psample_segment *code, uint32_t pc);
	/* By mode bit: what may take stack, and what may load a literal. */
	const struct psample_sieve *stack, *literals;
};

/* Any of these may be NULL. Those for rules return whether there is one. */
struct psample_methods {
	/* Passes the PLT stub at @pc. Returns its GOT slot, or 0. */
	uint64_t (*plt_slot)(struct psample_elf *elf,
			     struct psample_cursor *code, uint64_t pc);
	/* From a kind of table other than DWARF's. */
	int (*table_rule)(struct psample_elf *elf, uint32_t address,
			  struct psample_rule *rule);
	/* As psample_flow_before(), where .step is missing or too slow. */
	unsigned (*flow_before)(struct psample_elf *elf, uint64_t address,
				uint32_t *callee);
};

/* C++ takes designated initializers only as an __extension__, and in order. */
struct psample_arch {
	uint16_t machine, traits;
	uint8_t word; /* of the programs whose instructions can be read */
	/* Registers go by their DWARF numbers. */
	uint8_t sp, pc, roles[PSAMPLE_NR_ROLES];
	/* Which register tells the system call, and its values in these two. */
	struct {
		int16_t reg, execve, exit_group;
	} call;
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

/*
 * Returns @arch. In a build with only one, that is a constant, and the compiler
 * drops the code for other architectures' traits.
 */
static inline const struct psample_arch *
psample_fold(const struct psample_arch *arch)
{
	return PSAMPLE_CARRIES_ONE ? psample_arch_of(PSAMPLE_NATIVE) : arch;
}

/* That of a file whose machine is known to be carried. */
static inline const struct psample_arch *
psample_arch_in(const struct psample_elf *elf)
{
	return psample_fold(psample_arch_of(elf->machine));
}

static inline int psample_has(const struct psample_arch *arch, unsigned traits)
{
	/* Even a build that cannot fold, as for both ARMs, knows this much. */
	if (!PSAMPLE_CARRIES(PSAMPLE_X86))
		traits &= ~(unsigned)PSAMPLE_CALL_PUSHES;
	return (psample_fold(arch)->traits & traits) != 0;
}

static inline psample_word psample_mode_bit(const struct psample_arch *arch)
{
	return (psample_word)psample_has(arch, PSAMPLE_HAS_MODE_BIT);
}

/* Whether this build reads the instructions of @arch. */
static inline int psample_decodes(const struct psample_arch *arch)
{
	return PSAMPLE_WITH_DECODE && arch->decoding.step;
}

/* The number that perf events give to @reg, which is at most .pc or 31. */
static inline unsigned psample_perf_number(const struct psample_arch *arch,
					   unsigned reg)
{
	return arch->perf_numbers ? arch->perf_numbers[reg] : reg;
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
	if (psample_has(arch, PSAMPLE_CALL_PUSHES)) {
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

/* The sum happens first, then the move, the clobbers and the flow. */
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
	size_t offset;
	uint32_t start, size, window, window_size;
	const uint8_t *bytes;
	int big_endian;
};

static inline int psample_splits(struct psample_segment *code, uint32_t pc)
{
	const struct psample_arch *arch = psample_fold(code->arch);

	return pc & 1 && arch->decoding.splits &&
	       arch->decoding.splits(code, pc);
}

/* How closely the instructions around @pc may follow each other. */
static inline uint32_t psample_stride(const struct psample_segment *code,
				      uint32_t pc)
{
	return pc & 1 ? 2 : psample_fold(code->arch)->decoding.alignment;
}

/* Whether the next instruction runs first, as only on MIPS. */
static inline int psample_is_delayed(const struct psample_step *step)
{
	return PSAMPLE_CARRIES(PSAMPLE_MIPS) && step->delay;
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

/* The five bits at @low, where register 0 is always zero. */
static inline unsigned psample_register_at(uint32_t word, unsigned low)
{
	unsigned reg = psample_bits(word, low, 5);

	return reg ? reg : (unsigned)PSAMPLE_ZERO;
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
				psample_word address)
{
	const struct psample_span *span = psample_elf_code(elf, address);

	code->arch = psample_arch_of(elf->machine);
	if (!span || !code->arch)
		return 0;
	code->elf = elf;
	code->offset = (size_t)span->offset;
	code->start = (uint32_t)span->address;
	code->size = (uint32_t)span->size;
	code->window_size = 0;
	code->big_endian = elf->big_endian &&
			   psample_has(code->arch, PSAMPLE_CODE_LIKE_DATA) &&
			   !(elf->flags & PSAMPLE_EF_ARM_BE8);
	return !(code->start & 1);
}

/* Moves the window over @at, and returns whether it could. */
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

/* The 16 bits at @at, whose bit 0 is ignored; 0 outside the segment. */
static uint32_t psample_segment_half(struct psample_segment *code, uint32_t at)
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

/* The 32 bits at @at, whose bit 0 is ignored; 0 outside the segment. */
static uint32_t psample_segment_word(struct psample_segment *code, uint32_t at)
{
	uint32_t within = (at & ~1u) - code->window, first, second;

	if (code->big_endian == PSAMPLE_BIG_ENDIAN &&
	    within < code->window_size && within + 2 < code->window_size) {
		memcpy(&first, code->bytes + within, sizeof(first));
		return first;
	}
	first = psample_segment_half(code, at);
	second = psample_segment_half(code, at + 2);

	return code->big_endian ? first << 16 | second : second << 16 | first;
}

static uint16_t psample_in_order(uint16_t half, int swapped)
{
	return swapped ? (uint16_t)(half << 8 | half >> 8) : half;
}

/* The nearest distance from @back to @range before @pc that passes; or more. */
static uint32_t psample_sift(struct psample_segment *code,
			     const struct psample_sieve *sieve, uint32_t pc,
			     uint32_t back, uint32_t range)
{
	int swapped = code->big_endian != PSAMPLE_BIG_ENDIAN;
	uint32_t stride = psample_stride(code, pc), from = pc & ~1u;
	uint32_t mask = psample_in_order(sieve->mask, swapped);
	uint32_t value = psample_in_order(sieve->value, swapped);
	uint32_t other_mask = psample_in_order(sieve->other_mask, swapped);
	uint32_t other_value = psample_in_order(sieve->other_value, swapped);

	if (stride == 4 && sieve->upper != code->big_endian)
		from += 2;
	while (back <= range) {
		int32_t at, last;
		uint16_t half;

		psample_segment_half(code, from - back);
		if (from - back - code->window >= code->window_size)
			return range + 1;
		at = (int32_t)(from - back - code->window);
		last = at - (int32_t)PSAMPLE_MIN(range - back, (uint32_t)at);
		do {
			memcpy(&half, code->bytes + at, sizeof(half));
			if ((half & mask) == value ||
			    (half & other_mask) == other_value)
				return from - code->window - (uint32_t)at;
		} while ((at -= (int32_t)stride) >= last);
		back = from - code->window - (uint32_t)at;
	}
	return back;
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
	    (pc & 2 && psample_stride(code, pc) == 4))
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
	step->offset = before ? 0 : -step->offset;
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
	if (word & PSAMPLE_ARM_WRITES_BACK)
		psample_step_add(step, base, base, up ? size : -size);
	step->offset = (up ? 0 : -size) - step->addend +
		       (!up == !(word & PSAMPLE_ARM_BEFORE) ? 4 : 0);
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
		/* Go pads its code with zeros; others' lie in data. */
		step->condition = PSAMPLE_ALWAYS;
		step->flow = psample_segment_word(code, pc + 4) >> 28 ==
					     PSAMPLE_ALWAYS ?
				     PSAMPLE_PADDING :
				     PSAMPLE_TRAP;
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

	if (word & 0x5000) {
		psample_step_jump(step, PSAMPLE_ALWAYS,
				  target + (psample_bits(word, 16, 10) << 12) +
					  ((sign << 22) ^ (j1 ^ 1) << 23 ^
					   (j2 ^ 1) << 22));
		if (word & 0x4000)
			step->flow = PSAMPLE_CALL;
		if (!(word & 0x1000)) /* blx */
			step->target &= ~3u;
	} else if (condition < 14)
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

	/* The top of a negative literal, unless it shifts 64-bit vectors. */
	if (half == 0xffff &&
	    (psample_segment_half(code, pc + 2) & 0xa90) != 0x90) {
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
static int psample_thumb_evidence(struct psample_segment *code, uint32_t at,
				  uint32_t reach)
{
	int before = 0, after = 0;
	uint32_t distance;

	at &= ~3u;
	for (distance = reach; distance; distance -= 4) {
		before += psample_thumb_likeness(
			psample_segment_word(code, at - distance));
		before = PSAMPLE_MAX(-12, PSAMPLE_MIN(before, 12));
	}
	for (distance = reach; distance; distance -= 4) {
		after = PSAMPLE_MAX(-14, PSAMPLE_MIN(after, 14));
		after += psample_thumb_likeness(
			psample_segment_word(code, at + distance - 4));
	}
	return before + after;
}

static int psample_looks_like_thumb(struct psample_segment *code, uint32_t at)
{
	int near = psample_thumb_evidence(code, at, 20);

	return (abs(near) >= 20 ? near :
				  psample_thumb_evidence(code, at, 128)) >= 0;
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
	return address + psample_signed_bits(word, 0, 31);
}

static int psample_find_opcodes(struct psample_elf *elf, uint32_t address,
				struct psample_opcodes *ops)
{
	uint32_t entry = (uint32_t)elf->exidx.address, found = 0;
	uint32_t count = (uint32_t)elf->exidx.size / 8, word;
	size_t bias;

	ops->cur = psample_elf_at(elf, entry);
	bias = ops->cur.at - entry;
	/* Sorted pairs: a function, and its opcodes or the way to them. */
	while (count) {
		uint32_t middle = entry + count / 2 * 8;

		ops->cur.at = middle + bias;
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
	struct psample_saved *saved;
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
	for (saved = rule->saved; saved < rule->saved + PSAMPLE_NR_ROLES;
	     saved++) {
		if (saved->where != PSAMPLE_AT_REGISTER ||
		    saved->reg != rule->base)
			continue;
		saved->where = PSAMPLE_AT_CFA;
		saved->offset = (int32_t)((uint32_t)saved->offset - offset);
	}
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

/* What counts from sp, and what loads from the pc. */
static const struct psample_sieve psample_arm_sieves[] = {
	{ 1, 0x000f, 0x000d, 0, 1 },
	{ 0, 0xfa00, 0xb000, 0xe00f, 0xe00d },
	{ 1, 0x000f, 0x000f, 0, 1 },
	{ 0, 0xf800, 0x4800, 0xe81f, 0xe81f }
};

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
		.call = { 7, 11, 248 },
		.scratch = 0x100f,
		.sampled = 0xffff,
		.perf_numbers = NULL,
		.signals = { psample_arm_trampolines, NULL,
			     PSAMPLE_IF(UNWIND, psample_arm_page_rule) },
		.decoding = { 4, PSAMPLE_IF(UNWIND, psample_arm_step),
			      PSAMPLE_IF(DECODE, psample_looks_like_thumb),
			      PSAMPLE_IF(DECODE, psample_splits_thumb),
			      psample_arm_sieves, psample_arm_sieves + 2 },
		.methods = { psample_arm_plt_slot,
			     PSAMPLE_IF(EXIDX, psample_exidx_rule), NULL }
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
	static const struct psample_sieve from_sp = { 0, 0x03e0, 0x03e0, 0, 1 };
	__extension__ static const struct psample_arch arch = {
		.machine = PSAMPLE_AARCH64,
		.traits = PSAMPLE_RECORD_AT_FP | PSAMPLE_RECORD_FLOATS |
			  PSAMPLE_SIGNS_RETURNS | PSAMPLE_EXACT_TABLES,
		.word = 8,
		.sp = PSAMPLE_AARCH64_SP,
		.pc = 32,
		.roles = { 30, 29, 29 },
		.call = { 8, 221, 94 },
		.scratch = 0x0007ffff,
		.sampled = UINT64_C(0x1ffffffff),
		.perf_numbers = NULL,
		.signals = { trampolines, NULL, NULL },
		.decoding = { 4, PSAMPLE_IF(UNWIND, psample_aarch64_step), NULL,
			      NULL, &from_sp, NULL },
		.methods = { psample_aarch64_plt_slot, NULL, NULL }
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

static void psample_mips_special(uint32_t word, struct psample_step *step)
{
	unsigned rs = psample_register_at(word, 21);
	unsigned rt = psample_register_at(word, 16);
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
		if (rs == PSAMPLE_ZERO || rt == PSAMPLE_ZERO)
			psample_step_add(step, rd, rs == PSAMPLE_ZERO ? rt : rs,
					 0);
		else
			psample_step_add(step, rd, PSAMPLE_UNTRACKED, 0);
		break;
	case 52: /* teq */
		if (rs == rt)
			step->flow = PSAMPLE_TRAP;
		break;
	default:
		if (!word || word == 0x27) /* Go's is "nor zero, zero, zero" */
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
	unsigned opcode = word >> 26, rs = psample_register_at(word, 21);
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
	step->offset = (saves ? size : 0) - 4u * step->count;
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
	{ PSAMPLE_PARTIAL_SYSCALL, 4, "\x0c\0\0\0" },
	{ 0, 0, "" }
};

/* What changes sp, and what loads from the pc; either may have a prefix. */
static const struct psample_sieve psample_mips_sieves[] = {
	{ 1, 0xfbff, 0x23bd, 0xffe0, 0x03a0 },
	{ 0, 0xf800, 0x6000, 0xf800, 0xf000 },
	{ 0, 0, 0, 0, 0 },
	{ 0, 0xf800, 0xb000, 0xf800, 0xf000 }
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
		.call = { 2, 4011, 4246 },
		.scratch = 0x0300fffe,
		.sampled = 0xf3ffffff,
		.perf_numbers = NULL,
		.signals = { psample_mips_trampolines, psample_mips_offset_of,
			     NULL },
		.decoding = { 4, PSAMPLE_IF(UNWIND, psample_mips_step),
			      PSAMPLE_IF(DECODE, psample_looks_like_mips16),
			      NULL, psample_mips_sieves,
			      psample_mips_sieves + 2 },
		.methods = { psample_mips_plt_slot, NULL, NULL }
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

/* Immediates are scattered: moves @count bits from bit @low to bit @to. */
static uint32_t psample_part(uint32_t word, unsigned low, unsigned count,
			     unsigned to)
{
	return psample_bits(word, low, count) << to;
}

/* Makes bit @from the sign of an immediate, from bit @to up. */
static uint32_t psample_sign(uint32_t word, unsigned from, unsigned to)
{
	return psample_signed_bits(word, from, 1) << to;
}

static uint32_t psample_riscv_jal_offset(uint32_t word)
{
	return psample_sign(word, 31, 20) | psample_part(word, 21, 10, 1) |
	       psample_part(word, 20, 1, 11) | psample_part(word, 12, 8, 12);
}

static uint32_t psample_riscv_branch_offset(uint32_t word)
{
	return psample_sign(word, 31, 12) | psample_part(word, 25, 6, 5) |
	       psample_part(word, 8, 4, 1) | psample_part(word, 7, 1, 11);
}

static uint32_t psample_riscv_c_j_offset(uint32_t half)
{
	return psample_sign(half, 12, 11) | psample_part(half, 11, 1, 4) |
	       psample_part(half, 9, 2, 8) | psample_part(half, 8, 1, 10) |
	       psample_part(half, 7, 1, 6) | psample_part(half, 6, 1, 7) |
	       psample_part(half, 3, 3, 1) | psample_part(half, 2, 1, 5);
}

static uint32_t psample_riscv_c_branch_offset(uint32_t half)
{
	return psample_sign(half, 12, 8) | psample_part(half, 10, 2, 3) |
	       psample_part(half, 5, 2, 6) | psample_part(half, 3, 2, 1) |
	       psample_part(half, 2, 1, 5);
}

static uint32_t psample_riscv_addi16sp_addend(uint32_t half)
{
	return psample_sign(half, 12, 9) | psample_part(half, 6, 1, 4) |
	       psample_part(half, 5, 1, 6) | psample_part(half, 3, 2, 7) |
	       psample_part(half, 2, 1, 5);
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
	unsigned rd = psample_register_at(half, 7), links = half >> 12 & 1;
	unsigned rs2 = psample_register_at(half, 2);
	unsigned short_rd = 8 + psample_bits(half, 2, 3);
	uint32_t small = psample_sign(half, 12, 5) | psample_bits(half, 2, 5);

	step->size = 2;
	switch ((half & 3) << 3 | half >> 13) {
	case 000: /* addi4spn */
		psample_step_add(step, short_rd, PSAMPLE_RISCV_SP,
				 psample_part(half, 11, 2, 4) |
					 psample_part(half, 7, 4, 6) |
					 psample_part(half, 6, 1, 2) |
					 psample_part(half, 5, 1, 3));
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
					 psample_riscv_addi16sp_addend(half));
		else
			psample_step_add(step, rd, PSAMPLE_ZERO, small << 12);
		break;
	case 014: /* arithmetic */
		step->clobbers = 1u << (8 + psample_bits(half, 7, 3));
		break;
	case 015: /* j */
		psample_step_jump(step, PSAMPLE_ALWAYS,
				  pc + psample_riscv_c_j_offset(half));
		break;
	case 016: /* beqz */
	case 017: /* bnez */
		psample_step_jump(step, PSAMPLE_SOMETIMES,
				  pc + psample_riscv_c_branch_offset(half));
		break;
	case 020: /* slli */
	case 022: /* lwsp */
		psample_step_add(step, rd, PSAMPLE_UNTRACKED, 0);
		break;
	case 023: /* ldsp */
		psample_step_move(step, 0, rd, PSAMPLE_RISCV_SP,
				  psample_part(half, 12, 1, 5) |
					  psample_part(half, 5, 2, 3) |
					  psample_part(half, 2, 3, 6));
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
				  psample_part(half, 10, 3, 3) |
					  psample_part(half, 7, 3, 6));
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
	unsigned rd = psample_register_at(word, 7), major = word & 0x7f;
	unsigned rs1 = psample_register_at(word, 15);
	unsigned rs2 = psample_register_at(word, 20);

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
		psample_step_jump(step, PSAMPLE_SOMETIMES,
				  pc + psample_riscv_branch_offset(word));
	} else if (major == 0x6f) { /* jal */
		psample_step_jump(step, PSAMPLE_ALWAYS,
				  pc + psample_riscv_jal_offset(word));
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
	static const struct psample_sieve to_sp = { 0, 0x0f80, 0x0100, 0, 1 };
	__extension__ static const struct psample_arch arch = {
		.machine = PSAMPLE_RISCV,
		.traits = PSAMPLE_RECORD_BELOW_FP | PSAMPLE_EXEC_KEEPS_LINK,
		.word = 8,
		.sp = PSAMPLE_RISCV_SP,
		.pc = 0, /* perf events put it in place of register 0 */
		.roles = { PSAMPLE_RISCV_RA, 8, 8 },
		.call = { 17, 221, 94 },
		.scratch = 0xf003fce0,
		.sampled = 0xffffffff,
		.perf_numbers = NULL,
		.signals = { trampolines, NULL, NULL },
		.decoding = { 2, PSAMPLE_IF(UNWIND, psample_riscv_step), NULL,
			      NULL, &to_sp, NULL },
		.methods = { psample_riscv_plt_slot, NULL, NULL }
	};

	return &arch;
}

/* ---- src/lib/arch/x86/x86.h ---- */
/* Reading x86-64 instructions, for the code without tables: musl, above all. */

enum {
	PSAMPLE_X86_DWARF_BP = 6,
	PSAMPLE_X86_DWARF_SP
};

/* ---- src/lib/arch/x86/decode.c ---- */
/*
 * The length of any x86-64 instruction, and the meaning of a few. Only sp and
 * bp are followed. Other writes to bp can go unnoticed: they lie between a push
 * and a pop.
 */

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
				   struct psample_step *step)
{
	unsigned opcode = fields->opcode, to = fields->reg, from = fields->rm;
	int copies = opcode == 0x8d ||
		     ((opcode | 2) == 0x8b && !fields->in_memory);
	int immediate = (opcode | 2) == 0x83;
	unsigned sp = PSAMPLE_X86_DWARF_SP;

	if (immediate || (!(opcode & 2) && opcode != 0x8d)) {
		to = fields->in_memory ? (unsigned)PSAMPLE_X86_INDEXED : from;
		from = fields->reg;
	}
	if (copies && to == PSAMPLE_X86_BP && from == PSAMPLE_X86_SP)
		psample_step_add(step, PSAMPLE_X86_DWARF_BP, sp,
				 fields->displacement);
	if (to != PSAMPLE_X86_SP || (immediate && from == 7)) /* cmp */
		return;
	if (immediate && (from == 0 || from == 5)) /* add, sub */
		psample_step_add(step, sp, sp,
				 from ? -fields->immediate : fields->immediate);
	else if (copies && from == PSAMPLE_X86_SP)
		psample_step_add(step, sp, sp, fields->displacement);
	else if (copies && from == PSAMPLE_X86_BP)
		psample_step_add(step, sp, PSAMPLE_X86_DWARF_BP,
				 fields->displacement);
	else
		step->clobbers = 1u << sp;
}

static void psample_x86_step(struct psample_segment *code, uint32_t pc,
			     struct psample_step *step)
{
	size_t at = code->offset + (pc - code->start);
	struct psample_cursor cur = psample_elf_cursor(code->elf, at, 15);
	unsigned sp = PSAMPLE_X86_DWARF_SP, bp = PSAMPLE_X86_DWARF_BP;
	unsigned op, group, reg = PSAMPLE_UNTRACKED;
	struct psample_x86_fields fields;

	memset(&fields, 0, sizeof(fields));
	psample_x86_get_opcode(&cur, &fields);
	psample_x86_get_operands(&cur, &fields);
	step->size = (uint8_t)(cur.failed ? 1 : cur.at - at);
	pc += step->size;
	op = fields.opcode;
	group = op == 0xff ? fields.reg : 0;
	if ((op | 8) == 0x5d && !(fields.rex & PSAMPLE_X86_REX_B))
		reg = bp;
	if (cur.failed) {
		step->flow = PSAMPLE_TRAP;
	} else if (op >> 3 == 0x50 >> 3 || (op | 2) == 0x6a || op == 0x9c ||
		   group == 6) { /* push */
		psample_step_move(step, 1, reg, sp, (uint32_t)-8);
		psample_step_write_back(step, 1);
	} else if (op >> 3 == 0x58 >> 3 || op == 0x8f || op == 0x9d) { /* pop */
		psample_step_move(step, 0, reg, sp, 8);
		psample_step_write_back(step, 0);
	} else if (op == 0xc9) { /* leave */
		psample_step_add(step, sp, bp, 8);
		psample_step_move(step, 0, bp, sp, (uint32_t)-8);
	} else if (op == 0xe8 || group == 2) {
		step->flow = PSAMPLE_CALL;
	} else if (op >> 4 == 0x7 || op >> 4 == 0x18 || op >> 2 == 0xe0 >> 2) {
		psample_step_jump(step, PSAMPLE_SOMETIMES,
				  pc + fields.immediate);
	} else if ((op | 2) == 0xeb) {
		psample_step_jump(step, PSAMPLE_ALWAYS, pc + fields.immediate);
	} else if ((op | 1) == 0xc3 ||
		   (group == 4 && fields.rm == PSAMPLE_X86_RIP)) {
		step->flow = PSAMPLE_LEAVE; /* ret, or through the GOT */
	} else if (group == 4) {
		step->flow = PSAMPLE_INDIRECT;
	} else if (fields.rex & PSAMPLE_X86_REX_W &&
		   ((op < 0x38 && (op & 5) == 1) || (op | 2) == 0x83 ||
		    (op | 2) == 0x8b || op == 0x8d)) {
		psample_x86_arithmetic(&fields, step);
	}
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

static unsigned psample_x86_flow_before(struct psample_elf *elf,
					uint64_t address, uint32_t *callee)
{
	struct psample_cursor cur = psample_elf_at(elf, address - 1);
	unsigned size = (unsigned)PSAMPLE_MIN(cur.at + 1, 7u), i;
	uint8_t bytes[8] = { 0 };

	cur.at -= size - 1;
	psample_get_bytes(&cur, bytes + 7 - size, size);
	if (bytes[2] == 0xe8) {
		cur.at -= 4;
		*callee = (uint32_t)(address + psample_get(&cur, 4));
		return PSAMPLE_CALL;
	}
	for (i = 2; i <= 7; i++)
		if (psample_x86_indirect_call(bytes + 7 - i) == i)
			return PSAMPLE_CALL;
	return bytes[6] == 0x90 ? PSAMPLE_PADDING : PSAMPLE_NEXT;
}

static uint64_t psample_x86_plt_slot(struct psample_elf *elf,
				     struct psample_cursor *code, uint64_t pc)
{
	uint64_t slot, opcode, mode;
	size_t start = code->at;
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

static unsigned psample_x86_offset_of(unsigned reg, unsigned word,
				      int big_endian)
{
	static const uint8_t narrow[] = { 11, 10, 9, 8, 7, 6, 5, 4, 14 };
	static const uint8_t wide[] = { 13, 12, 14, 11, 9, 8, 10, 15, 0,
					1,  2,	3,  4,	5, 6, 7,  16 };

	(void)big_endian;
	return (word == 8 ? wide : narrow)[reg] * word;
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
		.call = { 0, -ENOSYS, -ENOSYS }, /* as in every call */
		.scratch = 0,
		.sampled = 0x1ff,
		.perf_numbers = perf_numbers,
		.signals = { trampolines, psample_x86_offset_of, NULL },
		.decoding = { 1, NULL, NULL, NULL, NULL, NULL },
		.methods = { psample_x86_plt_slot, NULL,
			     PSAMPLE_IF(UNWIND, psample_x86_flow_before) }
	};

	return &arch;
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
		{ PSAMPLE_THREAD_EXIT, 7, "\xb8\x3c\0\0\0\x0f\x05" },
		{ 0, 0, "" }
	};
	__extension__ static const struct psample_arch arch = {
		.machine = PSAMPLE_X86_64,
		.traits = PSAMPLE_CALL_PUSHES | PSAMPLE_RECORD_AT_FP,
		.word = 8,
		.sp = PSAMPLE_X86_DWARF_SP,
		.pc = 16,
		.roles = { 16, PSAMPLE_X86_DWARF_BP, 3 },
		.call = { 0, -ENOSYS, -ENOSYS }, /* as in every call */
		.scratch = 0,
		.sampled = 0xff01ff,
		.perf_numbers = perf_numbers,
		.signals = { trampolines, psample_x86_offset_of, NULL },
		.decoding = { 1, PSAMPLE_IF(DECODE, psample_x86_step), NULL,
			      NULL, NULL, NULL },
		.methods = { psample_x86_plt_slot, NULL,
			     PSAMPLE_IF(UNWIND, psample_x86_flow_before) }
	};

	return &arch;
}

/* ---- src/lib/unwind/walk.h ---- */
/* The walk of a user stack, from registers and a copy of its top. */

/* Where a run-time address lies. */
struct psample_place {
	struct psample_module *module; /* NULL if unmapped */
	struct psample_elf *elf;       /* NULL if there is none to be read */
	const char *path; /* also "[vdso]", "[sigpage]", "[anon]" */
	uint64_t pc;	  /* at run time */
	uint64_t address; /* in the module */
};

/* A task's executable mappings, and its memory. */
struct psample_locator {
	/* Fills in all of @place, and returns whether @pc is in one. */
	int (*locate)(void *context, uint64_t pc, struct psample_place *place);
	/* Reads PSAMPLE_WINDOW_SIZE bytes, if it can. May be NULL. */
	int (*peek)(void *context, psample_word address, void *bytes);
	void *context;
};

enum {
	PSAMPLE_MAX_REGS = 33,
	PSAMPLE_MAX_DEPTH = 1024,
	PSAMPLE_WINDOW_SIZE = 1024
};

/* A thread at one instant. */
struct psample_snapshot {
	uint16_t machine; /* an enum psample_machine: the task's own */
	uint8_t word, big_endian;
	uint64_t known;	      /* a bit for each of .regs */
	const uint8_t *stack; /* from the stack pointer up */
	uint32_t stack_size;
	int cut; /* the copy took all its room, so the stack may go on */
	uint64_t regs[PSAMPLE_MAX_REGS]; /* numbered as perf events do */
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

/* The start of the function around @address, with no symbols; or 0. */
static psample_word psample_function_start(struct psample_unwinder *unwinder,
					   struct psample_elf *elf,
					   psample_word address);

/* ---- src/lib/unwind/snapshot.c ---- */
/* From what the kernel tells of a thread to a snapshot. */

enum {
	PSAMPLE_SAMPLE_REGS_ABI_32 = 1
};

/* The sample_regs_user for a kernel that uname() calls @machine. */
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
	const struct psample_arch *arch = NULL;
	unsigned reg;

	snapshot->word = abi == PSAMPLE_SAMPLE_REGS_ABI_32 ? 4 : 8;
	if (snapshot->word == sizeof(long))
		arch = psample_arch_of(PSAMPLE_NATIVE);
	else if (PSAMPLE_COMPAT != PSAMPLE_NATIVE)
		arch = psample_arch_of(PSAMPLE_COMPAT);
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

/* Makes @sp and @pc its only registers. Returns whether .machine is carried. */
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

/* 0 for a machine that this build does not carry. */
static uint64_t psample_snapshot_pc(const struct psample_snapshot *snapshot)
{
	return psample_snapshot_pointer(snapshot, 1);
}

/* 0 for a machine that this build does not carry. */
static uint64_t psample_snapshot_sp(const struct psample_snapshot *snapshot)
{
	return psample_snapshot_pointer(snapshot, 0);
}

/*
 * For a thread in the kernel: whether exec or exit has discarded its stack. On
 * x86, whose samples do not tell one system call from another, a stack that was
 * swapped out during a call passes for that too.
 */
static int psample_stack_is_gone(const struct psample_snapshot *snapshot)
{
	const struct psample_arch *arch = psample_arch_of(snapshot->machine);
	int32_t call = arch ? (int32_t)snapshot->regs[arch->call.reg] : 0;

	return call && !snapshot->stack_size &&
	       (call == arch->call.execve || call == arch->call.exit_group);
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
	PSAMPLE_MAX_VISITS = 4096,     /* instructions in one search */
	PSAMPLE_VISITS_PER_LOOK = 256, /* at the clock */
	PSAMPLE_MAX_FORKS = 64,	       /* paths that wait their turn */
	PSAMPLE_LITERAL_REACH = 1024,  /* from a load to its literal */
	PSAMPLE_MAX_SLOTS = 6,
	PSAMPLE_LOADED_SP = PSAMPLE_NR_TRACKED, /* in place of a register */
	PSAMPLE_MAX_TRAIL = 32,
	PSAMPLE_NR_KNOWN = 256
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
	uint8_t after_call; /* which may never return, so literals may follow */
	uint8_t stored; /* a bit for each role whose first value was saved */
	struct psample_saved loaded_sp; /* the word that PSAMPLE_LOADED_SP is */
	struct psample_saved highest_call; /* sp there, if calls push */
	struct psample_slot slots[PSAMPLE_MAX_SLOTS];
	struct psample_saved regs[PSAMPLE_NR_TRACKED];
};

enum psample_path_event {
	PSAMPLE_EXHAUSTED, /* there are no more paths, or no more time */
	PSAMPLE_AT_GOAL,
	PSAMPLE_AT_KNOWN, /* code whose known rule holds at the start too */
	PSAMPLE_AT_CALL,  /* which is yet to be made */
	PSAMPLE_AT_ALLOCATION, /* of stack; likewise */
	PSAMPLE_AT_SWITCH,     /* known to be one */
	PSAMPLE_AT_JUMP	       /* to .destination, which ends the path */
};

/* Some instructions within 64 bytes of code: a bit for each halfword. */
struct psample_stretch {
	uint32_t at, mask;
};

struct psample_known {
	struct psample_stretch stretch;
	uint32_t file;
	struct psample_rule rule;
};

struct psample_paths {
	struct psample_segment code;
	const struct psample_arch *arch;
	uint32_t goal, dirty; /* a bit for each 32nd of .seen */
	uint32_t visits;      /* left to this search */
	uint32_t fuel;	      /* visits left to the later searches of a query */
	uint64_t deadline;    /* the CPU time at which to pause, or 0 */
	unsigned nr_forks, trail_length, unlooked;
	uint8_t paused;	 /* it seemed exhausted, but can go on */
	uint8_t watch;	 /* for .known code, and keep a .trail */
	uint8_t wary;	 /* of literals after calls */
	uint8_t alive;	 /* .path goes on */
	uint8_t dropped; /* some path was not followed, for want of room */
	uint8_t dynamic; /* sp moved by an amount that is not constant */
	enum psample_path_event event;
	struct psample_saved destination;
	struct psample_step step;
	struct psample_path path, forks[PSAMPLE_MAX_FORKS];
	uint8_t seen[4096]; /* a bit for each halfword, modulo 64 KiB */
	struct psample_stretch trail[PSAMPLE_MAX_TRAIL];
	struct psample_known known[PSAMPLE_NR_KNOWN];
};

/* Marks the literals that @step loads, so that no path runs into them. */
static void psample_paths_literals(struct psample_paths *search,
				   const struct psample_step *step);

/* Marks any literals at @pc, as may follow a call that never returns. */
static void psample_paths_avoid_literals(struct psample_paths *search, uint32_t pc);

static inline unsigned psample_sp(const struct psample_paths *search)
{
	return psample_fold(search->arch)->sp;
}

static inline unsigned psample_link(const struct psample_paths *search)
{
	return psample_fold(search->arch)->roles[PSAMPLE_RETURN];
}

/* The frame register of the instruction set at @pc. */
static inline unsigned psample_frame_register(const struct psample_arch *arch,
					      uint32_t pc)
{
	return psample_fold(arch)
		->roles[pc & 1 ? PSAMPLE_FRAME2 : PSAMPLE_FRAME];
}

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

/* Whether .step takes a constant amount of stack. */
static inline int psample_allocates(const struct psample_paths *search)
{
	const struct psample_step *step = &search->step;

	return step->to == psample_sp(search) && step->from == step->to &&
	       (int32_t)step->addend < 0;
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

/* What has been met on the paths from one prologue. */
struct psample_trial {
	enum psample_evidence best;
	struct psample_rule by_sp, by_frame;
	int saves, calls, hidden;
};

/* It holds all that a search needs to go on after a pause. */
struct psample_query {
	struct psample_paths *search;
	struct psample_rule rule;
	uint32_t pc;
	uint32_t after_jump; /* what follows a jump that may be a tail call */
	uint32_t stray;	     /* the nearest allocation that is no prologue */
	int returned;
	int frame_only; /* only whether there is a frame matters */
	int shares;	/* rules with other queries */
	int enters;	/* a prologue follows */
	enum psample_evidence evidence;
	uint32_t prologue, range, tries; /* of the look back */
	struct psample_trial trial;
};

/* Takes @rule, if it can be true and is founded no worse than the last. */
static void psample_propose(struct psample_query *query,
			    const struct psample_rule *rule,
			    enum psample_evidence evidence);

/* ---- src/lib/unwind/decode.h ---- */
/*
 * Unwinding by reading the instructions. Addresses are the module's virtual
 * ones; in a return address, bit 0 marks Thumb or MIPS16e code.
 */

/* Scratch space; all zero at first. */
struct psample_decoder {
	struct psample_query query;
	uint32_t file; /* that it is about */
	/*
	 * Unless it is 0, the search for a rule pauses after this CPU time, and
	 * sets .unfinished. It goes on if the same rule is asked for next.
	 */
	uint64_t deadline;
	int unfinished;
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
	uint32_t built; /* for so many bytes of the table */
	struct {
		uint32_t from, to;
	} stripes[PSAMPLE_NR_STRIPES];
};

/* All zero: empty. */
struct psample_fde_indexes {
	uint32_t clock;
	int unfinished;	   /* a search failed, as it met .deadline */
	uint64_t deadline; /* in CPU time, or 0 */
	struct psample_fde_index of[PSAMPLE_NR_FDE_INDEXES];
};

/* ---- src/lib/unwind/sites.h ---- */
/* A cache of what is known of each address in code, by the best method. */

enum psample_finding {
	PSAMPLE_SITE_RULE,    /* .rule holds */
	PSAMPLE_SITE_UNKNOWN, /* no method knows this code */
	PSAMPLE_SITE_NO_CALL, /* not a return address after all */
	PSAMPLE_SITE_PLANTED  /* nor this, but made to be returned to */
};

struct psample_site {
	psample_word address;
	uint32_t file;
	uint32_t callee;    /* of the call before it, if that is direct */
	uint32_t start;	    /* of its function, once asked for */
	uint8_t in_syscall; /* where the kernel saves only some registers */
	uint8_t is_root;    /* stacks may end here with no sure sign */
	uint8_t returned, finding;
	uint8_t near_entry; /* so if there is no way out, there is no caller */
	struct psample_rule rule;
};

/* What the frame at a place on some stack was last seen to return to. */
struct psample_caller {
	psample_word inner_sp, sp;
	psample_word link;    /* 0 if to nothing */
	uint32_t inner_start; /* of that frame's function */
	int is_last;
};

enum {
	PSAMPLE_EXAMINED_PER_LOOK = 3 * PSAMPLE_PACE, /* at the clock */
	PSAMPLE_PAIRS_PER_CALLER = 4,
	PSAMPLE_CALLERS_PER_PLACE = 4,
	PSAMPLE_KEPT_PER_MISS = 128
};

struct psample_unwinder {
	struct psample_site *sites; /* in pairs, the newer first */
	uint32_t nr_pairs;
	uint32_t nr_examined; /* sites so far, which is what takes time */
	struct psample_fde_indexes *indexes;
	struct psample_caller *callers;
	/*
	 * Keeping callers is dear, so only a walk that missed them asks for
	 * it: in the next whole stack, and in so many more with their sp in the
	 * same page, which may be those of a parent that forks.
	 */
	int wants_callers;
	uint8_t wanted[256];
	struct psample_decoder decoder[1];
};

static inline struct psample_site *
psample_site_pair(const struct psample_unwinder *unwinder, uint32_t file,
		  psample_word address)
{
	uint32_t hash = ((uint32_t)address + (file << 20)) * 0x9e3779b1u >> 16;

	return unwinder->sites + (size_t)(hash & (unwinder->nr_pairs - 1)) * 2;
}

/* As psample_site_at(), but NULL if the site would have to be examined. */
static inline struct psample_site *
psample_cached_site(const struct psample_unwinder *unwinder, uint32_t file,
		    psample_word address, int returned)
{
	struct psample_site *site = psample_site_pair(unwinder, file, address);

	if (site->address != address || site->file != file ||
	    site->returned != returned)
		site++;
	return site->address == address && site->file == file &&
			       site->returned == returned ?
		       site :
		       NULL;
}

/* ---- src/lib/unwind/trampoline.c ---- */
/*
 * The code that signal handlers and threads return to. Tables seldom describe
 * it, so it is known by its instructions: load a system call's number, and
 * call.
 */

enum {
	PSAMPLE_TRAMPOLINE_REACH = 16 /* bytes to either side of an address */
};

/*
 * Whether @address is in a trampoline. If so, the rule of @site is a signal
 * frame's, or that of a thread's outermost frame.
 */
static int psample_trampoline_rule(struct psample_elf *elf, psample_word address,
				   int returned, struct psample_site *site)
{
	struct psample_rule *rule = &site->rule;
	const struct psample_arch *arch = psample_arch_in(elf);
	const struct psample_trampoline *known = arch->signals.trampolines;
	uint32_t from = ((uint32_t)address & ~3u) - PSAMPLE_TRAMPOLINE_REACH;
	char code[2 * PSAMPLE_TRAMPOLINE_REACH + 4];
	const char *here = code + ((uint32_t)address - from);
	struct psample_segment segment;
	uint32_t i, word = 0;

	if (!psample_segment_open(&segment, elf, address))
		return 0;
	for (i = 0; i < sizeof(code); i++, word >>= 8) {
		if (i % 4 == 0)
			word = psample_segment_word(&segment, from + i);
		code[i] = (char)word;
	}
	for (; known->size; known++) {
		int exits = known->context == PSAMPLE_THREAD_EXIT;
		/* During the system call, the pc is already past it. */
		const char *at = here - (returned ? 0 : known->size);
		/* A thread's result may be moved into place first. */
		const char *last = exits ? here + 8 : here;

		while (at <= last &&
		       (*at != *known->code ||
			memcmp(at, known->code, known->size) != 0))
			at++;
		if (at > last || (exits && !returned))
			continue;
		if (known->context == PSAMPLE_PARTIAL_SYSCALL) {
			site->in_syscall = !returned && at != here;
			break;
		}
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
	PSAMPLE_MAX_REMEMBERED = 4
};

struct psample_cfi {
	const struct psample_arch *arch;
	const struct psample_fde *fde;
	psample_word location, target;
	struct psample_rule rule, initial, remembered[PSAMPLE_MAX_REMEMBERED];
	unsigned nr_remembered, nr_restored;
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

/* What an x86 PLT stub has pushed: the linker's "((pc & 15) >= N) << M". */
static uint32_t psample_get_plt_push(const struct psample_cfi *cfi,
				     struct psample_cursor *cur)
{
	/* What follows the opcode for the pc. */
	struct {
		uint8_t zero, fifteen, and_op, n, at_least, m, shift, plus;
	} ops;

	psample_get_bytes(cur, &ops, sizeof(ops));
	cur->failed |= ops.zero || ops.fifteen != PSAMPLE_DW_LITERAL + 15 ||
		       ops.and_op != PSAMPLE_DW_AND ||
		       ops.at_least != PSAMPLE_DW_AT_LEAST ||
		       ops.shift != PSAMPLE_DW_SHIFT_LEFT ||
		       ops.plus != PSAMPLE_DW_PLUS;
	return (uint32_t)(cfi->target % 16 + PSAMPLE_DW_LITERAL >= ops.n)
	       << (ops.m & 3);
}

/*
 * Reduces an expression to the .base, .offset, .flags and .addend of @result,
 * so that it can be cached like any rule. Those in real code are a register
 * plus a constant, a load from there and another constant (realigned stacks),
 * or a PLT's. Any other gives PSAMPLE_BAD_REGISTER.
 */
static void psample_reduce_expression(const struct psample_cfi *cfi,
				      struct psample_cursor *outer,
				      struct psample_rule *result)
{
	uint32_t size = psample_get_operand(outer), offset, addend = 0;
	struct psample_cursor cur = *outer;
	unsigned base;

	psample_skip(outer, size);
	cur.end = outer->at;
	base = (unsigned)psample_get(&cur, 1) - PSAMPLE_DW_REGISTER;
	offset = (uint32_t)psample_get_sleb(&cur);
	result->flags = 0;
	while (psample_more(&cur)) {
		unsigned op = (unsigned)psample_get(&cur, 1);

		if (op == PSAMPLE_DW_DEREF && !result->flags)
			result->flags = PSAMPLE_RULE_INDIRECT;
		else if (op == PSAMPLE_DW_PLUS_CONSTANT && result->flags)
			addend += psample_get_operand(&cur);
		else if (psample_has(cfi->arch, PSAMPLE_CALL_PUSHES) &&
			 op - PSAMPLE_DW_REGISTER == cfi->arch->pc &&
			 !result->flags)
			offset += psample_get_plt_push(cfi, &cur);
		else
			cur.failed = 1;
	}
	if (cur.failed || base > 31 || addend > INT16_MAX)
		base = PSAMPLE_BAD_REGISTER;
	result->base = (uint8_t)base;
	result->offset = (int32_t)offset;
	result->addend = (int16_t)addend;
}

/* Runs an instruction about one register; fails @cur if @op is not one. */
static void psample_cfi_save(struct psample_cfi *cfi,
			     struct psample_cursor *cur, unsigned op,
			     uint8_t column)
{
	struct psample_saved saved = { 0, PSAMPLE_LOST, column, 0 };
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
		cfi->nr_restored++;
		break;
	default:
		cur->failed = 1;
	}
	/* A saved sp means a switch of stacks, unless in ARM's APCS frames. */
	if (column == cfi->arch->sp && saved.where != PSAMPLE_LOST &&
	    op != PSAMPLE_CFA_SAME_VALUE &&
	    !psample_has(cfi->arch, PSAMPLE_FRAMES_SAVE_SP))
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

/*
 * Runs @fde up to @address. Returns whether a rule can express the result; if
 * @wary, also whether @fde describes an epilogue, and so every instruction.
 */
static int psample_cfi_rule(const struct psample_arch *arch, struct psample_fde *fde,
			    psample_word address, int wary, struct psample_rule *rule)
{
	struct psample_cfi cfi;
	struct psample_saved *link = &cfi.rule.saved[PSAMPLE_RETURN];

	cfi.arch = arch;
	cfi.fde = fde;
	cfi.location = fde->start;
	cfi.target = address;
	cfi.nr_remembered = cfi.nr_restored = 0;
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
	/* MIPS16e's stubs put the CFA below sp, to tell their frames apart. */
	if (rule->base == arch->sp && !rule->flags && rule->offset < 0)
		rule->offset = 0;
	while (wary && !cfi.nr_restored && psample_more(&fde->own))
		psample_cfi_step(&cfi, &fde->own);
	return rule->base != PSAMPLE_BAD_REGISTER && (!wary || cfi.nr_restored);
}

/* ---- src/lib/unwind/path_values.c ---- */
/* What instructions do to the symbolic registers and stack of a path. */

/* In the .reg of an unknown value: it is the link that a call left behind. */
enum {
	PSAMPLE_STALE_LINK = 255
};

static void psample_path_forget(struct psample_path *path, uint32_t regs)
{
	while (regs) {
		unsigned reg = 31 - (unsigned)__builtin_clz(regs);

		path->regs[reg].where = path->regs[reg].reg = PSAMPLE_LOST;
		regs ^= 1u << reg;
	}
}

/* Forgets what a call may change. */
static void psample_paths_call(struct psample_paths *search)
{
	const struct psample_arch *arch = psample_fold(search->arch);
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

static void psample_offset_by(struct psample_saved *value, uint32_t addend)
{
	if (value->where == PSAMPLE_IN_REGISTER)
		value->offset = (int32_t)((uint32_t)value->offset + addend);
	else if (addend)
		value->where = value->reg = PSAMPLE_LOST;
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
	if (place.where != PSAMPLE_IN_REGISTER ||
	    place.reg != psample_sp(search))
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

static void psample_paths_move(struct psample_paths *search)
{
	const struct psample_step *step = &search->step;
	struct psample_saved *regs = search->path.regs;
	struct psample_saved place = regs[step->base], loaded;
	unsigned i;

	if (step->base == PSAMPLE_ZERO)
		psample_paths_literals(search, step);
	psample_offset_by(&place, step->offset);
	for (i = 0; i < step->count; i++) {
		if (step->stores) {
			psample_paths_store(search, step->regs[i], place);
		} else if (step->regs[i] < PSAMPLE_ZERO) {
			loaded = psample_paths_load(search, place);
			regs[step->regs[i]] = loaded;
		}
		psample_offset_by(&place, search->arch->word);
	}
}

static void psample_path_sum(struct psample_path *path,
			     const struct psample_step *step)
{
	const struct psample_saved *from = &path->regs[step->from];
	const struct psample_saved *other = &path->regs[step->other];
	struct psample_saved *to = &path->regs[step->to];
	uint32_t addend;

	if (!step->subtracts && psample_is_constant(from)) {
		from = other;
		other = &path->regs[step->from];
	}
	if (!psample_is_constant(other)) {
		to->where = to->reg = PSAMPLE_LOST;
		return;
	}
	addend = step->subtracts ? -(uint32_t)other->offset :
				   (uint32_t)other->offset;
	*to = *from;
	psample_offset_by(to, step->addend + addend);
}

/* Brings about the effects of .step on .path. */
static void psample_paths_apply(struct psample_paths *search)
{
	const struct psample_step *step = &search->step;
	struct psample_path *path = &search->path;
	struct psample_saved *sp = &path->regs[psample_sp(search)];

	if (step->to < PSAMPLE_ZERO)
		psample_path_sum(path, step);
	if (step->count)
		psample_paths_move(search);
	if (step->clobbers)
		psample_path_forget(path, step->clobbers);
	/* Assembly that aligns its stack keeps the old sp on it. */
	if (sp->where == PSAMPLE_AT_REGISTER && sp->reg == psample_sp(search) &&
	    !path->loaded_sp.where && search->wary) {
		path->loaded_sp = *sp;
		sp->where = PSAMPLE_IN_REGISTER;
		sp->reg = PSAMPLE_LOADED_SP;
		sp->offset = 0;
	}
	if (sp->where != PSAMPLE_IN_REGISTER)
		search->dynamic = 1;
	else if (step->to == psample_sp(search))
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

static uint32_t psample_stretch_of(uint32_t pc)
{
	return pc & ~62u;
}

static struct psample_known *psample_known_slot(struct psample_paths *search,
						uint32_t pc)
{
	return &search->known[(pc / 64 + search->code.elf->file.id * 97) %
			      PSAMPLE_NR_KNOWN];
}

/* The rule that was learnt for @pc, or NULL. */
static const struct psample_rule *psample_known_rule(struct psample_paths *search,
						     uint32_t pc)
{
	const struct psample_known *known = psample_known_slot(search, pc);

	return known->stretch.at == psample_stretch_of(pc) &&
			       known->stretch.mask >> (pc / 2 % 32) & 1 &&
			       known->file == search->code.elf->file.id ?
		       &known->rule :
		       NULL;
}

/* Marks @at as seen, and returns whether it was before. */
static int psample_paths_mark(struct psample_paths *search, uint32_t at)
{
	uint8_t *byte = &search->seen[at / 16 % sizeof(search->seen)];
	unsigned bit = 1u << (at / 2 % 8), before = *byte & bit;

	*byte |= (uint8_t)bit;
	search->dirty |= 1u << (at / 2048 % 32);
	return before != 0;
}

static void psample_paths_unmark_all(struct psample_paths *search)
{
	size_t part = sizeof(search->seen) / 32;

	search->paused = 0;
	for (; search->dirty; search->dirty &= search->dirty - 1)
		memset(search->seen +
			       part * (size_t)__builtin_ctz(search->dirty),
		       0, part);
}

/* Starts at @pc; .code and .arch must be set. A @goal of 0 is none. */
static void psample_paths_begin(struct psample_paths *search, uint32_t pc,
				uint32_t goal)
{
	struct psample_path *path = &search->path;

	psample_paths_unmark_all(search);
	psample_path_reset(path, search->arch);
	path->pc = pc;
	path->holds = PSAMPLE_ALWAYS;
	search->goal = goal;
	search->fuel += search->visits;
	search->visits =
		PSAMPLE_MIN(search->fuel, (uint32_t)PSAMPLE_MAX_VISITS);
	search->fuel -= search->visits;
	search->nr_forks = search->watch = search->wary = 0;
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
	if (best != &search->forks[--search->nr_forks])
		*best = search->forks[search->nr_forks];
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
	    (step->flow < PSAMPLE_CALL && step->to != psample_sp(search)))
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
	/* Marks are a halfword apart, and x86's instructions only a byte. */
	int shift = psample_has(search->arch, PSAMPLE_CALL_PUSHES);

	if (path->after_call)
		psample_paths_avoid_literals(search, path->pc);
	path->after_call = 0;
	psample_step_at(&search->code, path->pc, step);
	/* A conditional epilogue is passed twice: done, and skipped. */
	if (psample_paths_mark(search, path->pc << shift) &&
	    !psample_path_decides(path, step)) {
		search->alive = 0;
		return PSAMPLE_EXHAUSTED;
	}
	path->pc += step->size;
	if ((path->it | step->it || step->condition != PSAMPLE_ALWAYS ||
	     path->holds != PSAMPLE_ALWAYS) &&
	    !psample_paths_performs(search, path->pc))
		return PSAMPLE_EXHAUSTED;
	if (psample_allocates(search))
		return PSAMPLE_AT_ALLOCATION;
	psample_paths_apply(search);
	if (step->flow < PSAMPLE_CALL)
		return PSAMPLE_EXHAUSTED;
	search->destination = path->regs[step->via];
	if (psample_is_delayed(step)) {
		jump = *step;
		psample_step_at(&search->code, path->pc, step);
		path->pc += step->size;
		if (jump.flow == PSAMPLE_JUMP && psample_allocates(search)) {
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

/*
 * While a path has not touched its frame, it shares the rule of where it began.
 * Returns whether that is known here; if not, notes the place for later.
 */
static int psample_paths_watch(struct psample_paths *search)
{
	const struct psample_path *path = &search->path;
	struct psample_stretch *last = search->trail + search->trail_length;
	unsigned sp = psample_sp(search);
	const struct psample_saved *frame =
		&path->regs[psample_frame_register(search->arch, path->pc)];

	if (path->stored || path->after_call ||
	    !psample_is_initial(&path->regs[sp], sp))
		return 0;
	/* Once there is a frame pointer, alloca() may move sp. */
	if (frame->reg == sp && frame->where == PSAMPLE_IN_REGISTER)
		return 0;
	if (psample_known_rule(search, path->pc))
		return 1;
	/* Past a call, it may have run into other code. */
	if (path->calls || path->it || path->holds != PSAMPLE_ALWAYS)
		return 0;
	if (search->trail_length &&
	    last[-1].at == psample_stretch_of(path->pc)) {
		last--;
	} else if (search->trail_length < PSAMPLE_MAX_TRAIL) {
		search->trail_length++;
		last->at = psample_stretch_of(path->pc);
		last->mask = 0;
	} else {
		return 0;
	}
	last->mask |= 1u << (path->pc / 2 % 32);
	return 0;
}

/* Gives the @rule of where a search began to all of its .trail. */
static void psample_paths_learn(struct psample_paths *search,
				const struct psample_rule *rule)
{
	uint32_t file = search->code.elf->file.id;

	while (search->trail_length) {
		const struct psample_stretch *stretch =
			&search->trail[--search->trail_length];
		struct psample_known *known =
			psample_known_slot(search, stretch->at);

		if (known->file != file || known->stretch.at != stretch->at ||
		    memcmp(&known->rule, rule, sizeof(*rule)))
			known->stretch.mask = 0;
		known->file = file;
		known->stretch.at = stretch->at;
		known->stretch.mask |= stretch->mask;
		known->rule = *rule;
	}
}

static int psample_paths_are_late(const struct psample_paths *search)
{
	return search->deadline &&
	       psample_now(PSAMPLE_THREAD_TIME) >= search->deadline;
}

static int psample_paths_pause(struct psample_paths *search)
{
	if (search->event || ++search->unlooked < PSAMPLE_VISITS_PER_LOOK)
		return 0;
	search->unlooked = 0;
	return search->paused = (uint8_t)psample_paths_are_late(search);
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
		path->after_call = search->wary;
		psample_paths_fork(search, path->pc, PSAMPLE_ALWAYS);
		search->alive = 0;
	}
	search->event = PSAMPLE_EXHAUSTED;
	search->paused = 0;
	while (!search->event &&
	       (search->alive || psample_paths_resume(search))) {
		if (search->goal && path->pc == search->goal) {
			search->goal = 0;
			search->event = PSAMPLE_AT_GOAL;
		} else if (!search->visits) {
			search->dropped = 1;
			break;
		} else if (search->watch && psample_paths_watch(search)) {
			search->event = PSAMPLE_AT_KNOWN;
		} else {
			search->visits--;
			search->event = psample_paths_step(search);
			if (psample_paths_pause(search))
				break;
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

/* Marks the literals just @after @pc that are loaded just @before it. */
static void psample_paths_pools(struct psample_paths *search, uint32_t pc,
				uint32_t before, uint32_t after)
{
	const struct psample_sieve *sieves = search->arch->decoding.literals;
	uint32_t stride = psample_stride(&search->code, pc), back = 0;
	struct psample_step step;

	if (!sieves || !sieves[pc & 1].mask)
		return;
	while ((back = psample_sift(&search->code, &sieves[pc & 1], pc,
				    back + stride, before)) <= before) {
		psample_step_at(&search->code, pc - back, &step);
		if (step.offset - (pc & ~1u) < after &&
		    !psample_splits(&search->code, pc - back))
			psample_paths_literals(search, &step);
	}
}

static void psample_paths_avoid_literals(struct psample_paths *search, uint32_t pc)
{
	uint32_t at = (pc + 2) & ~3u, i, word;
	struct psample_step step;

	if (!search->arch->decoding.literals)
		return;
	/* A pool is aligned, by padding, and most of its words are small. */
	for (i = 0; i < 5; i++) {
		word = psample_segment_word(&search->code, at + 4 * i);
		if (psample_may_be_literal(word) &&
		    !(i &&
		      psample_splits(&search->code, at + 4 * i + 2 + (pc & 1))))
			break;
	}
	if (i == 5)
		return;
	if (pc & 2) {
		psample_step_at(&search->code, pc, &step);
		if (step.flow != PSAMPLE_PADDING && step.flow != PSAMPLE_TRAP)
			return;
	}
	psample_paths_pools(search, pc, PSAMPLE_LITERAL_REACH, 64);
}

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
	const struct psample_arch *arch = psample_fold(query->search->arch);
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
	if (sp->reg == PSAMPLE_LOADED_SP && sp->offset == (int16_t)sp->offset) {
		rule.flags = PSAMPLE_RULE_INDIRECT;
		rule.base = arch->sp;
		rule.offset = path->loaded_sp.offset;
		rule.addend = (int16_t)sp->offset;
	}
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
	unsigned reg = psample_link(search);
	const struct psample_saved *sp = &search->path.regs[psample_sp(search)];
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
	/* MIPS16e's floating-point stubs keep the link in another register. */
	else if (query->returned && !search->path.calls &&
		 psample_is_initial(to, search->step.via) &&
		 psample_is_initial(sp, psample_sp(search)))
		psample_propose_return(query, to, PSAMPLE_NEARBY_CALL);
}

/* Works out whose frame is about to grow. */
static void psample_consider_allocation(struct psample_query *query)
{
	struct psample_paths *search = query->search;
	unsigned reg = psample_link(search);
	const struct psample_saved *sp = &search->path.regs[psample_sp(search)];
	const struct psample_saved *link = &search->path.regs[reg];

	/* One frame was given up before another is made: a tail call. */
	if (psample_was_popped(link, sp) ||
	    (psample_is_initial(link, reg) && sp->reg == psample_sp(search) &&
	     sp->offset > 0))
		psample_propose_return(query, link, PSAMPLE_RETURNS);
	else if (query->returned || search->path.calls)
		search->alive = 0; /* the call did not return */
	else if (sp->where == PSAMPLE_IN_REGISTER)
		query->enters = 1;
}

static void psample_begin_ahead(const struct psample_query *query)
{
	struct psample_paths *search = query->search;

	psample_paths_begin(search, query->pc, 0);
	search->wary = 1;
	search->watch = (uint8_t)query->shares;
	if (query->returned)
		psample_paths_call(search);
	/* Only a sampled address is sure to be an instruction. */
	if (query->returned || query->frame_only)
		psample_paths_avoid_literals(
			search, query->pc & (query->frame_only ? ~2u : ~0u));
}

/* Seeks the rule from where the code returns to. It goes on after a pause. */
static void psample_look_ahead(struct psample_query *query)
{
	struct psample_paths *search = query->search;
	const struct psample_arch *arch = psample_fold(search->arch);
	const struct psample_saved *slot;
	enum psample_path_event event;
	struct psample_rule rule;

	if (!search->paused)
		psample_begin_ahead(query);
	while (query->evidence < PSAMPLE_RETURNS &&
	       (event = psample_paths_next(search))) {
		slot = psample_saved_at(&search->path,
					arch->roles[PSAMPLE_RETURN]);

		if (event == PSAMPLE_AT_KNOWN) {
			psample_propose(query,
					psample_known_rule(search,
							   search->path.pc),
					PSAMPLE_RETURNS);
			search->alive = 0;
		}
		if (event == PSAMPLE_AT_JUMP) {
			psample_consider_jump(query);
			query->after_jump = search->path.pc;
		}
		if (event == PSAMPLE_AT_ALLOCATION)
			psample_consider_allocation(query);
		/* The link went into a new frame, even if none returns. */
		if (slot && slot->reg == arch->sp && slot->offset < 0) {
			psample_leaf_rule(arch, &rule);
			psample_propose(query, &rule,
					query->frame_only ? PSAMPLE_RETURNS :
							    PSAMPLE_NEW_FRAME);
		}
		/* A call needs a frame: one made on the way, or else before. */
		if (event == PSAMPLE_AT_CALL && query->frame_only) {
			if (query->evidence != PSAMPLE_RETURNS)
				query->rule.base = PSAMPLE_UNTRACKED;
			query->evidence = PSAMPLE_RETURNS;
			return;
		}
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
static void psample_frame_rule(const struct psample_paths *search, unsigned base,
			       struct psample_rule *rule)
{
	const struct psample_path *path = &search->path;
	const struct psample_saved *value = &path->regs[base], *slot;
	unsigned role, reg;

	psample_leaf_rule(search->arch, rule);
	rule->base = (uint8_t)base;
	rule->offset = (int32_t)(0 - (uint32_t)value->offset);
	if (value->where != PSAMPLE_IN_REGISTER ||
	    value->reg != psample_sp(search))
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

	return value->reg == psample_sp(search) && slot &&
	       (search->dynamic || slot->offset != value->offset);
}

/* What an event on the way from a prologue says of the goal. */
static enum psample_evidence psample_weigh(struct psample_query *query,
					   unsigned frame)
{
	struct psample_paths *search = query->search;
	const struct psample_arch *arch = psample_fold(search->arch);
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
		    psample_is_delayed(before) :
		    !(pc & 1) && before->other == psample_sp(search))
		pc -= 4;
	psample_paths_begin(search, pc, goal);
	psample_paths_avoid_literals(search, pc & ~2u);
}

/* Follows the code from the prologue to the instruction in question. */
static void psample_try_prologue(struct psample_query *query)
{
	struct psample_paths *search = query->search;
	unsigned frame = psample_frame_register(search->arch, query->prologue);
	struct psample_trial *trial = &query->trial;
	enum psample_evidence evidence;

	while (psample_paths_next(search)) {
		trial->saves |= search->path.stored & 1 << PSAMPLE_RETURN;
		trial->calls |= search->event == PSAMPLE_AT_CALL;
		evidence = psample_weigh(query, frame);
		trial->hidden |= evidence == PSAMPLE_NEARBY_SWITCH ||
				 evidence == PSAMPLE_NEARBY_GOTO ||
				 (search->event == PSAMPLE_AT_ALLOCATION &&
				  search->path.calls);
		if (evidence <= trial->best)
			continue;
		trial->best = evidence;
		psample_frame_rule(search, psample_sp(search), &trial->by_sp);
		psample_frame_rule(search, frame, &trial->by_frame);
		/* Or else go on, to see whether any path calls alloca(). */
		if (evidence == PSAMPLE_PATH && trial->saves &&
		    trial->by_frame.base == PSAMPLE_UNTRACKED)
			break;
	}
}

/* Proposes what the trial found. Returns whether the link is saved. */
static int psample_judge_prologue(struct psample_query *query)
{
	struct psample_paths *search = query->search;
	const struct psample_trial *trial = &query->trial;
	const struct psample_rule *rule = &trial->by_sp;

	/* Calls without a saved link: this is not where the frame began. */
	if (trial->calls && !trial->saves) {
		if (!query->stray)
			query->stray = query->prologue;
		return 0;
	}
	if (!trial->best ||
	    (trial->best == PSAMPLE_NEARBY_CALL && !search->dropped))
		return trial->saves;
	/* Nor did it begin here, if another function has begun since. */
	if (trial->best < PSAMPLE_PATH && query->stray &&
	    !psample_paths_mark(search, query->stray))
		return trial->saves;
	if (trial->by_frame.base != PSAMPLE_UNTRACKED &&
	    (search->dynamic ||
	     ((trial->hidden || search->dropped) &&
	      psample_is_frame_pointer(&trial->by_frame, rule))))
		rule = &trial->by_frame;
	psample_propose(query, rule, trial->best);
	return trial->saves;
}

/* The nearest instruction before @pc that takes stack, within @range; or 0. */
static uint32_t psample_last_allocation(struct psample_paths *search, uint32_t pc,
					uint32_t range)
{
	uint32_t stride = psample_stride(&search->code, pc), back, taken = 0;
	struct psample_step *step = &search->step;
	unsigned amount = PSAMPLE_UNTRACKED;
	int mode = pc & 1 && psample_has(search->arch, PSAMPLE_HAS_MODE_BIT);

	range = PSAMPLE_MIN(range, pc - search->code.start);
	for (back = 0; back <= range; back += stride) {
		if (amount == PSAMPLE_UNTRACKED || back - taken > 8)
			back = psample_sift(&search->code,
					    &search->arch->decoding.stack[mode],
					    pc, back, range);
		if (back > range)
			break;
		psample_step_at(&search->code, pc - back, step);
		/* A large amount is first put in a register. */
		if (step->to == psample_sp(search) && step->subtracts) {
			amount = step->other;
			taken = back;
		}
		if (!back)
			continue;
		if (!psample_allocates(search) &&
		    !(amount < PSAMPLE_ZERO && step->to == amount &&
		      step->from == PSAMPLE_ZERO && back - taken <= 8))
			continue;
		if (!psample_splits(&search->code, pc - back))
			return pc - back;
	}
	return 0;
}

/* Begins the trial of the next prologue back. Returns whether there is one. */
static int psample_next_prologue(struct psample_query *query)
{
	struct psample_paths *search = query->search;
	uint32_t pc = query->prologue;

	if (!query->tries) {
		pc = query->pc;
		query->range = PSAMPLE_MAX_FUNCTION_SIZE;
	}
	if (query->tries++ == PSAMPLE_MAX_PROLOGUES ||
	    !(search->fuel + search->visits))
		return 0;
	query->prologue = psample_last_allocation(search, pc, query->range);
	if (!query->prologue)
		return 0;
	query->range -= pc - query->prologue;
	memset(&query->trial, 0, sizeof(query->trial));
	psample_begin_prologue(search, query->prologue, query->pc);
	return 1;
}

/* Seeks the rule from the function's prologue. It goes on after a pause. */
static void psample_look_back(struct psample_query *query)
{
	while (query->search->paused || psample_next_prologue(query)) {
		psample_try_prologue(query);
		if (query->search->paused)
			break;
		if (psample_judge_prologue(query))
			query->range = PSAMPLE_MIN(
				query->range, (uint32_t)PSAMPLE_PROLOGUE_LEAD);
	}
}

/* ---- src/lib/unwind/pushes.c ---- */
/*
 * Where calls push the return address, it is enough to follow sp: forward to a
 * return, or else from a prologue to the instruction in question.
 */

enum {
	PSAMPLE_MAX_PUSHES = 64,
	PSAMPLE_PUSHES_REACH = 4096, /* bytes, back from the instruction */
	PSAMPLE_PROLOGUE_SIZE = 64
};

/* Whether no call on the path so far was made with sp as high as it is now. */
static int psample_is_above_calls(const struct psample_paths *search)
{
	const struct psample_saved *sp = &search->path.regs[psample_sp(search)];
	const struct psample_saved *call = &search->path.highest_call;

	return sp->where != PSAMPLE_IN_REGISTER ||
	       call->where != PSAMPLE_IN_REGISTER || sp->reg != call->reg ||
	       sp->offset > call->offset;
}

static enum psample_path_event
psample_next_noting_calls(struct psample_paths *search)
{
	struct psample_path *path = &search->path;

	if (psample_paths_next(search) == PSAMPLE_AT_CALL &&
	    psample_is_above_calls(search))
		path->highest_call = path->regs[psample_sp(search)];
	return search->event;
}

static int psample_has_returned(const struct psample_paths *search)
{
	const struct psample_saved *sp = &search->path.regs[psample_sp(search)];

	if (search->event != PSAMPLE_AT_JUMP ||
	    sp->where != PSAMPLE_IN_REGISTER ||
	    (sp->reg == psample_sp(search) && sp->offset < 0))
		return 0;
	/* After an epilogue, a computed jump is no switch but a tail call. */
	return search->step.flow == PSAMPLE_LEAVE || sp->offset > 0;
}

/* Returns whether @rule is certain. If it has an .offset, it may be true. */
static int psample_pops_ahead(struct psample_paths *search, uint32_t pc,
			      int returned, struct psample_rule *rule)
{
	const struct psample_arch *arch = search->arch;
	unsigned reg = arch->roles[PSAMPLE_FRAME];
	struct psample_saved *sp = &search->path.regs[arch->sp];
	const struct psample_saved *frame = &search->path.regs[reg];
	int calls = returned;

	psample_paths_begin(search, pc, 0);
	if (returned)
		search->path.highest_call = *sp;
	while (psample_next_noting_calls(search)) {
		calls |= search->event == PSAMPLE_AT_CALL;
		/* Past its frame record, V8's code pops any number of words. */
		if (frame->where == PSAMPLE_AT_REGISTER && frame->reg == reg &&
		    !frame->offset) {
			sp->where = PSAMPLE_IN_REGISTER;
			sp->reg = frame->reg;
			sp->offset = arch->word;
			search->alive = 0;
		} else if (!psample_has_returned(search)) {
			continue;
		}
		rule->base = sp->reg;
		rule->offset = (int32_t)((uint32_t)sp->offset + arch->word);
		rule->saved[PSAMPLE_FRAME] = *frame;
		if (frame->where == PSAMPLE_IN_REGISTER && frame->reg != reg)
			rule->saved[PSAMPLE_FRAME].where = PSAMPLE_LOST;
		/*
		 * A call with no frame around it is rare. More often it never
		 * returns, and the path has run on into the next function.
		 */
		if (psample_is_above_calls(search))
			return 1;
	}
	/* With neither frame nor calls, it loops for ever or jumps onwards. */
	if (!calls)
		rule->offset = arch->word;
	return 0;
}

/* Takes the frame that is built from @prologue to @pc, if it is larger. */
static int psample_try_pushes(struct psample_paths *search, uint32_t prologue,
			      uint32_t pc, struct psample_rule *rule)
{
	const struct psample_arch *arch = search->arch;
	struct psample_path *path = &search->path;
	struct psample_rule built;

	psample_paths_begin(search, prologue, pc);
	/* Count from before the call that led here. */
	path->regs[arch->sp].offset = -arch->word;
	while (psample_next_noting_calls(search) != PSAMPLE_AT_GOAL)
		if (!search->event)
			return 0;
	/* Calls are made with sp a multiple of 16: half a prologue may show. */
	if (path->highest_call.where && path->highest_call.offset % 16)
		return 0;
	psample_frame_rule(search,
			   path->regs[arch->sp].where ?
				   arch->sp :
				   arch->roles[PSAMPLE_FRAME],
			   &built);
	if (built.base == PSAMPLE_UNTRACKED || built.offset <= rule->offset)
		return 0;
	rule->base = built.base;
	rule->offset = built.offset;
	rule->saved[PSAMPLE_FRAME] = built.saved[PSAMPLE_FRAME];
	return 1;
}

/*
 * Decoding from anywhere soon falls into step with the instructions. Of the
 * pushes before @pc, the first in the prologue makes the largest frame.
 */
static int psample_pushes_behind(struct psample_paths *search, uint32_t pc,
				 struct psample_rule *rule)
{
	uint32_t pushes[PSAMPLE_MAX_PUSHES], count = 0, tries, at;
	uint32_t range = PSAMPLE_MIN(pc - search->code.start,
				     (uint32_t)PSAMPLE_PUSHES_REACH);

	/* That is "at < pc", in a form that holds where addresses wrap. */
	for (at = pc - range; pc - at - 1 < range; at += search->step.size) {
		psample_step_at(&search->code, at, &search->step);
		if (psample_allocates(search))
			pushes[count++ % PSAMPLE_MAX_PUSHES] = at;
	}
	for (tries = PSAMPLE_MIN(count, (uint32_t)PSAMPLE_MAX_PUSHES);
	     tries--;) {
		at = pushes[--count % PSAMPLE_MAX_PUSHES];
		if (pc - at <= range &&
		    psample_try_pushes(search, at, pc, rule))
			range = pc - at + PSAMPLE_PROLOGUE_SIZE;
	}
	return rule->offset != 0;
}

/* In place of both looks, on x86. Returns whether there is a rule at @pc. */
static int psample_rule_by_pushes(struct psample_paths *search, uint32_t pc,
				  int returned, struct psample_rule *rule)
{
	struct psample_rule built;

	search->visits = 0;
	search->fuel = 8 * PSAMPLE_MAX_VISITS;
	psample_leaf_rule(search->arch, rule);
	rule->offset = 0;
	rule->saved[PSAMPLE_FRAME2].where = PSAMPLE_LOST;
	built = *rule;
	if (!psample_pops_ahead(search, pc, returned, rule) &&
	    psample_pushes_behind(search, pc, &built))
		*rule = built;
	return rule->offset && !(rule->offset & 3);
}

/* ---- src/lib/unwind/entry.c ---- */
/* Where a function may begin: after code that ends, with no branch to it. */

/* The sweep; its three kinds of marks lie side by side in the search's map. */
enum {
	PSAMPLE_SHORT_SWEEP = 192,
	PSAMPLE_LONG_SWEEP = 1536,
	PSAMPLE_POOL_REACH = 4096,
	PSAMPLE_MARK_BRANCH = 16384,
	PSAMPLE_MARK_AFTER_END = 32768
};

/* Reads @reach bytes before @pc, and the loads of pools in @pool_reach. */
static uint32_t psample_sweep(struct psample_paths *search, uint32_t pc,
			      uint32_t reach, uint32_t pool_reach)
{
	uint32_t stride = psample_stride(&search->code, pc), at, back;
	uint32_t before = PSAMPLE_MIN((pc - search->code.start) & ~3u, reach);
	uint32_t from = pc - before, size = before + reach / 6;
	struct psample_step *step = &search->step;
	int ended = before < reach, slot = 0, conditional = 0;

	psample_paths_unmark_all(search);
	psample_paths_pools(search, from, pool_reach, before);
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
		ended = !conditional && step->flow >= PSAMPLE_CALL &&
			step->flow != PSAMPLE_SWITCH;
		slot = psample_is_delayed(step);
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

/*
 * The nearest place at or before @pc where a function may begin; or 0.
 * Most functions begin with their prologue, or just before it.
 */
static uint32_t psample_last_entry(struct psample_paths *search, uint32_t pc)
{
	uint32_t entry = psample_sweep(search, pc, PSAMPLE_SHORT_SWEEP, 0);

	if (entry == pc)
		return entry;
	entry = psample_sweep(search, pc, PSAMPLE_SHORT_SWEEP,
			      PSAMPLE_POOL_REACH);
	if (entry && pc - entry <= PSAMPLE_SHORT_SWEEP / 8)
		return entry;
	return psample_sweep(search, pc, PSAMPLE_LONG_SWEEP,
			     PSAMPLE_POOL_REACH - PSAMPLE_LONG_SWEEP);
}

/* ---- src/lib/unwind/decode.c ---- */
/* Rules and function starts: the methods, put in order and weighed. */

enum {
	PSAMPLE_SWITCH_REACH = 28, /* bytes, from a new stack to a call */
	PSAMPLE_MAX_ENTRY_TRIES = 12
};

enum psample_question {
	PSAMPLE_INTERRUPTED,
	PSAMPLE_AFTER_CALL,
	PSAMPLE_IS_FRAMED,
	PSAMPLE_AFTER_JUMP
};

static void psample_propose(struct psample_query *query,
			    const struct psample_rule *rule,
			    enum psample_evidence evidence)
{
	const struct psample_arch *arch = psample_fold(query->search->arch);
	const struct psample_saved *link = &rule->saved[PSAMPLE_RETURN];
	int on_stack = link->where >= PSAMPLE_AT_CFA;

	if (evidence < query->evidence || link->where == PSAMPLE_LOST ||
	    rule->base >= PSAMPLE_ZERO || rule->offset & 3 ||
	    rule->offset > PSAMPLE_MAX_FRAME_SIZE ||
	    rule->offset < -PSAMPLE_MAX_FRAME_SIZE)
		return;
	if (on_stack && psample_has(arch, PSAMPLE_LINK_ON_TOP) &&
	    link->offset < -32 && link->offset != -rule->offset) /* but Go */
		return;
	if (query->returned && !on_stack &&
	    link->reg == arch->roles[PSAMPLE_RETURN])
		return;
	if (rule->base == arch->sp && !rule->flags &&
	    rule->offset + (link->where == PSAMPLE_AT_CFA ? link->offset : 0) <
		    0)
		return;
	query->rule = *rule;
	query->evidence = evidence;
}

/* Returns whether there is a decoder for the code at @address. */
static int psample_decoder_open(struct psample_decoder *decoder,
				struct psample_elf *elf, psample_word address)
{
	struct psample_paths *search = &decoder->search;

	if (!psample_segment_open(&search->code, elf, address))
		return 0;
	search->arch = search->code.arch;
	return search->arch->decoding.step && elf->word == search->arch->word;
}

/* Whether things stand as they do on entry to a function. */
static int psample_is_leaf_rule(const struct psample_paths *search,
				const struct psample_rule *rule)
{
	return rule->base == psample_sp(search) && !rule->offset &&
	       rule->saved[PSAMPLE_RETURN].where == PSAMPLE_IN_REGISTER;
}

static void psample_begin_query(struct psample_query *query,
				struct psample_paths *search, uint32_t pc,
				enum psample_question asked)
{
	memset(query, 0, sizeof(*query));
	query->search = search;
	query->pc = pc;
	query->returned = asked == PSAMPLE_AFTER_CALL;
	query->frame_only = asked == PSAMPLE_IS_FRAMED;
	query->shares = asked != PSAMPLE_AFTER_JUMP;
	search->paused = 0;
}

/* If the jump is a switch after all, the code after it is one of its cases. */
static int psample_jumps_without_frame(const struct psample_query *query)
{
	struct psample_paths *search = query->search;
	uint64_t deadline = search->deadline;
	struct psample_query next;

	psample_begin_query(&next, search, query->after_jump,
			    PSAMPLE_AFTER_JUMP);
	search->deadline = 0;
	psample_look_ahead(&next);
	search->deadline = deadline;
	return next.evidence == PSAMPLE_RETURNS &&
	       psample_is_leaf_rule(search, &next.rule);
}

/* Returns the rule, or NULL. A query that was paused goes on if it recurs. */
static const struct psample_rule *psample_ask(struct psample_decoder *decoder,
					      uint32_t pc,
					      enum psample_question asked)
{
	struct psample_paths *search = &decoder->search;
	struct psample_query *query = &decoder->query;
	const struct psample_rule *rule = &query->rule;

	if (!search->paused || asked == PSAMPLE_IS_FRAMED || query->pc != pc ||
	    query->returned != (asked == PSAMPLE_AFTER_CALL) ||
	    decoder->file != search->code.elf->file.id) {
		decoder->file = search->code.elf->file.id;
		search->trail_length = search->visits = 0;
		search->fuel = PSAMPLE_MAX_VISITS * 3 / 2;
		psample_begin_query(query, search, pc, asked);
	}
	/* Looking ahead is all that most instructions need. */
	if (!query->tries) {
		psample_look_ahead(query);
		if (search->paused)
			return NULL;
		if (query->evidence == PSAMPLE_TAIL_CALL &&
		    psample_jumps_without_frame(query))
			query->evidence = PSAMPLE_LEAF_CASE;
	}
	/* What leads nowhere begins no function; mostly it is data. */
	if (query->evidence < PSAMPLE_RETURNS &&
	    (query->evidence || !query->frame_only))
		psample_look_back(query);
	if (search->paused || !query->evidence)
		return NULL;
	/* Only a sample, or a call that returns, is sure to lead to code. */
	if (query->evidence >= (asked == PSAMPLE_INTERRUPTED ?
					PSAMPLE_NEARBY_CALL :
					PSAMPLE_RETURNS) &&
	    asked != PSAMPLE_IS_FRAMED && rule->base == psample_sp(search) &&
	    rule->saved[PSAMPLE_RETURN].where == PSAMPLE_AT_CFA)
		psample_paths_learn(search, rule);
	return rule;
}

/*
 * The rule at @address: a return address with its mode bit if @returned, or
 * else an interrupted instruction, whose mode is worked out unless bit 0 is
 * set. Returns whether there is a rule.
 */
static int psample_decode_rule(struct psample_decoder *decoder,
			       struct psample_elf *elf, psample_word address,
			       int returned, struct psample_rule *rule)
{
	const struct psample_rule *known;
	const struct psample_arch *arch;
	uint32_t pc = (uint32_t)address;

	if (!psample_decoder_open(decoder, elf, address - (returned ? 2 : 0)))
		return 0;
	arch = decoder->search.arch;
	if (psample_has(arch, PSAMPLE_CALL_PUSHES))
		return psample_rule_by_pushes(&decoder->search, pc, returned,
					      rule);
	if (!returned && psample_mode_bit(arch) &&
	    !psample_has(arch, PSAMPLE_PC_HAS_MODE) &&
	    (pc & 3 || psample_known_rule(&decoder->search, pc | 1) ||
	     arch->decoding.mode_at(&decoder->search.code, pc)))
		pc |= 1;
	known = returned ? NULL : psample_known_rule(&decoder->search, pc);
	if (!known) {
		decoder->search.deadline = decoder->deadline;
		known = psample_ask(decoder, pc,
				    returned ? PSAMPLE_AFTER_CALL :
					       PSAMPLE_INTERRUPTED);
		decoder->search.deadline = 0;
		decoder->unfinished |= decoder->search.paused;
	}
	if (known)
		*rule = *known;
	return known != NULL;
}

static int psample_is_frameless(struct psample_decoder *decoder, uint32_t pc)
{
	const struct psample_rule *rule =
		psample_ask(decoder, pc, PSAMPLE_IS_FRAMED);

	return rule && psample_is_leaf_rule(&decoder->search, rule);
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
				     uint32_t pc)
{
	uint32_t file = decoder->search.code.elf->file.id;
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
static uint32_t psample_find_start(struct psample_decoder *decoder, uint32_t pc)
{
	struct psample_paths *search = &decoder->search;
	unsigned tries;

	for (tries = 0; pc && tries < PSAMPLE_MAX_ENTRY_TRIES; tries++) {
		if (tries && psample_paths_are_late(search))
			break;
		if (psample_is_frameless(decoder, pc)) {
			uint32_t entry = psample_cached_entry(decoder, pc);

			if (!entry || entry == pc ||
			    psample_is_frameless(decoder, entry))
				return entry;
			pc = entry;
		}
		pc = psample_last_allocation(search, pc,
					     PSAMPLE_MAX_FUNCTION_SIZE);
	}
	return 0;
}

/* The instruction around @address, if starts can be sought there; or 0. */
static uint32_t psample_open_for_starts(struct psample_decoder *decoder,
					struct psample_elf *elf,
					psample_word address)
{
	if (!psample_decoder_open(decoder, elf, address) ||
	    psample_has(decoder->search.arch, PSAMPLE_CALL_PUSHES))
		return 0;
	return psample_instruction_around(&decoder->search.code,
					  (uint32_t)address);
}

/* Whether a function starts at @address. That is far quicker than a search. */
static int psample_decode_is_start(struct psample_decoder *decoder,
				   struct psample_elf *elf, psample_word address)
{
	uint32_t pc = psample_open_for_starts(decoder, elf, address);

	return pc && (pc & ~1u) == (uint32_t)address &&
	       psample_cached_entry(decoder, pc) == pc &&
	       psample_is_frameless(decoder, pc);
}

/*
 * The start of the function around @address, without a mode bit; or 0.
 * @address has no mode bit either, and may lie inside an instruction. x86's
 * starts are not sought.
 */
static psample_word psample_decode_start(struct psample_decoder *decoder,
					 struct psample_elf *elf, psample_word address)
{
	uint32_t pc = psample_open_for_starts(decoder, elf, address);
	uint32_t start = psample_find_start(decoder, pc);

	return start ? address - ((uint32_t)address - (start & ~1u)) : 0;
}

/* Whether a path from a function's start has jumped back to its caller. */
static int psample_is_return(const struct psample_paths *search)
{
	if (psample_has(search->arch, PSAMPLE_CALL_PUSHES))
		return search->step.flow == PSAMPLE_LEAVE;
	return psample_is_initial(&search->destination, psample_link(search));
}

/* Whether the function at @from may end with a jump to the one at @to. */
static int psample_may_jump(struct psample_decoder *decoder, struct psample_elf *elf,
			    psample_word from, psample_word to)
{
	struct psample_paths *search = &decoder->search;
	uint32_t goal;

	if (!psample_decoder_open(decoder, elf, from))
		return 0;
	goal = psample_instruction_around(&search->code, (uint32_t)to);
	search->fuel = PSAMPLE_MAX_VISITS;
	psample_paths_begin(search,
			    psample_instruction_around(&search->code,
						       (uint32_t)from),
			    goal);
	while (psample_paths_next(search))
		if (search->event == PSAMPLE_AT_GOAL ||
		    (search->event == PSAMPLE_AT_JUMP &&
		     !psample_is_return(search)))
			return 1;
	return 0;
}

/* Whether the call before @address was made on a stack that was just loaded. */
static int psample_follows_new_stack(struct psample_elf *elf, psample_word address)
{
	uint32_t pc = (uint32_t)address, at;
	unsigned loaded = PSAMPLE_UNTRACKED;
	struct psample_segment code;
	struct psample_step step;

	if (!psample_segment_open(&code, elf, address - 2) ||
	    !code.arch->decoding.step || psample_stride(&code, pc) != 4)
		return 0;
	for (at = pc - PSAMPLE_SWITCH_REACH; at != pc; at += 4) {
		psample_step_at(&code, at, &step);
		if (step.count == 1 && !step.stores &&
		    step.base != code.arch->sp)
			loaded = step.regs[0];
		if (loaded == code.arch->sp ||
		    (step.to == code.arch->sp && step.from == loaded &&
		     loaded < PSAMPLE_ZERO))
			return 1;
	}
	return 0;
}

/*
 * PSAMPLE_CALL or PSAMPLE_PADDING if @address follows one, on any architecture.
 * A direct call sets *@callee.
 */
static unsigned psample_flow_before(struct psample_elf *elf, psample_word address,
				    uint32_t *callee)
{
	uint32_t pc = (uint32_t)address, back;
	unsigned flow = PSAMPLE_NEXT;
	struct psample_segment code;
	struct psample_step step;

	/* A call that never returns may be the last thing in its segment. */
	if (!psample_segment_open(&code, elf, address - 2))
		return flow;
	if (code.arch->methods.flow_before)
		return code.arch->methods.flow_before(elf, address, callee);
	if (pc & 1 && !psample_mode_bit(code.arch))
		return flow;
	for (back = 2; back <= 8; back += 2) {
		step.target = 0;
		psample_step_at(&code, pc - back, &step);
		if (psample_is_delayed(&step))
			step.size += (uint8_t)psample_stride(&code, pc);
		if (step.size != back)
			continue;
		if (step.flow == PSAMPLE_CALL) {
			*callee = step.target & ~1u;
			return step.flow;
		}
		if (step.flow == PSAMPLE_PADDING)
			flow = step.flow;
	}
	return flow;
}

/* ---- src/lib/unwind/sites.c ---- */
enum {
	PSAMPLE_MAX_SITE_PAIRS = 4096,
	PSAMPLE_ENTRY_CODE_SIZE = 256,
	PSAMPLE_TAG_NEEDED = 1,
	PSAMPLE_TAG_SONAME = 14
};

/* One allocation holds all that it will need; NULL if there is no room. */
static struct psample_unwinder *psample_unwinder_new(struct psample_memory *memory)
{
	size_t indexes =
		PSAMPLE_WITH_DWARF ? sizeof(struct psample_fde_indexes) : 0;
	size_t pair = 2 * sizeof(struct psample_site);
	uint32_t nr_pairs = PSAMPLE_MAX_SITE_PAIRS, nr_callers;
	struct psample_unwinder *unwinder;

	while (memory->limit && nr_pairs > 32 &&
	       nr_pairs * pair >
		       psample_share_of(memory, PSAMPLE_FOR_RULE_CACHE))
		nr_pairs /= 2;
	nr_callers = nr_pairs / PSAMPLE_PAIRS_PER_CALLER;
	unwinder = (struct psample_unwinder *)psample_alloc(
		memory, sizeof(*unwinder) + nr_pairs * pair +
				nr_callers * sizeof(struct psample_caller) +
				indexes);
	if (!unwinder)
		return NULL;
	unwinder->nr_pairs = nr_pairs;
	unwinder->sites = (struct psample_site *)(unwinder + 1);
	unwinder->callers = (struct psample_caller *)(unwinder->sites +
						      2 * (size_t)nr_pairs);
	unwinder->indexes =
		(struct psample_fde_indexes *)(unwinder->callers + nr_callers);
	return unwinder;
}

/* Whether the kernel starts a process shortly before @address. */
static int psample_is_near_entry(struct psample_elf *elf, psample_word address)
{
	if (!elf->entry || address - ((psample_word)elf->entry & ~1u) >=
				   PSAMPLE_ENTRY_CODE_SIZE)
		return 0;
	/* Of the entry points of libraries, only a loader's is run. */
	return !psample_elf_dynamic(elf, PSAMPLE_TAG_SONAME) ||
	       (elf->nr_loads > 1 &&
		!psample_elf_dynamic(elf, PSAMPLE_TAG_NEEDED));
}

/* The rule from whichever table describes the instruction at @site. */
static int psample_table_rule(struct psample_unwinder *unwinder,
			      struct psample_elf *elf,
			      struct psample_site *site, int wary)
{
	const struct psample_arch *arch = psample_arch_in(elf);
	psample_word address =
		(site->address & ~psample_mode_bit(arch)) - site->returned;
	struct psample_fde_indexes *indexes = unwinder->indexes;
	struct psample_rule *rule = &site->rule;
	struct psample_fde fde;
	int found = 0;

	if (PSAMPLE_WITH_DWARF) {
		indexes->deadline = unwinder->decoder->deadline;
		found = psample_find_fde(indexes, elf, address, &fde) &&
			psample_cfi_rule(arch, &fde, address, wary, rule);
		unwinder->decoder->unfinished |= indexes->unfinished;
		indexes->unfinished = 0;
		indexes->deadline = 0;
	}
	if (!found && arch->methods.table_rule)
		found = arch->methods.table_rule(elf, (uint32_t)address, rule);
	/* A call overwrites the link register, whatever a table says. */
	return found &&
	       !(site->returned &&
		 rule->saved[PSAMPLE_RETURN].where == PSAMPLE_IN_REGISTER &&
		 rule->saved[PSAMPLE_RETURN].reg ==
			 arch->roles[PSAMPLE_RETURN]);
}

/* The rule from the best method that has one. */
static int psample_find_rule(struct psample_unwinder *unwinder,
			     struct psample_elf *elf, struct psample_site *site)
{
	const struct psample_arch *arch = psample_arch_in(elf);
	/*
	 * Outside x86, many tables are right only at calls: .ARM.exidx always,
	 * and DWARF from compilers that leave epilogues undescribed.
	 */
	int wary = !site->returned && !psample_has(arch, PSAMPLE_CALL_PUSHES);

	if ((!wary || psample_has(arch, PSAMPLE_EXACT_TABLES)) &&
	    psample_table_rule(unwinder, elf, site, wary))
		return 1;
	if (PSAMPLE_WITH_DECODE &&
	    psample_decode_rule(unwinder->decoder, elf, site->address,
				site->returned, &site->rule))
		return 1;
	return wary && psample_table_rule(unwinder, elf, site, 0);
}

static int psample_is_start(struct psample_unwinder *unwinder,
			    struct psample_elf *elf, psample_word address)
{
	struct psample_fde fde;

	if (PSAMPLE_WITH_DWARF &&
	    psample_find_fde(unwinder->indexes, elf, address, &fde))
		return (fde.start & ~psample_mode_bit(psample_arch_in(elf))) ==
		       address;
	return PSAMPLE_WITH_DECODE &&
	       psample_decode_is_start(unwinder->decoder, elf, address);
}

static enum psample_finding psample_examine(struct psample_unwinder *unwinder,
					    struct psample_elf *elf,
					    struct psample_site *site)
{
	const struct psample_arch *arch = psample_arch_in(elf);
	psample_word address = site->address;
	psample_word plain = address & ~psample_mode_bit(arch);
	unsigned flow = PSAMPLE_CALL;

	/* Most new sites are of this kind, and their code is not read. */
	if (!site->returned && psample_has(arch, PSAMPLE_CALL_PUSHES) &&
	    psample_table_rule(unwinder, elf, site, 0))
		return PSAMPLE_SITE_RULE;
	if (psample_trampoline_rule(elf, plain, site->returned, site))
		return PSAMPLE_SITE_RULE;
	if (site->returned)
		flow = psample_flow_before(elf, address, &site->callee);
	/* Assembly puts a no-op before what coroutines return to. */
	if (flow != PSAMPLE_CALL)
		return flow == PSAMPLE_PADDING ||
				       psample_is_start(unwinder, elf, plain) ?
			       PSAMPLE_SITE_PLANTED :
			       PSAMPLE_SITE_NO_CALL;
	return psample_find_rule(unwinder, elf, site) ? PSAMPLE_SITE_RULE :
							PSAMPLE_SITE_UNKNOWN;
}

static int psample_is_plain(const struct psample_elf *elf,
			    const struct psample_rule *rule)
{
	const struct psample_arch *arch = psample_arch_in(elf);
	unsigned role;

	for (role = 0; role < PSAMPLE_NR_ROLES; role++) {
		const struct psample_saved *saved = &rule->saved[role];

		if (saved->where == PSAMPLE_AT_CFA ?
			    saved->offset > -(int32_t)elf->word ||
				    saved->offset < -(int64_t)rule->offset :
			    !role || saved->where != PSAMPLE_IN_REGISTER ||
				    saved->reg != arch->roles[role])
			return 0;
	}
	return !rule->flags && rule->base == arch->sp;
}

/*
 * @address is a return address if @returned, and else an instruction that was
 * interrupted; either keeps its mode bit. The result lasts until the next call.
 */
static struct psample_site *psample_site_at(struct psample_unwinder *unwinder,
					    struct psample_elf *elf,
					    psample_word address, int returned)
{
	uint32_t file = elf->file.id;
	struct psample_site *cached =
		psample_cached_site(unwinder, file, address, returned);
	struct psample_site *pair = psample_site_pair(unwinder, file, address);
	struct psample_site *site;

	if (cached)
		return cached;
	/* Return addresses recur far more, so others do not push them out. */
	site = pair + (pair->returned > returned);
	pair[1] = pair[0];
	unwinder->nr_examined++;
	memset(site, 0, sizeof(*site));
	site->address = address;
	site->file = file;
	site->returned = (uint8_t)returned;
	site->near_entry = (uint8_t)psample_is_near_entry(elf, address);
	site->finding = (uint8_t)psample_examine(unwinder, elf, site);
	/* So Go's scheduler begins, and many a coroutine. */
	if (PSAMPLE_WITH_DECODE && returned &&
	    site->finding == PSAMPLE_SITE_UNKNOWN)
		site->near_entry |=
			(uint8_t)psample_follows_new_stack(elf, address);
	if (psample_is_plain(elf, &site->rule))
		site->rule.flags = PSAMPLE_RULE_PLAIN;
	if (unwinder->decoder->unfinished)
		site->file = 0;
	return site;
}

/* The low bits of the start of that site's function, or 0. */
static uint32_t psample_site_start(struct psample_unwinder *unwinder,
				   struct psample_elf *elf, psample_word address,
				   int returned)
{
	struct psample_site *site =
		psample_site_at(unwinder, elf, address, returned);
	psample_word plain = address & ~psample_mode_bit(psample_arch_in(elf));

	unwinder->nr_examined += site->start ? 0 : PSAMPLE_EXAMINED_PER_LOOK;
	if (!site->start)
		site->start = 1 + (uint32_t)psample_function_start(
					  unwinder, elf,
					  plain - (psample_word)returned);
	return site->start - 1;
}

static psample_word psample_function_start(struct psample_unwinder *unwinder,
					   struct psample_elf *elf,
					   psample_word address)
{
	const struct psample_arch *arch = psample_arch_of(elf->machine);
	struct psample_fde fde;

	if (!arch)
		return 0;
	if (PSAMPLE_WITH_DWARF &&
	    psample_find_fde(unwinder->indexes, elf, address, &fde))
		return fde.start & ~psample_mode_bit(arch);
	/* Not from .ARM.exidx, where neighbours may share an entry. */
	return PSAMPLE_WITH_DECODE ?
		       psample_decode_start(unwinder->decoder, elf, address) :
		       0;
}

/* ---- src/lib/unwind/unwinding.h ---- */
/* The steps of a walk, which the search past a gap shares. */

/* After a guess, so many good frames in a row are no accident. */
enum {
	PSAMPLE_DOUBT = 4
};

/* A piece of the thread's own stack, as it is now. */
struct psample_window {
	psample_word start;
	int joined; /* its frames are known to go on from the copy's */
	uint8_t bytes[PSAMPLE_WINDOW_SIZE];
};

/* A walk, standing in one frame. */
struct psample_unwinding {
	struct psample_unwinder *unwinder;
	const struct psample_snapshot *snapshot;
	const struct psample_locator *locator;
	const struct psample_arch *arch;
	struct psample_trace *trace;
	psample_word mask;	/* of the task's word */
	int native;		/* its words are ours */
	psample_word bottom;	/* the address of the stack copy */
	psample_word link_slot; /* where the last return address lay, or 0 */
	struct psample_window *window; /* if the walk may go past the copy */

	psample_word sp, values[PSAMPLE_NR_ROLES]; /* the pc is the first */
	unsigned known;				   /* a bit for each */
	int returned;	      /* it made a call, so other registers are gone */
	psample_word context; /* or else they lie here; if 0, in the snapshot */
	int by_record;	      /* a frame pointer led here, unconfirmed */

	uint32_t lost; /* a bit for each of those that no longer holds */
	int doubt;   /* for this many frames, only a sure sign ends the stack */
	int ran_out; /* of the copy */
	int unsure;  /* it ended without one */

	/* The way out of the frame. */
	psample_word address;		 /* of its site, if it is .readable */
	const struct psample_rule *rule; /* NULL if there is none */
	int readable, near_entry;
	struct psample_rule made; /* for code that is not in a file */

	enum psample_outcome outcome;
};

/* That of the last frame so far. */
static inline struct psample_place *
psample_place_of(const struct psample_unwinding *walk)
{
	return &walk->trace->places[walk->trace->depth - 1];
}

enum {
	PSAMPLE_GAP_TO_ENTRY = 1,
	PSAMPLE_GAP_TO_FRAME
};

/*
 * Searches the stack above the frame @stuck, the last in its trace, for callers
 * that make a whole stack. If a frame record has led to @beyond, they may
 * lead to that frame instead. Returns where they lead, or 0 if it added none.
 */
static int psample_cross_gap(const struct psample_unwinding *stuck,
			     const struct psample_unwinding *beyond);

/* Walks on, and keeps each frame's caller. Returns whether it is whole. */
static int psample_learn_callers(struct psample_unwinding *walk);

/* Goes on from the copy's @last frame. Returns whether that made it whole. */
static int psample_walk_past_copy(const struct psample_unwinding *last);

/* ---- src/lib/unwind/walk.c ---- */
/* A frame pointer further from sp than this is taken for something else. */
enum {
	PSAMPLE_MAX_RECORD_DISTANCE = 1 << 20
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

/* The bytes of the word at @address in the thread itself, or NULL. */
static const uint8_t *psample_live_word(const struct psample_unwinding *walk,
					psample_word address)
{
	const struct psample_locator *locator = walk->locator;
	struct psample_window *window = walk->window;
	psample_word start = address & ~(psample_word)(PSAMPLE_WINDOW_SIZE - 1);

	if (!window || !start || address % walk->snapshot->word ||
	    (start != window->start &&
	     !locator->peek(locator->context, start, window->bytes)))
		return NULL;
	window->start = start;
	return window->bytes + (address - start);
}

/* Like every step, it returns 0 if the walk has ended, with its .outcome. */
static int psample_unwind_load(struct psample_unwinding *walk, psample_word address,
			       psample_word *value)
{
	const struct psample_snapshot *snapshot = walk->snapshot;
	psample_word offset = (address - walk->bottom) & walk->mask;
	const uint8_t *bytes = offset < snapshot->stack_size &&
					       snapshot->stack_size - offset >=
						       snapshot->word ?
				       snapshot->stack + offset :
				       psample_live_word(walk, address);

	walk->ran_out = !bytes && address >= walk->bottom;
	if (!bytes)
		return psample_unwind_end(walk,
					  snapshot->cut && walk->ran_out ?
						  PSAMPLE_STACK_COPY_TOO_SMALL :
						  PSAMPLE_STACK_BAD_RETURN);
	if (walk->native)
		memcpy(value, bytes, sizeof(*value));
	else
		*value = (psample_word)psample_decode(bytes, snapshot->word,
						      snapshot->big_endian);
	return 1;
}

/* Any register of an interrupted frame. */
static int psample_unwind_interrupted(struct psample_unwinding *walk,
				      unsigned reg, psample_word *value)
{
	const struct psample_snapshot *snapshot = walk->snapshot;
	const struct psample_arch *arch = psample_fold(walk->arch);

	if (reg > (arch->pc ? arch->pc : 31u) ||
	    (reg < 32 && walk->lost >> reg & 1))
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

/* The value of @reg in the walk's frame. */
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
		if (reg == walk->arch->roles[role])
			return walk->known >> role & 1 ||
			       psample_unwind_end(walk, PSAMPLE_STACK_NO_RULE);
	}
	/* Assembly keeps things in others, which its callees leave alone. */
	if (!psample_unwind_interrupted(walk, reg, value))
		return 0;
	walk->lost |= 1u << reg % 32;
	walk->doubt = PSAMPLE_DOUBT;
	return 1;
}

/* Moves to the frame that the sample, or the signal at @context, stopped. */
static int psample_unwind_resume(struct psample_unwinding *walk,
				 psample_word context)
{
	walk->context = context;
	walk->returned = walk->by_record = 0;
	walk->lost = 0;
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
	if (role == PSAMPLE_RETURN)
		walk->link_slot = slot;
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
	    psample_has(walk->arch, PSAMPLE_RECORD_FLOATS)) {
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
	/* A link in a register serves once, so that no walk is endless. */
	if (cfa < walk->sp + (walk->returned &&
			      walk->rule->saved[PSAMPLE_RETURN].where !=
				      PSAMPLE_IN_REGISTER))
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
	rule->offset = psample_has(arch, PSAMPLE_RECORD_AT_FP) ? 2 * word : 0;
	rule->saved[PSAMPLE_RETURN].where = PSAMPLE_AT_CFA;
	rule->saved[PSAMPLE_RETURN].offset = -word;
	rule->saved[PSAMPLE_FRAME].where = PSAMPLE_AT_CFA;
	rule->saved[PSAMPLE_FRAME].offset = -2 * word;
	return psample_has(arch,
			   PSAMPLE_RECORD_AT_FP | PSAMPLE_RECORD_BELOW_FP);
}

/* Moves to the caller: by the rule, or else by the frame pointer. */
static int psample_unwind_leave(struct psample_unwinding *walk)
{
	const struct psample_arch *arch = psample_fold(walk->arch);
	psample_word record;

	if (walk->rule)
		return psample_unwind_apply(walk);
	if (psample_unwind_chain_ended(walk) && !walk->doubt)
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

/* Finds the code at *@pc, and strips any signature from it. */
static int psample_unwind_locate(const struct psample_unwinding *walk,
				 psample_word *pc, struct psample_place *place)
{
	/* A signature fills what the kernel's size of addresses leaves free. */
	static const uint8_t address_bits[] = { 48, 47, 42, 39 };
	const struct psample_locator *locator = walk->locator;
	unsigned i;

	if (!psample_has(walk->arch, PSAMPLE_SIGNS_RETURNS))
		return locator->locate(locator->context,
				       *pc & ~psample_mode_bit(walk->arch),
				       place);
	for (i = 0; i < sizeof(address_bits); i++) {
		uint64_t plain = *pc & (((uint64_t)1 << address_bits[i]) - 1);

		if ((!i || plain != *pc) &&
		    locator->locate(locator->context, plain, place)) {
			*pc = (psample_word)plain;
			return 1;
		}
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
 * function, or to anywhere, but with a null frame pointer.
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

/* Above start-up code lie pointers into the stack, which may be executable. */
static int psample_unwind_is_argument(const struct psample_unwinding *walk,
				      const struct psample_place *place)
{
	psample_word sp = walk->sp;
	struct psample_place stack;

	return walk->near_entry && !place->elf &&
	       psample_unwind_locate(walk, &sp, &stack);
}

/* The walk has come to something that is not a return address. */
static int psample_unwind_reject(struct psample_unwinding *walk,
				 int ends_thread)
{
	if ((ends_thread || psample_has(walk->arch, PSAMPLE_EXEC_KEEPS_LINK)) &&
	    psample_unwind_at_arguments(walk))
		return psample_unwind_end(walk, PSAMPLE_STACK_WHOLE);
	walk->unsure = ends_thread && !walk->doubt;
	if (walk->unsure)
		return psample_unwind_end(walk, PSAMPLE_STACK_WHOLE);
	return walk->by_record ?
		       psample_unwind_stuck(walk) :
		       psample_unwind_end(walk, PSAMPLE_STACK_BAD_RETURN);
}

/* The site of @pc, which lies at @place; NULL if that code cannot be read. */
static struct psample_site *psample_site_in(const struct psample_unwinding *walk,
					    const struct psample_place *place,
					    psample_word pc, int returned)
{
	if (!place->elf || place->elf->machine != walk->arch->machine)
		return NULL;
	pc = (psample_word)place->address | (pc & psample_mode_bit(walk->arch));
	return psample_site_at(walk->unwinder, place->elf, pc, returned);
}

/* Checks the frame, adds it to the trace, and finds the way out of it. */
static int psample_unwind_enter(struct psample_unwinding *walk)
{
	struct psample_trace *trace = walk->trace;
	struct psample_place *place = &trace->places[trace->depth];
	const struct psample_arch *arch = psample_fold(walk->arch);
	const struct psample_site *site;

	if (trace->depth >= trace->capacity)
		return psample_unwind_end(walk, PSAMPLE_STACK_TOO_DEEP);
	if (!psample_unwind_locate(walk, walk->values, place) ||
	    psample_unwind_is_argument(walk, place)) {
		if (walk->returned)
			return psample_unwind_reject(
				walk, psample_unwind_at_start(walk));
		trace->depth += !walk->context;
		return psample_unwind_end(walk, PSAMPLE_STACK_UNREADABLE_CODE);
	}
	walk->rule = NULL;
	site = psample_site_in(walk, place, walk->values[0], walk->returned);
	if (site) {
		walk->address = site->address;
		if (site->finding >= PSAMPLE_SITE_NO_CALL)
			return psample_unwind_reject(
				walk, psample_unwind_is_planted(walk, site));
		if (site->finding == PSAMPLE_SITE_RULE)
			walk->rule = &site->rule;
		if (site->in_syscall && !walk->context)
			walk->lost = ~(arch->scratch |
				       1u << arch->roles[PSAMPLE_RETURN]);
		walk->readable = 1;
		walk->near_entry = site->near_entry;
	} else {
		psample_unwind_kernel_page(walk, place->path);
		walk->readable = walk->near_entry = 0;
	}
	trace->depth++;
	walk->doubt -= walk->doubt > 0;
	if (walk->returned &&
	    !(walk->rule && walk->rule->flags & PSAMPLE_RULE_SIGNAL)) {
		place->pc--;
		place->address--;
	}
	if (walk->rule && walk->rule->flags & PSAMPLE_RULE_OUTERMOST)
		return psample_unwind_end(walk, PSAMPLE_STACK_WHOLE);
	return 1;
}

/*
 * Most frames are plain, and lie in the same module as their callee. This does
 * for a run of them what leaving and entering do, at a fraction of the cost.
 */
static void psample_unwind_run(struct psample_unwinding *walk)
{
	struct psample_trace *trace = walk->trace;
	struct psample_place *place = psample_place_of(walk);
	const struct psample_place *last = &trace->places[trace->capacity - 1];
	const struct psample_rule *rule = walk->rule;
	const uint8_t *stack = walk->snapshot->stack;
	psample_word mode_bit = psample_mode_bit(walk->arch), link;
	psample_word bias = (psample_word)(place->pc - place->address);
	psample_word used = walk->sp - walk->bottom;
	const struct psample_site *site;
	unsigned role;

	if (!rule || !walk->returned || walk->by_record || walk->doubt ||
	    !walk->native || !place->elf)
		return;
	while (rule->flags == PSAMPLE_RULE_PLAIN && place < last &&
	       used <= walk->snapshot->stack_size &&
	       (uint32_t)rule->offset <= walk->snapshot->stack_size - used) {
		const uint8_t *cfa = stack + used + rule->offset;

		memcpy(&link, cfa + rule->saved[PSAMPLE_RETURN].offset,
		       sizeof(link));
		/* Only code has sites, so a hit is in the module. */
		site = psample_cached_site(walk->unwinder, place->elf->file.id,
					   link - bias, 1);
		if (!site || site->finding != PSAMPLE_SITE_RULE ||
		    site->rule.flags != PSAMPLE_RULE_PLAIN)
			break;
		for (role = PSAMPLE_FRAME; role < PSAMPLE_NR_ROLES; role++) {
			if (rule->saved[role].where != PSAMPLE_AT_CFA)
				continue;
			memcpy(&walk->values[role],
			       cfa + rule->saved[role].offset, sizeof(link));
			walk->known |= 1u << role;
		}
		used += (uint32_t)rule->offset;
		walk->link_slot =
			walk->bottom + used +
			(psample_word)rule->saved[PSAMPLE_RETURN].offset;
		rule = &site->rule;
		walk->near_entry = site->near_entry;
		walk->address = site->address;
		link = (link & ~mode_bit) - 1;
		place[1].module = place->module;
		place[1].elf = place->elf;
		place[1].path = place->path;
		(++place)->pc = link;
		place->address = link - bias;
	}
	trace->depth = (unsigned)(place - trace->places) + 1;
	walk->sp = walk->bottom + used;
	walk->rule = rule;
}

/* Returns whether the snapshot has the registers to start from. */
static int psample_unwind_begin(struct psample_unwinding *walk,
				struct psample_unwinder *unwinder,
				const struct psample_snapshot *snapshot,
				const struct psample_locator *locator,
				struct psample_trace *trace)
{
	memset(walk, 0, sizeof(*walk));
	trace->depth = 0;
	walk->unwinder = unwinder;
	walk->snapshot = snapshot;
	walk->locator = locator;
	walk->trace = trace;
	walk->arch = psample_arch_of(snapshot->machine);
	walk->mask =
		(psample_word)(snapshot->word == 8 ? UINT64_MAX : UINT32_MAX);
	walk->native = snapshot->word == sizeof(psample_word) &&
		       snapshot->big_endian == PSAMPLE_BIG_ENDIAN;
	if (!walk->arch || !psample_unwind_resume(walk, 0))
		return 0;
	walk->bottom = walk->sp;
	return 1;
}

/* The site of the walk's frame, which must be .readable. */
static struct psample_site *psample_site_of(const struct psample_unwinding *walk)
{
	return psample_site_at(walk->unwinder, psample_place_of(walk)->elf,
			       walk->address, walk->returned);
}

/* A walk that has run out of time finds nothing, which proves nothing. */
static int psample_unwind_is_late(const struct psample_unwinding *walk)
{
	struct psample_place place = *psample_place_of(walk);

	return walk->unwinder->decoder->unfinished ||
	       !walk->locator->locate(walk->locator->context, place.pc, &place);
}

/*
 * A null or a planted address may be what a wrong rule found, or an exception
 * left. It is no end if a stack that is surely whole lies above it.
 */
static void psample_unwind_check_end(struct psample_unwinding *last)
{
	last->doubt = PSAMPLE_MAX_DEPTH;
	if (!psample_site_of(last)->is_root && !psample_cross_gap(last, NULL) &&
	    !psample_unwind_is_late(last))
		psample_site_of(last)->is_root = 1;
}

/* A search of other sites may push the frame's rule out of their cache. */
static struct psample_unwinding *
psample_hold_rule(struct psample_unwinding *walk)
{
	if (walk->rule) {
		walk->made = *walk->rule;
		walk->rule = &walk->made;
	}
	return walk;
}

/* Fills @trace with the frames of @snapshot, its own pc first if known. */
static enum psample_outcome psample_unwind(struct psample_unwinder *unwinder,
					   const struct psample_snapshot *snapshot,
					   const struct psample_locator *locator,
					   struct psample_trace *trace)
{
	struct psample_unwinding walk, last;
	int goes_on, crossed = 0;
	uint8_t *wanted;

	last.trace = NULL;
	if (!psample_unwind_begin(&walk, unwinder, snapshot, locator, trace))
		return PSAMPLE_STACK_NO_REGISTERS;
	for (goes_on = psample_unwind_enter(&walk); goes_on;) {
		psample_unwind_run(&walk);
		last = walk;
		goes_on = psample_unwind_leave(&walk) &&
			  psample_unwind_enter(&walk);
		/* JIT code that keeps no record seems to have its caller's. */
		if (goes_on && walk.by_record && !last.readable &&
		    (walk.readable || !last.by_record || crossed)) {
			struct psample_place caller =
				trace->places[--trace->depth];

			crossed = psample_cross_gap(&last,
						    psample_hold_rule(&walk));

			if (crossed == PSAMPLE_GAP_TO_ENTRY)
				return PSAMPLE_STACK_WHOLE;
			if (!crossed)
				trace->places[trace->depth++] = caller;
		}
	}
	if (!last.trace || (walk.outcome && psample_unwind_is_late(&last)))
		return walk.outcome;
	wanted = &unwinder->wanted[(uint8_t)(walk.bottom / 4096)];
	if (walk.outcome && walk.ran_out && locator->peek) {
		if (psample_walk_past_copy(psample_hold_rule(&last)))
			return PSAMPLE_STACK_WHOLE;
		unwinder->wants_callers = 1;
		*wanted = PSAMPLE_KEPT_PER_MISS;
	}
	if (!walk.outcome && !walk.unsure && !crossed &&
	    (unwinder->wants_callers || *wanted)) {
		*wanted = (uint8_t)(*wanted - (*wanted > 0));
		if (psample_unwind_begin(&walk, unwinder, snapshot, locator,
					 trace) &&
		    psample_unwind_enter(&walk))
			unwinder->wants_callers = !psample_learn_callers(&walk);
		return walk.outcome;
	}
	if (walk.unsure && last.readable)
		psample_unwind_check_end(&last);
	if ((walk.outcome == PSAMPLE_STACK_NO_RULE ||
	     walk.outcome == PSAMPLE_STACK_BAD_RETURN ||
	     walk.outcome == PSAMPLE_STACK_UNREADABLE_CODE) &&
	    psample_cross_gap(&last, NULL))
		return PSAMPLE_STACK_WHOLE;
	return walk.outcome;
}

/* Whether the frame may have a record; if not, a chain skips its caller. */
static int psample_unwind_has_record(const struct psample_unwinding *walk)
{
	const struct psample_rule *rule = walk->rule;

	if (!rule)
		return 1;
	if (psample_has(walk->arch, PSAMPLE_CALL_PUSHES))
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
 * Fills @trace from the kernel's frame-pointer @chain, whose first entry is the
 * pc. It keeps the frames that pass the checks. Whatever registers and stack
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

/* ---- src/lib/unwind/gap.c ---- */
/*
 * The way past code that has no rule. The stack also holds stale return
 * addresses, so a candidate counts only if a walk from it reaches the thread's
 * entry, and of that walk only the frames that calls vouch for are kept.
 */

enum {
	PSAMPLE_MAX_TRIED_FRAMES = 512,
	PSAMPLE_DOUBTED_FRAMES = 16, /* the longest stale chain feared */
	PSAMPLE_START_UP_FRAMES = 2  /* besides one at the entry point */
};

struct psample_gap {
	const struct psample_unwinding *stuck, *beyond;
	struct psample_place *above; /* the place before it is kept free */
	psample_word top;	     /* the sp of the last of .sites */
	unsigned nr_sites, nr_tried;
	int strict; /* wants an indirect call below, and a sure end above */
	int blind; /* JIT code lost the frame pointer, and links lie anywhere */
	struct psample_unwinding trial;
	psample_word sites[PSAMPLE_DOUBTED_FRAMES];
};

/* The site that @link would return to, if it follows a call; or NULL. */
static struct psample_site *psample_call_before(const struct psample_unwinding *walk,
						psample_word link,
						struct psample_place *place)
{
	struct psample_site *site;

	if (link < 4096 || link - walk->bottom < walk->snapshot->stack_size ||
	    !psample_unwind_locate(walk, &link, place))
		return NULL;
	site = psample_site_in(walk, place, link, 1);
	return site && site->finding < PSAMPLE_SITE_NO_CALL ? site : NULL;
}

/*
 * Whether the stack is whole from @link, with the caller's @sp and @frame; or
 * leads to the frame beyond, if there is one.
 */
static int psample_gap_try(struct psample_gap *gap, psample_word link,
			   psample_word sp, psample_word frame)
{
	const struct psample_unwinding *beyond = gap->beyond;
	struct psample_unwinding *walk = &gap->trial;
	const struct psample_site *site =
		psample_call_before(gap->stuck, link, gap->above);
	int floats = psample_has(gap->stuck->arch, PSAMPLE_RECORD_FLOATS);
	struct psample_trace *trace = gap->stuck->trace;
	unsigned depth = 0, role;
	psample_word value;

	if (!site || (gap->strict && site->callee))
		return 0;
	/* JIT code may have its own record, but no direct call leads to it. */
	if (beyond && link == beyond->values[PSAMPLE_RETURN] &&
	    (floats || sp == beyond->sp) && !site->callee)
		return 0;
	*walk = *gap->stuck;
	for (role = PSAMPLE_FRAME; role < PSAMPLE_NR_ROLES; role++) {
		/* One that still points above this place was left alone. */
		if (!psample_unwind_register(walk, walk->arch->roles[role],
					     &value) ||
		    value - sp >= walk->snapshot->stack_size)
			value = frame;
		walk->values[role] = value;
		walk->known |= 1u << role;
	}
	walk->values[PSAMPLE_RETURN] = link;
	walk->sp = sp;
	walk->returned = 1;
	walk->doubt = PSAMPLE_MAX(walk->doubt, (int)PSAMPLE_DOUBT);
	if (gap->strict || gap->blind)
		walk->doubt = PSAMPLE_MAX_DEPTH;
	walk->near_entry = 0;
	walk->outcome = PSAMPLE_STACK_NO_RULE;
	walk->by_record = floats;
	trace->depth = (unsigned)(gap->above - trace->places);
	for (gap->nr_sites = 0; psample_unwind_enter(walk); depth++) {
		if (walk->readable && gap->nr_sites == depth &&
		    depth < PSAMPLE_DOUBTED_FRAMES) {
			gap->sites[gap->nr_sites++] = walk->address;
			gap->top = walk->sp;
		}
		if (beyond && walk->values[0] == beyond->values[0] &&
		    (floats || walk->sp == beyond->sp)) {
			walk->outcome = PSAMPLE_STACK_NO_RULE;
			return 1;
		}
		/* A record in other code without a rule may not be its own. */
		if (!(walk->readable || walk->rule) ||
		    !psample_unwind_leave(walk))
			break;
	}
	gap->nr_tried += depth;
	/* A stale link into start-up code is too little to refute a record. */
	return walk->outcome == PSAMPLE_STACK_WHOLE &&
	       (!beyond || depth > PSAMPLE_START_UP_FRAMES) &&
	       trace->places + trace->depth > gap->above;
}

static uint32_t psample_gap_start(const struct psample_gap *gap,
				  struct psample_elf *elf, psample_word link)
{
	if (psample_unwind_is_late(gap->stuck))
		return 0;
	return psample_site_start(gap->stuck->unwinder, elf, link, 1);
}

/*
 * A bit for each frame whose call may have gone elsewhere than to the frame
 * below it. If one shows that nothing is missing, that is *@exact.
 */
static uint32_t psample_gap_doubts(const struct psample_gap *gap,
				   unsigned *exact)
{
	const struct psample_unwinding *stuck = gap->stuck;
	const struct psample_place *place = gap->above, *below = place - 2;
	uint32_t wanted = 0, start = 0, callee, doubts = 0;
	unsigned i;

	if (stuck->readable)
		wanted = psample_site_start(stuck->unwinder, below->elf,
					    stuck->address, stuck->returned);
	for (i = 0; i < gap->nr_sites; i++, place++) {
		callee = psample_site_at(stuck->unwinder, place->elf,
					 gap->sites[i], 1)
				 ->callee;
		/* A call through the PLT may lead to any code in a file. */
		if (!callee || !i ||
		    (place->elf == place[-1].elf ? callee != start :
						   stuck->readable))
			doubts |= 1u << i;
		start = psample_gap_start(gap, place->elf, gap->sites[i]);
		if (wanted && place->elf == below->elf &&
		    (callee == wanted || start == wanted)) {
			*exact = i + (callee != wanted);
			break;
		}
	}
	return doubts;
}

/* The same for frames at another call in the function that has @link. */
static uint32_t psample_gap_rivals(const struct psample_gap *gap,
				   psample_word link)
{
	struct psample_place place;
	const struct psample_site *site =
		psample_call_before(gap->stuck, link, &place);
	psample_word address = site ? site->address : 0;
	uint32_t doubts = 0;
	unsigned i;

	for (i = 0; address && i < gap->nr_sites; i++)
		if (gap->above[i].elf == place.elf &&
		    gap->sites[i] != address &&
		    psample_gap_start(gap, place.elf, gap->sites[i]) ==
			    psample_gap_start(gap, place.elf, address))
			doubts |= 1u << i;
	return doubts;
}

/* Calls that only start the thread cannot have led into the gap. */
static uint32_t psample_gap_trust_start(const struct psample_gap *gap,
					uint32_t doubts)
{
	const struct psample_unwinding *end = &gap->trial;
	unsigned count =
		(unsigned)(end->trace->places + end->trace->depth - gap->above);
	unsigned frames = PSAMPLE_START_UP_FRAMES + (unsigned)end->near_entry;
	/* A stub calls the C library, which calls the program. */
	int calls = end->near_entry || count > gap->nr_sites ? 2 : 1;

	for (; !end->outcome && frames-- && calls && count--;)
		if (count >= gap->nr_sites || doubts >> count & 1) {
			doubts &= ~(1u << PSAMPLE_MIN(count, 31));
			calls--;
		}
	return doubts;
}

/* @held is the link register's value, if it may still hold the link. */
static int psample_gap_search(struct psample_gap *gap, psample_word held)
{
	struct psample_unwinding walk = *gap->stuck;
	psample_word word = walk.snapshot->word, at, link, frame = 0;
	psample_word size = gap->beyond ? gap->beyond->sp - walk.sp :
					  walk.snapshot->stack_size;

	gap->nr_tried = 0;
	if (psample_gap_try(gap, held, walk.sp, 0))
		return 1;
	for (at = walk.sp;
	     at - walk.sp < size && gap->nr_tried < PSAMPLE_MAX_TRIED_FRAMES &&
	     !walk.unwinder->decoder->unfinished &&
	     psample_unwind_load(&walk, at, &link);
	     at += word, frame = link)
		if (psample_gap_try(gap, link, at + word, frame))
			return 1;
	return 0;
}

/* JIT code is called indirectly, unless some function jumps to it. */
static int psample_gap_find(struct psample_gap *gap, psample_word held)
{
	gap->strict = !gap->stuck->readable;
	if (gap->strict && psample_gap_search(gap, held) &&
	    (gap->trial.outcome ||
	     gap->nr_sites >
		     PSAMPLE_START_UP_FRAMES + (unsigned)gap->trial.near_entry))
		return 1;
	gap->strict = 0;
	return psample_gap_search(gap, held);
}

static int psample_cross_gap(const struct psample_unwinding *stuck,
			     const struct psample_unwinding *beyond)
{
	struct psample_unwinding walk = *stuck;
	struct psample_trace *trace = stuck->trace;
	unsigned depth = trace->depth, stale = PSAMPLE_MAX_DEPTH, count;
	struct psample_place *place = &trace->places[depth];
	psample_word held = 0, at, link;
	int floats = psample_has(walk.arch, PSAMPLE_RECORD_FLOATS) && !beyond;
	struct psample_gap gap;
	uint32_t doubts;

	gap.stuck = stuck;
	gap.beyond = beyond;
	gap.above = place + 1;
	gap.top = walk.sp;
	gap.blind = floats && !walk.readable;
	if (!walk.returned && !psample_has(walk.arch, PSAMPLE_CALL_PUSHES))
		psample_unwind_register(&walk, walk.arch->roles[PSAMPLE_RETURN],
					&held);
	if (depth + 1 >= trace->capacity || !psample_gap_find(&gap, held)) {
		trace->depth = depth;
		return 0;
	}
	count = trace->depth - (depth + 1);
	doubts = psample_gap_doubts(&gap, &stale);
	if (stale == PSAMPLE_MAX_DEPTH) {
		/*
		 * The true link may not have overwritten a stale one: it is
		 * still in its register, or links lie anywhere in a frame.
		 */
		doubts |= psample_gap_rivals(&gap, held);
		for (at = walk.sp; floats && at < gap.top &&
				   psample_unwind_load(&walk, at, &link);
		     at += sizeof(uint64_t))
			doubts |= psample_gap_rivals(&gap, link);
		if (beyond && !gap.trial.readable)
			doubts |= 1u << gap.nr_sites;
		doubts = psample_gap_trust_start(&gap, doubts);
		if (gap.blind && !gap.strict)
			doubts |= 1u << PSAMPLE_MIN(count - 1, gap.nr_sites);
		for (stale = 0; doubts >>= 1;)
			stale++;
		memset(place, 0, sizeof(*place));
		place++->path = "[gap]";
	}
	count -= stale;
	memmove(place, gap.above + stale, count * sizeof(*place));
	trace->depth = (unsigned)(place - trace->places) + count;
	return gap.trial.outcome ? PSAMPLE_GAP_TO_FRAME : PSAMPLE_GAP_TO_ENTRY;
}

/* ---- src/lib/unwind/past_copy.c ---- */
/*
 * The two ways past the end of the copy. The first is the thread's own memory,
 * where outer frames seldom change between a sample and its walk. They count if
 * they agree with their calls, and are joined to the copy: its last function
 * is still in place, or a direct call leads to it.
 * Failing that, a function at the very same place on the stack is taken to have
 * the caller that it was last seen to have there.
 */

enum {
	PSAMPLE_LARGE_FRAME = 4096,
	PSAMPLE_CALL_REACH = 2048 /* from the start of a function */
};

static uint32_t psample_frame_start(const struct psample_unwinding *walk)
{
	if (!walk->readable)
		return 0;
	return psample_site_start(walk->unwinder, psample_place_of(walk)->elf,
				  walk->address, walk->returned);
}

/* Whether the copy's last function is still making calls from its frame. */
static int psample_is_in_place(const struct psample_unwinding *last)
{
	uint32_t start = psample_frame_start(last);
	struct psample_unwinding now = *last;
	const struct psample_site *site = NULL;
	struct psample_place place;
	psample_word link;

	now.bottom = 0; /* so that nothing lies in the copy */
	if (last->link_slot &&
	    psample_unwind_load(&now, last->link_slot, &link))
		site = psample_call_before(last, link, &place);
	return site && place.elf == psample_place_of(last)->elf &&
	       (site->address == last->address ||
		(start && psample_site_start(last->unwinder, place.elf,
					     site->address, 1) == start));
}

/* Whether the call in this frame can have led to the function at @start. */
static int psample_call_agrees(const struct psample_unwinding *walk,
			       uint32_t start)
{
	const struct psample_place *place = psample_place_of(walk);
	struct psample_unwinder *unwinder = walk->unwinder;
	struct psample_window *window = walk->window;
	struct psample_site *site;

	if (!walk->returned || !walk->readable || !start ||
	    place->elf != place[-1].elf)
		return window->joined;
	site = psample_site_of(walk);
	window->joined |= site->callee == start;
	if (!window->joined || !site->callee || site->callee == start)
		return window->joined;
	/* A PLT stub is the start of no function. */
	if (site->callee == psample_function_start(unwinder, place->elf,
						   site->callee) &&
	    !(PSAMPLE_WITH_DECODE &&
	      psample_may_jump(unwinder->decoder, place->elf, site->callee,
			       start)))
		return 0;
	/* As an indirect call, it needs no second search. */
	site->callee = 0;
	return 1;
}

/* Among them are those of the functions last seen at @sp, newest first. */
static struct psample_caller *
psample_callers_at(const struct psample_unwinding *walk, psample_word sp)
{
	uint32_t count = walk->unwinder->nr_pairs / PSAMPLE_PAIRS_PER_CALLER;

	return &walk->unwinder->callers[(uint32_t)sp * 0x9e3779b1u >> 16 &
					(count - PSAMPLE_CALLERS_PER_PLACE)];
}

/* The caller that is known for the same inner frame as @like; or NULL. */
static struct psample_caller *
psample_known_caller(const struct psample_unwinding *walk,
		     const struct psample_caller *like)
{
	struct psample_caller *at = psample_callers_at(walk, like->inner_sp);
	unsigned i;

	for (i = 0; i < PSAMPLE_CALLERS_PER_PLACE; i++, at++)
		if (at->inner_sp == like->inner_sp &&
		    at->inner_start == like->inner_start)
			return at;
	return NULL;
}

static void psample_keep_caller(const struct psample_unwinding *walk,
				const struct psample_caller *caller)
{
	struct psample_caller *all = psample_callers_at(walk, caller->inner_sp);
	const struct psample_caller *old = psample_known_caller(walk, caller);
	long newer = old ? old - all : PSAMPLE_CALLERS_PER_PLACE - 1;

	memmove(all + 1, all, (size_t)newer * sizeof(*all));
	*all = *caller;
}

static int psample_learn_callers(struct psample_unwinding *walk)
{
	struct psample_caller caller;

	do {
		unsigned depth = walk->trace->depth;

		caller.inner_sp = walk->sp;
		caller.inner_start = psample_frame_start(walk);
		caller.is_last = !psample_unwind_leave(walk) ||
				 !psample_unwind_enter(walk);
		if (caller.is_last && walk->outcome != PSAMPLE_STACK_WHOLE)
			return 0;
		if (walk->window &&
		    !(caller.is_last ?
			      walk->window->joined :
			      psample_call_agrees(walk, caller.inner_start)))
			return 0;
		caller.sp = walk->sp;
		caller.link = walk->trace->depth > depth ?
				      walk->values[PSAMPLE_RETURN] :
				      0;
		psample_keep_caller(walk, &caller);
	} while (!caller.is_last);
	return 1;
}

/*
 * A function whose frame outgrows the copy may never be seen with its caller.
 * That is then the one last seen just above the frame, if it has such a call.
 */
static void psample_infer_caller(const struct psample_unwinding *walk)
{
	const struct psample_place *place = psample_place_of(walk);
	struct psample_caller own = {
		walk->sp, walk->sp + (psample_word)walk->rule->offset, 0, 0, 0
	};
	const struct psample_caller *outer = psample_callers_at(walk, own.sp);
	uint32_t at = outer->inner_start, callee = 0;

	own.inner_start = psample_frame_start(walk);
	if (outer->inner_sp != own.sp || !own.inner_start ||
	    psample_known_caller(walk, &own))
		return;
	while (callee != own.inner_start &&
	       ++at - outer->inner_start < PSAMPLE_CALL_REACH)
		psample_flow_before(place->elf, at, &callee);
	own.link = (psample_word)(place->pc - place->address) + at;
	if (callee == own.inner_start)
		psample_keep_caller(walk, &own);
}

static int psample_recall_callers(struct psample_unwinding *walk)
{
	const struct psample_caller *caller;
	struct psample_caller inner;

	do {
		inner.inner_sp = walk->sp;
		inner.inner_start = psample_frame_start(walk);
		caller = psample_known_caller(walk, &inner);
		/* Start-up code may have no start that can be found. */
		if (!caller || !(caller->inner_start || caller->is_last))
			return 0;
		if (!caller->link)
			return 1;
		walk->sp = caller->sp;
		walk->values[PSAMPLE_RETURN] = caller->link;
		walk->returned = 1;
	} while (psample_unwind_enter(walk));
	return caller->is_last && walk->outcome == PSAMPLE_STACK_WHOLE;
}

static int psample_walk_past_copy(const struct psample_unwinding *last)
{
	struct psample_unwinding walk = *last;
	unsigned depth = walk.trace->depth;
	struct psample_window window;

	window.start = 0;
	walk.window = &window;
	/* Only a sure sign ends a stack that may have changed. */
	walk.doubt = PSAMPLE_MAX_DEPTH;
	window.joined = psample_is_in_place(&walk);
	if (psample_learn_callers(&walk))
		return 1;
	walk = *last;
	walk.trace->depth = depth;
	if (walk.rule && walk.rule->offset >= PSAMPLE_LARGE_FRAME)
		psample_infer_caller(&walk);
	if (psample_recall_callers(&walk))
		return 1;
	walk.trace->depth = depth;
	return 0;
}
#endif /* PSAMPLE_CORE */

/* ==== 6. More names: stubs, the vDSO, the kernel, JIT code ==== */
#ifndef PSAMPLE_CORE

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
	size_t first = table.at, next = table.end;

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

/* ---- src/lib/code/between.c ---- */
/* Names for code between sized symbols: PLT stubs, and symbols with no size. */

enum {
	PSAMPLE_MAX_STUB_SEARCH = 512 << 20 /* bytes */
};

static void psample_search_bound(struct psample_search *search,
				 struct psample_symbol *symbol,
				 struct psample_match *match)
{
	int lowest = !match->first || symbol->start < match->first;
	struct psample_symbol *last = &match->last;

	if (!search->has_locals && symbol->binding == PSAMPLE_LOCAL &&
	    symbol->type != PSAMPLE_STT_OBJECT)
		search->has_locals = psample_symbol_rank(search, symbol) != 0;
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

/* Names the last address after the string at @target in the file, unless 0. */
static void psample_report_stub(struct psample_search *search, uint64_t target)
{
	const struct psample_lookup *lookup = search->lookup;

	if (!target)
		return;
	memcpy(strchr(psample_symbol_name(search, target), 0), "@plt", 5);
	lookup->found(lookup->context, search->reported - 1, search->stub.start,
		      search->stub.size, search->name);
}

static void psample_name_import(struct psample_search *search)
{
	struct psample_cursor entry = search->dynsym.entries;
	uint64_t name;

	/* Imports may lie past those that the hash table counts. */
	entry.end = entry.at ? search->elf->file.size : 0;
	psample_skip(&entry, (uint64_t)search->stub.symbol *
				     (8 + 2u * search->elf->word));
	name = psample_get(&entry, 4);
	psample_report_stub(search, name ? search->dynsym.strings + name : 0);
}

static void psample_seek_resolver(struct psample_search *search)
{
	search->stub.bytes_left -= (int64_t)(search->symtab.entries.end -
					     search->symtab.entries.at +
					     search->dynsym.entries.end -
					     search->dynsym.entries.at);
	search->resolver.addresses = &search->stub.resolver;
	search->resolver.count = 1;
	memset(search->resolved, 0, sizeof(search->resolved));
	search->lookup = &search->resolver;
	search->matches = search->resolved;
	search->overlaps_left = PSAMPLE_MAX_OVERLAP;
	search->table = search->symtab;
	search->in_dynsym = 0;
}

static void psample_search_resolved(struct psample_search *search,
				    const struct psample_lookup *lookup)
{
	search->lookup = lookup;
	search->matches = (struct psample_match *)(search + 1);
	psample_report_stub(search, search->resolved[0].around.name);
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

static int psample_search_between(struct psample_search *search, uint32_t index)
{
	const struct psample_lookup *lookup = search->lookup;
	const struct psample_match *match = &search->matches[index];
	uint64_t address = lookup->addresses[index];
	struct psample_symbol symbol;

	if (!index) {
		search->stubs = psample_plt_span(search->elf);
		search->stub.bytes_left = PSAMPLE_MAX_STUB_SEARCH;
	}
	if (match->last.section)
		search->below = match->last;
	symbol = search->below;
	if (match->around.rank)
		return 0;
	if (address - search->stubs.address < search->stubs.size &&
	    psample_plt_find(search->elf, address, &search->stub)) {
		if (search->stub.symbol)
			psample_name_import(search);
		else
			psample_seek_resolver(search);
		return 1;
	}
	if (psample_symbol_stretch(search, &symbol, index))
		lookup->found(lookup->context, index, symbol.start, symbol.size,
			      psample_symbol_name(search, symbol.name));
	return 0;
}

/* ---- src/lib/code/vdso.c ---- */
/* ELF code that lies in memory: the vDSO, and programs in huge pages. */

enum {
	PSAMPLE_AT_VDSO = 33,
	PSAMPLE_ET_EXEC = 2,
	PSAMPLE_FIELDS_BEFORE_CODE = 24, /* in "stat", from the name on */
	PSAMPLE_MAX_VDSO = 1 << 16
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

static void psample_name_trampolines(struct psample_elf *elf,
				     const struct psample_lookup *lookup)
{
	uint32_t i;

	if (PSAMPLE_NATIVE != PSAMPLE_MIPS)
		return;
	for (i = 0; i < 2 * lookup->count; i++) {
		uint64_t start = (lookup->addresses[i / 2] / 4 - i % 2) * 4;
		struct psample_cursor code = psample_elf_at(elf, start);
		uint64_t load = psample_get(&code, 4); /* li v0, NUMBER */

		if (load == 0x24021017 || load == 0x24021061)
			lookup->found(lookup->context, i / 2, start, 8,
				      load == 0x24021017 ?
					      "__vdso_sigreturn" :
					      "__vdso_rt_sigreturn");
	}
}

/* The program, if /proc has its text, from *@start on, under @mapping. */
static struct psample_module *
psample_program_under(struct psample_modules *modules, uint32_t pid,
		      const struct psample_mapping *mapping, uint64_t *start)
{
	struct psample_mmap mmap = { 0, 0, 0, "", NULL, 0, 0, 0 };
	char name[24], text[512];
	struct stat status;
	const char *at;
	int i;

	psample_format(name, sizeof(name), "/proc/%u/stat", pid);
	psample_read_file(name, text, sizeof(text));
	at = strrchr(text, ')');
	for (i = 0; at && i < PSAMPLE_FIELDS_BEFORE_CODE; i++)
		at = strchr(at + 1, ' ');
	psample_format(name, sizeof(name), "/proc/%u/exe", pid);
	if (!at || (*start = psample_parse(&at, 10)) >= mapping->end ||
	    psample_parse(&at, 10) <= mapping->start || stat(name, &status))
		return NULL;
	memset(text, 0, sizeof(text));
	psample_syscall(SYS_readlinkat, 0L, name, text, sizeof(text) - 1);
	mmap.path = text;
	mmap.inode = (uint32_t)status.st_ino;
	mmap.minor = status.st_dev & 255;
	return psample_module_get(modules, pid, &mmap,
				  psample_now(PSAMPLE_MONOTONIC));
}

static void psample_find_moved_text(struct psample_modules *modules, uint32_t pid,
				    const struct psample_mapping *old,
				    struct psample_mapping *mapping)
{
	const struct psample_elf *elf = old ? old->module->elf : NULL;
	struct psample_module *program;
	uint64_t start;

	/* A library may have been unloaded, and its place taken by a JIT. */
	if (elf && (elf->interpreter || elf->type == PSAMPLE_ET_EXEC)) {
		mapping->module = old->module;
		mapping->offset = old->offset + mapping->start - old->start;
		return;
	}
	program = psample_program_under(modules, pid, mapping, &start);
	if (program)
		psample_module_read(modules, program, pid, 0, 0);
	if (program && program->elf && psample_elf_text(program->elf)) {
		mapping->module = program;
		mapping->offset = psample_elf_text(program->elf)->offset +
				  mapping->start - start;
	}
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
	int is_code; /* or else it only ends the function before it */
	int in_module;
};

/* The symbols above one address, and up to the next. */
struct psample_kallsyms_gap {
	struct psample_kallsym last;
	uint64_t first;
	size_t room; /* for the last one's name */
};

struct psample_kallsyms {
	const struct psample_lookup *lookup;
	struct psample_kallsyms_gap *gaps; /* one more than the addresses */
	uint32_t latest, reported, below, above; /* indexes of gaps */
	int error;
	int in_text; /* every address may yet lie in the kernel's own text */
	int ended_early, listed;
	struct psample_lines lines;
} __attribute__((aligned(8))); /* the gaps follow it */

/* Reads "ADDRESS TYPE NAME", and perhaps a tab and "[MODULE]". */
static int psample_kallsym_parse(char *line, struct psample_kallsym *symbol)
{
	const char *at = line;
	char *tab;

	symbol->start = psample_parse(&at, 16);
	if (at[0] != ' ' || !at[1] || at[2] != ' ')
		return 0;
	symbol->name = line + (at - line) + 3;
	symbol->is_code = (at[1] | 32) == 't' || (at[1] | 32) == 'w';
	tab = strchr(symbol->name, '\t');
	symbol->in_module = tab != NULL;
	if (tab)
		*tab = '\0';
	return 1;
}

/* Linkers' marks, such as __sched_text_start, share functions' addresses. */
static uint32_t psample_kallsym_rank(const char *name)
{
	const char *text = name[0] == '_' ? strstr(name, "text") : NULL;
	int mark = text && (text - name <= 2 || text[-1] == '_') &&
		   (!text[4] || !strcmp(text + 4, "_start") ||
		    !strcmp(text + 4, "_end"));

	return psample_name_rank(name, mark ? PSAMPLE_LOCAL : PSAMPLE_GLOBAL);
}

/* Of two symbols, whether the first is higher, or a better name. */
static int psample_kallsym_outdoes(const struct psample_kallsym *symbol,
				   const struct psample_kallsym *last)
{
	if (symbol->start != last->start)
		return symbol->start > last->start;
	return symbol->is_code &&
	       (!last->is_code || psample_kallsym_rank(symbol->name) >
					  psample_kallsym_rank(last->name));
}

static void psample_kallsyms_offer(struct psample_kallsyms *search,
				   const struct psample_kallsym *symbol)
{
	const struct psample_lookup *lookup = search->lookup;
	struct psample_kallsyms_gap *gap = &search->gaps[search->latest];
	size_t size = strlen(symbol->name) + 1;
	char *name;

	/* Most symbols lie in the same gap as the one before. */
	if (symbol->start < gap->last.start ||
	    (search->latest < lookup->count &&
	     symbol->start > lookup->addresses[search->latest])) {
		search->latest = psample_lookup_index(lookup, symbol->start);
		gap = &search->gaps[search->latest];
	}
	if (!gap->first || symbol->start < gap->first)
		gap->first = symbol->start;
	if (!psample_kallsym_outdoes(symbol, &gap->last))
		return;
	name = gap->last.name;
	if (size > gap->room) {
		psample_free(lookup->memory, name);
		name = (char *)psample_alloc(lookup->memory, size);
		gap->room = size;
	}
	gap->last = *symbol;
	gap->last.name = name;
	if (name)
		memcpy(name, symbol->name, size);
	else
		search->error = -ENOMEM;
}

static inline int psample_kallsym_is(const struct psample_kallsym *symbol,
				     const char *name)
{
	return *symbol->name == *name && !strcmp(symbol->name, name);
}

/* Returns whether there is more to read. */
static int psample_kallsyms_line(struct psample_kallsyms *search)
{
	const struct psample_lookup *lookup = search->lookup;
	char *line = psample_next_line(&search->lines);
	struct psample_kallsym symbol;

	if (!line || !psample_kallsym_parse(line, &symbol))
		return line != NULL;
	if (psample_kallsym_is(&symbol, "_stext")) {
		search->error = symbol.start ? 0 : -EPERM;
		search->in_text = lookup->addresses[0] >= symbol.start;
	}
	search->ended_early = search->in_text &&
			      symbol.start >
				      lookup->addresses[lookup->count - 1];
	if (psample_kallsym_is(&symbol, "_etext") ||
	    psample_kallsym_is(&symbol, "_einittext"))
		search->in_text = symbol.is_code = 0;
	/* Ranking is slow, and only these can be no names. */
	if (symbol.is_code && *symbol.name <= '.' &&
	    !psample_kallsym_rank(symbol.name))
		return !search->ended_early;
	/* ARM returns here without a call, and callers are one less. */
	if (psample_kallsym_is(&symbol, "ret_fast_syscall"))
		symbol.start--;
	psample_kallsyms_offer(search, &symbol);
	return !search->error && !search->ended_early;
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

	psample_lines_open(&lines, psample_open_file(path, NULL));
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

static void psample_kallsyms_report(struct psample_kallsyms *search, uint32_t i)
{
	const struct psample_lookup *lookup = search->lookup;
	const struct psample_kallsyms_gap *gaps = search->gaps;
	const struct psample_kallsym *below;
	uint64_t size;

	if (i && gaps[i].first) {
		psample_free(lookup->memory, gaps[search->below].last.name);
		search->below = i;
	}
	if (i == lookup->count || search->error)
		return;
	while (search->above <= i ||
	       (search->above < lookup->count && !gaps[search->above].first))
		search->above++;
	below = &gaps[search->below].last;
	size = gaps[search->above].first - below->start;
	if (below->in_module || !gaps[search->above].first)
		size = PSAMPLE_MIN(size,
				   (uint64_t)PSAMPLE_LONGEST_MODULE_FUNCTION);
	if (below->is_code && lookup->addresses[i] - below->start < size)
		lookup->found(lookup->context, i, below->start, size,
			      below->name);
}

static int psample_kallsyms_search(const char *kallsyms, const char *modules,
				   const struct psample_lookup *lookup,
				   void **state)
{
	struct psample_kallsyms *search = (struct psample_kallsyms *)*state;
	unsigned i;
	int error;

	if (!search) {
		*state = psample_alloc(lookup->memory,
				       sizeof(*search) +
					       ((size_t)lookup->count + 1) *
						       sizeof(*search->gaps));
		search = (struct psample_kallsyms *)*state;
		if (!search)
			return -ENOMEM;
		search->lookup = lookup;
		search->gaps =
			(struct psample_kallsyms_gap *)(void *)(search + 1);
		search->error = psample_lines_open(
			&search->lines, psample_open_file(kallsyms, NULL));
	}
	for (i = 0; search->reported <= lookup->count; i++) {
		if (i == PSAMPLE_SYMBOLS_PER_STEP)
			return 1;
		if (search->listed) {
			psample_kallsyms_report(search, search->reported++);
		} else if (!psample_kallsyms_line(search)) {
			search->listed = 1;
			psample_lines_close(&search->lines);
			if (!search->ended_early)
				psample_modules_list(modules,
						     psample_kallsyms_fence,
						     search);
		}
	}
	error = search->error;
	psample_free(lookup->memory, search->gaps[search->below].last.name);
	psample_free(lookup->memory, search);
	return error;
}

static int psample_kallsyms_step(const struct psample_lookup *lookup, void **state)
{
	return psample_kallsyms_search("/proc/kallsyms", "/proc/modules",
				       lookup, state);
}

static int psample_kernel_base(const char *path, uint64_t *base)
{
	struct psample_kallsym symbol;
	struct psample_lines lines;
	int error = -ENOENT;
	char *line;

	psample_lines_open(&lines, psample_open_file(path, NULL));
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

/* Gives the kernel, or one of its modules, its build ID. */
static void psample_read_kernel_build_id(struct psample_module *module)
{
	char path[128] = "/sys/kernel/notes", notes[1024];
	struct psample_cursor cur;
	int size;

	/* A module's name is in brackets. */
	if (module->kind == PSAMPLE_KIND_KERNEL_MODULE)
		psample_format(path, sizeof(path),
			       "/sys/module/%.*s/notes/.note.gnu.build-id",
			       (int)strlen(module->path) - 2, module->path + 1);
	size = psample_read_file(path, notes, sizeof(notes));
	cur = psample_cursor_over(notes, size < 0 ? 0 : (size_t)size);
	cur.big_endian = PSAMPLE_BIG_ENDIAN;
	module->build_id_size = psample_find_build_id(&cur, module->build_id);
}

/* ---- src/lib/code/jit.c ---- */
/* The names that a JIT compiler lists in /tmp, where anybody can write. */

enum {
	PSAMPLE_AT_FDCWD = -100,
	PSAMPLE_MAX_JIT_MAP = 256 << 20
};

static uint32_t psample_owner_of(uint32_t pid)
{
	struct stat status;
	char path[24];

	psample_format(path, sizeof(path), "/proc/%u", pid);
	return stat(path, &status) ? geteuid() : status.st_uid;
}

/* The number that @pid goes by in its own container. */
static uint32_t psample_inner_pid(uint32_t pid, struct psample_lines *lines)
{
	const char *line;
	char path[32];

	psample_format(path, sizeof(path), "/proc/%u/status", pid);
	psample_lines_open(lines, psample_open_file(path, NULL));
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

	psample_format(link, sizeof(link), "/proc/self/fd/%u", (unsigned)fd);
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

struct psample_jit_map {
	uint64_t overlaps_left;
	struct psample_lines lines;
};

/*
 * Reads some lines of "START SIZE NAME", and returns whether more follow.
 * Memory is reused, so later lines hold.
 */
static int psample_jit_scan(struct psample_jit_map *map,
			    const struct psample_lookup *lookup)
{
	unsigned left = PSAMPLE_SYMBOLS_PER_STEP;
	const char *line = NULL;

	while (left-- && (line = psample_next_line(&map->lines))) {
		uint64_t start = psample_jit_number(&line);
		uint64_t size = psample_jit_number(&line);
		uint32_t i = psample_lookup_index(lookup, start);

		if (line[0] != ' ' || !line[1])
			continue;
		for (; i < lookup->count && lookup->addresses[i] - start < size;
		     i++) {
			if (!map->overlaps_left--)
				return 0;
			lookup->found(lookup->context, i, start, size,
				      line + 1);
		}
	}
	return line != NULL;
}

static int psample_jit_step(uint32_t pid, uint32_t uid,
			    const struct psample_lookup *lookup, void **state)
{
	struct psample_jit_map *map = (struct psample_jit_map *)*state;
	char path[64];
	int fd;

	if (!map) {
		*state = psample_alloc(lookup->memory, sizeof(*map));
		map = (struct psample_jit_map *)*state;
		if (!map)
			return -ENOMEM;
		map->overlaps_left =
			(uint64_t)lookup->count * PSAMPLE_MAX_OVERLAP;
		psample_format(path, sizeof(path),
			       "/proc/%u/root/tmp/perf-%u.map", pid,
			       psample_inner_pid(pid, &map->lines));
		fd = psample_jit_open(path, uid);
		if (fd < 0 && fd != -EPERM) {
			/* The process may be gone, and its /tmp with it. */
			psample_format(path, sizeof(path), "/tmp/perf-%u.map",
				       pid);
			fd = psample_jit_open(path, uid);
		}
		psample_lines_open(&map->lines, fd);
	}
	if (psample_jit_scan(map, lookup))
		return 1;
	fd = map->lines.fd;
	psample_lines_close(&map->lines);
	psample_free(lookup->memory, map);
	return PSAMPLE_MIN(fd, 0);
}
#endif /* PSAMPLE_CORE */

/* ==== 7. Stacks ==== */
#ifndef PSAMPLE_CORE

/* ---- src/lib/stacks/stacks.h ---- */
/* The stages that give a sample its whole stack. */

enum {
	PSAMPLE_DEFAULT_STACK_COPY = 4096 * sizeof(long),
	/* While threads are read, polls come before those can move far. */
	PSAMPLE_HURRIED_POLLS = 64
};

/* What a source knows of a sample's stack. */
struct psample_raw_stack {
	const uint64_t *chain; /* the kernel's own walk */
	unsigned chain_length;
	int goes_on; /* past the copy, and is due to be read there */
	/* The thread's stack as it was when the backlog took the sample. */
	const uint8_t *reading;
	uintptr_t reading_start, reading_size;
	struct psample_snapshot snapshot; /* unless its .word is 0 */
};

/* In the backlog, it is followed by the bytes that its record points to. */
struct psample_queued {
	struct psample_queued *next;
	struct psample_record **stratum; /* which may point to it */
	struct psample_record record;
};

/* The kernel and its modules. */
struct psample_kernel_code {
	struct psample_modules *modules;
	struct psample_module *kernel;
	struct psample_space *space;
	int listed, hidden, error;
};

/* It takes the place of the tracker's one frame, also without stacks. */
struct psample_walker {
	struct psample_stage stage;
	struct psample_tracker *tracker;
	struct psample_unwinder *unwinder;
	struct psample_kernel_code kernel;
	struct psample_module *incomplete;
	struct psample_place *places;
	struct psample_frame *frames;
	unsigned capacity; /* of both, but for one more frame: "[incomplete]" */
	/* A walk that meets new code after this CPU time drops its sample. */
	uint64_t deadline;
	int interrupted;
	const struct psample_queued *queue; /* the backlog, during its walks */
	unsigned hurry; /* for so many polls, samples should not wait */
	uint32_t
		nr_examined; /* the unwinder's, at the last look at the clock */
	uint64_t outcomes[PSAMPLE_NR_OUTCOMES];
};

/* ---- src/lib/stacks/unpack.c ---- */
/* Call chains, registers and stack copies, in the samples of perf events. */
#include <sys/utsname.h>

/* Old C libraries lack the number, and then the call just fails. */
#ifdef SYS_process_vm_readv
#define PSAMPLE_SYS_READ_PROCESS SYS_process_vm_readv
#else
#define PSAMPLE_SYS_READ_PROCESS (-1L)
#endif

enum {
	/* Enough to get out of the innermost functions that have no frame. */
	PSAMPLE_FP_STACK_COPY = 256,
	PSAMPLE_NR_ENDS = 64,
	PSAMPLE_FIRST_RETRY = 16000, /* nanoseconds */
	PSAMPLE_LONGEST_CHAIN = 4352 /* bytes, with the registers */
};

struct psample_end {
	uintptr_t key;	     /* where a recent copy ended, plus its thread */
	uint64_t due, delay; /* of the next try */
};

struct psample_unpacker {
	struct psample_stage stage;
	uint64_t regs; /* a bit for each that a sample has */
	unsigned nr_regs;
	uint32_t room; /* for the last copy */
	struct psample_raw_stack stack;
	struct psample_end ends[PSAMPLE_NR_ENDS];
};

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

static void psample_take_snapshot(struct psample_cursor *cur,
				  struct psample_unpacker *unpacker,
				  struct psample_snapshot *snapshot)
{
	uint32_t abi = psample_take_size(cur);
	const uint64_t *regs =
		psample_take_words(cur, abi ? unpacker->nr_regs : 0);
	uint32_t room = psample_take_size(cur);
	const uint8_t *stack = psample_skip(cur, room);
	uint32_t size = room ? psample_take_size(cur) : 0;

	if (!abi || cur->failed || size > room)
		return;
	psample_snapshot_from_perf(snapshot, abi, unpacker->regs, regs);
	snapshot->stack = stack;
	snapshot->stack_size = size;
	snapshot->cut = size == room;
	unpacker->room = room;
}

/* Returns how many bytes it read of a thread's memory, or an error. */
static long psample_read_thread(uint32_t tid, uintptr_t address, void *bytes,
				size_t size)
{
	uintptr_t to[] = { (uintptr_t)bytes, size }, from[] = { address, size };
	long got = psample_syscall(PSAMPLE_SYS_READ_PROCESS, (long)tid, to, 1L,
				   from, 1L, 0L);

	return got < 0 ? -errno : got;
}

/*
 * A copy also ends at a page that was never touched, as in a large buffer.
 * Reading a byte of each maps the page of zeros there, for the samples to come.
 * Returns whether there was any such page at @end.
 */
static int psample_bridge_hole(const struct psample_unpacker *unpacker,
			       uint32_t tid, uintptr_t sp, uintptr_t end)
{
	uintptr_t at = end;
	char byte;

	while (!unpacker->stack.snapshot.cut && sp &&
	       at - sp < unpacker->room &&
	       psample_read_thread(tid, at, &byte, 1) > 0)
		at += 4096;
	return at != end;
}

/*
 * Whether the stack is due to be read past its copy. Only the walk can tell if
 * it goes on there, and may come a second later. So each new end of a copy is
 * tried at once, and then ever more seldom.
 */
static int psample_try_end(struct psample_unpacker *unpacker,
			   const struct psample_record *sample)
{
	const struct psample_snapshot *snapshot = &unpacker->stack.snapshot;
	uintptr_t sp = (uintptr_t)psample_snapshot_sp(snapshot);
	/* A copy may stop a little short of the page that failed. */
	uintptr_t end = (sp + snapshot->stack_size + 255) & ~(uintptr_t)4095;
	struct psample_end *tried =
		&unpacker->ends[(end / 4096 + sample->tid) % PSAMPLE_NR_ENDS];
	int bridged;

	if (tried->key != end + sample->tid)
		tried->delay = PSAMPLE_FIRST_RETRY;
	else if (!PSAMPLE_WITH_RARE || sample->time < tried->due)
		return 0;
	tried->key = end + sample->tid;
	bridged = psample_bridge_hole(unpacker, sample->tid, sp, end);
	tried->due = UINT64_MAX;
	if (!PSAMPLE_WITH_RARE ||
	    (!bridged && snapshot->stack_size < PSAMPLE_DEFAULT_STACK_COPY))
		return 0;
	tried->due = psample_now(PSAMPLE_MONOTONIC) + tried->delay;
	tried->delay *= 2;
	return 1;
}

static int psample_unpacker_take(struct psample_stage *stage,
				 struct psample_record *record)
{
	struct psample_unpacker *unpacker = (struct psample_unpacker *)stage;
	struct psample_raw_stack *stack = &unpacker->stack;
	struct psample_cursor cur;

	if (!record->rest)
		return 1;
	cur = psample_cursor_over(record->rest, record->rest_size);
	stack->chain_length = psample_take_size(&cur);
	stack->chain = psample_take_words(&cur, stack->chain_length);
	stack->snapshot.word = 0;
	record->stack = cur.failed ? NULL : stack;
	if (PSAMPLE_WITH_UNWIND && unpacker->regs)
		psample_take_snapshot(&cur, unpacker, &stack->snapshot);
	stack->goes_on = PSAMPLE_WITH_UNWIND && stack->snapshot.word &&
			 psample_try_end(unpacker, record);
	return 1;
}

/* Linux has this from 3.7 to 5.12, by architecture. Returns whether it does. */
static int psample_ask_for_snapshots(struct psample_perf *perf, unsigned size)
{
	const struct psample_setup *setup = perf->setup;
	struct psample_perf_event_attr attr = perf->attr;
	size_t most = psample_share_of(&setup->memory, PSAMPLE_FOR_STACK_COPY) &
		      ~(size_t)7;
	struct utsname system;

	if (!size && setup->stacks == PSAMPLE_STACKS_FP)
		size = PSAMPLE_FP_STACK_COPY;
	else if (!size)
		size = (unsigned)PSAMPLE_MIN(
			most, (size_t)PSAMPLE_DEFAULT_STACK_COPY);
	uname(&system);
	attr.sample_type |= PSAMPLE_PERF_SAMPLE_REGS_USER |
			    PSAMPLE_PERF_SAMPLE_STACK_USER;
	attr.sample_regs_user = psample_sample_regs_user(system.machine);
	attr.sample_stack_user = (size + 7) & ~7u;
	attr.exclude_callchain_user = setup->stacks == PSAMPLE_STACKS_UNWIND;
	return psample_perf_adopt(perf, &attr);
}

/* Adds the stage that finds the stack in each sample, which has these @regs. */
static void psample_add_unpacker(struct psample_setup *setup, uint64_t regs)
{
	struct psample_unpacker *unpacker =
		(struct psample_unpacker *)psample_add_stage(
			setup, PSAMPLE_BEFORE_BOOKS, psample_unpacker_take,
			sizeof(*unpacker));

	if (!unpacker)
		return;
	for (unpacker->regs = regs; regs; regs &= regs - 1)
		unpacker->nr_regs++;
}

/* Asks the kernel for stacks, and adds that stage. */
static void psample_ask_for_stacks(struct psample_perf *perf, unsigned stack_bytes)
{
	struct psample_setup *setup = perf->setup;

	perf->attr.sample_type |= PSAMPLE_PERF_SAMPLE_CALLCHAIN;
	if (PSAMPLE_WITH_UNWIND &&
	    !psample_ask_for_snapshots(perf, stack_bytes) &&
	    setup->stacks == PSAMPLE_STACKS_UNWIND) {
		setup->stacks = PSAMPLE_STACKS_FP;
		psample_tell(&setup->log, PSAMPLE_DEGRADED,
			     PSAMPLE_DIAG_NO_STACK_COPIES);
	}
	perf->rings.spare_size =
		perf->attr.sample_stack_user + PSAMPLE_LONGEST_CHAIN;
	psample_add_unpacker(setup, perf->attr.sample_regs_user);
}

/* ---- src/lib/stacks/kernel_code.c ---- */
/* Places kernel addresses in the kernel or in one of its modules. */

/* The kernel comes first, and keeps its modules' names too. */
static void psample_add_kernel_part(void *context,
				    const struct psample_kernel_part *part)
{
	struct psample_kernel_code *code =
		(struct psample_kernel_code *)context;
	const struct psample_mapping *next =
		psample_space_above(code->space, part->base);
	struct psample_mapping mapping = { part->base, part->base + part->size,
					   0, NULL, 0 };
	char name[64];

	psample_format(name, sizeof(name), "[%s]",
		       part->name ? part->name : "kernel");
	mapping.module = psample_module_named(
		code->modules,
		part->name ? PSAMPLE_KIND_KERNEL_MODULE : PSAMPLE_KIND_KERNEL,
		name, part->base);
	if (!mapping.module)
		return;
	if (!part->name)
		code->kernel = mapping.module;
	mapping.module->namer = code->kernel;
	if (next && next->start > part->base)
		mapping.end = PSAMPLE_MIN(mapping.end, next->start);
	psample_space_add(&code->space, code->modules->memory, &mapping);
}

/* Finds out where the kernel and its modules lie, unless .listed. */
static void psample_list_kernel(struct psample_kernel_code *code)
{
	if (code->listed)
		return;
	psample_space_drop(&code->space, code->modules->memory);
	code->error = psample_kernel_parts(psample_add_kernel_part, code);
	code->hidden = code->error == -EPERM;
	code->listed = 1;
}

static void psample_locate_kernel(struct psample_kernel_code *code,
				  struct psample_log *log, uint64_t pc,
				  struct psample_frame *frame)
{
	const struct psample_mapping *mapping;
	const struct psample_module *module;

	psample_list_kernel(code);
	if (code->error)
		psample_tell(log, PSAMPLE_WARNING,
			     code->hidden ? PSAMPLE_DIAG_KERNEL_HIDDEN :
					    PSAMPLE_DIAG_NO_KALLSYMS);
	mapping = psample_mapping_at(code->space, pc);
	module = mapping ? mapping->module : code->kernel;
	frame->module = module->path;
	frame->address = code->hidden ? 0 : pc - module->base;
}

/* ---- src/lib/stacks/walker.c ---- */
/* From a sample's addresses and registers to its frames. */

enum {
	PSAMPLE_SLICES_PER_LISTING = 8, /* of the kernel's modules */
	PSAMPLE_HURRIED_DELAY = 2000000 /* nanoseconds */
};

/* The sample whose user stack is being walked. */
struct psample_subject {
	struct psample_walker *walker;
	const struct psample_record *record;
	const struct psample_process *process;
	const struct psample_mapping *last;   /* most callers are in it too */
	const struct psample_queued *unread;  /* of the backlog */
	const struct psample_raw_stack *seen; /* whose reading the walk uses */
};

/* The frames in the kernel's chain that follow the marker @context. */
static const uint64_t *psample_chain_of(const struct psample_raw_stack *stack,
					int context, unsigned *length)
{
	unsigned first = 0, end = stack ? stack->chain_length : 0;

	while (first < end && stack->chain[first++] != (uint64_t)context)
		;
	for (*length = 0; first + *length < end &&
			  stack->chain[first + *length] <
				  (uint64_t)PSAMPLE_PERF_CONTEXT_MAX;)
		++*length;
	return *length ? stack->chain + first : NULL;
}

/* Only new code takes long enough to be worth a look at the clock. */
static int psample_is_interrupted(struct psample_walker *walker)
{
	if (PSAMPLE_WITH_UNWIND &&
	    walker->unwinder->nr_examined - walker->nr_examined >=
		    PSAMPLE_EXAMINED_PER_LOOK) {
		walker->nr_examined = walker->unwinder->nr_examined;
		walker->interrupted = psample_now(PSAMPLE_THREAD_TIME) >=
				      walker->deadline;
	}
	return walker->interrupted;
}

static int psample_locate(void *context, uint64_t pc,
			  struct psample_place *place)
{
	struct psample_subject *subject = (struct psample_subject *)context;
	struct psample_tracker *tracker = subject->walker->tracker;
	const struct psample_mapping *mapping = subject->last;
	struct psample_module *module = NULL;
	const char *page;

	if (psample_is_interrupted(subject->walker))
		mapping = NULL;
	else if (!mapping || pc < mapping->start || pc >= mapping->end)
		subject->last = mapping = psample_code_at(
			tracker, subject->process, subject->record, pc);
	place->pc = pc;
	place->address = mapping ? psample_address_in(mapping, pc) : pc;
	if (mapping)
		module = mapping->module;
	else if (PSAMPLE_WITH_UNWIND &&
		 (page = psample_fixed_page(pc, &place->address)))
		module = psample_module_named(&tracker->modules,
					      PSAMPLE_KIND_UNREAD, page, 0);
	place->module = module;
	place->elf = module ? module->elf : NULL;
	place->path = module ? module->path : "";
	return module != NULL;
}

/* Without registers to say so, the code at @pc tells what machine runs it. */
static void psample_guess_machine(struct psample_tracker *tracker,
				  const struct psample_record *record, uint64_t pc,
				  struct psample_snapshot *snapshot)
{
	const struct psample_mapping *mapping = psample_code_at(
		tracker, psample_process_find(&tracker->tasks, record->pid),
		record, pc);
	const struct psample_elf *elf = mapping ? mapping->module->elf : NULL;

	memset(snapshot, 0, sizeof(*snapshot));
	snapshot->machine = elf ? elf->machine : (uint16_t)PSAMPLE_NATIVE;
	snapshot->word = elf ? elf->word : (uint8_t)sizeof(long);
	snapshot->big_endian = PSAMPLE_BIG_ENDIAN;
}

/* Callers' entries are return addresses, which may lie past their function. */
static void psample_follow_chain(struct psample_subject *subject,
				 const uint64_t *chain, unsigned length,
				 struct psample_trace *trace)
{
	unsigned i;

	for (i = 0; i < length && trace->depth < trace->capacity; i++) {
		if (!psample_locate(subject, chain[i] - (i > 0),
				    &trace->places[trace->depth]) &&
		    i)
			break;
		trace->depth++;
	}
}

/* The next of the backlog's readings of the thread that holds @address. */
static const struct psample_raw_stack *
psample_next_reading(struct psample_subject *subject, uintptr_t address)
{
	while (subject->unread) {
		const struct psample_record *queued = &subject->unread->record;
		const struct psample_raw_stack *seen = queued->stack;

		subject->unread = subject->unread->next;
		if (seen && queued->tid == subject->record->tid &&
		    address - seen->reading_start < seen->reading_size)
			return seen;
	}
	return NULL;
}

/* One walk sees one moment: a reading, or when none is left, the present. */
static int psample_peek(void *context, psample_word address, void *bytes)
{
	struct psample_subject *subject = (struct psample_subject *)context;
	const struct psample_record *record = subject->record;
	long got;

	if (PSAMPLE_WITH_RARE && !subject->seen)
		subject->seen =
			psample_next_reading(subject, (uintptr_t)address);
	if (PSAMPLE_WITH_RARE && subject->seen) {
		uintptr_t at =
			(uintptr_t)address - subject->seen->reading_start;

		return at < subject->seen->reading_size &&
		       memcpy(bytes, subject->seen->reading + at,
			      PSAMPLE_WINDOW_SIZE);
	}
	got = psample_read_thread(record->tid, (uintptr_t)address, bytes,
				  PSAMPLE_WINDOW_SIZE);
	/* A thread that has gone would also have been there sooner. */
	if (record->stack->snapshot.cut && (got > 0 || got == -ESRCH))
		subject->walker->hurry = PSAMPLE_HURRIED_POLLS;
	return got > 0;
}

/* Returns 1 + the walk's outcome, or 0 if there was nothing to walk. */
static unsigned psample_unwind_subject(struct psample_subject *subject,
				       const uint64_t *chain, unsigned length,
				       struct psample_trace *trace)
{
	struct psample_locator locator = { psample_locate, psample_peek,
					   subject };
	const struct psample_record *record = subject->record;
	const struct psample_snapshot *snapshot = &record->stack->snapshot;
	struct psample_walker *walker = subject->walker;
	struct psample_decoder *decoder = walker->unwinder->decoder;
	struct psample_snapshot guessed;
	enum psample_outcome outcome;

	if (!snapshot->word && !chain)
		return 0;
	if (!snapshot->word) {
		psample_guess_machine(walker->tracker, record, *chain,
				      &guessed);
		snapshot = &guessed;
	} else if (record->state != PSAMPLE_STATE_USER &&
		   !snapshot->stack_size &&
		   !psample_code_at(walker->tracker, subject->process, record,
				    psample_snapshot_pc(snapshot))) {
		/* In exec and exit, they belong to a program that has gone. */
		return 0;
	}
	/* Whoever asks for a small copy wants short walks. */
	if (snapshot->cut && snapshot->stack_size < PSAMPLE_DEFAULT_STACK_COPY)
		locator.peek = NULL;
	subject->unread = walker->queue;
	decoder->deadline = walker->deadline == UINT64_MAX ? 0 :
							     walker->deadline;
	if (walker->stage.setup->stacks == PSAMPLE_STACKS_FP)
		outcome = psample_unwind_chain(walker->unwinder, snapshot,
					       chain, length, &locator, trace);
	else
		do {
			subject->seen = NULL;
			outcome = psample_unwind(walker->unwinder, snapshot,
						 &locator, trace);
		} while (PSAMPLE_WITH_RARE && outcome && subject->seen);
	walker->interrupted |= decoder->unfinished;
	decoder->unfinished = 0;
	/* Likewise while it goes, unless its callers were seen before. */
	if (outcome && record->state != PSAMPLE_STATE_USER &&
	    psample_stack_is_gone(snapshot))
		return trace->depth = 0;
	if (!trace->depth)
		psample_follow_chain(subject, chain, length > 0, trace);
	return 1 + outcome;
}

/* A place with no module is a label, which its path may name. */
static void psample_add_frame(struct psample_walker *walker,
			      struct psample_record *record,
			      const struct psample_place *place)
{
	struct psample_frame *frame = &walker->frames[record->depth++];
	const struct psample_module *module = place->module;

	if (!module && *place->path)
		module = psample_module_named(&walker->tracker->modules,
					      PSAMPLE_KIND_LABEL, place->path,
					      0);
	if (!module)
		module = walker->tracker->unknown;
	frame->module = module->path;
	frame->address = module->kind == PSAMPLE_KIND_LABEL ? 0 :
							      place->address;
}

static void psample_add_user_frames(struct psample_walker *walker,
				    struct psample_record *record)
{
	const struct psample_process *process =
		psample_process_find(&walker->tracker->tasks, record->pid);
	struct psample_subject subject = { walker, record, process,
					   NULL,   NULL,   NULL };
	struct psample_trace trace = { walker->places, 0,
				       walker->capacity - record->depth };
	const struct psample_place incomplete = { walker->incomplete, NULL, "",
						  0, 0 };
	unsigned length, i;
	const uint64_t *chain = psample_chain_of(
		record->stack, PSAMPLE_PERF_CONTEXT_USER, &length);

	if (!chain && record->state == PSAMPLE_STATE_USER) {
		chain = &record->ip;
		length = 1;
	}
	if (PSAMPLE_WITH_UNWIND && record->stack && record->tid)
		record->outcome =
			psample_unwind_subject(&subject, chain, length, &trace);
	else
		psample_follow_chain(&subject, chain, length, &trace);
	for (i = 0; i < trace.depth; i++)
		psample_add_frame(walker, record, &trace.places[i]);
	if (record->outcome > 1 + PSAMPLE_STACK_WHOLE)
		psample_add_frame(walker, record, &incomplete);
}

static void psample_add_kernel_frames(struct psample_walker *walker,
				      struct psample_record *record)
{
	unsigned length, i;
	const uint64_t *chain = psample_chain_of(
		record->stack, PSAMPLE_PERF_CONTEXT_KERNEL, &length);

	for (i = 0; !i || (i < length && i + 1 < walker->capacity &&
			   !walker->kernel.hidden);
	     i++)
		psample_locate_kernel(&walker->kernel,
				      &walker->stage.setup->log,
				      chain ? chain[i] - (i > 0) : record->ip,
				      &walker->frames[record->depth++]);
}

static void psample_walk_sample(struct psample_walker *walker,
				struct psample_record *record)
{
	/* The tracker's frame is all that there is to know. */
	if (record->state == PSAMPLE_STATE_USER && !record->stack &&
	    record->frames->address)
		return;
	record->frames = walker->frames;
	record->depth = 0;
	/* MIPS does not tell where in the kernel a task switches. */
	if (record->state != PSAMPLE_STATE_USER &&
	    (record->ip || record->event < walker->stage.setup->nr_events))
		psample_add_kernel_frames(walker, record);
	psample_add_user_frames(walker, record);
	if (record->outcome && !walker->interrupted &&
	    record->event < walker->stage.setup->nr_events)
		walker->outcomes[record->outcome - 1] += record->count;
}

static void psample_explain_stacks(const struct psample_walker *walker)
{
	const uint64_t *outcomes = walker->outcomes;
	uint64_t all = 0;
	unsigned i;

	for (i = 0; i < PSAMPLE_NR_OUTCOMES; i++)
		all += outcomes[i];
	for (i = PSAMPLE_STACK_WHOLE + 1; i < PSAMPLE_NR_OUTCOMES; i++)
		if (outcomes[i] > 2 && outcomes[i] >= all / 50)
			psample_say_counts(&walker->stage.setup->log,
					   PSAMPLE_NOTE,
					   PSAMPLE_DIAG_STACKS_SHORT, "", i,
					   (outcomes[i] * 100 + all / 2) / all);
}

static int psample_walker_take(struct psample_stage *stage,
			       struct psample_record *record)
{
	struct psample_walker *walker = (struct psample_walker *)stage;
	struct psample_memory *memory = &stage->setup->memory;

	if (record->type == PSAMPLE_RECORD_SAMPLE) {
		psample_walk_sample(walker, record);
		return !walker->interrupted;
	}
	if (record->type == PSAMPLE_RECORD_START &&
	    !stage->setup->events->exclude_kernel) {
		/* Later, that would hold the target up for a millisecond. */
		psample_list_kernel(&walker->kernel);
	} else if (record->type == PSAMPLE_RECORD_SLICE) {
		walker->kernel.listed &= walker->tracker->nr_slices %
						 PSAMPLE_SLICES_PER_LISTING !=
					 0;
	} else if (record->type == PSAMPLE_RECORD_WORK && walker->hurry) {
		walker->hurry--;
		if (!record->count || record->count > PSAMPLE_HURRIED_DELAY)
			record->count = PSAMPLE_HURRIED_DELAY;
	} else if (record->type == PSAMPLE_RECORD_FINISH) {
		psample_explain_stacks(walker);
	} else if (record->type == PSAMPLE_RECORD_CLOSE) {
		psample_free(memory, walker->unwinder);
		psample_space_drop(&walker->kernel.space, memory);
		psample_free(memory, walker->places);
		psample_free(memory, walker->frames);
	}
	return 1;
}

/*
 * A profile's .start_of().
 * A start can take a search, so it is kept with all that lies between.
 */
static uint64_t psample_start_of(void *context, struct psample_module *module,
				 uint64_t address, uint64_t deadline)
{
	struct psample_walker *walker = (struct psample_walker *)context;
	const struct psample_mapping *known =
		psample_mapping_at(module->unnamed, address);
	struct psample_mapping range = { 0, address + 1, 0, NULL, 0 };

	if (known || !module->elf)
		return known ? known->start - known->offset : 0;
	walker->unwinder->decoder->search.deadline = deadline;
	range.start = psample_function_start(walker->unwinder, module->elf,
					     (psample_word)address);
	walker->unwinder->decoder->search.deadline = 0;
	if (range.start)
		psample_space_add(&module->unnamed,
				  &walker->stage.setup->memory, &range);
	return range.start;
}

/* NULL if it fails. */
static struct psample_walker *psample_add_walker(struct psample_tracker *tracker)
{
	struct psample_setup *setup = tracker->stage.setup;
	struct psample_memory *memory = &setup->memory;
	struct psample_walker *walker =
		(struct psample_walker *)psample_add_stage(setup,
							   PSAMPLE_AT_WALKER,
							   psample_walker_take,
							   sizeof(*walker));
	size_t depth = psample_share_of(memory, PSAMPLE_FOR_FRAMES) /
		       (sizeof(*walker->places) + sizeof(*walker->frames));

	if (!walker)
		return NULL;
	walker->tracker = tracker;
	walker->deadline = UINT64_MAX;
	walker->kernel.modules = &tracker->modules;
	walker->kernel.kernel = tracker->kernel;
	walker->capacity =
		setup->stacks ?
			(unsigned)PSAMPLE_MIN(depth + 2,
					      (size_t)PSAMPLE_MAX_DEPTH - 1) :
			2;
	walker->places = (struct psample_place *)psample_alloc(
		memory, walker->capacity * sizeof(*walker->places));
	walker->frames = (struct psample_frame *)psample_alloc(
		memory, (walker->capacity + 1) * sizeof(*walker->frames));
	walker->incomplete = psample_module_named(
		&tracker->modules, PSAMPLE_KIND_LABEL, "[incomplete]", 0);
	if (PSAMPLE_WITH_UNWIND)
		walker->unwinder = psample_unwinder_new(memory);
	if (!walker->places || !walker->frames || !walker->incomplete ||
	    (PSAMPLE_WITH_UNWIND && !walker->unwinder))
		psample_no_memory(&setup->log);
	else if (PSAMPLE_WITH_UNWIND && setup->stacks)
		/* A page that is read before it is written faults twice. */
		memset(walker->unwinder->sites, 0,
		       2 * sizeof(struct psample_site) *
			       walker->unwinder->nr_pairs);
	return walker;
}

/* ---- src/lib/stacks/backlog.c ---- */
/*
 * Walks through new code are slow, and a ring holds only a few milliseconds of
 * stack copies. The backlog takes what cannot be walked at once off the rings,
 * and passes it on in order: when a CPU is free, when the slice ends, or when
 * it is two thirds full. If it fills further, it thins the walks.
 */

enum {
	/* While tasks wait for a CPU, walks get this share of the time. */
	PSAMPLE_POLITE_SHARE = 32,
	PSAMPLE_BACKLOG_RETRY = 100000000, /* nanoseconds */
	PSAMPLE_MAX_LAG = 2,		   /* seconds */
	PSAMPLE_SMALL_BACKLOG = 256 << 10,
	PSAMPLE_LONGEST_READING = 128 << 10,
	PSAMPLE_NR_STRATA = 32,
	PSAMPLE_WALKS_PER_LOOK = 8 * PSAMPLE_PACE, /* at the clock */
	/* A stack's rules might keep pushing each other out of their cache. */
	PSAMPLE_MAX_WALKS = 64
};

struct psample_backlog {
	struct psample_stage stage;
	const struct psample_pipeline *pipeline;
	struct psample_walker *walker;
	uint8_t *buffer, *end; /* the latter is past the newest record */
	size_t size, longest;  /* of the buffer, and of a record in it */
	struct psample_queued *oldest, *newest;
	unsigned nr_urgent; /* records in the queue */
	unsigned attempts;  /* at the oldest record's walk */
	uint64_t worked_at, thinned;
	/* The last sample of a thread, CPU, event and state; by their hash. */
	struct psample_record *strata[PSAMPLE_NR_STRATA];
};

static struct psample_record **
psample_stratum_of(struct psample_backlog *backlog,
		   const struct psample_record *sample)
{
	return &backlog->strata[(sample->tid * 5 + (unsigned)sample->cpu * 3 +
				 sample->event * 2 + sample->state) %
				PSAMPLE_NR_STRATA];
}

/* After a loss, mappings must be read again before their process exits. */
static unsigned psample_is_urgent(const struct psample_record *record)
{
	return record->type == PSAMPLE_RECORD_SLICE ||
	       record->type == PSAMPLE_RECORD_LOST;
}

/* Beyond the next record, and the end of the buffer that it may skip. */
static size_t psample_backlog_room(const struct psample_backlog *backlog)
{
	const uint8_t *oldest = (const uint8_t *)backlog->oldest;
	size_t room = backlog->size;

	if (oldest)
		room = (size_t)(oldest - backlog->end) +
		       (oldest < backlog->end ? room : 0);
	return room - PSAMPLE_MIN(room, 2 * backlog->longest);
}

/* Returns whether the walk, if there is one, was over by @deadline. */
static int psample_pass_on(struct psample_backlog *backlog,
			   struct psample_record *record, uint64_t deadline)
{
	struct psample_walker *walker = backlog->walker;
	int done;

	walker->deadline = deadline;
	walker->queue = backlog->oldest;
	psample_push(backlog->stage.next, record);
	done = !walker->interrupted;
	walker->deadline = UINT64_MAX;
	walker->queue = NULL;
	walker->interrupted = 0;
	return done;
}

static void psample_dequeue(struct psample_backlog *backlog, uint64_t deadline)
{
	struct psample_record *record = &backlog->oldest->record;
	struct psample_record **stratum = backlog->oldest->stratum;

	if (++backlog->attempts > PSAMPLE_MAX_WALKS)
		deadline = UINT64_MAX;
	if (!psample_pass_on(backlog, record, deadline))
		return;
	if (*stratum == record)
		*stratum = NULL;
	backlog->nr_urgent -= psample_is_urgent(record);
	backlog->attempts = 0;
	backlog->oldest = backlog->oldest->next;
}

static void *psample_queue_bytes(struct psample_backlog *backlog,
				 const void *bytes, size_t size)
{
	uint8_t *copy = backlog->end;

	if (!bytes)
		return NULL;
	backlog->end += (size + 7) & ~(size_t)7;
	return memcpy(copy, bytes, size);
}

static const char *psample_queue_text(struct psample_backlog *backlog,
				      const char *text)
{
	return (const char *)psample_queue_bytes(backlog, text,
						 text ? strlen(text) + 1 : 0);
}

/* By the time of the walk, the frames past the copy may have gone. */
static void psample_queue_reading(struct psample_backlog *backlog, uint32_t tid,
				  struct psample_raw_stack *stack)
{
	size_t left = (size_t)(backlog->buffer + backlog->size - backlog->end);
	size_t most = PSAMPLE_MIN(psample_backlog_room(backlog) / 4, left);
	long got;

	most = PSAMPLE_MIN(most, (size_t)PSAMPLE_LONGEST_READING);
	stack->reading_start =
		(uintptr_t)psample_snapshot_sp(&stack->snapshot) &
		-(uintptr_t)PSAMPLE_WINDOW_SIZE;
	got = psample_read_thread(tid, stack->reading_start, backlog->end,
				  most - most % PSAMPLE_WINDOW_SIZE);
	stack->reading = backlog->end;
	stack->reading_size = (uintptr_t)PSAMPLE_MAX(got, 0L);
	backlog->end += stack->reading_size;
	if (got > PSAMPLE_DEFAULT_STACK_COPY)
		backlog->walker->hurry = PSAMPLE_HURRIED_POLLS;
}

static const struct psample_raw_stack *
psample_queue_stack(struct psample_backlog *backlog, uint32_t tid,
		    const struct psample_raw_stack *stack)
{
	struct psample_raw_stack *copy =
		(struct psample_raw_stack *)psample_queue_bytes(backlog, stack,
								sizeof(*stack));

	if (!copy)
		return NULL;
	copy->chain = (const uint64_t *)psample_queue_bytes(
		backlog, stack->chain, stack->chain_length * sizeof(uint64_t));
	if (stack->snapshot.word)
		copy->snapshot.stack = (const uint8_t *)psample_queue_bytes(
			backlog, stack->snapshot.stack,
			stack->snapshot.stack_size);
	if (PSAMPLE_WITH_RARE && stack->goes_on)
		psample_queue_reading(backlog, tid, copy);
	return copy;
}

static struct psample_record *
psample_enqueue(struct psample_backlog *backlog,
		const struct psample_record *record)
{
	struct psample_queued *queued;
	struct psample_record *copy;

	while (!psample_backlog_room(backlog))
		psample_dequeue(backlog, UINT64_MAX);
	if (!backlog->oldest ||
	    backlog->end + backlog->longest > backlog->buffer + backlog->size)
		backlog->end = backlog->buffer;
	queued = (struct psample_queued *)(void *)backlog->end;
	backlog->end += (sizeof(*queued) + 7) & ~(size_t)7;
	*(backlog->oldest ? &backlog->newest->next : &backlog->oldest) = queued;
	backlog->newest = queued;
	backlog->nr_urgent += psample_is_urgent(record);
	queued->next = NULL;
	queued->stratum = psample_stratum_of(backlog, record);
	copy = &queued->record;
	*copy = *record;
	copy->comm = psample_queue_text(backlog, record->comm);
	copy->mmap.path = psample_queue_text(backlog, record->mmap.path);
	copy->mmap.build_id = (const uint8_t *)psample_queue_bytes(
		backlog, record->mmap.build_id, record->mmap.build_id_size);
	copy->interval = (const struct psample_interval *)psample_queue_bytes(
		backlog, record->interval, sizeof(*record->interval));
	copy->stack = psample_queue_stack(backlog, record->tid, record->stack);
	copy->rest = NULL;
	return copy;
}

/*
 * Adds @sample to the last of its kind, which stands for up to 2 samples when a
 * sixth of the room is left, 3 at an eighth, and so on. That is a lower rate,
 * and leaves shares true. Returns whether it did.
 */
static int psample_thin(struct psample_backlog *backlog,
			const struct psample_record *sample)
{
	struct psample_record *last = *psample_stratum_of(backlog, sample);
	size_t stride = backlog->size / 2 /
			(psample_backlog_room(backlog) + backlog->longest);

	if (!last || last->tid != sample->tid || last->cpu != sample->cpu ||
	    last->event != sample->event || last->state != sample->state ||
	    last->span != sample->span)
		return 0;
	if (sample->time >
	    backlog->oldest->record.time + PSAMPLE_MAX_LAG * PSAMPLE_SECOND)
		stride = 4 * stride + 4;
	if (last->count + 1 >= stride)
		return 0;
	last->count += sample->count;
	last->weight += sample->weight;
	backlog->thinned += sample->count;
	return 1;
}

/* Its file may be gone by the time that the record is passed on. */
static void psample_open_early(struct psample_modules *modules,
			       const struct psample_record *record)
{
	const struct psample_mmap *mmap = &record->mmap;
	struct psample_module *module = NULL;

	if (!psample_memory_is_low(modules->memory))
		module = psample_module_get(modules, record->pid, mmap,
					    record->time);
	if (module)
		psample_module_read(modules, module, record->tid, mmap->start,
				    mmap->end);
}

static void psample_hold_back(struct psample_backlog *backlog,
			      const struct psample_record *record)
{
	if (record->type == PSAMPLE_RECORD_SAMPLE &&
	    record->event < backlog->stage.setup->nr_events) {
		if (!psample_thin(backlog, record))
			*psample_stratum_of(backlog, record) =
				psample_enqueue(backlog, record);
		return;
	}
	if (record->type == PSAMPLE_RECORD_MMAP)
		psample_open_early(&backlog->walker->tracker->modules, record);
	if (record->type == PSAMPLE_RECORD_SLICE ||
	    record->type == PSAMPLE_RECORD_COMM)
		memset(backlog->strata, 0, sizeof(backlog->strata));
	psample_enqueue(backlog, record);
}

/* The CPU time up to which this poll may walk, if other tasks are waiting. */
static uint64_t psample_polite_deadline(const struct psample_backlog *backlog)
{
	const struct psample_pipeline *pipeline = backlog->pipeline;
	uint64_t earned = (pipeline->source->drained_to - backlog->worked_at) /
			  PSAMPLE_POLITE_SHARE;

	/* That share would never catch up, and so it is left to the tasks. */
	if (psample_backlog_room(backlog) + 2 * backlog->longest <
	    backlog->size / 8 * 7)
		return 0;
	return pipeline->deadline - PSAMPLE_POLL_TIME +
	       PSAMPLE_MIN(earned, (uint64_t)PSAMPLE_POLL_TIME / 2);
}

/*
 * Holding walks back costs copies, which is only worth it on a sole CPU.
 * /proc/loadavg has three averages, then the number of tasks that could run.
 */
static int psample_cpu_is_wanted(const struct psample_setup *setup)
{
	const char *at;
	char text[64];

	if (setup->nr_cpus > 1)
		return 0;
	psample_read_file("/proc/loadavg", text, sizeof(text));
	at = strrchr(text, '.');
	return at && (at[4] != '1' || at[5] != '/');
}

static void psample_work_off(struct psample_backlog *backlog,
			     struct psample_record *work)
{
	int polite = backlog->oldest && !backlog->nr_urgent &&
		     !backlog->walker->hurry &&
		     psample_backlog_room(backlog) > backlog->size / 3 &&
		     psample_cpu_is_wanted(backlog->stage.setup);
	uint64_t deadline = polite ? psample_polite_deadline(backlog) :
				     work->time;
	uint64_t delay = polite ? PSAMPLE_BACKLOG_RETRY : 1;
	unsigned count = 0;

	while (backlog->oldest &&
	       ((count++ % PSAMPLE_WALKS_PER_LOOK && !backlog->attempts) ||
		psample_now(PSAMPLE_THREAD_TIME) < deadline))
		/* A walk starts afresh each time, so a long one needs room. */
		psample_dequeue(backlog,
				backlog->attempts ? work->time : deadline);
	backlog->worked_at = backlog->pipeline->source->drained_to;
	if (backlog->oldest && (!work->count || delay < work->count))
		work->count = delay;
}

/* Returns whether it could be passed on without delay. */
static int psample_pass_at_once(struct psample_backlog *backlog,
				struct psample_record *record)
{
	uint64_t deadline = psample_polite_deadline(backlog);

	return !backlog->oldest && backlog->pipeline->looked_at < deadline &&
	       psample_pass_on(backlog, record, deadline);
}

static int psample_backlog_take(struct psample_stage *stage,
				struct psample_record *record)
{
	struct psample_backlog *backlog = (struct psample_backlog *)stage;
	enum psample_record_type type = record->type;
	struct psample_setup *setup = stage->setup;

	if (type == PSAMPLE_RECORD_WORK) {
		psample_work_off(backlog, record);
		return 1;
	}
	if (backlog->pipeline->deadline != UINT64_MAX &&
	    (type <= PSAMPLE_RECORD_UNSAMPLED || type == PSAMPLE_RECORD_SLICE ||
	     type == PSAMPLE_RECORD_TICK)) {
		if (!psample_pass_at_once(backlog, record))
			psample_hold_back(backlog, record);
		return 0;
	}
	while (backlog->oldest)
		psample_dequeue(backlog, UINT64_MAX);
	if (type == PSAMPLE_RECORD_CLOSE)
		psample_free(&setup->memory, backlog->buffer);
	else if (backlog->thinned && type >= PSAMPLE_RECORD_FLUSH)
		psample_say_counts(&setup->log, PSAMPLE_WARNING,
				   PSAMPLE_DIAG_THINNED, "", backlog->thinned,
				   0);
	return 1;
}

/* Adds nothing if the memory is too small for a few records. */
static void psample_add_backlog(const struct psample_pipeline *pipeline,
				struct psample_walker *walker, size_t longest_record)
{
	struct psample_setup *setup = walker->stage.setup;
	size_t size = psample_share_of(&setup->memory, PSAMPLE_FOR_BACKLOG);
	size_t longest = longest_record + sizeof(struct psample_queued) +
			 sizeof(struct psample_raw_stack) + 32;
	struct psample_backlog *backlog;

	if (size > PSAMPLE_SMALL_BACKLOG)
		size *= 4;
	if (size < 4 * longest)
		return;
	backlog = (struct psample_backlog *)psample_add_stage(
		setup, PSAMPLE_AT_TRACKER - 1, psample_backlog_take,
		sizeof(*backlog));
	if (!backlog)
		return;
	backlog->pipeline = pipeline;
	backlog->walker = walker;
	backlog->size = size;
	backlog->longest = longest;
	backlog->buffer = (uint8_t *)psample_alloc(&setup->memory, size);
	if (!backlog->buffer)
		psample_no_memory(&setup->log);
}
#endif /* PSAMPLE_CORE */

/* ==== 8. Off-CPU time ==== */
#ifndef PSAMPLE_CORE

/* ---- src/lib/waits/waits.h ---- */
/* The stages that measure time off the CPU. */

/* Helper events that watch whole CPUs, whatever the target is. */
enum {
	PSAMPLE_WATCH_TURNS = PSAMPLE_TRACKING - 4,
	PSAMPLE_WATCH_TASKS,
	PSAMPLE_WATCH_TIMER_ENTRY,
	PSAMPLE_WATCH_TIMER_EXIT
};

/* ---- src/lib/waits/sleepers.c ---- */
/* A thread that is asleep from the start may never be heard from. */

struct psample_sleepers {
	struct psample_stage stage;
	struct psample_tracker *tracker;
	uint32_t stack_bytes; /* the room for them follows */
};

/* "syscall" ends with the stack pointer and the pc of a thread that sleeps. */
static void psample_sample_sleeper(struct psample_sleepers *sleepers,
				   struct psample_record sample)
{
	struct psample_raw_stack stack;
	struct psample_snapshot *snapshot = &stack.snapshot;
	uint64_t sp = 0;
	const char *at;
	char text[256];

	psample_read_text(psample_open_task_file(sample.pid, sample.tid,
						 "syscall"),
			  text, sizeof(text));
	for (at = text; (at = strchr(at, 'x'));) {
		at++;
		sp = sample.ip;
		sample.ip = psample_parse(&at, 16);
	}
	if (!sample.ip)
		return;
	memset(&stack, 0, sizeof(stack));
	psample_guess_machine(sleepers->tracker, &sample, sample.ip, snapshot);
	if (PSAMPLE_WITH_UNWIND && sleepers->stack_bytes &&
	    psample_snapshot_set_sp_pc(snapshot, sp, sample.ip)) {
		snapshot->stack = (const uint8_t *)(sleepers + 1);
		snapshot->stack_size = (uint32_t)psample_read_memory(
			sample.tid, sp, sleepers + 1, sleepers->stack_bytes);
		snapshot->cut = snapshot->stack_size == sleepers->stack_bytes;
	}
	sample.type = PSAMPLE_RECORD_SAMPLE;
	sample.stack = &stack;
	psample_push(sleepers->stage.next, &sample);
}

static int psample_sleepers_take(struct psample_stage *stage,
				 struct psample_record *record)
{
	const char *cpus = stage->setup->cpus;
	struct psample_record asleep;

	if (record->type != PSAMPLE_RECORD_FOUND ||
	    record->state != PSAMPLE_STATE_USER || record->misc == 'R')
		return 1;
	asleep = *record;
	asleep.event = PSAMPLE_TRACKING;
	asleep.cpu = cpus ? psample_next_cpu(cpus, -1) : 0;
	psample_sample_sleeper((struct psample_sleepers *)stage, asleep);
	asleep.type = PSAMPLE_RECORD_SWITCH;
	asleep.event = 0;
	asleep.misc = PSAMPLE_PERF_RECORD_MISC_SWITCH_OUT;
	psample_push(stage->next, &asleep);
	return 1;
}

/*
 * Makes up a switch for each thread that is found asleep, with a sample of the
 * event PSAMPLE_TRACKING. It copies @stack_bytes of its stack.
 */
static void psample_add_sleepers(struct psample_tracker *tracker, uint32_t stack_bytes)
{
	struct psample_sleepers *sleepers =
		(struct psample_sleepers *)psample_add_stage(
			tracker->stage.setup, PSAMPLE_AT_TRACKER + 1,
			psample_sleepers_take, sizeof(*sleepers) + stack_bytes);

	if (sleepers) {
		sleepers->tracker = tracker;
		sleepers->stack_bytes = stack_bytes;
	}
}

/* ---- src/lib/waits/waits.c ---- */
/* Time off the CPU, charged in sampling periods to the stack that waited. */

struct psample_wait {
	uint32_t tid;
	int cpu;
	enum psample_state state;
	int has_stack;	/* the switch that comes next was sampled */
	uint64_t spare; /* nanoseconds short of a period, for the next wait */
	/* What is not yet charged. Its start is 0 while the thread runs. */
	struct psample_interval interval;
	const char *span;
	struct psample_array frames;
};

struct psample_waits {
	struct psample_stage stage;
	struct psample_tracker *tracker;
	struct psample_table threads;
	int keeps_intervals;
};

static void psample_wait_from(struct psample_wait *wait, uint64_t time)
{
	memset(&wait->interval, 0, sizeof(wait->interval));
	wait->interval.start = time;
	if (wait->state == PSAMPLE_STATE_PREEMPTED)
		wait->interval.ready = time;
}

/* What is left over goes to the next wait, so that short ones add up. */
static void psample_charge_periods(struct psample_waits *waits,
				   struct psample_wait *wait,
				   struct psample_record *sample,
				   enum psample_state state, uint64_t time)
{
	uint64_t period = waits->stage.setup->events->period;

	wait->spare += time;
	if (wait->spare < period)
		return;
	sample->count = wait->spare / period;
	sample->weight = sample->count * period;
	sample->state = state;
	wait->spare -= sample->weight;
	psample_push(waits->stage.next, sample);
}

/* Up to @cause's time. Unless that is a switch, the wait goes on from there. */
static void psample_charge_wait(struct psample_waits *waits,
				struct psample_wait *wait,
				const struct psample_record *cause)
{
	const struct psample_thread *thread =
		psample_thread_find(&waits->tracker->tasks, wait->tid);
	const struct psample_frame unknown = { waits->tracker->unknown->path,
					       NULL, 0 };
	struct psample_interval *interval = &wait->interval;
	enum psample_state state = wait->state;
	struct psample_record record;
	uint64_t end = cause->time;

	if (!thread || !interval->start || end < interval->start)
		return;
	interval->unfinished = cause->type != PSAMPLE_RECORD_SWITCH;
	if (interval->ready)
		wait->state = PSAMPLE_STATE_PREEMPTED;
	else
		interval->ready = end;
	memset(&record, 0, sizeof(record));
	record.pid = thread->pid;
	record.tid = thread->tid;
	record.comm = thread->comm;
	record.span = wait->span;
	record.cpu = wait->cpu;
	/* With no stack to be had, the time still goes to the thread. */
	record.frames =
		wait->frames.count ?
			(const struct psample_frame *)wait->frames.items :
			&unknown;
	record.depth = PSAMPLE_MAX(wait->frames.count, 1u);
	record.time = end;
	psample_charge_periods(waits, wait, &record, PSAMPLE_STATE_BLOCKED,
			       interval->ready - interval->start);
	psample_charge_periods(waits, wait, &record, PSAMPLE_STATE_PREEMPTED,
			       end - interval->ready);
	record.type = PSAMPLE_RECORD_WAIT;
	record.state = state;
	record.interval = interval;
	if (PSAMPLE_WITH_WAKERS && waits->keeps_intervals)
		psample_push(waits->stage.next, &record);
	psample_wait_from(wait, end);
}

/*
 * At each switch away the sample with the stack comes first, then the record.
 */
static void psample_note_switch(struct psample_waits *waits,
				const struct psample_record *record)
{
	struct psample_memory *memory = waits->threads.memory;
	const struct psample_thread *thread = NULL;
	struct psample_wait *wait = NULL;

	if (record->tid && record->tid != UINT32_MAX)
		thread = psample_thread_of(waits->tracker, record->pid,
					   record->tid);
	if (thread && !thread->exited)
		wait = (struct psample_wait *)psample_table_get(&waits->threads,
								&record->tid);
	if (!wait)
		return;
	if (record->type == PSAMPLE_RECORD_SAMPLE) {
		wait->interval.start = wait->frames.count = 0;
		if (record->depth <= wait->frames.capacity ||
		    !psample_memory_is_low(memory))
			psample_array_append(memory, &wait->frames,
					     record->frames,
					     sizeof(*record->frames),
					     record->depth);
	} else if (!(record->misc & PSAMPLE_PERF_RECORD_MISC_SWITCH_OUT)) {
		psample_charge_wait(waits, wait, record);
		wait->interval.start = 0;
	} else if (record->event != PSAMPLE_TRACKING) {
		wait->frames.count *= (uint32_t)wait->has_stack;
		wait->cpu = record->cpu;
		wait->span = record->span;
		wait->state =
			record->misc & PSAMPLE_PERF_RECORD_MISC_SWITCH_OUT_PREEMPT ?
				PSAMPLE_STATE_PREEMPTED :
				PSAMPLE_STATE_BLOCKED;
		psample_wait_from(wait, record->time);
	}
	wait->has_stack = record->type == PSAMPLE_RECORD_SAMPLE;
}

static void psample_note_culprit(struct psample_waits *waits,
				 const struct psample_record *record)
{
	struct psample_wait *wait = (struct psample_wait *)psample_table_lookup(
		&waits->threads, &record->parent_tid);
	struct psample_tree_thread *culprit;

	/* A sleeper is found in /proc ahead of the records from before that. */
	if (!wait || record->time < wait->interval.start ||
	    (record->misc && wait->interval.ready))
		return;
	culprit = record->misc ? &wait->interval.waker : &wait->interval.holder;
	culprit->pid = record->pid;
	culprit->tid = record->tid;
	/* It is a table's key, so nothing may follow the name. */
	memset(culprit->comm, 0, sizeof(culprit->comm));
	memcpy(culprit->comm, record->comm,
	       strlen(record->comm) % sizeof(culprit->comm));
	if (record->misc) {
		wait->interval.cause = (enum psample_cause)record->misc;
		wait->interval.ready = record->time;
	}
}

/* Does for one thread what @record asks. Returns whether it is still wanted. */
static int psample_visit_wait(struct psample_waits *waits,
			      struct psample_wait *wait,
			      const struct psample_record *record)
{
	const struct psample_thread *thread =
		psample_thread_find(&waits->tracker->tasks, wait->tid);
	const struct psample_frame *frames =
		(const struct psample_frame *)wait->frames.items;
	uint32_t i;

	if (!thread || thread->exited || record->type == PSAMPLE_RECORD_CLOSE)
		return 0;
	if (record->type == PSAMPLE_RECORD_MARK)
		for (i = 0; i < wait->frames.count; i++)
			psample_module_of(frames[i].module)->marked = 1;
	else if (record->type != PSAMPLE_RECORD_START)
		psample_charge_wait(waits, wait, record);
	else if (wait->interval.start)
		psample_wait_from(wait, record->time);
	return record->type != PSAMPLE_RECORD_STOP;
}

static void psample_visit_waits(struct psample_waits *waits,
				const struct psample_record *record)
{
	uint32_t id;

	/* Downwards, since the last takes the place of one that is removed. */
	for (id = waits->threads.array.count; id; id--) {
		struct psample_wait *wait =
			(struct psample_wait *)psample_table_at(&waits->threads,
								id);

		if (psample_visit_wait(waits, wait, record))
			continue;
		psample_array_free(waits->threads.memory, &wait->frames);
		psample_table_remove(&waits->threads, id);
	}
	if (!waits->threads.array.count)
		psample_table_free(&waits->threads);
}

static int psample_waits_take(struct psample_stage *stage,
			      struct psample_record *record)
{
	struct psample_waits *waits = (struct psample_waits *)stage;
	struct psample_wait *wait;

	switch (record->type) {
	case PSAMPLE_RECORD_SWITCH:
		psample_note_switch(waits, record);
		break;
	case PSAMPLE_RECORD_CULPRIT:
		if (PSAMPLE_WITH_WAKERS)
			psample_note_culprit(waits, record);
		return 0;
	case PSAMPLE_RECORD_SAMPLE:
		if (record->event >= stage->setup->nr_events) {
			psample_note_switch(waits, record);
			break;
		}
		/* fall through */
	case PSAMPLE_RECORD_FORK:
	case PSAMPLE_RECORD_EXIT:
		/* It is running, so the record that ended any wait was lost. */
		wait = (struct psample_wait *)psample_table_lookup(
			&waits->threads, &record->tid);
		if (wait)
			wait->interval.start = 0;
		break;
	case PSAMPLE_RECORD_START:
	case PSAMPLE_RECORD_SLICE:
	case PSAMPLE_RECORD_FLUSH:
	case PSAMPLE_RECORD_MARK:
	case PSAMPLE_RECORD_STOP:
	case PSAMPLE_RECORD_CLOSE:
		psample_visit_waits(waits, record);
		break;
	default:
		break;
	}
	return 1;
}

/* Turns those into samples in the states BLOCKED and PREEMPTED. */
static void psample_add_waits(struct psample_tracker *tracker, int keeps_intervals)
{
	struct psample_setup *setup = tracker->stage.setup;
	struct psample_waits *waits = (struct psample_waits *)psample_add_stage(
		setup, PSAMPLE_AT_WALKER + 1, psample_waits_take,
		sizeof(*waits));

	if (waits) {
		waits->tracker = tracker;
		waits->keeps_intervals = keeps_intervals;
		psample_table_init(&waits->threads, &setup->memory,
				   sizeof(struct psample_wait),
				   sizeof(uint32_t));
	}
}

/* Nothing can be tried to tell this: before Linux 4.17 a flag never comes. */
static int psample_tells_of_preemption(void)
{
	struct utsname system;
	const char *release = system.release;
	uint64_t version;

	uname(&system);
	version = psample_parse(&release, 10) << 8;
	release += *release == '.';
	return (version | psample_parse(&release, 10)) >= (4 << 8 | 17);
}

/* Asks for switch records, and for a helper that samples at each switch. */
static void psample_ask_for_switches(struct psample_perf *perf)
{
	struct psample_setup *setup = perf->setup;
	struct psample_perf_event_attr attr = perf->attr;
	struct psample_event *helper;

	attr.context_switch = 1;
	if (!psample_is_clock(setup->events)) {
		psample_say(&setup->log, -EINVAL, PSAMPLE_DIAG_WAITS_NEED_CLOCK,
			    setup->events->name, 0, 0);
	} else if (!psample_perf_adopt(perf, &attr)) {
		psample_tell(&setup->log, -EOPNOTSUPP,
			     PSAMPLE_DIAG_NO_SWITCHES);
	} else if (setup->events->exclude_kernel) {
		psample_tell(&setup->log, PSAMPLE_DEGRADED,
			     PSAMPLE_DIAG_NO_WAIT_STACKS);
	} else {
		helper = &setup->events[setup->nr_events + perf->nr_helpers++];
		helper->type = PSAMPLE_PERF_TYPE_SOFTWARE;
		helper->config = PSAMPLE_PERF_COUNT_SW_CONTEXT_SWITCHES;
		helper->period = 1;
		if (!psample_tells_of_preemption())
			psample_tell(&setup->log, PSAMPLE_WARNING,
				     PSAMPLE_DIAG_NO_PREEMPTION);
	}
}

/* ---- src/lib/waits/wakers.c ---- */
/*
 * Who ends a wait, and who has the CPU meanwhile. Either may be any task, so
 * these events watch whole CPUs, and their records go no further.
 */

#define PSAMPLE_FIRST_PID_NAMESPACE 0xeffffffcu /* its inode */

enum {
	/* A tracepoint's flags are its third byte. */
	PSAMPLE_IN_INTERRUPT = 0x08 | 0x10 | 0x40,
	PSAMPLE_NR_TURNS = 32,
	PSAMPLE_NR_SEEN = 256,
	/* Nobody is to blame for fewer nanoseconds of waiting for a CPU. */
	PSAMPLE_LEAST_DELAY = 200000
};

struct psample_turn {
	uint64_t start;
	uint32_t pid, tid;
};

struct psample_cpu_history {
	struct psample_turn turns[PSAMPLE_NR_TURNS];
	uint32_t last;
	int in_timer;
};

/* A task may be gone from /proc by the time that its name is wanted. */
struct psample_seen_task {
	uint64_t ready; /* since when it waits for a CPU, or 0 */
	uint32_t tid;
	int16_t is_target, left; /* 1 + the CPU that it was preempted on */
	char comm[16];
};

struct psample_wakers {
	struct psample_stage stage;
	struct psample_tracker *tracker;
	struct psample_cpu_history *cpus; /* NULL unless intervals are kept */
	uint32_t pid_offset;		  /* in a record of sched_waking */
	struct psample_seen_task seen[PSAMPLE_NR_SEEN];
};

/* It takes the place of another, and is named @comm unless that is NULL. */
static struct psample_seen_task *psample_see(struct psample_wakers *wakers,
					     uint32_t tid, const char *comm)
{
	struct psample_seen_task *task = &wakers->seen[tid % PSAMPLE_NR_SEEN];

	if (task->tid != tid)
		memset(task, 0, sizeof(*task));
	task->tid = tid;
	if (comm)
		memcpy(task->comm, comm, strlen(comm) % sizeof(task->comm) + 1);
	return task;
}

static const char *psample_name_of(struct psample_wakers *wakers, uint32_t pid,
				   uint32_t tid)
{
	struct psample_seen_task *task = psample_see(wakers, tid, NULL);
	struct psample_task_stat stat;

	if (!task->comm[0])
		psample_see(wakers, tid,
			    psample_read_stat(pid, tid, &stat) ? stat.comm :
								 "[unknown]");
	return task->comm;
}

static void psample_blame(struct psample_wakers *wakers,
			  struct psample_record *culprit, uint32_t victim,
			  enum psample_cause cause)
{
	if ((int32_t)culprit->tid < 0 || cause > PSAMPLE_CAUSE_TASK ||
	    !wakers->cpus)
		culprit->tid = 0;
	culprit->type = PSAMPLE_RECORD_CULPRIT;
	culprit->comm = culprit->tid ? psample_name_of(wakers, culprit->pid,
						       culprit->tid) :
				       "";
	culprit->parent_tid = victim;
	culprit->misc = cause;
	psample_push(wakers->stage.next, culprit);
}

/*
 * The raw record follows its size. The name, if it is there, ends at the pid.
 */
static void psample_note_wakeup(struct psample_wakers *wakers,
				struct psample_record *record)
{
	const char *raw = (const char *)record->rest + 4;
	struct psample_seen_task *task;
	uint32_t tid;

	if (record->rest_size < wakers->pid_offset + 8)
		return;
	memcpy(&tid, raw + wakers->pid_offset, sizeof(tid));
	task = psample_see(wakers, tid,
			   wakers->pid_offset >= 24 ?
				   raw + wakers->pid_offset - 16 :
				   NULL);
	if (!task->is_target &&
	    !psample_thread_find(&wakers->tracker->tasks, tid))
		return;
	if (!task->ready)
		task->ready = record->time;
	psample_blame(wakers, record, tid,
		      wakers->cpus && wakers->cpus[record->cpu].in_timer ?
			      PSAMPLE_CAUSE_TIMER :
		      raw[2] & PSAMPLE_IN_INTERRUPT ? PSAMPLE_CAUSE_INTERRUPT :
						      PSAMPLE_CAUSE_TASK);
}

static void psample_note_fork(struct psample_wakers *wakers,
			      const struct psample_record *record)
{
	char comm[16];

	memcpy(comm,
	       psample_name_of(wakers, record->parent_pid, record->parent_tid),
	       sizeof(comm));
	psample_see(wakers, record->tid, comm);
}

/* A switch away ends a turn, and the next is nobody's until one comes in. */
static void psample_note_turn(struct psample_cpu_history *cpu,
			      const struct psample_record *record)
{
	struct psample_turn *turn = &cpu->turns[cpu->last % PSAMPLE_NR_TURNS];

	turn->pid = record->pid;
	turn->tid = record->tid;
	cpu->in_timer = 0;
	if (!(record->misc & PSAMPLE_PERF_RECORD_MISC_SWITCH_OUT))
		return;
	turn = &cpu->turns[++cpu->last % PSAMPLE_NR_TURNS];
	turn->start = record->time;
	turn->tid = 0;
}

/* Sets the IDs in @record to whoever had @cpu for longest since @ready. */
static void psample_find_holder(const struct psample_cpu_history *cpu,
				uint64_t ready, struct psample_record *record)
{
	const struct psample_turn *turns[PSAMPLE_NR_TURNS];
	uint64_t sums[PSAMPLE_NR_TURNS], most = 0, end = record->time, start;
	uint32_t victim = record->tid, i, first;

	record->tid = 0;
	for (i = 0; i < PSAMPLE_NR_TURNS && end > ready; i++) {
		turns[i] = &cpu->turns[(cpu->last - i) % PSAMPLE_NR_TURNS];
		start = PSAMPLE_MAX(turns[i]->start, ready);
		sums[i] = 0;
		for (first = 0; turns[first]->tid != turns[i]->tid;)
			first++;
		sums[first] += end - start;
		end = start;
		if (sums[first] > most && turns[i]->tid != victim) {
			most = sums[first];
			record->pid = turns[i]->pid;
			record->tid = turns[i]->tid;
		}
	}
}

/* A thread that is woken may be queued on another CPU than it left. */
static void psample_follow_target(struct psample_wakers *wakers,
				  const struct psample_record *record)
{
	struct psample_seen_task *task = psample_see(wakers, record->tid, NULL);
	int preempted = record->misc &
			PSAMPLE_PERF_RECORD_MISC_SWITCH_OUT_PREEMPT;
	struct psample_record holder;

	if (wakers->cpus &&
	    !(record->misc & PSAMPLE_PERF_RECORD_MISC_SWITCH_OUT) &&
	    task->ready && record->time > task->ready + PSAMPLE_LEAST_DELAY) {
		holder = *record;
		psample_find_holder(&wakers->cpus[task->left ? task->left - 1 :
							       record->cpu],
				    task->ready, &holder);
		psample_blame(wakers, &holder, record->tid,
			      PSAMPLE_CAUSE_UNKNOWN);
	}
	task->is_target = 1;
	task->ready = preempted ? record->time : 0;
	task->left = (int16_t)(preempted ? record->cpu + 1 : 0);
}

static int psample_wakers_take(struct psample_stage *stage,
			       struct psample_record *record)
{
	struct psample_wakers *wakers = (struct psample_wakers *)stage;

	if (record->event < PSAMPLE_WATCH_TASKS ||
	    record->event > PSAMPLE_WATCH_TIMER_EXIT ||
	    record->type == PSAMPLE_RECORD_LOST) {
		if (record->type == PSAMPLE_RECORD_SWITCH)
			psample_follow_target(wakers, record);
		return 1;
	}
	if (record->event != PSAMPLE_WATCH_TASKS)
		wakers->cpus[record->cpu].in_timer = record->event ==
						     PSAMPLE_WATCH_TIMER_ENTRY;
	else if (record->type == PSAMPLE_RECORD_SAMPLE)
		psample_note_wakeup(wakers, record);
	else if (record->type == PSAMPLE_RECORD_SWITCH)
		psample_note_turn(&wakers->cpus[record->cpu], record);
	else if (record->type == PSAMPLE_RECORD_COMM)
		psample_see(wakers, record->tid, record->comm);
	else if (record->type == PSAMPLE_RECORD_FORK)
		psample_note_fork(wakers, record);
	return 0;
}

/*
 * Opens the tracepoint @name on every CPU, or with NULL the records of its
 * switches. Returns whether it could.
 */
static int psample_watch(struct psample_perf *perf, unsigned event, const char *folder,
			 const char *name)
{
	struct psample_perf_event_attr attr;
	int cpu, cgroup = perf->cgroup, opened = 0;
	char path[96];

	psample_idle_attr(perf, &attr);
	attr.disabled = !perf->setup->on_exec;
	attr.exclude_kernel = attr.exclude_hv = 0;
	attr.sample_type = PSAMPLE_PERF_SAMPLE_IP | PSAMPLE_PERF_SAMPLE_TID |
			   PSAMPLE_PERF_SAMPLE_TIME | PSAMPLE_PERF_SAMPLE_ID;
	attr.context_switch = !name;
	attr.comm = attr.task = !name && event == PSAMPLE_WATCH_TASKS;
	if (name) {
		psample_format(path, sizeof(path), "%s/%s/id", folder, name);
		attr.type = PSAMPLE_PERF_TYPE_TRACEPOINT;
		attr.config = (uint64_t)psample_read_number(path, 0);
		attr.sample_period = 1;
		if (event == PSAMPLE_WATCH_TASKS)
			attr.sample_type |= PSAMPLE_PERF_SAMPLE_RAW;
	}
	perf->setup->events[event].period = 1;
	perf->cgroup = 0;
	for (cpu = 0; cpu < (int)perf->setup->nr_cpus; cpu++)
		opened |= !psample_attach_as(perf, &attr, event, -1, cpu);
	perf->cgroup = cgroup;
	return opened;
}

/* 0 if it is of no use: in a container, it has the host's number for a task. */
static uint32_t psample_find_pid_offset(const char *folder)
{
	struct stat status;
	char path[96], text[1024];
	const char *at;

	psample_format(path, sizeof(path), "%s/sched/sched_waking/format",
		       folder);
	if (psample_read_file(path, text, sizeof(text)) <= 0 ||
	    !(at = strstr(text, " pid;")) || !(at = strchr(at, ':')) ||
	    (!stat("/proc/self/ns/pid", &status) &&
	     status.st_ino != PSAMPLE_FIRST_PID_NAMESPACE))
		return 0;
	at++;
	return (uint32_t)psample_parse(&at, 10);
}

/*
 * Gives a record for each wake-up, with its cause in .misc, and one
 * with no cause for whoever kept a thread from its CPU. @folder has the
 * tracepoints. Returns whether wake-ups are traced.
 */
static int psample_add_wakers(struct psample_tracker *tracker,
			      struct psample_perf *perf, const char *folder,
			      int keeps_intervals)
{
	struct psample_setup *setup = perf->setup;
	size_t nr_cpus = keeps_intervals ? setup->nr_cpus : 0;
	struct psample_wakers *wakers =
		(struct psample_wakers *)psample_add_stage(
			setup, PSAMPLE_BEFORE_BOOKS - 1, psample_wakers_take,
			sizeof(*wakers) + nr_cpus * sizeof(*wakers->cpus));
	int traced;

	if (!wakers)
		return 0;
	wakers->tracker = tracker;
	wakers->pid_offset = psample_find_pid_offset(folder);
	traced = wakers->pid_offset &&
		 psample_watch(perf, PSAMPLE_WATCH_TASKS, folder,
			       "sched/sched_waking");
	if (!nr_cpus)
		return traced;
	wakers->cpus = (struct psample_cpu_history *)(wakers + 1);
	psample_watch(perf, PSAMPLE_WATCH_TASKS, NULL, NULL);
	if (!traced)
		psample_tell(&setup->log, PSAMPLE_NOTE, PSAMPLE_DIAG_NO_WAKERS);
	else if (psample_watch(perf, PSAMPLE_WATCH_TIMER_EXIT, folder,
			       "timer/hrtimer_expire_exit"))
		psample_watch(perf, PSAMPLE_WATCH_TIMER_ENTRY, folder,
			      "timer/hrtimer_expire_entry");
	return traced;
}
#endif /* PSAMPLE_CORE */

/* ==== 9. Spans ==== */
#ifndef PSAMPLE_CORE

/* ---- src/lib/spans/spans.h ---- */
/* Spans that the program marks. They label its samples, and become records. */

/* ---- src/lib/spans/spans.c ---- */
/* Threads put marks in one ring, which is read in step with the records. */

enum {
	PSAMPLE_MOST_MARKS = 8192,
	PSAMPLE_MAX_SPAN_DEPTH = 8,
	PSAMPLE_SPAN_TICK = 100000000 /* nanoseconds, while marks keep coming */
};

struct psample_mark {
	uint64_t time;
	const char *name;
	uint32_t tid; /* 0 until the rest is written */
};

/* The spans that a thread is in. Deeper ones are only counted. */
struct psample_nest {
	uint32_t tid, depth;
	uint64_t told; /* records have been given up to here */
	struct psample_mark begins[PSAMPLE_MAX_SPAN_DEPTH];
};

struct psample_spans {
	struct psample_stage stage;
	const struct psample_pipeline *pipeline;
	struct psample_tracker *tracker;
	struct psample_trigger *trigger;
	struct psample_table nests;
	uint32_t pid, size;
	uint64_t last_mark;
	struct psample_mark *marks;
	/* These are shared with the program's threads. */
	uint32_t running, head, tail, overflowed, refused;
};

static uint32_t psample_shared(const uint32_t *word)
{
	return __atomic_load_n(word, __ATOMIC_ACQUIRE);
}

static void psample_share(uint32_t *word, uint32_t value)
{
	__atomic_store_n(word, value, __ATOMIC_RELEASE);
}

/*
 * Begins a span, or with NULL ends one. Any thread may, without the lock.
 * After one mark is dropped, all are, until the open spans are given up.
 */
static int psample_mark_span(struct psample_spans *spans, const char *name)
{
	uint32_t head = psample_shared(&spans->head);
	struct psample_mark *mark;

	if (!psample_shared(&spans->running))
		return 0;
	do {
		if (psample_shared(&spans->overflowed) ||
		    (int32_t)(head - psample_shared(&spans->tail)) >=
			    (int32_t)spans->size) {
			__atomic_fetch_add(&spans->refused, name != NULL,
					   __ATOMIC_RELAXED);
			psample_share(&spans->overflowed, 1);
			return -ENOBUFS;
		}
	} while (!__atomic_compare_exchange_n(&spans->head, &head, head + 1, 1,
					      __ATOMIC_RELAXED,
					      __ATOMIC_RELAXED));
	mark = &spans->marks[head & (spans->size - 1)];
	mark->time = psample_now(PSAMPLE_MONOTONIC);
	mark->name = name;
	psample_share(&mark->tid, (uint32_t)psample_syscall(SYS_gettid));
	return 0;
}

/* How many of its spans are kept. */
static uint32_t psample_kept_depth(const struct psample_nest *nest)
{
	return PSAMPLE_MIN(nest->depth, (uint32_t)PSAMPLE_MAX_SPAN_DEPTH);
}

static void psample_drop_spans(struct psample_spans *spans, uint32_t count)
{
	struct psample_record record;

	memset(&record, 0, sizeof(record));
	record.type = PSAMPLE_RECORD_DROPPED;
	record.count = count;
	psample_push(spans->stage.next, &record);
	psample_tell(&spans->stage.setup->log, PSAMPLE_WARNING,
		     PSAMPLE_DIAG_SPANS_DROPPED);
}

/*
 * Gives the record of the span at @depth, which has ended if that is as deep.
 */
static void psample_tell_span(struct psample_spans *spans,
			      const struct psample_nest *nest, unsigned depth,
			      uint64_t end)
{
	const struct psample_thread *thread =
		psample_thread_of(spans->tracker, spans->pid, nest->tid);
	const struct psample_mark *begin = &nest->begins[depth];
	struct psample_interval interval;
	struct psample_record record;

	memset(&interval, 0, sizeof(interval));
	memset(&record, 0, sizeof(record));
	interval.start = PSAMPLE_MAX(begin->time, nest->told);
	interval.ready = record.time = PSAMPLE_MAX(end, interval.start);
	interval.depth = depth;
	interval.unfinished = depth < nest->depth;
	record.type = PSAMPLE_RECORD_SPAN;
	record.pid = spans->pid;
	record.tid = nest->tid;
	record.comm = thread ? thread->comm : NULL;
	record.span = begin->name;
	record.interval = &interval;
	psample_push(spans->stage.next, &record);
	/* One that never ends is told of once. */
	if (interval.start <= begin->time + spans->trigger->limit)
		psample_judge_cycle(spans->trigger, begin->time, end);
}

static void psample_take_mark(struct psample_spans *spans,
			      const struct psample_mark *mark)
{
	struct psample_nest *nest = (struct psample_nest *)psample_table_get(
		&spans->nests, &mark->tid);

	spans->last_mark = mark->time;
	if (!mark->name) {
		if (nest && nest->depth &&
		    --nest->depth < PSAMPLE_MAX_SPAN_DEPTH)
			psample_tell_span(spans, nest, nest->depth, mark->time);
	} else if (nest && nest->depth++ < PSAMPLE_MAX_SPAN_DEPTH) {
		nest->begins[nest->depth - 1] = *mark;
	} else {
		psample_drop_spans(spans, 1);
	}
}

static void psample_take_marks(struct psample_spans *spans, uint64_t until)
{
	const struct psample_nest *nests;
	struct psample_mark *mark;
	uint32_t count, i;

	while (mark = &spans->marks[spans->tail & (spans->size - 1)],
	       psample_shared(&mark->tid) && mark->time <= until) {
		psample_take_mark(spans, mark);
		mark->tid = 0;
		psample_share(&spans->tail, spans->tail + 1);
	}
	if (!psample_shared(&spans->overflowed) ||
	    spans->tail != psample_shared(&spans->head))
		return;
	psample_share(&spans->overflowed, 0);
	count = __atomic_exchange_n(&spans->refused, 0, __ATOMIC_RELAXED);
	nests = (const struct psample_nest *)spans->nests.array.items;
	for (i = 0; i < spans->nests.array.count; i++)
		count += psample_kept_depth(&nests[i]);
	psample_table_free(&spans->nests);
	psample_drop_spans(spans, count);
}

/* Tells of the open spans so far, and forgets the threads that have none. */
static void psample_cut_spans(struct psample_spans *spans, uint64_t time)
{
	/* Until then, one that has exited may have ends still to be read. */
	int settled = spans->tail == psample_shared(&spans->head) &&
		      !psample_shared(&spans->overflowed);
	uint32_t id, i;

	for (id = spans->nests.array.count; id; id--) {
		struct psample_nest *nest =
			(struct psample_nest *)psample_table_at(&spans->nests,
								id);

		if (!nest->depth ||
		    (settled && !psample_task_exists(nest->tid))) {
			psample_table_remove(&spans->nests, id);
			continue;
		}
		for (i = 0; i < psample_kept_depth(nest); i++)
			psample_tell_span(spans, nest, i, time);
		nest->told = time;
	}
}

static int psample_spans_take(struct psample_stage *stage,
			      struct psample_record *record)
{
	struct psample_spans *spans = (struct psample_spans *)stage;
	uint64_t now = spans->pipeline->now;
	const struct psample_nest *nest;

	if (record->type != PSAMPLE_RECORD_CLOSE)
		psample_take_marks(spans, now);
	switch (record->type) {
	case PSAMPLE_RECORD_SAMPLE:
	case PSAMPLE_RECORD_SWITCH:
		nest = (const struct psample_nest *)psample_table_lookup(
			&spans->nests, &record->tid);
		if (nest && nest->depth)
			record->span =
				nest->begins[psample_kept_depth(nest) - 1].name;
		break;
	case PSAMPLE_RECORD_WORK:
		if (spans->running && spans->last_mark + PSAMPLE_SECOND > now &&
		    (!record->count || record->count > PSAMPLE_SPAN_TICK))
			record->count = PSAMPLE_SPAN_TICK;
		break;
	case PSAMPLE_RECORD_START:
		psample_share(&spans->running, 1);
		break;
	case PSAMPLE_RECORD_SLICE:
	case PSAMPLE_RECORD_FLUSH:
		psample_cut_spans(spans, now);
		break;
	case PSAMPLE_RECORD_STOP:
		psample_share(&spans->running, 0);
		psample_take_marks(spans, UINT64_MAX);
		psample_cut_spans(spans, now);
		/* fall through */
	case PSAMPLE_RECORD_CLOSE:
		psample_table_free(&spans->nests);
		break;
	default:
		break;
	}
	return 1;
}

/* NULL if it fails. */
static struct psample_spans *psample_add_spans(struct psample_pipeline *pipeline,
					       struct psample_tracker *tracker,
					       struct psample_trigger *trigger)
{
	struct psample_memory *memory = &pipeline->setup.memory;
	uint32_t size = PSAMPLE_MOST_MARKS;
	struct psample_spans *spans;

	while (size > 1 && size * sizeof(struct psample_mark) >
				   psample_share_of(memory, PSAMPLE_FOR_SPANS))
		size /= 2;
	spans = (struct psample_spans *)psample_add_stage(
		&pipeline->setup, PSAMPLE_AT_BOOKS, psample_spans_take,
		sizeof(*spans) + size * sizeof(*spans->marks));
	if (!spans)
		return NULL;
	spans->pipeline = pipeline;
	spans->tracker = tracker;
	spans->trigger = trigger;
	spans->pid = (uint32_t)getpid();
	spans->size = size;
	spans->marks = (struct psample_mark *)(spans + 1);
	psample_table_init(&spans->nests, memory, sizeof(struct psample_nest),
			   sizeof(uint32_t));
	return spans;
}
#endif /* PSAMPLE_CORE */

/* ==== 10. Guards against long runs, missing samples, odd kernels and odd boards ==== */
#ifndef PSAMPLE_CORE

/* ---- src/lib/pipeline/sweep.c ---- */
/* Frees the modules that no mapping and no later stage has a use for. */

static void psample_tree_mark(const struct psample_tree *tree)
{
	const struct psample_stack *stack;
	uint32_t id;

	for (id = 1; (stack = psample_stack_at(tree, id)); id++)
		stack->module->marked = 1;
}

static void psample_mark_mapped(const struct psample_array *processes)
{
	const struct psample_process *all =
		(const struct psample_process *)processes->items;
	const struct psample_mapping *mapping;
	uint64_t at;
	uint32_t i;

	for (i = 0; i < processes->count; i++)
		for (at = 0; (mapping = psample_space_above(all[i].space, at));
		     at = mapping->end)
			mapping->module->marked = 1;
}

/* A newer module may have taken its slot. */
static void psample_unlist(struct psample_table *table,
			   const struct psample_module *module)
{
	uint32_t id = psample_table_find(table, &module->identity);
	const struct psample_module_slot *slot =
		(const struct psample_module_slot *)psample_table_at(table, id);

	if (slot && slot->module == module)
		psample_table_remove(table, id);
}

static void psample_sweep_modules(struct psample_tracker *tracker)
{
	struct psample_modules *modules = &tracker->modules;
	struct psample_module **link = &modules->first, *module;

	if (modules->count <= 2 * tracker->modules_kept + 64)
		return;
	psample_mark_mapped(&tracker->tasks.processes.array);
	psample_announce(tracker->stage.next, PSAMPLE_RECORD_MARK, 0);
	while ((module = *link)) {
		/* Labels and the kernel's parts always stay. */
		if (module->marked || module->identity.pid == UINT32_MAX) {
			module->marked = 0;
			link = &module->next;
			continue;
		}
		psample_unlist(&modules->table, module);
		psample_module_free(modules, link);
	}
	tracker->modules_kept = modules->count;
}

/* ---- src/lib/guards/books.h ---- */
/*
 * The books hold the samples against the kernel's own count of CPU time or of
 * events, on each CPU. What is missing beyond doubt is passed on as unsampled.
 */

enum {
	PSAMPLE_USER_TIME,
	PSAMPLE_SYSTEM_TIME,
	PSAMPLE_IDLE_TIME,
	PSAMPLE_OTHER_TIME, /* stolen, or in interrupts */
	PSAMPLE_NR_TIMES
};

/* Nanoseconds by /proc, since the start. */
struct psample_times {
	uint64_t sum[PSAMPLE_NR_TIMES], last[PSAMPLE_NR_TIMES];
};

/* Of one event on one CPU, in weight. */
struct psample_account {
	uint64_t sampled, unsampled;
	uint64_t busy; /* as .sampled, but for the idle task */
};

struct psample_cpu_books {
	struct psample_times times;
	struct psample_account accounts[PSAMPLE_MAX_EVENTS];
};

/* Of one event over all CPUs. */
struct psample_ledger {
	uint64_t samples, sampled, unsampled;
	uint64_t longest_period;
	struct psample_counter counter;
};

struct psample_books {
	struct psample_stage stage;
	struct psample_source *source;
	struct psample_cpu_books *cpus;
	int running, saw_setuid;
	unsigned looks; /* for a setuid program, in this slice */
	uint64_t lost, exits;
	uint64_t next_balance;	    /* in time since the start */
	struct psample_times times; /* the target's */
	struct psample_ledger ledgers[PSAMPLE_MAX_EVENTS];
};

/* ---- src/lib/guards/causes.c ---- */
/* A cause of missing samples is only named on evidence. */

enum {
	PSAMPLE_PF_EXITING = 4,
	PSAMPLE_MAX_LOOKS = 64 /* at processes that have exited, in a slice */
};

/* Gathers evidence, from a task's exit, of why samples may be missing. */
static void psample_note_exit(struct psample_books *books,
			      const struct psample_record *record)
{
	uint32_t pid = record->pid;
	struct psample_task_stat stat;

	books->exits++;
	/* A setuid program sheds its events, which tell of it as of an exit. */
	if (books->stage.setup->scope != PSAMPLE_SELF && pid == record->tid &&
	    books->looks++ < PSAMPLE_MAX_LOOKS && psample_task_exists(pid) &&
	    psample_read_stat(pid, pid, &stat))
		books->saw_setuid |= !(stat.flags & PSAMPLE_PF_EXITING);
}

/* The code that says why so many samples are @missing. */
static unsigned psample_name_cause(const struct psample_books *books, uint64_t missing)
{
	const struct psample_setup *setup = books->stage.setup;

	if (setup->cpu_wide)
		return PSAMPLE_DIAG_UNSAMPLED;
	/* Each task leaves up to a period unsampled, on each CPU. */
	if (books->exits * setup->nr_cpus >= missing &&
	    books->lost < missing / 2)
		return PSAMPLE_DIAG_SHORT_TASKS;
	/* A clock that has just replaced a silent PMU has not run either. */
	if (books->saw_setuid ||
	    (setup->on_exec && !books->ledgers->counter.enabled_ns &&
	     !setup->log.said[PSAMPLE_DIAG_PMU_SILENT]))
		return PSAMPLE_DIAG_SETUID;
	return PSAMPLE_DIAG_UNSAMPLED;
}

/* ---- src/lib/guards/books.c ---- */
enum {
	PSAMPLE_BALANCE_REST = 1000,  /* times as long as the last one took */
	PSAMPLE_LEAST_SHORTFALL = 10, /* in samples */
	PSAMPLE_TIME_SLACK =
		30000000 /* nanoseconds, for the rounding in /proc */
};

/* Inlined, its dozen uses would be larger on 32 bits. */
static __attribute__((noinline)) uint64_t psample_excess(uint64_t a, uint64_t b)
{
	return a > b ? a - b : 0;
}

/* A target that is reaped takes its time with it; what it had is kept. */
static void psample_note_times(struct psample_times *times, const uint64_t *ms,
			       int running)
{
	unsigned i;

	for (i = 0; i < PSAMPLE_NR_TIMES; i++) {
		if (running)
			times->sum[i] += psample_excess(ms[i], times->last[i]) *
					 PSAMPLE_MILLISECOND;
		times->last[i] = ms[i];
	}
}

/* "cpuN user nice system idle iowait irq softirq steal", in ticks. */
static void psample_read_cpu_times(struct psample_books *books)
{
	const struct psample_setup *setup = books->stage.setup;
	struct psample_lines lines;
	const char *line;
	uint64_t cpu, ticks[8], ms[PSAMPLE_NR_TIMES];
	unsigned i;

	psample_lines_open(&lines, psample_open_file("/proc/stat", NULL));
	psample_next_line(&lines);
	while ((line = psample_next_line(&lines)) && !strncmp(line, "cpu", 3)) {
		line += 3;
		cpu = psample_parse(&line, 10);
		for (i = 0; i < PSAMPLE_COUNT(ticks); i++)
			ticks[i] =
				psample_parse(&line, 10) * PSAMPLE_MS_PER_TICK;
		ms[PSAMPLE_USER_TIME] = ticks[0] + ticks[1];
		ms[PSAMPLE_SYSTEM_TIME] = ticks[2];
		ms[PSAMPLE_IDLE_TIME] = ticks[3] + ticks[4];
		ms[PSAMPLE_OTHER_TIME] = ticks[7];
		if (setup->cpu_wide)
			ms[PSAMPLE_OTHER_TIME] += ticks[5] + ticks[6];
		if (cpu < setup->nr_cpus)
			psample_note_times(&books->cpus[cpu].times, ms,
					   books->running);
	}
	psample_lines_close(&lines);
}

static void psample_read_times(struct psample_books *books)
{
	const struct psample_setup *setup = books->stage.setup;
	const uint32_t *ids = (const uint32_t *)setup->targets.items;
	uint64_t ms[PSAMPLE_NR_TIMES] = { 0 };
	struct psample_task_stat stat;
	uint32_t i;

	for (i = 0; i < setup->targets.count; i++) {
		psample_read_stat(ids[i],
				  setup->scope == PSAMPLE_THREADS ? ids[i] : 0,
				  &stat);
		ms[PSAMPLE_USER_TIME] += stat.user_ms;
		ms[PSAMPLE_SYSTEM_TIME] += stat.system_ms;
	}
	psample_note_times(&books->times, ms, books->running);
	psample_read_cpu_times(books);
}

/*
 * How much of the time @watched a clock owes no samples for, at the most: that
 * in a mode which is left out, and that whose mode /proc has not told yet.
 */
static uint64_t psample_excused(const struct psample_event *event,
				const uint64_t *times, uint64_t watched)
{
	uint64_t owed = times[event->exclude_user ? PSAMPLE_SYSTEM_TIME :
						    PSAMPLE_USER_TIME];
	uint64_t rest = psample_excess(watched, owed);

	if (!psample_is_clock(event) ||
	    (!event->exclude_user && !event->exclude_kernel))
		return 0;
	/* The kernel only estimates the split, from its own ticks. */
	return rest + PSAMPLE_MIN(rest, owed) / 4 + PSAMPLE_TIME_SLACK;
}

/* Passes on what is newly @missing of @due, once that is beyond doubt. */
static uint64_t psample_write_off(struct psample_books *books,
				  struct psample_record *record,
				  uint64_t missing, uint64_t known,
				  uint64_t due)
{
	struct psample_ledger *ledger = &books->ledgers[record->event];
	uint64_t period =
		PSAMPLE_MAX(ledger->longest_period,
			    books->stage.setup->events[record->event].period);

	record->weight = psample_excess(missing, known);
	if (missing < due / 20 ||
	    record->weight / PSAMPLE_LEAST_SHORTFALL <= period)
		return 0;
	ledger->unsampled += record->weight;
	psample_push(books->stage.next, record);
	return record->weight;
}

/*
 * An idle CPU may take no samples, so a whole one owes only its time @awake.
 * /proc has two accounts of that, and each shows the least that is missing:
 * its ticks are lost with ours when timers come late, and what is not idle
 * includes the idle task's interrupts.
 */
static uint64_t psample_missing_awake(const struct psample_event *event,
				      const struct psample_account *account,
				      const uint64_t *times, uint64_t awake)
{
	uint64_t ticked = PSAMPLE_MIN(
		psample_excess(awake, times[PSAMPLE_OTHER_TIME]),
		times[PSAMPLE_USER_TIME] + times[PSAMPLE_SYSTEM_TIME]);
	uint64_t by_ticks = psample_excess(
		ticked, account->busy + psample_excused(event, times, ticked));
	uint64_t by_idling = psample_excess(
		awake, account->sampled + psample_excused(event, times, awake));

	return psample_excess(PSAMPLE_MAX(by_ticks, by_idling),
			      PSAMPLE_TIME_SLACK);
}

/* Returns what the CPU owed. A clock runs on through time that is stolen. */
static uint64_t psample_balance_cpu(struct psample_books *books,
				    struct psample_record *record)
{
	const struct psample_setup *setup = books->stage.setup;
	const struct psample_event *event = &setup->events[record->event];
	const struct psample_ledger *ledger = &books->ledgers[record->event];
	struct psample_cpu_books *cpu = &books->cpus[record->cpu];
	struct psample_account *account = &cpu->accounts[record->event];
	const uint64_t *times = cpu->times.sum;
	struct psample_counter counter =
		books->source->read(books->source, record->event, record->cpu);
	uint64_t due = psample_is_clock(event) ? counter.running_ns :
						 counter.value;
	uint64_t missing = psample_excess(due, account->sampled);

	if (psample_is_clock(event) && setup->cpu_wide) {
		due = psample_excess(due, times[PSAMPLE_IDLE_TIME]);
		missing = psample_missing_awake(event, account, times, due);
	} else if (psample_is_clock(event)) {
		due = psample_excess(due, times[PSAMPLE_OTHER_TIME]);
		missing = psample_excess(
			due,
			account->sampled +
				psample_excused(event, books->times.sum,
						ledger->counter.running_ns));
	}
	/* If the period varies, one CPU's samples can stand for another's. */
	if (!event->period)
		missing = PSAMPLE_MIN(
			missing,
			account->unsampled +
				psample_excess(ledger->counter.value,
					       ledger->sampled +
						       ledger->unsampled));
	account->unsampled += psample_write_off(books, record, missing,
						account->unsampled, due);
	return setup->cpu_wide ? 0 : due;
}

/* /proc also counts the time of tasks that have no event, or have shed it. */
static void psample_balance(struct psample_books *books, unsigned index,
			    uint64_t time)
{
	const struct psample_setup *setup = books->stage.setup;
	const struct psample_event *event = &setup->events[index];
	struct psample_ledger *ledger = &books->ledgers[index];
	const uint64_t *times = books->times.sum;
	uint64_t used = times[PSAMPLE_USER_TIME] + times[PSAMPLE_SYSTEM_TIME],
		 due = 0;
	struct psample_record record;

	memset(&record, 0, sizeof(record));
	record.type = PSAMPLE_RECORD_UNSAMPLED;
	record.event = index;
	record.time = time;
	ledger->counter = books->source->read(books->source, index, -1);
	/* Only rings give a count for each CPU, and it may be of others. */
	if (!books->source->ring_size)
		due = ledger->counter.running_ns;
	else if (!setup->cpu_wide || setup->scope == PSAMPLE_WHOLE_CPUS)
		for (; record.cpu < (int)setup->nr_cpus; record.cpu++)
			due += psample_balance_cpu(books, &record);
	if (psample_is_clock(event) && setup->scope == PSAMPLE_PROCESSES &&
	    !setup->cpus)
		due = PSAMPLE_MAX(due,
				  psample_excess(used, PSAMPLE_TIME_SLACK));
	record.cpu = -1;
	psample_write_off(
		books, &record,
		psample_excess(due, ledger->sampled +
					    psample_excused(event, times, due)),
		ledger->unsampled, due);
}

/* That reads every thread's counters, so with many it is done seldom. */
static void psample_balance_all(struct psample_books *books, uint64_t time)
{
	const struct psample_setup *setup = books->stage.setup;
	uint64_t began = psample_now(PSAMPLE_THREAD_TIME);
	unsigned i;

	for (i = 0; i < setup->nr_events; i++)
		psample_balance(books, i, time);
	books->next_balance = time - setup->origin +
			      (psample_now(PSAMPLE_THREAD_TIME) - began) *
				      PSAMPLE_BALANCE_REST;
}

static void psample_explain_event(const struct psample_books *books,
				  unsigned index)
{
	struct psample_setup *setup = books->stage.setup;
	const struct psample_event *event = &setup->events[index];
	const struct psample_ledger *ledger = &books->ledgers[index];
	uint64_t due = ledger->sampled + ledger->unsampled;
	uint64_t period = event->period ?
				  event->period :
				  1 + ledger->sampled / (ledger->samples + 1);
	uint64_t counted = ledger->counter.value;
	/* A task that ends leaves unsampled the period that it had reached. */
	uint64_t periods_left =
		ledger->unsampled / PSAMPLE_MAX(period, ledger->longest_period);

	/* The kernel may give a short task's sample a period not yet served. */
	if (!event->period && counted &&
	    ledger->sampled >
		    counted + counted / 7 + PSAMPLE_LEAST_SHORTFALL * period)
		psample_say_counts(&setup->log, PSAMPLE_WARNING,
				   PSAMPLE_DIAG_OVERWEIGHT, event->name,
				   ledger->sampled * 100 / counted, 0);
	if (ledger->unsampled > due / 7)
		psample_say_counts(&setup->log, PSAMPLE_WARNING,
				   psample_name_cause(books, periods_left),
				   event->name,
				   (ledger->unsampled * 100 + due / 2) / due,
				   due / period);
	else if (ledger->samples || books->lost || setup->off_cpu ||
		 setup->log.said[PSAMPLE_DIAG_PMU_SILENT])
		return;
	else if (psample_is_clock(event))
		psample_say_counts(
			&setup->log, PSAMPLE_WARNING, PSAMPLE_DIAG_TOO_BRIEF,
			event->exclude_user || event->exclude_kernel ?
				", perhaps in the mode that is left out" :
				"",
			ledger->counter.running_ns / 1000, 0);
	else
		psample_say_counts(&setup->log, PSAMPLE_WARNING,
				   PSAMPLE_DIAG_TOO_FEW_EVENTS, event->name,
				   ledger->counter.value, 0);
}

static void psample_books_enter(struct psample_books *books,
				const struct psample_record *record)
{
	unsigned cpu = (unsigned)record->cpu % books->stage.setup->nr_cpus;
	struct psample_account *account =
		&books->cpus[cpu].accounts[record->event];
	struct psample_ledger *ledger = &books->ledgers[record->event];

	account->sampled += record->weight;
	if (record->state != PSAMPLE_STATE_IDLE)
		account->busy += record->weight;
	ledger->sampled += record->weight;
	ledger->samples += record->count;
	if (record->count == 1)
		ledger->longest_period =
			PSAMPLE_MAX(ledger->longest_period, record->weight);
}

static int psample_books_take(struct psample_stage *stage,
			      struct psample_record *record)
{
	struct psample_books *books = (struct psample_books *)stage;
	const struct psample_setup *setup = stage->setup;
	enum psample_record_type type = record->type;
	unsigned i;

	if (type <= PSAMPLE_RECORD_DUPLICATE &&
	    record->event < setup->nr_events) {
		psample_books_enter(books, record);
	} else if (type == PSAMPLE_RECORD_LOST) {
		books->lost += record->count;
	} else if (type == PSAMPLE_RECORD_EXIT && !setup->cpu_wide) {
		psample_note_exit(books, record);
	} else if (type == PSAMPLE_RECORD_SLICE) {
		books->looks = 0;
	} else if (type == PSAMPLE_RECORD_START ||
		   type == PSAMPLE_RECORD_STOP) {
		psample_read_times(books);
		books->running = type == PSAMPLE_RECORD_START;
	} else if (type == PSAMPLE_RECORD_TICK &&
		   record->time >= setup->origin + books->next_balance) {
		psample_read_times(books);
		psample_balance_all(books, record->time);
	} else if (type == PSAMPLE_RECORD_FINISH) {
		psample_balance_all(books, record->time);
		for (i = 0; i < setup->nr_events; i++)
			psample_explain_event(books, i);
	}
	return 1;
}

/* NULL if it fails. */
static struct psample_books *psample_add_books(struct psample_setup *setup,
					       struct psample_source *source)
{
	struct psample_books *books = (struct psample_books *)psample_add_stage(
		setup, PSAMPLE_AT_BOOKS, psample_books_take,
		sizeof(*books) + setup->nr_cpus * sizeof(*books->cpus));

	if (books) {
		books->source = source;
		books->next_balance = PSAMPLE_SECOND / 2;
		books->cpus = (struct psample_cpu_books *)(books + 1);
	}
	return books;
}

/* ---- src/lib/guards/guards.h ---- */
/* Stages that keep perf events true on odd kernels and boards. */

/* ---- src/lib/guards/duplicates.c ---- */
/*
 * A thread that was born while we attached may have its own event and an
 * inherited one. Only the first to be heard from counts.
 */

enum {
	/* Starting afresh costs a thread at most one sample. */
	PSAMPLE_MAX_FIRST_IDS = 16384
};

struct psample_first_id {
	uint32_t tid;
	uint16_t cpu, event;
	uint64_t id;
};

struct psample_duplicates {
	struct psample_stage stage;
	const struct psample_perf *perf;
	struct psample_table first_ids;
};

/* The new thread's ID may have been another's. */
static void psample_forget_first_ids(struct psample_duplicates *duplicates,
				     uint32_t tid)
{
	const struct psample_setup *setup = duplicates->stage.setup;
	struct psample_first_id key = { tid, 0, 0, 0 }, *first;

	for (key.cpu = 0; key.cpu < setup->nr_cpus; key.cpu++) {
		for (key.event = 0; key.event <= PSAMPLE_TRACKING;
		     key.event++) {
			first = (struct psample_first_id *)psample_table_lookup(
				&duplicates->first_ids, &key);
			if (first)
				first->id = 0;
		}
	}
}

static int psample_duplicates_take(struct psample_stage *stage,
				   struct psample_record *record)
{
	struct psample_duplicates *duplicates =
		(struct psample_duplicates *)stage;
	struct psample_table *ids = &duplicates->first_ids;
	struct psample_first_id key = { record->writer, (uint16_t)record->cpu,
					(uint16_t)record->event, 0 },
				*first;

	if (record->type == PSAMPLE_RECORD_CLOSE ||
	    ids->array.count >= PSAMPLE_MAX_FIRST_IDS)
		psample_table_free(ids);
	if (!duplicates->perf->raced || record->type > PSAMPLE_RECORD_SWITCH)
		return 1;
	first = (struct psample_first_id *)psample_table_get(ids, &key);
	if (first && !first->id)
		first->id = record->id;
	if (first && first->id != record->id) {
		if (record->type != PSAMPLE_RECORD_SAMPLE)
			return 0;
		/* The counters have it twice too, so the books must see it. */
		record->type = PSAMPLE_RECORD_DUPLICATE;
	} else if (record->type == PSAMPLE_RECORD_FORK) {
		psample_forget_first_ids(duplicates, record->tid);
	}
	return 1;
}

/* Drops the records of events that a thread has twice. */
static void psample_guard_duplicates(struct psample_perf *perf)
{
	struct psample_duplicates *duplicates =
		(struct psample_duplicates *)psample_add_stage(
			perf->setup, PSAMPLE_BEFORE_BOOKS,
			psample_duplicates_take, sizeof(*duplicates));

	if (!duplicates)
		return;
	duplicates->perf = perf;
	psample_table_init(&duplicates->first_ids, &perf->setup->memory,
			   sizeof(struct psample_first_id),
			   offsetof(struct psample_first_id, id));
	perf->may_race = 1;
}

/* ---- src/lib/guards/hotplug.c ---- */
/* A CPU that goes offline drops its events for good, and their time stops. */

struct psample_hotplug {
	struct psample_stage stage;
	struct psample_perf *perf;
	int just_started;  /* too briefly for a coarse clock to have moved */
	uint32_t *enabled; /* each CPU's time at the last look, cut short */
};

/* The old descriptors stay in the table, closed, for what they counted. */
static void psample_replug(struct psample_perf *perf, int cpu)
{
	struct psample_descriptor *descriptor;
	uint32_t i;

	for (i = 0; (descriptor = psample_descriptor_at(perf, i)); i++) {
		if (descriptor->cpu != cpu || descriptor->fd < 0)
			continue;
		psample_descriptor_read(descriptor);
		close(descriptor->fd);
		descriptor->fd = -1;
		if (!descriptor->event)
			psample_say(&perf->setup->log, PSAMPLE_WARNING,
				    PSAMPLE_DIAG_CPU_UNPLUGGED, "",
				    (uint32_t)cpu, 0);
	}
	psample_attach_cpu(perf, -1, cpu);
	for (; (descriptor = psample_descriptor_at(perf, i)); i++)
		if (!perf->setup->events[descriptor->event].dormant)
			ioctl(descriptor->fd, PSAMPLE_PERF_EVENT_IOC_ENABLE, 0);
}

static uint64_t psample_enabled_on(const struct psample_perf *perf, int cpu)
{
	struct psample_descriptor *descriptor;
	uint64_t sum = 0;
	uint32_t i;

	for (i = 0; (descriptor = psample_descriptor_at(perf, i)); i++) {
		if (descriptor->cpu != cpu || descriptor->fd < 0)
			continue;
		psample_descriptor_read(descriptor);
		sum += descriptor->counter.enabled_ns;
	}
	return sum;
}

static int psample_hotplug_take(struct psample_stage *stage,
				struct psample_record *record)
{
	struct psample_hotplug *hotplug = (struct psample_hotplug *)stage;
	int cpu;

	hotplug->just_started |= record->type == PSAMPLE_RECORD_START;
	if (record->type != PSAMPLE_RECORD_TICK)
		return 1;
	for (cpu = 0; cpu < (int)stage->setup->nr_cpus; cpu++) {
		uint32_t enabled =
			(uint32_t)psample_enabled_on(hotplug->perf, cpu);

		if ((!enabled || enabled == hotplug->enabled[cpu]) &&
		    !hotplug->just_started)
			psample_replug(hotplug->perf, cpu);
		hotplug->enabled[cpu] = enabled;
	}
	hotplug->just_started = 0;
	return 1;
}

/* Attaches again to CPUs that come back online. */
static void psample_guard_hotplug(struct psample_perf *perf)
{
	struct psample_hotplug *hotplug =
		(struct psample_hotplug *)psample_add_stage(
			perf->setup, PSAMPLE_BEFORE_BOOKS, psample_hotplug_take,
			sizeof(*hotplug) +
				perf->setup->nr_cpus * sizeof(uint32_t));

	if (hotplug) {
		hotplug->perf = perf;
		hotplug->enabled = (uint32_t *)(hotplug + 1);
	}
}

/* ---- src/lib/guards/standby.c ---- */
/* A PMU whose interrupt is not wired up opens, and may even count. */

enum {
	PSAMPLE_SILENCE_MS = 200, /* on a CPU, before its PMU is given up on */
	PSAMPLE_ENOUGH_EVENTS = 100000
};

struct psample_standby {
	struct psample_stage stage;
	struct psample_perf *perf;
	struct psample_books *books;
	unsigned index; /* the clock's as an event; 0 once it took over */
	uint64_t forks;
};

static int psample_pmu_is_silent(const struct psample_standby *standby, int cpu)
{
	const struct psample_setup *setup = standby->stage.setup;
	const struct psample_event *event = setup->events;
	struct psample_source *source = &standby->perf->source;
	uint64_t enough = event->period ? event->period :
					  (uint64_t)PSAMPLE_ENOUGH_EVENTS;
	struct psample_counter counter;

	if (standby->books->cpus[cpu].accounts->sampled || standby->books->lost)
		return 0;
	counter = source->read(source, 0, cpu);
	if (counter.running_ns < PSAMPLE_SILENCE_MS * PSAMPLE_MILLISECOND)
		return 0;
	/* Each task starts a period of its own. */
	if (counter.value)
		return counter.value / 2 >
		       enough * (standby->perf->descriptors.array.count +
				 standby->forks);
	/* Whatever runs takes cycles and instructions, but a CPU may idle. */
	return event->type == PSAMPLE_PERF_TYPE_HARDWARE &&
	       event->config <= PSAMPLE_PERF_COUNT_HW_INSTRUCTIONS &&
	       !(setup->cpu_wide && event->exclude_kernel);
}

/* The two events change places, and the clock begins with empty books. */
static void psample_take_over(struct psample_standby *standby)
{
	struct psample_setup *setup = standby->stage.setup;
	struct psample_books *books = standby->books;
	struct psample_event silent = setup->events[0];
	struct psample_descriptor *one;
	uint32_t i;

	setup->events[0] = setup->events[standby->index];
	setup->events[0].dormant = 0;
	silent.dormant = 1;
	setup->events[standby->index] = silent;
	for (i = 0; (one = psample_descriptor_at(standby->perf, i)); i++) {
		if (one->event == standby->index) {
			one->event = 0;
			ioctl(one->fd, PSAMPLE_PERF_EVENT_IOC_ENABLE, 0);
		} else if (!one->event) {
			one->event = standby->index;
			ioctl(one->fd, PSAMPLE_PERF_EVENT_IOC_DISABLE, 0);
		}
	}
	memset(books->ledgers, 0, sizeof(struct psample_ledger));
	for (i = 0; i < setup->nr_cpus; i++)
		memset(books->cpus[i].accounts, 0,
		       sizeof(struct psample_account));
	standby->index = 0;
}

static int psample_standby_take(struct psample_stage *stage,
				struct psample_record *record)
{
	struct psample_standby *standby = (struct psample_standby *)stage;
	struct psample_setup *setup = stage->setup;
	int cpu;

	standby->forks += record->type == PSAMPLE_RECORD_FORK;
	for (cpu = 0; record->type == PSAMPLE_RECORD_TICK && standby->index &&
		      cpu < (int)setup->nr_cpus;
	     cpu++) {
		if (!psample_pmu_is_silent(standby, cpu))
			continue;
		psample_say(&setup->log, PSAMPLE_DEGRADED,
			    PSAMPLE_DIAG_PMU_SILENT, setup->events->name,
			    (uint32_t)cpu, 0);
		psample_announce(stage->next, PSAMPLE_RECORD_RESET,
				 record->time);
		psample_take_over(standby);
	}
	return 1;
}

/* Keeps cpu-clock ready, to take over if event 0's PMU is silent on any CPU. */
static void psample_guard_pmu(struct psample_perf *perf, struct psample_books *books)
{
	struct psample_setup *setup = perf->setup;
	struct psample_standby *standby;
	struct psample_log unheard; /* the clock's limits do not matter yet */
	unsigned i;

	/* Time is sampled already, and the books will tell of the silence. */
	for (i = 0; i < setup->nr_events; i++)
		if (psample_is_clock(&setup->events[i]))
			return;
	standby = (struct psample_standby *)psample_add_stage(
		setup, PSAMPLE_BEFORE_BOOKS, psample_standby_take,
		sizeof(*standby));
	if (!standby)
		return;
	standby->perf = perf;
	standby->books = books;
	standby->index = setup->nr_events + perf->nr_helpers++;
	setup->events[standby->index] = setup->events[0];
	setup->events[standby->index].dormant = 1;
	memset(&unheard, 0, sizeof(unheard));
	unheard.words = setup->log.words;
	psample_use_clock(&setup->events[standby->index], &unheard);
}
#endif /* PSAMPLE_CORE */

/* ==== 11. Captures ==== */
#ifndef PSAMPLE_CORE

/* ---- src/lib/capture/writer.h ---- */
/* Encodes a capture's chunks, and queues them until they are wanted. */

enum {
	PSAMPLE_MAX_NUMBER = 10 /* bytes */
};

/* Its payload follows it. Its number and checksum come on the way out. */
struct psample_chunk {
	struct psample_chunk *next;
	uint64_t time; /* the end of its slice, in microseconds */
	uint16_t size, epoch;
	uint8_t kind;
};

struct psample_writer {
	struct psample_memory *memory;
	struct psample_chunk *first, *last;
	size_t queued;		   /* bytes */
	uint64_t total;		   /* that were ever queued */
	struct psample_chunk open; /* being written, unless its kind is 0 */
	int failed; /* a chunk found no memory, so no later one is kept */
	uint8_t payload[PSAMPLE_MAX_PAYLOAD];
};

/* ---- src/lib/capture/writer.c ---- */
/* Ends the open chunk, and opens one of @kind unless that is 0. */
static void psample_write_chunk(struct psample_writer *writer, int kind)
{
	struct psample_chunk *open = &writer->open, *chunk = NULL;
	size_t size = sizeof(*chunk) + open->size;

	if (open->kind && !writer->failed) {
		chunk = (struct psample_chunk *)psample_alloc(writer->memory,
							      size);
		writer->failed = !chunk;
	}
	if (chunk) {
		*chunk = *open;
		memcpy(chunk + 1, writer->payload, open->size);
		*(writer->last ? &writer->last->next : &writer->first) = chunk;
		writer->last = chunk;
		writer->queued += size;
		writer->total += size;
	}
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

static void psample_write_number(struct psample_writer *writer, uint64_t value)
{
	for (; value > 127; value >>= 7)
		writer->payload[writer->open.size++] = (uint8_t)(value | 128);
	writer->payload[writer->open.size++] = (uint8_t)value;
}

/*
 * Makes room for @size bytes in a chunk of @kind. If that takes a new chunk, it
 * starts with the number @first. Returns whether it did.
 */
static int psample_write_needs(struct psample_writer *writer, int kind, size_t size,
			       uint64_t first)
{
	if (writer->open.kind == kind &&
	    writer->open.size + size <= PSAMPLE_MAX_PAYLOAD)
		return 0;
	psample_write_chunk(writer, kind);
	psample_write_number(writer, first);
	return 1;
}

static void psample_write_string(struct psample_writer *writer,
				 const void *bytes, size_t size)
{
	size = PSAMPLE_MIN(size, (size_t)PSAMPLE_MAX_STRING);
	psample_write_number(writer, size);
	memcpy(writer->payload + writer->open.size, bytes, size);
	writer->open.size = (uint16_t)(writer->open.size + size);
}

static void psample_write_text(struct psample_writer *writer, const char *text)
{
	psample_write_string(writer, text, strlen(text));
}

/* A key and a value, unless that is zero. */
static void psample_write_pair(struct psample_writer *writer, unsigned key,
			       uint64_t value)
{
	if (!value)
		return;
	psample_write_number(writer, key);
	psample_write_number(writer, value);
}

/* Fields that are zero or empty are left out. */
static void psample_write_field(struct psample_writer *writer, unsigned key,
				uint64_t value)
{
	psample_write_pair(writer, 2 * key, value);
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

/* ---- src/lib/capture/armor.h ---- */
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
	uint64_t total; /* bytes taken */
	uint32_t id;
	uint32_t number;      /* of the last data line */
	uint32_t filled;      /* bytes in @payload */
	uint32_t group_bytes; /* those included */
	uint32_t next_repair;
	uint32_t ends_due;
	int closing; /* the group takes no more */
	struct psample_galois field;
	uint8_t payload[PSAMPLE_ARMOR_PAYLOAD];
	uint8_t repairs[PSAMPLE_ARMOR_REPAIRS][PSAMPLE_ARMOR_PAYLOAD];
};

/* In microseconds. A console's lets most times take one byte of a slow line. */
static inline uint32_t psample_time_unit(const struct psample_armor *armor)
{
	return armor ? 20 : 1;
}

/* ---- src/lib/capture/armor.c ---- */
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
	if (armor->closing)
		return 0;
	size = PSAMPLE_MIN(size, PSAMPLE_ARMOR_PAYLOAD - armor->filled);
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

	text += psample_format(line, PSAMPLE_ARMOR_LINE, "%c%u%c",
			       PSAMPLE_ARMOR_MARK, armor->number, (int)kind);
	text = psample_armor_word(text, armor->id | armor->group_bytes << 16);
	for (int i = 0; i < PSAMPLE_ARMOR_PAYLOAD; i += 4)
		text = psample_armor_word(
			text, (uint32_t)psample_decode(payload + i, 4, 0));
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

/* ---- src/lib/capture/output.h ---- */
/* Hands one capture's chunks to a write callback, as bytes or as lines. */

struct psample_output {
	psample_write_fn *write;
	void *context;
	struct psample_armor *armor; /* NULL for plain bytes */
	int keeps; /* chunks stay in the queue, for a flight recording */
	struct psample_chunk *kept; /* the last of those that was put */
	uint16_t sequence;
	uint8_t ended; /* the capture's last chunk has been put */
	unsigned size, sent, line_size, line_sent;
	char line[PSAMPLE_ARMOR_LINE];
	uint8_t bytes[2 * PSAMPLE_MAX_PAYLOAD];
};

/* ---- src/lib/capture/output.c ---- */
enum {
	PSAMPLE_LINES_PER_STEP = 8
};

/* Begins a capture. */
static void psample_output_begin(struct psample_output *output)
{
	output->kept = NULL;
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

/* Returns whether there was room. */
static int psample_output_put(struct psample_output *output,
			      const struct psample_chunk *chunk)
{
	unsigned size = PSAMPLE_CHUNK_HEAD + chunk->size;
	uint8_t *start = output->bytes + output->size, *at = start + 3;

	if (output->size + size + PSAMPLE_CHUNK_TAIL > sizeof(output->bytes))
		return 0;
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

/* With @pause, it also writes what would be held back for more to come. */
static int psample_output_lines(struct psample_output *output, int pause)
{
	unsigned left = PSAMPLE_LINES_PER_STEP;
	int error;

	while (!(error = psample_output_send(output, output->line,
					     output->line_size,
					     &output->line_sent))) {
		output->line_sent = 0;
		output->line_size = (unsigned)psample_armor_line(output->armor,
								 output->line);
		if (output->line_size && !--left)
			return 1;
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
 * Writes some of @writer's queue, up to the capture's end. Returns 0, 1 if
 * there is more, -EAGAIN or the callback's error.
 */
static int psample_output_step(struct psample_output *output,
			       struct psample_writer *writer)
{
	struct psample_chunk *chunk;
	int error;

	for (;;) {
		chunk = output->kept ? output->kept->next : writer->first;
		if (output->ended)
			chunk = NULL;
		if (!chunk || !psample_output_put(output, chunk))
			break;
		if (output->keeps)
			output->kept = chunk;
		else
			psample_writer_drop(writer, NULL);
	}
	if (PSAMPLE_WITH_CONSOLE && output->armor)
		error = psample_output_lines(output, !chunk);
	else
		error = psample_output_send(output, output->bytes, output->size,
					    &output->sent);
	if (error)
		return error;
	output->size = output->sent = 0;
	return chunk != NULL;
}

/* ---- src/lib/capture/capture.h ---- */
/*
 * The sink that writes the profile out as a capture. At the end of a slice it
 * freezes the slice's counts. Two jobs then take bounded steps: one writes
 * what is new and the counts, and one learns and writes names.
 */

enum {
	PSAMPLE_RUN = 256 /* of counts that are sorted together */
};

/* In the capture, each ID is one higher than here: the first is "[other]". */

struct psample_epoch_module {
	struct psample_module *module;
	uint32_t unnamed;     /* the last of its frames that wait for a name */
	uint64_t rests_until; /* its symbols were read lately */
};

struct psample_epoch_frame {
	uint64_t address;
	uint32_t module;
	uint32_t unnamed; /* the one before it in its module's list */
};

struct psample_epoch_function {
	uint64_t start;
	uint32_t module, has_name;
	uint32_t size, told_size;
};

struct psample_jit_frame {
	uint64_t address;
	struct psample_module *module;
};

/* What the capture has been told since its last header. */
struct psample_epoch {
	uint32_t number, last_module;
	int begun;
	uint32_t threads, stacks, span_names,
		diagnostics; /* the last in bytes */
	struct psample_table modules, frames, functions;
};

/* A slice, open or frozen. */
struct psample_slice {
	uint64_t stats[PSAMPLE_NR_STATS];
	struct psample_array intervals;
	struct psample_tallies counts;
};

/* The job of writing a frozen slice. */
struct psample_slice_job {
	const struct psample_tree *tree; /* NULL when there is none */
	uint32_t threads, stacks;	 /* how many of those it needs */
	uint32_t looked_at;		 /* stacks whose frames are known */
	uint32_t highest_frame;		 /* in the open chunk of stacks */
	uint32_t sorted, written;	 /* counts */
	uint32_t intervals, last_end;	 /* visits to them; in the open chunk */
	struct psample_slice slice;
	uint64_t order[PSAMPLE_RUN]; /* their ranks, and places in the run */
	const struct psample_kept_interval *slots[PSAMPLE_INTERVAL_SLOTS];
};

/* The job of naming frames, a module at a time. */
struct psample_names_job {
	uint32_t module; /* 0 when there is none */
	int begun, asking, looked_up, has_news;
	uint32_t asked_module, asked_frame; /* how far that has come */
	uint32_t written, items_left;	    /* functions; of this step */
	uint32_t before; /* the last frame that stays in the module's list */
	uint64_t cost, starts_cost, looked_at; /* CPU times */
	struct psample_table jit_frames;       /* unnamed, of earlier slices */
};

struct psample_capture {
	struct psample_stage stage;
	struct psample_profile *profile;
	uint64_t date, epoch_start; /* times are in nanoseconds */
	uint64_t window;	    /* of a flight recording, or 0 */
	uint64_t slice_start;
	unsigned flags; /* the header's */
	int stopped, write_error;
	int blocked; /* the write callback has not taken everything */
	int streaming, epoch_is_ending;
	int flushing; /* the jobs are being completed, outside any poll */
	int patient;  /* its polls hold up nobody */
	int put_off;  /* the last poll left it no time */
	int paced;    /* for a console at 115200 baud */
	struct psample_chunk *saving_to;  /* a save's last, but for its end */
	struct psample_array diagnostics; /* each a code's byte, and a string */
	struct psample_table span_names;  /* their IDs hold for every epoch */
	struct psample_epoch epoch;
	struct psample_names_job names;
	uint64_t totals[PSAMPLE_NR_STATS];
	struct psample_slice slice;
	struct psample_slice_job job;
	struct psample_writer writer;
	struct psample_tree old_tree; /* of an epoch that is ending */
	char title[512];
	struct psample_output output;
};

/* Ends the slice at @time, and writes it with all its names at once. */
static void psample_capture_flush(struct psample_capture *capture, uint64_t time);

/* Makes room in a chunk headed by the slice's times. Says if it is new. */
static int psample_write_timed(struct psample_capture *capture, int kind);

/* Writes the frame and its module, if they are new. Returns its ID. */
static uint32_t psample_define_frame(struct psample_capture *capture,
				     struct psample_module *module, uint64_t address);

static inline struct psample_epoch_module *
psample_epoch_module_at(const struct psample_capture *capture, uint32_t id)
{
	return (struct psample_epoch_module *)psample_table_item(
		&capture->epoch.modules, id - 1);
}

static inline struct psample_epoch_frame *
psample_epoch_frame_at(const struct psample_capture *capture, uint32_t id)
{
	return (struct psample_epoch_frame *)psample_table_item(
		&capture->epoch.frames, id - 1);
}

/* ---- src/lib/capture/header.c ---- */
/* Says in a capture's chunks what was measured, and on which code. */

static void psample_write_event(struct psample_writer *writer,
				const struct psample_event *event,
				unsigned flags)
{
	if (psample_is_clock(event))
		flags |= PSAMPLE_FLAG_CLOCK;
	if (event->exclude_kernel)
		flags |= PSAMPLE_FLAG_NO_KERNEL;
	psample_write_text_field(writer, PSAMPLE_HEADER_EVENT, event->name);
	psample_write_field(writer, PSAMPLE_HEADER_FREQUENCY, event->frequency);
	psample_write_field(writer, PSAMPLE_HEADER_PERIOD, event->period);
	psample_write_field(writer, PSAMPLE_HEADER_FLAGS, flags);
}

static void psample_write_run(struct psample_capture *capture)
{
	const struct psample_setup *setup = capture->stage.setup;
	struct psample_writer *writer = &capture->writer;
	struct utsname system;
	char cpus[128];

	uname(&system);
	psample_write_chunk(writer, PSAMPLE_CHUNK_HEADER);
	psample_write_field(writer, PSAMPLE_HEADER_VERSION,
			    PSAMPLE_FORMAT_VERSION);
	psample_write_field(writer, PSAMPLE_HEADER_RUN,
			    capture->date ^ (uint64_t)getpid() << 40);
	psample_write_event(writer, setup->events, capture->flags);
	psample_write_text_field(writer, PSAMPLE_HEADER_COMMAND,
				 capture->title);
	psample_write_text_field(writer, PSAMPLE_HEADER_KERNEL, system.release);
	psample_write_text_field(writer, PSAMPLE_HEADER_MACHINE,
				 system.machine);
	psample_write_text_field(writer, PSAMPLE_HEADER_HOST, system.nodename);
	psample_write_field(writer, PSAMPLE_HEADER_CPUS, setup->nr_cpus);
	psample_write_field(writer, PSAMPLE_HEADER_UPTIME,
			    setup->origin / PSAMPLE_MILLISECOND);
	psample_write_field(writer, PSAMPLE_HEADER_DATE,
			    capture->date / PSAMPLE_SECOND);
	psample_write_text_field(writer, PSAMPLE_HEADER_WRITER,
				 PSAMPLE_VERSION);
	if (setup->scope != PSAMPLE_WHOLE_CPUS)
		return;
	if (setup->cpus)
		psample_format(cpus, sizeof(cpus), "%s", setup->cpus);
	else
		psample_read_file("/sys/devices/system/cpu/online", cpus,
				  sizeof(cpus));
	psample_write_string_field(writer, PSAMPLE_HEADER_CPU_LIST, cpus,
				   strcspn(cpus, "\n"));
}

/* Thread, module, frame and stack 1 stand for whatever found no room. */
static void psample_write_other(struct psample_writer *writer)
{
	psample_write_chunk(writer, PSAMPLE_CHUNK_THREADS);
	psample_write_number(writer, 1); /* its ID */
	psample_write_number(writer, 0); /* pid */
	psample_write_number(writer, 0); /* tid */
	psample_write_text(writer, "[other]");
	psample_write_chunk(writer, PSAMPLE_CHUNK_MODULE);
	psample_write_field(writer, PSAMPLE_MODULE_ID, 1);
	psample_write_field(writer, PSAMPLE_MODULE_KIND, PSAMPLE_KIND_LABEL);
	psample_write_text_field(writer, PSAMPLE_MODULE_PATH, "[other]");
	psample_write_chunk(writer, PSAMPLE_CHUNK_FRAMES);
	psample_write_number(writer, 1); /* its ID */
	psample_write_number(writer, 1); /* module */
	psample_write_number(writer, 0); /* address */
	psample_write_number(writer, 0); /* no start */
	psample_write_chunk(writer, PSAMPLE_CHUNK_STACKS);
	psample_write_number(writer, 1); /* its ID */
	psample_write_number(writer, 0); /* the next frame */
	psample_write_number(writer, 0); /* no caller */
}

/* Begins the epoch unless it has begun, and adds any new diagnostics. */
static void psample_write_header(struct psample_capture *capture)
{
	const struct psample_setup *setup = capture->stage.setup;
	struct psample_writer *writer = &capture->writer;
	struct psample_epoch *epoch = &capture->epoch;
	unsigned i;

	if (!epoch->begun++) {
		psample_write_chunk(writer, 0);
		writer->open.epoch = (uint16_t)epoch->number;
		psample_write_run(capture);
		for (i = 1; i < setup->nr_events; i++) {
			psample_write_chunk(writer, PSAMPLE_CHUNK_EVENT);
			psample_write_field(writer, PSAMPLE_EVENT_NUMBER, i);
			psample_write_event(writer, &setup->events[i], 0);
		}
		psample_write_other(writer);
	}
	while (epoch->diagnostics < capture->diagnostics.count) {
		const char *kept = (const char *)capture->diagnostics.items +
				   epoch->diagnostics;

		psample_write_chunk(writer, PSAMPLE_CHUNK_DIAGNOSTIC);
		psample_write_field(writer, PSAMPLE_DIAGNOSTIC_CODE,
				    (uint8_t)*kept);
		psample_write_text_field(writer, PSAMPLE_DIAGNOSTIC_TEXT,
					 kept + 1);
		epoch->diagnostics += (uint32_t)strlen(kept) + 1;
	}
	psample_write_chunk(writer, 0);
}

/* Its checksum has been worked out, in steps. */
static void psample_write_elf(struct psample_writer *writer,
			      const struct psample_module *module)
{
	const struct psample_span *text = psample_elf_text(module->elf);

	psample_write_field(writer, PSAMPLE_MODULE_MACHINE,
			    module->elf->machine);
	if (!text)
		return;
	if (!module->build_id_size) {
		psample_write_field(writer, PSAMPLE_MODULE_CHECKSUM,
				    module->elf->checksum);
		psample_write_field(writer, PSAMPLE_MODULE_STAMP,
				    (uint32_t)module->elf->file.modified);
	}
	psample_write_field(writer, PSAMPLE_MODULE_TEXT_OFFSET, text->offset);
	psample_write_field(writer, PSAMPLE_MODULE_TEXT_ADDRESS, text->address);
	psample_write_field(writer, PSAMPLE_MODULE_TEXT_SIZE, text->size);
}

static void psample_write_module(struct psample_writer *writer, uint32_t id,
				 struct psample_module *module)
{
	if (!module->build_id_size &&
	    (module->kind == PSAMPLE_KIND_KERNEL ||
	     module->kind == PSAMPLE_KIND_KERNEL_MODULE))
		psample_read_kernel_build_id(module);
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
		psample_write_elf(writer, module);
}

/* ---- src/lib/capture/names.c ---- */
/* Learns the names of an epoch's frames, and writes each function once. */

enum {
	/* A symbol table rests so many times as long as it took to read, */
	PSAMPLE_REST_FACTOR = 300,
	/* and at least this long, since hot functions are met early. */
	PSAMPLE_REST_SECONDS = 4,
	/* Within an epoch, searches for starts get this share of time. */
	PSAMPLE_STARTS_SHARE = 1024,
	PSAMPLE_FRAMES_PER_STEP = 128
};

/* Asks again after JIT code that had no name: a JIT may list it as it exits. */
static void psample_names_recall_jit(struct psample_capture *capture)
{
	const struct psample_array *list = &capture->names.jit_frames.array;
	const struct psample_jit_frame *jit =
		(const struct psample_jit_frame *)list->items;
	struct psample_naming *naming = &capture->profile->naming;
	struct psample_function function;
	uint32_t i;

	for (i = 0; i < list->count; i++)
		psample_naming_want(naming, jit[i].module, jit[i].address);
	while (psample_naming_step(naming))
		;
	/* A reader gives the name to the same frame in earlier epochs too. */
	for (i = 0; i < list->count; i++)
		if (psample_name_at(jit[i].module, jit[i].address, &function))
			psample_define_frame(capture, jit[i].module,
					     jit[i].address);
}

/* Marks the epoch's modules as in use. */
static void psample_names_mark(const struct psample_capture *capture)
{
	const struct psample_array *list = &capture->names.jit_frames.array;
	const struct psample_epoch_module *entry;
	uint32_t i;

	for (i = 0; i < list->count; i++)
		((struct psample_jit_frame *)list->items)[i].module->marked = 1;
	for (i = 1; (entry = psample_epoch_module_at(capture, i)); i++)
		entry->module->marked = 1;
}

/* Whether names are wanted now, whatever they cost. */
static int psample_is_last_chance(const struct psample_capture *capture)
{
	return capture->epoch_is_ending || capture->flushing;
}

/* The kernel's names are dear to read, and so wait for the epoch's end. */
static int psample_names_are_due(const struct psample_capture *capture,
				 const struct psample_epoch_module *entry)
{
	const struct psample_module *namer = entry->module->namer;

	return entry->unnamed &&
	       (psample_is_last_chance(capture) ||
		(capture->slice_start >= entry->rests_until &&
		 !(namer && namer->kind == PSAMPLE_KIND_KERNEL)));
}

/* Asks for the next frame's name, of any module that has the same @namer. */
static void psample_names_ask(struct psample_capture *capture,
			      const struct psample_module *namer)
{
	struct psample_names_job *job = &capture->names;
	const struct psample_epoch_frame *frame =
		psample_epoch_frame_at(capture, job->asked_frame);
	const struct psample_epoch_module *entry =
		psample_epoch_module_at(capture, job->asked_module + !frame);

	if (frame) {
		psample_naming_want(&capture->profile->naming, entry->module,
				    frame->address);
		job->asked_frame = frame->unnamed;
	} else if (entry) {
		job->asked_module++;
		job->asked_frame =
			entry->module->namer == namer ? entry->unnamed : 0;
	} else {
		job->asking = 0;
	}
}

/*
 * Starts are dear on a slow core. Returns 0 if this one has to wait. One that
 * takes longer than a poll waits for a flush, or goes unknown with its epoch.
 */
static int psample_afford_start(struct psample_capture *capture,
				struct psample_module *module, uint64_t address,
				uint64_t *start)
{
	struct psample_names_job *job = &capture->names;
	uint64_t elapsed = capture->slice_start - capture->stage.setup->origin;
	int hurried = PSAMPLE_EMBEDDED && !capture->patient &&
		      !capture->flushing;
	int rationed = !psample_is_last_chance(capture);
	uint64_t took;

	if (rationed && job->starts_cost > elapsed / PSAMPLE_STARTS_SHARE)
		return 0;
	if (!job->looked_at)
		job->looked_at = psample_now(PSAMPLE_THREAD_TIME);
	*start = capture->profile->start_of(
		capture->profile->context, module, address,
		hurried ? job->looked_at + PSAMPLE_POLL_TIME : 0);
	if (capture->flushing)
		return 1;
	took = psample_now(PSAMPLE_THREAD_TIME) - job->looked_at;
	job->looked_at += took;
	job->starts_cost += rationed ? took : 0;
	/* On a slow core, an item takes about a microsecond. */
	job->items_left -= (uint32_t)PSAMPLE_MIN(took >> 10, job->items_left);
	return *start || !rationed || !hurried || took < PSAMPLE_POLL_TIME;
}

/* Notes the function around @frame. Returns whether that settles the frame. */
static int psample_names_settle(struct psample_capture *capture,
				struct psample_module *module,
				const struct psample_epoch_frame *frame)
{
	struct psample_epoch_function key = { 0, frame->module, 1, 0, 0 },
				      *kept;
	const struct psample_jit_frame jit = { frame->address, module };
	struct psample_table *jit_frames = &capture->names.jit_frames;
	const struct psample_profile *profile = capture->profile;
	struct psample_function function = { 0, 0, 0 };

	if (!psample_name_at(module, frame->address, &function)) {
		if (!capture->names.looked_up)
			return 0;
		if (module->kind == PSAMPLE_KIND_ANONYMOUS) {
			if (jit_frames->array.count * 2 * sizeof(jit) <
			    psample_share_of(jit_frames->memory,
					     PSAMPLE_FOR_JIT_FRAMES))
				psample_table_add(jit_frames, &jit);
			return 0;
		}
		/* Code with no name is still grouped by function. */
		if (profile->start_of &&
		    !psample_afford_start(capture, module, frame->address,
					  &function.start))
			return 0;
		if (!function.start)
			return 1;
		function.size = (uint32_t)(frame->address + 1 - function.start);
		key.has_name = 0;
	}
	key.start = function.start;
	kept = (struct psample_epoch_function *)psample_table_get(
		&capture->epoch.functions, &key);
	if (kept)
		kept->size = PSAMPLE_MAX(kept->size, function.size);
	else
		psample_tell(profile->naming.log, PSAMPLE_WARNING,
			     PSAMPLE_DIAG_NAMES_FULL);
	capture->names.has_news |= kept && kept->size > kept->told_size;
	return 1;
}

/* Writes the next function, if there is news of it. Says if there was one. */
static int psample_names_write(struct psample_capture *capture,
			       const struct psample_module *module)
{
	struct psample_writer *writer = &capture->writer;
	struct psample_epoch_function *function =
		(struct psample_epoch_function *)psample_table_item(
			&capture->epoch.functions, capture->names.written++);
	struct psample_function found;
	const char *name = NULL;

	if (!function || function->size == function->told_size)
		return function != NULL;
	if (function->has_name)
		name = psample_name_at(module, function->start, &found);
	psample_write_needs(writer, PSAMPLE_CHUNK_NAMES,
			    3 * PSAMPLE_MAX_NUMBER + (name ? strlen(name) : 0),
			    function->module + 1);
	psample_write_number(writer, function->start);
	psample_write_number(writer, function->told_size = function->size);
	psample_write_text(writer, name ? name : "");
	return 1;
}

/* Takes the next frame off the module's list, if that settles it. */
static int psample_names_next(struct psample_capture *capture,
			      struct psample_epoch_module *entry)
{
	struct psample_epoch_frame *before =
		psample_epoch_frame_at(capture, capture->names.before);
	uint32_t *link = before ? &before->unnamed : &entry->unnamed;
	const struct psample_epoch_frame *frame =
		psample_epoch_frame_at(capture, *link);

	if (frame && psample_names_settle(capture, entry->module, frame))
		*link = frame->unnamed;
	else if (frame)
		capture->names.before = *link;
	return frame != NULL;
}

/* Does one item of the work on a module. Returns whether there was one. */
static int psample_names_advance(struct psample_capture *capture,
				 struct psample_epoch_module *entry)
{
	struct psample_names_job *job = &capture->names;
	struct psample_naming *naming = &capture->profile->naming;
	uint64_t began;

	if (job->asking) {
		psample_names_ask(capture, entry->module->namer);
	} else if (naming->wanted || naming->module) {
		began = psample_now(PSAMPLE_THREAD_TIME);
		psample_naming_step(naming);
		job->cost += psample_now(PSAMPLE_THREAD_TIME) - began;
		job->items_left = 0;
	} else {
		return psample_names_next(capture, entry) ||
		       (job->has_news &&
			psample_names_write(capture, entry->module));
	}
	return 1;
}

/* Learns or writes some names. Returns whether there is more to do. */
static int psample_names_step(struct psample_capture *capture)
{
	struct psample_names_job *job = &capture->names;
	struct psample_epoch_module *entry =
		psample_epoch_module_at(capture, job->module);

	if (!entry) {
		job->module = 0;
		return 0;
	}
	if (!job->begun) {
		job->begun = 1;
		job->asking = job->looked_up =
			psample_names_are_due(capture, entry);
		job->asked_module = job->module - 1;
		job->cost = job->before = job->written = 0;
	}
	job->looked_at = 0;
	for (job->items_left = PSAMPLE_FRAMES_PER_STEP;
	     psample_names_advance(capture, entry);)
		if (!job->items_left--)
			return 1;
	psample_write_chunk(&capture->writer, 0);
	if (job->cost)
		entry->rests_until =
			capture->slice_start +
			PSAMPLE_MAX(job->cost * PSAMPLE_REST_FACTOR,
				    PSAMPLE_REST_SECONDS * PSAMPLE_SECOND);
	job->begun = job->has_news = 0;
	job->module++;
	return 1;
}

/* ---- src/lib/capture/intervals.c ---- */
/* Keeps a slice's waits and spans, and writes them as I and B chunks. */

enum {
	PSAMPLE_MAX_SPAN_NAMES = 4096
};

/* Its description has its chunk's kind in place of key 0. */
struct psample_kept_interval {
	uint32_t of[PSAMPLE_NR_INTERVAL_KEYS];
	uint32_t values[3]; /* its end and then its step; length; latency */
};

/* The ID of the span @name in the capture; 0 for NULL, or without room. */
static uint32_t psample_span_id(struct psample_capture *capture, const char *name)
{
	struct psample_table *names = &capture->span_names;

	if (!PSAMPLE_WITH_SPANS || !name)
		return 0;
	if (names->array.count == PSAMPLE_MAX_SPAN_NAMES)
		return psample_table_find(names, &name);
	return psample_table_add(names, &name);
}

static uint32_t psample_culprit_id(struct psample_tree *tree,
				   const struct psample_tree_thread *thread)
{
	return thread->tid ? psample_table_add(&tree->threads, thread) + 1 : 0;
}

static void psample_keep_interval(struct psample_capture *capture,
				  struct psample_record *record)
{
	const struct psample_interval *interval = record->interval;
	struct psample_memory *memory = capture->writer.memory;
	struct psample_array *list = &capture->slice.intervals;
	struct psample_tree *tree = &capture->profile->tree;
	struct psample_kept_interval *kept = NULL;
	uint32_t unit = psample_time_unit(capture->output.armor);
	uint32_t unit_ns = 1000 * unit;
	uint64_t end = record->time / unit_ns;
	uint32_t *of;

	if (list->count * sizeof(*kept) <
		    psample_share_of(memory, PSAMPLE_FOR_INTERVALS) &&
	    !psample_memory_is_low(memory))
		kept = (struct psample_kept_interval *)psample_array_add(
			memory, list, sizeof(*kept), 1);
	if (!kept) {
		capture->slice.stats[PSAMPLE_STAT_DROPPED_INTERVALS]++;
		return;
	}
	if (!record->thread_id)
		psample_tree_place(tree, record);
	kept->values[0] = (uint32_t)(end - capture->slice_start / unit_ns);
	kept->values[1] = (uint32_t)(end - interval->start / unit_ns);
	kept->values[2] =
		PSAMPLE_MIN((uint32_t)((record->time - interval->ready) / 1000),
			    kept->values[1] * unit);
	of = kept->of;
	of[0] = record->type == PSAMPLE_RECORD_WAIT ? PSAMPLE_CHUNK_WAITS :
						      PSAMPLE_CHUNK_SPANS;
	of[PSAMPLE_INTERVAL_THREAD] = record->thread_id + 1;
	of[PSAMPLE_INTERVAL_UNFINISHED] = (uint32_t)interval->unfinished;
	of[PSAMPLE_INTERVAL_STACK] = record->depth ? record->stack_id + 1 : 0;
	of[PSAMPLE_INTERVAL_CPU] = (uint32_t)record->cpu;
	of[PSAMPLE_INTERVAL_PREEMPTED] = record->state ==
					 PSAMPLE_STATE_PREEMPTED;
	of[PSAMPLE_INTERVAL_CAUSE] = interval->cause;
	of[PSAMPLE_INTERVAL_WAKER] = psample_culprit_id(tree, &interval->waker);
	of[PSAMPLE_INTERVAL_HOLDER] =
		psample_culprit_id(tree, &interval->holder);
	of[PSAMPLE_INTERVAL_SPAN] = psample_span_id(capture, record->span);
	of[PSAMPLE_INTERVAL_DEPTH] = interval->depth;
}

static void psample_write_interval(struct psample_capture *capture,
				   struct psample_kept_interval *kept)
{
	struct psample_slice_job *job = &capture->job;
	struct psample_writer *writer = &capture->writer;
	const struct psample_kept_interval *like;
	uint32_t slot = 0, i;

	if (psample_write_timed(capture, (int)kept->of[0])) {
		psample_write_number(writer,
				     psample_time_unit(capture->output.armor));
		memset(job->slots, 0, sizeof(job->slots));
		job->last_end = 0;
	}
	kept->values[0] -= job->last_end;
	job->last_end += kept->values[0];
	for (i = 0; i < PSAMPLE_NR_INTERVAL_KEYS; i++)
		slot = (slot + kept->of[i]) * 0x9e3779b1;
	slot /= UINT32_MAX / PSAMPLE_INTERVAL_SLOTS + 1;
	like = job->slots[slot];
	job->slots[slot] = kept;
	if (like && memcmp(like->of, kept->of, sizeof(kept->of)))
		like = NULL;
	psample_write_number(writer, 2 * slot + !like);
	if (!like) {
		for (i = 1; i < PSAMPLE_NR_INTERVAL_KEYS; i++)
			psample_write_pair(writer, i, kept->of[i]);
		psample_write_number(writer, 0);
	}
	for (i = 0; i < (kept->of[PSAMPLE_INTERVAL_CAUSE] ? 3u : 2u); i++) {
		uint32_t change =
			kept->values[i] - (like ? like->values[i] : 0);

		psample_write_number(writer, change << 1 ^ -(change >> 31));
	}
}

/*
 * Writes one of the frozen slice's. Returns whether there was any left.
 * One pass over the list writes the waits, and a second the spans.
 */
static int psample_write_intervals(struct psample_capture *capture)
{
	struct psample_slice_job *job = &capture->job;
	uint32_t count = job->slice.intervals.count, next = job->intervals;
	struct psample_writer *writer = &capture->writer;
	const char *const *name = (const char *const *)psample_table_item(
		&capture->span_names, capture->epoch.span_names);
	struct psample_kept_interval *kept;

	if (PSAMPLE_WITH_SPANS && name) {
		capture->epoch.span_names++;
		psample_write_needs(writer, PSAMPLE_CHUNK_SPAN_NAMES,
				    PSAMPLE_MAX_NUMBER + strlen(*name),
				    capture->epoch.span_names);
		psample_write_text(writer, *name);
		return 1;
	}
	if (next == 2 * count)
		return 0;
	job->intervals++;
	kept = (struct psample_kept_interval *)job->slice.intervals.items +
	       next % count;
	if ((kept->of[0] == PSAMPLE_CHUNK_WAITS) == (next < count))
		psample_write_interval(capture, kept);
	return 1;
}

/* ---- src/lib/capture/slice.c ---- */
/* Writes a frozen slice: its new threads, frames and stacks, and its counts. */

enum {
	PSAMPLE_ITEMS_PER_STEP = 128
};

static void psample_slice_init(struct psample_slice *slice,
			       struct psample_memory *memory)
{
	memset(slice, 0, sizeof(*slice));
	psample_table_init(&slice->counts.table, memory,
			   sizeof(struct psample_count),
			   offsetof(struct psample_count, count));
}

/* Ends the open slice at @end, and makes it the job of psample_slice_step(). */
static void psample_slice_freeze(struct psample_capture *capture,
				 const struct psample_tree *tree, uint64_t end)
{
	struct psample_setup *setup = capture->stage.setup;
	struct psample_slice_job *job = &capture->job;
	uint64_t *stats = job->slice.stats;
	unsigned key;

	job->slice = capture->slice;
	psample_slice_init(&capture->slice, &setup->memory);
	job->tree = tree;
	job->threads = tree->threads.array.count;
	job->stacks = tree->stacks.array.count;
	job->looked_at = capture->epoch.stacks;
	job->sorted = job->written = job->intervals = 0;
	for (key = 0; key < PSAMPLE_NR_STATS; key++)
		capture->totals[key] += stats[key];
	capture->slice_start = PSAMPLE_MAX(end, capture->slice_start);
	stats[PSAMPLE_STAT_START] = capture->totals[PSAMPLE_STAT_END];
	stats[PSAMPLE_STAT_END] = (capture->slice_start - setup->origin) / 1000;
	capture->totals[PSAMPLE_STAT_END] = stats[PSAMPLE_STAT_END];
	psample_write_header(capture);
}

static uint32_t psample_define_frame(struct psample_capture *capture,
				     struct psample_module *module, uint64_t address)
{
	struct psample_epoch *epoch = &capture->epoch;
	uint32_t nr_modules = epoch->modules.array.count,
		 nr_frames = epoch->frames.array.count;
	const struct psample_epoch_module *last =
		psample_epoch_module_at(capture, epoch->last_module);
	struct psample_epoch_frame key = { address, epoch->last_module, 0 };
	struct psample_writer *writer = &capture->writer;
	const struct psample_mapping *function;
	uint32_t id;

	if (!last || last->module != module)
		key.module = epoch->last_module =
			psample_table_add(&epoch->modules, &module);
	id = key.module ? psample_table_add(&epoch->frames, &key) : 0;
	writer->failed |= !id;
	if (key.module > nr_modules)
		psample_write_module(writer, key.module, module);
	if (id <= nr_frames)
		return id;
	psample_epoch_frame_at(capture, id)->unnamed =
		psample_epoch_module_at(capture, key.module)->unnamed;
	psample_epoch_module_at(capture, key.module)->unnamed = id;
	psample_write_needs(writer, PSAMPLE_CHUNK_FRAMES,
			    3 * PSAMPLE_MAX_NUMBER, id + 1);
	psample_write_number(writer, key.module + 1);
	psample_write_number(writer, address);
	/* A start that is not known yet may follow, as a name without words. */
	function = psample_mapping_at(module->unnamed, address);
	psample_write_number(
		writer,
		function ? 1 + address - (function->start - function->offset) :
			   0);
	return id;
}

static void psample_write_thread(struct psample_writer *writer,
				 const struct psample_tree *tree, uint32_t id)
{
	const struct psample_tree_thread *thread =
		(const struct psample_tree_thread *)psample_table_at(
			&tree->threads, id);

	psample_write_needs(writer, PSAMPLE_CHUNK_THREADS,
			    4 * PSAMPLE_MAX_NUMBER, id + 1);
	psample_write_number(writer, thread->pid);
	psample_write_number(writer, thread->tid);
	psample_write_text(writer, thread->comm);
}

static void psample_write_stack(struct psample_capture *capture, uint32_t id)
{
	const struct psample_stack *stack =
		psample_stack_at(capture->job.tree, id);
	uint32_t frame =
		psample_define_frame(capture, stack->module, stack->address) +
		1;
	uint32_t back = stack->caller ? id - stack->caller : 0;
	struct psample_writer *writer = &capture->writer;
	uint32_t *highest = &capture->job.highest_frame;

	if (psample_write_needs(writer, PSAMPLE_CHUNK_STACKS,
				2 * PSAMPLE_MAX_NUMBER, id + 1))
		*highest = 0;
	psample_write_number(writer, (frame == *highest + 1 ? 0 : 2 * frame) +
					     (back == 1));
	if (back != 1)
		psample_write_number(writer, back);
	*highest = PSAMPLE_MAX(*highest, frame);
}

static int psample_share_group(const struct psample_count *a,
			       const struct psample_count *b)
{
	return a->key.thread == b->key.thread && a->key.cpu == b->key.cpu &&
	       a->key.state == b->key.state && a->key.event == b->key.event &&
	       a->span == b->span;
}

/* Order only saves bytes, so different groups may now and then rank alike. */
static uint64_t psample_rank_of(const struct psample_count *count)
{
	const struct psample_count_key *key = &count->key;
	uint64_t group =
		key->thread << 12 ^ count->span << 9 ^
		(uint32_t)(key->cpu << 5 ^ key->event << 2 ^ key->state);

	return group << 32 | (count->time ? count->time : key->stack);
}

/* The count to write next, or NULL. They are sorted a run at a time. */
static const struct psample_count *
psample_next_count(struct psample_slice_job *job)
{
	uint32_t within = job->written % PSAMPLE_RUN, i = 0, step = 0;
	uint32_t first = job->written - within;
	const struct psample_count *count;

	for (; job->sorted == first + i && i < PSAMPLE_RUN &&
	       (count = psample_count_at(&job->slice.counts, job->sorted));
	     job->sorted++, i++)
		job->order[i] = psample_rank_of(count) * PSAMPLE_RUN + i;
	while (psample_sort_step(job->order, i, step))
		step++;
	if (job->written >= job->sorted)
		return NULL;
	return psample_count_at(&job->slice.counts,
				first + job->order[within] % PSAMPLE_RUN);
}

static int psample_write_timed(struct psample_capture *capture, int kind)
{
	struct psample_writer *writer = &capture->writer;
	uint64_t start = capture->job.slice.stats[PSAMPLE_STAT_START];
	uint64_t end = capture->job.slice.stats[PSAMPLE_STAT_END];

	if (!psample_write_needs(writer, kind, 12 * PSAMPLE_MAX_NUMBER, start))
		return 0;
	psample_write_number(writer, end - start);
	writer->open.time = end;
	return 1;
}

/* Writes the counts that share a group with the next, as far as they fit. */
static void psample_write_group(struct psample_capture *capture,
				const struct psample_count *first)
{
	struct psample_slice_job *job = &capture->job;
	struct psample_writer *writer = &capture->writer;
	const struct psample_count *count = first;
	unsigned weighted =
		!capture->stage.setup->events[first->key.event].period;
	uint32_t unit = psample_time_unit(capture->output.armor);
	uint32_t before = 0, time = first->time;
	unsigned timed = time != 0;

	psample_write_timed(capture, PSAMPLE_CHUNK_COUNTS);
	psample_write_number(writer, first->key.thread + 1);
	psample_write_number(writer, first->key.cpu);
	psample_write_number(writer,
			     first->key.state +
				     8 * (weighted + timed + !!first->span +
					  !!first->key.event));
	psample_write_number(writer, time);
	psample_write_pair(writer, PSAMPLE_LABEL_EVENT, first->key.event);
	psample_write_pair(writer, PSAMPLE_LABEL_SPAN, first->span);
	psample_write_pair(writer, PSAMPLE_LABEL_WEIGHTS, weighted);
	psample_write_pair(writer, PSAMPLE_LABEL_TIMES, timed * unit);
	do {
		psample_write_number(writer,
				     2 * (count->key.stack + 1 - before) +
					     (count->count > 1));
		if (count->count > 1)
			psample_write_number(writer, count->count);
		if (weighted)
			psample_write_number(writer, count->weight);
		if (timed)
			psample_write_number(writer,
					     count->time / unit - time / unit);
		else
			before = count->key.stack + 1;
		time = count->time;
		job->written++;
		count = psample_next_count(job);
	} while (count && count->count && count->key.stack >= before &&
		 (count->time != 0) == timed &&
		 psample_share_group(first, count) &&
		 writer->open.size <
			 PSAMPLE_MAX_PAYLOAD - 4 * PSAMPLE_MAX_NUMBER);
	psample_write_number(writer, 0);
}

/* Returns about how many items it wrote, which is 0 if none were left. */
static uint32_t psample_write_next(struct psample_capture *capture)
{
	struct psample_slice_job *job = &capture->job;
	struct psample_epoch *epoch = &capture->epoch;
	const struct psample_count *count;
	const struct psample_stack *stack;
	uint32_t before = job->written;

	if (epoch->threads < job->threads) {
		psample_write_thread(&capture->writer, job->tree,
				     ++epoch->threads);
	} else if (job->looked_at < job->stacks) {
		stack = psample_stack_at(job->tree, job->looked_at + 1);
		if (!stack->module->build_id_size && stack->module->elf &&
		    psample_elf_sum(stack->module->elf))
			return PSAMPLE_ITEMS_PER_STEP;
		job->looked_at++;
		psample_define_frame(capture, stack->module, stack->address);
	} else if (epoch->stacks < job->stacks) {
		psample_write_stack(capture, ++epoch->stacks);
	} else if (!PSAMPLE_WITH_INTERVALS ||
		   !psample_write_intervals(capture)) {
		count = psample_next_count(job);
		if (count && count->count)
			psample_write_group(capture, count);
		else
			job->written++;
		return count ? job->written - before : 0;
	}
	return 1;
}

/* Writes some of the frozen slice. Returns whether there is more. */
static int psample_slice_step(struct psample_capture *capture)
{
	struct psample_slice_job *job = &capture->job;
	uint32_t done = 0, items;

	while ((items = psample_write_next(capture)))
		if ((done += items) >= PSAMPLE_ITEMS_PER_STEP)
			return 1;
	capture->writer.open.time = job->slice.stats[PSAMPLE_STAT_END];
	psample_write_stats(&capture->writer, PSAMPLE_CHUNK_SLICE,
			    job->slice.stats);
	psample_table_free(&job->slice.counts.table);
	psample_array_free(capture->writer.memory, &job->slice.intervals);
	job->tree = NULL;
	return 0;
}

/* ---- src/lib/capture/pace.c ---- */
/*
 * Keeps a console's capture within what its line carries. The bytes go on new
 * stacks, so while the line is behind only every nth of those is kept, and
 * stands in for the ones after it. Known stacks are counted as ever. The n is
 * chosen before the stack is looked at, which leaves shares true.
 */

enum {
	/* Three quarters of what 115200 baud carries, in bytes a second. */
	PSAMPLE_LINE_RATE = 4800,
	PSAMPLE_LINE_CREDIT = 2 * PSAMPLE_LINE_RATE, /* saved up, at most */
	PSAMPLE_LAG_PER_STRIDE = 256,		     /* bytes */
	PSAMPLE_MAX_STRIDE = 16,
	PSAMPLE_BYTES_PER_COUNT = 6, /* with its share of frames and names */
	PSAMPLE_NR_STAND_INS = 32
};

struct psample_stand_in {
	uint32_t tid, kind, thread_id, stack_id, uses_left;
	const char *span;
};

struct psample_pacer {
	struct psample_stage stage;
	const struct psample_capture *capture;
	uint64_t idle; /* bytes that the line could have carried, and had not */
	uint64_t thinned, epoch_start;
	struct psample_stand_in stand_ins[PSAMPLE_NR_STAND_INS];
};

/* In bytes, with a guess at those of the open slice. */
static uint64_t psample_line_lag(struct psample_pacer *pacer, uint64_t time)
{
	const struct psample_capture *capture = pacer->capture;
	uint32_t stacks = capture->profile->tree.stacks.array.count;
	uint64_t carried = (time - pacer->stage.setup->origin) /
			   (PSAMPLE_SECOND / PSAMPLE_LINE_RATE);
	uint64_t used = pacer->idle + capture->writer.total + stacks -
			PSAMPLE_MIN(stacks, capture->epoch.stacks) +
			(uint64_t)capture->slice.counts.table.array.count *
				PSAMPLE_BYTES_PER_COUNT;

	/* A short run may borrow what a longer one could have saved. */
	carried = PSAMPLE_MAX(carried, (uint64_t)PSAMPLE_LINE_CREDIT);
	if (carried > used + PSAMPLE_LINE_CREDIT)
		pacer->idle += carried - used - PSAMPLE_LINE_CREDIT;
	return used > carried ? used - carried : 0;
}

static void psample_pace_sample(struct psample_pacer *pacer,
				struct psample_record *sample)
{
	struct psample_tree *tree = &pacer->capture->profile->tree;
	uint32_t kind = sample->event * 2 + sample->state;
	struct psample_stand_in *last =
		&pacer->stand_ins[(sample->tid * 5 + kind) %
				  PSAMPLE_NR_STAND_INS];
	uint64_t lag;

	if (psample_tree_descend(tree, sample, 1))
		return;
	if (last->uses_left && last->tid == sample->tid && last->kind == kind &&
	    last->span == sample->span) {
		last->uses_left--;
		sample->thread_id = last->thread_id;
		sample->stack_id = last->stack_id;
		pacer->thinned += sample->count;
		return;
	}
	lag = psample_line_lag(pacer, sample->time);
	psample_tree_place(tree, sample);
	last->tid = sample->tid;
	last->kind = kind;
	last->span = sample->span;
	last->thread_id = sample->thread_id;
	last->stack_id = sample->stack_id;
	last->uses_left = (uint32_t)PSAMPLE_MIN(lag / PSAMPLE_LAG_PER_STRIDE,
						PSAMPLE_MAX_STRIDE - 1u);
}

static int psample_pacer_take(struct psample_stage *stage,
			      struct psample_record *record)
{
	struct psample_pacer *pacer = (struct psample_pacer *)stage;
	enum psample_record_type type = record->type;

	/* IDs hold for an epoch, and for a thread under one name. */
	if (pacer->epoch_start != pacer->capture->epoch_start ||
	    type == PSAMPLE_RECORD_COMM || type == PSAMPLE_RECORD_SLICE ||
	    type == PSAMPLE_RECORD_RESET)
		memset(pacer->stand_ins, 0, sizeof(pacer->stand_ins));
	pacer->epoch_start = pacer->capture->epoch_start;
	if (type == PSAMPLE_RECORD_SAMPLE &&
	    record->state <= PSAMPLE_STATE_KERNEL)
		psample_pace_sample(pacer, record);
	if (type == PSAMPLE_RECORD_FINISH && pacer->thinned)
		psample_say_counts(&stage->setup->log, PSAMPLE_WARNING,
				   PSAMPLE_DIAG_LINE_SLOW, "", pacer->thinned,
				   0);
	return 1;
}

/* Adds the stage that thins new stacks while a console is behind. */
static void psample_pace_console(const struct psample_capture *capture)
{
	struct psample_pacer *pacer = (struct psample_pacer *)psample_add_stage(
		capture->stage.setup, PSAMPLE_AT_PROFILE - 1,
		psample_pacer_take, sizeof(*pacer));

	if (pacer)
		pacer->capture = capture;
}

/* ---- src/lib/capture/flight.c ---- */
/* A writer's queue as a flight recorder: the last seconds, kept in memory. */

static int psample_is_counted(const struct psample_chunk *chunk)
{
	return chunk->kind == PSAMPLE_CHUNK_COUNTS ||
	       chunk->kind == PSAMPLE_CHUNK_UNSAMPLED ||
	       chunk->kind == PSAMPLE_CHUNK_WAITS ||
	       chunk->kind == PSAMPLE_CHUNK_SPANS ||
	       chunk->kind == PSAMPLE_CHUNK_SLICE;
}

/*
 * Forgets the slices that ended by @horizon, unless that would be all. Returns
 * the end of the oldest that is left, or else 0.
 */
static uint64_t psample_window_cut(struct psample_writer *writer,
				   uint64_t horizon)
{
	struct psample_chunk *start = writer->first, *before = NULL, *chunk;

	while (start && !(psample_is_counted(start) && start->time > horizon))
		start = start->next;
	if (!start)
		return 0;
	/* The rest need their epoch's definitions, but no earlier counts. */
	while ((chunk = before ? before->next : writer->first) != start) {
		if (chunk->epoch != start->epoch || psample_is_counted(chunk))
			psample_writer_drop(writer, before);
		else
			before = chunk;
	}
	return start->time;
}

/* Drops from a flight recording what is too old, or has no room. */
static void psample_trim_window(struct psample_capture *capture)
{
	struct psample_setup *setup = capture->stage.setup;
	struct psample_writer *writer = &capture->writer;
	size_t budget = psample_share_of(&setup->memory, PSAMPLE_FOR_WINDOW);
	uint64_t end = capture->totals[PSAMPLE_STAT_END];
	uint64_t length = capture->window / 1000;

	if (!capture->window || capture->saving_to)
		return;
	end = psample_window_cut(writer, end > length ? end - length : 0);
	while (end && writer->queued > budget &&
	       (end = psample_window_cut(writer, end)))
		psample_tell(&setup->log, PSAMPLE_WARNING,
			     PSAMPLE_DIAG_WINDOW_SHORT);
}

/* Queues the chunk that ends a save, with the sum of the slices' figures. */
static void psample_write_window_end(struct psample_writer *writer)
{
	uint64_t stats[PSAMPLE_NR_STATS] = { 0 };
	const struct psample_chunk *chunk;
	int first = 1;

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
	psample_write_stats(writer, PSAMPLE_CHUNK_END, stats);
}

/* psample_save(), with the handle locked. @capture may be NULL. */
static int psample_capture_save(struct psample_capture *capture,
				struct psample_pipeline *pipeline,
				psample_write_fn *write, void *context)
{
	int error;

	if (!capture || !capture->window || pipeline->phase == PSAMPLE_NEW)
		return -EINVAL;
	if (!capture->saving_to) {
		if (pipeline->phase == PSAMPLE_RUNNING)
			psample_drain(pipeline, UINT64_MAX);
		psample_broadcast(pipeline, PSAMPLE_RECORD_FLUSH);
		if (pipeline->phase != PSAMPLE_FINISHED)
			psample_capture_flush(capture, pipeline->now);
		capture->saving_to = capture->writer.last;
		psample_write_window_end(&capture->writer);
		if (capture->writer.failed) {
			capture->saving_to = NULL;
			return -ENOMEM;
		}
		psample_output_begin(&capture->output);
	}
	capture->output.write = write;
	capture->output.context = context;
	do
		error = psample_output_step(&capture->output, &capture->writer);
	while (error > 0);
	if (error != -EAGAIN) {
		/* The recording goes on, so its end has to go. */
		psample_writer_drop(&capture->writer, capture->saving_to);
		capture->saving_to = NULL;
	}
	return error;
}

/* ---- src/lib/capture/capture.c ---- */
/* Counts into slices, and ends slices and epochs: that keeps memory flat. */

enum {
	PSAMPLE_EPOCH_SECONDS = 60,
	/* A flight recorder holds up to an epoch more than its window. */
	PSAMPLE_FLIGHT_EPOCH_SECONDS = 20,
	PSAMPLE_SLICES_PER_WINDOW = 16,
	PSAMPLE_SHORTEST_SLICE_MS = 20,
	PSAMPLE_LEAST_WORK = 200000,   /* ns, even if walks took the poll */
	PSAMPLE_WRITE_RETRY = 50000000 /* behind a slow line */
};

/* Names are kept for the next epoch, unless they may change or crowd it. */
static void psample_clear_epoch(struct psample_capture *capture)
{
	struct psample_memory *memory = &capture->stage.setup->memory;
	int crowded = psample_room(memory) <
		      2 * psample_share_of(memory, PSAMPLE_FOR_EPOCH);
	struct psample_epoch *epoch = &capture->epoch;
	const struct psample_epoch_module *entry;
	uint32_t id;

	for (id = 1; (entry = psample_epoch_module_at(capture, id)); id++)
		if (crowded || entry->module->kind == PSAMPLE_KIND_ANONYMOUS)
			psample_module_forget(entry->module, memory);
	psample_table_free(&epoch->modules);
	psample_table_free(&epoch->frames);
	psample_table_free(&epoch->functions);
	epoch->threads = epoch->stacks = epoch->diagnostics = 0;
	epoch->span_names = 0;
	epoch->begun = capture->epoch_is_ending = 0;
	epoch->number++;
}

/*
 * Hands some of the queue to the write callback, unless it is a flight
 * recording. Returns whether it could go on at once.
 */
static int psample_stream(struct psample_capture *capture)
{
	struct psample_log *log = &capture->stage.setup->log;
	int error = 0;

	if (!capture->window && !capture->write_error &&
	    (capture->writer.first || capture->blocked || capture->streaming))
		error = psample_output_step(&capture->output, &capture->writer);
	capture->blocked = error == -EAGAIN;
	if (error < 0 && !capture->blocked) {
		capture->write_error = error;
		psample_say(log, error, PSAMPLE_DIAG_WRITE_FAILED, "",
			    (uint32_t)-error, 0);
		capture->writer.failed = 1;
	}
	if (capture->writer.failed)
		psample_tell(log, -ENOMEM, PSAMPLE_DIAG_CAPTURE_FULL);
	return capture->streaming = error > 0;
}

/* Advances the jobs. Names yield to counts only between modules. */
static int psample_capture_step(struct psample_capture *capture)
{
	struct psample_names_job *names = &capture->names;

	if (capture->streaming) {
		psample_stream(capture);
	} else if (capture->job.tree && !names->begun) {
		if (psample_slice_step(capture))
			return 1;
		psample_tree_free(&capture->old_tree);
		psample_trim_window(capture);
		psample_stream(capture);
		names->module = 1;
	} else if (!psample_names_step(capture)) {
		if (capture->epoch_is_ending)
			psample_clear_epoch(capture);
		return 0;
	}
	return 1;
}

static void psample_capture_complete(struct psample_capture *capture)
{
	while (psample_capture_step(capture))
		;
}

static int psample_capture_is_busy(const struct psample_capture *capture)
{
	return capture->job.tree || capture->epoch_is_ending;
}

/* The new tree is already taking samples while the old one is written. */
static void psample_end_epoch(struct psample_capture *capture, uint64_t time)
{
	if (psample_capture_is_busy(capture))
		psample_capture_complete(capture);
	capture->old_tree = capture->profile->tree;
	psample_table_free(&capture->old_tree.counts.table);
	psample_tree_init(&capture->profile->tree,
			  &capture->stage.setup->memory);
	psample_slice_freeze(capture, &capture->old_tree, time);
	capture->epoch_is_ending = 1;
	capture->epoch_start = time;
}

static void psample_capture_flush(struct psample_capture *capture, uint64_t time)
{
	psample_capture_complete(capture);
	psample_slice_freeze(capture, &capture->profile->tree, time);
	psample_names_recall_jit(capture);
	capture->flushing = 1;
	psample_capture_complete(capture);
	capture->flushing = 0;
	psample_write_header(capture);
}

/* Behind a slow line or a long job, the slice just grows longer. */
static void psample_end_slice(struct psample_capture *capture, uint64_t time)
{
	uint64_t seconds = capture->window ? PSAMPLE_FLIGHT_EPOCH_SECONDS :
					     PSAMPLE_EPOCH_SECONDS;

	if (capture->blocked || capture->epoch_is_ending)
		return;
	/* Only a caller that polls seldom has several slices in its rings. */
	if (capture->job.tree && capture->slice.stats[PSAMPLE_STAT_WAKEUPS])
		return;
	while (capture->job.tree)
		psample_capture_step(capture);
	if (time >= capture->epoch_start + seconds * PSAMPLE_SECOND)
		psample_end_epoch(capture, time);
	else
		psample_slice_freeze(capture, &capture->profile->tree, time);
}

/* An epoch ends early enough to leave room for the next beside it. */
static void psample_watch_memory(struct psample_capture *capture, uint64_t time)
{
	const struct psample_memory *memory = &capture->stage.setup->memory;
	const struct psample_tree *tree = &capture->profile->tree;
	size_t size = psample_tree_size(tree) +
		      capture->slice.counts.table.array.count *
			      sizeof(struct psample_count);
	size_t most = psample_share_of(
		memory,
		capture->window ? PSAMPLE_FOR_FLIGHT_EPOCH : PSAMPLE_FOR_EPOCH);
	/* Ending it now would mean finishing the jobs at once. */
	size_t grace = psample_capture_is_busy(capture) ? most / 4 : 0;

	if ((size < most + grace && !psample_tree_is_full(tree)) ||
	    time <= capture->epoch_start ||
	    (capture->blocked &&
	     capture->writer.queued >
		     psample_share_of(memory, PSAMPLE_FOR_OUTPUT)))
		return;
	psample_end_epoch(capture, time);
	/* If memory is short, the job cannot wait for its turn. */
	while (capture->job.tree && psample_room(memory) < 2 * most)
		psample_capture_step(capture);
}

static void psample_capture_sample(struct psample_capture *capture,
				   const struct psample_record *sample)
{
	struct psample_count entry = { { sample->thread_id, sample->stack_id,
					 (uint16_t)sample->cpu,
					 (uint8_t)sample->state,
					 (uint8_t)sample->event },
				       0,
				       psample_span_id(capture, sample->span),
				       0,
				       0 },
			     *kept;
	struct psample_tallies *counts = &capture->slice.counts;
	uint64_t *stats = capture->slice.stats;

	if (capture->flags & PSAMPLE_FLAG_TIMELINE &&
	    !(capture->flags & PSAMPLE_FLAG_INTERVALS &&
	      psample_is_waiting(sample->state)) &&
	    sample->time > capture->slice_start &&
	    !psample_memory_is_low(counts->table.memory))
		entry.time = (uint32_t)((sample->time - capture->slice_start) /
					1000);
	kept = (struct psample_count *)psample_table_get(&counts->table,
							 &entry);
	psample_count_on(counts, kept, sample);
	if (!kept)
		psample_tell(&capture->stage.setup->log, PSAMPLE_WARNING,
			     PSAMPLE_DIAG_PROFILE_FULL);
	if (!kept || !sample->stack_id)
		stats[PSAMPLE_STAT_OTHER] += sample->count;
	if (sample->outcome)
		stats[PSAMPLE_STAT_OUTCOMES + sample->outcome - 1] +=
			sample->count;
	if (psample_is_waiting(sample->state)) {
		stats[PSAMPLE_STAT_WAITING] += sample->count;
		return;
	}
	stats[PSAMPLE_STAT_SAMPLES] += sample->count;
	stats[PSAMPLE_STAT_EVENTS] += sample->event ? 0 : sample->weight;
	psample_watch_memory(capture, sample->time);
}

static void psample_write_unsampled(struct psample_capture *capture,
				    const struct psample_record *record)
{
	struct psample_writer *writer = &capture->writer;
	/* It must reach back over a slice that has yet to be written. */
	uint64_t start = capture->job.tree ?
				 capture->job.slice.stats[PSAMPLE_STAT_START] :
				 capture->totals[PSAMPLE_STAT_END];
	uint64_t end = (PSAMPLE_MAX(record->time, capture->slice_start) -
			capture->stage.setup->origin) /
		       1000;

	psample_write_header(capture);
	writer->open.time = end;
	psample_write_chunk(writer, PSAMPLE_CHUNK_UNSAMPLED);
	psample_write_number(writer, start);
	psample_write_number(writer, end - start);
	psample_write_number(writer, record->event);
	psample_write_number(writer, (unsigned)(record->cpu + 1));
	psample_write_number(writer, record->weight);
	psample_write_chunk(writer, 0);
}

static void psample_capture_begin(struct psample_capture *capture)
{
	const struct psample_setup *setup = capture->stage.setup;

	if (capture->date)
		return;
	capture->date = psample_now(PSAMPLE_REALTIME) + 1;
	capture->epoch_start = capture->slice_start = setup->origin;
	capture->flags |= (setup->stacks ? PSAMPLE_FLAG_STACKS : 0) |
			  (setup->off_cpu ? PSAMPLE_FLAG_OFF_CPU : 0) |
			  (setup->scope == PSAMPLE_WHOLE_CPUS ?
				   PSAMPLE_FLAG_WHOLE_CPUS :
				   0);
	psample_write_header(capture);
	while (psample_stream(capture))
		;
}

/* Returns the delay after which it wants to go on, or 0. */
static uint64_t psample_capture_work(struct psample_capture *capture,
				     uint64_t deadline)
{
	uint64_t now = psample_now(PSAMPLE_THREAD_TIME);
	int more;

	capture->slice.stats[PSAMPLE_STAT_WAKEUPS] += !capture->stopped;
	/* A long step should not follow a long walk, but waits only once. */
	capture->put_off = PSAMPLE_EMBEDDED && !capture->put_off &&
			   !capture->patient && !capture->stopped &&
			   now > deadline &&
			   now - deadline > PSAMPLE_LEAST_WORK;
	if (capture->put_off)
		return 1;
	deadline = PSAMPLE_MAX(deadline, now + PSAMPLE_LEAST_WORK);
	while ((more = psample_capture_step(capture)) &&
	       psample_now(PSAMPLE_THREAD_TIME) < deadline)
		;
	/* Each pause costs a console some lines, so names go out together. */
	if (!more || capture->blocked)
		more |= psample_stream(capture);
	return more ? 1 : capture->blocked ? (uint64_t)PSAMPLE_WRITE_RETRY : 0;
}

static void psample_capture_close(struct psample_capture *capture)
{
	struct psample_setup *setup = capture->stage.setup;

	setup->log.keep = NULL;
	while (capture->writer.first)
		psample_writer_drop(&capture->writer, NULL);
	psample_table_free(&capture->epoch.modules);
	psample_clear_epoch(capture);
	psample_table_free(&capture->slice.counts.table);
	psample_array_free(&setup->memory, &capture->slice.intervals);
	psample_table_free(&capture->span_names);
	psample_table_free(&capture->names.jit_frames);
	psample_array_free(&setup->memory, &capture->diagnostics);
}

/* The figure that counts records of that type, or 0. */
static unsigned psample_stat_of(const struct psample_record *record)
{
	switch (record->type) {
	case PSAMPLE_RECORD_DUPLICATE:
		return PSAMPLE_STAT_DUPLICATES;
	case PSAMPLE_RECORD_MMAP:
		return PSAMPLE_STAT_MMAPS;
	case PSAMPLE_RECORD_COMM:
		return PSAMPLE_STAT_COMMS;
	case PSAMPLE_RECORD_FORK:
		return PSAMPLE_STAT_FORKS;
	case PSAMPLE_RECORD_EXIT:
		return PSAMPLE_STAT_EXITS;
	case PSAMPLE_RECORD_SWITCH:
		return record->id ? PSAMPLE_STAT_SWITCHES : 0;
	default:
		return 0;
	}
}

static int psample_capture_take(struct psample_stage *stage,
				struct psample_record *record)
{
	struct psample_capture *capture = (struct psample_capture *)stage;
	uint64_t *stats = capture->slice.stats, delay;

	switch (record->type) {
	case PSAMPLE_RECORD_SAMPLE:
		psample_capture_sample(capture, record);
		break;
	case PSAMPLE_RECORD_WAIT:
	case PSAMPLE_RECORD_SPAN:
		if (PSAMPLE_WITH_INTERVALS &&
		    capture->flags & PSAMPLE_FLAG_TIMELINE)
			psample_keep_interval(capture, record);
		break;
	case PSAMPLE_RECORD_DROPPED:
		stats[PSAMPLE_STAT_DROPPED_INTERVALS] += record->count;
		break;
	case PSAMPLE_RECORD_LOST:
	case PSAMPLE_RECORD_THROTTLE:
		stats[record->type == PSAMPLE_RECORD_LOST ?
			      PSAMPLE_STAT_LOST :
			      PSAMPLE_STAT_THROTTLED] += record->count;
		break;
	case PSAMPLE_RECORD_UNSAMPLED:
		psample_capture_begin(capture);
		psample_write_unsampled(capture, record);
		break;
	case PSAMPLE_RECORD_FOUND:
		/* A restart finds the same threads again. */
		stats[record->state ? PSAMPLE_STAT_KERNEL_THREADS :
				      PSAMPLE_STAT_PROC_THREADS] +=
			!capture->stopped;
		stats[PSAMPLE_STAT_PROC_MAPPINGS] +=
			capture->stopped ? 0 : record->count;
		break;
	case PSAMPLE_RECORD_START:
	case PSAMPLE_RECORD_STOP:
		psample_capture_begin(capture);
		capture->stopped = record->type == PSAMPLE_RECORD_STOP;
		break;
	case PSAMPLE_RECORD_SLICE:
		psample_end_slice(capture, record->time);
		break;
	case PSAMPLE_RECORD_WORK:
		delay = psample_capture_work(capture, record->time);
		if (delay && (!record->count || delay < record->count))
			record->count = delay;
		break;
	case PSAMPLE_RECORD_FLUSH:
		psample_capture_complete(capture);
		break;
	case PSAMPLE_RECORD_RESET:
		/* Event 0 may be about to change, so the epoch goes at once. */
		psample_end_epoch(capture, record->time);
		psample_capture_complete(capture);
		break;
	case PSAMPLE_RECORD_MARK:
		psample_tree_mark(&capture->old_tree);
		psample_names_mark(capture);
		break;
	case PSAMPLE_RECORD_FINISH:
		psample_capture_begin(capture);
		psample_capture_flush(capture, record->time);
		if (!capture->window)
			psample_write_stats(&capture->writer, PSAMPLE_CHUNK_END,
					    capture->totals);
		while (psample_stream(capture))
			;
		break;
	case PSAMPLE_RECORD_CLOSE:
		if (PSAMPLE_WITH_CLOSE)
			psample_capture_close(capture);
		break;
	default:
		stats[psample_stat_of(record)] += psample_stat_of(record) != 0;
	}
	return 1;
}

/* A code fits in a byte, and is never 0. */
static void psample_keep_diagnostic(void *keeper, unsigned code,
				    const char *text)
{
	struct psample_capture *capture = (struct psample_capture *)keeper;
	size_t size = strlen(text) + 2;
	char *kept = (char *)psample_array_add(capture->writer.memory,
					       &capture->diagnostics, 1,
					       (uint32_t)size);

	if (kept)
		psample_format(kept, size, "%c%s", (int)code, text);
	else
		capture->writer.failed = 1;
}

/*
 * Add it before the source, so that it keeps every warning. NULL if it fails.
 */
static struct psample_capture *psample_add_capture(struct psample_setup *setup,
						   const struct psample_config *config)
{
	size_t armor = PSAMPLE_WITH_CONSOLE && config->console ?
			       sizeof(struct psample_armor) :
			       0;
	struct psample_capture *capture =
		(struct psample_capture *)psample_add_stage(
			setup, PSAMPLE_AT_PROFILE + 1, psample_capture_take,
			sizeof(*capture) + armor);
	unsigned slice_ms =
		PSAMPLE_MAX(config->last_ms / PSAMPLE_SLICES_PER_WINDOW,
			    (unsigned)PSAMPLE_SHORTEST_SLICE_MS);
	struct psample_memory *memory = &setup->memory;

	if (!capture)
		return NULL;
	capture->writer.memory = memory;
	capture->output.write = config->write;
	capture->output.context = config->context;
	capture->output.keeps = config->last_ms != 0;
	capture->output.armor = armor ? (struct psample_armor *)(capture + 1) :
					NULL;
	psample_output_begin(&capture->output);
	psample_slice_init(&capture->slice, memory);
	psample_tree_init(&capture->old_tree, memory);
	psample_table_init(&capture->epoch.modules, memory,
			   sizeof(struct psample_epoch_module),
			   sizeof(struct psample_module *));
	psample_table_init(&capture->epoch.frames, memory,
			   sizeof(struct psample_epoch_frame),
			   offsetof(struct psample_epoch_frame, unnamed));
	psample_table_init(&capture->epoch.functions, memory,
			   sizeof(struct psample_epoch_function),
			   offsetof(struct psample_epoch_function, size));
	psample_table_init(&capture->span_names, memory, sizeof(char *),
			   sizeof(char *));
	psample_table_init(&capture->names.jit_frames, memory,
			   sizeof(struct psample_jit_frame),
			   sizeof(uint64_t) + sizeof(struct psample_module *));
	psample_format(capture->title, sizeof(capture->title), "%s",
		       config->title ? config->title : "");
	capture->flags = (config->timeline ? PSAMPLE_FLAG_TIMELINE : 0) |
			 (config->last_ms ? PSAMPLE_FLAG_FLIGHT : 0);
	capture->paced = armor && !config->timeline && !config->last_ms;
	capture->window = config->last_ms * PSAMPLE_MILLISECOND;
	if (capture->window && slice_ms < 1000)
		setup->slice_length = slice_ms * PSAMPLE_MILLISECOND;
	setup->log.keep = psample_keep_diagnostic;
	setup->log.keeper = capture;
	return capture;
}
#endif /* PSAMPLE_CORE */

/* ==== 12. Joining the optional parts ==== */
#ifndef PSAMPLE_CORE

/* ---- src/lib/optional.c ---- */
/* Adds to the core's pipeline whichever optional parts a config asks for. */

/* The switch that left out something which @config asks for, or NULL. */
static const char *psample_left_out(const struct psample_config *config)
{
	if (!PSAMPLE_WITH_PROFILE && config->stacks)
		return "PSAMPLE_NO_PROFILE";
	if (!PSAMPLE_WITH_UNWIND && config->stacks == PSAMPLE_STACKS_UNWIND)
		return "PSAMPLE_NO_UNWIND";
	if (!PSAMPLE_WITH_OFF_CPU && config->off_cpu)
		return "PSAMPLE_NO_OFF_CPU";
	if (!PSAMPLE_WITH_SPANS && config->trigger_ms)
		return "PSAMPLE_NO_SPANS";
	if (!PSAMPLE_WITH_CAPTURE && (config->write || config->last_ms))
		return "PSAMPLE_NO_CAPTURE";
	return !PSAMPLE_WITH_CONSOLE && config->console ? "PSAMPLE_NO_CONSOLE" :
							  NULL;
}

/* Before the source is opened. Returns 0, or an error that it has told of. */
static int psample_prepare_optional(struct psample_parts *parts,
				    const struct psample_config *config)
{
	struct psample_setup *setup = &parts->pipeline.setup;

	if (PSAMPLE_EMBEDDED && psample_left_out(config))
		return psample_say(&setup->log, -EOPNOTSUPP,
				   PSAMPLE_DIAG_LEFT_OUT,
				   psample_left_out(config), 0, 0);
	parts->trigger.limit = config->trigger_ms * PSAMPLE_MILLISECOND;
	parts->trigger.sequel =
		PSAMPLE_MIN(config->last_ms / 8, 500u) * PSAMPLE_MILLISECOND;
	if (setup->off_cpu && !setup->stacks)
		setup->stacks = PSAMPLE_WITH_UNWIND ? PSAMPLE_STACKS_UNWIND :
						      PSAMPLE_STACKS_FP;
	if (PSAMPLE_WITH_CAPTURE && (config->write || config->last_ms))
		parts->capture = psample_add_capture(setup, config);
	return setup->log.error;
}

/* Before the rings are mapped: asks the kernel for stacks and switches. */
static void psample_ask_optional(struct psample_perf *perf,
				 const struct psample_config *config)
{
	if (PSAMPLE_WITH_PROFILE && perf->setup->stacks)
		psample_ask_for_stacks(perf, config->stack_bytes);
	if (PSAMPLE_WITH_OFF_CPU && perf->setup->off_cpu)
		psample_ask_for_switches(perf);
}

static void psample_add_off_cpu(struct psample_parts *parts)
{
	struct psample_capture *capture = parts->capture;
	struct psample_perf *perf = &parts->perf;
	int timeline = PSAMPLE_WITH_WAKERS && perf->setup && capture &&
		       capture->flags & PSAMPLE_FLAG_TIMELINE;
	int traced = PSAMPLE_WITH_WAKERS && perf->setup &&
		     psample_add_wakers(parts->tracker, perf,
					parts->tracepoints ?
						parts->tracepoints :
						psample_tracepoints(),
					timeline);

	psample_add_sleepers(parts->tracker, perf->attr.sample_stack_user);
	psample_add_waits(parts->tracker, timeline);
	if (timeline)
		capture->flags |= PSAMPLE_FLAG_INTERVALS |
				  (traced ? PSAMPLE_FLAG_WAKERS : 0);
}

/* A hook for a handle that the program itself holds. */
static int psample_allow_spans(struct psample_parts *parts,
			       const struct psample_config *config)
{
	if (PSAMPLE_WITH_SPANS && !config->count_only)
		parts->spans = psample_add_spans(
			&parts->pipeline, parts->tracker, &parts->trigger);
	return parts->pipeline.setup.log.error;
}

/* After the core's stages have been added. */
static void psample_add_optional(struct psample_parts *parts)
{
	struct psample_setup *setup = &parts->pipeline.setup;
	struct psample_perf *perf = &parts->perf;
	struct psample_walker *walker;

	if (perf->setup && !setup->cpu_wide)
		psample_guard_duplicates(perf);
	if (!PSAMPLE_WITH_PROFILE)
		return;
	parts->books = psample_add_books(setup, parts->pipeline.source);
	if (perf->setup && setup->cpu_wide)
		psample_guard_hotplug(perf);
	if (perf->setup && parts->books && psample_needs_pmu(setup->events))
		psample_guard_pmu(perf, parts->books);
	parts->profile->context = walker = psample_add_walker(parts->tracker);
	if (PSAMPLE_WITH_UNWIND && walker && perf->setup && setup->stacks)
		psample_add_backlog(&parts->pipeline, walker,
				    perf->rings.spare_size);
	if (PSAMPLE_WITH_UNWIND)
		parts->profile->start_of = psample_start_of;
	if (PSAMPLE_WITH_OFF_CPU && setup->off_cpu)
		psample_add_off_cpu(parts);
	if (!PSAMPLE_WITH_CAPTURE || !parts->capture)
		return;
	parts->capture->profile = parts->profile;
	parts->profile->captured = 1;
	if (PSAMPLE_WITH_CONSOLE && parts->capture->paced && setup->stacks)
		psample_pace_console(parts->capture);
}
#endif /* PSAMPLE_CORE */

/* ==== 13. The public calls ==== */
#ifndef PSAMPLE_CORE
#endif
#ifndef PSAMPLE_CORE
#endif

/* ---- src/lib/handle.c ---- */
/* The public calls. No other file knows struct psample. */
#ifndef PSAMPLE_CORE
#endif

enum {
	PSAMPLE_DEFAULT_MEMORY = 16 << 20,
	PSAMPLE_MEMORY_PER_CPU = 4 << 20,
	PSAMPLE_LEAST_ROOM = 32 << 10
};

struct psample {
	struct psample_mutex mutex;
	struct psample_waiter waiter;
	uint32_t pid;
	unsigned nr_stops;
	struct psample_parts parts;
};

/* Before Linux 5.13, our own children inherit our events too. */
static int psample_keep_own(struct psample_stage *stage,
			    struct psample_record *record)
{
	return record->type > PSAMPLE_RECORD_SWITCH ||
	       record->pid == *(const uint32_t *)stage->setup->targets.items;
}

static int psample_add_stages(struct psample_parts *parts,
			      const struct psample_config *config)
{
	struct psample_setup *setup = &parts->pipeline.setup;

	parts->tally = (struct psample_tally *)psample_add_stage(
		setup, PSAMPLE_AT_TALLY, psample_tally_take,
		sizeof(*parts->tally));
	if (PSAMPLE_WITH_PROFILE) {
		parts->tracker = psample_add_tracker(setup);
		parts->profile = psample_add_profile(setup);
	}
	if (setup->log.error)
		return setup->log.error;
	parts->tally->on_sample = config->on_sample;
	parts->tally->context = config->context;
	parts->tally->ring_size = parts->pipeline.source->ring_size;
#ifndef PSAMPLE_CORE
	psample_add_optional(parts);
#endif
	if (PSAMPLE_EMBEDDED && setup->scope == PSAMPLE_SELF)
		psample_add_stage(setup, PSAMPLE_AT_BOOKS, psample_keep_own,
				  sizeof(struct psample_stage));
	return setup->log.error;
}

static int psample_assemble(struct psample_parts *parts,
			    const struct psample_config *config,
			    const struct psample_hooks *hooks)
{
	struct psample_setup *setup = &parts->pipeline.setup;
	struct psample_perf *perf = &parts->perf;

	if (psample_set_up(setup, config))
		return setup->log.error;
#ifndef PSAMPLE_CORE
	psample_prepare_optional(parts, config);
#else
	if (config->stacks || config->off_cpu || config->write ||
	    config->last_ms || config->console || config->trigger_ms)
		psample_say(&setup->log, -EOPNOTSUPP, PSAMPLE_DIAG_LEFT_OUT,
			    "PSAMPLE_CORE", 0, 0);
#endif
	if (setup->log.error || (hooks->before && hooks->before(parts, config)))
		return setup->log.error;
	if (!parts->pipeline.source) {
		parts->pipeline.source = &perf->source;
		if (psample_perf_open(perf, setup))
			return setup->log.error;
#ifndef PSAMPLE_CORE
		psample_ask_optional(perf, config);
#endif
	}
	if (!config->memory && setup->nr_cpus < 512)
		setup->memory.limit = PSAMPLE_MAX(
			setup->memory.limit,
			(size_t)setup->nr_cpus * PSAMPLE_MEMORY_PER_CPU);
	if (!setup->count_only &&
	    ((perf->setup && psample_perf_map(perf, config->ring_pages)) ||
	     psample_add_stages(parts, config)))
		return setup->log.error;
	if ((hooks->after && hooks->after(parts, config)) ||
	    (perf->setup && psample_perf_attach(perf)))
		return setup->log.error;
	if (parts->profile && psample_room(&setup->memory) < PSAMPLE_LEAST_ROOM)
		return psample_no_memory(&setup->log);
	return setup->log.error;
}

/* The handle lives in the memory that it accounts for. */
static struct psample *psample_allocate(const struct psample_config *config,
					const struct psample_hooks *hooks)
{
	struct psample_memory memory = { config->memory,
					 0,
					 config->allocate,
					 config->release,
					 config->context,
					 NULL,
					 NULL,
					 NULL };
	struct psample_log log = {
		hooks->words, config->log,    NULL, config->context,
		NULL,	      config->strict, 0,    { 0 }
	};
	struct psample *ps;

	if (PSAMPLE_EMBEDDED && config->block && config->memory)
		psample_memory_use_block(&memory, config->block,
					 config->memory);
	if (!memory.limit)
		memory.limit = PSAMPLE_DEFAULT_MEMORY;
	ps = (struct psample *)psample_alloc(&memory, sizeof(*ps));
	if (!ps) {
		psample_no_memory(&log);
		return NULL;
	}
	ps->parts.pipeline.setup.memory = memory;
	ps->parts.pipeline.setup.log = log;
	ps->pid = (uint32_t)getpid();
	ps->waiter.epoll_fd = ps->waiter.timer_fd = -1;
	return ps;
}

static int psample_create(struct psample **handle, const struct psample_config *config,
			  const struct psample_hooks *hooks)
{
	struct psample_mutex uncancelled = { 0, 0 };
	struct psample *ps;
	int error = -ENOMEM;

	psample_lock(&uncancelled);
	ps = psample_allocate(config, hooks);
	if (ps && !(error = psample_assemble(&ps->parts, config, hooks))) {
		error = psample_waiter_open(&ps->waiter,
					    ps->parts.pipeline.source);
		if (error)
			psample_call_failed(&ps->parts.pipeline.setup.log,
					    error, "epoll or timerfd");
	}
	if (error)
		psample_close(ps);
	*handle = error ? NULL : ps;
	return psample_unlock(&uncancelled, error);
}

int psample_open(struct psample **ps, const struct psample_config *config)
{
	struct psample_config defaults;
	struct psample_hooks hooks;

	memset(&hooks, 0, sizeof(hooks));
	hooks.words = psample_words;
#ifndef PSAMPLE_CORE
	hooks.after = psample_allow_spans;
#endif
	memset(&defaults, 0, sizeof(defaults));
	return psample_create(ps, config ? config : &defaults, &hooks);
}

static struct psample_pipeline *psample_enter(const struct psample *ps)
{
	struct psample *own = (struct psample *)(uintptr_t)ps;

	psample_lock(&own->mutex);
	return &own->parts.pipeline;
}

/* Returns the error that has ended the run, or else @result. */
static int psample_leave(struct psample *ps, int result)
{
	int error = ps->parts.pipeline.setup.log.error;

	return psample_unlock(&ps->mutex, error ? error : result);
}

int psample_start(struct psample *ps)
{
	struct psample_pipeline *pipeline = psample_enter(ps);

	if (pipeline->phase == PSAMPLE_FINISHED)
		return psample_unlock(&ps->mutex, -EINVAL);
	if (pipeline->phase != PSAMPLE_RUNNING)
		psample_pipeline_start(pipeline);
	psample_wake_in(&ps->waiter, pipeline->tick);
	return psample_leave(ps, 0);
}

/* Whoever waits is woken, to see that it has stopped. */
int psample_stop(struct psample *ps)
{
	psample_pipeline_stop(psample_enter(ps));
	ps->nr_stops++;
	psample_wake_in(&ps->waiter, 1);
	return psample_leave(ps, 0);
}

int psample_finish(struct psample *ps)
{
	struct psample_pipeline *pipeline = psample_enter(ps);

	psample_pipeline_finish(pipeline);
	ps->nr_stops++;
	psample_wake_in(&ps->waiter, 1);
	if (psample_pipeline_serve(pipeline))
		return psample_unlock(&ps->mutex, -EAGAIN);
	return psample_leave(ps, 0);
}

int psample_fd(const struct psample *ps)
{
	return ps->waiter.timer_fd < 0 ? -ENOSYS : ps->waiter.epoll_fd;
}

/* A handle that is stopped has no timer to end the wait. */
int psample_poll(struct psample *ps, int timeout_ms)
{
	psample_await(&ps->waiter, timeout_ms < 0 ? 1000 : timeout_ms);
	psample_wake_in(&ps->waiter, psample_pipeline_serve(psample_enter(ps)));
#ifndef PSAMPLE_CORE
	if (PSAMPLE_WITH_INTERVALS &&
	    psample_trigger_fires(&ps->parts.trigger, ps->parts.pipeline.now))
		return psample_leave(ps, 1);
#endif
	return psample_leave(ps, 0);
}

int psample_run(struct psample *ps)
{
	struct psample_pipeline *pipeline = psample_enter(ps);
	unsigned nr_stops = ps->nr_stops;

	if (pipeline->phase == PSAMPLE_NEW && !nr_stops) {
		psample_pipeline_start(pipeline);
		psample_wake_in(&ps->waiter, pipeline->tick);
	}
	while (pipeline->phase == PSAMPLE_RUNNING && ps->nr_stops == nr_stops &&
	       !pipeline->setup.log.error) {
		psample_leave(ps, 0);
		if (psample_poll(ps, -1) > 0)
			return 1;
		psample_enter(ps);
	}
	return psample_leave(ps, 0);
}

static int psample_pass_mark(struct psample *ps, const char *name)
{
#ifndef PSAMPLE_CORE
	if (PSAMPLE_WITH_SPANS && ps && ps->parts.spans)
		return psample_mark_span(ps->parts.spans, name);
#endif
	return (void)ps, (void)name, -EOPNOTSUPP;
}

int(psample_begin)(struct psample *ps, const char *name)
{
	return psample_pass_mark(ps, name ? name : "");
}

int(psample_end)(struct psample *ps)
{
	return psample_pass_mark(ps, NULL);
}

void psample_get_counts(const struct psample *ps, struct psample_counts *counts)
{
	psample_enter(ps);
	memset(counts, 0, sizeof(*counts));
	if (ps->parts.tally)
		*counts = ps->parts.tally->counts;
	psample_leave((struct psample *)(uintptr_t)ps, 0);
}

int psample_read_counter(struct psample *ps, struct psample_counter *counter)
{
	struct psample_source *source = psample_enter(ps)->source;

	*counter = source->read(source, 0, -1);
	return psample_unlock(&ps->mutex, 0);
}

/* Locks the handle, and names its profile. Returns 0, or fails unlocked. */
static int psample_enter_profile(struct psample *ps)
{
	struct psample_pipeline *pipeline;

	if (!PSAMPLE_WITH_PROFILE || !ps->parts.profile)
		return -EOPNOTSUPP;
	pipeline = psample_enter(ps);
	if (pipeline->phase == PSAMPLE_RUNNING)
		psample_drain(pipeline, UINT64_MAX);
	psample_broadcast(pipeline, PSAMPLE_RECORD_FLUSH);
	psample_profile_name(ps->parts.profile);
	return 0;
}

int psample_walk(struct psample *ps, psample_sample_fn *visit, void *context)
{
	if (psample_enter_profile(ps))
		return -EOPNOTSUPP;
	return psample_unlock(&ps->mutex,
			      psample_profile_walk(ps->parts.profile, visit,
						   context));
}

/* Another thread may hold the FILE's lock while it waits for ours. */
int psample_print(struct psample *ps, FILE *out, unsigned rows)
{
	struct psample_mutex uncancelled = { 0, 0 };
	struct psample_array text = { NULL, 0, 0 };
	int error;

	psample_lock(&uncancelled);
	if (psample_enter_profile(ps))
		return psample_unlock(&uncancelled, -EOPNOTSUPP);
	error = psample_unlock(&ps->mutex,
			       psample_profile_print(ps->parts.profile, rows,
						     &text));
	if (!error &&
	    (fwrite(text.items, text.count, 1, out) != 1 || ferror(out)))
		error = -EIO;
	psample_array_free(&psample_enter(ps)->setup.memory, &text);
	return psample_unlock(&uncancelled, psample_unlock(&ps->mutex, error));
}

int psample_reset(struct psample *ps)
{
	struct psample_pipeline *pipeline;

	if (!PSAMPLE_WITH_PROFILE || !ps->parts.profile)
		return -EOPNOTSUPP;
	pipeline = psample_enter(ps);
	if (pipeline->phase == PSAMPLE_FINISHED)
		return psample_unlock(&ps->mutex, -EINVAL);
	if (pipeline->phase != PSAMPLE_NEW)
		psample_broadcast(pipeline, PSAMPLE_RECORD_RESET);
	return psample_unlock(&ps->mutex, 0);
}

int psample_save(struct psample *ps, psample_write_fn *write, void *context)
{
#ifndef PSAMPLE_CORE
	if (PSAMPLE_WITH_CAPTURE)
		return psample_unlock(&ps->mutex,
				      psample_capture_save(ps->parts.capture,
							   psample_enter(ps),
							   write, context));
#endif
	(void)ps, (void)write, (void)context;
	return -EOPNOTSUPP;
}

static void psample_take_apart(struct psample *ps)
{
	struct psample_setup *setup = &ps->parts.pipeline.setup;
	struct psample_memory memory;

	psample_broadcast(&ps->parts.pipeline, PSAMPLE_RECORD_CLOSE);
	while (setup->stages) {
		struct psample_stage *stage = setup->stages;

		setup->stages = stage->next;
		psample_free(&setup->memory, stage);
	}
	memory = setup->memory;
	psample_free(&memory, setup->targets.items);
	psample_free(&memory, setup->cpus);
	psample_free(&memory, ps);
}

/*
 * A child has no rings, and another thread may have been changing the handle
 * when it was forked. So it frees nothing, and only closes what it inherited.
 */
void psample_close(struct psample *ps)
{
	struct psample_mutex uncancelled = { 0, 0 };
	struct psample_source *source;
	int in_child;

	if (!ps || !PSAMPLE_WITH_CLOSE)
		return;
	psample_lock(&uncancelled);
	source = ps->parts.pipeline.source;
	in_child = PSAMPLE_EMBEDDED && ps->pid != (uint32_t)getpid();
	if (!in_child && ps->parts.pipeline.phase != PSAMPLE_NEW)
		psample_finish(ps);
	psample_waiter_close(&ps->waiter);
	if (source)
		source->close(source, in_child);
	if (!in_child)
		psample_take_apart(ps);
	else if (PSAMPLE_WITH_PROFILE && ps->parts.tracker)
		psample_cache_close_files(&ps->parts.tracker->modules.cache);
	psample_unlock(&uncancelled, 0);
}

#undef PSAMPLE_COUNT
#undef PSAMPLE_MIN
#undef PSAMPLE_MAX
#undef PSAMPLE_PRINTF
#undef PSAMPLE_BIG_ENDIAN
#undef PSAMPLE_CLOEXEC
#undef PSAMPLE_FILE_TIME
#undef PSAMPLE_SECOND
#undef PSAMPLE_MILLISECOND
#undef PSAMPLE_IF_THREADED
#undef PSAMPLE_NATIVE
#undef PSAMPLE_COMPAT
#undef PSAMPLE_CARRIES
#undef PSAMPLE_CARRIES_ONE
#undef PSAMPLE_MAGIC
#undef PSAMPLE_IF
#undef PSAMPLE_SYS_READ_PROCESS
#undef PSAMPLE_FIRST_PID_NAMESPACE
#undef PSAMPLE_ARMOR_DIGITS
#endif
