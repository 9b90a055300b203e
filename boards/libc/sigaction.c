/* ARM's kernel returns from a handler by itself, so it needs no restorer. */
#include <signal.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifdef __arm__
struct kernel_sigaction {
	void (*handler)(int);
	int flags;
	void (*restorer)(void);
	char mask[_NSIG / 8];
};

int sigaction(int signal, const struct sigaction *restrict action,
	      struct sigaction *restrict old)
{
	struct kernel_sigaction given = { 0 }, got;

	if (action) {
		given.handler = action->sa_handler;
		given.flags = action->sa_flags;
		memcpy(given.mask, &action->sa_mask, sizeof(given.mask));
	}
	if (syscall(SYS_rt_sigaction, signal, action ? &given : NULL, &got,
		    sizeof(got.mask)))
		return -1;
	if (old) {
		old->sa_handler = got.handler;
		old->sa_flags = got.flags;
		memcpy(&old->sa_mask, got.mask, sizeof(got.mask));
	}
	return 0;
}
#endif
