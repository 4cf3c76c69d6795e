#include <bit>
#include <cmath>
#include <numbers>

#include "base/cores.h"
#include "base/lazy_caches.h"
#include "base/os/pages.h"
#include "base/os/processor.h"
#include "base/os/threads.h"
#include "base/os/windows/jobs.h"
#include "base/os/windows/topology.h"
#include "support/support.h"

namespace taper::test {
namespace {

TEST(WindowsPages, OnlyWrittenOnesCountAsTouched) {
  const auto size = static_cast<size_t>(3 * os::page_size()) + 1;
  const std::shared_ptr<std::byte> pages = os::map_zeros(size, os::PageKind::Small);
  volatile std::byte* const bytes = pages.get();
  bytes[os::page_size()] = bytes[0];
  bytes[size - 1] = std::byte{1};
  EXPECT_THAT(os::touched_pages({pages.get(), size}), ElementsAre(false, true, false, true));
  EXPECT_THAT(os::touched_pages({os::map_zeros(1, os::PageKind::Huge).get(), 1}), ElementsAre());
  EXPECT_THROW(os::map_zeros(int64_t{1} << 60, os::PageKind::Huge), std::bad_alloc);
}

TEST(WindowsPages, ASnapshotWritesOnlyWhatWasWritten) {
  Tensor cache = empty_cache();
  floats_of(cache)[kCacheFloats / 2] = 1;
  Tensor snapshot = empty_cache();
  assign_sparsely(snapshot, cache);
  const std::vector<bool> touched = os::touched_pages(std::as_bytes(snapshot.values<float>()));
  EXPECT_EQ(std::ranges::count(touched, true), 1);
  EXPECT_EQ(floats_of(snapshot)[kCacheFloats / 2], 1);
}

/// Two groups, of three and of two cores, each with two logical processors.
os::Topology two_groups() {
  return {{{0x3, 0, {}}, {0xC, 0, {}}, {0x30, 0, {}}, {0x3, 1, {}}, {0xC, 1, {}}}, std::nullopt};
}

TEST(WindowsCores, SmtSiblingsCountOnce) {
  EXPECT_EQ(two_groups().count_cores({0x3, 0, {}}), 1);
  EXPECT_EQ(two_groups().count_cores({0x16, 0, {}}), 3);
  EXPECT_EQ(two_groups().count_cores({0xFF, 1, {}}), 2);
}

TEST(WindowsCores, WorkersFillTheCallersGroupFirst) {
  Dims groups;
  for (const GROUP_AFFINITY& place : two_groups().place_workers(6, 1)) {
    groups.push_back(place.Group);
    EXPECT_EQ(place.Mask, place.Group == 0 ? 0x3F : 0xF);
  }
  EXPECT_THAT(groups, ElementsAre(1, 0, 0, 0, 1, 1));
}

TEST(WindowsCores, FollowTheProcessAffinity) {
  EXPECT_GE(os::l2_cache_bytes(), 128 << 10);
  DWORD_PTR process = 0;
  DWORD_PTR system = 0;
  ASSERT_TRUE(GetProcessAffinityMask(GetCurrentProcess(), &process, &system));
  EXPECT_GE(2 * os::allowed_physical_cores(), std::popcount(process));
  ASSERT_TRUE(SetProcessAffinityMask(GetCurrentProcess(), process & -process));
  EXPECT_EQ(available_cores(), 1);
  SetProcessAffinityMask(GetCurrentProcess(), process);
}

TEST(WindowsJobs, OnlyAnEnforcedRateIsAQuota) {
  const auto cores = [](DWORD flags, DWORD rate) { return os::job_cores({flags, {rate}}, 16); };
  constexpr DWORD kOn = JOB_OBJECT_CPU_RATE_CONTROL_ENABLE;
  EXPECT_EQ(cores(kOn | JOB_OBJECT_CPU_RATE_CONTROL_HARD_CAP, 2500), 4);
  EXPECT_EQ(cores(kOn | 0x10, MAKELONG(1000, 5000)), 8);  // From 10% to 50%.
  EXPECT_EQ(cores(kOn | JOB_OBJECT_CPU_RATE_CONTROL_WEIGHT_BASED, 5), kInfinity);
  EXPECT_EQ(cores(kOn, 2500), kInfinity);
  EXPECT_EQ(cores(0, 0), kInfinity);
}

TEST(WindowsJobs, TheTighterMemoryLimitCounts) {
  JOBOBJECT_EXTENDED_LIMIT_INFORMATION limits{};
  limits.ProcessMemoryLimit = int64_t{8} << 30;
  limits.JobMemoryLimit = int64_t{6} << 30;
  EXPECT_EQ(os::job_memory_bytes(limits), INT64_MAX);
  limits.BasicLimitInformation.LimitFlags = JOB_OBJECT_LIMIT_PROCESS_MEMORY;
  EXPECT_EQ(os::job_memory_bytes(limits), int64_t{8} << 30);
  limits.BasicLimitInformation.LimitFlags |= JOB_OBJECT_LIMIT_JOB_MEMORY;
  EXPECT_EQ(os::job_memory_bytes(limits), int64_t{6} << 30);
}

// The x87's 66 bits of pi would get the sixth digit of the first wrong, and all of the second.
TEST(WindowsMath, ReducesAnglesExactly) {
  const volatile double pi = std::numbers::pi;
  const volatile double large = 1e22;
  EXPECT_DOUBLE_EQ(std::sin(pi), 1.2246467991473532e-16);
  EXPECT_DOUBLE_EQ(std::sin(large), -0.8522008497671888);
}

}  // namespace
}  // namespace taper::test
