#include "decoder.h"

#include <cmath>

#include "base/check.h"
#include "base/elements.h"
#include "formats/zeros.h"
#include "graph/ops.h"
#include "passes/optimize.h"
#include "quantize/quantize.h"

namespace taper::benchmark {
namespace {

struct DecoderSizes {
  int64_t layers, heads, key_heads, head_size, hidden, vocabulary, prompt;

  int64_t width() const { return heads * head_size; }
};

constexpr DecoderSizes kFullDecoder{32, 15, 5, 64, 2560, 49152, 128};
constexpr DecoderSizes kTinyDecoder{1, 4, 2, 32, 256, 512, 8};

/// Matrices have a row for each output.
struct DecoderWeights {
  struct Layer {
    Tensor attention_gain, query, key, value, output, feed_forward_gain, gate, up, down;
  };

  explicit DecoderWeights(const DecoderSizes& sizes) {
    Noise noise;
    const int64_t width = sizes.width();
    const int64_t keys = sizes.key_heads * sizes.head_size;
    const auto gain = [&] { return noise.floats({width}, 1); };
    const auto matrix = [&](int64_t outputs, int64_t inputs) {
      return noise.floats({outputs, inputs}, 1 / std::sqrt(inputs));
    };
    embedding = matrix(sizes.vocabulary, width);
    final_gain = gain();
    layers.resize(sizes.layers);
    for (Layer& layer : layers) {
      layer = {gain(),
               matrix(width, width),
               matrix(keys, width),
               matrix(keys, width),
               matrix(width, width),
               gain(),
               matrix(sizes.hidden, width),
               matrix(sizes.hidden, width),
               matrix(width, sizes.hidden)};
    }
  }

  Tensor embedding;  ///< The head is tied to it.
  Tensor final_gain;
  std::vector<Layer> layers;
};

/// Builds `forward(tokens, pos)`, which gives the last token's logits and keeps a float16 cache.
class Decoder {
 public:
  Decoder(const DecoderSizes& sizes, int64_t context)
      : sizes_(sizes),
        context_(context),
        tokens_(builder_.input(
            {DType::Int64, {1, Size::symbol("tokens", {1, std::min<int64_t>(512, context)})}})),
        positions_(builder_.input({DType::Int64, {1}}) + iota(builder_, tokens_.size(1))) {
    interface_.parameters = {{"tokens"}, {"pos"}};
  }

  Method build(const DecoderWeights& weights) {
    Value x = gather(builder_.constant(weights.embedding), 0, {tokens_});
    for (const DecoderWeights::Layer& layer : weights.layers) {
      x = x + attention(norm(x, layer.attention_gain), layer);
      x = x + feed_forward(norm(x, layer.feed_forward_gain), layer);
    }
    const Value last = slice(norm(x, weights.final_gain), 1, x.size(1) - 1, 1);
    Values outputs = caches_;
    outputs.insert(outputs.begin(), squeeze(linear(last, weights.embedding), {1}));
    return {fmt::format("context_{}", context_), interface_, optimize(builder_.finish(outputs))};
  }

 private:
  Value linear(Value x, const Tensor& weight) {
    return unsqueeze(matmul(flatten(x, 0, 1), transpose(builder_.constant(weight), 0, 1)), 0);
  }

  Value norm(Value x, const Tensor& gain) {
    return builder_.add(prim::Norm{false, 1e-5},
                        {x, builder_.constant(gain), full(x, {x.size(-1)}, 0)});
  }

  Value rotated(Value heads) {
    const int64_t half = sizes_.head_size / 2;
    std::vector<double> frequencies(half);
    for (int64_t k = 0; k < half; ++k)
      frequencies[k] = std::pow(1e5, -static_cast<double>(k) / static_cast<double>(half));
    const Value turns = unsqueeze(cast(positions_, DType::Float32), 1) *
                        builder_.constant(narrow(frequencies, DType::Float32, {1, half}));
    const Value angles = concat({turns, turns}, 1);
    const Value swapped = concat({-slice(heads, 3, half, half), slice(heads, 3, 0, half)}, 3);
    return (heads * cos(angles)) + (swapped * sin(angles));
  }

  /// Writes the rows into a cache of their own, and gives all of it.
  Value cached(Value rows) {
    const Dims shape = {1, sizes_.key_heads, context_, sizes_.head_size};
    interface_.states.push_back(
        {fmt::format("cache_{}", caches_.size()), broadcast_zero(DType::Float16, shape)});
    const Value cache = builder_.input({DType::Float16, to_shape(shape)});
    caches_.push_back(builder_.add(prim::Scatter{2, false, false},
                                   {cache, cast(rows, DType::Float16), positions_}));
    return cast(caches_.back(), DType::Float32);
  }

  Value attention(Value x, const DecoderWeights::Layer& layer) {
    const auto heads = [&](const Tensor& weight, int64_t count) {
      return transpose(unflatten(linear(x, weight), 2, {count, sizes_.head_size}), 1, 2);
    };
    const Value is_visible = with_rank(iota(builder_, context_) <= unsqueeze(positions_, 1), 4);
    const Value mixed = builder_.add(prim::Attention{1 / std::sqrt(sizes_.head_size), true},
                                     {rotated(heads(layer.query, sizes_.heads)),
                                      cached(rotated(heads(layer.key, sizes_.key_heads))),
                                      cached(heads(layer.value, sizes_.key_heads)),
                                      select(is_visible, scalar(x, 0), scalar(x, -kInfinity))});
    return linear(flatten(transpose(mixed, 1, 2), 2, 3), layer.output);
  }

  Value feed_forward(Value x, const DecoderWeights::Layer& layer) {
    const Value gate = unary(prim::Unary::Silu, linear(x, layer.gate));
    return linear(gate * linear(x, layer.up), layer.down);
  }

  DecoderSizes sizes_;
  int64_t context_;
  Builder builder_;
  Value tokens_;
  Value positions_;
  Interface interface_;
  Values caches_;
};

}  // namespace

std::vector<Workload> make_decoder(const std::string& name, const std::string& format,
                                   Scale scale) {
  const DecoderSizes& sizes = scale == Scale::Tiny ? kTinyDecoder : kFullDecoder;
  const DecoderWeights weights(sizes);
  std::vector<Method> methods = {Decoder(sizes, 2 * sizes.prompt).build(weights),
                                 Decoder(sizes, 64 * sizes.prompt).build(weights)};
  CompileOptions options;
  options.quantize = format;
  std::vector<std::string> warnings;
  // Each layer has seven matrices.
  require(quantize_weights(methods, options, warnings).weights == (7 * sizes.layers) + 1,
          "some of the decoder's weights were not quantized");

  Noise noise;
  const auto inputs = [&](int64_t count, int64_t position) {
    return std::vector{noise.tokens(count, sizes.vocabulary),
                       narrow(std::vector{position}, DType::Int64, {1})};
  };
  const std::vector<Tensor> prompt = inputs(sizes.prompt, 0);
  const std::vector<Tensor> token = inputs(1, sizes.prompt);
  // Two engines may round a key or a value to neighboring float16 numbers. Rounding every
  // activation to 16 bits moves the full model's logits by 2e-3, which bounds that.
  constexpr double kTolerance = 4e-3;
  return {{methods[0], {{name + " prompt", prompt}, {name + " token", token}}, kTolerance},
          {methods[1], {{"", prompt}, {name + " token, long cache", token}}, kTolerance}};
}

}  // namespace taper::benchmark
