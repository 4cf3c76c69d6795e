# What differs in WebAssembly, where a page must download every byte.
target_link_options(taper_base INTERFACE --js-library=${CMAKE_CURRENT_SOURCE_DIR}/base/os/wasm/library.js)

# No operators that only a .pt2 holds, and no Vulkan payloads.
target_compile_definitions(taper_aten PRIVATE TAPER_SMALL_IMPORTER)
target_compile_definitions(taper_import_pte PRIVATE TAPER_SMALL_IMPORTER)

get_target_property(layers taper_c_api TAPER_LAYERS)
foreach(layer IN LISTS layers)
  # The kernels unroll their loops themselves, so all is optimized for size. At -Os Clang still
  # vectorizes loops.
  get_target_property(sources ${layer} SOURCES)
  foreach(source IN LISTS sources)
    if(source MATCHES "/kernels/|-O3.cpp$")
      set_property(SOURCE ${source} PROPERTY COMPILE_OPTIONS -Os)
    else()
      set_property(SOURCE ${source} PROPERTY COMPILE_OPTIONS -Oz)
    endif()
  endforeach()
  # libc++ then keeps no names of lambdas. The base needs them for `std::get_deleter`.
  if(NOT layer STREQUAL taper_base)
    target_compile_definitions(${layer} PRIVATE _LIBCPP_HAS_NO_RTTI=)
  endif()
endforeach()

# A program that links one of these takes its objects in place of the layer's own.
add_library(taper_kernels_plain INTERFACE)
add_library(taper_kernels_relaxed OBJECT ${kernels})
target_compile_options(taper_kernels_relaxed PRIVATE -mrelaxed-simd)
target_link_libraries(taper_kernels_relaxed PRIVATE taper_engines_cpu)

# The tests build their graphs from any operator.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS aten/*.cpp)
taper_units(units taper_all_operators ${sources})
add_library(taper_all_operators OBJECT EXCLUDE_FROM_ALL ${units})
target_compile_options(taper_all_operators PRIVATE -O0)
target_link_libraries(taper_all_operators PRIVATE taper_graph)
