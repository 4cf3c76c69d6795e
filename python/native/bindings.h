// What the parts of the module share. python/taper/_native.pyi declares what they define.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>
#include <unistd.h>

#include <filesystem>
#include <functional>

#include "cli/commands.h"
#include "cli/json.h"
#include "taper/runtime.h"

namespace taper::python {

namespace nb = nanobind;

/// NumPy lacks bfloat16 and float8. They cross as unsigned integers, whose dtype has the true one's
/// name under this key of its metadata.
inline constexpr const char* kTrueDType = "taper";

struct Array {
  nb::ndarray<nb::ro, nb::device::cpu> elements;
  std::string true_dtype;  ///< Empty if the elements have their own.
};

/// The array must outlive the result.
TensorView view_of(const Array& array);
std::vector<Tensor> tensors_of(const std::vector<Array>& arrays);
/// A NumPy array that shares the tensor's memory.
nb::object to_array(const Tensor& tensor);
/// A copy in another dtype, which is given by name.
nb::object convert(const Array& array, const std::string& dtype);
/// A hash of memory. PyTorch would take a request for a buffer or a DLPack capsule as a write.
uint64_t digest(uintptr_t address, size_t size);
/// As `json.loads` gives it.
nb::object to_python(const cli::Json& json);

/// Calls a function of Python's C API that may wait for the GIL. Once Python has ended, it unwinds
/// a daemon thread that does so, which would abort the process. The thread sleeps instead, as it
/// does from Python 3.14 on.
auto sleeping_at_exit(const auto& function) {
  try {
    return function();
  } catch (...) {
    while (true) pause();
  }
}

/// Calls a function that is written in Python, during which Python may end.
nb::object call(nb::handle function, const nb::tuple& arguments);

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

void define_folders(nb::module_& module);
void define_model(nb::module_& module);
void define_text(nb::module_& module);
void define_tools(nb::module_& module);

}  // namespace taper::python

namespace nanobind::detail {

template <>
struct type_caster<taper::python::Array> {
  NB_TYPE_CASTER(taper::python::Array, const_name("numpy.ndarray"))

  bool from_python(handle source, uint32_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    if (!try_cast(source, value.elements, false)) return false;
    value.true_dtype.clear();
    if (value.elements.dtype().code != static_cast<uint8_t>(dlpack::dtype_code::UInt)) return true;
    const object metadata = getattr(getattr(source, "dtype", none()), "metadata", none());
    if (metadata.is_none()) return true;
    try {
      const object name = metadata.attr("get")(taper::python::kTrueDType, "");
      return try_cast(name, value.true_dtype);
    } catch (const std::exception&) {
      return false;
    }
  }
};

/// nanobind's own would abort the process if Python ended while a daemon thread was in `pathlib`.
template <>
struct type_caster<std::filesystem::path> {
  NB_TYPE_CASTER(std::filesystem::path, const_name("os.PathLike"))

  bool from_python(handle source, uint32_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    PyObject* name = nullptr;
    const auto encode = [&] {
      return PyUnicode_FSConverter(source.ptr(), static_cast<void*>(&name));
    };
    if (taper::python::sleeping_at_exit(encode) == 0) {
      PyErr_Clear();
      return false;
    }
    value = steal<bytes>(name).c_str();
    return true;
  }

  /// As a text.
  static handle from_cpp(const std::filesystem::path& path, rv_policy /*policy*/,
                         cleanup_list* /*cleanup*/) noexcept {
    return PyUnicode_DecodeFSDefault(path.c_str());
  }
};

}  // namespace nanobind::detail
