// Three quarters of the time go to checksum(), which is inlined, and the rest
// to scramble().
#include <cstdlib>

namespace codec
{
template <typename Word> struct Block {
	Word state;

	__attribute__((always_inline)) void checksum(long rounds)
	{
		while (rounds--)
			state = state * state + 1; // the checksum's line
	}
};
} // namespace codec

static inline __attribute__((always_inline)) unsigned scramble(unsigned value,
							       long rounds)
{
	while (rounds--)
		value = value * value + 3;
	return value;
}

int main(int, char **argv)
{
	codec::Block<unsigned> block = { 2 };
	long rounds = atol(argv[1]);

	// Each turn lasts many sampling periods, or the two could keep step.
	for (int i = 0; i < 20; i++) {
		block.checksum(3 * rounds);
		block.state = scramble(block.state, rounds);
	}
	return block.state == 7;
}
