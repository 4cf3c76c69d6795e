#include "formats/pte.h"

#include <algorithm>
#include <array>
#include <bit>

#include "base/check.h"

namespace taper::pte {
namespace {

static_assert(std::endian::native == std::endian::little, "weights are mapped as they are stored");

/// In the order of `DType`.
constexpr std::array<int8_t, 10> kDTypeCodes = {11, 0, 1, 2, 3, 4, 5, 15, 6, 7};

}  // namespace

int8_t dtype_code(DType dtype) { return kDTypeCodes.at(static_cast<size_t>(dtype)); }

DType dtype_from_code(int64_t code) {
  const auto* found = std::ranges::find(kDTypeCodes, code);
  if (found == kDTypeCodes.end()) unsupported("ExecuTorch's scalar type {} is not supported", code);
  return static_cast<DType>(found - kDTypeCodes.begin());
}

}  // namespace taper::pte
