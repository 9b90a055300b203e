/*
 * Usage: obstacles MILLISECONDS NAME...
 *
 * Spends that much CPU time behind each of the things that stop simple
 * unwinders. Before each round it litters the stack with return addresses into
 * functions named decoy_*, which no stack behind an obstacle may show.
 */
#include <alloca.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

#define APART __attribute__((noinline, noipa))

static volatile unsigned sink;

APART static void spin(void)
{
	for (int i = 0; i < 20000; i++)
		sink++;
}

APART static void decoy_leaf(void)
{
	sink++;
}

APART static void decoy_inner(void)
{
	decoy_leaf();
	sink++;
}

static void (*volatile decoy_pointer)(void) = decoy_inner;

APART static void decoy_outer(void)
{
	volatile char room[40];

	room[0] = 0;
	decoy_pointer();
	sink += (unsigned)room[0];
}

/* It runs from a copy, so it may touch nothing by its address. */
APART __attribute__((
	section("jit"),
	optimize(
		"omit-frame-pointer",
		"no-stack-protector"))) static int template(void (*helper)(void))
{
	volatile int room[64];

	for (room[0] = 0; room[0] < 20000; room[0]++)
		;
	helper();
	return room[0];
}

APART static void in_jit(void)
{
	extern char start[] __asm__("__start_jit"), end[] __asm__("__stop_jit");
	static int (*compiled)(void (*)(void));

	if (!compiled) {
		char *code = mmap(NULL, 4096,
				  PROT_READ | PROT_WRITE | PROT_EXEC,
				  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

		memcpy(code, start, (size_t)(end - start));
		__builtin___clear_cache(code, code + 4096);
		compiled = (int (*)(void (*)(void)))(
			code + ((uintptr_t) template - (uintptr_t)start));
	}
	decoy_outer();
	sink += (unsigned)compiled(spin);
}

APART static void with_alloca(unsigned size)
{
	volatile char *room = alloca(size);

	for (int i = 0; i < 100; i++)
		room[0] = (char)getppid();
}

APART static void in_alloca(void)
{
	decoy_outer();
	with_alloca(16 + sink % 256);
	sink++;
}

/* Hard-float MIPS16e calls this through a stub that has no frame. */
#ifdef __mips16
__attribute__((nomips16))
#endif
APART static double
halve(double value)
{
	for (int i = 0; i < 5000; i++)
		value = value / 2 + sink;
	return value;
}

APART static void in_float(void)
{
	sink += halve(sink) > 1;
}

#ifdef __GLIBC__
static ucontext_t scheduler, fiber;

APART static void in_fiber(void)
{
	for (;;) {
		spin();
		swapcontext(&fiber, &scheduler);
	}
}
#endif

APART static void resume_fiber(void)
{
#ifdef __GLIBC__
	if (!fiber.uc_stack.ss_sp) {
		getcontext(&fiber);
		fiber.uc_stack.ss_size = 65536;
		fiber.uc_stack.ss_sp = memset(malloc(65536), 0xa5, 65536);
		makecontext(&fiber, in_fiber, 0);
	}
	swapcontext(&scheduler, &fiber);
#endif
}

/* Far deeper than any copy. */
APART static void descend(int levels)
{
	volatile char room[1000];

	room[0] = 0;
	if (levels)
		descend(levels - 1);
	else
		for (int i = 0; i < 10; i++)
			spin();
	sink += (unsigned)room[0];
}

APART static void dive(void)
{
	descend(100);
	sink++;
}

APART static void jump_in(void)
{
	dive();
}

/* It takes the place of dive(), and leaves the frames below as they were. */
APART static void decoy_dive(void)
{
	spin();
	sink++;
}

APART static void in_deep(void)
{
	jump_in();
	decoy_dive();
	sink++;
}

/* Its frame outgrows any copy, and most of its pages are never touched. */
APART static void in_large(void)
{
	volatile char room[70000];

	room[0] = 0;
	descend(0);
	sink += (unsigned)room[0];
}

APART static void repeat(void (*obstacle)(void), long milliseconds)
{
	clock_t end = clock() + milliseconds * (CLOCKS_PER_SEC / 1000);

	while (clock() < end)
		for (int i = 0; i < 10; i++)
			obstacle();
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} obstacles[] = { { "jit", in_jit },	 { "alloca", in_alloca },
			  { "float", in_float }, { "deep", in_deep },
			  { "large", in_large }, { "fiber", resume_fiber } };

	for (int i = 2; i < argc; i++)
		for (size_t k = 0; k < sizeof(obstacles) / sizeof(*obstacles);
		     k++)
			if (!strcmp(argv[i], obstacles[k].name))
				repeat(obstacles[k].run, atol(argv[1]));
	return 0;
}
