#include "aten/signature.h"

#include <algorithm>
#include <charconv>
#include <span>

#include "aten/schema.h"

namespace taper::aten {
namespace {

constexpr const char* kSignatures[] = {

#include "aten/signatures.inc"
};

constexpr const char* kExtensionSignatures[] = {
#include "aten/extension_signatures.inc"
};

std::span<const char* const> table_for(std::string_view name) {
  if (name.find("::") == std::string_view::npos) return kSignatures;
  return kExtensionSignatures;
}

std::string_view name_of(std::string_view signature) {
  return signature.substr(0, signature.find('('));
}

std::optional<std::string_view> find_text(std::span<const char* const> table,
                                          std::string_view name) {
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
  const auto text = find_text(kSignatures, qualified_name.substr(prefix.size()));
  if (!text) return std::nullopt;
  return prefix + std::string(*text);
}

std::vector<Signature> find_overloads(std::string_view base_name) {
  // '.' sorts before every character of a name, so the overloads are neighbours.
  const auto base_of = [](std::string_view text) {
    return text.substr(0, text.find_first_of(".("));
  };
  std::vector<Signature> overloads;
  for (const char* text : std::ranges::equal_range(table_for(base_name), base_name, {}, base_of)) {
    overloads.push_back(parse_signature(text));
  }
  return overloads;
}

}  // namespace taper::aten
