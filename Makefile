# Everything that is built goes under $(BUILD).
BUILD ?= build
CXXFLAGS ?= -O2 -g
PYTHON ?= python3

WARNINGS := -Wall -Wextra -Wshadow -Wno-missing-field-initializers
ALL_CXXFLAGS = -std=c++20 -pthread -Isrc $(WARNINGS) $(CPPFLAGS) $(CXXFLAGS)
# Not -lunwind: it would take over C++ exceptions.
LIBS := -ldw -lelf -lunwind-ptrace -lunwind-generic -liberty -lfmt -lz -llzma -pthread

SOURCES := $(sort $(wildcard src/*/*.cpp src/*/*/*.cpp))
OBJECTS := $(SOURCES:%.cpp=$(BUILD)/%.o)
MAIN := $(BUILD)/src/app/main.o
UNIT_OBJECTS := $(patsubst %.cpp,$(BUILD)/%.o,$(sort $(wildcard tests/unit/*.cpp)))

.PHONY: all test clean
all: $(BUILD)/stacksnap

$(BUILD)/stacksnap: $(OBJECTS)
	$(CXX) $(CXXFLAGS) $(LDFLAGS) -o $@ $^ $(LIBS)

$(BUILD)/unit-tests: $(UNIT_OBJECTS) $(filter-out $(MAIN),$(OBJECTS))
	$(CXX) $(CXXFLAGS) $(LDFLAGS) -o $@ $^ $(LIBS)

# Optimising the tests themselves would take longer than running them.
$(UNIT_OBJECTS): ALL_CXXFLAGS += -O0

$(BUILD)/%.o: %.cpp
	@mkdir -p $(@D)
	$(CXX) $(ALL_CXXFLAGS) -MMD -MP -c -o $@ $<

test: $(BUILD)/stacksnap $(BUILD)/unit-tests
	$(PYTHON) tests/run.py --build $(BUILD) $(TESTS)

clean:
	rm -rf $(BUILD)

-include $(OBJECTS:.o=.d) $(UNIT_OBJECTS:.o=.d)
