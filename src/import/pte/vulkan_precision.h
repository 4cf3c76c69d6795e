#pragma once

#include <map>
#include <set>

#include "formats/vulkan.h"

namespace taper {

/// The types in which a Vulkan payload is imported.
///
/// Its compiler narrowed int64 to int32 and float64 to float32, and perhaps float32 to float16.
/// That suits a phone's GPU and is no part of the model, so it is undone. A payload does not say
/// which tensors had such a type from the start, so all of a type are treated alike.
class VulkanPrecision {
 public:
  /// `boundary` has the types of the tensors that the program passes to it and gets back.
  VulkanPrecision(const vk::Payload& payload, const std::set<DType>& boundary);

  DType imported(DType stored) const;

 private:
  std::map<DType, DType> widened_;
};

}  // namespace taper
