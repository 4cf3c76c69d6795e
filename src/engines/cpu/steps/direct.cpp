#include "engines/cpu/steps/direct.h"

#include "engines/cpu/steps/quantized_gemm.h"

namespace taper::cpu {
namespace {

/// An image with this few channels, such as a model's input, is read where it lies, plane by plane.
constexpr int64_t kFewChannels = 4;

/// A uint8 image as NHWC, with each group's channels padded to whole words. What lies in
/// that padding is multiplied by zero.
Place in_whole_words(Planner& planner, NodeId id, int64_t groups) {
  SmallDims shape = planner.shape(id);
  const int64_t channels = shape[1] / groups;
  if (channels % 4 == 0) return with_channels_last(planner, id);
  const auto by_group = [&](const Place& image) {
    SmallDims split = image.shape();
    split[1] /= groups;
    split.insert(split.begin() + 1, groups);
    return image.with(image.layout.reshape(split).value().slice(2, 0, channels));
  };
  shape[1] = groups * round_up(channels, 4);
  const Place padded =
      planner.allocate(DType::UInt8, shape, channels_last_order(std::ssize(shape)));
  planner.copy(by_group(padded), by_group(planner.place(id)));
  return padded;
}

}  // namespace

Place with_channels_last(Planner& planner, NodeId id) {
  const Place image = planner.place(id);
  return image.strides()[1] == 1 && image.shape()[1] > 1
             ? image
             : planner.dense(id, channels_last_order(image.layout.rank()));
}

DirectInput direct_input(Planner& planner, NodeId convolution) {
  const Node& node = planner.graph()[convolution];
  const Place image = planner.place(node.operands[0]);
  if (image.shape()[1] <= kFewChannels && image.strides().back() == 1 &&
      node.op.as<prim::Convolution>()->windows.back().size > 1)
    return {image, KOrder::ChannelsThenTaps};
  return {with_channels_last(planner, node.operands[0]), KOrder::TapsThenChannels};
}

void plan_direct(Planner& planner, const std::string& name, const Group& group) {
  const Graph& graph = planner.graph();
  const std::vector<NodeId>& operands = graph[group.head()].operands;
  const prim::Convolution& op = *graph[group.head()].op.as<prim::Convolution>();
  const DirectInput source =
      group.is_int8
          ? DirectInput{in_whole_words(planner, graph[operands[0]].operands[0], op.groups),
                        KOrder::TapsThenChannels}
          : direct_input(planner, group.head());
  const Place& input = source.image;
  const WeightOrder order{op.groups, source.order};

  const int64_t inputs = input.shape()[1] / op.groups;
  const int64_t outputs = planner.shape(operands[1])[0] / op.groups;
  const Destination to(planner, group, operands[2], channels_last_order(input.layout.rank()));
  std::vector<BatchItem> batch;
  batch.reserve(op.groups);
  for (int64_t k = 0; k < op.groups; ++k)
    batch.push_back({k * inputs * input.strides()[1], k, k * outputs, k * outputs});
  const Tiling& tiling = planner.tilings().of_windows(op.windows, input.layout.slice(1, 0, inputs),
                                                      to.output.layout, source.order);

  const std::optional<QuantizedWeight> quantized = QuantizedWeight::of_layer(graph, group.head());
  if (!quantized) {
    return add_gemm(planner, name, tiling, input,
                    pack_matrices(planner, operands[1], order, planner.machine().simd),
                    std::move(batch), to);
  }
  QuantizedGemm gemm{&tiling, input, pack_quantized(planner, *quantized, order, group.is_int8),
                     std::move(batch), to};
  if (!group.is_int8)
    return add_weight_only_gemm(planner, planner.label("float x int8 {}", name), std::move(gemm));
  add_int8_gemm(planner, planner.label("int8 {}", name), std::move(gemm), group, inputs);
}

}  // namespace taper::cpu
