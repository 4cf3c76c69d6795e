# taper_shaders(<target> <folder>)
#
# Compiles each .comp in the folder to SPIR-V, and adds `embedded_shader` to the target.
# Shaders are not optimized here: drivers do that once they have the specialization constants, which
# the engine finds by the names that optimizing would strip.
function(taper_shaders target folder)
  # scripts/install_from_conda.sh puts a newer compiler there.
  find_program(GLSLC glslc HINTS ${PROJECT_SOURCE_DIR}/.cache/shaderc/bin NO_CACHE REQUIRED)
  set(generated ${PROJECT_BINARY_DIR}/generated/shaders)
  file(MAKE_DIRECTORY ${generated})
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.comp)
  set(arrays "")
  set(cases "")
  set(names "")

  macro(embed name source)
    add_custom_command(
      OUTPUT ${generated}/${name}.inc
      COMMAND ${GLSLC} -Werror ${ARGN} -mfmt=c -MD -MF ${generated}/${name}.d -o ${generated}/${name}.inc ${source}
      DEPENDS ${source}
      DEPFILE ${generated}/${name}.d
      VERBATIM)
    target_sources(${target} PRIVATE ${generated}/${name}.inc)
    string(APPEND arrays "const uint32_t code_of_${name}[] =\n#include \"${name}.inc\"\n;\n")
    string(APPEND cases "  if (name == \"${name}\") return code_of_${name};\n")
    string(APPEND names "\"${name}\", ")
  endmacro()

  foreach(source IN LISTS sources)
    cmake_path(GET source STEM name)
    if(name MATCHES "^cooperative_")
      file(WRITE ${generated}/probe.comp
        "#version 450\n#extension GL_KHR_cooperative_matrix : require\nvoid main() {}\n")
      execute_process(COMMAND ${GLSLC} --target-env=vulkan1.2 -o ${generated}/probe.spv ${generated}/probe.comp
        RESULT_VARIABLE failed ERROR_QUIET)
      if(failed)
        message(NOTICE "note: ${GLSLC} cannot compile cooperative matrices, so fp16 will not use them")
      else()
        embed(${name} ${source} --target-env=vulkan1.2)
      endif()
      continue()
    endif()
    embed(${name} ${source} --target-env=vulkan1.1)
    file(STRINGS ${source} takes_integers REGEX "#include \"values.glsl\"")
    if(takes_integers)
      embed(${name}64 ${source} --target-env=vulkan1.1 -DWITH_INT64)
    endif()
  endforeach()

  file(CONFIGURE OUTPUT ${generated}/embedded.cpp @ONLY CONTENT [[
#include "engines/vulkan/kernel.h"

namespace {
@arrays@}

std::span<const uint32_t> taper::vulkan::embedded_shader(std::string_view name) {
@cases@  return {};
}

std::span<const std::string_view> taper::vulkan::embedded_shader_names() {
  static constexpr std::string_view kNames[] = {@names@};
  return kNames;
}
]])
  target_sources(${target} PRIVATE ${generated}/embedded.cpp)
endfunction()
