/*
 * Follows its arguments:
 *
 *	load PATH	dlopen() a build of plugin.c
 *	jit NAME	make code in memory, and list it in /tmp/perf-PID.map
 *	run		call the last of those for 100 ms of CPU time
 *	close		dlclose()
 *	shell COMMAND	system()
 *	wait		make the file "waiting", then read a byte
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

/* The linker marks the ends of the section that holds the model alone. */
extern const char __start_model[], __stop_model[];

static __attribute__((used, section("model"))) void count(void)
{
	for (volatile int i = 0; i < 1000000; i++)
		;
}

static void *jit(const char *name)
{
	size_t size = (size_t)(__stop_model - __start_model);
	static char *code;
	char path[32];
	FILE *map;

	if (!code)
		code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC,
			    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	code += 256;
	memcpy(code, __start_model, size);
	__builtin___clear_cache(code, code + size);
	snprintf(path, sizeof(path), "/tmp/perf-%d.map", getpid());
	map = fopen(path, "a");
	if (!map || fprintf(map, "%p %zx %s\n", code, size, name) < 0 ||
	    fclose(map))
		abort();
	return code;
}

/* In pieces, since a virtual CPU's stall passes for CPU time. */
static void run(void (*work)(void))
{
	if (!work)
		abort();
	for (int i = 0; i < 20; i++)
		for (clock_t end = clock() + CLOCKS_PER_SEC / 200;
		     clock() < end;)
			work();
}

int main(int argc, char **argv)
{
	void *library = NULL, *work = NULL;

	for (int i = 1; i < argc; i++) {
		if (!strcmp(argv[i], "load")) {
			library = dlopen(argv[++i], RTLD_NOW);
			work = dlsym(library, "work");
		} else if (!strcmp(argv[i], "jit")) {
			work = jit(argv[++i]);
		} else if (!strcmp(argv[i], "run")) {
			run((void (*)(void))work);
		} else if (!strcmp(argv[i], "close") && library) {
			dlclose(library);
		} else if (!strcmp(argv[i], "wait")) {
			close(creat("waiting", 0666));
			getchar();
		} else if (strcmp(argv[i], "shell") || system(argv[++i])) {
			abort();
		}
	}
	/* A library's destructors would fault if its file was truncated. */
	_exit(0);
}
