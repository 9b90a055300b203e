/* Preloaded, it makes PTRACE_SEIZE demand the flag that Linux 3.1 to 3.3 do. */
#include <dlfcn.h>
#include <errno.h>
#include <stdarg.h>
#include <stdint.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>

long syscall(long number, ...)
{
	long (*real)(long, ...) =
		(long (*)(long, ...))dlsym(RTLD_NEXT, "syscall");
	long words[6];
	va_list list;

	va_start(list, number);
	for (int i = 0; i < 6; i++)
		words[i] = va_arg(list, long);
	va_end(list);
	if (number == SYS_ptrace && words[0] == PTRACE_SEIZE &&
	    words[1] != INT32_MAX) {
		errno = EIO;
		if (!(words[3] & 0x80000000))
			return -1;
		words[3] = 0;
	}
	return real(number, words[0], words[1], words[2], words[3], words[4],
		    words[5]);
}
