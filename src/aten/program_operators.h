// The ATen operators that a `.pte` can hold: a fifth of those in a `.pt2`. With
// `TAPER_SMALL_IMPORTER`, the others' signatures and rules are left out.
#pragma once

#include <algorithm>
#include <string_view>

namespace taper::aten {

inline constexpr char kProgramSignatures[] =
#include "aten/program_signatures.inc"
    ;

/// A binary search of the table's lines. Of other namespaces, ExecuTorch has kernels for all but
/// torchvision's. The Vulkan delegate's are left out with it.
consteval bool is_program_operator(std::string_view name) {
  std::string_view lines(kProgramSignatures, sizeof(kProgramSignatures) - 1);
  while (!lines.empty()) {
    const size_t start = lines.rfind('\n', (lines.size() / 2) - 1) + 1;
    const std::string_view found = lines.substr(start, lines.find('(', start) - start);
    if (found == name) return true;
    lines = name < found ? lines.substr(0, start) : lines.substr(lines.find('\n', start) + 1);
  }
  return name.find("::") != std::string_view::npos && !name.starts_with("torchvision::") &&
         !name.starts_with("et_vk::");
}

/// Overloads, separated by spaces, and whether any of them is for programs.
struct ProgramRuleNames {
  consteval ProgramRuleNames(const char* names) : text(names) {  // NOLINT(*-explicit-constructor)
    for (size_t start = 0, end = 0; start < text.size(); start = end + 1) {
      end = std::min(text.find(' ', start), text.size());
      are_needed = are_needed || is_program_operator(text.substr(start, end - start));
    }
  }

  std::string_view text;
  bool are_needed = false;
};

}  // namespace taper::aten
