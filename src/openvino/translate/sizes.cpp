#include "openvino/translate/sizes.h"

#include <array>

namespace taper::openvino {

Shape unseen_symbols(const Graph& graph) {
  Symbols symbols = symbols_in(graph);
  for (const NodeId id : graph.inputs) {
    for (const Size& size : graph[id].type.shape) symbols.erase(size.symbol_name());
  }
  Shape unseen;
  for (const auto& [name, bounds] : symbols) unseen.push_back(Size::symbol(name, bounds));
  return unseen;
}

Sizes::Sizes(Network& network, const Graph& graph, const Ports& inputs) : network_(network) {
  for (size_t k = 0; k < inputs.size(); ++k) {
    for (int64_t axis = 0; const Size& size : graph.input_type(k).shape)
      axes_.try_emplace(size.symbol_name(), inputs[k], axis++);
  }
  for (const Size& symbol : unseen_symbols(graph))
    known_[to_string(symbol)] = network.parameter({DType::Int64, {1}});
}

Port Sizes::vector(const Shape& sizes) {
  if (is_fixed(sizes)) return network_.integers(fixed_dims(sizes));
  Ports parts;
  for (const Size& size : sizes) {
    const std::string key = to_string(size);
    if (!known_.contains(key)) known_[key] = compute(size);
    parts.push_back(known_[key]);
  }
  return parts.size() == 1 ? parts[0] : network_.add({"Concat", 1, {{"axis", "0"}}}, parts);
}

Port Sizes::scalar(const Size& size) {
  if (size.is_fixed()) return network_.scalar(DType::Int64, static_cast<double>(size.value()));
  return network_.add({"Squeeze"}, {vector({size}), network_.integers({0})});
}

Port Sizes::compute(const Size& size) {
  if (size.is_fixed()) return network_.integers({size.value()});
  if (const std::string name = size.symbol_name(); !name.empty()) {
    const auto [input, axis] = axes_.at(name);
    const Port shape =
        network_.add({"ShapeOf", 3, {{"output_type", DType::Int64}}, DType::Int64}, {input});
    return network_.add({"Gather", 8, {{"batch_dims", "0"}}},
                        {shape, network_.integers({axis}), network_.integers({0})});
  }
  const auto [kind, left, right] = size.split();
  const Ports operands = {vector({left}), vector({right})};
  const auto apply = [&](const char* type, const Ports& inputs) {
    return network_.add({type, 1, {{"auto_broadcast", "numpy"}}}, inputs);
  };
  if (kind != Size::Operation::FloorDiv)
    return apply(std::array{"Add", "Multiply", "", "Minimum"}.at(kind), operands);
  // Plugins disagree on how a quotient rounds, so this one is exact.
  const Port multiple = apply("Subtract", {operands[0], apply("FloorMod", operands)});
  return apply("Divide", {multiple, operands[1]});
}

}  // namespace taper::openvino
