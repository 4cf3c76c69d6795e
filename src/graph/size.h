#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "taper/tensor.h"

namespace taper {

/// The lowest and highest value that a size can have.
struct Bounds {
  int64_t min = 0;
  int64_t max = 0;
};

/// Values for symbols, by name.
using Bindings = std::map<std::string, int64_t, std::less<>>;

/// An integer that is fixed, or that follows from bounded symbols.
///
/// It is kept as a polynomial in a canonical form, so sizes that are equal by arithmetic compare
/// equal. Quotients, minima and maxima that do not simplify are opaque factors of that polynomial.
class Size {
 public:
  Size(int64_t value = 0) : constant_(value) {}  // NOLINT(google-explicit-constructor)
  static Size symbol(const std::string& name, Bounds bounds);

  bool is_fixed() const { return terms_ == nullptr; }
  /// Throws unless it is fixed.
  int64_t value() const { return is_fixed() ? constant_ : fail_as_varying(); }
  Bounds bounds() const;
  /// The name if this is a bare symbol, else "".
  std::string symbol_name() const;
  /// Symbols without a binding stay.
  Size substitute(const Bindings& bindings) const;

  friend bool operator==(const Size& a, const Size& b);
  friend Size operator+(const Size& a, const Size& b);
  friend Size operator*(const Size& a, const Size& b);
  friend Size floor_div(const Size& a, const Size& b);
  friend Size min(const Size& a, const Size& b);
  friend Size max(const Size& a, const Size& b);
  friend std::string to_string(const Size& size);

 private:
  struct Factor;
  struct Term;

  explicit Size(Factor factor);
  explicit Size(const std::vector<Term>& terms);
  /// Includes the constant, as a term without factors.
  std::vector<Term> all_terms() const;
  [[noreturn]] int64_t fail_as_varying() const;

  int64_t constant_ = 0;
  std::shared_ptr<const std::vector<Term>> terms_;
};

inline Size operator-(const Size& a) { return a * -1; }
inline Size operator-(const Size& a, const Size& b) { return a + -b; }
inline Size ceil_div(const Size& a, const Size& b) { return floor_div(a + b - 1, b); }

// Type rules reject only what is wrong for every value. They run again once the sizes are known.
inline bool always_less(const Size& a, const Size& b) { return (a - b).bounds().max < 0; }
inline bool never_equal(const Size& a, const Size& b) {
  return always_less(a, b) || always_less(b, a);
}

using Shape = std::vector<Size>;

Size element_count(const Shape& shape);
bool is_fixed(const Shape& shape);
/// Throws unless every size is fixed.
Dims fixed_dims(const Shape& shape);
Shape to_shape(const Dims& dims);
std::string to_string(const Shape& shape);

}  // namespace taper
