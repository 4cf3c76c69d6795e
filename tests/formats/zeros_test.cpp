#include "formats/zeros.h"

#include "base/layout.h"
#include "support/support.h"

namespace taper::test {
namespace {

TEST(Zeros, OnlyTheBytesOfAViewsOwnElementsCount) {
  const Tensor mixed = floats({2, 2}, {0, 1, 0, -0.0});
  EXPECT_TRUE(is_all_zeros(view_of(mixed, {{2}, {2}})));
  EXPECT_FALSE(is_all_zeros(view_of(mixed, {{2}, {1}, 2})));
  EXPECT_EQ(broadcast_if_zeros(mixed).data(), mixed.data());
}

TEST(Zeros, ABroadcastZeroIsNeverMaterialized) {
  const Dims shape = {int64_t{1} << 20, int64_t{1} << 20};
  const Tensor same = broadcast_if_zeros(broadcast_zero(DType::Float32, shape));
  EXPECT_EQ(same.shape(), shape);
  EXPECT_EQ(same.strides(), (Dims{0, 0}));
}

}  // namespace
}  // namespace taper::test
