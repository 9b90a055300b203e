/*
 * without PART,... COMMAND...: runs it as on a kernel that was built without
 * those parts: epoll, timerfd, eventfd, signalfd, or time32, which is
 * CONFIG_COMPAT_32BIT_TIME. Their system calls then fail with ENOSYS.
 */
#include <asm/unistd.h>
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

static const struct {
	const char *part;
	unsigned number;
} calls[] = {
	{ "epoll", __NR_epoll_create1 },    { "epoll", __NR_epoll_ctl },
	{ "epoll", __NR_epoll_pwait },
#ifdef __NR_epoll_create
	{ "epoll", __NR_epoll_create },	    { "epoll", __NR_epoll_wait },
	{ "eventfd", __NR_eventfd },	    { "signalfd", __NR_signalfd },
#endif
	{ "timerfd", __NR_timerfd_create }, { "eventfd", __NR_eventfd2 },
	{ "signalfd", __NR_signalfd4 },
#ifdef __NR_ppoll_time64
	{ "time32", __NR_clock_getres },    { "time32", __NR_clock_gettime },
	{ "time32", __NR_clock_nanosleep }, { "time32", __NR_futex },
	{ "time32", __NR_nanosleep },	    { "time32", __NR_ppoll },
	{ "time32", __NR_pselect6 },	    { "time32", __NR_rt_sigtimedwait },
	{ "time32", __NR_timer_gettime },   { "time32", __NR_timer_settime },
	{ "time32", __NR_timerfd_gettime }, { "time32", __NR_timerfd_settime },
#endif
};

#define NR_CALLS (sizeof(calls) / sizeof(calls[0]))

static struct sock_filter filter[2 * NR_CALLS + 2];
static struct sock_fprog program = { 0, filter };

static void add(unsigned short code, unsigned operand, unsigned char skipped)
{
	filter[program.len++] =
		(struct sock_filter){ code, 0, skipped, operand };
}

int main(int argc, char **argv)
{
	if (argc < 3)
		return 2;
	add(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr), 0);
	for (size_t i = 0; i < NR_CALLS; i++) {
		if (!strstr(argv[1], calls[i].part))
			continue;
		add(BPF_JMP | BPF_JEQ | BPF_K, calls[i].number, 1);
		add(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS, 0);
	}
	add(BPF_RET | BPF_K, SECCOMP_RET_ALLOW, 0);
	if (!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) &&
	    !prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program))
		execvp(argv[2], argv + 2);
	perror(argv[0]);
	return 126;
}
