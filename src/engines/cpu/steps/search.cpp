// Binary searches, and selection as PyTorch does it.
#include <numeric>

#include "engines/cpu/steps/rows.h"
#include "engines/cpu/steps/source.h"
#include "engines/cpu/steps/steps.h"
#include "graph/scalar_math.h"

namespace taper::cpu {
namespace {

/// Searches for a few goals in step and without branches, so that their loads overlap. It probes
/// the elements that PyTorch does, which matters if a sequence holds NaN.
template <typename T>
void find_insertion_points(std::span<const T> sequence, bool right, std::span<const T> goals,
                           int64_t* lows) {
  std::array<int64_t, 64> highs;
  std::fill_n(lows, goals.size(), 0);
  highs.fill(std::ssize(sequence));
  for (size_t left = sequence.size(); left > 0; left /= 2) {
    for (size_t k = 0; k < goals.size(); ++k) {
      const int64_t middle = (lows[k] + highs[k]) >> 1;
      const T candidate = sequence[std::min<int64_t>(middle, std::ssize(sequence) - 1)];
      const int64_t stays = int64_t{lows[k] == highs[k]} |
                            int64_t{right ? candidate > goals[k] : candidate >= goals[k]};
      const int64_t rises = stays - 1;  // All bits, or none.
      lows[k] += (middle + 1 - lows[k]) & rises;
      highs[k] -= (highs[k] - middle) & ~rises;
    }
  }
}

/// Hoare's selection with a median-of-three pivot. Of equal elements, it picks the one that
/// aten/rules/tensor/quickselect.cpp does.
template <typename T>
int64_t select_position(std::span<T> row, std::span<int64_t> positions, int64_t place) {
  std::iota(positions.begin(), positions.end(), 0);
  const auto swap = [&](int64_t a, int64_t b) {
    std::swap(row[a], row[b]);
    std::swap(positions[a], positions[b]);
  };
  const auto sort_pair = [&](int64_t a, int64_t b) {
    if (beats(row[a], row[b], true)) swap(a, b);
  };
  int64_t low = 0;
  int64_t high = std::ssize(row) - 1;
  while (low + 1 < high) {
    swap((low + high) / 2, low + 1);
    sort_pair(low + 1, high);
    sort_pair(low, high);
    sort_pair(low + 1, low);
    const T pivot = row[low];
    int64_t rise = low + 1;
    int64_t fall = high;
    while (true) {
      for (++rise; beats(pivot, row[rise], true);) ++rise;
      for (--fall; beats(row[fall], pivot, true);) --fall;
      if (fall < rise) break;
      swap(rise, fall);
    }
    swap(low, fall);
    if (fall <= place) low = rise;
    if (fall >= place) high = fall - 1;
  }
  if (low + 1 == high) sort_pair(low, high);
  return positions[std::clamp<int64_t>(place, 0, std::ssize(row) - 1)];
}

}  // namespace

void plan(Planner& planner, const prim::SearchSorted& op, const Group& group) {
  const Node& node = planner.graph()[group.head()];
  const Place stored = planner.contiguous(node.operands[0]);
  const bool is_native = stored.dtype == DType::Float32 || element_size(stored.dtype) == 8;
  const Place sequences =
      is_native ? stored : planner.allocate(DType::Int64, {stored.layout.element_count()}, {0});
  const Address goals = planner.contiguous_address(node.operands[1]);
  const Place result = planner.result(group.result(), row_major_order(node.type.rank()));
  const int64_t length = stored.shape().back();
  const int64_t count = result.layout.element_count();
  const int64_t goals_for_each = stored.layout.rank() == 1 ? count : result.shape().back();
  planner.add_step(
      planner.label("search {} in {}", result.shape(), stored.shape()), [=](const Frame& frame) {
        const auto run_as = [&]<typename T>(T) {
          const std::span all(reinterpret_cast<T*>(frame.bytes(sequences)),
                              stored.layout.element_count());
          if (!is_native) widen_run(stored.dtype, frame.bytes(stored), all);
          frame.for_each_range(count, 32, [&](Interval range, int /*thread*/) {
            std::array<T, 64> wide;
            for (int64_t at = range.begin; at < range.end;) {
              const int64_t row = at / goals_for_each;
              const std::span some = std::span(wide).first(std::min<int64_t>(
                  {std::ssize(wide), range.end - at, ((row + 1) * goals_for_each) - at}));
              widen_run(stored.dtype, frame.bytes(goals) + (at * element_size(stored.dtype)), some);
              find_insertion_points<T>(all.subspan(row * length, length), op.right, some,
                                       static_cast<int64_t*>(frame.base(result)) + at);
              at += std::ssize(some);
            }
          });
        };
        if (!is_float(stored.dtype)) return run_as(int64_t{});
        stored.dtype == DType::Float64 ? run_as(double{}) : run_as(float{});
      });
}

void plan(Planner& planner, const prim::Quickselect& /*op*/, const Group& group) {
  const Address place = planner.contiguous_address(planner.graph()[group.head()].operands[1]);
  const Rows rows(planner, group, 1);
  require(rows.length > 0, "an empty row has no element to select");
  add_wide_rows(planner, "quickselect", rows,
                [place](const Frame& frame, auto row, std::span<int64_t> positions) {
                  positions[0] = select_position(
                      row, positions, *reinterpret_cast<const int64_t*>(frame.bytes(place)));
                  return positions.first(1);
                });
}

}  // namespace taper::cpu
