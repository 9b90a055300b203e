/* The readers of kallsyms and of JIT maps, on made-up files. */
#include <sys/mman.h>

#include "../fuzz/seed.h"
#include "answers.h"
/* For the functions that take a path or an open file. */
#include "lib/code/jit.c"      /* NOLINT(bugprone-suspicious-include) */
#include "lib/code/kallsyms.c" /* NOLINT(bugprone-suspicious-include) */

static const char kallsyms[] = "00000000 A fixed_percpu_data\n"
			       "c0100000 T _stext\n"
			       "c0100000 T _text\n"
			       "c0100000 t boot\n"
			       "c0100040 t $a\n"
			       "c0100100 T __sched_text_start\n"
			       "c0100100 t __schedule\n"
			       "c0100200 W arch_cpu_idle\n"
			       "c0100300 T __idmap_text_end\n"
			       "c0100320 t ret_fast_syscall\n"
			       "a line of nonsense\n"
			       "c0100400 T _etext\n"
			       "c0200000 D jiffies\n"
			       "bf000200 t second\t[wifi]\n"
			       "bf000100 t first\t[wifi]\n"
			       "bf000300 d table\t[wifi]\n"
			       "bf002400 T only\t[nat]\n"
			       "bf001000 t alone\t[usb]";

static const char modules[] = "nat 4096 0 - Live 0xbf002000\n"
			      "usb 4096 1 nat, Live 0xbf001000 (O)\n"
			      "wifi 4096 0 - Live 0xbf000000\n";

struct text_file {
	int fd;
	char path[32];
};

static struct text_file text_file(const char *text)
{
	struct text_file file = { memfd_create("text", 0), "" };

	keep_seed(text, strlen(text));
	CHECK_EQUAL(write(file.fd, text, strlen(text)), strlen(text));
	snprintf(file.path, sizeof(file.path), "/proc/self/fd/%d", file.fd);
	return file;
}

static int search(const char *text, const struct psample_lookup *question)
{
	struct text_file symbols = text_file(text), list = text_file(modules);
	void *state = NULL;
	int error;

	while ((error = psample_kallsyms_search(symbols.path, list.path,
						question, &state)) > 0)
		;
	close(symbols.fd);
	close(list.fd);
	return error;
}

static void kernel_functions_end_at_the_next_symbol(void)
{
	CHECK(!search(kallsyms,
		      ASK(0xc00fffff, 0xc0100044, 0xc0100100, 0xc01002ff,
			  0xc010031f, 0xc0100400, 0xc0200004)));
	CHECK_TEXT(answered(),
		   "? boot __schedule arch_cpu_idle ret_fast_syscall ? ?");
	CHECK_EQUAL(answers[1].size, 0x100);
	CHECK(!search(kallsyms, ASK(0xc0100104)));
	CHECK_TEXT(answered(), "__schedule");
	CHECK_EQUAL(answers[0].size, 0x100);
}

static void a_modules_names_stay_inside_it(void)
{
	CHECK(!search(kallsyms,
		      ASK(0xbf000010, 0xbf0001ff, 0xbf000200, 0xbf000304,
			  0xbf001004, 0xbf002004, 0xbf002404, 0xbf102404)));
	CHECK_TEXT(answered(), "? first second ? alone ? only ?");
}

static void hidden_addresses_name_nothing(void)
{
	CHECK_EQUAL(search("00000000 T _stext\n00000000 t boot\n", ASK(0, 4)),
		    -EPERM);
	CHECK_TEXT(answered(), "? ?");
	CHECK_EQUAL(psample_kallsyms_search("/nowhere", "/nowhere", ASK(4),
					    &(void *){ NULL }),
		    -ENOENT);
}

static void any_allocation_may_fail(void)
{
	int error;

	do {
		memory.limit++;
		error = search(kallsyms, ASK(0xbf000200, 0xc0100044));
		CHECK_TEXT(answered(), error ? "? ?" : "second boot");
	} while (error == -ENOMEM);
	CHECK(!error && memory.limit > 1);
	memory.limit = 0;
}

static void note_part(void *text, const struct psample_kernel_part *part)
{
	sprintf(strchr(text, 0), "%s %x+%u;", part->name, (unsigned)part->base,
		(unsigned)part->size);
}

static void modules_are_listed(void)
{
	struct text_file list = text_file(modules);
	char text[128] = "";

	psample_modules_list(list.path, note_part, text);
	close(list.fd);
	CHECK_TEXT(text,
		   "nat bf002000+4096;usb bf001000+4096;wifi bf000000+4096;");
}

static void later_jit_lines_hold(void)
{
	struct text_file map = text_file("1000 100 old\n"
					 "0x1080 0x10 JS:*run a.js:1\n"
					 "nonsense\n"
					 "2000 10\n"
					 "3000 0 empty\n"
					 "4000 10 unended");
	struct psample_jit_map jit = { .overlaps_left = PSAMPLE_MAX_OVERLAP };

	lseek(map.fd, 0, SEEK_SET);
	psample_lines_open(&jit.lines, map.fd);
	psample_jit_scan(&jit, ASK(0xfff, 0x1000, 0x1084, 0x1100, 0x2000,
				   0x3000, 0x4000));
	psample_lines_close(&jit.lines);
	CHECK_TEXT(answered(), "? old JS:*run a.js:1 ? ? ? unended");
}

static int opens(const char *path)
{
	int fd = psample_jit_open(path, getuid());

	return fd < 0 ? fd : close(fd);
}

static void only_a_plain_jit_map_is_opened(void)
{
	char folder[] = "/tmp/psample-test-XXXXXX";

	CHECK(mkdtemp(folder) && !chdir(folder));
	close(creat("real", 0600));
	CHECK_EQUAL(opens("./real"), 0);
	CHECK(!symlink("real", "map"));
	CHECK_EQUAL(opens("./map"), -EPERM);
	CHECK(!unlink("map") && !link("real", "map"));
	CHECK_EQUAL(opens("./map"), -EPERM);
	CHECK(!unlink("map") && !mkfifo("map", 0600));
	CHECK_EQUAL(opens("./map"), -EPERM);
	CHECK(!truncate("real", PSAMPLE_MAX_JIT_MAP + 1));
	CHECK_EQUAL(opens("./real"), -EPERM);
	CHECK(!unlink("map") && !unlink("real") && !rmdir(folder));
}

int main(void)
{
	RUN(kernel_functions_end_at_the_next_symbol);
	RUN(a_modules_names_stay_inside_it);
	RUN(hidden_addresses_name_nothing);
	RUN(any_allocation_may_fail);
	RUN(modules_are_listed);
	RUN(later_jit_lines_hold);
	RUN(only_a_plain_jit_map_is_opened);
	return check_failures != 0;
}
