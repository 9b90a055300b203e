/* Tracepoints are known by numbers that only tracefs tells. */
#include <sys/mount.h>
#include <unistd.h>

#include "lib/base/format.h"
#include "record.h"

/* Its descriptor outlives the mount, so not even kill -9 leaves one behind. */
const char *reach_tracepoints(void)
{
	static const char place[] = "/sys/kernel/tracing";
	static char path[32];
	int fd;

	if (*psample_tracepoints() ||
	    mount("tracefs", place, "tracefs", 0, NULL))
		return NULL;
	fd = open(place, O_RDONLY | O_CLOEXEC);
	umount2(place, MNT_DETACH);
	psample_format(path, sizeof(path), "/proc/self/fd/%d/events", fd);
	return path;
}
