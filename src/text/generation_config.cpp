#include "text/generation_config.h"

#include "base/check.h"
#include "text/files.h"

namespace taper::text {

GenerationConfig::GenerationConfig(std::string_view json) {
  Json config = parse_object(json, ErrorKind::InvalidFile, kGenerationConfig);
  const auto read = [&config](const char* key, auto& value) {
    try {
      if (!config[key].is_null()) config[key].get_to(value);
    } catch (const Json::type_error&) {
      invalid("{}: {} cannot be {}", kGenerationConfig, key, config[key].dump());
    }
  };
  read("do_sample", samples_);
  // This is transformers' default, which it leaves out of the files that it saves.
  if (samples_) defaults_.top_k = 50;
  read("temperature", defaults_.temperature);
  read("top_k", defaults_.top_k);
  read("top_p", defaults_.top_p);
  read("min_p", defaults_.min_p);
  read("repetition_penalty", defaults_.repeat_penalty);
  if (Json& ends = config["eos_token_id"]; ends.is_number()) ends = Json::array({ends});
  read("eos_token_id", end_tokens_);
}

Sampling GenerationConfig::sampling(const TextOptions& options) const {
  const bool samples = samples_ || options.top_k || options.top_p || options.min_p;
  return {.repeat_penalty = options.repeat_penalty.value_or(defaults_.repeat_penalty),
          .temperature = options.temperature.value_or(samples ? defaults_.temperature : 0),
          .top_k = options.top_k.value_or(defaults_.top_k),
          .top_p = options.top_p.value_or(defaults_.top_p),
          .min_p = options.min_p.value_or(defaults_.min_p),
          .seed = options.seed};
}

}  // namespace taper::text
