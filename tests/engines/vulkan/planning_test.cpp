// Fusion, barriers, and the limits of a device.
#include <fstream>

#include "engines/vulkan/driver/api.h"
#include "engines/vulkan/harness.h"
#include "engines/vulkan/replay.h"
#include "engines/vulkan/steps/steps.h"
#include "engines/vulkan/support.h"

namespace taper::test {
namespace {

using ::testing::Contains;
using ::testing::StartsWith;

TEST(VulkanFusion, AMatMulTakesItsBiasGateAndResidual) {
  const Names names = check_on_vulkan(validated(), 1e-5, [](Case& c) -> Values {
    const Value x = c.input({1, 5, 8});
    const Value y = reshape(matmul(flatten(x, 0, 1), c.weight({8, 8})) + c.weight({8}), {1, 5, 8});
    return {(y * sigmoid(y * 1.7) * c.input({1, 5, 1})) + x};
  });
  EXPECT_THAT(names, ElementsAre("matmul [5, 8] x [8, 8] (gemm)"));
}

TEST(VulkanFusion, ARotaryEmbeddingIsOneDispatch) {
  const Names names = check_on_vulkan(validated(), 1e-6, [](Case& c) -> Values {
    const Value x = c.input({3, 5, 8});
    const Value turned = concat({-slice(x, 2, 4, 4), slice(x, 2, 0, 4)}, 2);
    return {pad((x * c.weight({5, 8})) + (turned * c.weight({5, 8})), 1, 2, 1, 7)};
  });
  EXPECT_THAT(names, ElementsAre(HasSubstr("add pad [3, 8, 8]")));
}

TEST(VulkanFusion, ADivisionInOnePartDoesNotSeeTheZerosBesideIt) {
  check_on_vulkan(validated(), 0, [](Case& c) -> Values {
    const Value x = c.input(integers({4}, {0, 0, 2, 3}));
    return {concat({x, binary(prim::Binary::FloorDiv, scalar(x, 7), slice(x, 0, 2, 2))}, 0)};
  });
}

TEST(VulkanFusion, LongChainsAndWideConcatsAreCut) {
  check_on_vulkan(validated(), 0, [](Case& c) -> Values {
    Values parts = {c.input({3})};
    for (int k = 0; k < 20; ++k) parts.push_back(maximum(parts.back() + k, c.input({3})));
    Value total = parts[0];
    for (int k = 0; k < 40; ++k) total = minimum(-total, c.input({3}));
    return {concat(parts, 0), total};
  });
}

/// Three independent matmuls, and then two steps that each need all before them.
Graph fan_in(Case& c) {
  const Value x = c.input({8, 8});
  const auto project = [&] { return matmul(x, c.weight({8, 8})); };
  return c.builder.finish(
      {softmax(prim::Softmax::Plain, concat({project(), project(), project()}, 0), 1)});
}

TEST(VulkanBarriers, SeparateOnlyDispatchesThatDependOnEachOther) {
  Case c;
  const Graph graph = fan_in(c);
  Dims levels;
  for (const auto& dispatch : vulkan::make_plan(graph, {.maps_device_memory = true}).dispatches)
    levels.push_back(dispatch.level);
  EXPECT_THAT(levels, ElementsAre(0, 0, 0, 1, 2));
}

TEST(VulkanBarriers, LargeBranchesTakeTurnsToSaveMemory) {
  Builder builder;
  const Value x = builder.input({DType::Float32, {1024, 1024}});
  Value total = sum(x, {0});
  for (int k = 0; k < 64; ++k) total = total + sum(softmax(prim::Softmax::Plain, x * k, 1), {0});
  EXPECT_LT(vulkan::make_plan(builder.finish({total}), {}).arena_bytes[vulkan::Buffer::Scratch],
            64 << 20);
}

TEST(VulkanBarriers, ValidationNoticesAMissingOne) {
  Case c;
  const Graph graph = fan_in(c);
  Names messages;
  vulkan::Gpu gpu(
      {.on_validation_message = [&](std::string_view text) { messages.emplace_back(text); }});
  vulkan::Plan plan = vulkan::make_plan(graph, gpu.traits());
  --plan.dispatches.back().level;
  vulkan::Residents residents(gpu);
  Tensor output(DType::Float32, {24, 8});
  vulkan::Replay(std::move(plan), gpu, residents)
      .run(std::array{c.inputs[0].data()}, std::array{output.mutable_data()}, nullptr);
  EXPECT_THAT(messages, Contains(::testing::ContainsRegex("READ.AFTER.WRITE")));
}

void with_small_buffers(vulkan::Traits& traits) { traits.largest_buffer = 4096; }

TEST(VulkanLimits, WeightsLargerThanABufferAreCut) {
  const Names names = check_on_vulkan(validated(with_small_buffers), 1e-5, [](Case& c) -> Values {
    const prim::Convolution convolution{{{.size = 3}}, 1};
    return {matmul(c.input({2, 20}), factor(c, {20, 120}, 20, true)) + c.weight({120}),
            gather(c.weight({100, 24}), 0, {c.input(integers({3}, {99, 0, 41}))}),
            c.builder.add(convolution,
                          {c.input({1, 8, 3}), factor(c, {64, 8, 3}, 24, true), c.weight({64})})};
  });
  EXPECT_THAT(names, Contains(StartsWith("matmul")).Times(3));
  EXPECT_THAT(names, Contains(StartsWith("gather")).Times(3));
  EXPECT_THAT(names, Contains(StartsWith("convolution")).Times(2));
}

TEST(VulkanLimits, WhatADeviceCannotDoIsRefusedWithAReason) {
  const auto refusal = [](const Pretense& pretend, const Dims& shape, DType dtype) {
    return error_of([&] {
      check_on_vulkan(validated(pretend), 0,
                      [&](Case& c) { return Values{-c.input(shape, dtype)}; });
    });
  };
  const Pretense without_int64 = [](vulkan::Traits& traits) { traits.has_int64 = false; };
  EXPECT_THAT(refusal(with_small_buffers, {1025}, DType::Float32),
              HasSubstr("larger than this device's buffers"));
  EXPECT_THAT(refusal({}, {2}, DType::Float64), HasSubstr("float64"));
  EXPECT_THAT(refusal(without_int64, {2}, DType::Int64), HasSubstr("no int64"));
  EXPECT_EQ(refusal(without_int64, {2}, DType::Int32), "no error");
}

TEST(VulkanLimits, HoldForWhatAConvolutionIsRewrittenInto) {
  const auto refusal = [](int64_t length, int64_t taps, int64_t stride) {
    Builder builder;
    const auto input = [&](const Shape& shape) { return builder.input({DType::Float32, shape}); };
    const Value y = builder.add(prim::Convolution{{{.size = taps, .stride = stride}}, 2},
                                {input({1, 2, length}), input({32, 1, taps}), input({32})});
    return vulkan::why_unsupported(builder.graph(), y.id(), {});
  };
  EXPECT_EQ(refusal(100, 3, 1), "");
  EXPECT_THAT(refusal(70001, 70000, 1), HasSubstr("taps"));
  EXPECT_THAT(refusal(1 << 21, 3, 8), HasSubstr("larger than"));
}

TEST(VulkanLimits, AttentionWithWideHeadsIsTakenApart) {
  const Names names = check_on_vulkan(validated(), 1e-5, [](Case& c) -> Values {
    const Value x = c.input({1, 1, 3, 512});
    return {c.builder.add(prim::Attention{0.01, false}, {x, x, x, full(x, {1, 1, 1, 1}, 0)})};
  });
  EXPECT_THAT(names, Contains(StartsWith("softmax")));
}

TEST(VulkanLimits, AWeightThatFloat16CannotHoldIsAnError) {
  const auto build = [](Case& c) {
    return Values{matmul(c.input({1, 4}), c.builder.constant(floats({4, 1}, {1, 2, 1e5, 4})))};
  };
  EXPECT_THAT(error_of([&] { check_on_vulkan(validated({}, Precision::Float16), 0, build); }),
              HasSubstr("the weight 100000 does not fit in float16"));
}

TEST(VulkanErrors, ExhaustedMemoryAndALostDeviceAreExplained) {
  vulkan::Gpu gpu(validated().gpu);
  EXPECT_THAT(error_of([&] { gpu.allocate(int64_t{1} << 42, vulkan::Heap::Device); }),
              HasSubstr("cannot allocate 4194304 MiB: the GPU is out of memory"));
  EXPECT_EQ(gpu.allocate(64, vulkan::Heap::Device).bytes, 64);
  EXPECT_THAT(error_of([] {
                vulkan::attempt("run the model",
                                [] { throw vk::DeviceLostError("vkQueueSubmit"); });
              }),
              HasSubstr("cannot run the model: the GPU was lost"));
}

TEST(VulkanErrors, TheEarliestFailureIsReportedAsOnTheCpu) {
  Builder builder;
  const Value x = builder.input({DType::Int64, {2}});
  check(sum(x, {0}) < 1e15, "the sum is too large");
  const Value picked = gather(builder.constant(integers({3}, {5, 0, 7})), 0, {x}, true);
  Session session(program_of(builder.finish({binary(prim::Binary::Mod, x, picked)})),
                  {.device = "vulkan"});
  const auto failure = [&](int64_t index) {
    return error_of([&] { run(session, {integers({2}, {0, index})}); });
  };
  EXPECT_EQ(failure(int64_t{1} << 60), "the sum is too large");
  EXPECT_EQ(failure(int64_t{1} << 32),
            "index 4294967296 is out of range for a dimension of size 3");
  EXPECT_EQ(failure(-4), "index -4 is out of range for a dimension of size 3");
  EXPECT_EQ(failure(1), "an integer is divided by zero");
  EXPECT_EQ(failure(-1), "no error");
}

TEST(VulkanResidents, PlansShareAConstantForAsLongAsOneHasIt) {
  vulkan::Gpu gpu(validated().gpu);
  vulkan::Residents residents(gpu);
  int uploads = 0;
  const vulkan::Constant weight{{"w"}, 4, [&] { return ++uploads, floats({1}, {1}); }};
  std::vector<vulkan::Range> first = residents.load(std::vector{weight, weight});
  EXPECT_EQ(residents.load({&weight, 1})[0].allocation, first[1].allocation);
  EXPECT_EQ(uploads, 1);
  first.clear();
  residents.load({&weight, 1});
  EXPECT_EQ(uploads, 2);
}

TEST(VulkanResidents, AnArenaThatGrowsLetsTheOldOneGo) {
  vulkan::Gpu gpu(validated().gpu);
  vulkan::Residents residents(gpu);
  Case c;
  const Graph graph = fan_in(c);
  vulkan::Replay replay(vulkan::make_plan(graph, gpu.traits()), gpu, residents);
  std::vector<Tensor> outputs = {Tensor(DType::Float32, {24, 8})};
  const auto run = [&] {
    replay.run(std::array{c.inputs[0].data()}, std::array{outputs[0].mutable_data()}, nullptr);
  };
  run();
  const std::weak_ptr<const vulkan::Allocation> old =
      residents.arenas()[vulkan::Buffer::Scratch].allocation;
  residents.reserve({1 << 20, 1 << 20, 1 << 20});
  EXPECT_TRUE(old.expired());
  run();
  EXPECT_TRUE(all_close(outputs, run_reference(graph, c.inputs), 1e-5));
}

TEST(VulkanResidents, StateStaysOnTheDeviceUntilItIsFetched) {
  Builder builder;
  const Graph graph = builder.finish({builder.input({DType::Int16, {2}}) + 1});
  const auto engine = make_vulkan_engine(validated());
  const auto executable = engine->prepare(graph, 1);
  std::array<int16_t, 2> state = {5, -3};
  const auto step = [&] {
    executable->run(std::array<const void*, 1>{&state}, std::array<void*, 1>{&state}, nullptr);
  };
  step();
  step();
  EXPECT_THAT(state, ElementsAre(5, -3));
  engine->fetch(&state);
  EXPECT_THAT(state, ElementsAre(7, -1));
  step();
  engine->forget(&state);
  state[0] = 20;
  step();
  engine->fetch(&state);
  EXPECT_THAT(state, ElementsAre(21, 0));
}

TEST(VulkanPipelineCache, IsWrittenAndADamagedOneIsReplaced) {
  const TemporaryFolder folder;
  VulkanOptions options = validated();
  options.gpu.cache_folder = folder / "cache";
  const auto run_and_read = [&] {
    check_on_vulkan(options, 0, [](Case& c) { return Values{-c.input({3})}; });
    return std::filesystem::directory_iterator(folder / "cache")->path();
  };
  const std::filesystem::path file = run_and_read();
  const auto written = std::filesystem::last_write_time(file) - std::chrono::hours(1);
  std::filesystem::last_write_time(file, written);
  EXPECT_EQ(std::filesystem::last_write_time(run_and_read()), written) << "it was not used";

  const uintmax_t bytes = std::filesystem::file_size(file);
  std::ofstream(file, std::ios::app) << "damage";
  EXPECT_EQ(std::filesystem::file_size(run_and_read()), bytes);

  options.gpu.cache_folder = file / "not a folder";
  run_and_read();
}

}  // namespace
}  // namespace taper::test
