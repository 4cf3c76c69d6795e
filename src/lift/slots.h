#pragma once

#include <map>
#include <optional>
#include <vector>

#include "aten/argument.h"
#include "formats/pte.h"

namespace taper {

/// What each of a method's value slots holds, at some point between its instructions.
///
/// Dataflow follows slots. Only a planned tensor that nothing has written is found by its address:
/// it is a view, for which a program has no instruction, of the latest write there.
class Slots {
 public:
  Slots(const pte::Program& program, const pte::Plan& plan, Builder& builder);

  /// Throws unless the slot is a tensor.
  const pte::TensorValue& declared(pte::ValueId id) const;
  TensorType declared_type(pte::ValueId id) const;
  /// A constant's value, or the initial value of a planned tensor. Zeros if none is stored.
  Tensor stored_data(pte::ValueId id) const;

  aten::Argument read(pte::ValueId id) const;
  Value read_tensor(pte::ValueId id) const;

  /// A kernel's result, which takes the slot's dtype and must have its shape.
  void write(pte::ValueId id, Value value);
  /// A write in place. If the slot is a view, the tensor that it is a view of changes too.
  void update(pte::ValueId id, Value value);
  /// Makes one slot hold what another does, and moves no bytes.
  void move(pte::ValueId from, pte::ValueId to);

 private:
  struct Write {
    Value value;
    pte::ValueId slot;
  };

  Value view_by_address(pte::ValueId id) const;

  const pte::Program& program_;
  const pte::Plan& plan_;
  Builder& builder_;
  std::vector<std::optional<aten::Argument>> written_;
  std::map<pte::Allocation, Write> latest_;
};

}  // namespace taper
