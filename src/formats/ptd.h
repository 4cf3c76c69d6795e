// A file of external weights (.ptd): named data that a program refers to by key.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "formats/pte.h"

namespace taper::ptd {

template <typename Data>
struct Entry {
  Data data;
  /// The tensor's dtype, sizes and dimension order. Data for a delegate may have none.
  std::optional<pte::TensorValue> layout;
};

using Weights = std::map<std::string, Entry<Bytes>>;
using PendingWeights = std::map<std::string, Entry<pte::PendingData>>;

Weights read(const Bytes& file);
void write(const PendingWeights& weights, AtomicFile& file);

}  // namespace taper::ptd
