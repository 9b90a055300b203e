/* Choosing the build of psample that suits the board. */
#include "install.h"

#include <fnmatch.h>
#include <limits.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "lib/api.h"

/* "uname -m" tells neither a MIPS's byte order nor if an ARM has an FPU. */
#define IS_BIG_ENDIAN                                                          \
	"read -r x <\"${SHELL:-/bin/sh}\";case $x in ?ELF?$(printf '\\2')*);;*)exit 1;;esac"
#define HAS_FPU                                                                \
	"while read x;do case $x in Features*vfpv3*|Features*asimd*)exit;;esac;done </proc/cpuinfo;exit 1"

static const struct {
	const char *need, *test;
} tests[] = {
	{ "fpu", HAS_FPU },
	{ "big-endian", IS_BIG_ENDIAN },
	{ "little-endian", "! (" IS_BIG_ENDIAN ")" },
};

/* The Makefile makes the rows from the files in boards/. */
static const struct board {
	const char *name, *uname, *needs;
} boards[] = {
#ifdef BOARD_TABLE
	BOARD_TABLE
#endif
	{ NULL, NULL, NULL }
};

static bool suits(struct agent *agent, const struct board *board,
		  const char *machine)
{
	if (!board->uname || fnmatch(board->uname, machine, 0))
		return false;
	for (size_t i = 0; board->needs && i < PSAMPLE_COUNT(tests); i++)
		if (!strcmp(tests[i].need, board->needs))
			return !agent_ask(agent, tests[i].test);
	return !board->needs;
}

/* Looks beside this program as it is built, and as it is installed. */
static char *find_build(const char *self, const char *board, bool full)
{
	static const char *const folders[] = { "build", "../lib/psample" };
	static const char *const names[] = { "psample-mini", "psample" };

	for (size_t n = full; n < PSAMPLE_COUNT(names); n++)
		for (size_t f = 0; f < PSAMPLE_COUNT(folders); f++) {
			char *path = new_text("%.*s%s/%s/%s",
					      (int)(basename(self) - self),
					      self, folders[f], board,
					      names[n]);

			if (!access(path, R_OK))
				return path;
			free(path);
		}
	return NULL;
}

/* The best build that is here, or NULL; *@wanted names the best of all. */
static char *find_suitable(struct agent *agent, const char *self,
			   const char *machine, bool full, const char **wanted)
{
	/* A build that needs more of the processor makes better use of it. */
	for (int plain = 0; plain < 2; plain++)
		for (const struct board *board = boards; board->name; board++) {
			char *path;

			if (plain != !board->needs ||
			    !suits(agent, board, machine))
				continue;
			path = find_build(self, board->name, full);
			if (path)
				return path;
			*wanted = *wanted ? *wanted : board->name;
		}
	return NULL;
}

static bool find_self(char self[PATH_MAX])
{
	memset(self, 0, PATH_MAX);
	return readlink("/proc/self/exe", self, PATH_MAX - 1) >= 0;
}

static bool has_full_build(struct agent *agent)
{
	char self[PATH_MAX], machine[sizeof(agent->result)], *path;
	const char *wanted = NULL;
	bool found;

	if (!find_self(self) || agent_ask(agent, "uname -m"))
		return false;
	memcpy(machine, agent->result, sizeof(machine));
	path = find_suitable(agent, self, machine, true, &wanted);
	found = path != NULL;
	free(path);
	return found;
}

static char *choose_build(struct agent *agent, const char *machine, bool full)
{
	const char *wanted = NULL, *mini = full ? "" : " MINI=1";
	char self[PATH_MAX], *path;
	struct utsname here;

	if (!find_self(self))
		die(STATUS_FAILURE,
		    "cannot find psample's builds without /proc; use 'install PATH'");
	path = find_suitable(agent, self, machine, full, &wanted);
	if (path)
		return path;
	if (!wanted)
		die(STATUS_FAILURE,
		    "psample has no ready build for '%s'; make one with the board's toolchain (make CC=...) and use 'install PATH'",
		    machine);
	if (uname(&here) || strcmp(here.machine, machine) != 0)
		die(STATUS_FAILURE,
		    "the board needs psample's %s build, which is not here; run 'make BOARD=%s%s', or use 'install PATH'",
		    wanted, wanted, mini);
	say("sending this host build; 'make BOARD=%s%s' makes one that is static and much smaller",
	    wanted, mini);
	return new_text("%s", self);
}

static bool runs(struct agent *agent)
{
	return !agent_ask(agent, "\"$file\" --version 2>/dev/null") &&
	       !strcmp(agent->result, "psample " PSAMPLE_VERSION);
}

void install_psample(struct agent *agent, bool full)
{
	char machine[sizeof(agent->result)], *path;
	struct file file;

	if (agent_ask(agent, "uname -m"))
		die(STATUS_FAILURE,
		    "the board has no uname to tell its architecture; use 'install PATH'");
	memcpy(machine, agent->result, sizeof(machine));
	path = choose_build(agent, machine, full);
	read_whole_file(&file, path);
	upload(agent, &file);
	if (!runs(agent))
		die(STATUS_FAILURE,
		    "%s does not run on this %s board as psample " PSAMPLE_VERSION
		    "; build it again, or use 'install PATH' with another build",
		    path, machine);
	free(file.bytes);
	free(path);
}

/* A mini build may have any name, but it has no other command. */
static bool is_full(struct agent *agent)
{
	return !agent_ask(agent, "\"$file\" help report >/dev/null");
}

static bool find_psample(struct agent *agent, bool full)
{
	/* In a shared folder, another user's file is not to be run. */
	static const char *const places[] = {
		"file=$dir/psample;[ -O \"$file\" ]||r=no",
		"file=$dir/psample-mini;[ -O \"$file\" ]||r=no",
		/* A release's file, under the name that it came with. */
		("set +f;set -- \"$dir\"/psample-" PSAMPLE_VERSION
		 "-*;set -f;file=$1;[ -O \"$file\" ]||r=no"),
		"file=psample",
		"file=psample-mini",
	};

	for (size_t i = 0; i < PSAMPLE_COUNT(places); i++) {
		agent_run(agent, places[i]);
		if (!*agent->result && runs(agent) && (!full || is_full(agent)))
			return true;
	}
	return false;
}

void provide_psample(struct agent *agent, enum build_need need)
{
	bool full = need != MINI_WILL_DO;

	if (find_psample(agent, full))
		return;
	if (need == FULL_IS_BETTER && !has_full_build(agent)) {
		full = false;
		if (find_psample(agent, false))
			return;
	}
	install_psample(agent, full);
}
