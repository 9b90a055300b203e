#include "keyboard.h"

#include <unistd.h>

bool take_keyboard(struct termios *saved)
{
	struct termios keys;

	if (tcgetattr(STDIN_FILENO, saved))
		return false;
	keys = *saved;
	keys.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
	keys.c_cc[VMIN] = 1;
	keys.c_cc[VSUSP] = keys.c_cc[VQUIT] = _POSIX_VDISABLE;
	tcsetattr(STDIN_FILENO, TCSANOW, &keys);
	return true;
}
