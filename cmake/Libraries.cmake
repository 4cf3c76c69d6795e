# taper_library(<name> <file name> <layer>...)
#
# Makes taper::<name> from the objects of some layers and of all that they use. It is installed both
# static and shared, and within this build it is whichever BUILD_SHARED_LIBS says. On Windows it is
# installed only shared, and is static within this build.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)
set(taper_package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/taper)
if(WIN32)
  include(${CMAKE_CURRENT_LIST_DIR}/Dll.cmake)
endif()

function(taper_library name file_name)
  set(objects "")
  set(links "")
  foreach(layer IN LISTS ARGN)
    get_target_property(used taper_${layer} TAPER_LAYERS)
    foreach(target IN LISTS used)
      get_target_property(own_links ${target} TAPER_LINKS)
      list(APPEND objects $<TARGET_OBJECTS:${target}>)
      list(APPEND links ${own_links})
    endforeach()
  endforeach()
  list(REMOVE_DUPLICATES objects)
  list(REMOVE_DUPLICATES links)
  list(REMOVE_ITEM links Vulkan::Headers nlohmann_json::nlohmann_json)  # Only headers.
  if(TAPER_ONE_SIMD_TARGET)
    list(REMOVE_ITEM links hwy::hwy)
  endif()

  foreach(kind static shared)
    set(target taper_${name}_${kind})
    string(TOUPPER ${kind} type)
    add_library(${target} ${type} ${objects})
    set_target_properties(${target} PROPERTIES OUTPUT_NAME ${file_name} EXPORT_NAME ${name}
      ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib
      LINKER_LANGUAGE CXX VERSION ${PROJECT_VERSION}
      SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
    target_include_directories(${target} INTERFACE
      $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
    target_compile_features(${target} INTERFACE cxx_std_20)
    target_link_libraries(${target} PRIVATE ${links})
    if(WIN32 AND kind STREQUAL static)
      continue()
    endif()
    install(TARGETS ${target} EXPORT ${name}-${kind} COMPONENT libraries)
    install(EXPORT ${name}-${kind} NAMESPACE taper:: DESTINATION ${taper_package_folder}
      COMPONENT libraries)
    add_dependencies(taper_libraries ${target})
  endforeach()

  target_link_options(taper_${name}_static INTERFACE LINKER:--gc-sections)
  if(WIN32)
    taper_make_dll(taper_${name}_shared ${file_name})
  else()
    set(exports ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/exports.map)
    target_link_options(taper_${name}_shared PRIVATE LINKER:--version-script=${exports})
    set_property(TARGET taper_${name}_shared PROPERTY LINK_DEPENDS ${exports})
  endif()
  if(BUILD_SHARED_LIBS AND NOT WIN32)
    add_library(taper::${name} ALIAS taper_${name}_shared)
  else()
    add_library(taper::${name} ALIAS taper_${name}_static)
  endif()
endfunction()

add_custom_target(taper_libraries)

# What `find_package(taper)` reads.
function(taper_install_package)
  configure_package_config_file(${CMAKE_CURRENT_FUNCTION_LIST_DIR}/taper-config.cmake.in
    taper-config.cmake INSTALL_DESTINATION ${taper_package_folder})
  write_basic_package_version_file(taper-config-version.cmake COMPATIBILITY AnyNewerVersion)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/taper-config.cmake
    ${CMAKE_CURRENT_BINARY_DIR}/taper-config-version.cmake DESTINATION ${taper_package_folder}
    COMPONENT libraries)
  if(WIN32)
    set(only_c FILES_MATCHING PATTERN c_api.h PATTERN export.h)
  endif()
  install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/ TYPE INCLUDE COMPONENT libraries ${only_c})
endfunction()

function(taper_install_completions share component)
  set(scripts ${PROJECT_SOURCE_DIR}/completions)
  install(FILES ${scripts}/taper.bash RENAME taper
    DESTINATION ${share}/bash-completion/completions COMPONENT ${component})
  install(FILES ${scripts}/_taper DESTINATION ${share}/zsh/site-functions COMPONENT ${component})
  install(FILES ${scripts}/taper.fish
    DESTINATION ${share}/fish/vendor_completions.d COMPONENT ${component})
endfunction()
