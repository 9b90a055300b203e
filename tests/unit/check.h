/* Unit tests: main() calls RUN() for each, and returns check_failures != 0. */
#ifndef CHECK_H
#define CHECK_H

#include <stdio.h>
#include <string.h>

static int check_failures;

#define CHECK(condition)                                                       \
	((condition) ?                                                         \
		 (void)0 :                                                     \
		 (void)(check_failures++, printf("    %s:%d: %s\n", __FILE__,  \
						 __LINE__, #condition)))

#define CHECK_EQUAL(got, want)                                                 \
	check_equal((long long)(got), (long long)(want), #got, __FILE__,       \
		    __LINE__)

#define CHECK_TEXT(got, want) check_text(got, want, __FILE__, __LINE__)

#define RUN(test) check_run(test, #test, __FILE__)

static inline void check_equal(long long got, long long want, const char *what,
			       const char *file, int line)
{
	if (got == want)
		return;
	check_failures++;
	printf("    %s:%d: %s is %lld (%#llx), not %lld (%#llx)\n", file, line,
	       what, got, (unsigned long long)got, want,
	       (unsigned long long)want);
}

static inline void check_text(const char *got, const char *want,
			      const char *file, int line)
{
	if (got && !strcmp(got, want))
		return;
	check_failures++;
	printf("    %s:%d: \"%s\", not \"%s\"\n", file, line,
	       got ? got : "(null)", want);
}

static inline void check_run(void (*test)(void), const char *name,
			     const char *file)
{
	int before = check_failures;

	test();
	printf("%s %s: %s\n", check_failures == before ? "ok" : "FAIL", file,
	       name);
	fflush(stdout);
}

#endif
