/* The names that a JIT compiler lists in /tmp, where anybody can write. */
#include "../base/format.h"
#include "../base/system.h"
#include "lists.h"
#include "lookup.h"
#include "module.h"

enum {
	PSAMPLE_AT_FDCWD = -100,
	PSAMPLE_MAX_JIT_MAP = 256 << 20
};

uint32_t psample_owner_of(uint32_t pid)
{
	struct stat status;
	char path[24];

	psample_format(path, sizeof(path), "/proc/%u", pid);
	return stat(path, &status) ? geteuid() : status.st_uid;
}

/* The number that @pid goes by in its own container. */
static uint32_t psample_inner_pid(uint32_t pid, struct psample_lines *lines)
{
	const char *line;
	char path[32];

	psample_format(path, sizeof(path), "/proc/%u/status", pid);
	psample_lines_open(lines, psample_open_file(path, NULL));
	while ((line = psample_next_line(lines))) {
		if (strncmp(line, "NSpid:\t", 7))
			continue;
		line = strrchr(line, '\t');
		pid = (uint32_t)psample_parse(&line, 10);
	}
	psample_lines_close(lines);
	return pid;
}

/* Whether @fd was reached through no symbolic link in @path's last part. */
static int psample_opened_directly(int fd, const char *path)
{
	const char *name = strrchr(path, '/');
	long length = (long)strlen(name), size;
	char link[32], real[1024];

	psample_format(link, sizeof(link), "/proc/self/fd/%u", (unsigned)fd);
	size = psample_syscall(SYS_readlinkat, (long)PSAMPLE_AT_FDCWD, link,
			       real, sizeof(real));
	return size >= length &&
	       !memcmp(real + size - length, name, (size_t)length);
}

static int psample_jit_open(const char *path, uint32_t uid)
{
	struct stat status;
	int fd = psample_open_file(path, &status);

	if (fd < 0)
		return fd == -ENOEXEC ? -EPERM : fd;
	if ((!status.st_uid || status.st_uid == uid) && status.st_nlink == 1 &&
	    status.st_size <= PSAMPLE_MAX_JIT_MAP &&
	    psample_opened_directly(fd, path))
		return fd;
	close(fd);
	return -EPERM;
}

static uint64_t psample_jit_number(const char **text)
{
	uint64_t number = psample_parse(text, 16);

	if (number || **text != 'x')
		return number;
	++*text;
	return psample_parse(text, 16);
}

struct psample_jit_map {
	uint64_t overlaps_left;
	struct psample_lines lines;
};

/*
 * Reads some lines of "START SIZE NAME", and returns whether more follow.
 * Memory is reused, so later lines hold.
 */
static int psample_jit_scan(struct psample_jit_map *map,
			    const struct psample_lookup *lookup)
{
	unsigned left = PSAMPLE_SYMBOLS_PER_STEP;
	const char *line = NULL;

	while (left-- && (line = psample_next_line(&map->lines))) {
		uint64_t start = psample_jit_number(&line);
		uint64_t size = psample_jit_number(&line);
		uint32_t i = psample_lookup_index(lookup, start);

		if (line[0] != ' ' || !line[1])
			continue;
		for (; i < lookup->count && lookup->addresses[i] - start < size;
		     i++) {
			if (!map->overlaps_left--)
				return 0;
			lookup->found(lookup->context, i, start, size,
				      line + 1);
		}
	}
	return line != NULL;
}

int psample_jit_step(uint32_t pid, uint32_t uid,
		     const struct psample_lookup *lookup, void **state)
{
	struct psample_jit_map *map = (struct psample_jit_map *)*state;
	char path[64];
	int fd;

	if (!map) {
		*state = psample_alloc(lookup->memory, sizeof(*map));
		map = (struct psample_jit_map *)*state;
		if (!map)
			return -ENOMEM;
		map->overlaps_left =
			(uint64_t)lookup->count * PSAMPLE_MAX_OVERLAP;
		psample_format(path, sizeof(path),
			       "/proc/%u/root/tmp/perf-%u.map", pid,
			       psample_inner_pid(pid, &map->lines));
		fd = psample_jit_open(path, uid);
		if (fd < 0 && fd != -EPERM) {
			/* The process may be gone, and its /tmp with it. */
			psample_format(path, sizeof(path), "/tmp/perf-%u.map",
				       pid);
			fd = psample_jit_open(path, uid);
		}
		psample_lines_open(&map->lines, fd);
	}
	if (psample_jit_scan(map, lookup))
		return 1;
	fd = map->lines.fd;
	psample_lines_close(&map->lines);
	psample_free(lookup->memory, map);
	return PSAMPLE_MIN(fd, 0);
}
