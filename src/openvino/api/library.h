// OpenVINO's C API, from version 2025.1 on. It is opened at run time, so the build needs no header.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "base/shared_library.h"

namespace taper::openvino::c {

using Status = int;  ///< 0 for success.

struct Core;
struct Model;
struct CompiledModel;
struct Request;
struct Port;
struct Tensor;

struct Shape {
  int64_t rank;
  const int64_t* dims;
};

struct Dimension {
  int64_t min;
  int64_t max;
};

struct PartialShape {
  Dimension rank;
  Dimension* dims;
};

struct Version {
  const char* build;
  const char* description;
};

struct Devices {
  char** names;
  size_t count;
};

struct LayerTime {
  enum State : int { NotRun, OptimizedOut, Executed } state;  // NOLINT(performance-enum-size)
  int64_t real_microseconds;
  int64_t cpu_microseconds;
  const char* name;
  const char* kernel;
  const char* type;
};

struct LayerTimes {
  LayerTime* layers;
  size_t count;
};

/// The version, such as "2026.5.1". Throws if its C API differs from these declarations.
std::string supported_version(const SharedLibrary& file);

/// Each member is named as its function, less "ov_". Variadic ones take keys and values as text.
struct Library {
  SharedLibrary file;
  std::string version = supported_version(file);

#define TAPER_OV(result, name, ...) result (*name)(__VA_ARGS__) = file.function("ov_" #name)
  TAPER_OV(const char*, get_last_err_msg);
  TAPER_OV(void, free, const char*);

  TAPER_OV(Status, core_create, Core**);
  TAPER_OV(Status, core_get_available_devices, Core*, Devices*);
  TAPER_OV(void, available_devices_free, Devices*);
  TAPER_OV(Status, core_get_property, Core*, const char* device, const char* key, char** value);
  TAPER_OV(Status, core_set_property, Core*, const char* device, ...);
  TAPER_OV(Status, core_read_model_from_memory_buffer, Core*, const char*, size_t, Tensor*,
           Model**);
  TAPER_OV(void, model_free, Model*);
  TAPER_OV(Status, core_compile_model, Core*, Model*, const char* device, size_t, CompiledModel**,
           ...);
  TAPER_OV(Status, core_import_model, Core*, const char*, size_t, const char* device,
           CompiledModel**);

  TAPER_OV(Status, compiled_model_export_model, CompiledModel*, const char* path);
  TAPER_OV(Status, compiled_model_inputs_size, CompiledModel*, size_t*);
  TAPER_OV(Status, compiled_model_outputs_size, CompiledModel*, size_t*);
  TAPER_OV(Status, compiled_model_output_by_index, CompiledModel*, size_t, Port**);
  TAPER_OV(Status, compiled_model_get_property, CompiledModel*, const char* key, char** value);
  TAPER_OV(Status, compiled_model_create_infer_request, CompiledModel*, Request**);
  TAPER_OV(void, compiled_model_free, CompiledModel*);
  TAPER_OV(Status, port_get_partial_shape, Port*, PartialShape*);
  TAPER_OV(void, partial_shape_free, PartialShape*);
  TAPER_OV(void, output_const_port_free, Port*);

  TAPER_OV(Status, infer_request_set_input_tensor_by_index, Request*, size_t, Tensor*);
  TAPER_OV(Status, infer_request_set_output_tensor_by_index, Request*, size_t, Tensor*);
  TAPER_OV(Status, infer_request_get_output_tensor_by_index, Request*, size_t, Tensor**);
  TAPER_OV(Status, infer_request_infer, Request*);
  TAPER_OV(Status, infer_request_get_profiling_info, Request*, LayerTimes*);
  TAPER_OV(void, profiling_info_list_free, LayerTimes*);
  TAPER_OV(void, infer_request_free, Request*);

  TAPER_OV(Status, tensor_create_from_host_ptr, int element_type, Shape, const void*, Tensor**);
  TAPER_OV(Status, tensor_get_shape, Tensor*, Shape*);
  TAPER_OV(Status, shape_free, Shape*);
  TAPER_OV(void, tensor_free, Tensor*);
#undef TAPER_OV
};

/// Opens the library at the first call. If it is absent, the error says how to install it.
const Library& ov();

/// Unless the status is success, throws "OpenVINO cannot `action`", with OpenVINO's reason.
void expect(Status status, std::string_view action);

}  // namespace taper::openvino::c
