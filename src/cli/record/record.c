/* psample record: samples a target, and writes a capture as it goes. */
#include <sched.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <termios.h>
#include <unistd.h>

#include "cli/advice.h"
#include "cli/ptrace/ptrace.h"
#include "lib/base/format.h"
#include "lib/capture/capture.h"
#include "record.h"

enum {
	FLAG_TIMELINE = FLAG_OWN,
	FLAG_OFF_CPU,
	FLAG_LAST,
	FLAG_BACKGROUND,
	FLAG_CONSOLE,
	FLAG_FOR_SERIAL,
	FLAG_PTRACE = FLAG_NOT_IN_MINI,
	FLAG_PROCESSES,
	FLAG_TRIGGER,
	FLAG_TRIGGER_LIMIT,
	FLAG_SHORT_TASKS
};

/*
 * The mini build knows the flags that it lacks, but its help leaves them out.
 */
static const struct flag flags[] = {
	{ 'o', "output", "FILE", "default psample.data; - is standard output" },
	{ FLAG_CONSOLE, "console", NULL, "print the capture as lines of text" },
	{ FLAG_FOR_SERIAL, "for-serial", NULL, NULL },
	{ FLAG_TIMELINE, "timeline", NULL, "keep each sample's time" },
	{ FLAG_OFF_CPU, "off-cpu", NULL,
	  "add the time spent waiting; implies -g" },
	{ FLAG_LAST, "last", "SECONDS",
	  "save only these, at the end and on SIGUSR2" },
	{ FLAG_TRIGGER, "trigger", "MS",
	  OUTSIDE_MINI("and whenever a thread's cycle takes longer") },
	{ FLAG_TRIGGER_LIMIT, "trigger-limit", "N",
	  OUTSIDE_MINI("but only N times; default 10") },
	{ FLAG_BACKGROUND, "background", NULL,
	  "print the recorder's pid, and return" },
	{ FLAG_PTRACE, "ptrace", NULL,
	  OUTSIDE_MINI("sample without perf events, at 97 Hz") },
	{ FLAG_SHORT_TASKS, "short-tasks", NULL,
	  OUTSIDE_MINI("as root, also sample tasks that end within a period") },
	{ FLAG_PROCESSES, "processes", NULL,
	  OUTSIDE_MINI("keep each process's arguments, times and memory") },
	DELAY_FLAG,
	{ 'r', "realtime", "PRIORITY",
	  "drain the rings at that SCHED_FIFO priority" },
	{ 'q', "quiet", NULL, "no progress, and no closing line" },
	{ 0 }
};

static struct recording recording;

static void settle_trigger(struct psample_config *config)
{
	if (!recording.trigger)
		die(STATUS_USAGE, "--trigger-limit needs --trigger MS");
	if (recording.trigger >= config->last_ms * UINT64_C(1000))
		die(STATUS_USAGE,
		    "--trigger saves a flight recording, which must be longer than the cycle; give --last SECONDS");
	if (recording.ptrace)
		die(STATUS_USAGE,
		    "--trigger needs perf events; leave out --ptrace");
	config->off_cpu = config->timeline = 1;
	if (!recording.nr_triggers)
		recording.nr_triggers = 10;
}

static void take_flag(const struct parser *parser, int id)
{
	struct psample_config *config = &recording.run.config;

	if (id == 'o')
		recording.path = parser->value;
	else if (id == 'q')
		recording.quiet = true;
	else if (id == 'r')
		recording.priority = (int)flag_number(parser, 1, 99);
	else if (id == FLAG_TIMELINE)
		config->timeline = 1;
	else if (id == FLAG_OFF_CPU)
		config->off_cpu = 1;
	else if (id == FLAG_LAST)
		config->last_ms = flag_milliseconds(parser);
	else if (id == FLAG_BACKGROUND)
		recording.background = true;
	else if (id == FLAG_CONSOLE)
		config->console = 1;
	else if (id == FLAG_FOR_SERIAL)
		recording.for_serial = true;
	else if (OUTSIDE_MINI(id == FLAG_PTRACE))
		recording.ptrace = true;
	else if (OUTSIDE_MINI(id == FLAG_PROCESSES))
		recording.processes = true;
	else if (OUTSIDE_MINI(id == FLAG_TRIGGER))
		recording.trigger = flag_microseconds(parser);
	else if (OUTSIDE_MINI(id == FLAG_TRIGGER_LIMIT))
		recording.nr_triggers = flag_number(parser, 1, 1000000);
	else if (OUTSIDE_MINI(id == FLAG_SHORT_TASKS))
		recording.short_tasks = true;
}

static void take_flags(char **arguments)
{
	struct parser parser = { .command = &record_command,
				 .rest = arguments };
	struct psample_config *config = &recording.run.config;

	for (int id; (id = next_flag(&parser));) {
		take_shared_flag(&recording.run, &parser, id);
		take_flag(&parser, id);
	}
	if (!take_command(&recording.run, &parser) && !recording.run.command)
		die(STATUS_USAGE,
		    "record needs something to sample: give a COMMAND, -p PID or -a");
	if (OUTSIDE_MINI(recording.short_tasks) &&
	    (recording.ptrace || config->tids))
		die(STATUS_USAGE,
		    "--short-tasks follows processes with perf events; leave out %s",
		    recording.ptrace ? "--ptrace" : "-t");
	if (OUTSIDE_MINI(recording.trigger || recording.nr_triggers))
		settle_trigger(config);
	if (config->console && recording.path)
		refuse_together("-o and --console");
	if (!recording.path)
		recording.path = config->console ? "-" : "psample.data";
	if (recording.background && !config->console &&
	    !strcmp(recording.path, "-"))
		die(STATUS_USAGE,
		    "--background prints its pid on standard output; give -o FILE");
}

void check_record_arguments(char **arguments)
{
	take_flags(arguments);
}

static const char *command_line(char **arguments)
{
	static char line[512];
	size_t length = psample_format(line, sizeof(line), "psample record");

	for (; *arguments; arguments++)
		length += psample_format(line + length, sizeof(line) - length,
					 " %s", *arguments);
	return line;
}

/* COMMAND's own output must not land in a binary capture. */
static void prepare_child(void)
{
	if (!recording.run.config.console &&
	    (!strcmp(recording.path, "-") ||
	     !strcmp(recording.path, "/dev/stdout")))
		dup2(STDERR_FILENO, STDOUT_FILENO);
	/* "psample serial" sends it to a background job, which ignores it. */
	if (recording.for_serial)
		set_signal(SIGINT, SIG_DFL);
	if (recording.background)
		let_go_of_pipes();
}

/* musl's sched_setscheduler() always fails. */
static void raise_priority(void)
{
	struct sched_param priority = { .sched_priority = recording.priority };

	if (recording.priority &&
	    syscall(SYS_sched_setscheduler, 0, SCHED_FIFO, &priority))
		die(STATUS_FAILURE,
		    "cannot take real-time priority %d: %s; run as root, or raise ulimit -r",
		    recording.priority, strerror(errno));
}

/* A failed write is told in better words when the sink is closed. */
static void tell(void *sink, int error, const char *message)
{
	clear_progress(&recording);
	if (!error || error != -((struct sink *)sink)->error)
		say("%s", message);
}

static int choose_source(struct psample_parts *parts,
			 const struct psample_config *config)
{
	struct termios line;

	if (!tcgetattr(STDOUT_FILENO, &line) && cfgetospeed(&line) > B115200)
		parts->capture->paced = 0;
	recording.setup = &parts->pipeline.setup;
	if (OUTSIDE_MINI(recording.short_tasks))
		recording.setup->cpu_wide = 1;
	if (OUTSIDE_MINI(config->off_cpu))
		parts->tracepoints = reach_tracepoints();
	return OUTSIDE_MINI(recording.ptrace) ?
		       open_tracer(&recording, parts, config) :
		       0;
}

static void own_up_to_being_mini(struct psample_capture *capture,
				 const struct psample_config *config)
{
	capture->flags |= PSAMPLE_FLAG_MINI;
	if (config->off_cpu)
		psample_tell(&recording.setup->log, PSAMPLE_WARNING,
			     PSAMPLE_DIAG_NO_WAKERS);
}

static int add_stages(struct psample_parts *parts,
		      const struct psample_config *config)
{
	parts->profile->only_stacks = parts->capture->patient = 1;
	if (!OUTSIDE_MINI(true))
		own_up_to_being_mini(parts->capture, config);
	if (OUTSIDE_MINI(recording.short_tasks) && config->pids)
		add_family_filter(parts);
	if (OUTSIDE_MINI(recording.trigger)) {
		parts->trigger.limit = recording.trigger * UINT64_C(1000);
		add_cycle_guesser(parts);
	}
	if (OUTSIDE_MINI(recording.ptrace))
		attach_tracer(parts);
	else if (parts->pipeline.setup.scope == PSAMPLE_WHOLE_CPUS)
		add_whole_system_stage(parts);
	if (OUTSIDE_MINI(recording.processes))
		add_process_stage(parts, (uint32_t)recording.run.child.pid);
	return parts->pipeline.setup.log.error;
}

/* An earlier capture is only moved aside once this run has really begun. */
static void start(void)
{
	struct psample_config *config = &recording.run.config;
	struct sink *sink = &recording.sink;
	int status;

	recording.run.hooks.before = choose_source;
	recording.run.hooks.after = add_stages;
	recording.run.facts =
		IS_RECORD | (recording.ptrace ? HAS_PTRACE : 0) |
		(recording.priority ? HAS_PRIORITY : 0) |
		(recording.short_tasks ? HAS_SHORT_TASKS | HAS_CPU_TARGET : 0);
	status = open_handle(&recording.ps, config, &recording.run);
	if (status)
		fail_to_open(status);
	open_sink(sink, recording.path, config->console);
	recording.saves_to_files = config->last_ms && sink->file.draft[0];
	recording.has_sink = !recording.saves_to_files;
	if (!recording.run.delay_ms && psample_start(recording.ps))
		status = STATUS_FAILURE;
	else
		status = begin_run(&recording.run);
	if (status || recording.saves_to_files)
		abandon_output(&sink->file);
	if (sink->error)
		die(STATUS_FAILURE,
		    "cannot write to %s: %s; make room, or choose another place with -o",
		    sink->file.path, strerror(sink->error));
	if (status)
		exit(status);
	if (recording.has_sink)
		commit_output(&sink->file, true);
	if (recording.background)
		leave_parent();
	recording.shows_progress = !recording.quiet && !config->console &&
				   !recording.background &&
				   isatty(STDERR_FILENO);
}

/* Returns 0, or the error that stopped the sampling. */
static int sample(void)
{
	struct sink *sink = &recording.sink;
	uint64_t next_second = recording.run.began_ms + 900;
	struct pollfd *awaited = recording.run.awaited;
	bool save_wanted = false;
	int error = 0;

	if (OUTSIDE_MINI(recording.run.delay_ms)) {
		follow_through_delay(&recording.run, recording.setup);
		error = psample_start(recording.ps);
	}
	/* The first tick would come too late for COMMAND's first children. */
	if (OUTSIDE_MINI(recording.processes) && !error)
		error = psample_poll(recording.ps, 0);
	awaited[AWAIT_SAMPLES].fd = psample_fd(recording.ps);
	awaited[AWAIT_OTHER].events = POLLOUT;
	while (error >= 0) {
		hold_descriptor(&recording);
		awaited[AWAIT_OTHER].fd = recording.has_sink && sink->blocked ?
						  sink->file.fd :
						  -1;
		if (!wait_in_run(&recording.run, 0))
			break;
		error = psample_poll(recording.ps, 0);
		if (OUTSIDE_MINI(error > 0) && !save_wanted)
			save_wanted = take_trigger(&recording);
		save_wanted |= was_asked_to_save();
		if (recording.run.config.last_ms && !recording.saving &&
		    save_wanted) {
			begin_save(&recording, false);
			save_wanted = false;
		}
		if (recording.saving)
			go_on_saving(&recording, false);
		if (now_ms() < next_second)
			continue;
		next_second = now_ms() + 900;
		if (recording.has_sink)
			sync_sink(sink);
		if (recording.shows_progress)
			show_progress(&recording);
	}
	awaited[AWAIT_SAMPLES].fd = awaited[AWAIT_OTHER].fd = -1;
	return PSAMPLE_MIN(error, 0);
}

static int finish(void)
{
	struct sink *sink = &recording.sink;
	bool last = !recording.run.config.last_ms;
	int error;

	clear_progress(&recording);
	for (;;) {
		error = psample_finish(recording.ps);
		if (recording.saving)
			go_on_saving(&recording, last);
		if (error == -EAGAIN || recording.saving) {
			if (!wait_to_write(sink->file.fd))
				sink->error = EINTR;
		} else if (last) {
			break;
		} else {
			begin_save(&recording, last = true);
		}
		if (sink->error == EINTR)
			break;
	}
	end_sink(&recording);
	if (recording.last_syncer)
		waitpid(recording.last_syncer, NULL, 0);
	return error || sink->error;
}

static int record(char **arguments)
{
	struct psample_config *config = &recording.run.config;
	bool stopped_early, failed;
	int status;

	take_flags(arguments);
	config->title = command_line(arguments);
	config->write = config->last_ms ? NULL : write_sink;
	config->context = &recording.sink;
	config->log = tell;
	if (recording.background)
		enter_background();
	prepare_run(&recording.run, prepare_child);
	raise_priority();
	start();
	stopped_early = sample();
	failed = finish();
	/* Our trouble is no reason to end COMMAND. */
	while (stopped_early && recording.run.command &&
	       wait_in_run(&recording.run, 0))
		;
	recording.run.cut_short |= stopped_early;
	status = end_run(&recording.run);
	if (!recording.quiet)
		print_closing_line(&recording);
	recording.sink.file.fd = -1;
	psample_close(recording.ps);
	return failed ? STATUS_FAILURE : status;
}

const struct command record_command = {
	.usage = "[FLAGS] [--] [COMMAND...]",
	.flags = flags,
	.shared = { target_flags, sampling_flags },
	.run = record,
};
