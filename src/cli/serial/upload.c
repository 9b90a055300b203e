/* Copying a file to the board, with the best tools that it has. */
#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "install.h"
#include "md5.h"
#include "progress.h"

#define ANOTHER_FOLDER "choose another folder with --dir"

enum {
	LARGEST_FILE = 64 << 20,
	/* Bytes a millisecond that even a slow board decodes and writes. */
	SLOWEST_WRITE = 20
};

/* Best first. Each command writes out the bytes that the agent has stored. */
static const struct decoder {
	const char *name;
	encode_fn *encode;
	const char *command;
} decoders[] = {
	{ "base64", encode_base64, "each echo|base64 -d" },
	{ "uudecode", encode_base64,
	  "{ echo begin-base64 644 -;each echo;echo ====;}|uudecode" },
	{ "printf", encode_for_printf, "each printf" },
};

static const char *const decompressors[] = { "|gunzip", "|gzip -d", "|zcat" };

/* "ok", plain and as gzip writes it. */
static const uint8_t sample[] = { 'o', 'k' };
static const uint8_t packed_sample[] = { 0x1f, 0x8b, 8,	   0,	 0,    0,
					 0,    0,    0,	   3,	 0xcb, 0xcf,
					 6,    0,    0x47, 0xdd, 0xdc, 0x79,
					 2,    0,    0,	   0 };

static bool read_descriptor(struct file *file, int fd)
{
	struct stat status;

	if (fd < 0 || fstat(fd, &status))
		return false;
	errno = S_ISDIR(status.st_mode) ? EISDIR : EINVAL;
	if (!S_ISREG(status.st_mode))
		return false;
	errno = EFBIG;
	if (status.st_size > LARGEST_FILE)
		return false;
	file->size = (size_t)status.st_size;
	file->bytes = malloc(file->size + 1);
	return file->bytes &&
	       pread(fd, file->bytes, file->size, 0) == status.st_size;
}

void read_whole_file(struct file *file, const char *path)
{
	int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);

	*file = (struct file){ .path = path };
	if (!read_descriptor(file, fd))
		die(STATUS_FAILURE,
		    "cannot read %s: %s; name a program such as build/armv7/psample-mini",
		    path, strerror(errno));
	close(fd);
}

/* Compresses with this machine's gzip, if it has one and that helps. */
static bool pack(const struct file *file, struct file *packed)
{
	char name[] = "gzip", flags[] = "-9n";
	char *arguments[] = { name, flags, NULL };
	int fd = memfd_create("packed", MFD_CLOEXEC), status = 1;
	posix_spawn_file_actions_t actions;
	bool helps;
	pid_t pid;

	if (fd < 0)
		return false;
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, file->path,
					 O_RDONLY, 0);
	posix_spawn_file_actions_adddup2(&actions, fd, STDOUT_FILENO);
	if (!posix_spawnp(&pid, name, &actions, NULL, arguments, environ))
		waitpid(pid, &status, 0);
	posix_spawn_file_actions_destroy(&actions);
	helps = !status && read_descriptor(packed, fd) &&
		packed->size < file->size;
	close(fd);
	return helps;
}

/* An applet that exists may still lack a feature, so each is given a sample. */
static bool decodes(struct agent *agent, const struct decoder *decoder,
		    const char *filter)
{
	char piece[4 * sizeof(packed_sample) + 8], command[256];

	decoder->encode(*filter ? packed_sample : sample,
			*filter ? sizeof(packed_sample) : sizeof(sample), piece,
			sizeof(piece));
	snprintf(command, sizeof(command), "m=0;keep '%s';%s%s", piece,
		 decoder->command, filter);
	return !agent_ask(agent, command) && !strcmp(agent->result, "ok");
}

static const struct decoder *best_decoder(struct agent *agent)
{
	for (size_t i = 0; i < PSAMPLE_COUNT(decoders); i++)
		if (decodes(agent, &decoders[i], ""))
			return &decoders[i];
	die(STATUS_FAILURE,
	    "the board has no base64, uudecode or printf, so it cannot take a file; add one to its BusyBox");
}

static const char *best_decompressor(struct agent *agent,
				     const struct decoder *decoder)
{
	for (size_t i = 0; i < PSAMPLE_COUNT(decompressors); i++)
		if (decodes(agent, decoder, decompressors[i]))
			return decompressors[i];
	return "";
}

static _Noreturn void die_writing(const struct agent *agent, const char *folder,
				  size_t size)
{
	const char *reason = strrchr(agent->result, ':');

	if (strstr(agent->result, "No space") || !*agent->result)
		die(STATUS_FAILURE,
		    "%s on the board is full; free %zu KiB there, or " ANOTHER_FOLDER,
		    folder, size / 1024 + 1);
	die(STATUS_FAILURE,
	    "cannot write in %s on the board: %s; " ANOTHER_FOLDER, folder,
	    reason ? reason + 2 : agent->result);
}

/* Finds out before the upload whether its file will fit, and run. */
static void try_folder(struct agent *agent, const char *folder, size_t size)
{
	char fill[64];

	if (agent_ask(
		    agent,
		    "set -C;[ -d \"$dir\" ]||mkdir -p \"$dir\"&&rm -f \"$part\"&&echo exit >\"$part\"&&chmod 755 \"$part\""))
		die_writing(agent, folder, size);
	if (agent_ask(agent, "\"$part\""))
		die(STATUS_FAILURE,
		    "programs cannot run from %s on the board, which is probably mounted noexec; " ANOTHER_FOLDER
		    ", such as /dev/shm or /run",
		    folder);
	/* A status of 127 only means that there is no printf. */
	snprintf(fill, sizeof(fill), "printf %%%zus '' >\"$part\"", size);
	if (agent_ask(agent, fill) % 127)
		die_writing(agent, folder, size);
}

static bool has_content(struct agent *agent, const char *variable,
			const struct file *file)
{
	char command[64], digest[MD5_TEXT];

	snprintf(command, sizeof(command),
		 "[ -x \"$%s\" ]&&[ -O \"$%s\" ]&&md5sum <\"$%s\"", variable,
		 variable, variable);
	return !agent_ask(agent, command) &&
	       !strncmp(agent->result, md5(file->bytes, file->size, digest),
			MD5_TEXT - 1);
}

/* Without md5sum only the size can be checked, and without wc not even that. */
static bool arrived_whole(struct agent *agent, const struct file *file)
{
	if (agent->has_md5)
		return has_content(agent, "part", file);
	return agent_ask(agent, "wc -c <\"$part\"") ||
	       strtoul(agent->result, NULL, 10) == file->size;
}

void choose_folder(struct agent *agent, const char *folder)
{
	char *command = new_text("dir=%s", folder ? "" : "${TMPDIR:-/tmp}");

	if (folder)
		append_quoted(&command, folder);
	agent_run(agent, command);
	free(command);
	/* A relative path must not pass for an option, or be searched for. */
	agent_run(agent, "case $dir in /*);;*)dir=$PWD/$dir;;esac");
}

static void send_file(struct agent *agent, const struct file *file,
		      const char *folder)
{
	const struct decoder *decoder = best_decoder(agent);
	const char *filter = best_decompressor(agent, decoder);
	struct file packed = { 0 };
	const struct file *sent = *filter && pack(file, &packed) ? &packed :
								   file;
	int64_t began = milliseconds(), tenths;
	char command[128];

	agent->resent = 0;
	begin_progress("sending", basename(file->path), file->size);
	agent_store(agent, sent->bytes, sent->size, decoder->encode,
		    show_transfer);
	free(packed.bytes);
	snprintf(command, sizeof(command), "%s%s >\"$part\"", decoder->command,
		 sent == file ? "" : filter);
	if (agent_ask(agent, command))
		die_writing(agent, folder, file->size);
	if (!arrived_whole(agent, file))
		die(STATUS_FAILURE,
		    "the copy in %s on the board differs from %s, though each block arrived whole; " ANOTHER_FOLDER,
		    folder, file->path);
	if (agent_ask(
		    agent,
		    "[ -d \"$file\" ]&&echo \"$file is a folder\"&&exit 1;mv -f \"$part\" \"$file\""))
		die_writing(agent, folder, file->size);
	tenths = (milliseconds() - began) / 100;
	say("installed %s/%s on the board: %zu bytes in %d.%d s with %s%s, %u blocks resent",
	    folder, basename(file->path), file->size, (int)(tenths / 10),
	    (int)(tenths % 10), decoder->name, sent == file ? "" : " and gzip",
	    agent->resent);
}

void upload(struct agent *agent, const struct file *file)
{
	char *command = new_text("file=$dir/");
	char folder[sizeof(agent->result)];

	append_quoted(&command, basename(file->path));
	agent_run(agent, command);
	free(command);
	agent_ask(agent, "echo \"$dir\"");
	memcpy(folder, agent->result, sizeof(folder));
	agent->extra_patience = (int64_t)(file->size / SLOWEST_WRITE);
	if (agent->has_md5 && has_content(agent, "file", file)) {
		say("%s/%s is already on the board", folder,
		    basename(file->path));
	} else {
		agent_run(agent, "part=$dir/.psample-upload");
		try_folder(agent, folder, file->size);
		send_file(agent, file, folder);
	}
	agent->extra_patience = 0;
}
