/* Shares, times and lists of numbers, in integers alone. */
#ifndef READ_NUMBERS_H
#define READ_NUMBERS_H

#include <stdint.h>

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

/* For "%llu". */
#define ULL(number) ((unsigned long long)(number))

/* Returned by value: its text lasts for the expression that asked for it. */
struct figure {
	char text[28];
};

/* COMPARE(), in less code where 64 bits take two registers. */
int compare_numbers(uint64_t a, uint64_t b);

/* The nearest quotient; 0 if @divisor is. */
uint64_t quotient(uint64_t dividend, uint64_t divisor);

/* In hundredths of a percent. */
uint64_t hundredths(uint64_t part, uint64_t whole);

/* Such as "1.250", for 1250 with 3 @places. */
struct figure fixed_point(uint64_t number, int places);

/* Such as "12.34%": from hundredths of a percent, or from its parts. */
struct figure percent(uint64_t number);
struct figure share(uint64_t part, uint64_t whole);

/* Such as "1.250". */
struct figure seconds(uint64_t microseconds);

/* Such as "1250.0". */
struct figure in_ms(uint64_t nanoseconds);

struct figure decimal(uint64_t number);

/* 1 if a list such as "0,2-3" has @number, 0 if not, -1 if it is malformed. */
int in_numbers(const char *list, uint64_t number);

#endif
