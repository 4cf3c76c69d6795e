#include "compiler/arena_limit.h"

#include <fmt/ranges.h>

#include <numeric>

namespace taper {
namespace {

constexpr double kGibibyte = 0x1p30;
constexpr double kLargeArena = 16 * kGibibyte;
constexpr double kLargestArena = 1024 * kGibibyte;

std::string arena_text(double bytes) {
  return bytes < 1024 * kGibibyte ? fmt::format("{:.1f} GiB", bytes / kGibibyte)
                                  : fmt::format("{:.1f} TiB", bytes / (1024 * kGibibyte));
}

/// A symbol as `--max` names it, with the bound that it has under that name.
std::pair<std::string, int64_t> as_limit(const Method& method, const std::string& symbol,
                                         Bounds bounds) {
  const Interface& interface = method.interface;
  if (interface.pytorch_symbols.contains(symbol)) return {symbol, bounds.max};
  for (size_t k = 0; k < interface.parameters.size(); ++k) {
    for (int64_t axis = 0; const Size& size : method.graph.input_type(k).shape) {
      if (const auto linear = LinearSize::of(size); linear && linear->symbol == symbol)
        return {fmt::format("{}.{}", interface.parameters[k].name, axis), size.bounds().max};
      ++axis;
    }
  }
  return {symbol, bounds.max};
}

std::string advice_on_sizes(const Method& method, const Shape& shape) {
  Symbols symbols;
  for (const Size& size : shape) size.collect_symbols(symbols);
  if (symbols.empty()) return "export the model with smaller sizes";
  std::vector<std::string> flags;
  for (const auto& [symbol, bounds] : symbols) {
    const auto [name, largest] = as_limit(method, symbol, bounds);
    flags.push_back(fmt::format("--max {}=N (now {})", name, largest));
  }
  return fmt::format(
      "bound it more tightly with {}, or export with narrower Dims or a torch._check on the sizes "
      "that it follows from, such as on their ratio",
      fmt::join(flags, " and "));
}

}  // namespace

void check_arena(const Method& method, const emit::EmittedMethod& emitted,
                 std::vector<std::string>& warnings) {
  const emit::LargestTensor& tensor = emitted.largest_tensor;
  const Dims& arenas = emitted.plan.arena_bytes;
  const double bytes = std::max(std::accumulate(arenas.begin(), arenas.end(), 0.0), tensor.bytes);
  if (bytes <= (is_fixed(tensor.type.shape) ? kLargestArena : kLargeArena)) return;

  const std::vector<Origins>& origins = emitted.source.origins;
  const std::string location =
      tensor.instruction < std::ssize(origins) ? location_of(origins[tensor.instruction]) : "";
  const std::string message = fmt::format(
      "'{}' needs an arena of {} on ExecuTorch: its largest tensor may reach {}{}, which is {}",
      method.name, arena_text(bytes), to_string(tensor.type.dtype),
      to_string(to_shape(largest_dims(tensor.type.shape))), arena_text(tensor.bytes));
  const std::string advice = advice_on_sizes(method, tensor.type.shape);
  if (bytes > kLargestArena) throw Error(ErrorKind::Unsupported, message, location, advice);
  warnings.push_back(
      fmt::format("{}; {}{}{}", message, advice, location.empty() ? "" : "\n  at ", location));
}

}  // namespace taper
