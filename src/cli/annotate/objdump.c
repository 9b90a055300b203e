#include "objdump.h"

#include <ctype.h>
#include <elf.h>
#include <glob.h>

#include "cli/names/tool.h"

#define MIPS_HAS_MICROMIPS 0x02000000

enum {
	MAX_INSTRUCTION_TEXT = 200
};

static const struct machine {
	uint16_t number;
	const char *prefix;		 /* of its toolchains' names */
	const char *bfd_32, *bfd_64;	 /* for -m, by the size of a word */
	const char *llvm_flag, *package; /* Debian's */
} machines[] = {
	{ EM_386, "i?86", "i386", "i386", NULL, "binutils" },
	{ EM_X86_64, "x86_64", "i386:x64-32", "i386:x86-64", NULL, "binutils" },
	{ EM_ARM, "arm", "arm", "arm", "--triple=armv8a",
	  "binutils-arm-linux-gnueabihf" },
	{ EM_AARCH64, "aarch64", "aarch64", "aarch64", NULL,
	  "binutils-aarch64-linux-gnu" },
	{ EM_MIPS, "mips", "mips:isa32r2", "mips:isa64r2", NULL,
	  "binutils-mips-linux-gnu" },
	{ EM_RISCV, "riscv", "riscv:rv32", "riscv:rv64",
	  "--mattr=+m,+a,+f,+d,+c", "binutils-riscv64-linux-gnu" },
};

struct job {
	struct profile *profile;
	struct source *source;
	const struct machine *machine;
	struct code *code;
	const char *program, *failure; /* of the last that ran */
	bool hung;
};

/* In a kernel module, only the sections have addresses. */
static struct psample_cursor bytes_of(const struct job *job)
{
	struct psample_elf *elf = &job->source->elf;
	uint64_t start = job->code->start;
	struct psample_cursor cur = psample_elf_at(elf, start);
	struct psample_section section;

	for (uint32_t i = 1;
	     elf->type == ET_REL && !psample_elf_section(elf, i, &section);
	     i++) {
		uint64_t within = start - section.span.address;

		if (section.flags & SHF_EXECINSTR && within < section.span.size)
			cur = psample_elf_cursor(elf,
						 section.span.offset + within,
						 section.span.size - within);
	}
	cur.end = PSAMPLE_MIN(cur.end, cur.at + (job->code->end - start));
	if (elf->machine == EM_ARM && elf->flags & EF_ARM_BE8)
		cur.big_endian = false;
	return cur;
}

/* Most ARM instructions start with the condition "always"; few Thumb do. */
static bool is_thumb(const struct job *job)
{
	struct psample_cursor cur = bytes_of(job);
	unsigned words = 0, always = 0;

	if (job->machine->number != EM_ARM)
		return false;
	for (; psample_more(&cur); words++)
		always += psample_get(&cur, 4) >> 28 == 0xe;
	return job->code->is_compact || always * 3 < words;
}

static const char *bfd_name(const struct job *job)
{
	const struct psample_elf *elf = &job->source->elf;

	if (elf->machine == EM_MIPS && job->code->is_compact)
		return elf->flags & MIPS_HAS_MICROMIPS ? "mips:micromips" :
							 "mips:16";
	return elf->word == 4 ? job->machine->bfd_32 : job->machine->bfd_64;
}

/*
 * Symbols tell objdump the instruction set, and code from data. Without them it
 * guesses by a neighbour's, or finds no code at all, so it gets the bare bytes.
 */
static void give_bytes(const struct job *job, struct tool *tool,
		       const char **argument)
{
	struct psample_cursor cur = bytes_of(job);

	tool_feed(tool, &cur);
	*argument++ = "-D";
	*argument++ = "--target=binary";
	*argument++ = cur.big_endian ? "-EB" : "-EL";
	*argument++ = profile_format(job->profile, "-m%s", bfd_name(job));
	*argument++ = profile_format(job->profile, "--adjust-vma=0x%llx",
				     ULL(job->code->start));
	if (is_thumb(job))
		*argument++ = "-Mforce-thumb";
	*argument = "/proc/self/fd/0";
}

static void give_file(const struct job *job, bool is_llvm,
		      const char **argument)
{
	*argument++ = "-d";
	*argument++ = profile_format(job->profile, "--start-address=0x%llx",
				     ULL(job->code->start));
	*argument++ = profile_format(job->profile, "--stop-address=0x%llx",
				     ULL(job->code->end));
	if (job->source->elf.type == ET_REL)
		*argument++ = "--section=.text";
	if (is_llvm && job->machine->llvm_flag)
		*argument++ = is_thumb(job) ? "--triple=thumbv8a" :
					      job->machine->llvm_flag;
	*argument = job->source->elf.file.path;
}

/* With single spaces, and the operands in a column. */
static const char *tidy(struct profile *profile, char *text)
{
	char *end = text;
	int mnemonic;

	for (const char *at = text; *at; at++)
		if (!isspace((unsigned char)*at))
			*end++ = *at;
		else if (end > text && end[-1] != ' ')
			*end++ = ' ';
	end -= end > text && end[-1] == ' ';
	*end = '\0';
	mnemonic = (int)strcspn(text, " ");
	if (text[mnemonic])
		return profile_format(profile, "%.*s%*s%.*s", mnemonic, text,
				      PSAMPLE_MAX(7 - mnemonic, 0), "",
				      MAX_INSTRUCTION_TEXT, text + mnemonic);
	return profile_string(profile, text, MAX_INSTRUCTION_TEXT);
}

/* Such as "  1149:\tcall   1030 <puts@plt>"; any other line gives no text. */
static struct instruction parse(struct profile *profile, char *line)
{
	struct instruction instruction = { 0 };
	char *text, *label, *word;

	instruction.address = strtoull(line, &text, 16);
	if (text == line || text[0] != ':' || !isspace((unsigned char)text[1]))
		return instruction;
	label = strstr(text, " <");
	if (label && label[strlen(label) - 1] == '>' &&
	    isxdigit((unsigned char)label[-1]))
		*label = '\0';
	else
		label = NULL;
	word = text + strlen(text);
	while (isalnum((unsigned char)word[-1]))
		word--;
	if (label || (strchr(" \t,", word[-1]) && !strncmp(word, "0x", 2)))
		instruction.target = strtoull(word, NULL, 16);
	instruction.text = tidy(profile, text + 1);
	return instruction;
}

static void read_instructions(struct job *job, struct tool *tool)
{
	struct code *code = job->code;
	uint64_t next = code->start;
	char *line;

	while ((line = tool_line(tool))) {
		struct instruction found = parse(job->profile, line);

		if (!found.text || found.address < next ||
		    found.address >= code->end)
			continue;
		*(struct instruction *)profile_append(job->profile,
						      &code->instructions,
						      sizeof(found)) = found;
		next = found.address + 1;
		tool_progress(tool);
	}
	if (!code->instructions.count)
		tool_fail(tool, "it gave no instructions");
}

/* Returns whether the search for a program is over. */
static bool try_program(struct job *job, const char *program)
{
	const char *command[12] = { program, "-z", "--no-show-raw-insn" };
	struct psample_elf *elf = &job->source->elf;
	struct tool tool = { .job = "disassembling",
			     .patience = patience_for(&elf->file) };
	bool is_llvm = strstr(base_name(program), "llvm");

	if (is_llvm && !strcmp(bfd_name(job), "mips:16"))
		tool_fail(&tool, "it does not know MIPS16");
	if (is_llvm ||
	    (elf->type != ET_REL && source_has_section(job->source, ".symtab")))
		give_file(job, is_llvm, command + 3);
	else
		give_bytes(job, &tool, command + 3);
	tool_start(&tool, command);
	read_instructions(job, &tool);
	if (!tool_finish(&tool))
		return true;
	job->code->instructions.count = 0;
	job->hung = tool.hung;
	if (!job->failure || tool.pid) {
		job->program = profile_format(job->profile, "%s", program);
		job->failure = tool.failure;
	}
	return tool.hung;
}

/* Any toolchain's on the PATH, such as arm-buildroot-linux-gnueabi-objdump. */
static bool try_toolchains(struct job *job)
{
	const char *folders = getenv("PATH");
	bool over = false;

	while (!over && folders && *folders) {
		int length = (int)strcspn(folders, ":");
		glob_t found;

		if (!glob(profile_format(job->profile, "%.*s/%s*-objdump",
					 length, folders, job->machine->prefix),
			  0, NULL, &found))
			for (size_t i = 0; !over && i < found.gl_pathc; i++)
				over = try_program(job, found.gl_pathv[i]);
		globfree(&found);
		folders += length + !!folders[length];
	}
	return over;
}

void disassemble(struct objdump *objdump, struct source *source,
		 struct code *code)
{
	struct job job = { .profile = source->profile,
			   .source = source,
			   .code = code };

	for (unsigned i = 0; i < PSAMPLE_COUNT(machines); i++)
		if (machines[i].number == source->elf.machine)
			job.machine = &machines[i];
	if (objdump->given_up)
		return;
	if (!job.machine) {
		profile_warn(job.profile,
			     "no instructions: %s is for an unknown machine",
			     source->path);
		return;
	}
	if (objdump->program)
		try_program(&job, objdump->program);
	else if (!try_toolchains(&job) && !try_program(&job, "objdump"))
		try_program(&job, "llvm-objdump");
	objdump->given_up = job.hung;
	if (!code->instructions.count)
		profile_warn(
			job.profile,
			"no instructions: %s: %s; install %s, or give --objdump PATH with the board's toolchain's",
			job.program, job.failure, job.machine->package);
}
