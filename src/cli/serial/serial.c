/* psample serial: profiles a board through its console. */
#include "download.h"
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

/* Those with a command run it on the board. */
static const struct action {
	const char *name;
	const struct command *command;
	void (*check)(char **arguments);
} actions[] = {
	{ "install", NULL, NULL },
	{ "get", NULL, NULL },
	{ "record", &record_command, check_record_arguments },
	{ "top", &top_command, check_top_arguments },
	{ "stat", &stat_command, check_stat_arguments },
	{ "doctor", &doctor_command, check_doctor_arguments },
};

struct options {
	const char *device, *via, *user, *folder;
	unsigned baud;
	const struct action *action;
	const char *path;   /* to install or get */
	const char *output; /* of get */
	char **arguments;   /* of the action's command */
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
			options->baud = flag_number(parser, 1, UINT32_MAX);
		else if (id == FLAG_VIA)
			options->via = parser->value;
		else if (id == FLAG_LOGIN)
			options->user = parser->value;
		else if (id == 'o')
			options->output = parser->value;
		else
			options->folder = parser->value;
	}
	return *parser->rest ? *parser->rest++ : NULL;
}

static const struct action *find_action(const char *word)
{
	for (size_t i = 0; word && i < PSAMPLE_COUNT(actions); i++)
		if (!strcmp(word, actions[i].name))
			return &actions[i];
	return NULL;
}

static bool gets(const struct options *options)
{
	return !strcmp(options->action->name, "get");
}

static void plan_get(struct options *options)
{
	if (!options->path || !*basename(options->path))
		die(STATUS_USAGE,
		    "'get' needs the path of a file on the board");
	if (!options->output)
		options->output = basename(options->path);
	check_output(options->output);
}

static void parse(struct options *options, char **arguments)
{
	struct parser parser = { .command = &serial_command,
				 .rest = arguments };
	const char *word = next_operand(&parser, options);

	if (!find_action(word)) {
		options->device = word;
		word = next_operand(&parser, options);
	}
	options->action = find_action(word);
	if (!options->action)
		die(STATUS_USAGE,
		    "say where the board is, then 'install', 'get', 'record', 'top', 'stat' or 'doctor': psample serial /dev/ttyUSB0 record -g COMMAND");
	options->arguments = parser.rest;
	if (!options->action->command) {
		options->path = next_operand(&parser, options);
		if (next_operand(&parser, options))
			die(STATUS_USAGE, "'%s' takes one file at a time%s",
			    word,
			    gets(options) ? "; -o FILE names its copy" : "");
	}
	if (options->output && !gets(options))
		die(STATUS_USAGE, "-o belongs after 'get', 'record' or 'stat'");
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

static int install(const struct options *options)
{
	static struct file file;

	if (options->path)
		read_whole_file(&file, options->path);
	connect_to_board(options);
	if (options->path)
		upload(&agent, &file);
	else
		install_psample(&agent, false);
	return 0;
}

static int get(struct options *options)
{
	char *command = new_text("src=");

	plan_get(options);
	connect_to_board(options);
	append_quoted(&command, options->path);
	agent_run(&agent, command);
	free(command);
	return download(&agent, options->path, options->output);
}

static int run_serial(char **arguments)
{
	static struct remote_run run;
	struct options options = { 0 };
	const struct action *action;

	parse(&options, arguments);
	action = options.action;
	if (!action->command)
		return gets(&options) ? get(&options) : install(&options);
	action->check(options.arguments);
	plan_remote_run(&run, action->name, action->command, options.arguments);
	connect_to_board(&options);
	provide_psample(&agent, run.need);
	return run_remotely(&agent, &run);
}

static const struct flag flags[] = {
	{ FLAG_BAUD, "baud", "N", "DEVICE's speed (115200)" },
	{ FLAG_VIA, "via", "COMMAND",
	  "reach the board through it, as in 'ssh root@board'" },
	{ FLAG_LOGIN, "login", "USER",
	  "log in; asks, unless $PSAMPLE_PASSWORD is set" },
	{ FLAG_DIR, "dir", "FOLDER", "where psample goes on the board (/tmp)" },
	{ 'o', "output", "FILE", "where get puts it; default: its own name" },
	{ 0 },
};

const struct command serial_command = {
	.usage =
		"{DEVICE | --via COMMAND} [FLAGS] install [PATH]\n"
		"       psample serial {DEVICE | --via COMMAND} [FLAGS] get PATH\n"
		"       psample serial {DEVICE | --via COMMAND} [FLAGS] {record | top |\n"
		"                      stat | doctor} [ARGUMENTS]",
	.flags = flags,
	.run = run_serial,
};
