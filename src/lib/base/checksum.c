/* CRC-32, four bits at a time, so that the table takes 64 bytes. */
#include "base.h"

uint32_t psample_crc32(uint32_t crc, const void *data, size_t size)
{
	static const uint32_t nibble[16] = { 0x00000000, 0x1db71064, 0x3b6e20c8,
					     0x26d930ac, 0x76dc4190, 0x6b6b51f4,
					     0x4db26158, 0x5005713c, 0xedb88320,
					     0xf00f9344, 0xd6d6a3e8, 0xcb61b38c,
					     0x9b64c2b0, 0x86d3d2d4, 0xa00ae278,
					     0xbdbdf21c };
	const uint8_t *byte = (const uint8_t *)data;

	for (crc = ~crc; size; size--) {
		crc ^= *byte++;
		crc = crc >> 4 ^ nibble[crc & 15];
		crc = crc >> 4 ^ nibble[crc & 15];
	}
	return ~crc;
}
