/* The order in which paths are followed, and where each of them goes. */
#include "path.h"
#include "../base/system.h"

static uint32_t psample_stretch_of(uint32_t pc)
{
	return pc & ~62u;
}

static struct psample_known *psample_known_slot(struct psample_paths *search,
						uint32_t pc)
{
	return &search->known[(pc / 64 + search->code.elf->file.id * 97) %
			      PSAMPLE_NR_KNOWN];
}

const struct psample_rule *psample_known_rule(struct psample_paths *search,
					      uint32_t pc)
{
	const struct psample_known *known = psample_known_slot(search, pc);

	return known->stretch.at == psample_stretch_of(pc) &&
			       known->stretch.mask >> (pc / 2 % 32) & 1 &&
			       known->file == search->code.elf->file.id ?
		       &known->rule :
		       NULL;
}

int psample_paths_mark(struct psample_paths *search, uint32_t at)
{
	uint8_t *byte = &search->seen[at / 16 % sizeof(search->seen)];
	unsigned bit = 1u << (at / 2 % 8), before = *byte & bit;

	*byte |= (uint8_t)bit;
	search->dirty |= 1u << (at / 2048 % 32);
	return before != 0;
}

void psample_paths_unmark_all(struct psample_paths *search)
{
	size_t part = sizeof(search->seen) / 32;

	search->paused = 0;
	for (; search->dirty; search->dirty &= search->dirty - 1)
		memset(search->seen +
			       part * (size_t)__builtin_ctz(search->dirty),
		       0, part);
}

void psample_paths_begin(struct psample_paths *search, uint32_t pc,
			 uint32_t goal)
{
	struct psample_path *path = &search->path;

	psample_paths_unmark_all(search);
	psample_path_reset(path, search->arch);
	path->pc = pc;
	path->holds = PSAMPLE_ALWAYS;
	search->goal = goal;
	search->fuel += search->visits;
	search->visits =
		PSAMPLE_MIN(search->fuel, (uint32_t)PSAMPLE_MAX_VISITS);
	search->fuel -= search->visits;
	search->nr_forks = search->watch = search->wary = 0;
	search->dropped = search->dynamic = 0;
	search->alive = 1;
	search->event = PSAMPLE_EXHAUSTED;
}

/* Sets a copy of the path aside, to go on at @pc, where @holds is true. */
static void psample_paths_fork(struct psample_paths *search, uint32_t pc,
			       unsigned holds)
{
	struct psample_path *fork = &search->forks[search->nr_forks];

	if (search->nr_forks == PSAMPLE_MAX_FORKS) {
		search->dropped = 1;
		return;
	}
	search->nr_forks++;
	*fork = search->path;
	fork->pc = pc;
	fork->holds = (uint8_t)holds;
}

/* Any call may be one that never returns, so the fewest calls go first. */
static int psample_paths_resume(struct psample_paths *search)
{
	struct psample_path *fork, *best = search->forks;

	if (!search->nr_forks)
		return 0;
	for (fork = best; fork < search->forks + search->nr_forks; fork++)
		if (fork->calls <= best->calls)
			best = fork;
	search->path = *best;
	if (best != &search->forks[--search->nr_forks])
		*best = search->forks[search->nr_forks];
	return search->alive = 1;
}

static unsigned psample_path_condition(const struct psample_path *path,
				       const struct psample_step *step)
{
	return path->it ? path->it >> 4 : step->condition;
}

/* Whether @step has a condition, and the path knows if it holds. */
static int psample_path_decides(const struct psample_path *path,
				const struct psample_step *step)
{
	return path->holds < PSAMPLE_ALWAYS &&
	       (psample_path_condition(path, step) ^ path->holds) < 2;
}

/*
 * Whether the path performs the step. Where it matters and is not known, the
 * other case is set aside. Neighbours with one condition go the same way.
 */
static int psample_paths_performs(struct psample_paths *search, uint32_t next)
{
	const struct psample_step *step = &search->step;
	struct psample_path *path = &search->path;
	unsigned condition = psample_path_condition(path, step);
	int decided = psample_path_decides(path, step);

	if (path->it)
		path->it = path->it & 7 ? (uint8_t)((path->it & 0xe0) |
						    (path->it << 1 & 31)) :
					  0;
	else
		path->it = step->it;
	if (decided)
		return condition == path->holds;
	path->holds = PSAMPLE_ALWAYS;
	if (condition == PSAMPLE_ALWAYS ||
	    (step->flow < PSAMPLE_CALL && step->to != psample_sp(search)))
		return 1;
	if (step->flow >= PSAMPLE_CALL) {
		/* A delay slot runs on this way too, unless it is annulled. */
		if (step->delay == PSAMPLE_DELAYED_IF_TAKEN)
			next += 4;
		psample_paths_fork(search, next, PSAMPLE_ALWAYS);
		return 1;
	}
	psample_paths_fork(search, next, condition ^ 1);
	path->holds = (uint8_t)condition;
	return 1;
}

/* Takes one step. Returns its event, or PSAMPLE_EXHAUSTED if it has none. */
static enum psample_path_event psample_paths_step(struct psample_paths *search)
{
	struct psample_step *step = &search->step, jump;
	struct psample_path *path = &search->path;
	/* Marks are a halfword apart, and x86's instructions only a byte. */
	int shift = psample_has(search->arch, PSAMPLE_CALL_PUSHES);

	if (path->after_call)
		psample_paths_avoid_literals(search, path->pc);
	path->after_call = 0;
	psample_step_at(&search->code, path->pc, step);
	/* A conditional epilogue is passed twice: done, and skipped. */
	if (psample_paths_mark(search, path->pc << shift) &&
	    !psample_path_decides(path, step)) {
		search->alive = 0;
		return PSAMPLE_EXHAUSTED;
	}
	path->pc += step->size;
	if ((path->it | step->it || step->condition != PSAMPLE_ALWAYS ||
	     path->holds != PSAMPLE_ALWAYS) &&
	    !psample_paths_performs(search, path->pc))
		return PSAMPLE_EXHAUSTED;
	if (psample_allocates(search))
		return PSAMPLE_AT_ALLOCATION;
	psample_paths_apply(search);
	if (step->flow < PSAMPLE_CALL)
		return PSAMPLE_EXHAUSTED;
	search->destination = path->regs[step->via];
	if (psample_is_delayed(step)) {
		jump = *step;
		psample_step_at(&search->code, path->pc, step);
		path->pc += step->size;
		if (jump.flow == PSAMPLE_JUMP && psample_allocates(search)) {
			path->pc = jump.target;
			return PSAMPLE_AT_ALLOCATION;
		}
		psample_paths_apply(search);
		*step = jump;
	}
	switch (step->flow) {
	case PSAMPLE_CALL:
		return PSAMPLE_AT_CALL;
	case PSAMPLE_JUMP:
		path->pc = step->target;
		break;
	case PSAMPLE_SWITCH:
		path->pc = step->target;
		return PSAMPLE_AT_SWITCH;
	case PSAMPLE_INDIRECT:
		/* As routines that save registers for their callers return. */
		if (psample_is_constant(&search->destination)) {
			path->pc = (uint32_t)search->destination.offset;
			break;
		}
		/* fall through */
	case PSAMPLE_LEAVE:
		search->alive = 0;
		return PSAMPLE_AT_JUMP;
	case PSAMPLE_TRAP:
		search->alive = 0;
	}
	return PSAMPLE_EXHAUSTED;
}

/*
 * While a path has not touched its frame, it shares the rule of where it began.
 * Returns whether that is known here; if not, notes the place for later.
 */
static int psample_paths_watch(struct psample_paths *search)
{
	const struct psample_path *path = &search->path;
	struct psample_stretch *last = search->trail + search->trail_length;
	unsigned sp = psample_sp(search);
	const struct psample_saved *frame =
		&path->regs[psample_frame_register(search->arch, path->pc)];

	if (path->stored || path->after_call ||
	    !psample_is_initial(&path->regs[sp], sp))
		return 0;
	/* Once there is a frame pointer, alloca() may move sp. */
	if (frame->reg == sp && frame->where == PSAMPLE_IN_REGISTER)
		return 0;
	if (psample_known_rule(search, path->pc))
		return 1;
	/* Past a call, it may have run into other code. */
	if (path->calls || path->it || path->holds != PSAMPLE_ALWAYS)
		return 0;
	if (search->trail_length &&
	    last[-1].at == psample_stretch_of(path->pc)) {
		last--;
	} else if (search->trail_length < PSAMPLE_MAX_TRAIL) {
		search->trail_length++;
		last->at = psample_stretch_of(path->pc);
		last->mask = 0;
	} else {
		return 0;
	}
	last->mask |= 1u << (path->pc / 2 % 32);
	return 0;
}

void psample_paths_learn(struct psample_paths *search,
			 const struct psample_rule *rule)
{
	uint32_t file = search->code.elf->file.id;

	while (search->trail_length) {
		const struct psample_stretch *stretch =
			&search->trail[--search->trail_length];
		struct psample_known *known =
			psample_known_slot(search, stretch->at);

		if (known->file != file || known->stretch.at != stretch->at ||
		    memcmp(&known->rule, rule, sizeof(*rule)))
			known->stretch.mask = 0;
		known->file = file;
		known->stretch.at = stretch->at;
		known->stretch.mask |= stretch->mask;
		known->rule = *rule;
	}
}

int psample_paths_are_late(const struct psample_paths *search)
{
	return search->deadline &&
	       psample_now(PSAMPLE_THREAD_TIME) >= search->deadline;
}

static int psample_paths_pause(struct psample_paths *search)
{
	if (search->event || ++search->unlooked < PSAMPLE_VISITS_PER_LOOK)
		return 0;
	search->unlooked = 0;
	return search->paused = (uint8_t)psample_paths_are_late(search);
}

enum psample_path_event psample_paths_next(struct psample_paths *search)
{
	struct psample_path *path = &search->path;

	if (search->alive && search->event == PSAMPLE_AT_ALLOCATION)
		psample_paths_apply(search);
	if (search->alive && search->event == PSAMPLE_AT_CALL) {
		psample_paths_call(search);
		path->calls++;
		path->after_call = search->wary;
		psample_paths_fork(search, path->pc, PSAMPLE_ALWAYS);
		search->alive = 0;
	}
	search->event = PSAMPLE_EXHAUSTED;
	search->paused = 0;
	while (!search->event &&
	       (search->alive || psample_paths_resume(search))) {
		if (search->goal && path->pc == search->goal) {
			search->goal = 0;
			search->event = PSAMPLE_AT_GOAL;
		} else if (!search->visits) {
			search->dropped = 1;
			break;
		} else if (search->watch && psample_paths_watch(search)) {
			search->event = PSAMPLE_AT_KNOWN;
		} else {
			search->visits--;
			search->event = psample_paths_step(search);
			if (psample_paths_pause(search))
				break;
		}
	}
	return search->event;
}

void psample_paths_literals(struct psample_paths *search,
			    const struct psample_step *step)
{
	uint32_t i;

	if (step->base == PSAMPLE_ZERO)
		for (i = 0; i < 2u * step->count; i++)
			psample_paths_mark(search, step->offset + 2 * i);
}

void psample_paths_pools(struct psample_paths *search, uint32_t pc,
			 uint32_t before, uint32_t after)
{
	const struct psample_sieve *sieves = search->arch->decoding.literals;
	uint32_t stride = psample_stride(&search->code, pc), back = 0;
	struct psample_step step;

	if (!sieves || !sieves[pc & 1].mask)
		return;
	while ((back = psample_sift(&search->code, &sieves[pc & 1], pc,
				    back + stride, before)) <= before) {
		psample_step_at(&search->code, pc - back, &step);
		if (step.offset - (pc & ~1u) < after &&
		    !psample_splits(&search->code, pc - back))
			psample_paths_literals(search, &step);
	}
}

void psample_paths_avoid_literals(struct psample_paths *search, uint32_t pc)
{
	uint32_t at = (pc + 2) & ~3u, i, word;
	struct psample_step step;

	if (!search->arch->decoding.literals)
		return;
	/* A pool is aligned, by padding, and most of its words are small. */
	for (i = 0; i < 5; i++) {
		word = psample_segment_word(&search->code, at + 4 * i);
		if (psample_may_be_literal(word) &&
		    !(i &&
		      psample_splits(&search->code, at + 4 * i + 2 + (pc & 1))))
			break;
	}
	if (i == 5)
		return;
	if (pc & 2) {
		psample_step_at(&search->code, pc, &step);
		if (step.flow != PSAMPLE_PADDING && step.flow != PSAMPLE_TRAP)
			return;
	}
	psample_paths_pools(search, pc, PSAMPLE_LITERAL_REACH, 64);
}
