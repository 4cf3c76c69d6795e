#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "graph/graph.h"
#include "openvino/api/core.h"

namespace pugi {
class xml_document;  // NOLINT(readability-identifier-naming)
}

namespace taper::openvino {

/// The first output of a layer.
struct Port {
  int64_t layer = -1;
  DType dtype = DType::Float32;
};

using Ports = std::vector<Port>;

/// An attribute of a layer.
struct Attribute {
  Attribute(const char* key, std::string value) : name(key), text(std::move(value)) {}
  Attribute(const char* key, const char* value) : name(key), text(value) {}
  Attribute(const char* key, int64_t value);
  Attribute(const char* key, double value);
  Attribute(const char* key, const Dims& values);
  /// As an element type.
  Attribute(const char* key, DType dtype);

  const char* name;
  std::string text;
};

/// One of OpenVINO's operations, such as {"Slice", 8}.
struct Operation {
  const char* type;
  int opset = 1;
  std::vector<Attribute> attributes = {};
  /// By default that of the first input.
  std::optional<DType> dtype = {};
  int64_t outputs = 1;
};

/// Writes OpenVINO's IR, layer by layer. OpenVINO infers all shapes but those of parameters.
class Network {
 public:
  Network();
  Network(const Network&) = delete;
  Network& operator=(const Network&) = delete;
  ~Network();

  /// The node that the layers from now on are named after.
  void begin_node(int64_t number) { node_ = number; }

  Port parameter(const TensorType& type);
  /// `produce` is called by `finish`, so that only one constant at a time is held twice.
  Port constant(DType dtype, const Dims& shape, std::function<Tensor()> produce);
  /// `produce` gives bytes that hold two elements each.
  Port int4_constant(const Dims& shape, std::function<Tensor()> produce);
  Port scalar(DType dtype, double value);
  /// An int64 vector.
  Port integers(const Dims& values);
  Port add(const Operation& operation, const Ports& inputs);
  void result(Port port);

  Ir finish() &&;

 private:
  struct Weight {
    int64_t offset;
    std::function<Tensor()> produce;
  };

  Port add_weight(Attribute element_type, DType dtype, const Dims& shape, int64_t bytes,
                  std::function<Tensor()> produce);

  std::unique_ptr<pugi::xml_document> document_;
  int64_t node_ = -1;
  std::vector<int64_t> output_ports_;  ///< By layer.
  std::vector<Weight> weights_;
  int64_t weight_bytes_ = 0;
};

}  // namespace taper::openvino
