#pragma once

#include <chrono>
#include <memory>
#include <string>
#include <vector>

#include "base/memory.h"

namespace taper::openvino {

namespace c {
struct CompiledModel;
struct Request;
}  // namespace c

/// A contiguous tensor in the caller's memory.
struct Buffer {
  DType dtype = DType::Float32;
  Dims shape;
  const void* data = nullptr;

  bool operator==(const Buffer&) const = default;
};

/// A compiled model, with the memory to run it. Use it from one thread at a time.
class Model {
 public:
  /// Takes over the handle. OpenVINO may go on reading `source`.
  Model(c::CompiledModel* compiled, Bytes source);

  int64_t input_count() const { return input_count_; }
  /// A dynamic dimension is -1.
  const std::vector<Dims>& output_shapes() const { return output_shapes_; }
  /// How many threads a CPU runs the model on.
  int threads() const;

  /// The exported model, which ExecuTorch's delegate takes as its payload.
  Bytes save() const;

  /// Inputs and outputs go by position. An output whose sizes vary may be given
  /// larger than it turns out to be, and is then packed at the front. They stay bound between runs.
  void bind_input(size_t index, const Buffer& tensor);
  void bind_output(size_t index, const Buffer& tensor);
  void run();
  /// The shape that an output had in the last run.
  Dims output_shape(size_t index) const;

  struct LayerTime {
    std::string name;  ///< For fused layers, that of the first or of the last.
    std::string type;
    std::string kernel;
    std::chrono::microseconds mean;  ///< A CPU averages over all runs. Other devices give the last.
  };
  /// The times of the layers that ran, in order. Empty unless the model was tuned to time them.
  std::vector<LayerTime> layer_times() const;

 private:
  c::Request* request();

  Bytes source_;
  std::shared_ptr<c::CompiledModel> compiled_;
  std::shared_ptr<c::Request> request_;
  int64_t input_count_ = 0;
  std::vector<Dims> output_shapes_;
};

}  // namespace taper::openvino
