#include "formats/file_kind.h"

#include "base/check.h"

namespace taper {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view kExport =
    "torch.export.save(torch.export.export(model.eval(), example_inputs), \"model.pt2\")";

/// A ModelProto starts with field 1, a small IR version, and goes on with one of its other fields.
bool looks_like_onnx(std::string_view head) {
  return head.size() > 3 && head[0] == '\x08' && head[1] > 0 && head[1] < 32 &&
         "\x12\x1a\x22\x28\x32\x3a\x42"sv.find(head[2]) != std::string_view::npos;
}

struct Advice {
  std::string_view what;
  std::string help;
};

Advice advice_for(FileKind kind) {
  const std::string load_and_export =
      fmt::format("load the weights into their model in Python, then call {}", kExport);
  const std::string export_source =
      fmt::format("export the PyTorch model that it came from: {}", kExport);
  switch (kind) {
    case FileKind::Pte: return {"an ExecuTorch program", ""};
    case FileKind::Zip:
      return {"a zip archive",
              "taper::load_model reads a .pt2; any other archive must be unpacked first"};
    case FileKind::Npy:
    case FileKind::Npz: return {"NumPy data", "pass arrays with -i"};
    case FileKind::Empty: return {"empty", "save or download it again"};
    case FileKind::GitLfsPointer:
      return {"a Git LFS pointer", "fetch the real file with `git lfs pull`"};
    case FileKind::WebPage:
      return {"a web page", "download the raw file rather than the page about it"};
    case FileKind::Checkpoint: return {"a torch.save checkpoint", load_and_export};
    case FileKind::Safetensors: return {"a safetensors checkpoint", load_and_export};
    case FileKind::TorchScript: return {"a TorchScript archive", export_source};
    case FileKind::Onnx: return {"an ONNX model", export_source};
    case FileKind::Gguf: return {"a GGUF model", export_source};
    case FileKind::TfLite: return {"a TensorFlow Lite model", export_source};
    case FileKind::BundledProgram: return {"a bundled program (.bpte)", ""};
    case FileKind::ExternalWeights:
      return {"a file of external weights (.ptd)",
              "pass it with --weights, beside the .pte that it was written with"};
    case FileKind::EtDump:
      return {"an ETDump", "pass it to `taper inspect` with --etdump, beside its program"};
    case FileKind::EtRecord: return {"an ETRecord", "pass it to `taper inspect` with --etrecord"};
    case FileKind::Pt2: return {"a torch.export archive", ""};
    case FileKind::Unknown: break;
  }
  return {"of no known format", ""};
}

}  // namespace

FileKind identify(const Bytes& file) {
  const std::string_view head = file.text().substr(0, 64);
  const std::string_view identifier = head.size() >= 8 ? head.substr(4, 4) : "";
  if (head.empty()) return FileKind::Empty;
  if (identifier == "ET12") return FileKind::Pte;
  if (head.starts_with("PK\x03\x04") || head.starts_with("PK\x05\x06")) return FileKind::Zip;
  if (head.starts_with("\x93NUMPY")) return FileKind::Npy;
  if (identifier.starts_with("BP0")) return FileKind::BundledProgram;
  if (identifier == "FT01") return FileKind::ExternalWeights;
  // The runtime writes a size first.
  if (identifier == "ED00" || (head.size() >= 12 && head.substr(8, 4) == "ED00"))
    return FileKind::EtDump;
  if (identifier == "TFL3") return FileKind::TfLite;
  if (head.starts_with("GGUF")) return FileKind::Gguf;
  if (head.starts_with("version https://git-lfs")) return FileKind::GitLfsPointer;
  if (head.starts_with("<!") || head.starts_with("<html")) return FileKind::WebPage;
  // Before its zip format, torch.save wrote a pickle that starts with this magic number.
  if (head.starts_with("\x80\x02\x8a\x0a\x6c\xfc")) return FileKind::Checkpoint;
  if (identifier == "\0\0\0\0"sv && head.substr(8).starts_with("{\"")) return FileKind::Safetensors;
  return looks_like_onnx(head) ? FileKind::Onnx : FileKind::Unknown;
}

void reject_file(FileKind kind, std::string_view wanted) {
  const Advice advice = advice_for(kind);
  throw Error(ErrorKind::InvalidFile, fmt::format("it is {}, not {}", advice.what, wanted), "",
              advice.help);
}

std::vector<InputFile> InputFile::open(const std::vector<std::filesystem::path>& paths) {
  std::vector<InputFile> files;
  files.reserve(paths.size());
  for (const std::filesystem::path& path : paths) files.push_back(open(path));
  return files;
}

InputFile InputFile::of(const MemoryFile& file, std::string name) {
  constexpr uintptr_t kLeastAlignment = 16;
  if (reinterpret_cast<uintptr_t>(file.bytes.data()) % kLeastAlignment == 0) {
    // Tensors without an owner would pass for views of a call's inputs.
    return {{file.bytes, std::make_shared<MemoryFile>(file)}, std::move(name)};
  }
  const std::shared_ptr<std::byte> copy = allocate(std::ssize(file.bytes));
  std::ranges::copy(file.bytes, copy.get());
  return {{{copy.get(), file.bytes.size()}, copy}, std::move(name)};
}

std::vector<InputFile> InputFile::of_weights(const std::vector<MemoryFile>& files) {
  std::vector<InputFile> all;
  all.reserve(files.size());
  for (const MemoryFile& file : files)
    all.push_back(of(file, fmt::format("the weights in memory, number {}", all.size())));
  return all;
}

}  // namespace taper
