/* What the parts of psample report share. */
#ifndef REPORT_REPORT_H
#define REPORT_REPORT_H

#include "cli/cli.h"
#include "cli/names/names.h"
#include "cli/read/input.h"
#include "cli/read/select.h"
#include "cli/views/views.h"

#ifdef BUILD_HOST
#define HOST(thing) (thing)
#define FORMAT_NAMES                                                           \
	"text, tree, json, folded, svg, pprof, perf, trace or timeline"
#define FORMAT_LIST "text,tree,json,folded,svg,pprof,perf,trace,timeline"
#else
#define HOST(thing) NULL
#define FORMAT_NAMES "text, tree, json or folded"
#define FORMAT_LIST FORMAT_NAMES
#endif

enum format_trait {
	FOR_PEOPLE = 1,	    /* its names may be made easier to read */
	HAS_INLINES = 2,    /* even without --inline */
	SHOWS_WARNINGS = 4, /* so that they need not be said as well */
	IS_BINARY = 8,
	HAS_PROCESSES = 16,
	IS_CHART = 32,
	HAS_TIMES = 64 /* of each sample */
};

struct format {
	const char *name;
	const char *endings; /* of -o, with commas */
	unsigned traits;
	void (*show)(const struct view *view); /* NULL if not in this build */
};

/* The large members come last, which makes the board's code smaller. */
struct report {
	struct psample_array paths;
	struct input input;
	struct filter filter;
	struct view view;
	const struct format *format;
	const char *output;
	const char *focus; /* the functions of --callers or --callees */
	uint64_t deadline; /* microseconds, or 0 */
	bool has_limit;	   /* --percent-limit was given */
	bool lines, processes, stalls;
	struct names_options names;
	struct profile profile;
	struct output out;
};

extern const struct flag report_flags[];

/* Exits with a message on wrong usage. */
void parse_report(struct report *report, char **arguments);

/* Exits, saying that this build "has no" or "cannot write" @what. */
_Noreturn void refer_to_host(const char *lack, const char *what);

/* NULL if there is none. */
const struct format *format_named(const char *name);

/* Chooses .format, and what follows from it; exits if it cannot be written. */
void settle_format(struct report *report);

#endif
