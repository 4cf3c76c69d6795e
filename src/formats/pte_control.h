// The branches and loops that a stored method's jumps stand for.
//
// They nest, in one of these shapes, where `goto` is a jump on a literal false:
//
//     branch:  unless c goto a;  ...;  goto b;  a: ...;  b:
//     while:   a: unless c goto b;  ...;  goto a;  b:
//     repeat:  a: ...;  unless c goto a
#pragma once

#include <map>
#include <optional>
#include <set>

#include "base/integers.h"
#include "formats/pte.h"

namespace taper::pte {

struct Construct {
  enum Kind : uint8_t { Branch, While, Repeat } kind;
  Interval whole;
  int64_t test;  ///< The jump that decides.
  /// A loop's body, or what runs if the condition holds. Neither has the construct's own jumps.
  Interval body;
  Interval otherwise = {};
};

class ControlFlow {
 public:
  explicit ControlFlow(const Plan& plan);

  /// The outermost construct that starts with these instructions and lies within them.
  std::optional<Construct> at(Interval instructions) const;
  bool is_goto(int64_t index) const;

 private:
  std::optional<Construct> loop_at(Interval instructions) const;
  std::optional<Construct> branch_at(Interval instructions) const;

  const Plan& plan_;
  std::multimap<int64_t, int64_t> backward_jumps_;  ///< From where they land to where they are.
  std::set<ValueId> may_change_;
};

}  // namespace taper::pte
