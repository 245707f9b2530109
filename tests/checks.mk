# The checks beyond `make test`: lint, sanitizers and fuzzing.
.PHONY: lint lint-format lint-tidy lint-shell lint-man lint-layers
.PHONY: asan test-asan tsan test-tsan fuzzers fuzz run-fuzzers

CLANG ?= clang++

# ---- Lint

CODE := $(sort $(wildcard $(foreach ending,c cc cpp h,\
  $(addsuffix /*.$(ending),src/* src/*/* tests tests/* tests/incidents/programs))))
SCRIPTS := .ci/run completions/stacksnap.bash $(wildcard src/*/*.sh tests/*/*.sh)

lint: lint-tidy lint-format lint-shell lint-man lint-layers

lint-tidy:
	$(PYTHON) tests/lint/tidy.py $(BUILD)/tidy $(filter %.cpp,$(CODE)) -- $(BASE_FLAGS) $(INCLUDES)

lint-format:
	@clang-format --dry-run --Werror $(CODE)

lint-shell:
	shellcheck $(SCRIPTS)

lint-man:
	mandoc -Tlint man/*.[1-9]

lint-layers:
	$(PYTHON) tests/lint/layers.py

# ---- Sanitizers

SANITIZED ?= -O1 -g1 -fno-omit-frame-pointer
ASAN := -fsanitize=address,undefined -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS
with_clang = $(MAKE) CXX="$(CLANG)" BUILD=$(BUILD)/$1 CXXFLAGS="$(SANITIZED) $2"

asan:
	+$(call with_clang,asan,$(ASAN)) programs

tsan:
	+$(call with_clang,tsan,-fsanitize=thread) programs

test-asan test-tsan: test-%: %
	$(RUN_TESTS) --build $(BUILD)/$* $(TESTS)

# ---- Fuzzing: each of tests/fuzz/NAME.cpp is a target.

FUZZ ?= $(basename $(notdir $(wildcard tests/fuzz/*.cpp)))
FUZZ_FLAGS ?= -max_total_time=60

fuzzers:
	+$(call with_clang,fuzz,$(ASAN) -fsanitize=fuzzer-no-link) $(FUZZ:%=$(BUILD)/fuzz/fuzz-%)

fuzz: $(FUZZ:%=run-fuzzer-%)

# What it finds is kept beside the seeds, not among them.
run-fuzzer-%: fuzzers
	@mkdir -p $(BUILD)/fuzz/corpus/$*
	@$(BUILD)/fuzz/fuzz-$* -timeout=20 -artifact_prefix=$(BUILD)/fuzz/$*- $(FUZZ_FLAGS) \
	  $(BUILD)/fuzz/corpus/$* $(wildcard tests/fuzz/seeds/$*) >$(BUILD)/fuzz/$*.log 2>&1 || \
	  { tail -n 60 $(BUILD)/fuzz/$*.log; false; }
	@echo "fuzz $*: $$(tail -n 1 $(BUILD)/fuzz/$*.log)"

$(BUILD)/all.a: $(filter-out $(BUILD)/src/app/% $(BUILD)/src/sampler/% $(BUILD)/src/stops/%,$(OBJECTS))
	@rm -f $@ && $(AR) rcs $@ $^
$(FUZZ:%=$(BUILD)/fuzz-%): $(BUILD)/fuzz-%: $(BUILD)/tests/fuzz/%.o $(BUILD)/all.a
	$(LINK) -fsanitize=fuzzer -o $@ $^ $(LIBS)
-include $(FUZZ:%=$(BUILD)/tests/fuzz/%.d)
