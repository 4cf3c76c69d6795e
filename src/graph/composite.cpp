#include "graph/composite.h"

#include <cmath>

#include "base/check.h"
#include "base/overloaded.h"

namespace taper {
namespace {

/// Sizes are left out, since the result's shape shows them.
std::vector<double> stored_attributes(const Primitive& op) {
  std::vector<double> values;
  const Overloaded write{
      [&](std::string_view, const std::vector<double>& list) {
        values.insert(values.end(), list.begin(), list.end());
      },
      [&]<typename T>(std::string_view, const T& value) {
        if constexpr (std::is_scalar_v<T>) values.push_back(static_cast<double>(value));
      },
  };
  op.visit([&](auto primitive) { primitive.attributes(write); });
  return values;
}

/// Fills in the attributes of `op` that are stored, if it is the one that the marker names. The
/// type rules check their ranges.
template <typename P>
bool read_attributes(const prim::Composite& marker, P& op) {
  if (marker.name != P::kName) return false;
  size_t taken = 0;
  const auto read = [&]<typename T>(T& value) {
    require(taken < marker.values.size(), "a composite {} lacks attributes", P::kName);
    const double stored = marker.values[taken++];
    const double limit = sizeof(T) == 1 ? UINT8_MAX : 0x1p53;
    require(std::is_floating_point_v<T> || (stored >= -1 && stored <= limit),
            "an attribute of a composite {} is out of range", P::kName);
    if constexpr (std::is_floating_point_v<T>) {
      value = stored;
    } else {
      value = static_cast<T>(static_cast<int64_t>(stored));
    }
  };
  op.attributes(Overloaded{
      [&](std::string_view, std::vector<double>& list) { std::ranges::for_each(list, read); },
      [&]<typename T>(std::string_view, T& value) {
        if constexpr (std::is_scalar_v<T>) read(value);
      },
  });
  return true;
}

template <typename P, typename... Others>
std::optional<Primitive> read_one_of(const prim::Composite& marker) {
  if (P op{}; read_attributes(marker, op)) return op;
  if constexpr (sizeof...(Others) > 0) return read_one_of<Others...>(marker);
  return std::nullopt;
}

}  // namespace

Value composite(Value definition, const Primitive& op, const Values& operands) {
  if (definition.is_constant()) return definition;
  // An operand that does not suit the kernel is an error now, while its operator is known.
  std::vector<const TensorType*> types;
  types.reserve(operands.size());
  for (const Value& operand : operands) types.push_back(&operand.node().type);
  infer_type(op, types);
  Values all = {definition};
  all.insert(all.end(), operands.begin(), operands.end());
  return definition.builder().add(prim::Composite{std::string(op.name()), stored_attributes(op)},
                                  all);
}

std::optional<Primitive> open_composite(const prim::Composite& marker, const Shape& result) {
  using namespace prim;
  if (Sort sort{}; read_attributes(marker, sort)) {
    require(sort.axis >= 0 && sort.axis < std::ssize(result), "a composite sort has no such axis");
    sort.count = result[sort.axis];
    return sort;
  }
  if (result.size() > 2) {
    Resize resize{.kind = {},
                  .sizes = {result.begin() + 2, result.end()},
                  .factors = std::vector<double>(result.size() - 2),
                  .align_corners = false};
    if (read_attributes(marker, resize)) return resize;
  }
  return read_one_of<Fft, Resample, GridSample, RoiAlign, EmbeddingBag, ScatterReduce, Scan,
                     Nonzero, SearchSorted, Quickselect, Factorize, ApplyFactors>(marker);
}

}  // namespace taper
