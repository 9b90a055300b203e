/* The JSON member "processes"; docs/processes.md lists what is in it. */
#include "cli/views/views.h"
#include "processes.h"

/* @value is in millionths if @digits is 6, and in thousandths if it is 3. */
static void print_fraction(struct output *out, const char *before,
			   uint64_t value, int digits)
{
	unsigned unit = digits == 6 ? 1000000 : 1000;

	print(out, digits == 6 ? "%s%llu.%06u" : "%s%llu.%03u", before,
	      ULL(value / unit), (unsigned)(value % unit));
}

static void print_truth(struct output *out, const char *key, bool truth)
{
	print(out, ", \"%s\": %s", key, truth ? "true" : "false");
}

static void print_args(struct output *out, const struct process *process)
{
	print(out, ", \"args\": [");
	for (const char **arg = process->args; arg && *arg; arg++) {
		print(out, arg == process->args ? "\"" : ", \"");
		print_escaped(out, *arg, AS_JSON);
		print(out, "\"");
	}
	print(out, "]");
	print_truth(out, "args_cut", process->flags & PROCESS_ARGS_CUT);
}

static void print_memory(struct output *out, const struct process *process)
{
	struct growth growth = growth_of(process);
	const char *before = "[";

	json_number(out, ", ", "peak_rss_kib", process->peak_kib);
	print(out,
	      ", \"rss_growth_kib\": %lld, \"rss_growth_kib_per_minute\": %lld, \"rss_kib\": [",
	      (long long)growth.kib, (long long)growth.kib_per_minute);
	FOR_EACH_IN(const struct rss_reading, reading, &process->readings) {
		print_fraction(out, before,
			       process->monotonic_start + reading->time, 6);
		print(out, ", %llu]", ULL(reading->kib));
		before = ", [";
	}
	print(out, "]");
}

static void print_process(struct output *out, const struct process *process)
{
	json_number(out, "{", "pid", process->pid);
	json_number(out, ", ", "ppid", process->ppid);
	json_text(out, ", ", "comm", process->comm);
	print_args(out, process);
	print_fraction(out, ", \"start\": ",
		       process->monotonic_start + process->start, 6);
	print_fraction(out, ", \"seconds\": ", lifetime_of(process), 6);
	print_fraction(out, ", \"own_seconds\": ", process->alone_us, 6);
	print_truth(out, "older", process->flags & PROCESS_OLDER);
	print_truth(out, "ended", has_ended(process));
	print_truth(out, "waited_for", process->waited_for);
	print_fraction(out, ", \"delay_seconds\": ", process->delay_us, 6);
	print_fraction(out, ", \"cpu_ms\": ", process->cpu_us, 3);
	print_fraction(out, ", \"cpu_ms_with_children\": ",
		       process->cpu_with_children_us, 3);
	print_truth(out, "cpu_estimated",
		    process->flags & PROCESS_CPU_ESTIMATED);
	print_memory(out, process);
	print(out, "}");
}

void show_processes_json(struct extension *self, const struct view *view)
{
	const char *before = "";

	(void)self;
	print(view->out, ",\n \"processes\": [");
	FOR_EACH_PROCESS(process, settle_processes(view->profile)) {
		print(view->out, "%s\n  ", before);
		print_process(view->out, process);
		before = ",";
	}
	print(view->out, "]");
}
