#pragma once

#include <deque>
#include <map>
#include <string>

#include "formats/zip/archive.h"
#include "import/pt2/json.h"
#include "import/pt2/pickle.h"

namespace taper::pt2 {

/// The entries of a .pt2.
class Archive {
 public:
  /// Says what the file is instead, if it is some other zip archive.
  explicit Archive(const Bytes& file);

  /// The names of the exported programs. `torch.export.save` writes one, called "model".
  const std::vector<std::string>& programs() const { return programs_; }
  Json program(const std::string& name);
  /// By qualified name. Those of a dtype that taper lacks are left out.
  StoredTensors tensors(const std::string& program);
  /// What `torch.save` made of the example inputs. It may be empty.
  Bytes example_inputs(const std::string& program) const;
  /// What `taper.compile` recorded under this key of what PyTorch does not save, such as
  /// "operators". Empty for any other archive. python/taper/_notes.py writes it.
  Members notes(std::string_view key);

 private:
  Json parse(const std::string& entry);
  StoredTensors pickled_tensors(const std::string& program) const;

  ZipReader zip_;
  std::string root_;
  std::vector<std::string> programs_;
  std::deque<JsonDocument> documents_;
};

}  // namespace taper::pt2
