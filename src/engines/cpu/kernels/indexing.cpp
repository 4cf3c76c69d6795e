// Indices, gathers and scatters. The compiler vectorizes the plain loops.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engines/cpu/kernels/indexing.cpp"
#include <hwy/foreach_target.h>
// They must come after foreach_target.h.
#include "base/elements.h"
#include "engines/cpu/kernels/bytes-inl.h"
#include "graph/scalar_math.h"

HWY_BEFORE_NAMESPACE();
namespace taper::cpu::HWY_NAMESPACE {
namespace {

HWY_INLINE bool extend_by_stride(const IndexRun run, int64_t stride, std::span<int32_t> positions) {
  const auto size = static_cast<uint64_t>(run.size);
  const uint64_t wrap = run.wraps ? size : 0;
  if (run.is_first) std::ranges::fill(positions, 0);
  uint32_t misses = 0;
  for (int64_t k = 0; k < std::ssize(positions); ++k) {
    const int64_t index = run.indices[k * stride];
    const uint64_t inside = index + (index < 0 ? wrap : 0);
    misses |= inside < size ? 0 : 1;
    positions[k] =
        static_cast<int32_t>((static_cast<uint32_t>(positions[k]) * static_cast<uint32_t>(size)) +
                             static_cast<uint32_t>(inside));
  }
  return misses == 0;
}

bool extend(const IndexRun& run, std::span<int32_t> positions) {
  if (run.stride == 0) return extend_by_stride(run, 0, positions);
  if (run.stride == 1) return extend_by_stride(run, 1, positions);
  return extend_by_stride(run, run.stride, positions);
}

HWY_INLINE void gather_by(RowGather rows, int64_t bytes, const auto& copy_row) {
  const int64_t last = std::ssize(rows.positions) - 1;
  for (; rows.count > 0; rows.first = 0, rows.plane += rows.plane_bytes) {
    const int64_t end = std::min(rows.first + rows.count, last + 1);
    for (int64_t k = rows.first; k < end; ++k, rows.to += bytes) {
      if (bytes >= kLineBytes)
        prefetch_row(rows.plane + (rows.positions[std::min(k + kRowsAhead, last)] * bytes), bytes);
      copy_row(rows.to, rows.plane + (rows.positions[k] * bytes));
    }
    rows.count -= end - rows.first;
  }
}

void gather(const RowGather& rows) {
  if (rows.row_bytes == 4)
    return gather_by(rows, 4, [](void* to, const void* from) { std::memcpy(to, from, 4); });
  if (rows.row_bytes == 8)
    return gather_by(rows, 8, [](void* to, const void* from) { std::memcpy(to, from, 8); });
  with_row_copy(rows.row_bytes,
                [&](const auto& copy_row) HWY_ATTR { gather_by(rows, rows.row_bytes, copy_row); });
}

int64_t list_moves(const int32_t* targets, Interval range, Interval owned,
                   RowMove* __restrict moves) {
  const auto owns = [first = static_cast<uint32_t>(owned.begin),
                     size = static_cast<uint32_t>(owned.size()), targets](int64_t k)
                        TAPER_INLINE { return targets[k] - first < size ? 1 : 0; };
  // Counting is quick, and often finds all or none, as in a scatter along the last axis.
  int32_t count = 0;
  for (int64_t k = range.begin; k < range.end; ++k) count += owns(k);
  if (count == range.size()) {
    for (int64_t k = range.begin; k < range.end; ++k)
      *moves++ = {targets[k], static_cast<int32_t>(k), 1};
  } else if (count > 0) {
    for (int64_t k = range.begin; k < range.end; moves += owns(k++))
      *moves = {targets[k], static_cast<int32_t>(k), 1};
  }
  return count;
}

/// Calls `action(target row, source row, weight)` for each move.
template <typename T, typename Action>
HWY_INLINE void for_each_move(std::span<const RowMove> moves, int64_t length, const void* source,
                              void* target, const Action& action) {
  const auto* from = static_cast<const T*>(source);
  auto* to = static_cast<T*>(target);
  const int64_t bytes = length * int64_t{sizeof(T)};
  for (int64_t k = 0; k < std::ssize(moves); ++k) {
    if (bytes >= kLineBytes && k + kRowsAhead < std::ssize(moves)) {
      prefetch_row(from + (moves[k + kRowsAhead].from * length), bytes);
      prefetch_row(to + (moves[k + kRowsAhead].to * length), bytes);
    }
    action(to + (moves[k].to * length), from + (moves[k].from * length), moves[k].weight);
  }
}

void scatter_floats(Combine combine, std::span<const RowMove> moves, int64_t length,
                    const void* source, void* target) {
  const auto by = [&](const auto& function) HWY_ATTR {
    for_each_move<float>(
        moves, length, source, target,
        [&](float* to, const float* from, float weight) HWY_ATTR TAPER_INLINE {
          for_each_vector(length, [&](int64_t at, int64_t count) HWY_ATTR TAPER_INLINE {
            store(function(load(to + at, count), load(from + at, count), splat(weight)), to + at,
                  count);
          });
        });
  };
  if (combine == Combine::Add)
    by([](V x, V y, V weight) HWY_ATTR { return hn::MulAdd(y, weight, x); });
  if (combine == Combine::Multiply) by([](V x, V y, V /*weight*/) HWY_ATTR { return x * y; });
  if (combine == Combine::Min) by([](V x, V y, V /*weight*/) HWY_ATTR { return minimum(x, y); });
  if (combine == Combine::Max) by([](V x, V y, V /*weight*/) HWY_ATTR { return maximum(x, y); });
}

template <typename T>
HWY_INLINE T combined(Combine combine, T x, T y) {
  if (combine == Combine::Add) return wrapping_add(x, y);
  if (combine == Combine::Multiply) return wrapping_mul(x, y);
  return is_nan(y) ? y : combine == Combine::Max ? std::max(x, y) : std::min(x, y);
}

/// One element at a time, since a partial vector that is stored and soon loaded again stalls.
template <typename T>
void scatter_elements(Combine combine, std::span<const RowMove> moves, int64_t length,
                      const void* source, void* target) {
  const auto* from = static_cast<const T*>(source);
  auto* to = static_cast<T*>(target);
  const auto apply = [&](const RowMove& move, int64_t row_length, int64_t k) HWY_ATTR TAPER_INLINE {
    T& x = to[(move.to * row_length) + k];
    T y = from[(move.from * row_length) + k];
    if constexpr (std::is_same_v<T, float>) y *= move.weight;
    x = combined(combine, x, y);
  };
  if (length == 1) {
    for (const RowMove& move : moves) apply(move, 1, 0);
    return;
  }
  for (const RowMove& move : moves) {
    for (int64_t k = 0; k < length; ++k) apply(move, length, k);
  }
}

template <typename Wide>
void scatter_widened(Combine combine, DType dtype, std::span<const RowMove> moves, int64_t length,
                     const void* from, void* to) {
  constexpr int64_t kRun = 64;
  std::array<Wide, kRun> x;
  std::array<Wide, kRun> y;
  for (const RowMove& move : moves) {
    for (int64_t at = 0; at < length; at += kRun) {
      const size_t count = std::min(kRun, length - at);
      load_elements<Wide>(dtype, to, (move.to * length) + at, 1, {x.data(), count});
      load_elements<Wide>(dtype, from, (move.from * length) + at, 1, {y.data(), count});
      for (size_t k = 0; k < count; ++k) x[k] = combined(combine, x[k], y[k]);
      store_elements<Wide>({x.data(), count}, dtype, to, (move.to * length) + at);
    }
  }
}

void scatter(Combine combine, DType dtype, std::span<const RowMove> moves, int64_t length,
             const void* from, void* to) {
  if (combine == Combine::Replace) {
    const int64_t bytes = length * element_size(dtype);
    if (bytes == 4) {
      for (const RowMove& move : moves)
        std::memcpy(static_cast<float*>(to) + move.to, static_cast<const float*>(from) + move.from,
                    4);
      return;
    }
    return with_row_copy(bytes, [&](const auto& copy_row) HWY_ATTR {
      for_each_move<std::byte>(moves, bytes, from, to,
                               [&](std::byte* row, const std::byte* update, float /*weight*/)
                                   HWY_ATTR TAPER_INLINE { copy_row(row, update); });
    });
  }
  switch (dtype) {
    case DType::Float32:
      return length > 4 ? scatter_floats(combine, moves, length, from, to)
                        : scatter_elements<float>(combine, moves, length, from, to);
    case DType::Float64: return scatter_elements<double>(combine, moves, length, from, to);
    case DType::Int64: return scatter_elements<int64_t>(combine, moves, length, from, to);
    case DType::Int32: return scatter_elements<int32_t>(combine, moves, length, from, to);
    default:
      return is_float(dtype) ? scatter_widened<float>(combine, dtype, moves, length, from, to)
                             : scatter_widened<int64_t>(combine, dtype, moves, length, from, to);
  }
}

}  // namespace
}  // namespace taper::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace taper::cpu {

HWY_EXPORT(extend);
HWY_EXPORT(gather);
HWY_EXPORT(list_moves);
HWY_EXPORT(scatter);

bool extend_positions(const IndexRun& run, std::span<int32_t> positions) {
  return HWY_DYNAMIC_DISPATCH(extend)(run, positions);
}

void gather_rows(const RowGather& rows) { HWY_DYNAMIC_DISPATCH(gather)(rows); }

int64_t select_moves(const int32_t* targets, Interval range, Interval owned, RowMove* moves) {
  return HWY_DYNAMIC_DISPATCH(list_moves)(targets, range, owned, moves);
}

void scatter_rows(Combine combine, DType dtype, std::span<const RowMove> moves, int64_t row_length,
                  const void* from, void* to) {
  HWY_DYNAMIC_DISPATCH(scatter)(combine, dtype, moves, row_length, from, to);
}

}  // namespace taper::cpu
#endif
