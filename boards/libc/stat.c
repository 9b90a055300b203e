/* musl's tries statx() and three older calls in turn. */
#define stat kernel_stat
#include <asm/stat.h>
#undef stat

#ifdef __LP64__
#define KERNEL_STAT kernel_stat
#define SYS_FSTATAT SYS_newfstatat
#define SYS_FSTAT SYS_fstat
#else
#define KERNEL_STAT stat64
#define SYS_FSTATAT SYS_fstatat64
#define SYS_FSTAT SYS_fstat64
#endif

/* These come before libc's headers, whose macros take over the names. */
typedef struct KERNEL_STAT kernel_status;

/* As unsigned numbers, 32 bits of seconds last until 2106. */
static void get_times(const kernel_status *status, unsigned long time[4])
{
	time[0] = (unsigned long)status->st_mtime;
	time[1] = status->st_mtime_nsec;
	time[2] = (unsigned long)status->st_ctime;
	time[3] = status->st_ctime_nsec;
}

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

int fstatat(int fd, const char *restrict path, struct stat *restrict status,
	    int flags)
{
	unsigned long time[4];
	kernel_status got;

	/* For fstat(): the kernel would look even an empty path up. */
	if (flags == AT_EMPTY_PATH ?
		    syscall(SYS_FSTAT, fd, &got) :
		    syscall(SYS_FSTATAT, fd, path, &got, flags))
		return -1;
	get_times(&got, time);
	*status = (struct stat){ .st_dev = got.st_dev,
				 .st_ino = got.st_ino,
				 .st_mode = got.st_mode,
				 .st_nlink = got.st_nlink,
				 .st_uid = got.st_uid,
				 .st_gid = got.st_gid,
				 .st_rdev = got.st_rdev,
				 .st_size = got.st_size,
				 .st_mtim = { .tv_sec = (time_t)time[0],
					      .tv_nsec = (long)time[1] },
				 .st_ctim = { .tv_sec = (time_t)time[2],
					      .tv_nsec = (long)time[3] } };
	return 0;
}

int fstat(int fd, struct stat *status)
{
	return fstatat(fd, "", status, AT_EMPTY_PATH);
}
