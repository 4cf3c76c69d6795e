#include "graph/graph.h"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_set>

#include "base/check.h"
#include "base/elements.h"

namespace taper {

std::string to_string(const Origin& origin) {
  std::string text;
  if (!origin.file.empty()) {
    text =
        fmt::format("{}:{}", origin.file.substr(origin.file.find_last_of("/\\") + 1), origin.line);
  } else if (origin.instruction >= 0) {
    text = fmt::format("instruction {} ({})", origin.instruction, origin.op);
  } else {
    text = origin.op;
  }
  if (!origin.module.empty()) text += " in " + origin.module;
  if (!origin.code.empty()) text += ":  " + origin.code;
  return text;
}

void merge_origins(Origins& origins, const Origins& more) {
  for (const auto& origin : more) {
    if (std::ranges::find(origins, origin) == origins.end()) origins.push_back(origin);
  }
}

std::string location_of(const Origins& origins) {
  return origins.empty() ? "" : to_string(*origins[0]);
}

Error located(const Error& error, const Origins& origins) {
  if (!error.location().empty()) return error;
  return {error.kind(), error.message(), location_of(origins), error.help()};
}

std::optional<DType> widened_from(const Graph& graph, NodeId id) {
  const Node& node = graph[behind_views(graph, id)];
  if (node.op != prim::Cast{DType::Float32}) return std::nullopt;
  const DType source = graph[node.operands[0]].type.dtype;
  return is_half(source) ? std::optional(source) : std::nullopt;
}

NodeId behind_views(const Graph& graph, NodeId id) {
  while (graph[id].op.is_view()) id = graph[id].operands[0];
  return id;
}

bool is_opaque(const Graph& graph, NodeId id) {
  const Node& node = graph[id];
  return (node.op.is<prim::Result>() ? graph[node.operands[0]] : node).op.is<prim::Opaque>();
}

std::vector<NodeId> effects(const Graph& graph, NodeId first) {
  std::vector<NodeId> found;
  for (NodeId id = first; id < graph.size(); ++id) {
    if (graph[id].op.is_effect()) found.push_back(id);
  }
  return found;
}

Symbols symbols_in(const Graph& graph) {
  Symbols symbols;
  for (const Node& node : graph.nodes) {
    node.op.collect_symbols(symbols);
    for (const prim::Body& body : node.op.bodies()) symbols.merge(symbols_in(*body));
  }
  for (const Node& node : graph.nodes) {
    if (const auto* measured = node.op.as<prim::BindSymbol>())
      symbols.erase(measured->symbol.symbol_name());
  }
  return symbols;
}

std::vector<int64_t> count_uses(const Graph& graph) {
  std::vector<int64_t> uses(graph.size());
  for (const Node& node : graph.nodes) {
    for (const NodeId operand : node.operands) ++uses[operand];
  }
  for (const NodeId output : graph.outputs) ++uses[output];
  for (const NodeId effect : effects(graph)) ++uses[effect];
  return uses;
}

std::vector<NodeId> ancestors(const Graph& graph, std::span<const NodeId> roots, NodeId first) {
  std::unordered_set<NodeId> seen(roots.begin(), roots.end());
  std::vector<NodeId> found(seen.begin(), seen.end());
  for (size_t next = 0; next < found.size(); ++next) {
    for (const NodeId operand : graph[found[next]].operands) {
      if (operand >= first && seen.insert(operand).second) found.push_back(operand);
    }
  }
  std::ranges::sort(found);
  return found;
}

std::string constant_name(const Graph& graph, NodeId id) {
  constexpr std::string_view kFolded = "_folded";
  const auto marked = [](std::string name, std::string_view mark) {
    if (!name.empty() && !name.ends_with(mark)) name += mark;
    return name;
  };
  bool is_slice = false;
  while (graph[id].op.is_view() ||
         graph[id].op.is<prim::Cast, prim::Unpack, prim::Quantize, prim::Dequantize>()) {
    is_slice |= graph[id].op.is<prim::Slice>();
    id = graph[id].operands[0];
  }
  if (const auto* stored = graph[id].op.as<prim::Constant>())
    return marked(stored->name, is_slice ? "_slice" : "");
  std::string name;
  std::pair<int64_t, bool> best;
  for (const NodeId each : ancestors(graph, {&id, 1})) {
    const auto* source = graph[each].op.as<prim::Constant>();
    if (source == nullptr || source->name.empty()) continue;
    // A bias that gains a folded term is still the bias.
    const std::pair rank(source->tensor.element_count(), !source->name.ends_with(kFolded));
    if (rank > best) std::tie(name, best) = std::pair(source->name, rank);
  }
  return marked(name, kFolded);
}

void verify(const Graph& graph) {
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    std::vector<const TensorType*> operands;
    for (const NodeId operand : node.operands) {
      require(operand >= 0 && operand < id, "%{} uses %{}, which does not come before it", id,
              operand);
      require(!node.is_constant || graph[operand].is_constant,
              "%{} is marked constant, but its operand %{} is not", id, operand);
      operands.push_back(&graph[operand].type);
    }
    for (const prim::Body& body : node.op.bodies()) verify(*body);
    const TensorType type = infer_type(node.op, operands);
    if (type != node.type)
      invalid("%{} is marked {}, but gives {}", id, to_string(node.type), to_string(type));
    if (const auto* input = node.op.as<prim::Input>()) {
      require(input->index < std::ssize(graph.inputs) && graph.inputs[input->index] == id &&
                  !node.is_constant,
              "%{} is not input {} of the graph", id, input->index);
    }
  }
  const auto exists = [&](NodeId id) { return id >= 0 && id < graph.size(); };
  for (const NodeId id : graph.inputs) {
    require(exists(id) && graph[id].op.is<prim::Input>(), "the input %{} is not an input node", id);
  }
  for (const NodeId id : graph.outputs) require(exists(id), "the output %{} does not exist", id);
}

std::string to_string(const Graph& graph) {
  const auto list = [](const std::vector<NodeId>& ids) {
    return ids.empty() ? "" : fmt::format("%{}", fmt::join(ids, ", %"));
  };
  std::string text;
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    std::string attributes = node.op.attribute_text();
    if (const auto* constant = node.op.as<prim::Constant>();
        constant != nullptr && constant->tensor.element_count() == 1) {
      attributes = fmt::format("{:g}", widen<double>(constant->tensor)[0]);
    }
    text += fmt::format("%{} = {}({}){}{} : {}\n", id, node.op.name(), list(node.operands),
                        attributes.empty() ? "" : " ", attributes, to_string(node.type));
    for (const prim::Body& body : node.op.bodies()) text += "{\n" + to_string(*body) + "}\n";
  }
  return text + fmt::format("return {}\n", list(graph.outputs));
}

}  // namespace taper
