/* Takes the place of musl's strstr(): psample only seeks short words. */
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
