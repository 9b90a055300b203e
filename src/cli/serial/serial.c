/* psample serial: profiles a board through its console. */
#include "install.h"
#include "login.h"
#include "remote.h"

enum {
	FLAG_BAUD = FLAG_LONG,
	FLAG_VIA,
	FLAG_LOGIN,
	FLAG_DIR,
	DEFAULT_BAUD = 115200
};

struct options {
	const char *device, *via, *user, *folder;
	unsigned baud;
	bool records;
	const char *path; /* to install */
	char **record_arguments;
};

/* Static, so that every way out can put things back as they were. */
static struct line line;
static struct login login;
static struct agent agent;

static void leave(void)
{
	if (agent.line && agent_quit(&agent))
		leave_shell(&login);
	line_close(&line);
}

static const char *next_operand(struct parser *parser, struct options *options)
{
	for (int id; (id = next_flag(parser));) {
		if (id == FLAG_BAUD)
			options->baud =
				(unsigned)flag_number(parser, 1, UINT32_MAX);
		else if (id == FLAG_VIA)
			options->via = parser->value;
		else if (id == FLAG_LOGIN)
			options->user = parser->value;
		else
			options->folder = parser->value;
	}
	return *parser->rest ? *parser->rest++ : NULL;
}

static bool is_action(const char *word)
{
	return word && (!strcmp(word, "install") || !strcmp(word, "record"));
}

static void parse(struct options *options, char **arguments)
{
	struct parser parser = { .command = &serial_command,
				 .rest = arguments };
	const char *word = next_operand(&parser, options);

	if (!is_action(word)) {
		options->device = word;
		word = next_operand(&parser, options);
	}
	if (!is_action(word))
		die(STATUS_USAGE,
		    "say where the board is, then 'install' or 'record': psample serial /dev/ttyUSB0 record -g COMMAND");
	options->records = !strcmp(word, "record");
	options->record_arguments = parser.rest;
	if (!options->records) {
		options->path = next_operand(&parser, options);
		if (next_operand(&parser, options))
			die(STATUS_USAGE, "'install' takes one file at a time");
	}
	if (!options->device == !options->via)
		die(STATUS_USAGE,
		    "give either a DEVICE, such as /dev/ttyUSB0, or --via COMMAND");
	if (options->via && options->baud)
		die(STATUS_USAGE,
		    "--baud is for a DEVICE; with --via, COMMAND sets the rate");
}

static void connect_to_board(const struct options *options)
{
	atexit(leave);
	if (options->via)
		line_open_command(&line, options->via);
	else
		line_open_device(&line, options->device,
				 options->baud ? options->baud : DEFAULT_BAUD);
	login = (struct login){ .line = &line, .user = options->user };
	reach_agent(&login);
	agent_prepare(&agent, &line);
	agent_check_by_md5(&agent, true);
	choose_folder(&agent, options->folder);
}

static int run_serial(char **arguments)
{
	static struct remote_run run;
	static struct file file;
	struct options options = { 0 };

	parse(&options, arguments);
	if (options.records)
		plan_remote_run(&run, options.record_arguments);
	else if (options.path)
		read_whole_file(&file, options.path);

	connect_to_board(&options);
	if (options.path)
		upload(&agent, &file);
	else if (!options.records || !find_psample(&agent, run.outgrows_mini))
		install_psample(&agent, run.outgrows_mini);
	return options.records ? record_remotely(&agent, &run) : 0;
}

static const struct flag flags[] = {
	{ FLAG_BAUD, "baud", "N", "DEVICE's speed (115200)" },
	{ FLAG_VIA, "via", "COMMAND",
	  "reach the board through it, as in 'ssh root@board'" },
	{ FLAG_LOGIN, "login", "USER",
	  "log in; asks for the password, or takes $PSAMPLE_PASSWORD" },
	{ FLAG_DIR, "dir", "FOLDER", "where psample goes on the board (/tmp)" },
	{ 0 },
};

const struct command serial_command = {
	.usage =
		"{DEVICE | --via COMMAND} [FLAGS] install [PATH]\n"
		"       psample serial {DEVICE | --via COMMAND} [FLAGS] record [record's arguments]",
	.flags = flags,
	.run = run_serial,
};
