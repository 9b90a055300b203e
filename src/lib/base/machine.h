/* Which architectures this build carries. */
#ifndef PSAMPLE_BASE_MACHINE_H
#define PSAMPLE_BASE_MACHINE_H

#include "base.h"

/* The one that we run on, and its 32-bit sibling if the kernel runs both. */
#if defined(__x86_64__)
#define PSAMPLE_NATIVE PSAMPLE_X86_64
#define PSAMPLE_COMPAT PSAMPLE_X86
#elif defined(__aarch64__)
#define PSAMPLE_NATIVE PSAMPLE_AARCH64
#define PSAMPLE_COMPAT PSAMPLE_ARM
#elif defined(__i386__)
#define PSAMPLE_NATIVE PSAMPLE_X86
#elif defined(__arm__)
#define PSAMPLE_NATIVE PSAMPLE_ARM
#elif defined(__mips__)
#define PSAMPLE_NATIVE PSAMPLE_MIPS
#elif defined(__riscv)
#define PSAMPLE_NATIVE PSAMPLE_RISCV
#else
#define PSAMPLE_NATIVE 0
#endif
#ifndef PSAMPLE_COMPAT
#define PSAMPLE_COMPAT PSAMPLE_NATIVE
#endif

/* Whether this build carries the code for the constant @machine. */
#ifdef PSAMPLE_ALL_ARCHITECTURES
#define PSAMPLE_CARRIES(machine) 1
#define PSAMPLE_CARRIES_ONE 0
#else
#define PSAMPLE_CARRIES(machine)                                               \
	((machine) == PSAMPLE_NATIVE ? 1 : (machine) == PSAMPLE_COMPAT)
#define PSAMPLE_CARRIES_ONE (PSAMPLE_NATIVE == PSAMPLE_COMPAT)
#endif

#endif
