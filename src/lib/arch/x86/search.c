/*
 * The return address is always on the stack here, so it is enough to follow sp:
 * forward to a return, or else from a prologue to the instruction in question.
 */
#include "x86.h"

enum {
	PSAMPLE_X86_DWARF_BP = 6,
	PSAMPLE_X86_DWARF_SP,
	PSAMPLE_X86_MAX_VISITS = 4096,
	PSAMPLE_X86_MAX_FORKS = 32,
	PSAMPLE_X86_MAX_PROLOGUES = 64,
	PSAMPLE_X86_MAX_FUNCTION_SIZE = 4096,
	PSAMPLE_X86_PROLOGUE_SIZE = 64
};

/* Values are told in terms of the registers where the search began. */
struct psample_x86_path {
	uint64_t at; /* a file offset */
	struct psample_saved sp, bp;
	struct psample_saved pushed_bp, bp_slot;
	struct psample_saved call; /* the highest sp at any call so far */
};

struct psample_x86_search {
	struct psample_cursor cur;
	struct psample_x86_path path, forks[PSAMPLE_X86_MAX_FORKS];
	unsigned nr_forks, visits, calls;
	uint8_t seen[1024]; /* a bit for each byte, modulo 8 KiB */
};

static void psample_x86_add(struct psample_saved *value, uint32_t addend)
{
	value->offset = (int32_t)((uint32_t)value->offset + addend);
}

static int psample_x86_comparable(const struct psample_saved *a,
				  const struct psample_saved *b)
{
	return a->where == PSAMPLE_IN_REGISTER &&
	       b->where == PSAMPLE_IN_REGISTER && a->reg == b->reg;
}

static void psample_x86_pop_bp(struct psample_x86_path *path)
{
	path->bp = path->sp;
	if (psample_x86_comparable(&path->sp, &path->bp_slot) &&
	    path->sp.offset == path->bp_slot.offset)
		path->bp = path->pushed_bp;
	else if (path->sp.where == PSAMPLE_IN_REGISTER)
		path->bp.where = PSAMPLE_AT_REGISTER;
	psample_x86_add(&path->sp, 8);
}

/* Other writes to bp can go unnoticed: they lie between a push and a pop. */
static void psample_x86_apply(struct psample_x86_path *path,
			      struct psample_x86_step step)
{
	switch (step.kind) {
	case PSAMPLE_X86_PUSH:
	case PSAMPLE_X86_PUSH_BP:
		psample_x86_add(&path->sp, (uint32_t)-8);
		if (step.kind == PSAMPLE_X86_PUSH_BP && !path->bp_slot.where) {
			path->bp_slot = path->sp;
			path->pushed_bp = path->bp;
		}
		break;
	case PSAMPLE_X86_POP:
		psample_x86_add(&path->sp, 8);
		break;
	case PSAMPLE_X86_LEAVE:
		path->sp = path->bp;
		/* fall through */
	case PSAMPLE_X86_POP_BP:
		psample_x86_pop_bp(path);
		break;
	case PSAMPLE_X86_SP_FROM_BP:
		path->sp = path->bp;
		/* fall through */
	case PSAMPLE_X86_ADD_SP:
		psample_x86_add(&path->sp, step.operand);
		break;
	case PSAMPLE_X86_BP_FROM_SP:
		path->bp = path->sp;
		psample_x86_add(&path->bp, step.operand);
		break;
	case PSAMPLE_X86_LOSE_SP:
		path->sp.where = PSAMPLE_LOST;
		break;
	case PSAMPLE_X86_CALL:
		if (!psample_x86_comparable(&path->sp, &path->call) ||
		    path->sp.offset > path->call.offset)
			path->call = path->sp;
		break;
	default:
		break;
	}
}

static void psample_x86_begin(struct psample_x86_search *search, uint64_t at)
{
	struct psample_x86_path *path = search->forks;

	memset(search->seen, 0, sizeof(search->seen));
	memset(path, 0, sizeof(*path));
	path->at = at;
	path->sp.where = path->bp.where = PSAMPLE_IN_REGISTER;
	path->sp.reg = PSAMPLE_X86_DWARF_SP;
	path->bp.reg = PSAMPLE_X86_DWARF_BP;
	search->nr_forks = 1;
	search->visits = 0;
}

/* Follows the next path to its end: the kind of its last step, or @goal. */
static unsigned psample_x86_follow(struct psample_x86_search *search,
				   uint64_t goal)
{
	struct psample_x86_path *path = &search->path;

	*path = search->forks[--search->nr_forks];
	while (path->at != goal && search->visits++ < PSAMPLE_X86_MAX_VISITS) {
		uint8_t *seen =
			&search->seen[path->at / 8 % sizeof(search->seen)];
		struct psample_x86_step step;
		uint64_t target;

		if (*seen >> path->at % 8 & 1)
			break;
		*seen |= (uint8_t)(1 << path->at % 8);
		search->cur.at = (size_t)path->at;
		search->cur.failed = 0;
		step = psample_x86_get_step(&search->cur);
		path->at = search->cur.at;
		target = path->at + (uint64_t)(int32_t)step.operand;
		psample_x86_apply(path, step);
		search->calls += step.kind == PSAMPLE_X86_CALL;
		if (step.kind > PSAMPLE_X86_JUMP)
			return step.kind;
		/* Past its frame record, V8's code pops any number of words. */
		if (!goal && path->bp.where == PSAMPLE_AT_REGISTER &&
		    path->bp.reg == PSAMPLE_X86_DWARF_BP && !path->bp.offset)
			return PSAMPLE_X86_RETURN;
		if (step.kind == PSAMPLE_X86_JUMP)
			path->at = target;
		if (step.kind == PSAMPLE_X86_BRANCH &&
		    search->nr_forks < PSAMPLE_X86_MAX_FORKS) {
			search->forks[search->nr_forks] = *path;
			search->forks[search->nr_forks++].at = target;
		}
	}
	return path->at == goal ? PSAMPLE_X86_OTHER : PSAMPLE_X86_TRAP;
}

/* Whether the path, which has ended in @kind, leaves a function. */
static int psample_x86_returns(const struct psample_x86_path *path,
			       unsigned kind)
{
	const struct psample_saved *sp = &path->sp;

	if (sp->where != PSAMPLE_IN_REGISTER ||
	    (sp->reg == PSAMPLE_X86_DWARF_SP && sp->offset < 0))
		return 0;
	/* After an epilogue, a computed jump is no switch but a tail call. */
	return kind == PSAMPLE_X86_RETURN ||
	       (kind == PSAMPLE_X86_COMPUTED_JUMP && sp->offset > 0);
}

/* Returns whether @rule is certain. If it has an .offset, it may be true. */
static int psample_x86_look_ahead(struct psample_x86_search *search,
				  uint64_t at, int returned,
				  struct psample_rule *rule)
{
	struct psample_x86_path *path = &search->path;

	psample_x86_begin(search, at);
	if (returned)
		search->forks->call = search->forks->sp;
	search->calls = (unsigned)returned;
	while (search->nr_forks) {
		if (!psample_x86_returns(path, psample_x86_follow(search, 0)))
			continue;
		rule->base = path->sp.reg;
		rule->offset = (int32_t)((uint32_t)path->sp.offset + 8);
		rule->saved[PSAMPLE_FRAME] = path->bp;
		if (path->bp.where == PSAMPLE_IN_REGISTER &&
		    path->bp.reg != PSAMPLE_X86_DWARF_BP)
			rule->saved[PSAMPLE_FRAME].where = PSAMPLE_LOST;
		/*
		 * A call with no frame around it is rare. More often it never
		 * returns, and the path has run on into the next function.
		 */
		if (!psample_x86_comparable(&path->sp, &path->call) ||
		    path->sp.offset > path->call.offset)
			return 1;
	}
	return 0;
}

/* Takes the frame that is built from @prologue to @at, if it is larger. */
static int psample_x86_try_prologue(struct psample_x86_search *search,
				    uint64_t prologue, uint64_t at,
				    struct psample_rule *rule)
{
	const struct psample_x86_path *path = &search->path;
	const struct psample_saved *base = &path->sp;
	struct psample_saved *bp = &rule->saved[PSAMPLE_FRAME];
	uint32_t size;

	psample_x86_begin(search, prologue);
	while (psample_x86_follow(search, at) != PSAMPLE_X86_OTHER)
		if (!search->nr_forks)
			return 0;
	/* Calls are made with sp a multiple of 16: half a prologue may show. */
	if (path->call.where && (8 - (uint32_t)path->call.offset) % 16)
		return 0;
	if (!base->where)
		base = &path->bp;
	size = 8 - (uint32_t)base->offset;
	if (base->where != PSAMPLE_IN_REGISTER ||
	    base->reg != PSAMPLE_X86_DWARF_SP || (int32_t)size <= rule->offset)
		return 0;
	rule->base = base == &path->sp ? PSAMPLE_X86_DWARF_SP :
					 PSAMPLE_X86_DWARF_BP;
	rule->offset = (int32_t)size;
	*bp = path->bp;
	if (path->bp_slot.where) {
		bp->where = PSAMPLE_AT_CFA;
		bp->offset = (int32_t)((uint32_t)path->bp_slot.offset - 8);
	} else if (bp->reg != PSAMPLE_X86_DWARF_BP) {
		bp->where = PSAMPLE_LOST;
	}
	return 1;
}

/*
 * Decoding from anywhere soon falls into step with the instructions. Of the
 * pushes before @at, the first in the prologue makes the largest frame.
 */
static int psample_x86_look_back(struct psample_x86_search *search, uint64_t at,
				 struct psample_rule *rule)
{
	uint32_t starts[PSAMPLE_X86_MAX_PROLOGUES], count = 0, tries;
	uint64_t limit =
		PSAMPLE_MIN(at, (unsigned)PSAMPLE_X86_MAX_FUNCTION_SIZE);
	struct psample_cursor *cur = &search->cur;

	for (cur->at = (size_t)(at - limit); cur->at < at;) {
		uint32_t back = (uint32_t)(at - cur->at);
		struct psample_x86_step step;

		cur->failed = 0;
		step = psample_x86_get_step(cur);
		if (step.kind == PSAMPLE_X86_PUSH ||
		    step.kind == PSAMPLE_X86_PUSH_BP ||
		    (step.kind == PSAMPLE_X86_ADD_SP && step.operand >> 31))
			starts[count++ % PSAMPLE_X86_MAX_PROLOGUES] = back;
		if (cur->failed)
			cur->at = (size_t)at - back + 1;
	}
	rule->offset = 0;
	for (tries = PSAMPLE_MIN(count, (unsigned)PSAMPLE_X86_MAX_PROLOGUES);
	     tries--;) {
		uint32_t back = starts[--count % PSAMPLE_X86_MAX_PROLOGUES];

		if (back <= limit &&
		    psample_x86_try_prologue(search, at - back, at, rule))
			limit = back + PSAMPLE_X86_PROLOGUE_SIZE;
	}
	return rule->offset != 0;
}

int psample_x86_rule(struct psample_elf *elf, uint64_t address, int returned,
		     struct psample_rule *rule)
{
	struct psample_x86_search search;
	struct psample_rule built;
	uint64_t at;

	search.cur = psample_elf_at(elf, address - (unsigned)returned);
	if (search.cur.failed)
		return 0;
	at = search.cur.at + (unsigned)returned;
	psample_leaf_rule(psample_arch_x86_64(), rule);
	rule->offset = 0;
	rule->saved[PSAMPLE_FRAME2].where = PSAMPLE_LOST;
	built = *rule;
	if (psample_x86_look_ahead(&search, at, returned, rule))
		return 1;
	/* With neither frame nor calls, it loops for ever or jumps onwards. */
	if (!search.calls)
		rule->offset = 8;
	if (psample_x86_look_back(&search, at, &built))
		*rule = built;
	return rule->offset != 0;
}

int psample_x86_may_jump(struct psample_elf *elf, uint64_t from, uint64_t to)
{
	struct psample_x86_search search;
	uint64_t goal;

	search.cur = psample_elf_at(elf, from);
	search.calls = 0;
	goal = search.cur.at + (to - from);
	psample_x86_begin(&search, search.cur.at);
	while (search.nr_forks) {
		unsigned kind = psample_x86_follow(&search, goal);

		if (kind == PSAMPLE_X86_OTHER ||
		    kind == PSAMPLE_X86_COMPUTED_JUMP)
			return 1;
	}
	return 0;
}
