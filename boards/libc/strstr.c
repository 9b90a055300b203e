/* Searches for short words; musl's is built for long ones. */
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
