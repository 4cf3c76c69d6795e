#include "networks.h"

#include <cmath>
#include <map>

#include "graph/ops.h"

namespace taper::benchmark {
namespace {

/// Layers whose weights keep activations near a variance of 1.
class Layers {
 public:
  explicit Layers(Scale scale) : is_tiny_(scale == Scale::Tiny) {}

  /// A full-size network's channels or blocks, at this scale.
  int64_t channels(int64_t full) const { return is_tiny_ ? full / 8 : full; }
  int64_t blocks(int64_t full) const { return is_tiny_ ? 1 : full; }

  Value image() {
    const int64_t side = is_tiny_ ? 32 : 224;
    return start(noise_.floats({1, 3, side, side}, 1));
  }

  Value tokens(int64_t vocabulary) { return start(noise_.tokens(is_tiny_ ? 8 : 128, vocabulary)); }

  Workload finish(const std::string& name, Value output) const {
    Interface interface;
    interface.parameters = {{"input"}};
    return {{"forward", interface, builder_.finish({output})}, {{name, {input_}}}, 1e-4};
  }

  Value weight(const Dims& shape, double deviation) {
    return builder_.constant(noise_.floats(shape, deviation));
  }

  Value convolution(Value x, int64_t outputs, int64_t size, int64_t stride = 1,
                    int64_t groups = 1) {
    const int64_t inputs = x.size(1).value() / groups;
    const int64_t padding = size % 2 == 1 ? size / 2 : 0;
    const prim::Window window{size, stride, 1, padding, padding};
    return builder_.add(
        prim::Convolution{{window, window}, groups},
        {x, weight({outputs, inputs, size, size}, 1 / std::sqrt(inputs * size * size)),
         weight({outputs}, 0.1)});
  }

  Value linear(Value x, int64_t outputs) {
    const int64_t inputs = x.size(-1).value();
    return matmul(x, transpose(weight({outputs, inputs}, 1 / std::sqrt(inputs)), 0, 1)) +
           weight({outputs}, 0.1);
  }

  Value norm(Value x) {
    const int64_t width = x.size(-1).value();
    return builder_.add(prim::Norm{true, 1e-6},
                        {x, weight({width}, 0.1) + 1, weight({width}, 0.1)});
  }

  Value attention(Value x) {
    constexpr int64_t kHeads = 12;
    const int64_t width = x.size(-1).value();
    const auto heads = [&] {
      return transpose(unflatten(linear(x, width), 2, {kHeads, width / kHeads}), 1, 2);
    };
    const Value mixed = builder_.add(prim::Attention{1 / std::sqrt(width / kHeads), false},
                                     {heads(), heads(), heads(), full(x, {1, 1, 1, 1}, 0)});
    return linear(flatten(transpose(mixed, 1, 2), 2, 3), width);
  }

  Value feed_forward(Value x) {
    const int64_t width = x.size(-1).value();
    return linear(unary(prim::Unary::Gelu, linear(x, 4 * width)), width);
  }

  Value classes(Value image) { return linear(flatten(mean(image, {2, 3}), 1, 3), 1000); }

 private:
  Value start(Tensor input) {
    input_ = std::move(input);
    return builder_.input({input_.dtype(), to_shape(input_.shape())});
  }

  bool is_tiny_;
  Builder builder_;
  Tensor input_;
  Noise noise_;
};

Value relu(Value x) { return clamp(x, 0, kInfinity); }

Value resnet(Layers& layers, const Dims& depths, bool has_bottlenecks) {
  const prim::Window window{3, 2, 1, 1, 1};
  Value x = relu(layers.convolution(layers.image(), layers.channels(64), 7, 2));
  x = x.builder().add(prim::Pool{prim::Pool::Max, {window, window}, false}, {x});
  for (int64_t stage = 0; stage < 4; ++stage) {
    const int64_t width = layers.channels(64) << stage;
    for (int64_t block = 0; block < layers.blocks(depths[stage]); ++block) {
      const int64_t stride = stage > 0 && block == 0 ? 2 : 1;
      Value y = relu(layers.convolution(has_bottlenecks ? relu(layers.convolution(x, width, 1)) : x,
                                        width, 3, stride));
      y = has_bottlenecks ? layers.convolution(y, 4 * width, 1) : layers.convolution(y, width, 3);
      x = relu(y +
               (y.shape() == x.shape() ? x : layers.convolution(x, y.size(1).value(), 1, stride)));
    }
  }
  return layers.classes(x);
}

Value mobilenet_v2(Layers& layers) {
  struct Stage {
    int64_t expansion, outputs, blocks, stride;
  };
  Value x = clamp(layers.convolution(layers.image(), layers.channels(32), 3, 2), 0, 6);
  for (const Stage& stage : {Stage{1, 16, 1, 1},
                             {6, 24, 2, 2},
                             {6, 32, 3, 2},
                             {6, 64, 4, 2},
                             {6, 96, 3, 1},
                             {6, 160, 3, 2},
                             {6, 320, 1, 1}}) {
    for (int64_t block = 0; block < layers.blocks(stage.blocks); ++block) {
      const int64_t wide = x.size(1).value() * stage.expansion;
      Value y = stage.expansion == 1 ? x : clamp(layers.convolution(x, wide, 1), 0, 6);
      y = clamp(layers.convolution(y, wide, 3, block == 0 ? stage.stride : 1, wide), 0, 6);
      y = layers.convolution(y, layers.channels(stage.outputs), 1);
      x = block == 0 ? y : x + y;
    }
  }
  return layers.classes(clamp(layers.convolution(x, layers.channels(1280), 1), 0, 6));
}

Value vit_base(Layers& layers) {
  const int64_t width = layers.channels(768);
  const Value patches =
      transpose(flatten(layers.convolution(layers.image(), width, 16, 16), 2, 3), 1, 2);
  Value x = concat({layers.weight({1, 1, width}, 1), patches}, 1);
  x = x + layers.weight({x.size(1).value(), width}, 0.1);
  for (int64_t block = 0; block < layers.blocks(12); ++block) {
    x = x + layers.attention(layers.norm(x));
    x = x + layers.feed_forward(layers.norm(x));
  }
  return layers.linear(squeeze(slice(layers.norm(x), 1, 0, 1), {1}), 1000);
}

Value minilm(Layers& layers) {
  const int64_t vocabulary = layers.channels(30522);
  const int64_t width = layers.channels(384);
  const Value ids = layers.tokens(vocabulary);
  Value x = gather(layers.weight({vocabulary, width}, 1), 0, {ids});
  x = layers.norm(x + layers.weight({x.size(1).value(), width}, 0.1));
  for (int64_t block = 0; block < layers.blocks(6); ++block) {
    x = layers.norm(x + layers.attention(x));
    x = layers.norm(x + layers.feed_forward(x));
  }
  return x;
}

const std::map<std::string, Value (*)(Layers&)>& networks() {
  static const std::map<std::string, Value (*)(Layers&)> all = {
      {"resnet18", [](Layers& layers) { return resnet(layers, {2, 2, 2, 2}, false); }},
      {"resnet50", [](Layers& layers) { return resnet(layers, {3, 4, 6, 3}, true); }},
      {"mobilenet_v2", mobilenet_v2},
      {"vit_base", vit_base},
      {"minilm", minilm},
  };
  return all;
}

}  // namespace

std::vector<std::string> network_names() {
  const auto names = std::views::keys(networks());
  return {names.begin(), names.end()};
}

Workload make_network(const std::string& name, Scale scale) {
  Layers layers(scale);
  return layers.finish(name, networks().at(name)(layers));
}

}  // namespace taper::benchmark
