/*
 * maze SECONDS: nearly every stack is new. Three quarters of the work lie deep
 * under deep(), and a quarter under shallow(), whose stacks take fewer bytes.
 * Build it with -O0.
 */
#include <stdlib.h>
#include <time.h>

static volatile unsigned sum;

static void descend(unsigned depth)
{
	if (!depth) {
		for (unsigned i = 0; i < 50000; i++)
			sum++;
	} else if (rand() & 64) {
		descend(depth - 1);
		sum += 1;
	} else {
		descend(depth - 1);
		sum ^= 2;
	}
}

static void deep(void)
{
	descend(30);
}

static void shallow(void)
{
	descend(14);
}

int main(int argc, char **argv)
{
	while (argc > 1 && clock() < atof(argv[1]) * CLOCKS_PER_SEC)
		(rand() & 192 ? deep : shallow)();
	return 0;
}
