/* What instructions do to the symbolic registers and stack of a path. */
#include "path.h"

/* In the .reg of an unknown value: it is the link that a call left behind. */
enum {
	PSAMPLE_STALE_LINK = 255
};

static void psample_path_forget(struct psample_path *path, uint32_t regs)
{
	while (regs) {
		unsigned reg = 31 - (unsigned)__builtin_clz(regs);

		path->regs[reg].where = path->regs[reg].reg = PSAMPLE_LOST;
		regs ^= 1u << reg;
	}
}

void psample_paths_call(struct psample_paths *search)
{
	const struct psample_arch *arch = psample_fold(search->arch);
	unsigned link = arch->roles[PSAMPLE_RETURN];

	psample_path_forget(&search->path, arch->scratch | 1u << link);
	search->path.regs[link].reg = PSAMPLE_STALE_LINK;
}

void psample_path_reset(struct psample_path *path,
			const struct psample_arch *arch)
{
	unsigned reg;

	memset(path, 0, sizeof(*path));
	for (reg = 0; reg <= PSAMPLE_ZERO; reg++) {
		path->regs[reg].where = PSAMPLE_IN_REGISTER;
		path->regs[reg].reg = (uint8_t)reg;
	}
	if (arch->pc < PSAMPLE_ZERO)
		psample_path_forget(path, 1u << arch->pc);
}

static void psample_offset_by(struct psample_saved *value, uint32_t addend)
{
	if (value->where == PSAMPLE_IN_REGISTER)
		value->offset = (int32_t)((uint32_t)value->offset + addend);
	else if (addend)
		value->where = value->reg = PSAMPLE_LOST;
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
	const uint8_t *roles = search->arch->roles;
	unsigned role;
	int wanted = 0;

	/* The next function's prologue: the last call did not return. */
	if (value->reg == PSAMPLE_STALE_LINK)
		search->alive = 0;
	if (place.where != PSAMPLE_IN_REGISTER ||
	    place.reg != psample_sp(search))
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

static void psample_paths_move(struct psample_paths *search)
{
	const struct psample_step *step = &search->step;
	struct psample_saved *regs = search->path.regs;
	struct psample_saved place = regs[step->base], loaded;
	unsigned i;

	if (step->base == PSAMPLE_ZERO)
		psample_paths_literals(search, step);
	psample_offset_by(&place, step->offset);
	for (i = 0; i < step->count; i++) {
		if (step->stores) {
			psample_paths_store(search, step->regs[i], place);
		} else if (step->regs[i] < PSAMPLE_ZERO) {
			loaded = psample_paths_load(search, place);
			regs[step->regs[i]] = loaded;
		}
		psample_offset_by(&place, search->arch->word);
	}
}

static void psample_path_sum(struct psample_path *path,
			     const struct psample_step *step)
{
	const struct psample_saved *from = &path->regs[step->from];
	const struct psample_saved *other = &path->regs[step->other];
	struct psample_saved *to = &path->regs[step->to];
	uint32_t addend;

	if (!step->subtracts && psample_is_constant(from)) {
		from = other;
		other = &path->regs[step->from];
	}
	if (!psample_is_constant(other)) {
		to->where = to->reg = PSAMPLE_LOST;
		return;
	}
	addend = step->subtracts ? -(uint32_t)other->offset :
				   (uint32_t)other->offset;
	*to = *from;
	psample_offset_by(to, step->addend + addend);
}

void psample_paths_apply(struct psample_paths *search)
{
	const struct psample_step *step = &search->step;
	struct psample_path *path = &search->path;
	struct psample_saved *sp = &path->regs[psample_sp(search)];

	if (step->to < PSAMPLE_ZERO)
		psample_path_sum(path, step);
	if (step->count)
		psample_paths_move(search);
	if (step->clobbers)
		psample_path_forget(path, step->clobbers);
	/* Assembly that aligns its stack keeps the old sp on it. */
	if (sp->where == PSAMPLE_AT_REGISTER && sp->reg == psample_sp(search) &&
	    !path->loaded_sp.where && search->wary) {
		path->loaded_sp = *sp;
		sp->where = PSAMPLE_IN_REGISTER;
		sp->reg = PSAMPLE_LOADED_SP;
		sp->offset = 0;
	}
	if (sp->where != PSAMPLE_IN_REGISTER)
		search->dynamic = 1;
	else if (step->to == psample_sp(search))
		psample_path_release(path, sp);
}

const struct psample_saved *psample_saved_at(const struct psample_path *path,
					     unsigned reg)
{
	unsigned i;

	for (i = 0; i < path->nr_slots; i++)
		if (psample_is_initial(&path->slots[i].value, reg))
			return &path->slots[i].place;
	return NULL;
}
