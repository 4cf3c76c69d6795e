#include "base/cores.h"

#include <sched.h>

#include <fstream>
#include <latch>
#include <thread>

#include "base/os/linux/cgroups.h"
#include "base/os/linux/topology.h"
#include "base/thread_pool.h"
#include "support/support.h"

namespace taper::test {
namespace {

using os::CgroupLimits;

CgroupLimits limits_with(const std::map<std::string, std::string>& files) {
  const TemporaryFolder root;
  for (const auto& [name, text] : files) {
    std::filesystem::create_directories((root / name).parent_path());
    std::ofstream(root / name) << text << "\n";
  }
  return os::read_cgroup_limits(root / "");
}

constexpr const char* kUnifiedMount =
    "22 1 8:1 / / rw shared:1 - ext4 /dev/sda1 rw\n"
    "35 24 0:30 / /sys/fs/cgroup rw,nosuid shared:9 - cgroup2 cgroup2 rw,nsdelegate";

TEST(Cgroups, TheTightestAncestorCounts) {
  const CgroupLimits limits =
      limits_with({{"proc/self/mountinfo", kUnifiedMount},
                   {"proc/self/cgroup", "0::/system.slice/app.service"},
                   {"sys/fs/cgroup/system.slice/memory.max", "4096"},
                   {"sys/fs/cgroup/system.slice/cpu.max", "800000 100000"},
                   {"sys/fs/cgroup/system.slice/app.service/memory.max", "max"},
                   {"sys/fs/cgroup/system.slice/app.service/cpu.max", "250000 100000"},
                   {"sys/fs/cgroup/other.slice/memory.max", "1"}});
  EXPECT_EQ(limits.cores, 2.5);
  EXPECT_EQ(limits.memory_bytes, 4096);
}

TEST(Cgroups, AContainerSeesItsGroupAsTheRoot) {
  const CgroupLimits limits = limits_with({{"proc/self/mountinfo", kUnifiedMount},
                                           {"proc/self/cgroup", "0::/"},
                                           {"sys/fs/cgroup/memory.max", "8192"},
                                           {"sys/fs/cgroup/cpu.max", "max 100000"}});
  EXPECT_EQ(limits.cores, kInfinity);
  EXPECT_EQ(limits.memory_bytes, 8192);
}

TEST(Cgroups, VersionOneHasAMountForEachController) {
  const CgroupLimits limits = limits_with(
      {{"proc/self/mountinfo",
        "40 35 0:31 /docker/a /sys/fs/cgroup/cpu,cpuacct ro - cgroup cgroup rw,cpu,cpuacct\n"
        "41 35 0:32 / /sys/fs/cgroup/memory ro - cgroup cgroup rw,memory"},
       {"proc/self/cgroup", "5:cpuset:/x\n4:memory:/slurm/job\n3:cpu,cpuacct:/docker/a/b\n0::/"},
       {"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "-1"},
       {"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000"},
       {"sys/fs/cgroup/cpu,cpuacct/b/cpu.cfs_quota_us", "50000"},
       {"sys/fs/cgroup/cpu,cpuacct/b/cpu.cfs_period_us", "100000"},
       {"sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712"},
       {"sys/fs/cgroup/memory/slurm/job/memory.limit_in_bytes", "1024"}});
  EXPECT_EQ(limits.cores, 0.5);
  EXPECT_EQ(limits.memory_bytes, 1024);
}

TEST(Cgroups, WithoutThemNothingIsLimited) {
  EXPECT_EQ(limits_with({}).cores, kInfinity);
  EXPECT_EQ(limits_with({}).memory_bytes, INT64_MAX);
}

TEST(Topology, SmtSiblingsCountOnce) {
  const TemporaryFolder folder;
  // Both ways of numbering siblings, a core without SMT, and CPU 7 offline.
  const std::vector<std::string> lists = {"0,2", "1,3", "0,2", "1,3", "4-5", "4-5", "6"};
  for (size_t cpu = 0; cpu < lists.size(); ++cpu) {
    const std::filesystem::path topology = folder / ("cpu" + std::to_string(cpu) + "/topology");
    std::filesystem::create_directories(topology);
    std::ofstream(topology / "thread_siblings_list") << lists[cpu] << "\n";
  }
  const os::Topology topology(folder / "", 8);
  EXPECT_EQ(topology.count_cores(std::vector{0, 1, 2, 3, 4, 5, 6}), 4);
  EXPECT_EQ(topology.count_cores(std::vector{0, 2}), 1);
  EXPECT_EQ(topology.count_cores(std::vector{2, 3, 5}), 3);
  EXPECT_EQ(topology.count_cores(std::vector{6, 7, 9}), 3);
}

int cores_of_this_thread() {
  cpu_set_t mask{};
  sched_getaffinity(0, sizeof(mask), &mask);
  return CPU_COUNT(&mask);
}

TEST(Cores, APinnedThreadsPoolHasTheWholeProcess) {
  const int available = available_cores();
  const int allowed = cores_of_this_thread();
  std::thread([&] {
    cpu_set_t one{};
    CPU_SET(sched_getcpu(), &one);
    ASSERT_EQ(sched_setaffinity(0, sizeof(one), &one), 0);
    EXPECT_EQ(available_cores(), available);
    std::latch both(2);
    ThreadPool(2).for_each(2, [&](int64_t /*index*/, int thread) {
      both.arrive_and_wait();
      EXPECT_EQ(cores_of_this_thread(), thread == 0 ? 1 : allowed);
    });
  }).join();
}

}  // namespace
}  // namespace taper::test
