/* Time off the CPU, charged in sampling periods to the stack that waited. */
#include "../base/format.h"
#include "../kernel/proc.h"
#include "../unwind/abi.h"
#include "handle.h"

/* What is left over goes to the next wait, so that short ones add up. */
static void psample_charge_wait(struct psample *ps,
				struct psample_thread *thread, uint64_t until)
{
	struct psample_wait *wait = &thread->wait;
	struct psample_sample sample;
	uint64_t time;

	if (!wait->since || until <= wait->since)
		return;
	time = until - wait->since + wait->spare;
	wait->since = until;
	wait->spare = time % ps->source.period;
	memset(&sample, 0, sizeof(sample));
	sample.count = (uint32_t)(time / ps->source.period);
	if (!sample.count)
		return;
	sample.time = until;
	sample.pid = (int)thread->pid;
	sample.tid = (int)thread->tid;
	sample.cpu = wait->cpu;
	sample.state = (enum psample_state)wait->state;
	ps->stats[PSAMPLE_STAT_WAITING] += sample.count;
	psample_charge(ps, thread, wait->stack, &sample);
}

void psample_charge_waits(struct psample *ps, uint64_t until)
{
	struct psample_thread *thread;
	uint32_t i;

	for (i = 0; (thread = psample_thread_at(&ps->profile.tasks, i)); i++)
		psample_charge_wait(ps, thread, until);
}

/* With no stack to be had, the time still goes to the thread. */
static uint32_t psample_unknown_wait(struct psample *ps)
{
	ps->profile.trace.depth = 0;
	return psample_keep_trace(ps);
}

/*
 * At each switch away the sample with the stack comes first, then the record.
 */
void psample_switched(struct psample *ps, const struct psample_record *record,
		      int cpu)
{
	struct psample_thread *thread;
	struct psample_wait *wait;

	ps->stats[PSAMPLE_STAT_SWITCHES] += record->type ==
					    PSAMPLE_RECORD_SWITCH;
	if (!record->tid || record->tid == UINT32_MAX)
		return;
	thread = psample_thread_of(ps, record->pid, record->tid);
	if (!thread || thread->exited)
		return;
	wait = &thread->wait;
	if (record->type == PSAMPLE_RECORD_SAMPLE) {
		psample_trace_record(ps, thread, record);
		wait->stack = psample_keep_trace(ps);
		wait->since = 0;
	} else if (record->misc & PSAMPLE_MISC_SWITCH_OUT) {
		if (!wait->has_stack)
			wait->stack = psample_unknown_wait(ps);
		wait->since = record->time;
		wait->cpu = (uint16_t)cpu;
		wait->state = record->misc & PSAMPLE_MISC_PREEMPTED ?
				      PSAMPLE_STATE_PREEMPTED :
				      PSAMPLE_STATE_BLOCKED;
	} else {
		psample_charge_wait(ps, thread, record->time);
		wait->since = 0;
	}
	wait->has_stack = record->type == PSAMPLE_RECORD_SAMPLE;
}

/* "syscall" ends with the stack pointer and the pc of a thread that sleeps. */
static uint32_t psample_sleeper_stack(struct psample *ps,
				      const struct psample_thread *thread)
{
	const struct psample_source *source = &ps->source;
	struct psample_snapshot snapshot;
	const struct psample_abi *abi;
	uint64_t sp = 0, pc = 0;
	const char *at;
	char text[256];

	psample_read_text(psample_open_task_file(thread->pid, thread->tid,
						 "syscall"),
			  text, sizeof(text));
	for (at = text; (at = strchr(at, 'x'));) {
		at++;
		sp = pc;
		pc = psample_parse(&at, 16);
	}
	if (!pc)
		return psample_unknown_wait(ps);
	memset(&snapshot, 0, sizeof(snapshot));
	psample_identify(ps, thread, pc, &snapshot);
	abi = PSAMPLE_WITH_UNWIND ? psample_abi_of(snapshot.machine) : NULL;
	if (abi && source->features & PSAMPLE_HAS_SNAPSHOT) {
		unsigned sp_number = psample_perf_number(abi, abi->sp);
		unsigned pc_number = psample_perf_number(abi, abi->pc);

		snapshot.regs[sp_number] = sp;
		snapshot.regs[pc_number] = pc;
		snapshot.known = UINT64_C(1) << sp_number |
				 UINT64_C(1) << pc_number;
		snapshot.stack = source->rings.spare;
		snapshot.stack_size = (uint32_t)psample_read_memory(
			thread->tid, sp, source->rings.spare,
			source->stack_bytes);
		snapshot.cut = snapshot.stack_size == source->stack_bytes;
	}
	psample_trace_snapshot(ps, thread, pc, &snapshot);
	return psample_keep_trace(ps);
}

/* A thread that is asleep from the start may never be heard from. */
void psample_find_sleepers(struct psample *ps, uint64_t now)
{
	struct psample_task_stat stat;
	struct psample_thread *thread;
	uint32_t i;

	for (i = 0; (thread = psample_thread_at(&ps->profile.tasks, i)); i++) {
		memset(&thread->wait, 0, sizeof(thread->wait));
		if (thread->in_kernel || !thread->tid ||
		    !psample_read_stat(thread->pid, thread->tid, &stat) ||
		    stat.state == 'R' || stat.state == 'Z')
			continue;
		thread->wait.stack = psample_sleeper_stack(ps, thread);
		thread->wait.state = PSAMPLE_STATE_BLOCKED;
		thread->wait.cpu = (uint16_t)ps->source.rings.ring->cpu;
		thread->wait.since = now;
	}
}
