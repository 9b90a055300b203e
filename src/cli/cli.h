/* What the commands share: their entry points, messages and option parsing. */
#ifndef CLI_H
#define CLI_H

#include <stdbool.h>
#include <stdint.h>

#include "lib/base/base.h"

enum {
	STATUS_FAILURE = 1,
	STATUS_USAGE = 2,
	STATUS_CANNOT_RUN = 126,
	STATUS_NOT_FOUND = 127
};

struct flag {
	int id;		   /* its letter, or from FLAG_LONG up if it has none */
	const char *name;  /* the long spelling, or NULL */
	const char *value; /* what it takes, such as "FILE"; or NULL */
	const char *help;  /* NULL keeps it out of the help */
};

enum {
	FLAG_LONG = 256,
	FLAG_NOT_IN_MINI = 512
};

/* For a plain "if"; the compiler drops what board builds do not call. */
#ifdef BUILD_HOST
#define ON_HOST true
#else
#define ON_HOST false
#endif

/*
 * GCC takes a 64-bit operation for one instruction, even on 32 bits, and so
 * would copy a short function that has some into each of its callers.
 */
#define OUT_OF_LINE __attribute__((noinline))

/* As a macro, it removes what only @flag calls even with no optimization. */
#ifdef BUILD_MINI
#define OUTSIDE_MINI(flag) false
#else
#define OUTSIDE_MINI(flag) (flag)
#endif

/* For these flags, psample-mini refuses to run and "serial" avoids it. */
#define MINI_LACKS(id) ((id) >= FLAG_NOT_IN_MINI || (id) == 'G' || (id) == 'D')

struct command {
	const char *usage;	      /* what follows its name */
	const struct flag *flags;     /* ends with an ID of 0 */
	const struct flag *shared[2]; /* more of them, or NULL */
	int (*run)(char **arguments); /* those after its name; ends with NULL */
};

extern const struct command record_command, top_command, stat_command,
	report_command, annotate_command, diff_command, serial_command,
	doctor_command, list_command;

/* Each exits with a message if its command would refuse them on any machine. */
void check_record_arguments(char **arguments);
void check_top_arguments(char **arguments);
void check_stat_arguments(char **arguments);
void check_doctor_arguments(char **arguments);

/* Walks a command's arguments; set the first two members. */
struct parser {
	const struct command *command;
	char **rest;	     /* what has not been taken yet */
	const char *value;   /* of the flag just returned */
	const char *letters; /* left in a group such as -ag */
	char flag[32];	     /* the flag just returned, as it was spelled */
	bool ended;	     /* "--" was seen */
};

/*
 * The next flag's ID, in any of perf's spellings (-F 99, -F99, --freq=99, -ag).
 * Returns 0 at an operand, which is then *rest, or at the end; to go on past an
 * operand, advance .rest. It answers -h and --help, and exits on wrong usage.
 */
int next_flag(struct parser *parser);

/* Exits, saying that the flag's value should have been @wanted. */
_Noreturn void bad_value(const struct parser *parser, const char *wanted);

/* Exits, saying that of @flags, such as "-F and -c", only one may be given. */
_Noreturn void refuse_together(const char *flags);

/* The flag's value, or an exit with a message that says what it takes. */
uint32_t flag_number(const struct parser *parser, uint32_t min, uint32_t max);
uint64_t flag_period(const struct parser *parser);
size_t flag_size(const struct parser *parser);		 /* 512K, 4M, 1G */
uint32_t flag_milliseconds(const struct parser *parser); /* 2, 0.5, 10s, 50ms */
uint32_t flag_microseconds(const struct parser *parser); /* 30, 0.5, 30ms */

/* Reads a decimal such as 2.5 as thousandths, and moves *text past it. */
bool parse_thousandths(const char **text, uint64_t *value);

void print_help(const struct command *command);

/* "psample: ", the text with control characters escaped, and a newline. */
void say(const char *format, ...) PSAMPLE_PRINTF(1);

/* Says it, and exits with @status. */
_Noreturn void die(int status, const char *format, ...) PSAMPLE_PRINTF(2);

/* Exits, saying that @error kept our output from being written. */
_Noreturn void die_of_standard_output(int error);

/* Up to 1 KiB, unbuffered. It exits if standard output fails. */
void write_text(int fd, const char *format, ...) PSAMPLE_PRINTF(2);

/* A file under a draft name: a run that never starts replaces nothing. */
struct new_file {
	int fd;
	const char *path;
	char draft[4096]; /* "" for a device or a pipe */
};

/* Creates the draft of .path; .fd is negative if it cannot. */
void open_draft(struct new_file *file);

/* Exits with a message if @path cannot be written. */
void prepare_output(struct new_file *file, const char *path);
void abandon_output(struct new_file *file);

/* Gives it its name. With @keep_old, what had that name becomes NAME.old. */
void commit_output(struct new_file *file, bool keep_old);

/* Prepares and commits at once, and returns the descriptor. */
int create_output(const char *path, bool keep_old);

/* What follows the last slash. */
const char *base_name(const char *path);

/* The size of the terminal at @fd; 80x24 if it has none or is not one. */
void terminal_size(int fd, unsigned *columns, unsigned *rows);

#endif
