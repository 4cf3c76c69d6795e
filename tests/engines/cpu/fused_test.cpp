// Each fused kernel against the definition that its rule gives every other engine.
#include <cmath>

#include "engines/cpu/harness.h"

namespace taper::test {
namespace {

using aten::Argument;

Argument number(int64_t value) { return {Size(value)}; }

Value indices_below(Case& c, const Dims& shape, int64_t size) {
  std::vector<int64_t> values(product(shape));
  for (int64_t& value : values) value = c.between(0, size - 1);
  return c.input(integers(shape, values));
}

/// With many equal elements, and a few that are not finite.
Value coarse_values(Case& c, const Dims& shape) {
  const DType dtype =
      c.one_of({DType::Float32, DType::Float32, DType::Float64, DType::Int64, DType::Int16});
  const Value x = c.strided_input(shape, dtype);
  if (!is_float(dtype)) return x;
  const Value coarse = c.chance() ? floor(x * 3) : x;
  return c.chance(0.3)
             ? select(x > 2, scalar(x, c.one_of<double>({NAN, kInfinity, -kInfinity})), coarse)
             : coarse;
}

void expect_kernel(const std::string& name, int count, double tolerance,
                   const std::function<Values(Case&)>& build) {
  EXPECT_THAT(check_random_graphs(count, tolerance, build), ::testing::Contains(name));
}

TEST(FusedKernels, Fft) {
  expect_kernel("fft", 70, kTolerance, [](Case& c) {
    const int64_t length =
        c.chance() ? c.between(2, 70) : c.one_of({128, 400, 31 * 6, 625, 131, 1024});
    Dims shape = {c.between(1, 20), c.one_of({1, 3, 19})};
    const int64_t axis = c.between(0, 2);
    shape.insert(shape.begin() + axis, length - c.between(0, 1));
    const Value x = c.chance() ? c.strided_input(shape) : -c.input(shape);
    if (c.chance()) return call_aten(c, "fft_rfft", {{x}, number(length), number(axis), {}});
    const Value pairs = concat({unsqueeze(x, -1), unsqueeze(c.strided_input(shape), -1)}, -1);
    return call_aten(c, c.one_of({"fft_fft", "fft_irfft"}),
                     {{aten::Complex{pairs}}, number(length), number(axis), {}});
  });
}

TEST(FusedKernels, AntialiasedResizingAndThatOfBytes) {
  expect_kernel("resize", 60, kTolerance, [](Case& c) {
    const bool is_bytes = c.chance();
    Value x =
        c.strided_input({c.between(1, 2), c.one_of({1, 3, 20}), c.between(1, 70), c.between(1, 70)},
                        is_bytes || c.chance() ? DType::UInt8 : DType::Float32);
    if (!is_bytes) x = cast(x, DType::Float32) / 255;
    const std::vector<Argument> sizes = {number(c.between(1, 40)), number(c.between(1, 40))};
    const char* name = is_bytes && c.chance()
                           ? c.one_of({"upsample_bilinear2d", "upsample_bicubic2d"})
                           : c.one_of({"_upsample_bilinear2d_aa", "_upsample_bicubic2d_aa"});
    return call_aten(c, name, {{x}, {sizes}, {c.chance()}, {}, {}});
  });
}

TEST(FusedKernels, GridSample) {
  expect_kernel("grid", 80, 2e-5, [](Case& c) {
    const int64_t batch = c.between(1, 2);
    const Value x =
        c.strided_input({batch, c.one_of({1, 3, 9, 70}), c.between(1, 9), c.between(1, 9)});
    const Value grid = c.strided_input({batch, c.between(1, 20), c.between(1, 20), 2});
    const Value y =
        call_aten(c, "grid_sampler_2d",
                  {{x}, {grid}, number(c.between(0, 2)), number(c.between(0, 2)), {c.chance()}})[0];
    return Values{c.chance() ? y : -y};
  });
}

TEST(FusedKernels, EmbeddingBag) {
  expect_kernel("embedding", 60, kTolerance, [](Case& c) {
    const int64_t rows = c.between(1, 12);
    const int64_t count = c.between(1, 900);
    std::vector<int64_t> offsets(c.between(2, 60));
    for (size_t k = 1; k < offsets.size(); ++k) offsets[k] = c.between(0, count);
    std::ranges::sort(offsets);
    const int64_t mode = c.between(0, 2);
    return Values{call_aten(c, "embedding_bag.padding_idx",
                            {{c.strided_input({rows, c.between(1, 150)})},
                             {indices_below(c, {count}, rows)},
                             {c.input(integers({std::ssize(offsets)}, offsets))},
                             {false},
                             number(mode),
                             {false},
                             mode == 0 && c.chance() ? Argument{c.input({count})} : Argument(),
                             {c.chance()},
                             c.chance() ? number(0) : Argument()})[0]};
  });
}

TEST(FusedKernels, ABagSkipsItsPaddingWhateverItsWeight) {
  expect_kernel("embedding", 1, kTolerance, [](Case& c) {
    return Values{call_aten(c, "embedding_bag.padding_idx",
                            {{c.input({2, 5})},
                             {c.input(integers({3}, {0, 1, 0}))},
                             {c.input(integers({2}, {0, 2}))},
                             {false},
                             number(0),
                             {false},
                             {c.input(floats({3}, {NAN, 2, INFINITY}))},
                             {false},
                             number(0)})[0]};
  });
}

TEST(FusedKernels, ScatterReduce) {
  expect_kernel("scatter", 80, kTolerance, [](Case& c) {
    const Dims shape = {c.between(1, 60), c.one_of({1, 3, 40})};
    const std::string kind = c.one_of({"amax", "amin", "prod", "mean"});
    const Value x = kind[0] == 'a' ? coarse_values(c, shape) : c.strided_input(shape);
    const int64_t axis = c.between(0, 1);
    const int64_t count = c.between(1, shape[0]);
    const Value index = expand(indices_below(c, {count, c.chance() ? 1 : shape[1]}, shape[axis]),
                               {count, shape[1]});
    return call_aten(c, "scatter_reduce.two",
                     {{x}, number(axis), {index}, {flip(x, 0)}, {kind}, {c.chance()}});
  });
}

TEST(FusedKernels, Scans) {
  expect_kernel("running", 50, kTolerance, [](Case& c) {
    const Dims shape = {c.between(1, 40), c.between(1, 40)};
    const Argument axis = number(c.between(0, 1));
    Values results =
        call_aten(c, c.one_of({"cummax", "cummin"}), {{coarse_values(c, shape)}, axis});
    results.push_back(call_aten(c, "cumprod", {{c.strided_input(shape)}, axis, {}})[0]);
    results.push_back(call_aten(c, "logcumsumexp", {{c.strided_input(shape)}, axis})[0]);
    return results;
  });
}

TEST(FusedKernels, SearchSortedAndNonzero) {
  expect_kernel("search", 50, 0, [](Case& c) {
    const int64_t rows = c.between(1, 3);
    const Value values =
        coarse_values(c, c.chance() ? Dims{c.between(1, 70)} : Dims{rows, c.between(1, 70)});
    const Value sorted = take_along(values, -1, argsort(values, -1));
    const Value goals = cast(coarse_values(c, {rows, c.between(1, 150)}), sorted.dtype());
    return Values{
        call_aten(c, "searchsorted.Tensor", {{sorted}, {goals}, {false}, {c.chance()}, {}, {}})[0],
        call_aten(c, "nonzero_static", {{goals}, number(40), number(-1)})[0]};
  });
}

TEST(CpuEngine, SortAndTopK) {
  expect_kernel("sort", 150, 0, [](Case& c) {
    const int64_t length = c.between(1, c.one_of({16, 60, 700, 5000}));
    const Value x = coarse_values(c, {c.between(1, 3), length});
    const auto kind = c.one_of({prim::Sort::Stable, prim::Sort::Top, prim::Sort::UnsortedTop});
    const int64_t count = c.between(1, c.chance() ? length : (length / 64) + 1);
    return Values{c.builder.add(prim::Sort{kind, 1, c.chance(), count}, {x})};
  });
}

TEST(CpuEngine, GathersRunWithinWhatReadsThem) {
  const auto kernels = check_random_graphs(90, kSumTolerance, [](Case& c) {
    const int64_t rows = c.between(1, 300);
    const int64_t count = c.between(1, 1200);
    const Value table = c.strided_input({rows, c.one_of({1, 3, 37, 64})});
    Value picked = gather(table, 0, {indices_below(c, {count}, rows)});
    if (c.chance()) picked = picked * c.input({count, 1});
    if (c.chance(0.2)) {
      const Value wide = gather(cast(table, DType::Float64), 0, {indices_below(c, {count}, rows)});
      return Values{c.builder.add(prim::ArgReduce{c.chance(), c.between(0, 1)}, {wide})};
    }
    if (c.chance(0.3)) return Values{sum(picked, {c.between(0, 1)})};
    if (c.chance(0.3)) return Values{picked - gather(table, 0, {indices_below(c, {count}, rows)})};
    return Values{c.builder.add(prim::Scatter{0, false, true},
                                {-table, picked, indices_below(c, {count}, rows)})};
  });
  EXPECT_THAT(kernels, ::testing::Contains("gather"));
}

TEST(CpuEngine, AScatterInPlaceGathersTheOldRows) {
  check_random_graphs(4, kSumTolerance, [](Case& c) {
    const Value x = -c.input({20, 8});
    const Value picked = gather(x, 0, {indices_below(c, {90}, 20)});
    return Values{
        c.builder.add(prim::Scatter{0, false, true}, {x, picked, indices_below(c, {90}, 20)})};
  });
}

}  // namespace
}  // namespace taper::test
