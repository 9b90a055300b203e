#include "intervals.h"

#include "epoch.h"

void intervals_begin(struct intervals *intervals, struct psample_cursor *cur)
{
	*intervals = (struct intervals){ .cur = cur };
	intervals->end = psample_get_uleb(cur);
	psample_get_uleb(cur);
	intervals->unit = get_id(cur);
	if (intervals->unit)
		intervals->end -= intervals->end % intervals->unit;
	else
		cur->failed = 1;
}

static void get_description(struct psample_cursor *cur, struct interval *slot)
{
	*slot = (struct interval){ 0 };
	for (uint64_t key; (key = psample_get_uleb(cur));) {
		if (key < PSAMPLE_NR_INTERVAL_KEYS)
			slot->of[key] = get_id(cur);
		else
			psample_get_uleb(cur);
	}
}

static uint64_t get_change(struct psample_cursor *cur)
{
	uint64_t code = psample_get_uleb(cur);

	return code & 1 ? ~(code / 2) : code / 2;
}

const struct interval *next_interval(struct intervals *intervals)
{
	struct psample_cursor *cur = intervals->cur;
	struct interval *slot;
	uint32_t code;

	if (!psample_more(cur))
		return NULL;
	code = get_id(cur);
	slot = &intervals->slots[code / 2 % PSAMPLE_INTERVAL_SLOTS];
	if (code & 1)
		get_description(cur, slot);
	slot->step += get_change(cur) * intervals->unit;
	slot->length += get_change(cur) * intervals->unit;
	if (slot->of[PSAMPLE_INTERVAL_CAUSE])
		slot->latency += get_change(cur);
	intervals->end += slot->step;
	cur->failed |= code / 2 >= PSAMPLE_INTERVAL_SLOTS ||
		       !slot->of[PSAMPLE_INTERVAL_THREAD] ||
		       slot->of[PSAMPLE_INTERVAL_CPU] >= MAX_CPUS ||
		       intervals->end > MAX_TIME ||
		       slot->length > intervals->end ||
		       slot->latency > slot->length;
	return cur->failed ? NULL : slot;
}
