/* psample top: the CPUs, and who keeps them busy with what, live. */
#include <unistd.h>

#include "cli/measure/run.h"
#include "cpu_times.h"
#include "keyboard.h"
#include "lib/base/format.h"
#include "naming.h"
#include "table.h"

enum {
	FLAG_STDIO = FLAG_OWN,
	MAX_WARNINGS = 3,
	MAX_ROWS = 100,
	/* A screen that a key asks for still needs some samples. */
	SHORTEST_INTERVAL_MS = 300,
	/* If names take longer, the first screen does not wait for them. */
	PATIENCE_MS = 200
};

static const struct flag flags[] = {
	{ 'd', "delay", "SECONDS", "between refreshes; default 2" },
	{ 's', "sort", "KEY", "group by pid, tid, comm, cpu, dso or symbol" },
	{ 'E', "entries", "COUNT", "rows to show; default: a screenful" },
	{ FLAG_STDIO, "stdio", NULL,
	  "print table after table, as into a pipe" },
	{ 0 }
};

static const struct {
	const char *name, *synonym;
	char key;
} groupings[NR_GROUPINGS] = {
	[BY_PROCESS] = { "pid", "process", 'p' },
	[BY_THREAD] = { "tid", "thread", 't' },
	[BY_COMMAND] = { "comm", "command", 'c' },
	[BY_CPU] = { "cpu", "cpu", 'u' },
	[BY_MODULE] = { "dso", "module", 'm' },
	[BY_FUNCTION] = { "symbol", "function", 'f' },
};

/* The large members come last, which makes the board's code smaller. */
struct top {
	bool full_screen, reads_keys, shown;
	enum grouping grouping;
	unsigned entries, nr_warnings;
	struct psample *ps;
	uint32_t delay_ms;
	uint64_t shown_ms;
	struct naming naming;
	struct run run;
	struct psample_counts before, counts;
	struct termios terminal;
	char warnings[MAX_WARNINGS][160];
	struct output out;
	struct cpu_times cpu_times, spent;
};

static struct psample_parts *parts;

static int add_stages(struct psample_parts *made,
		      const struct psample_config *config)
{
	(void)config;
	parts = made;
	add_whole_system_stage(parts);
	return parts->pipeline.setup.log.error;
}

/* The next refresh wipes what is said, so warnings are kept on the screen. */
static void tell(void *context, int error, const char *message)
{
	struct top *top = context;

	say("%s", message);
	if (!error && top->nr_warnings < MAX_WARNINGS)
		psample_format(top->warnings[top->nr_warnings++],
			       sizeof(top->warnings[0]), "%s", message);
}

static void print_head(struct top *top, struct page *page, uint32_t ms)
{
	print_on_page(
		page, "psample top: %llu samples, %llu lost, in %u.%u s%s",
		(unsigned long long)(top->counts.samples - top->before.samples),
		(unsigned long long)(top->counts.lost - top->before.lost),
		(ms + 50) / 1000, (ms + 50) % 1000 / 100,
		top->reads_keys ? "; s regroups, q quits" : "");
	for (unsigned i = 0; top->full_screen && i < top->nr_warnings; i++)
		print_on_page(page, "%s", top->warnings[i]);
}

static uint32_t sum_of_modes(const uint32_t *ticks)
{
	uint32_t sum = 0;

	for (unsigned mode = 0; mode < NR_CPU_MODES; mode++)
		sum += ticks[mode];
	return sum;
}

static void print_cpu(struct page *page, const char *name,
		      const uint32_t *ticks)
{
	char line[8 * NR_CPU_MODES + 1], share[8];

	for (size_t mode = 0; mode < NR_CPU_MODES; mode++)
		psample_format(line + 8 * mode, 9, "%8s",
			       format_share(share, ticks[mode],
					    sum_of_modes(ticks)));
	print_on_page(page, "%6s%s", name, line);
}

/* CPUs get a third of the page at most; the last line then sums the rest. */
static void print_cpus(struct top *top, struct page *page)
{
	unsigned room = page->width ? page->lines_left / 3 : MAX_TIMED_CPUS;
	uint32_t others[NR_CPU_MODES] = { 0 };
	char name[8];

	print_on_page(page, "   cpu    user  kernel     irq softirq    idle");
	for (unsigned cpu = 0; cpu < MAX_TIMED_CPUS; cpu++) {
		const uint32_t *ticks = top->spent.ticks[cpu];

		if (sum_of_modes(ticks) && room) {
			psample_format(name, sizeof(name), "%u", cpu);
			print_cpu(page, name, ticks);
			room--;
			continue;
		}
		for (unsigned mode = 0; mode < NR_CPU_MODES; mode++)
			others[mode] += ticks[mode];
	}
	if (sum_of_modes(others))
		print_cpu(page, "others", others);
	print_on_page(page, "%s", "");
}

/* Several events share the rows. */
static void print_tables(struct top *top, struct page *page, uint32_t ms)
{
	const struct psample_setup *setup = &parts->pipeline.setup;
	struct table_request request = {
		top->grouping, setup->stacks && top->grouping == BY_FUNCTION,
		parts, 0, (ms + !ms) * PSAMPLE_MILLISECOND
	};
	unsigned each = page->lines_left / setup->nr_events;

	for (; request.event < setup->nr_events; request.event++) {
		page->lines_left = each;
		if (setup->nr_events > 1)
			print_on_page(page,
				      "%s:", setup->events[request.event].name);
		print_busiest(page, &request);
	}
}

/* Only what a VT100 has. The last column and row stay free, or it scrolls. */
static bool draw(struct top *top, uint32_t ms, bool has_cpus)
{
	struct page page = { &top->out, 0, MAX_TIMED_CPUS + MAX_ROWS + 8 };
	unsigned columns, rows;

	terminal_size(STDOUT_FILENO, &columns, &rows);
	if (top->full_screen) {
		page = (struct page){ &top->out, columns - 1, rows - 1 };
		print(&top->out, "\033[H");
	}
	print_head(top, &page, ms);
	if (has_cpus)
		print_cpus(top, &page);
	if (top->entries || !top->full_screen)
		page.lines_left =
			PSAMPLE_MIN(page.lines_left,
				    (1 + (top->entries ? top->entries : rows)) *
					    parts->pipeline.setup.nr_events);
	print_tables(top, &page, ms);
	print(&top->out, top->full_screen ? "\033[J" : "\n");
	return flush_output(&top->out);
}

static bool refresh(struct top *top)
{
	uint32_t ms = (uint32_t)(now_ms() - top->shown_ms);
	bool has_cpus, drawn;

	top->shown_ms += ms;
	/* A poll may have left some of this interval's samples in the rings. */
	psample_drain(&parts->pipeline, UINT64_MAX);
	psample_broadcast(&parts->pipeline, PSAMPLE_RECORD_FLUSH);
	top->before = top->counts;
	psample_get_counts(top->ps, &top->counts);
	has_cpus = advance_cpu_times(&top->cpu_times, top->run.config.cpus,
				     &top->spent);
	begin_naming(&top->naming, ms * PSAMPLE_MILLISECOND);
	if (top->full_screen && !top->shown &&
	    !go_on_naming(&top->naming, now_ms() + PATIENCE_MS))
		draw(top, ms, has_cpus);
	go_on_naming(&top->naming, UINT64_MAX);
	drawn = draw(top, ms, has_cpus);
	psample_reset(top->ps);
	top->shown = true;
	return drawn;
}

/* Returns whether it changed the grouping. */
static bool regroup(struct top *top, int key)
{
	for (unsigned i = 0; i < NR_GROUPINGS; i++)
		if (key == groupings[i].key ||
		    (key == 's' && i == (top->grouping + 1u) % NR_GROUPINGS)) {
			top->grouping = i;
			return true;
		}
	return false;
}

static int read_key(void)
{
	unsigned char key;

	return read(STDIN_FILENO, &key, 1) == 1 ? key | 32 : 'q';
}

static int watch(struct top *top)
{
	struct pollfd *keyboard = &top->run.awaited[AWAIT_OTHER];
	/* An empty screen looks broken, so the first comes early. */
	uint64_t next = top->shown_ms +
			(top->full_screen ? PSAMPLE_MIN(top->delay_ms, 500) :
					    top->delay_ms);

	top->run.awaited[AWAIT_SAMPLES].fd = psample_fd(top->ps);
	if (top->reads_keys)
		keyboard->fd = STDIN_FILENO;
	while (wait_in_run(&top->run, next)) {
		/* SIGUSR2 is how "psample serial" passes on the key s. */
		int key = keyboard->revents   ? read_key() :
			  was_asked_to_save() ? 's' :
						0;

		if (psample_poll(top->ps, 0))
			return STATUS_FAILURE;
		if (key == 'q')
			return 0;
		if (regroup(top, key))
			next = PSAMPLE_MIN(next, top->shown_ms +
							 SHORTEST_INTERVAL_MS);
		if (now_ms() < next)
			continue;
		if (!refresh(top))
			return STATUS_FAILURE;
		next = PSAMPLE_MAX(next + top->delay_ms,
				   top->shown_ms + top->delay_ms / 2);
	}
	psample_stop(top->ps);
	if (!top->shown || now_ms() - top->shown_ms >= top->delay_ms / 4)
		refresh(top);
	return 0;
}

static enum grouping take_grouping(const struct parser *parser)
{
	for (unsigned i = 0; i < NR_GROUPINGS; i++)
		if (!strcmp(parser->value, groupings[i].name) ||
		    !strcmp(parser->value, groupings[i].synonym))
			return i;
	if (strcmp(parser->value, "sym"))
		bad_value(parser, "one of pid, tid, comm, cpu, dso and symbol");
	return BY_FUNCTION;
}

static void take_flags(struct top *top, char **arguments)
{
	struct parser parser = { .command = &top_command, .rest = arguments };
	struct psample_config *config = &top->run.config;
	const char *term = getenv("TERM");

	top->delay_ms = 2000;
	top->full_screen = isatty(STDOUT_FILENO) &&
			   !(term && !strcmp(term, "dumb"));
	for (int id; (id = next_flag(&parser));) {
		if (id == 'd')
			top->delay_ms = flag_milliseconds(&parser);
		else if (id == 'E')
			top->entries = flag_number(&parser, 1, MAX_ROWS);
		else if (id == 's')
			top->grouping = take_grouping(&parser);
		top->full_screen &= id != FLAG_STDIO;
		take_shared_flag(&top->run, &parser, id);
	}
	if (!take_command(&top->run, &parser))
		config->all_cpus = 1;
}

void check_top_arguments(char **arguments)
{
	static struct top top;

	take_flags(&top, arguments);
}

static int run_top(char **arguments)
{
	static struct top top;
	int status;

	take_flags(&top, arguments);
	top.out.fd = STDOUT_FILENO;
	top.run.hooks.after = add_stages;
	top.run.config.log = tell;
	top.run.config.context = &top;
	prepare_run(&top.run, NULL);
	status = open_handle(&top.ps, &top.run.config, &top.run);
	if (status)
		fail_to_open(status);
	status = psample_start(top.ps) ? STATUS_FAILURE : begin_run(&top.run);
	if (status)
		exit(status);
	top.shown_ms = top.run.began_ms;
	top.naming.profile = parts->profile;
	advance_cpu_times(&top.cpu_times, top.run.config.cpus, NULL);
	if (top.full_screen) {
		print(&top.out, "\033[H\033[J");
		top.reads_keys = !top.run.command &&
				 take_keyboard(&top.terminal);
	}
	status = watch(&top);
	if (top.reads_keys)
		tcsetattr(STDIN_FILENO, TCSANOW, &top.terminal);
	psample_close(top.ps);
	top.run.cut_short |= status != 0;
	status |= end_run(&top.run);
	if (!status)
		close_output(&top.out);
	return status;
}

const struct command top_command = {
	.usage = "[FLAGS]",
	.flags = flags,
	.shared = { target_flags, sampling_flags },
	.run = run_top,
};
