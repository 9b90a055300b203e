/* psample doctor: says what works here, and the remedy for what does not. */
#include "doctor.h"

#include "cli/cli.h"
#include "lib/base/format.h"
#include "modules.h"

void diagnose(struct doctor *doctor, const char *name, enum verdict verdict,
	      const char *remedy, const char *format, ...)
{
	static const char words[][5] = { "ok", "warn", "fail" };
	static const char colours[][3] = { GREEN, YELLOW, RED };
	struct output *out = &doctor->out;
	char finding[128];
	va_list args;

	va_start(args, format);
	psample_vsformat(finding, sizeof(finding), format, args);
	va_end(args);
	doctor->broken |= verdict == BROKEN;
	if (verdict == GOOD || !remedy)
		remedy = "";
	if (doctor->json) {
		print(out, "%s\n  ", doctor->comma);
		json_text(out, "{", "name", name);
		json_text(out, ", ", "status", words[verdict]);
		json_text(out, ", ", "finding", finding);
		json_text(out, ", ", "remedy", remedy);
		print(out, "}");
		doctor->comma = ",";
		return;
	}
	print_colour(out, colours[verdict]);
	print(out, "%-5s", words[verdict]);
	print_colour(out, "");
	print(out, *remedy ? "%-14s%s\n     %s\n" : "%-14s%s\n", name, finding,
	      remedy);
	doctor->lines += *remedy ? 2 : 1;
}

static bool is_json(const struct parser *parser)
{
	if (strcmp(parser->value, "json") && strcmp(parser->value, "text"))
		bad_value(parser, "text or json");
	return *parser->value == 'j';
}

void check_doctor_arguments(char **arguments)
{
	struct parser parser = { .command = &doctor_command,
				 .rest = arguments };

	for (int flag; (flag = next_flag(&parser)) || *parser.rest;) {
		if (!flag)
			parser.rest++;
		else if (flag == 'p')
			flag_number(&parser, 1, INT32_MAX);
		else
			is_json(&parser);
	}
}

static int run(char **arguments)
{
	struct parser parser = { .command = &doctor_command,
				 .rest = arguments };
	/* A large frame would make long code. */
	static struct doctor doctor;
	static struct profile profile;

	profile_init(&profile);
	for (int flag; (flag = next_flag(&parser)) || *parser.rest;) {
		if (!flag)
			list_program(&profile, *parser.rest++);
		else if (flag == 'p')
			list_process(&profile,
				     flag_number(&parser, 1, INT32_MAX));
		else
			doctor.json = is_json(&parser);
	}
	open_output(&doctor.out, NULL);
	doctor.comma = "";
	if (doctor.json)
		print(&doctor.out, "{\"checks\": [");
	examine_system(&doctor);
	if (doctor.json)
		print(&doctor.out, "],\n \"modules\": [");
	examine_modules(&doctor, &profile);
	if (doctor.json)
		print(&doctor.out, "]}\n");
	close_output(&doctor.out);
	profile_free(&profile);
	return doctor.broken ? STATUS_FAILURE : 0;
}

static const struct flag flags[] = {
	{ 'p', "pid", "PID", "also examine this process's modules" },
	{ FLAG_LONG, "format", "NAME", "text or json" },
	{ 0 }
};

const struct command doctor_command = {
	.usage = "[--format json] [PROGRAM | -p PID]",
	.flags = flags,
	.run = run,
};
