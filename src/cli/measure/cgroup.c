/* -G: every CPU is watched, but only while a task of the cgroup has it. */
#include "cli/advice.h"
#include "lib/base/format.h"
#include "run.h"

/* In the format, the first %s is where the cgroups are mounted. */
static int open_below(const char *format, const char *root, const char *name)
{
	char path[512];

	psample_format(path, sizeof(path), format, root, name);
	return open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

/* Where version 1 has perf_event, version 2 has not. Returns 0 if neither. */
static size_t find_root(char *root, size_t size)
{
	struct psample_lines lines;
	size_t length = 0;

	psample_lines_open(&lines,
			   psample_open_file("/proc/self/mounts", NULL));
	for (const char *line; (line = psample_next_line(&lines));) {
		const char *place = strchr(line, ' '),
			   *type = place ? strchr(++place, ' ') : NULL;

		if (type && (strncmp(type, " cgroup ", 8) ?
				     !length && !strncmp(type, " cgroup2 ", 9) :
				     strstr(type, "perf_event") != NULL))
			length = psample_format(root, size, "%.*s",
						(int)(type - place), place);
	}
	psample_lines_close(&lines);
	return length;
}

static int open_cgroup(const char *name)
{
	char root[256];
	size_t length = find_root(root, sizeof(root));
	int fd;

	if (!length)
		die(STATUS_FAILURE,
		    "-G needs cgroup2 mounted, or cgroup with -o perf_event");
	fd = open_below("%s/%s", root,
			strncmp(name, root, length) ? name : name + length);
	if (fd < 0)
		fd = open_below("%s/system.slice/%s", root, name);
	if (fd < 0)
		die(STATUS_FAILURE,
		    "there is no cgroup '%s' in %s; /proc/PID/cgroup names a process's",
		    name, root);
	return fd;
}

/* Its processes become the targets that are looked up in /proc at the start. */
void watch_cgroup(struct psample_parts *parts, const char *name)
{
	struct psample_setup *setup = &parts->pipeline.setup;
	const struct psample_perf_event_attr clock = {
		.type = PSAMPLE_PERF_TYPE_SOFTWARE, .disabled = 1
	};
	struct psample_lines lines;
	char path[48];
	static int fd;
	int probe;

	parts->perf.cgroup = fd = fd ? fd : open_cgroup(name);
	setup->scope = PSAMPLE_PROCESSES;
	psample_format(path, sizeof(path), "/proc/self/fd/%d/cgroup.procs", fd);
	psample_lines_open(&lines, psample_open_file(path, NULL));
	for (const char *line; (line = psample_next_line(&lines));) {
		uint32_t pid = (uint32_t)psample_parse(&line, 10);

		if (pid)
			psample_array_append(&setup->memory, &setup->targets,
					     &pid, sizeof(pid), 1);
	}
	psample_lines_close(&lines);
	probe = psample_perf_event_open(&parts->perf, &clock, -1, 0);
	close(probe);
	if (probe >= 0)
		return;
	parts->perf.cgroup = setup->cpu_wide = 0;
	psample_say(&setup->log,
		    setup->targets.count ? PSAMPLE_DEGRADED : -ESRCH,
		    DIAG_CGROUP_REFUSED, "", setup->targets.count, 0);
}
