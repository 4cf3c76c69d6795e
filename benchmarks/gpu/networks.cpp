#include "networks.h"

#include <cmath>
#include <map>
#include <random>

#include "base/elements.h"
#include "base/layout.h"
#include "graph/ops.h"

namespace taper::benchmark {
namespace {

/// Layers whose weights keep activations near a variance of 1.
class Layers {
 public:
  Value image() { return start(random({1, 3, 224, 224}, 1)); }

  Value tokens(int64_t count, int64_t vocabulary) {
    std::vector<int64_t> ids(count);
    for (int64_t& id : ids) id = static_cast<int64_t>(generator_() % vocabulary);
    return start(narrow(ids, DType::Int64, {1, count}));
  }

  Network finish(Value output) const { return {builder_.finish({output}), input_}; }

  Value weight(const Dims& shape, double deviation) {
    return builder_.constant(random(shape, deviation));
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

  Tensor random(const Dims& shape, double deviation) {
    const auto limit = static_cast<float>(deviation * std::sqrt(3));
    std::uniform_real_distribution<float> uniform(-limit, limit);
    Tensor tensor(DType::Float32, shape);
    std::generate_n(static_cast<float*>(tensor.mutable_data()), product(shape),
                    [&] { return uniform(generator_); });
    return tensor;
  }

  Builder builder_;
  Tensor input_;
  std::minstd_rand generator_;
};

Value relu(Value x) { return clamp(x, 0, kInfinity); }

Value resnet(Layers& layers, const Dims& depths, bool has_bottlenecks) {
  const prim::Window window{3, 2, 1, 1, 1};
  Value x = relu(layers.convolution(layers.image(), 64, 7, 2));
  x = x.builder().add(prim::Pool{prim::Pool::Max, {window, window}, false}, {x});
  for (int64_t stage = 0; stage < 4; ++stage) {
    const int64_t width = int64_t{64} << stage;
    for (int64_t block = 0; block < depths[stage]; ++block) {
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
  Value x = clamp(layers.convolution(layers.image(), 32, 3, 2), 0, 6);
  for (const Stage& stage : {Stage{1, 16, 1, 1},
                             {6, 24, 2, 2},
                             {6, 32, 3, 2},
                             {6, 64, 4, 2},
                             {6, 96, 3, 1},
                             {6, 160, 3, 2},
                             {6, 320, 1, 1}}) {
    for (int64_t block = 0; block < stage.blocks; ++block) {
      const int64_t wide = x.size(1).value() * stage.expansion;
      Value y = stage.expansion == 1 ? x : clamp(layers.convolution(x, wide, 1), 0, 6);
      y = clamp(layers.convolution(y, wide, 3, block == 0 ? stage.stride : 1, wide), 0, 6);
      y = layers.convolution(y, stage.outputs, 1);
      x = block == 0 ? y : x + y;
    }
  }
  return layers.classes(clamp(layers.convolution(x, 1280, 1), 0, 6));
}

Value vit_base(Layers& layers) {
  const Value patches =
      transpose(flatten(layers.convolution(layers.image(), 768, 16, 16), 2, 3), 1, 2);
  Value x = concat({layers.weight({1, 1, 768}, 1), patches}, 1);
  x = x + layers.weight({197, 768}, 0.1);
  for (int block = 0; block < 12; ++block) {
    x = x + layers.attention(layers.norm(x));
    x = x + layers.feed_forward(layers.norm(x));
  }
  return layers.linear(squeeze(slice(layers.norm(x), 1, 0, 1), {1}), 1000);
}

Value minilm(Layers& layers) {
  constexpr int64_t kVocabulary = 30522;
  const Value ids = layers.tokens(128, kVocabulary);
  Value x = gather(layers.weight({kVocabulary, 384}, 1), 0, {ids});
  x = layers.norm(x + layers.weight({128, 384}, 0.1));
  for (int block = 0; block < 6; ++block) {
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

Network make_network(const std::string& name) {
  Layers layers;
  return layers.finish(networks().at(name)(layers));
}

}  // namespace taper::benchmark
