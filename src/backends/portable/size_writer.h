#pragma once

#include <map>
#include <string>

#include "backends/portable/plan_writer.h"

namespace taper::portable {

/// Emits the integer arithmetic that gives sizes their values at run time, once for each size.
/// A body works on a copy, since what it computes may not have run afterwards.
class SizeWriter {
 public:
  explicit SizeWriter(PlanWriter& out) : out_(out) {}

  /// Takes the symbol of a size that varies from an input, unless an earlier one had it.
  void read_input(pte::ValueId input, int64_t axis, const LinearSize& size);
  /// Takes a symbol from a tensor of one integer.
  void read_tensor(pte::ValueId tensor, const Size& symbol, const Origins& origins);

  pte::ValueId slot(const Size& size, const Origins& origins);
  pte::ValueId list(const Shape& sizes, const Origins& origins);

 private:
  pte::ValueId compute(const std::string& op, std::vector<pte::ValueId> arguments,
                       const Origins& origins);

  PlanWriter& out_;
  std::map<std::string, pte::ValueId> known_;
};

}  // namespace taper::portable
