#include "import/pt2/archive.h"

#include "base/check.h"
#include "formats/file_kind.h"
#include "import/pt2/pt2.h"

namespace taper::pt2 {
namespace {

constexpr int64_t kSchemaMajor = 8;
constexpr std::string_view kMarker = "archive_format";

bool is_marker(const std::string& entry) {
  return entry == kMarker || entry.ends_with(fmt::format("/{}", kMarker));
}

bool is_old_program(const std::string& entry) {
  return entry.ends_with("serialized_exported_program.json");
}

/// Such an archive does not say which release wrote it, except inside its program.
[[noreturn]] void refuse_old_archive(const ZipReader& zip, const std::string& entry) {
  const JsonDocument program(zip.read(entry).text());
  std::string_view version;
  if (program.root()["torch_version"].get(version) != simdjson::SUCCESS) version = "2.7 or earlier";
  throw Error(ErrorKind::Unsupported,
              fmt::format("it was saved by PyTorch {}, whose format is not supported", version), "",
              "export and save it again with PyTorch 2.8 or later");
}

[[noreturn]] void reject_other_archive(const ZipReader& zip) {
  const auto has = [&](std::string_view ending) {
    return std::ranges::any_of(zip.names(),
                               [&](const std::string& name) { return name.ends_with(ending); });
  };
  for (const std::string& name : zip.names()) {
    if (is_old_program(name)) refuse_old_archive(zip, name);
  }
  constexpr std::string_view kWanted = "a torch.export archive (.pt2)";
  if (zip.contains("ETRECORD_V0")) reject_file(FileKind::EtRecord, kWanted);
  if (has("/constants.pkl")) reject_file(FileKind::TorchScript, kWanted);
  if (has("/data.pkl")) reject_file(FileKind::Checkpoint, kWanted);
  if (has(".npy")) reject_file(FileKind::Npz, kWanted);
  throw Error(ErrorKind::InvalidFile, fmt::format("it is a zip archive, but not {}", kWanted), "",
              "if the model is inside, unpack it first");
}

/// Each pickle numbers its storages from 0.
void add_pickled(const std::string& path, StoredTensors pickled, StoredTensors& tensors) {
  for (auto& [name, stored] : pickled) stored.storage.insert(0, path + '/');
  tensors.merge(pickled);
}

}  // namespace

bool is_archive(const Bytes& file) {
  if (identify(file) != FileKind::Zip) return false;
  const ZipReader zip(file);
  return std::ranges::any_of(zip.names(), is_marker) ||
         std::ranges::any_of(zip.names(), is_old_program);
}

Archive::Archive(const Bytes& file) : zip_(file) {
  // Everything is in one folder, which is named after the file as it was saved.
  const auto marker = std::ranges::find_if(zip_.names(), is_marker);
  if (marker == zip_.names().end()) reject_other_archive(zip_);
  root_ = marker->substr(0, marker->size() - kMarker.size());
  if (zip_.contains(root_ + "byteorder") && zip_.read(root_ + "byteorder").text() != "little")
    unsupported("it was saved on a big-endian machine");

  const std::string folder = root_ + "models/";
  constexpr std::string_view kExtension = ".json";
  for (const std::string& name : zip_.names()) {
    if (name.starts_with(folder) && name.ends_with(kExtension)) {
      programs_.push_back(
          name.substr(folder.size(), name.size() - folder.size() - kExtension.size()));
    }
  }
  if (programs_.empty()) {
    const bool has_code = std::ranges::any_of(zip_.names(), [&](const std::string& name) {
      return name.starts_with(root_ + "data/aotinductor/");
    });
    throw Error(ErrorKind::InvalidFile, "it holds no exported program", "",
                has_code ? "an AOTInductor package has only compiled code; use torch.export.save"
                         : "torch.export.save leaves such a file when it raises; see its error");
  }
}

Json Archive::parse(const std::string& entry) {
  return documents_.emplace_back(zip_.read(root_ + entry).text()).root();
}

Json Archive::program(const std::string& name) {
  const Json program = parse(fmt::format("models/{}.json", name));
  const int64_t major = program["schema_version"]["major"];
  if (major != kSchemaMajor)
    unsupported("it has schema version {}, and taper reads version {}", major, kSchemaMajor);
  return program;
}

/// As PyTorch 2.8 stores them.
StoredTensors Archive::pickled_tensors(const std::string& program) const {
  StoredTensors tensors;
  for (const std::string_view kind : {"weights", "constants"}) {
    const std::string path = fmt::format("data/{}/{}.pt", kind, program);
    if (!zip_.contains(root_ + path)) continue;
    const Bytes saved = zip_.map(root_ + path);
    if (saved.size() > 0) add_pickled(path, read_saved_tensors(saved), tensors);
  }
  return tensors;
}

StoredTensors Archive::tensors(const std::string& program) {
  if (zip_.contains(fmt::format("{}data/weights/{}.pt", root_, program)))
    return pickled_tensors(program);
  StoredTensors tensors;
  std::map<std::string, Bytes> storages;
  for (const std::string_view kind : {"weights", "constants"}) {
    const simdjson::dom::object config =
        parse(fmt::format("data/{0}/{1}_{0}_config.json", kind, program))["config"];
    for (const auto [name, entry] : config) {
      const std::string path = fmt::format("data/{}/{}", kind, text_of(entry["path_name"]));
      if (!storages.contains(path)) storages[path] = zip_.map(root_ + path);
      if (bool(entry["use_pickle"])) {
        add_pickled(path, read_saved_tensors(storages[path], std::string(name)), tensors);
        continue;
      }
      if (!unsupported_dtype(entry["tensor_meta"]["dtype"]).empty()) continue;
      const TensorMeta meta(entry["tensor_meta"]);
      if (storages[path].size() == 0 && meta.layout.element_count() > 0) {
        throw Error(ErrorKind::InvalidFile, fmt::format("'{}' has no data", name), "",
                    "the model was exported on the meta device; load its weights first");
      }
      tensors[std::string(name)] =
          view_storage(path, storages[path], meta.dtype, meta.is_complex, meta.layout);
    }
  }
  // PyTorch saves a storage again for each dtype, and for the constants among its views.
  for (const auto& [name, storage] : notes("storages")) {
    if (const auto found = tensors.find(name); found != tensors.end())
      found->second.storage = fmt::format("shared/{}", text_of(storage));
  }
  return tensors;
}

Members Archive::notes(std::string_view key) {
  const std::string entry = "extra/taper.json";
  return zip_.contains(root_ + entry) ? members_of(parse(entry)[key]) : Members();
}

Bytes Archive::example_inputs(const std::string& program) const {
  const std::string name = fmt::format("{}data/sample_inputs/{}.pt", root_, program);
  return zip_.contains(name) ? zip_.read(name) : Bytes();
}

}  // namespace taper::pt2
