/* Reads the P and R chunks. */
#include "cli/cli.h"
#include "processes.h"

/* Beyond any real value, and low enough that sums cannot overflow. */
#define MAX_VALUE (UINT64_C(1) << 46)

struct entry {
	struct field at[NR_PROCESS_KEYS];
};

struct latest {
	uint64_t run;
	uint32_t pid;
	/* The key ends here. */
	uint32_t id;
};

static uint64_t get_value(struct psample_cursor *cur)
{
	uint64_t value = psample_get_uleb(cur);

	return PSAMPLE_MIN(value, MAX_VALUE);
}

/* Returns whether it was whole. */
static bool get_entry(struct psample_cursor *cur, struct entry *entry)
{
	for (size_t key = 0; key < NR_PROCESS_KEYS; key++)
		entry->at[key] = (struct field){ .text = "" };
	for (uint64_t tag; (tag = psample_get_uleb(cur));) {
		struct field unknown, *field = &unknown;

		if (tag / 2 < NR_PROCESS_KEYS)
			field = &entry->at[tag / 2];
		if (tag & 1)
			field->text = get_string(cur, &field->size);
		else
			field->number = get_value(cur);
	}
	return !cur->failed;
}

static void take_args(struct profile *profile, struct process *process,
		      const struct field *args)
{
	const char **arg;

	psample_free(&profile->memory, process->args);
	process->args = NULL;
	if (!args->size)
		return;
	arg = process->args =
		profile_alloc(profile, args->size + 1, sizeof(*arg));
	for (size_t at = 0; at < args->size; at += strlen(*arg++) + 1)
		*arg = profile_string(profile, args->text + at,
				      args->size - at);
}

static struct latest *latest_of(struct processes *processes,
				const struct epoch *epoch,
				const struct entry *entry)
{
	struct latest key = { epoch->recording->id,
			      (uint32_t)entry->at[PROCESS_PID].number, 0 };

	return table_item(&processes->latest, &key);
}

static void take_process(struct processes *processes, struct epoch *epoch,
			 const struct entry *entry, uint64_t time)
{
	const struct field *at = entry->at;
	struct process key = { .run = epoch->recording->id,
			       .start = at[PROCESS_START].number,
			       .pid = (uint32_t)at[PROCESS_PID].number };
	uint32_t id = table_add(&processes->all, &key);
	struct process *process = psample_table_at(&processes->all, id);

	latest_of(processes, epoch, entry)->id = id;
	/* A flight recorder's captures may come in any order. */
	if (has_ended(process) || time < process->end)
		return;
	process->ppid = (uint32_t)at[PROCESS_PPID].number;
	process->flags = (uint32_t)at[PROCESS_FLAGS].number;
	process->end = has_ended(process) ?
			       key.start + at[PROCESS_LIFETIME].number :
			       PSAMPLE_MAX(time, key.start);
	process->monotonic_start = epoch->recording->monotonic_start;
	process->cpu_us = at[PROCESS_CPU_TIME].number;
	process->peak_kib = at[PROCESS_PEAK_RSS].number;
	process->comm = profile_string(epoch->profile, at[PROCESS_COMM].text,
				       at[PROCESS_COMM].size);
	take_args(epoch->profile, process, &at[PROCESS_ARGS]);
}

static void take_reading(struct processes *processes, struct epoch *epoch,
			 const struct entry *entry, uint64_t time)
{
	struct profile *profile = epoch->profile;
	struct process *process = psample_table_at(
		&processes->all, latest_of(processes, epoch, entry)->id);
	struct rss_reading reading = { time, entry->at[PROCESS_RSS].number };
	const struct rss_reading *earlier;

	if (!process)
		return;
	if (!has_ended(process) && time >= process->end) {
		process->end = time;
		process->cpu_us = entry->at[PROCESS_CPU_TIME].number;
	}
	process->peak_kib = PSAMPLE_MAX(process->peak_kib, reading.kib);
	earlier = process->readings.items;
	if (reading.kib && time >= profile->from && time <= profile->to &&
	    (!earlier || earlier[process->readings.count - 1].time < time))
		profile_push(profile, &process->readings, &reading,
			     sizeof(reading));
}

static void read_chunk(struct extension *self, struct epoch *epoch,
		       struct chunk *chunk)
{
	struct processes *processes = (struct processes *)self;
	struct psample_cursor *cur = &chunk->payload;
	uint64_t time = get_value(cur);
	struct entry entry;

	while (psample_more(cur) && get_entry(cur, &entry)) {
		if (chunk->kind == PSAMPLE_CHUNK_PROCESSES)
			take_process(processes, epoch, &entry, time);
		else
			take_reading(processes, epoch, &entry, time);
	}
}

static void free_processes(struct extension *self)
{
	struct processes *processes = (struct processes *)self;
	struct psample_memory *memory = &processes->profile->memory;

	FOR_EACH(struct process, process, &processes->all) {
		psample_free(memory, process->args);
		psample_array_free(memory, &process->readings);
	}
	psample_table_free(&processes->all);
	psample_table_free(&processes->latest);
	psample_array_free(memory, &processes->tree);
	psample_free(memory, processes);
}

struct processes *keep_processes(struct profile *profile,
				 const struct filter *filter)
{
	struct processes *processes = (struct processes *)find_extension(
		profile, PSAMPLE_CHUNK_PROCESSES);

	if (processes)
		return processes;
	processes = profile_alloc(profile, 1, sizeof(*processes));
	processes->extension = (struct extension){ .kinds = "PR",
						   .read = read_chunk,
						   .draw = draw_processes,
						   .free = free_processes };
	processes->profile = profile;
	processes->filter = filter;
	TABLE_INIT(&processes->all, profile, struct process, pid);
	TABLE_INIT(&processes->latest, profile, struct latest, pid);
	profile_extend(profile, &processes->extension);
	return processes;
}

void show_processes(struct profile *profile, const struct filter *filter)
{
	struct extension *extension =
		&keep_processes(profile, filter)->extension;

	extension->show_text = show_processes_text;
	extension->show_json = show_processes_json;
}

void demand_processes(struct profile *profile)
{
	if (!settle_processes(profile)->all.array.count)
		die(STATUS_FAILURE, "the capture holds no processes; %s",
		    strstr(profile->recording.command, " --processes") ?
			    "record it again with a higher --memory" :
			    "make one with record --processes");
}
