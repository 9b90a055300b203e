/* Each module's names, build ID and stack method. */
#include "modules.h"

#include <elf.h>
#include <sys/stat.h>

#include "lib/arch/arch.h"
#include "lib/base/format.h"
#include "lib/code/lists.h"

struct description {
	const char *names, *remedy, *build_id;
	char stacks[48];
};

static void add_method(struct description *about, const char *name)
{
	size_t at = strlen(about->stacks);

	psample_format(about->stacks + at, sizeof(about->stacks) - at, "%s%s",
		       at ? "," : "", name);
}

/* The ways to unwind @elf that this build has, besides frame pointers. */
static void list_methods(struct description *about, struct psample_elf *elf)
{
	const struct psample_arch *arch = psample_arch_of(elf->machine);

	if (!arch)
		return;
	/* An empty .eh_frame still has its terminator. */
	if (elf->eh_frame_hdr.size > 12 || elf->eh_frame.size > 4)
		add_method(about, "eh_frame");
	if (elf->debug_frame.size)
		add_method(about, "debug_frame");
	if (elf->exidx.size > 8)
		add_method(about, "exidx");
	if (psample_decodes(arch))
		add_method(about, "instructions");
}

static void describe_file(struct description *about, struct psample_elf *elf)
{
	struct psample_section symbols;

	about->names = "all";
	if (psample_elf_find_section(elf, ".symtab", &symbols)) {
		about->names = psample_elf_dynamic(elf, DT_SYMTAB) ?
				       "exported" :
				       "none";
		about->remedy =
			"For all names, give report --symbol-dir DIR with the unstripped files.";
	}
	list_methods(about, elf);
	if (!about->stacks[0])
		about->remedy =
			"For whole stacks, build with -fasynchronous-unwind-tables.";
}

static void describe(struct description *about, struct reader *reader,
		     const struct module *module)
{
	struct psample_lookup nothing = { .memory = &reader->profile->memory };
	struct psample_elf elf;
	struct stat process;

	*about = (struct description){ .names = "none",
				       .remedy = "",
				       .build_id = "" };
	if (module->pid) {
		if (stat(profile_format(reader->profile, "/proc/%u",
					module->pid),
			 &process) ||
		    psample_jit_find(module->pid, process.st_uid, &nothing))
			about->remedy =
				"For JIT names, have the process itself write /tmp/perf-PID.map.";
		else
			about->names = "JIT map";
	} else {
		if (open_elf(reader, &elf, module->symbol_file)) {
			about->names = "unread";
			about->remedy =
				"For unread files, run as root with -p PID while the program runs.";
		} else {
			describe_file(about, &elf);
			about->build_id = hex_text(reader->profile,
						   elf.build_id,
						   elf.build_id_size);
		}
		psample_file_close(&elf.file);
	}
	if (!about->stacks[0])
		add_method(about, "frame pointers");
}

static void print_module(struct doctor *doctor, const char *path,
			 const struct description *about)
{
	struct output *out = &doctor->out;

	if (doctor->json) {
		print(out, "%s\n  ", doctor->comma);
		json_text(out, "{", "path", path);
		json_text(out, ", ", "names", about->names);
		json_text(out, ", ", "build_id", about->build_id);
		json_text(out, ", ", "stacks", about->stacks);
		json_text(out, ", ", "remedy", about->remedy);
		print(out, "}");
		doctor->comma = ",";
		return;
	}
	print(out, "%*s %-9s%-13.12s%.33s\n",
	      24 - (int)print_cut(out, base_name(path), 24, AS_TEXT), "",
	      about->names, about->build_id[0] ? about->build_id : "none",
	      about->stacks);
}

void examine_modules(struct doctor *doctor, struct profile *profile)
{
	unsigned count = profile->modules.array.count, shown = 0;
	struct output *out = &doctor->out;
	struct description about;
	struct reader reader;

	reader_init(&reader, profile);
	doctor->comma = "";
	if (count && !doctor->json)
		print(out, "\n%-25sNames    Build ID     Stacks\n", "Module");
	FOR_EACH(const struct module, module, &profile->modules) {
		describe(&about, &reader, module);
		/* Leave room for the heading, the remedies and the prompt. */
		if (doctor->json || !out->rows || shown < 2 ||
		    doctor->lines + shown + profile->nr_warnings + 5 <
			    out->rows) {
			print_module(doctor, module->path, &about);
			shown++;
		}
		if (*about.remedy && !doctor->json)
			profile_warn(profile, "%s", about.remedy);
	}
	if (shown < count)
		print(out, "%u more; 'psample doctor ... | cat' shows them\n",
		      count - shown);
	for (unsigned i = 0; i < profile->nr_warnings; i++)
		print(out, "%s\n", profile->warnings[i]);
	psample_cache_free(&reader.cache, &profile->memory);
}
