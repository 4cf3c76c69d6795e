#include "cli/text_samples.h"

#include <algorithm>

#include "base/check.h"
#include "generate/step.h"
#include "graph/model.h"
#include "text/files.h"

namespace taper::cli {
namespace {

constexpr int64_t kWindowTokens = 512;
/// More text takes longer, and gains next to nothing.
constexpr size_t kMostWindows = 32;
/// A call shows only its last token to the head and to the measure of the error, so calls are
/// short.
constexpr int64_t kCallTokens = 16;

struct TextWindow {
  std::vector<Token> tokens;
  std::string file;
};

std::optional<int64_t> context_of(const Program& model, const CompileOptions& options) {
  for (const char* name : {"get_max_context_len", "get_max_seq_len"}) {
    const int64_t* value = nullptr;
    if (const auto given = options.constants.find(name); given != options.constants.end()) {
      if (!given->second.empty()) value = std::get_if<int64_t>(given->second.data());
    } else if (const std::optional<size_t> index = generate::index_of(model, name)) {
      const auto& literals = model.model().methods[*index].interface.literal_outputs;
      if (literals.contains(0)) value = std::get_if<int64_t>(&literals.at(0));
    }
    if (value != nullptr) return *value;
  }
  return std::nullopt;
}

std::vector<TextWindow> text_windows(const std::vector<std::string>& files,
                                     const Tokenizer& tokenizer, int64_t size) {
  const std::vector<Token> added = tokenizer.encode("");
  std::vector<TextWindow> windows;
  for (const std::string& file : files) {
    const std::vector<Token> tokens = tokenizer.encode(text::read_text(file));
    require(tokens.size() > added.size(), "{} has no text", file);
    // Each window gets the token that starts a text, if there is one.
    const auto text = tokens.begin() + (size > 1 && !added.empty() && added[0] == tokens[0]);
    for (auto next = text; next != tokens.end();) {
      std::vector<Token> window(tokens.begin(), text);
      while (std::ssize(window) < size && next != tokens.end()) window.push_back(*next++);
      windows.push_back({std::move(window), file});
    }
  }
  return windows;
}

}  // namespace

std::vector<Sample> text_samples(const std::vector<std::string>& files, const Tokenizer& tokenizer,
                                 const Program& model, const CompileOptions& options) {
  if (model.methods().empty() || generate::index_of(model, "encode"))
    fail(ErrorKind::InvalidArgument, "only a causal language model can be calibrated on text");
  generate::Step step(model, generate::index_of(model, "forward").value_or(0));
  const Bounds length = step.length();
  const std::optional<int64_t> context = context_of(model, options);
  if (step.has_state() && context.value_or(0) <= 0) {
    throw Error(ErrorKind::InvalidArgument, "the model does not say how long a text it can take",
                "", "add --constant get_max_seq_len=N");
  }
  const int64_t call_size =
      std::clamp(step.has_state() ? kCallTokens : kWindowTokens, length.min, length.max);
  const std::vector<TextWindow> windows = text_windows(
      files, tokenizer, step.has_state() ? std::min(*context, kWindowTokens) : call_size);

  std::vector<Sample> samples;
  const size_t count = std::min(windows.size(), kMostWindows);
  for (size_t k = 0; k < count; ++k) {
    const auto& [tokens, file] = windows[k * windows.size() / count];
    for (int64_t first = 0; first < std::ssize(tokens); first += call_size) {
      const int64_t size = std::min(call_size, std::ssize(tokens) - first);
      if (size < length.min) break;
      Sample& sample = samples.emplace_back(Sample{{}, file});
      for (const TensorView& input : step.bind(std::span(tokens).subspan(first, size), first))
        sample.inputs.push_back(Tensor::copy_of(input));
    }
  }
  require(!samples.empty(), "the text has fewer than the {} tokens of a call", length.min);
  return samples;
}

}  // namespace taper::cli
