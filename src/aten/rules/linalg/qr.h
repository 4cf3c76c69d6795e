#pragma once

#include "aten/rules/linalg/matrices.h"

namespace taper::aten::linalg {

/// An orthogonal Q as a product of reflections I - tau v v', as LAPACK's `geqrf` leaves it.
struct Reflections {
  /// R, and below it each v without its leading 1.
  Value packed;
  Value taus;

  /// Q x, or Q' x.
  Value applied_to(Value x, bool transposes = false) const;
  /// The first columns of Q.
  Value columns(const Size& count) const;
};

/// Householder's method, with the signs that LAPACK chooses.
Reflections factor_qr(Value a);

}  // namespace taper::aten::linalg
