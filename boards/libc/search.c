/* Searches for short words and sets; musl's are built for long ones. */
#include <string.h>

char *strstr(const char *text, const char *word)
{
	for (;; text++) {
		size_t same = 0;

		while (word[same] && word[same] == text[same])
			same++;
		if (!word[same])
			return (char *)text;
		if (!text[same])
			return NULL;
	}
}

int strncmp(const char *a, const char *b, size_t size)
{
	for (; size; size--, a++, b++)
		if (*a != *b || !*a)
			return (unsigned char)*a - (unsigned char)*b;
	return 0;
}

size_t strspn(const char *text, const char *set)
{
	size_t length = 0;

	while (text[length] && strchr(set, text[length]))
		length++;
	return length;
}

size_t strcspn(const char *text, const char *set)
{
	size_t length = 0;

	/* Every set holds the NUL. */
	while (!strchr(set, text[length]))
		length++;
	return length;
}
