/* What every part of the library shares. */
#ifndef PSAMPLE_BASE_H
#define PSAMPLE_BASE_H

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

/* A hash of bytes, which goes on from @digest. It is quicker than a CRC. */
uint32_t psample_digest(uint32_t digest, const void *data, size_t size);

/* As in gzip; start with a @crc of 0. */
uint32_t psample_crc32(uint32_t crc, const void *data, size_t size);

typedef int psample_compare_fn(const void *first, const void *second);

/* As qsort(), which may allocate. */
void psample_sort(void *items, size_t count, size_t size,
		  psample_compare_fn *compare);

/*
 * One short step of sorting numbers, which is several times quicker than
 * psample_sort(). Call it with each @step from 0 up, until it returns 0.
 */
int psample_sort_step(uint64_t *heap, uint32_t count, uint32_t step);

#endif
