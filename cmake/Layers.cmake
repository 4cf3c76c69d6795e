# Clang's -Os inlines much more than GCC's.
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  set(TAPER_FOR_SIZE -Os)
else()
  set(TAPER_FOR_SIZE -Oz)
endif()

# taper_units(<result> <name> <source>...)
#
# Joins sources into as few translation units as their COMPILE_OPTIONS allow, since most of a build's
# time goes to headers. A source with SKIP_UNITY_BUILD_INCLUSION stays alone. CMake's own unity build
# would leave every source with options alone too, and would name the others by absolute paths, which
# ccache cannot match in another checkout. The current source folder must be on the include path.
set(CMAKE_UNITY_BUILD OFF)
function(taper_units result name)
  set(units "")
  set(groups ${name})
  foreach(source IN LISTS ARGN)
    get_property(is_alone SOURCE ${source} PROPERTY SKIP_UNITY_BUILD_INCLUSION)
    if(is_alone OR NOT TAPER_UNITY)
      list(APPEND units ${source})
      continue()
    endif()
    get_property(options SOURCE ${source} PROPERTY COMPILE_OPTIONS)
    string(REGEX REPLACE "CONFIG:Release|[^A-Za-z0-9-]" "" suffix "${options}")
    set(group ${name}${suffix})
    list(APPEND groups ${group})
    set(options_of_${group} "${options}")
    cmake_path(RELATIVE_PATH source)
    string(APPEND text_of_${group} "#include \"${source}\"\n")
  endforeach()
  list(REMOVE_DUPLICATES groups)
  foreach(group IN LISTS groups)
    set(unit ${CMAKE_CURRENT_BINARY_DIR}/units/${group}.cpp)
    file(CONFIGURE OUTPUT ${unit} CONTENT "${text_of_${group}}" @ONLY)
    set_source_files_properties(${unit} PROPERTIES COMPILE_OPTIONS "${options_of_${group}}")
    list(APPEND units ${unit})
  endforeach()
  set(${result} ${units} PARENT_SCOPE)
endfunction()

# taper_optimize(<flag> <source>...)
#
# Gives sources another optimization level than their layer's, in a release build. Call it before
# `taper_layer`.
function(taper_optimize flag)
  foreach(source IN LISTS ARGN)
    if(NOT EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${source})
      message(WARNING "there is no ${source} to compile with ${flag}")
    endif()
    set_property(SOURCE ${CMAKE_CURRENT_SOURCE_DIR}/${source}
      PROPERTY COMPILE_OPTIONS $<$<CONFIG:Release>:${flag}>)
  endforeach()
endfunction()

# Removes from a list the sources in folders that are named after another operating system.
function(taper_drop_other_systems list)
  set(others linux wasm windows)
  if(EMSCRIPTEN)
    list(REMOVE_ITEM others wasm)
  elseif(WIN32)
    list(REMOVE_ITEM others windows)
  else()
    list(REMOVE_ITEM others linux)
  endif()
  list(JOIN others | others)
  list(FILTER ${list} EXCLUDE REGEX "/(${others})/[^/]*$")
  return(PROPAGATE ${list})
endfunction()

# taper_layer(<folder> [COLD] [USES <folder>...] [EXCEPT <subfolder>...] [LINKS <target>...])
#
# Makes the library taper_<folder> from the sources in and below a folder of src/, EXCEPT
# those in subfolders that are layers of their own.
# scripts/check_layers.py limits each folder's includes to the folders that it USES.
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
  taper_drop_other_systems(sources)
  taper_units(units ${target} ${sources})
  add_library(${target} STATIC ${units})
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
    target_compile_options(${target} PRIVATE $<$<CONFIG:Release>:${TAPER_FOR_SIZE}>)
  endif()
endfunction()

# Stands in for the layers of an option that is off, so that others can still name them in USES.
function(taper_leave_out)
  foreach(folder IN LISTS ARGN)
    string(REPLACE "/" "_" target "taper_${folder}")
    add_library(${target} INTERFACE)
  endforeach()
endfunction()

# Generates <name>_generated.h from each FlatBuffers schema, for a target and its users.
function(taper_schemas target)
  # It must match the headers, and ExecuTorch's Python package puts another on the path.
  if(TARGET flatbuffers::flatc)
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
