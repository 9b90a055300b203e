#include "log.h"
#include "format.h"

/* Returns whether @text is new. */
static int psample_log_keep(struct psample_log *log, const char *text)
{
	size_t size = strlen(text) + 1;
	const char *kept;

	for (kept = log->warnings; kept < log->warnings + log->size;
	     kept += strlen(kept) + 1)
		if (!strcmp(kept, text))
			return 0;
	if (size <= sizeof(log->warnings) - log->size) {
		memcpy(log->warnings + log->size, text, size);
		log->size += (unsigned)size;
	}
	return 1;
}

int psample_say(struct psample_log *log, int level, const char *format, ...)
{
	size_t length = 0;
	char text[400];
	va_list args;

	if (level == PSAMPLE_DEGRADED && log->strict) {
		level = -EOPNOTSUPP;
		length = psample_format(text, sizeof(text),
					"strict mode refuses this: ");
	}
	va_start(args, format);
	psample_vsformat(text + length, sizeof(text) - length, format, args);
	va_end(args);
	if (level < 0 ? log->error : level && !psample_log_keep(log, text))
		return log->error;
	if (level < 0)
		log->error = level;
	if (log->print)
		log->print(log->context, PSAMPLE_MIN(level, 0), text);
	return log->error;
}

int psample_no_memory(struct psample_log *log)
{
	return psample_say(log, -ENOMEM, PSAMPLE_MEMORY_MESSAGE);
}
