#include "engines/cpu/weight_store.h"

#include "support/support.h"

namespace taper::test {
namespace {

TEST(WeightStore, PacksEachConstantOnceAcrossGraphs) {
  const Tensor weight = Case().random_tensor({30, 30});
  const Tensor two = floats({}, {2});
  const auto store = std::make_unique<cpu::WeightStore>();
  int packs = 0;
  const auto pack = [&](const std::string& format,
                        const std::function<Value(Value, Value)>& compute) {
    Builder builder;
    const Value value = compute(builder.constant(weight), builder.constant(two));
    return store->packed(builder.graph(), value.id(), format, [&] { return ++packs; });
  };
  const int first = pack("a", std::multiplies{});
  EXPECT_EQ(pack("a", std::multiplies{}), first);
  EXPECT_EQ(packs, 1);
  pack("b", std::multiplies{});
  pack("a", std::divides{});
  pack("a", [](Value w, Value k) { return k / w; });
  pack("a", [](Value w, Value k) { return transpose(w, 0, 1) * k; });
  EXPECT_EQ(packs, 5);
}

TEST(WeightStore, KnowsASmallConstantAgainAtAnotherAddress) {
  const auto store = std::make_unique<cpu::WeightStore>();
  ThreadPool pool(2);
  const auto pack = [&](uint32_t seed) {
    Case c(seed);
    const Value weight = c.weight({30, 30});
    return store->packed(c.builder.graph(), weight.id(), "a",
                         [&] { return store->allocate(4, pool); });
  };
  EXPECT_EQ(pack(1), pack(1));
  EXPECT_NE(pack(1), pack(2));
}

TEST(WeightStore, SharesAComputedConstantOnlyWhileItIsHeld) {
  const auto store = std::make_unique<cpu::WeightStore>();
  Case c(1);
  const Value weight = c.weight({30, 30});
  int computed = 0;
  const auto get = [&] {
    return store->shared(c.builder.graph(), weight.id(), "a", [&] {
      ++computed;
      return floats({}, {1});
    });
  };
  {
    const Tensor held = get();
    EXPECT_EQ(get().data(), held.data());
    EXPECT_EQ(computed, 1);
  }
  get();
  EXPECT_EQ(computed, 2);
}

}  // namespace
}  // namespace taper::test
