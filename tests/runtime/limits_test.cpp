#include <atomic>
#include <map>
#include <thread>

#include "base/cancellation.h"
#include "graph/control.h"
#include "support/support.h"

namespace taper::test {
namespace {

/// Counts from 0 up to its input, which never ends if that is negative.
Program counter() {
  Builder builder;
  const Value end = builder.input({DType::Int64, {}});
  const Value zero = integer(builder, 0);
  return program_of(builder.finish(loop({~equal(zero, end), {zero}}, [&](const Values& now) {
    return Iteration{~equal(now[0] + 1, end), {now[0] + 1}};
  })));
}

TEST(Limits, LoopsMakeOnlySoManyPassesInACall) {
  Session session(counter(), {.loop_limit = 100});
  for (int call = 0; call < 2; ++call)
    EXPECT_THAT(run(session, {integers({}, {100})})[0].values<int64_t>(), ElementsAre(100));
  EXPECT_THAT(error_of([&] { run(session, {integers({}, {101})}); }),
              HasSubstr("limit of 100 iterations"));
  EXPECT_THAT(error_of([&] { Session(counter(), {.loop_limit = 0}); }),
              HasSubstr("must be positive"));
}

TEST(Limits, MemoryIsRefusedBeforeItIsTakenAndCountedUntilItIsFreed) {
  const auto filling = [](int64_t count) {
    Builder builder;
    const Value x = builder.input({DType::Float32, {1}});
    return program_of(builder.finish({x + cast(iota(builder, count), DType::Float32)}));
  };
  const auto outcome = [&](int64_t count, const char* device) {
    return error_of([&] {
      Session session(filling(count), {.device = device});
      run(session, {floats({1}, {1})});
    });
  };
  for (const char* device : {"cpu", "reference"}) {
    EXPECT_THAT(outcome(int64_t{1} << 42, device), HasSubstr("MiB of memory"));
    set_memory_limit(8 << 20);
    EXPECT_THAT(outcome(4 << 20, device), HasSubstr("the limit is 8 MiB"));
    for (int call = 0; call < 20; ++call) EXPECT_EQ(outcome(1 << 17, device), "no error");
    set_memory_limit(0);
  }
  EXPECT_GT(memory_limit(), 8 << 20);
}

TEST(Limits, PackedWeightsCountWithTheirOwnSize) {
  const auto outcome = [](int64_t width) {
    Case c;
    const Value x = c.input({8, width});
    const Program program = program_of(c.builder.finish({matmul(x, c.weight({width, width}))}));
    set_memory_limit(6 << 20);
    std::string error = error_of([&] {
      Session session(program, {.threads = 1});
      run(session, c.inputs);
    });
    set_memory_limit(0);
    return error;
  };
  EXPECT_THAT(outcome(1024), HasSubstr("needs 4 MiB of memory beside the 4 MiB in use"));
  for (int session = 0; session < 8; ++session) EXPECT_EQ(outcome(512), "no error");
}

TEST(Limits, AGraphMayNotNestOrChainOrComputeWithoutEnd) {
  Builder builder;
  const Value flag = builder.input({DType::Bool, {}});
  const std::function<Values(int)> nested = [&](int depth) -> Values {
    if (depth == 0) return {~flag};
    return branch(flag, [&] { return nested(depth - 1); }, [&] { return Values{flag}; });
  };
  EXPECT_EQ(error_of([&] { nested(16); }), "no error");
  EXPECT_THAT(error_of([&] { nested(17); }), HasSubstr("nest more than 16 deep"));

  Value chain = builder.input({DType::Float32, {2, 3}});
  EXPECT_THAT(error_of([&] {
                for (int k = 0; k <= 4096; ++k) chain = transpose(chain, 0, 1);
              }),
              HasSubstr("4096 views in a row"));
  const Value vast = builder.input({DType::Float32, {100'000, 100'000}});
  EXPECT_THAT(error_of([&] { matmul(vast, vast); }), HasSubstr("1.0e+15 steps"));
  const Value ones = full(vast, {10'000, 10'000}, 1);
  EXPECT_THAT(error_of([&] { matmul(ones, ones); }), HasSubstr("one constant matmul"));
  EXPECT_THAT(error_of([&] { builder.input({DType::Float32, Shape(17, 1)}); }), HasSubstr("16"));
}

TEST(Limits, ASizeMayNotDoubleWithoutEnd) {
  Size power = Size::symbol("n", {1, 9});
  Size product = 1;
  EXPECT_THAT(error_of([&] {
                for (int k = 0; k < 40; ++k) power = power * power;
              }),
              HasSubstr("too intricate"));
  EXPECT_THAT(error_of([&] {
                for (int k = 0; k < 40; ++k)
                  product = product * (Size::symbol("n" + std::to_string(k), {1, 9}) + 1);
              }),
              HasSubstr("too intricate"));
}

TEST(Cancel, StopsAnEndlessCallFromAnotherThread) {
  Session session(counter(), {.loop_limit = INT64_MAX});
  std::atomic<bool> has_ended = false;
  std::jthread other([&] {
    for (; !has_ended; std::this_thread::yield()) session.cancel();
  });
  try {
    run(session, {integers({}, {-1})});
    ADD_FAILURE();
  } catch (const Error& error) {
    EXPECT_EQ(error.kind(), ErrorKind::Cancelled);
  }
  has_ended = true;
  other.join();
  session.cancel();
  EXPECT_THAT(run(session, {integers({}, {3})})[0].values<int64_t>(), ElementsAre(3));
}

TEST(Cancel, AtAnyPointLeavesTheStateAsItWas) {
  Case c;
  const Value x = c.input({1, 4});
  const Value cache = c.builder.input({DType::Float32, {3, 4}});
  const Value a = c.builder.input({DType::Float32, {1, 4}});
  const Value b = c.builder.input({DType::Float32, {1, 4}});
  const Value updated = c.builder.add(prim::Update{0, 1, 1}, {cache, x});
  const Value y = softmax(prim::Softmax::Plain, matmul(updated, c.weight({4, 4})), 1);
  const Program program = program_of(c.builder.finish({y, updated, b + x, sum(y, {0}) * a}),
                                     {{"cache", c.random_tensor({3, 4})},
                                      {"a", c.random_tensor({1, 4})},
                                      {"b", c.random_tensor({1, 4})}});
  const auto state_of = [](const Session& session) {
    std::vector<Tensor> tensors;
    for (const auto& [name, tensor] : session.snapshot()) tensors.push_back(tensor);
    return tensors;
  };
  // With the fewest places to stop at. A submission or a payload is one.
  std::map<std::string, int64_t> devices = {{"cpu", 4}, {"reference", 4}};
  if constexpr (TAPER_RUNTIME_ONLY == 0) devices.insert({{"vulkan", 1}, {"openvino", 1}});
  for (const auto& [device, places] : devices) {
    Session session(program, {.device = device});
    const std::vector<Tensor> before = state_of(session);
    int64_t allowed = 0;
    for (;; ++allowed) {
      const CancellationScope scope([left = allowed]() mutable { return left-- == 0; });
      if (error_of([&] { run(session, c.inputs); }) == "no error") break;
      ASSERT_TRUE(all_close(state_of(session), before, 0)) << device << " " << allowed;
    }
    EXPECT_GE(allowed, places) << device;
    EXPECT_FALSE(all_close(state_of(session), before, 0));
  }
}

}  // namespace
}  // namespace taper::test
