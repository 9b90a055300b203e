/* The board prints a file a block at a time, with its best tools. */
#include "download.h"

#include <sys/stat.h>
#include <unistd.h>

#include "cli/read/input.h"
#include "md5.h"
#include "progress.h"

enum {
	/* Powers of two, so that a block's offset is a multiple of its size. */
	SHORTEST_BLOCK = 64,
	FIRST_BLOCK = 1024,
	LONGEST_BLOCK = 8192,
	SLOW_BLOCK_MS = 2000,
	MOST_FAILURES = 40,
	/* Bytes a millisecond that even a slow board reads and sums. */
	SLOWEST_READ = 200
};

/* Each defines "block SIZE NUMBER", which prints that block of $src. */
static const char *const cutters[] = {
	"block(){ dd \"if=$src\" bs=$1 skip=$2 count=1 2>/dev/null;}",
	"block(){ tail -c +$(($1*$2+1)) <\"$src\"|head -c $1;} 2>/dev/null",
};

/* Best first. */
static const struct encoder {
	const char *command;
	decode_fn *decode;
} encoders[] = {
	{ "base64", decode_base64 },
	{ "uuencode -m -", decode_base64 },
	{ "hexdump -ve '32/1 \"%02x\" \"\\n\"'", decode_hex },
	{ "od -An -vtx1", decode_hex },
};

struct block {
	const struct encoder *encoder;
	size_t size;
	uint8_t bytes[LONGEST_BLOCK];
};

void check_output(const char *path)
{
	struct new_file file;
	struct stat status;

	/* Opening and closing a FIFO now would end its reader's input. */
	if (!strcmp(path, "-") ||
	    (!stat(path, &status) && S_ISFIFO(status.st_mode)))
		return;
	prepare_output(&file, path);
	abandon_output(&file);
}

static void take_line(void *context, const char *text, size_t size)
{
	struct block *block = context;

	block->size += block->encoder->decode(text, size,
					      block->bytes + block->size,
					      LONGEST_BLOCK - block->size);
}

/* Has the board encode what @source prints, and then run @sequel. */
static void receive(struct agent *agent, struct block *block,
		    const char *source, const char *sequel)
{
	char *command = new_text("%s|%s;echo;%s", source,
				 block->encoder->command, sequel);

	block->size = 0;
	agent->show = take_line;
	agent->context = block;
	agent_run(agent, command);
	agent->show = NULL;
	free(command);
}

/* Noise may spoil a sample, so each encoder gets more than one try. */
static void choose_encoder(struct agent *agent, struct block *block)
{
	for (size_t i = 0; i < 3 * PSAMPLE_COUNT(encoders); i++) {
		block->encoder = &encoders[i / 3];
		receive(agent, block, "echo ok", ":");
		if (block->size == 3 && !memcmp(block->bytes, "ok\n", 3))
			return;
	}
	die(STATUS_FAILURE,
	    "the board has no base64, uuencode, hexdump or od, so it cannot print a file; add one to its BusyBox");
}

static void choose_cutter(struct agent *agent)
{
	for (size_t i = 0; i < PSAMPLE_COUNT(cutters); i++) {
		agent_run(agent, cutters[i]);
		if (!agent_ask(agent, "block 1 0 >/dev/null"))
			return;
	}
	die(STATUS_FAILURE,
	    "the board has neither dd nor tail and head, so it cannot print a file in blocks; add dd to its BusyBox");
}

static bool has_digest(const struct agent *agent, const void *bytes,
		       size_t size)
{
	char digest[MD5_TEXT];

	return !strncmp(agent->result, md5(bytes, size, digest), MD5_TEXT - 1);
}

/* Returns whether it arrived whole. Without md5sum, it has to do so twice. */
static bool fetch_block(struct agent *agent, struct block *block, size_t offset,
			size_t size)
{
	char source[48], sum[80];
	struct block first;

	snprintf(source, sizeof(source), "block %zu %zu", size, offset / size);
	snprintf(sum, sizeof(sum), "r=$(%s|md5sum)", source);
	receive(agent, block, source, agent->has_md5 ? sum : ":");
	if (agent->has_md5)
		return has_digest(agent, block->bytes, block->size);
	first = *block;
	receive(agent, block, source, ":");
	return first.size == block->size &&
	       !memcmp(first.bytes, block->bytes, first.size);
}

/* Blocks grow while they arrive, and shrink when one does not. */
static size_t fetch_blocks(struct agent *agent, FILE *out, size_t expected)
{
	size_t offset = 0, size = FIRST_BLOCK;
	unsigned failures = 0;
	struct block block;

	choose_cutter(agent);
	choose_encoder(agent, &block);
	while (offset < expected) {
		int64_t began = milliseconds();

		if (!fetch_block(agent, &block, offset, size) ||
		    (!agent->has_md5 && block.size < size &&
		     offset + block.size < expected && failures < 2)) {
			if (++failures == MOST_FAILURES) {
				complain_of_noise(agent->line);
				exit(STATUS_FAILURE);
			}
			size = PSAMPLE_MAX(size / 2, SHORTEST_BLOCK);
			continue;
		}
		failures = 0;
		offset += fwrite(block.bytes, 1, block.size, out);
		show_transfer(offset, expected);
		if (block.size < size || ferror(out))
			break;
		if (size < LONGEST_BLOCK && !(offset & size) &&
		    milliseconds() - began < SLOW_BLOCK_MS)
			size *= 2;
	}
	return offset;
}

/* The file's size, or SIZE_MAX if the board has no wc. */
static size_t examine(struct agent *agent, const char *name)
{
	if (agent_ask(agent, "[ -e \"$src\" ]"))
		die(STATUS_FAILURE, "the board has no file %s; check its path",
		    name);
	if (agent_ask(agent, "[ -f \"$src\" ]"))
		die(STATUS_FAILURE,
		    "%s on the board is no regular file; name one, or pack it with tar",
		    name);
	if (agent_ask(agent, "true <\"$src\""))
		die(STATUS_FAILURE,
		    "cannot read %s on the board; log in as its owner", name);
	if (agent_ask(agent, "wc -c <\"$src\""))
		return SIZE_MAX;
	return strtoul(agent->result, NULL, 10);
}

int download(struct agent *agent, const char *name, const char *output)
{
	struct console_capture copy = { 0 };
	size_t expected = examine(agent, name);
	char *bytes;
	FILE *out = open_memstream(&bytes, &copy.size);
	bool whole;

	if (expected != SIZE_MAX)
		begin_progress("fetching", name, expected);
	if (out)
		fetch_blocks(agent, out, expected);
	if (!out || ferror(out) || fclose(out))
		die(STATUS_FAILURE, "out of memory");
	agent->extra_patience = (int64_t)(copy.size / SLOWEST_READ);
	if (agent->has_md5)
		whole = !agent_ask(agent, "md5sum <\"$src\"") &&
			has_digest(agent, bytes, copy.size);
	else
		whole = expected == SIZE_MAX ||
			examine(agent, name) == copy.size;
	if (!whole)
		say("warning: %s changed while it was fetched; for all of it, end whatever writes it and fetch it again",
		    name);
	copy.data = (uint8_t *)bytes;
	save_capture(output, &copy);
	free(bytes);
	return whole ? 0 : STATUS_FAILURE;
}
