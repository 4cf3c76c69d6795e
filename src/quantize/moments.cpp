#include "quantize/moments.h"

#include <algorithm>
#include <cmath>

#include "base/integers.h"
#include "base/layout.h"
#include "engines/cpu/cpu_engine.h"
#include "graph/ops.h"

namespace taper {
namespace {

constexpr int64_t kWidestBlock = 1536;
/// Of one call. Neighboring windows say much the same.
constexpr int64_t kMostWindows = 1024;

/// Where each tap of one window lies in a plane of the image, or -1 in the padding.
Dims window_taps(const prim::Convolution& op, const Tensor& images, const Dims& position) {
  Dims taps = {0};
  for (size_t axis = 0; axis < op.windows.size(); ++axis) {
    const int64_t size = images.shape()[axis + 2];
    Dims longer;
    for (const int64_t outer : taps) {
      for (int64_t tap = 0; tap < op.windows[axis].size; ++tap) {
        const int64_t at = op.windows[axis].source(position[axis], tap);
        longer.push_back(outer < 0 || at < 0 || at >= size ? -1 : (outer * size) + at);
      }
    }
    taps = std::move(longer);
  }
  return taps;
}

}  // namespace

Moments::Moments(int64_t columns, int64_t widest) : sums(columns) {
  const int64_t usual = ceil_div(columns, ceil_div(columns, widest));
  for (int64_t first = 0; first < columns; first += usual) {
    const int64_t width = std::min(usual, columns - first);
    blocks.push_back({first, width, std::vector<float>(width * width)});
  }
}

std::vector<float> Moments::mean_squares() const {
  std::vector<float> squares;
  for (const Block& block : blocks) {
    for (int64_t k = 0; k < block.width; ++k)
      squares.push_back(block.products[k * (block.width + 1)] / static_cast<float>(rows));
  }
  return squares;
}

void GramKernel::add(const float* rows, Moments::Block& block) {
  if (engine_ == nullptr) engine_ = make_cpu_engine(available_cores());
  std::unique_ptr<Executable>& executable = by_width_[block.width];
  if (executable == nullptr) {
    Builder builder;
    const Value x = builder.input({DType::Float32, {kRows, block.width}});
    executable = engine_->prepare(builder.finish({matmul(transpose(x, 0, 1), x)}), 0);
  }
  result_.resize(block.products.size());
  const void* input = rows;
  void* output = result_.data();
  executable->run({&input, 1}, {&output, 1}, nullptr);
  std::ranges::transform(block.products, result_, block.products.begin(), std::plus());
}

MomentCollector::MomentCollector(int64_t columns) : moments_(columns, kWidestBlock) {
  for (const Moments::Block& block : moments_.blocks)
    batches_.emplace_back(GramKernel::kRows * block.width);
}

bool MomentCollector::takes(const Layer& layer) {
  const auto* op = layer.node().op.as<prim::Convolution>();
  return layer.kind == Layer::Linear || (op != nullptr && op->groups == 1);
}

int64_t MomentCollector::footprint(int64_t columns) {
  return 4 * columns * (std::min(columns, kWidestBlock) + GramKernel::kRows);
}

void MomentCollector::add(const Layer& layer, const Tensor& input, GramKernel& kernel) {
  if (const auto* op = layer.node().op.as<prim::Convolution>())
    return add_windows(*op, input, kernel);
  Dims order = identity_order(std::ssize(input.shape()));
  if (layer.weight_operand == 0) std::swap(order.end()[-1], order.end()[-2]);
  const Tensor rows = contiguous(view_of(input, Layout::of(input).permute(order)));
  for (int64_t first = 0; first < rows.element_count(); first += std::ssize(moments_.sums))
    add_row(&rows.values<float>()[first], kernel);
}

void MomentCollector::add_windows(const prim::Convolution& op, const Tensor& images,
                                  GramKernel& kernel) {
  if (images.element_count() == 0) return;
  Dims counts;
  for (const prim::Window& window : op.windows) {
    const int64_t padded = images.shape()[counts.size() + 2] + window.pad_before + window.pad_after;
    counts.push_back(((padded - window.span()) / window.stride) + 1);
  }
  const int64_t channels = images.shape()[1];
  const int64_t plane = product(std::span(images.shape()).subspan(2));
  const int64_t windows = images.shape()[0] * product(counts);
  const std::span<const float> pixels = images.values<float>();
  std::vector<float> row(moments_.sums.size());
  Dims position(counts.size());
  for (int64_t k = 0; k < std::min(windows, kMostWindows); ++k) {
    // Multiples of the golden ratio spread evenly, where a fixed step might keep to a few columns.
    const double spread = std::fmod(static_cast<double>(moments_.rows) * 0.6180339887498949, 1);
    int64_t rest =
        windows > kMostWindows ? static_cast<int64_t>(spread * static_cast<double>(windows)) : k;
    for (int64_t axis = std::ssize(counts) - 1; axis >= 0; rest /= counts[axis--])
      position[axis] = rest % counts[axis];
    const Dims taps = window_taps(op, images, position);
    auto to = row.begin();
    for (int64_t channel = rest * channels; channel < (rest + 1) * channels; ++channel) {
      for (const int64_t tap : taps) *to++ = tap < 0 ? 0 : pixels[(channel * plane) + tap];
    }
    add_row(row.data(), kernel);
  }
}

void MomentCollector::add_row(const float* row, GramKernel& kernel) {
  for (size_t k = 0; k < moments_.sums.size(); ++k) moments_.sums[k] += row[k];
  for (size_t k = 0; k < batches_.size(); ++k) {
    const Moments::Block& block = moments_.blocks[k];
    std::copy_n(row + block.first, block.width, &batches_[k][waiting_ * block.width]);
  }
  ++moments_.rows;
  if (++waiting_ == GramKernel::kRows) flush(kernel);
}

void MomentCollector::flush(GramKernel& kernel) {
  for (size_t k = 0; k < batches_.size(); ++k) {
    Moments::Block& block = moments_.blocks[k];
    std::fill(batches_[k].begin() + (waiting_ * block.width), batches_[k].end(), 0);
    kernel.add(batches_[k].data(), block);
  }
  waiting_ = 0;
}

const Moments& MomentCollector::finish(GramKernel& kernel) {
  if (waiting_ > 0) flush(kernel);
  return moments_;
}

}  // namespace taper
