# What differs in WebAssembly, where a page must download every byte.
target_compile_definitions(taper_aten PRIVATE TAPER_PROGRAM_OPERATORS_ONLY)
# Only the kernels are optimized for speed.
foreach(layer base graph plan engines_cpu generate)
  get_target_property(sources taper_${layer} SOURCES)
  list(FILTER sources INCLUDE REGEX "/units/")
  foreach(source IN LISTS sources)
    set_property(SOURCE ${source} PROPERTY COMPILE_OPTIONS -Oz)
    if(source MATCHES "O3")
      set_property(SOURCE ${source} PROPERTY COMPILE_OPTIONS -Os)
    endif()
  endforeach()
endforeach()
# The library then keeps no names of lambdas. The base needs them for `std::get_deleter`.
foreach(layer graph aten passes plan formats import_pte engines_opaque engines_reference engines_cpu
    runtime generate c_api)
  target_compile_definitions(taper_${layer} PRIVATE _LIBCPP_HAS_NO_RTTI=)
endforeach()

# A program that links one of these takes its objects in place of the layer's own.
add_library(taper_kernels_plain INTERFACE)
add_library(taper_kernels_relaxed OBJECT ${kernels})
target_compile_options(taper_kernels_relaxed PRIVATE -mrelaxed-simd)
target_link_libraries(taper_kernels_relaxed PRIVATE taper_engines_cpu)

# The tests build their graphs from any operator.
get_target_property(sources taper_aten SOURCES)
add_library(taper_all_operators OBJECT EXCLUDE_FROM_ALL ${sources})
target_compile_options(taper_all_operators PRIVATE -O0)
target_link_libraries(taper_all_operators PRIVATE taper_graph)
