#include <set>

#include "backends/portable/kernel_calls.h"
#include "backends/portable/plan_writer.h"
#include "base/elements.h"
#include "base/layout.h"
#include "base/overloaded.h"

namespace taper::portable {
namespace {

using pte::ValueId;

/// Whether a large constant only repeats or widens a smaller one, and is better made at run time.
bool inflates(const Graph& graph, NodeId id) {
  constexpr int64_t kLargeBytes = 16 << 10;
  NodeId source = id;
  while (graph[source].op.is<prim::Expand, prim::Reshape, prim::Permute, prim::Cast>())
    source = graph[source].operands[0];
  const int64_t bytes = byte_count(graph[id].type);
  return bytes > kLargeBytes && bytes > byte_count(graph[source].type);
}

pte::Value baked_number(const Tensor& value) {
  if (is_float(value.dtype())) return widen<double>(value)[0];
  const int64_t number = widen<int64_t>(value)[0];
  return value.dtype() == DType::Bool ? pte::Value(number != 0) : pte::Value(number);
}

class Emitter {
 public:
  Emitter(const Method& method, DataPool& data)
      : method_(method),
        graph_(std::make_shared<Graph>(lower(method.graph))),
        data_(data),
        slots_(graph_->size(), -1) {
    for (const Node& node : graph_->nodes) {
      if (const auto* constant = node.op.as<prim::Constant>())
        stored_addresses_.insert(constant->tensor.data());
    }
  }

  EmittedMethod emit() && {
    const Interface& interface = method_.interface;
    std::vector<ValueId> inputs = add_inputs();
    for (NodeId id = 0; id < graph_->size(); ++id) {
      if (!node(id).is_constant) slot(id);
    }
    std::vector<ValueId> outputs = add_outputs();
    for (const int64_t position : interface.none_inputs)
      inputs.insert(inputs.begin() + position, out_.add_value({}));
    for (const int64_t position : interface.none_outputs)
      outputs.insert(outputs.begin() + position, out_.add_none());

    EmittedMethod emitted = std::move(out_).finish(inputs, outputs);
    emitted.plan.name = method_.name;
    emitted.plan.input_tree = interface.input_tree;
    emitted.plan.output_tree = interface.output_tree;
    for (const Parameter& parameter : interface.parameters)
      emitted.source.input_names.push_back(parameter.name);
    return emitted;
  }

 private:
  const Node& node(NodeId id) const { return (*graph_)[id]; }

  std::vector<ValueId> add_inputs() {
    std::vector<ValueId> inputs;
    auto input = graph_->inputs.begin();
    for (const Parameter& parameter : method_.interface.parameters) {
      const NodeId id = *input++;
      slots_[id] = parameter.baked_value ? out_.add_value(baked_number(*parameter.baked_value))
                                         : out_.add_planned(node(id).type);
      inputs.push_back(slots_[id]);
    }
    for (const State& state : method_.interface.states) {
      const NodeId id = *input++;
      slots_[id] =
          out_.add_state(node(id).type, state.name, data_.add_initial_value(state.initial_value));
    }
    return inputs;
  }

  /// Each output, and each state's new value, gets memory of its own before any state changes.
  std::vector<ValueId> add_outputs() {
    std::vector<ValueId> results;
    std::set<ValueId> taken;
    for (const NodeId id : graph_->outputs) {
      const bool is_own = !node(id).is_constant && !node(id).op.is<prim::Input, prim::Reshape>() &&
                          taken.insert(slot(id)).second;
      results.push_back(
          is_own ? slot(id)
                 : add_call({"clone.out", {TensorArgument{id}, std::monostate()}}, node(id)));
    }
    const size_t first_state = method_.interface.parameters.size();
    for (size_t k = 0; k < method_.interface.states.size(); ++k) {
      const NodeId state = graph_->inputs[first_state + k];
      const size_t update = method_.output_count() + k;
      out_.call("aten::copy_",
                {slot(state), results[update], out_.add_value(false),
                 out_.add_view(node(state).type, slot(state))},
                node(graph_->outputs[update]).origins);
    }
    results.resize(method_.output_count());
    return results;
  }

  /// Emits the node if that has not happened yet.
  ValueId slot(NodeId id) {
    try {
      if (slots_[id] < 0) slots_[id] = add_node(id);
    } catch (const Error& error) {
      throw located(error, node(id).origins);
    }
    return slots_[id];
  }

  ValueId add_node(NodeId id) {
    const Node& current = node(id);
    if (const auto* constant = current.op.as<prim::Constant>())
      return add_weight(constant->tensor, current);
    if (current.is_constant && !inflates(*graph_, id)) {
      return out_.add_constant(current.type, data_.add_computed(graph_, id));
    }
    if (current.op.is<prim::Reshape>() && out_.is_planned(slot(current.operands[0])))
      return out_.add_view(current.type, slot(current.operands[0]));
    return add_call(kernel_call(*graph_, id), current);
  }

  /// A weight that is used in two layouts, such as an embedding that is tied to the output layer,
  /// is stored once and transposed at run time.
  ValueId add_weight(const Tensor& tensor, const Node& current) {
    const Layout layout = Layout::of(tensor);
    const Dims order = layout.order();
    if (tensor.is_contiguous() || stored_addresses_.count(tensor.data()) == 1 ||
        !layout.is_dense(order)) {
      return out_.add_constant(current.type, data_.add_constant(tensor));
    }
    const Tensor as_stored = view_of(tensor, layout.permute(order));
    const ValueId source = out_.add_constant({tensor.dtype(), to_shape(as_stored.shape())},
                                             data_.add_constant(as_stored));
    const ValueId result = out_.add_planned(current.type);
    out_.call("aten::permute_copy.out",
              {source, out_.add_integers(inverse_permutation(order)), result, result},
              current.origins);
    return result;
  }

  ValueId add_argument(const KernelArgument& argument) {
    const Overloaded writers{
        [&](const auto& plain) { return out_.add_value(plain); },
        [&](std::monostate) { return out_.add_none(); },
        [&](int64_t number) { return out_.add_integer(number); },
        [&](const Dims& numbers) { return out_.add_integers(numbers); },
        [&](TensorArgument tensor) { return slot(tensor.node); },
        [&](const TensorListArgument& list) {
          pte::TensorList items{{}, list.is_optional};
          for (const NodeId item : list.nodes) items.items.push_back(item < 0 ? -1 : slot(item));
          return out_.add_value(std::move(items));
        },
    };
    return std::visit(writers, argument);
  }

  ValueId add_call(const KernelCall& call, const Node& current) {
    std::vector<ValueId> arguments;
    arguments.reserve(call.arguments.size());
    for (const KernelArgument& argument : call.arguments)
      arguments.push_back(add_argument(argument));
    std::vector<ValueId> outs;
    ValueId result = -1;
    for (const auto& out : call.outs) {
      const auto* discarded = std::get_if<Discarded>(&out);
      outs.push_back(out_.add_planned(discarded != nullptr ? discarded->type : current.type));
      if (discarded == nullptr) result = outs.back();
    }
    arguments.insert(arguments.end(), outs.begin(), outs.end());
    arguments.push_back(outs.size() == 1 ? result : out_.add_value(pte::TensorList{outs}));
    out_.call("aten::" + call.op, std::move(arguments), current.origins);
    return result;
  }

  const Method& method_;
  std::shared_ptr<const Graph> graph_;
  DataPool& data_;
  PlanWriter out_;
  std::vector<ValueId> slots_;
  std::multiset<const void*> stored_addresses_;
};

}  // namespace

EmittedMethod emit(const Method& method, DataPool& data) { return Emitter(method, data).emit(); }

}  // namespace taper::portable
