#include "quantize/module_patterns.h"

#include <algorithm>

#include "base/check.h"

namespace taper {
namespace {

/// Whether the pattern covers the name up to its end, or up to one of its dots.
bool names_module(std::string_view pattern, std::string_view module) {
  // For each length, whether the pattern so far covers that much of the name.
  std::vector<bool> covers(module.size() + 1);
  covers[0] = true;
  for (const char letter : pattern) {
    std::vector<bool> next(covers.size());
    next[0] = letter == '*' && covers[0];
    for (size_t k = 1; k < next.size(); ++k)
      next[k] = letter == '*' ? covers[k] || next[k - 1] : covers[k - 1] && module[k - 1] == letter;
    covers = std::move(next);
  }
  for (size_t k = 1; k < covers.size(); ++k) {
    if (covers[k] && (k == module.size() || module[k] == '.')) return true;
  }
  return false;
}

}  // namespace

bool ModulePatterns::match(const Origins& origins) const {
  return std::ranges::any_of(patterns_, [&](const std::string& pattern) {
    return std::ranges::any_of(
        origins, [&](const auto& origin) { return names_module(pattern, origin->module); });
  });
}

void ModulePatterns::note(const Origins& origins) {
  for (const auto& origin : origins) {
    if (!origin->module.empty()) modules_.insert(origin->module);
  }
}

void ModulePatterns::require_all_matched() const {
  for (const std::string& pattern : patterns_) {
    const auto is_named = [&](const std::string& module) { return names_module(pattern, module); };
    if (std::ranges::any_of(modules_, is_named)) continue;
    throw Error(
        ErrorKind::InvalidArgument, fmt::format("there is no module '{}' to keep", pattern), "",
        modules_.empty() ? "the file has no names of modules: use one that is not stripped"
                         : fmt::format("give a whole name, such as '{}', with * for any part of it",
                                       *modules_.rbegin()));
  }
}

}  // namespace taper
