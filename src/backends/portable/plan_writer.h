#pragma once

#include <map>
#include <string>
#include <vector>

#include "backends/portable/portable.h"
#include "passes/memory_plan.h"

namespace taper::portable {

/// Assembles one method's values and instructions, and plans its memory.
class PlanWriter {
 public:
  pte::ValueId add_value(pte::Value value);
  /// Equal integers and lists of them share a value, as do all Nones.
  pte::ValueId add_integer(int64_t number);
  pte::ValueId add_integers(const Dims& numbers);
  pte::ValueId add_none();

  /// `data` is from the `DataPool`.
  pte::ValueId add_constant(const TensorType& type, int64_t data);
  /// A tensor in the arena, alive from the next instruction to its last use.
  pte::ValueId add_planned(const TensorType& type);
  /// A planned tensor that is alive throughout.
  pte::ValueId add_state(const TensorType& type, const std::string& name, int64_t data);
  /// Another shape for the bytes of a planned tensor. It costs no instruction.
  pte::ValueId add_view(const TensorType& type, pte::ValueId base);
  bool is_planned(pte::ValueId id) const { return buffer_of_.contains(id); }

  /// `op` is such as "aten::add.out".
  void call(const std::string& op, std::vector<pte::ValueId> arguments, const Origins& origins);

  EmittedMethod finish(std::vector<pte::ValueId> inputs, std::vector<pte::ValueId> outputs) &&;

 private:
  pte::ValueId add_tensor(const TensorType& type, int64_t data);
  void keep_alive(pte::ValueId id);
  int64_t now() const { return std::ssize(method_.plan.instructions); }

  EmittedMethod method_;
  std::vector<Lifetime> buffers_;
  std::map<pte::ValueId, size_t> buffer_of_;
  std::map<int64_t, pte::ValueId> integers_;
  std::map<Dims, pte::ValueId> integer_lists_;
  pte::ValueId none_ = -1;
};

}  // namespace taper::portable
