#include "aten/signature.h"

#include <algorithm>
#include <charconv>
#include <span>

#include "aten/program_operators.h"
#include "aten/schema.h"
#include "base/fork.h"

namespace taper::aten {
namespace {

// A line each. Arrays of pointers would add 100 KB of relocations to every application.
#ifdef TAPER_SMALL_IMPORTER
constexpr const char* kSignatures = kProgramSignatures;
#else
constexpr char kSignatures[] =
#include "aten/signatures.inc"
    ;
#endif
constexpr char kExtensionSignatures[] =
#include "aten/extension_signatures.inc"
    ;

using Table = std::span<const std::string_view>;

std::vector<std::string_view> lines_of(std::string_view text) {
  std::vector<std::string_view> lines;
  for (; !text.empty(); text.remove_prefix(lines.back().size() + 1))
    lines.push_back(text.substr(0, text.find('\n')));
  return lines;
}

Table table_for(std::string_view name) {
  return name.find("::") == std::string_view::npos
             ? made_once([] { return lines_of(kSignatures); })
             : made_once([] { return lines_of(kExtensionSignatures); });
}

std::string_view name_of(std::string_view signature) {
  return signature.substr(0, signature.find('('));
}

std::optional<std::string_view> find_text(Table table, std::string_view name) {
  const auto found = std::ranges::lower_bound(table, name, {}, name_of);
  if (found == table.end() || name_of(*found) != name) return std::nullopt;
  return *found;
}

Formal parse_formal(std::string_view text, bool keyword_only) {
  Formal formal;
  formal.keyword_only = keyword_only;
  if (const size_t equals = text.find('='); equals != std::string_view::npos) {
    formal.default_value = text.substr(equals + 1);
    text = text.substr(0, equals);
  }
  const size_t space = text.rfind(' ');
  formal.name = text.substr(space + 1);
  formal.type = text.substr(0, space);
  if (const size_t open = formal.type.find('('); open != std::string::npos) {
    formal.aliased = true;
    formal.written = formal.type.find('!') != std::string::npos;
    formal.type.erase(open, formal.type.find(')') + 1 - open);
  }
  if (formal.type.starts_with("SymInt")) formal.type.replace(0, 6, "int");
  return formal;
}

}  // namespace

bool Formal::is_storage_option() const {
  return type.starts_with("Layout") || type.starts_with("Device") ||
         type.starts_with("MemoryFormat") || name == "pin_memory" || name == "non_blocking" ||
         name == "dim_order";
}

int64_t Formal::list_length() const {
  int64_t length = 0;
  if (type.starts_with("int[")) std::from_chars(&type[4], &type.back(), length);
  return length;
}

Signature parse_signature(std::string_view text) {
  Signature signature{name_of(text), {}};
  bool keyword_only = false;
  size_t start = signature.name.size() + 1;
  int depth = 1;
  for (size_t at = start; at < text.size() && depth > 0; ++at) {
    depth += text[at] == '(' || text[at] == '[' ? 1 : 0;
    depth -= text[at] == ')' || text[at] == ']' ? 1 : 0;
    if (depth > 0 && (depth > 1 || text[at] != ',')) continue;
    const std::string_view item = text.substr(start, at - start);
    if (item == "*") {
      keyword_only = true;
    } else if (!item.empty()) {
      signature.formals.push_back(parse_formal(item, keyword_only));
    }
    start = at + 2;
  }
  return signature;
}

std::optional<Signature> find_signature(std::string_view name) {
  const auto text = find_text(table_for(name), name);
  if (!text) return std::nullopt;
  return parse_signature(*text);
}

std::optional<std::string> find_schema(std::string_view qualified_name) {
  const std::string prefix = "aten::";
  if (!qualified_name.starts_with(prefix)) return std::nullopt;
  const auto text = find_text(table_for(""), qualified_name.substr(prefix.size()));
  if (!text) return std::nullopt;
  return prefix + std::string(*text);
}

std::vector<Signature> find_overloads(std::string_view base_name) {
  // '.' sorts before every character of a name, so the overloads are neighbors.
  const auto base_of = [](std::string_view text) {
    return text.substr(0, text.find_first_of(".("));
  };
  std::vector<Signature> overloads;
  for (const std::string_view text :
       std::ranges::equal_range(table_for(base_name), base_name, {}, base_of)) {
    overloads.push_back(parse_signature(text));
  }
  return overloads;
}

}  // namespace taper::aten
