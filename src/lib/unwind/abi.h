/* The former names, until the sampler calls psample_snapshot_set_sp_pc(). */
#include "../arch/arch.h"
#define psample_abi psample_arch
#define psample_abi_of psample_arch_of
