/*
 * turns HOW ROUNDS MICROSECONDS: runs the code of ./one and ./two in turn, at
 * one address. Both are builds of plugin.c. from_one() only ever reaches one(),
 * and from_two() two(). HOW says what else they share:
 *
 *	address		nothing
 *	path		./shared, which is replaced each time
 *	inode		./shared, which is overwritten each time
 *
 * With STALL set, the parent is stopped for the middle half of the rounds.
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static const char *how;
static long microseconds;

static const char *prepare(const char *path)
{
	static char bytes[1 << 17];
	ssize_t size;
	int fd;

	if (!strcmp(how, "address"))
		return path;
	if (!strcmp(how, "path"))
		unlink("shared");
	fd = open(path, O_RDONLY);
	size = read(fd, bytes, sizeof(bytes));
	close(fd);
	fd = open("shared", O_WRONLY | O_CREAT, 0755);
	if (size <= 0 || write(fd, bytes, size) != size)
		exit(1);
	close(fd);
	return "./shared";
}

static inline __attribute__((always_inline)) void run(const char *path)
{
	void *library = dlopen(prepare(path), RTLD_NOW);
	void (*work)(void) = (void (*)(void))dlsym(library, "work");

	for (clock_t end = clock() + microseconds; clock() < end;)
		work();
	dlclose(library);
}

__attribute__((noipa)) static void from_one(void)
{
	run("./one");
}

__attribute__((noipa)) static void from_two(void)
{
	run("./two");
}

int main(int argc, char **argv)
{
	long rounds = argc == 4 ? atol(argv[2]) : 0;

	how = argv[1];
	microseconds = atol(argv[argc - 1]);
	for (long i = 0; i < rounds; i++) {
		if (getenv("STALL") && i == rounds / 4)
			kill(getppid(), SIGSTOP);
		from_one();
		if (getenv("STALL") && i == rounds * 3 / 4)
			kill(getppid(), SIGCONT);
		from_two();
	}
	return 0;
}
