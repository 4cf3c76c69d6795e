#include "listing/pte/program.h"

#include "formats/allowance.h"
#include "formats/bpte.h"
#include "formats/file_kind.h"
#include "listing/pte/method.h"

namespace taper::listing {
namespace {

Listing list_plain(const Bytes& file, const std::string& name, const ptd::Weights& external,
                   Checksums checksums) {
  const flat::Allowance allowance(file);
  const pte::Program program = pte::read(file);
  if (checksums == Checksums::Verify) pte::verify_structure(file, program);
  require(!program.plans.empty(), "it has no method");
  Ledger ledger(file);
  SourceInfo sources;
  if (const auto stored = program.named_data.find(std::string(kSourceInfoKey));
      stored != program.named_data.end()) {
    sources = read_source_info(stored->second);
    ledger.claim(stored->second, "names and source lines");
  }
  const uint64_t hash = hash_of_program(file);
  std::vector<Graph> graphs;
  graphs.reserve(program.plans.size());
  for (const pte::Plan& plan : program.plans) {
    graphs.push_back(list_method(program, external, plan, sources[plan.name], ledger));
    graphs.back().program_hash = hash;
  }
  for (const auto& [key, bytes] : program.named_data)
    ledger.claim(bytes, key.starts_with(kStoredFilePrefix) ? "files" : "delegates' data", key);
  return {"ExecuTorch program", std::move(graphs),
          ledger.total(name, "instructions, values and padding")};
}

}  // namespace

Listing list_pte(const Bytes& file, const std::string& name, const ptd::Weights& external,
                 Checksums checksums) {
  Listing listing = list_plain(stored_program(file), name, external, checksums);
  if (identify(file) != FileKind::BundledProgram) return listing;
  listing.format = "bundled ExecuTorch program";
  listing.file.parts.push_back({"test cases", file.size() - listing.file.bytes});
  listing.file.bytes = file.size();
  return listing;
}

}  // namespace taper::listing
