#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "cli/measure/run.h"
#include "lib/base/format.h"
#include "sink.h"

enum {
	TMPFS_MAGIC = 0x01021994,
	SURE_WRITE =
		256,	 /* what anything that polls as writable has room for */
	HISTORY = 20480, /* more than a terminal queues */
	UART_FIFO = 256
};

/* Ctrl-C makes a terminal discard its queue, so that is printed again. */
static struct {
	size_t end, size; /* of the latest bytes written, in the ring below */
	size_t again;	  /* how many of those are still to be repeated */
	int queued;	  /* after the last write; a pseudo-terminal says 0 */
	int nr_ctrl_cs;
	char text[HISTORY];
} history;

/* O_NONBLOCK on standard output itself would change it for the shell too. */
static void reopen_without_blocking(struct sink *sink)
{
	char path[32];
	int fd;

	psample_format(path, sizeof(path), "/proc/self/fd/%d", sink->file.fd);
	fd = open(path, O_WRONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	sink->may_wait = fd < 0;
	if (fd >= 0) {
		close(sink->file.fd);
		sink->file.fd = fd;
	}
}

void open_sink(struct sink *sink, const char *path, bool console)
{
	struct stat status;

	*sink = (struct sink){ .file.path = "standard output" };
	if (strcmp(path, "-"))
		prepare_output(&sink->file, path);
	else
		sink->file.fd = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 3);
	sink->terminal = isatty(sink->file.fd);
	if (!console && sink->terminal)
		die(STATUS_USAGE,
		    "a capture is binary, and %s is a terminal; use --console",
		    sink->file.path);
	sink->regular = !fstat(sink->file.fd, &status) &&
			S_ISREG(status.st_mode);
	if (!sink->regular)
		reopen_without_blocking(sink);
}

static long write_some(struct sink *sink, const void *data, size_t size)
{
	struct pollfd ready = { sink->file.fd, POLLOUT, 0 };
	ssize_t taken = 0;

	if (sink->may_wait)
		size = poll(&ready, 1, 0) > 0 ?
			       PSAMPLE_MIN(size, (size_t)SURE_WRITE) :
			       0;
	if (size)
		taken = write(sink->file.fd, data, size);
	if (taken < 0 && errno != EAGAIN) {
		sink->error = errno;
		return -errno;
	}
	sink->blocked = taken <= 0;
	return sink->blocked ? 0 : taken;
}

/* Is positive once nothing is left to repeat, or else as write_some(). */
static long repeat_discarded(struct sink *sink)
{
	int nr_ctrl_cs = count_ctrl_cs();
	long taken = 1;

	if (nr_ctrl_cs > history.nr_ctrl_cs) {
		history.again += history.queued ?
					 (unsigned)history.queued + UART_FIFO :
					 HISTORY;
		history.again = PSAMPLE_MIN(history.again, history.size);
	}
	history.nr_ctrl_cs = nr_ctrl_cs;
	while (history.again && taken > 0) {
		size_t at = (history.end + HISTORY - history.again) % HISTORY;

		taken = write_some(sink, history.text + at,
				   PSAMPLE_MIN(history.again, HISTORY - at));
		history.again -= (size_t)PSAMPLE_MAX(taken, 0);
	}
	return taken;
}

static void remember(const char *text, size_t size)
{
	history.size = PSAMPLE_MIN(history.size + size, HISTORY);
	while (size--) {
		history.text[history.end] = *text++;
		if (++history.end == HISTORY)
			history.end = 0;
	}
}

long write_sink(void *context, const void *data, size_t size)
{
	struct sink *sink = context;
	long taken = sink->terminal ? repeat_discarded(sink) : 1;

	if (taken > 0)
		taken = write_some(sink, data, size);
	if (taken <= 0)
		return taken;
	if (sink->terminal) {
		remember(data, (size_t)taken);
		ioctl(sink->file.fd, TIOCOUTQ, &history.queued);
	}
	sink->bytes += (uint64_t)taken;
	return taken;
}

/* Flash can take seconds over a sync, so another process does the waiting. */
static void start_syncer(struct sink *sink)
{
	struct statfs system;
	char requests[64];
	int ends[2];

	sink->syncer = -1;
	if (fstatfs(sink->file.fd, &system) || system.f_type == TMPFS_MAGIC ||
	    pipe2(ends, O_CLOEXEC))
		return;
	sink->syncer = fork();
	if (!sink->syncer) {
		close(ends[1]);
		while (read(ends[0], requests, sizeof(requests)) > 0)
			fdatasync(sink->file.fd);
		_exit(0);
	}
	close(ends[0]);
	sink->sync_fd = ends[1];
	fcntl(sink->sync_fd, F_SETFL, O_NONBLOCK);
}

void sync_sink(struct sink *sink)
{
	if (!sink->regular || sink->bytes == sink->synced_bytes)
		return;
	if (!sink->syncer)
		start_syncer(sink);
	if (sink->syncer > 0 && write(sink->sync_fd, "", 1) > 0)
		sink->synced_bytes = sink->bytes;
}

pid_t close_sink(struct sink *sink)
{
	if (sink->syncer > 0) {
		sync_sink(sink);
		close(sink->sync_fd);
	}
	if (close(sink->file.fd) && !sink->error)
		sink->error = errno;
	return PSAMPLE_MAX(sink->syncer, 0);
}
