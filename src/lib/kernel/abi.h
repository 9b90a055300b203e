/*
 * The interface of perf_event_open(2), by the names in its manual. It is
 * spelled out because a toolchain's headers are often older than the board's
 * kernel.
 */
#ifndef PSAMPLE_KERNEL_ABI_H
#define PSAMPLE_KERNEL_ABI_H

#include <sys/ioctl.h>

#include "../base/base.h"

struct psample_perf_event_attr {
	uint32_t type, size;
	uint64_t config, sample_period, sample_type, read_format;
	unsigned disabled : 1, inherit : 1, : 2;
	unsigned exclude_user : 1, exclude_kernel : 1, exclude_hv : 1, : 1;
	unsigned mmap : 1, comm : 1, freq : 1, : 1, enable_on_exec : 1;
	unsigned task : 1, watermark : 1, precise_ip : 2, : 1;
	unsigned sample_id_all : 1, : 2, exclude_callchain_kernel : 1;
	unsigned exclude_callchain_user : 1, mmap2 : 1, : 1, use_clockid : 1;
	unsigned context_switch : 1, : 5;
	unsigned : 2, build_id : 1, inherit_thread : 1, : 28;
	uint32_t wakeup_watermark, bp_type;
	uint64_t config1, config2, branch_sample_type, sample_regs_user;
	uint32_t sample_stack_user;
	int32_t clockid;
};

struct psample_perf_event_header {
	uint32_t type;
	uint16_t misc, size;
};

enum {
	PSAMPLE_PERF_TYPE_HARDWARE,
	PSAMPLE_PERF_TYPE_SOFTWARE,
	PSAMPLE_PERF_TYPE_TRACEPOINT,
	PSAMPLE_PERF_TYPE_HW_CACHE,
	PSAMPLE_PERF_TYPE_RAW,
	PSAMPLE_PERF_COUNT_SW_CPU_CLOCK = 0,
	PSAMPLE_PERF_COUNT_SW_TASK_CLOCK,

	PSAMPLE_PERF_SAMPLE_IP = 1 << 0,
	PSAMPLE_PERF_SAMPLE_TID = 1 << 1,
	PSAMPLE_PERF_SAMPLE_TIME = 1 << 2,
	PSAMPLE_PERF_SAMPLE_ID = 1 << 6,
	PSAMPLE_PERF_SAMPLE_PERIOD = 1 << 8,
	PSAMPLE_PERF_FORMAT_TOTAL_TIME_ENABLED = 1 << 0,
	PSAMPLE_PERF_FORMAT_TOTAL_TIME_RUNNING = 1 << 1,
	PSAMPLE_PERF_FORMAT_ID = 1 << 2,
	PSAMPLE_PERF_FORMAT_LOST = 1 << 4,
#ifndef PSAMPLE_IN_HEADER
	PSAMPLE_PERF_FLAG_PID_CGROUP = 1 << 2,
#endif
	PSAMPLE_PERF_FLAG_FD_CLOEXEC = 1 << 3,
	PSAMPLE_PERF_EVENT_IOC_ENABLE = _IO('$', 0),
	PSAMPLE_PERF_EVENT_IOC_DISABLE = _IO('$', 1),
	PSAMPLE_PERF_EVENT_IOC_SET_OUTPUT = _IO('$', 5),

	PSAMPLE_PERF_RECORD_MMAP = 1,
	PSAMPLE_PERF_RECORD_LOST,
	PSAMPLE_PERF_RECORD_COMM,
	PSAMPLE_PERF_RECORD_EXIT,
	PSAMPLE_PERF_RECORD_THROTTLE,
	PSAMPLE_PERF_RECORD_FORK = 7,
	PSAMPLE_PERF_RECORD_SAMPLE = 9,
	PSAMPLE_PERF_RECORD_MMAP2,
	PSAMPLE_PERF_RECORD_SWITCH = 14,
	PSAMPLE_PERF_RECORD_SWITCH_CPU_WIDE,
	PSAMPLE_PERF_RECORD_MISC_CPUMODE_MASK = 7,
	PSAMPLE_PERF_RECORD_MISC_USER = 2,
	PSAMPLE_PERF_RECORD_MISC_COMM_EXEC = 1 << 13,
	PSAMPLE_PERF_RECORD_MISC_MMAP_BUILD_ID = 1 << 14
};

#ifndef PSAMPLE_CORE
enum {
	PSAMPLE_PERF_COUNT_HW_INSTRUCTIONS = 1,
	PSAMPLE_PERF_COUNT_SW_CONTEXT_SWITCHES = 3,
	PSAMPLE_PERF_SAMPLE_CALLCHAIN = 1 << 5,
	PSAMPLE_PERF_SAMPLE_RAW = 1 << 10,
	PSAMPLE_PERF_SAMPLE_REGS_USER = 1 << 12,
	PSAMPLE_PERF_SAMPLE_STACK_USER = 1 << 13,
#ifndef PSAMPLE_IN_HEADER
	PSAMPLE_PERF_RECORD_MISC_KERNEL = 1,
#endif
	PSAMPLE_PERF_RECORD_MISC_SWITCH_OUT = 1 << 13,
	PSAMPLE_PERF_RECORD_MISC_SWITCH_OUT_PREEMPT = 1 << 14,

	/* In a call chain, values from the last up say whose frames follow. */
	PSAMPLE_PERF_CONTEXT_KERNEL = -128,
	PSAMPLE_PERF_CONTEXT_USER = -512,
	PSAMPLE_PERF_CONTEXT_MAX = -4095
};
#endif

#endif
