/*
 * The way past code that has no rule. The stack also holds stale return
 * addresses, so a candidate counts only if a walk from it reaches the thread's
 * entry, and the first frames of that walk must agree with their calls.
 */
#include "unwinding.h"

enum {
	PSAMPLE_MAX_TRIED_FRAMES = 512,
	PSAMPLE_DOUBTED_FRAMES =
		16,		    /* the longest stale chain that is feared */
	PSAMPLE_START_UP_FRAMES = 2 /* besides one at the entry point */
};

struct psample_gap {
	const struct psample_unwinding *stuck, *beyond;
	struct psample_place *below, *above; /* a place is kept between them */
	psample_word sites[PSAMPLE_DOUBTED_FRAMES];
	unsigned nr_sites, nr_tried;
	unsigned nr_trusted; /* outermost frames, which only start the thread */
};

/* No direct call leads to JIT code, so its caller's frame is then missing. */
static int psample_is_direct(const struct psample_unwinding *walk)
{
	const struct psample_trace *trace = walk->trace;

	return !!psample_site_at(walk->unwinder,
				 trace->places[trace->depth - 1].elf,
				 walk->address, 1)
			 ->callee;
}

/*
 * Whether the stack is whole from @link, with the caller's @sp and @frame; or
 * leads to the frame beyond, if there is one.
 */
static int psample_gap_try(struct psample_gap *gap, psample_word link,
			   psample_word sp, psample_word frame)
{
	struct psample_unwinding walk = *gap->stuck;
	struct psample_trace *trace = walk.trace;
	unsigned depth = 0, role;

	for (role = PSAMPLE_FRAME; role < PSAMPLE_NR_ROLES; role++) {
		walk.known |= 1u << role;
		/* One that still points above this place was left alone. */
		if (!psample_unwind_register(&walk, walk.arch->roles[role],
					     &walk.values[role]) ||
		    walk.values[role] - sp >= walk.snapshot->stack_size)
			walk.values[role] = frame;
	}
	walk.values[PSAMPLE_RETURN] = link;
	walk.sp = sp;
	walk.returned = 1;
	walk.doubt = PSAMPLE_MAX(walk.doubt, (int)PSAMPLE_DOUBT);
	walk.near_entry = 0;
	walk.outcome = PSAMPLE_STACK_NO_RULE;
	walk.by_record = !!(walk.arch->traits & PSAMPLE_RECORD_FLOATS);
	trace->depth = (unsigned)(gap->above - trace->places);
	for (gap->nr_sites = 0; psample_unwind_enter(&walk); depth++) {
		if (walk.readable && gap->nr_sites == depth &&
		    depth < PSAMPLE_DOUBTED_FRAMES)
			gap->sites[gap->nr_sites++] = walk.address;
		if (gap->beyond && walk.readable &&
		    walk.address == gap->beyond->address)
			return depth || psample_is_direct(&walk);
		/* A record in other code without a rule may not be its own. */
		if (!(walk.readable || (depth && walk.rule)) ||
		    !psample_unwind_leave(&walk))
			break;
	}
	gap->nr_tried += depth;
	if (!gap->beyond)
		gap->nr_trusted =
			PSAMPLE_START_UP_FRAMES + (unsigned)walk.near_entry;
	return walk.outcome == PSAMPLE_STACK_WHOLE && !gap->beyond &&
	       trace->places + trace->depth > gap->above;
}

/*
 * A stale chain joins the live one at a call that went elsewhere, which may be
 * any that is indirect. Returns how many frames lie below the outermost such
 * call, and sets *@exact if a direct one shows that nothing is missing.
 */
static unsigned psample_gap_stale(const struct psample_gap *gap, int *exact)
{
	const struct psample_unwinding *stuck = gap->stuck;
	const struct psample_trace *trace = stuck->trace;
	const struct psample_place *place = gap->above;
	const struct psample_place *end =
		trace->places + trace->depth - gap->nr_trusted;
	struct psample_unwinder *unwinder = stuck->unwinder;
	uint32_t wanted = 0, start = 0, callee;
	unsigned i, stale = 0;

	if (stuck->readable)
		wanted = psample_site_start(unwinder, gap->below->elf,
					    stuck->address, stuck->returned);
	for (i = 0; i < gap->nr_sites; i++, place++) {
		callee = psample_site_at(unwinder, place->elf, gap->sites[i], 1)
				 ->callee;
		/* Between modules, a direct call goes through the PLT. */
		if (place < end && (!callee || (callee != start &&
						place->elf == place[-1].elf)))
			stale = i;
		start = psample_site_start(unwinder, place->elf, gap->sites[i],
					   1);
		*exact = wanted && place->elf == gap->below->elf &&
			 (callee == wanted || start == wanted);
		if (*exact)
			return i + (callee != wanted);
	}
	return stale;
}

/* Spares most words a trial. */
static int psample_may_return_to(const struct psample_unwinding *walk,
				 psample_word link)
{
	struct psample_place place;

	return link >= 4096 &&
	       link - walk->bottom >= walk->snapshot->stack_size &&
	       psample_unwind_locate(walk, &link, &place) && place.elf;
}

static int psample_gap_search(struct psample_gap *gap)
{
	struct psample_unwinding walk = *gap->stuck;
	psample_word word = walk.snapshot->word, at, link, saved = 0, frame = 0;
	psample_word size = gap->beyond ? gap->beyond->sp - walk.sp :
					  walk.snapshot->stack_size;

	/*
	 * A link that is in no record will do, if the caller finds its own sp.
	 */
	if (!walk.returned && walk.arch->traits & PSAMPLE_RECORD_FLOATS &&
	    psample_unwind_register(&walk, walk.arch->roles[PSAMPLE_RETURN],
				    &link) &&
	    psample_unwind_register(&walk, walk.arch->roles[PSAMPLE_FRAME],
				    &at) &&
	    psample_unwind_load(&walk, at + word, &saved) && saved != link &&
	    psample_gap_try(gap, link, walk.sp, 0))
		return 1;
	for (at = walk.sp;
	     at - walk.sp < size && gap->nr_tried < PSAMPLE_MAX_TRIED_FRAMES &&
	     psample_unwind_load(&walk, at, &link);
	     at += word, frame = link)
		if (psample_may_return_to(&walk, link) &&
		    psample_gap_try(gap, link, at + word, frame))
			return 1;
	return 0;
}

int psample_cross_gap(const struct psample_unwinding *stuck,
		      const struct psample_unwinding *beyond)
{
	struct psample_trace *trace = stuck->trace;
	unsigned depth = trace->depth, stale, count;
	struct psample_place *place = &trace->places[depth];
	struct psample_gap gap = { stuck, beyond, place - 1, place + 1,
				   { 0 }, 0,	  0,	     0 };
	int exact = 0;

	if (depth + 1 >= trace->capacity || !psample_gap_search(&gap)) {
		trace->depth = depth;
		return 0;
	}
	stale = psample_gap_stale(&gap, &exact);
	count = trace->depth - (depth + 1) - stale;
	if (!exact) {
		memset(place, 0, sizeof(*place));
		place++->path = "[gap]";
	}
	memmove(place, gap.above + stale, count * sizeof(*place));
	trace->depth = (unsigned)(place - trace->places) + count;
	return 1;
}
