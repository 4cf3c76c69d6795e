#include "cli/calls.h"

#include <algorithm>
#include <deque>
#include <random>
#include <set>

#include "base/atomic_file.h"
#include "base/check.h"
#include "base/elements.h"
#include "base/layout.h"
#include "cli/npy.h"
#include "formats/file_kind.h"
#include "zip/archive.h"

namespace taper::cli {
namespace {

namespace fs = std::filesystem;

/// Adds which input the array was meant for to any error.
Tensor read_input(const Bytes& array, const MethodInfo& method, size_t index) try {
  return read_npy(array);
} catch (const Error& error) {
  if (index >= method.inputs.size()) throw;
  const TensorInfo& input = method.inputs[index];
  throw Error(error.kind(),
              fmt::format("{}; input {} ('{}') must be {}{}", error.message(), index, input.name,
                          to_string(input.dtype), to_string(input.shape)));
}

/// By name if the arrays' names are the inputs', else in stored order.
std::vector<Tensor> read_npz(const Bytes& file, const MethodInfo& method) {
  const ZipReader zip(file);
  std::vector<std::string> entries = zip.names();
  if (!std::ranges::all_of(entries,
                           [](const std::string& entry) { return entry.ends_with(".npy"); })) {
    throw Error(ErrorKind::InvalidFile, "it is a zip archive, but not a .npz", "",
                "save tensors with numpy.savez(path, x=x.numpy()), not torch.save");
  }
  std::vector<std::string> wanted;
  wanted.reserve(method.inputs.size());
  for (const TensorInfo& input : method.inputs) wanted.push_back(input.name + ".npy");
  if (std::ranges::is_permutation(entries, wanted)) entries = wanted;

  std::vector<Tensor> arrays;
  for (const std::string& entry : entries) {
    // Going by order would put this array into an input that has another's name.
    if (const size_t place = std::ranges::find(wanted, entry) - wanted.begin();
        place < wanted.size() && place != arrays.size() && entries.size() == wanted.size()) {
      fail(ErrorKind::InvalidArgument,
           "'{}' is array {} but input {}, and other arrays are not named after inputs: name all "
           "or none of them",
           method.inputs[place].name, arrays.size(), place);
    }
    try {
      arrays.push_back(read_input(zip.read(entry), method, arrays.size()));
    } catch (const Error& error) {
      throw with_context(error, entry);
    }
  }
  return arrays;
}

/// NumPy has no bfloat16, so such tensors travel as float32.
Tensor convert(const Tensor& tensor, DType from, DType to) {
  return tensor.dtype() == from ? narrow(widen<double>(tensor), to, tensor.shape()) : tensor;
}

std::string output_name(size_t index) { return fmt::format("output{}.npy", index); }

}  // namespace

std::vector<Call> read_calls(const std::vector<std::string>& files, const MethodInfo& method) {
  std::vector<Call> calls;
  Call loose;
  for (const std::string& path : files) {
    const Bytes file = Bytes::map_file(path);
    try {
      const FileKind kind = identify(file);
      if (kind != FileKind::Npy && kind != FileKind::Zip) reject_file(kind, "a .npy or .npz file");
      if (kind == FileKind::Npy)
        loose.inputs.push_back(read_input(file, method, loose.inputs.size()));
      if (kind == FileKind::Zip) calls.push_back({path, read_npz(file, method)});
    } catch (const Error& error) {
      throw with_context(error, path);
    }
  }
  if (!calls.empty() && !loose.inputs.empty()) {
    fail(ErrorKind::InvalidArgument,
         "-i takes either a .npy for each input, or a .npz for each call, but not both kinds");
  }
  if (calls.empty()) calls.push_back(std::move(loose));
  for (Call& call : calls) {
    for (size_t k = 0; k < std::min(call.inputs.size(), method.inputs.size()); ++k) {
      if (method.inputs[k].dtype == DType::BFloat16)
        call.inputs[k] = convert(call.inputs[k], DType::Float32, DType::BFloat16);
    }
  }
  return calls;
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
    std::vector<double> values(product(input.shape));
    for (double& value : values)
      value = is_float(input.dtype) ? normal(generator) : static_cast<double>(generator() & 1);
    call.inputs.push_back(input.baked_value.value_or(narrow(values, input.dtype, input.shape)));
  }
  return call;
}

void check_output_folder(const fs::path& folder, const std::vector<Call>& calls,
                         const MethodInfo& method, const std::vector<std::string>& input_files) {
  std::error_code absent;
  if (fs::exists(folder, absent) && !fs::is_directory(folder, absent))
    fail(ErrorKind::Io, "-o takes a folder, and {} is a file", folder.native());
  std::set<fs::path> names;
  for (const Call& call : calls) {
    for (size_t k = 0; call.archive.empty() && k < method.outputs.size(); ++k)
      names.insert(output_name(k));
    if (!call.archive.empty() && !names.insert(call.archive.filename()).second) {
      fail(ErrorKind::InvalidArgument,
           "two inputs are called {}, and their outputs would be one file",
           call.archive.filename().native());
    }
  }
  for (const std::string& input : input_files) {
    const fs::path name = fs::path(input).filename();
    if (names.contains(name) && fs::equivalent(folder / name, input, absent)) {
      throw Error(ErrorKind::InvalidArgument,
                  fmt::format("an output would replace the input {}", input), "",
                  "give -o another folder");
    }
  }
}

void write_outputs(const fs::path& folder, const std::vector<Call>& calls) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) fail(ErrorKind::Io, "cannot create {}: {}", folder.native(), error.message());
  std::deque<AtomicFile> files;
  for (const Call& call : calls) {
    std::deque<std::pair<std::string, Tensor>> arrays;
    std::vector<ZipEntry> entries;
    for (const Tensor& output : call.outputs) {
      const Tensor array = convert(output, DType::BFloat16, DType::Float32);
      entries.push_back({output_name(entries.size()),
                         {arrays.emplace_back(npy_header(array), array).first, bytes_of(array)}});
    }
    if (call.archive.empty()) {
      for (const ZipEntry& entry : entries) {
        AtomicFile& file = files.emplace_back(folder / entry.name);
        for (const std::string_view part : entry.parts) file.write(part.data(), std::ssize(part));
        file.close();
      }
    } else {
      const fs::path path = folder / call.archive.filename();
      files.emplace_back(path).close();
      if (!write_zip(files.back().temporary_path(), entries))
        fail_with_errno("write", path.native());
    }
  }
  for (AtomicFile& file : files) file.commit();
}

}  // namespace taper::cli
