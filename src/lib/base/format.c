#include "format.h"

/* One conversion, as it is laid out. */
struct psample_conversion {
	const char *text;
	size_t size, width;
	char pad;
	int left;
};

struct psample_text {
	char *at;
	size_t room;
};

uint64_t psample_parse(const char **text, unsigned base)
{
	const char *at = *text;
	uint64_t value = 0;

	while (*at == ' ' || *at == '\t')
		at++;
	for (;; at++) {
		unsigned digit = (unsigned)(*at - '0');

		if (digit > 9)
			digit = (*at | 32) < 'a' ?
					base :
					(unsigned)(*at | 32) - 'a' + 10;
		if (digit >= base)
			break;
		value = value * base + digit;
	}
	*text = at;
	return value;
}

static size_t psample_put_field(psample_put_fn *put, void *context,
				const struct psample_conversion *field)
{
	size_t used = field->size;

	for (; !field->left && used < field->width; used++)
		put(context, &field->pad, 1);
	put(context, field->text, field->size);
	for (; used < field->width; used++)
		put(context, " ", 1);
	return used;
}

/* Writes @value so that it stops at @end. Returns where it starts. */
static char *psample_digits(char *end, uint64_t value, unsigned base)
{
	/* Small cores divide 64 bits slowly. */
	do {
		uint64_t rest = PSAMPLE_WITH_PROFILE && value <= UINT32_MAX ?
					(uint32_t)value / base :
					value / base;

		*--end = "0123456789abcdef"[value - rest * base];
		value = rest;
	} while (value);
	return end;
}

/* Reads the flags and the width; returns what follows them. */
static const char *psample_field_padding(struct psample_conversion *field,
					 const char *format, va_list *args)
{
	(void)args; /* unless a width is among them */
	field->left = *format == '-';
	format += field->left;
#ifndef PSAMPLE_IN_HEADER
	if (*format == '0')
		field->pad = *format++;
	if (*format == '*') {
		int width = va_arg(*args, int);

		field->left |= width < 0;
		field->width = (size_t)(width < 0 ? -width : width);
		return format + 1;
	}
#endif
	field->width = (size_t)psample_parse(&format, 10);
	return format;
}

/* Reads the rest. What is no string is written so that it stops at @end. */
static const char *psample_field_value(struct psample_conversion *field,
				       char *end, const char *format,
				       va_list *args)
{
	size_t most = SIZE_MAX;
	unsigned longs = 0;
	char *at = end;

	if (*format == '.')
		most = *++format == '*' ?
			       (format++, (size_t)va_arg(*args, int)) :
			       (size_t)psample_parse(&format, 10);
	for (; *format == 'l' || *format == 'z'; format++)
		longs++;
	if (*format == 's') {
		field->text = va_arg(*args, const char *);
		while (field->size < most && field->text[field->size])
			field->size++;
		return format + 1;
	}
	if (*format == 'c' || *format == '%') {
		*--at = (char)(*format == 'c' ? va_arg(*args, int) : '%');
#ifndef PSAMPLE_IN_HEADER
	} else if (*format == 'o') {
		at = psample_digits(end, va_arg(*args, unsigned), 8);
	} else if (*format == 'd') {
		int64_t value = longs > 1 ? va_arg(*args, long long) :
				longs	  ? va_arg(*args, long) :
					    va_arg(*args, int);

		at = psample_digits(
			end, value < 0 ? -(uint64_t)value : (uint64_t)value,
			10);
		if (value < 0)
			*--at = '-';
#endif
	} else {
		at = psample_digits(end,
				    longs > 1 ?
					    va_arg(*args, unsigned long long) :
				    longs ? va_arg(*args, unsigned long) :
					    va_arg(*args, unsigned),
				    *format == 'x' ? 16 : 10);
	}
	field->text = at;
	field->size = (size_t)(end - at);
	return format + !!*format;
}

size_t psample_vformat(psample_put_fn *put, void *context, const char *format,
		       va_list args)
{
	size_t length = 0;
	char digits[24];
	va_list rest;

	va_copy(rest, args);
	while (*format) {
		struct psample_conversion field = { format, 0, 0, ' ', 0 };

		if (*format == '%') {
			format++;
			/* Only the profile's table pads. */
			if (PSAMPLE_WITH_PROFILE)
				format = psample_field_padding(&field, format,
							       &rest);
			format = psample_field_value(
				&field, digits + sizeof(digits), format, &rest);
		} else {
			while (*format && *format != '%')
				format++;
			field.size = (size_t)(format - field.text);
		}
		length += psample_put_field(put, context, &field);
	}
	va_end(rest);
	return length;
}

static void psample_put_text(void *context, const char *text, size_t size)
{
	struct psample_text *out = (struct psample_text *)context;

	size = PSAMPLE_MIN(size, out->room);
	memcpy(out->at, text, size);
	out->at += size;
	out->room -= size;
}

size_t psample_vsformat(char *text, size_t size, const char *format,
			va_list args)
{
	struct psample_text out = { text, size - 1 };

	psample_vformat(psample_put_text, &out, format, args);
	*out.at = '\0';
	return (size_t)(out.at - text);
}

size_t psample_format(char *text, size_t size, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	size = psample_vsformat(text, size, format, args);
	va_end(args);
	return size;
}
