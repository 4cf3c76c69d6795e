#include "quantize/layers.h"

#include <algorithm>

#include "base/check.h"
#include "base/elements.h"
#include "graph/evaluate.h"
#include "passes/convolutions.h"
#include "quantize/learned.h"
#include "quantize/module_patterns.h"

namespace taper {
namespace {

/// A smaller weight, or a shorter row, would save little more than its scales take.
constexpr int64_t kFewestElements = 1024;
constexpr int64_t kFewestColumns = 8;

bool is_float_constant(const Graph& graph, NodeId id) {
  const Node& node = graph[id];
  const auto is_unfit = [&](NodeId each) { return graph[each].op.is_quantization(); };
  return node.is_constant && is_float(node.type.dtype) && node.type.dtype != DType::Float64 &&
         element_count(node.type.shape) != 0 &&
         std::ranges::none_of(ancestors(graph, {&id, 1}), is_unfit);
}

std::optional<Layer> layer_at(const Graph& graph, NodeId id) {
  const Node& node = graph[id];
  if (node.is_constant || node.operands.size() < 2) return std::nullopt;
  const auto is_weight = [&](size_t k) { return is_float_constant(graph, node.operands[k]); };
  // Python's indexing wraps, and an embedding does not.
  if (node.op == prim::Gather{0, false} && node.operands.size() == 2 &&
      graph[node.operands[0]].type.rank() == 2 && is_weight(0))
    return Layer{Layer::Lookup, &graph, id, 0, {0, 1}};
  if (node.type.dtype != DType::Float32) return std::nullopt;

  Dims order = identity_order(node.type.rank());
  if (node.op.is<prim::Convolution>() && is_weight(1))
    return Layer{Layer::Filter, &graph, id, 1, order};
  if (const auto* op = node.op.as<prim::TransposedConvolution>(); op != nullptr && is_weight(1)) {
    if (op->groups == 1) std::swap(order[0], order[1]);
    return Layer{Layer::TransposedFilter, &graph, id, 1, order};
  }
  if (!node.op.is<prim::MatMul>() || (!is_weight(0) && !is_weight(1))) return std::nullopt;
  const size_t side = graph[node.operands[1]].is_constant ? 1 : 0;
  if (side == 1) std::swap(order.end()[-1], order.end()[-2]);
  const Shape& shape = graph[node.operands[side]].type.shape;
  const bool is_matrix = element_count({shape.begin(), shape.end() - 2}) == 1;
  return Layer{is_matrix ? Layer::Linear : Layer::Batched, &graph, id, side, order};
}

Weight weight_of(const Layer& layer) {
  const TensorType& type = (*layer.graph)[layer.weight()].type;
  const Dims shape = permuted(fixed_dims(type.shape), layer.order);
  const int64_t elements = product(shape);
  const int64_t columns = layer.is_filter() ? elements / shape[0] : shape.back();
  const DType stored = widened_from(*layer.graph, layer.weight()).value_or(type.dtype);
  return {{layer}, elements / columns, columns, elements * element_size(stored)};
}

bool is_small(const Weight& weight) {
  const Layer& layer = weight.layers[0];
  const auto* op = layer.node().op.as<prim::Convolution>();
  return weight.rows * weight.columns < kFewestElements || weight.columns < kFewestColumns ||
         (op != nullptr && is_depthwise(*op, (*layer.graph)[layer.weight()].type));
}

/// Whether a node is the caller's floats, only moved or cast.
bool is_raw_input(const Graph& graph, NodeId id, int steps = 6) {
  const Node& node = graph[id];
  if (node.op.is<prim::Input>()) return true;
  const bool keeps_units = node.op.is_view() || node.op.is<prim::Cast, prim::Concat, prim::Pad>();
  return steps > 0 && keeps_units && std::ranges::any_of(node.operands, [&](NodeId operand) {
           return is_raw_input(graph, operand, steps - 1);
         });
}

/// Who reads each node of a graph.
class Readers {
 public:
  explicit Readers(const Graph& graph) : graph_(graph), readers_(graph.size()) {
    for (NodeId id = 0; id < graph.size(); ++id) {
      for (const NodeId operand : graph[id].operands) readers_[operand].push_back(id);
    }
    for (const NodeId output : graph.outputs) readers_[output].push_back(kCaller);
  }

  static constexpr NodeId kCaller = -1;

  /// Looks through the reshapes that leave its rows whole.
  std::vector<NodeId> of_rows(NodeId id) const {
    std::vector<NodeId> found;
    for (const NodeId reader : readers_[id]) {
      if (reader != kCaller && keeps_rows(graph_, reader)) {
        std::ranges::copy(of_rows(reader), std::back_inserter(found));
      } else {
        found.push_back(reader);
      }
    }
    return found;
  }

  static bool keeps_rows(const Graph& graph, NodeId id) {
    const Node& node = graph[id];
    if (!node.op.is<prim::Reshape>()) return false;
    const Shape& from = graph[node.operands[0]].type.shape;
    return !from.empty() && !node.type.shape.empty() && from.back() == node.type.shape.back();
  }

 private:
  const Graph& graph_;
  std::vector<std::vector<NodeId>> readers_;
};

std::optional<NodeId> norm_before(const Layer& layer) {
  if (layer.kind != Layer::Linear || layer.weight_operand != 1) return std::nullopt;
  const Graph& graph = *layer.graph;
  NodeId id = layer.input();
  while (Readers::keeps_rows(graph, id)) id = graph[id].operands[0];
  const Node& node = graph[id];
  const bool is_norm = node.op.is<prim::Norm>() && graph[node.operands[1]].is_constant &&
                       graph[node.operands[2]].is_constant;
  return is_norm ? std::optional(id) : std::nullopt;
}

std::optional<NodeId> biased_node(const Layer& layer, const Readers& readers) {
  const Graph& graph = *layer.graph;
  if (layer.kind == Layer::Filter)
    return graph[layer.node().operands[2]].is_constant ? std::optional(layer.id) : std::nullopt;
  if (layer.kind != Layer::Linear || layer.weight_operand != 1) return std::nullopt;
  const std::vector<NodeId> next = readers.of_rows(layer.id);
  if (next.size() != 1 || next[0] == Readers::kCaller ||
      graph[next[0]].op != prim::Binary{prim::Binary::Add})
    return std::nullopt;
  const Node& bias = graph[graph[next[0]].operands[1]];
  const Size& channels = layer.node().type.shape.back();
  const bool is_bias = bias.is_constant && bias.type.shape.back() == channels &&
                       element_count(bias.type.shape) == channels;
  return is_bias ? std::optional(next[0]) : std::nullopt;
}

class WeightFinder {
 public:
  WeightFinder(const LayerChoice& choice, std::vector<std::string>& warnings)
      : choice_(choice), kept_(choice.keep), warnings_(warnings) {}

  void search(const Method& method, size_t index) {
    site_ = {&method, !choice_.methods || choice_.methods->contains(index)};
    search(method.graph);
  }

  std::vector<Weight> finish() {
    kept_.require_all_matched();
    std::erase_if(weights_, [&](const Weight& weight) { return is_left_out(weight); });
    for (const std::string& name : unmeasured_methods_) {
      warnings_.push_back(fmt::format(
          "the weights that only method '{}' has stay as they are, for want of example inputs that "
          "measure its error",
          name));
    }
    link_norm_readers();
    return std::move(weights_);
  }

 private:
  /// Where a graph or a body is.
  struct Site {
    const Method* method = nullptr;
    bool is_chosen = true;
  };

  void search(const Graph& graph) {
    const auto [entry, is_new] = readers_.try_emplace(&graph, graph);
    if (!is_new) return;
    sites_[&graph] = site_;
    for (NodeId id = 0; id < graph.size(); ++id) {
      kept_.note(graph[id].origins);
      for (const prim::Body& body : graph[id].op.bodies()) search(*body);
      if (std::optional<Layer> layer = layer_at(graph, id)) {
        layer->norm = norm_before(*layer);
        layer->biased = biased_node(*layer, entry->second);
        add(*layer);
      }
    }
  }

  bool is_left_out(const Weight& weight) {
    const auto any = [&](const auto& holds) { return std::ranges::any_of(weight.layers, holds); };
    if (any([&](const Layer& layer) { return kept_.match(layer.node().origins); }) ||
        (!choice_.takes_batched && weight.has(Layer::Batched)) ||
        (!choice_.takes_3d_filters && weight.has_filter() &&
         weight.layers[0].node().type.rank() == 5))
      return true;
    if (!any([&](const Layer& layer) { return sites_.at(layer.graph).is_chosen; })) {
      unmeasured_methods_.insert(sites_.at(weight.layers[0].graph).method->name);
      return true;
    }
    const auto is_first = [&](const Layer& layer) {
      return (layer.kind == Layer::Linear || layer.kind == Layer::Filter) &&
             layer.graph == &sites_.at(layer.graph).method->graph &&
             is_raw_input(*layer.graph, layer.input());
    };
    if (choice_.takes_mixed_units || !any(is_first)) return false;
    const Layer& layer = weight.layers[0];
    const int64_t inputs = layer.kind == Layer::Filter
                               ? (*layer.graph)[layer.weight()].type.shape[1].value()
                               : weight.columns;
    if (!has_mixed_units(weight.matrix(), inputs)) return false;
    warnings_.push_back(fmt::format(
        "{} stays as it is, since its inputs seem to be in very different units; --calibrate with "
        "--max-error would measure that",
        weight.name()));
    return true;
  }

  void add(const Layer& layer) {
    const auto [entry, is_new] = by_node_.try_emplace({layer.graph, layer.weight(), layer.order});
    if (is_new) entry->second = place_of(weight_of(layer));
    if (entry->second) weights_[*entry->second].layers.push_back(layer);
  }

  /// Weights go by their values, since methods from two archives hold the same ones apart.
  std::optional<size_t> place_of(Weight weight) {
    if (is_small(weight) && !(choice_.takes_small_filters && weight.has(Layer::Filter)))
      return std::nullopt;
    const Tensor matrix = weight.matrix();
    const bool is_learned = looks_learned(matrix);
    const size_t hash = std::hash<std::string_view>()(bytes_of(matrix));
    release_sources(*weight.layers[0].graph, weight.layers[0].weight());
    if (!is_learned) return std::nullopt;
    for (auto [known, end] = by_hash_.equal_range(hash); known != end; ++known) {
      const Weight& other = weights_[known->second];
      if (other.rows == weight.rows && bytes_of(other.matrix()) == bytes_of(matrix))
        return known->second;
    }
    weight.layers.clear();
    weights_.push_back(std::move(weight));
    return by_hash_.emplace(hash, weights_.size() - 1)->second;
  }

  void link_norm_readers() {
    std::map<std::pair<const Graph*, NodeId>, size_t> owners;
    for (size_t k = 0; k < weights_.size(); ++k) {
      for (const Layer& layer : weights_[k].layers) {
        if (layer.norm) owners[{layer.graph, layer.id}] = k;
      }
    }
    const auto readers_beside = [&](const Layer& layer) -> std::vector<size_t> {
      if (!layer.norm) return {};
      std::set<size_t> found;
      for (const NodeId reader : readers_.at(layer.graph).of_rows(*layer.norm)) {
        const auto owner = owners.find({layer.graph, reader});
        if (owner == owners.end()) return {};
        found.insert(owner->second);
      }
      return {found.begin(), found.end()};
    };
    for (Weight& weight : weights_) {
      const std::vector<size_t> group = readers_beside(weight.layers[0]);
      const auto agrees = [&](size_t k) {
        return std::ranges::all_of(
            weights_[k].layers, [&](const Layer& layer) { return readers_beside(layer) == group; });
      };
      if (std::ranges::all_of(group, agrees)) weight.norm_readers = group;
    }
  }

  const LayerChoice& choice_;
  ModulePatterns kept_;
  std::vector<std::string>& warnings_;
  Site site_;
  std::map<const Graph*, Site> sites_;
  std::set<std::string> unmeasured_methods_;
  std::vector<Weight> weights_;
  std::map<const Graph*, Readers> readers_;
  std::map<std::tuple<const Graph*, NodeId, Dims>, std::optional<size_t>> by_node_;
  std::multimap<size_t, size_t> by_hash_;
};

}  // namespace

Tensor Weight::matrix() const {
  const Layer& layer = layers[0];
  const Graph& graph = *layer.graph;
  NodeId id = layer.weight();
  // Widening is quicker once the rows are in order.
  if (graph[id].op.is<prim::Cast>() && is_half(graph[graph[id].operands[0]].type.dtype))
    id = graph[id].operands[0];
  const Tensor stored = evaluate_constant(graph, id);
  const Tensor ordered = contiguous(view_of(stored, Layout::of(stored).permute(layer.order)));
  return ordered.dtype() == DType::Float32
             ? view_of(ordered, Layout::contiguous({rows, columns}))
             : narrow(widen<float>(ordered), DType::Float32, {rows, columns});
}

std::string Weight::name() const {
  const Node& node = layers[0].node();
  if (!node.origins.empty() && !node.origins[0]->module.empty()) return node.origins[0]->module;
  return fmt::format("{} of {}x{}", node.op.name(), rows, columns);
}

bool Weight::has(Layer::Kind kind) const {
  return std::ranges::count(layers, kind, &Layer::kind) > 0;
}

std::vector<Weight> find_weights(const std::vector<Method>& methods, const LayerChoice& choice,
                                 std::vector<std::string>& warnings) {
  WeightFinder finder(choice, warnings);
  for (size_t k = 0; k < methods.size(); ++k) finder.search(methods[k], k);
  return finder.finish();
}

}  // namespace taper
