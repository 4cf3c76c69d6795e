# Each target installs what it needs. docs/development.md has the details.
PRESET ?= release
BUILD := $(if $(filter release,$(PRESET)),build,build-$(PRESET))
PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
DIGITS := examples/digits
CHAT_MODEL ?= HuggingFaceTB/SmolLM2-135M-Instruct
CHAT := $(BUILD)/$(notdir $(CHAT_MODEL)).pte
BENCH := $(BUILD)/bench
FUZZ := build-fuzz/work
CTEST := ctest --output-on-failure --no-tests=error --parallel 2 --test-dir
QUESTION ?= Why is the sky blue?
export QUESTION
CPP_FILES = $(shell find include src python tests examples benchmarks -name node_modules -prune \
	-o \( -name '*.h' -o -name '*.c' -o -name '*.cpp' \) -print)
TIDY := run-clang-tidy-22 -quiet -hide-progress -extra-arg=-fno-caret-diagnostics
SHIM := --manifest-path src/text/shim/Cargo.toml
export CARGO_TARGET_DIR ?= $(abspath build-cargo)
# Without its bytecode, each process that imports PyTorch spends ten seconds compiling it.
unexport PYTHONDONTWRITEBYTECODE
export PYTHONPYCACHEPREFIX := $(abspath $(VENV)/bytecode)
SHADERS = $(wildcard src/engines/vulkan/shaders/*.comp src/engines/vulkan/shaders/*.glsl)

.PHONY: build demo chat test unit-test lint format bench gpu-benchmark shapes-benchmark clean configure
.PHONY: gpu-kit sanitize-test threads-test arm arm-configure arm-test fuzz scaling operator-sweep lint-tools test-tools
.PHONY: downloads slow-tests build-tools precision-benchmark int8-benchmark language-benchmark speech-benchmark

build: configure
	cmake --build $(BUILD) --target taper taper_libraries read_digit

build-tools:
	@scripts/install_packages.sh build
	@scripts/install_from_conda.sh shaderc || echo "note: building with the system's glslc" >&2

configure: build-tools
	@scripts/install_rust.sh
	@cmake --preset $(PRESET) --log-level=WARNING -DTAPER_WITH_TEXT=ON

# It does without Rust, unless another target has configured the build already.
demo: build-tools
	@cmake --preset $(PRESET) --log-level=WARNING
	cmake --build $(BUILD) --target taper read_digit
	$(BUILD)/taper compile $(DIGITS)/digits.pt2 -o $(BUILD)/digits.pte
	$(BUILD)/taper run $(BUILD)/digits.pte -i $(DIGITS)/seven.npy
	$(BUILD)/read_digit $(BUILD)/digits.pte $(DIGITS)/two.txt $(DIGITS)/four.txt $(DIGITS)/seven.txt

chat: build $(CHAT)
	$(BUILD)/taper chat $(CHAT) -- "$$QUESTION"

$(CHAT): | $(VENV)/test.stamp
	$(MAKE) wheel
	$(BIN)/uv pip install --quiet --python $(VENV) --reinstall --no-deps dist/*.whl
	$(BIN)/python -c 'import taper; taper.from_pretrained("$(CHAT_MODEL)", quantize="int8").save("$@")'

test-tools:
	@scripts/install_packages.sh test
	@scripts/install_from_conda.sh shaderc
	@scripts/install_from_conda.sh lavapipe

unit-test: test-tools configure $(VENV)/openvino.stamp
	@cmake --preset $(PRESET) --log-level=ERROR >/dev/null  # Finds what test-tools installed.
	cmake --build $(BUILD)
	VIRTUAL_ENV=$(abspath $(VENV)) $(CTEST) $(BUILD)

test: unit-test wheel $(VENV)/test.stamp
	$(BIN)/uv pip install --quiet --python $(VENV) --reinstall --no-deps dist/*.whl
	TAPER_BUILD=$(BUILD) $(BIN)/pytest --numprocesses auto --maxprocesses 8 --dist loadgroup $(ARGS)

# What the tests and the linters download, which CI fetches while it compiles.
downloads: $(addprefix $(VENV)/,test.stamp openvino.stamp wheel.stamp abi3/stamp) test-tools lint-tools

# Together these take longer than CI may.
slow-tests: sanitize-test threads-test arm-test

# OpenVINO's TBB must be told to open its libraries in a way that sanitizers allow.
sanitize-test:
	@scripts/install_packages.sh clang
	TBB_ENABLE_SANITIZERS=1 LSAN_OPTIONS='suppressions="$(abspath tests/support/leaks.txt)"' \
		$(MAKE) unit-test PRESET=sanitize

threads-test: build-tools
	@scripts/install_packages.sh clang
	@cmake --preset threads --log-level=WARNING
	cmake --build build-threads --target taper_tests
	$(CTEST) build-threads --tests-regex 'Thread|Session|State|Cancel|CApi' --exclude-regex '^Forked'

arm-configure: build-tools
	@scripts/install_packages.sh arm
	@scripts/install_libraries.sh aarch64
	@cmake --preset aarch64 --log-level=WARNING

arm: arm-configure
	cmake --build build-aarch64 --target taper_libraries
	rm -rf dist/arm64 && cmake --install build-aarch64 --prefix dist/arm64 --component libraries

arm-test: arm-configure
	cmake --build build-aarch64
	$(CTEST) build-aarch64

# The seeds are the files that the Python tests make.
fuzz:
	@scripts/install_packages.sh clang
	[ -d $(FUZZ)/made ] || { mkdir -p $(FUZZ) && $(MAKE) test ARGS=--basetemp=$(FUZZ)/made; }
	@cmake --preset fuzz --log-level=WARNING
	cmake --build build-fuzz --target taper_fuzz
	$(BIN)/python scripts/fuzz.py $(FUZZ) $(FUZZ)/made $(ARGS)

lint-tools: $(VENV)/lint.stamp viewer/node_modules/.package-lock.json
	@scripts/install_packages.sh lint
	@scripts/install_rust.sh lint

# `cargo clippy` would check every dependency again. Its driver can use those that are built.
lint: build wheel lint-tools $(VENV)/test.stamp
	@clang-format-19 --dry-run --Werror $(CPP_FILES) $(SHADERS)
	$(BIN)/ruff format --check
	$(BIN)/ruff check
	$(BIN)/mypy
	$(BIN)/python scripts/check_layers.py
	npm --prefix viewer --silent run lint
	cargo fmt $(SHIM) --check
	RUSTC_WORKSPACE_WRAPPER=clippy-driver cargo rustc $(SHIM) --release --locked --quiet \
		--crate-type rlib -- -Copt-level=0 -Dwarnings
	@cmake --preset lint --log-level=ERROR >/dev/null
	$(TIDY) -p build-lint '^(?!.*/build-lint/generated/)'
	$(TIDY) -p build-wheel /python/units/
	clang-tidy-22 --quiet tests/consumer/run.c -- -std=c99 -Iinclude
	clang-tidy-22 --quiet tests/consumer/*.cpp -- -std=c++20 -Iinclude

format: lint-tools web-format
	@clang-format-19 -i $(CPP_FILES) $(SHADERS)
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format
	npm --prefix viewer --silent run format
	cargo fmt $(SHIM)

# With ARGS it measures only what they choose, and leaves the manual alone.
bench: build test-tools $(BENCH)
	@scripts/install_packages.sh benchmark
	cmake --build $(BUILD) --target machine_limits profile_benchmark gpu_benchmark
	VIRTUAL_ENV=$(abspath $(VENV)) $(BUILD)/taper bench run benchmarks/suite.toml \
		--artifacts $(BENCH) $(or $(ARGS),-o $(BENCH)/results.json)
ifeq ($(ARGS),)
	$(BUILD)/taper bench report $(BENCH)/results.json -o $(BENCH)/report.html
	$(BIN)/python benchmarks/figures.py $(BENCH)/results.json --build $(BUILD) --artifacts $(BENCH)
endif

# What other versions of the peers converted is of no use.
$(BENCH): $(VENV)/benchmark.stamp
	rm -rf $@ && mkdir -p $@

scaling: build $(VENV)/test.stamp
	@scripts/install_packages.sh benchmark
	$(BIN)/python benchmarks/scaling.py $(BUILD)/taper $(ARGS)

shapes-benchmark: wheel $(VENV)/benchmark.stamp
	$(BIN)/uv pip install --quiet --python $(VENV) --reinstall --no-deps dist/*.whl
	$(BIN)/python benchmarks/peers/shapes.py $(ARGS)

precision-benchmark: wheel $(VENV)/benchmark.stamp
	$(BIN)/uv pip install --quiet --python $(VENV) --reinstall --no-deps dist/*.whl
	PYTHONPATH=benchmarks $(BIN)/python benchmarks/peers/precision.py $(ARGS)

int8-benchmark: wheel $(VENV)/benchmark.stamp
	@scripts/install_packages.sh benchmark
	$(BIN)/uv pip install --quiet --python $(VENV) --reinstall --no-deps dist/*.whl
	PYTHONPATH=benchmarks $(BIN)/python benchmarks/peers/int8.py $(ARGS)

language-benchmark: build
language-benchmark: override ARGS += --taper $(BUILD)/taper
language-benchmark speech-benchmark: %-benchmark: wheel $(VENV)/benchmark.stamp $(VENV)/generation/stamp
	@scripts/install_packages.sh benchmark
	$(BIN)/uv pip install --quiet --python $(VENV) --reinstall --no-deps dist/*.whl
	PYTHONPATH=benchmarks/peers $(BIN)/python benchmarks/$*.py $(ARGS)

operator-sweep: build $(VENV)/test.stamp
	$(BIN)/python benchmarks/operators/sweep.py $(BUILD)/taper $(ARGS)

gpu-benchmark: configure
	cmake --build $(BUILD) --target gpu_benchmark
	$(BUILD)/gpu_benchmark $(ARGS)

gpu-kit: configure
	@scripts/install_packages.sh gpu-kit
	cmake --build $(BUILD) --target gpu_benchmark gpu_tests
	rm -rf $(BUILD)/gpu-kit
	scripts/pack_gpu_kit.sh $(BUILD)/gpu_benchmark $(BUILD)/gpu_tests $(BUILD)/gpu-kit

clean:
	rm -rf build build-* dist $(VENV) $(addsuffix /node_modules,viewer web benchmarks/web)

$(BIN)/uv:
	@scripts/install_packages.sh python
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet uv

$(VENV)/%.stamp: requirements/%.txt requirements/test.txt requirements/openvino.txt | $(BIN)/uv
	$(BIN)/uv pip install --quiet --python $(VENV) --requirement $<
	@touch $@

# Without bytecode, the peers' first token would wait for Python's compiler.
$(VENV)/generation/stamp: requirements/generation.txt | $(BIN)/uv
	$(BIN)/uv venv --quiet --clear --python $(VENV) $(@D)
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(@D) --requirement $<
	@touch $@

# Only the linters need Node.js. One from elsewhere than Debian brings its own npm.
viewer/node_modules/.package-lock.json: viewer/package-lock.json
	@command -v npm >/dev/null || scripts/install_packages.sh node
	npm --prefix viewer ci --ignore-scripts --no-audit --no-fund --loglevel=error

include python/targets.mk cmake/wasm.mk cmake/windows.mk web/targets.mk
