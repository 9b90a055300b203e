#include "proc.h"
#include "../base/format.h"

enum {
	PSAMPLE_DIRENT_LENGTH = 16,
	PSAMPLE_DIRENT_NAME = 19
};

int psample_folder_open(struct psample_folder *folder, uint32_t pid)
{
	char path[32];

	psample_format(path, sizeof(path), pid ? "/proc/%u/task" : "/proc",
		       pid);
	folder->at = folder->size = 0;
	folder->fd = open(path, O_RDONLY | PSAMPLE_CLOEXEC);
	return folder->fd < 0 ? -errno : 0;
}

uint32_t psample_folder_next(struct psample_folder *folder)
{
	while (folder->fd >= 0) {
		const char *entry = (const char *)folder->entries + folder->at;
		uint16_t length;
		long size;

		if (folder->at < folder->size) {
			memcpy(&length, entry + PSAMPLE_DIRENT_LENGTH, 2);
			folder->at += length;
			entry += PSAMPLE_DIRENT_NAME;
			if (*entry >= '1' && *entry <= '9')
				return (uint32_t)psample_parse(&entry, 10);
			continue;
		}
		size = psample_syscall(SYS_getdents64, (long)folder->fd,
				       folder->entries,
				       sizeof(folder->entries));
		folder->at = 0;
		folder->size = (unsigned)size;
		if (size <= 0) {
			close(folder->fd);
			folder->fd = -1;
		}
	}
	return 0;
}

int psample_parse_stat(const char *text, struct psample_task_stat *stat)
{
	const char *comm = strchr(text, '('), *at = strrchr(text, ')');

	memset(stat, 0, sizeof(*stat));
	if (!comm || !at || at < comm || !at[1] || !at[2])
		return 0;
	psample_format(stat->comm, sizeof(stat->comm), "%.*s",
		       (int)(at - comm - 1), comm + 1);
	stat->state = at[2];
#ifndef PSAMPLE_CORE
	return psample_parse_stat_numbers(at + 3, stat);
#else
	return 1;
#endif
}

int psample_open_task_file(uint32_t pid, uint32_t tid, const char *name)
{
	char path[64];
	int fd;

	if (tid)
		psample_format(path, sizeof(path), "/proc/%u/task/%u/%s", pid,
			       tid, name);
	else
		psample_format(path, sizeof(path), "/proc/%u/%s", pid, name);
	fd = open(path, O_RDONLY | PSAMPLE_CLOEXEC);
	return fd < 0 ? -errno : fd;
}

int psample_read_stat(uint32_t pid, uint32_t tid,
		      struct psample_task_stat *stat)
{
	char text[512];

	psample_read_text(psample_open_task_file(pid, tid, "stat"), text,
			  sizeof(text));
	return psample_parse_stat(text, stat);
}

/*
 * A kernel thread has no memory, so its "Threads" line comes with no "VmPeak"
 * before it. So does a zombie's, and that of a leader which has exited; their
 * state is Z. A read that ends before "Threads" decides nothing.
 */
struct psample_task_status psample_read_status(int fd)
{
	struct psample_task_status status = { 0, 0 };
	struct psample_lines lines;
	int in_user_space = 0;
	const char *line;

	psample_lines_open(&lines, fd);
	while ((line = psample_next_line(&lines)) &&
	       strncmp(line, "Threads:", 8)) {
		in_user_space |= !strncmp(line, "VmPeak:", 7) ||
				 !strncmp(line, "State:\tZ", 8);
		if (!strncmp(line, "Tgid:", 5)) {
			line += 5;
			status.pid = (uint32_t)psample_parse(&line, 10);
		}
	}
	psample_lines_close(&lines);
	status.kernel_thread = PSAMPLE_WITH_PROFILE && line && !in_user_space;
	return status;
}

uint32_t psample_process_of(uint32_t tid)
{
	uint32_t pid =
		psample_read_status(psample_open_task_file(tid, 0, "status"))
			.pid;

	return pid ? pid : tid;
}

/* A hexadecimal number, and then @end. */
static uint64_t psample_maps_field(const char **at, char end)
{
	uint64_t value = psample_parse(at, 16);

	*at = **at == end ? *at + 1 : "";
	return value;
}

int psample_parse_mmap(char *line, struct psample_mmap *mmap)
{
	const char *at = line;

	memset(mmap, 0, sizeof(*mmap));
	mmap->start = psample_maps_field(&at, '-');
	mmap->end = psample_maps_field(&at, ' ');
	if (!at[0] || !at[1] || at[2] != 'x' || !at[3])
		return 0;
	at += 4;
	mmap->offset = psample_maps_field(&at, ' ');
	psample_maps_field(&at, ':');
	mmap->minor = psample_maps_field(&at, ' ') & 255;
	if (!*at)
		return 0;
	mmap->inode = (uint32_t)psample_parse(&at, 10);
	while (*at == ' ')
		at++;
	for (mmap->path = line; *at; line++) {
		int newline = !strncmp(at, "\\012", 4);

		*line = newline ? '\n' : *at;
		at += newline ? 4 : 1;
	}
	*line = '\0';
	return 1;
}

int psample_next_cpu(const char *list, int after)
{
	uint64_t first = 0, last;
	int next = -1, in_range = 0;

	for (;; in_range = *list++ == '-') {
		if (*list < '0' || *list > '9')
			return PSAMPLE_BAD_CPU_LIST;
		last = psample_parse(&list, 10);
		if (!in_range)
			first = last;
		if (last < first || last >= PSAMPLE_MAX_CPUS)
			return PSAMPLE_BAD_CPU_LIST;
		if ((int)last > after && (next < 0 || (int)first < next))
			next = PSAMPLE_MAX((int)first, after + 1);
		if (!*list || *list == '\n')
			return next;
		if (*list != ',' && (*list != '-' || in_range))
			return PSAMPLE_BAD_CPU_LIST;
	}
}
