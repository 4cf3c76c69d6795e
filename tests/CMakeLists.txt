find_package(GTest REQUIRED)
include(GoogleTest)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_executable(taper_tests ${sources})
target_include_directories(taper_tests PRIVATE .)
target_link_libraries(taper_tests PRIVATE taper_compiler GTest::gmock GTest::gtest_main)
# The tests' own code is not hot, and builds much faster so.
target_compile_options(taper_tests PRIVATE -O0)
gtest_discover_tests(taper_tests DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60)
