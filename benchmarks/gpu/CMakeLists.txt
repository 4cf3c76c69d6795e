file(GLOB sources CONFIGURE_DEPENDS *.cpp)
# These draw the weights. The rest is not hot, and builds much faster without optimization.
taper_optimize(-O1 decoder.cpp networks.cpp workload.cpp)
taper_units(units gpu_benchmark ${sources})
add_executable(gpu_benchmark ${units})
target_include_directories(gpu_benchmark PRIVATE .)
target_link_libraries(gpu_benchmark PRIVATE taper_quantize CLI11::CLI11 nlohmann_json::nlohmann_json)
target_compile_options(gpu_benchmark PRIVATE -O0)

# The Vulkan engine's part of taper_tests, for the kit. It leaves out the tools and their libraries.
find_package(GTest REQUIRED)
set(tests ${PROJECT_SOURCE_DIR}/tests)
file(GLOB sources CONFIGURE_DEPENDS ${tests}/engines/graphs/*.cpp ${tests}/engines/vulkan/*.cpp
  ${tests}/support/*.cpp ${tests}/support/linux/*.cpp)
taper_units(units gpu_tests ${sources})
add_executable(gpu_tests EXCLUDE_FROM_ALL ${units})
target_include_directories(gpu_tests PRIVATE . ${tests})
target_link_libraries(gpu_tests PRIVATE taper_runtime GTest::gmock GTest::gtest_main)
target_compile_options(gpu_tests PRIVATE -O0)
# clang-tidy reads these sources with the other tests.
set_target_properties(gpu_tests PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
