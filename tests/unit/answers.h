/* Asks a reader of symbols about some addresses, and keeps what it says. */
#ifndef ANSWERS_H
#define ANSWERS_H

#include "check.h"
#include "lib/code/symbols.h"

#define ASK(...)                                                               \
	ask((const uint64_t[]){ __VA_ARGS__ },                                 \
	    sizeof((uint64_t[]){ __VA_ARGS__ }) / sizeof(uint64_t))

enum {
	MAX_ANSWERS = 16
};

static struct answer {
	uint64_t start, size;
	char name[2048];
} answers[MAX_ANSWERS];

static uint64_t asked[MAX_ANSWERS];
static struct psample_memory memory;
static struct psample_lookup lookup;

static void keep_answer(void *context, uint32_t index, uint64_t start,
			uint64_t size, const char *name)
{
	(void)context;
	CHECK(asked[index] - start < size);
	answers[index].start = start;
	answers[index].size = size;
	snprintf(answers[index].name, sizeof(answers->name), "%s", name);
}

static const struct psample_lookup *ask(const uint64_t *addresses,
					uint32_t count)
{
	CHECK_EQUAL(memory.used, 0);
	memset(answers, 0, sizeof(answers));
	memcpy(asked, addresses, count * sizeof(*asked));
	lookup = (struct psample_lookup){ .addresses = asked,
					  .count = count,
					  .memory = &memory,
					  .found = keep_answer };
	return &lookup;
}

/* The names, with blanks between them and "?" for none. */
static const char *answered(void)
{
	static char text[MAX_ANSWERS * (sizeof(answers->name) + 1)];
	char *end = text;

	for (uint32_t i = 0; i < lookup.count; i++)
		end += sprintf(end, i ? " %s" : "%s",
			       answers[i].name[0] ? answers[i].name : "?");
	return text;
}

#endif
