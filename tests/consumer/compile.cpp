// Compiles a model, and prints the type of its first output: compile MODEL PROGRAM
#include <taper/taper.h>

#include <iostream>

int main(int argc, char** argv) try {
  taper::compile(taper::load_model(argv[1]), argv[argc - 1]);
  taper::Session session(taper::Program::load(argv[argc - 1]));
  const std::vector<float> values(6);
  std::cout << describe(session.run({taper::TensorView(values, {2, 3})})[0]);
  return 0;
} catch (const taper::Error& error) {
  std::cout << "error: " << error.what();
  return 1;
} catch (...) {
  return 2;
}
