#include "formats/weight_files.h"

#include "formats/checksums.h"
#include "formats/file_kind.h"

namespace taper {

WeightFiles read_weights(const std::vector<InputFile>& files, Checksums checksums) {
  WeightFiles all;
  for (const InputFile& input : files) {
    read_file(input, [&](const Bytes& file, FileKind kind) {
      if (kind != FileKind::ExternalWeights) reject_file(kind, "a file of external weights (.ptd)");
      if (checksums == Checksums::Verify) verify_checksums(file);
      ptd::Weights more = ptd::read(file);
      all.files.push_back(file);
      all.entries.merge(more);
      if (!more.empty())
        fail(ErrorKind::InvalidArgument, "the weight '{}' is in an earlier file too",
             more.begin()->first);
    });
  }
  return all;
}

}  // namespace taper
