// Kernels that slide windows over images.
#include <algorithm>
#include <limits>

#include "graph/reference/kernels.h"
#include "graph/resampling.h"
#include "graph/scalar_math.h"

namespace taper::reference {
namespace {

using prim::Pool;
using prim::Window;

/// One tap of one window, as flat spatial positions.
struct Link {
  int64_t window;
  int64_t tap;
  int64_t pixel;  ///< Or -1 in the padding.
};

/// Every tap that lies in the image or its padding. Each window's taps are in order.
std::vector<Link> links(const std::vector<Window>& windows, const Dims& image,
                        const Dims& positions) {
  std::vector<Link> found = {{0, 0, 0}};
  for (size_t axis = 0; axis < windows.size(); ++axis) {
    const Window& window = windows[axis];
    const int64_t size = image[axis + 2];
    require_memory(static_cast<double>(found.size()) * static_cast<double>(positions[axis + 2]) *
                       static_cast<double>(window.size),
                   sizeof(Link));
    std::vector<Link> longer;
    for (const Link& link : found) {
      for (int64_t position = 0; position < positions[axis + 2]; ++position) {
        for (int64_t tap = 0; tap < window.size; ++tap) {
          const int64_t source = window.source(position, tap);
          if (source >= size + std::max<int64_t>(window.pad_after, 0)) break;
          const bool inside = link.pixel >= 0 && source >= 0 && source < size;
          longer.push_back({(link.window * positions[axis + 2]) + position,
                            (link.tap * window.size) + tap,
                            inside ? (link.pixel * size) + source : -1});
        }
      }
    }
    found = std::move(longer);
  }
  return found;
}

int64_t area(const Dims& shape) { return product(std::span(shape).subspan(2)); }

/// The elements of a tensor that is reshaped and then permuted.
std::vector<double> rearranged(const Tensor& tensor, const Dims& shape, const Dims& order) {
  return widen<double>(view_of(contiguous(tensor), Layout::contiguous(shape).permute(order)));
}

/// Each link adds a pixel's channels, times the matrix of its tap, to those of its window.
Tensor convolve(const std::vector<Window>& windows, int64_t groups, bool transposed,
                const Call& call) {
  const Dims& input = call[0].shape();
  std::vector<Link> all =
      transposed ? links(windows, call.shape, input) : links(windows, input, call.shape);
  std::erase_if(all, [](const Link& link) { return link.pixel < 0; });
  for (Link& link : all) {
    if (transposed) std::swap(link.window, link.pixel);
  }
  // One matrix at a time stays in the cache.
  std::ranges::stable_sort(all, {}, &Link::tap);

  const int64_t inputs = input[1] / groups;
  const int64_t outputs = call.shape[1] / groups;
  const int64_t taps = area(call[1].shape());
  const Dims order = channels_last_order(std::ssize(input));
  const auto x = rearranged(call[0], input, order);
  const auto matrices = transposed
                            ? rearranged(call[1], {groups, inputs, outputs, taps}, {3, 0, 1, 2})
                            : rearranged(call[1], {groups, outputs, inputs, taps}, {3, 0, 2, 1});
  const Dims shape = permuted(call.shape, order);
  Layout repeated = {shape, Dims(shape.size())};
  repeated.strides.back() = call[2].strides()[0];
  std::vector<double> result = widen<double>(view_of(call[2], repeated));
  for (int64_t image = 0; image < input[0]; ++image) {
    for (const Link& link : all) {
      poll_cancellation();
      const double* from = x.data() + (((image * area(input)) + link.pixel) * input[1]);
      double* to = &result[((image * area(call.shape)) + link.window) * call.shape[1]];
      for (int64_t group = 0; group < groups; ++group) {
        add_gemv<double>(std::span(from + (group * inputs), inputs),
                         matrices.data() + (((link.tap * groups) + group) * inputs * outputs),
                         std::span(to + (group * outputs), outputs));
      }
    }
  }
  return contiguous(view_of(narrow(result, call.dtype, shape), Layout::dense(call.shape, order)));
}

/// What one window of a pool has seen.
struct Tally {
  double best = -std::numeric_limits<double>::infinity();
  int64_t best_pixel = -1;
  double sum = 0;
  double real = 0;
  double padded = 0;

  void add(const double* image, int64_t pixel) {
    ++padded;
    if (pixel < 0) return;
    ++real;
    sum += image[pixel];
    if (best_pixel < 0 || image[pixel] > best || is_nan(image[pixel])) {
      best = image[pixel];
      best_pixel = pixel;
    }
  }

  double result(Pool::Kind kind) const {
    if (kind == Pool::Max || kind == Pool::ArgMax)
      return kind == Pool::Max ? best : static_cast<double>(best_pixel);
    return sum / (kind == Pool::Mean ? real : padded);
  }
};

}  // namespace

Tensor compute(const prim::Convolution& op, const Call& call) {
  return convolve(op.windows, op.groups, false, call);
}

Tensor compute(const prim::TransposedConvolution& op, const Call& call) {
  return convolve(op.windows, op.groups, true, call);
}

Tensor compute(const Pool& op, const Call& call) {
  const auto x = widen<double>(call[0]);
  const std::vector<Link> all = links(op.windows, call[0].shape(), call.shape);
  require_memory(static_cast<double>(product(call.shape)), sizeof(double));
  std::vector<double> result;
  for (size_t first = 0; first < x.size(); first += area(call[0].shape())) {
    poll_cancellation();
    std::vector<Tally> tallies = limited_vector<Tally>(area(call.shape));
    for (const Link& link : all) tallies[link.window].add(&x[first], link.pixel);
    for (const Tally& tally : tallies) result.push_back(tally.result(op.kind));
  }
  return narrow(result, call.dtype, call.shape);
}

Tensor compute(const prim::Resize& op, const Call& call) {
  std::vector<double> x = widen<double>(call[0]);
  Dims shape = call[0].shape();
  for (int64_t axis = 2; axis < std::ssize(shape); ++axis) {
    const Around from(shape, axis);
    const auto taps = resize_taps(op, axis - 2, shape[axis]);
    shape[axis] = call.shape[axis];
    const Around to(shape, axis);
    std::vector<double> resized = limited_vector<double>(product(shape));
    for (int64_t line = 0; line < to.lines(); ++line) {
      for (int64_t k = 0; k < to.length; ++k) {
        for (const Tap& tap : taps[k])
          resized[to.at(line, k)] += tap.weight * x[from.at(line, tap.source)];
      }
    }
    x = std::move(resized);
  }
  return narrow(x, call.dtype, call.shape);
}

}  // namespace taper::reference
