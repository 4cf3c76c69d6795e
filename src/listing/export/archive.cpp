#include "listing/export/archive.h"

#include "base/check.h"
#include "import/pt2/archive.h"
#include "listing/export/exported_graph.h"
#include "listing/graph_editor.h"
#include "listing/ledger.h"

namespace taper::listing {
namespace {

/// `tensors` names the storages, by their paths below the archive's one folder.
Share share_out(const Bytes& file, const std::string& name,
                const std::map<std::string, std::string>& tensors) {
  const ZipReader zip(file);
  Ledger ledger(file);
  for (const std::string& entry : zip.names()) {
    const std::string path = entry.substr(entry.find('/') + 1);
    if (path.starts_with("models/")) {
      ledger.claim(zip.locate(entry), "graphs");
    } else if (path.starts_with("data/sample_inputs/")) {
      ledger.claim(zip.locate(entry), "example inputs");
    } else if (path.starts_with("data/") && !path.ends_with(".json")) {
      ledger.claim(zip.locate(entry), "weights", tensors.contains(path) ? tensors.at(path) : path);
    }
  }
  return ledger.total(name, "directory, other entries and padding");
}

}  // namespace

Listing list_pt2(const Bytes& file, const std::string& name) try {
  pt2::Archive archive(file);
  const uint64_t hash = hash_of_program(file);
  std::vector<Graph> graphs;
  std::map<std::string, std::string> tensors;
  for (const std::string& program : archive.programs()) {
    const Weights weights = Weights::from([&] { return archive.tensors(program); });
    for (const auto& [tensor, stored] : weights.tensors) tensors.emplace(stored.storage, tensor);
    ExportedGraph listed = list_exported(archive.program(program),
                                         archive.programs().size() == 1 ? "forward" : program,
                                         weights, archive.notes("dim_names"));
    for (int64_t instruction = 0; const Index call : listed.calls) {
      listed.graph.nodes[call].instruction = instruction;
      listed.graph.sites[{instruction++}] = {call};
    }
    GraphEditor editor(listed.graph);
    editor.lead_with_inputs();
    listed.graph.program_hash = hash;
    graphs.push_back(std::move(listed.graph));
  }
  return {"torch.export archive", std::move(graphs), share_out(file, name, tensors)};
} catch (const simdjson::simdjson_error& error) {
  invalid("its graph is damaged: {}", error.what());
}

}  // namespace taper::listing
