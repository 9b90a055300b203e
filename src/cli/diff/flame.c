/* A differential flame graph: the new profile's calls, against the old. */
#include "cli/export/flame.h"

#include "cli/views/summary.h"
#include "show.h"

/* Even the least change that is beyond the noise can be seen. */
enum {
	LEAST_HEAT = 25
};

/* A place in the tree of calls, in either profile. */
struct call {
	const char *name;
	uint32_t caller;
	/* The key ends here. */
	struct change change;
};

struct matcher {
	struct comparison *comparison;
	struct psample_table calls;
	uint32_t *call_ids; /* by node ID of the last tree that was added */
};

static struct call *call_at(const struct matcher *matcher, uint32_t node)
{
	return psample_table_at(&matcher->calls, matcher->call_ids[node]);
}

static const char *name_of(struct comparison *comparison, enum side side,
			   const struct tree *tree, const struct node *node)
{
	const char *name = node_name(tree, node);
	const struct change *change =
		psample_table_at(&comparison->changes,
				 comparison->change_ids[side][node->function]);

	return change ?
		       change->name :
		       profile_string(comparison->profiles, name, strlen(name));
}

/* A node comes after its parent. */
static void add_tree(struct matcher *matcher, enum side side, struct tree *tree)
{
	struct profile *first = matcher->comparison->profiles;

	psample_free(&first->memory, matcher->call_ids);
	matcher->call_ids =
		profile_alloc(first, tree->nodes.count + 1, sizeof(uint32_t));
	for (uint32_t id = 0; id <= tree->nodes.count; id++) {
		const struct node *node = node_at(tree, id);
		const struct call key = {
			.name = name_of(matcher->comparison, side, tree, node),
			.caller = matcher->call_ids[node->parent]
		};

		matcher->call_ids[id] = table_add(&matcher->calls, &key);
		add_samples(&call_at(matcher, id)->change.of[side],
			    sum(node->total.counts), weight_of(node));
	}
}

static struct flame_change describe(struct comparison *comparison,
				    struct change *change)
{
	struct profile *profile = &comparison->profiles[OLD];
	double old = cost(comparison, change, OLD),
	       new = cost(comparison, change, NEW);
	int heat =
		(int)((100 - LEAST_HEAT) * (new - old) / PSAMPLE_MAX(old, new));

	judge(comparison, change);
	return (struct flame_change){
		profile_format(profile, "; was %s, %s; %s%s",
			       weight_text(profile, profile->event,
					   change->of[OLD].weight),
			       share(change->of[OLD].weight,
				     comparison->total.of[OLD].weight)
				       .text,
			       growth(comparison, change).text,
			       change->time_noise ? ", within the noise" : ""),
		change->time_noise ?
			0 :
			heat + (new > old ? LEAST_HEAT : -LEAST_HEAT)
	};
}

/* The old profile's weight in calls that the new one does not make. */
static uint64_t weight_gone(const struct matcher *matcher)
{
	uint64_t weight = 0;

	FOR_EACH(const struct call, call, &matcher->calls) {
		const struct call *caller =
			psample_table_at(&matcher->calls, call->caller);

		if (!call->change.of[NEW].weight && caller &&
		    caller->change.of[NEW].weight)
			weight += call->change.of[OLD].weight;
	}
	return weight;
}

static const char *explain(const struct matcher *matcher)
{
	struct comparison *comparison = matcher->comparison;

	return profile_format(
		comparison->profiles,
		"Widths are of new; colours show the change in %s%s, and grey is within the noise. %s of old is in calls that are gone.",
		is_clock(comparison->profiles[OLD].event) ? "CPU time" :
							    "events",
		comparison->per_second ? " a second" : "",
		share(weight_gone(matcher), comparison->total.of[OLD].weight)
			.text);
}

/* A program that was renamed between the runs is still the same one. */
static bool has_one_command(struct profile *profile)
{
	const char *comm = NULL;

	FOR_EACH_IN(const struct count, count, &profile->event->counts) {
		const char *own = thread_at(profile, count->thread)->comm;

		if (comm && own != comm)
			return false;
		comm = own;
	}
	return true;
}

void show_changes_svg(struct output *out, struct comparison *comparison,
		      bool merge_threads)
{
	struct profile *old = &comparison->profiles[OLD],
		       *new = &comparison->profiles[NEW];
	const struct view view = { .profile = new,
				   .out = out,
				   .merge_threads = merge_threads ||
						    has_one_command(old) ||
						    has_one_command(new) };
	const char *summary[] = { describe_side(comparison, OLD),
				  describe_side(comparison, NEW), NULL };
	struct flame flame = { .view = &view,
			       .warned = old,
			       .summary = summary,
			       .nr_summary_lines = PSAMPLE_COUNT(summary) };
	struct matcher matcher = { .comparison = comparison };
	struct flame_change *changes;

	TABLE_INIT(&matcher.calls, old, struct call, caller);
	tree_top_down(&flame.tree, old, tree_keys(&view), NULL);
	add_tree(&matcher, OLD, &flame.tree);
	tree_free(&flame.tree);
	tree_top_down(&flame.tree, new, tree_keys(&view), NULL);
	add_tree(&matcher, NEW, &flame.tree);
	flame.changes = changes = profile_alloc(new, flame.tree.nodes.count + 1,
						sizeof(*changes));
	for (uint32_t id = 0; id <= flame.tree.nodes.count; id++)
		changes[id] =
			describe(comparison, &call_at(&matcher, id)->change);
	summary[2] = explain(&matcher);
	draw_flame(&flame);
	tree_free(&flame.tree);
	psample_free(&new->memory, changes);
	psample_free(&old->memory, matcher.call_ids);
	psample_table_free(&matcher.calls);
}
