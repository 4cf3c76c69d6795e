// Recognizes files by their content, also those that people mistake for a model.
#pragma once

#include <cstdint>
#include <string_view>

#include "base/check.h"
#include "base/memory.h"
#include "base/paths.h"
#include "taper/runtime.h"

namespace taper {

enum class FileKind : uint8_t {
  Pte,
  BundledProgram,
  ExternalWeights,
  Zip,
  Npy,
  EtDump,
  // Not readable, but worth naming.
  Empty,
  GitLfsPointer,
  WebPage,
  Checkpoint,
  TorchScript,
  Onnx,
  Safetensors,
  Gguf,
  TfLite,

  Npz,
  EtRecord,
  Pt2,
  Unknown,
};

/// A zip archive is only `Zip` here: what kind it is shows in its entries.
FileKind identify(const Bytes& file);

/// Says what the file is instead of `wanted`, such as "a .pte", and what to do about it.
[[noreturn]] void reject_file(FileKind kind, std::string_view wanted);

/// A file's contents, and what errors call it.
struct InputFile {
  Bytes bytes;
  std::string name;

  static InputFile open(const std::filesystem::path& path) {
    return {Bytes::map_file(path), path_text(path)};
  }
  static std::vector<InputFile> open(const std::vector<std::filesystem::path>& paths);
  /// It is copied only if it is not aligned as FlatBuffers need.
  static InputFile of(const MemoryFile& file, std::string name);
  static std::vector<InputFile> of_weights(const std::vector<MemoryFile>& files);
};

/// Calls `reader(bytes, kind)`. An error from that is given the file's name.
auto read_file(const InputFile& file, const auto& reader) {
  return while_unchanged({&file.bytes, 1}, [&] {
    try {
      return reader(file.bytes, identify(file.bytes));
    } catch (const Error& error) {
      throw with_context(error, file.name);
    }
  });
}

auto read_file(const std::filesystem::path& path, const auto& reader) {
  return read_file(InputFile::open(path), reader);
}

}  // namespace taper
