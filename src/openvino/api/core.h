// OpenVINO's devices, and making models for them. Any thread may call these.
#pragma once

#include <string>
#include <vector>

#include "openvino/api/model.h"
#include "openvino/api/target.h"

namespace taper::openvino {

/// OpenVINO's version, such as "2026.5.1".
std::string version();

struct Device {
  std::string name;  ///< Such as "CPU" or "GPU.1".
  std::string description;
};

std::vector<Device> list_devices();
/// Throws if the device is absent, with a list of those that are present.
void require_device(const std::string& device);

/// The settings that an exported model does not keep.
struct Tuning {
  int threads = 1;  ///< For a CPU.
  bool times_layers = false;

  bool operator==(const Tuning&) const = default;
};

/// A model in OpenVINO's intermediate representation.
struct Ir {
  std::string xml;
  Bytes weights;
  /// Whether the CPU plugin may generate kernels for runs of layers.
  bool allows_snippets = true;
};

Model compile_model(const Ir& ir, const Target& target, const Tuning& tuning);
/// Loads a model from the bytes that `Model::save` gives.
Model import_model(const Bytes& saved, const Target& target, const Tuning& tuning);

}  // namespace taper::openvino
