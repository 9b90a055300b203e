#include "fde.h"

enum {
	PSAMPLE_CFA_NOP = 0x00,
	PSAMPLE_CFA_ADVANCE_1 = 0x02,
	PSAMPLE_CFA_ADVANCE_2,
	PSAMPLE_CFA_ADVANCE_4,
	PSAMPLE_CFA_OFFSET_EXTENDED,
	PSAMPLE_CFA_RESTORE_EXTENDED,
	PSAMPLE_CFA_UNDEFINED,
	PSAMPLE_CFA_SAME_VALUE,
	PSAMPLE_CFA_REGISTER,
	PSAMPLE_CFA_REMEMBER_STATE,
	PSAMPLE_CFA_RESTORE_STATE,
	PSAMPLE_CFA_DEF,
	PSAMPLE_CFA_DEF_REGISTER,
	PSAMPLE_CFA_DEF_OFFSET,
	PSAMPLE_CFA_DEF_EXPRESSION,
	PSAMPLE_CFA_EXPRESSION,
	PSAMPLE_CFA_OFFSET_SIGNED,
	PSAMPLE_CFA_DEF_SIGNED,
	PSAMPLE_CFA_DEF_OFFSET_SIGNED,
	PSAMPLE_CFA_VALUE_OFFSET,
	PSAMPLE_CFA_VALUE_OFFSET_SIGNED,
	PSAMPLE_CFA_VALUE_EXPRESSION,
	PSAMPLE_CFA_NEGATE_RA_STATE = 0x2d,
	PSAMPLE_CFA_ARGS_SIZE,
	/* These hold an operand in their low six bits. */
	PSAMPLE_CFA_ADVANCE = 0x40,
	PSAMPLE_CFA_OFFSET = 0x80,
	PSAMPLE_CFA_RESTORE = 0xc0
};

enum {
	PSAMPLE_DW_DEREF = 0x06,
	PSAMPLE_DW_AND = 0x1a,
	PSAMPLE_DW_PLUS = 0x22,
	PSAMPLE_DW_PLUS_CONSTANT,
	PSAMPLE_DW_SHIFT_LEFT,
	PSAMPLE_DW_AT_LEAST = 0x2a,
	PSAMPLE_DW_LITERAL = 0x30,
	PSAMPLE_DW_REGISTER = 0x70
};

enum {
	PSAMPLE_BAD_REGISTER = 255,
	PSAMPLE_MAX_REMEMBERED = 4
};

struct psample_cfi {
	const struct psample_arch *arch;
	const struct psample_fde *fde;
	psample_word location, target;
	struct psample_rule rule, initial, remembered[PSAMPLE_MAX_REMEMBERED];
	unsigned nr_remembered, nr_restored;
};

static uint32_t psample_get_operand(struct psample_cursor *cur)
{
	return (uint32_t)psample_get_uleb(cur);
}

static uint8_t psample_get_column(struct psample_cursor *cur)
{
	uint32_t column = psample_get_operand(cur);

	return (uint8_t)PSAMPLE_MIN(column, (unsigned)PSAMPLE_BAD_REGISTER);
}

static int32_t psample_get_factored(const struct psample_cfi *cfi,
				    struct psample_cursor *cur, int is_signed)
{
	uint32_t factor = is_signed ? (uint32_t)psample_get_sleb(cur) :
				      psample_get_operand(cur);

	return (int32_t)(factor * (uint32_t)cfi->fde->data_align);
}

/* What an x86 PLT stub has pushed: the linker's "((pc & 15) >= N) << M". */
static uint32_t psample_get_plt_push(const struct psample_cfi *cfi,
				     struct psample_cursor *cur)
{
	/* What follows the opcode for the pc. */
	struct {
		uint8_t zero, fifteen, and_op, n, at_least, m, shift, plus;
	} ops;

	psample_get_bytes(cur, &ops, sizeof(ops));
	cur->failed |= ops.zero || ops.fifteen != PSAMPLE_DW_LITERAL + 15 ||
		       ops.and_op != PSAMPLE_DW_AND ||
		       ops.at_least != PSAMPLE_DW_AT_LEAST ||
		       ops.shift != PSAMPLE_DW_SHIFT_LEFT ||
		       ops.plus != PSAMPLE_DW_PLUS;
	return (uint32_t)(cfi->target % 16 + PSAMPLE_DW_LITERAL >= ops.n)
	       << (ops.m & 3);
}

/*
 * Reduces an expression to the .base, .offset, .flags and .addend of @result,
 * so that it can be cached like any rule. Those in real code are a register
 * plus a constant, a load from there and another constant (realigned stacks),
 * or a PLT's. Any other gives PSAMPLE_BAD_REGISTER.
 */
static void psample_reduce_expression(const struct psample_cfi *cfi,
				      struct psample_cursor *outer,
				      struct psample_rule *result)
{
	uint32_t size = psample_get_operand(outer), offset, addend = 0;
	struct psample_cursor cur = *outer;
	unsigned base;

	psample_skip(outer, size);
	cur.end = outer->at;
	base = (unsigned)psample_get(&cur, 1) - PSAMPLE_DW_REGISTER;
	offset = (uint32_t)psample_get_sleb(&cur);
	result->flags = 0;
	while (psample_more(&cur)) {
		unsigned op = (unsigned)psample_get(&cur, 1);

		if (op == PSAMPLE_DW_DEREF && !result->flags)
			result->flags = PSAMPLE_RULE_INDIRECT;
		else if (op == PSAMPLE_DW_PLUS_CONSTANT && result->flags)
			addend += psample_get_operand(&cur);
		else if (psample_has(cfi->arch, PSAMPLE_CALL_PUSHES) &&
			 op - PSAMPLE_DW_REGISTER == cfi->arch->pc &&
			 !result->flags)
			offset += psample_get_plt_push(cfi, &cur);
		else
			cur.failed = 1;
	}
	if (cur.failed || base > 31 || addend > INT16_MAX)
		base = PSAMPLE_BAD_REGISTER;
	result->base = (uint8_t)base;
	result->offset = (int32_t)offset;
	result->addend = (int16_t)addend;
}

/* Runs an instruction about one register; fails @cur if @op is not one. */
static void psample_cfi_save(struct psample_cfi *cfi,
			     struct psample_cursor *cur, unsigned op,
			     uint8_t column)
{
	struct psample_saved saved = { 0, PSAMPLE_LOST, column, 0 };
	struct psample_rule place;
	unsigned role;

	switch (op) {
	case PSAMPLE_CFA_OFFSET_EXTENDED:
	case PSAMPLE_CFA_OFFSET_SIGNED:
		saved.where = PSAMPLE_AT_CFA;
		saved.offset = psample_get_factored(
			cfi, cur, op == PSAMPLE_CFA_OFFSET_SIGNED);
		break;
	case PSAMPLE_CFA_REGISTER:
		saved.reg = psample_get_column(cur);
		/* fall through */
	case PSAMPLE_CFA_SAME_VALUE:
		saved.where = PSAMPLE_IN_REGISTER;
		break;
	case PSAMPLE_CFA_EXPRESSION:
	case PSAMPLE_CFA_VALUE_EXPRESSION:
		psample_reduce_expression(cfi, cur, &place);
		if (op == PSAMPLE_CFA_EXPRESSION && !place.flags) {
			saved.where = PSAMPLE_AT_REGISTER;
			saved.reg = place.base;
			saved.offset = place.offset;
		}
		break;
	case PSAMPLE_CFA_VALUE_OFFSET:
	case PSAMPLE_CFA_VALUE_OFFSET_SIGNED:
		psample_get_operand(cur);
		break;
	case PSAMPLE_CFA_UNDEFINED:
		saved.reg = PSAMPLE_BAD_REGISTER;
		break;
	case PSAMPLE_CFA_RESTORE_EXTENDED:
		cfi->nr_restored++;
		break;
	default:
		cur->failed = 1;
	}
	/* A saved sp means a switch of stacks, unless in ARM's APCS frames. */
	if (column == cfi->arch->sp && saved.where != PSAMPLE_LOST &&
	    op != PSAMPLE_CFA_SAME_VALUE &&
	    !psample_has(cfi->arch, PSAMPLE_FRAMES_SAVE_SP))
		cfi->rule.base = PSAMPLE_BAD_REGISTER;
	for (role = 0; role < PSAMPLE_NR_ROLES; role++)
		if (column == (role == PSAMPLE_RETURN ?
				       cfi->fde->return_column :
				       cfi->arch->roles[role]))
			cfi->rule.saved[role] =
				op == PSAMPLE_CFA_RESTORE_EXTENDED ?
					cfi->initial.saved[role] :
					saved;
}

static void psample_cfi_step(struct psample_cfi *cfi,
			     struct psample_cursor *cur)
{
	unsigned op = (unsigned)psample_get(cur, 1);
	struct psample_rule *rule = &cfi->rule;
	uint8_t low = op & 63;

	switch (op < PSAMPLE_CFA_ADVANCE ? op : op - low) {
	case PSAMPLE_CFA_ADVANCE:
		cfi->location += (psample_word)low * cfi->fde->code_align;
		break;
	case PSAMPLE_CFA_ADVANCE_1:
	case PSAMPLE_CFA_ADVANCE_2:
	case PSAMPLE_CFA_ADVANCE_4:
		cfi->location +=
			(psample_word)psample_get(
				cur, 1u << (op - PSAMPLE_CFA_ADVANCE_1)) *
			cfi->fde->code_align;
		break;
	case PSAMPLE_CFA_OFFSET:
		psample_cfi_save(cfi, cur, PSAMPLE_CFA_OFFSET_EXTENDED, low);
		break;
	case PSAMPLE_CFA_RESTORE:
		psample_cfi_save(cfi, cur, PSAMPLE_CFA_RESTORE_EXTENDED, low);
		break;
	case PSAMPLE_CFA_REMEMBER_STATE:
		if (cfi->nr_remembered < PSAMPLE_MAX_REMEMBERED)
			cfi->remembered[cfi->nr_remembered++] = *rule;
		else
			cur->failed = 1;
		break;
	case PSAMPLE_CFA_RESTORE_STATE:
		if (cfi->nr_remembered)
			*rule = cfi->remembered[--cfi->nr_remembered];
		else
			cur->failed = 1;
		break;
	case PSAMPLE_CFA_DEF:
	case PSAMPLE_CFA_DEF_SIGNED:
	case PSAMPLE_CFA_DEF_REGISTER:
		rule->base = psample_get_column(cur);
		rule->flags = 0;
		if (op == PSAMPLE_CFA_DEF_REGISTER)
			break;
		/* fall through */
	case PSAMPLE_CFA_DEF_OFFSET:
	case PSAMPLE_CFA_DEF_OFFSET_SIGNED:
		rule->offset = op < PSAMPLE_CFA_DEF_SIGNED ?
				       (int32_t)psample_get_operand(cur) :
				       psample_get_factored(cfi, cur, 1);
		break;
	case PSAMPLE_CFA_DEF_EXPRESSION:
		psample_reduce_expression(cfi, cur, rule);
		break;
	case PSAMPLE_CFA_ARGS_SIZE:
		psample_get_operand(cur);
		break;
	case PSAMPLE_CFA_NOP:
	case PSAMPLE_CFA_NEGATE_RA_STATE: /* signatures are always stripped */
		break;
	default:
		psample_cfi_save(cfi, cur, op, psample_get_column(cur));
	}
}

static int psample_cfi_run(struct psample_cfi *cfi, struct psample_cursor *cur)
{
	cfi->initial = cfi->rule;
	while (psample_more(cur) && cfi->location <= cfi->target)
		psample_cfi_step(cfi, cur);
	return !cur->failed;
}

int psample_cfi_rule(const struct psample_arch *arch, struct psample_fde *fde,
		     psample_word address, int wary, struct psample_rule *rule)
{
	struct psample_cfi cfi;
	struct psample_saved *link = &cfi.rule.saved[PSAMPLE_RETURN];

	cfi.arch = arch;
	cfi.fde = fde;
	cfi.location = fde->start;
	cfi.target = address;
	cfi.nr_remembered = cfi.nr_restored = 0;
	psample_leaf_rule(arch, &cfi.rule);
	link->reg = (uint8_t)fde->return_column;
	if (!psample_cfi_run(&cfi, &fde->common) ||
	    !psample_cfi_run(&cfi, &fde->own))
		return 0;
	*rule = cfi.rule;
	if (link->where == PSAMPLE_LOST && link->reg == PSAMPLE_BAD_REGISTER)
		rule->flags = PSAMPLE_RULE_OUTERMOST;
	else if (link->where == PSAMPLE_LOST)
		return 0;
	/* MIPS16e's stubs put the CFA below sp, to tell their frames apart. */
	if (rule->base == arch->sp && !rule->flags && rule->offset < 0)
		rule->offset = 0;
	while (wary && !cfi.nr_restored && psample_more(&fde->own))
		psample_cfi_step(&cfi, &fde->own);
	return rule->base != PSAMPLE_BAD_REGISTER && (!wary || cfi.nr_restored);
}
