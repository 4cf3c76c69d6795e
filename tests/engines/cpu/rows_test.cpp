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

TEST(CpuEngine, ReductionsOfWhatAnElementwiseTreeComputes) {
  using prim::Reduce;
  check_random_graphs(120, 1e-5, [](Case& c) -> Values {
    Dims shape = {c.between(1, 4), c.between(1, 40), c.between(1, 4), c.between(1, 4)};
    shape[c.between(0, 3)] = c.between(1, c.one_of({30, 2500}));
    const DType dtype = c.one_of({DType::Float32, DType::Float32, DType::Float64, DType::Int32});
    const Value x = c.strided_input(shape, dtype) * c.input({shape.back()}, dtype);
    if (c.chance(0.3)) return {c.builder.add(prim::ArgReduce{c.chance(), c.between(0, 3)}, {x})};
    Dims axes = c.random_order(4);
    axes.resize(c.between(1, 4));
    return {reduce(
        c.one_of({Reduce::Sum, Reduce::Max, is_float(dtype) ? Reduce::Mean : Reduce::Product}), x,
        axes)};
  });
}

TEST(CpuEngine, ArgReduceAndCumulate) {
  check_random_graphs(60, kTolerance, random_arg_reduce_and_cumsum);
}

TEST(CpuEngine, ViewsConcatPadAndUpdate) { check_random_graphs(120, 0, random_movement); }

TEST(CpuEngine, GatherAndScatter) { check_random_graphs(100, kTolerance, random_indexing); }

}  // namespace
}  // namespace taper::test
