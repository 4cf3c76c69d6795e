# A user's project, which tests/python/test_install.py builds against an installed taper.
cmake_minimum_required(VERSION 3.25)
project(consumer LANGUAGES C CXX)

find_package(taper 0.1 REQUIRED COMPONENTS ${COMPONENTS})

add_executable(run run.c)
set_target_properties(run PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
target_compile_options(run PRIVATE -Wall -Wextra -pedantic -Werror)
target_link_libraries(run PRIVATE taper::runtime)

if(TARGET taper::taper)
  add_executable(compile compile.cpp)
  target_link_libraries(compile PRIVATE taper::taper)
endif()

if("text" IN_LIST COMPONENTS)
  add_executable(generate generate.cpp)
  target_link_libraries(generate PRIVATE taper::text)
endif()

# `make windows-test` runs this one.
if(WIN32)
  add_executable(dll_test windows/dll_test.c)
  target_link_libraries(dll_test PRIVATE taper::runtime)
  add_custom_command(TARGET dll_test POST_BUILD
    COMMAND ${CMAKE_COMMAND} -E copy $<TARGET_RUNTIME_DLLS:dll_test> $<TARGET_FILE_DIR:dll_test>)
endif()
