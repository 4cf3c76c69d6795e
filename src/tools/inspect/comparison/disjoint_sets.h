#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace taper::comparison {

/// Sets of the numbers from 0 up. A set is named by its smallest member.
class DisjointSets {
 public:
  /// Adds the next number, in a set of its own.
  int64_t add() { return parents_.emplace_back(std::ssize(parents_)); }

  int64_t find(int64_t member) {
    while (parents_[member] != member) member = parents_[member] = parents_[parents_[member]];
    return member;
  }

  void join(int64_t a, int64_t b) {
    const auto [first, second] = std::minmax({find(a), find(b)});
    parents_[second] = first;
  }

 private:
  std::vector<int64_t> parents_;
};

}  // namespace taper::comparison
