#include "md5.h"

#include <stdint.h>
#include <stdio.h>

/* The first 32 bits of |sin 1|, |sin 2| and so on. */
static const uint32_t sines[64] = {
	0xd76aa478, 0xe8c7b756, 0x242070db, 0xc1bdceee, 0xf57c0faf, 0x4787c62a,
	0xa8304613, 0xfd469501, 0x698098d8, 0x8b44f7af, 0xffff5bb1, 0x895cd7be,
	0x6b901122, 0xfd987193, 0xa679438e, 0x49b40821, 0xf61e2562, 0xc040b340,
	0x265e5a51, 0xe9b6c7aa, 0xd62f105d, 0x02441453, 0xd8a1e681, 0xe7d3fbc8,
	0x21e1cde6, 0xc33707d6, 0xf4d50d87, 0x455a14ed, 0xa9e3e905, 0xfcefa3f8,
	0x676f02d9, 0x8d2a4c8a, 0xfffa3942, 0x8771f681, 0x6d9d6122, 0xfde5380c,
	0xa4beea44, 0x4bdecfa9, 0xf6bb4b60, 0xbebfbc70, 0x289b7ec6, 0xeaa127fa,
	0xd4ef3085, 0x04881d05, 0xd9d4d039, 0xe6db99e5, 0x1fa27cf8, 0xc4ac5665,
	0xf4292244, 0x432aff97, 0xab9423a7, 0xfc93a039, 0x655b59c3, 0x8f0ccc92,
	0xffeff47d, 0x85845dd1, 0x6fa87e4f, 0xfe2ce6e0, 0xa3014314, 0x4e0811a1,
	0xf7537e82, 0xbd3af235, 0x2ad7d2bb, 0xeb86d391
};

static void digest_block(uint32_t state[4], const uint32_t words[16])
{
	static const uint8_t shifts[4][4] = {
		{ 7, 12, 17, 22 },
		{ 5, 9, 14, 20 },
		{ 4, 11, 16, 23 },
		{ 6, 10, 15, 21 },
	};
	uint32_t a = state[0], b = state[1], c = state[2], d = state[3];

	for (unsigned i = 0; i < 64; i++) {
		unsigned shift = shifts[i / 16][i % 4];
		uint32_t sum = a + sines[i];

		if (i < 16)
			sum += ((b & c) | (~b & d)) + words[i];
		else if (i < 32)
			sum += ((d & b) | (~d & c)) + words[(5 * i + 1) % 16];
		else if (i < 48)
			sum += (b ^ c ^ d) + words[(3 * i + 5) % 16];
		else
			sum += (c ^ (b | ~d)) + words[7 * i % 16];
		a = d;
		d = c;
		c = b;
		b += sum << shift | sum >> (32 - shift);
	}
	state[0] += a;
	state[1] += b;
	state[2] += c;
	state[3] += d;
}

char *md5(const void *data, size_t size, char text[MD5_TEXT])
{
	uint32_t state[4] = { 0x67452301, 0xefcdab89, 0x98badcfe, 0x10325476 };
	const uint8_t *bytes = data;

	/* The data is followed by a 1 bit, zeros, and its length in bits. */
	for (size_t start = 0; start <= size + 8; start += 64) {
		uint32_t words[16] = { 0 };

		for (size_t at = start; at < start + 64 && at <= size; at++)
			words[at % 64 / 4] |= (at < size ? bytes[at] : 0x80u)
					      << at % 4 * 8;
		if (start + 64 > size + 8) {
			words[14] = (uint32_t)(size << 3);
			words[15] = (uint32_t)(size >> 29);
		}
		digest_block(state, words);
	}
	for (int i = 0; i < 16; i++)
		sprintf(text + 2 * i, "%02x", state[i / 4] >> i % 4 * 8 & 0xff);
	return text;
}
