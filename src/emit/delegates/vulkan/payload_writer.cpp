#include "emit/delegates/vulkan/payload_writer.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/layout.h"
#include "base/overloaded.h"
#include "emit/delegates/vulkan/constants.h"
#include "emit/delegates/vulkan/memory_objects.h"

namespace taper::emit::vulkan {

namespace {

/// A depthwise filter is too small to be worth a warning.
bool widens_large_weight(const Graph& graph, Weight weight) {
  constexpr int64_t kLarge = 1 << 16;
  const Node& source = graph[behind_views(graph, weight.node)];
  return !weight.is_quantized() && source.op.is<prim::Dequantize>() &&
         element_count(source.type.shape).value() >= kLarge;
}

}  // namespace

using vk::ValueId;

emit::DelegateCall PayloadWriter::write(const Stage& stage) {
  for (const auto& [id, call] : choose_calls(stage)) {
    try {
      add_node(id, call);
    } catch (const Error& error) {
      throw located(error, node(id).origins);
    }
  }
  payload_.inputs.insert(payload_.inputs.end(), symbolic_sizes_.begin(), symbolic_sizes_.end());
  for (const NodeId id : stage.outputs)
    payload_.outputs.push_back(tensor_in(id, first_layouts_.at(id)));
  if (!specs_.skip_memory_planning) assign_memory_objects(payload_);
  instruction_.delegate = {std::string(vk::kBackend),
                           data_.add_payload(Bytes::holding(vk::serialize(payload_))),
                           specs_.stored};
  return std::move(instruction_);
}

std::map<NodeId, OperatorCall> PayloadWriter::choose_calls(const Stage& stage) const {
  const std::vector<int64_t> uses = count_uses(*graph_);
  std::map<NodeId, OperatorCall> calls;
  const auto is_private = [&](NodeId id) {
    return uses[id] == 1 && calls.contains(id) && !calls.at(id).absorbed;
  };
  for (const NodeId id : stage.nodes) {
    OperatorCall call = fused_call(*graph_, id, specs_, is_private);
    if (call.absorbed) calls.erase(*call.absorbed);
    calls.emplace(id, std::move(call));
  }
  return calls;
}

GpuLayout PayloadWriter::layout_for(NodeId id, const OperatorCall& call) const {
  std::vector<TensorType> types = {node(id).type};
  // The largest operand is the dearest to move.
  GpuLayout of_largest = kBuffer;
  int64_t largest = 0;
  for (const NodeId operand : call.operands()) {
    types.push_back(node(operand).type);
    const int64_t elements = product(largest_dims(types.back().shape));
    if (!first_layouts_.contains(operand) || elements <= largest) continue;
    of_largest = first_layouts_.at(operand);
    largest = elements;
  }
  return choose_layout(call.accepts, types, of_largest, specs_);
}

void PayloadWriter::add_node(NodeId id, const OperatorCall& call) {
  origins_ = call.absorbed ? node(*call.absorbed).origins : Origins();
  merge_origins(origins_, node(id).origins);
  const GpuLayout layout = layout_for(id, call);
  std::vector<ValueId> arguments;
  arguments.reserve(call.arguments.size() + 1);
  for (const Argument& argument : call.arguments)
    arguments.push_back(add_argument(argument, layout));

  first_layouts_.emplace(id, layout);
  vk::ValueList results{{tensors_[{id, layout}] = add_tensor(node(id).type, layout)}};
  for (const TensorType& type : call.discarded) results.items.push_back(add_tensor(type, layout));
  arguments.push_back(call.discarded.empty() ? results.items[0] : add_value(results));
  add_call(call.op, std::move(arguments));
}

void PayloadWriter::add_call(std::string_view op, std::vector<ValueId> arguments) {
  payload_.calls.push_back({std::string(op), std::move(arguments), std::ssize(payload_.calls)});
  instruction_.origins.push_back(origins_);
}

ValueId PayloadWriter::add_value(vk::Value value) {
  payload_.values.push_back(std::move(value));
  return std::ssize(payload_.values) - 1;
}

ValueId PayloadWriter::add_literal(vk::Value value, const std::string& content) {
  const auto [entry, is_new] = literals_.try_emplace({value.index(), content});
  if (is_new) entry->second = add_value(std::move(value));
  return entry->second;
}

/// A dynamic size is computed outside, where every kind of arithmetic on sizes is at hand.
ValueId PayloadWriter::add_size(const Size& size) {
  if (size.is_fixed()) return add_literal(size.value(), to_string(size));
  Shape& sizes = instruction_.sizes;
  const size_t index = std::ranges::find(sizes, size) - sizes.begin();
  if (index == sizes.size()) {
    sizes.push_back(size);
    symbolic_sizes_.push_back(add_value(vk::SymInt{}));
  }
  return symbolic_sizes_[index];
}

ValueId PayloadWriter::add_sizes(const Shape& sizes) {
  if (is_fixed(sizes)) return add_literal(fixed_dims(sizes), to_string(sizes));
  vk::ValueList list;
  for (const Size& size : sizes) list.items.push_back(add_size(size));
  return add_literal(std::move(list), to_string(sizes));
}

ValueId PayloadWriter::add_argument(const Argument& argument, GpuLayout layout) {
  const Overloaded writers{
      [&](const auto& plain) { return add_literal(plain, fmt::format("{}", plain)); },
      [&](std::monostate none) { return add_literal(none, ""); },
      [&](const Size& size) { return add_size(size); },
      [&](const Shape& sizes) { return add_sizes(sizes); },
      [&](Weight weight) { return add_weight(weight); },
      [&](Operand operand) { return tensor_in(operand.node, layout); },
      [&](const OperandList& operands) {
        vk::ValueList list;
        for (const NodeId id : operands.nodes) list.items.push_back(tensor_in(id, layout));
        return add_value(std::move(list));
      },
  };
  return std::visit(writers, argument);
}

ValueId PayloadWriter::add_tensor(const TensorType& type, GpuLayout layout) {
  note_value(instruction_.values, std::ssize(payload_.values), type.shape);
  return add_value(vk::TensorValue{.dtype = specs_.effective(type.dtype),
                                   .staging_dtype = specs_.staged(type.dtype),
                                   .sizes = largest_dims(type.shape),
                                   .storage = layout.storage,
                                   .packing = layout.packing});
}

ValueId PayloadWriter::add_weight(Weight weight) {
  if (const auto known = weights_.find(weight); known != weights_.end()) return known->second;
  DType dtype = specs_.effective(node(weight.node).type.dtype);
  if (weight.form == Weight::Integers) dtype = DType::Int8;
  if (weight.form == Weight::Nibbles) dtype = DType::UInt8;
  if (widens_large_weight(*graph_, weight)) {
    warnings_.emplace_back(
        "ExecuTorch's Vulkan runtime has no operator for some of the quantized weights, so those "
        "are stored as floats");
  }
  const StoredConstant stored = store_constant(graph_, weight, dtype, data_);
  if (const auto& change = stored.change) {
    const std::string location = location_of(origins_);
    warnings_.push_back(
        fmt::format("the constant {:g} is too {} for {} on the GPU, and became {:g}{}{}",
                    change->from, std::abs(change->from) > std::abs(change->to) ? "large" : "small",
                    to_string(dtype), change->to, location.empty() ? "" : "\n  at ", location));
  }
  std::vector<vk::Constant>& constants = payload_.constants;
  const int64_t index = constant_indices_.try_emplace(stored.key, constants.size()).first->second;
  if (index == std::ssize(constants))
    constants.push_back({stored.key, product(stored.sizes) * element_size(dtype)});
  std::string name = constant_name(*graph_, weight.node);
  if (weight.form >= Weight::Scales && !name.empty()) name += "_scales";
  note_value(instruction_.values, std::ssize(payload_.values), {}, std::move(name));
  return weights_[weight] = add_value(vk::TensorValue{.dtype = dtype,
                                                      .staging_dtype = dtype,
                                                      .sizes = stored.sizes,
                                                      .constant = index,
                                                      .storage = kBuffer.storage,
                                                      .packing = kBuffer.packing});
}

void PayloadWriter::add_prepack(NodeId constant, GpuLayout layout, ValueId tensor) {
  const TensorType& type = node(constant).type;
  if (const Dims distinct = unrepeated_sizes(*graph_, constant);
      type.rank() <= kFourAxes && to_shape(distinct) != type.shape) {
    const ValueId small = add_tensor({type.dtype, to_shape(distinct)}, layout);
    add_call(vk::kPrepack, {add_weight({constant, Weight::Unrepeated}), small});
    add_call("aten.expand_copy.default",
             {small, add_sizes(type.shape), add_argument(false, layout), tensor});
    return;
  }
  if (type.rank() <= kFourAxes) {
    add_call(vk::kPrepack, {add_weight({constant}), tensor});
    return;
  }
  const ValueId flat = add_tensor({type.dtype, {element_count(type.shape)}}, kBuffer);
  add_call(vk::kPrepack, {add_weight({constant, Weight::Vector}), flat});
  add_call("aten.view_copy.default", {flat, add_sizes(type.shape), tensor});
}

ValueId PayloadWriter::tensor_in(NodeId id, GpuLayout layout) {
  if (const auto known = tensors_.find({id, layout}); known != tensors_.end()) return known->second;
  const ValueId tensor = tensors_[{id, layout}] = add_tensor(node(id).type, layout);
  if (node(id).is_constant) {
    add_prepack(id, layout, tensor);
  } else if (const auto [first, is_new] = first_layouts_.emplace(id, layout); is_new) {
    instruction_.tensors.push_back(id);
    payload_.inputs.push_back(tensor);
  } else {
    add_call("aten.clone.default",
             {tensors_.at({id, first->second}), add_argument(kNone, layout), tensor});
  }
  return tensor;
}

}  // namespace taper::emit::vulkan
