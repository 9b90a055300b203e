/*
 * The length of any x86-64 instruction, and the meaning of a few. Only sp and
 * bp are followed. Other writes to bp can go unnoticed: they lie between a push
 * and a pop.
 */
#include "x86.h"

enum {
	PSAMPLE_X86_REX_B = 1,
	PSAMPLE_X86_REX_R = 4,
	PSAMPLE_X86_REX_W = 8,
	PSAMPLE_X86_SP = 4,
	PSAMPLE_X86_BP = 5,
	PSAMPLE_X86_RIP = 16,
	PSAMPLE_X86_INDEXED
};

struct psample_x86_fields {
	unsigned opcode; /* with the number of its map above the low byte */
	unsigned rex, narrow;
	unsigned reg, rm, in_memory; /* in memory, .rm is the base */
	uint32_t displacement, immediate;
};

/*
 * What follows each opcode: an immediate of a byte (b), two (w), the operand's
 * size up to four (z) or eight (v), or eight (q); or a ModRM byte, alone (m) or
 * with an immediate (B, Z). Also p for a prefix, and x for what is not in use.
 */
static char psample_x86_form(unsigned opcode)
{
	static const char maps[] = "mmmmbzxxmmmmbzxxmmmmbzxxmmmmbzxx"
				   "mmmmbzpxmmmmbzpxmmmmbzpxmmmmbzpx"
				   "pppppppppppppppp................"
				   "xxxmppppzZbBxxxxbbbbbbbbbbbbbbbb"
				   "BZxBmmmmmmmmmmmm..........x....."
				   "qqqq....bz......bbbbbbbbvvvvvvvv"
				   "BBw.xxBZx.xxxbxxmmmmxxx.mmmmmmmm"
				   "bbbbxxxxzzxbxxxxpxppx.BZ......mm"
				   /* After 0f. */
				   "mmmmx.xxxxxxxmxxmmmmmmmmmmmmmmmm"
				   "xxxxxxxxmmmmmmmmx.x.xxxxxxxxxxxx"
				   "mmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmm"
				   "mmmmmmmmmmmmmmmmBBBBmmm.mmmmmmmm"
				   "zzzzzzzzzzzzzzzzmmmmmmmmmmmmmmmm"
				   "xx.mBmxxxxxmBmmmmmmmmmmmmxBmmmmm"
				   "mmBmBBBm........mmmmmmmmmmmmmmmm"
				   "mmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmx";

	if (opcode < 0x200)
		return maps[opcode];
	return opcode >> 8 == 3 ? 'B' : 'm';
}

static void psample_x86_get_opcode(struct psample_cursor *cur,
				   struct psample_x86_fields *fields)
{
	unsigned byte, map = 0, length = 0;

	while (psample_x86_form(byte = (unsigned)psample_get(cur, 1)) == 'p' &&
	       ++length < 15) {
		fields->narrow |= byte == 0x66;
		fields->rex = byte >> 4 == 4 ? byte : 0;
	}
	if (byte == 0xc4 || byte == 0xc5 || byte == 0x62) { /* VEX, EVEX */
		map = (unsigned)psample_get(cur, 1) & 7;
		map = byte == 0xc5 || !map ? 1 : map;
		psample_skip(cur, byte == 0x62 ? 2 : byte == 0xc4);
		byte = (unsigned)psample_get(cur, 1);
	} else if (byte == 0x0f) {
		byte = (unsigned)psample_get(cur, 1);
		map = byte == 0x38 ? 2 : byte == 0x3a ? 3 : 1;
		if (map > 1)
			byte = (unsigned)psample_get(cur, 1);
	}
	fields->opcode = map << 8 | byte;
}

static void psample_x86_get_modrm(struct psample_cursor *cur,
				  struct psample_x86_fields *fields)
{
	unsigned modrm = (unsigned)psample_get(cur, 1), mode = modrm >> 6;
	unsigned base = modrm & 7, index = PSAMPLE_X86_SP;

	fields->reg = (modrm >> 3 & 7) | (fields->rex & PSAMPLE_X86_REX_R) << 1;
	fields->in_memory = mode != 3;
	if (fields->in_memory && base == PSAMPLE_X86_SP) {
		index = (unsigned)psample_get(cur, 1);
		base = index & 7;
		index = index >> 3 & 7;
	}
	fields->rm = base | (fields->rex & PSAMPLE_X86_REX_B) << 3;
	if (!mode && base == PSAMPLE_X86_BP) {
		fields->rm = PSAMPLE_X86_RIP;
		mode = 2;
	}
	if (index != PSAMPLE_X86_SP)
		fields->rm = PSAMPLE_X86_INDEXED;
	if (mode == 1 || mode == 2)
		fields->displacement =
			(uint32_t)psample_get_signed(cur, mode * mode);
}

static void psample_x86_get_operands(struct psample_cursor *cur,
				     struct psample_x86_fields *fields)
{
	char form = psample_x86_form(fields->opcode);
	unsigned wide = fields->rex & PSAMPLE_X86_REX_W, size = 0;

	if (form == 'm' || form == 'B' || form == 'Z')
		psample_x86_get_modrm(cur, fields);
	if (form == 'x' || form == 'p')
		cur->failed = 1;
	else if ((fields->opcode | 1) == 0xf7 && fields->reg & 6)
		size = 0; /* of its group, only "test" has an immediate */
	else if (form == 'b' || form == 'B')
		size = 1;
	else if (form == 'q' || (form == 'v' && wide))
		size = 8;
	else if (form != '.' && form != 'm')
		size = form == 'w' || (fields->narrow && !wide) ? 2 : 4;
	if (size)
		fields->immediate = (uint32_t)psample_get_signed(cur, size);
}

/* Arithmetic, mov and lea: what they do to sp, and to bp as a frame pointer. */
static void psample_x86_arithmetic(const struct psample_x86_fields *fields,
				   struct psample_step *step)
{
	unsigned opcode = fields->opcode, to = fields->reg, from = fields->rm;
	int copies = opcode == 0x8d ||
		     ((opcode | 2) == 0x8b && !fields->in_memory);
	int immediate = (opcode | 2) == 0x83;
	unsigned sp = PSAMPLE_X86_DWARF_SP;

	if (immediate || (!(opcode & 2) && opcode != 0x8d)) {
		to = fields->in_memory ? (unsigned)PSAMPLE_X86_INDEXED : from;
		from = fields->reg;
	}
	if (copies && to == PSAMPLE_X86_BP && from == PSAMPLE_X86_SP)
		psample_step_add(step, PSAMPLE_X86_DWARF_BP, sp,
				 fields->displacement);
	if (to != PSAMPLE_X86_SP || (immediate && from == 7)) /* cmp */
		return;
	if (immediate && (from == 0 || from == 5)) /* add, sub */
		psample_step_add(step, sp, sp,
				 from ? -fields->immediate : fields->immediate);
	else if (copies && from == PSAMPLE_X86_SP)
		psample_step_add(step, sp, sp, fields->displacement);
	else if (copies && from == PSAMPLE_X86_BP)
		psample_step_add(step, sp, PSAMPLE_X86_DWARF_BP,
				 fields->displacement);
	else
		step->clobbers = 1u << sp;
}

void psample_x86_step(struct psample_segment *code, uint32_t pc,
		      struct psample_step *step)
{
	size_t at = code->offset + (pc - code->start);
	struct psample_cursor cur = psample_elf_cursor(code->elf, at, 15);
	unsigned sp = PSAMPLE_X86_DWARF_SP, bp = PSAMPLE_X86_DWARF_BP;
	unsigned op, group, reg = PSAMPLE_UNTRACKED;
	struct psample_x86_fields fields;

	memset(&fields, 0, sizeof(fields));
	psample_x86_get_opcode(&cur, &fields);
	psample_x86_get_operands(&cur, &fields);
	step->size = (uint8_t)(cur.failed ? 1 : cur.at - at);
	pc += step->size;
	op = fields.opcode;
	group = op == 0xff ? fields.reg : 0;
	if ((op | 8) == 0x5d && !(fields.rex & PSAMPLE_X86_REX_B))
		reg = bp;
	if (cur.failed) {
		step->flow = PSAMPLE_TRAP;
	} else if (op >> 3 == 0x50 >> 3 || (op | 2) == 0x6a || op == 0x9c ||
		   group == 6) { /* push */
		psample_step_move(step, 1, reg, sp, (uint32_t)-8);
		psample_step_write_back(step, 1);
	} else if (op >> 3 == 0x58 >> 3 || op == 0x8f || op == 0x9d) { /* pop */
		psample_step_move(step, 0, reg, sp, 8);
		psample_step_write_back(step, 0);
	} else if (op == 0xc9) { /* leave */
		psample_step_add(step, sp, bp, 8);
		psample_step_move(step, 0, bp, sp, (uint32_t)-8);
	} else if (op == 0xe8 || group == 2) {
		step->flow = PSAMPLE_CALL;
	} else if (op >> 4 == 0x7 || op >> 4 == 0x18 || op >> 2 == 0xe0 >> 2) {
		psample_step_jump(step, PSAMPLE_SOMETIMES,
				  pc + fields.immediate);
	} else if ((op | 2) == 0xeb) {
		psample_step_jump(step, PSAMPLE_ALWAYS, pc + fields.immediate);
	} else if ((op | 1) == 0xc3 ||
		   (group == 4 && fields.rm == PSAMPLE_X86_RIP)) {
		step->flow = PSAMPLE_LEAVE; /* ret, or through the GOT */
	} else if (group == 4) {
		step->flow = PSAMPLE_INDIRECT;
	} else if (fields.rex & PSAMPLE_X86_REX_W &&
		   ((op < 0x38 && (op & 5) == 1) || (op | 2) == 0x83 ||
		    (op | 2) == 0x8b || op == 0x8d)) {
		psample_x86_arithmetic(&fields, step);
	}
}
