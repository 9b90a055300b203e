# Tests, linters, strict builds and fuzzers.
.PHONY: bench units fresh test test-random lint format strict

UNIT_TESTS := $(patsubst %.c,$(OUT)/%,$(wildcard tests/unit/*.c))

$(OUT)/parts.a: $(filter-out $(OUT)/cli.o,$(OBJECTS))
	@rm -f $@
	$(call step,AR,$@)$(AR) qcs $@ $^

# cli.c comes last, with main() renamed, for the tests that need its help.
$(OUT)/table.o: cli.c
	$(call step,CC,$<)$(CC) $(HOST_FLAGS) $(CFLAGS) -Dmain=cli_main -MMD -MP -c -o $@ $<

$(UNIT_TESTS): %: %.o $(OUT)/table.o $(OUT)/parts.a
	$(call step,LINK,$@)$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^

units: $(UNIT_TESTS)

fresh: ## check that psample.h is what src/lib generates
	@src/lib/amalgamate | cmp -s - psample.h || { \
		echo "psample.h is stale: run 'make -B psample.h' and commit it"; false; }

test: all units ## run every test that this machine can (T=PATTERN: some)
	@PSAMPLE=$(abspath $(PROGRAM)) UNIT_DIR=$(OUT)/tests/unit \
		SANITIZE=$(SANITIZE) tests/run '$(T)'

SEEDS ?= 1-400
test-random: all ## try many random workloads, modes and faults (SEEDS=FIRST-LAST)
	@SEEDS=$(SEEDS) PSAMPLE=$(abspath $(PROGRAM)) tests/run test_random

FILES = $(shell find cli.c src tests examples boards .ci -type f ! -name '*.pyc')
C_FILES = $(filter %.c %.h %.cc,$(FILES))
MUSL_FILES = $(filter boards/libc/%.c,$(FILES))
SCRIPTS = $(shell grep -lE '^.!/.*(/| )(ba)?sh$$' $(FILES))

format: ## lay out the C files (FILES=...: some)
	clang-format -i $(C_FILES)

lint: ## run clang-format, clang-tidy, shellcheck and flake8 (FILES=...: some)
	$(if $(C_FILES),clang-format --dry-run -Werror $(C_FILES))
	$(if $(SCRIPTS),shellcheck -x $(SCRIPTS))
	$(if $(filter %.py,$(FILES)),flake8 --max-line-length 100 $(filter %.py,$(FILES)))
	echo $(filter-out $(MUSL_FILES),$(filter %.c,$(FILES))) | \
		xargs -r -n 4 -P "$$(nproc)" sh -c \
		'clang-tidy --quiet "$$@" -- $(HOST_FLAGS) -I. -w \
		-fno-caret-diagnostics' tidy
	$(if $(MUSL_FILES),clang-tidy --quiet $(MUSL_FILES) -- $(BASE_FLAGS) -w \
		-nostdlibinc -isystem "$$(boards/sysroot x86_64)/include")

STRICT_FLAGS := -Werror -Wpedantic -Wshadow -Wconversion -Wstrict-prototypes \
	-Wmissing-prototypes -Wwrite-strings -Wundef -Wvla -fsyntax-only

strict: ## check the source with gcc and clang, strict warnings as errors
	@gcc $(HOST_FLAGS) $(STRICT_FLAGS) $(HOST_SOURCES)
	@clang $(HOST_FLAGS) $(STRICT_FLAGS) $(HOST_SOURCES)
	@clang $(BOARD_FLAGS) $(STRICT_FLAGS) $(BOARD_SOURCES)
	@clang $(MINI_FLAGS) $(STRICT_FLAGS) $(MINI_SOURCES)

include tests/fuzz/fuzz.mk
-include $(UNIT_TESTS:=.d) $(OUT)/table.d

bench: all ## measure psample beside perf (BENCH=SECTION...: see docs/benchmark.md)
	@PSAMPLE=$(abspath $(PROGRAM)) python3 -B tests/bench/bench.py $(BENCH)
