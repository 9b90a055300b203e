/* A cache of what is known of each address in code, by the best method. */
#ifndef PSAMPLE_UNWIND_SITES_H
#define PSAMPLE_UNWIND_SITES_H

#include "decode.h"
#include "fde.h"

enum psample_finding {
	PSAMPLE_SITE_RULE,    /* .rule holds */
	PSAMPLE_SITE_UNKNOWN, /* no method knows this code */
	PSAMPLE_SITE_NO_CALL, /* not a return address after all */
	PSAMPLE_SITE_PLANTED  /* nor this, but made to be returned to */
};

struct psample_site {
	psample_word address;
	uint32_t file;
	uint32_t callee;    /* of the call before it, if that is direct */
	uint32_t start;	    /* of its function, once asked for */
	uint8_t in_syscall; /* where the kernel saves only some registers */
	uint8_t is_root;    /* stacks may end here with no sure sign */
	uint8_t returned, finding;
	uint8_t near_entry; /* so if there is no way out, there is no caller */
	struct psample_rule rule;
};

/* What the frame at a place on some stack was last seen to return to. */
struct psample_caller {
	psample_word inner_sp, sp;
	psample_word link;    /* 0 if to nothing */
	uint32_t inner_start; /* of that frame's function */
	int is_last;
};

enum {
	PSAMPLE_EXAMINED_PER_LOOK = 3 * PSAMPLE_PACE, /* at the clock */
	PSAMPLE_PAIRS_PER_CALLER = 4,
	PSAMPLE_CALLERS_PER_PLACE = 4,
	PSAMPLE_KEPT_PER_MISS = 128
};

struct psample_unwinder {
	struct psample_site *sites; /* in pairs, the newer first */
	uint32_t nr_pairs;
	uint32_t nr_examined; /* sites so far, which is what takes time */
	struct psample_fde_indexes *indexes;
	struct psample_caller *callers;
	/*
	 * Keeping callers is dear, so only a walk that missed them asks for
	 * it: in the next whole stack, and in so many more with their sp in the
	 * same page, which may be those of a parent that forks.
	 */
	int wants_callers;
	uint8_t wanted[256];
	struct psample_decoder decoder[1];
};

static inline struct psample_site *
psample_site_pair(const struct psample_unwinder *unwinder, uint32_t file,
		  psample_word address)
{
	uint32_t hash = ((uint32_t)address + (file << 20)) * 0x9e3779b1u >> 16;

	return unwinder->sites + (size_t)(hash & (unwinder->nr_pairs - 1)) * 2;
}

/* As psample_site_at(), but NULL if the site would have to be examined. */
static inline struct psample_site *
psample_cached_site(const struct psample_unwinder *unwinder, uint32_t file,
		    psample_word address, int returned)
{
	struct psample_site *site = psample_site_pair(unwinder, file, address);

	if (site->address != address || site->file != file ||
	    site->returned != returned)
		site++;
	return site->address == address && site->file == file &&
			       site->returned == returned ?
		       site :
		       NULL;
}

/*
 * Whether @address is in a trampoline. If so, the rule of @site is a signal
 * frame's, or that of a thread's outermost frame.
 */
int psample_trampoline_rule(struct psample_elf *elf, psample_word address,
			    int returned, struct psample_site *site);

/*
 * @address is a return address if @returned, and else an instruction that was
 * interrupted; either keeps its mode bit. The result lasts until the next call.
 */
struct psample_site *psample_site_at(struct psample_unwinder *unwinder,
				     struct psample_elf *elf,
				     psample_word address, int returned);

/* The low bits of the start of that site's function, or 0. */
uint32_t psample_site_start(struct psample_unwinder *unwinder,
			    struct psample_elf *elf, psample_word address,
			    int returned);

#endif
