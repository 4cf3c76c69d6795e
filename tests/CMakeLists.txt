find_package(GTest REQUIRED)
include(GoogleTest)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_executable(taper_tests ${sources})
target_include_directories(taper_tests PRIVATE .)
target_link_libraries(taper_tests PRIVATE taper_compiler taper_tools_check taper_tools_download
  GTest::gmock GTest::gtest_main)
# The tests' own code is not hot, and builds much faster so.
target_compile_options(taper_tests PRIVATE -O0)

set(no_validation_messages FAIL_REGULAR_EXPRESSION "Validation (Error|Warning|Performance)")
gtest_discover_tests(taper_tests DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60
  TEST_FILTER "-CooperativeMatrices.*" PROPERTIES ${no_validation_messages})

# scripts/install_from_conda.sh puts a driver with cooperative matrices there.
set(newer ${PROJECT_SOURCE_DIR}/.cache/lavapipe)
file(GLOB driver ${newer}/share/vulkan/icd.d/*.json)
if(driver)
  add_test(NAME CooperativeMatrices COMMAND taper_tests --gtest_filter=CooperativeMatrices.*:VulkanBarriers.*)
  set_tests_properties(CooperativeMatrices PROPERTIES ${no_validation_messages} ENVIRONMENT
    "VK_DRIVER_FILES=${driver};VK_LAYER_PATH=${newer}/share/vulkan/explicit_layer.d;LD_LIBRARY_PATH=${newer}/lib")
endif()
