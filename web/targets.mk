# The npm package. The Makefile includes this. docs/web.md is its manual.
.PHONY: web web-tools web-test web-demo web-lint web-format web-benchmark web-compiler
WEB_OUT := build-wasm
CPP_FILES += $(wildcard web/native/*.cpp)
# Debian's Node is too old for these tools, so they get the one that comes with Emscripten.
NODE := $(abspath .cache/emscripten/bin/node)
OLDEST_NODE := $(abspath .cache/node20/bin/node)
NPM := PATH="$(dir $(NODE)):$$PATH" npm --no-audit --no-fund --no-update-notifier --loglevel=error
NODE_TEST := --test --test-reporter=spec --test-concurrency=1 --test-timeout=300000

web: wasm web/node_modules/.package-lock.json
	$(NODE) web/tools/build.ts $(WEB_OUT)/web $(WEB_OUT)/package
	mkdir -p dist && rm -f dist/taper-pte-*.tgz
	$(NPM) pack ./$(WEB_OUT)/package --pack-destination dist

# What follows uses the package as its users get it.
web-tools: web
	rm -rf web/node_modules/taper-pte web/node_modules/.vite
	$(NPM) --prefix web install --no-save --ignore-scripts --offline ./dist/taper-pte-*.tgz

web-test: wasm-test web-tools $(WEB_OUT)/models/stamp
	@scripts/install_packages.sh browser
	@scripts/install_from_conda.sh node20
	$(OLDEST_NODE) $(NODE_TEST) web/test/node.test.js
	$(NODE) $(NODE_TEST) $(filter-out %/demo.test.js,$(wildcard web/test/*.test.js))

# With CHECK=1, Chromium draws on the page, and then it ends.
web-demo: web-tools $(WEB_OUT)/demo/digits.pte
ifdef CHECK
	@scripts/install_packages.sh browser
	$(NODE) $(NODE_TEST) web/test/demo.test.js
else
	$(NODE) web/node_modules/.bin/vite web/demo $(ARGS)
endif

web-lint web-format: web-%: web/node_modules/.package-lock.json
	$(NPM) --prefix web --silent run $*

web-benchmark: web-tools web-compiler benchmarks/web/node_modules/.package-lock.json
web-benchmark: $(VENV)/benchmark.stamp $(VENV)/litert/stamp
	@scripts/install_packages.sh browser
	PYTHONPATH=benchmarks:benchmarks/peers $(NODE) --no-warnings benchmarks/web/race.ts $(ARGS) -- \
		$(BIN)/python benchmarks/web/export.py --taper $(BUILD)/taper --litert-python $(VENV)/litert/bin/python

# It does without Rust, unless another target has configured the build already.
web-compiler: build-tools
	@cmake --preset $(PRESET) --log-level=WARNING
	cmake --build $(BUILD) --target taper

$(BUILD)/taper: web-compiler ;

$(WEB_OUT)/demo/digits.pte: $(DIGITS)/drawings.pt2 $(BUILD)/taper
	mkdir -p $(@D) && $(BUILD)/taper compile $< -o $@

$(WEB_OUT)/models/stamp: web/test/make_models.py $(BUILD)/taper $(VENV)/test.stamp
	rm -rf $(@D) && mkdir -p $(@D)
	$(BIN)/python $< $(BUILD)/taper $(@D)
	@touch $@

$(VENV)/litert/stamp: requirements/litert.txt | $(BIN)/uv
	$(BIN)/uv venv --quiet --clear --python $(VENV) $(@D)
	$(BIN)/uv pip install --quiet --python $(@D) --requirement $< --override $<
	@touch $@

web/node_modules/.package-lock.json benchmarks/web/node_modules/.package-lock.json: \
		%/node_modules/.package-lock.json: %/package-lock.json
	@scripts/install_from_conda.sh emscripten
	$(NPM) --prefix $* ci --ignore-scripts
