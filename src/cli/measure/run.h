/* What record, top and stat share: a target, a COMMAND, and how a run ends. */
#ifndef MEASURE_RUN_H
#define MEASURE_RUN_H

#include <poll.h>
#include <sys/types.h>

#include "cli/cli.h"
#include "lib/handle.h"

enum {
	FLAG_DURATION = FLAG_LONG,
	FLAG_CALL_GRAPH,
	FLAG_MEMORY,
	FLAG_STRICT,
	FLAG_OWN /* a command's own long flags start here */
};

struct child {
	pid_t pid;  /* 0 if there is none */
	int gate;   /* it executes when a byte comes */
	int answer; /* the error, if it cannot */
};

/* What wait_in_run() wakes for. A descriptor of -1 is none. */
enum {
	AWAIT_SAMPLES, /* psample_fd(); if that is -ENOSYS, waits are brief */
	AWAIT_OTHER,   /* whatever else the command needs */
	AWAIT_TARGET,  /* the end of *.watched */
	NR_AWAITED
};

struct run {
	struct psample_config config;
	struct psample_hooks hooks; /* for a source or stages of our own */
	unsigned facts; /* for advice: those that .config does not tell */
	char **command; /* NULL if there is none */
	uint32_t duration_ms, delay_ms;
	const char *cgroup;
	char *names; /* from -p, with commas between; until they are found */

	struct child child;
	int own_target[2];
	const int *watched; /* the first target that may be alive */
	struct pollfd awaited[NR_AWAITED];
	uint64_t began_ms, heeded_ms; /* the latter for signals */
	bool cut_short; /* by us, so that COMMAND's status means nothing */
	bool over;	/* before its delay was */
};

/* flags.c: those for the target, and those that choose what is sampled. */
extern const struct flag target_flags[], sampling_flags[];
void take_shared_flag(struct run *run, const struct parser *parser, int id);

/* Adds to *@ids, which is NULL or ends with 0. */
void add_id(const int **ids, int id);

/* cgroup.c: narrows a source on whole CPUs, or exits with a message. */
void watch_cgroup(struct psample_parts *parts, const char *name);

/*
 * whole_system.c: gives kernel samples their callers even without stacks, since
 * only those tell an interrupt from the task that it hit; and labels our own.
 */
void add_whole_system_stage(struct psample_parts *parts);

/* by_name.c: turns .names into pids, or exits with a message. */
void find_named_processes(struct run *run);

/* Takes COMMAND, if there is one. Returns whether a target was given. */
bool take_command(struct run *run, const struct parser *parser);

#define DELAY_FLAG                                                             \
	{                                                                      \
		'D', "delay", "MS",                                            \
			OUTSIDE_MINI("skip that much of the start")            \
	}

/* child.c. COMMAND is forked and held, and calls @prepare unless it is NULL. */
void hold_child(struct child *child, char **command, void (*prepare)(void));

/* Returns 0, or 126 or 127 after saying why it did not start. */
int release_child(struct child *child, char **command);
bool child_has_ended(const struct child *child);

/* Waits for its end, and returns its status as a shell would. */
int reap_child(const struct child *child);

/* open.c: psample_open(), with the hooks of @run and the command's words. */
int open_handle(struct psample **ps, const struct psample_config *config,
		const struct run *run);

/* The code of the message that a log callback has been given. */
unsigned last_diagnostic(void);

/* run.c */
uint64_t now_ms(void);

/* @handler is SIG_IGN or SIG_DFL. */
void set_signal(int signal, void (*handler)(int));

/* Holds COMMAND, makes it the default target, and takes signals. */
void prepare_run(struct run *run, void (*prepare_child)(void));

/* Exits with the status for an error of psample_open(). */
_Noreturn void fail_to_open(int error);

/* Lets COMMAND go. Returns 0, or the status to exit with. */
int begin_run(struct run *run);

/*
 * Waits for one of .awaited, or until @until_ms unless that is 0; it may return
 * sooner. Returns false once the run is over.
 */
bool wait_in_run(struct run *run, uint64_t until_ms);

/* Waits for -D to pass; the run then begins anew, unless it is over. */
void wait_out_delay(struct run *run);

bool is_alive(uint32_t id, bool process);

/* Whether a signal has asked us to end. */
bool was_interrupted(void);

/* Waits for @fd to take output. Returns false if a signal says to give up. */
bool wait_to_write(int fd);

/* Those typed so far, and a SIGINT that has not been let in yet. */
int count_ctrl_cs(void);

/* Whether SIGUSR2 has come since the last call. */
bool was_asked_to_save(void);

/*
 * Gives COMMAND the signals that we were sent, or else SIGTERM if the run was
 * cut short, and time to end. Returns the status to exit with.
 */
int end_run(struct run *run);

#endif
