#include "path.h"

/* In the .reg of an unknown value: it is the link that a call left behind. */
enum {
	PSAMPLE_STALE_LINK = 255
};

/* How far before a literal its load is looked for. */
enum {
	PSAMPLE_LITERAL_REACH = 1024
};

PSAMPLE_INTERNAL int psample_is_stack_base(const struct psample_abi *abi,
					   unsigned reg)
{
	return reg == abi->sp || reg == abi->roles[PSAMPLE_FRAME] ||
	       reg == abi->roles[PSAMPLE_FRAME2];
}

PSAMPLE_INTERNAL int psample_paths_mark(struct psample_paths *search,
					uint32_t at)
{
	uint8_t *byte = &search->seen[at / 16 % sizeof(search->seen)];
	unsigned bit = 1u << (at / 2 % 8), before = *byte & bit;

	*byte |= (uint8_t)bit;
	return before != 0;
}

static void psample_path_forget(struct psample_path *path, uint32_t regs)
{
	struct psample_saved *value;

	for (value = path->regs; regs; regs >>= 1, value++)
		if (regs & 1)
			value->where = value->reg = PSAMPLE_LOST;
}

PSAMPLE_INTERNAL void psample_paths_call(struct psample_paths *search)
{
	const struct psample_abi *abi = search->abi;
	unsigned link = abi->roles[PSAMPLE_RETURN];
	uint32_t scratch = 0x100f;

	if (PSAMPLE_IS(abi->machine, PSAMPLE_MIPS))
		scratch = 0x0300fffe;
	else if (PSAMPLE_IS(abi->machine, PSAMPLE_AARCH64))
		scratch = 0x0007ffff;
	else if (PSAMPLE_IS(abi->machine, PSAMPLE_RISCV))
		scratch = 0xf003fce0;
	psample_path_forget(&search->path, scratch | 1u << link);
	search->path.regs[link].reg = PSAMPLE_STALE_LINK;
}

PSAMPLE_INTERNAL void psample_paths_begin(struct psample_paths *search,
					  uint32_t pc, uint32_t goal)
{
	struct psample_path *path = &search->path;
	unsigned reg;

	memset(search->seen, 0, sizeof(search->seen));
	memset(path, 0, sizeof(*path));
	for (reg = 0; reg <= PSAMPLE_ZERO; reg++) {
		path->regs[reg].where = PSAMPLE_IN_REGISTER;
		path->regs[reg].reg = (uint8_t)reg;
	}
	psample_path_forget(path,
			    search->abi->pc < 32 ? 1u << search->abi->pc : 0);
	path->pc = pc;
	path->holds = PSAMPLE_ALWAYS;
	search->goal = goal;
	search->visits = search->nr_forks = 0;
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
	*best = search->forks[--search->nr_forks];
	return search->alive = 1;
}

static struct psample_saved psample_sum(struct psample_saved value,
					uint32_t addend)
{
	if (value.where == PSAMPLE_IN_REGISTER)
		value.offset = (int32_t)((uint32_t)value.offset + addend);
	else if (addend)
		value.where = value.reg = PSAMPLE_LOST;
	return value;
}

static int psample_is_constant(const struct psample_saved *value)
{
	return value->where == PSAMPLE_IN_REGISTER &&
	       value->reg == PSAMPLE_ZERO;
}

static struct psample_slot *psample_path_slot(struct psample_path *path,
					      struct psample_saved place)
{
	struct psample_slot *slot;

	for (slot = path->slots; slot < path->slots + path->nr_slots; slot++)
		if (slot->place.reg == place.reg &&
		    slot->place.offset == place.offset)
			return slot;
	return NULL;
}

static struct psample_saved psample_paths_load(struct psample_paths *search,
					       struct psample_saved place)
{
	struct psample_slot *slot = psample_path_slot(&search->path, place);
	uint32_t at = (uint32_t)place.offset;

	if (search->step.base == PSAMPLE_ZERO) {
		place.offset = (int32_t)psample_segment_word(&search->code, at);
	} else if (place.where != PSAMPLE_IN_REGISTER ||
		   place.reg == PSAMPLE_ZERO) {
		place.where = place.reg = PSAMPLE_LOST;
	} else if (slot) {
		place = slot->value;
	} else {
		place.where = PSAMPLE_AT_REGISTER;
	}
	return place;
}

/* Remembers only the stores that may be saving one of the roles. */
static void psample_paths_store(struct psample_paths *search, unsigned reg,
				struct psample_saved place)
{
	struct psample_path *path = &search->path;
	struct psample_slot *slot = psample_path_slot(path, place);
	const struct psample_saved *value = &path->regs[reg];
	const uint8_t *roles = search->abi->roles;
	unsigned role;
	int wanted = 0;

	/* This is the next function's prologue: the last call did not return.
	 */
	if (value->reg == PSAMPLE_STALE_LINK)
		search->alive = 0;
	if (place.where != PSAMPLE_IN_REGISTER || place.reg != search->abi->sp)
		return;
	for (role = 0; role < PSAMPLE_NR_ROLES; role++) {
		if (psample_is_initial(value, roles[role])) {
			path->stored |= (uint8_t)(1 << role);
			wanted = 1;
		}
		wanted |= reg == roles[role] &&
			  value->where == PSAMPLE_AT_REGISTER;
	}
	if (!slot && wanted && path->nr_slots < PSAMPLE_MAX_SLOTS)
		slot = &path->slots[path->nr_slots++];
	if (slot) {
		slot->place = place;
		slot->value = *value;
	}
}

/* Drops the slots that now lie below the stack pointer. */
static void psample_path_release(struct psample_path *path,
				 const struct psample_saved *sp)
{
	unsigned i;

	for (i = path->nr_slots; i--;)
		if (path->slots[i].place.reg == sp->reg &&
		    path->slots[i].place.offset < sp->offset)
			path->slots[i] = path->slots[--path->nr_slots];
}

static void psample_paths_apply(struct psample_paths *search)
{
	const struct psample_step *step = &search->step;
	struct psample_path *path = &search->path;
	struct psample_saved *regs = path->regs, *sp = &regs[search->abi->sp];
	struct psample_saved place =
		psample_sum(regs[step->base], step->offset);
	struct psample_saved from = regs[step->from], other = regs[step->other];
	uint32_t word = search->code.word;
	unsigned i;

	psample_paths_literals(search, step);
	for (i = 0; i < step->count; i++, place = psample_sum(place, word)) {
		struct psample_saved loaded;

		if (step->stores) {
			psample_paths_store(search, step->regs[i], place);
			continue;
		}
		loaded = psample_paths_load(search, place);
		if (step->regs[i] < PSAMPLE_ZERO)
			regs[step->regs[i]] = loaded;
	}
	if (step->to < PSAMPLE_ZERO) {
		if (!step->subtracts && psample_is_constant(&from)) {
			from = other;
			other = regs[step->from];
		}
		regs[step->to] = psample_sum(
			from, step->addend + (step->subtracts ?
						      -(uint32_t)other.offset :
						      (uint32_t)other.offset));
		if (!psample_is_constant(&other))
			psample_path_forget(path, 1u << step->to);
	}
	psample_path_forget(path, step->clobbers);
	if (sp->where != PSAMPLE_IN_REGISTER)
		search->dynamic = 1;
	else if (step->to == search->abi->sp)
		psample_path_release(path, sp);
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
	    (step->flow < PSAMPLE_CALL && step->to != search->abi->sp))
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
static enum psample_event psample_paths_step(struct psample_paths *search)
{
	struct psample_step *step = &search->step, jump;
	struct psample_path *path = &search->path;

	psample_step_at(&search->code, path->pc, step);
	/* A conditional epilogue is passed twice: done, and skipped. */
	if (psample_paths_mark(search, path->pc) &&
	    !psample_path_decides(path, step)) {
		search->alive = 0;
		return PSAMPLE_EXHAUSTED;
	}
	path->pc += step->size;
	if (!psample_paths_performs(search, path->pc))
		return PSAMPLE_EXHAUSTED;
	if (psample_allocates(search->abi, step))
		return PSAMPLE_AT_ALLOCATION;
	psample_paths_apply(search);
	search->destination = path->regs[step->via];
	if (PSAMPLE_CARRIES(PSAMPLE_MIPS) && step->delay) {
		jump = *step;
		psample_step_at(&search->code, path->pc, step);
		path->pc += step->size;
		if (jump.flow == PSAMPLE_JUMP &&
		    psample_allocates(search->abi, step)) {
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
		/* RISC-V's routines that save registers return through t0. */
		if (PSAMPLE_IS(search->abi->machine, PSAMPLE_RISCV) &&
		    psample_is_constant(&search->destination)) {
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

PSAMPLE_INTERNAL enum psample_event
psample_paths_next(struct psample_paths *search)
{
	struct psample_path *path = &search->path;

	if (search->alive && search->event == PSAMPLE_AT_ALLOCATION)
		psample_paths_apply(search);
	if (search->alive && search->event == PSAMPLE_AT_CALL) {
		psample_paths_call(search);
		path->calls++;
		psample_paths_fork(search, path->pc, PSAMPLE_ALWAYS);
		search->alive = 0;
	}
	search->event = PSAMPLE_EXHAUSTED;
	while (!search->event &&
	       (search->alive || psample_paths_resume(search))) {
		if (search->goal && path->pc == search->goal) {
			search->goal = 0;
			search->event = PSAMPLE_AT_GOAL;
		} else if (++search->visits > PSAMPLE_MAX_VISITS) {
			search->dropped = 1;
			break;
		} else {
			search->event = psample_paths_step(search);
		}
	}
	return search->event;
}

PSAMPLE_INTERNAL const struct psample_saved *
psample_saved_at(const struct psample_path *path, unsigned reg)
{
	unsigned i;

	for (i = 0; i < path->nr_slots; i++)
		if (psample_is_initial(&path->slots[i].value, reg))
			return &path->slots[i].place;
	return NULL;
}

PSAMPLE_INTERNAL void psample_paths_literals(struct psample_paths *search,
					     const struct psample_step *step)
{
	uint32_t i;

	if (step->base == PSAMPLE_ZERO)
		for (i = 0; i < 2u * step->count; i++)
			psample_paths_mark(search, step->offset + 2 * i);
}

PSAMPLE_INTERNAL void psample_paths_beware(struct psample_paths *search,
					   uint32_t pc)
{
	struct psample_step step;
	uint32_t at, words = 0;

	if (!(pc & 1 || PSAMPLE_IS(search->abi->machine, PSAMPLE_ARM)))
		return;
	/* Most pools hold offsets or addresses, whose top byte is 0 or 255. */
	at = (pc + 2) & ~3u;
	while ((psample_segment_word(&search->code, at + 4 * words) +
		(1 << 24)) >>
	       25)
		if (++words == 5)
			return;
	for (at = pc - PSAMPLE_LITERAL_REACH; at - pc > 1u << 31;
	     at += step.size) {
		psample_step_at(&search->code, at, &step);
		if (step.offset - (pc & ~1u) < 64)
			psample_paths_literals(search, &step);
	}
}
