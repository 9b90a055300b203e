# "make help" lists the targets.
VERSION := $(shell sed -n 's/^.define PSAMPLE_VERSION "\(.*\)"/\1/p' src/lib/api.h)

ifeq ($(origin CC),default)
CC = $(if $(CROSS_COMPILE),$(CROSS_COMPILE)gcc,cc)
endif
CFLAGS ?= -O2 -g

LIB_SOURCES := $(sort $(wildcard src/lib/*.c src/lib/*/*.c src/lib/*/*/*.c))
LIB_HEADERS := $(wildcard src/lib/*.h src/lib/*/*.h src/lib/*/*/*.h)
MINI_SOURCES := cli.c $(LIB_SOURCES) src/cli/message.c src/cli/options.c \
	src/cli/output.c src/cli/advice.c src/cli/outcomes.c \
	$(sort $(wildcard src/cli/measure/*.c src/cli/record/*.c))
HOST_SOURCES := cli.c $(LIB_SOURCES) \
	$(sort $(wildcard src/cli/*.c src/cli/*/*.c))
HOST_ONLY := src/cli/diff/% src/cli/serial/% src/cli/names/% \
	src/cli/annotate/% src/cli/read/console_% src/cli/export/% \
	src/cli/chart/% src/cli/stalls/% \
	src/cli/processes/%
BOARD_SOURCES := $(filter-out $(HOST_ONLY),$(HOST_SOURCES))

BASE_FLAGS := -std=c11 -D_GNU_SOURCE -D_FILE_OFFSET_BITS=64 -Isrc -Wall -Wextra
# The rows of the table by which "psample serial" chooses a build.
BOARD_TABLE := '-DBOARD_TABLE=$(foreach file,$(sort $(wildcard boards/*.board)),{$(shell sed -nE \
	's/^(uname|needs) = (.*)/.\1="\2",/p' $(file)).name="$(basename $(notdir $(file)))"},)'
HOST_FLAGS := $(BASE_FLAGS) -DBUILD_HOST -DPSAMPLE_ALL_ARCHITECTURES
BOARD_FLAGS := $(BASE_FLAGS) -DBUILD_BOARD -DPSAMPLE_ONLY_COMMANDS
MINI_FLAGS := $(BASE_FLAGS) -DBUILD_MINI -DPSAMPLE_ONLY_COMMANDS -DPSAMPLE_MINI

# SANITIZE=1 builds and tests beside the plain build, under ASan and UBSan.
ifdef SANITIZE
OUT := build/sanitize
PROGRAM := $(OUT)/psample
override CFLAGS += -fsanitize=address,undefined -fno-sanitize-recover=all
else
OUT := build/host
PROGRAM := psample
endif
OBJECTS := $(HOST_SOURCES:%.c=$(OUT)/%.o)

# $(call step,VERB,FILE) starts a recipe's line: it prints those two words in
# place of the command. V=1 shows the commands, and make -s nothing.
ifneq ($(V),1)
step = @$(if $(findstring s,$(firstword -$(MAKEFLAGS))),,printf '  %-5s %s\n' $(1) $(2);)
endif

.PHONY: all core demo deps clean help
.DELETE_ON_ERROR:

all: $(PROGRAM) psample.h ## build ./psample, and psample.h from src/lib

$(PROGRAM): $(OBJECTS)
	$(call step,LINK,$@)$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^

$(OUT)/%.o: %.c
	@mkdir -p $(@D)
	$(call step,CC,$<)$(CC) $(HOST_FLAGS) $(CPPFLAGS) $(CFLAGS) -MMD -MP -c -o $@ $<

$(OUT)/src/cli/serial/install.o: $(wildcard boards/*.board)
$(OUT)/src/cli/serial/install.o: HOST_FLAGS += $(BOARD_TABLE)

psample.h: $(LIB_SOURCES) $(LIB_HEADERS) src/lib/parts $(wildcard src/lib/amalgamate*)
	$(call step,JOIN,$@)src/lib/amalgamate >$@

core: build/core/psample.h ## write the minimal header, build/core/psample.h

build/core/psample.h: psample.h
	@mkdir -p $(@D)
	$(call step,JOIN,$@)src/lib/amalgamate core >$@

demo: psample ## profile a small program and print its report
	@mkdir -p build
	$(call step,CC,examples/primes.c)$(CC) -O1 -o build/primes examples/primes.c
	./psample record -g -o build/demo.data build/primes
	./psample report --rows 10 build/demo.data

deps: ## install Debian's packages for every test, linter and board
	tests/packages/install

clean: ## remove what was built
	rm -rf build psample

help: ## list these targets
	@sed -n 's/^\([a-z-]*\):.*## /\1\t/p' $(MAKEFILE_LIST) | expand -t 12

include tests/tests.mk
-include boards/boards.mk boards/release.mk
-include $(OBJECTS:.o=.d)
