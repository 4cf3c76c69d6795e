add_executable(read_digit digits/read_digit.cpp)
target_link_libraries(read_digit PRIVATE taper::runtime)
