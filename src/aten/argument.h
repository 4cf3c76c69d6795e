// The arguments of an ATen call, and their conversion to the types that rules take.
#pragma once

#include <complex>
#include <optional>
#include <span>
#include <string>
#include <type_traits>
#include <variant>
#include <vector>

#include "aten/signature.h"
#include "graph/ops.h"

namespace taper::aten {

/// A Python float or bool that varies, as a rank-0 float64 or bool. An integer is a `Size`.
struct Number {
  Value value;
};

/// A complex tensor. The last axis of `pairs` holds the real and the imaginary part.
struct Complex {
  Value pairs;
};

/// A tensor of uint16, uint32 or float8, which a graph holds as its bits.
struct Bits {
  Value bits;
  DType dtype;
};

/// Python's None, a tensor, a number, text, a dtype or a list. A complex dtype is that of its
/// parts.
struct Argument {
  std::variant<std::monostate, Value, bool, Size, double, std::string, DType, std::vector<Argument>,
               Number, Complex, std::complex<double>, Bits>
      value;

  bool is_none() const { return value.index() == 0; }
  template <typename T>
  const T* as() const {
    return std::get_if<T>(&value);
  }
};

/// A tensor of any real dtype, from what a graph holds for it.
Argument real_tensor(Value held, DType dtype);
/// What a graph holds for a tensor or a number: a complex tensor's pairs, or a rank-0 tensor.
Value held_value(Builder& builder, const Argument& argument);

/// Throws if the argument has no default.
Argument default_argument(const Formal& formal);

/// A tensor or a Python number. The two promote differently, and either can stand for the other.
struct Operand {
  Value value;
  bool is_number = false;

  // NOLINTNEXTLINE(google-explicit-constructor)
  Operand(Value tensor, bool number = false) : value(tensor), is_number(number) {}
  Value as(DType dtype) const { return cast(value, dtype); }
  /// Throws unless it is one fixed number.
  double number() const;
};

/// The Python number that a rank-0 tensor holds. An integer that depends on data becomes a symbol.
Argument number_in(Value scalar, Bounds bounds = {}, const std::string& name = "n");

/// A shape, for a rule that takes no tensor or number through which to reach the builder.
struct NewShape {
  Builder* builder;
  Shape shape;
};

/// PyTorch's type promotion.
DType promote_types(DType a, DType b);
DType result_type(const std::vector<Operand>& operands);
/// The type itself if it is a float, else PyTorch's default.
DType float_type(DType dtype);

template <typename T>
using As = std::type_identity<T>;

Value unpack(Builder& builder, const Argument& argument, As<Value> type);
Operand unpack(Builder& builder, const Argument& argument, As<Operand> type);
bool unpack(Builder& builder, const Argument& argument, As<bool> type);
Size unpack(Builder& builder, const Argument& argument, As<Size> type);
int64_t unpack(Builder& builder, const Argument& argument, As<int64_t> type);
double unpack(Builder& builder, const Argument& argument, As<double> type);
std::string unpack(Builder& builder, const Argument& argument, As<std::string> type);
DType unpack(Builder& builder, const Argument& argument, As<DType> type);
NewShape unpack(Builder& builder, const Argument& argument, As<NewShape> type);
const std::vector<Argument>& items_of(const Argument& list);

template <typename T>
std::vector<T> unpack(Builder& builder, const Argument& argument, As<std::vector<T>> type);

template <typename T>
std::optional<T> unpack(Builder& builder, const Argument& argument, As<std::optional<T>> /*type*/) {
  if (argument.is_none()) return std::nullopt;
  return unpack(builder, argument, As<T>{});
}

template <typename T>
std::vector<T> unpack(Builder& builder, const Argument& argument, As<std::vector<T>> /*type*/) {
  std::vector<T> items;
  for (const Argument& item : items_of(argument)) items.push_back(unpack(builder, item, As<T>{}));
  return items;
}

}  // namespace taper::aten
