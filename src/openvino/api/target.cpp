#include "openvino/api/target.h"

#include "base/check.h"

namespace taper::openvino {

Target Target::from(const Specs& specs) {
  const auto text = [&](const std::string& key) {
    const auto found = specs.find(key);
    std::string value = found == specs.end() ? "" : found->second;
    return value.erase(value.find_last_not_of('\0') + 1);
  };
  Target target{.precision = text("inference_precision")};
  if (!text("device").empty()) target.device = text("device");
  const std::string& precision = target.precision;
  if (!precision.empty() && precision != "f32" && precision != "f16" && precision != "bf16") {
    fail(ErrorKind::InvalidArgument, "inference_precision is '{}', but must be f32, f16 or bf16",
         precision);
  }
  // Left to itself, OpenVINO takes bf16 or f16 on a CPU that has instructions for them.
  if (precision.empty() && target.is_cpu()) target.precision = "f32";
  return target;
}

}  // namespace taper::openvino
