#include "screen.h"

#include <poll.h>
#include <stdio.h>
#include <unistd.h>

#include "cli/cli.h"
#include "cli/top/keyboard.h"

#define HEADING "psample top:"

static struct termios saved;
static bool reads_keys, drawn;

static void close_screen(void)
{
	tcsetattr(STDIN_FILENO, TCSANOW, &saved);
}

void open_screen(void)
{
	reads_keys = take_keyboard(&saved);
	if (reads_keys)
		atexit(close_screen);
}

void show_on_screen(void *context, const char *text, size_t size)
{
	static unsigned row;
	unsigned columns, rows;
	bool heading = size > strlen(HEADING) &&
		       !memcmp(text, HEADING, strlen(HEADING));

	(void)context;
	terminal_size(STDOUT_FILENO, &columns, &rows);
	drawn |= heading;
	row = heading ? 1 : row + 1;
	if (row >= rows)
		return;
	printf("%s%.*s%s\n", heading ? "\033[H\033[J" : "",
	       (int)PSAMPLE_MIN(size, columns - 1), text,
	       heading && reads_keys ? "; s regroups, q quits" : "");
	fflush(stdout);
}

bool screen_is_drawn(void)
{
	return drawn;
}

int typed_key(void)
{
	struct pollfd keyboard = { STDIN_FILENO, POLLIN, 0 };
	unsigned char key = 0;

	if (reads_keys && poll(&keyboard, 1, 0) > 0 &&
	    read(STDIN_FILENO, &key, 1) != 1)
		return 'q';
	return key;
}
