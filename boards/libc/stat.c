/*
 * musl tries statx() and three older calls in turn, for times past 2038.
 * psample only asks whether a file's time has changed.
 */
#define stat kernel_stat
#include <asm/stat.h>
#undef stat

#ifdef __LP64__
#define KERNEL_STAT kernel_stat
#define SYS_FSTATAT SYS_newfstatat
#else
#define KERNEL_STAT stat64
#define SYS_FSTATAT SYS_fstatat64
#endif

/* These come before libc's headers, whose macros take over both names. */
typedef struct KERNEL_STAT kernel_status;

static long modified(const kernel_status *status)
{
	return (long)status->st_mtime;
}

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

int fstatat(int fd, const char *restrict path, struct stat *restrict status,
	    int flags)
{
	kernel_status got;

	if (syscall(SYS_FSTATAT, fd, path, &got, flags))
		return -1;
	*status = (struct stat){ .st_dev = got.st_dev,
				 .st_ino = got.st_ino,
				 .st_mode = got.st_mode,
				 .st_nlink = got.st_nlink,
				 .st_uid = got.st_uid,
				 .st_gid = got.st_gid,
				 .st_rdev = got.st_rdev,
				 .st_size = got.st_size,
				 .st_mtime = modified(&got) };
	return 0;
}

int fstat(int fd, struct stat *status)
{
	return fstatat(fd, "", status, AT_EMPTY_PATH);
}
