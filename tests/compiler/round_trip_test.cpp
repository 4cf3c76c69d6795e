#include <fstream>

#include "base/memory.h"
#include "graph/quant_params.h"
#include "passes/optimize.h"
#include "support/support.h"

namespace taper::test {
namespace {

Value random_step(Case& c, Value x, const std::vector<Value>& earlier) {
  using prim::Unary;
  const int64_t axis = c.between(0, x.rank() - 1);
  const int64_t size = x.size(axis).value();
  const bool may_grow = element_count(x.shape()).value() < 2000;
  switch (c.between(0, 11)) {
    case 0: return permute(x, c.random_order(x.rank()));
    case 1: return x.rank() > 2 ? flatten(x, 0, 1) : unsqueeze(x, axis);
    case 2:
      return c.chance() ? slice(x, axis, size - 1, (size + 1) / 2, -2)
                        : slice(x, axis, size / 2, size - (size / 2));
    case 3: return may_grow ? concat({x, tanh(x)}, axis) : mean(x, {axis});
    case 4: return may_grow ? pad(x, axis, 1, c.between(0, 1), 0.5) : sum(x, {axis});
    case 5: return unary(c.one_of({Unary::Silu, Unary::HardSwish, Unary::Gelu, Unary::Sin}), x);
    case 6: return matmul(x, c.weight({x.size(-1).value(), c.between(1, 6)}) * 0.3);
    case 7: return softmax(c.one_of({prim::Softmax::Plain, prim::Softmax::Safe}), x, axis);
    case 8: return gather(x, axis, {c.builder.constant(integers({2}, {size - 1, 0}))}, c.chance());
    case 9: return c.builder.add(prim::Update{axis, size - 1, 1}, {x, -slice(x, axis, 0, 1)});
    case 10: return (x * along_axis(c.weight({size}), axis, x.rank())) + 1;
    default: return x + *std::ranges::find(earlier, x.shape(), &Value::shape);
  }
}

TEST(RoundTrip, RandomGraphsKeepTheirValuesThroughAFile) {
  const TemporaryFolder folder;
  for (uint32_t seed = 0; seed < 300; ++seed) {
    Case c(seed);
    std::vector<Value> values = {
        c.strided_input({c.between(1, 4), c.between(1, 5), c.between(1, 9)})};
    const auto any = [&] { return values[c.between(0, std::ssize(values) - 1)]; };
    for (int64_t steps = c.between(1, 14); steps > 0; --steps)
      values.push_back(random_step(c, c.chance(0.8) ? values.back() : any(), values));
    const Graph graph = c.builder.finish({values.back(), any(), any()});
    SCOPED_TRACE(to_string(graph));

    compile(program_of(graph), folder / "model.pte");
    const Program loaded = Program::load(folder / "model.pte");
    verify(loaded.model().methods[0].graph);
    for (const std::string device : {"cpu", "reference"}) {
      Session session(loaded, {.device = device, .threads = 1});
      ASSERT_TRUE(all_close(run(session, c.inputs), run_reference(graph, c.inputs), 1e-5))
          << device << ", seed " << seed;
    }
  }
}

TEST(RoundTrip, StoredFilesSurviveCompilingAgain) {
  const TemporaryFolder folder;
  Builder builder;
  const Value x = builder.input({DType::Float32, {1}});
  const std::string binary("a\0b", 3);
  const CompileReport report = compile(program_of(builder.finish({-x})), folder / "first.pte",
                                       {.files = {{"kept", binary}, {"old", "1"}, {"empty", ""}}});
  EXPECT_EQ(report.weight_bytes, 0);
  compile(Program::load(folder / "first.pte"), folder / "second.pte",
          {.strip = true, .files = {{"old", "2"}}});

  const Program program = Program::load(folder / "second.pte");
  const auto text = [&](std::string_view name) -> std::string {
    const auto bytes = program.file(name);
    return bytes ? std::string(Bytes(*bytes, nullptr).text()) : "absent";
  };
  EXPECT_EQ(text("kept"), binary);
  EXPECT_EQ(text("old"), "2");
  EXPECT_EQ(text("empty"), "");
  EXPECT_EQ(text("other"), "absent");
}

TEST(RoundTrip, StatesThatSwapKeepTheirInitialValues) {
  const TemporaryFolder folder;
  Builder builder;
  const Value a = builder.input({DType::Float32, {1}});
  const Value b = builder.input({DType::Float32, {1}});
  compile(program_of(builder.finish({a, b, a}), {{"a", floats({1}, {1})}, {"b", floats({1}, {2})}}),
          folder / "model.pte");
  Session session(Program::load(folder / "model.pte"));
  for (const float expected : {1.0F, 2.0F, 1.0F})
    EXPECT_EQ(run(session, {})[0].values<float>()[0], expected);
}

TEST(RoundTrip, UnevenNibblesStayNibbles) {
  const TemporaryFolder folder;
  // A small table is within the limit for folding constants.
  for (const int64_t rows : {4, 600}) {
    Case c;
    std::vector<int64_t> bytes(rows * 32);
    for (int64_t& byte : bytes) byte = c.between(0, 255);
    const Value levels = c.builder.add(
        prim::Unpack{4, true, true}, {c.builder.constant(narrow(bytes, DType::UInt8, {rows, 32}))});
    const Value table =
        dequantize(levels, {c.weight({rows, 2}), per_tensor_quant(levels, {1, 0}).zero_point});
    const Value looked_up = gather(table, 0, {c.input(integers({1, 2}, {3, 1}))});
    const Graph graph =
        c.builder.finish({looked_up, matmul(c.input({3, 64}), transpose(table, 0, 1))});
    for (const std::string backend : {"portable", "xnnpack"}) {
      SCOPED_TRACE(backend + " " + std::to_string(rows));
      // A row has 32 bytes, two scales, a half and its index.
      EXPECT_LT(compile(program_of(graph), folder / "model.pte", {.backend = backend}).weight_bytes,
                (rows * 52) + 300);
      const Program loaded = Program::load(folder / "model.pte");
      const Graph read = optimize(loaded.model().methods[0].graph);
      EXPECT_EQ(computing_nodes(read), "gather matmul");
      for (const Node& node : read.nodes)
        EXPECT_TRUE(!node.op.is<prim::Unpack>() || node.op.as<prim::Unpack>()->is_uneven);
      EXPECT_THAT(to_string(read), HasSubstr("unpack"));
      Session session(loaded);
      EXPECT_TRUE(all_close(run(session, c.inputs), run_reference(graph, c.inputs), 1e-5));
    }
  }
}

TEST(RoundTrip, ATiedWeightIsStoredOnce) {
  const TemporaryFolder folder;
  Case c;
  const Value table = c.weight({500, 16});
  const Graph graph = c.builder.finish(
      {matmul(gather(table, 0, {c.input(integers({2}, {3, 499}))}), transpose(table, 0, 1))});
  EXPECT_EQ(compile(program_of(graph), folder / "model.pte").weight_bytes, 500 * 16 * 4);
  Session session(Program::load(folder / "model.pte"));
  EXPECT_TRUE(all_close(run(session, c.inputs), run_reference(graph, c.inputs), 1e-6));
}

TEST(RoundTrip, RepeatedAndWidenedWeightsAreStoredAsTheyCame) {
  const TemporaryFolder folder;
  Case c;
  const Value half = c.builder.constant(c.random_tensor({100, 100}, DType::Float16));
  const Value x = c.input({100, 100});
  const Graph graph = c.builder.finish(
      {matmul(x + repeat_each(c.weight({1, 100}), 0, 100), cast(half, DType::Float32))});
  EXPECT_EQ(compile(program_of(graph), folder / "model.pte").weight_bytes,
            (100 * 100 * 2) + (100 * 4));
  Session session(Program::load(folder / "model.pte"));
  EXPECT_TRUE(all_close(run(session, c.inputs), run_reference(graph, c.inputs), 1e-6));
}

TEST(RoundTrip, AProgramMayBeLargerThanFourGibibytes) {
  constexpr int64_t kRows = (int64_t{1} << 20) + 1;
  constexpr int64_t kColumns = 1024;
  const TemporaryFolder folder;
  // Pages that are never written cost no memory.
  const std::shared_ptr<std::byte> zeros = allocate_pages(kRows * kColumns * 4);
  reinterpret_cast<float*>(zeros.get())[(kRows * kColumns) - 1] = 5;
  Case c;
  const Value table = c.builder.constant({{DType::Float32, zeros.get(), {kRows, kColumns}}, zeros});
  const Value row = gather(table, 0, {c.input(integers({1}, {kRows - 1}))});
  const Graph graph = c.builder.finish({row + c.weight({1, kColumns})});
  EXPECT_GT(compile(program_of(graph), folder / "model.pte").file_bytes, int64_t{1} << 32);
  Session session(Program::load(folder / "model.pte"));
  EXPECT_TRUE(all_close(run(session, c.inputs), run_reference(graph, c.inputs), 1e-6));
}

class DamagedProgram : public ::testing::Test {
 protected:
  void SetUp() override {
    Case c;
    const prim::Convolution convolution{{{.size = 3, .pad_before = 1, .pad_after = 1}, {.size = 3}},
                                        1};
    const Value features = clamp(
        c.builder.add(convolution, {c.input({1, 2, 6, 6}), c.weight({3, 2, 3, 3}), c.weight({3})}),
        0, 6);
    const Value rows = slice(concat({features, features}, 1), 1, 1, 4);
    compile(program_of(c.builder.finish({softmax(
                prim::Softmax::Plain, matmul(flatten(rows, 1, 3), c.weight({96, 2})), 1)})),
            folder_ / "good.pte");
    bytes_ = Bytes::map_file(folder_ / "good.pte").text();
    inputs_ = c.inputs;
  }

  std::string load_and_run(const std::string& content,
                           Checksums checksums = Checksums::Verify) const {
    std::ofstream(folder_ / "bad.pte", std::ios::binary) << content;
    return error_of([&] {
      Session session(Program::load(folder_ / "bad.pte", {}, checksums), {.threads = 1});
      run(session, inputs_);
    });
  }

  TemporaryFolder folder_;
  std::string bytes_;
  std::vector<Tensor> inputs_;
};

TEST_F(DamagedProgram, EveryTruncationIsRefused) {
  ASSERT_EQ(load_and_run(bytes_), "no error");
  for (size_t length = 0; length < bytes_.size(); ++length) {
    ASSERT_THAT(load_and_run(bytes_.substr(0, length)),
                HasSubstr(length < 8 ? "not an ExecuTorch program" : "truncated"))
        << length;
  }
}

TEST_F(DamagedProgram, UnverifiedAChangedByteGivesAnErrorOrAResultButNoCrash) {
  int64_t refused = 0;
  for (size_t at = 0; at < bytes_.size(); ++at) {
    for (const int mask : {0x01, 0x84}) {
      std::string damaged = bytes_;
      damaged[at] = static_cast<char>(damaged[at] ^ mask);
      refused += load_and_run(damaged, Checksums::Ignore) == "no error" ? 0 : 1;
    }
  }
  EXPECT_GT(refused, 1000);
}

}  // namespace
}  // namespace taper::test
