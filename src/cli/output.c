/* Output files: private, never through a planted link, and losing nothing. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli.h"
#include "lib/base/format.h"

static _Noreturn void refuse(const char *path, const char *why)
{
	die(STATUS_FAILURE,
	    "cannot write to %s: %s; choose another place with -o", path, why);
}

/* Devices and pipes are written in place, also by the system's own links. */
static bool is_in_place(const char *path)
{
	bool systems = !strncmp(path, "/dev/", 5) ||
		       !strncmp(path, "/proc/", 6);
	struct stat status;

	if (lstat(path, &status))
		return false;
	if (status.st_uid != geteuid() &&
	    (S_ISREG(status.st_mode) || S_ISLNK(status.st_mode) ?
		     geteuid() && !systems :
		     status.st_uid && !S_ISCHR(status.st_mode)))
		refuse(path, "it is another user's");
	if (S_ISLNK(status.st_mode))
		return systems && strncmp(path, "/dev/shm/", 9);
	return !S_ISREG(status.st_mode);
}

void open_draft(struct new_file *file)
{
	psample_format(file->draft, sizeof(file->draft), "%s.%d~", file->path,
		       getpid());
	unlink(file->draft);
	file->fd = open(file->draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
			0600);
}

void prepare_output(struct new_file *file, const char *path)
{
	file->path = path;
	file->draft[0] = '\0';
	if (!*path || strlen(path) + 16 > sizeof(file->draft))
		refuse(path, "that is no file name");
	if (is_in_place(path)) {
		sigset_t none = { 0 }, blocked;

		/* A FIFO waits for its reader, and Ctrl-C must end that. */
		sigprocmask(SIG_SETMASK, &none, &blocked);
		file->fd =
			open(path, O_WRONLY | O_APPEND | O_NOCTTY | O_CLOEXEC);
		sigprocmask(SIG_SETMASK, &blocked, NULL);
	} else {
		open_draft(file);
	}
	if (file->fd < 0)
		refuse(path,
		       errno == EINTR ? "nobody reads it" : strerror(errno));
}

void abandon_output(struct new_file *file)
{
	if (file->draft[0])
		unlink(file->draft);
	close(file->fd);
}

void commit_output(struct new_file *file, bool keep_old)
{
	char old[sizeof(file->draft)];

	if (!file->draft[0])
		return;
	psample_format(old, sizeof(old), "%s.old", file->path);
	if ((keep_old && rename(file->path, old) && errno != ENOENT) ||
	    rename(file->draft, file->path)) {
		say("cannot replace %s (%s), so this goes to %s", file->path,
		    strerror(errno), file->draft);
		file->path = file->draft;
	}
}

int create_output(const char *path, bool keep_old)
{
	struct new_file file;

	prepare_output(&file, path);
	commit_output(&file, keep_old);
	return file.fd;
}

const char *base_name(const char *path)
{
	const char *slash = strrchr(path, '/');

	return slash && slash[1] ? slash + 1 : path;
}
