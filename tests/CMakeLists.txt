find_package(GTest REQUIRED)
include(GoogleTest)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
# Programs of their own.
list(FILTER sources EXCLUDE REGEX "/tests/(consumer/|fuzz/(main|mutate)\\.cpp)")
if(NOT TAPER_BUILD_COMPILER)
  list(FILTER sources INCLUDE REGEX
    "/tests/((aten|base|c_api|engines/cpu|engines/graphs|generate|graph|passes|runtime|support)/|plan/memory)")
endif()
if(NOT TAPER_BUILD_TOOLS)
  list(FILTER sources EXCLUDE REGEX "/tests/(tools|fuzz)/")
endif()
if(NOT TAPER_WITH_VULKAN)
  list(FILTER sources EXCLUDE REGEX "/tests/engines/vulkan/")
endif()
if(NOT TAPER_WITH_OPENVINO)
  list(FILTER sources EXCLUDE REGEX "/tests/engines/openvino/")
endif()
taper_drop_other_systems(sources)
taper_units(units tests ${sources})
add_library(taper_test_cases OBJECT ${units})
target_include_directories(taper_test_cases PRIVATE .)
target_link_libraries(taper_test_cases PUBLIC taper_c_api taper_generate GTest::gmock GTest::gtest_main)
target_compile_definitions(taper_test_cases PRIVATE TAPER_TESTS="${CMAKE_CURRENT_SOURCE_DIR}"
  TAPER_RUNTIME_ONLY=$<NOT:$<BOOL:${TAPER_BUILD_COMPILER}>>)
# The tests' own code is not hot, and builds much faster so.
target_compile_options(taper_test_cases PRIVATE -O0)
if(EMSCRIPTEN)
  include(wasm.cmake)
  return()
endif()

add_executable(taper_tests)
target_link_libraries(taper_tests PRIVATE taper_test_cases)

set(no_validation_messages FAIL_REGULAR_EXPRESSION "Validation (Error|Warning|Performance)")
set(left_out "CooperativeMatrices.*")
if(CMAKE_CROSSCOMPILING_EMULATOR)
  string(APPEND left_out ":Forked*")  # qemu aborts if the child of a threaded process starts threads.
endif()
gtest_discover_tests(taper_tests DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60
  TEST_FILTER "-${left_out}" PROPERTIES TIMEOUT 600 ${no_validation_messages})
if(TAPER_BUILD_COMPILER)
  target_link_libraries(taper_test_cases PUBLIC taper_compiler)
endif()
if(NOT TAPER_BUILD_TOOLS)
  return()
endif()

set(readers taper_compiler taper_tools_bench taper_tools_inspect)
target_link_libraries(taper_test_cases PUBLIC ${readers} taper_tools_download)

add_library(taper_fuzz_main OBJECT EXCLUDE_FROM_ALL fuzz/main.cpp fuzz/mutate.cpp fuzz/readers.cpp)
target_include_directories(taper_fuzz_main PRIVATE .)
target_link_libraries(taper_fuzz_main PUBLIC ${readers})
if(TAPER_FUZZ)
  add_executable(taper_fuzz)
  target_link_libraries(taper_fuzz PRIVATE taper_fuzz_main)
  target_link_options(taper_fuzz PRIVATE -fsanitize=fuzzer)
endif()

# scripts/install_from_conda.sh puts a driver with cooperative matrices there.
set(newer ${PROJECT_SOURCE_DIR}/.cache/lavapipe)
file(GLOB driver ${newer}/share/vulkan/icd.d/*.json)
if(driver AND TAPER_WITH_VULKAN)
  add_test(NAME CooperativeMatrices COMMAND taper_tests --gtest_filter=CooperativeMatrices.*:VulkanBarriers.*)
  set_tests_properties(CooperativeMatrices PROPERTIES ${no_validation_messages} ENVIRONMENT
    "VK_DRIVER_FILES=${driver};VK_LAYER_PATH=${newer}/share/vulkan/explicit_layer.d;LD_LIBRARY_PATH=${newer}/lib")
endif()
