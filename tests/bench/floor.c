/*
 * floor PID HZ SECONDS STACK_BYTES: the least that a profiler can cost. It
 * opens cpu-clock:u on one thread, walks the ring, and prints the samples.
 */
#include <linux/perf_event.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static long now_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

int main(int argc, char **argv)
{
	struct perf_event_attr attr = { .type = PERF_TYPE_SOFTWARE,
					.size = sizeof(attr),
					.sample_type = PERF_SAMPLE_IP |
						       PERF_SAMPLE_TID |
						       PERF_SAMPLE_TIME,
					.exclude_kernel = 1 };
	struct pollfd ready = { .events = POLLIN };
	struct perf_event_mmap_page *page;
	size_t size = 512 << 10, page_size = getpagesize();
	unsigned long samples = 0;

	if (argc != 5)
		return 2;
	attr.sample_period = 1000000000 / atol(argv[2]);
	attr.sample_stack_user = atoi(argv[4]);
	if (attr.sample_stack_user) {
		attr.sample_type |= PERF_SAMPLE_REGS_USER |
				    PERF_SAMPLE_STACK_USER;
		attr.sample_regs_user = 0x1ff;
		size = 64 * attr.sample_stack_user;
	}
	ready.fd =
		syscall(SYS_perf_event_open, &attr, atoi(argv[1]), -1, -1, 0);
	page = mmap(NULL, page_size + size, PROT_READ | PROT_WRITE, MAP_SHARED,
		    ready.fd, 0);
	if (page == MAP_FAILED)
		return perror("floor"), 1;
	for (long end = now_ms() + atol(argv[3]) * 1000, left;
	     (left = end - now_ms()) > 0;) {
		__u64 tail = page->data_tail, head;

		poll(&ready, 1, left);
		head = __atomic_load_n(&page->data_head, __ATOMIC_ACQUIRE);
		while (tail < head) {
			const struct perf_event_header *record =
				(void *)((char *)page + page_size +
					 tail % size);

			samples += record->type == PERF_RECORD_SAMPLE;
			tail += record->size;
		}
		__atomic_store_n(&page->data_tail, tail, __ATOMIC_RELEASE);
	}
	fprintf(stderr, "%lu samples\n", samples);
	return 0;
}
