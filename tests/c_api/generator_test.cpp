#include <array>
#include <limits>

#include "c_api/program.h"
#include "support/support.h"

namespace taper::test {
namespace {

/// With a model of ten words and a context of eight, which counts on from its last token.
class CApiGenerator : public ::testing::Test {
 protected:
  using Answer = std::vector<int64_t>;

  void SetUp() override {
    Builder b;
    const Size count = Size::symbol("t", {1, 8});
    const Value last = slice(b.input({DType::Int64, {1, count}}), 1, count - 1, 1);
    const Value is_next = equal(last + 1, unsqueeze(iota(b, 10), 0));
    taper_program* program = c_api::to_c(program_of(b.finish({cast(is_next, DType::Float32)})));
    taper_session* session = nullptr;
    ASSERT_EQ(taper_session_create(program, nullptr, &session), TAPER_OK) << taper_last_error();
    ASSERT_EQ(taper_generator_create(session, &generator_), TAPER_OK) << taper_last_error();
    taper_session_free(session);
    taper_program_free(program);
  }

  void TearDown() override { taper_generator_free(generator_); }

  Answer answer(const taper_generate_options* options) {
    EXPECT_EQ(taper_generator_start(generator_, &kPrompt, options), TAPER_OK) << taper_last_error();
    Answer tokens;
    for (int64_t token = 0; taper_generator_next(generator_, &token) == TAPER_OK && token >= 0;)
      tokens.push_back(token);
    return tokens;
  }

  static constexpr std::array<int64_t, 3> kTokens = {0, 1, 2};
  static constexpr int64_t kLength = kTokens.size();
  static constexpr taper_tensor kPrompt = {TAPER_INT64, 1, &kLength, nullptr, kTokens.data()};

  taper_generator* generator_ = nullptr;
};

TEST_F(CApiGenerator, EndsForEachReason) {
  taper_generator_info info{};
  ASSERT_EQ(taper_generator_describe(generator_, &info), TAPER_OK);
  EXPECT_EQ(info.context_length, 8);
  EXPECT_THAT(answer(nullptr), ElementsAre(3, 4, 5, 6, 7, 8));
  EXPECT_EQ(taper_generator_finish(generator_), TAPER_FINISH_CONTEXT_FULL);

  taper_generate_options options{};
  const int64_t five = 5;
  options.max_tokens = &five;
  EXPECT_THAT(answer(&options), ElementsAre(3, 4, 5, 6, 7));
  EXPECT_EQ(taper_generator_finish(generator_), TAPER_FINISH_MAX_TOKENS);
  options.end_tokens = &five;
  options.end_token_count = 1;
  EXPECT_THAT(answer(&options), ElementsAre(3, 4, 5));
  EXPECT_EQ(taper_generator_finish(generator_), TAPER_FINISH_END);

  ASSERT_EQ(taper_generator_start(generator_, &kPrompt, nullptr), TAPER_OK);
  EXPECT_EQ(taper_generator_finish(generator_), TAPER_UNFINISHED);
  taper_generator_cancel(generator_);
  int64_t token = 0;
  ASSERT_EQ(taper_generator_next(generator_, &token), TAPER_OK);
  EXPECT_EQ(token, -1);
  EXPECT_EQ(taper_generator_finish(generator_), TAPER_FINISH_CANCELLED);
}

TEST_F(CApiGenerator, SamplesByItsSeedWithinTheConstraint) {
  uint64_t seed = 1;
  size_t first_allowed = 6;
  taper_generate_options options{};
  options.temperature = 5;
  options.seed = &seed;
  options.context = &first_allowed;
  options.constrain = [](void* context, float* logits, size_t count) {
    EXPECT_EQ(count, 10);
    std::fill_n(logits, *static_cast<size_t*>(context), -std::numeric_limits<float>::infinity());
  };
  const Answer first = answer(&options);
  EXPECT_THAT(first, ::testing::Each(::testing::Ge(6)));
  EXPECT_EQ(answer(&options), first);
  seed = 2;
  EXPECT_NE(answer(&options), first);
}

TEST_F(CApiGenerator, RefusesOtherPrompts) {
  for (const auto& [dtype, text] : {std::pair(TAPER_FLOAT32, "the model takes no audio"),
                                    std::pair(TAPER_INT32, "but this is int32[3]")}) {
    const taper_tensor prompt = {dtype, 1, &kLength, nullptr, kTokens.data()};
    EXPECT_EQ(taper_generator_start(generator_, &prompt, nullptr), TAPER_INVALID_ARGUMENT);
    EXPECT_THAT(taper_last_error(), HasSubstr(text));
  }
}

}  // namespace
}  // namespace taper::test
