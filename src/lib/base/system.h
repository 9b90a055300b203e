/* The system calls that libc hides under -std=c99, and small text files. */
#ifndef PSAMPLE_BASE_SYSTEM_H
#define PSAMPLE_BASE_SYSTEM_H

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base.h"

/* libc's syscall(), under a name that cannot clash with its declaration. */
extern long psample_syscall(long number, ...) __asm__("syscall");
extern int psample_page_size(void) __asm__("getpagesize");

#ifdef O_CLOEXEC
#define PSAMPLE_CLOEXEC O_CLOEXEC
#else
#define PSAMPLE_CLOEXEC 02000000
#endif

/* In nanoseconds. libc defines st_mtime as a macro only beside st_mtim. */
#ifdef st_mtime
#define PSAMPLE_FILE_TIME(status, x)                                           \
	((uint64_t)(status)->st_##x##time * PSAMPLE_SECOND +                   \
	 (uint64_t)(status)->st_##x##tim.tv_nsec)
#else
#define PSAMPLE_FILE_TIME(status, x)                                           \
	((uint64_t)(status)->st_##x##time * PSAMPLE_SECOND +                   \
	 (status)->st_##x##timensec)
#endif

enum {
#ifdef SYS_clock_gettime32 /* as musl calls them on 32 bits */
	PSAMPLE_CLOCK_GETTIME = SYS_clock_gettime32,
	PSAMPLE_CLOCK_GETRES = SYS_clock_getres_time32,
	PSAMPLE_TIMERFD_SETTIME = SYS_timerfd_settime32,
#else
	PSAMPLE_CLOCK_GETTIME = SYS_clock_gettime,
	PSAMPLE_CLOCK_GETRES = SYS_clock_getres,
	PSAMPLE_TIMERFD_SETTIME = SYS_timerfd_settime,
#endif
	/* Old headers lack these. MIPS counts its calls from 4000. */
	PSAMPLE_CLOCK_GETTIME64 = SYS_getpid / 1000 * 1000 + 403,
	PSAMPLE_CLOCK_GETRES64 = PSAMPLE_CLOCK_GETTIME64 + 3,
	PSAMPLE_TIMERFD_SETTIME64 = PSAMPLE_CLOCK_GETTIME64 + 8,
	PSAMPLE_FUTEX_TIME64 = PSAMPLE_CLOCK_GETTIME64 + 19
};

enum psample_clock {
	PSAMPLE_REALTIME,
	PSAMPLE_MONOTONIC,
	PSAMPLE_THREAD_TIME = 3
};

#define PSAMPLE_SECOND UINT64_C(1000000000)
#define PSAMPLE_MILLISECOND UINT64_C(1000000)

/* In nanoseconds. */
uint64_t psample_now(enum psample_clock clock);

uint32_t psample_timer_resolution(void);

/* Whether there is such a thread, anyone's, even without /proc. */
int psample_task_exists(uint32_t tid);

/* Copies from another task, given the right to trace it. Returns the size. */
size_t psample_read_memory(uint32_t tid, uint64_t address, void *bytes,
			   size_t size);

/*
 * Opens a regular file to read, and never a FIFO or a device. Returns the
 * descriptor or a negative errno; @status may be NULL.
 */
int psample_open_file(const char *path, struct stat *status);

/* psample_read_text() of the regular file at @path. */
int psample_read_file(const char *path, char *text, size_t size);

/*
 * Reads up to @size - 1 bytes from @fd, adds a NUL, and closes it. Returns how
 * many, or -errno, which @fd may be too.
 */
int psample_read_text(int fd, char *text, size_t size);

/* The decimal number that a file starts with, or @otherwise. */
long psample_read_number(const char *path, long otherwise);

/* Streams a file of any size, a line at a time. */
struct psample_lines {
	int fd, skipping;
	unsigned start, end;
	char text[4352]; /* a line of /proc/PID/maps, with the longest path */
};

/* Takes over @fd, which may be a negative errno; returns 0 or that. */
int psample_lines_open(struct psample_lines *lines, int fd);

/* The next line without its newline, cut if it is too long; NULL at the end. */
char *psample_next_line(struct psample_lines *lines);
void psample_lines_close(struct psample_lines *lines);

#endif
