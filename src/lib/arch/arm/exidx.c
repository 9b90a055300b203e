/* ARM's exception tables, .ARM.exidx and .ARM.extab. */
#include "arm.h"

enum {
	PSAMPLE_EXIDX_CANNOT_UNWIND = 1,
	PSAMPLE_EXIDX_FINISH = 0xb0
};

/* Opcodes are packed into words, the first in the top byte. */
struct psample_opcodes {
	struct psample_cursor cur;
	uint32_t word;
	unsigned left; /* bytes, in .word and after it */
};

static unsigned psample_next_opcode(struct psample_opcodes *ops)
{
	if (!ops->left)
		return PSAMPLE_EXIDX_FINISH;
	if (ops->left-- % 4 == 0)
		ops->word = (uint32_t)psample_get(&ops->cur, 4);
	return ops->word >> ops->left % 4 * 8 & 255;
}

/* The address that the 31-bit offset in @word, found at @address, leads to. */
static uint32_t psample_prel31(uint32_t address, uint32_t word)
{
	return address + psample_signed_bits(word, 0, 31);
}

static int psample_find_opcodes(struct psample_elf *elf, uint32_t address,
				struct psample_opcodes *ops)
{
	uint32_t entry = (uint32_t)elf->exidx.address, found = 0;
	uint32_t count = (uint32_t)elf->exidx.size / 8, word;
	size_t bias;

	ops->cur = psample_elf_at(elf, entry);
	bias = ops->cur.at - entry;
	/* Sorted pairs: a function, and its opcodes or the way to them. */
	while (count) {
		uint32_t middle = entry + count / 2 * 8;

		ops->cur.at = middle + bias;
		word = (uint32_t)psample_get(&ops->cur, 4);
		if ((psample_prel31(middle, word) & ~1u) <= address) {
			found = middle + 4;
			entry = middle + 8;
			count--;
		}
		count /= 2;
	}
	ops->cur = psample_elf_at(elf, found);
	word = (uint32_t)psample_get(&ops->cur, 4);
	if (!found || ops->cur.failed || word == PSAMPLE_EXIDX_CANNOT_UNWIND)
		return 0;
	if (!(word >> 31)) {
		ops->cur = psample_elf_at(elf, psample_prel31(found, word));
		word = (uint32_t)psample_get(&ops->cur, 4);
	}
	if (!(word >> 31)) {
		/* A personality routine; GCC's and LLVM's share this form. */
		word = (uint32_t)psample_get(&ops->cur, 4);
		ops->left = 3 + (word >> 24) * 4;
	} else if (word >> 24 == 0x80) {
		ops->left = 3;
	} else {
		ops->left = 2 + (word >> 16 & 255) * 4;
	}
	ops->word = word;
	return 1;
}

/* Pops the registers in @mask from .base plus @offset; returns their size. */
static uint32_t psample_exidx_pop(const struct psample_arch *arch,
				  unsigned mask, uint32_t offset,
				  struct psample_rule *rule)
{
	uint32_t size = 0;
	unsigned reg, role;

	for (reg = 0; mask >> reg; reg++) {
		if (!(mask >> reg & 1))
			continue;
		for (role = 0; role < PSAMPLE_NR_ROLES; role++) {
			if (reg != arch->roles[role])
				continue;
			rule->saved[role].where = PSAMPLE_AT_REGISTER;
			rule->saved[role].reg = rule->base;
			rule->saved[role].offset = (int32_t)(offset + size);
		}
		size += 4;
	}
	return size;
}

int psample_exidx_rule(struct psample_elf *elf, uint32_t address,
		       struct psample_rule *rule)
{
	const struct psample_arch *arch = psample_arch_arm();
	unsigned op, shift, popped = 0;
	struct psample_opcodes ops;
	struct psample_saved *saved;
	uint32_t offset = 0;

	if (!psample_find_opcodes(elf, address, &ops))
		return 0;
	psample_leaf_rule(arch, rule);
	while ((op = psample_next_opcode(&ops)) != PSAMPLE_EXIDX_FINISH) {
		unsigned mask = 0;

		if (op < 0x40) { /* add to sp */
			offset += op * 4 + 4;
		} else if (op < 0x80) { /* subtract from sp */
			offset -= (op & 63) * 4 + 4;
		} else if (op < 0x90) { /* pop any of r4 to r15 */
			mask = (op & 15) << 12 | psample_next_opcode(&ops) << 4;
			if (!mask || mask >> arch->sp & 1 || mask >> arch->pc)
				return 0;
		} else if (op < 0xa0) { /* take sp from a register */
			if (popped >> (op & 15) & 1)
				return 0;
			rule->base = op & 15;
			offset = 0;
		} else if (op < 0xb0) { /* pop r4 and up, and perhaps lr */
			mask = ((2u << (op & 7)) - 1) << 4 | (op & 8) << 11;
		} else if (op == 0xb1) { /* pop any of r0 to r3 */
			mask = psample_next_opcode(&ops) & 15;
		} else if (op == 0xb2) { /* add much to sp */
			offset += 0x204;
			for (shift = 2; op & 128 && shift < 30; shift += 7) {
				op = psample_next_opcode(&ops);
				offset += (op & 127) << shift;
			}
		} else if (op == 0xb3 || op == 0xc8 || op == 0xc9) {
			/* Pop doubles; the older form has a spare word. */
			offset += (psample_next_opcode(&ops) & 15) * 8 +
				  (op == 0xb3 ? 12 : 8);
		} else if (op >> 3 == 0xb8 >> 3 || op >> 3 == 0xd0 >> 3) {
			/* Likewise, from d8 up. */
			offset += (op & 7) * 8 + (op < 0xd0 ? 12 : 8);
		} else {
			return 0;
		}
		offset += psample_exidx_pop(arch, mask, offset, rule);
		popped |= mask;
	}
	rule->offset = (int32_t)offset;
	for (saved = rule->saved; saved < rule->saved + PSAMPLE_NR_ROLES;
	     saved++) {
		if (saved->where != PSAMPLE_AT_REGISTER ||
		    saved->reg != rule->base)
			continue;
		saved->where = PSAMPLE_AT_CFA;
		saved->offset = (int32_t)((uint32_t)saved->offset - offset);
	}
	return !ops.cur.failed;
}
