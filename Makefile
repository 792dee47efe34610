# `make` builds the product, and needs no CUDA toolkit. docs/development.md lists the other targets.
BUILD ?= build
CFLAGS ?= -O2 -g
WARNINGS = -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wformat=2
LANGUAGE = -std=gnu11 -D_GNU_SOURCE -Isrc
COMPILE = $(CC) $(LANGUAGE) $(WARNINGS) $(CPPFLAGS) $(CFLAGS) $(SANITIZE) -fPIC -MMD -MP
LINK = $(CC) $(CFLAGS) $(SANITIZE) $(LDFLAGS)
PYTHON ?= /usr/bin/python3
ARCH := $(firstword $(subst -, ,$(shell $(CC) -dumpmachine)))

objects = $(patsubst %,$(BUILD)/obj/%.o,$(basename $(1)))
under = $(sort $(shell find $(addprefix src/,$(1)) -name '*.c'))
SHARED = $(filter-out src/base/memory_%,$(call under,base api format pool encode))
LIBRARY = $(filter-out %_reader.c,$(SHARED)) src/base/memory_pages.c $(call under,preload) \
	src/preload/hook/abi_$(ARCH).S
TOOLS = $(SHARED) src/base/memory_heap.c $(call under,support reader analysis rewrite output)

# All but glibc are linked statically, so that the two files run in any container.
LIBRARIES = -l:libzstd.a -l:libz.a -l:libiberty.a -pthread -ldl
LIBDW ?= -l:libdw.a -l:libelf.a -l:liblzma.a -l:libbz2.a
LIBMICROHTTPD ?= -l:libmicrohttpd.a $(BUILD)/obj/without_tls.o
TOOL_LIBRARIES = $(LIBDW) -l:libsqlite3.a $(LIBRARIES) -lm

all: $(BUILD)/libcutrace.so $(BUILD)/cutrace

# What is linked in is hidden, so that it displaces none of the program's own libraries. Binding
# now keeps the loader out of signal handlers.
$(BUILD)/libcutrace.so: $(call objects,$(LIBRARY)) src/preload/hook/exports.map
	$(LINK) -shared -o $@ $(filter %.o,$^) $(LIBRARIES) \
		-Wl,--version-script=src/preload/hook/exports.map,--exclude-libs,ALL,--gc-sections \
		-Wl,-soname,libcutrace.so,-z,now,-z,nodelete,-z,defs

CLI_OBJECTS = $(call objects,$(TOOLS) $(call under,server cli))
$(BUILD)/cutrace: $(CLI_OBJECTS) $(filter %.o,$(LIBMICROHTTPD))
	$(LINK) -o $@ $(CLI_OBJECTS) $(LIBMICROHTTPD) $(TOOL_LIBRARIES)

$(BUILD)/obj/without_tls.o: scripts/without-tls
	@mkdir -p $(@D)
	$< "$$($(CC) -print-file-name=libmicrohttpd.a)" > $(@:.o=.c)
	$(CC) -fPIC -fvisibility=hidden $(CPPFLAGS) -c -o $@ $(@:.o=.c)

# Without npm, or if it fails, all else is still built, and `cutrace view` says what is missing.
NPM := $(shell command -v npm)
PAGE = build/viewer/page.html
PAGE_SOURCES = $(wildcard viewer/src/* viewer/*.json) viewer/build.js
$(PAGE): $(PAGE_SOURCES)
	-cd viewer && { test node_modules -nt package-lock.json || npm ci --silent --ignore-scripts; } && \
		node build.js
page: $(if $(NPM),$(PAGE))
$(BUILD)/obj/src/server/page.o: $(if $(NPM),$(PAGE))
$(BUILD)/obj/src/server/page.o: private CPPFLAGS += $$(test -s $(PAGE) && echo -DPAGE_FILE='"$(PAGE)"')

$(BUILD)/obj/src/%.o: src/%.c
	@mkdir -p $(@D)
	$(COMPILE) -fvisibility=hidden -c -o $@ $<

$(BUILD)/obj/src/%.o: src/%.S
	@mkdir -p $(@D)
	$(CC) $(LANGUAGE) $(CPPFLAGS) $(CFLAGS) -MMD -MP -c -o $@ $<

table:
	@test -n "$(CUDA_INCLUDE)" || { echo "set CUDA_INCLUDE to the folder that holds cuda.h"; exit 2; }
	@mkdir -p $(BUILD)
	PYTHONPATH=scripts $(PYTHON) -m api_table $(CUDA_INCLUDE) > $(BUILD)/cuda.def
	mv $(BUILD)/cuda.def src/api/cuda.def

# For clangd and its like. It is made anew each time, since files come and go.
ENTRY = {"directory": "$(CURDIR)", "file": "&", "command": "$(CC) $(LANGUAGE) $(WARNINGS) -c &"}
compile_commands.json:
	find src tests -name '*.c' | sort | sed 's|.*|$(ENTRY)|; 1s/^/[/; 1!s/^/,/; $$s/$$/]/' > $@

clean:
	rm -rf $(BUILD)

include scripts/packaging.mk
-include tests/tests.mk
-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)

.PHONY: all page table compile_commands.json clean
.DELETE_ON_ERROR:
