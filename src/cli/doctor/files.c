/* Which files a program would load, or a process has mapped. */
#include "modules.h"

#include <elf.h>
#include <limits.h>

#include "cli/cli.h"
#include "cli/read/numbers.h"
#include "lib/kernel/proc.h"

#define LIBRARY_PATH "/lib:/usr/lib:/usr/local/lib:/lib64:/usr/lib64"

enum {
	MAX_LIBRARIES = 1024,
	MAX_SCRIPT_DEPTH = 4
};

/* Lists @path, which can be read at @file. */
static struct module *add_module(struct profile *profile, const char *path,
				 const char *file)
{
	struct module key = { .path = profile_format(profile, "%s", path) };
	struct module *module = table_item(&profile->modules, &key);

	module->symbol_file = profile_format(profile, "%s", file);
	return module;
}

void reader_init(struct reader *reader, struct profile *profile)
{
	reader->profile = profile;
	if (psample_cache_init(&reader->cache, &profile->memory))
		die(STATUS_FAILURE, "out of memory");
}

int open_elf(struct reader *reader, struct psample_elf *elf, const char *path)
{
	int error = psample_file_open(&elf->file, &reader->cache, path);

	return error ? error : psample_elf_read(elf);
}

/* Looks along a list of @folders for a file that suits @user, if any. */
static const char *search(struct reader *reader, const char *folders,
			  const char *name, const struct psample_elf *user)
{
	while (folders && *folders) {
		int size = (int)strcspn(folders, ":"), own = 0, skip = 0;
		const char *origin = user ? user->file.path : "", *path;
		struct psample_elf elf;
		int error;

		if (!strncmp(folders, "$ORIGIN", 7) ||
		    !strncmp(folders, "${ORIGIN}", 9)) {
			skip = folders[1] == '{' ? 9 : 7;
			own = (int)(base_name(origin) - origin);
		}
		path = profile_format(reader->profile, "%.*s%.*s/%s", own,
				      origin, size - skip, folders + skip,
				      name);
		error = open_elf(reader, &elf, path);
		psample_file_close(&elf.file);
		if (size && (user ? !error && elf.machine == user->machine :
				    !access(path, X_OK)))
			return path;
		folders += size + (folders[size] == ':');
	}
	return NULL;
}

/* /proc resolves the links, which spares a board's build realpath(). */
static const char *add_file(struct profile *profile, const char *path)
{
	int fd = open(path, O_PATH | O_CLOEXEC);
	char real[PATH_MAX] = "";

	if (readlink(profile_format(profile, "/proc/self/fd/%d", fd), real,
		     sizeof(real) - 1) > 0)
		path = real;
	close(fd);
	return add_module(profile, path, path)->path;
}

static char *string_at(struct psample_elf *elf, uint64_t offset, char *text)
{
	struct psample_cursor cur = psample_elf_cursor(elf, offset, PATH_MAX);

	psample_get_string(&cur, text, PATH_MAX);
	return text;
}

/* As the loader would; its own folder stands in for its cache. */
static void add_libraries(struct reader *reader, struct psample_elf *elf,
			  const char *system)
{
	struct psample_cursor entries =
		psample_elf_cursor(elf, elf->dynamic.offset, elf->dynamic.size);
	uint64_t strings = psample_elf_dynamic_at(elf, DT_STRTAB).at;
	uint64_t old = psample_elf_dynamic(elf, DT_RPATH);
	uint64_t new = psample_elf_dynamic(elf, DT_RUNPATH);
	const char *asked = getenv("LD_LIBRARY_PATH"), *folders;
	char text[PATH_MAX];

	string_at(elf, strings + (new ? new : old), text);
	folders = profile_format(reader->profile, "%s:%s:%s:%s",
				 new ? "" : text, asked ? asked : "", text,
				 system);
	for (unsigned i = 0; i < MAX_LIBRARIES && psample_more(&entries); i++) {
		uint64_t tag = psample_get(&entries, elf->word);
		uint64_t name = psample_get(&entries, elf->word);
		const char *path;

		if (tag != DT_NEEDED)
			continue;
		string_at(elf, strings + name, text);
		path = search(reader, folders, text, elf);
		add_file(reader->profile, path ? path : text);
	}
}

/* The first word of @line that is not env or a flag; empty if there is none. */
static const char *interpreter_in(struct profile *profile, const char *line)
{
	const char *word;

	do {
		line += strspn(line, " \t\n");
		word = profile_string(profile, line, strcspn(line, " \t\n"));
		line += strlen(word);
	} while (*word == '-' || !strcmp(base_name(word), "env"));
	return word;
}

/* The file that runs for @program: a script's interpreter, or itself. */
static const char *find_program(struct reader *reader, const char *program)
{
	for (unsigned depth = 0;; depth++) {
		const char *path = NULL;
		char head[256];

		if (!strchr(program, '/'))
			path = search(reader, getenv("PATH"), program, NULL);
		path = path ? path : program;
		psample_read_file(path, head, sizeof(head));
		if (strncmp(head, "#!", 2) || depth == MAX_SCRIPT_DEPTH)
			return path;
		program = interpreter_in(reader->profile, head + 2);
		if (!*program)
			return path;
	}
}

void list_program(struct profile *profile, const char *program)
{
	uint32_t id = profile->modules.array.count;
	const char *system = LIBRARY_PATH, *path;
	struct psample_elf elf;
	struct reader reader;
	char text[PATH_MAX];
	int error;

	reader_init(&reader, profile);
	path = add_file(profile, find_program(&reader, program));
	error = open_elf(&reader, &elf, path);
	if (error)
		die(STATUS_FAILURE,
		    "cannot examine %s: %s; give a program's path, or -p PID",
		    path,
		    error == -ENOEXEC ? "it is no ELF file" : strerror(-error));
	if (elf.interpreter) {
		path = add_file(profile,
				string_at(&elf, elf.interpreter, text));
		system = profile_format(profile, "%.*s:%s",
					(int)(base_name(path) - path), path,
					system);
	}
	psample_file_close(&elf.file);
	while (++id <= profile->modules.array.count && id < MAX_LIBRARIES) {
		if (!open_elf(&reader, &elf, module_at(profile, id)->path))
			add_libraries(&reader, &elf, system);
		psample_file_close(&elf.file);
	}
	psample_cache_free(&reader.cache, &profile->memory);
}

static void add_mapping(struct profile *profile, unsigned pid,
			const struct psample_mmap *mmap)
{
	const char *file;

	if (mmap->path[0] == '[')
		return;
	if (!mmap->path[0]) {
		add_module(profile, "[anon]", "")->pid = pid;
		return;
	}
	file = profile_format(profile, "/proc/%u/map_files/%llx-%llx", pid,
			      ULL(mmap->start), ULL(mmap->end));
	if (access(file, R_OK))
		file = profile_format(profile, "/proc/%u/root%s", pid,
				      mmap->path);
	add_module(profile, mmap->path, file);
}

void list_process(struct profile *profile, unsigned pid)
{
	const char *path = profile_format(profile, "/proc/%u/maps", pid);
	struct psample_mmap mmap;
	char *line;
	struct psample_lines lines;
	int error = psample_lines_open(&lines, psample_open_file(path, NULL));

	if (error)
		die(STATUS_FAILURE, "cannot examine process %u: %s", pid,
		    error == -ENOENT ? "there is none; 'ps' lists them" :
				       "it is another user's; run as root");
	while ((line = psample_next_line(&lines)))
		if (psample_parse_mmap(line, &mmap))
			add_mapping(profile, pid, &mmap);
	psample_lines_close(&lines);
	if (!profile->modules.array.count)
		die(STATUS_FAILURE, "cannot examine process %u: %s", pid,
		    "it is a kernel thread or has exited; give a live thread's ID");
}
