#include "login.h"

#include <ctype.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "agent.h"

/* Only a Unix shell, given the question, prints the answer. */
#define QUESTION " sh -c echo\\ ps\\$0 ample-shell\n"
#define ANSWER "psample-shell"

#define KILL_LINE "\025"
#define CTRL_C "\003"
#define CTRL_Q "\021"

enum {
	SETTLE_MS = 100,
	REPLY_MS = 1200,
	/* login(1) takes about three seconds to say no. */
	LOGIN_MS = 6000,
	SILENCE_MS = 5000,
	CHATTER_MS = 10000,
	/* A command may have to connect, and ask for a password. */
	CONNECT_MS = 30000,
	MOST_NAMES = 3,
	MOST_STARTS = 20
};

enum sight {
	NOTHING,
	PROMPT,
	OPEN_QUOTE,
	NAME_PROMPT,
	PASSWORD_PROMPT,
	BOOTLOADER,
	SHELL,
	OLD_AGENT,
	NEW_AGENT
};

/* What the board has said. */
struct screen {
	char raw[4096]; /* since we last typed */
	size_t size;
	char text[4097]; /* the same, cleaned, as a string */
	char last_words[64];
	size_t heard, garbled; /* bytes since the start */
};

static const char *last_line(const char *text)
{
	const char *start = text + strlen(text);

	while (start > text && start[-1] != '\n' && start[-1] != '\r')
		start--;
	return start;
}

/* The last @word that a prompt ends in, with at most a kernel message after. */
static const char *find_prompt(const char *text, const char *word)
{
	const char *found = NULL;

	for (const char *at = text; (at = strcasestr(at, word)); at++) {
		const char *after = at + strlen(word);

		after += *after == ' ';
		if (!*after || *after == '[' || *after == '<')
			found = at;
	}
	return found;
}

static bool is_bootloader(const char *text)
{
	static const char *const prompts[] = { "=> ",	  "u-boot",  "uboot",
					       "barebox", "redboot", "cfe>",
					       "grub>" };
	const char *line = last_line(text);

	/* U-Boot may take "sh" as short for "showvar". */
	if (strstr(text, "Unknown command '") || strstr(text, "## Error: "))
		return true;
	for (size_t i = 0; i < PSAMPLE_COUNT(prompts); i++)
		if (!strncasecmp(line, prompts[i], strlen(prompts[i])) &&
		    strchr(line, '>'))
			return true;
	return false;
}

static enum sight classify(const char *text)
{
	const char *name = find_prompt(text, "login:");
	const char *password = find_prompt(text, "password:");
	const char *line = last_line(text);
	size_t length = strlen(line);

	if (strstr(text, AGENT_GREETING))
		return NEW_AGENT;
	if (strstr(text, AGENT_REPLY))
		return OLD_AGENT;
	if (strstr(text, ANSWER))
		return SHELL;
	if (is_bootloader(text))
		return BOOTLOADER;
	if (!strcmp(line, "> "))
		return OPEN_QUOTE;
	if (!name)
		name = find_prompt(text, "username:");
	if (password && (!name || password > name))
		return PASSWORD_PROMPT;
	if (name)
		return NAME_PROMPT;
	if (length >= 2 && strchr("#$%>", line[length - 2]) &&
	    line[length - 1] == ' ')
		return PROMPT;
	return NOTHING;
}

static bool hear(struct line *line, struct screen *screen, int64_t ms)
{
	size_t half = sizeof(screen->raw) / 2, got;
	const char *words;

	if (screen->size == sizeof(screen->raw)) {
		memcpy(screen->raw, screen->raw + half, half);
		screen->size = half;
	}
	got = line_receive(line, screen->raw + screen->size,
			   sizeof(screen->raw) - screen->size, ms);
	for (size_t i = 0; i < got; i++) {
		uint8_t byte = (uint8_t)screen->raw[screen->size++];

		screen->garbled += !isprint(byte) && !isspace(byte);
	}
	screen->heard += got;
	memcpy(screen->text, screen->raw, screen->size);
	screen->text[console_clean(screen->text, screen->size)] = 0;
	words = last_line(screen->text);
	if (*words)
		snprintf(screen->last_words, sizeof(screen->last_words),
			 "%.60s", words);
	return got;
}

/* Waits up to @ms for a sight beyond @ignored, and then for it to settle. */
static enum sight watch(struct line *line, struct screen *screen,
			enum sight ignored, int64_t ms)
{
	int64_t deadline = milliseconds() + ms;
	enum sight sight = NOTHING;

	screen->size = 0;
	while (sight <= ignored && milliseconds() < deadline &&
	       !line->hung_up && !interruptions) {
		hear(line, screen, deadline - milliseconds());
		sight = classify(screen->text);
	}
	if (sight <= ignored)
		return NOTHING;
	deadline = milliseconds() + 4 * SETTLE_MS;
	while (sight != NEW_AGENT && milliseconds() < deadline &&
	       hear(line, screen, SETTLE_MS))
		sight = classify(screen->text);
	return sight;
}

static _Noreturn void die_without_shell(const struct line *line,
					const struct screen *screen)
{
	if (line->hung_up)
		die(STATUS_FAILURE, "'%s' %s before a shell answered; %s",
		    line->name, line->command ? "ended" : "hung up",
		    line->command ? "try that command by itself" :
				    "check the cable");
	if (!screen->heard)
		die(STATUS_FAILURE, "no answer from '%s'; %s%s", line->name,
		    line->command ?
			    "try that command by itself" :
			    "check the board's power, the cable (TX to RX) and --baud",
		    line_rival(line));
	if (screen->garbled > screen->heard / 4)
		die(STATUS_FAILURE,
		    "'%s' answers with garbage, so the baud rate is probably wrong; %s",
		    line->name,
		    line->command ?
			    "set the board's rate at its far end" :
			    "give the board's with --baud, such as 9600, 57600 or 1500000");
	die(STATUS_FAILURE,
	    "no shell answers on '%s'; let the board boot, or end the program that has its console%s%s%s%s",
	    line->name, *screen->last_words ? " (it last said '" : "",
	    screen->last_words, *screen->last_words ? "')" : "",
	    line_rival(line));
}

static void ask_password(const char *user, char *password, size_t size)
{
	int terminal = open("/dev/tty", O_RDWR | O_CLOEXEC);
	struct termios saved, quiet;
	ssize_t got;

	if (tcgetattr(terminal, &saved))
		die(STATUS_FAILURE,
		    "the board wants %s's password, and there is no terminal to ask on; set PSAMPLE_PASSWORD",
		    user);
	quiet = saved;
	quiet.c_lflag &= ~(tcflag_t)ECHO;
	tcsetattr(terminal, TCSAFLUSH, &quiet);
	dprintf(terminal, "%s's password on the board: ", user);
	got = read(terminal, password, size - 1);
	tcsetattr(terminal, TCSAFLUSH, &saved);
	dprintf(terminal, "\n");
	close(terminal);
	exit_if_interrupted();
	password[PSAMPLE_MAX(got, 0)] = 0;
	password[strcspn(password, "\n")] = 0;
}

static void answer_name_prompt(struct login *login)
{
	if (!login->user)
		die(STATUS_FAILURE,
		    "the board on '%s' shows a login prompt; add --login USER",
		    login->line->name);
	if (login->password_sent || login->names_sent++ == MOST_NAMES)
		die(STATUS_FAILURE,
		    "the board refused the login of %s; check the name and the password",
		    login->user);
	line_send(login->line, login->user);
	line_send(login->line, "\n");
}

/* A login that someone else began gets an empty password, which ends it. */
static void answer_password_prompt(struct login *login)
{
	const char *password = getenv("PSAMPLE_PASSWORD");
	char typed[256];

	if (!login->user || login->password_sent)
		answer_name_prompt(login);
	if (login->names_sent) {
		if (!password)
			ask_password(login->user, typed, sizeof(typed));
		line_send(login->line, password ? password : typed);
		login->password_sent = true;
	}
	line_send(login->line, "\n");
}

static int64_t patience(const struct line *line, const struct screen *screen)
{
	if (screen->heard)
		return screen->garbled > screen->heard / 4 ? SILENCE_MS :
							     CHATTER_MS;
	return line->command ? CONNECT_MS : SILENCE_MS;
}

/* After a first failure, it goes slowly. */
static void type_agent(struct login *login)
{
	struct line *line = login->line;

	login->logged_in = login->names_sent;
	if (login->agents_sent == MOST_STARTS) {
		complain_of_noise(line);
		exit(STATUS_FAILURE);
	}
	if (login->agents_sent++)
		line_trickle(line, agent_command);
	else
		line_send(line, agent_command);
}

void reach_agent(struct login *login)
{
	struct line *line = login->line;
	struct screen screen = { 0 };
	int64_t since = milliseconds(),
		ms = line->command ? REPLY_MS / 3 : REPLY_MS;
	enum sight sight, ignored = NOTHING;

	/* Output may be stopped, and what was left half typed must not run. */
	line_send(line, line->command ? "\n" : CTRL_Q KILL_LINE "\n");
	for (;;) {
		bool was_silent = !screen.heard;

		sight = watch(line, &screen, ignored, ms);
		if (sight == NEW_AGENT && login->agents_sent)
			return;
		exit_if_interrupted();
		if (was_silent && screen.heard)
			since = milliseconds();
		ms = REPLY_MS + line_time(line, 4 * strlen(QUESTION));
		ignored = PROMPT;
		if (sight == BOOTLOADER)
			die(STATUS_FAILURE,
			    "the board on '%s' is in its bootloader ('%s'); boot Linux first",
			    line->name, screen.last_words);
		if (sight == NAME_PROMPT || sight == PASSWORD_PROMPT) {
			if (sight == NAME_PROMPT)
				answer_name_prompt(login);
			else
				answer_password_prompt(login);
			if (login->names_sent)
				since = milliseconds();
			ms = LOGIN_MS;
			ignored = NOTHING;
		} else if (sight == SHELL) {
			type_agent(login);
			since = milliseconds();
			ms += line_time(line, 2 * strlen(agent_command));
		} else if (sight == OLD_AGENT || sight == NEW_AGENT) {
			line_send(line, AGENT_QUIT);
		} else {
			line_send(line,
				  sight == OPEN_QUOTE ? CTRL_C : QUESTION);
			ignored = sight == OPEN_QUOTE ? NOTHING : PROMPT;
		}
		if (line->hung_up ||
		    milliseconds() - since > patience(line, &screen))
			die_without_shell(line, &screen);
	}
}

void leave_shell(struct login *login)
{
	struct screen screen = { 0 };
	int64_t deadline = milliseconds() + 4 * SETTLE_MS;

	while (milliseconds() < deadline &&
	       hear(login->line, &screen, SETTLE_MS))
		;
	if (!login->logged_in)
		return;
	line_send(login->line, " exit\n");
	watch(login->line, &screen, PROMPT, REPLY_MS);
}
