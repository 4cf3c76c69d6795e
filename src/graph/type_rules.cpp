// What each primitive requires of its operands, and the type of its result.
#include <algorithm>

#include "base/elements.h"
#include "base/integers.h"
#include "base/layout.h"
#include "graph/graph.h"
#include "graph/quant_params.h"

namespace taper {
namespace {

using namespace prim;

/// Past this, products of sizes and strides could overflow. No memory holds such a tensor.
constexpr int64_t kMaxElements = int64_t{1} << 48;
/// The same for the attributes of a window.
constexpr int64_t kMaxWindow = int64_t{1} << 24;

bool can_be(const Size& size, int64_t value) { return !never_equal(size, value); }

/// A rule rejects only what is wrong at every size. Each test of sizes goes through `may_equal` or
/// `may_be_at_most`, which note when the answer depends on the sizes.
class TypeRules {
 public:
  TypeRules(const Primitive& op, std::span<const TensorType* const> operands)
      : op_(op), operands_(operands) {}

  /// Whether the tests that the rule passed so far hold at every size.
  bool is_proven() const { return is_proven_; }

  TensorType operator()(const Input& input) const {
    expect_count(0);
    return input.type;
  }

  TensorType operator()(const Constant& constant) const {
    expect_count(0);
    return {constant.tensor.dtype(), to_shape(constant.tensor.shape())};
  }

  TensorType operator()(const Iota& iota) const {
    expect_count(0);
    return {DType::Int64, {iota.length}};
  }

  TensorType operator()(const SizeValue& /*size*/) const {
    expect_count(0);
    return {DType::Int64, {}};
  }

  TensorType operator()(const Random& random) const {
    expect_count(0);
    expect(is_float(random.type.dtype), "it gives floats");
    return random.type;
  }

  TensorType operator()(const Unary& unary) const {
    const TensorType& x = only();
    if (unary.kind == Unary::Not) {
      expect(!is_float(x.dtype), "it takes no floats");
    } else if (unary.kind == Unary::Neg || unary.kind == Unary::Abs) {
      expect(x.dtype != DType::Bool, "it takes no bool");
    } else {
      expect_floats(1);
    }
    return x;
  }

  TensorType operator()(const Binary& binary) const {
    expect_count(2);
    expect_one_dtype(0, 2);
    const DType dtype = at(0).dtype;
    if (binary.kind == Binary::Div || binary.kind == Binary::Atan2) expect_floats(2);
    if (binary.kind == Binary::ShiftLeft || binary.kind == Binary::ShiftRight)
      expect(is_integer(dtype), "it takes integers");
    if (binary.kind >= Binary::And && binary.kind <= Binary::Xor)
      expect(!is_float(dtype), "it takes no floats");
    if (binary.kind <= Binary::Pow) expect(dtype != DType::Bool, "it takes no bool");
    return {binary.compares() ? DType::Bool : dtype, broadcast(at(0).shape, at(1).shape)};
  }

  TensorType operator()(const Clamp& clamp) const {
    expect_floats(1);
    expect(clamp.low <= clamp.high, "its bounds are out of order");
    return at(0);
  }

  TensorType operator()(const Select& /*select*/) const {
    expect_count(3);
    expect(at(0).dtype == DType::Bool, "the condition must be bool");
    expect_one_dtype(1, 3);
    return {at(1).dtype, broadcast(broadcast(at(0).shape, at(1).shape), at(2).shape)};
  }

  TensorType operator()(const Cast& cast) const { return {cast.dtype, only().shape}; }

  TensorType operator()(const Bitcast& bitcast) const {
    TensorType result{bitcast.dtype, only().shape};
    const int64_t width = element_size(bitcast.dtype);
    if (width == element_size(at(0).dtype)) return result;
    expect_axis(0);
    const Size bytes = result.shape.back() * element_size(at(0).dtype);
    result.shape.back() = floor_div(bytes, width);
    expect(may_equal(result.shape.back() * width, bytes), "the last axis leaves bytes over");
    return result;
  }

  TensorType operator()(const Quantize& quantize) const {
    expect_blocks();
    expect(at(0).dtype == DType::Float32, "it takes float32");
    expect(is_integer(quantize.dtype), "it gives integers");
    const Bounds range = range_of(quantize.dtype);
    expect(quantize.low <= quantize.high && range.contains(quantize.low) &&
               range.contains(quantize.high),
           "its bounds do not suit its dtype");
    return {quantize.dtype, at(0).shape};
  }

  TensorType operator()(const Dequantize& /*dequantize*/) const {
    expect_blocks();
    expect(is_integer(at(0).dtype), "it takes integers");
    return {DType::Float32, at(0).shape};
  }

  TensorType operator()(const FakeQuantize& fake_quantize) const {
    expect(only().dtype == DType::Float32, "it takes float32");
    expect_axis(fake_quantize.axis);
    expect(fake_quantize.steps > 0 && fake_quantize.steps <= UINT8_MAX,
           "its steps do not fit in a byte");
    return at(0);
  }

  TensorType operator()(const Unpack& unpack) const {
    expect(only().dtype == DType::UInt8, "it takes uint8");
    expect_axis(0);
    expect(unpack.bits == 2 || unpack.bits == 4, "a field has 2 or 4 bits");
    expect(unpack.bits == 4 || !unpack.is_uneven, "an uneven field has 4 bits");
    TensorType result{DType::Int8, at(0).shape};
    result.shape.back() = result.shape.back() * unpack.fields();
    return result;
  }

  TensorType operator()(const Reduce& reduce) const {
    TensorType result = only();
    if (reduce.kind == Reduce::Mean) expect_floats(1);
    expect(reduce.kind >= Reduce::Min || result.dtype != DType::Bool, "it takes no bool");
    expect(std::ranges::adjacent_find(reduce.axes, std::greater_equal{}) == reduce.axes.end(),
           "an axis is repeated");
    for (const int64_t axis : reduce.axes) {
      expect_axis(axis);
      expect(reduce.kind < Reduce::Min || may_be_at_most(1, result.shape[axis]),
             "an empty axis has no extreme");
      result.shape[axis] = 1;
    }
    return result;
  }

  TensorType operator()(const ArgReduce& reduce) const {
    return {DType::Int64, (*this)(Reduce{Reduce::Max, {reduce.axis}}).shape};
  }

  TensorType operator()(const CumSum& cumsum) const {
    expect(only().dtype != DType::Bool, "it takes no bool");
    expect_axis(cumsum.axis);
    return at(0);
  }

  TensorType operator()(const Sort& sort) const {
    TensorType result{DType::Int64, only().shape};
    expect_axis(sort.axis);
    expect(sort.kind <= Sort::UnsortedTop, "the kind is unknown");
    expect(may_be_at_most(sort.count, result.shape[sort.axis]), "the axis has too few elements");
    result.shape[sort.axis] = sort.count;
    return result;
  }

  TensorType operator()(const Softmax& softmax) const {
    expect_floats(1);
    expect_axis(softmax.axis);
    return at(0);
  }

  TensorType operator()(const Norm& /*norm*/) const {
    expect_floats(3);
    expect_axis(0);
    const Shape channels = {at(0).shape.back()};
    expect(may_equal(at(1).shape, channels) && may_equal(at(2).shape, channels),
           "scale and shift must match the last axis");
    return at(0);
  }

  TensorType operator()(const MatMul& /*matmul*/) const {
    expect_count(2);
    expect_one_dtype(0, 2);
    const Shape& a = at(0).shape;
    const Shape& b = at(1).shape;
    expect(at(0).dtype != DType::Bool, "it takes no bool");
    expect(a.size() >= 2 && a.size() == b.size(), "it takes matrices of equal rank");
    expect(may_equal(a.back(), b.end()[-2]), "the inner sizes differ");
    Shape shape = broadcast({a.begin(), a.end() - 2}, {b.begin(), b.end() - 2});
    shape.insert(shape.end(), {a.end()[-2], b.back()});
    return {at(0).dtype, shape};
  }

  TensorType operator()(const Attention& /*attention*/) const {
    expect_floats(4);
    for (const TensorType* operand : operands_) expect(operand->rank() == 4, "it takes rank 4");
    const Shape& q = at(0).shape;
    const Shape& k = at(1).shape;
    const Shape& v = at(2).shape;
    expect(may_equal(k, {q[0], v[1], v[2], q[3]}) && may_equal(v[0], q[0]),
           "keys and values must match the queries");
    expect(may_be_at_most(1, k[1]) && may_equal(floor_div(q[1], k[1]) * k[1], q[1]),
           "the key heads must divide the query heads");
    const Shape scores = {q[0], q[1], q[2], k[2]};
    expect(may_equal(broadcast(scores, at(3).shape), scores), "the mask is larger than the scores");
    return {at(0).dtype, {q[0], q[1], q[2], v[3]}};
  }

  TensorType operator()(const Convolution& convolution) const {
    expect_filter(convolution.windows, convolution.groups);
    const Shape& weight = at(1).shape;
    expect(may_equal(at(0).shape[1], weight[1] * convolution.groups),
           "the input's channels do not match the weight");
    expect(may_equal(at(2).shape, {weight[0]}), "the bias does not match the weight");
    TensorType result = slide(convolution.windows, false);
    result.shape[1] = weight[0];
    return result;
  }

  TensorType operator()(const TransposedConvolution& convolution) const {
    expect_filter(convolution.windows, convolution.groups);
    TensorType result = at(0);
    expect(may_equal(result.shape[1], at(1).shape[0]),
           "the input's channels do not match the weight");
    result.shape[1] = at(1).shape[1] * convolution.groups;
    expect(may_equal(at(2).shape, {result.shape[1]}), "the bias does not match the weight");
    for (size_t k = 0; k < convolution.windows.size(); ++k) {
      const Window& window = convolution.windows[k];
      Size& size = result.shape[k + 2];
      size = ((size - 1) * window.stride) + window.span() - window.pad_before - window.pad_after;
      expect(may_be_at_most(1, size), "the padding leaves nothing");
    }
    return result;
  }

  TensorType operator()(const Pool& pool) const {
    expect_floats(1);
    expect_windows(pool.windows);
    for (const Window& window : pool.windows) {
      expect(window.pad_before == window.pad_after && 2 * window.pad_before <= window.span(),
             "the padding must be even, and at most half the window");
      expect(pool.kind <= Pool::ArgMax || window.dilation == 1, "a mean cannot be dilated");
    }
    TensorType result = slide(pool.windows, pool.ceil);
    if (pool.kind == Pool::ArgMax) result.dtype = DType::Int64;
    return result;
  }

  TensorType operator()(const Resize& resize) const {
    expect_floats(1);
    expect_image(resize.sizes.size());
    expect(resize.kind <= Resize::Area, "the kind is unknown");
    expect(resize.factors.size() == resize.sizes.size(), "it needs a factor for each size");
    expect(
        std::ranges::all_of(resize.factors,
                            [](double factor) { return factor == 0 || factor > 1.0 / kMaxWindow; }),
        "a factor is out of range");
    TensorType result = at(0);
    std::ranges::copy(resize.sizes, result.shape.begin() + 2);
    return result;
  }

  TensorType operator()(const Reshape& reshape) const {
    if (!may_equal(element_count(only().shape), element_count(reshape.shape))) {
      reject(fmt::format("it does not fit {}", to_string(reshape.shape)));
    }
    return {at(0).dtype, reshape.shape};
  }

  TensorType operator()(const Permute& permute) const {
    expect(std::ssize(permute.order) == only().rank() && is_permutation(permute.order),
           "the order is not a permutation of the axes");
    return {at(0).dtype, permuted(at(0).shape, permute.order)};
  }

  TensorType operator()(const Expand& expand) const {
    expect(may_equal(broadcast(only().shape, expand.shape), expand.shape),
           "it cannot shrink an axis");
    return {at(0).dtype, expand.shape};
  }

  TensorType operator()(const Slice& slice) const {
    TensorType result = only();
    expect_slice(slice);
    result.shape[slice.axis] = slice.length;
    return result;
  }

  TensorType operator()(const Update& update) const {
    expect_count(2);
    expect_parts_along(update.axis);
    expect(update.step > 0, "the step must be positive");
    expect_slice({update.axis, update.start, at(1).shape[update.axis], update.step});
    return at(0);
  }

  TensorType operator()(const Concat& concat) const {
    expect(!operands_.empty(), "it needs an operand");
    expect_parts_along(concat.axis);
    TensorType result = at(0);
    for (const TensorType* part : operands_.subspan(1)) {
      result.shape[concat.axis] = result.shape[concat.axis] + part->shape[concat.axis];
    }
    return result;
  }

  TensorType operator()(const Pad& pad) const {
    TensorType result = only();
    expect(pad.before.size() == result.shape.size() && pad.after.size() == result.shape.size(),
           "it needs amounts for each axis");
    for (int64_t axis = 0; axis < result.rank(); ++axis) {
      expect(may_be_at_most(0, pad.before[axis]) && may_be_at_most(0, pad.after[axis]),
             "an amount is negative");
      result.shape[axis] = pad.before[axis] + result.shape[axis] + pad.after[axis];
    }
    return result;
  }

  TensorType operator()(const Gather& gather) const { return gathered(gather.axis, 1); }

  TensorType operator()(const Scatter& scatter) const {
    const TensorType updates = gathered(scatter.axis, 2);
    expect_one_dtype(0, 2);
    expect(may_equal(at(1).shape, updates.shape), "the updates do not match the indices");
    return at(0);
  }

  TensorType operator()(const Check& /*check*/) const {
    expect(only().dtype == DType::Bool, "the condition must be bool");
    return flag();
  }

  TensorType operator()(const BindSymbol& /*bind*/) const {
    expect(only() == TensorType{DType::Int64, {}}, "it takes one int64");
    return flag();
  }

  TensorType operator()(const If& branch) const {
    expect_bodies();
    expect(branch.bodies[0]->outputs.size() == branch.bodies[1]->outputs.size(),
           "the branches give different numbers of results");
    for (size_t k = 0; k < branch.bodies[0]->outputs.size(); ++k) {
      expect(may_equal(branch.bodies[0]->output_type(k), branch.bodies[1]->output_type(k)),
             "the branches give results of different types");
    }
    return flag();
  }

  TensorType operator()(const Loop& loop) const {
    expect_bodies();
    const Graph& body = *loop.bodies[0];
    expect(!body.outputs.empty() && body.outputs.size() <= operands_.size() &&
               body.output_type(0) == flag(),
           "the body must give a condition and the carried values");
    for (size_t k = 1; k < body.outputs.size(); ++k) {
      expect(may_equal(body.output_type(k), at(operands_.size() - body.outputs.size() + k)),
             "the body changes the type of a carried value");
    }
    return flag();
  }

  TensorType operator()(const Opaque& /*code*/) const { return flag(); }

  TensorType operator()(const Result& result) const {
    expect_count(1);
    return result.type;
  }

  TensorType operator()(const Composite& /*marker*/) const {
    expect(operands_.size() > 1, "it needs a definition and an operand");
    return at(0);
  }

  TensorType operator()(const Fft& fft) const {
    expect_count(operands_.size() == 1 ? 1 : 2);
    expect(at(0).dtype == DType::Float32 && at(0).rank() > 0 && may_equal(at(0), *operands_.back()),
           "it takes float32 rows");
    expect(fft.has_kernel() && fft.count > 0 && fft.count <= fft.length &&
               may_be_at_most(at(0).shape.back(), fft.length),
           "the length is out of range");
    expect(fft.parts == 1 || fft.parts == 2, "a number has one or two parts");
    TensorType result = at(0);
    result.shape.back() = fft.count;
    result.shape.insert(result.shape.begin(), fft.parts);
    return result;
  }

  TensorType operator()(const Resample& resample) const {
    expect_count(3);
    expect_axis(resample.axis);
    const bool is_bytes = at(0).dtype == DType::UInt8;
    expect(is_bytes || at(0).dtype == DType::Float32, "it takes float32 or uint8");
    expect_operand(1, DType::Int64, 2);
    expect(may_equal(at(2), {is_bytes ? DType::Int32 : DType::Float32, at(1).shape}),
           "the weights do not match the positions");
    TensorType result = at(0);
    result.shape[resample.axis] = at(1).shape[0];
    return result;
  }

  TensorType operator()(const GridSample& sample) const {
    expect_sampled_image();
    expect_operand(1, DType::Float32, 4);
    const Shape& grid = at(1).shape;
    expect(may_equal(grid[0], at(0).shape[0]) && may_equal(grid[3], 2),
           "the grid does not suit the image");
    expect(sample.interpolation <= GridSample::Cubic && sample.padding <= GridSample::Reflection,
           "the mode is unknown");
    return {DType::Float32, {grid[0], at(0).shape[1], grid[1], grid[2]}};
  }

  TensorType operator()(const RoiAlign& align) const {
    expect_sampled_image();
    expect_operand(1, DType::Float32, 2);
    expect(may_equal(at(1).shape[1], 5), "a region has five numbers");
    expect(align.rows > 0 && align.columns > 0 && align.samples >= 0 &&
               align.samples <= RoiAlign::kMostSamples,
           "the bins are out of range");
    return {DType::Float32, {at(1).shape[0], at(0).shape[1], align.rows, align.columns}};
  }

  TensorType operator()(const EmbeddingBag& bag) const {
    expect_count(operands_.size() == 4 ? 4 : 3);
    expect_operand(0, DType::Float32, 2);
    expect_operand(1, DType::Int64, 1);
    expect_operand(2, DType::Int64, 1);
    expect(operands_.size() == 3 || may_equal(at(3), {DType::Float32, at(1).shape}),
           "the weights do not match the indices");
    expect(bag.mode <= EmbeddingBag::Max, "the mode is unknown");
    return {DType::Float32, {at(2).shape[0] - (bag.has_last_offset ? 1 : 0), at(0).shape[1]}};
  }

  TensorType operator()(const ScatterReduce& scatter) const {
    expect(scatter.kind <= ScatterReduce::Max, "the kind is unknown");
    return (*this)(Scatter{scatter.axis, false, false});
  }

  TensorType operator()(const Scan& scan) const {
    TensorType result = only();
    expect_axis(scan.axis);
    expect(scan.kind <= Scan::ArgMax, "the kind is unknown");
    if (scan.kind == Scan::LogSumExp) expect_floats(1);
    if (scan.kind >= Scan::ArgMin) result.dtype = DType::Int64;
    return result;
  }

  TensorType operator()(const Nonzero& /*nonzero*/) const {
    expect_count(1);
    expect_operand(0, DType::Bool, 1);
    return {DType::Int64, at(0).shape};
  }

  TensorType operator()(const SearchSorted& /*search*/) const {
    expect_count(2);
    expect_one_dtype(0, 2);
    expect_axis(0);
    const auto leading = [&](size_t k) {
      return Shape(at(k).shape.begin(), at(k).shape.end() - 1);
    };
    expect(at(0).rank() == 1 || (at(1).rank() > 0 && may_equal(leading(0), leading(1))),
           "the sequences do not match the goals");
    return {DType::Int64, at(1).shape};
  }

  TensorType operator()(const Quickselect& /*select*/) const {
    expect_count(2);
    expect_operand(0, at(0).dtype, 2);
    expect_operand(1, DType::Int64, 0);
    return {DType::Int64, {at(0).shape[0], 1}};
  }

  TensorType operator()(const Factorize& op) const {
    expect_matrices(1);
    const Shape& a = at(0).shape;
    expect(op.kind <= Factorize::FullSvd, "the kind is unknown");
    expect(op.kind < Factorize::Cholesky || op.kind > Factorize::Eigh || may_equal(a[1], a[2]),
           "it takes square matrices");
    Size total = 0;
    for (const Shape& factor : op.factor_shapes(a[1], a[2])) total = total + element_count(factor);
    return {at(0).dtype, {a[0], total}};
  }

  TensorType operator()(const ApplyFactors& op) const {
    expect(op.kind <= ApplyFactors::TransposedQ, "the kind is unknown");
    expect_matrices(op.kind < ApplyFactors::Lu ? 2 : 3);
    const Shape& a = at(0).shape;
    expect(may_equal(a[1], at(1).shape[1]) && (op.kind >= ApplyFactors::Q || may_equal(a[1], a[2])),
           "the factors do not suit the right-hand side");
    expect(op.kind < ApplyFactors::Lu ||
               (may_equal(at(2).shape[1], 1) && may_be_at_most(at(2).shape[2], min(a[1], a[2]))),
           "there are too many steps");
    return at(1);
  }

 private:
  bool may_equal(const Size& a, const Size& b) const {
    if (a == b) return true;
    is_proven_ = false;
    return !never_equal(a, b);
  }
  bool may_equal(const Shape& a, const Shape& b) const {
    return std::ranges::equal(a, b, [&](const Size& x, const Size& y) { return may_equal(x, y); });
  }
  bool may_equal(const TensorType& a, const TensorType& b) const {
    return a.dtype == b.dtype && may_equal(a.shape, b.shape);
  }
  bool may_be_at_most(const Size& a, const Size& b) const {
    const Bounds room = (b - a).bounds();
    if (room.min < 0) is_proven_ = false;
    return room.max >= 0;
  }

  /// The type of a condition, which also stands in where a node has no tensor to give.
  static TensorType flag() { return {DType::Bool, {}}; }

  void expect_bodies() const {
    expect(!operands_.empty() && at(0) == flag(), "the condition must be one bool");
    size_t next = 1;
    for (const Body& body : op_.bodies()) {
      for (const NodeId input : body->inputs) {
        expect(next < operands_.size() && may_equal((*body)[input].type, at(next)),
               "an operand does not suit the body");
        ++next;
      }
    }
    expect_count(next);
  }

  const TensorType& at(size_t index) const { return *operands_[index]; }

  const TensorType& only() const {
    expect_count(1);
    return at(0);
  }

  [[noreturn]] void reject(std::string_view reason) const {
    std::string types;
    for (const TensorType* operand : operands_)
      types += (types.empty() ? "" : ", ") + to_string(*operand);
    invalid("{}({}): {}", op_.name(), types, reason);
  }

  void expect(bool condition, std::string_view reason) const {
    if (!condition) reject(reason);
  }

  void expect_count(size_t count) const {
    expect(operands_.size() == count, "wrong number of operands");
  }
  void expect_axis(int64_t axis) const {
    expect(axis >= 0 && axis < at(0).rank(), "an axis is out of range");
  }

  void expect_operand(size_t index, DType dtype, int64_t rank) const {
    expect(at(index).dtype == dtype && at(index).rank() == rank,
           "an operand has the wrong dtype or rank");
  }

  void expect_matrices(size_t count) const {
    expect_count(count);
    for (size_t k = 0; k < count; ++k) {
      expect_operand(k, at(0).dtype == DType::Float64 ? DType::Float64 : DType::Float32, 3);
      expect(may_equal(at(k).shape[0], at(0).shape[0]), "the batches differ");
    }
  }

  /// Of the two operands, the first is float32 images that have pixels.
  void expect_sampled_image() const {
    expect_count(2);
    expect_operand(0, DType::Float32, 4);
    expect(may_be_at_most(1, at(0).shape[2]) && may_be_at_most(1, at(0).shape[3]),
           "the image has no pixels");
  }

  void expect_one_dtype(size_t begin, size_t end) const {
    for (size_t k = begin; k < end; ++k)
      expect(at(k).dtype == at(begin).dtype, "the dtypes differ");
  }

  void expect_floats(size_t count) const {
    expect_count(count);
    expect_one_dtype(0, count);
    if (!is_float(at(0).dtype))
      unsupported("{} takes floats, not {}", op_.name(), to_string(at(0).dtype));
  }

  void expect_blocks() const {
    expect_count(3);
    for (const TensorType* parameter : operands_.subspan(1)) {
      expect(parameter->dtype == DType::Float32 && parameter->rank() == at(0).rank(),
             "a scale or zero point must be float32, and of the same rank");
      for (int64_t axis = 0; axis < parameter->rank(); ++axis) {
        const Size& blocks = parameter->shape[axis];
        const Size& size = at(0).shape[axis];
        expect(blocks == size || blocks == 1 ||
                   (may_be_at_most(1, blocks) && may_equal(floor_div(size, blocks) * blocks, size)),
               "its blocks do not divide the tensor");
      }
    }
  }

  void expect_parts_along(int64_t axis) const {
    expect_axis(axis);
    expect_one_dtype(0, operands_.size());
    for (const TensorType* part : operands_) {
      Shape shape = part->shape;
      if (axis < part->rank()) shape[axis] = at(0).shape[axis];
      expect(may_equal(shape, at(0).shape), "the other axes differ");
    }
  }

  void expect_slice(const Slice& slice) const {
    expect_axis(slice.axis);
    expect(slice.step != 0, "the step is zero");
    if (slice.length.bounds().min <= 0) {
      is_proven_ = false;  // An empty slice may start anywhere.
      return;
    }
    for (const Size& end : {slice.start, slice.start + ((slice.length - 1) * slice.step)}) {
      expect(may_be_at_most(0, end) && may_be_at_most(end, at(0).shape[slice.axis] - 1),
             "the slice is out of range");
    }
  }

  void expect_image(size_t spatial) const {
    expect(spatial >= 1 && spatial <= 3 && at(0).shape.size() == spatial + 2,
           "the input has the wrong rank");
    for (size_t k = 0; k < spatial; ++k)
      expect(may_be_at_most(1, at(0).shape[k + 2]), "the image is empty");
  }

  void expect_windows(const std::vector<Window>& windows) const {
    expect_image(windows.size());
    for (const Window& w : windows) {
      expect(std::min({w.size, w.stride, w.dilation}) > 0 && w.pad_before >= 0 &&
                 w.pad_after > (op_.is<TransposedConvolution>() ? -kMaxWindow : -1) &&
                 std::max({w.size, w.stride, w.dilation, w.pad_before, w.pad_after}) < kMaxWindow,
             "a window's size, stride, dilation or padding is out of range");
    }
  }

  void expect_filter(const std::vector<Window>& windows, int64_t groups) const {
    expect_floats(3);
    expect_windows(windows);
    const Shape& weight = at(1).shape;
    expect(weight.size() == at(0).shape.size(), "the weight has the wrong rank");
    expect(groups > 0 && weight[0].value() % groups == 0, "the groups do not divide the channels");
    expect(may_be_at_most(1, element_count(weight)), "the weight is empty");
    for (size_t k = 0; k < windows.size(); ++k)
      expect(weight[k + 2] == windows[k].size, "the weight does not match the window");
  }

  Shape broadcast(Shape a, const Shape& b) const {
    expect(a.size() == b.size(), "the ranks differ");
    for (size_t axis = 0; axis < a.size(); ++axis) {
      if (a[axis] == b[axis] || b[axis] == 1) continue;
      expect(
          a[axis] == 1 || may_equal(a[axis], b[axis]) || can_be(a[axis], 1) || can_be(b[axis], 1),
          "the shapes do not broadcast");
      if (a[axis] == 1 || b[axis].is_fixed() || (can_be(a[axis], 1) && !can_be(b[axis], 1))) {
        a[axis] = b[axis];
      } else if (can_be(a[axis], 1)) {
        a[axis] = max(a[axis], b[axis]);
      }
    }
    return a;
  }

  TensorType slide(const std::vector<Window>& windows, bool ceil) const {
    TensorType result = at(0);
    for (size_t k = 0; k < windows.size(); ++k) {
      const Window& window = windows[k];
      const Size padded_before = result.shape[k + 2] + window.pad_before;
      const Size room = padded_before + window.pad_after - window.span();
      // Even with `ceil`, no window starts beyond the input.
      const Size count =
          ceil ? min(ceil_div(room, window.stride) + 1, ceil_div(padded_before, window.stride))
               : floor_div(room, window.stride) + 1;
      expect(may_be_at_most(1, count), "the window is larger than the image");
      result.shape[k + 2] = count;
    }
    return result;
  }

  TensorType gathered(int64_t axis, size_t first_index) const {
    expect(operands_.size() > first_index, "it needs an index");
    const auto indices = operands_.subspan(first_index);
    expect_axis(axis);
    expect_axis(axis + std::ssize(indices) - 1);
    for (const TensorType* index : indices) {
      expect(index->dtype == DType::Int64 && may_equal(index->shape, indices[0]->shape),
             "the indices must be int64 and of one shape");
    }
    TensorType result = at(0);
    const auto rest = result.shape.erase(result.shape.begin() + axis,
                                         result.shape.begin() + axis + std::ssize(indices));
    result.shape.insert(rest, indices[0]->shape.begin(), indices[0]->shape.end());
    return result;
  }

  const Primitive& op_;
  std::span<const TensorType* const> operands_;
  mutable bool is_proven_ = true;
};

}  // namespace

bool holds_at_every_size(const Primitive& op, std::span<const TensorType* const> operands) {
  const TypeRules rules(op, operands);
  const TensorType type = op.visit(rules);
  return rules.is_proven() &&
         std::ranges::all_of(type.shape, [](const Size& size) { return size.bounds().min >= 0; });
}

TensorType infer_type(const Primitive& op, std::span<const TensorType* const> operands) {
  const TypeRules rules(op, operands);
  TensorType type = op.visit(rules);
  if (type.rank() > kMaxRank)
    unsupported("a tensor has rank {}, and the limit is {}", type.rank(), kMaxRank);
  int64_t elements = 1;
  for (const Size& size : type.shape) {
    const Bounds bounds = size.bounds();
    if (bounds.max < 0)
      invalid("{} gives {}, which has a negative size", op.name(), to_string(type));
    elements = checked_mul(elements, std::max<int64_t>(bounds.min, 1));
  }
  if (elements > kMaxElements) unsupported("a tensor of {} is too large", to_string(type));
  return type;
}

}  // namespace taper
