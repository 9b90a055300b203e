#include "agent.h"

#include <ctype.h>

#include "md5.h"

/*
 * Noise can turn any byte into Ctrl-C or Ctrl-D, so it ignores signals and one
 * end of file. With $t set, it ends when two reads in a row time out.
 */
#define SCRIPT                                                                 \
	"trap \"\" INT QUIT TSTP;i=0 n=0 r= t= h=\\#ps\\=;"                    \
	"k(){ c=$1;};g(){ IFS=# read $t -r x x i a b;};"                       \
	"while echo \"$h$i#$n#$r=$i#$n#$r=\";"                                 \
	"g||g&&[ \"$i\" != quit ];do "                                         \
	"[ \"$a\" ]&&k \"$n $i $a\"&&[ \"$b\" = \"$c\" ]&&"                    \
	"n=$i r=&&eval \"$a\";done"

/* It is typed twice, to be checked, and still fits a 512-byte line editor. */
const char agent_command[] =
	" sh -c '[ \"$1\" = \"$2\" ]&&eval \"$1\"' sh '" SCRIPT "' '" SCRIPT
	"'\n";
_Static_assert(sizeof(agent_command) <= 510, "too long for the line editor");

#define FAREWELL "bye="
#define MESSAGE "psample: "

static const char *const preparations[] = {
	/* $pid and $part are a running recorder and a half-written file. */
	"exec 2>&1;set -f;pid= part=;echo|read -t4 x&&t=-t4",
	("trap 'kill $pid;rm -f \"$part\";echo ${h}" FAREWELL FAREWELL
	 "' EXIT"),
	"keep(){ m=$((m+1));eval piece$m=\\$1;}",
	"each(){ j=0;while [ $j != $m ];do j=$((j+1));eval $1 \\\"\\$piece$j\\\"||return;done;}",
	/* One line, with no backslash for echo to act on. */
	"tell(){ r=$(IFS=$IFS\\\\;echo $1 $r);}",
};

enum {
	/* No wrong digit turns one ticket into another. */
	TICKET_STEP = 11,
	/* Two requests are under way, so the line is busy while one runs. */
	WINDOW = 2,
	/* A terminal holds 4,096 bytes: those two, and one that is doomed. */
	LONGEST_REQUEST = 1300,
	ENVELOPE = 80,
	SHORTEST_BLOCK = 32,
	FIRST_BLOCK = 384,
	LONGEST_COMMAND = 250,
	/* Noise seldom ruins so many in a row. */
	OVERRUN_FAILURES = 8,
	MOST_FAILURES = 40,

	FIRST_POKE_MS = 400,
	LAST_POKE_MS = 2000,
	SLOW_BLOCK_MS = 1500,
	/* Longer than the agent's own patience, so it has ended by then. */
	SILENCE_MS = 10000,
	CHATTER_MS = 20000
};

struct request {
	unsigned ticket;
	size_t end; /* of its part of the data */
	int64_t sent_at;
};

/* Data on its way. Without @encode it is one command, of size 1. */
struct transfer {
	const uint8_t *data;
	size_t size, arrived;
	encode_fn *encode;
	void (*progress)(size_t done, size_t size);
	struct request pending[WINDOW];
	unsigned count, failures;
	int64_t poke_at, poke_interval;
};

void complain_of_noise(const struct line *line)
{
	say("'%s' garbles too much of what it carries; check the cable and the baud rate%s",
	    line->name, line_rival(line));
}

static void take_reply(struct agent *agent, char *text, size_t size)
{
	size_t half;
	unsigned long answered;

	while (size && isspace((uint8_t)text[size - 1]))
		size--;
	half = size / 2;
	if (!half || size % 2 || text[half - 1] != '=' ||
	    memcmp(text, text + half, half) != 0)
		return;
	text[half] = 0;
	if (!strcmp(text, FAREWELL))
		agent->running = false;
	text[half - 1] = 0;
	agent->alive_at = milliseconds();
	/* A ticket that noise has changed leaves the rest in doubt. */
	answered = strtoul(text, &text, 10);
	if (answered <= agent->answered || answered > agent->issued ||
	    answered % TICKET_STEP || *text++ != '#')
		return;
	agent->answered = (unsigned)answered;
	agent->done = (unsigned)strtoul(text, &text, 10);
	snprintf(agent->result, sizeof(agent->result), "%s", text + !!*text);
}

static size_t take_capture_lines(struct agent *agent, char *text, size_t size)
{
	uint64_t before;

	if (!agent->log)
		return size;
	before = agent->log->lines_seen;
	size = console_scan(&agent->log->scanner, text, size);
	if (agent->log->lines_seen != before)
		agent->alive_at = milliseconds();
	return size;
}

/* Shows a line, unless it held nothing but a piece of the capture. */
static void pass_on(struct agent *agent, char *text, size_t size)
{
	size_t whole = console_clean(text, size);

	size = take_capture_lines(agent, text, whole);
	whole -= size;
	while (size && (text[size - 1] == '\n' || text[size - 1] == '\r'))
		size--;
	if (agent->show && (size || !whole))
		agent->show(agent->context, text, size);
}

/* Finds a message of psample's that has landed in a request's echo. */
static char *message_in_echo(const struct agent *agent, char *text, size_t size)
{
	char *message = memmem(text, size, MESSAGE, strlen(MESSAGE));
	size_t before = message ? (size_t)(message - text) : 0;

	if (!agent->show || !before)
		return NULL;
	if (memmem(text, before, AGENT_REQUEST, strlen(AGENT_REQUEST)) ||
	    memmem(agent->asked, strlen(agent->asked), text, before))
		return message;
	return NULL;
}

/* A reply, or a request's echo, may land in the middle of another line. */
static void take_line(struct agent *agent)
{
	char *text = agent->text;
	size_t size = agent->text_size, mark = strlen(AGENT_REPLY);
	char *reply = memmem(text, size, AGENT_REPLY, mark);
	char *echo = memmem(text, size, AGENT_REQUEST, mark);
	char *ours = echo && (!reply || echo < reply) ? echo : reply;
	char *message = message_in_echo(agent, text, size);

	if (message && !reply) {
		/* The echo goes on in the next line. */
		agent->text_size = (size_t)(message - text);
		pass_on(agent, message, size - agent->text_size);
		return;
	}
	agent->text_size = 0;
	if (!ours) {
		pass_on(agent, text, size);
		return;
	}
	if (reply)
		take_reply(agent, reply + mark,
			   (size_t)(text + size - reply) - mark);
	take_capture_lines(agent, ours, (size_t)(text + size - ours));
	agent->text_size = (size_t)(ours - text);
}

void agent_listen(struct agent *agent, int64_t ms)
{
	char bytes[4096];
	size_t got = line_receive(agent->line, bytes, sizeof(bytes), ms);

	if (got)
		agent->heard_at = milliseconds();
	for (size_t i = 0; i < got; i++) {
		agent->text[agent->text_size++] = bytes[i];
		if (bytes[i] == '\n' || agent->text_size == sizeof(agent->text))
			take_line(agent);
	}
}

void agent_flush(struct agent *agent)
{
	/* The echo of a last request may be under way. */
	char *echo = memmem(agent->text, agent->text_size, AGENT_REQUEST, 2);
	size_t size = echo ? (size_t)(echo - agent->text) : agent->text_size;

	if (size)
		pass_on(agent, agent->text, size);
	agent->text_size = 0;
}

/* Returns its length. @after is the ticket that must have run before it. */
static size_t send_request(struct agent *agent, unsigned after,
			   const char *command)
{
	unsigned ticket = agent->issued += TICKET_STEP;
	char *check = new_text("%u %u %s", after, ticket, command);
	char digest[MD5_TEXT];
	char *request = new_text(AGENT_REQUEST "%u#%s#%s\n", ticket, command,
				 agent->checks_by_md5 ?
					 md5(check, strlen(check), digest) :
					 check);
	size_t length = strlen(request);

	snprintf(agent->asked, sizeof(agent->asked), "%s", request);
	(agent->overruns ? line_trickle : line_send)(agent->line, request);
	free(request);
	free(check);
	return length;
}

static void send_next(struct agent *agent, struct transfer *transfer)
{
	struct request *request = &transfer->pending[transfer->count];
	size_t start = transfer->count ? request[-1].end : transfer->arrived;
	unsigned after = transfer->count ? request[-1].ticket : agent->done;
	char piece[LONGEST_REQUEST], keep[LONGEST_REQUEST + 8];
	const char *command = (const char *)transfer->data;
	size_t length;

	request->end = transfer->size;
	if (transfer->encode) {
		size_t room = agent->block / (agent->checks_by_md5 ? 1 : 2);

		request->end = start + transfer->encode(transfer->data + start,
							transfer->size - start,
							piece, room);
		snprintf(keep, sizeof(keep), "keep '%s'", piece);
		command = keep;
	}
	length = send_request(agent, after, command);
	request->ticket = agent->issued;
	request->sent_at = milliseconds();
	transfer->count++;
	transfer->poke_interval = FIRST_POKE_MS;
	transfer->poke_at = request->sent_at + FIRST_POKE_MS +
			    line_time(agent->line, WINDOW * length);
}

/*
 * Asks for a reply when a request or its reply may have been lost. The Ctrl-Q
 * restarts a terminal that noise has stopped.
 */
static void poke(struct agent *agent, struct transfer *transfer)
{
	char text[32];

	agent->issued += TICKET_STEP;
	snprintf(text, sizeof(text), AGENT_REQUEST "%u##\021\n", agent->issued);
	line_send(agent->line, text);
	transfer->poke_interval =
		PSAMPLE_MIN(2 * transfer->poke_interval, LAST_POKE_MS);
	transfer->poke_at = milliseconds() + transfer->poke_interval;
}

/* Blocks grow while they arrive, and shrink when one does not. */
static void settle(struct agent *agent, struct transfer *transfer)
{
	struct request *oldest = transfer->pending;

	while (transfer->count && oldest->ticket <= agent->done) {
		if (transfer->encode &&
		    milliseconds() - oldest->sent_at < SLOW_BLOCK_MS)
			agent->block =
				PSAMPLE_MIN(agent->block + agent->block / 8,
					    LONGEST_REQUEST - ENVELOPE);
		transfer->arrived = oldest->end;
		transfer->failures = 0;
		memmove(oldest, oldest + 1,
			--transfer->count * sizeof(*oldest));
		if (transfer->progress)
			transfer->progress(transfer->arrived, transfer->size);
	}
	if (transfer->count && oldest->ticket <= agent->answered) {
		agent->block =
			PSAMPLE_MAX(agent->block * 2 / 3, SHORTEST_BLOCK);
		agent->resent++;
		agent->overruns |= ++transfer->failures == OVERRUN_FAILURES;
		transfer->count = 0;
	}
}

static bool is_lost(struct agent *agent, int64_t began, int64_t extra_patience)
{
	int64_t now = milliseconds() - extra_patience;
	const char *name = agent->line->name;

	if (agent->line->hung_up)
		say("lost the board: '%s' %s", name,
		    agent->line->command ? "ended" :
					   "hung up; check the cable");
	else if (!agent->running)
		say("lost the board: its shell heard nothing from '%s' for too long; check the cable",
		    name);
	else if (now - PSAMPLE_MAX(agent->heard_at, began) > SILENCE_MS)
		say("lost the board: '%s' has gone silent; check the cable, and whether the board crashed",
		    name);
	else if (now - PSAMPLE_MAX(agent->alive_at, began) > CHATTER_MS)
		say("lost the board: its shell no longer answers on '%s'; did it restart?%s",
		    name, line_rival(agent->line));
	else
		return false;
	agent->running = false;
	return true;
}

static bool deliver(struct agent *agent, struct transfer *transfer)
{
	int64_t began = milliseconds();
	int64_t extra_patience = transfer->encode ? 0 : agent->extra_patience;

	while (transfer->arrived < transfer->size) {
		unsigned count = transfer->count;

		/* A recording outlasts one interruption, to end in order. */
		if (!agent->log)
			exit_if_interrupted();
		if (transfer->failures == MOST_FAILURES)
			complain_of_noise(agent->line);
		if (transfer->failures == MOST_FAILURES || interruptions > 1 ||
		    is_lost(agent, began, extra_patience))
			return false;
		if (!count ||
		    (count < WINDOW &&
		     transfer->pending[count - 1].end < transfer->size)) {
			send_next(agent, transfer);
			continue;
		}
		agent_listen(agent, transfer->poke_at - milliseconds());
		settle(agent, transfer);
		if (transfer->count && milliseconds() >= transfer->poke_at)
			poke(agent, transfer);
	}
	return true;
}

bool agent_try(struct agent *agent, const char *command)
{
	struct transfer transfer = { .data = (const uint8_t *)command,
				     .size = 1 };

	return deliver(agent, &transfer);
}

static void run_plain(struct agent *agent, const char *command)
{
	if (!agent_try(agent, command))
		exit(STATUS_FAILURE);
}

void agent_store(struct agent *agent, const uint8_t *data, size_t size,
		 encode_fn *encode, void (*progress)(size_t done, size_t size))
{
	struct transfer transfer = { .data = data,
				     .size = size,
				     .encode = encode,
				     .progress = progress };

	run_plain(agent, "m=0");
	if (!deliver(agent, &transfer))
		exit(STATUS_FAILURE);
}

void agent_run(struct agent *agent, const char *command)
{
	size_t size = strlen(command), plain = 0;

	while (isprint((uint8_t)command[plain]) && command[plain] != '#')
		plain++;
	if (plain == size && size <= LONGEST_COMMAND) {
		run_plain(agent, command);
		return;
	}
	agent_store(agent, (const uint8_t *)command, size, encode_for_printf,
		    NULL);
	run_plain(agent, "z=$(each printf)&&eval \"$z\"||r=${z:-none}");
	if (!strcmp(agent->result, "none"))
		die(STATUS_FAILURE,
		    "the board has no printf, which long or unusual arguments need; put them in a script and install that");
}

int agent_ask(struct agent *agent, const char *command)
{
	char *wrapped =
		new_text("r=$({ %s;} 2>&1 </dev/null);tell $?", command);
	char *words;
	int status;

	agent_run(agent, wrapped);
	free(wrapped);
	status = (int)strtol(agent->result, &words, 10);
	words += !!*words;
	memmove(agent->result, words, strlen(words) + 1);
	return status;
}

void agent_check_by_md5(struct agent *agent, bool wanted)
{
	wanted &= agent->has_md5;
	if (wanted != agent->checks_by_md5)
		run_plain(agent, wanted ? "k(){ md5 \"$1\";}" : "k(){ c=$1;}");
	agent->checks_by_md5 = wanted;
}

void agent_prepare(struct agent *agent, struct line *line)
{
	char digest[MD5_TEXT];

	*agent = (struct agent){ .line = line,
				 .running = true,
				 .block = FIRST_BLOCK };
	for (size_t i = 0; i < PSAMPLE_COUNT(preparations); i++)
		run_plain(agent, preparations[i]);
	run_plain(
		agent,
		"md5(){ c=$(printf %s \"$1\"|md5sum);c=${c%% *};};md5 '\\n';r=$c");
	agent->has_md5 = !strcmp(agent->result, md5("\\n", 2, digest));
}

bool agent_quit(struct agent *agent)
{
	if (!agent->running) {
		/* It may hear us still, and be unable to time out. */
		line_send(agent->line, "\n" AGENT_QUIT);
		return false;
	}
	for (int tries = 0; tries < 4 && agent->running; tries++) {
		int64_t deadline =
			milliseconds() + FIRST_POKE_MS +
			line_time(agent->line, (size_t)WINDOW * agent->block);

		/* The newline ends a line that noise left open. */
		line_send(agent->line, tries ? "\n" AGENT_QUIT : AGENT_QUIT);
		while (agent->running && !agent->line->hung_up &&
		       milliseconds() < deadline)
			agent_listen(agent, deadline - milliseconds());
	}
	return !agent->running;
}
