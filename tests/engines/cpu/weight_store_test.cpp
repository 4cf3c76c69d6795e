#include "engines/cpu/weight_store.h"

#include "support/support.h"

namespace taper::test {
namespace {

TEST(WeightStore, PacksEachConstantOnceAcrossGraphs) {
  const Tensor weight = Case().random_tensor({30, 30});
  const Tensor two = floats({}, {2});
  cpu::WeightStore store;
  int packs = 0;
  const auto pack = [&](const std::string& format,
                        const std::function<Value(Value, Value)>& recipe) {
    Builder builder;
    const Value value = recipe(builder.constant(weight), builder.constant(two));
    return store.packed(builder.graph(), value.id(), format, 1,
                        [&](const Tensor& /*weight*/, float* /*packed*/) { ++packs; });
  };
  const float* first = pack("a", std::multiplies{});
  EXPECT_EQ(pack("a", std::multiplies{}), first);
  EXPECT_EQ(packs, 1);
  pack("b", std::multiplies{});
  pack("a", std::divides{});
  pack("a", [](Value w, Value k) { return k / w; });
  pack("a", [](Value w, Value k) { return transpose(w, 0, 1) * k; });
  EXPECT_EQ(packs, 5);
}

TEST(WeightStore, KnowsASmallConstantAgainAtAnotherAddress) {
  cpu::WeightStore store;
  const auto pack = [&](uint32_t seed) {
    Case c(seed);
    const Value weight = c.weight({30, 30});
    return store.packed(c.builder.graph(), weight.id(), "a", 1, [](const Tensor&, float*) {});
  };
  EXPECT_EQ(pack(1), pack(1));
  EXPECT_NE(pack(1), pack(2));
}

}  // namespace
}  // namespace taper::test
