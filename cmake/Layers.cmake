# taper_layer(<folder> [COLD] [USES <folder>...] [EXCEPT <subfolder>...] [LINKS <target>...])
#
# Makes the library taper_<folder> from the sources in and below a folder of src/, EXCEPT
# those in subfolders that are layers of their own.
# scripts/check_layers.py holds each folder's includes to the folders that it USES.
# COLD code runs once per node, not per element, so it is optimized for size.
function(taper_layer folder)
  cmake_parse_arguments(ARG "COLD" "" "USES;EXCEPT;LINKS" ${ARGN})
  string(REPLACE "/" "_" target "taper_${folder}")
  string(REPLACE "/" "_" uses "${ARG_USES}")
  list(TRANSFORM uses PREPEND taper_)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  foreach(subfolder IN LISTS ARG_EXCEPT)
    list(FILTER sources EXCLUDE REGEX "/${folder}/${subfolder}/")
  endforeach()
  add_library(${target} STATIC ${sources})
  target_include_directories(${target} PUBLIC ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
  target_compile_features(${target} PUBLIC cxx_std_20)
  target_link_libraries(${target} PUBLIC ${uses} ${ARG_LINKS})
  # For `taper_library`.
  set(layers ${target})
  foreach(used IN LISTS uses)
    get_property(below TARGET ${used} PROPERTY TAPER_LAYERS)
    list(APPEND layers ${below})
  endforeach()
  list(REMOVE_DUPLICATES layers)
  set_target_properties(${target} PROPERTIES TAPER_LAYERS "${layers}" TAPER_LINKS "${ARG_LINKS}")
  if(ARG_COLD)
    target_compile_options(${target} PRIVATE $<$<CONFIG:Release>:-Os>)
  endif()
endfunction()

# Generates <name>_generated.h from each FlatBuffers schema, for a target and its users.
function(taper_schemas target)
  # It must match the headers, and ExecuTorch's Python package puts another on the path.
  if(TARGET flatbuffers::flatc AND NOT CMAKE_CROSSCOMPILING)
    get_target_property(FLATC flatbuffers::flatc LOCATION)
  endif()
  find_program(FLATC flatc REQUIRED)
  set(folder ${PROJECT_BINARY_DIR}/generated)
  foreach(schema IN LISTS ARGN)
    cmake_path(GET schema STEM name)
    add_custom_command(
      OUTPUT ${folder}/formats/${name}_generated.h
      COMMAND ${FLATC} --cpp --scoped-enums -o ${folder}/formats ${CMAKE_CURRENT_SOURCE_DIR}/${schema}
      DEPENDS ${schema})
    target_sources(${target} PRIVATE ${folder}/formats/${name}_generated.h)
  endforeach()
  target_include_directories(${target} SYSTEM PUBLIC ${folder})
endfunction()
