/* psample stat: counts events, with no sampling. */
#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

#include "cli/read/numbers.h"
#include "cli/views/stream.h"
#include "lib/base/format.h"
#include "lib/base/system.h"
#include "cpu_usage.h"

enum {
	MAX_EVENTS = 32,
	MAX_RUNS = 1000
};

static const struct flag flags[] = {
	{ 'e', "event", "EVENT,...", "what to count" },
	{ 'I', "interval-print", "MS", "print the counts of each interval" },
	{ 'r', "repeat", "N",
	  "run COMMAND N times; print means and their error" },
	DELAY_FLAG,
	{ 'x', "field-separator", "SEP",
	  "print value, unit, event, time and share" },
	{ 'o', "output", "FILE", "default: standard error" },
	{ FLAG_STRICT, "strict", NULL, "fail rather than degrade" },
	{ 'f', "force", NULL, NULL },
	{ 0 }
};

/* A figure's value in each run. */
struct series {
	uint64_t values[MAX_RUNS];
};

struct event {
	struct psample *ps;
	bool supported;
	struct psample_counter before;
	uint64_t enabled_ns, running_ns; /* summed over the runs */
	char name[96];
	struct series counts;
};

/* The large members come last, which makes the board's code smaller. */
struct stat_run {
	bool has_times;
	uint8_t opening; /* 1 + the event that is being opened */
	unsigned nr_events, repeats, nr_runs;
	const char *separator, *path;
	uint32_t interval_ms;
	struct output *out;
	struct run run;
	uint8_t said_by[PSAMPLE_NR_CODES]; /* 1 + the first event to raise it */
	struct new_file file;
	struct series elapsed_us, user_us, system_us;
	struct event events[MAX_EVENTS];
};

/* What prepare_run() changes, and a later run's COMMAND must not inherit. */
static struct {
	sigset_t mask;
	struct sigaction actions[32];
	struct rlimit files;
} inherited;

static void add_events(struct stat_run *stat, const char *list)
{
	do {
		size_t length = (size_t)(strchrnul(list, ',') - list);

		if (stat->nr_events == MAX_EVENTS)
			die(STATUS_USAGE, "give at most %d events", MAX_EVENTS);
		psample_format(stat->events[stat->nr_events++].name,
			       sizeof(stat->events[0].name), "%.*s",
			       (int)length, list);
		list += length;
	} while (*list++);
}

/* Each event would say the same; and one that is lacking has its own line. */
static void tell(void *context, int error, const char *message)
{
	struct stat_run *stat = context;
	uint8_t *said_by = &stat->said_by[last_diagnostic()];

	if (!*said_by)
		*said_by = stat->opening;
	if (error ? error != -EOPNOTSUPP || stat->run.config.strict :
		    *said_by == stat->opening)
		say("%s", message);
}

static void open_events(struct stat_run *stat)
{
	struct psample_config config = stat->run.config;

	config.count_only = 1;
	config.log = tell;
	config.context = stat;
	for (unsigned i = 0; i < stat->nr_events; i++) {
		int error;

		config.event = stat->events[i].name;
		stat->opening = (uint8_t)(i + 1);
		error = open_handle(&stat->events[i].ps, &config, &stat->run);
		stat->events[i].supported = !error;
		stat->events[i].before = (struct psample_counter){ 0, 0, 0 };
		if (error && (error != -EOPNOTSUPP || config.strict))
			fail_to_open(error);
	}
}

/* @value * @times / @over, without overflowing; with an @over of 0, @value. */
static OUT_OF_LINE uint64_t scale(uint64_t value, uint64_t times, uint64_t over)
{
	if (!over || over == times)
		return value;
	for (; times >> 32; times /= 2)
		over -= over / 2;
	return value / over * times + value % over * times / over;
}

/* Takes what each event has counted since the last call as this run's. */
static void read_events(struct stat_run *stat)
{
	for (unsigned i = 0; i < stat->nr_events; i++) {
		struct event *event = &stat->events[i];
		struct psample_counter now = { 0, 0, 0 }, own;

		if (event->ps)
			psample_read_counter(event->ps, &now);
		own.value = now.value - event->before.value;
		own.enabled_ns = now.enabled_ns - event->before.enabled_ns;
		own.running_ns = now.running_ns - event->before.running_ns;
		event->before = now;
		if (!stat->nr_runs)
			event->enabled_ns = event->running_ns = 0;
		event->enabled_ns += own.enabled_ns;
		event->running_ns += own.running_ns;
		/* As if it had never had to share the hardware. */
		event->counts.values[stat->nr_runs] =
			scale(own.value, own.enabled_ns, own.running_ns);
	}
}

/* In hundredths of a percent. */
static uint64_t share_of(uint64_t part, uint64_t whole)
{
	return scale(10000, part, whole);
}

static uint64_t sum_of(const struct series *series, unsigned count)
{
	uint64_t sum = 0;

	for (unsigned i = 0; i < count; i++)
		sum += series->values[i];
	return sum;
}

static uint64_t mean_of(const struct series *series, unsigned count)
{
	return quotient(sum_of(series, count), count);
}

/* The standard error of the mean, as a share of it. */
static unsigned error_of(const struct series *series, unsigned count)
{
	uint64_t sum = sum_of(series, count), squares = 0;
	unsigned pairs = count * (count - 1), root = 0;

	for (unsigned i = 0; sum && i < count; i++) {
		uint64_t value = series->values[i] * count;
		uint64_t off =
			share_of(value > sum ? value - sum : sum - value, sum);

		squares += off * off;
	}
	while ((root + 1ull) * root * pairs < squares)
		root++;
	return root;
}

/* Ends the line of a figure. */
static void print_error(const struct stat_run *stat,
			const struct series *series, unsigned runs)
{
	struct figure error = percent(error_of(series, runs));

	if (stat->separator && stat->repeats > 1)
		print(stat->out, "%s%s", stat->separator, error.text);
	else if (runs > 1 && mean_of(series, runs))
		print(stat->out, "  (+- %s)", error.text);
	print(stat->out, "\n");
}

static void print_event(const struct stat_run *stat, const struct event *event,
			const char *time, unsigned runs)
{
	bool clock = !strncmp(event->name, "cpu-clock", 9) ||
		     !strncmp(event->name, "task-clock", 10);
	const char *gap = stat->separator, *unit = clock ? "msec" : "";
	uint64_t count = mean_of(&event->counts, runs);
	struct figure number = clock ? fixed_point(count / 10000, 2) :
				       decimal(count);
	const char *value = event->supported ? number.text : "<not supported>";
	unsigned running = 10000;

	if (event->running_ns < event->enabled_ns)
		running = (unsigned)share_of(event->running_ns,
					     event->enabled_ns);
	if (event->enabled_ns && !event->running_ns)
		value = "<not counted>";
	if (gap)
		print(stat->out, "%s%s%s%s%s%s%s%s%llu%s%s", time,
		      *time ? gap : "", value, gap, unit, gap, event->name, gap,
		      ULL(event->running_ns / PSAMPLE_MAX(runs, 1u)), gap,
		      fixed_point(running, 2).text);
	else
		print(stat->out, "%10s%18s %-4s %s", time, value, unit,
		      event->name);
	if (!gap && running < 9999 && event->running_ns)
		print(stat->out, "  (scaled from %s of the time)",
		      percent(running).text);
	print_error(stat, &event->counts, runs);
}

static void print_interval(struct stat_run *stat)
{
	struct figure time = fixed_point(now_ms() - stat->run.began_ms, 3);

	for (unsigned i = 0; i < stat->nr_events; i++)
		print_event(stat, &stat->events[i], time.text, 1);
	flush_output(stat->out);
}

static void print_seconds(const struct stat_run *stat, const struct series *us,
			  const char *name)
{
	print(stat->out, "%28s s    %s",
	      seconds(mean_of(us, stat->nr_runs)).text, name);
	print_error(stat, us, stat->nr_runs);
}

static void print_totals(const struct stat_run *stat)
{
	if (stat->repeats > 1 && !stat->separator)
		print(stat->out, "%28u      runs\n", stat->nr_runs);
	for (unsigned i = 0; i < stat->nr_events; i++)
		print_event(stat, &stat->events[i], "", stat->nr_runs);
	if (!stat->separator)
		print_seconds(stat, &stat->elapsed_us, "elapsed");
	if (!stat->separator && stat->has_times) {
		print_seconds(stat, &stat->user_us, "user");
		print_seconds(stat, &stat->system_us, "system");
	}
	flush_output(stat->out);
}

static void each_handle(struct stat_run *stat, int (*call)(struct psample *))
{
	for (unsigned i = 0; i < stat->nr_events; i++)
		if (stat->events[i].ps)
			call(stat->events[i].ps);
}

static void take_flags(struct stat_run *stat, char **arguments)
{
	struct parser parser = { .command = &stat_command, .rest = arguments };

	for (int id; (id = next_flag(&parser));) {
		if (id == 'e')
			add_events(stat, parser.value);
		else if (id == 'I')
			stat->interval_ms = flag_number(&parser, 1, UINT32_MAX);
		else if (id == 'r')
			stat->repeats = flag_number(&parser, 1, MAX_RUNS);
		else if (id == 'x')
			stat->separator = strcmp(parser.value, "\\t") ?
						  parser.value :
						  "\t";
		else if (id == 'o')
			stat->path = parser.value;
		else
			take_shared_flag(&stat->run, &parser, id);
	}
	if (!take_command(&stat->run, &parser) && !stat->run.command)
		die(STATUS_USAGE,
		    "stat needs something to count: give a COMMAND, -p PID or -a");
	if (stat->repeats > 1 && stat->interval_ms)
		refuse_together("-r and -I");
	if (stat->repeats > 1 && !stat->run.command && !stat->run.duration_ms)
		die(STATUS_USAGE,
		    "-r needs something to repeat: give a COMMAND or --duration");
	if (!stat->nr_events)
		add_events(
			stat,
			"task-clock,context-switches,cpu-migrations,page-faults,cycles,instructions,branches,branch-misses");
}

void check_stat_arguments(char **arguments)
{
	static struct stat_run stat;

	take_flags(&stat, arguments);
}

static void note_inheritance(void)
{
	sigprocmask(SIG_SETMASK, NULL, &inherited.mask);
	for (int i = 1; i < (int)PSAMPLE_COUNT(inherited.actions); i++)
		sigaction(i, NULL, &inherited.actions[i]);
	getrlimit(RLIMIT_NOFILE, &inherited.files);
}

static void restore_inheritance(void)
{
	for (int i = 1; i < (int)PSAMPLE_COUNT(inherited.actions); i++)
		sigaction(i, &inherited.actions[i], NULL);
	sigprocmask(SIG_SETMASK, &inherited.mask, NULL);
	setrlimit(RLIMIT_NOFILE, &inherited.files);
}

/* The first run's COMMAND must start before an earlier file is replaced. */
static void begin_counting(struct stat_run *stat)
{
	int status;

	if (!stat->nr_runs && stat->path && strcmp(stat->path, "-")) {
		prepare_output(&stat->file, stat->path);
		stat->out->fd = stat->file.fd;
	}
	if (!stat->run.delay_ms)
		each_handle(stat, psample_start);
	status = begin_run(&stat->run);
	if (status) {
		abandon_output(&stat->file);
		exit(status);
	}
	if (!stat->nr_runs)
		commit_output(&stat->file, false);
	if (stat->run.delay_ms) {
		wait_out_delay(&stat->run);
		each_handle(stat, psample_start);
	}
}

static void wait_for_the_end(struct stat_run *stat)
{
	uint64_t next =
		stat->interval_ms ? stat->run.began_ms + stat->interval_ms : 0;

	while (wait_in_run(&stat->run, next)) {
		if (!next || now_ms() < next)
			continue;
		read_events(stat);
		print_interval(stat);
		if (stat->out->error && !stat->run.command)
			break;
		while (next <= now_ms())
			next += stat->interval_ms;
	}
}

/* Returns COMMAND's status. */
static int count_once(struct stat_run *stat)
{
	struct cpu_usage usage;
	uint64_t began;
	int status;

	prepare_run(&stat->run, restore_inheritance);
	open_events(stat);
	began = psample_now(PSAMPLE_MONOTONIC);
	begin_counting(stat);
	if (stat->run.delay_ms)
		began = psample_now(PSAMPLE_MONOTONIC);
	begin_cpu_usage(&usage, &stat->run);
	wait_for_the_end(stat);
	each_handle(stat, psample_stop);
	stat->elapsed_us.values[stat->nr_runs] =
		(psample_now(PSAMPLE_MONOTONIC) - began) / 1000;
	read_events(stat);
	if (stat->interval_ms)
		print_interval(stat);
	for (unsigned i = 0; i < stat->nr_events; i++)
		psample_close(stat->events[i].ps);
	status = end_run(&stat->run);
	stat->has_times &= end_cpu_usage(&usage, &stat->run);
	stat->user_us.values[stat->nr_runs] = usage.user_us;
	stat->system_us.values[stat->nr_runs++] = usage.system_us;
	return status;
}

static int run_stat(char **arguments)
{
	static struct stat_run stat;
	static struct output out;
	struct run plan;
	int status = 0;

	take_flags(&stat, arguments);
	find_named_processes(&stat.run);
	note_inheritance();
	plan = stat.run;
	out.fd = stat.path ? STDOUT_FILENO : STDERR_FILENO;
	stat.out = &out;
	stat.file.fd = -1;
	stat.has_times = true;
	do {
		int latest;

		stat.run = plan;
		latest = count_once(&stat);
		status = latest ? latest : status;
	} while (stat.nr_runs < stat.repeats && !was_interrupted());
	if (!stat.interval_ms)
		print_totals(&stat);
	if (out.error)
		die(STATUS_FAILURE,
		    "cannot write to %s: %s; make room, or choose another place with -o",
		    stat.path ? stat.path : "standard error",
		    strerror(out.error));
	return status;
}

const struct command stat_command = {
	.usage = "[FLAGS] [--] [COMMAND...]",
	.flags = flags,
	.shared = { target_flags },
	.run = run_stat,
};
