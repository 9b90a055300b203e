/*
 * The kernel's names. /proc/kallsyms lists the kernel's own symbols in order,
 * then each module's in no order, and gives no sizes.
 */
#include "../base/format.h"
#include "../base/system.h"
#include "lists.h"
#include "lookup.h"

enum {
	/* Nothing marks the end of a module's last function. */
	PSAMPLE_LONGEST_MODULE_FUNCTION = 32768
};

struct psample_kallsym {
	uint64_t start;
	char *name;
	int is_code; /* or else it only ends the function before it */
	int in_module;
};

/* The symbols above one address, and up to the next. */
struct psample_kallsyms_gap {
	struct psample_kallsym last;
	uint64_t first;
	size_t room; /* for the last one's name */
};

struct psample_kallsyms {
	const struct psample_lookup *lookup;
	struct psample_kallsyms_gap *gaps; /* one more than the addresses */
	uint32_t latest, reported, below, above; /* indexes of gaps */
	int error;
	int in_text; /* every address may yet lie in the kernel's own text */
	int ended_early, listed;
	struct psample_lines lines;
} __attribute__((aligned(8))); /* the gaps follow it */

/* Reads "ADDRESS TYPE NAME", and perhaps a tab and "[MODULE]". */
static int psample_kallsym_parse(char *line, struct psample_kallsym *symbol)
{
	const char *at = line;
	char *tab;

	symbol->start = psample_parse(&at, 16);
	if (at[0] != ' ' || !at[1] || at[2] != ' ')
		return 0;
	symbol->name = line + (at - line) + 3;
	symbol->is_code = (at[1] | 32) == 't' || (at[1] | 32) == 'w';
	tab = strchr(symbol->name, '\t');
	symbol->in_module = tab != NULL;
	if (tab)
		*tab = '\0';
	return 1;
}

/* Linkers' marks, such as __sched_text_start, share functions' addresses. */
static uint32_t psample_kallsym_rank(const char *name)
{
	const char *text = name[0] == '_' ? strstr(name, "text") : NULL;
	int mark = text && (text - name <= 2 || text[-1] == '_') &&
		   (!text[4] || !strcmp(text + 4, "_start") ||
		    !strcmp(text + 4, "_end"));

	return psample_name_rank(name, mark ? PSAMPLE_LOCAL : PSAMPLE_GLOBAL);
}

/* Of two symbols, whether the first is higher, or a better name. */
static int psample_kallsym_outdoes(const struct psample_kallsym *symbol,
				   const struct psample_kallsym *last)
{
	if (symbol->start != last->start)
		return symbol->start > last->start;
	return symbol->is_code &&
	       (!last->is_code || psample_kallsym_rank(symbol->name) >
					  psample_kallsym_rank(last->name));
}

static void psample_kallsyms_offer(struct psample_kallsyms *search,
				   const struct psample_kallsym *symbol)
{
	const struct psample_lookup *lookup = search->lookup;
	struct psample_kallsyms_gap *gap = &search->gaps[search->latest];
	size_t size = strlen(symbol->name) + 1;
	char *name;

	/* Most symbols lie in the same gap as the one before. */
	if (symbol->start < gap->last.start ||
	    (search->latest < lookup->count &&
	     symbol->start > lookup->addresses[search->latest])) {
		search->latest = psample_lookup_index(lookup, symbol->start);
		gap = &search->gaps[search->latest];
	}
	if (!gap->first || symbol->start < gap->first)
		gap->first = symbol->start;
	if (!psample_kallsym_outdoes(symbol, &gap->last))
		return;
	name = gap->last.name;
	if (size > gap->room) {
		psample_free(lookup->memory, name);
		name = (char *)psample_alloc(lookup->memory, size);
		gap->room = size;
	}
	gap->last = *symbol;
	gap->last.name = name;
	if (name)
		memcpy(name, symbol->name, size);
	else
		search->error = -ENOMEM;
}

static inline int psample_kallsym_is(const struct psample_kallsym *symbol,
				     const char *name)
{
	return *symbol->name == *name && !strcmp(symbol->name, name);
}

/* Returns whether there is more to read. */
static int psample_kallsyms_line(struct psample_kallsyms *search)
{
	const struct psample_lookup *lookup = search->lookup;
	char *line = psample_next_line(&search->lines);
	struct psample_kallsym symbol;

	if (!line || !psample_kallsym_parse(line, &symbol))
		return line != NULL;
	if (psample_kallsym_is(&symbol, "_stext")) {
		search->error = symbol.start ? 0 : -EPERM;
		search->in_text = lookup->addresses[0] >= symbol.start;
	}
	search->ended_early = search->in_text &&
			      symbol.start >
				      lookup->addresses[lookup->count - 1];
	if (psample_kallsym_is(&symbol, "_etext") ||
	    psample_kallsym_is(&symbol, "_einittext"))
		search->in_text = symbol.is_code = 0;
	/* Ranking is slow, and only these can be no names. */
	if (symbol.is_code && *symbol.name <= '.' &&
	    !psample_kallsym_rank(symbol.name))
		return !search->ended_early;
	/* ARM returns here without a call, and callers are one less. */
	if (psample_kallsym_is(&symbol, "ret_fast_syscall"))
		symbol.start--;
	psample_kallsyms_offer(search, &symbol);
	return !search->error && !search->ended_early;
}

/* Reads "NAME SIZE USERS DEPENDENTS STATE 0xADDRESS". */
static void psample_modules_list(
	const char *path,
	void (*found)(void *context, const struct psample_kernel_part *part),
	void *context)
{
	struct psample_kernel_part part;
	struct psample_lines lines;
	char *line;

	psample_lines_open(&lines, psample_open_file(path, NULL));
	while ((line = psample_next_line(&lines))) {
		const char *base = strstr(line, " 0x"), *size;
		char *blank = strchr(line, ' ');

		if (!base)
			continue;
		size = blank;
		base += 3;
		part.name = line;
		part.size = psample_parse(&size, 10);
		part.base = psample_parse(&base, 16);
		*blank = '\0';
		if (part.base)
			found(context, &part);
	}
	psample_lines_close(&lines);
}

/* A module's first functions may be unlisted; they are not the last one's. */
static void psample_kallsyms_fence(void *search,
				   const struct psample_kernel_part *part)
{
	char nothing[] = "";
	struct psample_kallsym fence = { part->base, nothing, 0, 1 };

	psample_kallsyms_offer((struct psample_kallsyms *)search, &fence);
}

static void psample_kallsyms_report(struct psample_kallsyms *search, uint32_t i)
{
	const struct psample_lookup *lookup = search->lookup;
	const struct psample_kallsyms_gap *gaps = search->gaps;
	const struct psample_kallsym *below;
	uint64_t size;

	if (i && gaps[i].first) {
		psample_free(lookup->memory, gaps[search->below].last.name);
		search->below = i;
	}
	if (i == lookup->count || search->error)
		return;
	while (search->above <= i ||
	       (search->above < lookup->count && !gaps[search->above].first))
		search->above++;
	below = &gaps[search->below].last;
	size = gaps[search->above].first - below->start;
	if (below->in_module || !gaps[search->above].first)
		size = PSAMPLE_MIN(size,
				   (uint64_t)PSAMPLE_LONGEST_MODULE_FUNCTION);
	if (below->is_code && lookup->addresses[i] - below->start < size)
		lookup->found(lookup->context, i, below->start, size,
			      below->name);
}

static int psample_kallsyms_search(const char *kallsyms, const char *modules,
				   const struct psample_lookup *lookup,
				   void **state)
{
	struct psample_kallsyms *search = (struct psample_kallsyms *)*state;
	unsigned i;
	int error;

	if (!search) {
		*state = psample_alloc(lookup->memory,
				       sizeof(*search) +
					       ((size_t)lookup->count + 1) *
						       sizeof(*search->gaps));
		search = (struct psample_kallsyms *)*state;
		if (!search)
			return -ENOMEM;
		search->lookup = lookup;
		search->gaps =
			(struct psample_kallsyms_gap *)(void *)(search + 1);
		search->error = psample_lines_open(
			&search->lines, psample_open_file(kallsyms, NULL));
	}
	for (i = 0; search->reported <= lookup->count; i++) {
		if (i == PSAMPLE_SYMBOLS_PER_STEP)
			return 1;
		if (search->listed) {
			psample_kallsyms_report(search, search->reported++);
		} else if (!psample_kallsyms_line(search)) {
			search->listed = 1;
			psample_lines_close(&search->lines);
			if (!search->ended_early)
				psample_modules_list(modules,
						     psample_kallsyms_fence,
						     search);
		}
	}
	error = search->error;
	psample_free(lookup->memory, search->gaps[search->below].last.name);
	psample_free(lookup->memory, search);
	return error;
}

int psample_kallsyms_step(const struct psample_lookup *lookup, void **state)
{
	return psample_kallsyms_search("/proc/kallsyms", "/proc/modules",
				       lookup, state);
}

static int psample_kernel_base(const char *path, uint64_t *base)
{
	struct psample_kallsym symbol;
	struct psample_lines lines;
	int error = -ENOENT;
	char *line;

	psample_lines_open(&lines, psample_open_file(path, NULL));
	while (error == -ENOENT && (line = psample_next_line(&lines))) {
		if (psample_kallsym_parse(line, &symbol) &&
		    !strcmp(symbol.name, "_stext")) {
			*base = symbol.start;
			error = symbol.start ? 0 : -EPERM;
		}
	}
	psample_lines_close(&lines);
	return error;
}

int psample_kernel_parts(void (*found)(void *context,
				       const struct psample_kernel_part *part),
			 void *context)
{
	struct psample_kernel_part kernel = { NULL, 0, 0 };
	int error = psample_kernel_base("/proc/kallsyms", &kernel.base);

	if (error == -EPERM)
		return error;
	found(context, &kernel);
	psample_modules_list("/proc/modules", found, context);
	return error;
}

void psample_read_kernel_build_id(struct psample_module *module)
{
	char path[128] = "/sys/kernel/notes", notes[1024];
	struct psample_cursor cur;
	int size;

	/* A module's name is in brackets. */
	if (module->kind == PSAMPLE_KIND_KERNEL_MODULE)
		psample_format(path, sizeof(path),
			       "/sys/module/%.*s/notes/.note.gnu.build-id",
			       (int)strlen(module->path) - 2, module->path + 1);
	size = psample_read_file(path, notes, sizeof(notes));
	cur = psample_cursor_over(notes, size < 0 ? 0 : (size_t)size);
	cur.big_endian = PSAMPLE_BIG_ENDIAN;
	module->build_id_size = psample_find_build_id(&cur, module->build_id);
}
