add_executable(read_digit digits/read_digit.cpp)
target_link_libraries(read_digit PRIVATE taper::runtime)

add_executable(generate chat/generate.cpp)
target_link_libraries(generate PRIVATE taper::runtime)
