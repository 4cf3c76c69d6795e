#pragma once

#include "formats/pte_control.h"
#include "import/pte/calls.h"

namespace taper {

/// Reads a method's instructions in order, and turns its jumps back into branches and loops.
class Flow {
 public:
  Flow(const pte::Plan& plan, Builder& builder, Slots& slots, Calls& calls);

  /// An error that is no `VaryingSize` is placed at its instruction.
  void run(Interval instructions);

 private:
  /// Returns the index of the next instruction.
  int64_t step(int64_t index, int64_t end);
  void read_branch(const pte::Construct& construct);
  void read_loop(const pte::Construct& construct);
  void allocate_rows(Interval body);

  Value condition_of(const pte::Construct& construct) const;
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
  pte::ControlFlow control_;
  std::map<pte::ValueId, int64_t> first_mentions_;
  int depth_ = 0;
};

}  // namespace taper
