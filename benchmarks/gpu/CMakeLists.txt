add_executable(gpu_benchmark main.cpp networks.cpp)
target_link_libraries(gpu_benchmark PRIVATE taper_runtime CLI11::CLI11)
target_compile_options(gpu_benchmark PRIVATE -O1)
