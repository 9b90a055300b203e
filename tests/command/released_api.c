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

static const void *last;
static int failures;

/* Its type, and its place after the member before it. */
#define MEMBER(declaration, member)                                            \
	do {                                                                   \
		declaration = &(member);                                       \
		failures += (const void *)pointer <= last;                     \
		last = pointer;                                                \
	} while (0)

/* NOLINTEND(bugprone-macro-parentheses) */

static struct {
	struct psample_config config;
	struct psample_counts counts;
	struct psample_counter counter;
	struct psample_sample sample;
	struct psample_frame frame;
} all;

int main(void)
{
	MEMBER(const char **pointer, all.config.event);
	MEMBER(unsigned *pointer, all.config.frequency);
	MEMBER(int *pointer, all.config.stacks);
	MEMBER(uint64_t * pointer, all.config.period);
	MEMBER(unsigned *pointer, all.config.stack_bytes);
	MEMBER(int *pointer, all.config.off_cpu);
	MEMBER(int *pointer, all.config.count_only);
	MEMBER(int *pointer, all.config.strict);
	MEMBER(const int **pointer, all.config.pids);
	MEMBER(const int **pointer, all.config.tids);
	MEMBER(int *pointer, all.config.all_cpus);
	MEMBER(const char **pointer, all.config.cpus);
	MEMBER(int *pointer, all.config.on_exec);
	MEMBER(size_t * pointer, all.config.memory);
	MEMBER(unsigned *pointer, all.config.ring_pages);
	MEMBER(void **pointer, all.config.block);
	MEMBER(void *(**pointer)(void *, size_t), all.config.allocate);
	MEMBER(void (**pointer)(void *, void *), all.config.release);
	MEMBER(long (**pointer)(void *, const void *, size_t),
	       all.config.write);
	MEMBER(unsigned *pointer, all.config.last_ms);
	MEMBER(int *pointer, all.config.console);
	MEMBER(int *pointer, all.config.timeline);
	MEMBER(const char **pointer, all.config.title);
	MEMBER(void (**pointer)(void *, const struct psample_sample *),
	       all.config.on_sample);
	MEMBER(void (**pointer)(void *, int, const char *), all.config.log);
	MEMBER(void **pointer, all.config.context);

	MEMBER(uint64_t * pointer, all.counts.samples);
	MEMBER(uint64_t * pointer, all.counts.lost);
	MEMBER(uint64_t * pointer, all.counts.throttled);
	MEMBER(uint64_t * pointer, all.counts.waiting);
	MEMBER(uint64_t * pointer, all.counts.whole_stacks);
	MEMBER(uint64_t * pointer, all.counts.incomplete_stacks);

	MEMBER(uint64_t * pointer, all.counter.value);
	MEMBER(uint64_t * pointer, all.counter.enabled_ns);
	MEMBER(uint64_t * pointer, all.counter.running_ns);

	MEMBER(uint64_t * pointer, all.sample.time);
	MEMBER(uint64_t * pointer, all.sample.ip);
	MEMBER(uint64_t * pointer, all.sample.count);
	MEMBER(int *pointer, all.sample.pid);
	MEMBER(int *pointer, all.sample.tid);
	MEMBER(int *pointer, all.sample.cpu);
	MEMBER(enum psample_state * pointer, all.sample.state);
	MEMBER(const char **pointer, all.sample.comm);
	MEMBER(const struct psample_frame **pointer, all.sample.frames);
	MEMBER(unsigned *pointer, all.sample.depth);

	MEMBER(const char **pointer, all.frame.module);
	MEMBER(const char **pointer, all.frame.function);
	MEMBER(uint64_t * pointer, all.frame.address);

	printf("%s %d%d%d %d%d%d%d%d\n", PSAMPLE_VERSION, PSAMPLE_STACKS_NONE,
	       PSAMPLE_STACKS_UNWIND, PSAMPLE_STACKS_FP, PSAMPLE_STATE_USER,
	       PSAMPLE_STATE_KERNEL, PSAMPLE_STATE_IDLE, PSAMPLE_STATE_BLOCKED,
	       PSAMPLE_STATE_PREEMPTED);
	return failures;
}
