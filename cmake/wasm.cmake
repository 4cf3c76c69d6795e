# Cross-compiles to WebAssembly, with the Emscripten and the libraries that `make wasm` puts in .cache.
cmake_path(SET cache NORMALIZE ${CMAKE_CURRENT_LIST_DIR}/../.cache)
set(CMAKE_FIND_ROOT_PATH ${cache}/wasm ${cache}/highway)
set(CMAKE_CROSSCOMPILING_EMULATOR ${cache}/emscripten/bin/node)
file(GLOB emscripten ${cache}/emscripten/lib/emscripten-*)
include(${emscripten}/cmake/Modules/Platform/Emscripten.cmake)
# A module with threads also runs where a page may start none, so there is no build without them.
set(CMAKE_C_FLAGS_INIT "-msimd128 -pthread")
string(JOIN " " CMAKE_CXX_FLAGS_INIT ${CMAKE_C_FLAGS_INIT} -fwasm-exceptions
  -D_LIBCPP_ENABLE_EXPERIMENTAL  # For the tests' std::jthread.
  -D_LIBCPP_ABI_OPTIMIZED_FUNCTION  # A std::function then needs two functions, and not nine.
  # fmt then has no code for locales or for 128-bit numbers.
  -DFMT_STATIC_THOUSANDS_SEPARATOR=44 -DFMT_USE_LONG_DOUBLE=0 -DFMT_USE_INT128=0)
set(CMAKE_EXE_LINKER_FLAGS_INIT "-Wno-version-check")  # Binaryen is older than Emscripten expects.
# Linking in CMake's checks would build system libraries that nothing else needs.
set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
