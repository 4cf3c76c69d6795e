#include "tools/inspect/debugger/matching.h"

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <numeric>
#include <utility>
#include <vector>

#include "tools/text/text.h"

namespace taper::inspect {
namespace {

/// How many letters must be added, dropped, changed or swapped with the next.
int64_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<int64_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  std::vector<int64_t> above = row;
  std::vector<int64_t> two_above = row;
  for (size_t i = 1; i <= a.size(); ++i) {
    std::swap(two_above, above);
    std::swap(above, row);
    row[0] = above[0] + 1;
    for (size_t j = 1; j <= b.size(); ++j) {
      row[j] = std::min({above[j] + 1, row[j - 1] + 1, above[j - 1] + (a[i - 1] != b[j - 1])});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
        row[j] = std::min(row[j], two_above[j - 2] + 1);
    }
  }
  return row.back();
}

}  // namespace

bool contains(std::string_view text, std::string_view part) {
  return !part.empty() && text::lowered(text).find(text::lowered(part)) != std::string::npos;
}

std::string nearest(std::string_view typed, std::span<const std::string> names) {
  const std::string wanted = text::lowered(typed);
  std::string best;
  int64_t too_far = std::max<int64_t>(std::ssize(typed) / 3, 2) + 1;
  for (const std::string& name : names) {
    if (std::abs(std::ssize(name) - std::ssize(typed)) >= too_far) continue;
    if (const int64_t distance = edit_distance(wanted, text::lowered(name)); distance < too_far) {
      too_far = distance;
      best = name;
    }
  }
  return best;
}

}  // namespace taper::inspect
