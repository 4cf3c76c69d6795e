#include "text/tokenizer.h"

#include "base/check.h"
#include "graph/model.h"

namespace taper {
namespace text {
namespace {

shim::Owned<shim::Tokenizer> parse_tokenizer(std::string_view json) {
  shim::Tokenizer* made = nullptr;
  shim::take(shim::functions().new_tokenizer(shim::slice(json), &made), ErrorKind::InvalidFile,
             kTokenizerFile);
  return {made, shim::functions().free_tokenizer};
}

std::vector<Token> take_tokens(shim::Reply reply, std::string_view context) {
  const std::string bytes = shim::take(reply, ErrorKind::InvalidArgument, context);
  std::vector<uint32_t> tokens(bytes.size() / sizeof(uint32_t));
  bytes.copy(reinterpret_cast<char*>(tokens.data()), bytes.size());
  return {tokens.begin(), tokens.end()};
}

std::vector<Token> render_tokens(const shim::Tokenizer& tokenizer, std::string_view source,
                                 const Json& variables) {
  std::string json;
  try {
    json = variables.dump();
  } catch (const Json::type_error&) {
    fail(ErrorKind::InvalidArgument, "a message is not UTF-8");
  }
  return take_tokens(
      shim::functions().encode_chat(&tokenizer, shim::slice(source), shim::slice(json)),
      "the chat template failed");
}

/// The config has one template, or a list of named ones.
std::optional<std::string> default_template(Json& templates) {
  if (templates.is_string()) return templates.get<std::string>();
  for (Json& each : templates) {
    if (each.is_object() && each["name"] == "default" && each["template"].is_string())
      return each["template"].get<std::string>();
  }
  return std::nullopt;
}

}  // namespace
}  // namespace text

Tokenizer::Impl::Impl(std::string_view tokenizer_json, std::string_view config_json,
                      std::string_view generation_json)
    : tokenizer(text::parse_tokenizer(tokenizer_json)),
      generation(generation_json),
      end_tokens(generation.end_tokens()) {
  text::Json config =
      text::parse_object(config_json, ErrorKind::InvalidFile, text::kTokenizerConfig);
  chat_template = text::default_template(config["chat_template"]);
  for (auto& [name, value] : config.items()) {
    const text::Json& token = value.is_object() ? value["content"] : value;
    if (name.ends_with("_token") && token.is_string()) special_tokens[name] = token;
  }
  const std::vector<Token> end = text::render_tokens(*tokenizer, "{{ eos_token }}", special_tokens);
  if (end.size() == 1) end_tokens.push_back(end[0]);
}

Tokenizer::Tokenizer(const TokenizerFiles& files) {
  const auto file = [&](const char* name) -> std::string_view {
    const auto found = files.find(name);
    return found == files.end() ? std::string_view() : found->second;
  };
  impl_ = std::make_shared<Impl>(file(text::kTokenizerFile), file(text::kTokenizerConfig),
                                 file(text::kGenerationConfig));
}

Tokenizer::Tokenizer(const Program& program) {
  const auto file = [&](const char* name) {
    return Bytes(program.file(name).value_or(std::span<const std::byte>()), nullptr).text();
  };
  if (!program.file(text::kTokenizerFile)) {
    throw Error(ErrorKind::InvalidArgument, "the program holds no tokenizer", "",
                "give it a tokenizer.json or the model's folder, with --tokenizer or tokenizer=");
  }
  impl_ = while_unchanged(program.model().files, [&] {
    return std::make_shared<Impl>(file(text::kTokenizerFile), file(text::kTokenizerConfig),
                                  file(text::kGenerationConfig));
  });
}

std::vector<Token> Tokenizer::encode(std::string_view text) const {
  namespace shim = text::shim;
  return text::take_tokens(shim::functions().encode(impl_->tokenizer.get(), shim::slice(text)),
                           "cannot tokenize the text");
}

bool Tokenizer::has_chat_template() const { return impl_->chat_template.has_value(); }

std::vector<Token> Tokenizer::encode_chat(std::span<const Message> messages,
                                          std::string_view variables) const {
  if (!has_chat_template()) {
    throw Error(ErrorKind::InvalidArgument, "the model has no chat template", "",
                "it can only continue a text, as with --raw");
  }
  if (messages.empty()) fail(ErrorKind::InvalidArgument, "there are no messages");
  text::Json all = impl_->special_tokens;
  all.update({{"add_generation_prompt", true}, {"tools", nullptr}, {"documents", nullptr}});
  all.update(text::parse_object(variables, ErrorKind::InvalidArgument, "the template's variables"));
  text::Json& list = all["messages"] = text::Json::array();
  for (const Message& message : messages) {
    list.push_back({{"role", message.role}, {"content", message.content}});
    list.back().update(text::parse_object(message.fields, ErrorKind::InvalidArgument, "a message"));
  }
  return text::render_tokens(*impl_->tokenizer, *impl_->chat_template, all);
}

std::string Tokenizer::decode(std::span<const Token> tokens) const {
  namespace shim = text::shim;
  return shim::take(
      shim::functions().decode(impl_->tokenizer.get(), shim::slice(shim::narrowed(tokens))),
      ErrorKind::InvalidFile, "cannot turn tokens into text");
}

}  // namespace taper
