// The work of a language model's step follows its tokens, and not the size of its cache.
#include <cmath>
#include <limits>

#include "engines/vulkan/harness.h"
#include "engines/vulkan/steps/steps.h"
#include "graph/quant_params.h"

namespace taper::test {
namespace {

using ::testing::Contains;
using ::testing::StartsWith;

constexpr double kLowestFloat = std::numeric_limits<float>::lowest();

Pretense with_units(int64_t count) {
  return [count](vulkan::Traits& traits) { traits.compute_units = count; };
}

/// A tensor [1, 1, rows, columns].
Tensor tabulated(int64_t rows, int64_t columns, const std::function<double(int64_t, int64_t)>& at) {
  std::vector<double> values(rows * columns);
  for (int64_t k = 0; k < rows * columns; ++k) values[k] = at(k / columns, k % columns);
  return floats({1, 1, rows, columns}, values);
}

/// Attention of two heads over the cache [1, 1, keys, 8], which is inputs 0 and 1.
Graph attention_over(Case& c, const Tensor& mask, bool safe) {
  const Dims cache = {1, 1, mask.shape()[3], 8};
  const Value k = c.input(cache);
  const Value v = c.input(cache);
  const Value q = c.input({1, 2, mask.shape()[2], 8});
  return c.builder.finish({c.builder.add(prim::Attention{0.3, safe}, {q, k, v, c.input(mask)})});
}

/// A value that is read gives NaN even with a weight of 0.
Tensor poisoned(const Tensor& cache, const std::function<bool(int64_t)>& is_unread) {
  const std::vector<double> clean = widen<double>(cache);
  return tabulated(cache.shape()[2], 8, [&](int64_t key, int64_t channel) {
    return is_unread(key) ? NAN : clean[(8 * key) + channel];
  });
}

TEST(VulkanAttention, ReadsNoKeyOutsideASlidingWindow) {
  for (const int64_t units : {1, 132}) {
    const auto engine = make_vulkan_engine(validated(with_units(units)));
    for (const double hidden : {-kInfinity, kLowestFloat}) {
      for (const int64_t start : {0, 100, 2045}) {
        const auto causal = [&](int64_t query, int64_t key) {
          return key <= start + query && key > start + query - 300 ? 0 : hidden;
        };
        Case c;
        const Graph graph = attention_over(c, tabulated(3, 2048, causal), false);
        const std::vector<Tensor> expected = run_reference(graph, c.inputs);
        c.inputs[1] = poisoned(c.inputs[1],
                               [&](int64_t key) { return key < start - 299 || key > start + 2; });
        const Outcome outcome = run_on(*engine, graph, c.inputs);
        EXPECT_TRUE(all_close(outcome.outputs, expected, kSumTolerance)) << start << " " << hidden;
        EXPECT_THAT(outcome.dispatches, Contains(StartsWith("join")).Times(units > 1 ? 1 : 0));
      }
    }
  }
}

TEST(VulkanAttention, SkipsTheBlocksBetweenSinksAndAWindow) {
  const auto with_sinks = [](int64_t query, int64_t key) {
    return key < 4 || key == 1023 + query || key >= 1900 ? 0 : -kInfinity;
  };
  Case c;
  const Graph graph = attention_over(c, tabulated(2, 2048, with_sinks), false);
  const std::vector<Tensor> expected = run_reference(graph, c.inputs);
  c.inputs[1] = poisoned(c.inputs[1], [](int64_t key) {
    return (key >= 64 && key < 960) || (key >= 1088 && key < 1856);
  });
  for (const int64_t units : {1, 132}) {
    const auto engine = make_vulkan_engine(validated(with_units(units)));
    EXPECT_TRUE(all_close(run_on(*engine, graph, c.inputs).outputs, expected, kSumTolerance));
  }
}

TEST(VulkanAttention, EarlyQueriesOfAPromptSkipTheLaterBlocks) {
  const auto causal = [](int64_t query, int64_t key) { return key <= query ? 0 : -kInfinity; };
  Case c;
  const Graph graph = attention_over(c, tabulated(128, 128, causal), false);
  const auto first_queries = [](const Tensor& result) {
    return std::vector{contiguous(view_of(result, Layout::of(result).slice(2, 0, 32)))};
  };
  const std::vector<Tensor> expected = first_queries(run_reference(graph, c.inputs)[0]);
  c.inputs[1] = poisoned(c.inputs[1], [](int64_t key) { return key >= 32; });
  const Outcome outcome = run_on(*make_vulkan_engine(validated(with_units(132))), graph, c.inputs);
  EXPECT_TRUE(all_close(first_queries(outcome.outputs[0]), expected, kSumTolerance));
}

TEST(VulkanAttention, UnusualRowsOfAMaskGiveWhatTheReferenceDoes) {
  const std::vector<std::function<double(int64_t)>> rows = {
      [](int64_t /*key*/) { return -kInfinity; },
      [](int64_t /*key*/) { return kLowestFloat; },
      [](int64_t key) { return key < 700 ? -kInfinity : kLowestFloat; },
      [](int64_t key) { return key % 400 == 7 ? 2 : -kInfinity; },
      [](int64_t key) { return key == 899 ? -2e38 : kLowestFloat; },
      [](int64_t key) { return key == 500 ? 3e38 : kLowestFloat; },
      [](int64_t key) { return key == 800 ? NAN : (key < 9 ? 0 : -kInfinity); },
      [](int64_t key) { return key == 800 ? kInfinity : 0; }};
  for (const int64_t units : {1, 132}) {
    const auto engine = make_vulkan_engine(validated(with_units(units)));
    for (const bool safe : {false, true}) {
      for (size_t k = 0; k < rows.size(); ++k) {
        const auto beside_a_short_row = [&](int64_t query, int64_t key) {
          return query == 0 ? rows[k](key) : (key == 3 && k % 2 == 1 ? 0 : -kInfinity);
        };
        Case c;
        const Graph graph = attention_over(c, tabulated(2, 900, beside_a_short_row), safe);
        EXPECT_TRUE(all_close(run_on(*engine, graph, c.inputs).outputs,
                              run_reference(graph, c.inputs), kSumTolerance))
            << "row " << k << ", safe " << safe << ", units " << units;
      }
    }
  }
}

/// Layers that write and read float16 caches of [1, position, head, channel], which are carried.
Graph cached_layers(Case& c, int64_t layers, int64_t tokens, int64_t length) {
  const Value positions = iota(c.builder, tokens) + c.input(integers({}, {100}));
  Value x = c.input({1, tokens, 2, 8});
  const Value mask = select(iota(c.builder, length) <= unsqueeze(positions, 1), scalar(x, 0),
                            scalar(x, -kInfinity));
  Values outputs = {x};
  for (int64_t layer = 0; layer < layers; ++layer) {
    const auto written = [&] {
      outputs.push_back(c.builder.add(
          prim::Scatter{1, false, false},
          {c.input({1, length, 2, 8}, DType::Float16), cast(x, DType::Float16), positions}));
      return transpose(cast(outputs.back(), DType::Float32), 1, 2);
    };
    const Values operands = {transpose(x, 1, 2), written(), written(), with_rank(mask, 4)};
    x = transpose(c.builder.add(prim::Attention{0.3, true}, operands), 1, 2);
  }
  outputs[0] = x;
  return c.builder.finish(outputs);
}

TEST(VulkanCache, NoStepPassesOverAllOfIt) {
  constexpr int64_t kLayers = 3;
  constexpr int64_t kLength = 8192;
  for (const int64_t tokens : {1, 5}) {
    Case c;
    const Graph graph = cached_layers(c, kLayers, tokens, kLength);
    Names names;
    for (const vulkan::Dispatch& dispatch :
         vulkan::make_plan(graph, {}, {.carried = 2 * kLayers}).dispatches) {
      names.push_back(dispatch.info->name);
      EXPECT_LE(dispatch.parameters.count, tokens * kLength) << names.back();
    }
    EXPECT_THAT(names, Contains(StartsWith("visible keys")).Times(1));
    EXPECT_THAT(names, Contains(HasSubstr("last writers")).Times(tokens > 1 ? 2 : 0));
  }
}

TEST(VulkanCache, IsWrittenAndThenRead) {
  Case c;
  const Graph graph = cached_layers(c, 1, 5, 200);
  EXPECT_TRUE(all_close(run_on(*make_vulkan_engine(validated()), graph, c.inputs).outputs,
                        run_reference(graph, c.inputs), kSumTolerance));
}

TEST(VulkanCache, AWriteAfterItsCastDoesNotChangeWhatAttentionReads) {
  check_on_vulkan(validated(), kSumTolerance, [](Case& c) -> Values {
    const Value cache = -c.input({1, 1, 4, 8}, DType::Float16);
    const Value old = cast(cache, DType::Float32);
    const Value updated =
        c.builder.add(prim::Update{2, 1, 1}, {cache, c.input({1, 1, 2, 8}, DType::Float16)});
    const Value q = c.input({1, 1, 1, 8});
    return {updated,
            c.builder.add(prim::Attention{0.3, true}, {q, old, old, full(q, {1, 1, 1, 1}, 0)})};
  });
}

TEST(VulkanScatter, TheLastOfManyRepeatedIndicesWins) {
  check_on_vulkan(validated(), 0, [](Case& c) -> Values {
    std::vector<int64_t> places(70'000);
    for (int64_t& place : places) place = c.between(-300, 299);
    const Value index = c.input(integers({70'000}, places));
    const auto written = [&](int64_t size) {
      return c.builder.add(prim::Scatter{0, true, false},
                           {c.input({size, 2}), c.input({70'000, 2}), index});
    };
    // An index that wraps meets different ones in each.
    return {written(300), written(1000)};
  });
}

TEST(VulkanScatter, ABadIndexUndoesTheWritesOfRepeatedOnes) {
  Builder builder;
  const Value index = builder.input({DType::Int64, {3}});
  const Value state = builder.input({DType::Float32, {4}});
  const Graph graph = builder.finish({builder.add(
      prim::Scatter{0, false, false}, {state, builder.constant(floats({3}, {5, 6, 7})), index})});
  const auto engine = make_vulkan_engine(validated());
  const auto executable = engine->prepare(graph, 1);
  std::array<float, 4> values = {1, 2, 3, 4};
  const auto write_at = [&](std::array<int64_t, 3> places) {
    return error_of([&] {
      executable->run(std::array<const void*, 2>{&places, &values}, std::array<void*, 1>{&values},
                      nullptr);
    });
  };
  EXPECT_EQ(write_at({2, 2, 0}), "no error");
  EXPECT_THAT(write_at({1, 1, 4}), HasSubstr("index 4 is out of range"));
  engine->fetch(&values);
  EXPECT_THAT(values, ElementsAre(7, 2, 6, 4));
}

TEST(VulkanGemv, AQuantizedOneTakesAVectorOfWeightsAtATime) {
  struct Layer {
    int64_t largest, groups, group_size, zero_point, rows;
    int64_t run, lanes;
  };
  // A lane has 32 weights of 4 bits, or 16 of 8, and scales as many at once as share a group.
  for (const Layer& layer : {Layer{7, 128, 32, 0, 1, 32, 128}, Layer{7, 25, 12, -2, 2, 4, 16},
                             Layer{127, 8, 128, 3, 4, 16, 64}, Layer{127, 1, 301, 0, 1, 16, 32}}) {
    const auto build = [&](Case& c) -> Values {
      const int64_t k_size = layer.groups * layer.group_size;
      std::vector<int64_t> levels(k_size * 10);
      for (int64_t& level : levels) level = c.between(-layer.largest - 1, layer.largest);
      const Value scales = abs(c.weight({layer.groups, 10})) / static_cast<double>(layer.largest);
      const Value weight =
          dequantize(c.builder.constant(narrow(levels, DType::Int8, {k_size, 10})),
                     {scales, full(scales, scales.shape(), static_cast<double>(layer.zero_point))});
      return {matmul(c.input({layer.rows, k_size}), weight)};
    };
    check_on_vulkan(validated(), kSumTolerance, build);
    Case c;
    const Graph graph = c.builder.finish(build(c));
    const vulkan::Kernel kernel = vulkan::make_plan(graph, {}).dispatches.back().kernel;
    EXPECT_EQ(kernel.choices.at("kRightRun"), layer.run);
    EXPECT_EQ(kernel.choices.at("kLanes"), layer.lanes);
  }
}

}  // namespace
}  // namespace taper::test
