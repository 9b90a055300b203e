/*
 * Console armor: turns a capture's bytes into short printable lines that
 * survive a noisy serial console. docs/console-format.md specifies them.
 */
#ifndef PSAMPLE_PROFILE_ARMOR_H
#define PSAMPLE_PROFILE_ARMOR_H

#include "../base/base.h"

enum {
	PSAMPLE_ARMOR_LINE = 80,	  /* the longest, with its newline */
	PSAMPLE_ARMOR_PAYLOAD = 48,	  /* capture bytes in a line */
	PSAMPLE_ARMOR_GROUP = 128,	  /* most data lines in a group */
	PSAMPLE_ARMOR_REPAIRS = 12,	  /* most repair lines after it */
	PSAMPLE_ARMOR_NUMBERS = 10000000, /* where line numbers wrap */

	PSAMPLE_ARMOR_MARK = '#',
	PSAMPLE_ARMOR_DATA = ':',
	PSAMPLE_ARMOR_REPAIR = 'a', /* and the letters after it */
	PSAMPLE_ARMOR_END = '.'
};

/* Base 85, without the characters that mail, HTML and editors rewrite. */
#define PSAMPLE_ARMOR_DIGITS                                                   \
	"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"       \
	"!$%()*+,-./:;?@[]^_{|}~"

/* GF(256), in which repair lines are weighted sums of data lines. */
struct psample_galois {
	uint8_t log[256];
	uint8_t exp[2 * 255];
};

struct psample_armor {
	uint64_t total; /* bytes taken */
	uint32_t id;
	uint32_t number;      /* of the last data line */
	uint32_t filled;      /* bytes in @payload */
	uint32_t group_bytes; /* those included */
	uint32_t next_repair;
	uint32_t ends_due;
	int closing; /* the group takes no more */
	struct psample_galois field;
	uint8_t payload[PSAMPLE_ARMOR_PAYLOAD];
	uint8_t repairs[PSAMPLE_ARMOR_REPAIRS][PSAMPLE_ARMOR_PAYLOAD];
};

void psample_galois_init(struct psample_galois *field);

/* Adds @size bytes, times @factor and divided by @divisor (not 0), to @sum. */
void psample_galois_add(const struct psample_galois *field, uint8_t *sum,
			const uint8_t *bytes, size_t size, uint8_t factor,
			uint8_t divisor);

/*
 * What a group's data line is divided by in a repair line, both counted from
 * 0. These make a Cauchy matrix, so any N repair lines restore any N others.
 */
uint8_t psample_armor_divisor(uint32_t repair, uint32_t line);

/* @capture_id tells captures in one log apart: take it from a fine clock. */
void psample_armor_init(struct psample_armor *armor, uint32_t capture_id);

/* Returns how many bytes it took, which is 0 while lines are due. */
size_t psample_armor_put(struct psample_armor *armor, const uint8_t *data,
			 size_t size);

/*
 * Makes the partial line and the repair lines due. That costs four lines or
 * more, unless nothing was put since the last call. @last ends the capture.
 */
void psample_armor_flush(struct psample_armor *armor, int last);

/* Returns the length of the next due line, newline included, or 0. */
size_t psample_armor_line(struct psample_armor *armor,
			  char line[PSAMPLE_ARMOR_LINE]);

/* In microseconds. A console's lets most times take one byte of a slow line. */
static inline uint32_t psample_time_unit(const struct psample_armor *armor)
{
	return armor ? 20 : 1;
}

#endif
