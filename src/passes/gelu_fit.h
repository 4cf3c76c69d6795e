#pragma once

#include <array>

namespace taper {

/// For a target whose GELU is not exact and that has no erf: x * sigmoid(x * P(x^2)) is within
/// 3.1e-6 of GELU. These are the coefficients of P, highest first. P is positive everywhere and
/// grows without bound, so large inputs need no clamp.
inline constexpr std::array kGeluFit = {2.23816548e-6, -6.1162031e-5, -2.49723184e-4, 7.29375818e-2,
                                        1.59565627};

}  // namespace taper
