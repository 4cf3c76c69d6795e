#include "emit/delegates/xnnpack/tensors.h"

#include <set>

#include "base/check.h"
#include "base/layout.h"
#include "emit/delegates/xnnpack/support.h"
#include "formats/xnnpack_kinds.h"

namespace taper::emit::xnnpack {

using xnn::ValueId;

Tensors::Order Tensors::order_of(NodeId id) const {
  const auto made = orders_.find(id);
  return made != orders_.end() ? made->second : identity_order(graph_[id].type.rank());
}

ValueId Tensors::declare(NodeId id, const Order& order, std::optional<QuantParams> quant_params) {
  const TensorType& type = graph_[id].type;
  xnn::TensorValue value{type.dtype == DType::Float16 ? xnn::Type::Float16 : xnn::Type::Float32,
                         permuted(largest_dims(type.shape), order)};
  if (quant_params) {
    value.type = xnn::Type::Int8;
    value.quant_params = *quant_params;
  }
  const ValueId added = add_value(std::move(value));
  note_value(call_.values, added, permuted(type.shape, order));
  return added;
}

ValueId Tensors::get(NodeId id, const Order& order, std::optional<QuantParams> quant_params) {
  if (!quant_params) quant_params = source_params(graph_, id);
  if (const auto known = values_.find({id, order, quant_params}); known != values_.end())
    return known->second;
  const Order made = order_of(id);
  ValueId value = 0;
  if (is_embedded(graph_, id)) {
    value = add_constant(constants_.floats(id, [&](Value x) { return permute(x, order); }), id);
  } else if (order != made) {
    const ValueId source = get(id, made, quant_params);
    value = add_node({.kind = xnn::Kind::StaticTranspose,
                      .inputs = {source},
                      .first = permuted(inverse_permutation(made), order)},
                     declare(id, order, quant_params), graph_[id].origins);
  } else {
    value = declare(id, order, quant_params);
    payload_.inputs[std::ssize(call_.tensors)] = value;
    call_.tensors.push_back(id);
  }
  return values_[{id, order, quant_params}] = value;
}

ValueId Tensors::add_value(xnn::TensorValue value) {
  return payload_.values.emplace(payload_.values.size(), std::move(value)).first->first;
}

ValueId Tensors::add_constant(xnn::TensorValue constant, NodeId source) {
  const ValueId added = add_value(std::move(constant));
  note_value(call_.values, added, {}, constant_name(graph_, source));
  return added;
}

ValueId Tensors::quantize_rows(NodeId id, ValueId floats) {
  const ValueId integers = add_value(
      {.type = xnn::Type::DynamicInt8, .sizes = (*this)[floats].sizes, .dynamic_axes = 1});
  note_value(call_.values, integers, graph_[id].type.shape);
  return add_node({xnn::Kind::Convert, {floats}}, integers, graph_[id].origins);
}

ValueId Tensors::add_node(xnn::Node node, ValueId result, const Origins& origins) {
  node.outputs = {result};
  node.debug_handle = std::ssize(call_.origins);
  call_.origins.push_back(origins);
  return payload_.nodes.emplace_back(std::move(node)).outputs[0];
}

void Tensors::define(NodeId id, const Order& order, xnn::Node node, const Origins& origins) {
  alias(id, order,
        add_node(std::move(node), declare(id, order, source_params(graph_, id)), origins));
}

void Tensors::alias(NodeId id, const Order& order, ValueId value) {
  orders_[id] = order;
  values_[{id, order, source_params(graph_, id)}] = value;
}

emit::DelegateCall Tensors::finish(const std::vector<NodeId>& outputs) && {
  constexpr size_t kMostArguments = 4096;
  std::set<ValueId> arguments;
  for (const auto& [position, value] : payload_.inputs) arguments.insert(value);
  for (const NodeId id : outputs) {
    ValueId value = get(id, identity_order(graph_[id].type.rank()));
    if (!arguments.insert(value).second) {
      const ValueId copy = add_value((*this)[value]);
      note_value(call_.values, copy, graph_[id].type.shape);
      value = add_node({xnn::Kind::Copy, {value}}, copy, graph_[id].origins);
    }
    payload_.outputs.emplace(payload_.inputs.size() + payload_.outputs.size(), value);
  }
  if (payload_.inputs.size() + outputs.size() > kMostArguments)
    unsupported("an XNNPACK delegate would have over {} arguments", kMostArguments);
  call_.delegate = {std::string(xnn::kBackend),
                    data_.add_payload(Bytes::holding(xnn::serialize(payload_)))};
  return std::move(call_);
}

}  // namespace taper::emit::xnnpack
