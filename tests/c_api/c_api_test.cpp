#include "taper/c_api.h"

#include <array>
#include <thread>
#include <utility>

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
