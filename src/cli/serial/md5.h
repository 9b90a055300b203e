/* MD5 (RFC 1321), because md5sum is the one checksum that most boards have. */
#ifndef SERIAL_MD5_H
#define SERIAL_MD5_H

#include <stddef.h>

enum {
	MD5_TEXT = 33
};

/* Writes the digest in hexadecimal, and returns @text. */
char *md5(const void *data, size_t size, char text[MD5_TEXT]);

#endif
