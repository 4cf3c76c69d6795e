// Cutting a run into submissions, and stopping between them.
#include <cstring>
#include <map>

#include "base/cancellation.h"
#include "engines/vulkan/driver/policy.h"
#include "engines/vulkan/harness.h"
#include "engines/vulkan/reports.h"
#include "engines/vulkan/steps/steps.h"

namespace taper::test::submissions {
namespace {

Graph layers(int64_t count, int64_t rows, int64_t columns) {
  Builder builder;
  Value x = builder.input({DType::Float32, {rows, 2048}});
  const Value square = builder.input({DType::Float32, {2048, 2048}});
  for (int64_t k = 0; k < count; ++k) x = matmul(x, square);
  return builder.finish({matmul(x, builder.input({DType::Float32, {2048, columns}}))});
}

TEST(VulkanSubmissions, APromptStaysUnderAPhonesWatchdog) {
  // The last matmul alone has 268 GFLOP.
  const vulkan::Plan plan =
      vulkan::make_plan(layers(200, 1024, 64000), traits_of(reports::mali_g78()));
  std::map<size_t, double> covered;
  for (const vulkan::Submission& submission : plan.submissions) {
    double flops = 0;
    for (const vulkan::Slice& slice : submission.slices) {
      flops += plan.dispatches[slice.dispatch].info->work->flops / slice.parts;
      covered[slice.dispatch] += 1.0 / slice.parts;
    }
    EXPECT_LT(flops / 100e9, 0.25) << "seconds, at 100 GFLOP/s";
  }
  EXPECT_LT(plan.submissions.size(), 250);
  ASSERT_EQ(covered.size(), plan.dispatches.size());
  for (const auto& [dispatch, share] : covered) EXPECT_NEAR(share, 1, 1e-9) << dispatch;
}

TEST(VulkanSubmissions, AnOrdinaryCallOnACardIsOne) {
  // As much work as ViT-B.
  EXPECT_EQ(vulkan::make_plan(layers(20, 197, 1000), traits_of(reports::h100())).submissions.size(),
            1);
}

void with_tiny_submissions(vulkan::Traits& traits) { traits.submission_flops = 1; }

TEST(VulkanSubmissions, SlicesOfADispatchCoverIt) {
  for (const int64_t flops : {1, 9000, 25000}) {
    const Pretense pretend = [&](vulkan::Traits& traits) { traits.submission_flops = flops; };
    const Names names = check_on_vulkan(validated(pretend), 0, [](Case& c) {
      return Values{-c.input({(13 * vulkan::kThreads) - 5})};
    });
    EXPECT_EQ(names.size(), 1) << "a profile has a row for a dispatch, not for a slice";
  }
}

/// Cancels a run at each of its polls in turn. The state must then be as it was, until a run gets
/// through. Gives the number of runs that were cancelled.
int cancel_at_each_poll(Case& c, const Graph& graph) {
  const auto engine = make_vulkan_engine(validated(with_tiny_submissions));
  const auto executable = engine->prepare(graph, 1);
  const Tensor& before = c.inputs.back();
  Tensor state(before.dtype(), before.shape());
  std::memcpy(state.mutable_data(), before.data(), before.byte_count());
  std::vector<const void*> inputs(c.inputs.size());
  std::ranges::transform(c.inputs, inputs.begin(), &Tensor::data);
  inputs.back() = state.data();

  for (int cancelled = 0;; ++cancelled) {
    bool got_through = true;
    try {
      const CancellationScope scope([polls = cancelled]() mutable { return polls-- == 0; });
      executable->run(inputs, std::array{state.mutable_data()}, nullptr);
    } catch (const Error& error) {
      EXPECT_EQ(error.kind(), ErrorKind::Cancelled);
      got_through = false;
    }
    engine->fetch(state.data());
    EXPECT_TRUE(
        all_close({state}, got_through ? run_reference(graph, c.inputs) : std::vector{before}, 0))
        << "after " << cancelled << " submissions";
    if (got_through) return cancelled;
  }
}

TEST(VulkanSubmissions, ACancelledRunUndoesItsWritesToState) {
  Case c;
  const Value rows = c.input({2, 200});
  const Value first = c.input(integers({2}, {1, 2}));
  const Value second = c.input(integers({2}, {2, 0}));
  Value cache = c.input({4, 200});
  cache = c.builder.add(prim::Scatter{0, false, false}, {cache, rows, first});
  cache = c.builder.add(prim::Scatter{0, false, false}, {cache, -rows, second});
  const Graph graph = c.builder.finish({cache});
  vulkan::Traits traits = vulkan::list_gpus().at(0);
  with_tiny_submissions(traits);
  EXPECT_EQ(cancel_at_each_poll(c, graph),
            vulkan::make_plan(graph, traits, {.carried = 1}).submissions.size());
}

TEST(VulkanSubmissions, ARunThatCannotUndoStopsOnlyBeforeItsFirstWrite) {
  Case c;
  const Graph graph = c.builder.finish({-c.input({4 * vulkan::kThreads})});
  vulkan::Traits traits = vulkan::list_gpus().at(0);
  with_tiny_submissions(traits);
  const int cancelled = cancel_at_each_poll(c, graph);
  EXPECT_GT(cancelled, 1);
  EXPECT_LT(cancelled, vulkan::make_plan(graph, traits, {.carried = 1}).submissions.size());
}

}  // namespace
}  // namespace taper::test::submissions
