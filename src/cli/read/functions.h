/* The functions that a profile's frames belong to. */
#ifndef READ_FUNCTIONS_H
#define READ_FUNCTIONS_H

#include "select.h"

/* Splices in the inlined frames, and gives frames and stacks their function. */
void form_functions(struct profile *profile, const struct filter *filter);

/*
 * The part of @stack that ends with the call that waited: without the kernel's
 * frames and, for people, without the C library's way into the kernel.
 */
uint32_t waiting_call(const struct profile *profile, uint32_t stack);

#endif
