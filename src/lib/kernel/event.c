#include "event.h"
#include "../base/format.h"
#include "../base/system.h"

/* In the order of their numbers. */
static const char psample_software_events[] =
	"cpu-clock task-clock page-faults context-switches cpu-migrations minor-faults major-faults alignment-faults emulation-faults";
static const char psample_hardware_events[] =
	"cycles instructions cache-references cache-misses branches branch-misses bus-cycles stalled-cycles-frontend stalled-cycles-backend ref-cycles";
static const char psample_caches[] =
	"L1-dcache L1-icache LLC dTLB iTLB branch node";
static const char psample_cache_accesses[] =
	"loads load-misses stores store-misses prefetches prefetch-misses";

/* Other spellings, and the index of the event that each means. */
static const char psample_aliases[] =
	"faults cs migrations cpu-cycles branch-instructions";
static const uint8_t psample_aliased[] = { 2, 3, 4, 9, 13 };

enum {
	PSAMPLE_NR_SOFTWARE = 9,
	PSAMPLE_NR_HARDWARE = 10,
	PSAMPLE_NR_CACHES = 7,
	PSAMPLE_NR_ACCESSES = 6
};

/* Copies one of @words, and returns its end. */
static char *psample_copy_word(char *to, const char *words, unsigned index)
{
	while (index)
		index -= *words++ == ' ';
	while (*words > ' ')
		*to++ = *words++;
	*to = '\0';
	return to;
}

int psample_event_at(unsigned index, struct psample_event *event)
{
	unsigned cache, access;
	char *end;

	memset(event, 0, sizeof(*event));
	if (index < PSAMPLE_NR_SOFTWARE) {
		event->type = PSAMPLE_TYPE_SOFTWARE;
		event->config = index;
		psample_copy_word(event->name, psample_software_events, index);
		return 1;
	}
	index -= PSAMPLE_NR_SOFTWARE;
	if (index < PSAMPLE_NR_HARDWARE) {
		event->config = index;
		psample_copy_word(event->name, psample_hardware_events, index);
		return 1;
	}
	cache = (index - PSAMPLE_NR_HARDWARE) / PSAMPLE_NR_ACCESSES;
	access = (index - PSAMPLE_NR_HARDWARE) % PSAMPLE_NR_ACCESSES;
	if (cache >= PSAMPLE_NR_CACHES)
		return 0;
	event->type = PSAMPLE_TYPE_CACHE;
	event->config = cache | access / 2 << 8 | access % 2 << 16;
	end = psample_copy_word(event->name, psample_caches, cache);
	*end = '-';
	psample_copy_word(end + 1, psample_cache_accesses, access);
	return 1;
}

const char *psample_tracepoints(void)
{
	const char *own = "/sys/kernel/tracing/events";
	const char *old = "/sys/kernel/debug/tracing/events";

	return !access(own, X_OK) ? own : !access(old, X_OK) ? old : "";
}

/* Finds the event called @name, which has no modifiers. */
static int psample_event_find(struct psample_event *event, const char *name)
{
	const char *digits = name + 1;
	unsigned i;

	for (i = 0; psample_event_at(i, event); i++)
		if (!strcmp(event->name, name))
			return 1;
	for (i = 0; i < sizeof(psample_aliased); i++) {
		psample_copy_word(event->name, psample_aliases, i);
		if (!strcmp(event->name, name))
			return psample_event_at(psample_aliased[i], event);
	}
	if (name[0] != 'r' || *digits <= ' ' || strlen(digits) > 16)
		return 0;
	event->type = PSAMPLE_TYPE_RAW;
	event->config = psample_parse(&digits, 16);
	return !*digits;
}

/* @name is "SYSTEM:NAME". */
static int psample_tracepoint_find(struct psample_event *event, char *name,
				   struct psample_log *log)
{
	const char *folder = psample_tracepoints();
	char path[sizeof(event->name) + 48];
	long id;

	if (!*folder)
		return psample_say(
			log, -ENOENT,
			"'%s' is no built-in event, and tracepoints cannot be read; as root, mount -t tracefs none /sys/kernel/tracing",
			name);
	psample_format(path, sizeof(path), "%s/%s/id", folder, name);
	*strchr(path, ':') = '/';
	id = psample_read_number(path, -1);
	event->type = PSAMPLE_TYPE_TRACEPOINT;
	event->config = (uint64_t)id;
	return id < 0 ? -ENOENT : 0;
}

static int psample_event_modify(struct psample_event *event,
				const char *letters)
{
	int user = 0, kernel = 0;

	for (; *letters; letters++) {
		if (*letters == 'u')
			user = 1;
		else if (*letters == 'k')
			kernel = 1;
		else if (*letters == 'p' && event->precise < 3)
			event->precise++;
		else
			return -EINVAL;
	}
	event->no_user = kernel && !user;
	event->no_kernel = user && !kernel;
	return 0;
}

int psample_event_parse(struct psample_event *event, const char *name,
			struct psample_log *log)
{
	char bare[sizeof(event->name)], *colon;
	int error = 0;

	psample_format(bare, sizeof(bare), "%s", name);
	colon = strchr(bare, ':');
	if (colon)
		*colon = '\0';
	if (!psample_event_find(event, bare)) {
		error = -ENOENT;
		if (colon && strlen(colon + 1) > strspn(colon + 1, "ukp")) {
			*colon = ':';
			colon = strchr(colon + 1, ':');
			if (colon)
				*colon = '\0';
			error = psample_tracepoint_find(event, bare, log);
		}
	}
	if (error)
		return psample_say(
			log, error,
			"there is no event '%s'; 'psample list' names them",
			name);
	if (colon && psample_event_modify(event, colon + 1))
		return psample_say(
			log, -EINVAL,
			"'%s' has an unknown modifier; use u, k, p, pp or ppp",
			name);
	psample_format(event->name, sizeof(event->name), "%s", name);
	return 0;
}
