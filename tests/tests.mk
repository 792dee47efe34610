# The simulated driver, the test programs, and the targets that run them.
T = $(BUILD)/tests
API = $(call objects,$(wildcard src/api/*.c) src/base/os/files.c src/base/os/peek.c src/base/os/shield.c)
SIM = $(T)/sim/libcuda.so.1
AS_DRIVER = -shared -Wl,-soname,libcuda.so.1,-Bsymbolic
program = $(call objects,$(addprefix tests/programs/,$(1)))

$(BUILD)/obj/tests/%.o: tests/%.c
	@mkdir -p $(@D)
	$(COMPILE) -fexceptions -c -o $@ $<

# Sanitizers make these two too slow to build, and have nothing to find in them.
$(call objects,tests/sim/echo tests/sim/stubs): override CFLAGS = -O0
$(call objects,tests/sim/echo tests/sim/stubs): override SANITIZE =

# A tail call would take a fault's own frame off the stack.
$(call program,faults ranks endings): override CFLAGS += -fno-optimize-sibling-calls

define link
@mkdir -p $(@D)
$(LINK) -o $@ $^ -pthread -ldl
endef

$(SIM): $(call objects,$(filter-out %/echo.c,$(wildcard tests/sim/*.c))) $(API)
	$(link) $(AS_DRIVER)
$(T)/echo/libcuda.so.1: $(call objects,tests/sim/echo)
	$(link) -shared -Wl,-soname,libcuda.so.1,-Bsymbolic-functions
$(T)/old/libcuda.so.1: $(call objects,tests/libraries/old_driver)
	$(link) $(AS_DRIVER) -Wl,--hash-style=sysv

$(T)/linked: $(call program,scenario gpu arguments volume updates streams lifetime surroundings \
		linked_lookups timeline transfers annotations leaks leak_model recorder faults dla parameters \
		short_cuts interruptions locked_memory contexts jobs places graphs few_queues \
		nccl ranks endings) $(SIM)
	$(link)
$(T)/dla/libcudla.so.1: $(call objects,tests/libraries/cudla) $(SIM)
	$(link) -shared -Wl,-soname,libcudla.so.1,--default-symver
$(T)/linked_to_dla: tests/programs/dla.c $(call program,scenario gpu) $(T)/dla/libcudla.so.1 $(SIM)
	$(link) $(LANGUAGE) -DLINKS_DLA
$(T)/loader: $(call program,scenario loader locked_memory)
	$(link)
$(T)/cupti/libcupti.so.13: $(call objects,tests/libraries/cupti)
	$(link) -shared -Wl,-soname,libcupti.so.13,--default-symver
$(T)/cupti/client.so: $(call objects,tests/libraries/cupti_client) $(T)/cupti/libcupti.so.13
	$(link) -shared
$(T)/graph_model: $(call program,scenario graph_model) $(SIM)
	$(link)
$(T)/tensors: $(call program,scenario gpu tensors) $(T)/libc10.so $(SIM)
	$(link)
$(T)/every_source: $(call program,scenario gpu annotations nccl every_source) $(T)/libc10.so \
		$(T)/libtorch_cpu.so $(SIM) | $(T)/xla_cuda_plugin.so
	$(link)
$(T)/busy_loader: $(call program,scenario gpu busy_loader) $(SIM)
	$(link)
$(T)/demo: $(call program,scenario demo) $(SIM)
	$(link)
$(T)/whole_api: $(call program,whole_api) $(API) $(T)/echo/libcuda.so.1
	$(link)
$(T)/bench: $(call program,scenario gpu annotations nccl) $(call objects,$(wildcard tests/bench/*.c)) $(SIM)
	$(link)
$(T)/libbench.so: $(call program,scenario gpu) $(call objects,tests/bench/allocations) $(SIM)
	$(link) -shared

$(T)/librefuser.so: $(call program,scenario)
	$(link) -shared

$(T)/lib%.so: $(BUILD)/obj/tests/libraries/%.o
	$(link) -shared
$(T)/libplugin.so: $(SIM)
$(T)/libplugin.so: private LDFLAGS += -Wl,--enable-new-dtags,-rpath,'$$ORIGIN/private'
$(T)/libearly_late.so $(T)/libc10_cuda.so $(T)/libcublas.so $(T)/librelay.so: $(SIM)
$(T)/xla_cuda_plugin.so: $(call objects,tests/libraries/xla_cuda_plugin) $(SIM)
	$(link) -shared
# Optimising would take the operator's frame off the stack.
$(T)/libtorch_cpu.so: tests/places/autograd.c
	$(link) -shared $(LANGUAGE) -O0 -fPIC -DPOINTER=SHARED -Wl,-soname,libtorch_cpu.so
$(T)/libc10_cuda.so: $(T)/libc10.so
$(T)/libc10.so: private LDFLAGS += -Wl,-soname,libc10.so
$(T)/private/libprivate.so: $(call objects,tests/libraries/impostor)
	$(link) -shared
$(T)/libdlsym_interposer.so: tests/libraries/interposer.c
	$(link) -shared $(LANGUAGE) -fPIC -DHOOKS_DLSYM

UNITS_OF_LIBRARY = $(addprefix src/preload/,budget/budget sources/timing/event_pair \
	session/pointees session/choices)
$(T)/unit: $(call objects,$(wildcard tests/unit/*.c) $(TOOLS) $(UNITS_OF_LIBRARY)) \
		$(call program,scenario)
	$(link) $(TOOL_LIBRARIES)

TEST_LIBRARIES = plugin impostor lazy_stub interposer dlsym_interposer counting_malloc early_late \
	c10_cuda cublas relay false_python bad_storage interrupted_loader interrupted_locks refuser
test-programs: all $(addprefix $(T)/,linked linked_to_dla loader demo tensors every_source \
	busy_loader graph_model cupti/client.so whole_api unit old/libcuda.so.1 \
	private/libprivate.so xla_cuda_plugin.so $(TEST_LIBRARIES:%=lib%.so))

# -Og builds in half the time of -O1 under these two, and -g1 still gives a report its lines.
asan-programs: page
	$(MAKE) BUILD=$(BUILD)/asan CFLAGS='-Og -g1' test-programs \
		SANITIZE='-fsanitize=address,undefined -fno-sanitize-recover=all'
# The thread sanitizer cannot be combined with the others, and has only the library to watch.
tsan-programs:
	$(MAKE) BUILD=$(BUILD)/tsan CFLAGS='-O1 -g1' SANITIZE='-fsanitize=thread' \
		$(BUILD)/tsan/libcutrace.so $(BUILD)/tsan/tests/linked

# Debian's libgcc_s, which only the tests use, wants a newer glibc than the release does.
arm-programs: all
	LDFLAGS=-Wl,--allow-shlib-undefined CPPFLAGS=-mbranch-protection=standard \
		$(MAKE) release RELEASE_ARCH=aarch64 RELEASE=build/aarch64 RELEASE_FLAGS=-g1 \
		RELEASE_GOALS=test-programs

FUZZERS = $(basename $(notdir $(wildcard tests/fuzz/*.c)))
FUZZ_SECONDS ?= 60
$(FUZZERS:%=$(T)/fuzz_%): $(T)/fuzz_%: $(call objects,tests/fuzz/% $(TOOLS))
	$(link) $(TOOL_LIBRARIES) -fsanitize=fuzzer
fuzz-programs:
	$(MAKE) BUILD=$(BUILD)/fuzz CC=clang CFLAGS='-O1 -g1' $(FUZZERS:%=$(BUILD)/fuzz/tests/fuzz_%) \
		SANITIZE='-fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all'

# Each target runs for the whole time, and -j runs them at once. The corpus is kept between runs.
fuzz: $(FUZZERS:%=fuzz-%)
$(FUZZERS:%=fuzz-%): fuzz-%: fuzz-programs all $(T)/linked
	TEST_BUILD=$(BUILD) PYTHONPATH=tests $(PYTHON) tests/fuzz/seeds.py $* $(BUILD)/fuzz/seeds/$*
	mkdir -p $(BUILD)/fuzz/corpus/$*
	$(BUILD)/fuzz/tests/fuzz_$* -max_total_time=$(FUZZ_SECONDS) -timeout=120 -print_final_stats=1 \
		-artifact_prefix=$(BUILD)/fuzz/$*- $(BUILD)/fuzz/corpus/$* $(BUILD)/fuzz/seeds/$*

has = $(shell command -v $(1))
RELEASES = $(if $(call has,micromamba),dist deb wheel $(if $(call has,aarch64-linux-gnu-gcc),arm-programs))
# Many tests mostly wait, so there are more workers than cores. conftest.py orders their work.
WORKERS ?= $(shell echo $$(($$(nproc) * 2)))
PYTEST = $(PYTHON) -m pytest -q -n $(WORKERS) --dist=loadgroup --ignore=tests/gpu tests
test: test-programs asan-programs tsan-programs fuzz-programs $(RELEASES)
	TEST_BUILD=$(BUILD) $(PYTEST)

quick-test: test-programs
	TEST_BUILD=$(BUILD) $(PYTEST) --only=quick

# The report is made even if a test fails. A thread that runs on at exit can make a branch's count
# negative, and gcovr's warnings of that go to a log.
COVERED = $(BUILD)/coverage
coverage: page
	$(MAKE) BUILD=$(COVERED) CFLAGS='-Og -g --coverage -fprofile-update=atomic' test-programs
	find $(COVERED) -name '*.gcda' -delete
	mkdir -p $(COVERED)/html
	TEST_BUILD=$(COVERED) $(PYTEST) --only=coverage; status=$$?; \
		gcovr -j $$(nproc) --filter src/ --print-summary --gcov-ignore-parse-errors \
		--html-details $(COVERED)/html/index.html $(COVERED)/obj/src \
		2> $(COVERED)/gcovr.log && exit $$status

# The python3 on the PATH is the one that has PyTorch and the rest.
gpu-test: all wheel $(T)/demo $(T)/graph_model
	TEST_BUILD=$(BUILD) python3 -m pytest -s tests/gpu

# The targets are set beside the first release. A checkout with no history can name a build of it.
FIRST_RELEASE ?= $(BUILD)/first-release/build/libcutrace.so
$(BUILD)/first-release/build/libcutrace.so:
	mkdir -p $(BUILD)/first-release
	git archive ed9a71c | tar -x -C $(BUILD)/first-release
	$(MAKE) -C $(BUILD)/first-release BUILD=build build/libcutrace.so

GPU_BENCH = TEST_BUILD=$(BUILD) PYTHONPATH=tests:tests/gpu python3 tests/gpu_bench
gpu-bench: all $(FIRST_RELEASE)
	$(GPU_BENCH)/overlap.py
	$(GPU_BENCH)/bench.py $(FIRST_RELEASE) $(OPTIONS)

bench: all $(T)/bench $(T)/libbench.so $(T)/linked
	TEST_BUILD=$(BUILD) PYTHONPATH=tests $(PYTHON) tests/bench/bench.py

soak: all $(T)/linked $(T)/every_source
	TEST_BUILD=$(BUILD) PYTHONPATH=tests $(PYTHON) tests/bench/soak.py

.PHONY: quick-test coverage fuzz fuzz-programs $(FUZZERS:%=fuzz-%)
.PHONY: test-programs asan-programs tsan-programs arm-programs test gpu-test gpu-bench bench soak
# Naming none would cover the viewer's page too, which would then not be made just for being missing.
.SECONDARY: $(call objects,$(wildcard tests/libraries/*.c))
