/* MIPS32, releases 1 to 5. */
#include "mips.h"

static void psample_mips_special(uint32_t word, struct psample_step *step)
{
	unsigned rs = psample_register_at(word, 21);
	unsigned rt = psample_register_at(word, 16);
	unsigned rd = psample_bits(word, 11, 5);

	switch (word & 63) {
	case 8: /* jr; a function is entered with its address in t9 */
		step->flow = rs == PSAMPLE_MIPS_T9 ? PSAMPLE_LEAVE :
						     PSAMPLE_INDIRECT;
		step->via = (uint8_t)rs;
		step->delay = PSAMPLE_DELAYED;
		break;
	case 9: /* jalr */
		step->flow = PSAMPLE_CALL;
		step->delay = PSAMPLE_DELAYED;
		break;
	case 13: /* break */
		step->flow = PSAMPLE_TRAP;
		break;
	case 33: /* addu */
	case 35: /* subu */
		psample_step_combine(step, rd, rs, rt, word & 2);
		break;
	case 37: /* or, which is also move */
		if (rs == PSAMPLE_ZERO || rt == PSAMPLE_ZERO)
			psample_step_add(step, rd, rs == PSAMPLE_ZERO ? rt : rs,
					 0);
		else
			psample_step_add(step, rd, PSAMPLE_UNTRACKED, 0);
		break;
	case 52: /* teq */
		if (rs == rt)
			step->flow = PSAMPLE_TRAP;
		break;
	default:
		if (!word || word == 0x27) /* Go's is "nor zero, zero, zero" */
			step->flow = PSAMPLE_PADDING;
		else if ((word & 63) < 48)
			step->clobbers = 1u << rd;
	}
}

static void psample_mips_branch(uint32_t word, uint32_t pc, int always,
				unsigned likely, struct psample_step *step)
{
	psample_step_jump(step, always ? PSAMPLE_ALWAYS : PSAMPLE_SOMETIMES,
			  pc + 4 + psample_signed_bits(word, 0, 16) * 4);
	step->delay = likely ? PSAMPLE_DELAYED_IF_TAKEN : PSAMPLE_DELAYED;
}

void psample_mips32_step(struct psample_segment *code, uint32_t pc,
			 struct psample_step *step)
{
	uint32_t word = psample_segment_word(code, pc);
	uint32_t value = psample_signed_bits(word, 0, 16);
	unsigned opcode = word >> 26, rs = psample_register_at(word, 21);
	unsigned rt = psample_bits(word, 16, 5), rd = psample_bits(word, 11, 5);

	switch (opcode) {
	case 0:
		psample_mips_special(word, step);
		break;
	case 1: /* bltz and bgez, which can link */
		if (rt & 12)
			break;
		psample_mips_branch(word, pc, rs == PSAMPLE_ZERO && rt & 1,
				    rt & 2, step);
		/* Linking to the next instruction, or never, reads the pc. */
		if (rt & 16 &&
		    (value == 1 || (rs == PSAMPLE_ZERO && !(rt & 1))))
			step->clobbers = 1u << PSAMPLE_MIPS_RA;
		else if (rt & 16)
			step->flow = PSAMPLE_CALL;
		if (step->clobbers)
			step->target = pc + 8;
		break;
	case 2:	 /* j */
	case 3:	 /* jal */
	case 29: /* jalx */
		step->flow = opcode == 2 ? PSAMPLE_JUMP : PSAMPLE_CALL;
		step->target = ((pc + 4) & 0xf0000000) | word << 6 >> 4;
		step->delay = PSAMPLE_DELAYED;
		break;
	case 4: /* beq, bne, blez, bgtz */
	case 5:
	case 6:
	case 7:
	case 20: /* the same, "likely" */
	case 21:
	case 22:
	case 23:
		psample_mips_branch(word, pc, word >> 16 == 0x1000, opcode & 16,
				    step);
		break;
	case 8: /* addi, addiu */
	case 9:
		psample_step_add(step, rt, rs, value);
		break;
	case 13: /* ori, which completes a constant */
		psample_step_add(step, rt, rs, word & 0xffff);
		break;
	case 15: /* lui */
		psample_step_add(step, rt, PSAMPLE_ZERO, word << 16);
		break;
	case 17: /* the FPU's branches, and moves from it */
		if (rs == 8)
			psample_mips_branch(word, pc, 0, rt & 2, step);
		else if (psample_bits(word, 21, 5) < 4)
			step->clobbers = 1u << rt;
		break;
	case 28: /* mul, clz */
		step->clobbers = 1u << rd;
		break;
	case 31: /* seb and its kin; ext, ins and rdhwr */
		step->clobbers = 1u << ((word & 63) == 32 ? rd : rt);
		break;
	case 35: /* lw */
	case 43: /* sw */
		psample_step_move(step, opcode & 8, rt, rs, value);
		break;
	default:
		if (opcode >> 3 == 1 || opcode >> 3 == 4 || opcode == 48)
			step->clobbers = 1u << rt;
	}
}
