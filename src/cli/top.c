/* psample top: the hottest functions of each interval, live. */
#include <stdio.h>
#include <termios.h>
#include <unistd.h>

#include "lib/base/format.h"
#include "measure/run.h"

enum {
	FLAG_STDIO = FLAG_OWN,
	MAX_WARNINGS = 3,
	MAX_ROWS = 100,
	LINE_ROOM = 324
};

static const struct flag flags[] = {
	SAMPLING_FLAGS,
	{ 'd', "delay", "SECONDS", "between refreshes; default 2" },
	{ 'E', "entries", "COUNT", "functions to show; default: a screenful" },
	{ FLAG_STDIO, "stdio", NULL,
	  "print table after table, as into a pipe" },
	{ 0 }
};

struct top {
	struct run run;
	struct psample *ps;
	struct psample_counts before;
	uint64_t delay_ms, shown_ms;
	unsigned entries;
	bool full_screen, reads_keys;
	struct termios terminal;
	unsigned nr_warnings;
	char warnings[MAX_WARNINGS][160];
};

/* The next refresh wipes what is said, so warnings are kept on the screen. */
static void tell(void *context, int error, const char *message)
{
	struct top *top = context;

	say("%s", message);
	if (!error && top->nr_warnings < MAX_WARNINGS)
		psample_format(top->warnings[top->nr_warnings++],
			       sizeof(top->warnings[0]), "%s", message);
}

static void print_head(struct top *top, FILE *page)
{
	uint64_t now = now_ms(), tenths = (now - top->shown_ms + 50) / 100;
	struct psample_counts counts;

	psample_get_counts(top->ps, &counts);
	fprintf(page, "psample top: %llu samples, %llu lost, in %llu.%u s%s\n",
		(unsigned long long)(counts.samples - top->before.samples),
		(unsigned long long)(counts.lost - top->before.lost),
		(unsigned long long)tenths / 10, (unsigned)(tenths % 10),
		top->reads_keys ? "; q quits" : "");
	for (unsigned i = 0; top->full_screen && i < top->nr_warnings; i++)
		fprintf(page, "%s\n", top->warnings[i]);
	top->before = counts;
	top->shown_ms = now;
}

/* Only what a VT100 has. The last column and row stay free, or it scrolls. */
static void draw(const char *text, unsigned columns, unsigned rows)
{
	fputs("\033[H", stdout);
	for (const char *end; --rows && (end = strchr(text, '\n'));
	     text = end + 1)
		printf("%.*s\033[K\n",
		       (int)PSAMPLE_MIN((size_t)(end - text), columns - 1),
		       text);
	fputs("\033[J", stdout);
}

static bool refresh(struct top *top)
{
	static char text[(MAX_ROWS + MAX_WARNINGS + 3) * LINE_ROOM];
	FILE *page = top->full_screen ? fmemopen(text, sizeof(text), "w") :
					stdout;
	unsigned columns, rows;

	if (!page)
		return false;
	terminal_size(STDOUT_FILENO, &columns, &rows);
	print_head(top, page);
	psample_print(top->ps, page,
		      top->entries ? top->entries :
				     PSAMPLE_MIN(rows, MAX_ROWS));
	psample_reset(top->ps);
	if (top->full_screen) {
		fclose(page);
		draw(text, columns, rows);
	} else {
		fputs("\n", stdout);
	}
	return !fflush(stdout);
}

static void take_terminal(struct top *top)
{
	struct termios keys;

	fputs("\033[H\033[J", stdout);
	top->reads_keys = !top->run.command &&
			  !tcgetattr(STDIN_FILENO, &top->terminal);
	if (!top->reads_keys)
		return;
	keys = top->terminal;
	keys.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
	keys.c_cc[VMIN] = 1;
	keys.c_cc[VSUSP] = keys.c_cc[VQUIT] = _POSIX_VDISABLE;
	tcsetattr(STDIN_FILENO, TCSANOW, &keys);
}

static bool wants_to_quit(void)
{
	char key;

	return read(STDIN_FILENO, &key, 1) != 1 || key == 'q' || key == 'Q';
}

static int watch(struct top *top)
{
	struct pollfd fds[2] = { { psample_fd(top->ps), POLLIN, 0 },
				 { top->reads_keys ? STDIN_FILENO : -1, POLLIN,
				   0 } };
	/* An empty screen looks broken, so the first comes early. */
	uint64_t next = top->shown_ms +
			(top->full_screen ? PSAMPLE_MIN(top->delay_ms, 500) :
					    top->delay_ms);
	bool shown = false;

	while (wait_in_run(&top->run, fds, next)) {
		if (psample_poll(top->ps, 0))
			return STATUS_FAILURE;
		if (fds[1].revents && wants_to_quit())
			return 0;
		if (now_ms() < next)
			continue;
		if (!refresh(top))
			return STATUS_FAILURE;
		shown = true;
		next = PSAMPLE_MAX(next + top->delay_ms,
				   top->shown_ms + top->delay_ms / 2);
	}
	psample_stop(top->ps);
	if (!shown || now_ms() - top->shown_ms >= top->delay_ms / 4)
		refresh(top);
	return 0;
}

static int run_top(char **arguments)
{
	struct parser parser = { .command = &top_command, .rest = arguments };
	const char *term = getenv("TERM");
	static struct top top;
	int status;

	top.delay_ms = 2000;
	top.full_screen = isatty(STDOUT_FILENO) &&
			  !(term && !strcmp(term, "dumb"));
	for (int id; (id = next_flag(&parser));) {
		if (id == 'd')
			top.delay_ms = flag_milliseconds(&parser);
		else if (id == 'E')
			top.entries =
				(unsigned)flag_number(&parser, 1, MAX_ROWS);
		top.full_screen &= id != FLAG_STDIO;
		take_shared_flag(&top.run, &parser, id);
	}
	if (!take_command(&top.run, &parser))
		top.run.config.all_cpus = 1;
	top.run.config.log = tell;
	top.run.config.context = &top;
	prepare_run(&top.run, NULL);
	status = psample_open(&top.ps, &top.run.config);
	if (status)
		fail_to_open(status);
	status = psample_start(top.ps) ? STATUS_FAILURE : begin_run(&top.run);
	if (status)
		exit(status);
	top.shown_ms = top.run.began_ms;
	if (top.full_screen)
		take_terminal(&top);
	status = watch(&top);
	if (top.reads_keys)
		tcsetattr(STDIN_FILENO, TCSANOW, &top.terminal);
	psample_close(top.ps);
	top.run.cut_short |= status != 0;
	return end_run(&top.run) | status;
}

const struct command top_command = { "[FLAGS]", flags, target_flags, run_top };
