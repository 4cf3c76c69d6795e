#include "backends/portable/data_pool.h"

#include "base/layout.h"
#include "graph/evaluate.h"

namespace taper::portable {
namespace {

/// A tensor is written about this many bytes at a time. A strided one is then still in the cache
/// when the system copies it.
constexpr int64_t kChunkBytes = int64_t{512} << 10;
/// Transposing fewer rows than this would use only part of each cache line that it reads.
constexpr int64_t kFewestStridedRows = 32;

void write_tensor(AtomicFile& file, const Tensor& tensor) {
  const bool is_contiguous = tensor.is_contiguous();
  const Layout layout =
      is_contiguous ? Layout::contiguous({tensor.element_count()}) : Layout::of(tensor);
  const int64_t rows = layout.shape[0];
  const int64_t step = std::max(kChunkBytes / (tensor.byte_count() / rows), kFewestStridedRows);
  for (int64_t row = 0; row < rows; row += step) {
    const Tensor chunk =
        contiguous(view_of(tensor, layout.slice(0, row, std::min(step, rows - row))));
    file.write(chunk.data(), chunk.byte_count());
    release_pages(chunk);
  }
  release_pages(tensor);
}

int64_t append(std::vector<pte::PendingData>& table, pte::PendingData data) {
  table.push_back(std::move(data));
  return std::ssize(table) - 1;
}

pte::PendingData pending(const Tensor& tensor) {
  return {tensor.byte_count(), [tensor](AtomicFile& file) { write_tensor(file, tensor); }};
}

}  // namespace

int64_t DataPool::add_constant(const Tensor& tensor) {
  const auto [entry, is_new] = known_.try_emplace({tensor});
  if (is_new) entry->second = append(program_.constants, pending(tensor));
  return entry->second;
}

int64_t DataPool::add_computed(const std::shared_ptr<const Graph>& graph, NodeId id) {
  const TensorType& type = (*graph)[id].type;
  const auto write = [graph, id](AtomicFile& file) {
    write_tensor(file, evaluate_constant(*graph, id));
    release_sources(*graph, id);
  };
  return append(program_.constants, {byte_count(type), write});
}

int64_t DataPool::add_initial_value(const Tensor& tensor) {
  return append(program_.initial_values, pending(tensor));
}

}  // namespace taper::portable
