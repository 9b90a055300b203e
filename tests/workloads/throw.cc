/* Throws and catches for half a second, with a null in the frame register. */
#include <ctime>

static volatile int count;

extern "C" __attribute__((noinline)) void thrower()
{
	throw count;
}

extern "C" __attribute__((noinline)) void catcher()
{
	try {
		thrower();
	} catch (int value) {
		count = value + 1;
	}
}

int main()
{
	while (clock() < CLOCKS_PER_SEC / 2) {
#ifdef __x86_64__
		__asm__ volatile("xor %%ebp, %%ebp" : : : "rbp");
#endif
		catcher();
	}
}
