#include <array>

#include "base/loop_nest.h"
#include "graph/reference/kernels.h"
#include "graph/scalar_math.h"

namespace taper::reference {
namespace {

/// Weights pass through here when they are folded, so only this many are widened at a time.
constexpr int64_t kRun = 512;

/// Leaves the result in `a`.
template <typename T>
void apply(const Call& call, std::span<T> a, const T* b, const T* c) {
  if (const auto* unary = call.op.as<prim::Unary>()) {
    apply_unary(unary->kind, call.dtype, a.data(), a);
  } else if (const auto* binary = call.op.as<prim::Binary>()) {
    if (!apply_binary(binary->kind, a.data(), b, a)) fail_on_division_by_zero();
  } else if (const auto* clamp = call.op.as<prim::Clamp>()) {
    for (T& x : a) x = static_cast<T>(std::clamp(static_cast<double>(x), clamp->low, clamp->high));
  } else if (call.op.is<prim::Select>()) {
    for (size_t k = 0; k < a.size(); ++k) a[k] = a[k] != 0 ? b[k] : c[k];
  }  // A cast happens in the store.
}

template <typename T>
Tensor compute_as(const Call& call) {
  Tensor result(call.dtype, call.shape);
  std::vector<Layout> layouts = {Layout::of(result)};
  for (const Tensor& operand : call.operands)
    layouts.push_back(Layout::of(operand).expand(call.shape));
  const LoopNest nest(layouts);
  const LoopNest::Loop& columns = nest.columns();

  std::array<std::array<T, kRun>, 3> runs{};
  for (int64_t plane = 0; plane < nest.planes(); ++plane) {
    for (int64_t row = 0; row < nest.rows().count; ++row) {
      for (int64_t column = 0; column < columns.count; column += kRun) {
        const size_t count = std::min(kRun, columns.count - column);
        for (int64_t k = 0; k < std::ssize(call.operands); ++k) {
          load_elements<T>(call[k].dtype(), call[k].data(), nest.offset(k + 1, plane, row, column),
                           columns.strides[k + 1], {runs[k].data(), count});
        }
        apply<T>(call, {runs[0].data(), count}, runs[1].data(), runs[2].data());
        store_elements<T>({runs[0].data(), count}, call.dtype, result.mutable_data(),
                          nest.offset(0, plane, row, column));
      }
    }
  }
  return result;
}

}  // namespace

Tensor elementwise(const Call& call) {
  // A quotient that is then truncated must be rounded as PyTorch rounds it.
  const auto* binary = call.op.as<prim::Binary>();
  if (binary != nullptr && binary->kind == prim::Binary::TruncDiv && call.dtype == DType::Float32) {
    return compute_as<float>(call);
  }
  return with_wide_type(call.operands.back().dtype(),
                        [&]<typename T>(T) { return compute_as<T>(call); });
}

}  // namespace taper::reference
