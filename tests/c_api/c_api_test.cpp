#include "taper/c_api.h"

#include <array>
#include <thread>
#include <utility>

#include "base/memory.h"
#include "c_api/operators.h"
#include "c_api/program.h"
#include "support/support.h"

namespace taper::test {
namespace {

// Its method "forward" adds x, a float32[2, 3], to a total that starts at zero, and returns that.
// taper wrote it before it wrote checksums.
constexpr const char* kProgram = TAPER_TESTS "/c_api/total.pte";

class CApi : public ::testing::Test {
 protected:
  void SetUp() override {
    ASSERT_EQ(taper_program_load(kProgram, nullptr, &program_), TAPER_OK) << taper_last_error();
    const taper_session_options options{nullptr, "cpu", 2, 0, 0};
    ASSERT_EQ(taper_session_create(program_, &options, &session_), TAPER_OK) << taper_last_error();
  }

  void TearDown() override {
    taper_program_free(program_);
    taper_session_free(session_);
  }

  taper_status run(taper_tensor input, const char* method = nullptr) {
    return taper_session_run(session_, method, &input, 1, &outputs_, &count_);
  }

  std::span<const float> result() const { return {static_cast<const float*>(outputs_[0].data), 6}; }

  static constexpr std::array<int64_t, 2> kShape = {2, 3};
  static constexpr std::array<float, 6> kValues = {1, 2, 3, 4, 5, 6};
  static constexpr taper_tensor kInput = {TAPER_FLOAT32, 2, kShape.data(), nullptr, kValues.data()};

  taper_program* program_ = nullptr;
  taper_session* session_ = nullptr;
  const taper_tensor* outputs_ = nullptr;
  size_t count_ = 0;
};

TEST_F(CApi, DescribesMethods) {
  const taper_method_info* methods = nullptr;
  ASSERT_EQ(taper_program_methods(program_, &methods, &count_), TAPER_OK);
  ASSERT_EQ(count_, 1);
  EXPECT_STREQ(methods[0].name, "forward");
  ASSERT_EQ(methods[0].input_count, 1);
  EXPECT_STREQ(methods[0].inputs[0].name, "x");
  EXPECT_EQ(methods[0].outputs[0].dtype, TAPER_FLOAT32);
  EXPECT_THAT(std::span(methods[0].outputs[0].shape, methods[0].outputs[0].rank),
              ElementsAre(2, 3));
}

TEST_F(CApi, RunsWithStateStridesAndItsOwnOutputs) {
  taper_program_free(std::exchange(program_, nullptr));
  ASSERT_EQ(run(kInput), TAPER_OK);
  ASSERT_EQ(run(outputs_[0], "forward"), TAPER_OK);
  EXPECT_THAT(result(), ElementsAre(2, 4, 6, 8, 10, 12));
  ASSERT_EQ(taper_session_reset(session_), TAPER_OK);
  constexpr std::array<int64_t, 2> kByColumns = {1, 2};
  ASSERT_EQ(run({TAPER_FLOAT32, 2, kShape.data(), kByColumns.data(), kValues.data()}), TAPER_OK);
  EXPECT_THAT(result(), ElementsAre(1, 3, 5, 2, 4, 6));
}

TEST_F(CApi, RestoresASnapshotOrNothing) {
  ASSERT_EQ(run(kInput), TAPER_OK);
  taper_snapshot* snapshot = nullptr;
  const taper_state* states = nullptr;
  size_t count = 0;
  ASSERT_EQ(taper_session_snapshot(session_, &snapshot, &states, &count), TAPER_OK);
  ASSERT_EQ(count, 1);
  ASSERT_EQ(run(kInput), TAPER_OK);
  ASSERT_EQ(taper_session_restore(session_, states, count), TAPER_OK) << taper_last_error();
  taper_snapshot_free(snapshot);
  const taper_state unknown{"other", kInput};
  EXPECT_EQ(taper_session_restore(session_, &unknown, 1), TAPER_INVALID_ARGUMENT);
  EXPECT_THAT(taper_last_error(), HasSubstr("no state called 'other'"));
  ASSERT_EQ(run(kInput), TAPER_OK);
  EXPECT_THAT(result(), ElementsAre(2, 4, 6, 8, 10, 12));
}

TEST(CApiProgram, TellsDynamicDimensionsBakedValuesAndStoredFiles) {
  Builder b;
  const Value x = b.input({DType::Float32, {2, Size::symbol("n", {1, 8}), 3}});
  b.input({DType::Int64, {}});
  Model model = program_of(b.finish({x + x})).model();
  model.methods[0].interface.parameters[1].baked_value = integers({}, {7});
  const std::string_view labels = "cat";
  model.stored_files = {{"labels", Bytes(std::as_bytes(std::span(labels)), nullptr)},
                        {"empty", {}}};
  taper_program* program = c_api::to_c(Program(std::make_shared<Model>(std::move(model))));

  taper_input_details details{};
  ASSERT_EQ(taper_program_input(program, nullptr, 0, &details), TAPER_OK);
  EXPECT_EQ(details.dynamic_dimensions, 0b010);
  EXPECT_EQ(details.baked_value, nullptr);
  ASSERT_EQ(taper_program_input(program, nullptr, 1, &details), TAPER_OK);
  EXPECT_EQ(*static_cast<const int64_t*>(details.baked_value), 7);
  EXPECT_EQ(taper_program_input(program, nullptr, 2, &details), TAPER_INVALID_ARGUMENT);

  taper_memory_file file{};
  ASSERT_EQ(taper_program_file(program, "labels", &file), TAPER_OK);
  EXPECT_EQ(std::string_view(static_cast<const char*>(file.data), file.size), "cat");
  ASSERT_EQ(taper_program_file(program, "empty", &file), TAPER_OK);
  EXPECT_NE(file.data, nullptr);
  ASSERT_EQ(taper_program_file(program, "absent", &file), TAPER_OK);
  EXPECT_EQ(file.data, nullptr);
  taper_program_free(program);
}

TEST_F(CApi, WritesToTheCallersBufferAndThenLeavesItAlone) {
  std::array<float, 7> mine = {};
  const auto run_into = [&](size_t floats) {
    const taper_buffer buffer{mine.data(), floats * sizeof(float)};
    return taper_session_run_into(session_, nullptr, &kInput, 1, &buffer, 1, &outputs_, &count_);
  };
  EXPECT_EQ(run_into(5), TAPER_INVALID_ARGUMENT);
  ASSERT_EQ(run_into(7), TAPER_OK) << taper_last_error();
  EXPECT_EQ(outputs_[0].data, mine.data());
  EXPECT_THAT(std::span(outputs_[0].shape, outputs_[0].rank), ElementsAre(2, 3));
  ASSERT_EQ(run(kInput), TAPER_OK);
  EXPECT_THAT(result(), ElementsAre(2, 4, 6, 8, 10, 12));
  EXPECT_THAT(mine, ElementsAre(1, 2, 3, 4, 5, 6, 0));
}

TEST_F(CApi, LoadsFromMemoryAtAnyAlignmentAndSpawnsSessions) {
  const Bytes file = Bytes::map_file(kProgram);
  for (const size_t offset : {0, 1}) {
    const std::string memory = std::string(offset, ' ') + std::string(file.text());
    taper_program* program = nullptr;
    ASSERT_EQ(taper_program_load_from_memory({&memory[offset], memory.size() - offset}, nullptr, 0,
                                             0, &program),
              TAPER_OK);
    taper_session* first = nullptr;
    ASSERT_EQ(taper_session_create(program, nullptr, &first), TAPER_OK);
    taper_session_free(std::exchange(session_, nullptr));
    ASSERT_EQ(taper_session_spawn(first, &session_), TAPER_OK);
    taper_session_free(first);
    taper_program_free(program);
    ASSERT_EQ(run(kInput), TAPER_OK);
    EXPECT_THAT(result(), ElementsAre(1, 2, 3, 4, 5, 6));
    taper_session_free(std::exchange(session_, nullptr));
  }
  taper_program* none = nullptr;
  EXPECT_EQ(taper_program_load_from_memory({file.data(), 40}, nullptr, 0, 0, &none),
            TAPER_INVALID_FILE);
  EXPECT_THAT(taper_last_error(), HasSubstr("the program in memory"));
}

TEST(CApiKernel, GetsEachKindOfArgumentAndMayFail) {
  const taper_kernel kernel = [](void* context, const taper_argument* arguments, size_t count,
                                 const taper_result* results,
                                 size_t /*result_count*/) -> const char* {
    if (count == 0) return "no arguments";
    for (size_t k = 0; k < count; ++k) EXPECT_EQ(arguments[k].kind, k);
    EXPECT_STREQ(arguments[TAPER_TEXT].text, "fast");
    EXPECT_EQ(arguments[TAPER_TENSORS].count, 2);
    *static_cast<float*>(results[0].data) = static_cast<float>(
        static_cast<double>(arguments[TAPER_BOOLEAN].integer + arguments[TAPER_INTEGER].integer +
                            arguments[TAPER_INTEGERS].integers[1]) +
        arguments[TAPER_REAL].real + arguments[TAPER_REALS].reals[0] +
        *static_cast<const float*>(arguments[TAPER_TENSOR].tensors[0].data) +
        *static_cast<float*>(context));
    return nullptr;
  };
  float context = 100;
  const OperatorKernel wrapped = c_api::wrap_kernel("my::op", kernel, &context);
  const TensorView x(&context, {1});
  const std::vector<OperatorArgument> arguments = {{},
                                                   true,
                                                   int64_t{2},
                                                   0.5,
                                                   std::string("fast"),
                                                   Dims{0, 4},
                                                   std::vector{8.0},
                                                   x,
                                                   std::vector{x, x}};
  std::vector<Tensor> results = {Tensor(DType::Float32, {1})};
  wrapped(arguments, results);
  EXPECT_THAT(results[0].values<float>(), ElementsAre(215.5));
  EXPECT_EQ(error_of([&] { wrapped({}, results); }), "the kernel of my::op failed: no arguments");
}

TEST_F(CApi, AnotherThreadsRunLeavesThisOnesOutputs) {
  ASSERT_EQ(taper_session_seed(session_, 7), TAPER_OK);
  ASSERT_EQ(run(kInput), TAPER_OK);
  std::thread([&] {
    const taper_tensor* outputs = nullptr;
    size_t count = 0;
    ASSERT_EQ(taper_session_run(session_, nullptr, &kInput, 1, &outputs, &count), TAPER_OK);
    EXPECT_EQ(*static_cast<const float*>(outputs[0].data), 2);
  }).join();
  EXPECT_THAT(result(), ElementsAre(1, 2, 3, 4, 5, 6));
}

TEST_F(CApi, ReportsEachKindOfFailure) {
  EXPECT_EQ(run(kInput, "decode"), TAPER_INVALID_ARGUMENT);
  EXPECT_THAT(taper_last_error(), HasSubstr("there is no method 'decode'"));
  EXPECT_EQ(outputs_, nullptr);
  EXPECT_EQ(run({99, 2, kShape.data(), nullptr, kValues.data()}), TAPER_INVALID_ARGUMENT);
  EXPECT_EQ(run({TAPER_FLOAT32, 2, nullptr, nullptr, kValues.data()}), TAPER_INVALID_ARGUMENT);
  EXPECT_EQ(run({TAPER_FLOAT32, 2, kShape.data(), nullptr, nullptr}), TAPER_INVALID_ARGUMENT);
  EXPECT_EQ(taper_session_reset(nullptr), TAPER_INVALID_ARGUMENT);

  taper_program* other = program_;
  EXPECT_EQ(taper_program_load("absent.pte", nullptr, &other), TAPER_IO);
  EXPECT_EQ(other, nullptr);
  EXPECT_EQ(taper_program_load(TAPER_TESTS "/CMakeLists.txt", nullptr, &other), TAPER_INVALID_FILE);
  taper_session* session = nullptr;
  const taper_session_options options{nullptr, "abacus", 0, 0, 0};
  EXPECT_EQ(taper_session_create(program_, &options, &session), TAPER_DEVICE);
}

}  // namespace
}  // namespace taper::test
