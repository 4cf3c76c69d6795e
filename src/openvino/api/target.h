#pragma once

#include <map>
#include <string>
#include <string_view>

namespace taper::openvino {

/// The id of ExecuTorch's delegate.
inline constexpr std::string_view kBackend = "OpenvinoBackend";

using Specs = std::map<std::string, std::string>;

/// What a model is compiled for. Compiling and loading follow the same rules.
struct Target {
  std::string device = "CPU";
  std::string precision = {};  ///< "f32", "f16" or "bf16". Empty leaves it to OpenVINO.

  /// From the specs `device` and `inference_precision`. Others are ignored.
  static Target from(const Specs& specs);

  bool is_cpu() const { return device.starts_with("CPU"); }
};

}  // namespace taper::openvino
