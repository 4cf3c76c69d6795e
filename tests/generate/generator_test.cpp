#include <numeric>

#include "base/cancellation.h"
#include "support/support.h"

namespace taper::test {
namespace {

using Tokens = std::vector<Token>;

constexpr int64_t kWords = 61;

/// What the models below say after these tokens.
Token word_after(const Tokens& tokens, int64_t offset = 0) {
  for (int64_t k = 0; k < std::ssize(tokens); ++k) offset += tokens[k] * (k + 1);
  return offset % kWords;
}

Tokens continuation(Tokens tokens, int64_t count, int64_t offset = 0) {
  for (int64_t k = 0; k < count; ++k) tokens.push_back(word_after(tokens, offset));
  return {tokens.end() - count, tokens.end()};
}

Tokens counting(int64_t count) {
  Tokens tokens(count);
  std::iota(tokens.begin(), tokens.end(), 1);
  return tokens;
}

/// A language model that computes `word_after`. Two further logits are minus the length of the
/// call, and minus the number of tokens that it has been fed since a reset.
struct Toy {
  enum Memory : uint8_t { Cache, Recurrent, None };

  Memory memory = Cache;
  int64_t context = 40;
  Bounds length = {1, 8};
  bool takes_all_positions = false;
  bool gives_all_logits = false;
  DType dtype = DType::Float32;
  std::map<std::string, Tokens> constants = {{"can_rewind", {1}}};

  static State state(const std::string& name, int64_t size) {
    return {name, integers({size}, Tokens(size))};
  }

  Method step(const std::string& name) const {
    Builder b;
    const Size count = length.min == length.max ? Size(length.min) : Size::symbol("t", length);
    const Value tokens = reshape(b.input({DType::Int64, {1, count}}), {count});
    Value positions = iota(b, count);
    if (memory != None) {
      const Value given = b.input({DType::Int64, {takes_all_positions ? count : 1}});
      positions = takes_all_positions ? given : positions + given;
    }
    const Value before = b.input({DType::Int64, {context}});
    const Value fed = b.input({DType::Int64, {1}}) + integer(b, count);
    const Value offset = b.input({DType::Int64, {1}});
    const Value terms = tokens * (positions + 1);
    // A recurrent state adds to what an earlier call left at a position.
    const Value after = b.add(
        prim::Scatter{0, false, false},
        {before, memory == Recurrent ? terms + gather(before, 0, {positions}) : terms, positions});
    const Value is_seen = unsqueeze(iota(b, context), 0) <= unsqueeze(positions, 1);
    const Value sums = sum(cast(is_seen, DType::Int64) * unsqueeze(after, 0), {1});
    const Value words = (reshape(sums, {count, 1}) + offset) % integer(b, kWords);
    const Value counts = concat({reshape(integer(b, count), {1}), fed}, 0);
    const Value logits = concat({cast(equal(words, unsqueeze(iota(b, kWords), 0)), dtype),
                                 cast(expand(unsqueeze(-counts, 0), {count, 2}), dtype)},
                                1);
    const Value result = gives_all_logits ? unsqueeze(logits, 0) : slice(logits, 0, count - 1, 1);
    return method_of(name, b.finish({result, after, fed, offset}),
                     {state("terms", context), state("fed", 1), state("offset", 1)});
  }

  static Method method_of(const std::string& name, Graph graph, std::vector<State> states = {}) {
    Method method = program_of(std::move(graph), std::move(states)).model().methods[0];
    method.name = name;
    return method;
  }

  /// It sets the offset to the sum of its input.
  static Method encoder(DType input) {
    Builder b;
    const Size count = Size::symbol("n", {1, 4});
    const Value source = b.input({input, input == DType::Int64 ? Shape{1, count} : Shape{count}});
    b.input({DType::Int64, {1}});
    const Value total = reshape(sum(reshape(cast(source, DType::Int64), {count}), {0}), {1});
    return method_of("encode", b.finish({total, total}), {state("offset", 1)});
  }

  Program program(std::vector<Method> methods) const {
    std::map<std::string, Tokens> all = constants;
    all.insert({{"get_max_seq_len", {context}}, {"use_kv_cache", {memory != None}}});
    for (const auto& [name, values] : all) {
      if (values.empty()) continue;
      Builder b;
      std::vector<Value> outputs;
      for (const int64_t value : values) outputs.push_back(integer(b, value));
      methods.push_back(method_of(name, b.finish(outputs)));
    }
    return Program(std::make_shared<Model>(Model{std::move(methods)}));
  }

  Generator generator() const { return Generator(program({step("forward")}), {.threads = 1}); }
};

struct Said {
  Tokens tokens = {};
  /// When the first token was drawn.
  int64_t last_chunk = 0;
  int64_t fed = 0;
};

Tokens rest_of(Generator& generator) {
  Tokens tokens;
  while (const std::optional<Token> token = generator.next()) tokens.push_back(*token);
  return tokens;
}

Said ask(Generator& generator, const Tokens& prompt, int64_t count) {
  Said said;
  const auto note = [&said](std::span<float> logits) {
    if (said.fed > 0) return;
    said.last_chunk = -static_cast<int64_t>(logits[kWords]);
    said.fed = -static_cast<int64_t>(logits[kWords + 1]);
  };
  generator.start(prompt, {.max_tokens = count, .constrain = note});
  said.tokens = rest_of(generator);
  EXPECT_EQ(said.tokens, continuation(prompt, count));
  return said;
}

TEST(Generator, DrivesEachFormOfAStep) {
  for (const Toy& toy :
       std::vector<Toy>{{},
                        {.takes_all_positions = true, .gives_all_logits = true},
                        {.gives_all_logits = true, .dtype = DType::BFloat16},
                        {.length = {1, 1}, .dtype = DType::Float16},
                        {.memory = Toy::None, .length = {1, 40}},
                        {.memory = Toy::None, .length = {40, 40}, .gives_all_logits = true}}) {
    Generator generator = toy.generator();
    ask(generator, counting(19), 5);
    EXPECT_EQ(generator.finish(), Finish::MaxTokens);
    ask(generator, {7}, 3);
  }
}

TEST(Generator, GivesPrefillWholeChunksAndDecodeTheRest) {
  const Toy toy = {.length = {8, 8}};
  Generator generator(toy.program({toy.step("prefill"), Toy{.length = {1, 1}}.step("decode")}));
  EXPECT_EQ(ask(generator, counting(16), 3).last_chunk, 8);
  EXPECT_EQ(ask(generator, Tokens(19, 5), 3).last_chunk, 1);
}

TEST(Generator, CutsAPromptIntoEvenChunksWithinEveryLimit) {
  const auto last_chunk = [](const Toy& toy, int64_t count) {
    Generator generator = toy.generator();
    return ask(generator, counting(count), 1).last_chunk;
  };
  EXPECT_EQ(last_chunk({}, 18), 6);
  EXPECT_EQ(last_chunk({.constants = {{"get_max_seq_len", {4}}, {"get_max_context_len", {40}}}}, 9),
            3);
  EXPECT_EQ(last_chunk({.constants = {{"enable_dynamic_shape", {0}}}}, 5), 1);
  EXPECT_EQ(last_chunk({.context = 520, .length = {1, 520}}, 514), 257);
}

TEST(Generator, ComputesOnlyWhatFollowsASharedPrefix) {
  Generator generator = Toy().generator();
  ask(generator, counting(10), 1);
  EXPECT_EQ(ask(generator, counting(13), 1).fed, 10 + 3);
  EXPECT_EQ(ask(generator, counting(13), 1).fed, 13 + 1);
  EXPECT_EQ(ask(generator, {1, 2, 3, 9, 9}, 1).fed, 14 + 2);
}

TEST(Generator, StartsAgainUnlessTheProgramSaysThatItCanRewind) {
  Generator generator = Toy{.memory = Toy::Recurrent, .constants = {}}.generator();
  Tokens turns = counting(10);
  std::ranges::copy(ask(generator, turns, 4).tokens, std::back_inserter(turns));
  turns.push_back(5);
  EXPECT_EQ(ask(generator, turns, 1).last_chunk, 2);
  EXPECT_EQ(ask(generator, {1, 2, 3, 9, 9}, 3).fed, 5);
}

TEST(Generator, EndsAtAnEndToken) {
  const Tokens wanted = continuation({3}, 3);
  Generator generator =
      Toy{.constants = {{"get_eos_ids", {99, wanted[2]}}, {"get_bos_id", {3}}}}.generator();
  generator.start({});
  EXPECT_EQ(rest_of(generator), wanted);
  EXPECT_EQ(generator.finish(), Finish::End);
  generator.start({}, {.max_tokens = 6, .end_tokens = Tokens()});
  EXPECT_EQ(rest_of(generator).size(), 6);
}

TEST(Generator, SaysWhenTheContextIsFull) {
  Generator generator = Toy().generator();
  generator.start(counting(38));
  EXPECT_EQ(rest_of(generator), continuation(counting(38), 3));
  EXPECT_EQ(generator.finish(), Finish::ContextFull);
  EXPECT_THAT(error_of([&] { generator.start(counting(41)); }),
              HasSubstr("the prompt has 41 tokens, but the context holds only 40"));
  EXPECT_EQ(generator.next(), std::nullopt);
}

TEST(Generator, IsRightAfterBeingCancelledAtAnyPoint) {
  Generator generator = Toy{.memory = Toy::Recurrent, .constants = {}}.generator();
  int cancelled = 0;
  for (int polls = 1; polls < 60; polls += 3) {
    generator.start(counting(20), {.max_tokens = 2});
    {
      const CancellationScope countdown([&, left = polls]() mutable {
        if (--left == 0) generator.cancel();
        return false;
      });
      rest_of(generator);
    }
    cancelled += generator.finish() == Finish::Cancelled;
    ask(generator, counting(20), 2);
  }
  EXPECT_GT(cancelled, 3);
}

TEST(Generator, DrawsOnlyWhatAConstraintLeaves) {
  Generator generator = Toy().generator();
  const auto only_nine = [](std::span<float> logits) {
    std::ranges::fill(logits, -INFINITY);
    logits[9] = 0;
  };
  generator.start(counting(2),
                  {.sampling = {.temperature = 5}, .max_tokens = 3, .constrain = only_nine});
  EXPECT_THAT(rest_of(generator), ElementsAre(9, 9, 9));
}

TEST(Generator, AllocatesNothingForAToken) {
  Generator generator = Toy().generator();
  const GenerateOptions options = {
      .sampling = {.repeat_penalty = 1.1F, .temperature = 1, .top_k = 50, .top_p = 0.9F}};
  generator.start(counting(3), options);
  rest_of(generator);
  generator.start(counting(3), options);
  for (int k = 0; k < 3; ++k) generator.next();
  const int64_t before = allocation_count();
  for (int k = 0; k < 20; ++k) generator.next();
  EXPECT_EQ(allocation_count(), before);
}

TEST(Generator, GivesThePromptToAnEncoder) {
  const Toy toy = {.constants = {{"get_decoder_start_ids", {4, 2}}}};
  Generator generator(toy.program({toy.step("forward"), Toy::encoder(DType::Int64)}));
  for (const int64_t count : {4, 2}) {
    generator.start(counting(count), {.max_tokens = 4});
    EXPECT_EQ(rest_of(generator), continuation({4, 2}, 4, count * (count + 1) / 2));
  }
  EXPECT_THAT(error_of([&] { generator.start(counting(5)); }), HasSubstr("encoder takes only 4"));
  EXPECT_THAT(error_of([&] { generator.start_audio(floats({1}, {0})); }), HasSubstr("no audio"));
}

TEST(Generator, GivesAudioToAnEncoder) {
  const Toy toy = {.constants = {{"get_decoder_start_ids", {4}}, {"get_sample_rate", {2}}}};
  Generator generator(toy.program({toy.step("forward"), Toy::encoder(DType::Float32)}));
  generator.start_audio(floats({3}, {1, 2, 4}), {.max_tokens = 4});
  EXPECT_EQ(rest_of(generator), continuation({4}, 4, 7));
  EXPECT_THAT(error_of([&] { generator.start_audio(floats({5}, {0, 0, 0, 0, 0})); }),
              HasSubstr("takes only 4 (2 seconds at 2 Hz)"));
  EXPECT_THAT(error_of([&] { generator.start(counting(1)); }), HasSubstr("takes audio"));
  EXPECT_THAT(error_of([&] { generator.start_audio(floats({0}, {})); }), HasSubstr("is empty"));
  EXPECT_THAT(error_of([&] { generator.start_audio(floats({1}, {NAN})); }), HasSubstr("is NaN"));
}

TEST(Generator, RefusesOtherPrograms) {
  const auto error = [](const Program& program) { return error_of([&] { Generator{program}; }); };
  Builder b;
  EXPECT_THAT(error(program_of(b.finish({b.input({DType::Float32, {1, 3}})}))),
              HasSubstr("is not that of a language model"));
  const Toy unbounded = {.constants = {{"get_max_seq_len", {}}}};
  EXPECT_THAT(error(unbounded.program({unbounded.step("forward")})),
              HasSubstr("--constant get_max_seq_len"));
  EXPECT_THAT(error(Toy().program({Toy{.length = {4, 4}}.step("forward")})),
              HasSubstr("no method that takes a single token"));
}

}  // namespace
}  // namespace taper::test
