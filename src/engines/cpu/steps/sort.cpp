// Sorting and top-k, on unsigned keys that order as the elements do.
#include <bit>
#include <numeric>

#include "engines/cpu/steps/rows.h"
#include "engines/cpu/steps/steps.h"

namespace taper::cpu {
namespace {

/// NaN is the largest, and the two zeros are equal.
template <typename Key, typename T>
Key key_of(T value) {
  constexpr Key kSign = Key{1} << ((8 * sizeof(Key)) - 1);
  if constexpr (std::is_integral_v<T>) {
    return static_cast<Key>(value) ^ kSign;
  } else {
    const auto bits = std::bit_cast<Key>(value + T{0});
    const auto negative =
        static_cast<Key>(static_cast<std::make_signed_t<Key>>(bits) >> ((8 * sizeof(Key)) - 1));
    return std::isnan(value) ? ~Key{0} : bits ^ (negative | kSign);
  }
}

/// Sorts one row of `T`: float, double or int64_t.
template <typename T>
class RowSorter {
 public:
  using Key = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
  struct Item {
    Key key;
    int32_t position;
  };
  using Items = std::span<Item>;

  /// `memory` has room for two items for each element.
  RowSorter(const prim::Sort& op, std::span<const T> row, Item* memory)
      : op_(op),
        row_(row),
        count_(op.count.value()),
        items_(memory, row.size()),
        spare_(memory + row.size(), row.size()) {}

  /// The result starts with the sorted items.
  Items run() const {
    if (op_.kind == prim::Sort::Stable) return sort_stably(all_items());
    // Which of several equal elements win follows from PyTorch's algorithms, and from its
    // threshold.
    if (count_ * 64 <= std::ssize(row_)) {
      if (const Items top = few_distinct(); !top.empty()) return top;
      const Items items = heap_candidates();
      std::partial_sort(items.begin(), items.begin() + count_, items.end(), kPrecedes);
      return items;
    }
    if (const Items top = distinct_top(); !top.empty()) return top;
    const Items items = all_items();
    std::nth_element(items.begin(), items.begin() + count_ - 1, items.end(), kPrecedes);
    if (op_.kind == prim::Sort::Top)
      std::sort(items.begin(), items.begin() + count_ - 1, kPrecedes);
    return items;
  }

 private:
  static constexpr auto kPrecedes = [](const Item& a, const Item& b) { return a.key < b.key; };
  static constexpr int kMostDigitBits = 11;
  using Histogram = std::array<int32_t, 1 << kMostDigitBits>;

  Item item_at(int64_t k) const {
    return {key_of<Key>(row_[k]) ^ (op_.descending ? ~Key{0} : 0), static_cast<int32_t>(k)};
  }

  Items all_items() const {
    for (int64_t k = 0; k < std::ssize(row_); ++k) items_[k] = item_at(k);
    return items_;
  }

  /// The least key, and the bits that the others' distances from it need.
  static std::pair<Key, int> key_range(Items items) {
    Key least = ~Key{0};
    Key greatest = 0;
    for (const Item& item : items)
      least = std::min(least, item.key), greatest = std::max(greatest, item.key);
    return {least, std::bit_width(greatest - least)};
  }

  /// By radix, from the least significant digit. The items are in `items_`, in order of position.
  Items sort_stably(Items from) const {
    constexpr size_t kShort = 48;
    if (from.size() < kShort) {
      // Each item's rank is counted, which has no branch to mispredict.
      for (size_t k = 0; k < from.size(); ++k) {
        size_t rank = 0;
        for (size_t other = 0; other < from.size(); ++other)
          rank += other < k ? from[other].key <= from[k].key : from[other].key < from[k].key;
        spare_[rank] = from[k];
      }
      return spare_.first(from.size());
    }
    const auto [least, width] = key_range(from);
    const int64_t passes =
        ceil_div(width, std::clamp<int>(std::bit_width(from.size()), 7, kMostDigitBits));
    Items to = spare_.first(from.size());
    Histogram starts;
    for (int64_t pass = 0; pass < passes; ++pass, std::swap(from, to)) {
      const int64_t bits = ceil_div(width, passes);
      const auto digit = [bits, pass, base = least](const Item& item) {
        return ((item.key - base) >> (pass * bits)) & ((Key{1} << bits) - 1);
      };
      const std::span counts = std::span(starts).first(size_t{1} << bits);
      std::ranges::fill(counts, 0);
      for (const Item& item : from) ++counts[digit(item)];
      std::exclusive_scan(counts.begin(), counts.end(), counts.begin(), 0);
      for (const Item item : from) to[counts[digit(item)]++] = item;
    }
    return from;
  }

  /// The elements that enter the heap of a partial sort, which ignores all others.
  Items heap_candidates() const {
    const Items heap = spare_.first(count_);
    for (int64_t k = 0; k < count_; ++k) heap[k] = items_[k] = item_at(k);
    std::ranges::make_heap(heap, kPrecedes);
    size_t found = count_;
    for (int64_t k = count_; k < std::ssize(row_); ++k) {
      if constexpr (std::is_same_v<T, float>) {
        k += count_within(row_.subspan(k), row_[heap[0].position], op_.descending);
        if (k == std::ssize(row_)) break;
      }
      if (!kPrecedes(item_at(k), heap[0])) continue;
      std::ranges::pop_heap(heap, kPrecedes);
      heap.back() = items_[found++] = item_at(k);
      std::ranges::push_heap(heap, kPrecedes);
    }
    return items_.first(found);
  }

  /// As `distinct_top`, for a few of many floats. The row is folded into some columns, and only
  /// what beats all but the best of their extremes is sorted.
  Items few_distinct() const {
    std::array<double, 512> extremes;
    const int64_t columns = round_up(2 * (count_ + 1), 16);
    if constexpr (std::is_same_v<T, float>) {
      if (columns > std::ssize(extremes)) return {};
      reduce_rows(op_.descending ? prim::Reduce::Max : prim::Reduce::Min, row_.data(),
                  std::ssize(row_) / columns, columns, columns, extremes.data(), false);
      const std::span all = std::span(extremes).first(columns);
      if (std::ranges::any_of(all, [](double x) { return std::isnan(x); })) return {};
      const auto runner_up = op_.descending ? all.end() - 1 - count_ : all.begin() + count_;
      std::ranges::nth_element(all, runner_up);
      const auto bound = static_cast<float>(*runner_up);
      int64_t found = 0;
      for (int64_t k = 0;
           (k += count_within(row_.subspan(k), bound, op_.descending)) < std::ssize(row_); ++k) {
        if (op_.descending || !std::isnan(row_[k])) items_[found++] = item_at(k);
      }
      if (found >= count_) return unless_tied(sort_stably(items_.first(found)));
    }
    return {};
  }

  /// The sorted top, if it has no ties, so that any algorithm gives the same. Otherwise nothing.
  Items distinct_top() const {
    constexpr size_t kFewest = 256;
    if (op_.kind != prim::Sort::Top) return {};
    if (row_.size() <= kFewest / 16) return unless_tied(sort_stably(all_items()));
    if (row_.size() < kFewest) return {};
    const auto [least, width] = key_range(all_items());
    const int shift = std::max(width - kMostDigitBits, 0);
    Histogram counts{};
    for (const Item& item : items_) ++counts[(item.key - least) >> shift];
    Key last = 0;
    for (int64_t below = counts[0]; below < count_;) below += counts[++last];
    size_t kept = 0;
    for (const Item item : items_) {
      items_[kept] = item;
      kept += (item.key - least) >> shift <= last ? 1 : 0;
    }
    return unless_tied(sort_stably(items_.first(kept)));
  }

  Items unless_tied(Items sorted) const {
    const Items top = sorted.first(std::min<size_t>(sorted.size(), count_ + 1));
    return std::ranges::adjacent_find(top, {}, &Item::key) == top.end() ? top : Items();
  }

  const prim::Sort& op_;
  std::span<const T> row_;
  int64_t count_;
  Items items_;
  Items spare_;
};

template <typename T>
[[gnu::cold]] void add_sort(Planner& planner, const prim::Sort& op, const Rows& rows, DType wide) {
  using Item = RowSorter<T>::Item;
  const int64_t length = rows.length;
  const int64_t threads =
      std::min<int64_t>(planner.machine().threads, rows.count() == 1 ? 1 : INT64_MAX);
  const Place items =
      planner.allocate(DType::UInt8, {threads, 2 * length * int64_t{sizeof(Item)}}, {0, 1});
  const Place widened =
      planner.allocate(wide, {threads, rows.input.dtype == wide ? 0 : length}, {0, 1});
  planner.add_step(planner.label("sort {}", rows.input.shape()), [=](const Frame& frame) {
    const int64_t count = op.count.value();
    frame.for_each_range(rows.count(), 4 * length, [&](Interval range, int thread) {
      for (int64_t index = range.begin; index < range.end; ++index) {
        const void* row =
            frame.bytes(rows.input) + (index * length * element_size(rows.input.dtype));
        if (rows.input.dtype != wide) {
          const std::span own(static_cast<T*>(frame.base(widened)) + (thread * length), length);
          widen_run(rows.input.dtype, row, own);
          row = own.data();
        }
        const RowSorter<T> sorter(op, std::span(static_cast<const T*>(row), length),
                                  static_cast<Item*>(frame.base(items)) + (thread * 2 * length));
        std::ranges::transform(sorter.run().first(count),
                               static_cast<int64_t*>(frame.base(rows.output)) + (index * count),
                               &Item::position);
      }
    });
  });
}

}  // namespace

[[gnu::cold]] void plan(Planner& planner, const prim::Sort& op, const Group& group) {
  const Rows rows(planner, group, op.axis);
  const DType dtype = rows.input.dtype;
  if (dtype == DType::Float64) return add_sort<double>(planner, op, rows, dtype);
  is_float(dtype) ? add_sort<float>(planner, op, rows, DType::Float32)
                  : add_sort<int64_t>(planner, op, rows, DType::Int64);
}

}  // namespace taper::cpu
