# Each target installs what it needs. docs/development.md has the details.
PRESET ?= release
BUILD := $(if $(filter release,$(PRESET)),build,build-$(PRESET))
VENV := .venv
BIN := $(VENV)/bin
DIGITS := examples/digits
CHAT := $(BUILD)/chat
BENCH := $(BUILD)/bench
CONTEXT := 1024
QUESTION ?= Why is the sky blue?
export QUESTION
CPP_FILES = $(shell find include src tests examples benchmarks -name '*.h' -o -name '*.cpp')
SHADERS = $(wildcard src/engines/vulkan/shaders/*.comp src/engines/vulkan/shaders/*.glsl)

.PHONY: build demo chat test unit-test lint format bench gpu-benchmark clean configure
.PHONY: lint-tools test-tools

build: configure
	cmake --build $(BUILD) --target taper read_digit generate

configure:
	@scripts/install_packages.sh build
	@scripts/install_from_conda.sh shaderc || echo "note: building with the system's glslc" >&2
	@cmake --preset $(PRESET) --log-level=WARNING

demo: build
	$(BUILD)/taper compile $(DIGITS)/digits.pt2 -o $(BUILD)/digits.pte
	$(BUILD)/taper run $(BUILD)/digits.pte -i $(DIGITS)/seven.npy
	$(BUILD)/read_digit $(BUILD)/digits.pte $(DIGITS)/two.txt $(DIGITS)/four.txt $(DIGITS)/seven.txt

chat: build $(CHAT)/decode.pt2
	$(BUILD)/taper compile $(CHAT)/prefill.pt2 --method decode=$(CHAT)/decode.pt2 \
		--constant get_max_seq_len=$(CONTEXT) -o $(CHAT)/model.pte
	$(BIN)/python examples/chat/chat.py $(BUILD)/generate $(CHAT)/model.pte -- "$$QUESTION"

$(CHAT)/decode.pt2: examples/chat/export.py | $(VENV)/test.stamp
	$(BIN)/python $< $(CHAT) --context $(CONTEXT)

test-tools:
	@scripts/install_packages.sh test
	@scripts/install_from_conda.sh shaderc
	@scripts/install_from_conda.sh lavapipe

unit-test: test-tools configure $(VENV)/openvino.stamp
	@cmake --preset $(PRESET) --log-level=ERROR >/dev/null  # Finds what test-tools installed.
	cmake --build $(BUILD)
	VIRTUAL_ENV=$(abspath $(VENV)) ctest --test-dir $(BUILD) --output-on-failure --no-tests=error --parallel 2

test: unit-test $(VENV)/test.stamp
	TAPER_BUILD=$(BUILD) $(BIN)/pytest --numprocesses auto --maxprocesses 8 --dist loadgroup

lint-tools: $(VENV)/lint.stamp viewer/node_modules/.package-lock.json
	@scripts/install_packages.sh lint

lint: build lint-tools $(VENV)/test.stamp
	@clang-format-19 --dry-run --Werror $(CPP_FILES) $(SHADERS)
	$(BIN)/ruff format --check
	$(BIN)/ruff check
	$(BIN)/mypy
	$(BIN)/python scripts/check_layers.py
	npm --prefix viewer --silent run lint
	@printf '%s\n' $(filter %.cpp,$(CPP_FILES)) | xargs -P "$$(nproc)" -n 1 \
		clang-tidy-22 -p $(BUILD) --quiet --extra-arg=-fno-caret-diagnostics

format: lint-tools
	@clang-format-19 -i $(CPP_FILES) $(SHADERS)
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format
	npm --prefix viewer --silent run format

# With ARGS it measures only what they choose, and leaves the manual alone.
bench: build test-tools $(BENCH)
	@scripts/install_packages.sh benchmark
	@scripts/install_from_conda.sh llama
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

gpu-benchmark: configure
	cmake --build $(BUILD) --target gpu_benchmark
	$(BUILD)/gpu_benchmark $(ARGS)

clean:
	rm -rf build build-* $(VENV) viewer/node_modules

$(BIN)/uv:
	@scripts/install_packages.sh python
	python3 -m venv $(VENV)
	$(BIN)/python -m pip install --quiet uv

$(VENV)/%.stamp: requirements/%.txt requirements/test.txt requirements/openvino.txt | $(BIN)/uv
	$(BIN)/uv pip install --quiet --python $(VENV) --requirement $<
	@touch $@

# Only the linters need Node.js. One from elsewhere than Debian brings its own npm.
viewer/node_modules/.package-lock.json: viewer/package-lock.json
	@command -v npm >/dev/null || scripts/install_packages.sh node
	npm --prefix viewer ci --ignore-scripts --no-audit --no-fund --loglevel=error
