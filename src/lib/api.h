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
