#pragma once

#include <map>
#include <memory>
#include <vector>

#include "emit/delegates/vulkan/operators.h"
#include "emit/delegator.h"

namespace taper::emit::vulkan {

/// Turns one stage of a graph into a payload: a table of values and a chain of calls.
class PayloadWriter {
 public:
  PayloadWriter(std::shared_ptr<const Graph> graph, const Specs& specs, emit::DataPool& data)
      : graph_(std::move(graph)), specs_(specs), data_(data) {}

  /// Call it once.
  emit::DelegateCall write(const Stage& stage);
  /// Of constants that are not stored as the model has them.
  const std::vector<std::string>& warnings() const { return warnings_; }

 private:
  const Node& node(NodeId id) const { return (*graph_)[id]; }
  std::map<NodeId, OperatorCall> choose_calls(const Stage& stage) const;
  GpuLayout layout_for(NodeId id, const OperatorCall& call) const;
  void add_node(NodeId id, const OperatorCall& call);
  void add_call(std::string_view op, std::vector<vk::ValueId> arguments);

  vk::ValueId add_value(vk::Value value);
  /// Values of the same kind and content are shared.
  vk::ValueId add_literal(vk::Value value, const std::string& content);
  vk::ValueId add_size(const Size& size);
  vk::ValueId add_sizes(const Shape& sizes);
  vk::ValueId add_argument(const Argument& argument, GpuLayout layout);
  vk::ValueId add_tensor(const TensorType& type, GpuLayout layout);
  vk::ValueId add_weight(Weight weight);
  void add_prepack(NodeId constant, GpuLayout layout, vk::ValueId tensor);
  /// A node's value in that layout. It is uploaded, packed or copied there if it has not been yet.
  vk::ValueId tensor_in(NodeId id, GpuLayout layout);

  std::shared_ptr<const Graph> graph_;
  const Specs& specs_;
  emit::DataPool& data_;

  vk::Payload payload_;
  emit::DelegateCall instruction_;
  /// The origins of the node whose calls are being added.
  Origins origins_;
  std::vector<std::string> warnings_;

  /// The layout in which a node's value first came to the GPU. Constants have none.
  std::map<NodeId, GpuLayout> first_layouts_;
  std::map<std::pair<NodeId, GpuLayout>, vk::ValueId> tensors_;
  std::map<Weight, vk::ValueId> weights_;
  std::map<std::string, int64_t> constant_indices_;  ///< By key.
  std::map<std::pair<size_t, std::string>, vk::ValueId> literals_;
  /// One for each of the instruction's sizes.
  std::vector<vk::ValueId> symbolic_sizes_;
};

}  // namespace taper::emit::vulkan
