// The module, and how work and its failures cross into Python.
#include <unistd.h>

#include <array>
#include <chrono>

#include "base/cancellation.h"
#include "bindings.h"
#include "engines/event.h"

namespace taper::python {
namespace {

/// In python/taper/_errors.py, in the order of `ErrorKind`.
constexpr std::array kErrorClasses = {"InvalidFileError",     "UnsupportedError",
                                      "InvalidArgumentError", "FileError",
                                      "DeviceError",          "CancelledError"};

/// Each look at the signals waits for the GIL, which another thread may keep for 5 ms.
constexpr std::chrono::milliseconds kBetweenLooks{100};

/// A name in a file may be invalid UTF-8.
nb::object decoded(const std::string& text) {
  return nb::steal(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "backslashreplace"));
}

void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    const nb::object type = nb::module_::import_("taper._errors")
                                .attr(kErrorClasses.at(static_cast<size_t>(error.kind())));
    const nb::object raised = call(
        type,
        nb::make_tuple(decoded(error.what()), decoded(error.location()), decoded(error.help())));
    PyErr_SetObject(type.ptr(), raised.ptr());
  }
}

}  // namespace

nb::object call(nb::handle function, const nb::tuple& arguments) {
  PyObject* result =
      sleeping_at_exit([&] { return PyObject_CallObject(function.ptr(), arguments.ptr()); });
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

void without_gil(const std::function<void()>& work) {
  struct {
    PyThreadState* thread = PyEval_SaveThread();
    // Python runs signal handlers on its main thread alone.
    Clock::time_point next_look =
        gettid() == getpid() ? Clock::now() + kBetweenLooks : Clock::time_point::max();
    std::optional<nb::python_error> raised;
  } python;
  std::exception_ptr failure;
  try {
    const CancellationScope scope([&python] {
      if (Clock::now() < python.next_look) return false;
      PyEval_RestoreThread(python.thread);
      if (PyErr_CheckSignals() != 0) python.raised.emplace();
      PyEval_SaveThread();
      python.next_look = Clock::now() + kBetweenLooks;
      return python.raised.has_value();
    });
    work();
  } catch (...) {
    failure = std::current_exception();
  }
  sleeping_at_exit([&] { PyEval_RestoreThread(python.thread); });
  if (python.raised) throw std::move(*python.raised);
  if (failure) std::rethrow_exception(failure);
}

}  // namespace taper::python

NB_MODULE(_native, module) {
  using namespace taper;
  // Python does not free what a daemon thread refers to, and nanobind would call that a leak.
  nanobind::set_leak_warnings(false);
  nanobind::register_exception_translator(python::translate);
  python::define_folders(module);
  python::define_model(module);
  python::define_text(module);
  python::define_tools(module);
  module.def("convert", python::convert);
  module.def("digest", python::digest);
  module.def("version", version);
  module.def("memory_limit", memory_limit);
  module.def("set_memory_limit", set_memory_limit);
}
