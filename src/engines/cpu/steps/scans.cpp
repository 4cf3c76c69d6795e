// Steps in which each element depends on those before it: running results, compaction and draws.
#include <numbers>
#include <numeric>

#include "engines/cpu/steps/rows.h"
#include "engines/cpu/steps/steps.h"
#include "graph/random_stream.h"
#include "graph/scalar_math.h"

namespace taper::cpu {
namespace {

double log_add_exp(double a, double b) {
  if (a == b) return a + std::numbers::ln2;  // Their difference would be NaN if they are infinite.
  return (a > b ? a : b) + std::log1p(std::exp(-std::abs(a - b)));
}

template <typename T>
void find_running_extremes(std::span<T> row, bool largest, std::span<int64_t> positions) {
  int64_t found = 0;
  T best = row[0];
  for (int64_t k = 0; k < std::ssize(row); ++k) {
    if (is_nan(row[k]) || (largest ? row[k] >= best : row[k] <= best)) best = row[k], found = k;
    positions[k] = found;
  }
}

void draw_normal_floats(Draws draws, Interval range, float* all) {
  std::array<float, 1024> angles;
  for (int64_t first = range.begin; first < range.end; first += std::ssize(angles)) {
    const std::span radii(all + first, std::min<int64_t>(std::ssize(angles), range.end - first));
    for (size_t k = 0; k < radii.size(); ++k) {
      radii[k] = static_cast<float>(1 - draws.uniform(2 * (first + k)));
      angles[k] = static_cast<float>(2 * std::numbers::pi * draws.uniform((2 * (first + k)) + 1));
    }
    unary_floats(prim::Unary::Log, radii.data(), radii);
    for (float& x : radii) x *= -2;
    unary_floats(prim::Unary::Sqrt, radii.data(), radii);
    unary_floats(prim::Unary::Cos, angles.data(), std::span(angles).first(radii.size()));
    binary_floats(prim::Binary::Mul, radii.data(), angles.data(), radii);
  }
}

}  // namespace

void plan(Planner& planner, const prim::CumSum& op, const Group& group) {
  add_wide_rows(planner, "cumsum", Rows(planner, group, op.axis),
                []<typename T>(const Frame& /*frame*/, std::span<T> row, auto /*spare*/) {
                  std::partial_sum(row.begin(), row.end(), row.begin(),
                                   [](T a, T b) { return wrapping_add(a, b); });
                  return row;
                });
}

[[gnu::cold]] void plan(Planner& planner, const prim::Scan& op, const Group& group) {
  const std::string name = planner.label("running {}", to_string(op.kind));
  const Rows rows(planner, group, op.axis);
  if (op.kind >= prim::Scan::ArgMin) {
    return add_wide_rows(planner, name, rows,
                         [op](const Frame& /*frame*/, auto row, std::span<int64_t> positions) {
                           find_running_extremes(row, op.kind == prim::Scan::ArgMax, positions);
                           return positions;
                         });
  }
  add_wide_rows(planner, name, rows,
                [op]<typename T>(const Frame& /*frame*/, std::span<T> row, auto /*spare*/) {
                  if (op.kind == prim::Scan::Product) {
                    std::partial_sum(row.begin(), row.end(), row.begin(),
                                     [](T a, T b) { return wrapping_mul(a, b); });
                  } else if constexpr (std::is_floating_point_v<T>) {
                    std::partial_sum(row.begin(), row.end(), row.begin(), log_add_exp);
                  }
                  return row;
                });
}

void plan(Planner& planner, const prim::Nonzero& /*op*/, const Group& group) {
  const Address flags = planner.contiguous_address(planner.graph()[group.head()].operands[0]);
  const Place result = planner.result(group.result(), {0});
  planner.add_step(planner.label("nonzero {}", result.shape()), [=](const Frame& frame) {
    const uint8_t* is_set = frame.integers(flags);
    const std::span positions(static_cast<int64_t*>(frame.base(result)), result.shape()[0]);
    int64_t count = 0;
    for (int64_t k = 0; k < std::ssize(positions); ++k) {
      positions[count] = k;
      count += is_set[k] != 0 ? 1 : 0;
    }
    std::ranges::fill(positions.subspan(count), 0);
  });
}

/// It draws what the reference engine draws, but transforms float32 as such.
void plan(Planner& planner, const prim::Random& op, const Group& group) {
  const Place result = planner.result(group.result(), row_major_order(op.type.rank()));
  const int64_t count = result.layout.element_count();
  planner.add_step(
      planner.label("random {}", result.shape()), [=, is_normal = op.normal](const Frame& frame) {
        const Draws draws = RandomStream::current().take(count);
        frame.for_each_range(count, is_normal ? 8 : 2, [&](Interval range, int /*thread*/) {
          auto* const doubles = reinterpret_cast<double*>(frame.bytes(result));
          if (result.dtype == DType::Float64) {
            for (int64_t k = range.begin; k < range.end; ++k)
              doubles[k] = is_normal ? draws.normal(k) : draws.uniform(k);
          } else if (is_normal) {
            draw_normal_floats(draws, range, frame.floats(result));
          } else {
            for (int64_t k = range.begin; k < range.end; ++k)
              frame.floats(result)[k] =
                  static_cast<float>(draws.uniform(k, std::numeric_limits<float>::digits));
          }
        });
      });
}

}  // namespace taper::cpu
