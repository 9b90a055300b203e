/* main(), and the table of commands from which the help comes too. */
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "cli/cli.h"
#include "lib/api.h"
#include "lib/base/format.h"

/* A command that this build lacks is NULL, so that none of it is linked. */
#if defined(BUILD_HOST)
#define HOST(thing) (thing)
#define BOARD(thing) (thing)
#elif defined(BUILD_BOARD)
#define HOST(thing) NULL
#define BOARD(thing) (thing)
#else
#define HOST(thing) NULL
#define BOARD(thing) NULL
#endif

static const struct entry {
	const char *name;
	const struct command *command;
	bool host_only;
	const char *summary;
} entries[] = {
	{ "record", &record_command, false,
	  "sample a program and write a capture" },
	{ "report", BOARD(&report_command), false,
	  BOARD("show or convert captures") },
	{ "annotate", HOST(&annotate_command), true,
	  HOST("show a function's hot lines and instructions") },
	{ "top", BOARD(&top_command), false,
	  BOARD("show who is busy, and with what, live") },
	{ "stat", BOARD(&stat_command), false, BOARD("count events") },
	{ "diff", HOST(&diff_command), true, HOST("compare two captures") },
	{ "serial", HOST(&serial_command), true,
	  HOST("profile a board through its console") },
	{ "doctor", BOARD(&doctor_command), false,
	  BOARD("check what works here, and how to fix the rest") },
	{ "list", BOARD(&list_command), false, BOARD("list the events") },
};

static const struct entry *const entries_end = entries + PSAMPLE_COUNT(entries);

static void print_flags(const struct flag *flag)
{
	for (; flag && flag->id; flag++) {
		char letter[5] = "    ", spelling[48];

		if (!flag->help)
			continue;
		if (flag->id < FLAG_LONG)
			psample_format(letter, sizeof(letter),
				       flag->name ? "-%c, " : "-%c", flag->id);
		psample_format(spelling, sizeof(spelling), "%s%s%s %s", letter,
			       flag->name ? "--" : "",
			       flag->name ? flag->name : "",
			       flag->value ? flag->value : "");
		write_text(STDOUT_FILENO, "  %-26s %s\n", spelling, flag->help);
	}
}

void print_help(const struct command *command)
{
	for (const struct entry *entry = entries; entry < entries_end; entry++)
		if (entry->command == command)
			write_text(STDOUT_FILENO,
				   "psample %s: %s\n\nusage: psample %s %s\n\n",
				   entry->name, entry->summary, entry->name,
				   command->usage);
	print_flags(command->shared[0]);
	print_flags(command->shared[1]);
	print_flags(command->flags);
}

static void print_commands(int fd)
{
	write_text(fd, "psample: a sampling profiler for small Linux boards\n\n"
		       "usage: psample COMMAND [ARGUMENTS]\n\n");
	for (const struct entry *entry = entries; entry < entries_end; entry++)
		if (entry->command)
			write_text(fd, "  %-9s %s\n", entry->name,
				   entry->summary);
	write_text(fd, "\n'psample help COMMAND' lists a command's flags.\n");
}

static const struct command *find_command(const char *name)
{
	for (const struct entry *entry = entries; entry < entries_end;
	     entry++) {
		if (strcmp(entry->name, name))
			continue;
		if (entry->command)
			return entry->command;
		die(STATUS_USAGE, "this build has no '%s'; %s", name,
		    entry->host_only ?
			    "the host build has it (plain make, or HOST=1)" :
			    "the board build (make BOARD=NAME) and the host build have it");
	}
	die(STATUS_USAGE, "there is no command '%s'; 'psample help' lists them",
	    name);
}

/* A boot with no console has them closed, and our files would take them. */
static void reserve_standard_descriptors(void)
{
	int fd;

	do
		fd = open("/", O_RDONLY | O_CLOEXEC);
	while (fd >= 0 && fd <= STDERR_FILENO);
	close(fd);
}

int main(int argc, char **argv)
{
	const char *name = argv[argc > 0];
	int status = 0;

	reserve_standard_descriptors();
	if (!name) {
		print_commands(STDERR_FILENO);
		return STATUS_USAGE;
	}
	if (!strcmp(name, "--version") || !strcmp(name, "version") ||
	    !strcmp(name, "-v"))
		write_text(STDOUT_FILENO, "psample %s\n", PSAMPLE_VERSION);
	else if (strcmp(name, "help") && strcmp(name, "--help") &&
		 strcmp(name, "-h"))
		status = find_command(name)->run(argv + 2);
	else if (argv[2] && strcmp(argv[2], "help"))
		print_help(find_command(argv[2]));
	else
		print_commands(STDOUT_FILENO);
#ifdef BUILD_HOST /* the others link no stdio */
	if ((fflush(stdout) || ferror(stdout)) && !status)
		die_of_standard_output(errno);
#endif
	return status;
}
