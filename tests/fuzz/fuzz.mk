# Each tests/fuzz/NAME.c is a libFuzzer target, linked with whatever it needs of
# the host build. tests/fuzz/run says where its seeds come from.
.PHONY: fuzz fuzz-brief fuzz-run

FUZZ ?= $(basename $(notdir $(wildcard tests/fuzz/*.c)))
FUZZ_SECONDS ?= 60
FUZZ_RUNS ?= 2000

# The brief form spends its time in the compiler, so it does not optimize.
FUZZ_LEVEL := O1
FUZZ_OUT := build/fuzz/$(FUZZ_LEVEL)
FUZZ_FLAGS := -$(FUZZ_LEVEL) -gline-tables-only \
	-fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all
FUZZ_PARTS := $(patsubst %.c,$(FUZZ_OUT)/%.o,$(HOST_SOURCES))
FUZZERS := $(FUZZ:%=$(FUZZ_OUT)/tests/fuzz/%)

$(FUZZ_OUT)/%.o: %.c
	@mkdir -p $(@D)
	@clang $(HOST_FLAGS) $(FUZZ_FLAGS) -Dmain=cli_main -MMD -MP -c -o $@ $<

$(FUZZ_OUT)/parts.a: $(FUZZ_PARTS)
	@rm -f $@
	@$(AR) qcs $@ $^

# Tables hash addresses, so those must stay put for the coverage to repeat.
$(FUZZERS): %: %.o $(FUZZ_OUT)/parts.a
	@clang $(FUZZ_FLAGS) -no-pie -o $@ $^

fuzz-run: $(FUZZERS)
	@tests/fuzz/run '$(FUZZ_OPTIONS)' $(FUZZERS)

fuzz: ## fuzz each parser for FUZZ_SECONDS=60 (FUZZ=NAME...: some)
	@$(MAKE) -s fuzz-run FUZZ_OPTIONS=-max_total_time=$(FUZZ_SECONDS)

# A seed is not enough: compared values hold addresses, and reloads go by time.
fuzz-brief: ## the same for FUZZ_RUNS=2000 inputs, which are the same in every run
	@$(MAKE) -s fuzz-run FUZZ_LEVEL=O0 \
		FUZZ_OPTIONS='-seed=1 -use_cmp=0 -reload=0 -runs=$(FUZZ_RUNS)'

-include $(FUZZ_PARTS:.o=.d) $(FUZZERS:=.d)
