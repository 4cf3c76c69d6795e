#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "aten/argument.h"
#include "formats/pte_dataflow.h"
#include "formats/value_sources.h"

namespace taper {

/// What each of a method's value slots holds, at some point between its instructions.
/// formats/pte_dataflow.h has the rules.
class Slots {
 public:
  Slots(const pte::Program& program, const ptd::Weights& external, const pte::Plan& plan,
        const ValueSources& noted, Builder& builder);

  /// Throws unless the slot is a tensor.
  const pte::TensorValue& declared(pte::ValueId id) const;
  /// As a graph holds it, with the largest sizes.
  TensorType declared_type(pte::ValueId id) const;
  /// A constant's value, or the initial value of a planned tensor. Zeros if none is stored.
  Tensor stored_data(pte::ValueId id) const;
  const Bytes& payload(const pte::Delegate& delegate) const {
    return program_.payloads[delegate.payload];
  }
  /// From the program, or else from the external weights.
  const Bytes& named_data(const std::string& key) const;

  aten::Argument read(pte::ValueId id) const;
  /// A number as a rank-0 tensor, and any tensor as a graph holds it.
  Value read_tensor(pte::ValueId id) const;
  /// The latest write at the slot's address, if one of the two is the other's encoding.
  std::optional<Value> retyped(pte::ValueId id) const;
  /// Whether an instruction has given the slot a value.
  bool is_written(pte::ValueId id) const { return written_[id].has_value(); }
  /// Whether one has written the slot's address.
  bool is_address_written(pte::ValueId id) const { return latest_.find(id) != nullptr; }

  /// A kernel's result, which takes the slot's dtype and must have its shape.
  void write(pte::ValueId id, Value value) { write_as(declared_type(id).dtype, id, value); }
  /// The same, but it takes this dtype in place of the slot's.
  void write_as(DType dtype, pte::ValueId id, Value value);
  /// A write in place. If the slot is a view, the tensor that it is a view of changes too.
  void update(pte::ValueId id, Value value);
  /// Takes a tensor too, but no list.
  void write_number(pte::ValueId id, aten::Argument number);
  /// Makes one slot hold what another does, and moves no bytes.
  void move(pte::ValueId from, pte::ValueId to);

  /// To go back to after reading a branch or a loop's body.
  size_t mark() const { return undo_.size(); }
  void restore(size_t mark);

 private:
  struct Write {
    Value value;
    pte::ValueId slot;
  };

  void set(pte::ValueId id, std::optional<aten::Argument> argument);
  aten::Argument as_argument(pte::ValueId id, Value value) const;
  [[noreturn]] void refuse_missing_weight(const std::string& name) const;
  Value view_by_address(pte::ValueId id) const;

  const pte::Program& program_;
  const ptd::Weights& external_;
  const pte::Plan& plan_;
  const ValueSources& noted_;
  Builder& builder_;
  std::vector<std::optional<aten::Argument>> written_;
  pte::LatestWrites<Write> latest_;
  std::vector<std::function<void()>> undo_;  ///< One for each change to those two.
};

}  // namespace taper
