#include "graph/primitives.h"

#include <fmt/format.h>

#include <array>
#include <functional>

#include "base/layout.h"
#include "base/overloaded.h"

namespace taper {
namespace {

constexpr int64_t kTinyBytes = 64;

bool is_tiny(const Tensor& tensor) {
  return tensor.element_count() <= kTinyBytes && tensor.byte_count() <= kTinyBytes &&
         tensor.is_contiguous();
}

void for_each_size(Primitive::Variant& variant, const std::function<void(Size&)>& action) {
  const Overloaded visitor{
      [&](std::string_view, Size& size) { action(size); },
      [&](std::string_view, Shape& shape) { std::ranges::for_each(shape, action); },
      [](std::string_view, const auto&) {},
  };
  std::visit([&](auto& primitive) { primitive.attributes(visitor); }, variant);
}

std::string attribute_to_string(const std::vector<prim::Window>& windows) {
  std::vector<std::string> texts;
  texts.reserve(windows.size());
  for (const prim::Window& window : windows) {
    texts.push_back(fmt::format("k{}s{}d{}p{},{}", window.size, window.stride, window.dilation,
                                window.pad_before, window.pad_after));
  }
  return fmt::format("{}", fmt::join(texts, "x"));
}

std::string attribute_to_string(const std::vector<double>& values) {
  return fmt::format("[{}]", fmt::join(values, ", "));
}

template <typename T>
std::string attribute_to_string(const T& value) {
  if constexpr (std::is_arithmetic_v<T> || std::is_same_v<T, std::string>) {
    return fmt::format("{}", value);
  } else {
    return std::string(to_string(value));
  }
}

}  // namespace

std::string to_string(const TensorType& type) {
  return fmt::format("{}{}", to_string(type.dtype), to_string(type.shape));
}

int64_t byte_count(const TensorType& type) {
  return element_count(type.shape).value() * element_size(type.dtype);
}

namespace prim {

bool Constant::operator==(const Constant& other) const {
  const Tensor& b = other.tensor;
  if (tensor.dtype() != b.dtype() || tensor.shape() != b.shape()) return false;
  if (is_tiny(tensor) && is_tiny(b)) return bytes_of(tensor) == bytes_of(b);
  return tensor.data() == b.data() && tensor.strides() == b.strides();
}

size_t Constant::hash() const {
  return is_tiny(tensor) ? std::hash<std::string_view>{}(bytes_of(tensor))
                         : std::hash<const void*>{}(tensor.data());
}

std::string_view to_string(Unary::Kind kind) {
  static constexpr std::array kNames = {
      "neg",   "abs",  "not",     "floor", "ceil",  "round",     "trunc",       "sqrt",
      "rsqrt", "exp",  "expm1",   "log",   "log1p", "sin",       "cos",         "tan",
      "asin",  "acos", "atan",    "sinh",  "cosh",  "asinh",     "acosh",       "atanh",
      "tanh",  "erf",  "sigmoid", "silu",  "gelu",  "gelu_tanh", "hardsigmoid", "hardswish"};
  static_assert(kNames.size() == Unary::HardSwish + 1);
  return kNames.at(kind);
}

std::string_view to_string(Binary::Kind kind) {
  static constexpr std::array kNames = {
      "add",  "sub",        "mul",         "div",   "floor_div", "trunc_div", "mod",
      "fmod", "atan2",      "pow",         "min",   "max",       "and",       "or",
      "xor",  "shift_left", "shift_right", "equal", "not_equal", "less",      "less_equal"};
  static_assert(kNames.size() == Binary::LessEqual + 1);
  return kNames.at(kind);
}

std::string_view to_string(Reduce::Kind kind) {
  return std::array{"sum", "mean", "product", "min", "max"}.at(kind);
}

std::string_view to_string(Sort::Kind kind) {
  return std::array{"stable", "top", "unsorted_top"}.at(kind);
}
std::string_view to_string(Softmax::Kind kind) {
  return std::array{"plain", "safe", "log"}.at(kind);
}
std::string_view to_string(Pool::Kind kind) {
  return std::array{"max", "argmax", "mean", "padded_mean"}.at(kind);
}
std::string_view to_string(Resize::Kind kind) {
  return std::array{"nearest", "nearest_exact", "linear", "cubic", "area"}.at(kind);
}
std::string_view to_string(GridSample::Interpolation interpolation) {
  return std::array{"linear", "nearest", "cubic"}.at(interpolation);
}
std::string_view to_string(GridSample::Padding padding) {
  return std::array{"zeros", "border", "reflection"}.at(padding);
}
std::string_view to_string(EmbeddingBag::Mode mode) {
  return std::array{"sum", "mean", "max"}.at(mode);
}
std::string_view to_string(ScatterReduce::Kind kind) {
  return std::array{"product", "min", "max"}.at(kind);
}
std::string_view to_string(Scan::Kind kind) {
  return std::array{"product", "logsumexp", "argmin", "argmax"}.at(kind);
}

std::string_view to_string(Factorize::Kind kind) {
  return std::array{"lu",  "qr",      "cholesky", "eigenvalues", "eigh", "singular values",
                    "svd", "full svd"}
      .at(kind);
}

std::string_view to_string(ApplyFactors::Kind kind) {
  return std::array{"lower solve", "upper solve", "unit lower solve", "unit upper solve",
                    "lu solve",    "reflect",     "reflect back"}
      .at(kind);
}

std::vector<Shape> Factorize::factor_shapes(const Size& rows, const Size& columns) const {
  const Size count = min(rows, columns);
  if (kind <= Qr) return {{rows, columns}, {count}};
  if (kind == Cholesky) return {{rows, rows}};
  if (kind == Eigh) return {{count}, {rows, rows}};
  if (kind == Svd) return {{count}, {rows, count}, {count, columns}};
  if (kind == FullSvd) return {{count}, {rows, rows}, {columns, columns}};
  return {{count}};
}

bool Fft::has_kernel() const {
  if (length < 2 || length > kLongest) return false;
  int64_t rest = length;
  for (int64_t radix = 2; radix <= kLargestRadix; ++radix) {
    while (rest % radix == 0) rest /= radix;
  }
  return rest == 1;
}

}  // namespace prim

Primitive::Primitive(const Primitive& other) = default;
Primitive::Primitive(Primitive&& other) noexcept = default;
Primitive& Primitive::operator=(const Primitive& other) = default;
Primitive& Primitive::operator=(Primitive&& other) noexcept = default;
Primitive::~Primitive() = default;

bool Primitive::operator==(const Primitive& other) const { return variant_ == other.variant_; }

std::string_view Primitive::name() const {
  return visit(Overloaded{
      [](const prim::Unary& unary) { return to_string(unary.kind); },
      [](const prim::Binary& binary) { return to_string(binary.kind); },
      []<typename P>(const P&) { return P::kName; },
  });
}

std::string Primitive::attribute_text() const {
  std::string text;
  if (is<prim::Unary, prim::Binary>()) return text;
  const auto append = [&](std::string_view label, const auto& value) {
    if (label.empty()) return;
    text += fmt::format("{}{}={}", text.empty() ? "" : " ", label, attribute_to_string(value));
  };
  visit([&](auto primitive) { primitive.attributes(append); });
  return text;
}

bool Primitive::has_fixed_sizes() const {
  if (is<prim::Constant>()) return true;
  bool fixed = true;
  Variant copy = variant_;
  for_each_size(copy, [&](Size& size) { fixed = fixed && size.is_fixed(); });
  return fixed;
}

void Primitive::collect_symbols(Symbols& symbols) const {
  if (is<prim::Constant>()) return;
  Variant copy = variant_;
  for_each_size(copy, [&](Size& size) { size.collect_symbols(symbols); });
}

std::span<prim::Body> Primitive::bodies() {
  if (auto* branch = std::get_if<prim::If>(&variant_)) return branch->bodies;
  if (auto* loop = std::get_if<prim::Loop>(&variant_)) return loop->bodies;
  return {};
}

std::span<const prim::Body> Primitive::bodies() const {
  return const_cast<Primitive*>(this)->bodies();
}

Primitive Primitive::substitute(const Bindings& bindings) const {
  Primitive result = *this;
  for_each_size(result.variant_, [&](Size& size) { size = size.substitute(bindings); });
  return result;
}

std::vector<Size*> Primitive::sizes() {
  std::vector<Size*> all;
  for_each_size(variant_, [&](Size& size) { all.push_back(&size); });
  return all;
}

size_t Primitive::hash() const {
  if (const auto* constant = as<prim::Constant>()) return constant->hash();
  size_t hash = variant_.index();
  const auto mix = [&](size_t value) { hash = (hash * 1000003) + value; };
  const auto mix_size = [&](const Size& size) { mix(size.hash()); };
  const Overloaded visitor{
      [&](std::string_view, const Size& size) { mix_size(size); },
      [&](std::string_view, const Shape& shape) { std::ranges::for_each(shape, mix_size); },
      [&]<typename T>(std::string_view, const T& value) {
        if constexpr (std::is_scalar_v<T>) mix(std::hash<T>()(value));
      },
  };
  // `attributes` hands out references that could be written, and this visitor writes none.
  std::visit([&](auto& primitive) { primitive.attributes(visitor); },
             const_cast<Variant&>(variant_));
  for (const prim::Body& body : bodies()) mix(std::hash<prim::Body>()(body));
  return hash;
}

}  // namespace taper
