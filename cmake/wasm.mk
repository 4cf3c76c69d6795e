# The runtime as WebAssembly. The Makefile includes this, and web/targets.mk makes a package of it.
.PHONY: wasm wasm-configure wasm-test wasm-lint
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

# Only the sources that `make lint` cannot read.
wasm-lint: wasm-configure
	@scripts/install_packages.sh lint
	@printf '#include "%s"\n' $(wildcard src/base/os/wasm/*.cpp tests/*/wasm/*.cpp web/native/*.cpp) \
		src/engines/cpu/kernels/wasm_host.cpp src/engines/cpu/kernels/byte_sums-inl.h >build-wasm/lint.cpp
	clang-tidy-22 --quiet --header-filter='wasm[/_]|web/native|-inl.h' --exclude-header-filter='.cache/' \
		build-wasm/lint.cpp -- $$(.cache/emscripten/lib/emscripten-*/em++ --cflags -pthread -fwasm-exceptions) \
		-std=c++20 -msimd128 -mrelaxed-simd -I. -Iinclude -Isrc -Itests \
		-isystem .cache/wasm/include -isystem .cache/highway/include
