// Recognizes files by their content, also those that people mistake for a model.
#pragma once

#include <cstdint>
#include <string_view>

#include "base/check.h"
#include "base/memory.h"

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

/// Maps a file and calls `reader(bytes, kind)`. An error from that is given the file's name.
auto read_file(const std::filesystem::path& path, const auto& reader) {
  const Bytes file = Bytes::map_file(path);
  return while_unchanged({&file, 1}, [&] {
    try {
      return reader(file, identify(file));
    } catch (const Error& error) {
      throw with_context(error, path.native());
    }
  });
}

}  // namespace taper
