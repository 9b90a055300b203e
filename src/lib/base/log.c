#include "log.h"
#include "format.h"

static void psample_put_words(char *text, size_t size, const char *pattern,
			      const struct psample_diagnostic *diagnostic)
{
	size_t at = strlen(text);

	for (; *pattern; pattern++) {
		if (*pattern != '$')
			at += psample_format(text + at, size - at, "%c",
					     *pattern);
		else if (*++pattern == 's')
			at += psample_format(text + at, size - at, "%.120s",
					     diagnostic->name);
		else
			at += psample_format(
				text + at, size - at, "%llu",
				(unsigned long long)(*pattern == 'a' ?
							     diagnostic->a :
							     diagnostic->b));
	}
}

int psample_say_counts(struct psample_log *log, int level, unsigned code,
		       const char *name, uint64_t a, uint64_t b)
{
	struct psample_diagnostic diagnostic = { code, level, name, a, b };
	uint32_t hash = psample_digest(0, name, strlen(name)) >> 16;
	uint32_t subject = 1u << (hash + a) % 32;
	char text[400] = "";

	if (level == PSAMPLE_DEGRADED && log->strict) {
		level = -EOPNOTSUPP;
		psample_format(text, sizeof(text),
			       "strict mode refuses this: ");
	}
	if (level < 0 ? log->error != 0 : (log->said[code] & subject) != 0)
		return log->error;
	log->said[code] |= subject;
	if (level < 0)
		log->error = level;
	psample_put_words(text, sizeof(text), log->words(&diagnostic),
			  &diagnostic);
#ifndef PSAMPLE_CORE
	if (level > 0 && log->keep)
		log->keep(log->keeper, code, text);
#endif
	if (log->print)
		log->print(log->context, PSAMPLE_MIN(level, 0), text);
	return log->error;
}

int psample_say(struct psample_log *log, int level, unsigned code,
		const char *name, uint32_t a, uint32_t b)
{
	return psample_say_counts(log, level, code, name, a, b);
}

int psample_call_failed(struct psample_log *log, int error, const char *name)
{
	return psample_say(log, error,
			   error == -EMFILE ? PSAMPLE_DIAG_NO_FILES :
					      PSAMPLE_DIAG_CALL_FAILED,
			   name, (uint32_t)-error, 0);
}

int psample_tell(struct psample_log *log, int level, unsigned code)
{
	return psample_say(log, level, code, "", 0, 0);
}
