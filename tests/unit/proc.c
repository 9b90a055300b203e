/* The parsers of /proc, of CPU lists and of event names. */
#include "lib/kernel/proc.h"
#include "lib/kernel/event.h"

#include <sys/mman.h>

#include "../fuzz/seed.h"
#include "check.h"

static const char *seed(const char *text)
{
	keep_seed(text, strlen(text));
	return text;
}

static void stat_counts_fields_from_the_last_bracket(void)
{
	struct psample_task_stat stat;

	CHECK(psample_parse_stat(
		seed("7 (a) R 1 (b\n) S 1 7 7 0 -1 4194560 1 2 3 4 10 20 30 40 20"),
		&stat));
	CHECK_TEXT(stat.comm, "a) R 1 (b\n");
	CHECK(stat.state == 'S' && stat.flags == 4194560);
	CHECK(stat.user_ms == 400 && stat.system_ms == 600);
	CHECK(psample_parse_stat(
		seed("9 (kworker/0:1-events_long) I 2 0 0 0 -1 69238880 0 0 0 0 0 1 0 0 20"),
		&stat));
	CHECK_TEXT(stat.comm, "kworker/0:1-eve");
	CHECK(!psample_parse_stat("", &stat));
	CHECK(!psample_parse_stat("7 )(", &stat));
	CHECK(!psample_parse_stat("7 (cut) S 1 7 7", &stat));
}

static int is_kernel_thread(const char *head, int nr_groups, const char *tail)
{
	int fd = memfd_create("status", 0);

	dprintf(fd, "Name:\tVmPeak:\n%s\nTgid:\t7\nGroups:\t", head);
	while (nr_groups--)
		dprintf(fd, "123456 ");
	dprintf(fd, "\n%s", tail);
	lseek(fd, 0, SEEK_SET);
	return psample_read_status(fd).kernel_thread;
}

static void kernel_threads_have_no_peak_before_their_threads(void)
{
	CHECK(is_kernel_thread("State:\tI (idle)", 0, "Threads:\t1\n"));
	CHECK(!is_kernel_thread("State:\tS", 2000,
				"VmPeak:\t8 kB\nThreads:\t1\n"));
	CHECK(!is_kernel_thread("State:\tZ (zombie)", 0, "Threads:\t2\n"));
	CHECK(!is_kernel_thread("State:\tS", 2000, ""));
	CHECK(!psample_read_status(-ENOENT).kernel_thread);
	CHECK_EQUAL(psample_process_of(getpid()), getpid());
}

static int parse_line(const char *text, struct psample_mmap *mmap)
{
	static char line[200];

	return psample_parse_mmap(strcpy(line, seed(text)), mmap);
}

static void maps_lines(void)
{
	struct psample_mmap mmap;

	CHECK(parse_line(
		"7f0000001000-7f0000003000 r-xp 00001000 fe:102 1234    /a b\\012c (deleted)",
		&mmap));
	CHECK(mmap.start == 0x7f0000001000 && mmap.end == 0x7f0000003000);
	CHECK(mmap.offset == 0x1000 && mmap.inode == 1234 && mmap.minor == 2);
	CHECK_TEXT(mmap.path, "/a b\nc (deleted)");
	CHECK(parse_line("1000-2000 rwxp 00000000 00:00 0 ", &mmap));
	CHECK_TEXT(mmap.path, "");
	CHECK(!parse_line("1000-2000 rw-p 00000000 00:00 0 [x]", &mmap));
	CHECK(!parse_line("1000-2000 r-xp 0000", &mmap));
	CHECK(!parse_line("1000", &mmap));
}

static void cpu_lists(void)
{
	const char *bad[] = { "",     "1-",    "-1", "2-1",
			      "1,,2", "1-2-3", "x",  "99999" };
	const int order[] = { -1, 0, 2, 3, 4, 7, -1 };

	for (int i = 0; i < 6; i++)
		CHECK_EQUAL(psample_next_cpu(seed("7,2-4,0,3\n"), order[i]),
			    order[i + 1]);
	for (size_t i = 0; i < PSAMPLE_COUNT(bad); i++)
		CHECK_EQUAL(psample_next_cpu(bad[i], -1), PSAMPLE_BAD_CPU_LIST);
}

static int parse_event(struct psample_event *event, const char *list,
		       struct psample_log *log)
{
	return psample_event_parse(event, &list, log);
}

static void events_have_rates_of_their_own(void)
{
	const char *list = seed("cs:u/period=20/,cycles/freq=99/");
	struct psample_log log = { .words = psample_words };
	struct psample_event event;

	CHECK(!psample_event_parse(&event, &list, &log) && *list++ == ',');
	CHECK(event.period == 20 && !event.frequency && event.exclude_kernel);
	CHECK_TEXT(event.name, "cs:u");
	CHECK(!psample_event_parse(&event, &list, &log) && !*list);
	CHECK(!event.period && event.frequency == 99);
}

static void event_names(void)
{
	const struct {
		const char *name;
		unsigned type, config;
	} known[] = { { "cs", 1, 3 },
		      { "emulation-faults", 1, 8 },
		      { "cpu-cycles:pp", 0, 0 },
		      { "branch-instructions", 0, 4 },
		      { "branch-misses", 0, 5 },
		      { "ref-cycles", 0, 9 },
		      { "L1-icache-load-misses:u", 3, 0x10001 },
		      { "dTLB-stores", 3, 0x103 },
		      { "node-prefetch-misses", 3, 0x10206 },
		      { "r1aB:kp", 4, 0x1ab } };
	const char *bad[] = { "",
			      "r",
			      "rxyz",
			      "cycles:pppp",
			      "cycle:u",
			      "../x:y",
			      "cs/period=0/",
			      "cs/period=1",
			      "cs/freq=9x/",
			      "cs/pace=1/",
			      "cs/freq=1/x" };
	struct psample_log log = { .words = psample_words };
	struct psample_event event;

	for (size_t i = 0; i < PSAMPLE_COUNT(known); i++) {
		CHECK(!parse_event(&event, seed(known[i].name), &log));
		CHECK(event.type == known[i].type &&
		      event.config == known[i].config);
	}
	CHECK(event.exclude_user && !event.exclude_kernel &&
	      event.precise_ip == 1);
	for (size_t i = 0; i < PSAMPLE_COUNT(bad); i++) {
		log.error = 0;
		CHECK(parse_event(&event, bad[i], &log) < 0);
	}
}

int main(void)
{
	RUN(stat_counts_fields_from_the_last_bracket);
	RUN(kernel_threads_have_no_peak_before_their_threads);
	RUN(maps_lines);
	RUN(cpu_lists);
	RUN(event_names);
	RUN(events_have_rates_of_their_own);
	return check_failures != 0;
}
