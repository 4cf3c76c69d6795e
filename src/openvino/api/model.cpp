#include "openvino/api/model.h"

#include <sys/mman.h>

#include <cstdio>

#include "base/check.h"
#include "openvino/api/fork.h"
#include "openvino/api/handles.h"

namespace taper::openvino {
namespace {

using c::expect;
using c::ov;

/// A forked child abandons the handle, since freeing it may wait for a thread.
template <typename T>
std::shared_ptr<T> shared_handle(T* handle, void (*release)(T*)) {
  return {handle, [release](T* held) {
            if (!lost_threads()) release(held);
          }};
}

Dims output_shape_of(c::CompiledModel* compiled, size_t index) {
  c::Port* port = nullptr;
  expect(ov().compiled_model_output_by_index(compiled, index, &port), "find an output");
  const Owned<c::Port> port_owner(port, ov().output_const_port_free);
  c::PartialShape shape{};
  expect(ov().port_get_partial_shape(port, &shape), "tell an output's shape");
  const Owned<c::PartialShape> shape_owner(&shape, ov().partial_shape_free);
  if (shape.rank.min != shape.rank.max || shape.rank.min < 0)
    unsupported("the rank of the model's output {} varies", index);
  Dims sizes;
  for (const c::Dimension& size : std::span(shape.dims, shape.rank.min))
    sizes.push_back(size.min == size.max ? size.min : -1);
  return sizes;
}

}  // namespace

Model::Model(c::CompiledModel* compiled, Bytes source)
    : source_(std::move(source)), compiled_(shared_handle(compiled, ov().compiled_model_free)) {
  size_t count = 0;
  expect(ov().compiled_model_inputs_size(compiled, &count), "count the inputs");
  input_count_ = static_cast<int64_t>(count);
  expect(ov().compiled_model_outputs_size(compiled, &count), "count the outputs");
  output_shapes_.reserve(count);
  for (size_t k = 0; k < count; ++k) output_shapes_.push_back(output_shape_of(compiled, k));
}

int Model::threads() const {
  char* text = nullptr;
  expect(ov().compiled_model_get_property(compiled_.get(), "INFERENCE_NUM_THREADS", &text),
         "count its threads");
  return std::stoi(Owned<const char>(text, ov().free).get());
}

Bytes Model::save() const {
  // OpenVINO exports only to a path.
  const std::unique_ptr<FILE, int (*)(FILE*)> file(
      fdopen(memfd_create("payload", MFD_CLOEXEC), "r"), std::fclose);
  if (!file) fail_with_errno("make", "a file in memory");
  const std::string path = fmt::format("/proc/self/fd/{}", fileno(file.get()));
  expect(ov().compiled_model_export_model(compiled_.get(), path.c_str()), "export the model");
  return Bytes::map_file(path);
}

c::Request* Model::request() {
  claim_threads();
  if (!request_) {
    c::Request* made = nullptr;
    expect(ov().compiled_model_create_infer_request(compiled_.get(), &made), "prepare the model");
    request_ = shared_handle(made, ov().infer_request_free);
  }
  return request_.get();
}

void Model::bind_input(size_t index, const Buffer& tensor) {
  const Owned<c::Tensor> wrapped = wrap(tensor.dtype, tensor.shape, tensor.data);
  expect(ov().infer_request_set_input_tensor_by_index(request(), index, wrapped.get()),
         "take an input");
}

void Model::bind_output(size_t index, const Buffer& tensor) {
  const Owned<c::Tensor> wrapped = wrap(tensor.dtype, tensor.shape, tensor.data);
  expect(ov().infer_request_set_output_tensor_by_index(request(), index, wrapped.get()),
         "take an output");
}

void Model::run() { expect(ov().infer_request_infer(request()), "run the model"); }

Dims Model::output_shape(size_t index) const {
  c::Tensor* tensor = nullptr;
  expect(ov().infer_request_get_output_tensor_by_index(request_.get(), index, &tensor),
         "give an output");
  const Owned<c::Tensor> owner(tensor, ov().tensor_free);
  c::Shape shape{};
  expect(ov().tensor_get_shape(tensor, &shape), "tell an output's shape");
  Dims sizes(shape.dims, shape.dims + shape.rank);
  ov().shape_free(&shape);
  return sizes;
}

std::vector<Model::LayerTime> Model::layer_times() const {
  c::LayerTimes all{};
  expect(ov().infer_request_get_profiling_info(request_.get(), &all), "time its layers");
  const Owned<c::LayerTimes> owner(&all, ov().profiling_info_list_free);
  std::vector<LayerTime> times;
  for (const c::LayerTime& layer : std::span(all.layers, all.count)) {
    if (layer.state != c::LayerTime::Executed) continue;
    times.push_back(
        {layer.name, layer.type, layer.kernel, std::chrono::microseconds(layer.real_microseconds)});
  }
  return times;
}

}  // namespace taper::openvino
