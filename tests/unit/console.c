/* Console armor, and the reader that undoes it. */
#include "../fuzz/seed.h"
#include "check.h"
#include "cli/read/console_log.h"

enum {
	MOST_BYTES = 60000,
	MOST_LINES = 4000
};

static uint8_t bytes[MOST_BYTES];
static size_t byte_count;
static char lines[MOST_LINES][PSAMPLE_ARMOR_LINE + 1];
static size_t line_count;
static char text[1 << 20];
static size_t text_size;
static struct console_capture capture;

static uint32_t below(uint32_t limit)
{
	static uint64_t state = 1;

	state = state * 6364136223846793005u + 1442695040888963407u;
	return (uint32_t)(state >> 33) % limit;
}

static void take_lines(struct psample_armor *armor)
{
	size_t size;

	while ((size = psample_armor_line(armor, lines[line_count])))
		lines[line_count++][size - 1] = 0;
}

/* Armors @size random bytes, flushed after every @slice of them. */
static void armor_bytes(struct psample_armor *armor, size_t size, size_t slice)
{
	for (byte_count = 0; byte_count < size; byte_count++)
		bytes[byte_count] = (uint8_t)below(256);
	line_count = text_size = 0;
	for (size_t at = 0; at < size; take_lines(armor)) {
		size_t left = PSAMPLE_MIN(size - at, slice - at % slice);
		size_t piece = 1 + below(100);

		at += psample_armor_put(armor, bytes + at,
					PSAMPLE_MIN(left, piece));
		if (at % slice == 0)
			psample_armor_flush(armor, 0);
	}
	psample_armor_flush(armor, 1);
	take_lines(armor);
}

static void make_lines(uint32_t id, size_t size, size_t slice)
{
	struct psample_armor armor;

	psample_armor_init(&armor, id);
	armor_bytes(&armor, size, slice);
}

#define PRINT(...) (text_size += (size_t)sprintf(text + text_size, __VA_ARGS__))

static void print_except(size_t from, size_t count)
{
	for (size_t i = 0; i < line_count; i++)
		if (i < from || i >= from + count)
			PRINT("%s\r\n", lines[i]);
}

static int read_log(unsigned choice)
{
	if (text_size < 2000)
		keep_seed(text, text_size);
	free(capture.data);
	return console_log_read(text, text_size, choice, &capture);
}

static bool arrives_whole(void)
{
	int error = read_log(0);

	text_size = 0;
	return !error && capture.size == byte_count && !*capture.warning &&
	       !memcmp(capture.data, bytes, byte_count);
}

static void lines_are_short_and_printable(void)
{
	struct psample_armor armor;

	psample_armor_init(&armor, 7);
	armor.number = PSAMPLE_ARMOR_NUMBERS - 100;
	armor_bytes(&armor, 20000, 7000);
	for (size_t i = 0; i < line_count; i++) {
		CHECK(strlen(lines[i]) < 80);
		for (const char *at = lines[i]; *at; at++)
			CHECK(*at > ' ' && *at <= '~');
	}
	/* The numbers wrapped on the way, and a loss there is repaired. */
	print_except(98, 4);
	CHECK_EQUAL(read_log(0), 0);
	CHECK(capture.size == 20000 && !memcmp(capture.data, bytes, 20000));
}

static void the_format_is_fixed(void)
{
	struct psample_armor armor;

	psample_armor_init(&armor, 1);
	psample_armor_put(&armor, (const uint8_t *)"psample", 7);
	psample_armor_flush(&armor, 1);
	CHECK_EQUAL(psample_armor_put(&armor, bytes, 1), 0);
	line_count = 0;
	take_lines(&armor);
	CHECK_EQUAL(line_count, 9);
	CHECK_TEXT(
		lines[0],
		"#1:00$g8ZDDh80A,})00000000000000000000000000000000000000000000000000.6Flu");
	CHECK_TEXT(
		lines[2],
		"#1b00$g8b+qBR0Pi8-00000000000000000000000000000000000000000000000000?gaK^");
	CHECK_TEXT(
		lines[8],
		"#1.00001000070000000000000000000000000000000000000000000000000000000J%+BS");
}

static void every_size_arrives(void)
{
	for (size_t size = 0; size < 13000; size += size < 200 ? 1 : 48) {
		make_lines(1, size + size % 7 / 6, MOST_BYTES);
		print_except(0, 0);
		CHECK(arrives_whole());
	}
}

static void any_burst_and_every_50th_line_are_repaired(void)
{
	static const size_t slices[] = { 30, 192, 193, 1000, 6144, 7000 };

	for (size_t s = 0; s < PSAMPLE_COUNT(slices); s++) {
		make_lines(1, PSAMPLE_MIN(20 * slices[s], 7500), slices[s]);
		for (size_t burst = 0; burst < line_count; burst++) {
			size_t phase = below(50);

			for (size_t i = 0; i < line_count - 1; i++)
				if (i % 50 != phase && i - burst >= 3)
					PRINT("%s\n", lines[i]);
			PRINT("%s", lines[line_count - 1]);
			CHECK(arrives_whole());
		}
	}
}

static void random_ruin_is_repaired(void)
{
	for (int round = 0; round < 100; round++) {
		make_lines(below(65536), MOST_BYTES, 200 + below(9000));
		for (size_t i = 0; i < line_count; i++) {
			if (!below(50))
				lines[i][below(73)] ^= (char)(1 + below(127));
			PRINT("%s\n", lines[i]);
		}
		CHECK(arrives_whole());
	}
}

static void interrupted_lines_are_joined(void)
{
	static const char *const intruders[] = {
		"[   12.345678] eth0: link up\r\n",
		"usb 1-1: no timestamp #2\n[12:00:01] ",
		"<4>[    1.000000] CPU#0\n[    1.000001] Call trace:\n> ",
		"progress",
		"=\r\n",
		"\033[1;31m"
	};

	make_lines(1, 30000, 5000);
	for (size_t k = 0; k < PSAMPLE_COUNT(intruders); k++) {
		for (size_t i = 0; i < line_count; i++) {
			int cut = (int)(i % strlen(lines[i]));

			PRINT("%.*s%s%s \n", cut, lines[i], intruders[k],
			      lines[i] + cut);
		}
		CHECK(arrives_whole());
		CHECK_TEXT(capture.note, "");
	}
	for (size_t i = 0; i < line_count; i++)
		PRINT("%.20s%s%.30s%s%s\n", lines[i], *intruders, lines[i] + 20,
		      *intruders, lines[i] + 50);
	CHECK(arrives_whole());
}

static void order_and_repeats_do_not_matter(void)
{
	make_lines(1, 9000, 2000);
	for (size_t i = line_count; i--;)
		PRINT("%s\n%s\n", lines[i], lines[below((uint32_t)line_count)]);
	CHECK(arrives_whole());
	CHECK_EQUAL(capture.count, 1);
}

static void losses_are_stated_exactly(void)
{
	make_lines(1, 300 * 48, MOST_BYTES);
	print_except(10, 12);
	CHECK(arrives_whole());
	CHECK_TEXT(capture.note, "repaired 12 damaged lines");

	print_except(10, 13);
	CHECK(!arrives_whole());
	CHECK_TEXT(
		capture.warning,
		"13 of 300 console lines (624 of 14400 bytes) are missing, beyond repair: 11-23");
	CHECK(!memcmp(capture.data + 10 * 48, bytes + 23 * 48, 277 * 48));

	print_except(100, line_count - 101);
	CHECK(!arrives_whole());
	CHECK(strstr(capture.warning, "beyond repair: 101-300"));

	print_except(150, line_count);
	CHECK(!arrives_whole());
	CHECK_TEXT(capture.warning,
		   "the log stops at line 138, before the capture's end");
	CHECK_EQUAL(capture.size, 138 * 48);

	for (size_t i = 0; i < line_count; i += 2)
		PRINT("%s\n", lines[i]);
	CHECK(!arrives_whole());
	CHECK(strstr(capture.warning, "150 of 300") &&
	      strstr(capture.warning, ": 2, 4, 6,") &&
	      strstr(capture.warning, " more"));
}

static void captures_are_told_apart(void)
{
	static const uint32_t ids[] = { 5, 6, 5 };
	size_t size = 0;

	PRINT("/ # nothing here\n");
	CHECK_EQUAL(read_log(0), -ENOMSG);
	for (size_t i = 0; i < 3; i++) {
		make_lines(ids[i], 1000 * (i + 1), 700);
		text_size = size;
		print_except(0, 0);
		size = text_size;
	}
	CHECK_EQUAL(read_log(4), -ERANGE);
	CHECK_EQUAL(capture.count, 3);
	CHECK(!read_log(1) && capture.size == 1000);
	CHECK(!read_log(2) && capture.size == 2000);
	CHECK(arrives_whole());
	CHECK(strstr(capture.note, "3 captures; this is number 3, the last"));
}

static int file_lines(uint32_t count, bool one_capture)
{
	struct console_line line = { .kind = ':', .group_bytes = 1 };
	struct console_log log;
	int error;

	console_log_init(&log);
	for (uint32_t i = 0; i < count; i++) {
		line.number = count - i;
		line.id = one_capture ? 0 : (uint16_t)i;
		log.scanner.found(&log, &line);
	}
	free(capture.data);
	error = console_log_capture(&log, 0, &capture);
	console_log_free(&log);
	return error;
}

static void tangled_logs_are_refused(void)
{
	CHECK_EQUAL(file_lines(10000, true), 0);
	CHECK_EQUAL(file_lines(10000, false), 0);
	CHECK_EQUAL(file_lines(4000000, true), -E2BIG);
	CHECK_EQUAL(file_lines(60000, false), -E2BIG);
}

int main(void)
{
	RUN(lines_are_short_and_printable);
	RUN(the_format_is_fixed);
	RUN(every_size_arrives);
	RUN(any_burst_and_every_50th_line_are_repaired);
	RUN(random_ruin_is_repaired);
	RUN(interrupted_lines_are_joined);
	RUN(order_and_repeats_do_not_matter);
	RUN(losses_are_stated_exactly);
	RUN(captures_are_told_apart);
	RUN(tangled_logs_are_refused);
	return check_failures != 0;
}
