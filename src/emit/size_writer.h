#pragma once

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "emit/plan_writer.h"

namespace taper::emit {

/// Emits the integer arithmetic that gives sizes their values at run time, once for each size.
/// A body works on a copy, since what it computes may not have run afterwards.
class SizeWriter {
 public:
  explicit SizeWriter(PlanWriter& out) : out_(out) {}

  /// Takes the symbols from a method's inputs, and fails a call whose sizes do not fit these
  /// shapes. ExecuTorch itself only checks that a dynamic input has no more elements than it has
  /// room for.
  void read_inputs(const std::vector<pte::ValueId>& inputs, const std::vector<Shape>& shapes);
  /// Takes a symbol from a tensor of one integer within `values`, and checks the symbol's range.
  void read_tensor(pte::ValueId tensor, Bounds values, const Size& symbol, const Origins& origins);

  pte::ValueId slot(const Size& size, const Origins& origins);
  pte::ValueId list(const Shape& sizes, const Origins& origins);

 private:
  /// Two integers, of which the first must not exceed the second.
  using Order = std::pair<pte::ValueId, pte::ValueId>;

  void read_symbol(pte::ValueId value, const LinearSize& size);
  void add_range(pte::ValueId value, Bounds range, Bounds known, std::vector<Order>& orders);
  void check(const std::vector<Order>& orders, const std::string& message, const Origins& origins);
  pte::ValueId compute(const std::string& op, std::vector<pte::ValueId> arguments,
                       const Origins& origins);

  PlanWriter& out_;
  std::map<std::string, pte::ValueId> known_;
};

}  // namespace taper::emit
