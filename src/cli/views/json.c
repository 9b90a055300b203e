/* The whole report for programs; docs/reports.md lists its members. */
#include "cli/advice.h"
#include "cli/outcomes.h"
#include "cli/read/extension.h"
#include "rows.h"
#include "summary.h"

typedef void row_fn(const struct view *view, const struct row *row);

static void next_number(struct output *out, const char *key, uint64_t number)
{
	json_number(out, ", ", key, number);
}

static void next_text(struct output *out, const char *key, const char *text)
{
	json_text(out, ", ", key, text);
}

/* Members for a run of figures, whose @keys have blanks between them. */
static void print_numbers(struct output *out, const char *before,
			  const char *keys, const uint64_t *numbers)
{
	do {
		int length = (int)strcspn(keys, " ");

		print(out, "%s\"%.*s\": %llu", before, length, keys,
		      ULL(*numbers++));
		keys += length;
		before = ", ";
	} while (*keys++);
}

static void print_recording(struct output *out, const struct profile *profile)
{
	const struct recording *recording = &profile->recording;
	const struct event *event = profile->event;

	json_text(out, "{", "event", event->name);
	next_number(out, "frequency", event->frequency);
	next_number(out, "period", event->period);
	print(out, ", \"seconds\": %s, \"monotonic_start\": %s",
	      seconds(profile->elapsed).text,
	      fixed_point(recording->monotonic_start, 6).text);
	json_text(out, ",\n ", "command", recording->command);
	json_text(out, ",\n ", "host", recording->host);
	next_text(out, "kernel", recording->release);
	next_text(out, "machine", recording->machine);
	json_number(out, ",\n ", "captures", profile->nr_captures);
	print(out, ", \"damaged\": %s,\n ",
	      profile->damaged ? "true" : "false");
	json_warnings(out, profile);
}

void json_warnings(struct output *out, const struct profile *profile)
{
	print(out, "\"warnings\": [");
	for (uint32_t i = 0; i < profile->nr_warnings; i++) {
		print(out, "%s\n  \"", i ? "," : "");
		print_escaped(out, profile->warnings[i], AS_JSON);
		print(out, "\"");
	}
	print(out, "]");
}

static void print_diagnostics(struct output *out, const struct profile *profile)
{
	const char *before = "\n  {";

	print(out, ",\n \"diagnostics\": [");
	for (uint32_t i = 0; i < profile->nr_warnings; i++) {
		const char *name = diagnostic_name(profile->codes[i]);

		if (!profile->codes[i])
			continue;
		/* A newer recorder's code has no name here. */
		json_text(out, before, "code",
			  name ? name : decimal(profile->codes[i]).text);
		next_text(out, "text", profile->warnings[i]);
		print(out, "}");
		before = ",\n  {";
	}
	print(out, "]");
}

/* What the events' samples stand for, or else what none does. */
static void print_events(struct output *out, struct profile *profile,
			 bool sampled)
{
	const char *before = "\n  {";

	print(out, ",\n \"%s\": [", sampled ? "sampled" : "unsampled");
	FOR_EACH_EVENT(event, profile) {
		json_text(out, before, "event", event->name);
		next_number(out, "samples",
			    sampled ? running_in(event->selected.counts) :
				      samples_worth(event, event->unsampled));
		next_number(out, "weight",
			    sampled ? running_in(event->selected.weights) :
				      event->unsampled);
		print(out, "}");
		before = ",\n  {";
	}
	print(out, "]");
}

static void print_figures(struct output *out, struct profile *profile)
{
	const uint64_t *counts = profile->event->selected.counts;
	const uint64_t *stats = profile->stats;
	uint64_t all = 0;

	FOR_EACH_EVENT(event, profile)
		all += running_in(event->unfiltered.counts);

	json_number(out, ",\n ", "samples", running_in(counts));
	print_numbers(out, ", ", "lost throttled wakeups",
		      stats + PSAMPLE_STAT_LOST);
	json_number(out, ",\n ", "waiting", waiting_in(counts));
	print_numbers(out, ", ", "blocked preempted",
		      counts + PSAMPLE_STATE_BLOCKED);
	print_numbers(out, ",\n ", "duplicates other events",
		      stats + PSAMPLE_STAT_DUPLICATES);
	json_number(out, ",\n \"records\": {", "sample", all);
	print_numbers(out, ", ", "mmap comm fork exit",
		      stats + PSAMPLE_STAT_MMAPS);
	next_number(out, "switch", stats[PSAMPLE_STAT_SWITCHES]);
	print_numbers(out, "},\n \"synthesized\": {",
		      "threads mappings kernel_threads",
		      stats + PSAMPLE_STAT_PROC_THREADS);
	json_number(out, "},\n \"stacks\": {", "whole",
		    stats[PSAMPLE_STAT_OUTCOMES]);
	next_number(out, "incomplete",
		    stacks_walked(profile) - stats[PSAMPLE_STAT_OUTCOMES]);
	for (enum psample_outcome i = 1; i < PSAMPLE_NR_OUTCOMES; i++)
		json_number(out, i == 1 ? ", \"reasons\": {\n  " : ", ",
			    outcome_name(i), stats[PSAMPLE_STAT_OUTCOMES + i]);
	print(out, "}}");
}

static void print_cpus(struct output *out, struct profile *profile)
{
	const char *before = "\n  {";

	print(out, ",\n \"cpus\": [");
	for (uint32_t number = 0; number < profile->cpus.count; number++) {
		const struct cpu *cpu = profile_cpu(profile, number);

		if (!cpu->is_shown)
			continue;
		json_number(out, before, "cpu", number);
		print_numbers(out, ", ", "user kernel idle",
			      cpu->sampled.counts);
		print_numbers(out, ", ", "irq softirq",
			      cpu->interrupt_counts + IN_IRQ);
		next_number(out, "unsampled",
			    samples_worth(profile->event,
					  cpu->unsampled + cpu->tickless));
		next_number(out, "tickless",
			    samples_worth(profile->event, cpu->tickless));
		print(out, "}");
		before = ",\n  {";
	}
	print(out, "]");
}

static void print_handlers(struct output *out, const struct profile *profile)
{
	const char *before = "\n  {";

	print(out, ",\n \"interrupts\": [");
	FOR_EACH(const struct handler, handler, &profile->handlers) {
		json_text(out, before, "kind", context_name(handler->context));
		next_text(out, "handler", handler->name);
		next_number(out, "samples", handler->count);
		next_number(out, "weight", handler->weight);
		print(out, "}");
		before = ",\n  {";
	}
	print(out, "]");
}

static void print_samples(struct output *out, const struct row *row)
{
	next_number(out, "samples", row->self.counts[RUNNING]);
	next_number(out, "weight", row->self.weights[RUNNING]);
}

static void print_amounts(struct output *out, const char *before,
			  const struct row *row)
{
	json_number(out, before, "self", sum(row->self.counts));
	next_number(out, "total", sum(row->total.counts));
	next_number(out, "self_weight", sum(row->self.weights));
	next_number(out, "total_weight", sum(row->total.weights));
}

static void print_name(struct output *out, const char *before,
		       const struct function *function)
{
	json_text(out, before, "name", function->name);
	if (ON_HOST && function->inlined)
		print(out, ", \"inlined\": true");
}

static void print_thread(const struct view *view, const struct row *row)
{
	struct output *out = view->out;

	json_number(out, "", "pid", row->group.pid);
	next_number(out, "tid", row->group.tid);
	next_text(out, "comm", row->group.comm);
	print_samples(out, row);
}

static void print_module(const struct view *view, const struct row *row)
{
	struct output *out = view->out;
	const struct module *module =
		module_at(view->profile, row->function->module);

	json_text(out, "", "path", row->path);
	next_text(out, "build_id", build_id_text(view->profile, module));
	if (ON_HOST && module->symbol_file)
		next_text(out, "symbol_file", module->symbol_file);
	print_samples(out, row);
	next_number(out, "unnamed", row->unnamed);
	next_number(out, "total", sum(row->total.counts));
	next_number(out, "total_weight", sum(row->total.weights));
}

static void print_function(const struct view *view, const struct row *row)
{
	struct output *out = view->out;

	print_name(out, "", row->function);
	next_text(out, "module", row->path);
	print_amounts(out, ", ", row);
}

static void print_group(const struct view *view, const struct row *row)
{
	struct output *out = view->out;

	print_amounts(out, "", row);
	if (row->group.comm)
		next_text(out, "comm", row->group.comm);
	if (view->keys & 1 << BY_PID)
		next_number(out, "pid", row->group.pid);
	if (view->keys & 1 << BY_TID)
		next_number(out, "tid", row->group.tid);
	if (view->keys & 1 << BY_CPU)
		next_number(out, "cpu", row->group.cpu);
	if (view->keys & 1 << BY_STATE)
		next_text(out, "state", state_names[row->group.state]);
	if (ON_HOST && row->group.span)
		next_text(out, "span", row->group.span);
	else if (ON_HOST && view->keys & 1 << BY_SPAN)
		print(out, ", \"span\": null");
	if (row->path)
		next_text(out, "module", row->path);
	if (row->function_id)
		print_name(out, ", ", row->function);
}

static void print_rows(const struct view *view, const char *name, unsigned keys,
		       row_fn *print_row)
{
	struct output *out = view->out;
	struct rows rows;
	unsigned count = 0;

	make_rows(&rows, view, keys);
	print(out, ",\n \"%s\": [", name);
	FOR_EACH_IN(const struct row, row, &rows.shown) {
		print(out, "%s\n  {", count++ ? "," : "");
		print_row(view, row);
		if (view->profile->recording.flags & PSAMPLE_FLAG_OFF_CPU)
			print_numbers(out, ", ", "running blocked preempted",
				      row->total.counts);
		print(out, "}");
	}
	print(out, "]");
	free_rows(&rows, view);
}

void show_json(const struct view *view)
{
	print_recording(view->out, view->profile);
	print_diagnostics(view->out, view->profile);
	print_figures(view->out, view->profile);
	print_events(view->out, view->profile, true);
	print_events(view->out, view->profile, false);
	print_cpus(view->out, view->profile);
	if (ON_HOST)
		print_handlers(view->out, view->profile);
	print_rows(view, "threads", 1 << BY_COMM | 1 << BY_PID | 1 << BY_TID,
		   print_thread);
	print_rows(view, "modules", 1 << BY_MODULE, print_module);
	print_rows(view, "functions", 1 << BY_FUNCTION, print_function);
	if (view->keys)
		print_rows(view, "groups", view->keys, print_group);
	FOR_EACH_EXTENSION(extension, view->profile)
		if (extension->show_json)
			extension->show_json(extension, view);
	print(view->out, "}\n");
}
