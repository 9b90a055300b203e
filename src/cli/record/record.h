/* The record command's parts. */
#ifndef RECORD_RECORD_H
#define RECORD_RECORD_H

#include "cli/measure/run.h"
#include "sink.h"

struct recording {
	struct psample *ps;
	struct psample_setup *setup; /* its */
	const char *path;	     /* "-" for standard output */
	int priority;
	bool background, ptrace, short_tasks, processes, quiet, for_serial;
	uint32_t trigger;     /* microseconds, or 0 */
	unsigned nr_triggers; /* the saves that it may still cause */
	bool shows_progress;

	bool saves_to_files; /* then it has a sink only while it saves */
	bool has_sink;
	bool saving;
	unsigned nr_saves;
	int spare_fd; /* above 0 while one is held for the next save */
	pid_t last_syncer;
	struct run run;
	struct sink sink;
};

/* background.c: returns in the recorder; its parent waits for the next call. */
void enter_background(void);
void leave_parent(void);
void let_go_of_pipes(void);

/* flight.c. Saving is begun, and then gone on with while .saving is set. */
void hold_descriptor(struct recording *recording);
void begin_save(struct recording *recording, bool last);
void go_on_saving(struct recording *recording, bool last);

/* Counts an overrun. Returns whether it is to be saved. */
bool take_trigger(struct recording *recording);

/* Closes the sink, and says if its capture is not whole. */
void end_sink(struct recording *recording);

/* delay.c: waits out -D, and makes targets of the children born meanwhile. */
void follow_through_delay(struct run *run, struct psample_setup *setup);

/* family.c: of whole CPUs' records, keeps the target's and its children's. */
void add_family_filter(struct psample_parts *parts);

/* processes.c. @command is its pid, or 0. */
void add_process_stage(struct psample_parts *parts, uint32_t command);

/* trigger.c: holds guessed cycles against the handle's trigger. */
void add_cycle_guesser(struct psample_parts *parts);

/* tracefs.c: their folder, if it had to be mounted; or NULL. */
const char *reach_tracepoints(void);

/* status.c */
void show_progress(struct recording *recording);
void clear_progress(const struct recording *recording);
void print_closing_line(const struct recording *recording);

#endif
