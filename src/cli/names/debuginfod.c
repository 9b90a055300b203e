#include "debuginfod.h"

#include "tool.h"

enum {
	/* A server may have to unpack an archive before it sends anything. */
	SERVER_SECONDS = 20
};

/* What follows @prefix in @line, or NULL. */
static const char *after(const char *prefix, const char *line)
{
	return strncmp(line, prefix, strlen(prefix)) ? NULL :
						       line + strlen(prefix);
}

/* "BYTES / ALL", which it repeats while nothing happens. */
static void note_progress(struct tool *tool, const char *text)
{
	char *rest;
	unsigned kib = (unsigned)(strtoull(text, &rest, 10) >> 10);

	if (kib > tool->done)
		tool_progress(tool);
	tool->done = PSAMPLE_MAX(tool->done, kib);
	rest += strspn(rest, " /");
	tool->total = (unsigned)(strtoull(rest, NULL, 10) >> 10);
}

const char *debuginfod_find(struct profile *profile,
			    const struct module *module, const char *kind,
			    const char *source)
{
	static bool given_up;
	const char *const command[] = { "debuginfod-find",
					"-v",
					kind,
					build_id_text(profile, module),
					source,
					NULL };
	const char *urls = getenv("DEBUGINFOD_URLS");
	const char *line, *rest, *path = NULL, *refusal = NULL;
	struct tool tool = { .with_stderr = true, .patience = SERVER_SECONDS };

	if (given_up || !urls || !*urls || !module->build_id_size)
		return NULL;
	tool.job = profile_format(profile, "fetching files for %s, in KiB",
				  base_name(module->path));
	tool_start(&tool, command);
	while ((line = tool_line(&tool)))
		if (line[0] == '/' && !path)
			path = profile_format(profile, "%s", line);
		else if ((rest = after("Progress ", line)))
			note_progress(&tool, rest);
		else if (!refusal &&
			 (rest = after("Server query failed: ", line)))
			refusal = profile_format(profile, "%s", rest);
	if (!tool_finish(&tool))
		return path;
	/* That no server has the file is no news. */
	given_up = !refusal || strcmp(refusal, strerror(ENOENT));
	if (given_up)
		profile_warn(
			profile,
			"nothing is fetched from DEBUGINFOD_URLS: debuginfod-find: %s; %s, or unset that variable",
			refusal ? refusal : tool.failure,
			tool.pid ? "check the servers" : "install debuginfod");
	return NULL;
}
