// Reads handwritten digits with a compiled model: read_digit digits.pte drawing.txt...
#include <taper/runtime.h>

#include <array>
#include <fstream>
#include <iostream>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>

namespace {

constexpr int64_t kSide = 8;
/// From blank paper to full ink. A drawing has two characters for each pixel.
constexpr std::string_view kShades = " .:+#";

/// Prints the drawing as it reads it.
std::array<float, kSide * kSide> read_drawing(const std::string& path) {
  std::ifstream file(path);
  if (!file) throw std::runtime_error("cannot open " + path);
  std::array<float, kSide * kSide> pixels{};
  std::string line;
  for (int64_t y = 0; y < kSide && std::getline(file, line); ++y) {
    std::cout << "    " << line << '\n';
    if (line.ends_with('\r')) line.pop_back();
    line.resize(2 * kSide, ' ');
    for (int64_t x = 0; x < kSide; ++x) {
      const size_t shade = kShades.find(line[2 * x]);
      if (shade == std::string_view::npos)
        throw std::runtime_error(path + ": draw with the characters \" .:+#\"");
      pixels[(y * kSide) + x] = static_cast<float>(shade) / (kShades.size() - 1);
    }
  }
  return pixels;
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 3) {
    std::cerr << "usage: read_digit MODEL.pte DRAWING.txt...\n";
    return 2;
  }
  auto session = taper::Session(taper::Program::load(argv[1]), {.threads = 1});
  for (const char* path : std::span(argv + 2, argv + argc)) {
    const auto pixels = read_drawing(path);
    const auto outputs = session.run({taper::TensorView(pixels, {1, 1, kSide, kSide})});
    const int64_t digit = outputs.at(0).values<int64_t>()[0];
    const float probability = outputs.at(1).values<float>()[digit];
    std::cout << "This is a " << digit << " (" << static_cast<int>(100 * probability)
              << "% sure).\n\n";
  }
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
