#include <thread>

#include "support/support.h"

namespace taper::test {
namespace {

TEST(Session, NamesTheInputThatIsWrong) {
  Case c;
  const Value x = c.input({1, 3});
  Session session(program_of(c.builder.finish({x + c.input({3})})));
  const auto error_for = [&](const std::vector<Tensor>& inputs) {
    return error_of([&] { run(session, inputs); });
  };
  EXPECT_EQ(error_for({c.inputs[0]}),
            "got 1 input, but 'forward' takes 2:\n  x0: float32[1, 3]\n  x1: float32[3]");
  EXPECT_EQ(error_for({c.inputs[0], c.random_tensor({4})}),
            "input 1 ('x1') is float32[4], but float32[3] is expected");
  EXPECT_THAT(error_for({c.inputs[1], c.inputs[1]}), HasSubstr("help: add a batch dimension"));
  EXPECT_THAT(error_for({c.inputs[0], c.random_tensor({3}, DType::Float64)}),
              HasSubstr("help: convert it to float32"));
  EXPECT_EQ(error_for(c.inputs), "no error");
}

TEST(Session, RefusesUnknownOptions) {
  Case c;
  const Program program = program_of(c.builder.finish({-c.input({1})}));
  EXPECT_THAT(error_of([&] { Session(program, {.method = "decode"}); }),
              HasSubstr("the program has: forward"));
  EXPECT_THAT(error_of([&] { Session(program, {.device = "abacus"}); }),
              HasSubstr("no device 'abacus'"));
  EXPECT_THAT(error_of([&] { Session(program, {.threads = -1}); }), HasSubstr("number of threads"));
}

TEST(Session, TakesStridedInputs) {
  Case c;
  Session session(program_of(c.builder.finish({-c.input({2, 3})})));
  const std::vector<float> by_columns = {1, 4, 2, 5, 3, 6};
  EXPECT_THAT(session.run({TensorView(DType::Float32, by_columns.data(), {2, 3}, {1, 2})})[0]
                  .values<float>(),
              ElementsAre(-1, -2, -3, -4, -5, -6));
}

TEST(Session, ReusesOutputsWithoutAllocatingButNeverSharedOnesOrInputs) {
  Case c;
  Session session(program_of(c.builder.finish({flip(c.input(floats({2}, {1, 2})), 0) * 2})),
                  {.threads = 2});
  std::vector<TensorView> inputs = {c.inputs[0]};
  std::vector<Tensor> outputs;
  session.run(inputs, outputs);
  const int64_t before = allocation_count();
  session.run(inputs, outputs);
  EXPECT_EQ(allocation_count(), before);

  inputs = {outputs[0]};
  session.run(inputs, outputs);
  EXPECT_THAT(outputs[0].values<float>(), ElementsAre(4, 8));

  const Tensor kept = outputs[0];
  inputs = {c.inputs[0]};
  session.run(inputs, outputs);
  EXPECT_THAT(kept.values<float>(), ElementsAre(4, 8));
  EXPECT_THAT(outputs[0].values<float>(), ElementsAre(4, 2));
}

TEST(Session, SharesAGraphOutAmongEngines) {
  Case c;
  const Value x = exp(c.input({40}));
  const Value precise =
      cast(softmax(prim::Softmax::Plain, cast(x, DType::Float64), 0), DType::Float32);
  const Graph graph = c.builder.finish({precise + x, x, precise, c.weight({2})});
  Session session(program_of(graph));
  EXPECT_TRUE(all_close(run(session, c.inputs), run_reference(graph, c.inputs), 1e-6));
  EXPECT_EQ(session.node_counts(), (std::map<std::string, int64_t>{{"cpu", 4}, {"reference", 1}}));
}

TEST(Session, StateCarriesOverUntilResetAndSurvivesAFailedCall) {
  Case c;
  const Value index = c.builder.input({DType::Int64, {1}});
  const Value total = c.builder.input({DType::Float32, {1}});
  c.builder.set_origins({std::make_shared<Origin>(
      Origin{.file = "/home/model.py", .line = 7, .code = "y = table[i]"})});
  const Value next = total + gather(c.builder.constant(floats({2}, {1, 10})), 0, {index});
  for (const std::string device : {"cpu", "reference"}) {
    Session session(program_of(c.builder.finish({next, next}), {{"total", floats({1}, {100})}}),
                    {.device = device});
    const auto add = [&](int64_t at) {
      return run(session, {integers({1}, {at})})[0].values<float>()[0];
    };
    EXPECT_EQ(add(0), 101);
    EXPECT_EQ(error_of([&] { add(2); }),
              "index 2 is out of range for a dimension of size 2\n  at model.py:7:  y = table[i]");
    EXPECT_EQ(add(1), 111);
    session.reset();
    EXPECT_EQ(add(1), 110);
  }
}

TEST(Session, FollowsSizesThatVary) {
  Case c;
  const Size n = Size::symbol("n", {1, 50});
  const Value x = c.builder.input({DType::Float32, {n, 8}});
  const Value y = c.builder.input({DType::Float32, {n * 2}});
  const Value position = unsqueeze(cast(iota(c.builder, n), DType::Float32), 1);
  const Program program =
      program_of(c.builder.finish({matmul(x + position, c.weight({8, 2})) + reshape(y, {n, 2})}));
  EXPECT_THAT(program.methods()[0].outputs[0].shape, ElementsAre(50, 2));

  Session session(program);
  Session reference(program, {.device = "reference"});
  for (int64_t call = 0; call < 60; ++call) {
    const int64_t rows = c.between(1, 50);
    const std::vector<Tensor> inputs = {c.random_tensor({rows, 8}), c.random_tensor({2 * rows})};
    ASSERT_TRUE(all_close(run(session, inputs), run(reference, inputs), 1e-6));
  }
  EXPECT_THAT(error_of([&] { run(session, {c.random_tensor({51, 8}), c.random_tensor({102})}); }),
              HasSubstr("with n from 1 to 50"));
  EXPECT_THAT(error_of([&] { run(session, {c.random_tensor({3, 8}), c.random_tensor({7})}); }),
              HasSubstr("with 2*n = 6"));
}

TEST(Session, ThreadsThatShareOneTakeTurns) {
  Case c;
  const Value x = c.input({32, 64});
  const Value calls = c.builder.input({DType::Float32, {1}});
  const Graph graph = c.builder.finish({tanh(matmul(x, c.weight({64, 64}) * 0.1)), calls + 1});
  Session session(program_of(graph, {{"calls", floats({1}, {0})}}), {.threads = 2});
  std::vector<std::jthread> threads(4);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&, own = c.random_tensor({32, 64})] {
      const Tensor expected = run_reference(graph, {own, floats({1}, {0})})[0];
      for (int call = 0; call < 20; ++call) {
        EXPECT_TRUE(all_close(run(session, {own}), {expected}, 1e-5));
        session.snapshot();
      }
    });
  }
  threads.clear();
  EXPECT_THAT(session.snapshot().at("calls").values<float>(), ElementsAre(80));
}

TEST(Session, ASeedRepeatsItsDrawsWhateverOtherSessionsDo) {
  Case c;
  const Program program =
      program_of(c.builder.finish({c.builder.add(prim::Random{true, {DType::Float64, {4}}}, {})}));
  const auto draw = [](Session& session) { return widen<double>(run(session, {})[0]); };
  Session first(program);
  Session second(program);
  EXPECT_NE(draw(first), draw(second));
  first.seed(7);
  second.seed(7);
  const std::vector<double> drawn = draw(first);
  EXPECT_NE(draw(first), drawn);
  EXPECT_EQ(draw(second), drawn);
  second.seed(8);
  EXPECT_NE(draw(second), drawn);
}

TEST(Session, SeveralShareOneProgramAcrossThreads) {
  Case c;
  const Graph graph =
      c.builder.finish({tanh(matmul(c.input({64, 128}), c.weight({128, 128}) * 0.1))});
  const Program program = program_of(graph);
  const std::vector<Tensor> expected = run_reference(graph, c.inputs);
  std::vector<std::jthread> threads(3);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      Session session(program, {.threads = 2});
      for (int call = 0; call < 20; ++call)
        EXPECT_TRUE(all_close(run(session, c.inputs), expected, 1e-5));
    });
  }
}

}  // namespace
}  // namespace taper::test
