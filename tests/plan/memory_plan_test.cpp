#include "plan/memory_plan.h"

#include "support/support.h"

namespace taper::test {
namespace {

TEST(MemoryPlan, AChainAlternatesBetweenTwoBuffers) {
  const std::vector<Lifetime> chain = {{100, 0, 1}, {100, 1, 2}, {100, 2, 3}, {100, 3, 4}};
  const MemoryPlan plan = plan_memory(chain, 64);
  EXPECT_THAT(plan.offsets, ElementsAre(0, 128, 0, 128));
  EXPECT_EQ(plan.bytes, 256);
}

TEST(MemoryPlan, BySizeAPlaceIsReusedOnlyAtThatSize) {
  const std::vector<Lifetime> chain = {{128, 0, 1}, {64, 1, 2}, {64, 2, 3}, {128, 3, 4}};
  EXPECT_THAT(plan_memory_by_size(chain, 64).offsets, ElementsAre(0, 128, 192, 0));
}

TEST(MemoryPlan, LiveBuffersNeverOverlap) {
  for (uint32_t seed = 0; seed < 100; ++seed) {
    Case c(seed);
    std::vector<Lifetime> buffers;
    for (int k = 0; k < 80; ++k) {
      const int64_t first = c.between(0, 60);
      buffers.push_back({c.between(0, c.one_of({60, 1000})), first, first + c.between(0, 8)});
    }
    const MemoryPlan plan = (seed % 2 == 0 ? plan_memory : plan_memory_by_size)(buffers, 16);
    for (size_t a = 0; a < buffers.size(); ++a) {
      ASSERT_EQ(plan.offsets[a] % 16, 0);
      ASSERT_LE(plan.offsets[a] + buffers[a].bytes, plan.bytes);
      for (size_t b = 0; b < a; ++b) {
        const bool coexist =
            buffers[a].first <= buffers[b].last && buffers[b].first <= buffers[a].last;
        const bool overlap =
            std::max(plan.offsets[a], plan.offsets[b]) <
            std::min(plan.offsets[a] + buffers[a].bytes, plan.offsets[b] + buffers[b].bytes);
        ASSERT_FALSE(coexist && overlap) << seed;
      }
    }
  }
}

}  // namespace
}  // namespace taper::test
