#include "sites.h"
#include "walk.h"

enum {
	PSAMPLE_MAX_SITE_PAIRS = 4096,
	PSAMPLE_ENTRY_CODE_SIZE = 256,
	PSAMPLE_TAG_NEEDED = 1,
	PSAMPLE_TAG_SONAME = 14
};

struct psample_unwinder *psample_unwinder_new(struct psample_memory *memory)
{
	size_t indexes =
		PSAMPLE_WITH_DWARF ? sizeof(struct psample_fde_indexes) : 0;
	size_t pair = 2 * sizeof(struct psample_site);
	uint32_t nr_pairs = PSAMPLE_MAX_SITE_PAIRS, nr_callers;
	struct psample_unwinder *unwinder;

	while (memory->limit && nr_pairs > 32 &&
	       nr_pairs * pair >
		       psample_share_of(memory, PSAMPLE_FOR_RULE_CACHE))
		nr_pairs /= 2;
	nr_callers = nr_pairs / PSAMPLE_PAIRS_PER_CALLER;
	unwinder = (struct psample_unwinder *)psample_alloc(
		memory, sizeof(*unwinder) + nr_pairs * pair +
				nr_callers * sizeof(struct psample_caller) +
				indexes);
	if (!unwinder)
		return NULL;
	unwinder->nr_pairs = nr_pairs;
	unwinder->sites = (struct psample_site *)(unwinder + 1);
	unwinder->callers = (struct psample_caller *)(unwinder->sites +
						      2 * (size_t)nr_pairs);
	unwinder->indexes =
		(struct psample_fde_indexes *)(unwinder->callers + nr_callers);
	return unwinder;
}

/* Whether the kernel starts a process shortly before @address. */
static int psample_is_near_entry(struct psample_elf *elf, psample_word address)
{
	if (!elf->entry || address - ((psample_word)elf->entry & ~1u) >=
				   PSAMPLE_ENTRY_CODE_SIZE)
		return 0;
	/* Of the entry points of libraries, only a loader's is run. */
	return !psample_elf_dynamic(elf, PSAMPLE_TAG_SONAME) ||
	       (elf->nr_loads > 1 &&
		!psample_elf_dynamic(elf, PSAMPLE_TAG_NEEDED));
}

/* The rule from whichever table describes the instruction at @site. */
static int psample_table_rule(struct psample_unwinder *unwinder,
			      struct psample_elf *elf,
			      struct psample_site *site, int wary)
{
	const struct psample_arch *arch = psample_arch_in(elf);
	psample_word address =
		(site->address & ~psample_mode_bit(arch)) - site->returned;
	struct psample_fde_indexes *indexes = unwinder->indexes;
	struct psample_rule *rule = &site->rule;
	struct psample_fde fde;
	int found = 0;

	if (PSAMPLE_WITH_DWARF) {
		indexes->deadline = unwinder->decoder->deadline;
		found = psample_find_fde(indexes, elf, address, &fde) &&
			psample_cfi_rule(arch, &fde, address, wary, rule);
		unwinder->decoder->unfinished |= indexes->unfinished;
		indexes->unfinished = 0;
		indexes->deadline = 0;
	}
	if (!found && arch->methods.table_rule)
		found = arch->methods.table_rule(elf, (uint32_t)address, rule);
	/* A call overwrites the link register, whatever a table says. */
	return found &&
	       !(site->returned &&
		 rule->saved[PSAMPLE_RETURN].where == PSAMPLE_IN_REGISTER &&
		 rule->saved[PSAMPLE_RETURN].reg ==
			 arch->roles[PSAMPLE_RETURN]);
}

/* The rule from the best method that has one. */
static int psample_find_rule(struct psample_unwinder *unwinder,
			     struct psample_elf *elf, struct psample_site *site)
{
	const struct psample_arch *arch = psample_arch_in(elf);
	/*
	 * Outside x86, many tables are right only at calls: .ARM.exidx always,
	 * and DWARF from compilers that leave epilogues undescribed.
	 */
	int wary = !site->returned && !psample_has(arch, PSAMPLE_CALL_PUSHES);

	if ((!wary || psample_has(arch, PSAMPLE_EXACT_TABLES)) &&
	    psample_table_rule(unwinder, elf, site, wary))
		return 1;
	if (PSAMPLE_WITH_DECODE &&
	    psample_decode_rule(unwinder->decoder, elf, site->address,
				site->returned, &site->rule))
		return 1;
	return wary && psample_table_rule(unwinder, elf, site, 0);
}

static int psample_is_start(struct psample_unwinder *unwinder,
			    struct psample_elf *elf, psample_word address)
{
	struct psample_fde fde;

	if (PSAMPLE_WITH_DWARF &&
	    psample_find_fde(unwinder->indexes, elf, address, &fde))
		return (fde.start & ~psample_mode_bit(psample_arch_in(elf))) ==
		       address;
	return PSAMPLE_WITH_DECODE &&
	       psample_decode_is_start(unwinder->decoder, elf, address);
}

static enum psample_finding psample_examine(struct psample_unwinder *unwinder,
					    struct psample_elf *elf,
					    struct psample_site *site)
{
	const struct psample_arch *arch = psample_arch_in(elf);
	psample_word address = site->address;
	psample_word plain = address & ~psample_mode_bit(arch);
	unsigned flow = PSAMPLE_CALL;

	/* Most new sites are of this kind, and their code is not read. */
	if (!site->returned && psample_has(arch, PSAMPLE_CALL_PUSHES) &&
	    psample_table_rule(unwinder, elf, site, 0))
		return PSAMPLE_SITE_RULE;
	if (psample_trampoline_rule(elf, plain, site->returned, site))
		return PSAMPLE_SITE_RULE;
	if (site->returned)
		flow = psample_flow_before(elf, address, &site->callee);
	/* Assembly puts a no-op before what coroutines return to. */
	if (flow != PSAMPLE_CALL)
		return flow == PSAMPLE_PADDING ||
				       psample_is_start(unwinder, elf, plain) ?
			       PSAMPLE_SITE_PLANTED :
			       PSAMPLE_SITE_NO_CALL;
	return psample_find_rule(unwinder, elf, site) ? PSAMPLE_SITE_RULE :
							PSAMPLE_SITE_UNKNOWN;
}

static int psample_is_plain(const struct psample_elf *elf,
			    const struct psample_rule *rule)
{
	const struct psample_arch *arch = psample_arch_in(elf);
	unsigned role;

	for (role = 0; role < PSAMPLE_NR_ROLES; role++) {
		const struct psample_saved *saved = &rule->saved[role];

		if (saved->where == PSAMPLE_AT_CFA ?
			    saved->offset > -(int32_t)elf->word ||
				    saved->offset < -(int64_t)rule->offset :
			    !role || saved->where != PSAMPLE_IN_REGISTER ||
				    saved->reg != arch->roles[role])
			return 0;
	}
	return !rule->flags && rule->base == arch->sp;
}

struct psample_site *psample_site_at(struct psample_unwinder *unwinder,
				     struct psample_elf *elf,
				     psample_word address, int returned)
{
	uint32_t file = elf->file.id;
	struct psample_site *cached =
		psample_cached_site(unwinder, file, address, returned);
	struct psample_site *pair = psample_site_pair(unwinder, file, address);
	struct psample_site *site;

	if (cached)
		return cached;
	/* Return addresses recur far more, so others do not push them out. */
	site = pair + (pair->returned > returned);
	pair[1] = pair[0];
	unwinder->nr_examined++;
	memset(site, 0, sizeof(*site));
	site->address = address;
	site->file = file;
	site->returned = (uint8_t)returned;
	site->near_entry = (uint8_t)psample_is_near_entry(elf, address);
	site->finding = (uint8_t)psample_examine(unwinder, elf, site);
	/* So Go's scheduler begins, and many a coroutine. */
	if (PSAMPLE_WITH_DECODE && returned &&
	    site->finding == PSAMPLE_SITE_UNKNOWN)
		site->near_entry |=
			(uint8_t)psample_follows_new_stack(elf, address);
	if (psample_is_plain(elf, &site->rule))
		site->rule.flags = PSAMPLE_RULE_PLAIN;
	if (unwinder->decoder->unfinished)
		site->file = 0;
	return site;
}

uint32_t psample_site_start(struct psample_unwinder *unwinder,
			    struct psample_elf *elf, psample_word address,
			    int returned)
{
	struct psample_site *site =
		psample_site_at(unwinder, elf, address, returned);
	psample_word plain = address & ~psample_mode_bit(psample_arch_in(elf));

	unwinder->nr_examined += site->start ? 0 : PSAMPLE_EXAMINED_PER_LOOK;
	if (!site->start)
		site->start = 1 + (uint32_t)psample_function_start(
					  unwinder, elf,
					  plain - (psample_word)returned);
	return site->start - 1;
}

psample_word psample_function_start(struct psample_unwinder *unwinder,
				    struct psample_elf *elf,
				    psample_word address)
{
	const struct psample_arch *arch = psample_arch_of(elf->machine);
	struct psample_fde fde;

	if (!arch)
		return 0;
	if (PSAMPLE_WITH_DWARF &&
	    psample_find_fde(unwinder->indexes, elf, address, &fde))
		return fde.start & ~psample_mode_bit(arch);
	/* Not from .ARM.exidx, where neighbours may share an entry. */
	return PSAMPLE_WITH_DECODE ?
		       psample_decode_start(unwinder->decoder, elf, address) :
		       0;
}
