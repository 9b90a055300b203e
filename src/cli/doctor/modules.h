/* The files of a program or a process, and what each offers a profiler. */
#ifndef DOCTOR_MODULES_H
#define DOCTOR_MODULES_H

#include "cli/read/profile.h"
#include "doctor.h"
#include "lib/code/elf.h"

struct reader {
	struct profile *profile;
	struct psample_cache cache;
};

void reader_init(struct reader *reader, struct profile *profile);

/* Returns 0 or a negative errno; close the file afterwards in either case. */
int open_elf(struct reader *reader, struct psample_elf *elf, const char *path);

/* Both add to .modules, or exit with a message. Neither runs anything. */
void list_program(struct profile *profile, const char *program);
void list_process(struct profile *profile, unsigned pid);

void examine_modules(struct doctor *doctor, struct profile *profile);

#endif
