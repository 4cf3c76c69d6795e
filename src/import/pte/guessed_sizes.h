#pragma once

#include <set>
#include <string>

#include "graph/size.h"

namespace taper {

/// The sizes of dynamic tensors that a file does not say are fixed. Each is taken to vary until an
/// operator needs it fixed. It is then pinned at its upper bound, and the method is read again.
class GuessedSizes {
 public:
  /// If not, the caller makes a symbol of that name.
  bool is_pinned(const std::string& name) {
    guessed_.insert(name);
    return pinned_.contains(name);
  }

  /// Pins the guesses that the size depends on. Returns whether there were any.
  bool pin(const Size& size) {
    Symbols involved;
    size.collect_symbols(involved);
    const size_t before = pinned_.size();
    for (const auto& [name, bounds] : involved) {
      if (guessed_.contains(name)) pinned_.insert(name);
    }
    return pinned_.size() > before;
  }

 private:
  std::set<std::string> guessed_;
  std::set<std::string> pinned_;
};

}  // namespace taper
