#include "graph/resampling.h"

#include <algorithm>
#include <cmath>

#include "base/integers.h"
#include "base/memory_limit.h"

namespace taper {
namespace {

using prim::Resize;

double cubic_weight(double distance) {
  if (distance <= 1) return ((((kCubic + 2) * distance) - (kCubic + 3)) * distance * distance) + 1;
  return kCubic * (((((distance - 5) * distance) + 8) * distance) - 4);
}

}  // namespace

std::vector<std::vector<Tap>> resize_taps(const Resize& resize, size_t axis, int64_t input_size) {
  const int64_t output_size = resize.sizes[axis].value();
  const auto inside = [&](int64_t source) {
    return std::clamp<int64_t>(source, 0, input_size - 1);
  };
  const auto floor = [](float position) { return static_cast<int64_t>(std::floor(position)); };

  // Positions are in single precision, as PyTorch's are: rounding decides which pixel is nearest.
  float step = static_cast<float>(input_size) / static_cast<float>(output_size);
  if (resize.align_corners) {
    step = static_cast<float>(input_size - 1) /
           static_cast<float>(std::max<int64_t>(output_size - 1, 1));
  } else if (resize.factors[axis] > 0) {
    step = static_cast<float>(1 / resize.factors[axis]);
  }

  require_memory(
      static_cast<double>((6 * output_size) + (resize.kind == Resize::Area ? input_size : 0)),
      sizeof(Tap));
  std::vector<std::vector<Tap>> all(output_size);
  for (int64_t output = 0; output < output_size; ++output) {
    const float corner = step * static_cast<float>(output);
    const float center = step * (static_cast<float>(output) + 0.5F);
    const float position = resize.align_corners ? corner : center - 0.5F;
    std::vector<Tap>& taps = all[output];
    switch (resize.kind) {
      case Resize::Nearest: taps = {{inside(floor(corner)), 1}}; break;
      case Resize::NearestExact: taps = {{inside(floor(center)), 1}}; break;
      case Resize::Linear: {
        const float clamped =
            input_size == output_size ? static_cast<float>(output) : std::max(position, 0.0F);
        const int64_t left = inside(floor(clamped));
        const double fraction = std::min(clamped - static_cast<float>(left), 1.0F);
        taps = {{left, 1 - fraction}, {inside(left + 1), fraction}};
        break;
      }
      case Resize::Cubic:
        for (int64_t source = floor(position) - 1; source <= floor(position) + 2; ++source) {
          taps.push_back(
              {inside(source), cubic_weight(std::abs(static_cast<double>(source) - position))});
        }
        break;
      case Resize::Area: {
        const Interval area{output * input_size / output_size,
                            ceil_div((output + 1) * input_size, output_size)};
        for (int64_t source = area.begin; source < area.end; ++source) {
          taps.push_back({source, 1.0 / static_cast<double>(area.size())});
        }
        break;
      }
    }
  }
  return all;
}

}  // namespace taper
