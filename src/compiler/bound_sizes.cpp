#include "compiler/bound_sizes.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "base/integers.h"
#include "compiler/tighten_sizes.h"
#include "graph/control.h"
#include "graph/custom_call.h"
#include "graph/size_search.h"
#include "taper/runtime.h"

namespace taper {
namespace {

/// The symbols that keep a size of the graph from having a bound.
void collect_unbounded(const Graph& graph, Symbols& symbols) {
  for (const Node& node : graph.nodes) {
    for (const Size& size : node.type.shape) {
      if (size.bounds().max > INT32_MAX) size.collect_symbols(symbols);
    }
    for (const prim::Body& body : node.op.bodies()) collect_unbounded(*body, symbols);
  }
  std::erase_if(symbols, [](const auto& symbol) { return symbol.second.max <= INT32_MAX; });
}

void for_each_bound_symbol(const Graph& graph,
                           const std::function<void(const Graph&, const Node&)>& action) {
  for (const Node& node : graph.nodes) {
    if (node.op.is<prim::BindSymbol>()) action(graph, node);
    for (const prim::Body& body : node.op.bodies()) for_each_bound_symbol(*body, action);
  }
}

std::string symbol_of(const Node& binding) {
  return binding.op.as<prim::BindSymbol>()->symbol.symbol_name();
}

/// Runs the method on its example inputs, for the unbacked symbols outside bodies.
Bindings sizes_on_examples(Method method) {
  Bindings values = method.interface.example_sizes;
  const std::optional<std::vector<Tensor>> inputs =
      method.interface.example_inputs ? method.interface.example_inputs() : std::nullopt;
  if (!inputs || has_custom_calls(method.graph)) return values;

  std::vector<std::string> names;
  method.interface.encoded_outputs.clear();
  std::vector<NodeId>& outputs = method.graph.outputs;
  outputs.erase(outputs.begin(), outputs.begin() + method.output_count());
  for (const Node& node : method.graph.nodes) {
    if (!node.op.is<prim::BindSymbol>()) continue;
    outputs.insert(outputs.begin() + std::ssize(names), node.operands[0]);
    names.push_back(symbol_of(node));
  }
  Session session(Program(std::make_shared<Model>(Model{{std::move(method)}})));
  const std::vector<Tensor> results =
      session.run(std::vector<TensorView>(inputs->begin(), inputs->end()));
  for (size_t k = 0; k < names.size(); ++k) values[names[k]] = results[k].values<int64_t>()[0];
  return values;
}

}  // namespace

Bounds SizeBounder::limited(const LinearSize& size, const std::string& name,
                            const Interface& interface) {
  Bounds bounds = size.bounds;
  std::vector<std::string> keys = {size.symbol, name};
  // PyTorch's name for a symbol works beside the user's, but is not offered.
  if (const auto other = interface.pytorch_symbols.find(size.symbol);
      other != interface.pytorch_symbols.end() && limits_.contains(other->second))
    keys.push_back(other->second);
  for (const std::string& key : keys) {
    names_.insert(key);
    const auto limit = limits_.find(key);
    if (limit == limits_.end()) continue;
    if (const auto [named, is_new] = symbols_by_key_.emplace(key, size.symbol);
        !is_new && named->second != size.symbol && (named->second == key || size.symbol == key)) {
      fail(ErrorKind::InvalidArgument,
           "--max {} is ambiguous: it names a Dim and an integer input, so rename one of them",
           key);
    }
    const bool is_symbol = key == size.symbol || key != name;
    const int64_t largest =
        is_symbol ? limit->second : floor_div(limit->second - size.offset, size.factor);
    if (!size.bounds.contains(largest)) {
      fail(ErrorKind::InvalidArgument,
           "--max {}={} is out of the range that it was exported for: {}", key, limit->second,
           to_string(is_symbol ? size.bounds : size.size().bounds()));
    }
    bounds.max = std::min(bounds.max, largest);
  }
  return bounds;
}

Bindings SizeBounder::bound_inputs(const Method& method) {
  Symbols ranges;
  std::map<std::string, std::pair<std::string, LinearSize>> first_uses;
  for (size_t k = 0; k < method.interface.parameters.size(); ++k) {
    const Shape& shape = method.graph.input_type(k).shape;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const std::optional<LinearSize> size = LinearSize::of(shape[axis]);
      if (!size) continue;
      const std::string name = fmt::format("{}.{}", method.interface.parameters[k].name, axis);
      ranges[size->symbol] =
          intersect(ranges[size->symbol], limited(*size, name, method.interface));
      first_uses.try_emplace(size->symbol, name, *size);
    }
  }
  SizeSearch search(method.graph);
  for (const auto& [symbol, range] : ranges) search.narrow(symbol, range);
  Bindings bindings;
  for (auto& [symbol, range] : ranges) {
    range.max = search.largest(Size::symbol(symbol, range));
    const auto example = method.interface.example_sizes.find(symbol);
    if (range.max > INT32_MAX && example != method.interface.example_sizes.end()) {
      range.max = example->second.value();
      const auto& [axis, size] = first_uses[symbol];
      const bool is_dim = method.interface.pytorch_symbols.contains(symbol);
      warnings_.push_back(fmt::format(
          "the size {0} of '{1}' has no upper bound, so it is limited to the example's {2}; "
          "--max {0}=N allows more",
          is_dim ? symbol : axis, method.name,
          is_dim ? range.max : (range.max * size.factor) + size.offset));
    }
    bindings[symbol] = Size::symbol(symbol, range);
  }
  return bindings;
}

void SizeBounder::bound(Method& method) {
  symbols_by_key_.clear();
  Bindings bindings = bound_inputs(method);
  for_each_bound_symbol(method.graph, [&](const Graph& graph, const Node& node) {
    const LinearSize size{symbol_of(node), node.op.as<prim::BindSymbol>()->symbol.bounds()};
    const auto* input = graph[node.operands[0]].op.as<prim::Input>();
    const bool is_parameter = input != nullptr && &graph == &method.graph &&
                              input->index < std::ssize(method.interface.parameters);
    const std::string& name =
        is_parameter ? method.interface.parameters[input->index].name : size.symbol;
    bindings[size.symbol] = Size::symbol(size.symbol, limited(size, name, method.interface));
  });
  if (bindings.empty()) return;
  const Method original = method;
  method.graph = tighten_symbols(specialize(method.graph, bindings));
  bound_unbacked(method, original);
  method.graph = tighten_quotients(std::move(method.graph));
}

/// One at a time, since bounding one may bound those that follow from it.
void SizeBounder::bound_unbacked(Method& method, const Method& original) {
  std::optional<Bindings> examples;
  while (true) {
    Symbols unbounded;
    collect_unbounded(method.graph, unbounded);
    const Node* first = nullptr;
    for_each_bound_symbol(method.graph, [&](const Graph& /*graph*/, const Node& node) {
      if (first == nullptr && unbounded.contains(symbol_of(node))) first = &node;
    });
    if (first == nullptr) return;

    const std::string symbol = symbol_of(*first);
    if (!examples) examples = sizes_on_examples(original);
    const auto example = examples->find(symbol);
    if (example == examples->end() || example->second.value() > INT32_MAX) {
      throw Error(ErrorKind::Unsupported,
                  fmt::format("the size {} depends on data, and has no upper bound", symbol),
                  location_of(first->origins),
                  fmt::format("give it one with --max {}=N, or with torch._check", symbol));
    }
    const Bounds range{unbounded[symbol].min, example->second.value()};
    warnings_.push_back(fmt::format(
        "the size {0} depends on data and has no upper bound, so it is limited to the example's "
        "{1}; --max {0}=N allows more\n  at {2}",
        symbol, range.max, location_of(first->origins)));
    method.graph = specialize(method.graph, {{symbol, Size::symbol(symbol, range)}});
  }
}

void SizeBounder::require_all_used() const {
  for (const auto& [name, limit] : limits_) {
    if (names_.contains(name)) continue;
    throw Error(ErrorKind::InvalidArgument,
                fmt::format("--max names '{}', which is no dynamic size", name), "",
                names_.empty() ? "the model was exported with fixed sizes"
                               : fmt::format("these are dynamic: {}", fmt::join(names_, ", ")));
  }
}

}  // namespace taper
