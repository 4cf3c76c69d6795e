#include "formats/vulkan.h"

#include <cmath>

#include "formats/source_info.h"
#include "import/pte/import.h"
#include "passes/gelu_fit.h"
#include "passes/optimize.h"
#include "support/support.h"

namespace taper::test {
namespace {

/// total += x * 2, and then flip(total, [0]), on four integers. ExecuTorch's older files write 1.0
/// for 1.
vk::Payload accumulator() {
  const vk::TensorValue vector{DType::Int32, DType::Int32, {4}};
  vk::TensorValue initial = vector;
  initial.constant = 0;
  const std::string tens("\x0a\0\0\0\x14\0\0\0\x1e\0\0\0\x28\0\0\0", 16);
  return {.values = {vector, initial, vector, 2.0, Dims{0}, vector},
          .calls = {{std::string(vk::kPrepack), {1, 2}, 0},
                    {"aten.add.Tensor", {2, 0, 3, 2}, 1},
                    {"aten.flip.default", {2, 4, 5}, 2}},
          .inputs = {0},
          .outputs = {5},
          .constants = {{"", 16, Bytes::holding(tens)}}};
}

/// A method from int64[4] to int64[4] that is one call to the payload.
pte::Program program_around(const std::string& payload) {
  const pte::TensorValue vector{pte::dtype_code(DType::Int64), {4}, {0}};
  pte::Program program;
  pte::Plan& plan = program.plans.emplace_back();
  plan.name = "forward";
  plan.values = {vector, vector};
  plan.inputs = {0};
  plan.outputs = {1};
  plan.instructions = {{pte::Instruction::Delegate, 0, {0, 1}}};
  plan.delegates = {{std::string(vk::kBackend), 0}};
  program.payloads = {Bytes::holding(payload)};
  return program;
}

std::string error_after(void (*damage)(vk::Payload&)) {
  vk::Payload payload = accumulator();
  damage(payload);
  return error_of([&] { import_pte(program_around(vk::serialize(payload))); });
}

TEST(ImportVulkan, APrepackedConstantThatIsWrittenIsState) {
  const auto model =
      std::make_shared<Model>(import_pte(program_around(vk::serialize(accumulator()))));
  EXPECT_TRUE(model->is_for_gpu);
  Session session(Program(model), {.device = "cpu"});
  // Neither int32 nor a float holds this.
  constexpr int64_t kLarge = (int64_t{1} << 55) + 1;
  const Tensor x = integers({4}, {1, 2, 3, kLarge});
  run(session, {x});
  EXPECT_THAT(widen<int64_t>(run(session, {x})[0]), ElementsAre(40 + (4 * kLarge), 42, 28, 14));
}

TEST(ImportVulkan, NodesKnowTheirCallAndItsSource) {
  pte::Program program = program_around(vk::serialize(accumulator()));
  SourceInfo sources;
  sources["forward"].delegated_origins[{0, 2}] = {
      std::make_shared<Origin>(Origin{"aten.flipud.default", "model.py", 41})};
  program.named_data[std::string(kSourceInfoKey)] = Bytes::holding(serialize(sources));
  const Graph graph = import_pte(program).methods[0].graph;
  const Origin& flip = *graph[graph.outputs[0]].origins[0];
  EXPECT_EQ(std::tuple(flip.line, flip.instruction, flip.debug_handle), std::tuple(41, 0, 2));
  const Origin& sum = *graph[graph.outputs[1]].origins[0];
  EXPECT_EQ(std::tuple(sum.op, sum.debug_handle), std::tuple("aten.add.Tensor", 1));
}

TEST(ImportVulkan, AnActivationMovesBeforeTheViewOfAConvolution) {
  Case test;
  const Value image =
      test.builder.add(prim::Convolution{{{}, {.size = 3}}, 1},
                       {test.input({1, 2, 1, 6}), test.weight({3, 2, 1, 3}), test.weight({3})});
  const Graph before = test.builder.finish({tanh(squeeze(image, {2}))});
  const Graph after = optimize(before);
  const Node& activation = after[after[after.outputs[0]].operands[0]];
  EXPECT_TRUE(after[activation.operands[0]].op.is<prim::Convolution>());
  EXPECT_TRUE(all_close(run_reference(after, test.inputs), run_reference(before, test.inputs), 0));
}

/// The importer replaces the fit by GELU itself, so no run of a payload would show an error in it.
TEST(ImportVulkan, TheFitThatStandsForGeluIsCloseToIt) {
  for (int step = -2000; step <= 2000; ++step) {
    const double x = step / 100.0;
    double polynomial = 0;
    for (const double term : kGeluFit) polynomial = (polynomial * x * x) + term;
    ASSERT_NEAR(x / (1 + std::exp(-x * polynomial)), x * std::erfc(-x / std::sqrt(2)) / 2, 3.1e-6);
  }
}

TEST(ImportVulkan, ErrorsSayWhatIsWrong) {
  using vk::Payload;
  EXPECT_THAT(error_after([](Payload& payload) { payload.calls[2].op = "et_vk.new.default"; }),
              HasSubstr("1 operator is not supported:\n  et_vk.new.default"));
  EXPECT_THAT(error_after([](Payload& payload) { payload.calls[2].arguments.pop_back(); }),
              HasSubstr("aten.flip.default has 1 arguments, not 2"));
  EXPECT_THAT(error_after([](Payload& payload) { payload.calls.pop_back(); }),
              HasSubstr("read before anything writes it"));
  EXPECT_THAT(error_after([](Payload& payload) { payload.inputs.push_back(0); }),
              HasSubstr("2 inputs and 1 outputs, but is called with 2"));
  EXPECT_THAT(error_after([](Payload& payload) { payload.constants = {{"lost", 16}}; }),
              HasSubstr("the weight 'lost' is in a separate file"));
  EXPECT_THAT(error_after([](Payload& payload) {
                std::get<vk::TensorValue>(payload.values[5]).sizes = {3};
              }),
              HasSubstr("but the Vulkan delegate expects"));
}

TEST(ImportVulkan, OtherBackendsAreRefused) {
  pte::Program program = program_around(vk::serialize(accumulator()));
  program.plans[0].delegates[0].backend = "CoreMLBackend";
  EXPECT_THAT(error_of([&] { import_pte(program); }),
              HasSubstr("the delegate CoreMLBackend, which is not supported"));
}

TEST(ImportVulkan, ADamagedByteIsHarmlessOrAnError) {
  const std::string whole = vk::serialize(accumulator());
  int64_t refused = 0;
  for (size_t position = 0; position < whole.size(); ++position) {
    for (const char mask : {'\x01', '\x02', '\x04', '\xff'}) {
      std::string damaged = whole;
      damaged[position] = static_cast<char>(damaged[position] ^ mask);
      refused += error_of([&] { import_pte(program_around(damaged)); }) != "no error" ? 1 : 0;
    }
  }
  EXPECT_GT(refused, std::ssize(whole));
}

}  // namespace
}  // namespace taper::test
