/* The whole report for programs; docs/reports.md lists its members. */
#include "rows.h"
#include "summary.h"

typedef void row_fn(const struct view *view, const struct row *row);

/* Members for a run of figures; @keys has a NUL after each, and two at last. */
static void print_numbers(struct output *out, const char *before,
			  const char *keys, const uint64_t *numbers)
{
	for (; *keys; keys += strlen(keys) + 1, before = ", ")
		json_number(out, before, keys, *numbers++);
}

static void print_run(struct output *out, const struct profile *profile)
{
	const struct run *run = &profile->run;

	json_text(out, "{", "event", run->event);
	json_number(out, ", ", "frequency", run->frequency);
	json_number(out, ", ", "period", run->period);
	print(out, ", \"seconds\": %s", seconds(profile->elapsed).text);
	json_text(out, ",\n ", "command", run->command);
	json_text(out, ",\n ", "host", run->host);
	json_text(out, ", ", "kernel", run->release);
	json_text(out, ", ", "machine", run->machine);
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

static void print_figures(struct output *out, const struct profile *profile)
{
	const uint64_t *stats = profile->stats;

	json_number(out, ",\n ", "samples", samples_in(profile->selected));
	print_numbers(out, ", ", "lost\0throttled\0wakeups\0",
		      stats + PSAMPLE_STAT_LOST);
	json_number(out, ",\n ", "waiting", waiting_in(profile->selected));
	print_numbers(out, ", ", "blocked\0preempted\0",
		      profile->selected + PSAMPLE_STATE_BLOCKED);
	print_numbers(out, ",\n ", "duplicates\0other\0events\0",
		      stats + PSAMPLE_STAT_DUPLICATES);
	json_number(out, ",\n \"records\": {", "sample",
		    samples_in(profile->unfiltered));
	print_numbers(out, ", ", "mmap\0comm\0fork\0exit\0",
		      stats + PSAMPLE_STAT_MMAPS);
	json_number(out, ", ", "switch", stats[PSAMPLE_STAT_SWITCHES]);
	print_numbers(out, "},\n \"synthesized\": {",
		      "threads\0mappings\0kernel_threads\0",
		      stats + PSAMPLE_STAT_PROC_THREADS);
	json_number(out, "},\n \"stacks\": {", "whole",
		    stats[PSAMPLE_STAT_OUTCOMES]);
	json_number(out, ", ", "incomplete",
		    stacks_walked(profile) - stats[PSAMPLE_STAT_OUTCOMES]);
	print_numbers(out, ", \"reasons\": {\n  ",
		      "copy_too_small\0no_rule\0bad_return\0unreadable_code\0"
		      "too_deep\0no_registers\0broken_chain\0",
		      stats + PSAMPLE_STAT_OUTCOMES + 1);
	print(out, "}}");
}

static void print_cpus(struct output *out, const struct profile *profile)
{
	const char *before = "\n  {";

	print(out, ",\n \"cpus\": [");
	FOR_EACH(const struct cpu, cpu, &profile->cpus) {
		json_number(out, before, "cpu", cpu->number);
		print_numbers(out, ", ", "user\0kernel\0idle\0", cpu->samples);
		json_number(out, ", ", "unsampled",
			    cpu_time(profile, cpu) - samples_in(cpu->samples));
		print(out, "}");
		before = ",\n  {";
	}
	print(out, "]");
}

static void print_thread(const struct view *view, const struct row *row)
{
	json_number(view->out, "", "pid", row->group.pid);
	json_number(view->out, ", ", "tid", row->group.tid);
	json_text(view->out, ", ", "comm", row->group.comm);
	json_number(view->out, ", ", "samples", row->self.of[RUNNING]);
}

static void print_module(const struct view *view, const struct row *row)
{
	const struct module *module =
		module_at(view->profile, row->function->module);

	json_text(view->out, "", "path", row->path);
	json_text(view->out, ", ", "build_id",
		  build_id_text(view->profile, module));
	if (module->symbol_file)
		json_text(view->out, ", ", "symbol_file", module->symbol_file);
	json_number(view->out, ", ", "samples", row->self.of[RUNNING]);
	json_number(view->out, ", ", "unnamed", row->unnamed);
	json_number(view->out, ", ", "total", sum(&row->total));
}

static void print_function(const struct view *view, const struct row *row)
{
	json_text(view->out, "", "name", row->name);
	json_text(view->out, ", ", "module", row->path);
	json_number(view->out, ", ", "self", sum(&row->self));
	json_number(view->out, ", ", "total", sum(&row->total));
}

static void print_group(const struct view *view, const struct row *row)
{
	struct output *out = view->out;

	json_number(out, "", "self", sum(&row->self));
	json_number(out, ", ", "total", sum(&row->total));
	if (row->group.comm)
		json_text(out, ", ", "comm", row->group.comm);
	if (view->keys & 1 << BY_PID)
		json_number(out, ", ", "pid", row->group.pid);
	if (view->keys & 1 << BY_TID)
		json_number(out, ", ", "tid", row->group.tid);
	if (view->keys & 1 << BY_CPU)
		json_number(out, ", ", "cpu", row->group.cpu);
	if (view->keys & 1 << BY_STATE)
		json_text(out, ", ", "state", state_names[row->group.state]);
	if (row->path)
		json_text(out, ", ", "module", row->path);
	if (row->name)
		json_text(out, ", ", "name", row->name);
}

static void print_rows(const struct view *view, const char *name, unsigned keys,
		       row_fn *print_row)
{
	struct output *out = view->out;
	struct psample_table rows;
	unsigned count = 0;

	make_rows(&rows, view->profile, keys, view->by_total);
	print(out, ",\n \"%s\": [", name);
	FOR_EACH(const struct row, row, &rows) {
		if (sum(&row->total) < view->least ||
		    (view->rows && count == view->rows))
			continue;
		print(out, "%s\n  {", count++ ? "," : "");
		print_row(view, row);
		if (view->profile->run.flags & PSAMPLE_FLAG_OFF_CPU)
			print_numbers(out, ", ",
				      "running\0blocked\0preempted\0",
				      row->total.of);
		print(out, "}");
	}
	print(out, "]");
	psample_table_free(&rows);
}

void show_json(const struct view *view)
{
	print_run(view->out, view->profile);
	print_figures(view->out, view->profile);
	print_cpus(view->out, view->profile);
	print_rows(view, "threads", 1 << BY_COMM | 1 << BY_PID | 1 << BY_TID,
		   print_thread);
	print_rows(view, "modules", 1 << BY_MODULE, print_module);
	print_rows(view, "functions", 1 << BY_FUNCTION, print_function);
	if (view->keys)
		print_rows(view, "groups", view->keys, print_group);
	print(view->out, "}\n");
}
