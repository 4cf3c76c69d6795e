// What `generate` and `chat` share.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/commands.h"
#include "engines/event.h"

namespace taper::cli {

std::string read_prompt(const std::string& file, bool is_raw);
/// From PROMPT or `--prompt-file`.
std::optional<std::string> given_prompt(const GenerateFlags& flags);

struct Answer {
  std::string text;
  Finish finish = Finish::Cancelled;
};

/// A loaded model that prints its answers as they come, or else reports them as JSON.
class Answerer {
 public:
  /// The flags must outlive it.
  explicit Answerer(const GenerateFlags& flags);

  const TextGenerator& generator() const { return generator_; }
  /// The system message, if there is one.
  std::vector<Message> opening() const;

  /// A `CancellationScope` cuts these short.
  Answer continue_text(const std::string& text);
  Answer reply(const std::vector<Message>& messages);

  /// Throws if a schema's JSON was cut short, and warns if the context is full.
  void check_finish(Finish finish) const;

 private:
  Answer stream();

  const GenerateFlags& flags_;
  /// Only the first answer reports the time of loading.
  std::optional<Clock::time_point> load_start_ = Clock::now();
  TextOptions options_;
  TextGenerator generator_;
};

}  // namespace taper::cli
