/* What the doctor finds, as text or JSON. */
#ifndef DOCTOR_DOCTOR_H
#define DOCTOR_DOCTOR_H

#include "cli/views/print.h"

enum verdict {
	GOOD,
	LIMITED, /* psample works, but sees less */
	BROKEN
};

struct doctor {
	bool json, broken;
	const char *comma; /* what precedes the next item of a JSON list */
	unsigned lines;	   /* printed so far */
	struct output out;
};

/* A finding has up to 61 columns, and its @remedy, or NULL, up to 75. */
void diagnose(struct doctor *doctor, const char *name, enum verdict verdict,
	      const char *remedy, const char *format, ...) PSAMPLE_PRINTF(5);

/* Tries what "record" needs of the kernel and the file system. */
void examine_system(struct doctor *doctor);

#endif
