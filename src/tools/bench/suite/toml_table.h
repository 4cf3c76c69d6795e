#pragma once

#include <toml++/toml.h>

#include <optional>
#include <string>

#include "tools/bench/suite/suite.h"

namespace taper::bench {

/// A table of a TOML file, whose every error has the file and the line. An absent key gives an
/// empty result.
class TomlTable {
 public:
  /// `title` is its dotted path, which for the whole file is empty.
  TomlTable(const toml::table& table, std::string title);

  /// Throws, naming the nearest valid key, if it has any others.
  void allow_only(const Words& keys) const;

  bool has(std::string_view key) const { return table_->contains(key); }
  bool is_list(std::string_view key) const { return (*table_)[key].is_array(); }
  /// In the file's order.
  Words keys() const;

  std::optional<TomlTable> table(std::string_view key) const;
  std::optional<std::string> text(std::string_view key) const;
  std::optional<std::string> choice(std::string_view key, const Words& choices) const;
  /// Text, a number or a bool, as a command line would spell it.
  std::string scalar(std::string_view key) const;
  /// A single text is a list of one.
  Words texts(std::string_view key) const;
  std::optional<int64_t> integer(std::string_view key, int64_t least, int64_t most) const;
  std::optional<double> number(std::string_view key, double least, double most) const;

  /// At the key's line, or the table's if the key is absent.
  [[noreturn]] void fail_at(std::string_view key, std::string_view message,
                            std::string help = {}) const;

 private:
  [[noreturn]] void must_be(std::string_view key, std::string_view what) const;

  const toml::table* table_;
  std::string title_;
};

}  // namespace taper::bench
