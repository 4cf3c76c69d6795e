// Where the tensors of a stage lie in its payload.
#pragma once

#include <map>
#include <tuple>

#include "emit/delegates/xnnpack/constants.h"
#include "emit/delegator.h"

namespace taper::emit::xnnpack {

/// A payload as it grows. An image stays NHWC for as long as its users allow, and is
/// transposed once for all that want the other order.
class Tensors {
 public:
  /// The node's axes in the order of memory.
  using Order = Dims;

  Tensors(const Graph& graph, emit::DataPool& data)
      : graph_(graph), data_(data), constants_(graph, data) {}

  Constants& constants() { return constants_; }
  const xnn::TensorValue& operator[](xnn::ValueId id) const { return payload_.values.at(id); }

  /// The order in which a node was made. One from outside is plain.
  Order order_of(NodeId id) const;
  /// `quant_params` is for int8 from outside, which has none of its own.
  xnn::ValueId get(NodeId id, const Order& order, std::optional<QuantParams> quant_params = {});

  /// `source` is the node that it was made from.
  xnn::ValueId add_constant(xnn::TensorValue constant, NodeId source);
  /// Quantizes a node's plain value, `floats`, anew in each call.
  xnn::ValueId quantize_rows(NodeId id, xnn::ValueId floats);
  /// Adds a node whose result is the value of a node of the graph.
  void define(NodeId id, const Order& order, xnn::Node node, const Origins& origins);
  /// For a node whose memory another value already is.
  void alias(NodeId id, const Order& order, xnn::ValueId value);

  emit::DelegateCall finish(const std::vector<NodeId>& outputs) &&;

 private:
  xnn::ValueId add_value(xnn::TensorValue value);
  /// A new value for a node's result.
  xnn::ValueId declare(NodeId id, const Order& order, std::optional<QuantParams> quant_params);
  /// Returns `result`.
  xnn::ValueId add_node(xnn::Node node, xnn::ValueId result, const Origins& origins);

  const Graph& graph_;
  emit::DataPool& data_;
  Constants constants_;
  xnn::Payload payload_;
  emit::DelegateCall call_;
  std::map<NodeId, Order> orders_;
  std::map<std::tuple<NodeId, Order, std::optional<QuantParams>>, xnn::ValueId> values_;
};

}  // namespace taper::emit::xnnpack
