#pragma once

#include <map>
#include <optional>
#include <vector>

#include "aten/operator.h"
#include "formats/source_info.h"
#include "import/pte/delegates.h"
#include "import/pte/slots.h"

namespace taper {

/// A slot that an instruction changes.
struct Target {
  enum Kind : uint8_t {
    Out,      ///< A tensor that is written whole.
    InPlace,  ///< A tensor that is changed, and with it any that shares its address.
    Number,
    Row,  ///< A tensor that a loop fills row by row.
  } kind;
  pte::ValueId slot;
};

/// Gives meaning to a method's calls and moves.
class Calls {
 public:
  Calls(const pte::Plan& plan, const MethodSource& source, Builder& builder, Slots& slots,
        Delegates& delegates);

  /// Lists every operator that has no rule, in one error.
  void require_all() const;
  Origins origins_of(int64_t index) const;
  std::vector<Target> targets_of(const pte::Instruction& instruction) const;

  /// Adds the nodes of an instruction that is no jump.
  void execute(int64_t index);

  /// The types of the rows that `execute` was to put into tensors that had no value yet.
  std::map<pte::ValueId, TensorType> unplaced_rows;

 private:
  void call_operator(int64_t index, const aten::Operator& op);
  bool is_widened(const pte::Instruction& call, pte::ValueId out) const;
  void add_composite(const CompositeSource& source, const std::vector<pte::ValueId>& arguments);
  void copy_row(const std::vector<pte::ValueId>& arguments);

  const pte::Plan& plan_;
  const MethodSource& source_;
  Builder& builder_;
  Slots& slots_;
  Delegates& delegates_;
  std::vector<std::optional<aten::Operator>> operators_;
};

}  // namespace taper
