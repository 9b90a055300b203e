#include "unwinding.h"

/* A frame pointer further from sp than this is taken for something else. */
enum {
	PSAMPLE_MAX_RECORD_DISTANCE = 1 << 20
};

/* Ends the walk; like every step that cannot go on, it returns 0. */
static int psample_unwind_end(struct psample_unwinding *walk,
			      enum psample_outcome outcome)
{
	if (walk->near_entry && (outcome == PSAMPLE_STACK_NO_RULE ||
				 outcome == PSAMPLE_STACK_BAD_RETURN))
		outcome = PSAMPLE_STACK_WHOLE;
	walk->outcome = outcome;
	return 0;
}

/* The bytes of the word at @address in the thread itself, or NULL. */
static const uint8_t *psample_live_word(const struct psample_unwinding *walk,
					psample_word address)
{
	const struct psample_locator *locator = walk->locator;
	struct psample_window *window = walk->window;
	psample_word start = address & ~(psample_word)(PSAMPLE_WINDOW_SIZE - 1);

	if (!window || !start || address % walk->snapshot->word ||
	    (start != window->start &&
	     !locator->peek(locator->context, start, window->bytes)))
		return NULL;
	window->start = start;
	return window->bytes + (address - start);
}

int psample_unwind_load(struct psample_unwinding *walk, psample_word address,
			psample_word *value)
{
	const struct psample_snapshot *snapshot = walk->snapshot;
	psample_word offset = (address - walk->bottom) & walk->mask;
	const uint8_t *bytes = offset < snapshot->stack_size &&
					       snapshot->stack_size - offset >=
						       snapshot->word ?
				       snapshot->stack + offset :
				       psample_live_word(walk, address);

	walk->ran_out = !bytes && address >= walk->bottom;
	if (!bytes)
		return psample_unwind_end(walk,
					  snapshot->cut && walk->ran_out ?
						  PSAMPLE_STACK_COPY_TOO_SMALL :
						  PSAMPLE_STACK_BAD_RETURN);
	if (walk->native)
		memcpy(value, bytes, sizeof(*value));
	else
		*value = (psample_word)psample_decode(bytes, snapshot->word,
						      snapshot->big_endian);
	return 1;
}

/* Any register of an interrupted frame. */
static int psample_unwind_interrupted(struct psample_unwinding *walk,
				      unsigned reg, psample_word *value)
{
	const struct psample_snapshot *snapshot = walk->snapshot;
	const struct psample_arch *arch = psample_fold(walk->arch);

	if (reg > (arch->pc ? arch->pc : 31u) ||
	    (reg < 32 && walk->lost >> reg & 1))
		return psample_unwind_end(walk, PSAMPLE_STACK_NO_RULE);
	if (walk->context)
		return psample_unwind_load(
			walk,
			walk->context + (arch->signals.offset_of ?
						 arch->signals.offset_of(
							 reg, snapshot->word,
							 snapshot->big_endian) :
						 reg * snapshot->word),
			value);
	reg = psample_perf_number(arch, reg);
	*value = (psample_word)snapshot->regs[reg] & walk->mask;
	return snapshot->known >> reg & 1 ||
	       psample_unwind_end(walk, PSAMPLE_STACK_NO_REGISTERS);
}

int psample_unwind_register(struct psample_unwinding *walk, unsigned reg,
			    psample_word *value)
{
	unsigned role;

	*value = walk->sp;
	if (reg == walk->arch->sp)
		return 1;
	if (!walk->returned)
		return psample_unwind_interrupted(walk, reg, value);
	for (role = PSAMPLE_FRAME; role < PSAMPLE_NR_ROLES; role++) {
		*value = walk->values[role];
		if (reg == walk->arch->roles[role])
			return walk->known >> role & 1 ||
			       psample_unwind_end(walk, PSAMPLE_STACK_NO_RULE);
	}
	/* Assembly keeps things in others, which its callees leave alone. */
	if (!psample_unwind_interrupted(walk, reg, value))
		return 0;
	walk->lost |= 1u << reg % 32;
	walk->doubt = PSAMPLE_DOUBT;
	return 1;
}

/* Moves to the frame that the sample, or the signal at @context, stopped. */
static int psample_unwind_resume(struct psample_unwinding *walk,
				 psample_word context)
{
	walk->context = context;
	walk->returned = walk->by_record = 0;
	walk->lost = 0;
	return psample_unwind_interrupted(walk, walk->arch->pc, walk->values) &&
	       psample_unwind_interrupted(walk, walk->arch->sp, &walk->sp);
}

/* Finds the caller's value of the register that plays @role. */
static int psample_unwind_recover(struct psample_unwinding *walk, unsigned role,
				  psample_word cfa, psample_word *value)
{
	const struct psample_saved *saved = &walk->rule->saved[role];
	psample_word slot = cfa;

	if (saved->where == PSAMPLE_LOST)
		return psample_unwind_end(walk, PSAMPLE_STACK_NO_RULE);
	if (saved->where == PSAMPLE_IN_REGISTER)
		return psample_unwind_register(walk, saved->reg, value);
	if (saved->where == PSAMPLE_AT_REGISTER &&
	    !psample_unwind_register(walk, saved->reg, &slot))
		return 0;
	slot += (psample_word)saved->offset;
	/* Tables do not bother to say that an epilogue has popped it. */
	if (slot < walk->sp && !walk->returned && role != PSAMPLE_RETURN)
		return psample_unwind_register(walk, walk->arch->roles[role],
					       value);
	if (role == PSAMPLE_RETURN)
		walk->link_slot = slot;
	return psample_unwind_load(walk, slot, value);
}

static int psample_unwind_cfa(struct psample_unwinding *walk, psample_word *cfa)
{
	const struct psample_rule *rule = walk->rule;
	const struct psample_saved *frame = &rule->saved[PSAMPLE_FRAME];

	/*
	 * If a record may lie anywhere in its frame, the last one did
	 * not tell sp. This frame's own record is the way back in.
	 */
	if (walk->by_record && rule->base == walk->arch->sp &&
	    frame->where == PSAMPLE_AT_CFA &&
	    psample_has(walk->arch, PSAMPLE_RECORD_FLOATS)) {
		*cfa = walk->values[PSAMPLE_FRAME] -
		       (psample_word)frame->offset;
		return 1;
	}
	if (!psample_unwind_register(walk, rule->base, cfa))
		return 0;
	*cfa = (*cfa + (psample_word)rule->offset) & walk->mask;
	if (rule->flags & PSAMPLE_RULE_INDIRECT) {
		if (!psample_unwind_load(walk, *cfa, cfa))
			return 0;
		*cfa = *cfa + (psample_word)rule->addend;
	}
	return 1;
}

static int psample_unwind_apply(struct psample_unwinding *walk)
{
	psample_word cfa, values[PSAMPLE_NR_ROLES] = { 0 };
	unsigned role, known = 0;

	if (walk->rule->flags & PSAMPLE_RULE_SIGNAL)
		return psample_unwind_resume(
			walk, walk->sp + (psample_word)walk->rule->offset);
	if (!psample_unwind_cfa(walk, &cfa))
		return 0;
	/* A link in a register serves once, so that no walk is endless. */
	if (cfa < walk->sp + (walk->returned &&
			      walk->rule->saved[PSAMPLE_RETURN].where !=
				      PSAMPLE_IN_REGISTER))
		return psample_unwind_end(walk, PSAMPLE_STACK_BAD_RETURN);
	for (role = 0; role < PSAMPLE_NR_ROLES; role++) {
		if (psample_unwind_recover(walk, role, cfa, &values[role]))
			known |= 1u << role;
		else if (role == PSAMPLE_RETURN)
			return 0;
	}
	memcpy(walk->values, values, sizeof(values));
	walk->known = known;
	walk->sp = cfa;
	walk->returned = 1;
	walk->by_record = 0;
	return 1;
}

/* Why a frame without a rule could not be left. */
static int psample_unwind_stuck(struct psample_unwinding *walk)
{
	return psample_unwind_end(walk, walk->readable ?
						PSAMPLE_STACK_NO_RULE :
						PSAMPLE_STACK_UNREADABLE_CODE);
}

/* Whether a chain of frame pointers has come to its end, a null. */
static int psample_unwind_chain_ended(const struct psample_unwinding *walk)
{
	return walk->by_record && !walk->values[PSAMPLE_FRAME];
}

/* The rule of a function with a frame record. Returns whether there is one. */
static int psample_record_rule(const struct psample_arch *arch, int32_t word,
			       struct psample_rule *rule)
{
	memset(rule, 0, sizeof(*rule));
	rule->base = arch->roles[PSAMPLE_FRAME];
	rule->offset = psample_has(arch, PSAMPLE_RECORD_AT_FP) ? 2 * word : 0;
	rule->saved[PSAMPLE_RETURN].where = PSAMPLE_AT_CFA;
	rule->saved[PSAMPLE_RETURN].offset = -word;
	rule->saved[PSAMPLE_FRAME].where = PSAMPLE_AT_CFA;
	rule->saved[PSAMPLE_FRAME].offset = -2 * word;
	return psample_has(arch,
			   PSAMPLE_RECORD_AT_FP | PSAMPLE_RECORD_BELOW_FP);
}

int psample_unwind_leave(struct psample_unwinding *walk)
{
	const struct psample_arch *arch = psample_fold(walk->arch);
	psample_word record;

	if (walk->rule)
		return psample_unwind_apply(walk);
	if (psample_unwind_chain_ended(walk) && !walk->doubt)
		return psample_unwind_end(walk, PSAMPLE_STACK_WHOLE);
	/*
	 * Decoders find the record of any function that has one. Where they
	 * fail, the frame pointer is some caller's, and would skip another.
	 */
	if ((walk->readable && psample_decodes(arch)) ||
	    !psample_record_rule(arch, walk->snapshot->word, &walk->made) ||
	    !psample_unwind_register(walk, walk->made.base, &record) ||
	    record - walk->sp > PSAMPLE_MAX_RECORD_DISTANCE || record & 3)
		return psample_unwind_stuck(walk);
	walk->rule = &walk->made;
	if (!psample_unwind_apply(walk))
		return walk->outcome == PSAMPLE_STACK_COPY_TOO_SMALL ?
			       0 :
			       psample_unwind_stuck(walk);
	walk->by_record = 1;
	return 1;
}

int psample_unwind_locate(const struct psample_unwinding *walk,
			  psample_word *pc, struct psample_place *place)
{
	/* A signature fills what the kernel's size of addresses leaves free. */
	static const uint8_t address_bits[] = { 48, 47, 42, 39 };
	const struct psample_locator *locator = walk->locator;
	unsigned i;

	if (!psample_has(walk->arch, PSAMPLE_SIGNS_RETURNS))
		return locator->locate(locator->context,
				       *pc & ~psample_mode_bit(walk->arch),
				       place);
	for (i = 0; i < sizeof(address_bits); i++) {
		uint64_t plain = *pc & (((uint64_t)1 << address_bits[i]) - 1);

		if ((!i || plain != *pc) &&
		    locator->locate(locator->context, plain, place)) {
			*pc = (psample_word)plain;
			return 1;
		}
	}
	return 0;
}

static void psample_unwind_kernel_page(struct psample_unwinding *walk,
				       const char *path)
{
	psample_word top = 0;

	psample_unwind_load(walk, walk->sp, &top);
	if (walk->arch->signals.page_rule &&
	    walk->arch->signals.page_rule(path, top, &walk->made))
		walk->rule = &walk->made;
}

static int psample_unwind_has_no_frame(const struct psample_unwinding *walk)
{
	return walk->known >> PSAMPLE_FRAME & 1 && !walk->values[PSAMPLE_FRAME];
}

/* Start-up code that jumps onwards leaves a null for both link and frame. */
static int psample_unwind_at_start(const struct psample_unwinding *walk)
{
	return !walk->by_record && !walk->values[PSAMPLE_RETURN] &&
	       psample_unwind_has_no_frame(walk);
}

/*
 * A coroutine's first function returns to where it was told: to the start of a
 * function, or to anywhere, but with a null frame pointer.
 */
static int psample_unwind_is_planted(const struct psample_unwinding *walk,
				     const struct psample_site *site)
{
	if (walk->by_record)
		return psample_unwind_chain_ended(walk);
	return site->finding == PSAMPLE_SITE_PLANTED ||
	       (walk->snapshot->word == 8 && psample_unwind_has_no_frame(walk));
}

/* Whether sp is where a process starts: at argc, and that many pointers. */
static int psample_unwind_at_arguments(struct psample_unwinding *walk)
{
	psample_word word = walk->snapshot->word, count = 0, first = 0, end = 0;

	return psample_unwind_load(walk, walk->sp, &count) &&
	       count - 1 < UINT16_MAX &&
	       psample_unwind_load(walk, walk->sp + word, &first) &&
	       first > walk->sp &&
	       psample_unwind_load(walk, walk->sp + (count + 1) * word, &end) &&
	       !end;
}

/* Above start-up code lie pointers into the stack, which may be executable. */
static int psample_unwind_is_argument(const struct psample_unwinding *walk,
				      const struct psample_place *place)
{
	psample_word sp = walk->sp;
	struct psample_place stack;

	return walk->near_entry && !place->elf &&
	       psample_unwind_locate(walk, &sp, &stack);
}

/* The walk has come to something that is not a return address. */
static int psample_unwind_reject(struct psample_unwinding *walk,
				 int ends_thread)
{
	if ((ends_thread || psample_has(walk->arch, PSAMPLE_EXEC_KEEPS_LINK)) &&
	    psample_unwind_at_arguments(walk))
		return psample_unwind_end(walk, PSAMPLE_STACK_WHOLE);
	walk->unsure = ends_thread && !walk->doubt;
	if (walk->unsure)
		return psample_unwind_end(walk, PSAMPLE_STACK_WHOLE);
	return walk->by_record ?
		       psample_unwind_stuck(walk) :
		       psample_unwind_end(walk, PSAMPLE_STACK_BAD_RETURN);
}

struct psample_site *psample_site_in(const struct psample_unwinding *walk,
				     const struct psample_place *place,
				     psample_word pc, int returned)
{
	if (!place->elf || place->elf->machine != walk->arch->machine)
		return NULL;
	pc = (psample_word)place->address | (pc & psample_mode_bit(walk->arch));
	return psample_site_at(walk->unwinder, place->elf, pc, returned);
}

int psample_unwind_enter(struct psample_unwinding *walk)
{
	struct psample_trace *trace = walk->trace;
	struct psample_place *place = &trace->places[trace->depth];
	const struct psample_arch *arch = psample_fold(walk->arch);
	const struct psample_site *site;

	if (trace->depth >= trace->capacity)
		return psample_unwind_end(walk, PSAMPLE_STACK_TOO_DEEP);
	if (!psample_unwind_locate(walk, walk->values, place) ||
	    psample_unwind_is_argument(walk, place)) {
		if (walk->returned)
			return psample_unwind_reject(
				walk, psample_unwind_at_start(walk));
		trace->depth += !walk->context;
		return psample_unwind_end(walk, PSAMPLE_STACK_UNREADABLE_CODE);
	}
	walk->rule = NULL;
	site = psample_site_in(walk, place, walk->values[0], walk->returned);
	if (site) {
		walk->address = site->address;
		if (site->finding >= PSAMPLE_SITE_NO_CALL)
			return psample_unwind_reject(
				walk, psample_unwind_is_planted(walk, site));
		if (site->finding == PSAMPLE_SITE_RULE)
			walk->rule = &site->rule;
		if (site->in_syscall && !walk->context)
			walk->lost = ~(arch->scratch |
				       1u << arch->roles[PSAMPLE_RETURN]);
		walk->readable = 1;
		walk->near_entry = site->near_entry;
	} else {
		psample_unwind_kernel_page(walk, place->path);
		walk->readable = walk->near_entry = 0;
	}
	trace->depth++;
	walk->doubt -= walk->doubt > 0;
	if (walk->returned &&
	    !(walk->rule && walk->rule->flags & PSAMPLE_RULE_SIGNAL)) {
		place->pc--;
		place->address--;
	}
	if (walk->rule && walk->rule->flags & PSAMPLE_RULE_OUTERMOST)
		return psample_unwind_end(walk, PSAMPLE_STACK_WHOLE);
	return 1;
}

/*
 * Most frames are plain, and lie in the same module as their callee. This does
 * for a run of them what leaving and entering do, at a fraction of the cost.
 */
static void psample_unwind_run(struct psample_unwinding *walk)
{
	struct psample_trace *trace = walk->trace;
	struct psample_place *place = psample_place_of(walk);
	const struct psample_place *last = &trace->places[trace->capacity - 1];
	const struct psample_rule *rule = walk->rule;
	const uint8_t *stack = walk->snapshot->stack;
	psample_word mode_bit = psample_mode_bit(walk->arch), link;
	psample_word bias = (psample_word)(place->pc - place->address);
	psample_word used = walk->sp - walk->bottom;
	const struct psample_site *site;
	unsigned role;

	if (!rule || !walk->returned || walk->by_record || walk->doubt ||
	    !walk->native || !place->elf)
		return;
	while (rule->flags == PSAMPLE_RULE_PLAIN && place < last &&
	       used <= walk->snapshot->stack_size &&
	       (uint32_t)rule->offset <= walk->snapshot->stack_size - used) {
		const uint8_t *cfa = stack + used + rule->offset;

		memcpy(&link, cfa + rule->saved[PSAMPLE_RETURN].offset,
		       sizeof(link));
		/* Only code has sites, so a hit is in the module. */
		site = psample_cached_site(walk->unwinder, place->elf->file.id,
					   link - bias, 1);
		if (!site || site->finding != PSAMPLE_SITE_RULE ||
		    site->rule.flags != PSAMPLE_RULE_PLAIN)
			break;
		for (role = PSAMPLE_FRAME; role < PSAMPLE_NR_ROLES; role++) {
			if (rule->saved[role].where != PSAMPLE_AT_CFA)
				continue;
			memcpy(&walk->values[role],
			       cfa + rule->saved[role].offset, sizeof(link));
			walk->known |= 1u << role;
		}
		used += (uint32_t)rule->offset;
		walk->link_slot =
			walk->bottom + used +
			(psample_word)rule->saved[PSAMPLE_RETURN].offset;
		rule = &site->rule;
		walk->near_entry = site->near_entry;
		walk->address = site->address;
		link = (link & ~mode_bit) - 1;
		place[1].module = place->module;
		place[1].elf = place->elf;
		place[1].path = place->path;
		(++place)->pc = link;
		place->address = link - bias;
	}
	trace->depth = (unsigned)(place - trace->places) + 1;
	walk->sp = walk->bottom + used;
	walk->rule = rule;
}

/* Returns whether the snapshot has the registers to start from. */
static int psample_unwind_begin(struct psample_unwinding *walk,
				struct psample_unwinder *unwinder,
				const struct psample_snapshot *snapshot,
				const struct psample_locator *locator,
				struct psample_trace *trace)
{
	memset(walk, 0, sizeof(*walk));
	trace->depth = 0;
	walk->unwinder = unwinder;
	walk->snapshot = snapshot;
	walk->locator = locator;
	walk->trace = trace;
	walk->arch = psample_arch_of(snapshot->machine);
	walk->mask =
		(psample_word)(snapshot->word == 8 ? UINT64_MAX : UINT32_MAX);
	walk->native = snapshot->word == sizeof(psample_word) &&
		       snapshot->big_endian == PSAMPLE_BIG_ENDIAN;
	if (!walk->arch || !psample_unwind_resume(walk, 0))
		return 0;
	walk->bottom = walk->sp;
	return 1;
}

struct psample_site *psample_site_of(const struct psample_unwinding *walk)
{
	return psample_site_at(walk->unwinder, psample_place_of(walk)->elf,
			       walk->address, walk->returned);
}

int psample_unwind_is_late(const struct psample_unwinding *walk)
{
	struct psample_place place = *psample_place_of(walk);

	return walk->unwinder->decoder->unfinished ||
	       !walk->locator->locate(walk->locator->context, place.pc, &place);
}

/*
 * A null or a planted address may be what a wrong rule found, or an exception
 * left. It is no end if a stack that is surely whole lies above it.
 */
static void psample_unwind_check_end(struct psample_unwinding *last)
{
	last->doubt = PSAMPLE_MAX_DEPTH;
	if (!psample_site_of(last)->is_root && !psample_cross_gap(last, NULL) &&
	    !psample_unwind_is_late(last))
		psample_site_of(last)->is_root = 1;
}

/* A search of other sites may push the frame's rule out of their cache. */
static struct psample_unwinding *
psample_hold_rule(struct psample_unwinding *walk)
{
	if (walk->rule) {
		walk->made = *walk->rule;
		walk->rule = &walk->made;
	}
	return walk;
}

enum psample_outcome psample_unwind(struct psample_unwinder *unwinder,
				    const struct psample_snapshot *snapshot,
				    const struct psample_locator *locator,
				    struct psample_trace *trace)
{
	struct psample_unwinding walk, last;
	int goes_on, crossed = 0;
	uint8_t *wanted;

	last.trace = NULL;
	if (!psample_unwind_begin(&walk, unwinder, snapshot, locator, trace))
		return PSAMPLE_STACK_NO_REGISTERS;
	for (goes_on = psample_unwind_enter(&walk); goes_on;) {
		psample_unwind_run(&walk);
		last = walk;
		goes_on = psample_unwind_leave(&walk) &&
			  psample_unwind_enter(&walk);
		/* JIT code that keeps no record seems to have its caller's. */
		if (goes_on && walk.by_record && !last.readable &&
		    (walk.readable || !last.by_record || crossed)) {
			struct psample_place caller =
				trace->places[--trace->depth];

			crossed = psample_cross_gap(&last,
						    psample_hold_rule(&walk));

			if (crossed == PSAMPLE_GAP_TO_ENTRY)
				return PSAMPLE_STACK_WHOLE;
			if (!crossed)
				trace->places[trace->depth++] = caller;
		}
	}
	if (!last.trace || (walk.outcome && psample_unwind_is_late(&last)))
		return walk.outcome;
	wanted = &unwinder->wanted[(uint8_t)(walk.bottom / 4096)];
	if (walk.outcome && walk.ran_out && locator->peek) {
		if (psample_walk_past_copy(psample_hold_rule(&last)))
			return PSAMPLE_STACK_WHOLE;
		unwinder->wants_callers = 1;
		*wanted = PSAMPLE_KEPT_PER_MISS;
	}
	if (!walk.outcome && !walk.unsure && !crossed &&
	    (unwinder->wants_callers || *wanted)) {
		*wanted = (uint8_t)(*wanted - (*wanted > 0));
		if (psample_unwind_begin(&walk, unwinder, snapshot, locator,
					 trace) &&
		    psample_unwind_enter(&walk))
			unwinder->wants_callers = !psample_learn_callers(&walk);
		return walk.outcome;
	}
	if (walk.unsure && last.readable)
		psample_unwind_check_end(&last);
	if ((walk.outcome == PSAMPLE_STACK_NO_RULE ||
	     walk.outcome == PSAMPLE_STACK_BAD_RETURN ||
	     walk.outcome == PSAMPLE_STACK_UNREADABLE_CODE) &&
	    psample_cross_gap(&last, NULL))
		return PSAMPLE_STACK_WHOLE;
	return walk.outcome;
}

/* Whether the frame may have a record; if not, a chain skips its caller. */
static int psample_unwind_has_record(const struct psample_unwinding *walk)
{
	const struct psample_rule *rule = walk->rule;

	if (!rule)
		return 1;
	if (psample_has(walk->arch, PSAMPLE_CALL_PUSHES))
		return rule->base == walk->arch->roles[PSAMPLE_FRAME];
	return rule->saved[PSAMPLE_FRAME].where >= PSAMPLE_AT_CFA;
}

/* Leaves a frame that has not touched the frame pointer, by its rule. */
static int psample_unwind_leave_frameless(struct psample_unwinding *walk)
{
	unsigned reg = walk->arch->roles[PSAMPLE_FRAME];
	psample_word before, after;

	return walk->rule && psample_unwind_register(walk, reg, &before) &&
	       psample_unwind_apply(walk) &&
	       psample_unwind_register(walk, reg, &after) && before == after;
}

enum psample_outcome
psample_unwind_chain(struct psample_unwinder *unwinder,
		     const struct psample_snapshot *snapshot,
		     const uint64_t *chain, unsigned length,
		     const struct psample_locator *locator,
		     struct psample_trace *trace)
{
	struct psample_unwinding walk;
	int by_rule =
		psample_unwind_begin(&walk, unwinder, snapshot, locator, trace);
	unsigned next = 1;

	if (!walk.arch || !length)
		return PSAMPLE_STACK_NO_REGISTERS;
	walk.values[0] = (psample_word)chain[0] & walk.mask;
	while (psample_unwind_enter(&walk)) {
		by_rule = by_rule && psample_unwind_leave_frameless(&walk);
		if (by_rule)
			continue;
		if (next == length || !psample_unwind_has_record(&walk))
			return walk.near_entry ? PSAMPLE_STACK_WHOLE :
						 PSAMPLE_STACK_BROKEN_CHAIN;
		walk.values[0] = (psample_word)chain[next++] & walk.mask;
		walk.returned = 1;
		walk.known = 0;
	}
	return walk.outcome == PSAMPLE_STACK_BAD_RETURN ?
		       PSAMPLE_STACK_BROKEN_CHAIN :
		       walk.outcome;
}
