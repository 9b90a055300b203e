/* Reading another task's memory. */
#include "format.h"
#include "system.h"

size_t psample_read_memory(uint32_t tid, uint64_t address, void *bytes,
			   size_t size)
{
	ssize_t got;
	char path[32];
	int fd;

	psample_format(path, sizeof(path), "/proc/%u/mem", tid);
	fd = open(path, O_RDONLY | PSAMPLE_CLOEXEC);
	if (fd < 0)
		return 0;
		/* Our user's off_t may be too narrow for an address. */
#if defined(SYS__llseek) && !defined(__LP64__)
	psample_syscall(SYS__llseek, (long)fd, (long)(address >> 32),
			(long)address, &address, (long)SEEK_SET);
#else
	lseek(fd, (off_t)address, SEEK_SET);
#endif
	got = read(fd, bytes, size);
	close(fd);
	return got < 0 ? 0 : (size_t)got;
}
