#include "tools/bench/suite/toml_table.h"

#include <algorithm>

#include "base/check.h"
#include "tools/text/text.h"

namespace taper::bench {

TomlTable::TomlTable(const toml::table& table, std::string title)
    : table_(&table), title_(std::move(title)) {}

void TomlTable::allow_only(const Words& keys) const {
  for (const std::string& key : this->keys()) {
    if (std::ranges::count(keys, key) > 0) continue;
    const toml::table* inner = table_->get_as<toml::table>(key);
    const bool may_be_a_name = inner != nullptr && !inner->is_inline() && !title_.empty();
    fail_at(
        key, fmt::format("unknown key '{}'", key),
        (may_be_a_name ? R"(a name with a dot needs quotes, as in [models."net_1.0"]. Or )" : "") +
            text::suggestion(key, keys));
  }
}

Words TomlTable::keys() const {
  Words keys;
  for (const auto& [key, value] : *table_) keys.emplace_back(key.str());
  std::ranges::sort(keys, std::less(),
                    [&](const std::string& key) { return table_->get(key)->source().begin; });
  return keys;
}

std::optional<TomlTable> TomlTable::table(std::string_view key) const {
  if (!has(key)) return std::nullopt;
  const toml::table* table = table_->get_as<toml::table>(key);
  if (table == nullptr) {
    const bool is_deep = title_.find('.') != std::string::npos;
    const std::string example = is_deep ? fmt::format("{} = {{ KEY = VALUE }}", key)
                                        : fmt::format("[{}.NAME]", title_.empty() ? key : title_);
    fail_at(key, fmt::format("'{}' must be a table", key), "write it as " + example);
  }
  return TomlTable(*table, fmt::format("{}{}{}", title_, title_.empty() ? "" : ".", key));
}

std::optional<std::string> TomlTable::text(std::string_view key) const {
  std::optional<std::string> text = (*table_)[key].value_exact<std::string>();
  if (has(key) && text.value_or("").empty()) must_be(key, "some text, in quotes");
  if (text && text->find('\0') != std::string::npos) must_be(key, "text with no NUL in it");
  return text;
}

std::optional<std::string> TomlTable::choice(std::string_view key, const Words& choices) const {
  std::optional<std::string> chosen = text(key);
  if (chosen && std::ranges::count(choices, *chosen) == 0) {
    fail_at(key, fmt::format("unknown {} '{}'", key, *chosen), text::suggestion(*chosen, choices));
  }
  return chosen;
}

std::string TomlTable::scalar(std::string_view key) const {
  const toml::node_view value = (*table_)[key];
  if (const auto flag = value.value_exact<bool>()) return *flag ? "true" : "false";
  if (const auto whole = value.value_exact<int64_t>()) return std::to_string(*whole);
  if (const auto real = value.value_exact<double>()) return fmt::format("{}", *real);
  return text(key).value_or("");
}

Words TomlTable::texts(std::string_view key) const {
  if (!has(key)) return {};
  if ((*table_)[key].is_string()) return {text(key).value_or("")};
  const toml::array* array = table_->get_as<toml::array>(key);
  if (array == nullptr) must_be(key, "a list of texts");
  Words texts;
  for (const toml::node& element : *array) {
    if (!element.is_string()) must_be(key, "a list of texts, each in quotes");
    texts.push_back(element.value_or(std::string()));
    if (texts.back().find('\0') != std::string::npos) must_be(key, "text with no NUL in it");
  }
  return texts;
}

std::optional<int64_t> TomlTable::integer(std::string_view key, int64_t least, int64_t most) const {
  const std::optional<int64_t> value = (*table_)[key].value_exact<int64_t>();
  if (has(key) && !(value >= least && value <= most))
    must_be(key, fmt::format("a whole number from {} to {}", least, most));
  return value;
}

std::optional<double> TomlTable::number(std::string_view key, double least, double most) const {
  const std::optional<double> value = (*table_)[key].value<double>();
  if (has(key) && !(value >= least && value <= most))
    must_be(key, fmt::format("a number from {} to {}", least, most));
  return value;
}

void TomlTable::fail_at(std::string_view key, std::string_view message, std::string help) const {
  const toml::source_region& place = has(key) ? table_->get(key)->source() : table_->source();
  const std::string text =
      fmt::format("{}:{}: {}{}", place.path ? *place.path : "", std::max(place.begin.line, 1U),
                  message, title_.empty() ? "" : " in [" + title_ + "]");
  throw Error(ErrorKind::InvalidFile, text::printable(text), "", std::move(help));
}

void TomlTable::must_be(std::string_view key, std::string_view what) const {
  fail_at(key, fmt::format("'{}' must be {}", key, what));
}

}  // namespace taper::bench
