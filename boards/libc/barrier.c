/* libgcc's barrier for ARMv5 comes with all of its atomics, which are 5 KiB. */
#if defined(__arm__) && __ARM_ARCH < 6
#define KUSER_MEMORY_BARRIER 0xffff0fa0

/* Weak, for a build that needs the others too. */
__attribute__((weak)) void __sync_synchronize(void)
{
	((void (*)(void))KUSER_MEMORY_BARRIER)();
}
#endif
