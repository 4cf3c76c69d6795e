#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/small_dims.h"
#include "taper/error.h"
#include "taper/tensor.h"

namespace taper {

/// A bound of this magnitude is no bound.
inline constexpr int64_t kUnbounded = INT64_MAX;

/// The lowest and highest value that a size can have.
struct Bounds {
  int64_t min = -kUnbounded;
  int64_t max = kUnbounded;

  bool contains(int64_t value) const { return value >= min && value <= max; }
  bool operator==(const Bounds&) const = default;
};

Bounds intersect(Bounds a, Bounds b);
/// Such as "from 2 to 16" or "at least 2".
std::string to_string(Bounds bounds);

class Size;

/// Values for symbols, by name.
using Bindings = std::map<std::string, Size, std::less<>>;
using Symbols = std::map<std::string, Bounds, std::less<>>;

/// An integer that is fixed, or that follows from symbols with ranges.
///
/// It is kept as a polynomial in a canonical form, so sizes that are equal by arithmetic compare
/// equal. Quotients, minima and maxima that do not simplify are opaque factors of that polynomial.
class Size {
 public:
  Size(int64_t value = 0) : constant_(value) {}  // NOLINT(google-explicit-constructor)
  static Size symbol(const std::string& name, Bounds bounds);

  bool is_fixed() const { return terms_ == nullptr; }
  /// Throws `VaryingSize` unless it is fixed.
  int64_t value() const { return is_fixed() ? constant_ : fail_as_varying(); }
  Bounds bounds() const { return is_fixed() ? Bounds{constant_, constant_} : dynamic_bounds(); }
  /// The name if this is a bare symbol, else "".
  std::string symbol_name() const;
  /// Symbols without a binding stay. A quotient or a minimum may have one too, under its text.
  Size substitute(const Bindings& bindings) const;
  void collect_symbols(Symbols& symbols) const;
  size_t hash() const;

  struct Operation;
  /// The last step in computing a size that is neither fixed nor a bare symbol.
  Operation split() const;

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
  Bounds dynamic_bounds() const;
  /// Includes the constant, as a term without factors.
  std::vector<Term> all_terms() const;
  /// Null unless the size is one factor plus a constant.
  const Factor* only_factor() const;
  /// Whether that holds for every value of the symbols. False if it cannot tell.
  bool is_at_most(const Size& other) const;
  [[noreturn]] int64_t fail_as_varying() const;

  int64_t constant_ = 0;
  std::shared_ptr<const std::vector<Term>> terms_;
};

struct Size::Operation {
  enum Kind : uint8_t { Add, Mul, FloorDiv, Min } kind;
  Size left;
  Size right;
};

/// Something needs a fixed size, and got this one.
struct VaryingSize : Error {
  explicit VaryingSize(Size varying);
  Size size;
};

/// `factor * symbol + offset`, which is what each dimension of a method's inputs is.
struct LinearSize {
  std::string symbol;
  Bounds bounds;  ///< Of the symbol.
  int64_t factor = 1;
  int64_t offset = 0;

  /// Nothing if the size is fixed, has another form, or falls as its symbol grows.
  static std::optional<LinearSize> of(const Size& size);
  Size size() const { return (Size::symbol(symbol, bounds) * factor) + offset; }
};

inline Size operator-(const Size& a) { return a * -1; }
inline Size operator-(const Size& a, const Size& b) { return a + -b; }
inline Size ceil_div(const Size& a, const Size& b) { return floor_div(a + b - 1, b); }

// Type rules reject only what is wrong for every value. They run again once the sizes are bound.
inline bool always_less(const Size& a, const Size& b) { return (a - b).bounds().max < 0; }
inline bool never_equal(const Size& a, const Size& b) {
  return always_less(a, b) || always_less(b, a);
}

using Shape = std::vector<Size>;

Size element_count(const Shape& shape);
bool is_fixed(const Shape& shape);
/// Throws unless every size is fixed.
Dims fixed_dims(const Shape& shape);
/// As `fixed_dims`.
inline SmallDims fixed_shape(const Shape& shape) {
  SmallDims dims(shape.size());
  std::ranges::transform(shape, dims.begin(), [](const Size& size) { return size.value(); });
  return dims;
}
Shape to_shape(const Dims& dims);
/// The upper bound of each size.
Dims largest_dims(const Shape& shape);
std::string to_string(const Shape& shape);

}  // namespace taper
