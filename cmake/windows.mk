# The runtime as a DLL for Windows, built here and tested under wine. The Makefile includes this.
.PHONY: windows windows-configure windows-test windows-lint
WINDOWS := build-windows
WINDOWS_PACKAGE := $(WINDOWS)/taper-windows-x64
# The Debian packages whose code is in the DLL.
WINDOWS_PARTS := libflatbuffers-dev libfmt-dev libhwy-dev libxxhash-dev mingw-w64-common
# File names pass through the locale. The overrides keep wine from fetching Mono and Gecko, from
# adding to the desktop's menus, and from waiting in its debugger after a crash.
WINE_SETTINGS := WINEPREFIX=$(abspath $(WINDOWS)/wine) LC_ALL=C.UTF-8 WINEDEBUG=-all DISPLAY= \
	WINEDLLOVERRIDES=mscoree,mshtml,winemenubuilder.exe,winedbg.exe=
WINE := $(WINE_SETTINGS) timeout 900 wine

windows-configure: build-tools
	@scripts/install_packages.sh clang windows
	@scripts/install_libraries.sh windows
	@cmake --preset windows --log-level=WARNING

windows: windows-configure
	cmake --build $(WINDOWS) --target taper_libraries
	rm -rf $(WINDOWS_PACKAGE)
	cmake --install $(WINDOWS) --component libraries --prefix $(WINDOWS_PACKAGE) >/dev/null
	@install -D -m 644 LICENSE $(WINDOWS_PACKAGE)/licenses/taper.txt
	@for part in $(WINDOWS_PARTS); do \
		cp /usr/share/doc/$$part/copyright $(WINDOWS_PACKAGE)/licenses/$${part%-*}.txt || exit; done
	cd $(WINDOWS) && cmake -E tar cf $(notdir $(WINDOWS_PACKAGE)).zip --format=zip $(notdir $(WINDOWS_PACKAGE))

# Another compiler than the DLL's builds the user's project. Starting wine takes longer than most
# tests, so they run in two processes.
windows-test: windows
	cmake --build $(WINDOWS) --target taper_tests
	cmake -S tests/consumer -B $(WINDOWS)/consumer -G Ninja --log-level=WARNING -DCMAKE_SYSTEM_NAME=Windows \
		-DCMAKE_C_COMPILER=x86_64-w64-mingw32-gcc-posix -DCMAKE_CXX_COMPILER=x86_64-w64-mingw32-g++-posix \
		-DCMAKE_PREFIX_PATH=$(abspath $(WINDOWS_PACKAGE))
	cmake --build $(WINDOWS)/consumer
	cd $(WINDOWS)/consumer && $(WINE) dll_test.exe $(abspath tests/c_api/total.pte)
	seq 0 1 | xargs -P 2 -I @ env GTEST_TOTAL_SHARDS=2 GTEST_SHARD_INDEX=@ \
		$(WINE) $(WINDOWS)/taper_tests.exe --gtest_brief=1
	@$(WINE_SETTINGS) wineserver --wait

# Only the sources that `make lint` cannot read.
windows-lint: windows-configure
	@scripts/install_packages.sh lint
	@printf '#include "%s"\n' $(wildcard src/base/os/windows/*.cpp tests/*/windows/*.cpp) >$(WINDOWS)/lint.cpp
	clang-tidy-22 --quiet --header-filter='/windows/' $(WINDOWS)/lint.cpp -- --target=x86_64-w64-mingw32 \
		-std=c++20 -I. -Iinclude -Isrc -Itests -isystem .cache/windows/include
	clang-tidy-22 --quiet tests/consumer/windows/*.c -- --target=x86_64-w64-mingw32 -std=c99 -Iinclude
