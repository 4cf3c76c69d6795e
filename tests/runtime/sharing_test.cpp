// What an application shares with a session: weights, threads, buffers and kernels.
#include <thread>

#include "graph/control.h"
#include "graph/custom_call.h"
#include "support/support.h"

namespace taper::test {
namespace {

Tensor borrowing(std::vector<float>& values) {
  return {TensorView(values, {std::ssize(values)}), nullptr};
}

TEST(SessionSharing, FitsManyInTheMemoryOfOneCopyOfTheWeights) {
  Case c;
  const Value x = c.input({1, 1024});
  const Graph graph = c.builder.finish({matmul(x, c.weight({1024, 1024}) * 0.03)});
  const std::vector<Tensor> expected = run_reference(graph, c.inputs);
  const Program program = program_of(graph);
  // The weight, its scaled value while it is packed, its packed form, and 3 MiB to spare.
  set_memory_limit(int64_t{15} << 20);
  std::vector<std::optional<Session>> sessions(8);
  {
    std::vector<std::jthread> threads;
    threads.reserve(sessions.size());
    for (std::optional<Session>& session : sessions) {
      threads.emplace_back([&] {
        EXPECT_EQ(error_of([&] {
                    session.emplace(program, SessionOptions{.threads = 1});
                    EXPECT_TRUE(all_close(run(*session, c.inputs), expected, 1e-5));
                  }),
                  "no error");
      });
    }
  }
  set_memory_limit(0);
}

TEST(SessionSharing, SpawnsOnesThatRunAtOnceWithStatesOfTheirOwn) {
  Case c;
  const Value x = c.input({64, 256});
  const Value calls = c.builder.input({DType::Float32, {1}});
  const Graph graph = c.builder.finish({tanh(matmul(x, c.weight({256, 256}) * 0.06)), calls + 1});
  Session first(program_of(graph, {{"calls", floats({1}, {0})}}), {.threads = 4});
  const std::vector<Tensor> expected = run(first, c.inputs);
  std::vector<std::jthread> threads(3);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      Session own = first.spawn();
      for (int call = 0; call < 10; ++call) EXPECT_TRUE(all_close(run(own, c.inputs), expected, 0));
      EXPECT_THAT(own.snapshot().at("calls").values<float>(), ElementsAre(10));
    });
  }
  threads.clear();
  EXPECT_THAT(first.snapshot().at("calls").values<float>(), ElementsAre(1));
}

TEST(SessionBuffers, AreWrittenInPlaceAtAnyShapeThatFits) {
  Case c;
  const Value x = c.builder.input({DType::Float32, {Size::symbol("n", {1, 9})}});
  Session session(program_of(c.builder.finish({x * 2, -x})));
  std::vector<float> mine(3, 7);
  std::vector<Tensor> outputs = {borrowing(mine)};
  const auto call = [&](const std::vector<double>& values) {
    const Tensor input = floats({std::ssize(values)}, values);
    return error_of([&] { session.run(std::vector<TensorView>{input}, outputs); });
  };
  EXPECT_EQ(call({1, 2}), "no error");
  EXPECT_THAT(mine, ElementsAre(2, 4, 7));
  EXPECT_THAT(outputs[0].shape(), ElementsAre(2));
  EXPECT_THAT(outputs[1].values<float>(), ElementsAre(-1, -2));
  EXPECT_EQ(call({3, 4, 5}), "no error");
  EXPECT_THAT(mine, ElementsAre(6, 8, 10));
  EXPECT_EQ(call({1, 2, 3, 4}), "output 0 is float32[4], and its buffer is float32[3]");
}

TEST(SessionBuffers, MayBeInputsButAreRefusedIfUnfitAndThenStateStays) {
  Case c;
  const Value x = c.input(floats({2}, {1, 2}));
  const Value calls = c.builder.input({DType::Float32, {1}});
  Session session(program_of(c.builder.finish({flip(x, 0) * 2, x + 1, calls + 1}),
                             {{"calls", floats({1}, {0})}}));
  std::vector<float> mine = {1, 2, 0, 0};
  const TensorView front(mine.data(), {2});
  const auto call = [&](std::vector<Tensor> outputs) {
    return error_of([&] { session.run(std::vector{front}, outputs); });
  };
  EXPECT_EQ(call({{front, nullptr}, {TensorView(&mine[2], {2}), nullptr}}), "no error");
  EXPECT_THAT(mine, ElementsAre(4, 2, 2, 3));

  EXPECT_THAT(call({{front, nullptr}, {TensorView(&mine[1], {2}), nullptr}}), HasSubstr("overlap"));
  EXPECT_THAT(call({{TensorView(DType::Int32, mine.data(), {2}), nullptr}}),
              HasSubstr("its buffer is int32[2]"));
  EXPECT_THAT(call({{TensorView(DType::Float32, mine.data(), {2}, {2}), nullptr}}),
              HasSubstr("its buffer is a strided"));
  EXPECT_THAT(call({{}, {}, {front, nullptr}}), HasSubstr("got 3 output buffers"));
  EXPECT_THAT(session.snapshot().at("calls").values<float>(), ElementsAre(1));
}

/// total += mylib::scale(x + 1, 3.0, len(x)), with `total` as state.
Program calling_scale() {
  Builder builder;
  const Size n = Size::symbol("n", {1, 9});
  const Value x = builder.input({DType::Float32, {n}});
  const Value total = builder.input({DType::Float32, {1}});
  const auto call = std::make_shared<CustomCall>();
  call->name = "mylib::scale";
  call->is_from_export = true;
  call->arguments = {CustomCall::TensorOperand{0}, 3.0, CustomCall::ScalarOperand{1}};
  const std::vector<TensorType> types = {x.node().type};
  const Value scaled =
      results_of(builder.add(prim::Opaque{call, types}, {x + 1, integer(builder, n)}), types)[0];
  return program_of(builder.finish({scaled, total + reduce(prim::Reduce::Sum, scaled, {0})}),
                    {{"total", floats({1}, {0})}});
}

TEST(SessionOperators, RunTheApplicationsKernelOnEachDevice) {
  const OperatorKernel scale = [](std::span<const OperatorArgument> arguments,
                                  std::span<Tensor> results) {
    const std::span x = std::get<TensorView>(arguments[0]).values<float>();
    EXPECT_EQ(std::get<int64_t>(arguments[2]), std::ssize(x));
    if (x[0] < 0) throw std::domain_error("negative");
    std::ranges::transform(x, static_cast<float*>(results[0].mutable_data()), [&](float value) {
      return value * static_cast<float>(std::get<double>(arguments[1]));
    });
  };
  for (const std::string device : {"cpu", "reference"}) {
    Session session(calling_scale(), {.device = device, .operators = {{"mylib::scale", scale}}});
    EXPECT_THAT(run(session, {floats({2}, {1, 2})})[0].values<float>(), ElementsAre(6, 9));
    EXPECT_THROW(run(session, {floats({2}, {-5, 2})}), std::domain_error);
    EXPECT_THAT(run(session, {floats({3}, {0, 0, 0})})[0].values<float>(), ElementsAre(3, 3, 3));
    EXPECT_THAT(session.snapshot().at("total").values<float>(), ElementsAre(24));
    EXPECT_EQ(session.node_counts().at("custom"), 1);
  }
}

TEST(SessionOperators, AreAskedForByNameAndHeldToTheirTypes) {
  const std::string missing = error_of([] { const Session session(calling_scale()); });
  EXPECT_THAT(missing, HasSubstr("the custom operator mylib::scale has no kernel"));
  EXPECT_THAT(missing, HasSubstr("run_decompositions"));

  const auto assigns = [](std::span<const OperatorArgument>, std::span<Tensor> results) {
    results[0] = floats({2}, {4, 5});
  };
  Session session(calling_scale(), {.operators = {{"mylib::scale.default", assigns}}});
  EXPECT_THAT(run(session, {floats({2}, {1, 2})})[0].values<float>(), ElementsAre(4, 5));
  EXPECT_THAT(error_of([&] { run(session, {floats({3}, {1, 2, 3})}); }),
              HasSubstr("gave float32[2] as result 0, but float32[3] is expected"));
}

}  // namespace
}  // namespace taper::test
