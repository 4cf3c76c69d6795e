#include "engines/cpu/steps/quantized_gemm.h"

#include <cstring>

#include "engines/cpu/steps/requantizer.h"
#include "engines/cpu/steps/steps.h"

namespace taper::cpu {
namespace {

constexpr int64_t kQuantParamsBytes = sizeof(QuantParams);

/// For each region and matrix, the sum of each column's weights over the taps inside the image.
std::vector<float> sum_regions(const Tiling& tiling, const QuantizedMatrices& weights,
                               int64_t matrices, int64_t tap_length) {
  const int64_t columns = weights.packed.panels.padded_columns();
  const int64_t taps = weights.packed.format.k_size() / tap_length;
  std::vector<float> sums(matrices * tiling.regions.size() * columns);
  float* row = sums.data();
  for (const Tiling::Region& region : tiling.regions) {
    for (int64_t matrix = 0; matrix < matrices; ++matrix) {
      for (const Run& run : tiling.runs_of(region)) {
        for (int64_t tap = run.k / tap_length; tap < (run.k + run.length) / tap_length; ++tap) {
          const float* own = weights.tap_sums + (((matrix * taps) + tap) * columns);
          std::transform(row, row + columns, own, row, std::plus());
        }
      }
      row += columns;
    }
  }
  return sums;
}

/// Rows of uint8 with room for `k_size` elements. What lies beyond their own is multiplied by zero.
Place uint8_rows(Planner& planner, NodeId id, int64_t k_size) {
  const SmallDims shape = planner.shape(id);
  if (shape[1] == k_size) return planner.in_rows(id);
  const Place padded = planner.allocate(DType::UInt8, {shape[0], k_size}, {0, 1});
  planner.copy(padded.with(padded.layout.slice(1, 0, shape[1])), planner.place(id));
  return padded;
}

/// The same of a `FakeQuantize`, with each row's `QuantParams` before it.
Place quantized_rows(Planner& planner, NodeId id, int64_t k_size) {
  const Node& node = planner.graph()[id];
  const prim::FakeQuantize op = *node.op.as<prim::FakeQuantize>();
  const Place floats = planner.contiguous(node.operands[0]);
  const Place whole =
      planner.allocate(DType::UInt8, {floats.shape()[0], kQuantParamsBytes + k_size}, {0, 1});
  const Place bytes = whole.with(whole.layout.slice(1, kQuantParamsBytes, k_size));
  planner.add_step(planner.label("quantize {}", floats.shape()), [=](const Frame& frame) {
    const size_t length = floats.shape()[1];
    const int64_t rows = floats.shape()[0];
    const float* x = frame.floats(floats);
    const QuantParams shared =
        op.axis == 0 ? dynamic_quant_params(op, std::span(x, rows * length)) : QuantParams();
    frame.for_each_range(rows, floats.shape()[1], [&](Interval range, int /*thread*/) {
      for (int64_t k = range.begin; k < range.end; ++k) {
        const std::span row(x + (k * length), length);
        const QuantParams params = op.axis == 0 ? shared : dynamic_quant_params(op, row);
        auto* out = frame.integers(bytes) + (k * bytes.strides()[0]);
        std::memcpy(out - kQuantParamsBytes, &params, kQuantParamsBytes);
        quantize_floats(row.data(), {params, 0, static_cast<int32_t>(op.steps)}, {out, length});
      }
    });
  });
  return bytes;
}

/// Layers that need no padding share them.
Place shared_quantized_rows(Planner& planner, NodeId id, int64_t k_size) {
  const auto make = [&] { return quantized_rows(planner, id, k_size); };
  return k_size == planner.shape(id)[1] ? planner.derived(id, "quantized rows", make) : make();
}

}  // namespace

Int8Scaler int8_scaler(Planner& planner, const Group& group, const Tiling& tiling,
                       const QuantizedMatrices& weights, int64_t matrices, int64_t tap_length) {
  const Graph& graph = planner.graph();
  const Panels& panels = weights.packed.panels;
  const int64_t padded = panels.padded_columns();
  const int64_t slots = padded * matrices;
  const auto weight_sums = [&] { return sum_regions(tiling, weights, matrices, tap_length); };
  if (!group.quantizer) {
    return
        [=, sums = planner.cached(group.head(), {"weight sums", tiling.taps}, weight_sums).data(),
         params = uint8_params(graph, graph[group.head()].operands[0])](
            const Frame& /*frame*/, const Destination& /*to*/, const BatchItem& item) {
          return Int8Scaling{params ? &*params : nullptr, sums + (item.matrix * padded), slots, {}};
        };
  }
  const Requantizer& requantizer = planner.cached(group.head(), {"requantizer", tiling.taps}, [&] {
    const int64_t columns = panels.columns();
    Dims channels(slots);
    for (int64_t slot = 0; slot < slots; ++slot)
      channels[slot] = slot % padded < columns ? (slot / padded * columns) + (slot % padded) : -1;
    return Requantizer(graph, group, channels, weight_sums());
  });
  return [padded, &requantizer](const Frame& frame, const Destination& to, const BatchItem& item) {
    return Int8Scaling{nullptr, nullptr, 0,
                       requantizer.at(frame, to, item.output, item.matrix * padded)};
  };
}

Gemm quantized_matmul(Planner& planner, const QuantizedWeight& weight, const Group& group) {
  const NodeId left = planner.graph()[group.head()].operands[0];
  const QuantizedMatrices weights =
      pack_quantized(planner, weight, {}, group.is_int8, planner.shape(left)[0]);
  const int64_t k_size = group.is_int8 ? weights.packed.format.k_size() : weight.k_size();
  const std::optional<QuantParams> params = uint8_params(planner.graph(), left);
  const Place input = !group.is_int8 ? planner.in_rows(left)
                      : params ? uint8_rows(planner, planner.graph()[left].operands[0], k_size)
                               : shared_quantized_rows(planner, left, k_size);
  const GemmRows rows = matrix_rows(planner, input, k_size, weights.packed);
  return {planner.label("x int{} matmul {} x {}", weights.packed.format.bits, planner.shape(left),
                        planner.shape(weight.id())),
          rows, weights.packed, Destination(planner, group, group.bias, {0, 1}),
          group.is_int8 ? int8_scaler(planner, group, *rows.tiling, weights, 1, k_size) : nullptr};
}

void plan(Planner& planner, const prim::FakeQuantize& op, const Group& group) {
  const Place x = planner.contiguous(planner.graph()[group.head()].operands[0]);
  const SmallDims order = row_major_order(x.layout.rank());
  const Place bytes = planner.allocate(DType::UInt8, x.shape(), order);
  const Place out = planner.result(group.result(), order);
  const int64_t length = product(std::span(x.shape()).subspan(op.axis));
  planner.add_step(planner.label("fake_quantize {}", x.shape()), [=](const Frame& frame) {
    frame.for_each_range(
        x.layout.element_count() / length, length, [&](Interval blocks, int /*thread*/) {
          for (int64_t start = blocks.begin * length; start < blocks.end * length;
               start += length) {
            const std::span steps(static_cast<uint8_t*>(frame.base(bytes)) + start, length);
            const QuantParams params =
                dynamic_quant_params(op, {frame.floats(x) + start, steps.size()});
            quantize_floats(frame.floats(x) + start, {params, 0, static_cast<int32_t>(op.steps)},
                            steps);
            dequantize_uint8(steps.data(), params, {frame.floats(out) + start, steps.size()});
          }
        });
  });
}

}  // namespace taper::cpu
