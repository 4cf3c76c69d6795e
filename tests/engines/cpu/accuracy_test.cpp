// Data and filters on which a quick algorithm's error would show.
#include <cfloat>
#include <cmath>

#include "engines/cpu/harness.h"

namespace taper::test {
namespace {

using ::testing::Contains;
using ::testing::Not;
using Kernels = std::set<std::string>;

TEST(CpuAccuracy, NormsOfFlatDataAreZero) { check_random_graphs(2, 0, flat_norms); }
TEST(CpuAccuracy, NormsFarFromZero) { check_random_graphs(1, 1e-5, offset_norms); }
TEST(CpuAccuracy, LongSums) { check_random_graphs(2, 5e-5, long_sums); }

TEST(CpuAccuracy, TheMeanOfEqualElementsIsExact) {
  check_random_graphs(33, 0, [](Case& c) -> Values {
    const Dims shape = {c.between(1, 3), c.between(1, 1500), c.one_of({1, 3, 40})};
    return {mean(c.input(floats(shape, std::vector(product(shape), 200.7))), {1})};
  });
}

TEST(CpuAccuracy, WinogradKeepsAFlatImageFlat) {
  const Kernels kernels = check_random_graphs(3, 0, [](Case& c) -> Values {
    const Value image = c.input(floats({1, 32, 25, 28}, std::vector(32 * 25 * 28, 200.7)));
    const Value y = convolution_layer(c, image, {{{.size = 3}, {.size = 3}}, 1}, 32);
    return {y - mean(y, {2, 3})};
  });
  EXPECT_THAT(kernels, Contains("winograd"));
}

TEST(CpuAccuracy, SubnormalsSurviveProducts) {
  check_random_graphs(1, 0, [](Case& c) -> Values {
    const Value x = c.input(floats({1, 8, 3, 3}, std::vector(72, 0x1p-140)));
    const auto ones = [&](const Dims& shape) {
      return c.builder.constant(floats(shape, std::vector(product(shape), 1.0)));
    };
    const auto convolve = [&](int64_t groups) {
      return c.builder.add(prim::Convolution{{{.size = 3}, {.size = 3}}, groups},
                           {x, ones({8, 8 / groups, 3, 3}), full(x, {8}, 0)});
    };
    Values results = {
        matmul(reshape(x, {9, 8}), ones({8, 4})), convolve(1), convolve(8),
        c.builder.add(prim::Attention{1, false}, {x, x, x, full(x, {1, 1, 1, 1}, 0)})};
    for (Value& result : results) result = cast(result > 0, DType::Int64);
    return results;
  });
}

/// A 3x3 convolution that is large enough for Winograd, with partial patches at two edges.
class Convolution3x3 : public ::testing::Test {
 protected:
  static constexpr int64_t kChannels = 37;
  static constexpr int64_t kHeight = 22;
  static constexpr int64_t kWidth = 27;

  double& pixel(int64_t channel, int64_t y, int64_t x) {
    return image_[(((channel * kHeight) + y) * kWidth) + x];
  }
  double& weight(int64_t output, int64_t input, int64_t tap) {
    return filter_[(((output * kChannels) + input) * 9) + tap];
  }

  void scale_pixels(const std::function<double(int64_t channel, int64_t y, int64_t x)>& factor) {
    for (int64_t k = 0; k < std::ssize(image_); ++k)
      image_[k] *= factor(k / kWidth / kHeight, k / kWidth % kHeight, k % kWidth);
  }

  /// Each output may be off by `share` of the magnitudes of its own window's terms, and of its bias
  /// unless there are none.
  Kernels expect_errors_within(double share) {
    const auto convolve = [&](const std::function<double(double)>& change, Case& c) {
      const auto changed = [&](const Dims& shape, std::vector<double> values) {
        std::ranges::transform(values, values.begin(), change);
        return floats(shape, values);
      };
      const prim::Window window{.size = 3, .pad_before = 1, .pad_after = 1};
      return c.builder.finish({c.builder.add(
          prim::Convolution{{window, window}, 1},
          {c.input(changed({1, kChannels, kHeight, kWidth}, image_)),
           c.builder.constant(changed({kChannels, kChannels, 3, 3}, filter_)),
           c.builder.constant(changed({kChannels}, std::vector(kChannels, bias_)))})});
    };
    Case plain;
    Case absolute;
    const Graph graph = convolve(std::identity{}, plain);
    const Graph bound = convolve([](double value) { return std::abs(value); }, absolute);
    const std::vector<double> exact = widen<double>(run_reference(graph, plain.inputs)[0]);
    const std::vector<double> sizes = widen<double>(run_reference(bound, absolute.inputs)[0]);
    Kernels kernels;
    for_each_target([&] {
      for (const int threads : {1, 2}) {
        const auto got = widen<double>(run_on_cpu(graph, plain.inputs, threads, kernels)[0]);
        for (size_t k = 0; k < got.size(); ++k) {
          if (got[k] == exact[k] || (std::isnan(got[k]) && std::isnan(exact[k]))) continue;
          ASSERT_LT(std::abs(got[k] - exact[k]), sizes[k] == bias_ ? 0 : share * sizes[k])
              << "output " << k << " is " << got[k] << ", not " << exact[k];
        }
      }
    });
    return kernels;
  }

  Case random_;
  std::vector<double> image_ = widen<double>(random_.random_tensor({kChannels * kHeight * kWidth}));
  std::vector<double> filter_ = widen<double>(random_.random_tensor({kChannels * kChannels * 9}));
  double bias_ = 0;
};

constexpr double kShare = 1e-5;

TEST_F(Convolution3x3, OrdinaryDataGoesThroughWinograd) {
  EXPECT_THAT(expect_errors_within(kShare), Contains("winograd"));
}

TEST_F(Convolution3x3, AnEmptyWindowGivesExactlyTheBias) {
  bias_ = 0.25;
  scale_pixels([](int64_t, int64_t y, int64_t x) { return y < 6 || (x + y) % 9 == 0 ? 1 : 0; });
  EXPECT_THAT(expect_errors_within(kShare), Contains("winograd"));
}

TEST_F(Convolution3x3, HotPixelsNansAndInfinitiesStayInTheirWindows) {
  pixel(3, 5, 5) = 65535;
  pixel(0, 9, 18) = NAN;
  pixel(36, 21, 26) = kInfinity;
  pixel(7, 16, 2) = -kInfinity;
  pixel(9, 14, 11) = FLT_MAX / 8;
  EXPECT_THAT(expect_errors_within(kShare), Contains("winograd"));
}

TEST_F(Convolution3x3, DataOfAnyRange) {
  scale_pixels([](int64_t, int64_t y, int64_t x) { return std::exp2((3 * x) - (4 * y)); });
  EXPECT_THAT(expect_errors_within(kShare), Contains("winograd"));
}

TEST_F(Convolution3x3, AFaintChannelWithLargeWeights) {
  scale_pixels([](int64_t channel, int64_t y, int64_t x) {
    return channel > 0 ? 1 : x % 7 == 0 && y % 7 == 0 ? 1e-2 : 0;
  });
  for (int64_t k = 0; k < kChannels * 9; ++k) weight(k / 9, 0, k % 9) *= 1e8;
  EXPECT_THAT(expect_errors_within(kShare), Contains("winograd"));
}

TEST_F(Convolution3x3, WholeNumbersCountExactly) {
  for (double& value : image_) value = std::round(3 * value);
  for (double& value : filter_) value = std::round(value) + 5;
  EXPECT_THAT(expect_errors_within(0), Not(Contains("winograd")));
  for (double& value : filter_) value /= 64;
  EXPECT_THAT(expect_errors_within(0), Not(Contains("winograd")));
}

TEST_F(Convolution3x3, AnOutputThatReadsOnlyAMask) {
  scale_pixels(
      [](int64_t channel, int64_t, int64_t x) { return channel > 0 || x % 6 == 0 ? 1 : 0; });
  for (int64_t k = 9; k < kChannels * 9; ++k) weight(20, k / 9, k % 9) = 0;
  EXPECT_THAT(expect_errors_within(kShare), Not(Contains("winograd")));
}

TEST_F(Convolution3x3, AnOutputThatSkipsATap) {
  scale_pixels([](int64_t, int64_t y, int64_t x) { return x % 3 == 0 && y % 3 == 0 ? 1 : 0; });
  for (int64_t input = 0; input < kChannels; ++input) weight(4, input, 8) = 0;
  EXPECT_THAT(expect_errors_within(kShare), Not(Contains("winograd")));
}

TEST_F(Convolution3x3, APrunedFilterOnOneHotData) {
  scale_pixels([](int64_t channel, int64_t y, int64_t x) {
    return x % 3 == 0 && y % 3 == 0 && channel == (x + y) % kChannels ? 1 : 0;
  });
  for (double& value : filter_) value = random_.chance(0.05) ? 0 : value;
  EXPECT_THAT(expect_errors_within(kShare), Not(Contains("winograd")));
}

TEST_F(Convolution3x3, AFaintOutputThatReadsOnlyAMask) {
  scale_pixels(
      [](int64_t channel, int64_t, int64_t x) { return channel > 0 || x % 6 == 0 ? 1 : 0; });
  for (int64_t k = 0; k < kChannels * 9; ++k) weight(20, k / 9, k % 9) *= k < 9 ? 1e-6 : 0;
  EXPECT_THAT(expect_errors_within(kShare), Not(Contains("winograd")));
}

TEST_F(Convolution3x3, ChannelsThatTrainingLeftDeadDoNotCostWinograd) {
  for (int64_t k = 0; k < kChannels * 9; ++k) {
    weight(k / 9, 2, k % 9) *= k / 9 == 6 ? 1e-4 : 1e-9;
    weight(5, k / 9, k % 9) *= k / 9 % 4 == 0 ? 1e-14 : 1e-8;
  }
  EXPECT_THAT(expect_errors_within(kShare), Contains("winograd"));
}

}  // namespace
}  // namespace taper::test
