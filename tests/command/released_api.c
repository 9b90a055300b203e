/*
 * The public API as it was released. Programs are written against this, so
 * lines are only ever added here. It is compiled, as C and as C++, and linked.
 */
#include "psample.h"

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are declarators. */
#define PIN(type, name, parameters) type(*pinned_##name) parameters = name

PIN(int, psample_open, (struct psample **, const struct psample_config *));
PIN(int, psample_start, (struct psample *));
PIN(int, psample_poll, (struct psample *, int));
PIN(int, psample_fd, (const struct psample *));
PIN(int, psample_run, (struct psample *));
PIN(int, psample_stop, (struct psample *));
PIN(int, psample_finish, (struct psample *));
PIN(int, psample_save, (struct psample *, psample_write_fn *, void *));
PIN(void, psample_get_counts,
    (const struct psample *, struct psample_counts *));
PIN(int, psample_read_counter, (struct psample *, struct psample_counter *));
PIN(int, psample_print, (struct psample *, FILE *, unsigned));
PIN(int, psample_walk, (struct psample *, psample_sample_fn *, void *));
PIN(int, psample_reset, (struct psample *));
PIN(void, psample_close, (struct psample *));

#define HOLDS(name, condition) typedef char holds_##name[(condition) ? 1 : -1]
#define VALUE(name, value) HOLDS(name, name == value)

/* Its offset with 32-bit pointers, as on ARM and MIPS, and with 64-bit ones. */
#define MEMBER(structure, member, at32, at64, type)                            \
	HOLDS(structure##_##member,                                            \
	      offsetof(struct psample_##structure, member) ==                  \
		      (sizeof(void *) == 4 ? at32 : at64));                    \
	__typeof__(type) *type_of_##structure##_##member = &all.structure.member

/* NOLINTEND(bugprone-macro-parentheses) */

static struct {
	struct psample_config config;
	struct psample_counts counts;
	struct psample_counter counter;
	struct psample_sample sample;
	struct psample_frame frame;
} all;

/* NOLINTBEGIN(bugprone-branch-clone): some offsets are the same in both. */
MEMBER(config, event, 0, 0, const char *);
MEMBER(config, frequency, 4, 8, unsigned);
MEMBER(config, stacks, 8, 12, int);
MEMBER(config, period, 16, 16, uint64_t);
MEMBER(config, stack_bytes, 24, 24, unsigned);
MEMBER(config, off_cpu, 28, 28, int);
MEMBER(config, count_only, 32, 32, int);
MEMBER(config, strict, 36, 36, int);
MEMBER(config, pids, 40, 40, const int *);
MEMBER(config, tids, 44, 48, const int *);
MEMBER(config, all_cpus, 48, 56, int);
MEMBER(config, cpus, 52, 64, const char *);
MEMBER(config, on_exec, 56, 72, int);
MEMBER(config, memory, 60, 80, size_t);
MEMBER(config, ring_pages, 64, 88, unsigned);
MEMBER(config, block, 68, 96, void *);
MEMBER(config, allocate, 72, 104, void *(*)(void *, size_t));
MEMBER(config, release, 76, 112, void (*)(void *, void *));
MEMBER(config, write, 80, 120, long (*)(void *, const void *, size_t));
MEMBER(config, last_ms, 84, 128, unsigned);
MEMBER(config, console, 88, 132, int);
MEMBER(config, timeline, 92, 136, int);
MEMBER(config, title, 96, 144, const char *);
MEMBER(config, on_sample, 100, 152,
       void (*)(void *, const struct psample_sample *));
MEMBER(config, log, 104, 160, void (*)(void *, int, const char *));
MEMBER(config, context, 108, 168, void *);

MEMBER(counts, samples, 0, 0, uint64_t);
MEMBER(counts, lost, 8, 8, uint64_t);
MEMBER(counts, throttled, 16, 16, uint64_t);
MEMBER(counts, waiting, 24, 24, uint64_t);
MEMBER(counts, whole_stacks, 32, 32, uint64_t);
MEMBER(counts, incomplete_stacks, 40, 40, uint64_t);

MEMBER(counter, value, 0, 0, uint64_t);
MEMBER(counter, enabled_ns, 8, 8, uint64_t);
MEMBER(counter, running_ns, 16, 16, uint64_t);

MEMBER(sample, time, 0, 0, uint64_t);
MEMBER(sample, ip, 8, 8, uint64_t);
MEMBER(sample, count, 16, 16, uint64_t);
MEMBER(sample, pid, 24, 24, int);
MEMBER(sample, tid, 28, 28, int);
MEMBER(sample, cpu, 32, 32, int);
MEMBER(sample, state, 36, 36, enum psample_state);
MEMBER(sample, comm, 40, 40, const char *);
MEMBER(sample, frames, 44, 48, const struct psample_frame *);
MEMBER(sample, depth, 48, 56, unsigned);

MEMBER(frame, module, 0, 0, const char *);
MEMBER(frame, function, 4, 8, const char *);
MEMBER(frame, address, 8, 16, uint64_t);
/* NOLINTEND(bugprone-branch-clone) */

/* Frames come in arrays, so this one cannot grow. */
HOLDS(frame_size, sizeof(struct psample_frame) == 2 * sizeof(void *) + 8);

VALUE(PSAMPLE_STACKS_NONE, 0);
VALUE(PSAMPLE_STACKS_UNWIND, 1);
VALUE(PSAMPLE_STACKS_FP, 2);
VALUE(PSAMPLE_STATE_USER, 0);
VALUE(PSAMPLE_STATE_KERNEL, 1);
VALUE(PSAMPLE_STATE_IDLE, 2);
VALUE(PSAMPLE_STATE_BLOCKED, 3);
VALUE(PSAMPLE_STATE_PREEMPTED, 4);

int main(void)
{
	return puts(PSAMPLE_VERSION) < 0;
}
