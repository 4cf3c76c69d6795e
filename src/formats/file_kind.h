// Recognises files by their content, also those that people mistake for a model.
#pragma once

#include <cstdint>
#include <string_view>

#include "base/memory.h"

namespace taper {

enum class FileKind : uint8_t {
  Pte,
  BundledProgram,
  ExternalWeights,
  Zip,
  Npy,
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
  Unknown,
};

/// A zip archive is only `Zip` here: what kind it is shows in its entries.
FileKind identify(const Bytes& file);

/// Says what the file is instead of `wanted`, such as "a .pte", and what to do about it.
[[noreturn]] void reject_file(FileKind kind, std::string_view wanted);

}  // namespace taper
