#include "openvino/translate/network.h"

#include <fmt/format.h>

#include <pugixml.hpp>
#include <sstream>

#include "base/elements.h"
#include "base/integers.h"
#include "base/strided_copy.h"
#include "openvino/api/payload.h"

namespace taper::openvino {
namespace {

/// A dtype's name as attributes spell it, and as ports do.
std::pair<const char*, const char*> names_of(DType dtype) {
  switch (dtype) {
    case DType::Bool: return {"boolean", "BOOL"};
    case DType::UInt8: return {"u8", "U8"};
    case DType::Int8: return {"i8", "I8"};
    case DType::Int16: return {"i16", "I16"};
    case DType::Int32: return {"i32", "I32"};
    case DType::Int64: return {"i64", "I64"};
    case DType::Float16: return {"f16", "FP16"};
    case DType::BFloat16: return {"bf16", "BF16"};
    case DType::Float32: return {"f32", "FP32"};
    default: break;
  }
  return {"f64", "FP64"};
}

}  // namespace

Attribute::Attribute(const char* key, int64_t value) : Attribute(key, std::to_string(value)) {}
Attribute::Attribute(const char* key, double value) : Attribute(key, fmt::to_string(value)) {}
Attribute::Attribute(const char* key, const Dims& values)
    : Attribute(key, fmt::to_string(fmt::join(values, ","))) {}
Attribute::Attribute(const char* key, DType dtype) : Attribute(key, names_of(dtype).first) {}

Network::Network() : document_(std::make_unique<pugi::xml_document>()) {
  pugi::xml_node net = document_->append_child("net");
  net.append_attribute("name") = "model";
  net.append_attribute("version") = 11;
  net.append_child("layers");
  net.append_child("edges");
  // Where OpenVINO's own converter notes this, for a payload that has no other record of it.
  pugi::xml_node notes = net.append_child("rt_info");
  notes.append_child("Runtime_version").append_attribute("value") = version().c_str();
  // Or else the input of a layer with a quantized weight is rounded to 8 bits, on some devices.
  notes.append_child("runtime_options")
      .append_child("DYNAMIC_QUANTIZATION_GROUP_SIZE")
      .append_attribute("value") = 0;
}

Network::~Network() = default;

Port Network::parameter(const TensorType& type) {
  Dims sizes;
  sizes.reserve(type.shape.size());
  for (const Size& size : type.shape) sizes.push_back(size.is_fixed() ? size.value() : -1);
  return add({"Parameter", 1, {{"shape", sizes}, {"element_type", type.dtype}}, type.dtype}, {});
}

Port Network::constant(DType dtype, const Dims& shape, std::function<Tensor()> produce) {
  return add_weight({"element_type", dtype}, dtype, shape, product(shape) * element_size(dtype),
                    std::move(produce));
}

Port Network::int4_constant(const Dims& shape, std::function<Tensor()> produce) {
  return add_weight({"element_type", "i4"}, DType::Int8, shape, product(shape) / 2,
                    std::move(produce));
}

Port Network::add_weight(Attribute element_type, DType dtype, const Dims& shape, int64_t bytes,
                         std::function<Tensor()> produce) {
  const int64_t offset = weight_bytes_;
  weight_bytes_ += round_up(bytes, kAlignment);
  weights_.push_back({offset, std::move(produce)});
  return add({"Const",
              1,
              {std::move(element_type), {"shape", shape}, {"offset", offset}, {"size", bytes}},
              dtype},
             {});
}

Port Network::scalar(DType dtype, double value) {
  return constant(dtype, {}, [=] { return narrow<double>({value}, dtype, {}); });
}

Port Network::integers(const Dims& values) {
  const Dims shape = {std::ssize(values)};
  return constant(DType::Int64, shape, [=] { return narrow(values, DType::Int64, shape); });
}

Port Network::add(const Operation& operation, const Ports& inputs) {
  const Port port{std::ssize(output_ports_), operation.dtype ? *operation.dtype : inputs[0].dtype};
  output_ports_.push_back(std::ssize(inputs));
  const pugi::xml_node net = document_->first_child();
  pugi::xml_node layer = net.child("layers").append_child("layer");
  layer.append_attribute("id") = port.layer;
  layer.append_attribute("name") =
      (node_ < 0 ? fmt::format("edge{}", port.layer) : layer_name(node_, port.layer)).c_str();
  layer.append_attribute("type") = operation.type;
  layer.append_attribute("version") = fmt::format("opset{}", operation.opset).c_str();
  pugi::xml_node data = layer.append_child("data");
  for (const Attribute& attribute : operation.attributes)
    data.append_attribute(attribute.name) = attribute.text.c_str();

  // Inputs and outputs are numbered in one series.
  int64_t id = 0;
  for (pugi::xml_node ports = layer.append_child("input"); const Port& input : inputs) {
    ports.append_child("port").append_attribute("id") = id;
    pugi::xml_node edge = net.child("edges").append_child("edge");
    edge.append_attribute("from-layer") = input.layer;
    edge.append_attribute("from-port") = output_ports_[input.layer];
    edge.append_attribute("to-layer") = port.layer;
    edge.append_attribute("to-port") = id++;
  }
  pugi::xml_node ports = layer.append_child("output");
  for (int64_t k = 0; k < operation.outputs; ++k) {
    pugi::xml_node output = ports.append_child("port");
    output.append_attribute("id") = id++;
    output.append_attribute("precision") = names_of(port.dtype).second;
  }
  return port;
}

void Network::result(Port port) { add({.type = "Result", .outputs = 0}, {port}); }

Ir Network::finish() && {
  const std::shared_ptr<std::byte> memory = allocate_pages(std::max(weight_bytes_, kAlignment));
  for (const auto& [offset, produce] : weights_) {
    const Tensor tensor = produce();
    StridedCopy(Layout::contiguous(tensor.shape()), Layout::of(tensor),
                element_size(tensor.dtype()))
        .run(memory.get() + offset, tensor.data());
    release_pages(tensor);
  }
  std::ostringstream xml;
  document_->save(xml, "", pugi::format_raw);
  return {std::move(xml).str(), {{memory.get(), static_cast<size_t>(weight_bytes_)}, memory}};
}

}  // namespace taper::openvino
