/*
 * Each architecture's registers, renumbered as perf events do.
 *
 * A stop restarts most system calls, but epoll_wait() and a few more fail with
 * EINTR. Where the kernel shows enough, those are made to restart too.
 */
#include "tracer.h"

enum {
	GET_REGISTERS = 12,
	GET_REGISTER_SET = 0x4204,
	GENERAL_SET = 1,
	RESTART_UNLESS_HANDLED = 514 /* the kernel's ERESTARTNOHAND */
};

#if defined(__x86_64__) || defined(__i386__)

bool read_registers(const struct task *task, struct position *at)
{
#ifdef __x86_64__
	enum {
		AX = 10,
		CALL = 15,
		CS = 17,
		CS_32 = 0x23
	};
	static const uint8_t slots[] = { AX, 5, 11, 12, 13, 14, 4, 19,
					 16, 0, 0,  0,	0,  0,	0, 0,
					 9,  8, 7,  6,	3,  2,	1, 0 };
#else
	enum {
		AX = 6,
		CALL = 11
	};
	static const uint8_t slots[] = { AX, 0, 1, 2, 3, 4, 5, 15, 12 };
#endif
	unsigned long regs[27];

	if (trace(GET_REGISTERS, task->tid, 0, (long)regs))
		return false;
	for (size_t i = 0; i < sizeof(slots); i++)
		at->snapshot.regs[i] = regs[slots[i]];
#ifdef __x86_64__
	if (regs[CS] == CS_32) {
		at->snapshot.machine = PSAMPLE_X86;
		at->snapshot.word = 4;
	}
#endif
	at->sp = regs[slots[7]];
	at->pc = regs[slots[8]];
	at->in_call = (int)regs[CALL] >= 0;
	if (at->in_call && (int)regs[AX] == -EINTR &&
	    (at->snapshot.word == 4 || (long)regs[AX] == -EINTR))
		trace(PTRACE_POKEUSER, task->tid, AX * sizeof(long),
		      -RESTART_UNLESS_HANDLED);
	return true;
}

#elif defined(__mips__)

bool read_registers(const struct task *task, struct position *at)
{
	/* The slot of the zero register says whether a system call failed. */
	enum {
		FAILED = 0,
		V0 = 2,
		SP = 29,
		EPC = 34,
		CAUSE = 37,
		BY_SYSCALL = 8
	};
	uint64_t regs[38];

	if (trace(GET_REGISTERS, task->tid, 0, (long)regs))
		return false;
	memcpy(at->snapshot.regs, regs, sizeof(at->snapshot.regs));
	at->sp = (unsigned long)regs[SP];
	at->snapshot.regs[0] = at->pc = (unsigned long)regs[EPC];
	at->in_call = (regs[CAUSE] >> 2 & 31) == BY_SYSCALL;
	if (regs[FAILED] && regs[V0] == EINTR)
		trace(PTRACE_POKEUSER, task->tid, V0, RESTART_UNLESS_HANDLED);
	return true;
}

#elif defined(__arm__)

enum {
	SP = 13,
	PC = 15,
	CPSR = 16,
	FIRST_ARGUMENT = 17,
	THUMB = 0x20
};

/* A call ends before the pc, or begins at it if it is to be restarted. */
static bool is_beside_call(const struct task *task, const unsigned long *regs)
{
	long size = regs[CPSR] & THUMB ? 2 : 4;

	for (long offset = -size; offset <= 0; offset += size) {
		unsigned long code = 0;

		trace(PTRACE_PEEKTEXT, task->tid, (long)regs[PC] + offset,
		      (long)&code);
		if (size == 2 ? (uint16_t)code == 0xdf00 : code == 0xef000000)
			return true;
	}
	return false;
}

/*
 * The kernel has decided by now, so the thread is put back on its call. That is
 * only right after the call itself, which the kernel names from Linux 5.15, and
 * not after a handler's return or with a signal on its way.
 */
static void restart_call(const struct task *task, unsigned long *regs)
{
	enum {
		EPOLL_PWAIT = 346,
		EPOLL_PWAIT2 = 441
	};
	bool has_mask = (regs[7] == EPOLL_PWAIT || regs[7] == EPOLL_PWAIT2) &&
			regs[4];
	struct task_status status;

	if (has_mask || !regs[7] ||
	    read_task_numbers(task, "syscall", NULL) != regs[7] ||
	    !read_task_status(task->tid, &status) || status.own_signals ||
	    status.shared_signals) {
		tracer.nr_interrupted++;
		return;
	}
	regs[0] = regs[FIRST_ARGUMENT];
	regs[PC] -= regs[CPSR] & THUMB ? 2 : 4;
	trace(GET_REGISTERS + 1, task->tid, 0, (long)regs);
}

bool read_registers(const struct task *task, struct position *at)
{
	unsigned long regs[18];

	if (trace(GET_REGISTERS, task->tid, 0, (long)regs))
		return false;
	for (size_t i = 0; i <= PC; i++)
		at->snapshot.regs[i] = regs[i];
	at->sp = regs[SP];
	at->pc = regs[PC];
	/* After an interrupt, a 64-bit kernel still shows the last call's. */
	at->in_call = (long)regs[FIRST_ARGUMENT] != -1 &&
		      is_beside_call(task, regs);
	if (at->in_call && (long)regs[0] == -EINTR)
		restart_call(task, regs);
	return true;
}

#elif defined(__aarch64__) || defined(__riscv)

#include <sys/uio.h>

static bool follows_call(const struct task *task, const struct position *at)
{
	unsigned long word = 0;
	uint32_t code;

	trace(PTRACE_PEEKTEXT, task->tid, (long)at->pc - 4, (long)&word);
	code = (uint32_t)word;
	if (PSAMPLE_NATIVE == PSAMPLE_RISCV)
		return code == 0x73;
	if (at->snapshot.word == 4)
		return code == 0xef000000 || code >> 16 == 0xdf00;
	return code == 0xd4000001;
}

/* These kernels hide a call's first argument, so it cannot be made again. */
bool read_registers(const struct task *task, struct position *at)
{
	union {
		unsigned long own[PSAMPLE_MAX_REGS];
		uint32_t narrow[PSAMPLE_MAX_REGS];
	} regs = { { 0 } };
	struct iovec set = { &regs, sizeof(regs.own) };
	unsigned sp_number = 31, pc_number = 32, result = 0;

	if (trace(GET_REGISTER_SET, task->tid, GENERAL_SET, (long)&set))
		return false;
	if (set.iov_len <= sizeof(regs.narrow)) {
		at->snapshot.machine = PSAMPLE_COMPAT;
		at->snapshot.word = 4;
		sp_number = 13;
		pc_number = 15;
	}
	if (PSAMPLE_NATIVE == PSAMPLE_RISCV) {
		sp_number = 2;
		pc_number = 0;
		result = 10;
	}
	for (size_t i = 0; i < PSAMPLE_MAX_REGS; i++)
		at->snapshot.regs[i] = at->snapshot.word == 4 ? regs.narrow[i] :
								regs.own[i];
	at->sp = at->snapshot.regs[sp_number];
	at->pc = at->snapshot.regs[pc_number];
	at->in_call = follows_call(task, at);
	tracer.nr_interrupted += at->in_call &&
				 (int)at->snapshot.regs[result] == -EINTR;
	return true;
}

#else

/* open_tracer() refuses any other architecture. */
bool read_registers(const struct task *task, struct position *at)
{
	return !task && !at;
}

#endif
