/*
 * The way past code that has no rule. The stack also holds stale return
 * addresses, so a candidate counts only if a walk from it reaches the thread's
 * entry, and of that walk only the frames that calls vouch for are kept.
 */
#include "unwinding.h"

enum {
	PSAMPLE_MAX_TRIED_FRAMES = 512,
	PSAMPLE_DOUBTED_FRAMES = 16, /* the longest stale chain feared */
	PSAMPLE_START_UP_FRAMES = 2  /* besides one at the entry point */
};

struct psample_gap {
	const struct psample_unwinding *stuck, *beyond;
	struct psample_place *above; /* the place before it is kept free */
	psample_word top;	     /* the sp of the last of .sites */
	unsigned nr_sites, nr_tried;
	int strict; /* wants an indirect call below, and a sure end above */
	int blind; /* JIT code lost the frame pointer, and links lie anywhere */
	struct psample_unwinding trial;
	psample_word sites[PSAMPLE_DOUBTED_FRAMES];
};

struct psample_site *psample_call_before(const struct psample_unwinding *walk,
					 psample_word link,
					 struct psample_place *place)
{
	struct psample_site *site;

	if (link < 4096 || link - walk->bottom < walk->snapshot->stack_size ||
	    !psample_unwind_locate(walk, &link, place))
		return NULL;
	site = psample_site_in(walk, place, link, 1);
	return site && site->finding < PSAMPLE_SITE_NO_CALL ? site : NULL;
}

/*
 * Whether the stack is whole from @link, with the caller's @sp and @frame; or
 * leads to the frame beyond, if there is one.
 */
static int psample_gap_try(struct psample_gap *gap, psample_word link,
			   psample_word sp, psample_word frame)
{
	const struct psample_unwinding *beyond = gap->beyond;
	struct psample_unwinding *walk = &gap->trial;
	const struct psample_site *site =
		psample_call_before(gap->stuck, link, gap->above);
	int floats = psample_has(gap->stuck->arch, PSAMPLE_RECORD_FLOATS);
	struct psample_trace *trace = gap->stuck->trace;
	unsigned depth = 0, role;
	psample_word value;

	if (!site || (gap->strict && site->callee))
		return 0;
	/* JIT code may have its own record, but no direct call leads to it. */
	if (beyond && link == beyond->values[PSAMPLE_RETURN] &&
	    (floats || sp == beyond->sp) && !site->callee)
		return 0;
	*walk = *gap->stuck;
	for (role = PSAMPLE_FRAME; role < PSAMPLE_NR_ROLES; role++) {
		/* One that still points above this place was left alone. */
		if (!psample_unwind_register(walk, walk->arch->roles[role],
					     &value) ||
		    value - sp >= walk->snapshot->stack_size)
			value = frame;
		walk->values[role] = value;
		walk->known |= 1u << role;
	}
	walk->values[PSAMPLE_RETURN] = link;
	walk->sp = sp;
	walk->returned = 1;
	walk->doubt = PSAMPLE_MAX(walk->doubt, (int)PSAMPLE_DOUBT);
	if (gap->strict || gap->blind)
		walk->doubt = PSAMPLE_MAX_DEPTH;
	walk->near_entry = 0;
	walk->outcome = PSAMPLE_STACK_NO_RULE;
	walk->by_record = floats;
	trace->depth = (unsigned)(gap->above - trace->places);
	for (gap->nr_sites = 0; psample_unwind_enter(walk); depth++) {
		if (walk->readable && gap->nr_sites == depth &&
		    depth < PSAMPLE_DOUBTED_FRAMES) {
			gap->sites[gap->nr_sites++] = walk->address;
			gap->top = walk->sp;
		}
		if (beyond && walk->values[0] == beyond->values[0] &&
		    (floats || walk->sp == beyond->sp)) {
			walk->outcome = PSAMPLE_STACK_NO_RULE;
			return 1;
		}
		/* A record in other code without a rule may not be its own. */
		if (!(walk->readable || walk->rule) ||
		    !psample_unwind_leave(walk))
			break;
	}
	gap->nr_tried += depth;
	/* A stale link into start-up code is too little to refute a record. */
	return walk->outcome == PSAMPLE_STACK_WHOLE &&
	       (!beyond || depth > PSAMPLE_START_UP_FRAMES) &&
	       trace->places + trace->depth > gap->above;
}

static uint32_t psample_gap_start(const struct psample_gap *gap,
				  struct psample_elf *elf, psample_word link)
{
	if (psample_unwind_is_late(gap->stuck))
		return 0;
	return psample_site_start(gap->stuck->unwinder, elf, link, 1);
}

/*
 * A bit for each frame whose call may have gone elsewhere than to the frame
 * below it. If one shows that nothing is missing, that is *@exact.
 */
static uint32_t psample_gap_doubts(const struct psample_gap *gap,
				   unsigned *exact)
{
	const struct psample_unwinding *stuck = gap->stuck;
	const struct psample_place *place = gap->above, *below = place - 2;
	uint32_t wanted = 0, start = 0, callee, doubts = 0;
	unsigned i;

	if (stuck->readable)
		wanted = psample_site_start(stuck->unwinder, below->elf,
					    stuck->address, stuck->returned);
	for (i = 0; i < gap->nr_sites; i++, place++) {
		callee = psample_site_at(stuck->unwinder, place->elf,
					 gap->sites[i], 1)
				 ->callee;
		/* A call through the PLT may lead to any code in a file. */
		if (!callee || !i ||
		    (place->elf == place[-1].elf ? callee != start :
						   stuck->readable))
			doubts |= 1u << i;
		start = psample_gap_start(gap, place->elf, gap->sites[i]);
		if (wanted && place->elf == below->elf &&
		    (callee == wanted || start == wanted)) {
			*exact = i + (callee != wanted);
			break;
		}
	}
	return doubts;
}

/* The same for frames at another call in the function that has @link. */
static uint32_t psample_gap_rivals(const struct psample_gap *gap,
				   psample_word link)
{
	struct psample_place place;
	const struct psample_site *site =
		psample_call_before(gap->stuck, link, &place);
	psample_word address = site ? site->address : 0;
	uint32_t doubts = 0;
	unsigned i;

	for (i = 0; address && i < gap->nr_sites; i++)
		if (gap->above[i].elf == place.elf &&
		    gap->sites[i] != address &&
		    psample_gap_start(gap, place.elf, gap->sites[i]) ==
			    psample_gap_start(gap, place.elf, address))
			doubts |= 1u << i;
	return doubts;
}

/* Calls that only start the thread cannot have led into the gap. */
static uint32_t psample_gap_trust_start(const struct psample_gap *gap,
					uint32_t doubts)
{
	const struct psample_unwinding *end = &gap->trial;
	unsigned count =
		(unsigned)(end->trace->places + end->trace->depth - gap->above);
	unsigned frames = PSAMPLE_START_UP_FRAMES + (unsigned)end->near_entry;
	/* A stub calls the C library, which calls the program. */
	int calls = end->near_entry || count > gap->nr_sites ? 2 : 1;

	for (; !end->outcome && frames-- && calls && count--;)
		if (count >= gap->nr_sites || doubts >> count & 1) {
			doubts &= ~(1u << PSAMPLE_MIN(count, 31));
			calls--;
		}
	return doubts;
}

/* @held is the link register's value, if it may still hold the link. */
static int psample_gap_search(struct psample_gap *gap, psample_word held)
{
	struct psample_unwinding walk = *gap->stuck;
	psample_word word = walk.snapshot->word, at, link, frame = 0;
	psample_word size = gap->beyond ? gap->beyond->sp - walk.sp :
					  walk.snapshot->stack_size;

	gap->nr_tried = 0;
	if (psample_gap_try(gap, held, walk.sp, 0))
		return 1;
	for (at = walk.sp;
	     at - walk.sp < size && gap->nr_tried < PSAMPLE_MAX_TRIED_FRAMES &&
	     !walk.unwinder->decoder->unfinished &&
	     psample_unwind_load(&walk, at, &link);
	     at += word, frame = link)
		if (psample_gap_try(gap, link, at + word, frame))
			return 1;
	return 0;
}

/* JIT code is called indirectly, unless some function jumps to it. */
static int psample_gap_find(struct psample_gap *gap, psample_word held)
{
	gap->strict = !gap->stuck->readable;
	if (gap->strict && psample_gap_search(gap, held) &&
	    (gap->trial.outcome ||
	     gap->nr_sites >
		     PSAMPLE_START_UP_FRAMES + (unsigned)gap->trial.near_entry))
		return 1;
	gap->strict = 0;
	return psample_gap_search(gap, held);
}

int psample_cross_gap(const struct psample_unwinding *stuck,
		      const struct psample_unwinding *beyond)
{
	struct psample_unwinding walk = *stuck;
	struct psample_trace *trace = stuck->trace;
	unsigned depth = trace->depth, stale = PSAMPLE_MAX_DEPTH, count;
	struct psample_place *place = &trace->places[depth];
	psample_word held = 0, at, link;
	int floats = psample_has(walk.arch, PSAMPLE_RECORD_FLOATS) && !beyond;
	struct psample_gap gap;
	uint32_t doubts;

	gap.stuck = stuck;
	gap.beyond = beyond;
	gap.above = place + 1;
	gap.top = walk.sp;
	gap.blind = floats && !walk.readable;
	if (!walk.returned && !psample_has(walk.arch, PSAMPLE_CALL_PUSHES))
		psample_unwind_register(&walk, walk.arch->roles[PSAMPLE_RETURN],
					&held);
	if (depth + 1 >= trace->capacity || !psample_gap_find(&gap, held)) {
		trace->depth = depth;
		return 0;
	}
	count = trace->depth - (depth + 1);
	doubts = psample_gap_doubts(&gap, &stale);
	if (stale == PSAMPLE_MAX_DEPTH) {
		/*
		 * The true link may not have overwritten a stale one: it is
		 * still in its register, or links lie anywhere in a frame.
		 */
		doubts |= psample_gap_rivals(&gap, held);
		for (at = walk.sp; floats && at < gap.top &&
				   psample_unwind_load(&walk, at, &link);
		     at += sizeof(uint64_t))
			doubts |= psample_gap_rivals(&gap, link);
		if (beyond && !gap.trial.readable)
			doubts |= 1u << gap.nr_sites;
		doubts = psample_gap_trust_start(&gap, doubts);
		if (gap.blind && !gap.strict)
			doubts |= 1u << PSAMPLE_MIN(count - 1, gap.nr_sites);
		for (stale = 0; doubts >>= 1;)
			stale++;
		memset(place, 0, sizeof(*place));
		place++->path = "[gap]";
	}
	count -= stale;
	memmove(place, gap.above + stale, count * sizeof(*place));
	trace->depth = (unsigned)(place - trace->places) + count;
	return gap.trial.outcome ? PSAMPLE_GAP_TO_FRAME : PSAMPLE_GAP_TO_ENTRY;
}
