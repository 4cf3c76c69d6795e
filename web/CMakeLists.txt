# The package's two WebAssembly modules, with and without relaxed SIMD in their kernels. They export
# the C functions that the TypeScript names.
file(GLOB scripts CONFIGURE_DEPENDS src/*.ts)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${scripts})
set(functions _memalign _free)
foreach(script IN LISTS scripts)
  file(READ ${script} text)
  string(REGEX MATCHALL "\"taper_[a-z_]+" names "${text}")
  list(TRANSFORM names REPLACE "\"" "_")
  list(APPEND functions ${names})
endforeach()
list(REMOVE_DUPLICATES functions)
list(JOIN functions "," functions)

set(library ${CMAKE_CURRENT_SOURCE_DIR}/native/library.js)
add_library(taper_web OBJECT native/support.cpp)
target_link_libraries(taper_web PUBLIC taper_c_api)
# src/instance.ts gives Emscripten's script its memory, its module and its workers. src/node.ts makes
# Node look like a browser to it, so that it has nothing for a bundler to trip on.
target_link_options(taper_web INTERFACE --no-entry --js-library=${library}
  -sMODULARIZE -sENVIRONMENT=web,worker
  -sINCOMING_MODULE_JS_API=wasmMemory,instantiateWasm,noExitRuntime
  -sEXPORTED_FUNCTIONS=${functions} -sEXPORTED_RUNTIME_METHODS=PThread -sPTHREAD_POOL_SIZE_STRICT=2
  -sFILESYSTEM=0 -sDYNAMIC_EXECUTION=0 -sINITIAL_MEMORY=16MB -sALLOW_MEMORY_GROWTH
  -sMAXIMUM_MEMORY=4GB -sSTACK_SIZE=1MB -Wno-pthreads-mem-growth
  -Wl,--stack-first)  # An overflow then traps, and does not overwrite static data.
# Binaryen must not put constants back into the loops that LLVM hoisted them from, nor merge the
# kernels into functions so large that an engine takes long to optimize them.
target_link_options(taper_web INTERFACE -Oz
  -sBINARYEN_EXTRA_PASSES=--skip-pass=precompute-propagate,--one-caller-inline-max-function-size=200)

add_custom_target(taper_modules)
foreach(variant plain relaxed)
  add_executable(taper-${variant})
  target_link_libraries(taper-${variant} PRIVATE taper_web taper_kernels_${variant})
  set_target_properties(taper-${variant} PROPERTIES LINK_DEPENDS ${library}
    RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  add_dependencies(taper_modules taper-${variant})
endforeach()
