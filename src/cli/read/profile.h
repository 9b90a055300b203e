/*
 * One or more captures, merged in memory. It is filled in steps:
 *
 *	profile_read()		modules, frames, stacks, threads and counts
 *	(the host's names)	may change any frame's .name and .start, and
 *				add the frames that were inlined in it
 *	profile_select()	forms functions, and drops what is filtered out
 *
 * Items are numbered from 1 in their tables, and 0 means none. Every string
 * comes from profile_string(), so equal strings are equal pointers.
 */
#ifndef READ_PROFILE_H
#define READ_PROFILE_H

#include <stdbool.h>

#include "cli/cli.h"
#include "interrupts.h"
#include "lib/api.h"
#include "lib/base/table.h"
#include "lib/capture/format.h"
#include "numbers.h"

/* docs/reports.md states these. */
#define MAX_COUNT (UINT64_C(1) << 40)
#define MAX_TIME (UINT64_C(1) << 50)
#define MAX_WEIGHT (UINT64_C(1) << 62)
enum {
	MAX_STACK_DEPTH = 4096,
	MAX_CPUS = 8192,
	MAX_EVENTS = 16,
	MAX_WARNINGS = 100,
	MAX_CAPTURES_BY_THREAD = 16
};

enum {
	NR_STATES = PSAMPLE_STATE_PREEMPTED + 1,
	/* Until they are selected, some counts have no thread and no stack. */
	STATE_UNSAMPLED = NR_STATES,
	STATE_OUTSIDE /* the window of time */
};

#define NO_START UINT64_MAX
#define NO_CPU UINT32_MAX
#define UNRANKED UINT32_MAX /* an event that the last header did not list */

struct module {
	uint64_t text_offset, text_address, text_size;
	uint64_t stamp;	  /* tells files without a build ID apart */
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
	const char *code_file;	 /* and its instructions, or NULL */
};

struct frame {
	uint64_t address;
	uint32_t module;
	uint32_t variant; /* tells apart JIT code that reused an address */
	uint32_t
		inlined; /* how many inlined calls deep it is at that address */
	/* The key ends here. */
	uint32_t inlinee; /* the frame that is inlined here, or 0 */
	uint64_t start;	  /* of its function, or NO_START */
	const char *name; /* of its function, or NULL */
	const char *file; /* its source, or NULL */
	uint32_t line;
	uint32_t function;
	/* Of the stacks that end here; once selected, of the chosen event. */
	uint64_t self, self_weight;
};

struct stack {
	uint32_t caller;
	uint32_t frame;	   /* the innermost */
	uint32_t callee;   /* the first stack that had this one as its caller */
	uint32_t depth;	   /* without inlined frames */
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
	uint32_t span;	/* for span_name() */
	uint16_t state; /* an enum psample_state */
	uint16_t event; /* an index into .events, until it is selected */
	/* The key ends here. */
	uint64_t count;	 /* samples, or sampling periods spent waiting */
	uint64_t weight; /* the events, or nanoseconds, that they stand for */
};

struct function {
	const char *name; /* or "libfoo.so+0x1a2b" */
	const char *path; /* its module's */
	uint32_t inlined; /* 1 for the copies of it inside other functions */
	/* The key ends here. */
	uint32_t module;   /* the first with that path */
	const char *label; /* the name as people are shown it */
	enum role role;
	bool kernel, unnamed;
	bool wanted; /* the filters on modules and functions let it by */
	bool passes_waiting; /* to its caller, as the kernel's functions do */
};

/* Counts and their weights, by state. */
struct totals {
	uint64_t counts[NR_STATES], weights[NR_STATES];
};

/* Its figures are the chosen event's, from before any filter but --time. */
struct cpu {
	bool is_shown;
	uint32_t last_capture;
	uint64_t elapsed; /* microseconds for which all of it was sampled */
	struct totals sampled;
	/* By context: the interrupts' part of its time in the kernel. */
	uint64_t interrupt_counts[NR_CONTEXTS], interrupt_weights[NR_CONTEXTS];
	uint64_t unsampled; /* a weight */
	uint64_t tickless;  /* nanoseconds of idling that gave no samples */
};

/* Of interrupts; its figures are taken as a CPU's are. */
struct handler {
	const char *name;
	enum context context;
	/* The key ends here. */
	uint64_t count, weight;
};

struct event {
	const char *name;
	/* As in the first header with it; a period of 0 varies. */
	uint64_t frequency, period;
	uint32_t flags;
	uint64_t unit; /* divides the weight of each of its samples */
	uint32_t rank; /* the lowest comes first in a report */
	uint32_t last_capture;
	bool mixed;    /* the captures differ in its name or rate */
	bool averaged; /* a version 1 capture did not keep its weights */
	/* profile_select() fills in the rest. */
	struct psample_array counts; /* those that pass the filters */
	struct totals selected;	     /* their sums */
	struct totals unfiltered;    /* of all in the window of time */
	uint64_t recorded;  /* the weight at any time, before any filter */
	uint64_t unsampled; /* the weight that no sample stands for */
};

/* How a capture was made, and where. */
struct recording {
	const char *command, *release, *machine, *host, *cpu_list;
	uint32_t flags;
	uint64_t version, id, nr_cpus, date;
	uint64_t monotonic_start; /* microseconds */
};

struct extension;

/* The large members come last, which makes the board's code smaller. */
struct profile {
	struct psample_memory memory;
	struct event *event; /* the one that profile_select() chose */
	uint32_t nr_events, nr_warnings, nr_captures;
	struct psample_array stacks;
	struct psample_array cpus; /* by number */
	struct psample_table functions, modules, frames, threads, strings,
		branches, spans;
	struct psample_table counts;   /* until they are selected */
	struct psample_table handlers; /* the heaviest first */

	/* What to read; set these after profile_init(). */
	uint64_t from, to; /* microseconds since each run started */
	uint64_t monotonic_from, monotonic_to; /* or else these, unless 0 */
	bool keep_threads; /* even past MAX_CAPTURES_BY_THREAD */
	bool keep_times;
	struct extension *extensions;

	struct recording recording; /* the first, with the flags of all */
	bool damaged;
	uint64_t first, last, elapsed; /* microseconds that were read */
	uint64_t begin, end;	       /* the same, outside the window too */
	uint64_t stats[PSAMPLE_NR_STATS];
	uint64_t recorded, recorded_weight; /* all that was read */
	uint64_t doubtful_idle; /* idle samples with no name to judge them by */
	const char *warnings[MAX_WARNINGS];
	unsigned codes[MAX_WARNINGS]; /* of the recorder's diagnostics, or 0 */

	struct event events[MAX_EVENTS];
};

/* NOLINTBEGIN(bugprone-macro-parentheses): they are a type and a new name. */
#define FOR_EACH_IN(type, item, list)                                          \
	for (type *item = (list)->items,                                       \
		  *item##_end = item ? item + (list)->count : NULL;            \
	     item != item##_end; item++)
#define FOR_EACH(type, item, table) FOR_EACH_IN(type, item, &(table)->array)
#define FOR_EACH_EVENT(item, profile)                                          \
	for (struct event *item = (profile)->events;                           \
	     item < (profile)->events + (profile)->nr_events; item++)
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

/* NULL outside any span. */
static inline const char *span_name(const struct profile *profile, uint32_t id)
{
	return id ? *(const char **)psample_table_at(&profile->spans, id) :
		    NULL;
}

static inline bool is_waiting(const struct count *count)
{
	return count->state == PSAMPLE_STATE_BLOCKED ||
	       count->state == PSAMPLE_STATE_PREEMPTED;
}

/* Its weights are nanoseconds. */
static inline bool is_clock(const struct event *event)
{
	return event->flags & PSAMPLE_FLAG_CLOCK;
}

static inline bool is_kernel(const struct module *module)
{
	return module->kind == PSAMPLE_KIND_KERNEL ||
	       module->kind == PSAMPLE_KIND_KERNEL_MODULE;
}

/* Such as [incomplete], which is no code. */
static inline bool is_label(const struct profile *profile,
			    const struct function *function)
{
	return module_at(profile, function->module)->kind == PSAMPLE_KIND_LABEL;
}

/* Of counts or weights by state. */
static inline uint64_t running_in(const uint64_t *counts)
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
	return running_in(counts) + waiting_in(counts);
}

/* What shares are of. */
static inline uint64_t selected_weight(const struct profile *profile)
{
	return all_in(profile->event->selected.weights);
}

static inline bool has_waiting(const struct profile *profile)
{
	return waiting_in(profile->event->selected.counts);
}

/* It may not move afterwards. */
void profile_init(struct profile *profile);
void profile_free(struct profile *profile);

_Noreturn void out_of_memory(void);

/* These exit with a message when memory runs out. */
void *profile_alloc(struct profile *profile, size_t count, size_t size);
void *profile_append(struct profile *profile, struct psample_array *array,
		     size_t size);
void profile_push(struct profile *profile, struct psample_array *array,
		  const void *item, size_t size); /* appends a copy */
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

/* The same for a recorder's diagnostic. */
void profile_diagnose(struct profile *profile, unsigned code, const char *text);

/* Its ID. In a fleet's many captures, threads of one command become one. */
uint32_t profile_thread(struct profile *profile, struct thread thread);

/* Where that child's ID is kept, 0 if it is new; until the table changes. */
uint32_t *find_branch(struct psample_table *branches, uint32_t parent,
		      uint32_t key);

void add_count(struct psample_table *counts, const struct count *count);

struct cpu *profile_cpu(struct profile *profile, uint32_t number);

/*
 * Adds the frame of a function that is inlined at the address of frame @outer,
 * and returns its ID. profile_select() splices it into every stack with @outer,
 * and each stack keeps its ID. Pointers to frames do not last past this call.
 */
uint32_t profile_add_inlinee(struct profile *profile, uint32_t outer,
			     const char *name);

/* The events, or nanoseconds, that a sample stands for on average. */
uint64_t sample_weight(const struct event *event);

/* The end of @event, such as ":upp"; empty if it has none. */
const char *event_modifiers(const char *event);

/* Whether both are clocks, or count one event, whatever its modifiers. */
bool same_unit(const struct event *a, const struct event *b);

/* A build ID in hexadecimal; empty if there is none. */
const char *hex_text(struct profile *profile, const uint8_t *build_id,
		     size_t size);
const char *build_id_text(struct profile *profile, const struct module *module);

/* Whether the file at @path is a shared library, by its name. */
bool is_library(const char *path);

#endif
