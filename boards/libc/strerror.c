/* Words for the errors that files and programs give; the rest go by number. */
#include <string.h>

#include "lib/base/format.h"

static const struct {
	int error;
	const char *text;
} errors[] = {
	{ EPERM, "Operation not permitted" },
	{ ENOENT, "No such file or directory" },
	{ ESRCH, "No such process" },
	{ EIO, "Input/output error" },
	{ ENXIO, "No such device or address" },
	{ ENOEXEC, "Exec format error" },
	{ EBADF, "Bad file descriptor" },
	{ EAGAIN, "Resource temporarily unavailable" },
	{ ENOMEM, "Out of memory" },
	{ EACCES, "Permission denied" },
	{ EBUSY, "Resource busy" },
	{ EEXIST, "File exists" },
	{ ENODEV, "No such device" },
	{ ENOTDIR, "Not a directory" },
	{ EISDIR, "Is a directory" },
	{ EINVAL, "Invalid argument" },
	{ EMFILE, "Too many open files" },
	{ ETXTBSY, "Text file busy" },
	{ EFBIG, "File too large" },
	{ ENOSPC, "No space left on device" },
	{ EROFS, "Read-only file system" },
	{ EPIPE, "Broken pipe" },
	{ ENAMETOOLONG, "File name too long" },
	{ ENOSYS, "Function not implemented" },
	{ ELOOP, "Too many symbolic links" },
	{ EOPNOTSUPP, "Not supported" },
};

char *strerror(int error)
{
	static char number[20];

	for (size_t i = 0; i < PSAMPLE_COUNT(errors); i++)
		if (errors[i].error == error)
			return (char *)errors[i].text;
	psample_format(number, sizeof(number), "error %d", error);
	return number;
}
