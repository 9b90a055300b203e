/*
 * unread STACK_BYTES COMMAND...: the floor of what a job pays. The kernel
 * samples it on CPU 0 at 997 Hz, into a ring that nobody reads.
 */
#include <linux/perf_event.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	struct perf_event_attr attr = { .type = PERF_TYPE_SOFTWARE,
					.size = sizeof(attr),
					.sample_period = 1000000000 / 997,
					.sample_type = PERF_SAMPLE_IP |
						       PERF_SAMPLE_TID |
						       PERF_SAMPLE_TIME,
					.disabled = 1,
					.enable_on_exec = 1,
					.inherit = 1 };
	int fd, status;

	if (argc < 3)
		return 2;
	attr.sample_stack_user = atoi(argv[1]);
	if (attr.sample_stack_user) {
		attr.sample_type |= PERF_SAMPLE_CALLCHAIN |
				    PERF_SAMPLE_REGS_USER |
				    PERF_SAMPLE_STACK_USER;
		attr.exclude_callchain_user = 1;
		attr.sample_regs_user = 0x1ff;
	}
	fd = syscall(SYS_perf_event_open, &attr, 0, 0, -1, 0);
	/* The kernel writes over a ring that is mapped read-only. */
	if (mmap(NULL, getpagesize() + (512 << 10), PROT_READ, MAP_SHARED, fd,
		 0) == MAP_FAILED)
		return perror("unread"), 1;
	if (!fork())
		_exit(execvp(argv[2], argv + 2));
	return wait(&status) < 0 || status;
}
