/* Says in a capture's chunks what was measured, and on which code. */
#include <sys/utsname.h>

#include "../base/format.h"
#include "../code/lists.h"
#include "capture.h"

static void psample_write_event(struct psample_writer *writer,
				const struct psample_event *event,
				unsigned flags)
{
	if (psample_is_clock(event))
		flags |= PSAMPLE_FLAG_CLOCK;
	if (event->exclude_kernel)
		flags |= PSAMPLE_FLAG_NO_KERNEL;
	psample_write_text_field(writer, PSAMPLE_HEADER_EVENT, event->name);
	psample_write_field(writer, PSAMPLE_HEADER_FREQUENCY, event->frequency);
	psample_write_field(writer, PSAMPLE_HEADER_PERIOD, event->period);
	psample_write_field(writer, PSAMPLE_HEADER_FLAGS, flags);
}

static void psample_write_run(struct psample_capture *capture)
{
	const struct psample_setup *setup = capture->stage.setup;
	struct psample_writer *writer = &capture->writer;
	struct utsname system;
	char cpus[128];

	uname(&system);
	psample_write_chunk(writer, PSAMPLE_CHUNK_HEADER);
	psample_write_field(writer, PSAMPLE_HEADER_VERSION,
			    PSAMPLE_FORMAT_VERSION);
	psample_write_field(writer, PSAMPLE_HEADER_RUN,
			    capture->date ^ (uint64_t)getpid() << 40);
	psample_write_event(writer, setup->events, capture->flags);
	psample_write_text_field(writer, PSAMPLE_HEADER_COMMAND,
				 capture->title);
	psample_write_text_field(writer, PSAMPLE_HEADER_KERNEL, system.release);
	psample_write_text_field(writer, PSAMPLE_HEADER_MACHINE,
				 system.machine);
	psample_write_text_field(writer, PSAMPLE_HEADER_HOST, system.nodename);
	psample_write_field(writer, PSAMPLE_HEADER_CPUS, setup->nr_cpus);
	psample_write_field(writer, PSAMPLE_HEADER_UPTIME,
			    setup->origin / PSAMPLE_MILLISECOND);
	psample_write_field(writer, PSAMPLE_HEADER_DATE,
			    capture->date / PSAMPLE_SECOND);
	psample_write_text_field(writer, PSAMPLE_HEADER_WRITER,
				 PSAMPLE_VERSION);
	if (setup->scope != PSAMPLE_WHOLE_CPUS)
		return;
	if (setup->cpus)
		psample_format(cpus, sizeof(cpus), "%s", setup->cpus);
	else
		psample_read_file("/sys/devices/system/cpu/online", cpus,
				  sizeof(cpus));
	psample_write_string_field(writer, PSAMPLE_HEADER_CPU_LIST, cpus,
				   strcspn(cpus, "\n"));
}

/* Thread, module, frame and stack 1 stand for whatever found no room. */
static void psample_write_other(struct psample_writer *writer)
{
	psample_write_chunk(writer, PSAMPLE_CHUNK_THREADS);
	psample_write_number(writer, 1); /* its ID */
	psample_write_number(writer, 0); /* pid */
	psample_write_number(writer, 0); /* tid */
	psample_write_text(writer, "[other]");
	psample_write_chunk(writer, PSAMPLE_CHUNK_MODULE);
	psample_write_field(writer, PSAMPLE_MODULE_ID, 1);
	psample_write_field(writer, PSAMPLE_MODULE_KIND, PSAMPLE_KIND_LABEL);
	psample_write_text_field(writer, PSAMPLE_MODULE_PATH, "[other]");
	psample_write_chunk(writer, PSAMPLE_CHUNK_FRAMES);
	psample_write_number(writer, 1); /* its ID */
	psample_write_number(writer, 1); /* module */
	psample_write_number(writer, 0); /* address */
	psample_write_number(writer, 0); /* no start */
	psample_write_chunk(writer, PSAMPLE_CHUNK_STACKS);
	psample_write_number(writer, 1); /* its ID */
	psample_write_number(writer, 0); /* the next frame */
	psample_write_number(writer, 0); /* no caller */
}

void psample_write_header(struct psample_capture *capture)
{
	const struct psample_setup *setup = capture->stage.setup;
	struct psample_writer *writer = &capture->writer;
	struct psample_epoch *epoch = &capture->epoch;
	unsigned i;

	if (!epoch->begun++) {
		psample_write_chunk(writer, 0);
		writer->open.epoch = (uint16_t)epoch->number;
		psample_write_run(capture);
		for (i = 1; i < setup->nr_events; i++) {
			psample_write_chunk(writer, PSAMPLE_CHUNK_EVENT);
			psample_write_field(writer, PSAMPLE_EVENT_NUMBER, i);
			psample_write_event(writer, &setup->events[i], 0);
		}
		psample_write_other(writer);
	}
	while (epoch->diagnostics < capture->diagnostics.count) {
		const char *kept = (const char *)capture->diagnostics.items +
				   epoch->diagnostics;

		psample_write_chunk(writer, PSAMPLE_CHUNK_DIAGNOSTIC);
		psample_write_field(writer, PSAMPLE_DIAGNOSTIC_CODE,
				    (uint8_t)*kept);
		psample_write_text_field(writer, PSAMPLE_DIAGNOSTIC_TEXT,
					 kept + 1);
		epoch->diagnostics += (uint32_t)strlen(kept) + 1;
	}
	psample_write_chunk(writer, 0);
}

/* Its checksum has been worked out, in steps. */
static void psample_write_elf(struct psample_writer *writer,
			      const struct psample_module *module)
{
	const struct psample_span *text = psample_elf_text(module->elf);

	psample_write_field(writer, PSAMPLE_MODULE_MACHINE,
			    module->elf->machine);
	if (!text)
		return;
	if (!module->build_id_size) {
		psample_write_field(writer, PSAMPLE_MODULE_CHECKSUM,
				    module->elf->checksum);
		psample_write_field(writer, PSAMPLE_MODULE_STAMP,
				    (uint32_t)module->elf->file.modified);
	}
	psample_write_field(writer, PSAMPLE_MODULE_TEXT_OFFSET, text->offset);
	psample_write_field(writer, PSAMPLE_MODULE_TEXT_ADDRESS, text->address);
	psample_write_field(writer, PSAMPLE_MODULE_TEXT_SIZE, text->size);
}

void psample_write_module(struct psample_writer *writer, uint32_t id,
			  struct psample_module *module)
{
	if (!module->build_id_size &&
	    (module->kind == PSAMPLE_KIND_KERNEL ||
	     module->kind == PSAMPLE_KIND_KERNEL_MODULE))
		psample_read_kernel_build_id(module);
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
		psample_write_elf(writer, module);
}
