#include "backends/vulkan/constants.h"

#include <fmt/format.h>
#include <openssl/evp.h>

#include <array>
#include <cfloat>
#include <cmath>

#include "base/check.h"
#include "base/elements.h"
#include "graph/evaluate.h"

namespace taper::vulkan {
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
  Tensor tensor = evaluate_constant(graph, weight.node);
  if (weight.form != Weight::Matrix) return tensor;
  const auto last_two_swapped = [](const Dims& dims) {
    return Dims(dims.rbegin(), dims.rbegin() + 2);
  };
  return view_of(tensor, {last_two_swapped(tensor.shape()), last_two_swapped(tensor.strides())});
}

/// Finite values stay finite: masks are often the lowest float, and zero times infinity is NaN.
Tensor converted(const Tensor& tensor, DType dtype, bool& saturates) {
  if (tensor.dtype() == dtype) return tensor;
  if (!is_float(dtype)) return narrow(widen<int64_t>(tensor), dtype, tensor.shape());
  const double largest = dtype == DType::Float16 ? kLargestHalf : FLT_MAX;
  std::vector<double> values = widen<double>(tensor);
  for (double& value : values) {
    if (!std::isfinite(value) || std::abs(value) <= largest) continue;
    value = std::copysign(largest, value);
    saturates = true;
  }
  return narrow(values, dtype, tensor.shape());
}

/// Passes the stored bytes piece by piece. Returns whether any value saturated.
bool stream(const Graph& graph, Weight weight, DType dtype,
            const std::function<void(std::string_view)>& sink) {
  bool saturates = false;
  portable::for_each_chunk(in_stored_order(graph, weight), [&](const Tensor& chunk) {
    sink(bytes_of(converted(chunk, dtype, saturates)));
  });
  release_sources(graph, weight.node);
  return saturates;
}

Dims stored_sizes(const Graph& graph, Weight weight) {
  const Dims sizes = fixed_dims(graph[weight.node].type.shape);
  if (weight.form == Weight::Matrix) return {sizes.rbegin(), sizes.rbegin() + 2};
  return weight.form == Weight::Vector ? Dims{product(sizes)} : sizes;
}

}  // namespace

StoredConstant store_constant(const std::shared_ptr<const Graph>& graph, Weight weight, DType dtype,
                              portable::DataPool& data) {
  Sha256 hash;
  const bool saturates =
      stream(*graph, weight, dtype, [&](std::string_view bytes) { hash.add(bytes); });
  StoredConstant stored{hash.hex(), stored_sizes(*graph, weight), saturates};
  const auto write = [graph, weight, dtype](AtomicFile& file) {
    stream(*graph, weight, dtype,
           [&](std::string_view bytes) { file.write(bytes.data(), std::ssize(bytes)); });
  };
  data.add_named(stored.key, {product(stored.sizes) * element_size(dtype), write});
  return stored;
}

std::optional<int64_t> find_wide_integer(const Graph& graph, NodeId id) {
  while (graph[id].op.is<prim::Expand, prim::Reshape>()) id = graph[id].operands[0];
  for (const int64_t value : widen<int64_t>(evaluate_constant(graph, id))) {
    if (value < INT32_MIN || value > INT32_MAX) return value;
  }
  return std::nullopt;
}

}  // namespace taper::vulkan
