/* Stack frames of every shape, to be compiled and read rather than run. */
#include <alloca.h>
#include <stdarg.h>

int use(void *pointer);
int other(int number);
double scale(double number);
void fail(int code) __attribute__((noreturn));

#define FRAME_OF(size)                                                         \
	int frame_of_##size(int i)                                             \
	{                                                                      \
		char buffer[size];                                             \
                                                                               \
		return use(buffer) + buffer[i];                                \
	}

FRAME_OF(8)
FRAME_OF(600)
FRAME_OF(5000)
FRAME_OF(40000)
FRAME_OF(200000)

int leaf_with_frame(int i)
{
	volatile int table[40] = { 1, 2, 3 };

	return table[i];
}

int shrink_wrapped(int *pointer, int i)
{
	if (!pointer)
		return 0;
	if (i < 0)
		return other(i);
	return use(pointer) + use(pointer + i) * i;
}

int tail_call_through(int (*next)(int), int i)
{
	return next(i + 1);
}

int late_tail_call_through(int (*next)(int), int i)
{
	return next(other(i));
}

int allocas(int count)
{
	int sum = 0;

	while (count--)
		sum += use(alloca(count & 1 ? (unsigned)count : 24));
	return sum;
}

int variable_array(int count)
{
	if (count > 4) {
		int numbers[count];

		count = use(numbers);
	}
	return other(count) + 1;
}

int aligned_frame(int i)
{
	char buffer[64] __attribute__((aligned(64)));

	return use(buffer) + i;
}

int variable_arguments(int count, ...)
{
	va_list arguments;

	va_start(arguments, count);
	count += use(&arguments);
	va_end(arguments);
	return count;
}

double saves_floats(double a, double b, double c)
{
	return scale(a * 1.25) * b + scale(b - 0.001) * c + scale(c) * a;
}

int checks_and_fails(int i)
{
	if (other(i) == 0x12345678)
		fail(0x23456789);
	return i;
}

int switches(int i, int j)
{
	switch (i) {
	case 0:
		return other(j) + 1;
	case 1:
		return j * 3;
	case 2:
		return other(other(j));
	case 3:
		fail(j);
	case 4:
		return use(&j);
	case 5:
		return j >> 2;
	default:
		return -1;
	}
}
