#include "input.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "capture.h"
#include "cli/cli.h"
#include "cli/views/stream.h"
#include "console_log.h"

enum {
	MAX_LOG_SIZE = 256 << 20
};

static _Noreturn void refuse(const struct input *input, const char *why)
{
	die(STATUS_FAILURE, "cannot read %s: %s",
	    strcmp(input->path, "-") ? input->path : "standard input", why);
}

static _Noreturn void fail(struct profile *profile, const struct input *input,
			   int error)
{
	refuse(input,
	       profile_format(
		       profile, "%s; %s", strerror(error),
		       error == EACCES ?
			       "captures are private, so run as their owner" :
			       "name a capture that 'psample record' wrote"));
}

/* The rest of the stream, with what is in its buffer; the caller frees it. */
static uint8_t *read_whole(struct profile *profile, const struct input *input,
			   struct chunks *chunks, size_t *size)
{
	size_t room = 2 * CHUNK_BUFFER_SIZE;
	uint8_t *text = malloc(room);
	ssize_t got = !chunks->ended;

	*size = (size_t)(chunks->end - chunks->at);
	if (text)
		memcpy(text, chunks->at, *size);
	while (text && got) {
		got = read(chunks->fd, text + *size, room - *size);
		if (got < 0)
			fail(profile, input, errno);
		*size += (size_t)got;
		if (*size == MAX_LOG_SIZE)
			refuse(input,
			       "it is not a capture, and as a log it reaches the limit of 256 MiB; cut out the part with the capture");
		if (*size == room) {
			uint8_t *larger = realloc(text, room *= 2);

			if (!larger)
				free(text);
			text = larger;
		}
	}
	if (!text)
		refuse(input,
		       "out of memory; cut out the part with the capture");
	return text;
}

void save_capture(const char *path, const struct console_capture *capture)
{
	bool piped = !strcmp(path, "-");
	struct output out = { .fd = STDOUT_FILENO };

	if (!piped) {
		out.path = path;
		out.fd = create_output(path, true);
	}
	put_output(&out, capture->data, capture->size);
	close_output(&out);
	say("saved %zu bytes in %s", capture->size,
	    piped ? "standard output" : path);
}

/* Points @chunks at a log's capture, or else at all the bytes. Free these. */
static uint8_t *read_log(struct profile *profile, const struct input *input,
			 struct chunks *chunks, const char *prefix,
			 bool *is_log)
{
	struct console_capture found;
	size_t size;
	uint8_t *text = read_whole(profile, input, chunks, &size);
	int error = console_log_read(text, size, input->capture, &found);

	*chunks = (struct chunks){ .at = text, .end = text + size };
	if (error == -ENOMSG)
		return text;
	free(text);
	if (error == -ERANGE)
		refuse(input,
		       profile_format(
			       profile,
			       "it has no capture %u; give --capture a number from 1 to %u",
			       input->capture, found.count));
	if (error == -E2BIG)
		refuse(input,
		       "it holds too many captures or shuffled lines; cut out the part with the capture");
	if (error)
		refuse(input,
		       "out of memory; cut out the part with the capture");
	if (*found.note)
		say("%s%s", prefix, found.note);
	if (*found.warning) {
		profile_warn(profile, "%s%s", prefix, found.warning);
		profile->damaged = true;
	}
	if (input->save)
		save_capture(input->save, &found);
	*chunks = (struct chunks){ .at = found.data,
				   .end = found.data + found.size };
	*is_log = true;
	return found.data;
}

static bool starts_with(const struct chunks *chunks, const char *text)
{
	size_t size = strlen(text);

	return (size_t)(chunks->end - chunks->at) >= size &&
	       !memcmp(chunks->at, text, size);
}

/* What to say if none of its bytes turn out to be a chunk. */
static const char *guess_cause(const struct chunks *chunks)
{
	if (chunks->at == chunks->end)
		return "it is empty; record it again";
	if (starts_with(chunks, "PERFILE2"))
		return "it is in perf's format; read it with 'perf report'";
	if (starts_with(chunks, "\x1f\x8b"))
		return "it is compressed; pipe it through zcat into 'psample report -'";
	if (starts_with(chunks, PSAMPLE_MAGIC))
		return NULL;
#ifdef BUILD_HOST
	return "it is neither a capture nor a log with one in it; name a file that 'psample record' wrote";
#else
	return "it is not a capture; name one that 'psample record' wrote, or read a console's log with the host build";
#endif
}

void read_input(struct profile *profile, const struct input *input)
{
	const char *prefix = "", *cause = NULL, *refusal;
	uint8_t *buffer = profile_alloc(profile, CHUNK_BUFFER_SIZE, 1);
	uint32_t nr_before = profile->nr_captures;
	struct chunks chunks = { .buffer = buffer };
	uint8_t *whole = NULL;
	bool is_log = false;
	int fd = STDIN_FILENO;

	if (strcmp(input->path, "-"))
		fd = open(input->path, O_RDONLY | O_NOCTTY | O_CLOEXEC);
	if (fd < 0)
		fail(profile, input, errno);
	if (isatty(fd))
		refuse(input,
		       "it is a terminal; name a capture or a saved log");
	if (input->is_named)
		prefix = profile_format(profile, "%s: ", input->path);
	chunks.fd = fd;
	if (!chunks_present(&chunks) && !chunks.error) {
		cause = guess_cause(&chunks);
		if (ON_HOST)
			whole = read_log(profile, input, &chunks, prefix,
					 &is_log);
		else if (cause)
			refuse(input, cause);
	}
	refusal = profile_read(profile, &chunks, prefix);
	if (chunks.error)
		fail(profile, input, chunks.error);
	if (cause && !is_log && profile->nr_captures == nr_before)
		refusal = cause;
	free(whole);
	if (refusal)
		refuse(input, refusal);
	if (ON_HOST && !is_log && (input->save || input->capture > 1))
		refuse(input,
		       "--capture and --save are for a console's log, and this is a plain capture; leave them out");
	psample_free(&profile->memory, buffer);
	if (fd != STDIN_FILENO)
		close(fd);
}

void keep_apart(const char *input, const char *output)
{
	struct stat from, to;

	if (output && !stat(input, &from) && !stat(output, &to) &&
	    S_ISREG(to.st_mode) && from.st_dev == to.st_dev &&
	    from.st_ino == to.st_ino)
		die(STATUS_USAGE,
		    "%s is being read, and would be replaced; write to another file",
		    output);
}
