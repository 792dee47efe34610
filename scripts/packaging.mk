# Installing, and the packages of a release.
PREFIX ?= /usr/local
VERSION := $(shell sed -n 's/.*CUTRACE_VERSION "\(.*\)"/\1/p' src/base/common.h)
TARGET = $(DESTDIR)$(PREFIX)
DOCS = $(TARGET)/share/doc/cutrace
COMPLETION = $(TARGET)/share/bash-completion/completions/cutrace

# A cross build needs a copy that runs here.
HELP_FROM ?= $(BUILD)/cutrace
$(BUILD)/cutrace.1: scripts/manual $(HELP_FROM)
	scripts/manual $(HELP_FROM) > $@

install: all $(BUILD)/cutrace.1
	install -Dm755 $(BUILD)/cutrace "$(TARGET)/bin/cutrace"
	install -Dm644 $(BUILD)/libcutrace.so "$(TARGET)/lib/libcutrace.so"
	install -Dm644 $(BUILD)/cutrace.1 "$(TARGET)/share/man/man1/cutrace.1"
	install -Dm644 scripts/completion.bash "$(COMPLETION)"
	install -Dm644 -t "$(DOCS)" README.md LICENSE NOTICE
	install -Dm644 -t "$(DOCS)/docs" docs/*.md
	install -Dm644 -t "$(DOCS)/docs/tutorial" docs/tutorial/*.py
	install -Dm644 -t "$(DOCS)/docs/images" docs/images/*
	test ! -e /usr/share/doc/libdw-dev/copyright || scripts/licenses "$(DOCS)/licenses"
	test ! -e build/viewer/licenses.txt || \
		install -Dm644 build/viewer/licenses.txt "$(DOCS)/licenses/viewer.txt"

uninstall:
	rm -f "$(TARGET)/bin/cutrace" "$(TARGET)/lib/libcutrace.so" "$(COMPLETION)" \
		"$(TARGET)/share/man/man1/cutrace.1"
	rm -rf "$(DOCS)"

RELEASE_ARCH ?= $(ARCH)
RELEASE_CC ?= $$(scripts/sysroot $(RELEASE_ARCH) build/sysroot/$(RELEASE_ARCH))
RELEASE = build/release/$(RELEASE_ARCH)
NAME = cutrace-$(VERSION)-linux-$(RELEASE_ARCH)
DEBIAN_ARCH = $(subst x86_64,amd64,$(subst aarch64,arm64,$(RELEASE_ARCH)))
RELEASE_GOALS ?= all $(RELEASE)/cutrace.1 $(RELEASE)/cutrace.o
# A package names no folder of the machine that built it.
RELEASE_FLAGS = -ffile-prefix-map=$(CURDIR)=.
in_release = cc="$(RELEASE_CC)" && $(MAKE) BUILD=$(RELEASE) CC="$$cc" HELP_FROM=$(BUILD)/cutrace \
	CFLAGS='$(CFLAGS) $(RELEASE_FLAGS)'

# The LGPL asks that whoever gets a package can link it against other builds of those libraries.
$(BUILD)/cutrace.o: $(CLI_OBJECTS) $(BUILD)/obj/without_tls.o
	$(CC) -r -nostdlib -Wl,--strip-debug -o $@ $^

install-package: install $(BUILD)/cutrace.o
	install -Dm644 $(BUILD)/cutrace.o "$(TARGET)/lib/cutrace/cutrace.o"
	scripts/licenses "$(DOCS)/licenses" $(wildcard build/sysroot/$(RELEASE_ARCH)/debian/sources)

release: all
	+$(in_release) $(RELEASE_GOALS)

dist: release
	rm -rf $(RELEASE)/$(NAME)
	+$(in_release) install-package DESTDIR= PREFIX=$(RELEASE)/$(NAME)
	tar -C $(RELEASE) --owner=0 --group=0 -czf build/$(NAME).tar.gz $(NAME)

# It holds what the tarball does. The tools are installed under build/ at first use.
PACKAGER = build/conda/packaging
WHEEL = build/cutrace-$(VERSION)-py3-none-manylinux_2_28_$(RELEASE_ARCH).whl
$(PACKAGER)/bin/auditwheel:
	micromamba create -qy -p $(PACKAGER) --override-channels -c conda-forge \
		python=3.12 pip python-build hatchling auditwheel rattler-build

wheel: dist $(PACKAGER)/bin/auditwheel
	WHEEL_PREFIX=$(RELEASE)/$(NAME) WHEEL_PLATFORM=manylinux_2_28_$(RELEASE_ARCH) \
		$(PACKAGER)/bin/python -m build --wheel --no-isolation --outdir build >/dev/null
	$(PACKAGER)/bin/auditwheel show $(WHEEL) | tr -s '\n ' ' ' | \
		grep -qE 'consistent with the following platform tag: "manylinux_2_(5|1[27]|2[4-8])_' || \
		{ $(PACKAGER)/bin/auditwheel show $(WHEEL); rm $(WHEEL); exit 1; }

conda: wheel
	WHEEL_FILE=$(abspath $(WHEEL)) WHEEL_VERSION=$(VERSION) $(PACKAGER)/bin/rattler-build build \
		--recipe scripts/conda --output-dir build/conda-package -c conda-forge

deb: release
	rm -rf $(RELEASE)/deb
	+$(in_release) install-package DESTDIR=$(RELEASE)/deb PREFIX=/usr
	gzip -9n $(RELEASE)/deb/usr/share/man/man1/cutrace.1
	cp NOTICE $(RELEASE)/deb/usr/share/doc/cutrace/copyright
	install -dm755 $(RELEASE)/deb/DEBIAN
	sed 's/@VERSION@/$(VERSION)/; s/@ARCH@/$(DEBIAN_ARCH)/' scripts/debian.control \
		> $(RELEASE)/deb/DEBIAN/control
	dpkg-deb --root-owner-group -Zxz -b $(RELEASE)/deb build/cutrace_$(VERSION)_$(DEBIAN_ARCH).deb

.PHONY: install install-package uninstall release dist deb wheel conda
