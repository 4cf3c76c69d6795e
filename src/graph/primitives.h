// The primitives that every graph is made of. Each has one result, and no optional operands.
//
// A primitive is its attributes here, a type rule in type_rules.cpp and, unless it is control flow
// or opaque, a kernel in reference/.
// `attributes` lists the fields for code that treats all primitives alike. Axes are never negative.
// Where operands broadcast they have equal ranks, and a size of 1 repeats.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "graph/fused_primitives.h"
#include "graph/size.h"
#include "taper/tensor.h"

namespace taper {

struct TensorType {
  DType dtype = DType::Float32;
  Shape shape;

  int64_t rank() const { return std::ssize(shape); }
  bool operator==(const TensorType&) const = default;
};

std::string to_string(const TensorType& type);
/// Throws unless the sizes are fixed.
int64_t byte_count(const TensorType& type);

struct Graph;

namespace prim {

// Sources

/// Argument `index` of the graph.
struct Input {
  static constexpr std::string_view kName = "input";
  int64_t index;
  TensorType type;

  void attributes(auto&& visit) { visit("index", index), visit("", type.shape); }
  bool operator==(const Input&) const = default;
};

/// Any strided view, so that transposing or slicing a weight copies nothing.
struct Constant {
  static constexpr std::string_view kName = "constant";
  Tensor tensor;
  std::string name = {};  ///< For people: the model's own, such as "fc.weight". It may be empty.

  void attributes(auto&& /*visit*/) {}
  /// Tiny constants compare by content, and others by address.
  bool operator==(const Constant& other) const;
  size_t hash() const;
};

/// The int64 vector 0, 1, ..., length - 1.
struct Iota {
  static constexpr std::string_view kName = "iota";
  Size length;

  void attributes(auto&& visit) { visit("", length); }
  bool operator==(const Iota&) const = default;
};

/// A size as a rank-0 int64 tensor.
struct SizeValue {
  static constexpr std::string_view kName = "size_value";
  Size size;

  void attributes(auto&& visit) { visit("size", size); }
  bool operator==(const SizeValue&) const = default;
};

/// Fresh random floats on every call: standard normal, or uniform in [0, 1).
struct Random {
  static constexpr std::string_view kName = "random";
  bool normal;
  TensorType type;
  void attributes(auto&& visit) { visit("normal", normal), visit("", type.shape); }
  /// No draw stands for another.
  bool operator==(const Random& /*other*/) const { return false; }
};

// Elementwise

/// (x). `Neg` and `Abs` take any number, `Not` flips the bits of an integer or bool, and the rest
/// take floats. `Round` sends halves to the even neighbor.
struct Unary {
  static constexpr std::string_view kName = "unary";
  enum Kind : uint8_t {
    Neg,
    Abs,
    Not,
    Floor,
    Ceil,
    Round,
    Trunc,
    Sqrt,
    Rsqrt,
    Exp,
    Expm1,
    Log,
    Log1p,
    Sin,
    Cos,
    Tan,
    Asin,
    Acos,
    Atan,
    Sinh,
    Cosh,
    Asinh,
    Acosh,
    Atanh,
    Tanh,
    Erf,
    Sigmoid,
    Silu,
    Gelu,
    GeluTanh,
    HardSigmoid,
    HardSwish,
  } kind;

  void attributes(auto&& visit) { visit("kind", kind); }
  bool operator==(const Unary&) const = default;
};

/// (a, b) of one dtype, which broadcast. Comparisons give bool. `Div` and `Atan2` take floats, and
/// the bitwise kinds do not. `Mod` has the sign of b, as in Python, and `Fmod` that of a. `Min` and
/// `Max` pass NaN on. A shift by a negative amount, or by the whole width, moves every bit out.
struct Binary {
  static constexpr std::string_view kName = "binary";
  enum Kind : uint8_t {
    Add,
    Sub,
    Mul,
    Div,
    FloorDiv,
    TruncDiv,
    Mod,
    Fmod,
    Atan2,
    Pow,
    Min,
    Max,
    And,
    Or,
    Xor,
    ShiftLeft,
    ShiftRight,
    Equal,
    NotEqual,
    Less,
    LessEqual,
  } kind;

  bool compares() const { return kind >= Equal; }
  void attributes(auto&& visit) { visit("kind", kind); }
  bool operator==(const Binary&) const = default;
};

/// (x), a float, limited to [low, high]. NaN passes through.
struct Clamp {
  static constexpr std::string_view kName = "clamp";
  double low;
  double high;

  void attributes(auto&& visit) { visit("low", low), visit("high", high); }
  bool operator==(const Clamp&) const = default;
};

/// (condition, if_true, if_false), which broadcast.
struct Select {
  static constexpr std::string_view kName = "select";

  void attributes(auto&& /*visit*/) {}
  bool operator==(const Select&) const = default;
};

/// (x), converted as `store_elements` describes.
struct Cast {
  static constexpr std::string_view kName = "cast";
  DType dtype;

  void attributes(auto&& /*visit*/) {}
  bool operator==(const Cast&) const = default;
};

/// (x). The same bytes as another dtype, which scales the last axis if the widths differ.
struct Bitcast {
  static constexpr std::string_view kName = "bitcast";
  DType dtype;
  void attributes(auto&& /*visit*/) {}
  bool operator==(const Bitcast&) const = default;
};

// Quantization. A scale or a zero point is float32, and has the rank of x. Each of its sizes
// divides that of x, and each of its elements serves one block of neighbors.

/// (x, scale, zero_point). round(x * (1 / scale)) + zero_point in float32, limited to [low, high].
struct Quantize {
  static constexpr std::string_view kName = "quantize";
  DType dtype;
  int64_t low;
  int64_t high;

  void attributes(auto&& visit) { visit("low", low), visit("high", high); }
  bool operator==(const Quantize&) const = default;
};

/// (x, scale, zero_point). (x - zero_point) * scale in float32, of integers. It is never folded, so
/// that a weight stays quantized.
struct Dequantize {
  static constexpr std::string_view kName = "dequantize";

  void attributes(auto&& /*visit*/) {}
  bool operator==(const Dequantize&) const = default;
};

/// (x), a float32, quantized dynamically and dequantized again. The axes from `axis` on share a
/// scale of at least `epsilon`, with which `steps` steps span zero and all their elements.
struct FakeQuantize {
  static constexpr std::string_view kName = "fake_quantize";
  int64_t axis;
  int64_t steps;
  double epsilon;

  void attributes(auto&& visit) {
    visit("axis", axis), visit("steps", steps), visit("epsilon", epsilon);
  }
  bool operator==(const FakeQuantize&) const = default;
};

/// (x), of bytes. Their fields of 2 or 4 bits, less half a field's range, as int8 along the last
/// axis. An uneven field of 4 bits gives its `level`.
struct Unpack {
  static constexpr std::string_view kName = "unpack";
  int64_t bits;
  bool high_first;
  bool is_uneven = false;

  /// What a field from -8 to 7 gives. Uneven levels go from -68 to 56, and lie closest near zero,
  /// as weights do.
  constexpr int level(int field) const {
    return is_uneven ? field * ((field < 0 ? -field : field) + 9) / 2 : field;
  }
  int64_t fields() const { return 8 / bits; }
  int64_t shift(int64_t field) const { return (high_first ? fields() - 1 - field : field) * bits; }
  void attributes(auto&& visit) {
    visit("bits", bits), visit("high_first", high_first), visit("is_uneven", is_uneven);
  }
  bool operator==(const Unpack&) const = default;
};

// Along axes

/// (x). The axes are ascending, and stay in the result with size 1.
struct Reduce {
  static constexpr std::string_view kName = "reduce";
  enum Kind : uint8_t { Sum, Mean, Product, Min, Max } kind;
  Dims axes;

  void attributes(auto&& visit) { visit("kind", kind), visit("axes", axes); }
  bool operator==(const Reduce&) const = default;
};

/// (x). The position of the first extreme, where NaN beats all. The axis stays with size 1.
struct ArgReduce {
  static constexpr std::string_view kName = "arg_reduce";
  bool largest;
  int64_t axis;

  void attributes(auto&& visit) { visit("largest", largest), visit("axis", axis); }
  bool operator==(const ArgReduce&) const = default;
};

/// (x). Running sums.
struct CumSum {
  static constexpr std::string_view kName = "cumsum";
  int64_t axis;

  void attributes(auto&& visit) { visit("axis", axis); }
  bool operator==(const CumSum&) const = default;
};

/// (x). The positions of the first `count` elements in sorted order, where NaN is the largest.
/// `Stable` keeps equal elements in order. `Top` breaks ties as PyTorch's `topk` does, and
/// `UnsortedTop` also leaves its choice in the order in which that finds it.
struct Sort {
  static constexpr std::string_view kName = "sort";
  enum Kind : uint8_t { Stable, Top, UnsortedTop } kind;
  int64_t axis;
  bool descending;
  Size count;
  void attributes(auto&& visit) {
    visit("kind", kind), visit("axis", axis), visit("descending", descending), visit("", count);
  }
  bool operator==(const Sort&) const = default;
};

/// (x). A row that is all minus infinity gives NaN, except that `Safe` gives zeros.
struct Softmax {
  static constexpr std::string_view kName = "softmax";
  enum Kind : uint8_t { Plain, Safe, Log } kind;
  int64_t axis;

  void attributes(auto&& visit) { visit("kind", kind), visit("axis", axis); }
  bool operator==(const Softmax&) const = default;
};

/// (x [..., C], scale [C], shift [C]). Layer norm if `centered`, else RMS norm, over the last axis.
struct Norm {
  static constexpr std::string_view kName = "norm";
  bool centered;
  double epsilon;

  void attributes(auto&& visit) { visit("centered", centered), visit("epsilon", epsilon); }
  bool operator==(const Norm&) const = default;
};

// Matmul and attention

/// (a [..., M, K], b [..., K, N]), whose leading axes broadcast.
struct MatMul {
  static constexpr std::string_view kName = "matmul";

  void attributes(auto&& /*visit*/) {}
  bool operator==(const MatMul&) const = default;
};

/// (q [B, H, M, D], k [B, G, N, D], v [B, G, N, E], mask), where H / G neighboring query heads
/// share a key head, and the mask broadcasts to [B, H, M, N].
/// It is softmax(q k' * scale + mask) v, with `Softmax::Safe` if `safe`.
struct Attention {
  static constexpr std::string_view kName = "attention";
  double scale;
  bool safe;

  void attributes(auto&& visit) { visit("scale", scale), visit("safe", safe); }
  bool operator==(const Attention&) const = default;
};

// Images: [N, C, ...] with one to three spatial axes

/// How a window slides along one spatial axis.
struct Window {
  int64_t size = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad_before = 0;
  int64_t pad_after = 0;

  /// From the first tap to the last.
  int64_t span() const { return ((size - 1) * dilation) + 1; }
  /// The input position that `tap` of the window at `output` reads. It may lie in the padding.
  int64_t source(int64_t output, int64_t tap) const {
    return (output * stride) + (tap * dilation) - pad_before;
  }
  bool operator==(const Window&) const = default;
};

/// (x, weight [O, C / groups, ...], bias [O]).
struct Convolution {
  static constexpr std::string_view kName = "convolution";
  std::vector<Window> windows;
  int64_t groups;

  void attributes(auto&& visit) { visit("windows", windows), visit("groups", groups); }
  bool operator==(const Convolution&) const = default;
};

/// (x, weight [C, O / groups, ...], bias [O]). The adjoint of a convolution with these windows.
/// Padding crops the result, and a negative `pad_after` extends it.
struct TransposedConvolution {
  static constexpr std::string_view kName = "transposed_convolution";
  std::vector<Window> windows;
  int64_t groups;

  void attributes(auto&& visit) { visit("windows", windows), visit("groups", groups); }
  bool operator==(const TransposedConvolution&) const = default;
};

/// (x). `Mean` counts only real elements, `PaddedMean` counts padding too, and `ArgMax` gives flat
/// spatial positions. With `ceil`, a last window may hang over the end of the padding.
struct Pool {
  static constexpr std::string_view kName = "pool";
  enum Kind : uint8_t { Max, ArgMax, Mean, PaddedMean } kind;
  std::vector<Window> windows;
  bool ceil;

  void attributes(auto&& visit) {
    visit("kind", kind), visit("windows", windows), visit("ceil", ceil);
  }
  bool operator==(const Pool&) const = default;
};

/// (x), resampled as PyTorch's `interpolate` does. `Area` is adaptive average pooling.
/// A factor of 0 stands for the ratio of the sizes.
struct Resize {
  static constexpr std::string_view kName = "resize";
  enum Kind : uint8_t { Nearest, NearestExact, Linear, Cubic, Area } kind;
  Shape sizes;
  std::vector<double> factors;
  bool align_corners;

  void attributes(auto&& visit) {
    visit("kind", kind), visit("", sizes), visit("factors", factors),
        visit("align_corners", align_corners);
  }
  bool operator==(const Resize&) const = default;
};

// Views

/// (x).
struct Reshape {
  static constexpr std::string_view kName = "reshape";
  Shape shape;

  void attributes(auto&& visit) { visit("", shape); }
  bool operator==(const Reshape&) const = default;
};

/// (x). Axis k of the result is axis `order[k]` of x.
struct Permute {
  static constexpr std::string_view kName = "permute";
  Dims order;

  void attributes(auto&& visit) { visit("order", order); }
  bool operator==(const Permute&) const = default;
};

/// (x), broadcast.
struct Expand {
  static constexpr std::string_view kName = "expand";
  Shape shape;

  void attributes(auto&& visit) { visit("", shape); }
  bool operator==(const Expand&) const = default;
};

/// (x). The step may be negative.
struct Slice {
  static constexpr std::string_view kName = "slice";
  int64_t axis;
  Size start;
  Size length;
  int64_t step;

  void attributes(auto&& visit) {
    visit("axis", axis), visit("start", start), visit("", length), visit("step", step);
  }
  bool operator==(const Slice&) const = default;
};

// Moving data

/// (x, part). x with a slice replaced. The step is positive.
struct Update {
  static constexpr std::string_view kName = "update";
  int64_t axis;
  Size start;
  int64_t step;

  void attributes(auto&& visit) { visit("axis", axis), visit("start", start), visit("step", step); }
  bool operator==(const Update&) const = default;
};

/// (parts...).
struct Concat {
  static constexpr std::string_view kName = "concat";
  int64_t axis;

  void attributes(auto&& visit) { visit("axis", axis); }
  bool operator==(const Concat&) const = default;
};

/// (x), with amounts for every axis, none negative.
struct Pad {
  static constexpr std::string_view kName = "pad";
  Shape before;
  Shape after;
  double value;

  void attributes(auto&& visit) {
    visit("before", before), visit("after", after), visit("value", value);
  }
  bool operator==(const Pad&) const = default;
};

/// (x, indices...). `x[:, ..., i, j]`: the indices, int64 and of one shape, address neighboring
/// axes from `axis` on, and their shape replaces those axes. A negative index counts from the end
/// if `wraps`. Any other index out of range fails the call.
struct Gather {
  static constexpr std::string_view kName = "gather";
  int64_t axis;
  bool wraps;

  void attributes(auto&& visit) { visit("axis", axis), visit("wraps", wraps); }
  bool operator==(const Gather&) const = default;
};

/// (x, updates, indices...). x with the elements that `Gather` would read replaced, or added to.
/// Of repeated indices, the last wins.
struct Scatter {
  static constexpr std::string_view kName = "scatter";
  int64_t axis;
  bool wraps;
  bool adds;

  void attributes(auto&& visit) { visit("axis", axis), visit("wraps", wraps), visit("adds", adds); }
  bool operator==(const Scatter&) const = default;
};

// Effects. They run although nothing uses their results, and before every node that follows them.

/// (condition). Fails the call with this message unless every element is true.
struct Check {
  static constexpr std::string_view kName = "check";
  std::string message;
  void attributes(auto&& visit) { visit("message", message); }
  bool operator==(const Check&) const = default;
};

/// (x), a rank-0 int64. Gives a symbol its value, so that later sizes can depend on data, as
/// `.item()` does for an unbacked SymInt.
/// A value outside the symbol's range fails the call.
struct BindSymbol {
  static constexpr std::string_view kName = "bind_symbol";
  Size symbol;
  void attributes(auto&& visit) { visit("symbol", symbol); }
  bool operator==(const BindSymbol&) const = default;
};

// Control flow, which control.h builds. A body sees the symbols of the graph around it.

using Body = std::shared_ptr<const Graph>;

/// (condition, inputs of the first body..., inputs of the second...). Runs the first body if the
/// rank-0 condition is true, and else the second.
struct If {
  static constexpr std::string_view kName = "if";
  std::array<Body, 2> bodies;
  void attributes(auto&& /*visit*/) {}
  bool operator==(const If&) const = default;
};

/// (condition, inputs of the body...). Runs the body while the rank-0 condition is true. The body
/// gives the next condition, and then the next values of its last inputs, which are the results.
struct Loop {
  static constexpr std::string_view kName = "loop";
  std::array<Body, 1> bodies;
  bool may_fold = true;  ///< Cleared once folding has failed, so that no copy tries again.
  void attributes(auto&& /*visit*/) {}
  bool operator==(const Loop&) const = default;
};

/// Code that only its own engine can run: an OpenVINO payload, or a `CustomCall`.
class OpaqueCode {
 public:
  virtual ~OpaqueCode() = default;
  /// How many nodes it was made of, or 0 if that is unknown.
  virtual int64_t node_count() const = 0;
};

/// (inputs...). Runs the code. Its `Result` nodes follow it directly.
///
/// The results that `loose` lists have their largest sizes, and are packed at the front. Their real
/// sizes are the last results, as int64 vectors.
struct Opaque {
  static constexpr std::string_view kName = "opaque";
  std::shared_ptr<const OpaqueCode> code;
  std::vector<TensorType> results;
  Dims loose = {};
  void attributes(auto&& visit) {
    for (TensorType& result : results) visit("", result.shape);
  }
  bool operator==(const Opaque&) const = default;
};

/// (an `If`, a `Loop` or an `Opaque`). One of its results.
struct Result {
  static constexpr std::string_view kName = "result";
  int64_t index;
  TensorType type;
  void attributes(auto&& visit) { visit("index", index), visit("", type.shape); }
  bool operator==(const Result&) const = default;
};

std::string_view to_string(Unary::Kind kind);
std::string_view to_string(Binary::Kind kind);
std::string_view to_string(Reduce::Kind kind);
std::string_view to_string(Sort::Kind kind);
std::string_view to_string(Softmax::Kind kind);
std::string_view to_string(Pool::Kind kind);
std::string_view to_string(Resize::Kind kind);

}  // namespace prim

/// Wraps the variant, so that its many copy and comparison functions are compiled once.
class Primitive {
 public:
  using Variant =
      std::variant<prim::Input, prim::Constant, prim::Iota, prim::SizeValue, prim::Random,
                   prim::Unary, prim::Binary, prim::Clamp, prim::Select, prim::Cast, prim::Bitcast,
                   prim::Quantize, prim::Dequantize, prim::FakeQuantize, prim::Unpack, prim::Reduce,
                   prim::ArgReduce, prim::CumSum, prim::Sort, prim::Softmax, prim::Norm,
                   prim::MatMul, prim::Attention, prim::Convolution, prim::TransposedConvolution,
                   prim::Pool, prim::Resize, prim::Reshape, prim::Permute, prim::Expand,
                   prim::Slice, prim::Update, prim::Concat, prim::Pad, prim::Gather, prim::Scatter,
                   prim::Check, prim::BindSymbol, prim::If, prim::Loop, prim::Opaque, prim::Result,
                   prim::Composite, prim::Fft, prim::Resample, prim::GridSample, prim::RoiAlign,
                   prim::EmbeddingBag, prim::ScatterReduce, prim::Scan, prim::Nonzero,
                   prim::SearchSorted, prim::Quickselect, prim::Factorize, prim::ApplyFactors>;

  template <typename P>
    requires requires { P::kName; }
  Primitive(P primitive)  // NOLINT(google-explicit-constructor)
      : variant_(std::in_place_type<P>, std::move(primitive)) {}
  Primitive(const Primitive& other);
  Primitive(Primitive&& other) noexcept;
  Primitive& operator=(const Primitive& other);
  Primitive& operator=(Primitive&& other) noexcept;
  ~Primitive();

  /// Null if it is another primitive.
  template <typename P>
  const P* as() const {
    return std::get_if<P>(&variant_);
  }
  template <typename... Ps>
  bool is() const {
    return (std::holds_alternative<Ps>(variant_) || ...);
  }
  decltype(auto) visit(auto&& visitor) const { return std::visit(visitor, variant_); }

  bool is_view() const { return is<prim::Reshape, prim::Permute, prim::Expand, prim::Slice>(); }
  bool is_elementwise() const {
    return is<prim::Unary, prim::Binary, prim::Clamp, prim::Select, prim::Cast>();
  }

  bool is_quantization() const {
    return is<prim::Quantize, prim::Dequantize, prim::FakeQuantize, prim::Unpack>();
  }

  /// Whether it is one of those that a `Composite` stands for, and only the CPU engine runs.
  bool is_fused() const {
    return is<prim::Fft, prim::Resample, prim::GridSample, prim::RoiAlign, prim::EmbeddingBag,
              prim::ScatterReduce, prim::Scan, prim::Nonzero, prim::SearchSorted, prim::Quickselect,
              prim::Factorize, prim::ApplyFactors>();
  }

  bool is_effect() const { return is<prim::Check, prim::BindSymbol>(); }
  /// Those of an `If` or a `Loop`, else none.
  std::span<const prim::Body> bodies() const;
  std::span<prim::Body> bodies();

  /// Such as "convolution". `Unary` and `Binary` go by their kinds.
  std::string_view name() const;
  /// The attributes that the result's type does not already show, as "axis=1 step=2".
  std::string attribute_text() const;
  // These four see the attributes, and not into bodies.
  bool has_fixed_sizes() const;
  void collect_symbols(Symbols& symbols) const;
  Primitive substitute(const Bindings& bindings) const;
  std::vector<Size*> sizes();
  size_t hash() const;
  bool operator==(const Primitive& other) const;

 private:
  Variant variant_;
};

}  // namespace taper
