/* What vmlinux and .ko files say of themselves, and where their code runs. */
#ifndef NAMES_KERNEL_H
#define NAMES_KERNEL_H

#include "cli/read/profile.h"
#include "lib/code/elf.h"

/* The address of _stext, or 0. */
uint64_t kernel_text_start(struct psample_elf *elf);

/* Each section's distance from the module's load address, once it is loaded. */
void kernel_module_place(struct psample_elf *elf, uint64_t *placement);

/* Whether @path is the name of a file for the module called @module. */
bool is_named_after(const char *path, const char *module);

/* Whether it is that kernel or module, as far as its name and release tell. */
bool kernel_file_fits(struct psample_elf *elf, const char *path,
		      const struct module *module);

#endif
