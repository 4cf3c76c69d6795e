#include "import/pte/vulkan_precision.h"

namespace taper {

VulkanPrecision::VulkanPrecision(const vk::Payload& payload, const std::set<DType>& boundary) {
  std::set<DType> stored;
  for (const vk::Value& value : payload.values) {
    const auto* tensor = std::get_if<vk::TensorValue>(&value);
    if (tensor == nullptr) continue;
    stored.insert(tensor->dtype);
    if (tensor->dtype == DType::Float16 && tensor->staging_dtype == DType::Float32)
      widened_[DType::Float16] = DType::Float32;
  }
  const auto shows_only = [&](DType shown, DType other) {
    return boundary.contains(shown) && !boundary.contains(other);
  };
  // In doubt, the types are PyTorch's defaults.
  if (!stored.contains(DType::Int64) && !shows_only(DType::Int32, DType::Int64))
    widened_[DType::Int32] = DType::Int64;
  if (!stored.contains(DType::Float64) && shows_only(DType::Float64, DType::Float32))
    widened_[DType::Float32] = DType::Float64;
}

DType VulkanPrecision::imported(DType stored) const {
  const auto found = widened_.find(stored);
  return found == widened_.end() ? stored : found->second;
}

}  // namespace taper
