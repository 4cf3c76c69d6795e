#include "import/pt2/decompositions.h"

#include <string>

namespace taper::pt2 {
namespace {

/// Each line is an operator, a colon, and the operators that it becomes, each after a space.
constexpr std::string_view kDecompositions = "\n"
#include "import/pt2/decompositions.inc"
    ;

}  // namespace

std::optional<std::vector<std::string_view>> decomposition_of(std::string_view target) {
  const std::string heading = '\n' + std::string(target) + ':';
  const size_t start = kDecompositions.find(heading);
  if (start == std::string_view::npos) return std::nullopt;
  std::string_view line = kDecompositions.substr(start + heading.size());
  line = line.substr(0, line.find('\n'));
  std::vector<std::string_view> parts;
  for (; !line.empty(); line.remove_prefix(parts.back().size() + 1))
    parts.push_back(line.substr(1, line.find(' ', 1) - 1));
  return parts;
}

}  // namespace taper::pt2
