// ExecuTorch's files say only that an input's shape is dynamic. They say neither which of its sizes
// vary nor which are equal, so each gets a symbol of its own, whose name shows that it is a guess.
#pragma once

#include <fmt/core.h>

#include <string>

namespace taper {

inline std::string guessed_symbol(int64_t input, int64_t axis) {
  return fmt::format("input{}_size{}", input, axis);
}

inline bool is_guessed_symbol(std::string name) {
  std::erase_if(name, [](char c) { return c >= '0' && c <= '9'; });
  return name == "input_size";
}

}  // namespace taper
