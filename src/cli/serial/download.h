/* Fetching a file from the board. */
#ifndef SERIAL_DOWNLOAD_H
#define SERIAL_DOWNLOAD_H

#include "agent.h"

/* Exits with a message unless @path, or "-", can be written on the host. */
void check_output(const char *path);

/*
 * Copies the board's $src, which messages call @name, to @output. Returns the
 * status to exit with, or exits with a message.
 */
int download(struct agent *agent, const char *name, const char *output);

#endif
