// What the calls of a Vulkan payload write, for the importer and the listing.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "aten/operator.h"
#include "formats/pte.h"
#include "formats/vulkan.h"

namespace taper::vk {

/// Null unless the value is a tensor.
const TensorValue* tensor_at(const Payload& payload, ValueId id);

/// Throws unless the call has the payload's inputs, and then its outputs.
void require_arguments(const Payload& payload, const pte::Instruction& call);

/// The values that a call returns: its last argument, or the members of that. Throws if it has
/// none.
Dims results_of(const Payload& payload, const Call& call);

/// Those, and then any other arguments that the call changes in place. `op` may be unknown.
Dims values_written_by(const Payload& payload, const Call& call,
                       const std::optional<aten::Operator>& op);

/// By name. Nothing for an operator that has no rule.
using Operators = std::map<std::string, std::optional<aten::Operator>>;
Operators find_operators(const Payload& payload);

/// A constant is state if a call writes it, or its prepacked copy. Maps each value that is written
/// so to the constant that is its initial value.
std::map<ValueId, ValueId> find_states(const Payload& payload, const Operators& operators);

}  // namespace taper::vk
