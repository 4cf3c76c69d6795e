#include "emit/delegates/xnnpack/fusion.h"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <set>

#include "base/elements.h"
#include "base/layout.h"
#include "emit/delegates/xnnpack/support.h"
#include "emit/delegator.h"
#include "graph/evaluate.h"

namespace taper::emit::xnnpack {
namespace {

using namespace prim;

bool is_between(float x, float low, float high) { return x >= low && x < high; }

class Fuser {
 public:
  Fuser(const Graph& graph, const Stage& stage)
      : graph_(graph), stage_(stage), uses_(count_uses(graph)) {}

  /// The call that ends in a node.
  Call call_for(NodeId result) const {
    if (graph_[result].op.is<Quantize>() && is_private(operand(result, 0))) {
      Call call = float_call(operand(result, 0), true);
      if (takes_integers(call, quant_params_of(graph_, result).value())) {
        for (NodeId& input : call.inputs)
          input = graph_[input].is_constant ? input : operand(input, 0);
        merge_origins(call.origins, graph_[result].origins);
        call.result = result;
        call.is_on_integers = true;
        return call;
      }
    }
    return float_call(result, false);
  }

 private:
  NodeId operand(NodeId id, size_t index) const { return graph_[id].operands[index]; }
  bool is_inside(NodeId id) const { return std::ranges::binary_search(stage_.nodes, id); }
  bool is_private(NodeId id) const { return uses_[id] == 1 && is_inside(id); }

  bool takes_limits(NodeId id) const {
    const auto* binary = graph_[id].op.as<Binary>();
    return graph_[id].op.is<Convolution, TransposedConvolution, Pool>() ||
           linear_weight(graph_, id) || (binary != nullptr && binary->kind <= Binary::Div);
  }

  /// With floats times integers, XNNPACK multiplies the bias by the weight's scale.
  bool takes_bias(NodeId linear, bool on_integers) const {
    return linear_weight(graph_, linear) && (on_integers || !quantized_weight(graph_, linear) ||
                                             quantizes_dynamically(graph_, linear));
  }

  bool adds_bias(NodeId id, bool on_integers) const {
    if (graph_[id].op != Binary{Binary::Add}) return false;
    const NodeId linear = operand(id, 0);
    return is_private(linear) && takes_bias(linear, on_integers) &&
           emit::is_bias_of(graph_, operand(id, 1), linear);
  }

  bool swaps_last_axes(NodeId id) const {
    Dims order = identity_order(graph_[id].type.rank());
    std::swap(order.end()[-1], order.end()[-2]);
    return graph_[id].op == Permute{order} && is_private(id);
  }

  /// The call computes on floats as it stands, but may be meant to go `on_integers`.
  Call float_call(NodeId result, bool on_integers) const {
    Call call{result, result, {}};
    Origins later;
    const auto step_back = [&] {
      merge_origins(later, graph_[call.head].origins);
      call.head = operand(call.head, 0);
    };
    const auto* clamp = graph_[result].op.as<Clamp>();
    if (clamp != nullptr) call.limits = *clamp;
    if (clamp != nullptr && is_private(operand(result, 0)) && takes_limits(operand(result, 0)))
      step_back();
    if (adds_bias(call.head, on_integers)) {
      call.bias = operand(call.head, 1);
      step_back();
    }
    const Node& head = graph_[call.head];
    call.inputs = head.operands;
    if (head.op.is<MatMul>() && swaps_last_axes(call.inputs[1])) {
      call.inputs[1] = operand(call.inputs[1], 0);
      call.transposes_right = true;
    }
    if (head.op.is<Convolution, TransposedConvolution>()) call.bias = call.inputs[2];
    call.origins = head.origins;
    merge_origins(call.origins, later);
    return call;
  }

  /// Whether XNNPACK's fixed-point arithmetic can hold a layer's scales and bias.
  bool has_fitting_weights(const Call& call, QuantParams input, QuantParams output) const {
    const std::optional<QuantizedWeight> weight = quantized_weight(graph_, call.head);
    if (!weight || weight->groups() > 1) return false;
    const std::vector<float> scales = widen<float>(weight->scales());
    const std::vector<float> bias = call.bias ? widen<float>(evaluate_constant(graph_, *call.bias))
                                              : std::vector<float>(scales.size());
    for (size_t k = 0; k < scales.size(); ++k) {
      const float unit = input.scale * scales[k];
      if (!std::isnormal(unit) || !is_between(unit / output.scale, 0x1p-32F, 256) ||
          !is_between(std::abs(bias[k] / unit), 0, 0x1p30F))
        return false;
    }
    return true;
  }

  bool takes_integers(const Call& call, QuantParams output) const {
    const Primitive& op = graph_[call.head].op;
    const bool is_layer = op.is<Convolution, MatMul>();
    std::vector<QuantParams> inputs;
    for (const NodeId id : std::span(call.inputs).first(is_layer ? 1 : call.inputs.size())) {
      if (!graph_[id].op.is<Dequantize>() || graph_[id].is_constant ||
          !why_unsupported(graph_, id).empty())
        return false;
      inputs.push_back(quant_params_of(graph_, id).value());
    }
    if (is_layer) return has_fitting_weights(call, inputs[0], output);
    if (op == Binary{Binary::Mul})
      return is_between(inputs[0].scale * inputs[1].scale / output.scale, 0x1p-16F, 256);
    if (op == Binary{Binary::Add} || op == Binary{Binary::Sub}) {
      return std::ranges::all_of(
          inputs, [&](QuantParams x) { return is_between(x.scale / output.scale, 0x1p-10F, 256); });
    }
    const auto* pool = op.as<Pool>();
    const bool only_picks = op.is<Clamp, Concat>() || (pool != nullptr && pool->kind == Pool::Max);
    return only_picks && std::ranges::count(inputs, output) == std::ssize(inputs);
  }

  const Graph& graph_;
  const Stage& stage_;
  std::vector<int64_t> uses_;
};

}  // namespace

std::vector<Call> choose_calls(const Graph& graph, const Stage& stage) {
  const Fuser fuser(graph, stage);
  std::set<NodeId> needed(stage.outputs.begin(), stage.outputs.end());
  std::vector<Call> calls;
  for (const NodeId id : stage.nodes | std::views::reverse) {
    if (!needed.contains(id)) continue;
    const Call& call = calls.emplace_back(fuser.call_for(id));
    needed.insert(call.inputs.begin(), call.inputs.end());
  }
  std::ranges::reverse(calls);
  return calls;
}

}  // namespace taper::emit::xnnpack
