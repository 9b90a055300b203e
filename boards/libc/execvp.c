/* Searches PATH as musl's does, with the formatter that psample has anyway. */
#include <limits.h>
#include <unistd.h>

#include "lib/base/format.h"

/* Weak, since the host build's posix_spawnp() brings musl's along. */
__attribute__((weak)) int execvp(const char *name, char *const arguments[])
{
	const char *folders = getenv("PATH");
	char path[PATH_MAX + 1]; /* so one that is cut is too long to run */
	int error = ENOENT;

	if (!*name || strchr(name, '/'))
		folders = "";
	else if (!folders)
		folders = "/usr/local/bin:/bin:/usr/bin";
	do {
		size_t length = strcspn(folders, ":");

		psample_format(path, sizeof(path), "%.*s%s%s", (int)length,
			       folders, length ? "/" : "", name);
		execve(path, arguments, environ);
		if (errno == EACCES)
			error = EACCES;
		else if (errno != ENOENT && errno != ENOTDIR)
			return -1;
		folders += length;
	} while (*folders++);
	errno = error;
	return -1;
}
