#include "cli/calls.h"

#include <algorithm>
#include <random>

#include "base/atomic_file.h"
#include "base/check.h"
#include "base/elements.h"
#include "base/layout.h"
#include "formats/file_kind.h"
#include "formats/npy.h"
#include "formats/zip/archive.h"
#include "graph/encodings.h"

namespace taper::cli {
namespace {

namespace fs = std::filesystem;

/// A method's inputs, or its outputs.
struct Slots {
  std::string_view role;
  std::string_view flag;
  std::vector<TensorInfo> tensors;
};

/// Adds what the array was meant for to any error.
Tensor read_array(const Bytes& array, const Slots& slots, size_t index) try {
  return read_npy(array);
} catch (const Error& error) {
  if (index >= slots.tensors.size()) throw;
  const TensorInfo& slot = slots.tensors[index];
  throw Error(error.kind(),
              fmt::format("{}; {} {} ('{}') must be {}{}", error.message(), slots.role, index,
                          slot.name, to_string(slot.dtype), to_string(slot.shape)));
}

/// By name if the arrays' names are the slots', else in stored order.
std::vector<Tensor> read_npz(const Bytes& file, const Slots& slots) {
  const ZipReader zip(file);
  std::vector<std::string> entries = zip.names();
  if (!std::ranges::all_of(entries,
                           [](const std::string& entry) { return entry.ends_with(".npy"); })) {
    throw Error(ErrorKind::InvalidFile, "it is a zip archive, but not a .npz", "",
                "save tensors with numpy.savez(path, x=x.numpy()), not torch.save");
  }
  std::vector<std::string> wanted;
  wanted.reserve(slots.tensors.size());
  for (const TensorInfo& slot : slots.tensors) wanted.push_back(slot.name + ".npy");
  if (std::ranges::is_permutation(entries, wanted)) entries = wanted;

  std::vector<Tensor> arrays;
  for (const std::string& entry : entries) {
    // Going by order would put this array into a slot that has another's name.
    if (const size_t place = std::ranges::find(wanted, entry) - wanted.begin();
        place < wanted.size() && place != arrays.size() && entries.size() == wanted.size()) {
      fail(ErrorKind::InvalidArgument,
           "'{0}' is array {1} but {3} {2}, and other arrays are not named after {3}s: name all or "
           "none of them",
           slots.tensors[place].name, arrays.size(), place, slots.role);
    }
    try {
      arrays.push_back(read_array(zip.read(entry), slots, arrays.size()));
    } catch (const Error& error) {
      throw with_context(error, entry);
    }
  }
  return arrays;
}

/// NumPy lacks these dtypes.
bool travels_as_float32(DType dtype) { return dtype == DType::BFloat16 || is_float8(dtype); }

/// The arrays of each call, as its inputs.
std::vector<Call> read_arrays(const std::vector<std::string>& files, const Slots& slots) {
  std::vector<Call> calls;
  Call loose;
  for (const std::string& path : files) {
    read_file(path, [&](const Bytes& file, FileKind kind) {
      if (kind != FileKind::Npy && kind != FileKind::Zip) reject_file(kind, "a .npy or .npz file");
      // Nothing watches the file after this, so the arrays must not stay in its mapping.
      if (kind == FileKind::Npy) {
        loose.inputs.push_back(Tensor::copy_of(read_array(file, slots, loose.inputs.size())));
      } else {
        calls.push_back({path, read_npz(file, slots)});
        for (Tensor& array : calls.back().inputs) array = Tensor::copy_of(array);
      }
    });
  }
  if (!calls.empty() && !loose.inputs.empty()) {
    fail(ErrorKind::InvalidArgument,
         "{} takes either a .npy for each {}, or a .npz for each call, but not both kinds",
         slots.flag, slots.role);
  }
  if (calls.empty()) calls.push_back(std::move(loose));
  for (Call& call : calls) {
    for (size_t k = 0; k < std::min(call.inputs.size(), slots.tensors.size()); ++k) {
      const DType dtype = slots.tensors[k].dtype;
      if (travels_as_float32(dtype) && call.inputs[k].dtype() == DType::Float32)
        call.inputs[k] = encode(call.inputs[k], dtype);
    }
  }
  return calls;
}

/// As a .npy holds it.
struct Array {
  explicit Array(const Tensor& tensor)
      : data(travels_as_float32(tensor.dtype()) ? encode(decode(tensor), DType::Float32) : tensor),
        header(npy_header(data)) {}

  Tensor data;
  std::string header;
};

}  // namespace

std::vector<Call> read_calls(const std::vector<std::string>& files, const MethodInfo& method) {
  return read_arrays(files, {"input", "-i", method.inputs});
}

std::vector<std::vector<Tensor>> read_expected(const std::vector<std::string>& files,
                                               const MethodInfo& method) {
  Slots slots{"output", "--expect", method.outputs};
  for (size_t k = 0; TensorInfo & slot : slots.tensors) slot.name = fmt::format("output{}", k++);
  std::vector<std::vector<Tensor>> expected;
  for (Call& call : read_arrays(files, slots)) expected.push_back(std::move(call.inputs));
  return expected;
}

Call random_call(const MethodInfo& method) {
  std::mt19937 generator(0);
  std::normal_distribution<double> normal;
  Call call;
  for (const TensorInfo& input : method.inputs) {
    if (std::ranges::count(input.shape, INT64_MAX) > 0) {
      throw Error(ErrorKind::InvalidArgument,
                  fmt::format("the input '{}' has no size to choose", input.name), "",
                  "pass inputs with -i");
    }
    Dims shape = input.shape;
    if (is_complex(input.dtype)) shape.push_back(2);
    const DType plain = decoded_dtype(input.dtype);
    std::vector<double> values(product(shape));
    for (double& value : values)
      value = is_float(plain) ? normal(generator) : static_cast<double>(generator() & 1);
    call.inputs.push_back(
        input.baked_value.value_or(encode(narrow(values, plain, shape), input.dtype)));
  }
  return call;
}

std::string array_name(std::string_view stem, size_t index) {
  return fmt::format("{}{}.npy", stem, index);
}

void create_folder(const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) fail(ErrorKind::Io, "cannot create {}: {}", folder.native(), error.message());
}

void write_npy(AtomicFile& file, const Tensor& tensor) {
  const Array array(tensor);
  file.write(array.header.data(), std::ssize(array.header));
  file.write(array.data.data(), array.data.byte_count());
  file.close();
}

void write_npz(AtomicFile& file, std::string_view stem, const std::vector<Tensor>& tensors,
               std::string_view comment) {
  const std::vector<Array> arrays(tensors.begin(), tensors.end());
  std::vector<ZipEntry> entries;
  entries.reserve(arrays.size());
  for (const Array& array : arrays)
    entries.push_back({array_name(stem, entries.size()), {array.header, bytes_of(array.data)}});
  file.close();
  if (!write_zip(file.temporary_path(), entries, comment))
    fail_with_errno("write", file.path().native());
}

}  // namespace taper::cli
