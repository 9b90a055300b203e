/*
 * One or more captures, merged in memory. It is filled in steps:
 *
 *	profile_read()		modules, frames, stacks, threads and counts
 *	(the host's names)	may change any frame's .name and .start
 *	profile_select()	forms functions, and drops what is filtered out
 *
 * Items are numbered from 1 in their tables, and 0 means none. Every string
 * comes from profile_string(), so equal strings are equal pointers.
 */
#ifndef READ_PROFILE_H
#define READ_PROFILE_H

#include <stdbool.h>

#include "lib/api.h"
#include "lib/base/table.h"
#include "lib/profile/format.h"
#include "numbers.h"

/* For a plain "if"; the compiler drops what board builds do not call. */
#ifdef BUILD_HOST
#define ON_HOST true
#else
#define ON_HOST false
#endif

/* docs/reports.md states these. */
#define MAX_COUNT (UINT64_C(1) << 40)
enum {
	MAX_STACK_DEPTH = 4096,
	MAX_CPUS = 8192,
	MAX_WARNINGS = 100,
	MAX_CAPTURES_BY_THREAD = 16
};

enum {
	NR_STATES = PSAMPLE_STATE_PREEMPTED + 1
};

#define NO_START UINT64_MAX

struct module {
	uint64_t text_offset, text_address, text_size;
	uint32_t kind;	  /* an enum psample_module_kind */
	uint32_t machine; /* an enum psample_machine */
	uint32_t checksum, pid;
	uint32_t has_base;
	uint32_t build_id_size;
	uint8_t build_id[PSAMPLE_MAX_BUILD_ID];
	const char *path;
	const char *release; /* the kernel's, for it and its modules; or NULL */
	/* The key ends here. */
	uint64_t base;		 /* in the first capture that had it */
	const char *symbol_file; /* where the host found its names, or NULL */
};

struct frame {
	uint64_t address;
	uint32_t module;
	uint32_t variant; /* tells apart JIT code that reused an address */
	/* The key ends here. */
	uint64_t start;	  /* of its function, or NO_START */
	const char *name; /* of its function, or NULL */
	uint64_t self;	  /* the counts of the stacks that end here */
	uint32_t function;
};

struct stack {
	uint32_t caller; /* a stack with a lower ID */
	uint32_t frame;	 /* the innermost */
	uint32_t callee; /* the first stack that had this one as its caller */
	uint32_t depth;
	uint32_t function; /* that frame's */
};

/*
 * Most places in a tree of calls have one child, which they name themselves.
 * Only further children are hashed, which makes large trees much faster.
 */
struct branch {
	uint32_t parent, key;
	/* The key ends here. */
	uint32_t child;
};

struct thread {
	uint32_t pid, tid;
	const char *comm;
};

struct count {
	uint64_t time; /* microseconds; 0 unless .keep_times is set */
	uint32_t thread, stack, cpu;
	uint32_t state; /* an enum psample_state */
	/* The key ends here. */
	uint64_t count;
};

struct function {
	const char *name; /* or "libfoo.so+0x1a2b" */
	const char *path; /* its module's */
	/* The key ends here. */
	uint32_t module; /* the first with that path */
	bool kernel, unnamed;
	bool wanted; /* the filters on modules and functions let it by */
};

/* Its shares of time come from before any filter but --time. */
struct cpu {
	uint32_t number;
	/* The key ends here. */
	uint32_t last_capture;
	uint64_t periods; /* samples due to a CPU that is never idle, or 0 */
	uint64_t samples[PSAMPLE_STATE_IDLE + 1];
};

/* What was measured, and where. */
struct run {
	const char *event, *command, *release, *machine, *host, *cpu_list;
	uint64_t id, frequency, period, flags, nr_cpus, date;
};

struct profile {
	/* What to read; set these after profile_init(). */
	uint64_t from, to; /* microseconds since each run started */
	bool keep_threads; /* even past MAX_CAPTURES_BY_THREAD */
	bool keep_times;

	struct run run; /* the first capture's, with the flags of all */
	uint32_t nr_captures;
	bool damaged;
	bool mixed;		       /* their events or rates differ */
	uint64_t first, last, elapsed; /* microseconds that were read */
	uint64_t stats[PSAMPLE_NR_STATS];
	uint64_t recorded; /* counts read, at any time and before any filter */
	/* By state: the counts in the window, and those past the filters. */
	uint64_t unfiltered[NR_STATES], selected[NR_STATES];
	uint64_t doubtful_idle; /* idle samples with no name to judge them by */
	const char *warnings[MAX_WARNINGS];
	uint32_t nr_warnings;

	struct psample_memory memory;
	struct psample_table strings, modules, frames, branches, threads,
		counts, functions, cpus;
	struct psample_array stacks;
};

/* NOLINTBEGIN(bugprone-macro-parentheses): they are a type and a new name. */
#define FOR_EACH(type, item, table)                                            \
	for (type *item = psample_table_at(table, !!(table)->array.count),     \
		  *item##_end = item ? item + (table)->array.count : NULL;     \
	     item != item##_end; item++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* A table of @type, whose key ends with the member @last. */
#define TABLE_INIT(table, profile, type, last)                                 \
	psample_table_init(table, &(profile)->memory, sizeof(type),            \
			   offsetof(type, last) + sizeof(((type *)0)->last))

static inline struct module *module_at(const struct profile *profile,
				       uint32_t id)
{
	return (struct module *)profile->modules.array.items + (id - 1);
}

static inline struct frame *frame_at(const struct profile *profile, uint32_t id)
{
	return (struct frame *)profile->frames.array.items + (id - 1);
}

static inline struct stack *stack_at(const struct profile *profile, uint32_t id)
{
	return (struct stack *)profile->stacks.items + (id - 1);
}

static inline struct thread *thread_at(const struct profile *profile,
				       uint32_t id)
{
	return (struct thread *)profile->threads.array.items + (id - 1);
}

static inline struct function *function_at(const struct profile *profile,
					   uint32_t id)
{
	return (struct function *)profile->functions.array.items + (id - 1);
}

static inline bool is_kernel(const struct module *module)
{
	return module->kind == PSAMPLE_KIND_KERNEL ||
	       module->kind == PSAMPLE_KIND_KERNEL_MODULE;
}

/* Of counts by state. */
static inline uint64_t samples_in(const uint64_t *counts)
{
	return counts[PSAMPLE_STATE_USER] + counts[PSAMPLE_STATE_KERNEL] +
	       counts[PSAMPLE_STATE_IDLE];
}

static inline uint64_t waiting_in(const uint64_t *counts)
{
	return counts[PSAMPLE_STATE_BLOCKED] + counts[PSAMPLE_STATE_PREEMPTED];
}

static inline uint64_t all_in(const uint64_t *counts)
{
	return samples_in(counts) + waiting_in(counts);
}

/* It may not move afterwards. */
void profile_init(struct profile *profile);
void profile_free(struct profile *profile);

_Noreturn void out_of_memory(void);

/* These exit with a message when memory runs out. */
void *profile_alloc(struct profile *profile, size_t count, size_t size);
void *profile_append(struct profile *profile, struct psample_array *array,
		     size_t size);
uint32_t table_add(struct psample_table *table, const void *key);
void *table_item(struct psample_table *table, const void *key);

/* The profile's one copy of these bytes, with a NUL added. */
const char *profile_string(struct profile *profile, const char *text,
			   size_t size);
const char *profile_format(struct profile *profile, const char *format, ...)
	PSAMPLE_PRINTF(2);

/* Adds a line to those that head the report, unless it is there already. */
void profile_warn(struct profile *profile, const char *format, ...)
	PSAMPLE_PRINTF(2);

/* Its ID. In a fleet's many captures, threads of one command become one. */
uint32_t profile_thread(struct profile *profile, struct thread thread);

/* Where that child's ID is kept, 0 if it is new; until the table changes. */
uint32_t *find_branch(struct psample_table *branches, uint32_t parent,
		      uint32_t key);

void add_count(struct psample_table *counts, const struct count *count);

/* The time that a sample stands for; 0 if the event is no clock. */
uint64_t period_ns(const struct run *run);

/* The events, or nanoseconds, that a sample stands for on average. */
uint64_t sample_weight(const struct profile *profile);

/* The end of @event, such as ":upp"; empty if it has none. */
const char *event_modifiers(const char *event);

/* Whether both are clocks, or count one event, whatever its modifiers. */
bool same_unit(const struct run *a, const struct run *b);

/* In hexadecimal; empty if it has none. */
const char *build_id_text(struct profile *profile, const struct module *module);

/* What follows the last slash. */
const char *base_name(const char *path);

#endif
