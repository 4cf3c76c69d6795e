#include "openvino/translate/translate.h"

#include <algorithm>
#include <set>

#include "base/check.h"
#include "graph/builder.h"
#include "graph/evaluate.h"
#include "openvino/translate/accurate_sums.h"
#include "openvino/translate/expand.h"
#include "openvino/translate/layers.h"
#include "openvino/translate/quantized_weights.h"
#include "openvino/translate/snippets.h"

namespace taper::openvino {
namespace {

Ports add_parameters(Network& network, const Graph& graph) {
  Ports ports;
  ports.reserve(graph.inputs.size());
  for (const NodeId id : graph.inputs) ports.push_back(network.parameter(graph[id].type));
  return ports;
}

class Translator {
 public:
  Translator(const Graph& graph, const Target& target)
      : graph_(graph),
        target_(target),
        inputs_(add_parameters(network_, graph)),
        sizes_(network_, graph, inputs_),
        ports_(graph.size()) {
    for (size_t k = 0; k < inputs_.size(); ++k) ports_[graph.inputs[k]] = inputs_[k];
  }

  /// Each node's layers are named after its number.
  Ir write(const Dims& numbers) && {
    for (NodeId id = 0; id < graph_.size(); ++id) {
      if (graph_[id].is_constant || graph_[id].op.is<prim::Input>()) continue;
      network_.begin_node(numbers[id]);
      ports_[id] = add_node(graph_[id]);
    }
    network_.begin_node(-1);
    std::set<NodeId> taken(graph_.inputs.begin(), graph_.inputs.end());
    for (const NodeId id : graph_.outputs) {
      // The CPU plugin does not write an output that is an input, or another output.
      const bool is_computed = taken.insert(id).second && !graph_[id].is_constant;
      network_.result(is_computed ? rounded(id) : network_.add({"Identity", 16}, {rounded(id)}));
    }
    return std::move(network_).finish();
  }

 private:
  Site site_of(const Node& node) {
    return {graph_, node, network_, sizes_, target_, [this](NodeId id) { return port_of(id); }};
  }

  /// Without AVX-512, the CPU plugin truncates half of all outputs of bfloat16.
  Port rounded(NodeId id) {
    const Port x = port_of(id);
    const bool is_exact = target_.precision == "f32";
    return is_exact && x.dtype == DType::BFloat16 ? site_of(graph_[id]).round_to_bfloat16(x) : x;
  }

  Port add_node(const Node& node) {
    const Site site = site_of(node);
    return node.op.visit([&](const auto& op) -> Port {
      if constexpr (requires { layers_of(op, site); }) return layers_of(op, site);
      throw located(
          {ErrorKind::Unsupported, fmt::format("OpenVINO has no layer for {}", node.op.name())},
          node.origins);
    });
  }

  Port port_of(NodeId id) {
    if (ports_[id].layer < 0) ports_[id] = add_constant(id);
    return ports_[id];
  }

  Port add_constant(NodeId id) {
    if (const std::optional<Port> weight = quantized_constant(site_of(graph_[id]), id))
      return *weight;
    const TensorType& type = graph_[id].type;
    return network_.constant(type.dtype, fixed_dims(type.shape), [this, id] {
      Tensor value = evaluate_constant(graph_, id);
      if (!graph_[id].op.is<prim::Constant>()) release_sources(graph_, id);
      return value;
    });
  }

  const Graph& graph_;
  const Target& target_;
  Network network_;
  Ports inputs_;
  Sizes sizes_;
  Ports ports_;  ///< By node.
};

}  // namespace

Translation translate(const Graph& graph, const Stage& stage, const Target& target) {
  Translation translation;
  const Graph part = with_accurate_sums(
      expand_for_layers(extract(graph, stage.nodes, stage.outputs, translation.tensors)));
  translation.sizes = unseen_symbols(part);
  Dims positions;
  translation.outline = outline_of(part, positions);
  translation.ir = Translator(part, target).write(positions);
  translation.ir.allows_snippets = !may_break_snippets(part);
  return translation;
}

}  // namespace taper::openvino
