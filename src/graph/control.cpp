#include "graph/control.h"

#include <algorithm>
#include <utility>

#include "base/check.h"
#include "base/layout.h"
#include "base/lists.h"
#include "graph/fold_loop.h"
#include "graph/size_search.h"

namespace taper {
namespace {

Value as_condition(Value x) { return cast(reshape(x, {}), DType::Bool); }

std::vector<TensorType> types_of(const Values& values) {
  std::vector<TensorType> types;
  types.reserve(values.size());
  for (const Value& value : values) types.push_back(value.node().type);
  return types;
}

/// Whether the size depends on a symbol that the graph binds.
bool is_measured_in(const Graph& graph, const Size& size) {
  Symbols symbols;
  size.collect_symbols(symbols);
  return std::ranges::any_of(graph.nodes, [&](const Node& node) {
    const auto* measured = node.op.as<prim::BindSymbol>();
    return measured != nullptr && symbols.contains(measured->symbol.symbol_name());
  });
}

/// An axis of a result whose size depends on the branch taken. It is padded to `room`.
struct LooseAxis {
  size_t result;
  int64_t axis;
  Size room;
};

std::vector<LooseAxis> find_loose_axes(const Graph& a, const Graph& b) {
  require(a.outputs.size() == b.outputs.size(), "the branches give different numbers of results");
  const auto room_for = [](const Graph& graph, const Size& size) -> Size {
    if (!is_measured_in(graph, size)) return size;
    const int64_t largest =
        size.bounds().max == kUnbounded ? SizeSearch(graph).largest(size) : size.bounds().max;
    if (largest == kUnbounded)
      unsupported("a branch gives a result whose size depends on data and has no upper bound");
    return largest;
  };
  std::vector<LooseAxis> loose;
  for (size_t k = 0; k < a.outputs.size(); ++k) {
    const Shape& first = a.output_type(k).shape;
    const Shape& second = b.output_type(k).shape;
    require(first.size() == second.size(), "the branches give results of different ranks");
    for (int64_t axis = 0; axis < std::ssize(first); ++axis) {
      if (first[axis] != second[axis] || is_measured_in(a, first[axis]))
        loose.push_back({k, axis, max(room_for(a, first[axis]), room_for(b, second[axis]))});
    }
  }
  return loose;
}

/// The branch with its loose axes padded, and their true sizes as further results.
Builder::Traced padded(Builder& builder, const Builder::Traced& arm,
                       const std::vector<LooseAxis>& loose) {
  return builder.trace({}, [&](const Values& /*none*/) {
    Values results = inline_graph(builder, arm.graph, arm.captured);
    for (const LooseAxis& place : loose) {
      const Value result = results[place.result];
      Shape shape = result.shape();
      const Size size = std::exchange(shape[place.axis], place.room);
      results[place.result] = reshape(pad(result, place.axis, 0, place.room - size), shape);
      results.push_back(integer(builder, size));
    }
    return results;
  });
}

Values inline_control(const Node& node, const Values& operands, const Bindings& bindings) {
  Builder& builder = operands[0].builder();
  const std::span<const prim::Body> bodies = node.op.bodies();
  const auto first = operands.begin() + 1;
  if (node.op.is<prim::If>()) {
    const auto middle = first + std::ssize(bodies[0]->inputs);
    return branch(
        operands[0], [&] { return inline_graph(builder, *bodies[0], {first, middle}, bindings); },
        [&] { return inline_graph(builder, *bodies[1], {middle, operands.end()}, bindings); });
  }
  const auto middle = operands.end() - (std::ssize(bodies[0]->outputs) - 1);
  const auto step = [&](const Values& carried) {
    Values inputs(first, middle);
    append(inputs, carried);
    const Values outputs = inline_graph(builder, *bodies[0], inputs, bindings);
    return Iteration{outputs[0], {outputs.begin() + 1, outputs.end()}};
  };
  return loop({operands[0], {middle, operands.end()}}, step, node.op.as<prim::Loop>()->may_fold);
}

void inline_bind_symbol(const Size& original, Value x, Bindings& bindings) {
  const std::string name = original.symbol_name();
  // A binding may narrow the range. A fixed one is left over from an earlier run.
  const Size narrowed = original.substitute(bindings);
  const Bounds bounds = (narrowed.is_fixed() ? original : narrowed).bounds();
  const Size size = to_size(x, bounds, name);
  if (const Bounds actual = size.bounds(); intersect(actual, bounds) != actual) {
    Builder& builder = x.builder();
    check(binary(prim::Binary::And, integer(builder, bounds.min) <= x,
                 x <= integer(builder, bounds.max)),
          fmt::format("the size {} must be {}", name, to_string(bounds)));
  }
  bindings.insert_or_assign(name, size);
}

}  // namespace

Values results_of(Value control, const std::vector<TensorType>& types) {
  Values results;
  results.reserve(types.size());
  for (const TensorType& type : types)
    results.push_back(control.builder().add(prim::Result{std::ssize(results), type}, {control}));
  return results;
}

Values branch(Value condition, const std::function<Values()>& if_true,
              const std::function<Values()>& if_false) {
  condition = as_condition(condition);
  if (condition.is_constant()) return to_size(condition) != 0 ? if_true() : if_false();
  Builder& builder = condition.builder();
  std::array arms = {builder.trace({}, [&](const Values& /*none*/) { return if_true(); }),
                     builder.trace({}, [&](const Values& /*none*/) { return if_false(); })};
  const size_t count = arms[0].graph.outputs.size();
  const std::vector<LooseAxis> loose = find_loose_axes(arms[0].graph, arms[1].graph);

  prim::If op;
  Values operands = {condition};
  for (size_t k = 0; k < arms.size(); ++k) {
    if (!loose.empty()) arms[k] = padded(builder, arms[k], loose);
    op.bodies[k] = std::make_shared<Graph>(std::move(arms[k].graph));
    append(operands, arms[k].captured);
  }
  std::vector<TensorType> types;
  types.reserve(op.bodies[0]->outputs.size());
  for (const NodeId id : op.bodies[0]->outputs) types.push_back((*op.bodies[0])[id].type);
  const Values all = results_of(builder.add(op, operands), types);

  Values results(all.begin(), all.begin() + static_cast<int64_t>(count));
  for (size_t k = 0; k < loose.size(); ++k) {
    // The minimum changes no value, but lets the bound follow when those of the inputs narrow.
    const Value room = integer(builder, loose[k].room);
    const Size size = to_size(binary(prim::Binary::Min, all[count + k], room), {0, kUnbounded});
    results[loose[k].result] = slice(results[loose[k].result], loose[k].axis, 0, size);
  }
  return results;
}

Values loop(const Iteration& start, const std::function<Iteration(const Values&)>& step,
            bool may_fold) {
  Builder& builder = start.goes_on.builder();
  const std::vector<TensorType> types = types_of(start.carried);
  Builder::Traced body = builder.trace(types, [&](const Values& carried) {
    const Iteration next = step(carried);
    Values outputs = {as_condition(next.goes_on)};
    append(outputs, next.carried);
    require(next.carried.size() == carried.size(), "a loop's body gives {} of its {} values",
            next.carried.size(), carried.size());
    return outputs;
  });
  Values operands = {as_condition(start.goes_on)};
  append(operands, body.captured);
  append(operands, start.carried);
  const prim::Body graph = std::make_shared<Graph>(std::move(body.graph));
  const bool tries = may_fold && is_loop_over_constants(*graph, operands);
  const Value control = builder.add(prim::Loop{{graph}, may_fold && !tries}, operands);
  if (std::optional<Values> folded = tries ? fold_loop(*graph, operands) : std::nullopt)
    return *folded;
  return results_of(control, types);
}

ScanStep scan(const Values& initial, const Values& sequences,
              const std::function<ScanStep(const Values&, const Values&)>& step, bool backwards) {
  Builder& builder = sequences.at(0).builder();
  const Size length = sequences[0].size(0);
  const int64_t count = std::ssize(initial);

  // The step is traced first, since the stacked outputs need its types before the loop starts.
  std::vector<TensorType> parameters = types_of(initial);
  for (const Value& sequence : sequences)
    parameters.push_back(
        {sequence.dtype(), {sequence.shape().begin() + 1, sequence.shape().end()}});
  const Builder::Traced traced = builder.trace(parameters, [&](const Values& given) {
    ScanStep next =
        step({given.begin(), given.begin() + count}, {given.begin() + count, given.end()});
    append(next.carried, next.outputs);
    return next.carried;
  });

  const Value zero = integer(builder, 0);
  const Value end = integer(builder, length);
  Values start = initial;
  for (size_t k = count; k < traced.graph.outputs.size(); ++k) {
    TensorType stacked = traced.graph.output_type(k);
    if (is_measured_in(traced.graph, element_count(stacked.shape)))
      unsupported("the size of a step's output depends on data");
    stacked.shape.insert(stacked.shape.begin(), length);
    start.push_back(expand(cast(zero, stacked.dtype), stacked.shape));
  }
  start.push_back(zero);

  const Values last = loop({zero < end, start}, [&](const Values& now) {
    const Value done = now.back() + 1;
    const Value position = unsqueeze(backwards ? end - done : now.back(), 0);
    Values inputs = traced.captured;
    inputs.insert(inputs.end(), now.begin(), now.begin() + count);
    for (const Value& sequence : sequences)
      inputs.push_back(squeeze(gather(sequence, 0, {position}), {0}));
    Values next = inline_graph(builder, traced.graph, inputs);
    for (size_t k = count; k < next.size(); ++k) {
      next[k] =
          builder.add(prim::Scatter{0, true, false}, {now[k], unsqueeze(next[k], 0), position});
    }
    next.push_back(done);
    return Iteration{done < end, next};
  });
  return {{last.begin(), last.begin() + count}, {last.begin() + count, last.end() - 1}};
}

Values inline_graph(Builder& builder, const Graph& graph, const Values& inputs, Bindings bindings) {
  const Origins outer = builder.origins();
  Values values(graph.size(), Value(builder, 0));
  std::map<NodeId, Values> results;
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    builder.set_origins(node.origins);
    const Values operands = permuted(values, node.operands);
    try {
      if (const auto* input = node.op.as<prim::Input>()) {
        values[id] = inputs.at(input->index);
      } else if (const auto* result = node.op.as<prim::Result>();
                 result != nullptr && !is_opaque(graph, id)) {
        values[id] = results.at(node.operands[0]).at(result->index);
      } else if (const auto* measured = node.op.as<prim::BindSymbol>()) {
        inline_bind_symbol(measured->symbol, operands[0], bindings);
      } else if (const auto* condition = node.op.as<prim::Check>()) {
        check(operands[0], condition->message);
      } else if (const auto* size = node.op.as<prim::SizeValue>()) {
        values[id] = integer(builder, size->size.substitute(bindings));
      } else if (!node.op.bodies().empty()) {
        results[id] = inline_control(node, operands, bindings);
      } else {
        values[id] = builder.add(node.op.substitute(bindings), operands);
      }
    } catch (const Error& error) {
      throw located(error, node.origins);
    }
  }
  builder.set_origins(outer);
  return permuted(values, graph.outputs);
}

Graph specialize(const Graph& graph, const Bindings& bindings) {
  Builder builder;
  Values inputs;
  inputs.reserve(graph.inputs.size());
  for (const NodeId id : graph.inputs)
    inputs.push_back(builder.input(graph[id].op.substitute(bindings).as<prim::Input>()->type));
  return builder.finish(inline_graph(builder, graph, inputs, bindings));
}

}  // namespace taper
