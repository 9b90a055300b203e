/*
 * Linkers differ in the size, order and section of their stubs, so none of that
 * is assumed. A stub's instructions tell which GOT slot it jumps through, and
 * that slot's relocation tells where to.
 */
#include "plt.h"

enum {
	PSAMPLE_SHT_RELA = 4,
	PSAMPLE_SHT_REL = 9,
	PSAMPLE_DT_PLTRELSZ = 2,
	PSAMPLE_DT_PLTGOT = 3,
	PSAMPLE_DT_RELA = 7,
	PSAMPLE_DT_REL = 17,
	PSAMPLE_DT_PLTREL = 20,
	PSAMPLE_DT_JMPREL = 23,
	PSAMPLE_LONGEST_STUB = 24
};

static uint32_t psample_stub_word(struct psample_cursor *code)
{
	return (uint32_t)psample_get(code, 4);
}

static uint64_t psample_stub_extend(uint64_t value, unsigned bits)
{
	uint64_t sign = (uint64_t)1 << (bits - 1);

	return ((value & (2 * sign - 1)) ^ sign) - sign;
}

/*
 * Each of these reads a stub that starts at @pc, leaves @code at its end, and
 * returns its slot; or returns 0.
 */

static uint64_t psample_stub_x86(struct psample_elf *elf,
				 struct psample_cursor *code, uint64_t pc)
{
	uint64_t start = code->at, slot, opcode, mode;
	int wide = (psample_stub_word(code) | 0x01000000) == 0xfb1e0ff3;

	if (!wide) /* no endbr */
		code->at = start;
	opcode = psample_get(code, 1);
	if (opcode == 0x41 && psample_get(code, 1) == 0xbb) { /* mov $n,%r11d */
		psample_skip(code, 4);
		opcode = psample_get(code, 1);
	}
	if (opcode == 0xf2) /* bnd */
		opcode = psample_get(code, 1);
	mode = psample_get(code, 1);
	slot = (uint64_t)psample_get_signed(code, 4);
	if (opcode != 0xff || (mode != 0x25 && mode != 0xa3) || pc % 8)
		return 0;
	if (mode == 0xa3) /* jmp *n(%ebx) */
		slot += psample_elf_dynamic(elf, PSAMPLE_DT_PLTGOT);
	else if (elf->machine == PSAMPLE_X86_64) /* jmp *n(%rip) */
		slot += pc + code->at - start;
	opcode = psample_get(code, 1);
	code->at =
		start + (wide || (opcode != 0x66 && opcode != 0x90) ? 16 : 8);
	return slot;
}

static uint64_t psample_stub_arm(struct psample_cursor *code, uint64_t pc)
{
	uint32_t word = psample_stub_word(code), slot = (uint32_t)pc + 8;
	unsigned i;

	if ((word & 0xffff) == 0x4778) { /* bx pc, for callers in Thumb */
		word = psample_stub_word(code);
		slot += 4;
	}
	if (word == 0xe59fc004) { /* ldr ip, 1f; add ip, ip, pc; ldr pc, [ip] */
		if (psample_get(code, 8) != UINT64_C(0xe59cf000e08cc00f))
			return 0;
		return slot + 4 + psample_stub_word(code);
	}
	/* add ip, pc, #n; up to two of add ip, ip, #n; ldr pc, [ip, #n]! */
	for (i = 0; i < 3 && word >> 12 == (i ? 0xe28cc : 0xe28fc); i++) {
		uint32_t byte = word & 255, turn = word >> 7 & 30;

		slot += byte >> turn | byte << (-turn & 31);
		word = psample_stub_word(code);
	}
	return i && word >> 12 == 0xe5bcf ? slot + (word & 0xfff) : 0;
}

static uint64_t psample_stub_aarch64(struct psample_cursor *code, uint64_t pc)
{
	uint32_t page = psample_stub_word(code), load, jump;

	if (page == 0xd503245f) { /* bti c */
		page = psample_stub_word(code);
		pc += 4;
	}
	load = psample_stub_word(code);
	psample_skip(code, 4);
	jump = psample_stub_word(code);
	if ((jump | 0x40) == 0xd50321df) /* autia1716 or autib1716 */
		jump = psample_stub_word(code);
	/* adrp x16, n; ldr x17, [x16, #n]; add x16, x16, #n; br x17 */
	if ((page & 0x9f00001f) != 0x90000010 ||
	    (load & 0xffc003ff) != 0xf9400211 || jump != 0xd61f0220)
		return 0;
	page = (page >> 3 & 0x1ffffc) | (page >> 29 & 3);
	return (((pc >> 12) + psample_stub_extend(page, 21)) << 12) +
	       (load >> 10 & 0xfff) * 8;
}

static uint64_t psample_stub_riscv(struct psample_cursor *code, uint64_t pc)
{
	uint32_t high = psample_stub_word(code), load = psample_stub_word(code);

	psample_skip(code, 8);
	/* auipc t3, n; lw or ld t3, n(t3); jalr t1, t3; nop */
	if ((high & 0xfff) != 0xe17 || (load & 0xfefff) != 0xe2e03)
		return 0;
	return pc + psample_stub_extend(high & 0xfffff000, 32) +
	       psample_stub_extend(load >> 20, 12);
}

static uint64_t psample_stub_mips(struct psample_cursor *code)
{
	uint32_t high = psample_stub_word(code), load = psample_stub_word(code);
	uint32_t last;

	psample_skip(code, 4);
	last = psample_stub_word(code);
	/* MIPS16: lw v0, 1f; lw v1, (v0); four more; 1: the slot */
	if (high == (code->big_endian ? 0xb2039a60 : 0x9a60b203))
		return last;
	/* lui t7, n; lw t9, n(t7); a jump and its delay slot */
	if (high >> 16 != 0x3c0f || load >> 16 != 0x8df9)
		return 0;
	return (high << 16) + psample_stub_extend(load, 16);
}

static uint64_t psample_stub_slot(struct psample_elf *elf,
				  struct psample_cursor *code, uint64_t pc)
{
	unsigned machine = elf->machine;

	if (PSAMPLE_CARRIES(PSAMPLE_X86) &&
	    (machine == PSAMPLE_X86 || machine == PSAMPLE_X86_64))
		return psample_stub_x86(elf, code, pc);
	if (PSAMPLE_CARRIES(PSAMPLE_ARM) && machine == PSAMPLE_ARM)
		return psample_stub_arm(code, pc);
	if (PSAMPLE_CARRIES(PSAMPLE_AARCH64) && machine == PSAMPLE_AARCH64)
		return psample_stub_aarch64(code, pc);
	if (PSAMPLE_CARRIES(PSAMPLE_RISCV) && machine == PSAMPLE_RISCV)
		return psample_stub_riscv(code, pc);
	if (PSAMPLE_CARRIES(PSAMPLE_MIPS) && machine == PSAMPLE_MIPS)
		return psample_stub_mips(code);
	return 0;
}

/* From the end, since the many relative relocations come first. */
static int psample_stub_search(struct psample_elf *elf,
			       struct psample_cursor table, int addends,
			       uint64_t slot, struct psample_stub *stub)
{
	unsigned word = elf->word, size = (addends ? 3 : 2) * word;
	uint64_t first = table.at, next = table.end;

	while (next - first >= size && !table.failed &&
	       (stub->bytes_left -= size) >= 0) {
		table.at = next -= size;
		if (psample_get(&table, word) != slot)
			continue;
		stub->symbol = (uint32_t)(psample_get(&table, word) >>
					  (word == 8 ? 32 : 8));
		if (!addends)
			table = psample_elf_at(elf, slot);
		stub->resolver = psample_get(&table, word);
		return 1;
	}
	return 0;
}

static struct psample_cursor psample_stub_table(struct psample_elf *elf,
						unsigned tag, unsigned size_tag)
{
	return psample_elf_cursor(elf, psample_elf_dynamic_at(elf, tag).at,
				  psample_elf_dynamic(elf, size_tag));
}

static int psample_stub_target(struct psample_elf *elf, uint64_t slot,
			       struct psample_stub *stub)
{
	struct psample_section section;
	struct psample_cursor table;
	uint32_t i = elf->nr_sections;

	if (!i) {
		uint64_t kind = psample_elf_dynamic(elf, PSAMPLE_DT_PLTREL);
		int addends = kind ? kind == PSAMPLE_DT_RELA : elf->word == 8;
		unsigned other = addends ? PSAMPLE_DT_RELA : PSAMPLE_DT_REL;

		table = psample_stub_table(elf, PSAMPLE_DT_JMPREL,
					   PSAMPLE_DT_PLTRELSZ);
		/* A function whose address is taken has an ordinary slot. */
		return psample_stub_search(elf, table, addends, slot, stub) ||
		       psample_stub_search(
			       elf, psample_stub_table(elf, other, other + 1),
			       addends, slot, stub);
	}
	while ((stub->bytes_left -= (int64_t)sizeof(section)) >= 0 &&
	       !psample_elf_section(elf, --i, &section)) {
		if (!(section.flags & PSAMPLE_SHF_ALLOC) ||
		    (section.type != PSAMPLE_SHT_RELA &&
		     section.type != PSAMPLE_SHT_REL))
			continue;
		table = psample_elf_cursor(elf, section.span.offset,
					   section.span.size);
		if (psample_stub_search(elf, table,
					section.type == PSAMPLE_SHT_RELA, slot,
					stub))
			return 1;
	}
	return 0;
}

struct psample_span psample_plt_span(struct psample_elf *elf)
{
	struct psample_span all = { 0, 0, elf->nr_sections ? 0 : UINT64_MAX };
	struct psample_section section;
	uint32_t i;

	for (i = 1; !psample_elf_section(elf, i, &section); i++) {
		if (strncmp(section.name, ".plt", 4) &&
		    strcmp(section.name, ".iplt"))
			continue;
		if (!all.size)
			all.address = section.span.address;
		all.size =
			section.span.address + section.span.size - all.address;
	}
	return all;
}

int psample_plt_find(struct psample_elf *elf, uint64_t address,
		     struct psample_stub *stub)
{
	unsigned back;

	/* The farthest start first, so that optional prefixes count. */
	for (back = PSAMPLE_LONGEST_STUB; back; back -= 4) {
		uint64_t pc = (address & ~(uint64_t)3) + 4 - back, slot;
		struct psample_cursor code = psample_elf_at(elf, pc);
		uint64_t offset = code.at;

		/* Only MIPS stores its instructions as it does its data. */
		code.big_endian &= elf->machine == PSAMPLE_MIPS;
		slot = psample_stub_slot(elf, &code, pc);
		stub->start = pc;
		stub->size = code.at - offset;
		if (slot && !code.failed && address - pc < stub->size)
			return psample_stub_target(
				elf, elf->word == 4 ? (uint32_t)slot : slot,
				stub);
	}
	return 0;
}
