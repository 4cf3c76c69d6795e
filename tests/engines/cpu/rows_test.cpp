// Pools, resizing, and the kernels that work along an axis or move data.
#include "engines/cpu/harness.h"

namespace taper::test {
namespace {

TEST(CpuEngine, Pool) { check_random_graphs(120, kTolerance, random_pool); }

TEST(CpuEngine, Resize) { check_random_graphs(100, kTolerance, random_resize); }

TEST(CpuEngine, Softmax) { check_random_graphs(100, kTolerance, random_softmax); }

TEST(CpuEngine, Norm) {
  // Quantizer the mean of a row near 10 costs 1e-6, and a row of small variance magnifies that.
  check_random_graphs(80, 5e-5, random_norm);
}

TEST(CpuEngine, Reduce) { check_random_graphs(200, 1e-5, random_reduction); }

TEST(CpuEngine, ArgReduceAndCumulate) {
  check_random_graphs(60, kTolerance, random_arg_reduce_and_cumsum);
}

TEST(CpuEngine, ViewsConcatPadAndUpdate) { check_random_graphs(120, 0, random_movement); }

TEST(CpuEngine, GatherAndScatter) { check_random_graphs(100, kTolerance, random_indexing); }

}  // namespace
}  // namespace taper::test
