#include "emit/graph_writer.h"

#include <algorithm>

#include "base/layout.h"
#include "base/overloaded.h"
#include "emit/accurate_sums.h"
#include "emit/delegation.h"
#include "emit/quantized_calls.h"
#include "formats/pte_dataflow.h"
#include "graph/encodings.h"
#include "passes/edge_cases.h"

namespace taper::emit {
namespace {

using pte::ValueId;

constexpr const char* kCast = "aten::_to_copy.out";

/// Whether a large constant only repeats, widens or decodes a smaller one, and is better made at
/// run time.
bool inflates(const Graph& graph, NodeId id) {
  constexpr int64_t kLargeBytes = 16 << 10;
  NodeId source = id;
  while (graph[source].op.is<prim::Expand, prim::Reshape, prim::Permute, prim::Cast>())
    source = graph[source].operands[0];
  const int64_t bytes = byte_count(graph[id].type);
  return bytes > kLargeBytes &&
         (bytes > byte_count(graph[source].type) || decodes_float8(graph, id));
}

Dims running_times(const Graph& graph, const std::vector<Stage>& stages) {
  Dims times(graph.size());
  int64_t now = 0;
  for (const Stage& stage : stages) {
    for (const NodeId id : stage.nodes) times[id] = ++now;
  }
  return times;
}

}  // namespace

GraphWriter::GraphWriter(std::shared_ptr<const Graph> graph, Slots inputs, int64_t carried,
                         PlanWriter& out, SizeWriter sizes, DataPool& data, Delegator* delegator,
                         bool is_spelled_out)
    : graph_(std::move(graph)),
      inputs_(std::move(inputs)),
      out_(out),
      sizes_(std::move(sizes)),
      data_(data),
      delegator_(delegator),
      is_spelled_out_(is_spelled_out),
      slots_(graph_->size(), -1) {
  for (size_t k = 0; k < inputs_.size(); ++k) slots_[graph_->inputs[k]] = inputs_[k];
  for (const Node& each : graph_->nodes) {
    if (const auto* constant = each.op.as<prim::Constant>())
      stored_addresses_.insert(constant->tensor.data());
  }
  const std::vector<Stage> stages = plan_stages(*graph_, delegator_, out_.method());
  in_place_ = find_updates_in_place(*graph_, running_times(*graph_, stages), carried);
  for (const Stage& stage : stages) {
    if (stage.is_delegated) {
      add_delegate(stage);
    } else {
      slots_of(stage.nodes);
    }
  }
}

ValueId GraphWriter::own_output(size_t index) {
  const NodeId id = graph_->outputs[index];
  const bool is_view = node(id).op.is<prim::Reshape>() && !from_delegates_.contains(id);
  const bool is_own = !node(id).is_constant && !is_view &&
                      std::ranges::count(inputs_, slot(id)) == 0 &&
                      given_out_.insert(slot(id)).second;
  return is_own ? slot(id) : copy_of(id);
}

void GraphWriter::assign_outputs(const Slots& targets, bool as_states) {
  const std::span ids = std::span(graph_->outputs).last(targets.size());
  Slots sources = slots_of(ids);
  for (size_t k = 0; k < targets.size(); ++k) {
    const auto holds_source = [&](ValueId target) {
      return out_.shares_memory(target, sources[k]);
    };
    if (sources[k] != targets[k] && std::ranges::any_of(targets, holds_source))
      sources[k] = copy_of(ids[k]);
  }
  for (size_t k = 0; k < targets.size(); ++k) {
    const Node& source = node(ids[k]);
    if (sources[k] == targets[k]) {
      out_.keep_alive(targets[k]);
    } else if (as_states) {
      const TensorType& type = graph_->input_type(inputs_.size() - targets.size() + k);
      out_.call(std::string(pte::kCopyOperator),
                {targets[k], sources[k], out_.add_value(false), out_.add_view(type, targets[k])},
                source.origins);
    } else {
      copy(sources[k], targets[k], source.origins);
    }
  }
}

ValueId GraphWriter::slot(NodeId id) {
  try {
    if (slots_[id] < 0) slots_[id] = add_node(id);
  } catch (const Error& error) {
    throw located(error, node(id).origins);
  }
  return slots_[id];
}

GraphWriter::Slots GraphWriter::slots_of(std::span<const NodeId> ids) {
  Slots slots;
  slots.reserve(ids.size());
  for (const NodeId id : ids) slots.push_back(slot(id));
  return slots;
}

void GraphWriter::add_delegate(const Stage& stage) {
  DelegateCall call = delegator_->write(graph_, stage, data_);
  Slots arguments = slots_of(call.tensors);
  for (const Size& size : call.sizes) arguments.push_back(sizes_.slot(size, {}));
  for (const NodeId id : stage.outputs)
    arguments.push_back(slots_[id] = out_.add_planned(node(id).type));
  from_delegates_.insert(stage.outputs.begin(), stage.outputs.end());
  out_.call_delegate(std::move(call), std::move(arguments));
}

ValueId GraphWriter::add_node(NodeId id) {
  const Node& current = node(id);
  if (const auto* constant = current.op.as<prim::Constant>()) return add_weight(*constant, current);
  if (current.is_constant && !inflates(*graph_, id) && !is_stored_quantized(*graph_, id))
    return out_.add_constant(data_.add_computed(graph_, id), constant_name(*graph_, id));
  if (current.op.is<prim::Reshape>() && out_.is_planned(slot(current.operands[0])))
    return add_reshape(current);
  if (const auto* check = current.op.as<prim::Check>())
    return out_.check(slot(current.operands[0]), check->message, current.origins);
  if (const auto* binding = current.op.as<prim::BindSymbol>()) {
    const NodeId number = current.operands[0];
    sizes_.read_tensor(slot(number), bounds_of(*graph_, number), binding->symbol, current.origins);
    return out_.add_none();
  }
  if (const auto* marker = current.op.as<prim::Composite>()) {
    const Slots operands = slots_of(current.operands);
    for (const ValueId operand : operands) out_.keep_alive(operand);
    out_.method().source.composites[out_.now()] = {*marker, {operands.begin() + 1, operands.end()}};
  }
  if (current.op.is<prim::If>()) return add_branch(id);
  if (current.op.is<prim::Loop>()) return add_loop(id);
  if (current.op.is<prim::Opaque>()) return add_custom_call(id);
  if (const auto* result = current.op.as<prim::Result>())
    return results_.at(current.operands[0]).at(result->index);

  if (!is_spelled_out_ && has_edge_cases(*graph_, id)) return add_spelled_out(id);

  const KernelCall call = kernel_call(*graph_, id);
  Slots arguments = add_arguments(call, current.origins);
  if (needs_float64(*graph_, id)) return add_call_in_float64(call, std::move(arguments), current);
  if (!can_scatter_in_place(id))
    return add_call(call, std::move(arguments), current.type, current.origins);
  const ValueId target = arguments[0];
  arguments.push_back(out_.add_view(current.type, target));
  out_.call("aten::index_put_", std::move(arguments), current.origins);
  return target;
}

/// A weight that is used in two layouts, such as an embedding that is tied to the output layer, is
/// stored once and transposed at run time.
ValueId GraphWriter::add_weight(const prim::Constant& weight, const Node& current) {
  const auto& [tensor, name] = weight;
  const Layout layout = Layout::of(tensor);
  const Dims order = layout.order();
  if (tensor.is_contiguous() || stored_addresses_.count(tensor.data()) == 1 ||
      !layout.is_dense(order)) {
    return out_.add_constant(data_.add_constant(tensor), name);
  }
  const ValueId source =
      out_.add_constant(data_.add_constant(view_of(tensor, layout.permute(order))), name);
  const ValueId result = out_.add_planned(current.type);
  out_.call("aten::permute_copy.out",
            {source, sizes_.list(to_shape(inverse_permutation(order)), {}), result, result},
            current.origins);
  return result;
}

ValueId GraphWriter::add_reshape(const Node& current) {
  const ValueId base = slot(current.operands[0]);
  const ValueId view = out_.add_view(current.type, base);
  if (!is_fixed(current.type.shape)) {
    out_.call(std::string(pte::kViewOperator),
              {base, sizes_.list(current.type.shape, current.origins), view}, current.origins);
  }
  return view;
}

/// As a graph of its own, so that no delegate is offered its parts.
ValueId GraphWriter::add_spelled_out(NodeId id) {
  std::vector<NodeId> operands;
  const Graph alone = extract(*graph_, {id}, {id}, operands);
  const auto spelled = std::make_shared<Graph>(
      rebuild(alone, [&](Builder& builder, NodeId each, const Values& values) {
        const Value x = add_copy(builder, alone[each].op, values);
        return each == alone.outputs[0] ? spell_out_edge_cases(x) : x;
      }));
  return GraphWriter(spelled, slots_of(operands), 0, out_, sizes_, data_, nullptr, true)
      .own_output(0);
}

ValueId GraphWriter::add_branch(NodeId id) {
  const Node& current = node(id);
  const std::span<const prim::Body> bodies = current.op.bodies();
  const Slots operands = slots_of(current.operands);
  Slots& results = results_[id];
  for (size_t k = 0; k < bodies[0]->outputs.size(); ++k) {
    // A size may be fixed in one branch, and only known to be the same in the other.
    const TensorType& type = bodies[0]->output_type(k);
    results.push_back(out_.add_planned(is_fixed(type.shape) ? bodies[1]->output_type(k) : type));
  }
  const auto middle = operands.begin() + 1 + std::ssize(bodies[0]->inputs);
  const int64_t skip_first = out_.jump_unless(operands[0], current.origins);
  GraphWriter(bodies[0], {operands.begin() + 1, middle}, 0, out_, sizes_, data_, delegator_)
      .assign_outputs(results, false);
  const int64_t skip_second = out_.jump(current.origins);
  out_.land(skip_first);
  GraphWriter(bodies[1], {middle, operands.end()}, 0, out_, sizes_, data_, delegator_)
      .assign_outputs(results, false);
  out_.land(skip_second);
  return out_.add_none();
}

ValueId GraphWriter::add_loop(NodeId id) {
  const Node& current = node(id);
  const prim::Body& body = current.op.bodies()[0];
  const int64_t carried = std::ssize(body->outputs) - 1;
  Slots inputs = slots_of(std::span(current.operands).subspan(1));
  Slots targets = {copy_of(current.operands[0])};
  for (size_t k = inputs.size() - carried; k < inputs.size(); ++k)
    targets.push_back(inputs[k] = copy_of(current.operands[k + 1]));

  const int64_t start = out_.jump_unless(targets[0], current.origins);
  GraphWriter(body, inputs, carried, out_, sizes_, data_, delegator_)
      .assign_outputs(targets, false);
  out_.jump_back(start, current.origins);
  out_.land(start);
  results_[id].assign(targets.begin() + 1, targets.end());
  return out_.add_none();
}

/// A reader could not tell that an `et_view` and its base change together.
bool GraphWriter::can_scatter_in_place(NodeId id) const {
  const auto* scatter = node(id).op.as<prim::Scatter>();
  return scatter != nullptr && in_place_[id] && has_kernel_in_place(*graph_, id) &&
         !node(node(id).operands[0]).op.is<prim::Reshape>();
}

ValueId GraphWriter::add_argument(const KernelArgument& argument, const Origins& origins) {
  const Overloaded writers{
      [&](const auto& plain) { return out_.add_value(plain); },
      [&](std::monostate) { return out_.add_none(); },
      [&](int64_t number) { return out_.add_integer(number); },
      [&](const Size& size) { return sizes_.slot(size, origins); },
      [&](const Dims& numbers) { return sizes_.list(to_shape(numbers), origins); },
      [&](const Shape& sizes) { return sizes_.list(sizes, origins); },
      [&](TensorArgument tensor) {
        const ValueId source = slot(tensor.node);
        if (!tensor.dtype) return source;
        return converted(kCast, source, {*tensor.dtype, node(tensor.node).type.shape}, origins);
      },
      [&](const TensorListArgument& list) {
        pte::TensorList items{{}, list.is_optional};
        for (const NodeId item : list.nodes) items.items.push_back(item < 0 ? -1 : slot(item));
        return out_.add_value(std::move(items));
      },
  };
  return std::visit(writers, argument);
}

GraphWriter::Slots GraphWriter::add_arguments(const KernelCall& call, const Origins& origins) {
  Slots arguments;
  arguments.reserve(call.arguments.size());
  for (const KernelArgument& argument : call.arguments)
    arguments.push_back(add_argument(argument, origins));
  return arguments;
}

ValueId GraphWriter::add_call(const KernelCall& call, Slots arguments, const TensorType& type,
                              const Origins& origins) {
  Slots outs;
  ValueId result = -1;
  for (const auto& out : call.outs) {
    const auto* discarded = std::get_if<Discarded>(&out);
    outs.push_back(out_.add_planned(discarded != nullptr ? discarded->type : type));
    if (discarded == nullptr) result = outs.back();
  }
  if (call.needs_zeros) {
    out_.call("aten::zeros.out", {sizes_.list(type.shape, origins), result, result}, origins);
  }
  arguments.insert(arguments.end(), outs.begin(), outs.end());
  arguments.push_back(outs.size() == 1 ? result : out_.add_value(pte::TensorList{outs}));
  const std::string op = call.op.find("::") == std::string::npos ? "aten::" + call.op : call.op;
  out_.call(op, std::move(arguments), origins);
  if (!call.is_in_executorch) out_.method().missing_kernels.emplace(op, location_of(origins));
  return result;
}

/// The model's own casts are all `_to_copy`, so the importer can tell that these are not. A
/// reduction adds in the type of its out, and needs no wider operand.
ValueId GraphWriter::add_call_in_float64(const KernelCall& call, Slots arguments,
                                         const Node& current) {
  const bool widens_operands = !current.op.is<prim::Reduce, prim::CumSum>();
  for (size_t k = 0; widens_operands && k < arguments.size(); ++k) {
    if (const auto* tensor = std::get_if<TensorArgument>(&call.arguments[k])) {
      arguments[k] = converted("dim_order_ops::_to_dim_order_copy.out", arguments[k],
                               {DType::Float64, node(tensor->node).type.shape}, current.origins);
    }
  }
  const ValueId wide =
      add_call(call, std::move(arguments), {DType::Float64, current.type.shape}, current.origins);
  return converted(kCast, wide, current.type, current.origins);
}

void GraphWriter::copy(ValueId from, ValueId to, const Origins& origins) {
  out_.call("aten::clone.out", {from, out_.add_none(), to, to}, origins);
}

ValueId GraphWriter::converted(const std::string& op, ValueId source, const TensorType& type,
                               const Origins& origins) {
  const ValueId result = out_.add_planned(type);
  out_.call(op, {source, out_.add_value(false), out_.add_none(), result, result}, origins);
  return result;
}

ValueId GraphWriter::copy_of(NodeId id) {
  const ValueId source = slot(id);
  const ValueId result = out_.add_planned(node(id).type);
  copy(source, result, node(id).origins);
  return result;
}

}  // namespace taper::emit
