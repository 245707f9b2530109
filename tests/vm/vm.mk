# Other machines: the AArch64 build, and the tests on Debian's kernels under qemu.
.PHONY: cross test-vm test-vm-amd64 test-vm-arm64

CROSS_ROOT := build/sysroots/arm64-libraries
CROSS_CXX ?= clang++
CROSS_CXXFLAGS ?= -O2 -g
CROSS_BUILD ?= $(BUILD)/arm64

$(CROSS_ROOT)/.complete:
	tests/vm/sysroot.sh arm64 $(@D) libc6-dev libstdc++-12-dev $$(src/packaging/deps.sh list)

cross: $(CROSS_ROOT)/.complete
	$(MAKE) programs BUILD=$(CROSS_BUILD) CXXFLAGS="$(CROSS_CXXFLAGS)" LDFLAGS=-fuse-ld=lld \
	  CXX="$(CROSS_CXX) --target=aarch64-linux-gnu --sysroot=$(CROSS_ROOT)"

test-vm-amd64: programs
	$(PYTHON) tests/vm/run.py amd64 --build $(BUILD) $(TESTS)

test-vm-arm64: cross
	$(PYTHON) tests/vm/run.py arm64 --build $(CROSS_BUILD) $(TESTS)

# One after the other: each guest has two processors.
test-vm:
	$(MAKE) test-vm-amd64
	$(MAKE) test-vm-arm64
