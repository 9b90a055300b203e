/*
 * The kernel's perf-event interface. It is spelled out here because a
 * toolchain's headers are often older than the kernel that it builds for.
 */
#ifndef PSAMPLE_KERNEL_PERF_H
#define PSAMPLE_KERNEL_PERF_H

#include <sys/ioctl.h>

#include "../base/base.h"

struct psample_attr {
	uint32_t type, size;
	uint64_t config;
	uint64_t period; /* or the frequency */
	uint64_t sample_type, read_format, flags;
	uint32_t watermark, unused;
	uint64_t more_config[3];
	uint64_t user_regs;
	uint32_t user_stack;
	int32_t clock;
};

/* .flags are C bit-fields to the kernel, so their order follows the bytes'. */
#define PSAMPLE_BIT(n) (UINT64_C(1) << (PSAMPLE_BIG_ENDIAN ? 63 - (n) : (n)))
#define PSAMPLE_ATTR_DISABLED PSAMPLE_BIT(0)
#define PSAMPLE_ATTR_INHERIT PSAMPLE_BIT(1)
#define PSAMPLE_ATTR_NO_USER PSAMPLE_BIT(4)
#define PSAMPLE_ATTR_NO_KERNEL (PSAMPLE_BIT(5) | PSAMPLE_BIT(6))
#define PSAMPLE_ATTR_MMAP PSAMPLE_BIT(8)
#define PSAMPLE_ATTR_COMM PSAMPLE_BIT(9)
#define PSAMPLE_ATTR_FREQUENCY PSAMPLE_BIT(10)
#define PSAMPLE_ATTR_ON_EXEC PSAMPLE_BIT(12)
#define PSAMPLE_ATTR_TASK PSAMPLE_BIT(13)
#define PSAMPLE_ATTR_WATERMARK PSAMPLE_BIT(14)
#define PSAMPLE_ATTR_PRECISE PSAMPLE_BIT(PSAMPLE_BIG_ENDIAN ? 16 : 15)
#define PSAMPLE_ATTR_ID_ALL PSAMPLE_BIT(18)
#define PSAMPLE_ATTR_NO_KERNEL_CHAIN PSAMPLE_BIT(21)
#define PSAMPLE_ATTR_NO_USER_CHAIN PSAMPLE_BIT(22)
#define PSAMPLE_ATTR_MMAP2 PSAMPLE_BIT(23)
#define PSAMPLE_ATTR_CLOCK PSAMPLE_BIT(25)
#define PSAMPLE_ATTR_SWITCHES PSAMPLE_BIT(26)
#define PSAMPLE_ATTR_BUILD_ID PSAMPLE_BIT(34)
#define PSAMPLE_ATTR_ONLY_THREADS PSAMPLE_BIT(35)

#define PSAMPLE_IOC_ENABLE _IO('$', 0)
#define PSAMPLE_IOC_DISABLE _IO('$', 1)
#define PSAMPLE_IOC_SET_OUTPUT _IO('$', 5)

/* In a call chain, values from the first up say whose frames follow. */
#define PSAMPLE_CHAIN_MARKS ((uint64_t)-4095)
#define PSAMPLE_CHAIN_KERNEL ((uint64_t)-128)
#define PSAMPLE_CHAIN_USER ((uint64_t)-512)

enum psample_event_type {
	PSAMPLE_TYPE_HARDWARE,
	PSAMPLE_TYPE_SOFTWARE,
	PSAMPLE_TYPE_TRACEPOINT,
	PSAMPLE_TYPE_CACHE,
	PSAMPLE_TYPE_RAW
};

enum {
	PSAMPLE_CPU_CLOCK = 0,
	PSAMPLE_TASK_CLOCK = 1,
	PSAMPLE_CONTEXT_SWITCHES = 3,

	PSAMPLE_OPEN_CLOEXEC = 8,
	PSAMPLE_READ_TIMES = 3,
	PSAMPLE_READ_LOST = 16,

	PSAMPLE_FIELDS_ALWAYS = 7, /* address, thread and time */
	PSAMPLE_FIELD_CHAIN = 1 << 5,
	PSAMPLE_FIELD_ID = 1 << 6,
	PSAMPLE_FIELD_PERIOD = 1 << 8,
	PSAMPLE_FIELD_SNAPSHOT = 3 << 12, /* user registers and stack */

	PSAMPLE_MISC_MODE = 7,
	PSAMPLE_MODE_KERNEL = 1,
	PSAMPLE_MODE_USER = 2,
	PSAMPLE_MISC_EXEC = 1 << 13,
	PSAMPLE_MISC_SWITCH_OUT = 1 << 13,
	PSAMPLE_MISC_PREEMPTED = 1 << 14,
	PSAMPLE_MISC_BUILD_ID = 1 << 14,

	PSAMPLE_ABI_32 = 1,
	PSAMPLE_MAX_STACK_COPY = 65528
};

enum psample_record_type {
	PSAMPLE_RECORD_MMAP = 1,
	PSAMPLE_RECORD_LOST,
	PSAMPLE_RECORD_COMM,
	PSAMPLE_RECORD_EXIT,
	PSAMPLE_RECORD_THROTTLE,
	PSAMPLE_RECORD_FORK = 7,
	PSAMPLE_RECORD_SAMPLE = 9,
	PSAMPLE_RECORD_MMAP2,
	PSAMPLE_RECORD_SWITCH = 14,
	PSAMPLE_RECORD_CPU_SWITCH
};

struct psample_record_head {
	uint32_t type;
	uint16_t misc, size;
};

#endif
