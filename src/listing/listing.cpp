#include "listing/listing.h"

#include <xxhash.h>

#include <array>

#include "formats/file_kind.h"
#include "formats/weight_files.h"
#include "listing/export/archive.h"
#include "listing/export/record.h"
#include "listing/pte/program.h"

namespace taper::listing {

std::string_view name_of(Node::Kind kind) {
  constexpr std::array kNames = {"input",    "constant", "state", "call",
                                 "delegate", "control",  "body",  "output"};
  return kNames.at(kind);
}

uint64_t hash_of_program(const Bytes& file) { return XXH3_64bits(file.data(), file.size()); }

Listing list_program(const std::filesystem::path& path,
                     const std::vector<std::filesystem::path>& weights, Checksums checksums) {
  const ptd::Weights external = read_weights(InputFile::open(weights), Checksums::Ignore).entries;
  return read_file(path, [&](const Bytes& file, FileKind kind) {
    if (kind == FileKind::Pte || kind == FileKind::BundledProgram)
      return list_pte(file, path.filename(), external, checksums);
    if (kind != FileKind::Zip)
      reject_file(kind, "a torch.export archive (.pt2) or an ExecuTorch program (.pte)");
    if (!weights.empty())
      fail(ErrorKind::InvalidArgument, "a .pt2 holds its own weights, and takes no .ptd");
    return list_pt2(file, path.filename());
  });
}

Listing list_record(const std::filesystem::path& path) {
  return read_file(path, [&](const Bytes& file, FileKind kind) {
    if (kind != FileKind::Zip) reject_file(kind, "an ETRecord");
    return list_etrecord(file, path.filename());
  });
}

}  // namespace taper::listing
