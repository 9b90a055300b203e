/* Says in a capture's chunks what was measured, and what each slice held. */
#include <sys/utsname.h>

#include "../base/format.h"
#include "../base/system.h"
#include "../code/symbols.h"
#include "handle.h"

enum {
	PSAMPLE_SLICES_PER_WINDOW = 16,
	PSAMPLE_SHORTEST_SLICE_MS = 20
};

int psample_capture_open(struct psample *ps,
			 const struct psample_config *config)
{
	int console = PSAMPLE_WITH_CONSOLE && config->console;
	struct psample_capture *capture =
		(struct psample_capture *)psample_alloc(
			&ps->memory,
			sizeof(*capture) +
				(console ? sizeof(struct psample_armor) : 0));
	unsigned slice_ms = config->last_ms / PSAMPLE_SLICES_PER_WINDOW;

	if (!capture)
		return psample_no_memory(&ps->log);
	ps->capture = capture;
	capture->writer.memory = &ps->memory;
	capture->output.write = config->write;
	capture->output.context = config->context;
	if (console)
		capture->output.armor = (struct psample_armor *)(capture + 1);
	psample_output_begin(&capture->output);
	capture->epoch = 1;
	capture->timeline = config->timeline != 0;
	capture->window = config->last_ms * PSAMPLE_MILLISECOND;
	if (capture->window && slice_ms < 1000)
		ps->slice_length =
			PSAMPLE_MAX(slice_ms,
				    (unsigned)PSAMPLE_SHORTEST_SLICE_MS) *
			PSAMPLE_MILLISECOND;
	psample_format(capture->title, sizeof(capture->title), "%s",
		       config->title ? config->title : "");
	if (config->cpus)
		psample_format(capture->cpus, sizeof(capture->cpus), "%s",
			       config->cpus);
	else if (psample_read_file("/sys/devices/system/cpu/online",
				   capture->cpus, sizeof(capture->cpus)) > 0)
		capture->cpus[strlen(capture->cpus) - 1] = '\0';
	return 0;
}

void psample_capture_close(struct psample *ps)
{
	while (ps->capture->writer.first)
		psample_writer_drop(&ps->capture->writer, NULL);
	psample_free(&ps->memory, ps->capture);
}

static unsigned psample_header_flags(const struct psample *ps)
{
	const struct psample_source *source = &ps->source;

	return (source->stacks ? PSAMPLE_FLAG_STACKS : 0) |
	       (ps->capture->timeline ? PSAMPLE_FLAG_TIMELINE : 0) |
	       (source->off_cpu ? PSAMPLE_FLAG_OFF_CPU : 0) |
	       (source->scope == PSAMPLE_WHOLE_CPUS ? PSAMPLE_FLAG_WHOLE_CPUS :
						      0) |
	       (psample_is_clock(&source->event) ? PSAMPLE_FLAG_CLOCK : 0) |
	       (psample_is_fed(ps) ? PSAMPLE_FLAG_PTRACE : 0) |
	       (ps->capture->window ? PSAMPLE_FLAG_FLIGHT : 0) |
	       (source->event.no_kernel ? PSAMPLE_FLAG_NO_KERNEL : 0);
}

static void psample_write_header(struct psample *ps)
{
	const struct psample_source *source = &ps->source;
	struct psample_capture *capture = ps->capture;
	struct psample_writer *writer = &capture->writer;
	struct utsname system;

	if (!capture->date) {
		capture->date = psample_now(PSAMPLE_REALTIME) + 1;
		capture->epoch_start = ps->origin;
	}
	uname(&system);
	writer->open.epoch = (uint16_t)(capture->epoch - 1);
	psample_write_chunk(writer, PSAMPLE_CHUNK_HEADER);
	psample_write_field(writer, PSAMPLE_HEADER_VERSION,
			    PSAMPLE_FORMAT_VERSION);
	psample_write_field(writer, PSAMPLE_HEADER_RUN,
			    capture->date ^ (uint64_t)ps->pid << 40);
	psample_write_text_field(writer, PSAMPLE_HEADER_EVENT,
				 source->event.name);
	psample_write_field(writer, PSAMPLE_HEADER_FREQUENCY,
			    source->frequency);
	psample_write_field(writer, PSAMPLE_HEADER_PERIOD, source->period);
	psample_write_field(writer, PSAMPLE_HEADER_FLAGS,
			    psample_header_flags(ps));
	psample_write_text_field(writer, PSAMPLE_HEADER_COMMAND,
				 capture->title);
	psample_write_text_field(writer, PSAMPLE_HEADER_KERNEL, system.release);
	psample_write_text_field(writer, PSAMPLE_HEADER_MACHINE,
				 system.machine);
	psample_write_text_field(writer, PSAMPLE_HEADER_HOST, system.nodename);
	psample_write_field(writer, PSAMPLE_HEADER_CPUS, source->nr_cpus);
	psample_write_field(writer, PSAMPLE_HEADER_UPTIME,
			    ps->origin / PSAMPLE_MILLISECOND);
	psample_write_field(writer, PSAMPLE_HEADER_DATE,
			    capture->date / PSAMPLE_SECOND);
	psample_write_text_field(writer, PSAMPLE_HEADER_WRITER,
				 PSAMPLE_VERSION);
	if (source->scope == PSAMPLE_WHOLE_CPUS)
		psample_write_text_field(writer, PSAMPLE_HEADER_CPU_LIST,
					 capture->cpus);
	capture->epoch_begun = 1;
	capture->told_warnings = 0;
}

static void psample_write_warnings(struct psample *ps)
{
	struct psample_capture *capture = ps->capture;

	while (capture->told_warnings < ps->log.size) {
		const char *text = ps->log.warnings + capture->told_warnings;

		psample_write_chunk(&capture->writer, PSAMPLE_CHUNK_WARNING);
		psample_write_bytes(&capture->writer, text, strlen(text));
		capture->told_warnings += (unsigned)strlen(text) + 1;
	}
}

static void psample_write_elf(struct psample_writer *writer,
			      struct psample_elf *elf)
{
	const struct psample_span *text = psample_elf_text(elf);

	psample_write_field(writer, PSAMPLE_MODULE_MACHINE, elf->machine);
	if (!text)
		return;
	if (!elf->build_id_size)
		psample_write_field(writer, PSAMPLE_MODULE_CHECKSUM,
				    psample_elf_checksum(elf));
	psample_write_field(writer, PSAMPLE_MODULE_TEXT_OFFSET, text->offset);
	psample_write_field(writer, PSAMPLE_MODULE_TEXT_ADDRESS, text->address);
	psample_write_field(writer, PSAMPLE_MODULE_TEXT_SIZE, text->size);
}

static void psample_write_module(struct psample_writer *writer, uint32_t id,
				 struct psample_module *module)
{
	char name[64];

	if (module->kind == PSAMPLE_KIND_KERNEL ||
	    module->kind == PSAMPLE_KIND_KERNEL_MODULE) {
		psample_format(name, sizeof(name), "%.*s",
			       (int)strlen(module->path) - 2, module->path + 1);
		module->build_id_size = psample_kernel_build_id(
			module->kind == PSAMPLE_KIND_KERNEL ? NULL : name,
			module->build_id);
	}
	psample_write_chunk(writer, PSAMPLE_CHUNK_MODULE);
	psample_write_field(writer, PSAMPLE_MODULE_ID, id + 1);
	psample_write_field(writer, PSAMPLE_MODULE_KIND, module->kind);
	psample_write_text_field(writer, PSAMPLE_MODULE_PATH, module->path);
	psample_write_string_field(writer, PSAMPLE_MODULE_BUILD_ID,
				   module->build_id, module->build_id_size);
	psample_write_field(writer, PSAMPLE_MODULE_BASE, module->base);
	if (module->kind == PSAMPLE_KIND_ANONYMOUS)
		psample_write_field(writer, PSAMPLE_MODULE_PID,
				    module->identity.pid);
	if (module->elf)
		psample_write_elf(writer, module->elf);
}

void psample_begin_epoch(struct psample *ps)
{
	if (ps->capture->epoch_begun)
		return;
	psample_write_header(ps);
	psample_write_warnings(ps);
	psample_write_other(&ps->capture->writer);
	psample_write_chunk(&ps->capture->writer, 0);
}

/* Names what is new in @tree, and tells the capture if there is one. */
void psample_define(struct psample *ps, struct psample_tree *tree,
		    enum psample_urgency urgency)
{
	struct psample_capture *capture = psample_capturing(ps);

	tree->due_modules = tree->modules.array.count;
	tree->due_frames = tree->frames.array.count;
	tree->due_stacks = tree->stacks.array.count;
	if (capture)
		psample_begin_epoch(ps);
	while (capture && tree->told_modules < tree->due_modules) {
		uint32_t id = ++tree->told_modules;

		psample_write_module(&capture->writer, id,
				     psample_tree_module_at(tree, id)->module);
	}
	psample_name_frames(ps, tree, urgency);
	if (capture) {
		psample_write_warnings(ps);
		psample_write_news(&capture->writer, tree);
		psample_write_chunk(&capture->writer, 0);
	}
}

/*
 * Naming can take longer than a ring takes to fill. So the counts are closed
 * first, the rings are drained into the next slice meanwhile, and the
 * definitions are then queued in front of the counts.
 */
void psample_write_slice(struct psample *ps, struct psample_tree *tree,
			 uint64_t end, enum psample_urgency urgency)
{
	struct psample_capture *capture = ps->capture;
	struct psample_writer *writer = &capture->writer;
	struct psample_chunk *before;
	uint64_t own[PSAMPLE_NR_STATS];
	unsigned key;

	end = PSAMPLE_MAX(end, ps->slice_start);
	ps->stats[PSAMPLE_STAT_END] = (end - ps->origin) / 1000;
	for (key = 0; key < PSAMPLE_NR_STATS; key++)
		own[key] = ps->stats[key] - capture->written[key];
	own[PSAMPLE_STAT_START] = capture->written[PSAMPLE_STAT_END];
	own[PSAMPLE_STAT_END] = ps->stats[PSAMPLE_STAT_END];
	memcpy(capture->written, ps->stats, sizeof(capture->written));
	ps->slice_start = end;

	psample_begin_epoch(ps);
	before = writer->last;
	psample_write_counts(writer, tree, own[PSAMPLE_STAT_START],
			     own[PSAMPLE_STAT_END]);
	psample_write_stats(writer, PSAMPLE_CHUNK_SLICE, own);
	writer->last = before;
	ps->nested = ps->phase == PSAMPLE_RUNNING;
	psample_define(ps, tree, urgency);
	ps->nested = 0;
	while (writer->last ? writer->last->next : writer->first)
		writer->last = writer->last ? writer->last->next :
					      writer->first;
	if (capture->window && !capture->saving)
		psample_trim_window(ps);
}
