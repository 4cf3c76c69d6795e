add_executable(machine_limits main.cpp)
target_include_directories(machine_limits PRIVATE .)
target_link_libraries(machine_limits PRIVATE taper_engines_cpu)
