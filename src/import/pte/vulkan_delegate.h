#pragma once

#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "aten/operator.h"
#include "formats/value_sources.h"
#include "formats/vulkan.h"
#include "import/pte/vulkan_dataflow.h"
#include "import/pte/vulkan_precision.h"

namespace taper {

/// Adds the calls of a Vulkan payload to a graph.
///
/// Storage types, layouts and memory objects change no value, and are ignored. A constant that a
/// call writes, or whose prepacked copy it writes, is a mutable buffer.
class VulkanDelegate {
 public:
  /// The origins of a call in the payload.
  using OriginsOf = std::function<Origins(const vk::Call&)>;

  /// Every constant must have its `bytes`.
  VulkanDelegate(vk::Payload payload, VulkanPrecision precision, const ValueSources& noted,
                 Builder& builder);

  const vk::Payload& payload() const { return payload_; }
  int64_t input_count() const { return std::ssize(payload_.inputs); }
  int64_t output_count() const { return std::ssize(payload_.outputs); }

  void list_missing(aten::MissingOperators& missing, const OriginsOf& origins_of) const;

  /// The initial values of its mutable buffers. Each becomes the graph's next input.
  std::map<vk::ValueId, Tensor> add_states();
  /// Their values after the calls so far, in the same order.
  Values states() const;

  /// Returns the outputs. An error that is no `VaryingSize` is placed at its call.
  std::vector<aten::Argument> call(const std::vector<aten::Argument>& inputs,
                                   const OriginsOf& origins_of);

 private:
  /// Throws unless the value is a tensor.
  const vk::TensorValue& declared(vk::ValueId id) const;
  TensorType imported_type(vk::ValueId id) const;
  Value constant(vk::ValueId id) const;

  aten::Argument read(vk::ValueId id) const;
  void write(vk::ValueId id, const aten::Argument& argument);
  void execute(const vk::Call& call);
  void call_operator(const vk::Call& call, const aten::Operator& op,
                     std::vector<aten::Argument> arguments);

  vk::Payload payload_;
  VulkanPrecision precision_;
  const ValueSources& noted_;
  Builder& builder_;
  vk::Operators operators_;
  /// From each mutable buffer to the constant that is its initial value.
  std::map<vk::ValueId, vk::ValueId> buffers_;
  std::map<vk::ValueId, aten::Argument> written_;
};

}  // namespace taper
