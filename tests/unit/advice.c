/* Every diagnostic has words, and its advice can be followed. */
#include "cli/advice.h"

#include "check.h"

static const char *words(unsigned code, unsigned facts, uint64_t a)
{
	const struct psample_diagnostic diagnostic = { code, PSAMPLE_WARNING,
						       "", a, 0 };

	return advise(&diagnostic, facts);
}

static const char *library_words(unsigned code)
{
	const struct psample_diagnostic diagnostic = { code, PSAMPLE_WARNING,
						       "", 1, 0 };
	const char *text = psample_words(&diagnostic);

	return strstr(text, "PSAMPLE_NO_MESSAGES") ? NULL : text;
}

static void both_have_words_for_every_code_of_the_library(void)
{
	for (unsigned code = 0; code < PSAMPLE_DIAG_COMMAND; code++)
		CHECK_EQUAL(!diagnostic_name(code), !library_words(code));
}

static void no_two_codes_share_a_name(void)
{
	for (unsigned a = 0; a < PSAMPLE_NR_CODES; a++)
		for (unsigned b = 0; diagnostic_name(a) && b < a; b++)
			CHECK(!diagnostic_name(b) ||
			      strcmp(diagnostic_name(a), diagnostic_name(b)));
}

static void the_library_names_no_flag_and_the_command_no_field(void)
{
	for (unsigned code = 0; code < PSAMPLE_NR_CODES; code++) {
		const char *text = library_words(code);

		CHECK(!text ||
		      (!strstr(text, " --") &&
		       (!strstr(text, " -") || strstr(text, "mount -t"))));
		CHECK(!strstr(words(code, IS_RECORD | IS_SAMPLING, 1), " ."));
	}
}

/* What may not be advised where one fact holds, or where one does not. */
static const struct {
	const char *text;
	unsigned given, lacking;
} bans[] = {
	{ "use --short-tasks", HAS_CPU_TARGET | HAS_THREAD_TARGET, IS_RECORD },
	{ "record --ptrace", HAS_CPU_TARGET | HAS_OFF_CPU, 0 },
	{ "with --off-cpu", HAS_OFF_CPU | HAS_PTRACE, IS_RECORD },
	{ "use -a", HAS_CPU_TARGET, 0 },
	{ "(-a)", HAS_CPU_TARGET, IS_ROOT },
	{ "-r 1", HAS_PRIORITY, IS_ROOT },
	{ "run as root", IS_ROOT, 0 },
	{ "-e cycles", 0, HAS_PMU },
	{ "raise -F", HAS_PERIOD, 0 },
	{ "lower -m", 0, HAS_PAGES },
	{ "--memory", 0, IS_SAMPLING },
	{ "dwarf,65528", HAS_LARGEST_COPY, 0 },
	{ "-funwind-tables", ~0u, ~0u },
};

static void advice_fits_the_facts(void)
{
	for (unsigned code = 0; code < PSAMPLE_NR_CODES; code++) {
		for (unsigned facts = 0;
		     diagnostic_name(code) && facts < A_IS_ZERO;
		     facts += 1 + 2 * (rand() % 20)) {
			const char *text = words(code, facts, 1);

			for (size_t i = 0; i < PSAMPLE_COUNT(bans); i++)
				if (facts & bans[i].given ||
				    ~facts & bans[i].lacking)
					CHECK_TEXT(strstr(text, bans[i].text) ?
							   text :
							   "",
						   "");
		}
	}
}

static void an_event_that_never_happened_needs_no_shorter_period(void)
{
	CHECK(!strstr(words(PSAMPLE_DIAG_TOO_FEW_EVENTS, IS_SAMPLING, 0),
		      "period"));
	CHECK(strstr(words(PSAMPLE_DIAG_TOO_FEW_EVENTS, IS_SAMPLING, 5),
		     "period"));
}

int main(void)
{
	RUN(both_have_words_for_every_code_of_the_library);
	RUN(no_two_codes_share_a_name);
	RUN(the_library_names_no_flag_and_the_command_no_field);
	RUN(advice_fits_the_facts);
	RUN(an_event_that_never_happened_needs_no_shorter_period);
	return check_failures != 0;
}
