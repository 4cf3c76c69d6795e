# The runtime as WebAssembly. The Makefile includes this, and web/targets.mk makes a package of it.
.PHONY: wasm wasm-configure wasm-test
export EM_BINARYEN_ROOT := $(abspath .cache/binaryen)

wasm-configure: build-tools
	@for tool in emscripten binaryen highway; do scripts/install_from_conda.sh $$tool || exit; done
	@scripts/install_libraries.sh wasm
	@cmake --preset wasm --log-level=WARNING

wasm: wasm-configure
	cmake --build build-wasm --target taper_modules

wasm-test: wasm-configure
	cmake --build build-wasm
	$(CTEST) build-wasm
