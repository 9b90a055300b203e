/*
 * The stage behind record --processes. Records tell when a process starts, runs
 * and ends. Its arguments and its size are only in /proc while it lives, so the
 * rings are drained often, the more so while programs are being started.
 */
#include "lib/base/format.h"
#include "lib/capture/capture.h"
#include "lib/kernel/proc.h"
#include "lib/waits/waits.h"
#include "process_format.h"
#include "record.h"

/* In microseconds, as all times here are. */
enum {
	SHORTEST_PAUSE = 3000,
	LONGEST_PAUSE = 20000,
	SHORTEST_REVISIT = 10000,
	/* Ages: a reading of its size costs as much as a tiny program does. */
	FIRST_READING = 25000,
	LAST_VISIT = 4000000,
	/* So many that have ended are written before their slice is over. */
	MOST_ENDED = 256,
	ENTRY_ROOM = MAX_ARGS_SIZE + 128
};

#define NEVER UINT64_MAX

struct process {
	uint32_t pid;
	/* The key ends here. */
	uint32_t ppid, flags, nr_threads;
	uint32_t rss_kib, peak_kib;
	uint64_t start, end, cpu_time;
	uint64_t visit_at; /* when /proc is next read for it */
	char *args;
	uint16_t args_size;
	bool wants_args, leader_exited;
	bool was_gone;	 /* at the last slice's end, with no record of that */
	bool is_written; /* as it is now, in this epoch */
	char comm[16];
};

/* Who has a CPU, or 0. */
struct turn {
	uint32_t pid;
	uint64_t since;
};

struct process_stage {
	struct psample_stage stage;
	struct psample_capture *capture;
	const struct psample_pipeline *pipeline;
	struct psample_table processes;
	uint32_t command; /* its pid, or 0 */
	uint32_t epoch, nr_ended;
	uint64_t now, last_start;
	bool has_switches, lost_some;
	bool watches_cpus; /* so a task's last switch is told, after its exit */
	struct turn turns[]; /* by CPU */
};

static struct process *process_at(const struct process_stage *self,
				  uint32_t index)
{
	return psample_table_item(&self->processes, index);
}

static struct process *find_process(const struct process_stage *self,
				    uint32_t pid)
{
	return psample_table_lookup(&self->processes, &pid);
}

static void drop_args(struct process_stage *self, struct process *process)
{
	psample_free(&self->stage.setup->memory, process->args);
	process->args = NULL;
	process->args_size = 0;
	process->flags &= ~(uint32_t)PROCESS_ARGS_CUT;
}

/* They are empty until exec has set them up, and again once it exits. */
static void read_args(struct process_stage *self, struct process *process)
{
	char text[MAX_ARGS_SIZE + 2];
	int size = psample_read_text(psample_open_task_file(process->pid, 0,
							    "cmdline"),
				     text, sizeof(text));

	if (size <= 0)
		return;
	drop_args(self, process);
	process->wants_args = process->is_written = false;
	process->args = psample_alloc(&self->stage.setup->memory, (size_t)size);
	if (!process->args)
		return;
	memcpy(process->args, text, (size_t)size);
	process->args_size = (uint16_t)PSAMPLE_MIN(size, MAX_ARGS_SIZE);
	if (size > MAX_ARGS_SIZE)
		process->flags |= PROCESS_ARGS_CUT;
}

static bool take_number(const char *line, const char *name, uint32_t *number)
{
	if (strncmp(line, name, strlen(name)))
		return false;
	line += strlen(name);
	*number = (uint32_t)psample_parse(&line, 10);
	return true;
}

/* Returns its number of threads; 0 if it is gone, or is only a zombie. */
static uint32_t read_status(struct process *process)
{
	uint32_t threads = 0, peak_kib = 0;
	struct psample_lines lines;
	bool zombie = false;
	const char *line;

	process->rss_kib = 0;
	if (psample_lines_open(&lines, psample_open_task_file(process->pid, 0,
							      "status")))
		return psample_task_exists(process->pid) != 0;
	while ((line = psample_next_line(&lines)) &&
	       !take_number(line, "Threads:", &threads)) {
		zombie |= !strncmp(line, "State:\tZ", 8);
		if (!*process->comm && !strncmp(line, "Name:\t", 6))
			psample_format(process->comm, sizeof(process->comm),
				       "%s", line + 6);
		if (!process->ppid)
			take_number(line, "PPid:", &process->ppid);
		take_number(line, "VmHWM:", &peak_kib);
		take_number(line, "VmRSS:", &process->rss_kib);
	}
	psample_lines_close(&lines);
	process->peak_kib = PSAMPLE_MAX(process->peak_kib, peak_kib);
	return threads - (zombie && threads);
}

static void write_entry(struct process_stage *self, int kind,
			const struct process *process)
{
	struct psample_writer *writer = &self->capture->writer;

	psample_write_needs(writer, kind, ENTRY_ROOM, self->now);
	psample_write_field(writer, PROCESS_PID, process->pid);
	psample_write_field(writer, PROCESS_CPU_TIME, process->cpu_time);
	if (kind == PSAMPLE_CHUNK_READINGS) {
		psample_write_field(writer, PROCESS_RSS, process->rss_kib);
	} else {
		psample_write_field(writer, PROCESS_PPID, process->ppid);
		psample_write_field(writer, PROCESS_START, process->start);
		if (process->flags & PROCESS_ENDED)
			psample_write_field(writer, PROCESS_LIFETIME,
					    process->end - process->start);
		psample_write_field(writer, PROCESS_FLAGS, process->flags);
		psample_write_field(writer, PROCESS_PEAK_RSS,
				    process->peak_kib);
		psample_write_text_field(writer, PROCESS_COMM, process->comm);
		psample_write_string_field(writer, PROCESS_ARGS, process->args,
					   process->args_size);
	}
	psample_write_number(writer, 0);
}

static bool has_room(struct process_stage *self)
{
	struct psample_setup *setup = self->stage.setup;

	if (!psample_memory_is_low(&setup->memory))
		return true;
	psample_tell(&setup->log, PSAMPLE_WARNING, PSAMPLE_DIAG_TASKS_FULL);
	return false;
}

static bool is_idle_kernel_thread(const struct process *process)
{
	return process->flags & PROCESS_KERNEL_THREAD && !process->cpu_time;
}

/* Writes those that have ended, and forgets them; with @all, the others too. */
static void write_processes(struct process_stage *self, bool all)
{
	struct psample_capture *capture = self->capture;
	bool repeats = capture->window || self->epoch != capture->epoch.number;
	struct process *process;

	psample_write_header(capture);
	psample_write_chunk(&capture->writer, 0);
	capture->writer.open.time = self->now;
	for (uint32_t i = 0; (process = process_at(self, i)); i++) {
		bool ended = process->flags & PROCESS_ENDED;

		if ((ended || (all && (repeats || !process->is_written))) &&
		    !is_idle_kernel_thread(process) && has_room(self)) {
			write_entry(self, PSAMPLE_CHUNK_PROCESSES, process);
			process->is_written = true;
		}
		if (ended) {
			drop_args(self, process);
			psample_table_remove(&self->processes, i-- + 1);
		}
	}
	for (uint32_t i = 0; all && (process = process_at(self, i)); i++)
		if (!is_idle_kernel_thread(process) && has_room(self))
			write_entry(self, PSAMPLE_CHUNK_READINGS, process);
	psample_write_chunk(&capture->writer, 0);
	self->nr_ended = 0;
	if (all)
		self->epoch = capture->epoch.number;
}

/* NULL without room. Unless records were lost, one that is unknown is older. */
static struct process *meet(struct process_stage *self, uint32_t pid,
			    const char *comm)
{
	struct process *process = find_process(self, pid);

	if (process || !pid || pid == UINT32_MAX || !has_room(self) ||
	    !(process = psample_table_get(&self->processes, &pid)))
		return process;
	process->flags = self->has_switches ? 0 : PROCESS_CPU_ESTIMATED;
	if (pid == self->command) {
		process->flags |= PROCESS_IS_COMMAND;
		process->ppid = (uint32_t)getpid();
	} else if (self->lost_some) {
		process->start = process->end = self->now;
	} else {
		process->flags |= PROCESS_OLDER;
	}
	process->wants_args = true;
	psample_format(process->comm, sizeof(process->comm), "%s",
		       comm ? comm : "");
	return process;
}

static void take_fork(struct process_stage *self,
		      const struct psample_record *record)
{
	struct process *parent = meet(self, record->parent_pid, NULL), *child;
	struct process inherited = { .pid = record->pid };

	if (parent && record->pid == record->parent_pid) {
		parent->nr_threads += parent->nr_threads != 0;
		return;
	}
	if (parent)
		inherited = *parent;
	child = find_process(self, record->pid);
	if (child && child->end)
		child->flags |= PROCESS_ENDED;
	if ((child && child->end) || self->nr_ended > MOST_ENDED)
		write_processes(self, false);
	child = meet(self, record->pid, inherited.comm);
	if (!child)
		return;
	child->flags &= ~(uint32_t)PROCESS_OLDER;
	child->flags |= inherited.flags & PROCESS_KERNEL_THREAD;
	child->ppid = record->parent_pid;
	child->nr_threads = 1;
	child->start = child->end = self->last_start = self->now;
	child->visit_at = self->now + FIRST_READING;
}

static void take_comm(struct process_stage *self,
		      const struct psample_record *record)
{
	struct process *process = meet(self, record->pid, NULL);

	if (!process || record->tid != record->pid)
		return;
	psample_format(process->comm, sizeof(process->comm), "%s",
		       record->comm);
	if (record->misc & PSAMPLE_PERF_RECORD_MISC_COMM_EXEC) {
		drop_args(self, process);
		process->flags &= ~(uint32_t)PROCESS_KERNEL_THREAD;
	}
	process->wants_args = true;
	process->is_written = false;
	process->visit_at = self->last_start = self->now;
}

static void take_exit(struct process_stage *self,
		      const struct psample_record *record)
{
	struct process *process = find_process(self, record->pid);

	if (!process)
		return;
	process->end = self->now;
	process->leader_exited |= record->tid == record->pid;
	if (process->nr_threads > 1) {
		process->nr_threads--;
	} else if (process->leader_exited) {
		process->flags |= PROCESS_ENDED;
		self->nr_ended++;
	}
}

/* Ends the turn on that CPU, and begins one for @pid unless that is 0. */
static void take_turn(struct process_stage *self, unsigned cpu, uint32_t pid)
{
	struct turn *turn = &self->turns[cpu];
	struct process *process = find_process(self, turn->pid);

	if (process && self->has_switches)
		process->cpu_time += self->now - turn->since;
	*turn = (struct turn){ pid, self->now };
}

static void take_sample(struct process_stage *self,
			const struct psample_record *record)
{
	struct process *process =
		record->state == PSAMPLE_STATE_USER ?
			meet(self, record->pid, record->comm) :
			find_process(self, record->pid);

	if (process && !self->has_switches && !record->event &&
	    psample_is_clock(self->stage.setup->events))
		process->cpu_time += record->weight / 1000;
}

/* A young one is visited often, since its peak size is lost when it ends. */
static void visit(struct process_stage *self, struct process *process)
{
	uint64_t age = self->now - process->start;
	bool is_older = process->flags &
			(PROCESS_OLDER | PROCESS_KERNEL_THREAD);
	uint32_t threads;

	if (process->wants_args)
		read_args(self, process);
	if (!is_older && age < FIRST_READING) {
		if (!process->wants_args)
			process->visit_at = process->start + FIRST_READING;
		return;
	}
	threads = read_status(process);
	if (!process->nr_threads)
		process->nr_threads = threads;
	process->visit_at =
		is_older || age > LAST_VISIT ?
			NEVER :
			self->now + PSAMPLE_MAX(age / 4, SHORTEST_REVISIT);
}

static void work(struct process_stage *self, struct psample_record *record)
{
	uint32_t pause = (uint32_t)PSAMPLE_MIN(
		(self->now - self->last_start) / 8, LONGEST_PAUSE);
	struct process *process;

	/* ptrace, which has no rings, does not see processes start. */
	self->lost_some |= !self->pipeline->source->ring_size;
	pause = 1000 * PSAMPLE_MAX(pause, SHORTEST_PAUSE);
	for (uint32_t i = 0; (process = process_at(self, i)); i++) {
		if (process->visit_at > self->now ||
		    process->flags & PROCESS_ENDED)
			continue;
		visit(self, process);
		if (psample_now(PSAMPLE_THREAD_TIME) > record->time) {
			pause = 1;
			break;
		}
	}
	if (!record->count || pause < record->count)
		record->count = pause;
}

static void end_slice(struct process_stage *self)
{
	struct process *process;

	for (unsigned cpu = 0; cpu < self->stage.setup->nr_cpus; cpu++)
		take_turn(self, cpu, self->turns[cpu].pid);
	for (uint32_t i = 0; (process = process_at(self, i)); i++) {
		uint32_t peak_kib = process->peak_kib;

		if (process->flags & (PROCESS_ENDED | PROCESS_KERNEL_THREAD))
			continue;
		if (process->wants_args)
			read_args(self, process);
		if (read_status(process)) {
			process->end = self->now;
			process->is_written &=
				process->peak_kib <=
				PSAMPLE_MAX(peak_kib, process->rss_kib);
		} else if (process->was_gone && self->lost_some) {
			process->flags |= PROCESS_ENDED;
		} else {
			process->was_gone = true;
		}
	}
	write_processes(self, true);
}

static void take_record(struct process_stage *self,
			const struct psample_record *record)
{
	uint32_t runs = record->pid;

	switch (record->type) {
	case PSAMPLE_RECORD_SAMPLE:
		take_sample(self, record);
		break;
	case PSAMPLE_RECORD_FORK:
		take_fork(self, record);
		runs = record->parent_pid;
		break;
	case PSAMPLE_RECORD_COMM:
		take_comm(self, record);
		if (!(record->misc & PSAMPLE_PERF_RECORD_MISC_COMM_EXEC))
			return;
		break;
	case PSAMPLE_RECORD_EXIT:
		take_exit(self, record);
		if (!self->watches_cpus)
			runs = 0;
		break;
	default:
		return;
	}
	take_turn(self, (unsigned)record->cpu, runs);
}

/* A small core's long division takes a turn for each bit of the quotient. */
static void set_clock(struct process_stage *self)
{
	uint64_t elapsed = self->pipeline->now - self->stage.setup->origin;

	self->now += (elapsed - 1000 * self->now) / 1000;
}

static int take(struct psample_stage *stage, struct psample_record *record)
{
	struct process_stage *self = (struct process_stage *)stage;
	struct process *process;

	if (record->type == PSAMPLE_RECORD_SWITCH ||
	    record->type == PSAMPLE_RECORD_MMAP)
		return 1;
	set_clock(self);
	switch (record->type) {
	case PSAMPLE_RECORD_LOST:
		self->lost_some |= record->count != 0;
		if (record->count)
			memset(self->turns, 0,
			       stage->setup->nr_cpus * sizeof(*self->turns));
		break;
	case PSAMPLE_RECORD_WORK:
		if (self->pipeline->phase == PSAMPLE_RUNNING)
			work(self, record);
		break;
	case PSAMPLE_RECORD_SLICE:
	case PSAMPLE_RECORD_FINISH:
		end_slice(self);
		break;
	case PSAMPLE_RECORD_CLOSE:
		for (uint32_t i = 0; (process = process_at(self, i)); i++)
			drop_args(self, process);
		psample_table_free(&self->processes);
		break;
	default:
		take_record(self, record);
	}
	return 1;
}

/* It sees records that do not reach the stage's own place. */
struct outpost {
	struct psample_stage stage;
	struct process_stage *processes;
};

/* Ahead of every filter, since anyone's switch may end a target's turn. */
static int take_switch(struct psample_stage *stage,
		       struct psample_record *record)
{
	struct process_stage *self = ((struct outpost *)stage)->processes;

	if (record->type != PSAMPLE_RECORD_SWITCH)
		return 1;
	set_clock(self);
	take_turn(self, (unsigned)record->cpu,
		  record->misc & PSAMPLE_PERF_RECORD_MISC_SWITCH_OUT ?
			  0 :
			  record->pid);
	return record->event != PSAMPLE_WATCH_TURNS;
}

/* After the tracker, which finds them in /proc. */
static int take_found(struct psample_stage *stage,
		      struct psample_record *record)
{
	struct process *process = NULL;

	if (record->type == PSAMPLE_RECORD_FOUND)
		process = meet(((struct outpost *)stage)->processes,
			       record->pid, record->comm);
	if (process && record->state == PSAMPLE_STATE_KERNEL)
		process->flags |= PROCESS_KERNEL_THREAD;
	return 1;
}

static void add_outpost(struct process_stage *self, int rank,
			psample_take_fn *take_there)
{
	struct outpost *outpost = psample_add_stage(
		self->stage.setup, rank, take_there, sizeof(*outpost));

	if (outpost)
		outpost->processes = self;
}

/*
 * A task's own events are gone before it has given back its memory, which is a
 * fifth of a tiny program's time. So whole CPUs are watched, if they may be.
 */
static void ask_for_switches(struct process_stage *self,
			     struct psample_perf *perf)
{
	struct psample_perf_event_attr attr = perf->attr;
	bool cpu_wide = perf->setup->cpu_wide;

	attr.context_switch = 1;
	self->watches_cpus =
		cpu_wide ||
		psample_watch(perf, PSAMPLE_WATCH_TURNS, NULL, NULL);
	self->has_switches = (self->watches_cpus && !cpu_wide) ||
			     psample_perf_adopt(perf, &attr);
}

/*
 * It stands ahead of the backlog, where records wait for stacks to be walked.
 */
void add_process_stage(struct psample_parts *parts, uint32_t command)
{
	struct psample_setup *setup = &parts->pipeline.setup;
	struct process_stage *self = psample_add_stage(
		setup, PSAMPLE_AT_BOOKS, take,
		sizeof(*self) + setup->nr_cpus * sizeof(*self->turns));

	if (!self)
		return;
	add_outpost(self, PSAMPLE_BEFORE_BOOKS - 2, take_switch);
	add_outpost(self, PSAMPLE_AT_TRACKER + 1, take_found);
	psample_table_init(&self->processes, &setup->memory,
			   sizeof(struct process), sizeof(uint32_t));
	self->capture = parts->capture;
	self->pipeline = &parts->pipeline;
	self->command = command;
	if (parts->perf.setup)
		ask_for_switches(self, &parts->perf);
}
