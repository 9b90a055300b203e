/*
 * Usage: rules ELF <QUESTIONS
 *
 * Answers, from the instructions alone, each line of the form "i ADDRESS" (the
 * rule at an interrupted instruction), "r ADDRESS" (at a return address) or
 * "s ADDRESS" (the function's start). A rule is printed in readelf's terms.
 */
#include <inttypes.h>
#include <stdio.h>

#include "lib/unwind/decode.h"

static void print_rule(const struct psample_rule *rule)
{
	printf("%d %d", rule->base, rule->offset);
	for (int role = 0; role < PSAMPLE_NR_ROLES; role++) {
		const struct psample_saved *saved = &rule->saved[role];

		if (saved->where == PSAMPLE_AT_CFA)
			printf(" c%+d", saved->offset);
		else if (saved->where == PSAMPLE_IN_REGISTER)
			printf(" r%d", saved->reg);
		else
			printf(" ?");
	}
	putchar('\n');
}

int main(int argc, char **argv)
{
	static struct psample_decoder decoder;
	static struct psample_memory memory;
	static struct psample_cache cache;
	static struct psample_elf elf;
	struct psample_rule rule;
	char line[64];

	if (argc != 2 || psample_cache_init(&cache, &memory) ||
	    psample_file_open(&elf.file, &cache, argv[1]) ||
	    psample_elf_read(&elf))
		return 1;
	while (fgets(line, sizeof(line), stdin)) {
		uint64_t address = strtoull(line + 1, NULL, 16);
		int returned = line[0] == 'r';

		if (line[0] == 's')
			printf("%" PRIu64 "\n",
			       psample_decode_start(&decoder, &elf, address));
		else if (returned &&
			 psample_flow_before(&elf, address, &(uint32_t){ 0 }) !=
				 PSAMPLE_CALL)
			puts("no call");
		else if (psample_decode_rule(&decoder, &elf, address, returned,
					     &rule))
			print_rule(&rule);
		else
			puts("declined");
	}
	return 0;
}
