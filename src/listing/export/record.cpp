#include "listing/export/record.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <deque>

#include "formats/file_kind.h"
#include "formats/zip/archive.h"
#include "listing/export/record_sites.h"
#include "listing/graph_editor.h"
#include "listing/ledger.h"

namespace taper::listing {
namespace {

using pt2::Json;

constexpr int64_t kSchemaMajor = 5;
constexpr std::string_view kEdgeGraphs = "edge_dialect_exported_program";
/// The endings of the entries that go with each graph's.
constexpr std::array kTensorEntries = {"_state_dict", "_constants"};

/// Python writes `Infinity`, `-Infinity` and `NaN`, which are not JSON. They become strings, as
/// they are in a `.pt2`.
std::string quote_non_finite(std::string_view json) {
  std::string quoted;
  bool is_in_string = false;
  while (!json.empty()) {
    size_t length = is_in_string && json[0] == '\\' ? 2 : 1;
    is_in_string ^= json[0] == '"';
    const bool is_word =
        !is_in_string &&
        (json.starts_with("Infinity") || json.starts_with("-Infinity") || json.starts_with("NaN"));
    if (is_word) length = json.find_first_not_of("-InfityNa");
    const std::string_view token = json.substr(0, length);
    quoted.append(is_word ? 1 : 0, '"').append(token).append(is_word ? 1 : 0, '"');
    json.remove_prefix(token.size());
  }
  return quoted;
}

class RecordLister {
 public:
  explicit RecordLister(const Bytes& file) : zip_(file), ledger_(file) {
    if (zip_.contains("ETRECORD_V0")) return;
    const bool is_pt2 = std::ranges::any_of(
        zip_.names(), [](const std::string& entry) { return entry.ends_with("archive_format"); });
    if (is_pt2) reject_file(FileKind::Pt2, "an ETRecord");
    invalid("it is a zip archive, but not an ETRecord");
  }

  Listing list(const std::string& name) {
    std::vector<std::string> entries = zip_.names();
    std::erase_if(entries, [&](const std::string& entry) {
      return !zip_.contains(entry + kTensorEntries[0]);
    });
    std::ranges::stable_partition(
        entries, [](const std::string& entry) { return entry.starts_with(kEdgeGraphs); });
    require(!entries.empty(), "it holds no graph");
    const Json handles = parse("debug_handle_map");
    const Json delegates = parse("delegate_map");
    std::vector<Graph> graphs;
    for (const std::string& entry : entries) {
      ExportedGraph listed = list_graph(entry);
      if (entry.starts_with(kEdgeGraphs)) {
        // Older records hold one method, and do not name it.
        listed.graph.name = entry == kEdgeGraphs ? "forward" : entry.substr(kEdgeGraphs.size() + 1);
        listed.graph.program_hash = program_hash();
        place_instructions(listed, handles, delegates);
      }
      listed.graph.is_record = true;
      GraphEditor(listed.graph).lead_with_inputs();
      graphs.push_back(std::move(listed.graph));
    }
    for (const std::string& entry : zip_.names())
      ledger_.claim(zip_.locate(entry), "other entries", entry);
    return {"ETRecord", std::move(graphs), ledger_.total(name, "directory")};
  }

 private:
  /// ExecuTorch leaves this entry empty, and we put the hash there.
  uint64_t program_hash() const {
    const std::string text(zip_.read("ETRECORD_V0").text());
    return std::strtoull(text.c_str(), nullptr, 16);
  }

  /// A missing entry is null.
  Json parse(const std::string& entry) {
    const std::string text =
        zip_.contains(entry) ? quote_non_finite(zip_.read(entry).text()) : "null";
    return documents_.emplace_back(text).root();
  }

  ExportedGraph list_graph(const std::string& entry) {
    const Json program = parse(entry);
    const int64_t major = program["schema_version"]["major"];
    if (major != kSchemaMajor)
      unsupported("it has schema version {}, and taper reads version {}", major, kSchemaMajor);
    ledger_.claim(zip_.locate(entry), "graphs", entry);
    std::vector<Bytes> saved;
    for (const char* ending : kTensorEntries) {
      if (!zip_.contains(entry + ending)) continue;
      saved.push_back(zip_.map(entry + ending));
      ledger_.claim(zip_.locate(entry + ending), "weights", entry + ending);
    }
    return list_exported(program, entry, Weights::from([&] {
                           pt2::StoredTensors tensors;
                           for (const Bytes& bytes : saved) {
                             if (bytes.size() > 0) tensors.merge(pt2::read_saved_tensors(bytes));
                           }
                           return tensors;
                         }));
  }

  ZipReader zip_;
  Ledger ledger_;
  std::deque<pt2::JsonDocument> documents_;
};

}  // namespace

Listing list_etrecord(const Bytes& file, const std::string& name) try {
  return RecordLister(file).list(name);
} catch (const simdjson::simdjson_error& error) {
  invalid("it is damaged: {}", error.what());
}

}  // namespace taper::listing
