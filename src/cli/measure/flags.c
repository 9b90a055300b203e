/* The flags that record, top and stat share. */
#include <limits.h>

#include "lib/base/format.h"
#include "lib/base/system.h"
#include "run.h"

const struct flag target_flags[] = {
	{ 'p', "pid", OUTSIDE_MINI(true) ? "PID|NAME,..." : "PID,...",
	  "these processes, and what they start" },
	{ 't', "tid", "TID,...", "these threads alone" },
	{ 'a', "all-cpus", NULL, "everything that runs" },
	{ 'G', "cgroup", "CGROUP",
	  OUTSIDE_MINI("what runs in this service or container") },
	{ 'C', "cpu", "CPUS", "only these CPUs, such as 0,2-3" },
	{ FLAG_DURATION, "duration", "SECONDS", "end after that long" },
	{ 0 }
};

const struct flag sampling_flags[] = {
	{ 'e', "event", "EVENT,...", "what to sample; default cpu-clock" },
	{ 'F', "freq", "HZ", "samples a second, or max; default 997" },
	{ 'c', "count", "PERIOD", "instead, one sample in that many events" },
	{ 'g', NULL, NULL, "with call stacks" },
	{ FLAG_CALL_GRAPH, "call-graph", "HOW",
	  "dwarf[,BYTES] as -g, or fp: the kernel's walk" },
	{ 'm', "mmap-pages", "PAGES", "the size of each CPU's ring" },
	{ FLAG_MEMORY, "memory", "SIZE", "the most to use; default 16M" },
	{ FLAG_STRICT, "strict", NULL, "fail rather than degrade" },
	{ 'f', "force", NULL, NULL },
	{ 0 }
};

static _Noreturn void refuse_in_mini(const char *flag, const char *value)
{
	die(STATUS_USAGE,
	    "this build has no %s%s; the board build (make BOARD=NAME) and the host build have it",
	    flag, value);
}

static void *resize(const void *old, size_t size)
{
	void *resized = realloc((void *)(uintptr_t)old, size);

	if (!resized)
		die(STATUS_FAILURE, "out of memory");
	return resized;
}

void add_id(const int **ids, int id)
{
	size_t count = 0;
	int *longer;

	while (*ids && (*ids)[count])
		count++;
	longer = resize(*ids, (count + 2) * sizeof(id));
	longer[count] = id;
	longer[count + 1] = 0;
	*ids = longer;
}

/* Adds a word to a list with commas, which is NULL or on the heap. */
static char *join(const char *list, const char *word, size_t length)
{
	size_t at = list ? strlen(list) : 0;
	char *longer = resize(list, at + length + 2);

	psample_format(longer + at, length + 2, "%s%.*s", at ? "," : "",
		       (int)length, word);
	return longer;
}

/* What is no number goes to *@names, unless that is NULL. */
static void take_tasks(const struct parser *parser, const int **ids,
		       char **names)
{
	const char *at = parser->value;

	do {
		const char *start = at;
		uint64_t id = psample_parse(&at, 10);
		/* pidof and pgrep part their numbers with white space. */
		bool is_number = strchr(", \n", *at);

		if (!is_number && names) {
			if (!OUTSIDE_MINI(true))
				refuse_in_mini(parser->flag, " NAME");
			at = strchrnul(at, ',');
			*names = join(*names, start, (size_t)(at - start));
		} else if (is_number && id && id <= INT_MAX &&
			   at - start <= 12) {
			add_id(ids, (int)id);
		} else {
			bad_value(parser, "IDs from ps, such as 81,82");
		}
	} while (*at++);
}

static void take_call_graph(struct psample_config *config,
			    const struct parser *parser)
{
	struct parser size = *parser;

	if (!strcmp(parser->value, "fp")) {
		config->stacks = PSAMPLE_STACKS_FP;
		config->stack_bytes = 0;
		return;
	}
	if (strncmp(parser->value, "dwarf", 5) ||
	    !strchr(",", parser->value[5]))
		bad_value(parser, "fp, dwarf or dwarf,BYTES");
	config->stacks = PSAMPLE_STACKS_UNWIND;
	size.value += 6;
	if (parser->value[5])
		config->stack_bytes = flag_number(&size, 8, 65528);
}

static unsigned take_pages(const struct parser *parser)
{
	size_t page = (size_t)psample_page_size();

	if (!parser->value[strspn(parser->value, "0123456789")])
		return flag_number(parser, 1, 1 << 18);
	return (unsigned)PSAMPLE_MIN((flag_size(parser) + page - 1) / page,
				     1u << 18);
}

static unsigned take_frequency(const struct parser *parser)
{
	if (strcmp(parser->value, "max"))
		return flag_number(parser, 1, INT_MAX);
	return (unsigned)psample_read_number(
		"/proc/sys/kernel/perf_event_max_sample_rate", 100000);
}

void take_shared_flag(struct run *run, const struct parser *parser, int id)
{
	struct psample_config *config = &run->config;

	if (!OUTSIDE_MINI(true) && MINI_LACKS(id))
		refuse_in_mini(parser->flag, "");
	switch (id) {
	case 'p':
		take_tasks(parser, &config->pids, &run->names);
		break;
	case 't':
		take_tasks(parser, &config->tids, NULL);
		break;
	case 'a':
		config->all_cpus = 1;
		break;
	case 'G':
		run->cgroup = parser->value;
		config->all_cpus = 1;
		break;
	case 'C':
		config->cpus = parser->value;
		break;
	case FLAG_DURATION:
		run->duration_ms = flag_milliseconds(parser);
		break;
	case 'D':
		run->delay_ms = flag_number(parser, 0, UINT32_MAX);
		break;
	case 'e':
		if (!*parser->value)
			die(STATUS_USAGE,
			    "%s needs an event; 'psample list' names them",
			    parser->flag);
		config->event = join(config->event, parser->value,
				     strlen(parser->value));
		break;
	case 'F':
		config->frequency = take_frequency(parser);
		break;
	case 'c':
		config->period = flag_period(parser);
		break;
	case 'g':
		if (!config->stacks)
			config->stacks = PSAMPLE_STACKS_UNWIND;
		break;
	case FLAG_CALL_GRAPH:
		take_call_graph(config, parser);
		break;
	case 'm':
		config->ring_pages = take_pages(parser);
		break;
	case FLAG_MEMORY:
		config->memory = flag_size(parser);
		break;
	case FLAG_STRICT:
		config->strict = 1;
		break;
	}
}

bool take_command(struct run *run, const struct parser *parser)
{
	const struct psample_config *config = &run->config;
	bool processes = config->pids || run->names;

	if (processes + !!config->tids + config->all_cpus > 1)
		refuse_together("-p, -t and -a or -G");
	if (config->frequency && config->period)
		refuse_together("-F and -c");
	run->command = *parser->rest ? parser->rest : NULL;
	return processes || config->tids || config->all_cpus || config->cpus;
}
