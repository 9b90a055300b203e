#include "remote.h"

#include <unistd.h>

#include "cli/read/input.h"
#include "download.h"
#include "events.h"
#include "screen.h"

/*
 * psample runs in the background so that the agent can go on listening. A real
 * Ctrl-C would make the board's terminal drop the lines it has queued.
 */
#define DEFINE_START "start(){ \"$file\" %s </dev/null&pid=$!;}"

/* "check" puts any exit status in $r, and starts no process. */
#define DEFINE_CHECK                                                           \
	"check(){ z=;kill -0 $pid&&{ read x x z x </proc/$pid/stat;[ \"$z\" != Z ];}&&return;wait $pid;r=$? pid=;} 2>/dev/null"

enum {
	STARTUP_MS = 3000,
	KEYBOARD_MS = 100,
	FIRST_CHECK_MS = 50,
	/* Often enough that the agent, which waits 8 s, knows we are here. */
	LAST_CHECK_MS = 2000
};

static bool is_standard_output(const char *path)
{
	return path && !strcmp(path, "-");
}

static void append_text(struct remote_run *run, const char *text)
{
	char *longer = new_text("%s %s", run->arguments, text);

	free(run->arguments);
	run->arguments = longer;
}

static void append_argument(struct remote_run *run, const char *word)
{
	append_text(run, "");
	append_quoted(&run->arguments, word);
}

static bool records(const struct remote_run *run)
{
	return run->command == &record_command;
}

static enum build_need need_of(const struct parser *parser, int id)
{
	const char *value = parser->value;

	if (MINI_LACKS(id) ||
	    (id == 'p' && value[strspn(value, "0123456789, \n")]))
		return FULL_IS_NEEDED;
	/* The mini build traces no wake-ups. */
	if (!strcmp(parser->flag, "--off-cpu"))
		return FULL_IS_BETTER;
	return MINI_WILL_DO;
}

static void take_flag(struct remote_run *run, const struct parser *parser,
		      int id)
{
	if (!strcmp(parser->flag, "--background"))
		die(STATUS_USAGE,
		    "'serial record' stays to fetch the capture; leave out --background");
	run->need = PSAMPLE_MAX(run->need, need_of(parser, id));
	if (id == 'o') {
		run->output = parser->value;
	} else if (!strcmp(parser->flag, "--stdio")) {
		run->full_screen = false;
	} else if (strcmp(parser->flag, "--console") != 0) {
		append_argument(run, parser->flag);
		if (parser->value)
			append_argument(run, parser->value);
	}
}

/* What makes each command's result fit for the console. */
static void add_own_flags(struct remote_run *run)
{
	if (records(run)) {
		append_text(run, "--console --for-serial");
		run->output = run->output ? run->output : "psample.data";
	} else if (run->command == &top_command) {
		append_text(run, "--stdio");
	} else if (run->output) {
		append_text(run, "-o \"$part\"");
	}
}

void plan_remote_run(struct remote_run *run, const char *name,
		     const struct command *command, char **arguments)
{
	struct parser parser = { .command = command, .rest = arguments };
	const char *term = getenv("TERM");
	char *events = NULL;

	*run = (struct remote_run){
		.command = command,
		.arguments = new_text("%s", name),
		.need = command == &record_command ? MINI_WILL_DO :
						     FULL_IS_NEEDED,
		.full_screen = command == &top_command &&
			       isatty(STDOUT_FILENO) &&
			       !(term && !strcmp(term, "dumb")),
	};
	for (int id; (id = next_flag(&parser));) {
		char *earlier = events;

		take_flag(run, &parser, id);
		if (id != 'e')
			continue;
		events = new_text("%s%s%s", earlier ? earlier : "",
				  earlier ? "," : "", parser.value);
		free(earlier);
	}
	if (events)
		check_events(events, command != &stat_command);
	free(events);
	add_own_flags(run);
	if (parser.ended)
		append_text(run, "--");
	while (*parser.rest)
		append_argument(run, *parser.rest++);
	if (run->output)
		check_output(run->output);
	if (records(run) && is_standard_output(run->output) &&
	    isatty(STDOUT_FILENO))
		die(STATUS_USAGE,
		    "a capture is not text; redirect it, or give -o FILE");
}

/* Listens for @ms, or until the capture's end, a key or a signal. */
static bool hears_news(struct agent *agent, int64_t ms, int *key)
{
	int64_t deadline = milliseconds() + ms;
	int interrupted = interruptions;
	bool ended = agent->log->ended;

	while (milliseconds() < deadline && !agent->line->hung_up) {
		agent_listen(agent, PSAMPLE_MIN(deadline - milliseconds(),
						KEYBOARD_MS));
		*key = typed_key();
		if (*key || interrupted != interruptions ||
		    ended != agent->log->ended)
			return true;
	}
	return false;
}

/* A background job ignores SIGINT, which only record undoes for COMMAND. */
static bool stop(struct agent *agent, const struct remote_run *run)
{
	if (!records(run))
		return agent_try(agent, "kill $pid");
	say("ending the run and fetching the rest; another Ctrl-C gives up");
	return agent_try(agent, "kill -INT $pid");
}

/* Returns psample's exit status, or -1 if the board is lost first. */
static int follow(struct agent *agent, const struct remote_run *run)
{
	int64_t interval = FIRST_CHECK_MS, began = milliseconds();
	bool stopping = false;
	int key = 0;

	while (agent_try(agent, "check")) {
		/* Until it has started, it does not handle the signals. */
		bool listens = agent->log->lines_seen || screen_is_drawn() ||
			       milliseconds() - began > STARTUP_MS;
		bool quits = key == 'q' ||
			     (interruptions && (listens || !records(run)));

		if (*agent->result)
			return (int)strtol(agent->result, NULL, 10);
		if (quits && !stopping) {
			stopping = true;
			if (!stop(agent, run))
				break;
		}
		if (key == 's' && listens &&
		    !agent_try(agent, "kill -USR2 $pid"))
			break;
		interval = hears_news(agent, interval, &key) ?
				   FIRST_CHECK_MS :
				   PSAMPLE_MIN(2 * interval, LAST_CHECK_MS);
	}
	return -1;
}

/* The recorder's closing line would give the size of the capture as text. */
static size_t without_size(const char *text, size_t size)
{
	static const char end[] = " bytes to standard output";
	size_t length = strlen(end);
	const char *comma = memrchr(text, ',', size);

	if (!comma || size < length ||
	    memcmp(text + size - length, end, length) != 0)
		return size;
	return (size_t)(comma - text);
}

static void show_line(void *file, const char *text, size_t size)
{
	if (size > 9 && !memcmp(text, "psample: ", 9)) {
		file = stderr;
		size = without_size(text, size);
	}
	fprintf(file, "%.*s\n", (int)size, text);
	fflush(file);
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

static int save_captures(const struct console_log *log, const char *output,
			 int status)
{
	/* If COMMAND never started, there is no more than a heading. */
	bool started = log->ended || (status != STATUS_CANNOT_RUN &&
				      status != STATUS_NOT_FOUND);

	for (unsigned number = 1; started && number <= log->count; number++)
		save(log, number, output);
	if (log->count || status > 0)
		return status;
	say("no capture arrived, so %s is as it was", output);
	return STATUS_FAILURE;
}

/* The file that stat wrote, if it got that far. */
static int fetch_counts(struct agent *agent, const char *output, int status)
{
	interruptions = 0;
	agent_run(agent, "src=$part");
	if (!agent_ask(agent, "[ -f \"$src\" ]") &&
	    download(agent, "the counts", output))
		return STATUS_FAILURE;
	return status;
}

int run_remotely(struct agent *agent, const struct remote_run *run)
{
	char *start = new_text(DEFINE_START, run->arguments);
	bool piped = is_standard_output(run->output);
	struct console_log log;
	int status;

	agent_run(agent, DEFINE_CHECK);
	agent_run(agent, "part=$dir/.psample-output$$");
	agent_run(agent, start);
	free(start);
	/* Its own processes would show in a profile of the whole system. */
	agent_check_by_md5(agent, false);

	if (run->full_screen)
		open_screen();
	console_log_init(&log);
	agent->log = &log;
	agent->show = run->full_screen ? show_on_screen : show_line;
	agent->context = piped ? stderr : stdout;
	status = agent_try(agent, "start") ? follow(agent, run) : -1;
	agent_flush(agent);
	agent->log = NULL;
	agent->show = NULL;

	if (records(run))
		status = save_captures(&log, run->output, status);
	else if (run->output && status >= 0)
		status = fetch_counts(agent, run->output, status);
	console_log_free(&log);
	return status < 0 ? STATUS_FAILURE : status;
}
