/*
 * Usage: stepper STEPS QEMU [QEMU'S OPTIONS] PROGRAM [ARGUMENTS]
 *
 * Single-steps a program of any architecture under qemu-user. It learns the
 * true call stack from the calls and returns that it sees, and walks the stack
 * at every instruction. It prints a line for each place where walks went wrong
 * or stopped short (kind, count, file, address, and the last such walk's pc),
 * and then the totals, in which true stacks with a gap count apart.
 */
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>

#include "lib/base/system.h"
#include "lib/arch/step.h"
#include "lib/unwind/walk.h"

enum {
	MAX_MAPPINGS = 256,
	MAX_FAULTS = 4096,
	NR_CALL_SLOTS = 1 << 20,
	MIPS_T9 = 25,
	PAGE = 4096
};

/* Where qemu is told to put address 0 of a 32-bit guest. */
#define LOW_GUEST_BASE 0x100000000

struct mapping {
	uint64_t start, end, offset;
	struct psample_elf elf;
	char path[256];
	uint8_t page[PAGE];
};

struct call {
	uint64_t back, sp;
	int interrupted;
};

struct fault {
	const char *kind, *path;
	uint64_t address, pc;
	unsigned count;
};

static struct psample_memory memory;
static struct psample_cache cache;
static struct psample_unwinder *unwinder;
static struct psample_snapshot now;
static const struct psample_arch *arch;
static struct mapping mappings[MAX_MAPPINGS];
static struct call calls[PSAMPLE_MAX_DEPTH];
static struct fault faults[MAX_FAULTS];
static unsigned nr_mappings, nr_calls, nr_faults;
static unsigned nr_whole, nr_gaps, nr_short, nr_wrong;
static uint64_t guest_base;
static pid_t qemu;
static int stub, guest_memory;

static void die(const char *what)
{
	fprintf(stderr, "stepper: %s: %s\n", what, strerror(errno));
	if (qemu > 0)
		kill(qemu, SIGKILL);
	exit(1);
}

/* One exchange in GDB's remote protocol. The answer is "" once qemu is gone. */
static const char *ask(const char *request)
{
	static char text[8192];
	unsigned sum = 0;
	ssize_t size, got;

	for (const char *c = request; *c; c++)
		sum += (uint8_t)*c;
	size = snprintf(text, sizeof(text), "$%s#%02x", request, sum & 255);
	send(stub, text, (size_t)size, MSG_NOSIGNAL);
	for (size = 0; size < 4 || text[size - 3] != '#'; size += got) {
		got = read(stub, text + size, sizeof(text) - (size_t)size);
		if (got <= 0)
			return "";
	}
	send(stub, "+", 1, MSG_NOSIGNAL);
	text[size - 3] = '\0';
	return strchr(text, '$') + 1;
}

static uint64_t word_at(const void *bytes)
{
	struct psample_cursor cur = psample_cursor_over(bytes, now.word);

	cur.big_endian = now.big_endian;
	return psample_get(&cur, now.word);
}

static uint64_t get_register(unsigned dwarf_number)
{
	return now.regs[psample_perf_number(arch, dwarf_number)];
}

/* The place in GDB's list of the register that perf events number @reg. */
static unsigned gdb_number(unsigned reg)
{
	static const uint8_t x86[] = { 0, 3, 1, 2, 6, 7, 5, 4, 8 };

	if (now.machine == PSAMPLE_X86)
		return x86[PSAMPLE_MIN(reg, 8)];
	if (now.machine == PSAMPLE_X86_64)
		return reg < 8 ? reg : reg < 16 ? 16 : PSAMPLE_MIN(reg - 8, 16);
	if (now.machine == PSAMPLE_ARM)
		return PSAMPLE_MIN(reg, 15);
	if (now.machine == PSAMPLE_AARCH64 || reg)
		return reg;
	return now.machine == PSAMPLE_MIPS ? 37 : 32;
}

static void take_snapshot(void)
{
	static uint8_t stack[1 << 17];
	static uint64_t top;
	const char *hex = ask("g");
	uint64_t sp;
	ssize_t size;

	for (unsigned reg = 0; reg < PSAMPLE_MAX_REGS; reg++) {
		const char *digits =
			hex + (size_t)gdb_number(reg) * 2 * now.word;
		uint8_t bytes[8];

		for (unsigned i = 0; i < now.word; i++, digits += 2)
			bytes[i] = (uint8_t)strtoul(
				(char[]){ digits[0], digits[1], 0 }, NULL, 16);
		now.regs[reg] = word_at(bytes);
	}
	sp = get_register(arch->sp);
	if (!top)
		top = sp + 256;
	size = pread(guest_memory, stack, PSAMPLE_MIN(top - sp, sizeof(stack)),
		     (off_t)(guest_base + sp));
	now.known = UINT64_MAX;
	now.stack = stack;
	now.stack_size = (uint32_t)PSAMPLE_MAX(size, 0);
}

/* A bare page has JIT code, or qemu's signal trampolines as a vDSO would. */
static void present_page(struct mapping *map, uint64_t pc, int is_vdso)
{
	struct psample_elf *elf = &map->elf;

	map->start = pc - pc % PAGE;
	map->end = map->start + PAGE;
	map->offset = 0;
	if (pread(guest_memory, map->page, PAGE,
		  (off_t)(guest_base + map->start)) != PAGE)
		return;
	strcpy(map->path, is_vdso ? "[vdso]" : "[anon]");
	psample_file_wrap(&elf->file, &cache, map->page, PAGE);
	elf->word = now.word;
	elf->big_endian = now.big_endian;
	elf->machine = now.machine;
	elf->nr_loads = elf->executable = 1;
	elf->loads[0].size = PAGE;
}

/*
 * The guest's files are mapped in qemu too. Only true addresses come here.
 * Code without a file is a JIT's, unless it is first seen as a way @back.
 */
static void learn_mapping(uint64_t pc, int back)
{
	struct mapping *map;
	char text[512];
	FILE *maps;

	for (map = mappings; map < mappings + nr_mappings; map++)
		if (pc >= map->start && pc < map->end)
			return;
	snprintf(text, sizeof(text), "/proc/%d/maps", qemu);
	maps = fopen(text, "r");
	if (!maps || ++nr_mappings > MAX_MAPPINGS)
		die(text);
	while (fgets(text, sizeof(text), maps)) {
		char *at;

		map->start = strtoull(text, &at, 16) - guest_base;
		map->end = strtoull(at + 1, &at, 16) - guest_base;
		map->offset = strtoull(at + 6, &at, 16);
		if (pc >= map->start && pc < map->end)
			break;
	}
	fclose(maps);
	if (sscanf(text, "%*[^/]%255[^\n]", map->path) != 1)
		present_page(map, pc, back);
	else if (psample_file_open(&map->elf.file, &cache, map->path) ||
		 psample_elf_read(&map->elf))
		die(map->path);
}

/* Any @context hides JIT code's bytes, which a walk cannot read. */
static int locate(void *context, uint64_t pc, struct psample_place *place)
{
	*place = (struct psample_place){ .path = "?", .pc = pc };
	for (struct mapping *map = mappings; map < mappings + nr_mappings;
	     map++) {
		if (pc < map->start || pc >= map->end)
			continue;
		if (!context || strcmp(map->path, "[anon]") != 0)
			place->elf = &map->elf;
		place->path = map->path;
		place->address = psample_elf_address(
			&map->elf, pc - map->start + map->offset);
		return 1;
	}
	return 0;
}

static uint64_t current_pc(void)
{
	return get_register(arch->pc) & ~(uint64_t)psample_mode_bit(arch);
}

/* Where the function that was just entered will return to. */
static uint64_t current_link(void)
{
	uint64_t link = arch->traits & PSAMPLE_CALL_PUSHES ?
				word_at(now.stack) :
				get_register(arch->roles[PSAMPLE_RETURN]);

	return link & ~(uint64_t)psample_mode_bit(arch);
}

static void push_call(uint64_t back, uint64_t sp, int interrupted)
{
	if (nr_calls == PSAMPLE_MAX_DEPTH)
		die("calls nest too deep");
	learn_mapping(back, 1);
	calls[nr_calls++] = (struct call){ back, sp, interrupted };
}

/* Brings the true stack up to date after the instruction at @pc. */
static void follow(uint64_t pc, uint64_t sp, uint64_t old_link)
{
	/* A loop calls again with the link unchanged, so remember who calls. */
	static uint64_t callers[NR_CALL_SLOTS];
	uint64_t link = current_link(), new_sp = get_register(arch->sp);
	int links = arch->traits & PSAMPLE_CALL_PUSHES ?
			    new_sp == sp - now.word :
			    link != old_link;
	int leaves = current_pc() - pc > link - pc;

	/* Some calls only find the pc; MIPS's first skips some data too. */
	if (!nr_calls && now.machine == PSAMPLE_MIPS &&
	    current_pc() - link < 32)
		leaves = current_pc() == get_register(MIPS_T9);
	if (link - pc - 1 < 8 && leaves &&
	    (links || callers[pc % NR_CALL_SLOTS] == pc)) {
		callers[pc % NR_CALL_SLOTS] = pc;
		push_call(link,
			  arch->traits & PSAMPLE_CALL_PUSHES ? sp : new_sp, 0);
		return;
	}
	/* A return; or longjmp(), or an exception, past several frames. */
	while (nr_calls && (new_sp > calls[nr_calls - 1].sp ||
			    (new_sp == calls[nr_calls - 1].sp &&
			     current_pc() == calls[nr_calls - 1].back)))
		nr_calls--;
}

static void blame(const char *kind, const struct psample_place *place)
{
	struct fault *fault = faults;

	while (fault < faults + nr_faults &&
	       (fault->kind != kind || fault->path != place->path ||
		fault->address != place->address))
		fault++;
	if (fault == faults + MAX_FAULTS)
		return;
	nr_faults += fault == faults + nr_faults;
	*fault = (struct fault){ kind, place->path, place->address,
				 current_pc(), fault->count + 1 };
}

/* Just above a gap, the place may be that of an earlier call. */
static int is_same_function(const struct psample_place *place, uint64_t back)
{
	struct psample_place truth;

	return locate(NULL, back - 1, &truth) && truth.elf == place->elf &&
	       psample_function_start(unwinder, truth.elf, truth.address) ==
		       psample_function_start(unwinder, truth.elf,
					      place->address);
}

/*
 * Whether the places from @next on are the outermost @left calls. A gap stands
 * for any number of them, and so does the end of a stack that is @cut.
 */
static int is_true(const struct psample_trace *trace, unsigned next,
		   unsigned left, int cut)
{
	const struct psample_place *place = &trace->places[next];

	if (next >= trace->depth)
		return !left || cut;
	if (!strcmp(place->path, "[gap]"))
		return is_true(trace, next + 1, left, cut) ||
		       (left && is_true(trace, next, left - 1, cut));
	return left &&
	       (calls[left - 1].back - place->pc <= 1 ||
		(!place[-1].pc &&
		 is_same_function(place, calls[left - 1].back))) &&
	       is_true(trace, next + 1, left - 1, cut);
}

static void check_walk(void)
{
	static struct psample_place places[PSAMPLE_MAX_DEPTH];
	struct psample_trace trace = { places, 0, PSAMPLE_MAX_DEPTH };
	struct psample_locator locator = { locate, NULL, mappings };
	enum psample_outcome outcome;
	unsigned right = 1;

	learn_mapping(current_pc(), 0);
	outcome = psample_unwind(unwinder, &now, &locator, &trace);
	while (right < trace.depth && right <= nr_calls &&
	       calls[nr_calls - right].back - places[right].pc <= 1)
		right++;
	if (!is_true(&trace, 1, nr_calls, outcome != PSAMPLE_STACK_WHOLE)) {
		nr_wrong++;
		blame(right < trace.depth ? "wrong" : "false-end",
		      &places[right - 1]);
	} else if (outcome != PSAMPLE_STACK_WHOLE) {
		nr_short++;
		blame(outcome == PSAMPLE_STACK_NO_RULE ? "no-rule" : "bad-rule",
		      &places[right - 1]);
	} else if (right < trace.depth) {
		nr_gaps++;
	} else {
		nr_whole++;
	}
}

/* qemu stops in MIPS's delay slots, where a kernel would report the branch. */
static int is_in_delay_slot(uint64_t last_pc)
{
	uint64_t mode = get_register(arch->pc) & psample_mode_bit(arch);
	struct psample_place place;
	struct psample_segment code;
	struct psample_step last;

	if (now.machine != PSAMPLE_MIPS || !locate(NULL, last_pc, &place) ||
	    !psample_segment_open(&code, place.elf, place.address))
		return 0;
	psample_step_at(&code, (uint32_t)(place.address | mode), &last);
	return last.delay && current_pc() == last_pc + last.size;
}

/* Runs one instruction, or enters a signal handler. Returns 0 at the end. */
static int step(void)
{
	uint64_t pc = current_pc(), sp = get_register(arch->sp);
	uint64_t link = current_link();
	const char *answer = ask("s");
	char deliver[4] = "S";

	if (answer[0] != 'T')
		return 0;
	memcpy(deliver + 1, answer + 1, 2);
	take_snapshot();
	if (is_in_delay_slot(pc) && ask("s")[0] == 'T')
		take_snapshot();
	follow(pc, sp, link);
	if (!strcmp(deliver, "S05")) /* the step's own SIGTRAP */
		return 1;
	push_call(current_pc(), get_register(arch->sp), 1);
	if (ask(deliver)[0] != 'T')
		return 0;
	take_snapshot();
	return 1;
}

static void read_machine(const char *program)
{
	struct psample_elf elf;

	if (psample_file_open(&elf.file, &cache, program) ||
	    psample_elf_read(&elf))
		die(program);
	now.machine = elf.machine;
	now.word = elf.word;
	now.big_endian = elf.big_endian;
	arch = psample_arch_of(elf.machine);
	guest_base = elf.word == 4 ? LOW_GUEST_BASE : 0;
	psample_file_close(&elf.file);
}

static void start_qemu(char **command)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	char **program = command + 1, text[32];

	while (**program == '-')
		program += 2;
	read_machine(*program);
	snprintf(address.sun_path, sizeof(address.sun_path), "stepper-%d",
		 getpid());
	/* A C library spends thousands of steps on each variable. */
	clearenv();
	setenv("QEMU_GDB", address.sun_path, 1);
	snprintf(text, sizeof(text), "%#llx", (unsigned long long)guest_base);
	if (guest_base)
		setenv("QEMU_GUEST_BASE", text, 1);
	qemu = fork();
	if (!qemu) {
		dup2(2, 1);
		execvp(command[0], command);
		die(command[0]);
	}
	stub = socket(AF_UNIX, SOCK_STREAM, 0);
	while (connect(stub, (struct sockaddr *)&address, sizeof(address))) {
		if (waitpid(qemu, NULL, WNOHANG))
			die("qemu has gone");
		usleep(1000);
	}
	unlink(address.sun_path);
	snprintf(text, sizeof(text), "/proc/%d/mem", qemu);
	guest_memory = open(text, O_RDONLY);
	if (guest_memory < 0)
		die(text);
}

int main(int argc, char **argv)
{
	unsigned long steps = argc > 3 ? strtoul(argv[1], NULL, 10) : 0;

	unwinder = psample_unwinder_new(&memory);
	if (!steps || !unwinder || psample_cache_init(&cache, &memory))
		die("see tests/board/stepper.c for its usage");
	start_qemu(argv + 2);
	take_snapshot();
	do
		check_walk();
	while (--steps && step());
	kill(qemu, SIGKILL);
	waitpid(qemu, NULL, 0);
	for (struct fault *fault = faults; fault < faults + nr_faults; fault++)
		printf("%s %u %s %#llx %#llx\n", fault->kind, fault->count,
		       fault->path, (unsigned long long)fault->address,
		       (unsigned long long)fault->pc);
	printf("whole %u gap %u short %u wrong %u\n", nr_whole, nr_gaps,
	       nr_short, nr_wrong);
	return 0;
}
