#include "armor.h"
#include "../base/cursor.h"
#include "../base/format.h"

/* One more than the longest burst that is promised to do no harm. */
enum {
	PSAMPLE_ARMOR_SPARES = 4
};

void psample_galois_init(struct psample_galois *field)
{
	unsigned power = 1;

	field->log[0] = 0;
	for (unsigned i = 0; i < 255; i++) {
		field->log[power] = (uint8_t)i;
		field->exp[i] = field->exp[i + 255] = (uint8_t)power;
		power = power << 1 ^ (power & 0x80 ? 0x11d : 0);
	}
}

void psample_galois_add(const struct psample_galois *field, uint8_t *sum,
			const uint8_t *bytes, size_t size, uint8_t factor,
			uint8_t divisor)
{
	unsigned scale =
		(field->log[factor] + 255u - field->log[divisor]) % 255;

	for (size_t i = 0; factor && i < size; i++)
		if (bytes[i])
			sum[i] ^= field->exp[field->log[bytes[i]] + scale];
}

uint8_t psample_armor_divisor(uint32_t repair, uint32_t line)
{
	return (uint8_t)((PSAMPLE_ARMOR_GROUP + repair) ^ line);
}

void psample_armor_init(struct psample_armor *armor, uint32_t capture_id)
{
	memset(armor, 0, sizeof(*armor));
	psample_galois_init(&armor->field);
	armor->id = (capture_id ^ capture_id >> 16) & 0xffff;
}

size_t psample_armor_put(struct psample_armor *armor, const uint8_t *data,
			 size_t size)
{
	if (armor->closing)
		return 0;
	size = PSAMPLE_MIN(size, PSAMPLE_ARMOR_PAYLOAD - armor->filled);
	memcpy(armor->payload + armor->filled, data, size);
	armor->filled += (uint32_t)size;
	armor->group_bytes += (uint32_t)size;
	armor->total += size;
	armor->closing = armor->group_bytes ==
			 PSAMPLE_ARMOR_GROUP * PSAMPLE_ARMOR_PAYLOAD;
	return size;
}

void psample_armor_flush(struct psample_armor *armor, int last)
{
	armor->closing = armor->group_bytes > 0;
	if (last)
		armor->ends_due = PSAMPLE_ARMOR_SPARES;
}

static char *psample_armor_word(char *text, uint32_t word)
{
	for (int i = 4; i >= 0; i--, word /= 85)
		text[i] = PSAMPLE_ARMOR_DIGITS[word % 85];
	return text + 5;
}

static size_t psample_armor_format(const struct psample_armor *armor,
				   char *line, uint32_t kind,
				   const uint8_t *payload)
{
	char *text = line;

	text += psample_format(line, PSAMPLE_ARMOR_LINE, "%c%u%c",
			       PSAMPLE_ARMOR_MARK, armor->number, (int)kind);
	text = psample_armor_word(text, armor->id | armor->group_bytes << 16);
	for (int i = 0; i < PSAMPLE_ARMOR_PAYLOAD; i += 4)
		text = psample_armor_word(
			text, (uint32_t)psample_decode(payload + i, 4, 0));
	text = psample_armor_word(text, psample_crc32(0, line,
						      (size_t)(text - line)));
	*text++ = '\n';
	return (size_t)(text - line);
}

static size_t psample_armor_data(struct psample_armor *armor, char *line)
{
	uint32_t index = (armor->group_bytes - 1) / PSAMPLE_ARMOR_PAYLOAD;

	memset(armor->payload + armor->filled, 0,
	       PSAMPLE_ARMOR_PAYLOAD - armor->filled);
	for (uint32_t i = 0; i < PSAMPLE_ARMOR_REPAIRS; i++)
		psample_galois_add(&armor->field, armor->repairs[i],
				   armor->payload, PSAMPLE_ARMOR_PAYLOAD, 1,
				   psample_armor_divisor(i, index));
	armor->filled = 0;
	armor->number = (armor->number + 1) % PSAMPLE_ARMOR_NUMBERS;
	return psample_armor_format(armor, line, PSAMPLE_ARMOR_DATA,
				    armor->payload);
}

static size_t psample_armor_repair(struct psample_armor *armor, char *line)
{
	uint32_t lines = (armor->group_bytes - 1) / PSAMPLE_ARMOR_PAYLOAD + 1;
	/* Enough for a group of any size to outlast 2% of random loss. */
	uint32_t count = PSAMPLE_ARMOR_SPARES + (lines + 11) / 16;
	uint32_t index = armor->next_repair++;
	size_t length = psample_armor_format(armor, line,
					     PSAMPLE_ARMOR_REPAIR + index,
					     armor->repairs[index]);

	if (armor->next_repair == count) {
		memset(armor->repairs, 0, sizeof(armor->repairs));
		armor->next_repair = armor->group_bytes = 0;
		armor->closing = 0;
	}
	return length;
}

static size_t psample_armor_end(struct psample_armor *armor, char *line)
{
	uint64_t total = armor->total;

	for (int i = 0; i < PSAMPLE_ARMOR_PAYLOAD; i++, total >>= 8)
		armor->payload[i] = (uint8_t)total;
	armor->ends_due--;
	return psample_armor_format(armor, line, PSAMPLE_ARMOR_END,
				    armor->payload);
}

size_t psample_armor_line(struct psample_armor *armor,
			  char line[PSAMPLE_ARMOR_LINE])
{
	if (armor->filled == PSAMPLE_ARMOR_PAYLOAD ||
	    (armor->filled && armor->closing))
		return psample_armor_data(armor, line);
	if (armor->closing)
		return psample_armor_repair(armor, line);
	return armor->ends_due ? psample_armor_end(armor, line) : 0;
}
