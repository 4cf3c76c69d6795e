#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <initializer_list>
#include <iterator>
#include <memory>

#include "taper/tensor.h"

namespace taper {

/// `Dims` that stay off the heap at the usual ranks. Planning a call for a new shape makes
/// thousands of shapes and strides, and allocating them would be most of its time.
class SmallDims {
 public:
  using value_type = int64_t;  // NOLINT(readability-identifier-naming)

  SmallDims() = default;
  /// Zeros.
  explicit SmallDims(size_t count) : size_(count) {
    if (count > kInline) spilled_ = std::make_unique<Dims>(count);
  }
  template <std::forward_iterator Iterator>
  SmallDims(Iterator first, Iterator last) : SmallDims(std::distance(first, last)) {
    for (int64_t* to = data(); first != last; ++first) *to++ = *first;
  }
  SmallDims(std::initializer_list<int64_t> values) : SmallDims(values.begin(), values.end()) {}
  // NOLINTBEGIN(google-explicit-constructor): the two are one concept.
  SmallDims(const Dims& values) : SmallDims(values.begin(), values.end()) {}
  operator Dims() const { return {begin(), end()}; }
  // NOLINTEND(google-explicit-constructor)

  [[gnu::always_inline]] SmallDims(const SmallDims& other)
      : size_(other.size_), inline_(other.inline_) {
    if (other.spilled_) spill(other);
  }
  SmallDims(SmallDims&& other) noexcept = default;
  SmallDims& operator=(const SmallDims& other) { return *this = SmallDims(other); }
  SmallDims& operator=(SmallDims&& other) noexcept = default;
  ~SmallDims() = default;

  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  int64_t* data() { return spilled_ ? spilled_->data() : inline_.data(); }
  const int64_t* data() const { return spilled_ ? spilled_->data() : inline_.data(); }
  int64_t* begin() { return data(); }
  const int64_t* begin() const { return data(); }
  int64_t* end() { return data() + size_; }
  const int64_t* end() const { return data() + size_; }
  int64_t& operator[](size_t index) { return data()[index]; }
  const int64_t& operator[](size_t index) const { return data()[index]; }
  int64_t& back() { return end()[-1]; }
  const int64_t& back() const { return end()[-1]; }

  void push_back(int64_t value) {
    if (size_ == kInline) spill(*this);
    if (spilled_) {
      spilled_->push_back(value);
    } else {
      inline_[size_] = value;
    }
    ++size_;
  }
  void insert(const int64_t* position, int64_t value) {
    const auto index = position - begin();
    push_back(value);
    std::rotate(begin() + index, end() - 1, end());
  }

  friend bool operator==(const SmallDims& a, const SmallDims& b) {
    // A call of `memcmp` would take longer than so few comparisons.
    return std::equal(a.begin(), a.end(), b.begin(), b.end(), std::equal_to{});
  }

 private:
  static constexpr size_t kInline = 6;

  [[gnu::noinline]] void spill(const SmallDims& values) {
    spilled_ = std::make_unique<Dims>(values.begin(), values.end());
  }

  size_t size_ = 0;
  std::array<int64_t, kInline> inline_ = {};
  std::unique_ptr<Dims> spilled_;  ///< Null while they fit.
};

}  // namespace taper
