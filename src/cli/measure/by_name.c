/* -p NAME: the processes of that name. */
#include "lib/base/format.h"
#include "lib/kernel/proc.h"
#include "run.h"

enum {
	COMM_LENGTH = 15, /* where the kernel cuts a command's name */
	CMDLINE_ROOM = 256
};

/* The last part of the process's first argument, kept in @text. */
static const char *program_name(uint32_t pid, char text[CMDLINE_ROOM])
{
	psample_read_text(psample_open_task_file(pid, 0, "cmdline"), text,
			  CMDLINE_ROOM);
	return base_name(text);
}

static bool has_name(uint32_t pid, const char *comm, const char *name)
{
	char text[CMDLINE_ROOM];
	const char *program = program_name(pid, text);

	if (!strcmp(program, name) || !strcmp(comm, name))
		return true;
	/* A name that was cut decides only if the arguments do not go on. */
	return strlen(comm) == COMM_LENGTH &&
	       !strncmp(comm, name, COMM_LENGTH) &&
	       strncmp(comm, program, COMM_LENGTH);
}

/* One holds the other, or they differ in case or by two letters at most. */
static bool is_near(const char *a, const char *b)
{
	size_t a_end = strlen(a), b_end = strlen(b), same = 0;

	if (strstr(a, b) || (a_end > 2 && strstr(b, a)))
		return true;
	while (a[same] && b[same] && (a[same] | 32) == (b[same] | 32))
		same++;
	while (a_end > same && b_end > same &&
	       (a[a_end - 1] | 32) == (b[b_end - 1] | 32))
		a_end--, b_end--;
	return PSAMPLE_MAX(a_end, b_end) - same <= (strlen(b) > 3 ? 2u : 1u);
}

static void add_processes_named(struct run *run, const char *name)
{
	char near[200] = "", entry[24];
	struct psample_task_stat stat;
	struct psample_folder folder;
	bool found = false;
	size_t length = 0;

	if (psample_folder_open(&folder, 0))
		die(STATUS_FAILURE,
		    "-p %s needs /proc; mount it, or give a pid", name);
	for (uint32_t pid; (pid = psample_folder_next(&folder));) {
		if (pid == (uint32_t)getpid() ||
		    !psample_read_stat(pid, 0, &stat))
			continue;
		if (has_name(pid, stat.comm, name) && is_alive(pid, true)) {
			add_id(&run->config.pids, (int)pid);
			found = true;
			continue;
		}
		psample_format(entry, sizeof(entry), " '%s'", stat.comm);
		if (stat.state != 'Z' && is_near(stat.comm, name) &&
		    !strstr(near, entry) &&
		    length + sizeof(entry) < sizeof(near))
			length += psample_format(near + length, sizeof(entry),
						 "%s", entry);
	}
	if (!found)
		die(STATUS_FAILURE, "no running process is called '%s'; %s%s",
		    name, *near ? "near it are" : "ps lists them", near);
}

void find_named_processes(struct run *run)
{
	for (char *name = run->names, *end; name; name = end) {
		end = strchr(name, ',');
		if (end)
			*end++ = '\0';
		add_processes_named(run, name);
	}
	free(run->names);
	run->names = NULL;
}
