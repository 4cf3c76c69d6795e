#include "engines/cpu/steps/requantizer.h"

#include "base/elements.h"
#include "engines/cpu/quantized_nodes.h"
#include "graph/evaluate.h"

namespace taper::cpu {

Requantizer::Requantizer(const Graph& graph, const Group& group, const Dims& channels,
                         std::vector<float> weight_sums)
    : gains_(channels.size()),
      offsets_(std::move(weight_sums)),
      range_(group.quantizer.value().range()) {
  const Node& head = graph[group.head()];
  const QuantParams input = uint8_params(graph, head.operands[0]).value();
  const double step = group.quantizer.value().params.scale;
  const std::vector<float> scales =
      widen<float>(QuantizedWeight::of_layer(graph, group.head()).value().scales());
  const std::optional<NodeId> bias_node =
      head.op.is<prim::MatMul>() ? group.bias : head.operands[2];
  const std::vector<float> bias = bias_node ? widen<float>(evaluate_constant(graph, *bias_node))
                                            : std::vector<float>(scales.size());
  const double zero = (double{input.zero_point} - input_offset()) * input.scale;
  for (size_t slot = 0; slot < channels.size(); ++slot) {
    const int64_t channel = channels[slot];
    if (channel < 0) continue;
    gains_[slot] = static_cast<float>(input.scale / step * scales[channel]);
    for (size_t k = slot; k < offsets_.size(); k += channels.size())
      offsets_[k] = static_cast<float>((bias[channel] - (zero * offsets_[k])) / step);
  }

  if (!group.sum_quantizer) return;
  const QuantParams other = uint8_params(graph, group.residual.value()).value();
  const float sum_step = group.sum_quantizer->params.scale;
  const float gain = other.scale / sum_step;
  sum_ = {static_cast<float>(step / sum_step), gain, -other.zero_point * gain,
          group.sum_quantizer->range()};
}

Requantization Requantizer::at(const Frame& frame, const Destination& to, int64_t offset,
                               int64_t slot) const {
  return {frame.integers(to.output) + offset,
          &gains_[slot],
          &offsets_[slot],
          std::ssize(gains_),
          range_,
          to.residual ? frame.integers(*to.residual) + offset : nullptr,
          sum_};
}

}  // namespace taper::cpu
