#pragma once

#include <set>

#include "base/integers.h"
#include "import/pte/calls.h"

namespace taper {

/// Reads a method's instructions in order, and turns its jumps back into branches and loops.
///
/// Jumps must nest, in one of these shapes, where `goto` is a jump on a literal false:
///
///     branch:  unless c goto a;  ...;  goto b;  a: ...;  b:
///     while:   a: unless c goto b;  ...;  goto a;  b:
///     repeat:  a: ...;  unless c goto a
class Flow {
 public:
  Flow(const pte::Plan& plan, Builder& builder, Slots& slots, Calls& calls);

  /// An error that is no `VaryingSize` is placed at its instruction.
  void run(Interval instructions);

 private:
  /// Returns the index of the next instruction.
  int64_t step(int64_t index, int64_t end);
  int64_t read_branch(int64_t index, int64_t end);
  void read_loop(int64_t first, int64_t last);
  void allocate_rows(Interval body);

  bool is_goto(int64_t index) const;
  /// Once for each slot.
  std::vector<Target> targets_in(Interval instructions) const;
  int64_t first_mention(pte::ValueId slot) const;
  bool has_value(const Target& target) const;
  bool is_read_first(pte::ValueId slot, Interval instructions) const;
  Values read(const std::vector<Target>& targets) const;
  void write(const std::vector<Target>& targets, std::span<const Value> values);

  const pte::Plan& plan_;
  Builder& builder_;
  Slots& slots_;
  Calls& calls_;
  std::multimap<int64_t, int64_t> backward_jumps_;  ///< From where they land to where they are.
  std::set<pte::ValueId> changed_;
  std::map<pte::ValueId, int64_t> first_mentions_;
  int depth_ = 0;
};

}  // namespace taper
