#include "graph/control.h"
#include "support/support.h"

namespace taper::test {
namespace {

/// "write" puts a row into a cache and then reads a table, which can fail. "read" only reads.
Program cache_program() {
  Builder writer;
  const Value row = writer.input({DType::Float32, {1, 2}});
  const Value at = writer.input({DType::Int64, {1}});
  const Value look_up = writer.input({DType::Int64, {1}});
  Value cache = writer.input({DType::Float32, {3, 2}});
  cache = writer.add(prim::Scatter{0, false, false}, {cache, row, at});
  cache = writer.add(prim::Update{1, 1, 1}, {cache, full(row, {3, 1}, 1) * slice(row, 1, 0, 1)});
  const Graph write = writer.finish({gather(cache, 0, {look_up}), cache});

  Builder reader;
  const Value same = reader.input({DType::Float32, {3, 2}});
  const Graph read = reader.finish({same, same});

  const std::vector<State> states = {{"cache", floats({3, 2}, {1, 2, 3, 4, 5, 6})}};
  Model model = program_of(write, states).model();
  model.methods.push_back(program_of(read, states).model().methods[0]);
  model.methods.back().name = "read";
  return Program(std::make_shared<Model>(model));
}

std::vector<Tensor> write(Session& session, double value, int64_t at, int64_t look_up = 0) {
  return run(session, {floats({1, 2}, {value, 0}), integers({1}, {at}), integers({1}, {look_up})});
}

std::vector<double> cache_of(Session& session) {
  return widen<double>(session.call("read", {})[0]);
}

void expect_shared_and_safe(const Program& program, const std::string& device) {
  Session session(program, {.device = device});
  write(session, 9, 1);
  EXPECT_THAT(cache_of(session), ElementsAre(1, 9, 9, 9, 5, 9));
  EXPECT_THAT(error_of([&] { write(session, 7, 2, 3); }), HasSubstr("index 3 is out of range"));
  EXPECT_THAT(error_of([&] { write(session, 7, -1); }), HasSubstr("is out of range"));
  EXPECT_THAT(cache_of(session), ElementsAre(1, 9, 9, 9, 5, 9));
}

class StateOn : public ::testing::TestWithParam<std::string> {};
INSTANTIATE_TEST_SUITE_P(Cpu, StateOn, ::testing::Values("cpu"));

TEST(State, IsSharedBetweenMethodsAndSurvivesAFailureAfterAWrite) {
  for (const char* device : {"cpu", "reference"}) expect_shared_and_safe(cache_program(), device);
}

TEST(State, IsLeftAsItIsByPreparing) {
  Session session(cache_program());
  const std::vector<Tensor> inputs = {floats({1, 2}, {9, 0}), integers({1}, {1}),
                                      integers({1}, {0})};
  const std::vector<TensorView> views(inputs.begin(), inputs.end());
  session.prepare("forward", views);
  EXPECT_THAT(cache_of(session), ElementsAre(1, 2, 3, 4, 5, 6));
  EXPECT_THAT(error_of([&] { session.prepare("forward", std::span(views).first(2)); }),
              HasSubstr("got 2 inputs"));
}

TEST_P(StateOn, IsUpdatedWithoutACopyOfIt) {
  Session session(cache_program(), {.device = GetParam()});
  const std::vector<Tensor> inputs = {floats({1, 2}, {0, 0}), integers({1}, {0}),
                                      integers({1}, {0})};
  std::vector<std::string> kernels;
  for (const auto& row : session.profile(std::vector<TensorView>(inputs.begin(), inputs.end())))
    kernels.push_back(row.kernel);
  EXPECT_THAT(kernels, ::testing::Contains("scatter [1, 2] into [3, 2]"));
  EXPECT_THAT(kernels, ::testing::Not(::testing::Contains("copy [3, 2]")));
}

TEST_P(StateOn, GoesBackToASnapshotOrToTheStart) {
  Session session(cache_program(), {.device = GetParam()});
  write(session, 9, 1);
  const Session::State saved = session.snapshot();
  write(session, 7, 0);
  session.restore(saved);
  EXPECT_THAT(cache_of(session), ElementsAre(1, 9, 9, 9, 5, 9));

  Session other(cache_program(), {.method = "read"});
  other.restore(saved);
  EXPECT_EQ(cache_of(other), cache_of(session));

  EXPECT_THAT(error_of([&] { session.restore({}); }), HasSubstr("lacks 'cache'"));
  EXPECT_THAT(error_of([&] { session.restore({{"cash", floats({1}, {0})}}); }),
              HasSubstr("no state called 'cash'"));
  EXPECT_THAT(error_of([&] { session.restore({{"cache", floats({1}, {0})}}); }),
              HasSubstr("float32[3, 2] is expected"));
  session.reset();
  EXPECT_THAT(cache_of(session), ElementsAre(1, 2, 3, 4, 5, 6));
}

#if !TAPER_RUNTIME_ONLY
INSTANTIATE_TEST_SUITE_P(Gpu, StateOn, ::testing::Values("vulkan"));

TEST(State, IsSharedAndSafeOnTheGpuAndThroughAFile) {
  const TemporaryFolder folder;
  compile(cache_program(), folder / "model.pte");
  expect_shared_and_safe(cache_program(), "vulkan");
  for (const char* device : {"cpu", "vulkan", "reference"})
    expect_shared_and_safe(Program::load(folder / "model.pte"), device);
}

TEST(State, StaysOnTheGpuAndIsPutBackWhenALaterNodeOnTheCpuFails) {
  Builder builder;
  const Value at = builder.input({DType::Int64, {1}});
  const Value look_up = builder.input({DType::Int64, {1}});
  Value cache = builder.input({DType::Float32, {3, 2}});
  const Value calls = builder.input({DType::Float32, {1, 2}}) + 1;
  cache = builder.add(prim::Scatter{0, false, true}, {cache, calls, at});
  // Sorting runs on the CPU, and the gather on the GPU again.
  const Value order = argsort(flatten(sum(cache, {1}), 0, 1), 0);
  Session session(program_of(builder.finish({gather(order, 0, {look_up}), cache, calls}),
                             {{"cache", floats({3, 2}, {1, 2, 3, 4, 5, 6})},
                              {"calls", floats({1, 2}, {9, 19})}}),
                  {.device = "vulkan"});

  const std::vector<Tensor> inputs = {integers({1}, {0}), integers({1}, {2})};
  for (const auto& row : session.profile(std::vector<TensorView>(inputs.begin(), inputs.end())))
    EXPECT_NE(row.kernel, "copy [3, 2]");
  EXPECT_THAT(error_of([&] { run(session, {integers({1}, {1}), integers({1}, {3})}); }),
              HasSubstr("index 3 is out of range"));
  EXPECT_THAT(run(session, inputs)[0].values<int64_t>(), ElementsAre(0));
  EXPECT_THAT(widen<double>(session.snapshot().at("cache")), ElementsAre(22, 43, 3, 4, 5, 6));
}
#endif

TEST(State, APositionFromDataNeedsNeitherANewPlanNorMemory) {
  Builder builder;
  const Value at = builder.input({DType::Int64, {}});
  const Value cache = builder.input({DType::Float32, {40}});
  const Size start = to_size(at, {0, 38});
  const Value next =
      builder.add(prim::Update{0, start, 1}, {cache, slice(cache, 0, start + 1, 1) + 1});
  const ScanStep sums = scan(
      {slice(next, 0, 0, 1)}, {unsqueeze(next, 1)},
      [](const Values& total, const Values& row) { return ScanStep{{total[0] + row[0]}, {}}; });
  Session session(program_of(builder.finish({sums.carried[0], next}),
                             {{"cache", floats({40}, std::vector<double>(40))}}));

  int64_t position = 38;
  const std::vector<TensorView> inputs = {TensorView(&position, {})};
  std::vector<Tensor> outputs;
  session.run(inputs, outputs);
  const int64_t before = allocation_count();
  for (position = 37; position > 0; --position) session.run(inputs, outputs);
  EXPECT_EQ(allocation_count(), before);
  EXPECT_THAT(outputs[0].values<float>(), ElementsAre(38 * 39 / 2));
  position = 39;
  EXPECT_THAT(error_of([&] { session.run(inputs, outputs); }), HasSubstr("must be from 0 to 38"));
}

}  // namespace
}  // namespace taper::test
