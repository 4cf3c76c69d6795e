# The package's two WebAssembly modules: the C API, with and without relaxed SIMD in its kernels.
file(STRINGS ${PROJECT_SOURCE_DIR}/include/taper/c_api.h declarations REGEX "^TAPER_API")
string(REGEX MATCHALL "taper_[a-z_]+\\(" functions "${declarations}")
list(TRANSFORM functions REPLACE "(.*)\\(" "_\\1")
list(REMOVE_ITEM functions _taper_program_load)  # A page has no paths.
list(JOIN functions "," functions)

add_custom_target(taper_modules)
foreach(variant plain relaxed)
  add_executable(taper-${variant} $<TARGET_OBJECTS:taper_c_api>)
  target_link_libraries(taper-${variant} PRIVATE taper_kernels_${variant} taper_generate)
  set_target_properties(taper-${variant} PROPERTIES SUFFIX .mjs LINKER_LANGUAGE CXX
    RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  target_link_options(taper-${variant} PRIVATE --no-entry -sFILESYSTEM=0 -sALLOW_MEMORY_GROWTH
    -sMAXIMUM_MEMORY=4GB -sSTACK_SIZE=1MB -Wno-pthreads-mem-growth -Wno-version-check
    -sEXPORTED_FUNCTIONS=${functions},_malloc,_free -sEXPORTED_RUNTIME_METHODS=wasmMemory,PThread
    "-sPTHREAD_POOL_SIZE=Module.workers")
  add_dependencies(taper_modules taper-${variant})
endforeach()
