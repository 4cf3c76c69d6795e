#include "emit/delegates/vulkan/constants.h"

#include <fmt/format.h>
#include <openssl/evp.h>

#include <algorithm>
#include <array>
#include <cfloat>
#include <cmath>
#include <utility>

#include "base/check.h"
#include "base/elements.h"
#include "emit/delegates/vulkan/quantized_operators.h"
#include "graph/evaluate.h"
#include "graph/ops.h"

namespace taper::emit::vulkan {
namespace {

class Sha256 {
 public:
  Sha256() { expect(state_ == nullptr ? 0 : EVP_DigestInit(state_.get(), EVP_sha256())); }

  void add(std::string_view bytes) {
    expect(EVP_DigestUpdate(state_.get(), bytes.data(), bytes.size()));
  }

  std::string hex() {
    std::array<unsigned char, 32> digest{};
    expect(EVP_DigestFinal(state_.get(), digest.data(), nullptr));
    return fmt::format("{:02x}", fmt::join(digest, ""));
  }

 private:
  static void expect(int status) {
    if (status != 1) unsupported("OpenSSL cannot compute SHA-256 here");
  }

  std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> state_{EVP_MD_CTX_new(), EVP_MD_CTX_free};
};

Tensor in_stored_order(const Graph& graph, Weight weight) {
  if (weight.is_quantized()) return quantized_part(graph, weight);
  Tensor tensor = evaluate_constant(graph, weight.node);
  if (weight.form == Weight::Unrepeated)
    return view_of(tensor, {unrepeated_sizes(graph, weight.node), tensor.strides()});
  if (weight.form != Weight::Matrix) return tensor;
  const auto last_two_swapped = [](const Dims& dims) {
    return Dims(dims.rbegin(), dims.rbegin() + 2);
  };
  return view_of(tensor, {last_two_swapped(tensor.shape()), last_two_swapped(tensor.strides())});
}

/// Finite values stay finite: masks are often the lowest float, and zero times infinity is NaN.
/// A lone positive number stays positive.
Tensor converted(const Tensor& tensor, DType dtype, bool is_lone, std::optional<Change>& change) {
  if (tensor.dtype() == dtype) return tensor;
  if (!is_float(dtype)) return narrow(widen<int64_t>(tensor), dtype, tensor.shape());
  const double largest = dtype == DType::Float16 ? kLargestHalf : FLT_MAX;
  std::vector<double> values = widen<double>(tensor);
  for (double& value : values) {
    if (!std::isfinite(value)) continue;
    const double held = std::clamp(
        is_lone && dtype == DType::Float16 ? above_zero_in_half(value) : value, -largest, largest);
    if (held != value) change = {std::exchange(value, held), held};
  }
  return narrow(values, dtype, tensor.shape());
}

/// Passes the stored bytes piece by piece.
std::optional<Change> stream(const Graph& graph, Weight weight, DType dtype,
                             const std::function<void(std::string_view)>& sink) {
  const bool is_lone = splat_value(graph, weight.node).has_value();
  std::optional<Change> change;
  emit::for_each_chunk(in_stored_order(graph, weight), [&](const Tensor& chunk) {
    sink(bytes_of(converted(chunk, dtype, is_lone, change)));
  });
  release_sources(graph, weight.node);
  return change;
}

Dims stored_sizes(const Graph& graph, Weight weight) {
  if (weight.is_quantized()) return quantized_sizes(graph, weight);
  const Dims sizes = fixed_dims(graph[weight.node].type.shape);
  if (weight.form == Weight::Unrepeated) return unrepeated_sizes(graph, weight.node);
  if (weight.form == Weight::Matrix) return {sizes.rbegin(), sizes.rbegin() + 2};
  return weight.form == Weight::Vector ? Dims{product(sizes)} : sizes;
}

}  // namespace

StoredConstant store_constant(const std::shared_ptr<const Graph>& graph, Weight weight, DType dtype,
                              emit::DataPool& data) {
  Sha256 hash;
  const std::optional<Change> change =
      stream(*graph, weight, dtype, [&](std::string_view bytes) { hash.add(bytes); });
  StoredConstant stored{hash.hex(), stored_sizes(*graph, weight), change};
  const auto write = [graph, weight, dtype](AtomicFile& file) {
    stream(*graph, weight, dtype,
           [&](std::string_view bytes) { file.write(bytes.data(), std::ssize(bytes)); });
  };
  data.add_named(stored.key, {product(stored.sizes) * element_size(dtype), write});
  return stored;
}

Dims unrepeated_sizes(const Graph& graph, NodeId id) {
  constexpr int64_t kLargeBytes = 16 << 10;
  Dims sizes = fixed_dims(graph[id].type.shape);
  const NodeId source = behind_views(graph, id);
  if (!graph[source].op.is<prim::Constant>() || byte_count(graph[id].type) <= kLargeBytes)
    return sizes;
  const Dims strides = evaluate_constant(graph, id).strides();
  for (size_t axis = 0; axis < sizes.size(); ++axis)
    sizes[axis] = strides[axis] == 0 ? 1 : sizes[axis];
  return sizes;
}

std::optional<int64_t> find_wide_integer(const Graph& graph, NodeId id) {
  while (graph[id].op.is<prim::Expand, prim::Reshape>()) id = graph[id].operands[0];
  for (const int64_t value : widen<int64_t>(evaluate_constant(graph, id))) {
    if (value < INT32_MIN || value > INT32_MAX) return value;
  }
  return std::nullopt;
}

}  // namespace taper::emit::vulkan
