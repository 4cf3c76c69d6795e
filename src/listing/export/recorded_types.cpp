#include "listing/export/recorded_types.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "import/pt2/expression.h"

namespace taper::listing {
namespace {

using pt2::Json;

/// With the codes of a `.pte`. ExecuTorch's fork of the schema has 14 to 16 for three of them.
constexpr auto kLaterCodes = std::to_array<std::pair<int64_t, int64_t>>({
    {13, 15},
    {14, 27},
    {15, 23},
    {16, 24},
    {28, 27},
    {29, 24},
    {30, 23},
    {31, 26},
    {32, 25},
    {34, 28},
    {35, 29},
});

/// Nothing for an expression in infix form, as a record has them, or one that taper cannot follow.
std::optional<Size> try_to_evaluate(Builder& builder, std::string_view text,
                                    const pt2::Names& names) try {
  const aten::Argument value = pt2::evaluate_expression(builder, text, names);
  return value.as<Size>() != nullptr ? std::optional(*value.as<Size>()) : std::nullopt;
} catch (const Error&) {
  return std::nullopt;
}

}  // namespace

ElementType exported_element_type(int64_t code) {
  if (code > 0 && code < kLaterCodes[0].first) return element_type(code - 1);
  const auto* later = std::ranges::find(kLaterCodes, code, &std::pair<int64_t, int64_t>::first);
  return element_type(later == kLaterCodes.end() ? -1 : later->second);
}

RecordedTypes::RecordedTypes(Json program, const pt2::Members& dim_names)
    : ranges_(pt2::members_of(program["range_constraints"])),
      names_(ranges_, dim_names, builder_) {}

RecordedTypes::Extent RecordedTypes::evaluate(Json expression) {
  const auto symbol = [&](std::string_view name) {
    return Size::symbol(names_.graph_name(name),
                        intersect(pt2::range_in(ranges_, name), {0, kUnbounded}));
  };
  const std::string_view text = expression["expr_str"];
  const std::optional<Size> size = try_to_evaluate(builder_, text, {symbol});
  if (size) size->collect_symbols(symbols_);
  if (!size && ranges_.contains(text)) symbols_.emplace(text, pt2::range_in(ranges_, text));
  int64_t largest = size ? size->bounds().max : pt2::range_in(ranges_, text).max;
  if (largest == kUnbounded && expression["hint"]["as_int"].get(largest) != simdjson::SUCCESS)
    largest = 0;
  return {size ? to_string(*size) : std::string(text), largest};
}

Result RecordedTypes::of(Json meta) {
  Dims largest;
  std::vector<std::string> sizes;
  for (const Json size : simdjson::dom::array(meta["sizes"])) {
    const pt2::Tagged tagged(size);
    if (tagged.tag == "as_int") {
      sizes.push_back(std::to_string(largest.emplace_back(tagged.value)));
      continue;
    }
    const std::string_view text = tagged.value["expr_str"];
    if (!known_.contains(text)) known_.emplace(text, evaluate(tagged.value));
    sizes.push_back(known_[text].text);
    largest.push_back(known_[text].largest);
  }
  return tensor_result(exported_element_type(meta["dtype"]), largest,
                       fmt::format("[{}]", fmt::join(sizes, ", ")));
}

}  // namespace taper::listing
