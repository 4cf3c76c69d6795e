// Prints a language model's answer: generate PROGRAM QUESTION
#include <taper/text.h>

#include <iostream>

int main(int argc, char** argv) try {
  taper::TextGenerator generator(taper::Program::load(argv[1]));
  generator.start_chat({{"user", argv[argc - 1]}}, {.max_tokens = 200});
  while (const auto piece = generator.next()) std::cout << *piece;
  return 0;
} catch (const taper::Error& error) {
  std::cout << "error: " << error.what();
  return 1;
} catch (...) {
  return 2;
}
