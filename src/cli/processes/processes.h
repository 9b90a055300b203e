/* The processes of captures that were recorded with --processes. */
#ifndef PROCESSES_PROCESSES_H
#define PROCESSES_PROCESSES_H

#include "cli/read/extension.h"
#include "cli/read/select.h"
#include "cli/record/process_format.h"

struct rss_reading {
	uint64_t time, kib;
};

/* Times are microseconds since the run started. */
struct process {
	uint64_t run, start;
	uint32_t pid;
	/* The key ends here. */
	uint32_t ppid, flags;
	uint64_t end;		  /* or when it was last seen */
	uint64_t monotonic_start; /* of its run */
	uint64_t cpu_us, peak_kib;
	const char *comm;
	const char **args; /* ends with NULL; or NULL if they were not read */
	struct psample_array readings; /* in order, and in the window of time */

	/* settle_processes() fills in the rest. */
	struct process *parent, *first_child,
		*next_sibling; /* by their start */
	const char
		*name; /* its command's, or for an interpreter its script's */
	const char *line; /* its arguments, or else its name */
	unsigned depth;
	uint32_t fold; /* its ID, from fold_processes() */
	uint64_t cpu_with_children_us;
	uint64_t alone_us; /* the part of its life when it had no child */
	bool wanted;
	bool waited_for;   /* it is on the chain that the whole waited for */
	uint64_t delay_us; /* what it, and no child, added to that chain */
};

struct processes {
	struct extension extension;
	struct profile *profile;
	const struct filter *filter;
	struct psample_table all;
	struct psample_table latest; /* by pid, while captures are read */
	/* Pointers to those that pass the filter, each before its children. */
	struct psample_array tree;
	bool settled;
};

/* NOLINTBEGIN(bugprone-macro-parentheses): it is a new name. */
#define FOR_EACH_PROCESS(item, processes)                                      \
	for (struct process **item##_at = (processes)->tree.items, *item;      \
	     item##_at && (item = *item##_at); item##_at++)
/* NOLINTEND(bugprone-macro-parentheses) */

static inline uint64_t lifetime_of(const struct process *process)
{
	return process->end - process->start;
}

static inline bool has_ended(const struct process *process)
{
	return process->flags & PROCESS_ENDED;
}

/* read.c: makes @profile keep them; call it before any capture is read. */
struct processes *keep_processes(struct profile *profile,
				 const struct filter *filter);

/* The same, and puts them in the text and the JSON. */
void show_processes(struct profile *profile, const struct filter *filter);

/* Exits with a message if the captures that were read have none. */
void demand_processes(struct profile *profile);

/* tree.c: returns them, once all is read; NULL if they were not kept. */
struct processes *settle_processes(struct profile *profile);

/* chain.c: sets .waited_for and .delay_us. */
void find_chain(struct processes *processes);

/* growth.c */
struct growth {
	int64_t kib, kib_per_minute; /* from the first reading to the last */
	uint32_t rises, steps;	     /* between one reading and the next */
};

struct growth growth_of(const struct process *process);

/* Fills @list with pointers to those that grew, the most first. */
void list_growing(struct processes *processes, struct psample_array *list);

/* text.c and json.c: the views of report --processes. */
void show_processes_text(struct extension *self, const struct view *view);
void show_processes_json(struct extension *self, const struct view *view);

/* lanes.c */
void draw_processes(struct extension *self, struct chart *chart);

#endif
