/* Putting a program on the board. */
#ifndef SERIAL_INSTALL_H
#define SERIAL_INSTALL_H

#include "agent.h"

struct file {
	uint8_t *bytes;
	size_t size;
	const char *path;
};

/* Exits with a message if it cannot. */
void read_whole_file(struct file *file, const char *path);

/* Sets the agent's $dir to @folder, or with NULL to its temporary folder. */
void choose_folder(struct agent *agent, const char *folder);

/* Copies @file into $dir, verified and executable, and names it in $file. */
void upload(struct agent *agent, const struct file *file);

/* Uploads the build of psample that suits the board; with @full, no mini. */
void install_psample(struct agent *agent, bool full);

enum build_need {
	MINI_WILL_DO,
	FULL_IS_BETTER, /* but the mini build serves if the host has no other */
	FULL_IS_NEEDED
};

/* Makes $file this version of psample, uploading it if the board lacks it. */
void provide_psample(struct agent *agent, enum build_need need);

#endif
