#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "emit/emit.h"
#include "plan/memory_plan.h"

namespace taper::emit {

/// Assembles one method's values and instructions, and plans its memory.
class PlanWriter {
 public:
  EmittedMethod& method() { return method_; }
  /// The index of the next instruction.
  int64_t now() const { return std::ssize(method_.plan.instructions); }

  pte::ValueId add_value(pte::Value value);
  /// Equal integers and lists of them share a value, as do all Nones.
  pte::ValueId add_integer(int64_t number);
  pte::ValueId add_list(const std::vector<pte::ValueId>& integers);
  pte::ValueId add_none();

  /// `name` may be empty.
  pte::ValueId add_constant(pte::TensorValue constant, std::string name);
  /// A tensor in the arena, alive from the next instruction to its last use.
  pte::ValueId add_planned(const TensorType& type);
  /// A planned tensor that is alive throughout.
  pte::ValueId add_state(const pte::TensorValue& state);
  /// Another shape for the bytes of a planned tensor. It costs no instruction if its sizes are
  /// fixed. Otherwise it has no address until an `et_view` gives it one.
  pte::ValueId add_view(const TensorType& type, pte::ValueId base);
  /// The bytes of a planned tensor as its encoding, or as the encoded dtype that they stand for.
  /// ExecuTorch takes and gives tensors of such dtypes, but has few kernels for them.
  pte::ValueId add_retyped(DType dtype, pte::ValueId base);
  bool is_planned(pte::ValueId id) const { return buffer_of_.contains(id); }
  bool shares_memory(pte::ValueId a, pte::ValueId b) const {
    return is_planned(a) && is_planned(b) && buffer_of_.at(a) == buffer_of_.at(b);
  }

  /// Until the next instruction, if it is planned.
  void keep_alive(pte::ValueId id);

  /// `op` is such as "aten::add.out".
  void call(const std::string& op, std::vector<pte::ValueId> arguments, const Origins& origins);
  /// Fails the call unless `flag`, a tensor of one bool, is true.
  pte::ValueId check(pte::ValueId flag, const std::string& message, const Origins& origins);
  void call_delegate(DelegateCall call, std::vector<pte::ValueId> arguments);
  /// A jump to where `land` is later called with the index that this returns.
  int64_t jump_unless(pte::ValueId condition, const Origins& origins);
  int64_t jump(const Origins& origins) { return jump_unless(add_value(false), origins); }
  void land(int64_t jump) { method_.plan.instructions[jump].target = now(); }
  /// Ends a loop, whose every pass needs what was alive at its start.
  void jump_back(int64_t start, const Origins& origins);

  EmittedMethod finish(std::vector<pte::ValueId> inputs, std::vector<pte::ValueId> outputs) &&;

 private:
  pte::ValueId add_tensor(const TensorType& type);
  /// For the next instruction.
  void add_outline(Outline outline);
  pte::TensorValue& tensor(pte::ValueId id) {
    return std::get<pte::TensorValue>(method_.plan.values[id]);
  }

  EmittedMethod method_;
  std::vector<Lifetime> buffers_;
  std::map<pte::ValueId, size_t> buffer_of_;
  /// The buffers that have their place already, in the arena that methods share.
  std::map<size_t, pte::Allocation> placed_;
  std::set<pte::ValueId> without_address_;
  std::map<int64_t, pte::ValueId> integers_;
  std::map<Dims, pte::ValueId> integer_lists_;
  pte::ValueId none_ = -1;
};

}  // namespace taper::emit
