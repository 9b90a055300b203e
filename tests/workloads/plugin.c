/* A library for loader.c, whose time goes to a local function called NAME. */
void work(void);

static __attribute__((noinline)) void NAME(void)
{
	for (volatile int i = 0; i < 100000; i++)
		;
}

void work(void)
{
	NAME();
}
