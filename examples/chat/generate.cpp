// Continues a sequence of tokens with a language model: generate model.pte COUNT STOP TOKEN...
//
// The method "forward" reads the prompt, and "decode" one token at a time. Both write the same
// KV cache, which is the session's state.
#include <taper/runtime.h>

#include <algorithm>
#include <chrono>
#include <iostream>
#include <numeric>
#include <span>
#include <string>
#include <vector>

namespace {

using Clock = std::chrono::steady_clock;

/// Feeds the tokens that stand from `first` on, and returns the likeliest next one.
int64_t predict(taper::Session& session, const std::string& method, std::span<const int64_t> tokens,
                int64_t first) {
  const int64_t count = std::ssize(tokens);
  std::vector<int64_t> positions(count);
  std::iota(positions.begin(), positions.end(), first);
  const std::vector<taper::Tensor> outputs = session.call(
      method, {taper::TensorView(tokens, {1, count}), taper::TensorView(positions, {count})});
  const std::span<const float> scores = outputs[0].values<float>();
  return std::ranges::max_element(scores) - scores.begin();
}

void generate(const std::string& path, int64_t most, int64_t stop, std::vector<int64_t> tokens) {
  taper::Session session(taper::Program::load(path));
  const int64_t context = session.call("get_max_seq_len", {})[0].values<int64_t>()[0];
  const int64_t end = std::min(context, std::ssize(tokens) + most);

  std::vector<double> seconds;
  int64_t next = predict(session, "forward", tokens, 0);
  while (next != stop && std::ssize(tokens) < end) {
    std::cout << next << '\n' << std::flush;
    tokens.push_back(next);
    const auto start = Clock::now();
    next = predict(session, "decode", {&next, 1}, std::ssize(tokens) - 1);
    seconds.push_back(std::chrono::duration<double>(Clock::now() - start).count());
  }
  if (seconds.empty()) return;
  std::ranges::sort(seconds);
  std::cerr << "[" << 1 / seconds[seconds.size() / 2] << " tokens per second, as the median]\n";
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> words(argv + 1, argv + argc);
  if (words.size() < 4) {
    std::cerr << "usage: generate model.pte COUNT STOP TOKEN...\n";
    return 2;
  }
  std::vector<int64_t> numbers;
  for (const std::string& word : std::span(words).subspan(1)) numbers.push_back(std::stoll(word));
  generate(words[0], numbers[0], numbers[1], {numbers.begin() + 2, numbers.end()});
  return 0;
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
