#ifndef SERIAL_EVENTS_H
#define SERIAL_EVENTS_H

#include <stdbool.h>

/*
 * Exits with a message if no board could take this list, with commas: sampled
 * @together, or else counted one by one.
 */
void check_events(const char *list, bool together);

#endif
