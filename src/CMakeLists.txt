# Highway includes each kernel's file again for each instruction set.
file(GLOB kernels CONFIGURE_DEPENDS engines/cpu/kernels/*.cpp)
set_source_files_properties(${kernels} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

# The exceptions to each layer's optimization level.
taper_optimize(-O2 graph/reference/elementwise.cpp graph/reference/movement.cpp)
# These run for each new shape.
taper_optimize(-O2 graph/bound_graph.cpp graph/evaluate.cpp graph/size.cpp plan/memory_plan.cpp
  plan/placement.cpp)
taper_optimize(${TAPER_FOR_SIZE} engines/cpu/adapt.cpp engines/cpu/concat_slots.cpp engines/cpu/fused_graph.cpp
  engines/cpu/fusion.cpp engines/cpu/quantized_nodes.cpp engines/cpu/rearrange.cpp
  engines/cpu/rotation.cpp engines/cpu/weight_store.cpp engines/cpu/steps/convolution.cpp
  engines/cpu/steps/int16_panels.cpp engines/cpu/steps/linear_algebra.cpp
  engines/cpu/steps/matmul.cpp engines/cpu/steps/packing.cpp engines/cpu/steps/quantized_gemm.cpp
  engines/cpu/steps/wide_matmul.cpp)
# GCC's -O2 vectorizes only loops of a known length.
taper_optimize(-O3 base/elements.cpp formats/checksums.cpp graph/quantized_weights.cpp
  graph/reference/images.cpp graph/reference/quantization.cpp graph/reference/sums.cpp
  graph/scalar_math.cpp engines/cpu/kernels/casts.cpp engines/cpu/kernels/copies.cpp
  engines/cpu/kernels/indexing.cpp engines/cpu/kernels/integers.cpp generate/sampler.cpp
  engines/cpu/steps/quantized_panels.cpp engines/cpu/steps/winograd_filter.cpp
  quantize/input_model.cpp quantize/learned.cpp quantize/moments.cpp quantize/round_weights.cpp
  quantize/trials.cpp tools/inspect/spread.cpp)

# The runtime
taper_layer(base LINKS fmt::fmt Threads::Threads ${CMAKE_DL_LIBS})
taper_layer(graph COLD USES base)
taper_layer(aten COLD USES graph)
taper_layer(passes COLD USES graph)
taper_layer(plan COLD USES passes)
taper_layer(formats COLD USES graph EXCEPT zip)
target_include_directories(taper_formats SYSTEM PRIVATE ${XXHASH})
taper_schemas(taper_formats formats/program.fbs formats/source_info.fbs formats/weights.fbs
  formats/bundle.fbs formats/vulkan.fbs formats/xnnpack.fbs formats/etdump.fbs
  formats/event_note.fbs)
taper_layer(engines/opaque COLD USES graph)
if(TAPER_WITH_OPENVINO)
  taper_layer(openvino/api COLD USES graph)
  taper_layer(openvino/translate COLD USES openvino/api plan LINKS pugixml::pugixml)
  taper_layer(engines/openvino COLD USES openvino/translate engines/opaque)
else()
  taper_leave_out(openvino/api openvino/translate engines/openvino)
endif()
taper_layer(import/pte COLD USES aten formats openvino/api)
taper_layer(engines/reference COLD USES graph)
taper_layer(engines/cpu USES plan LINKS hwy::hwy)
if(TAPER_WITH_VULKAN)
  taper_layer(engines/vulkan COLD USES plan LINKS Vulkan::Headers PkgConfig::xxhash
    ${CMAKE_DL_LIBS})
  taper_shaders(taper_engines_vulkan engines/vulkan/shaders)
else()
  taper_leave_out(engines/vulkan)
endif()
taper_layer(runtime COLD USES import/pte plan engines/reference engines/opaque engines/cpu
  engines/vulkan engines/openvino)
target_compile_definitions(taper_runtime PRIVATE TAPER_VERSION="${PROJECT_VERSION}")
taper_layer(generate COLD USES runtime)
taper_layer(c_api COLD USES generate)
if(NOT EMSCRIPTEN)
  taper_library(runtime taper_runtime generate c_api)
endif()

# Without Rust the command still has this layer, which then says what is missing.
if(TAPER_WITH_TEXT)
  set(shim taper::text_shim)
endif()
if(TAPER_WITH_TEXT OR TAPER_BUILD_TOOLS)
  taper_layer(text COLD USES generate LINKS nlohmann_json::nlohmann_json ${shim})
  target_compile_definitions(taper_text PRIVATE TAPER_WITH_TEXT=$<BOOL:${TAPER_WITH_TEXT}>)
endif()
if(TAPER_WITH_TEXT)
  taper_library(text taper_text text c_api)
endif()

# Kernels keep their accumulators in arrays, which must be of a size known while compiling. That
# rules out SVE. The other targets that are left out would only repeat AVX-512 or SSE4.
if(TAPER_ONE_SIMD_TARGET)
  # Chosen at run time, Highway's NEON would need the AES extension, which a Raspberry Pi 4 lacks.
  target_compile_definitions(taper_engines_cpu PUBLIC HWY_COMPILE_ONLY_STATIC
    "HWY_DISABLED_TARGETS=(HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128)")
else()
  target_compile_definitions(taper_engines_cpu PUBLIC
    "HWY_DISABLED_TARGETS=(~(HWY_AVX3|HWY_AVX2|HWY_SSE4|HWY_EMU128|HWY_SCALAR))")
endif()
if(TAPER_NATIVE_SIMD_ONLY)
  target_compile_definitions(taper_engines_cpu PUBLIC HWY_COMPILE_ONLY_STATIC)
  target_compile_options(taper_engines_cpu PUBLIC -march=native)
endif()

if(EMSCRIPTEN)
  include(wasm.cmake)
endif()

if(NOT TAPER_BUILD_COMPILER)
  return()
endif()

# The compiler
taper_layer(formats/zip COLD USES base LINKS PkgConfig::libzip PkgConfig::isal)
taper_layer(import/pt2 COLD USES aten formats formats/zip LINKS simdjson::simdjson)
taper_layer(listing COLD USES import/pte import/pt2 LINKS PkgConfig::xxhash)
taper_layer(emit COLD USES plan formats EXCEPT delegates etrecord LINKS PkgConfig::xxhash)
taper_layer(emit/etrecord COLD USES listing LINKS nlohmann_json::nlohmann_json)
taper_layer(emit/delegates/vulkan COLD USES emit LINKS OpenSSL::Crypto)
taper_layer(emit/delegates/xnnpack COLD USES emit)
if(TAPER_WITH_OPENVINO)
  taper_layer(emit/delegates/openvino COLD USES emit openvino/translate)
else()
  taper_leave_out(emit/delegates/openvino)
endif()
taper_layer(quantize COLD USES runtime)
taper_layer(compiler COLD USES quantize import/pt2 emit/etrecord emit/delegates/vulkan
  emit/delegates/xnnpack emit/delegates/openvino)
taper_library(taper taper compiler generate c_api)

if(NOT TAPER_BUILD_TOOLS)
  return()
endif()

# The tools
taper_layer(tools/text COLD USES base LINKS PkgConfig::utf8proc PkgConfig::libedit)
taper_layer(tools/profile COLD USES runtime listing LINKS nlohmann_json::nlohmann_json)
taper_layer(tools/checker USES tools/profile LINKS PkgConfig::xxhash)
taper_layer(tools/web COLD USES base LINKS OpenSSL::Crypto)
taper_viewer(taper_tools_web)
taper_layer(tools/inspect COLD USES tools/profile tools/text tools/web
  LINKS nlohmann_json::nlohmann_json PkgConfig::isal)
target_include_directories(taper_tools_inspect SYSTEM PRIVATE ${PROTOZERO})
taper_layer(tools/ops COLD USES listing LINKS PkgConfig::yaml)
# libcurl is opened at run time, so only its headers are needed.
taper_layer(tools/download COLD USES tools/text)
target_include_directories(taper_tools_download SYSTEM PRIVATE ${CURL_INCLUDE_DIRS})
target_compile_definitions(taper_tools_download PRIVATE TAPER_VERSION="${PROJECT_VERSION}")
taper_layer(tools/bench COLD USES compiler tools/checker tools/text tools/web
  LINKS tomlplusplus::tomlplusplus)
taper_layer(cli COLD USES compiler text tools/bench tools/checker tools/inspect tools/ops
  tools/download LINKS CLI11::CLI11 nlohmann_json::nlohmann_json simdjson::simdjson)
add_executable(taper main.cpp)
target_link_libraries(taper PRIVATE taper_cli)

install(TARGETS taper COMPONENT command)
taper_install_completions(${CMAKE_INSTALL_DATADIR} command)
