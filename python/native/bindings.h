// What the parts of the module share. python/taper/_native.pyi declares what they define.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <functional>

#include "cli/commands.h"
#include "cli/json.h"
#include "taper/runtime.h"

namespace taper::python {

namespace nb = nanobind;

/// NumPy lacks bfloat16, so that crosses as uint16, which taper lacks.
using Array = nb::ndarray<nb::ro, nb::device::cpu>;

/// The array must outlive the result.
TensorView view_of(const Array& array);
std::vector<Tensor> tensors_of(const std::vector<Array>& arrays);
/// A NumPy array that shares the tensor's memory.
nb::object to_array(const Tensor& tensor);
/// As `json.loads` gives it.
nb::object to_python(const cli::Json& json);

/// Lets other Python threads run meanwhile, and is stopped by Ctrl-C.
void without_gil(const std::function<void()>& work);

/// A program, with the options of its sessions.
struct Loaded {
  Program program;
  SessionOptions options;
  Checksums checksums;
};

/// Calls `kernel(arguments, dtypes of the results)`, which gives an array for each result. The
/// kernel must outlive every use of this.
OperatorKernel wrap_kernel(nb::handle kernel);

void define_model(nb::module_& module);
void define_tools(nb::module_& module);

}  // namespace taper::python
