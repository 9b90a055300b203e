# make BOARD=NAME [MINI=1 | HOST=1]; docs/boards.md is the manual.
.PHONY: board boards sizes survey test-more-boards FORCE

BOARDS := $(sort $(basename $(notdir $(wildcard boards/*.board))))

boards: $(BOARDS:%=check-%) ## build for every board, and check the sizes
	@cat $(BOARDS:%=build/%/sizes)

sizes: boards psample.h ## measure the tables of sizes in docs/ anew
	@python3 -B tests/board/sizes.py

test-more-boards: all ## boot riscv64, x86_64 and kernels built from source
	@tests/run --file '$(T)' tests/board/on_request.py | \
		awk '1; /^ok /{ ok = 1 } /^(FAIL|SKIP) /{ bad = 1 } END { exit bad || !ok }'

survey: all ## measure whole stacks in twenty of Debian's programs (T=BOARD or PROGRAM)
	@python3 -B tests/board/survey.py $(T)

check-%: FORCE
	@$(MAKE) -s BOARD=$* MINI= HOST= DESK= build/$*/psample
	@$(MAKE) -s BOARD=$* MINI=1 build/$*/psample-mini
	@boards/check $* build/$*/psample build/$*/psample-mini >build/$*/sizes

# Build systems export a BOARD of their own, so only the command line counts.
ifeq ($(origin BOARD),command line)
.DEFAULT_GOAL := board

ifeq ($(MINI),1)
BINARY := build/$(BOARD)/psample-mini
BINARY_SOURCES := $(MINI_SOURCES)
BINARY_FLAGS := $(MINI_FLAGS)
else ifneq ($(filter 1,$(HOST) $(DESK)),)
# DESK=1 is its older name.
BINARY := build/$(BOARD)/psample-$(if $(filter 1,$(DESK)),desk,host)
BINARY_SOURCES := $(HOST_SOURCES)
BINARY_FLAGS := $(HOST_FLAGS) $(BOARD_TABLE)
else
BINARY := build/$(BOARD)/psample
BINARY_SOURCES := $(BOARD_SOURCES)
BINARY_FLAGS := $(BOARD_FLAGS)
endif

# The flags of the user's choice come last, and so win.
USER_CFLAGS := $(if $(filter-out file,$(origin CFLAGS)),$(CFLAGS))
STATIC ?= -static
STRIP_FLAG ?= -Wl,-s
SMALL_FLAGS := -Os -ffunction-sections -fdata-sections \
	-fno-asynchronous-unwind-tables -fno-unwind-tables
BINARY_FLAGS += $(SMALL_FLAGS) $(STATIC) $(STRIP_FLAG) \
	-Wl,--gc-sections,-z,max-page-size=65536

TRIPLE := $(shell sed -n 's/^triple = //p' boards/$(BOARD).board 2>/dev/null)
ifneq ($(CROSS_COMPILE)$(filter-out file,$(origin CC)),)
BINARY_CC := $(CC)
# A stray CC in the environment must not put the host's code in a board's file.
CC_TARGET := $(shell $(CC) $(USER_CFLAGS) -dumpmachine)
ifeq ($(filter $(shell echo $(TRIPLE) | cut -c-3)%,$(CC_TARGET)),)
$(error $(CC) does not build for $(BOARD): correct CC or CROSS_COMPILE, or \
	unset them to use Debian's compiler)
endif
else ifdef TRIPLE
BINARY_CC := boards/cc $(BOARD)
# boards/libc has smaller versions of the largest pieces of musl that we use.
LIBC_SOURCES := $(sort $(wildcard boards/libc/*.c))
ifeq ($(filter 1,$(HOST) $(DESK)),)
# Only the host build uses stdio, and even unused this would bring some in.
LIBC_SOURCES := $(filter-out %/vfprintf.c,$(LIBC_SOURCES))
endif
BINARY_SOURCES += $(BINARY).libc.o
# Even under -Os, these passes spend size on speed.
BINARY_FLAGS += -fno-move-loop-invariants -fno-tree-loop-optimize \
	-fno-caller-saves -fno-tree-dominator-opts -fno-thread-jumps \
	-fno-shrink-wrap -fno-tree-sra \
	$(shell sed -n 's/^size_flags = //p' boards/$(BOARD).board)
# RELRO, a separate code segment and page-aligned data would each pad the file.
BINARY_FLAGS += -Wl,-z,norelro,-z,noseparate-code,-z,common-page-size=16
# Nothing has a constructor, so the C library's own start is enough.
BINARY_FLAGS += -nostartfiles -l:crt1.o
BINARY_FLAGS += -flto -flto-partition=one \
	-fno-function-sections -fno-data-sections -fmerge-all-constants
else
$(error no board is called '$(BOARD)': choose from $(BOARDS), or set \
	CROSS_COMPILE to your own toolchain)
endif

BINARY_COMMAND := $(BINARY_CC) $(BINARY_FLAGS) $(CPPFLAGS) $(USER_CFLAGS) \
	$(LDFLAGS) -o $(BINARY) $(BINARY_SOURCES)

board: $(BINARY) ## with BOARD=NAME [MINI=1 | HOST=1]: build for that board
	@echo "$(BINARY): $$(wc -c <$(BINARY)) bytes"

$(BINARY): $(BINARY_SOURCES) $(LIB_HEADERS) $(BINARY).command \
		$(wildcard src/cli/*.h src/cli/*/*.h boards/$(BOARD).board)
	@$(BINARY_COMMAND)

# Compiled apart, or the optimizer would turn calloc() into a call to itself.
$(BINARY).libc.o: $(LIBC_SOURCES) boards/$(BOARD).board boards/boards.mk \
		src/lib/base/format.h
	@mkdir -p $(@D)
	@boards/cc $(BOARD) $(BASE_FLAGS) $(SMALL_FLAGS) -fno-builtin -nostdlib \
		-r -o $@ $(LIBC_SOURCES)

# Changes when the command does, so that another toolchain means a new build.
$(BINARY).command: export COMMAND = $(BINARY_COMMAND)
$(BINARY).command: FORCE
	@mkdir -p $(@D)
	@echo "$$COMMAND" | cmp -s - $@ || echo "$$COMMAND" >$@
endif
