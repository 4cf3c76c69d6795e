// How values flow between a stored method's instructions. The importer and the listing
// each follow that flow with values of their own, and take the rules from here.
//
// Dataflow follows value ids. A planned tensor that nothing has written is a view, for which a
// program has no instruction, of the latest write at its address. If there is none, it is state.
#pragma once

#include <map>
#include <optional>
#include <utility>

#include "formats/ptd.h"
#include "formats/pte.h"

namespace taper::pte {

/// Writes its second argument into its first, which is how a program updates state.
inline constexpr std::string_view kCopyOperator = "aten::copy_";

/// Null unless the value is a tensor. -1, which stands for None in a list, is none.
const TensorValue* tensor_at(const Plan& plan, ValueId id);

/// The tensors of a list, less its Nones, or else the value itself.
Dims members_of(const Plan& plan, ValueId id);

/// How many arguments of a kernel call come before its outs, going by those that its last argument
/// returns again. It serves where the operator's signature is unknown. The call must have
/// arguments.
size_t count_kernel_inputs(const Plan& plan, const Instruction& call);

/// Whether it is a `copy_` that replaces all of a tensor, and so does not depend on its old value.
bool overwrites(const Plan& plan, const Instruction& instruction);

/// Where a planned tensor lies. An empty one has no address, since it may share one with any other.
std::optional<Allocation> address_of(const Plan& plan, ValueId id);

/// Whether one tensor is declared as the other's encoding, which base/encodings.h defines.
bool is_encoding_of(const TensorValue& encoding, const TensorValue& tensor);

/// Whether all methods of the program see the same memory at this address.
bool is_shared(const Program& program, const Allocation& address);

/// Whether a planned tensor has an initial value, a name or a shared address, as only state does.
bool is_marked_as_state(const Program& program, const TensorValue& tensor);

/// The bytes of a constant or of an initial value, to the end of their segment. Null if it has
/// none, or if they are in a file of weights that was not given.
const Bytes* find_stored_bytes(const Program& program, const ptd::Weights& external,
                               const TensorValue& tensor);

/// A delegate's data, from the program or else from the external weights. Null if neither has it.
const Bytes* find_named_data(const Program& program, const ptd::Weights& external,
                             const std::string& key);

/// Resolves views: keeps a `T` for the latest write at each address.
template <typename T>
class LatestWrites {
 public:
  explicit LatestWrites(const Plan& plan) : plan_(plan) {}

  /// Null if the value has no address, or nothing has written there.
  const T* find(ValueId id) const {
    const std::optional<Allocation> address = address_of(plan_, id);
    const auto found = address ? writes_.find(*address) : writes_.end();
    return found == writes_.end() ? nullptr : &found->second;
  }

  /// Returns the write that it replaces. Passing that back undoes the call.
  std::optional<T> exchange(ValueId id, std::optional<T> write) {
    const std::optional<Allocation> address = address_of(plan_, id);
    if (!address) return std::nullopt;
    auto before = writes_.extract(*address);
    if (write) writes_.emplace(*address, std::move(*write));
    return before ? std::optional<T>(std::move(before.mapped())) : std::nullopt;
  }

 private:
  const Plan& plan_;
  std::map<Allocation, T> writes_;
};

}  // namespace taper::pte
