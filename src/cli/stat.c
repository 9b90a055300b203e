/* psample stat: counts events, with no sampling. */
#include <stdio.h>
#include <unistd.h>

#include "lib/base/format.h"
#include "measure/run.h"

enum {
	MAX_EVENTS = 32
};

static const struct flag flags[] = {
	{ 'e', "event", "EVENT,...", "what to count" },
	{ 'I', "interval-print", "MS", "print the counts of each interval" },
	{ 'x', "field-separator", "SEP",
	  "print value, unit, event, time and share" },
	{ 'o', "output", "FILE", "default: standard error" },
	{ FLAG_STRICT, "strict", NULL, "fail rather than degrade" },
	{ 'f', "force", NULL, NULL },
	{ 0 }
};

struct event {
	char name[96];
	struct psample *ps; /* NULL if this machine cannot count it */
	struct psample_counter before;
};

struct stat_run {
	struct run run;
	struct event events[MAX_EVENTS];
	unsigned nr_events;
	const char *separator, *path;
	uint64_t interval_ms;
	FILE *out;
	char said[400];
};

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

	if (strcmp(message, stat->said) &&
	    (error != -EOPNOTSUPP || stat->run.config.strict)) {
		psample_format(stat->said, sizeof(stat->said), "%s", message);
		say("%s", message);
	}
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
		error = psample_open(&stat->events[i].ps, &config);
		if (error && (error != -EOPNOTSUPP || config.strict))
			fail_to_open(error);
	}
}

/* What it would have counted had it never had to share the hardware. */
static uint64_t scale(struct psample_counter counter)
{
	uint64_t enabled = counter.enabled_ns, running = counter.running_ns;

	if (!running || running == enabled)
		return counter.value;
	for (; enabled >> 32; enabled /= 2)
		running -= running / 2;
	return counter.value / running * enabled +
	       counter.value % running * enabled / running;
}

static void print_event(const struct stat_run *stat, struct event *event,
			const char *time)
{
	bool clock = !strncmp(event->name, "cpu-clock", 9) ||
		     !strncmp(event->name, "task-clock", 10);
	const char *gap = stat->separator, *unit = clock ? "msec" : "";
	struct psample_counter now = { 0, 0, 0 }, own;
	char value[32] = "<not supported>";
	unsigned long long count;
	unsigned share = 10000;

	if (event->ps)
		psample_read_counter(event->ps, &now);
	own.value = now.value - event->before.value;
	own.enabled_ns = now.enabled_ns - event->before.enabled_ns;
	own.running_ns = now.running_ns - event->before.running_ns;
	event->before = now;
	count = scale(own);
	if (own.running_ns < own.enabled_ns)
		share = (unsigned)scale((struct psample_counter){
			10000, own.running_ns, own.enabled_ns });
	if (own.enabled_ns && !own.running_ns)
		psample_format(value, sizeof(value), "<not counted>");
	else if (event->ps && clock)
		psample_format(value, sizeof(value), "%llu.%02u",
			       count / 1000000,
			       (unsigned)(count / 10000 % 100));
	else if (event->ps)
		psample_format(value, sizeof(value), "%llu", count);

	if (gap) {
		fprintf(stat->out, "%s%s%s%s%s%s%s%s%llu%s%u.%02u\n", time,
			*time ? gap : "", value, gap, unit, gap, event->name,
			gap, (unsigned long long)own.running_ns, gap,
			share / 100, share % 100);
		return;
	}
	fprintf(stat->out, "%10s%18s %-4s %s", time, value, unit, event->name);
	if (share < 9999 && own.running_ns)
		fprintf(stat->out, "  (scaled from %u.%02u%% of the time)",
			share / 100, share % 100);
	fputs("\n", stat->out);
}

static void print_events(struct stat_run *stat)
{
	unsigned long long ms = now_ms() - stat->run.began_ms;
	char time[32];

	psample_format(time, sizeof(time), "%llu.%03u", ms / 1000,
		       (unsigned)(ms % 1000));
	for (unsigned i = 0; i < stat->nr_events; i++)
		print_event(stat, &stat->events[i],
			    stat->interval_ms ? time : "");
	if (!stat->interval_ms && !stat->separator)
		fprintf(stat->out, "%28s s    elapsed\n", time);
	fflush(stat->out);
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
	if (!stat->nr_events)
		add_events(
			stat,
			"task-clock,context-switches,cpu-migrations,page-faults,cycles,instructions,branches,branch-misses");
}

static int run_stat(char **arguments)
{
	struct pollfd nothing[2] = { { -1, 0, 0 }, { -1, 0, 0 } };
	static struct stat_run stat;
	struct new_file file = { .fd = -1 };
	uint64_t next = 0;
	int status;

	take_flags(&stat, arguments);
	prepare_run(&stat.run, NULL);
	open_events(&stat);
	stat.out = stat.path ? stdout : stderr;
	if (stat.path && strcmp(stat.path, "-")) {
		prepare_output(&file, stat.path);
		stat.out = fdopen(file.fd, "w");
	}
	each_handle(&stat, psample_start);
	status = stat.out ? begin_run(&stat.run) : STATUS_FAILURE;
	if (status) {
		abandon_output(&file);
		exit(status);
	}
	commit_output(&file, false);
	if (stat.interval_ms)
		next = stat.run.began_ms + stat.interval_ms;
	while (wait_in_run(&stat.run, nothing, next)) {
		if (!next || now_ms() < next)
			continue;
		print_events(&stat);
		if (ferror(stat.out) && !stat.run.command)
			break;
		while (next <= now_ms())
			next += stat.interval_ms;
	}
	each_handle(&stat, psample_stop);
	print_events(&stat);
	for (unsigned i = 0; i < stat.nr_events; i++)
		psample_close(stat.events[i].ps);
	status = end_run(&stat.run);
	if (ferror(stat.out))
		die(STATUS_FAILURE,
		    "cannot write to %s; make room, or choose another place with -o",
		    stat.path ? stat.path : "standard error");
	return status;
}

const struct command stat_command = { "[FLAGS] [--] [COMMAND...]", flags,
				      target_flags, run_stat };
