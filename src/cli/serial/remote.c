#include "remote.h"

#include <sys/stat.h>
#include <unistd.h>

#include "cli/read/input.h"

/*
 * The recorder runs in the background so that the agent can go on listening. A
 * real Ctrl-C would make the board's terminal drop the lines it has queued.
 */
#define DEFINE_START "start(){ \"$file\" record --console%s </dev/null&pid=$!;}"
#define STOP "kill -INT $pid"

/* "check" puts any exit status in $r, and starts no process. */
#define DEFINE_CHECK                                                           \
	"check(){ z=;kill -0 $pid&&{ read x x z x </proc/$pid/stat;[ \"$z\" != Z ];}&&return;wait $pid;r=$? pid=;} 2>/dev/null"

enum {
	STARTUP_MS = 3000,
	FIRST_CHECK_MS = 50,
	/* Often enough that the agent, which waits 8 s, knows we are here. */
	LAST_CHECK_MS = 2000
};

static bool is_standard_output(const char *path)
{
	return !strcmp(path, "-");
}

static void check_output(const char *path)
{
	struct new_file file;
	struct stat status;

	/* Opening and closing it now would end its reader's input. */
	if (!stat(path, &status) && S_ISFIFO(status.st_mode))
		return;
	prepare_output(&file, path);
	abandon_output(&file);
}

static void append_argument(struct remote_run *run, const char *word)
{
	char *spaced = new_text("%s ", run->arguments);

	free(run->arguments);
	run->arguments = spaced;
	append_quoted(&run->arguments, word);
}

void plan_remote_run(struct remote_run *run, char **arguments)
{
	struct parser parser = { .command = &record_command,
				 .rest = arguments };
	int id;

	*run = (struct remote_run){ .arguments = new_text("%s", ""),
				    .output = "psample.data" };
	while ((id = next_flag(&parser))) {
		if (!strcmp(parser.flag, "--background"))
			die(STATUS_USAGE,
			    "'serial record' stays to fetch the capture; leave out --background");
		run->outgrows_mini |= id >= FLAG_NOT_IN_MINI;
		if (id == 'o') {
			run->output = parser.value;
		} else if (strcmp(parser.flag, "--console") != 0) {
			append_argument(run, parser.flag);
			if (parser.value)
				append_argument(run, parser.value);
		}
	}
	if (!*run->arguments && !*parser.rest)
		die(STATUS_USAGE,
		    "nothing to record; add a COMMAND, -p PID or -a");
	append_argument(run, "--");
	while (*parser.rest)
		append_argument(run, *parser.rest++);
	if (!is_standard_output(run->output))
		check_output(run->output);
	else if (isatty(STDOUT_FILENO))
		die(STATUS_USAGE,
		    "a capture is not text; redirect it, or give -o FILE");
}

/* Listens for @ms, or until the capture ends or there is an interruption. */
static bool hears_news(struct agent *agent, int64_t ms)
{
	int64_t deadline = milliseconds() + ms;
	int interrupted = interruptions;
	bool ended = agent->log->ended;

	while (milliseconds() < deadline && !agent->line->hung_up) {
		agent_listen(agent, deadline - milliseconds());
		if (interrupted != interruptions || ended != agent->log->ended)
			return true;
	}
	return false;
}

/* Returns the recorder's exit status, or -1 if the board is lost first. */
static int follow(struct agent *agent)
{
	int64_t interval = FIRST_CHECK_MS, began = milliseconds();
	bool stopping = false;

	while (agent_try(agent, "check")) {
		/* Until the recorder has started, it ignores the signal. */
		bool listens = agent->log->lines_seen ||
			       milliseconds() - began > STARTUP_MS;

		if (*agent->result)
			return (int)strtol(agent->result, NULL, 10);
		if (interruptions && !stopping && listens) {
			stopping = true;
			say("ending the run and fetching the rest; another Ctrl-C gives up");
			if (!agent_try(agent, STOP))
				break;
		}
		interval = hears_news(agent, interval) ?
				   FIRST_CHECK_MS :
				   PSAMPLE_MIN(2 * interval, LAST_CHECK_MS);
	}
	return -1;
}

/* A flight recorder prints one capture for each SIGUSR2; they get numbers. */
static void save(const struct console_log *log, unsigned number,
		 const char *output)
{
	bool is_last = number == log->count || is_standard_output(output);
	char *path = is_last ? new_text("%s", output) :
			       new_text("%s.%u", output, number);
	struct console_capture capture;

	if (console_log_capture(log, number, &capture))
		die(STATUS_FAILURE, "out of memory");
	if (*capture.warning)
		say("warning: %s", capture.warning);
	save_capture(path, &capture);
	free(capture.data);
	free(path);
}

int record_remotely(struct agent *agent, const struct remote_run *run)
{
	char *start = new_text(DEFINE_START, run->arguments);
	struct console_log log;
	bool started;
	int status;

	agent_run(agent, DEFINE_CHECK);
	agent_run(agent, start);
	free(start);
	/* Its own processes would show in a profile of the whole system. */
	agent_check_by_md5(agent, false);

	console_log_init(&log);
	agent->log = &log;
	agent->output = is_standard_output(run->output) ? stderr : stdout;
	status = agent_try(agent, "start") ? follow(agent) : -1;
	agent_flush(agent);
	agent->log = NULL;
	agent->output = NULL;

	/* If COMMAND never started, there is no more than a heading. */
	started = log.ended ||
		  (status != STATUS_CANNOT_RUN && status != STATUS_NOT_FOUND);
	for (unsigned number = 1; started && number <= log.count; number++)
		save(&log, number, run->output);
	if (!log.count && status <= 0)
		say("no capture arrived, so %s is as it was", run->output);
	if (status < 0 || (!status && !log.count))
		status = STATUS_FAILURE;
	console_log_free(&log);
	return status;
}
