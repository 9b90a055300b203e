/* What /proc and /sys tell of tasks and CPUs. */
#ifndef PSAMPLE_KERNEL_PROC_H
#define PSAMPLE_KERNEL_PROC_H

#include "../base/mmap.h"
#include "../base/system.h"

/* Lists processes or threads. opendir() would allocate. */
struct psample_folder {
	int fd;
	unsigned at, size;
	uint64_t entries[128];
};

/* The threads of @pid, or with 0 the processes. Returns 0 or -errno. */
int psample_folder_open(struct psample_folder *folder, uint32_t pid);

/* The next ID. At the end it closes @folder, and returns 0. */
uint32_t psample_folder_next(struct psample_folder *folder);

struct psample_task_stat {
	char comm[16];
	char state;
#ifndef PSAMPLE_CORE
	uint32_t ppid;
	uint32_t flags;		     /* the kernel's PF_ bits */
	uint64_t user_ms, system_ms; /* with the children that it waited for */
#endif
};

/* Parses a task's "stat". Returns whether it could. */
int psample_parse_stat(const char *text, struct psample_task_stat *stat);
#ifndef PSAMPLE_CORE
int psample_parse_stat_numbers(const char *at, struct psample_task_stat *stat);
#endif

/* Returns whether it could. A @tid of 0 means the whole process. */
int psample_read_stat(uint32_t pid, uint32_t tid,
		      struct psample_task_stat *stat);

/* Opens the file @name of a thread. Returns a descriptor or -errno. */
int psample_open_task_file(uint32_t pid, uint32_t tid, const char *name);

struct psample_task_status {
	uint32_t pid; /* 0 if that is not known */
	int kernel_thread;
};

/* Reads a task's "status" from @fd, which it closes; that may be -errno. */
struct psample_task_status psample_read_status(int fd);

/* The process that @tid belongs to; @tid itself if /proc cannot tell. */
uint32_t psample_process_of(uint32_t tid);

/* Returns whether that line of "maps" is executable; @mmap points into it. */
int psample_parse_mmap(char *line, struct psample_mmap *mmap);

enum {
	PSAMPLE_MS_PER_TICK = 10, /* in /proc, whatever the kernel's tick is */
	PSAMPLE_MAX_CPUS = 8192,
	PSAMPLE_BAD_CPU_LIST = -2
};

/* The lowest CPU above @after in a list such as "0,2-3", or -1. */
int psample_next_cpu(const char *list, int after);

#endif
