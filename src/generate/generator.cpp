#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>

#include "base/cancellation.h"
#include "base/check.h"
#include "base/elements.h"
#include "generate/decoder.h"
#include "generate/sampler.h"
#include "taper/generate.h"

namespace taper {
namespace {

SessionOptions for_decoding(const Program& program, SessionOptions options) {
  options.method = program.methods()[generate::decoding_method(program)].name;
  return options;
}

/// What the method `encode` takes, if there is one.
std::optional<TensorInfo> encoder_input(const Program& program) {
  const std::optional<size_t> index = generate::index_of(program, "encode");
  if (!index) return std::nullopt;
  const std::vector<TensorInfo>& inputs = program.methods()[*index].inputs;
  const auto is = [&](DType dtype, size_t rank) {
    return inputs.size() == 1 && inputs[0].dtype == dtype && inputs[0].shape.size() == rank;
  };
  if (!is(DType::Int64, 2) && !is(DType::Float32, 1))
    unsupported("the method 'encode' must take tokens int64[1, T] or samples float32[N]");
  return inputs[0];
}

}  // namespace

std::string_view to_string(Finish finish) {
  constexpr std::array kNames = {"end", "stop", "max_tokens", "context_full", "cancelled"};
  return kNames.at(static_cast<size_t>(finish));
}

struct Generator::Impl {
  Impl(const Program& program, Session new_session)
      : session(std::move(new_session)),
        decoder(program, session),
        encoder(encoder_input(program)),
        end_tokens(generate::read_constant(program, session, "get_eos_ids")),
        start_tokens(generate::read_constant(program, session,
                                             encoder ? "get_decoder_start_ids" : "get_bos_id")) {
    if (!encoder) return;
    require(!start_tokens.empty(), "the program has an encoder, but no get_decoder_start_ids");
    if (encoder->dtype != DType::Float32) return;
    const std::vector<int64_t> rate = generate::read_constant(program, session, "get_sample_rate");
    require(rate.size() == 1 && rate[0] > 0, "the program takes audio, but has no get_sample_rate");
    sample_rate = rate[0];
  }

  /// `new_source` is for the encoder.
  void start(std::span<const Token> prompt, GenerateOptions new_options,
             std::optional<Tensor> new_source = {}) {
    finish = Finish::Cancelled;  // Until nothing more can fail.
    is_cancelled = false;
    options = std::move(new_options);
    if (!options.end_tokens) options.end_tokens = end_tokens;
    tokens_left = options.max_tokens.value_or(kUnbounded);
    if (tokens_left < 0) fail(ErrorKind::InvalidArgument, "the limit on tokens must be 0 or more");
    sampler = generate::Sampler(options.sampling);
    tokens.assign(prompt.begin(), prompt.end());
    if (tokens.empty()) fail(ErrorKind::InvalidArgument, "the prompt is empty");
    if (std::ssize(tokens) > decoder.context_length()) {
      fail(ErrorKind::InvalidArgument, "the prompt has {} tokens, but the context holds only {}",
           tokens.size(), decoder.context_length());
    }
    source = std::move(new_source);
    if (source) {
      decoder.forget();
      session.prepare("encode", std::vector<TensorView>{*source});
    }
    decoder.start(tokens);
    finish = limit_reached();
  }

  Token step() {
    if (source) session.call("encode", {*source});
    source.reset();
    const std::span<float> logits = decoder.logits_after(tokens);
    if (options.constrain) options.constrain(logits);
    const Token token = tokens.emplace_back(sampler.sample(logits, tokens));
    --tokens_left;
    finish = std::ranges::count(*options.end_tokens, token) > 0 ? Finish::End : limit_reached();
    return token;
  }

  std::optional<Finish> limit_reached() const {
    if (tokens_left == 0) return Finish::MaxTokens;
    if (std::ssize(tokens) > decoder.context_length()) return Finish::ContextFull;
    return std::nullopt;
  }

  Session session;
  generate::Decoder decoder;
  const std::optional<TensorInfo> encoder;
  const std::vector<Token> end_tokens;
  /// The decoder's prompt if there is an encoder, and else what stands for an empty one.
  const std::vector<Token> start_tokens;
  int64_t sample_rate = 0;

  // Of the answer.
  GenerateOptions options;
  generate::Sampler sampler;
  std::optional<Tensor> source;  ///< Until it is encoded.
  std::vector<Token> tokens;     ///< From the start of the prompt.
  int64_t tokens_left = 0;
  std::optional<Finish> finish = Finish::End;
  std::atomic<bool> is_cancelled = false;
};

Generator::Generator(const Program& program, const SessionOptions& options)
    : Generator(program, Session(program, for_decoding(program, options))) {}

Generator::Generator(const Program& program, Session session)
    : impl_(std::make_unique<Impl>(program, std::move(session))) {}

Generator::Generator(Generator&& other) noexcept = default;
Generator& Generator::operator=(Generator&& other) noexcept = default;
Generator::~Generator() = default;

void Generator::start(std::span<const Token> prompt, GenerateOptions options) {
  if (!has_encoder())
    return impl_->start(prompt.empty() ? impl_->start_tokens : prompt, std::move(options));
  if (sample_rate() > 0) fail(ErrorKind::InvalidArgument, "the model takes audio, and not text");
  if (prompt.empty()) fail(ErrorKind::InvalidArgument, "the prompt is empty");
  if (const int64_t most = impl_->encoder->shape[1]; std::ssize(prompt) > most) {
    fail(ErrorKind::InvalidArgument, "the prompt has {} tokens, but the encoder takes only {}",
         prompt.size(), most);
  }
  impl_->start(impl_->start_tokens, std::move(options),
               Tensor::copy_of({prompt, {1, std::ssize(prompt)}}));
}

void Generator::start_audio(const TensorView& samples, GenerateOptions options) {
  if (sample_rate() == 0) fail(ErrorKind::InvalidArgument, "the model takes no audio");
  if (samples.dtype() != DType::Float32 || samples.shape().size() != 1) {
    fail(ErrorKind::InvalidArgument, "audio must be float32[N] of one channel, but it is {}",
         describe(samples));
  }
  if (const int64_t most = impl_->encoder->shape[0]; samples.element_count() > most) {
    fail(ErrorKind::InvalidArgument,
         "the audio has {} samples, but the encoder takes only {} ({} seconds at {} Hz)",
         samples.element_count(), most, most / sample_rate(), sample_rate());
  }
  if (samples.element_count() == 0) fail(ErrorKind::InvalidArgument, "the audio is empty");
  Tensor source = Tensor::copy_of(samples);
  if (!std::ranges::all_of(widen<float>(source), [](float x) { return std::isfinite(x); }))
    fail(ErrorKind::InvalidArgument, "the audio has a sample that is NaN or infinite");
  impl_->start(impl_->start_tokens, std::move(options), std::move(source));
}

std::optional<Token> Generator::next() {
  if (impl_->finish) return std::nullopt;
  impl_->finish = Finish::Cancelled;  // Unless the step succeeds.
  const CancellationScope scope([this] { return impl_->is_cancelled.load(); });
  try {
    poll_cancellation();
    return impl_->step();
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::Cancelled && impl_->is_cancelled) return std::nullopt;
    throw;
  }
}

std::optional<Finish> Generator::finish() const { return impl_->finish; }
void Generator::cancel() noexcept { impl_->is_cancelled = true; }
int64_t Generator::context_length() const { return impl_->decoder.context_length(); }
const std::vector<Token>& Generator::end_tokens() const { return impl_->end_tokens; }
bool Generator::has_encoder() const { return impl_->encoder.has_value(); }
int64_t Generator::sample_rate() const { return impl_->sample_rate; }

}  // namespace taper
