# make             build/stacksnap            make lint       formatting, lint and layering
# make deps        install what is missing    make fuzz       fuzz each parser
# make demo        profile a busy program     make test-asan  the tests, under ASan and UBSan
# make test        TESTS=name picks some      make test-tsan  the tests, under TSan
# make bench       BENCH=name picks some      make cross      build for AArch64
# make install     PREFIX, DESTDIR            make test-vm    the tests, on other kernels
# make uninstall                              make static     one file, which needs no library
# make clean                                  make deb        a Debian package
#                                             make incidents  stage hangs, and judge the answers
# V=1 shows the commands. SEPARATE=1 rebuilds less after an edit, but is slower from scratch.

# A -j of the caller's wins. Cleaning must not run beside another goal.
ifeq ($(MAKELEVEL)$(filter -j% --jobs%,$(shell echo "$$MAKEFLAGS"))$(filter clean,$(MAKECMDGOALS)),0)
MAKEFLAGS += -j$(shell nproc)
endif
is_silent = $(findstring s,$(firstword -$(MAKEFLAGS)))
say = $(if $(V)$(is_silent),,@echo "$1";)

.DEFAULT_GOAL := all
BUILD ?= build
CXXFLAGS ?= -O2 -g1
PYTHON ?= python3
PREFIX ?= /usr/local

WARNINGS := -Wall -Wextra -Wshadow -Wno-missing-field-initializers
BASE_FLAGS := -std=c++20 -pthread -Isrc $(WARNINGS)
# Where deps unpacks a library whose package cannot be installed, perhaps in this very run.
UNPACKED := build/unpacked
if_unpacked = $(if $(realpath $(UNPACKED)),$1)
INCLUDES = $(call if_unpacked,-isystem $(UNPACKED)/include) $(CPPFLAGS)
COMPILE = $(CXX) $(BASE_FLAGS) $(INCLUDES) $(CXXFLAGS)
LINK = $(CXX) $(CXXFLAGS) $(LDFLAGS) $(call if_unpacked,-L$(UNPACKED)/lib)
# Not -lunwind: it would take over C++ exceptions.
LIBS := -ldw -lelf -lunwind-ptrace -lunwind-generic -liberty -lfmt -lz -llzma -lzstd -pthread

# Some tests run a make or a rustc of their own, which must not get our flags.
RUN_TESTS = MAKEFLAGS= $(PYTHON) tests/run.py

SOURCES := $(sort $(wildcard src/*/*.cpp src/*/*/*.cpp))
# Most of a file's time goes on templates that its neighbours use too, so a folder's files are
# compiled as one. Their private names must therefore differ.
# Code that runs once, or mostly waits for the kernel, is built for size, unless the caller has flags
# of their own.
SMALL := $(filter $(addprefix src/,app/option% app/summary% app/convert% waits/% targets/% stops/% os/% \
  $(patsubst %,formats/%%,dump report svg top foreign speedscope pprof) formats/%_text.cpp \
  $(patsubst %,findings/%.cpp,finding graph long_waits requests scene shortages slowness)),$(SOURCES))
ALONE := $(if $(SEPARATE),$(SOURCES),src/app/main.cpp)
object_of = $(BUILD)/$(if $(filter $1,$(ALONE)),$(basename $1),$(dir $1)$(if $(filter $1,$(SMALL)),small,all)).o
OBJECTS := $(sort $(foreach source,$(SOURCES),$(call object_of,$(source))))
$(foreach source,$(SOURCES),$(eval $(call object_of,$(source)): $(source))\
  $(eval $(call object_of,$(source)): private MEMBERS += $(source)))
UNIT_OBJECTS := $(patsubst %.cpp,$(BUILD)/%.o,$(sort $(wildcard tests/unit/*.cpp)))

.PHONY: all programs deps demo test bench incidents clean
.DELETE_ON_ERROR:

all: $(BUILD)/stacksnap
programs: $(BUILD)/stacksnap $(BUILD)/unit-tests

$(BUILD)/stacksnap: $(OBJECTS)
	$(call say,LINK $@)$(LINK) -o $@ $^ $(LIBS)

$(BUILD)/unit-tests: $(UNIT_OBJECTS) $(filter-out %/app/main.o,$(OBJECTS))
	$(call say,LINK $@)$(LINK) -o $@ $^ $(LIBS)

$(BUILD)/%.o: %.cpp | $(BUILD)/libraries-found
	@mkdir -p $(@D)
	$(call say,CXX  $<)$(COMPILE) $(OBJECT_FLAGS) -MMD -MP -c -o $@ $<

$(filter %/all.o %/small.o,$(OBJECTS)): | $(BUILD)/libraries-found
	@mkdir -p $(@D)
	@printf '#include "%s"\n' $(MEMBERS:src/%=%) > $(@:.o=.cpp)
	$(if $(V)$(is_silent),,@printf 'CXX  %s\n' $(MEMBERS);)$(COMPILE) $(OBJECT_FLAGS) \
	  $(if $(findstring clang,$(CXX)),,-Wno-subobject-linkage) -MMD -MP -c -o $@ $(@:.o=.cpp)

ifeq ($(origin CXXFLAGS),file)
$(filter %/small.o,$(OBJECTS)): private OBJECT_FLAGS += -Os
endif

# Optimising the tests themselves would take longer than running them.
$(UNIT_OBJECTS): private OBJECT_FLAGS += -O0
$(UNIT_OBJECTS): | $(BUILD)/doctest-found

deps:
	@UNPACKED=$(UNPACKED) src/packaging/deps.sh install

# Whatever else is asked for waits for deps, under -j too.
AFTER_DEPS := $(filter deps,$(MAKECMDGOALS))

$(BUILD)/%-found: | $(AFTER_DEPS)
	@src/packaging/deps.sh check-$* $(LINK) $(INCLUDES)
	@mkdir -p $(@D) && touch $@
.PRECIOUS: $(BUILD)/%-found

$(BUILD)/demo: tests/targets/demo.c tests/targets/target.h | $(AFTER_DEPS)
	@mkdir -p $(@D)
	$(CC) -O2 -pthread -o $@ $<

demo: $(BUILD)/stacksnap $(BUILD)/demo
	$(BUILD)/stacksnap --flush end -o - -o $(BUILD)/demo.svg -- $(BUILD)/demo
	@echo "Open $(BUILD)/demo.svg in a browser for the flame graph."

test: programs
	$(RUN_TESTS) --build $(BUILD) $(TESTS)

bench: $(BUILD)/stacksnap
	$(PYTHON) tests/bench/run.py --build $(BUILD) $(BENCH)

incidents: $(BUILD)/stacksnap
	STACKSNAP=$(abspath $<) MAKEFLAGS= $(PYTHON) tests/incidents/run.py $(INCIDENTS)

clean:
	rm -rf $(BUILD)

include src/packaging/packaging.mk tests/checks.mk tests/vm/vm.mk
-include $(sort $(OBJECTS:.o=.d) $(SOURCES:%.cpp=$(BUILD)/%.d)) $(UNIT_OBJECTS:.o=.d)
