/* The stalls for programs; docs/stalls.md lists the members. */
#include "cli/views/views.h"
#include "parts.h"
#include "stalls.h"

static void json_ms(struct output *out, const char *before, const char *key,
		    uint64_t microseconds)
{
	print(out, "%s\"%s\": %s", before, key,
	      seconds(microseconds * 1000).text);
}

static void print_task(struct output *out, uint32_t pid, uint32_t tid,
		       const char *comm)
{
	json_number(out, "{", "pid", pid);
	json_number(out, ", ", "tid", tid);
	json_text(out, ", ", "comm", comm);
}

static void print_owner(struct output *out, const struct loop *loop)
{
	print_task(out, loop->track->pid, loop->track->tid, loop->track->comm);
	if (loop->span)
		json_text(out, ", ", "span", loop->span);
	else
		print(out, ", \"span\": null");
	json_ms(out, ", ", "usual_ms", loop->length.median);
}

/* The functions of @path that follow its first @skipped. */
static void print_names(struct output *out, const struct paths *paths,
			uint32_t path, uint32_t skipped)
{
	if (path_depth(paths, path) <= skipped)
		return;
	print_names(out, paths, path_at(paths, path)->caller, skipped);
	print(out, "%s\"", path_depth(paths, path) > skipped + 1 ? ", " : "");
	print_escaped(out, path_function(paths, path)->name, AS_JSON);
	print(out, "\"");
}

static void print_link(struct output *out, struct paths *paths,
		       const struct chain *chain, unsigned index)
{
	const struct part *part = &chain->links[index];
	const struct profile *profile = paths->profile;

	json_text(out, "", "state", activity_names[part->activity]);
	json_ms(out, ", ", "ms", part->time);
	print(out, ", \"stack\": [");
	print_names(out, paths, part->path, 0);
	print(out, "], \"kernel\": [");
	if (part->stack) {
		uint32_t user =
			whole_path(paths, user_stack(profile, part->stack));

		print_names(out, paths, whole_path(paths, part->stack),
			    path_depth(paths, user));
	}
	print(out, "], \"by\": ");
	if (!part->cause) {
		print(out, "null");
		return;
	}
	if (part->by) {
		const struct thread *by = thread_at(profile, part->by);

		print_task(out, by->pid, by->tid, by->comm);
	} else {
		print_task(out, 0, 0,
			   part->cause == PSAMPLE_CAUSE_TIMER ? "[timer]" :
								"[interrupt]");
	}
	print(out, ", ");
	if (index + 1 < chain->length)
		print_link(out, paths, chain, index + 1);
	else
		print(out, "\"stack\": [], \"by\": null");
	print(out, "}");
}

static void print_stall(struct stalls *stalls, struct output *out,
			const struct stall *stall)
{
	const struct loop *loop = loop_at(&stalls->cycles, stall->loop);
	struct psample_table parts;
	const char *before = "";

	print_owner(out, loop);
	print(out, ", \"start\": %llu.%06llu", ULL(stall->time.start / 1000000),
	      ULL(stall->time.start % 1000000));
	json_ms(out, ", ", "ms", length_of(stall->time));
	print(out, ", \"finished\": %s, \"parts\": [",
	      stall->unfinished ? "false" : "true");
	find_parts(&parts, &stalls->paths, loop->track, stall->time);
	FOR_EACH(const struct part, part, &parts) {
		struct chain chain = follow_part(
			&stalls->history, &stalls->paths, loop->track, part);

		print(out, "%s\n   {", before);
		print_link(out, &stalls->paths, &chain, 0);
		print(out, "}");
		before = ",";
	}
	print(out, "]}");
	psample_table_free(&parts);
}

static void print_loop(struct output *out, const struct loop *loop)
{
	print_owner(out, loop);
	json_number(out, ", ", "count", loop->length.count);
	json_number(out, ", ", "stalls", loop->nr_stalls);
	if (loop->period)
		json_ms(out, ", ", "period_ms", loop->period);
	else
		print(out, ", \"period_ms\": null");
	if (!loop->latency.count) {
		print(out, ", \"latency_ms\": null}");
		return;
	}
	json_ms(out, ", \"latency_ms\": {", "median", loop->latency.median);
	json_ms(out, ", ", "p99", loop->latency.p99);
	json_ms(out, ", ", "worst", loop->latency.worst);
	print(out, "}}");
}

void show_stalls_json(struct extension *self, const struct view *view)
{
	struct stalls *stalls = (struct stalls *)self;
	struct output *out = view->out;
	unsigned count = 0;

	print(out, ",\n \"cycles\": [");
	FOR_EACH_IN(const struct loop, loop, &stalls->cycles.loops) {
		print(out, "%s\n  ", count++ ? "," : "");
		print_loop(out, loop);
	}
	print(out, "],\n \"stalls\": [");
	count = 0;
	FOR_EACH_IN(const struct stall, stall, &stalls->cycles.stalls) {
		if (view->rows && count == view->rows)
			break;
		print(out, "%s\n  ", count++ ? "," : "");
		print_stall(stalls, out, stall);
	}
	print(out, "]");
}
