# The ways that stacksnap leaves this tree: installed, as one static file, or as a package.
.PHONY: install uninstall static test-static deb test-packages

BINDIR ?= $(PREFIX)/bin
DATADIR ?= $(PREFIX)/share
MANDIR ?= $(DATADIR)/man
BASH_COMPLETION_DIR ?= $(DATADIR)/bash-completion/completions
ZSH_COMPLETION_DIR ?= $(DATADIR)/zsh/site-functions
FISH_COMPLETION_DIR ?= $(DATADIR)/fish/vendor_completions.d

# Calls $1 with the mode, the source and the destination of each file.
define each_installed_file
$(call $1,755,$(BUILD)/stacksnap,$(BINDIR)/stacksnap)
$(call $1,644,man/stacksnap.1,$(MANDIR)/man1/stacksnap.1)
$(call $1,644,man/stacksnap-json.5,$(MANDIR)/man5/stacksnap-json.5)
$(call $1,644,man/stacksnap-findings.7,$(MANDIR)/man7/stacksnap-findings.7)
$(call $1,644,man/stacksnap-runtimes.7,$(MANDIR)/man7/stacksnap-runtimes.7)
$(call $1,644,man/stacksnap-limits.7,$(MANDIR)/man7/stacksnap-limits.7)
$(call $1,644,completions/stacksnap.bash,$(BASH_COMPLETION_DIR)/stacksnap)
$(call $1,644,completions/stacksnap.zsh,$(ZSH_COMPLETION_DIR)/_stacksnap)
$(call $1,644,completions/stacksnap.fish,$(FISH_COMPLETION_DIR)/stacksnap.fish)
endef
install_file = install -D -m $1 $2 "$(DESTDIR)$3"
remove_file = rm -f "$(DESTDIR)$3"

install: $(BUILD)/stacksnap
	$(call each_installed_file,install_file)

uninstall:
	$(call each_installed_file,remove_file)

# libgcc_eh comes before libunwind, which would take over C++ exceptions. Debian has no libfmt.a.
STATIC_LIBS = -ldw -lelf -lunwind-ptrace -lunwind-generic -lgcc_eh -lunwind -liberty -lz -llzma \
  -lbz2 -lzstd -pthread

$(BUILD)/src/packaging/fmt.o: src/packaging/fmt.cc | $(BUILD)/libraries-found
	@mkdir -p $(@D)
	$(call say,CXX  $<)$(COMPILE) -Wno-attributes -c -o $@ $<

$(BUILD)/stacksnap-static: $(OBJECTS) $(BUILD)/src/packaging/fmt.o
	$(call say,LINK $@)$(LINK) -static -s -Wl,--gc-sections -o $@ $^ $(STATIC_LIBS)

static: $(BUILD)/stacksnap-static

test-static: $(BUILD)/stacksnap-static
	STACKSNAP=$(abspath $<) $(RUN_TESTS) --build $(BUILD) --exclude unit $(TESTS)

deb: $(BUILD)/stacksnap
	rm -rf $(BUILD)/deb
	$(MAKE) install DESTDIR=$(abspath $(BUILD))/deb/debian/stacksnap PREFIX=/usr \
	  ZSH_COMPLETION_DIR=/usr/share/zsh/vendor-completions
	src/packaging/deb.sh $(BUILD)

test-packages: static deb
	STACKSNAP=$(abspath $(BUILD))/stacksnap $(PYTHON) tests/packages/check.py $(BUILD)
