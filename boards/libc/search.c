/* Searches for short words and sets; musl's are built for long ones. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

char *strchrnul(const char *text, int wanted)
{
	while (*text && *text != (char)wanted)
		text++;
	return (char *)text;
}

char *strchr(const char *text, int wanted)
{
	char *found = strchrnul(text, wanted);

	return *found == (char)wanted ? found : NULL;
}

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

char *getenv(const char *name)
{
	size_t length = strlen(name);

	for (char **entry = environ; *entry; entry++)
		if (!strncmp(*entry, name, length) && (*entry)[length] == '=')
			return *entry + length + 1;
	return NULL;
}
