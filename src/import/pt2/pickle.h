#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/layout.h"
#include "base/memory.h"

namespace taper::pt2 {

/// The tensors and numbers in what `torch.save` wrote, depth first through tuples, lists and the
/// values of dicts. Numbers become rank-0 tensors, and None and text are left out. Returns nothing
/// if there are other objects. Nothing in the pickle is executed.
std::optional<std::vector<Tensor>> read_saved_leaves(const Bytes& saved);

/// A parameter, buffer or constant.
struct StoredTensor {
  /// Tied weights, and views of one tensor, share their storage.
  std::string storage;
  Layout layout;
  Tensor tensor;  ///< As a graph holds it.
  /// As a caller has it, except that complex32 stays pairs.
  DType dtype;
  Bytes storage_bytes;
};

using StoredTensors = std::map<std::string, StoredTensor, std::less<>>;

/// A view of a storage, with the layout counted in complex numbers if they are that.
StoredTensor view_storage(std::string name, const Bytes& bytes, DType dtype, bool is_complex,
                          Layout layout);

/// The tensors that `torch.save` wrote, whose data stays in the file. The items of a dict, and the
/// tensors inside a tensor subclass, go by `name`, a dot unless that is empty, and their own names.
/// Those of a dtype that taper lacks are left out.
StoredTensors read_saved_tensors(const Bytes& saved, const std::string& name = "");

}  // namespace taper::pt2
