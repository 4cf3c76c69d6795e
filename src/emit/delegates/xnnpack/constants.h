// A graph's constants as values of a payload. Their bytes are made as the file is written.
#pragma once

#include <functional>

#include "emit/data_pool.h"
#include "formats/xnnpack.h"
#include "graph/quantized_weights.h"

namespace taper::emit::xnnpack {

class Constants {
 public:
  /// From a constant as the graph has it to the shape that XNNPACK wants.
  using Arrange = std::function<Value(Value)>;

  Constants(const Graph& graph, emit::DataPool& data) : graph_(graph), data_(data) {}

  xnn::TensorValue floats(NodeId id, const Arrange& arrange);
  /// `channel_axis` is that of the arranged weight.
  xnn::TensorValue integers(const QuantizedWeight& weight, const Arrange& arrange,
                            int64_t channel_axis, bool as_nibbles);
  /// In steps of the input's scale times the weight's.
  xnn::TensorValue integer_bias(NodeId id, const QuantizedWeight& weight, float input_scale);

 private:
  /// A copy of a constant node, in a builder of its own.
  Value copy(Builder& builder, NodeId id) const;
  xnn::Data store(Value constant);

  const Graph& graph_;
  emit::DataPool& data_;
};

}  // namespace taper::emit::xnnpack
