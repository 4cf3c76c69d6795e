#include "emit/delegates/xnnpack/constants.h"

#include "passes/patterns.h"

namespace taper::emit::xnnpack {

Value Constants::copy(Builder& builder, NodeId id) const {
  std::map<NodeId, Value> copies;
  for (const NodeId each : ancestors(graph_, {&id, 1})) {
    Values operands;
    operands.reserve(graph_[each].operands.size());
    for (const NodeId operand : graph_[each].operands) operands.push_back(copies.at(operand));
    copies.emplace(each, builder.add(graph_[each].op, operands));
  }
  return copies.at(id);
}

xnn::Data Constants::store(Value constant) {
  return {.key = data_.add_named(std::make_shared<Graph>(constant.builder().finish({constant}))),
          .size = byte_count(constant.node().type)};
}

xnn::TensorValue Constants::floats(NodeId id, const Arrange& arrange) {
  Builder builder;
  const Value arranged = arrange(copy(builder, id));
  return {arranged.dtype() == DType::Float16 ? xnn::Type::Float16 : xnn::Type::Float32,
          fixed_dims(arranged.shape()), store(arranged)};
}

xnn::TensorValue Constants::integers(const QuantizedWeight& weight, const Arrange& arrange,
                                     int64_t channel_axis, bool as_nibbles) {
  Builder builder;
  Value arranged = arrange(copy(builder, graph_[weight.id()].operands[0]));
  // Transposing back shows whether it is packed already.
  arranged = simplify_view(arranged, {}).value_or(arranged);
  xnn::TensorValue value{
      .type = as_nibbles ? xnn::Type::ChannelInt4 : xnn::Type::ChannelInt8,
      .sizes = fixed_dims(arranged.shape()),
      .constant = store(as_nibbles ? pack_nibbles(arranged, xnn::kNibbles.high_first) : arranged),
      .channel_axis = channel_axis};
  Value scales = builder.constant(weight.scales());
  if (weight.groups() > 1) {
    value.type = xnn::Type::GroupInt4;
    value.group = weight.group_size();
    scales = cast(scales, DType::BFloat16);
  }
  value.scales = store(scales);
  return value;
}

xnn::TensorValue Constants::integer_bias(NodeId id, const QuantizedWeight& weight,
                                         float input_scale) {
  Builder builder;
  const Value scales = flatten(builder.constant(weight.scales()), 0, 1) * input_scale;
  const Value steps = unary(prim::Unary::Round, flatten(copy(builder, id), 0, -1) / scales);
  return {.type = xnn::Type::ChannelInt32,
          .sizes = {weight.channels()},
          .constant = store(cast(steps, DType::Int32)),
          .scales = store(scales)};
}

}  // namespace taper::emit::xnnpack
