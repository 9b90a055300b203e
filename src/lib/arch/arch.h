/* The table that holds all that is particular to one architecture. */
#ifndef PSAMPLE_ARCH_ARCH_H
#define PSAMPLE_ARCH_ARCH_H

#include "../code/elf.h"
#include "rule.h"

/* Wide enough for an address on every machine that this build carries. */
#ifdef PSAMPLE_ALL_ARCHITECTURES
typedef uint64_t psample_word;
#else
typedef uintptr_t psample_word;
#endif

/* Keeps a table from dragging in the parts that a build has left out. */
#define PSAMPLE_IF(with, pointer) (PSAMPLE_WITH_##with ? (pointer) : NULL)

struct psample_segment;
struct psample_step;

/* Traits. A frame record is a saved frame pointer and a return address. */
enum {
	PSAMPLE_HAS_MODE_BIT = 1,    /* bit 0 of a pc marks Thumb or MIPS16e */
	PSAMPLE_CALL_PUSHES = 2,     /* there is no link register */
	PSAMPLE_RECORD_AT_FP = 4,    /* the frame pointer is a record's start */
	PSAMPLE_RECORD_BELOW_FP = 8, /* the frame pointer is a record's end */
	PSAMPLE_RECORD_FLOATS = 16,  /* a record lies anywhere in its frame */
	PSAMPLE_SIGNS_RETURNS = 32,  /* pointer authentication */
	PSAMPLE_LINK_ON_TOP = 64,    /* only arguments lie above a saved link */
	PSAMPLE_FRAMES_SAVE_SP = 128,  /* with no change of stack, as in APCS */
	PSAMPLE_EXEC_KEEPS_LINK = 256, /* a new program gets a stale link */
	PSAMPLE_CODE_LIKE_DATA = 512,  /* code may be big-endian too */
	PSAMPLE_PC_HAS_MODE = 1024,    /* samples have the mode bit too */
	PSAMPLE_EXACT_TABLES = 2048    /* a table with epilogues always holds */
};

/* In place of a trampoline's .context. */
enum {
	PSAMPLE_PARTIAL_SYSCALL = 0xfffd, /* saves only scratch registers */
	PSAMPLE_PC_THUNK,		  /* i386's way to learn the pc */
	PSAMPLE_THREAD_EXIT
};

/* Code that is known by its bytes, which are little-endian here. */
struct psample_trampoline {
	uint16_t context; /* from sp to the registers in a signal frame */
	uint8_t size;	  /* 0 ends a list */
	char code[11];
};

struct psample_signal_frames {
	const struct psample_trampoline *trampolines;
	/* Where @reg lies among those saved; NULL if they are in order. */
	unsigned (*offset_of)(unsigned reg, unsigned word, int big_endian);
	/* The rule in a page of the kernel's, given the word at sp; or NULL. */
	int (*page_rule)(const char *path, psample_word top,
			 struct psample_rule *rule);
};

/*
 * Spares long scans most of their decoding. An instruction passes if its less
 * or more significant half, as .upper says, fits either pattern.
 */
struct psample_sieve {
	uint16_t upper, mask, value, other_mask, other_value;
};

/* What the search in unwind/ needs in order to read the instructions. */
struct psample_decoding {
	uint8_t alignment; /* of an instruction without the mode bit */
	void (*step)(struct psample_segment *code, uint32_t pc,
		     struct psample_step *step);
	/* The rest may be NULL. Whether the code at @at has the mode bit. */
	int (*mode_at)(struct psample_segment *code, uint32_t at);
	/* Whether @pc seems to be the second half of an instruction. */
	int (*splits)(struct psample_segment *code, uint32_t pc);
	/* By mode bit: what may take stack, and what may load a literal. */
	const struct psample_sieve *stack, *literals;
};

/* Any of these may be NULL. Those for rules return whether there is one. */
struct psample_methods {
	/* Passes the PLT stub at @pc. Returns its GOT slot, or 0. */
	uint64_t (*plt_slot)(struct psample_elf *elf,
			     struct psample_cursor *code, uint64_t pc);
	/* From a kind of table other than DWARF's. */
	int (*table_rule)(struct psample_elf *elf, uint32_t address,
			  struct psample_rule *rule);
	/* As psample_flow_before(), where .step is missing or too slow. */
	unsigned (*flow_before)(struct psample_elf *elf, uint64_t address,
				uint32_t *callee);
};

/* C++ takes designated initializers only as an __extension__, and in order. */
struct psample_arch {
	uint16_t machine, traits;
	uint8_t word; /* of the programs whose instructions can be read */
	/* Registers go by their DWARF numbers. */
	uint8_t sp, pc, roles[PSAMPLE_NR_ROLES];
	/* Which register tells the system call, and its values in these two. */
	struct {
		int16_t reg, execve, exit_group;
	} call;
	uint32_t scratch;	     /* a bit for each that a call may change */
	uint64_t sampled;	     /* perf_event_attr.sample_regs_user */
	const uint8_t *perf_numbers; /* NULL if they are the same */
	struct psample_signal_frames signals;
	struct psample_decoding decoding;
	struct psample_methods methods;
};

const struct psample_arch *psample_arch_aarch64(void);
const struct psample_arch *psample_arch_arm(void);
const struct psample_arch *psample_arch_i386(void);
const struct psample_arch *psample_arch_mips(void);
const struct psample_arch *psample_arch_riscv(void);
const struct psample_arch *psample_arch_x86_64(void);

/* NULL if this build does not carry @machine. */
const struct psample_arch *psample_arch_of(unsigned machine);

/* The rule of a function that has touched nothing yet. */
void psample_leaf_rule(const struct psample_arch *arch,
		       struct psample_rule *rule);

/*
 * Returns @arch. In a build with only one, that is a constant, and the compiler
 * drops the code for other architectures' traits.
 */
static inline const struct psample_arch *
psample_fold(const struct psample_arch *arch)
{
	return PSAMPLE_CARRIES_ONE ? psample_arch_of(PSAMPLE_NATIVE) : arch;
}

/* That of a file whose machine is known to be carried. */
static inline const struct psample_arch *
psample_arch_in(const struct psample_elf *elf)
{
	return psample_fold(psample_arch_of(elf->machine));
}

static inline int psample_has(const struct psample_arch *arch, unsigned traits)
{
	/* Even a build that cannot fold, as for both ARMs, knows this much. */
	if (!PSAMPLE_CARRIES(PSAMPLE_X86))
		traits &= ~(unsigned)PSAMPLE_CALL_PUSHES;
	return (psample_fold(arch)->traits & traits) != 0;
}

static inline psample_word psample_mode_bit(const struct psample_arch *arch)
{
	return (psample_word)psample_has(arch, PSAMPLE_HAS_MODE_BIT);
}

/* Whether this build reads the instructions of @arch. */
static inline int psample_decodes(const struct psample_arch *arch)
{
	return PSAMPLE_WITH_DECODE && arch->decoding.step;
}

/* The number that perf events give to @reg, which is at most .pc or 31. */
static inline unsigned psample_perf_number(const struct psample_arch *arch,
					   unsigned reg)
{
	return arch->perf_numbers ? arch->perf_numbers[reg] : reg;
}

#endif
