#include "event.h"
#include "../base/format.h"
#include "../base/system.h"

/* Each list is in the order of the kernel's numbers. */
static const char *const psample_software_events[] = {
	"cpu-clock",	    "task-clock",	"page-faults",
	"context-switches", "cpu-migrations",	"minor-faults",
	"major-faults",	    "alignment-faults", "emulation-faults"
};
static const char *const psample_hardware_events[] = {
	"cycles",
	"instructions",
	"cache-references",
	"cache-misses",
	"branches",
	"branch-misses",
	"bus-cycles",
	"stalled-cycles-frontend",
	"stalled-cycles-backend",
	"ref-cycles"
};
static const char *const psample_caches[] = {
	"L1-dcache", "L1-icache", "LLC", "dTLB", "iTLB", "branch", "node"
};
static const char *const psample_cache_accesses[] = {
	"loads",	"load-misses", "stores",
	"store-misses", "prefetches",  "prefetch-misses"
};

static const char *const psample_event_aliases[][2] = {
	{ "faults", "page-faults" },
	{ "cs", "context-switches" },
	{ "migrations", "cpu-migrations" },
	{ "cpu-cycles", "cycles" },
	{ "branch-instructions", "branches" }
};

int psample_event_at(unsigned index, struct psample_event *event)
{
	const size_t nr_accesses = PSAMPLE_COUNT(psample_cache_accesses);
	size_t hardware = index - PSAMPLE_COUNT(psample_software_events);
	size_t cached = hardware - PSAMPLE_COUNT(psample_hardware_events);
	size_t cache = cached / nr_accesses, access = cached % nr_accesses;

	memset(event, 0, sizeof(*event));
	if (index < PSAMPLE_COUNT(psample_software_events)) {
		event->type = PSAMPLE_PERF_TYPE_SOFTWARE;
		event->config = index;
		psample_format(event->name, sizeof(event->name), "%s",
			       psample_software_events[index]);
	} else if (hardware < PSAMPLE_COUNT(psample_hardware_events)) {
		event->config = hardware;
		psample_format(event->name, sizeof(event->name), "%s",
			       psample_hardware_events[hardware]);
	} else if (cache < PSAMPLE_COUNT(psample_caches)) {
		event->type = PSAMPLE_PERF_TYPE_HW_CACHE;
		event->config = cache | access / 2 << 8 | access % 2 << 16;
		psample_format(event->name, sizeof(event->name), "%s-%s",
			       psample_caches[cache],
			       psample_cache_accesses[access]);
	}
	return event->name[0];
}

const char *psample_tracepoints(void)
{
	const char *own = "/sys/kernel/tracing/events";
	const char *old = "/sys/kernel/debug/tracing/events";

	return !access(own, X_OK) ? own : !access(old, X_OK) ? old : "";
}

/* @name is bare: that of a built-in event, "rHEX" or "SYSTEM:TRACEPOINT". */
static int psample_event_find(struct psample_event *event, const char *name)
{
	const char *digits = name + 1;
	char path[sizeof(event->name) + 48];
	unsigned i;

	for (i = 0; i < PSAMPLE_COUNT(psample_event_aliases); i++)
		if (!strcmp(name, psample_event_aliases[i][0]))
			name = psample_event_aliases[i][1];
	for (i = 0; psample_event_at(i, event); i++)
		if (!strcmp(event->name, name))
			return 1;
	if (strchr(name, ':')) {
		psample_format(path, sizeof(path), "%s/%s/id",
			       psample_tracepoints(), name);
		*strchr(path, ':') = '/';
		event->type = PSAMPLE_PERF_TYPE_TRACEPOINT;
		event->config = (uint64_t)psample_read_number(path, 0);
		return event->config != 0;
	}
	if (name[0] != 'r' || *digits <= ' ' || strlen(digits) > 16)
		return 0;
	event->type = PSAMPLE_PERF_TYPE_RAW;
	event->config = psample_parse(&digits, 16);
	return !*digits;
}

/* Reads ":ukp" and "/period=N/" or "/freq=N/". Returns what follows them. */
static const char *psample_event_modify(struct psample_event *event,
					const char *at)
{
	const char *term;
	int user = 0, kernel = 0, is_period;
	uint64_t value;

	for (at += *at == ':'; *at && strchr("ukp", *at); at++) {
		user |= *at == 'u';
		kernel |= *at == 'k';
		event->precise_ip = (uint8_t)(event->precise_ip + (*at == 'p'));
	}
	event->exclude_user = kernel && !user;
	event->exclude_kernel = user && !kernel;
	is_period = !strncmp(at, "/period=", 8);
	if (!is_period && strncmp(at, "/freq=", 6))
		return at;
	term = strchr(at, '=') + 1;
	value = psample_parse(&term, 10);
	if (!value || *term != '/' || term - at > (is_period ? 26 : 15))
		return at;
	event->period = is_period ? value : 0;
	event->frequency = is_period ? 0 : (uint32_t)value;
	return term + 1;
}

int psample_event_parse(struct psample_event *event, const char **list,
			struct psample_log *log)
{
	const char *start = *list, *end = start + strcspn(start, ",/:");
	char bare[sizeof(event->name)];

	psample_format(bare, sizeof(bare), "%.*s", (int)(end - start), start);
	if (!psample_event_find(event, bare)) {
		/* Unless modifiers follow the colon, it is a tracepoint's. */
		if (*end == ':' &&
		    strspn(end + 1, "ukp") < strcspn(end + 1, ",/"))
			end += 1 + strcspn(end + 1, ",/:");
		psample_format(bare, sizeof(bare), "%.*s", (int)(end - start),
			       start);
		if (!psample_event_find(event, bare))
			return psample_say(
				log, -ENOENT,
				strchr(bare, ':') && !*psample_tracepoints() ?
					PSAMPLE_DIAG_NO_TRACEFS :
					PSAMPLE_DIAG_UNKNOWN_EVENT,
				bare, 0, 0);
	}
	psample_format(event->name, sizeof(event->name), "%.*s",
		       (int)strcspn(start, ",/"), start);
	*list = psample_event_modify(event, end);
	if ((!**list || **list == ',') && event->precise_ip <= 3)
		return 0;
	psample_format(bare, sizeof(bare), "%.*s", (int)strcspn(start, ","),
		       start);
	return psample_say(log, -EINVAL, PSAMPLE_DIAG_BAD_TERM, bare, 0, 0);
}
