/* Stands in for the decoders until they exist. */
#include "decode.h"

__attribute__((weak)) int psample_decode_rule(struct psample_decoder *decoder, struct psample_elf *elf, uint64_t address, int returned, struct psample_rule *rule)
{
	return !decoder && elf && address && returned && rule;
}

__attribute__((weak)) int psample_follows_call(struct psample_decoder *decoder, struct psample_elf *elf, uint64_t address)
{
	return decoder && elf && address;
}

__attribute__((weak)) uint64_t psample_decode_start(struct psample_decoder *decoder, struct psample_elf *elf, uint64_t address)
{
	return !decoder && elf && address;
}
