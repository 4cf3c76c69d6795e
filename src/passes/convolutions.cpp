#include "passes/convolutions.h"

#include "passes/decompose.h"

namespace taper {
namespace {

/// A widely dilated filter on a small image has outer taps that never leave the padding.
Value drop_dead_taps(prim::Convolution op, Value x) {
  Value weight = x.operand(1);
  for (int64_t axis = 2; axis < x.rank(); ++axis) {
    prim::Window& window = op.windows[axis - 2];
    if (!x.operand(0).size(axis).is_fixed()) continue;
    const int64_t last_output = x.size(axis).value() - 1;
    int64_t first = 0;
    for (; window.size > 1 && window.pad_before >= window.dilation &&
           window.source(last_output, 0) < 0;
         ++first) {
      window.pad_before -= window.dilation;
      --window.size;
    }
    while (window.size > 1 && window.pad_after >= window.dilation &&
           window.source(0, window.size - 1) >= x.operand(0).size(axis).value()) {
      window.pad_after -= window.dilation;
      --window.size;
    }
    weight = slice(weight, axis, first, window.size);
  }
  return x.builder().add(op, {x.operand(0), weight, x.operand(2)});
}

}  // namespace

Value plain_convolution(Value x) {
  if (x.as<prim::TransposedConvolution>() != nullptr) return *decompose(x);
  const auto* op = x.as<prim::Convolution>();
  if (op == nullptr) return x;
  // Several filters for each channel are one filter for each copy of it.
  const int64_t outputs = x.size(1).value();
  if (op->groups > 1 && op->groups < outputs && x.operand(1).size(1) == 1) {
    const Value copies =
        move_axis(repeat_each(move_axis(x.operand(0), 1, -1), -1, outputs / op->groups), -1, 1);
    return x.builder().add(prim::Convolution{op->windows, outputs},
                           {copies, x.operand(1), x.operand(2)});
  }
  return drop_dead_taps(*op, x);
}

bool is_depthwise(const prim::Convolution& op, const TensorType& weight) {
  return op.groups > 1 && weight.shape[0] == op.groups && weight.shape[1] == 1;
}

}  // namespace taper
