#include "import/pt2/symbols.h"

#include <algorithm>
#include <cctype>

#include "base/check.h"
#include "import/pt2/expression.h"

namespace taper::pt2 {
namespace {

std::optional<int64_t> hint_of(Json expression) {
  int64_t hint = 0;
  if (expression["hint"]["as_int"].get(hint) != simdjson::SUCCESS) return std::nullopt;
  return hint;
}

/// A derived size has a range of its own, under a key like "2*s6 + 1".
bool has_derived_size(const Members& ranges, std::string_view symbol) {
  for (const auto& [key, range] : ranges) {
    if (key.find_first_of("*+-") != std::string_view::npos &&
        key.find(symbol) != std::string_view::npos)
      return true;
  }
  return false;
}

Size size_from(Builder& builder, Json expression, const Names& names) {
  return unpack(builder, evaluate_expression(builder, expression["expr_str"], names),
                aten::As<Size>{});
}

/// A name must not read as an expression, nor as a symbol that PyTorch or this importer makes up.
bool can_name_symbol(std::string_view name) {
  constexpr std::string_view kDigits = "0123456789";
  const auto is_letter = [](unsigned char c) {
    return c >= 0x80 || c == '_' || std::isalnum(c) != 0;
  };
  if (name.empty() || kDigits.find(name[0]) != std::string_view::npos) return false;
  const bool is_numbered =
      name.size() > 1 && name.find_first_not_of(kDigits, 1) == std::string_view::npos;
  return std::ranges::all_of(name, is_letter) && !(is_numbered && name.find_first_of("sud") == 0);
}

}  // namespace

Bounds range_in(const Members& ranges, std::string_view symbol) {
  Bounds bounds;
  const auto range = ranges.find(symbol);
  if (range == ranges.end()) return bounds;
  const auto read = [&](std::string_view key, int64_t& bound) {
    int64_t value = 0;
    if (range->second[key].get(value) == simdjson::SUCCESS) bound = value;
  };
  read("min_val", bounds.min);
  read("max_val", bounds.max);
  // PyTorch's own infinities are a step or two from the largest integer.
  constexpr int64_t kHuge = int64_t{1} << 62;
  return {bounds.min < -kHuge ? -kUnbounded : bounds.min,
          bounds.max > kHuge ? kUnbounded : bounds.max};
}

SymbolTable::SymbolTable(Members ranges, const Members& dim_names, Builder& builder)
    : ranges_(std::move(ranges)), builder_(builder) {
  // In order, so that the same symbol keeps a name that two claim.
  for (const auto& [symbol, name] :
       std::map<std::string_view, Json>(dim_names.begin(), dim_names.end())) {
    if (can_name_symbol(name) && pytorch_names_.emplace(text_of(name), symbol).second)
      user_names_.emplace(symbol, text_of(name));
  }
}

std::string SymbolTable::graph_name(std::string_view symbol) const {
  const auto found = user_names_.find(symbol);
  return found == user_names_.end() ? std::string(symbol) : found->second;
}

int64_t SymbolTable::example_of(Json expression) const {
  if (const std::optional<int64_t> hint = hint_of(expression)) return *hint;
  // A size that depends on data has no example. Any value above 1 tells views from copies.
  constexpr int64_t kStandIn = 60;
  const auto symbol = [&](std::string_view name) {
    const auto known = examples_.find(graph_name(name));
    return known != examples_.end() ? known->second : kStandIn;
  };
  return size_from(builder_, expression, {symbol}).value();
}

TensorMeta SymbolTable::meta(Json recorded) const {
  return TensorMeta(recorded, [&](Json expression) { return example_of(expression); });
}

std::string_view SymbolTable::name_of(Json recorded) {
  constexpr std::string_view kStart = "Symbol('";
  std::string_view text;
  if (recorded["as_expr"]["expr_str"].get(text) != simdjson::SUCCESS || !text.starts_with(kStart))
    return "";
  text.remove_prefix(kStart.size());
  return text.substr(0, text.find('\''));
}

Size SymbolTable::declare(const std::string& name, Bounds bounds) {
  const auto [entry, is_new] = declared_.try_emplace(name);
  if (is_new) entry->second = Size::symbol(name, bounds);
  return entry->second;
}

Size SymbolTable::input_size(Json recorded) {
  const Tagged tagged(recorded);
  if (tagged.tag == "as_int") return int64_t(tagged.value);

  // A trial reading, which must leave no node behind.
  Builder trial;
  const auto symbol = [&](std::string_view name) {
    Bounds bounds = intersect(range_of(name), {0, kUnbounded});
    // Export records 2 as the least of any size that it inferred, and PyTorch lets 0 and 1 pass.
    if (bounds.min == 2 && !has_derived_size(ranges_, name)) {
      bounds.min = 0;
      widened_.insert(graph_name(name));
    }
    return Size::symbol(graph_name(name), bounds);
  };
  std::optional<LinearSize> linear = LinearSize::of(size_from(trial, tagged.value, {symbol}));
  if (!linear || !effects(trial.graph()).empty()) {
    linear = {fmt::format("d{}", dependent_.size()), {0, kUnbounded}};
    dependent_.emplace_back(linear->size(), recorded);
  }
  if (const std::optional<int64_t> hint = hint_of(tagged.value))
    examples_.emplace(linear->symbol, (*hint - linear->offset) / linear->factor);
  return (declare(linear->symbol, linear->bounds) * linear->factor) + linear->offset;
}

Size SymbolTable::integer_input(Json recorded, Value input) {
  const std::string name = graph_name(name_of(recorded));
  if (name.empty() || declared_.contains(name)) {
    dependent_.emplace_back(to_size(input), recorded);
    return dependent_.back().first;
  }
  if (const std::optional<int64_t> hint = hint_of(recorded["as_expr"]))
    examples_.emplace(name, *hint);
  return declared_[name] = to_size(input, range_of(name_of(recorded)), name);
}

void SymbolTable::relate_inputs() {
  for (const auto& [size, recorded] : dependent_) {
    const Size expected = evaluate(recorded);
    check(equal(integer(builder_, size), integer(builder_, expected)),
          fmt::format("the size {} must equal {}", to_string(size), to_string(expected)));
  }
}

Size SymbolTable::evaluate(Json recorded, const Bindings& known) const {
  const Tagged tagged(recorded);
  if (tagged.tag == "as_int") return int64_t(tagged.value);
  if (const auto whole = known.find(text_of(tagged.value["expr_str"])); whole != known.end())
    return whole->second;
  const auto symbol = [&](std::string_view name) {
    if (const auto input = declared_.find(graph_name(name)); input != declared_.end())
      return input->second;
    const auto other = known.find(name);
    if (other == known.end()) unsupported("the size {} is not that of an input", name);
    return other->second;
  };
  return size_from(builder_, tagged.value, {symbol});
}

void SymbolTable::learn(Json recorded, const Size& value, Bindings& known) {
  const Tagged tagged(recorded);
  if (tagged.tag != "as_expr") return;
  known.emplace(text_of(tagged.value["expr_str"]), value);
  if (const std::string_view name = name_of(recorded); !name.empty()) known.emplace(name, value);
}

std::optional<Shape> SymbolTable::strides_of(Json recorded) const try {
  Shape strides;
  for (const Json stride : simdjson::dom::array(recorded["strides"]))
    strides.push_back(evaluate(stride));
  return strides;
} catch (const Error& error) {
  if (error.kind() != ErrorKind::Unsupported) throw;
  return std::nullopt;
}

Value SymbolTable::conform(Value result, Json recorded) const {
  const simdjson::dom::array sizes = recorded["sizes"];
  const size_t rank = sizes.size() + (is_complex_code(recorded["dtype"]) ? 1 : 0);
  Shape shape = result.shape();
  bool matches = result.dtype() == dtype_from_code(recorded["dtype"]) && shape.size() == rank;
  for (size_t axis = 0; matches && axis < sizes.size(); ++axis) {
    const Tagged size(sizes.at(axis));
    const bool is_fixed = size.tag == "as_int";
    const std::optional<int64_t> example = is_fixed ? int64_t(size.value) : hint_of(size.value);
    matches = !example || !never_equal(shape[axis].substitute(examples_), *example);
    if (is_fixed) shape[axis] = int64_t(size.value);
    // PyTorch may have proved, from checks that relate several sizes, that no clamp cuts a slice
    // short. Its length is then free of the data that its start comes from.
    const auto* part = result.as<prim::Slice>();
    if (matches && example && part != nullptr && part->axis == static_cast<int64_t>(axis) &&
        !part->length.substitute(examples_).is_fixed()) {
      shape[axis] = evaluate(sizes.at(axis));
      result = slice(result.operand(0), part->axis, part->start, shape[axis], part->step);
    }
  }
  if (!matches) {
    const TensorMeta expected = meta(recorded);
    unsupported("taper's result would be {}, where PyTorch's is {}{}{}",
                to_string(result.node().type), expected.is_complex ? "complex " : "",
                to_string(expected.dtype), to_string(expected.layout.shape));
  }
  return reshape(result, shape);
}

}  // namespace taper::pt2
