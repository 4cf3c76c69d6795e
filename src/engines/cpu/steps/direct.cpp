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

Layout with_channels(SmallDims shape, int64_t channels) {
  shape[1] = channels;
  return Layout::dense(shape, channels_last_order(std::ssize(shape)));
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

Place prepared_image(Planner& planner, const Place& image, const PackedMatrices& weights,
                     int64_t groups) {
  if (weights.kernel->prepare == nullptr) return image;
  const int64_t inputs = image.shape()[1] / groups;
  const int64_t length = weights.prepared_length(inputs);
  const Place prepared =
      planner.allocate(DType::Float32, with_channels(image.shape(), groups * length).shape,
                       channels_last_order(image.layout.rank()));
  std::vector<BatchItem> batch;
  batch.reserve(groups);
  for (int64_t k = 0; k < groups; ++k) batch.push_back({k * inputs, k, k * length});
  add_preparation(planner, weights,
                  planner.tilings().of_pixels(image.layout.slice(1, 0, inputs), prepared.layout),
                  inputs, Address::of(image), prepared, std::move(batch));
  return prepared;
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
  const WeightOrder order{op.groups, source.order};
  const Destination to(planner, group, operands[2],
                       channels_last_order(source.image.layout.rank()));
  const int64_t outputs = to.output.shape()[1] / op.groups;
  const int64_t pixels = to.output.layout.element_count() / to.output.shape()[1];
  std::optional<QuantizedMatrices> quantized;
  if (const auto weight = QuantizedWeight::of_layer(graph, group.head()))
    quantized = pack_quantized(planner, *weight, order, group.is_int8, pixels);
  const PackedMatrices weights =
      quantized ? quantized->packed : pack_for_gemm(planner, operands[1], order, pixels);

  // A pixel that several windows read is prepared once for all of them.
  const bool is_pointwise = std::ranges::all_of(op.windows, [](const prim::Window& window) {
    return window.size == 1 && window.pad_before == 0 && window.pad_after == 0;
  });
  const Place input =
      is_pointwise ? source.image : prepared_image(planner, source.image, weights, op.groups);
  const int64_t inputs = input.shape()[1] / op.groups;
  const Layout image = input.layout.slice(1, 0, inputs);
  GemmRows rows{Address::of(input), nullptr};
  if (is_pointwise && weights.kernel->prepare != nullptr) {
    const Layout prepared = with_channels(to.output.shape(), weights.prepared_length(inputs));
    rows.preparation = &planner.tilings().of_windows(op.windows, image, prepared, source.order);
    rows.length = inputs;
    rows.tiling = &planner.tilings().of_pixels(prepared, to.output.layout);
  } else {
    rows.tiling = &planner.tilings().of_windows(op.windows, image, to.output.layout, source.order);
  }

  std::vector<BatchItem> batch;
  batch.reserve(op.groups);
  for (int64_t k = 0; k < op.groups; ++k)
    batch.push_back({k * inputs * input.strides()[1], k, k * outputs, k * outputs});
  add_gemm(planner, planner.label("{}{}", quantized && !group.is_int8 ? "x int8 " : "", name), rows,
           weights, std::move(batch), to,
           quantized && group.is_int8
               ? int8_scaler(planner, group, *rows.tiling, *quantized, op.groups, inputs)
               : nullptr);
}

}  // namespace taper::cpu
