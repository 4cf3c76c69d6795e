#include "emit/data_pool.h"

#include <xxhash.h>

#include "base/elements.h"
#include "base/integers.h"
#include "base/layout.h"
#include "formats/zeros.h"
#include "graph/evaluate.h"

namespace taper::emit {
namespace {

/// A tensor is written about this many bytes at a time. A strided one is then still in the cache
/// when the system copies it.
constexpr int64_t kChunkBytes = int64_t{512} << 10;
/// Transposing fewer rows than this would use only part of each cache line that it reads.
constexpr int64_t kFewestStridedRows = 32;

void write_tensor(AtomicFile& file, const Tensor& tensor) {
  for_each_chunk(tensor,
                 [&](const Tensor& chunk) { file.write(chunk.data(), chunk.byte_count()); });
}

std::string content_key(const Tensor& tensor) {
  const std::unique_ptr<XXH3_state_t, decltype(&XXH3_freeState)> state(XXH3_createState(),
                                                                       XXH3_freeState);
  if (state == nullptr) throw std::bad_alloc();
  XXH3_128bits_reset(state.get());
  const auto add = [&](std::string_view bytes) {
    XXH3_128bits_update(state.get(), bytes.data(), bytes.size());
  };
  add(describe(tensor));
  for_each_chunk(tensor, [&](const Tensor& chunk) { add(bytes_of(chunk)); });
  const XXH128_hash_t hash = XXH3_128bits_digest(state.get());
  return fmt::format("taper.{:016x}{:016x}", hash.high64, hash.low64);
}

TensorType type_of(const Tensor& tensor) { return {tensor.dtype(), to_shape(tensor.shape())}; }

}  // namespace

void for_each_chunk(const Tensor& tensor, const std::function<void(const Tensor&)>& action) {
  if (tensor.byte_count() == 0) return;
  const bool is_contiguous = tensor.is_contiguous();
  const Layout layout =
      is_contiguous ? Layout::contiguous({tensor.element_count()}) : Layout::of(tensor);
  const int64_t rows = layout.shape[0];
  const int64_t step = std::max(kChunkBytes / (tensor.byte_count() / rows), kFewestStridedRows);
  for (int64_t row = 0; row < rows; row += step) {
    const Tensor chunk =
        contiguous(view_of(tensor, layout.slice(0, row, std::min(step, rows - row))));
    action(chunk);
    release_pages(chunk);
  }
  release_pages(tensor);
}

pte::TensorValue declare_tensor(const TensorType& type) {
  const Dims sizes = largest_dims(type.shape);
  if (std::ranges::any_of(sizes, [](int64_t size) { return size > INT32_MAX; })) {
    throw Error(
        ErrorKind::Unsupported,
        fmt::format("a .pte cannot hold a tensor of {}, which may be too long", to_string(type)),
        "", "bound its sizes with --max or torch._check");
  }
  return {.dtype_code = pte::dtype_code(type.dtype),
          .sizes = sizes,
          .dim_order = identity_order(type.rank()),
          .is_dynamic = !is_fixed(type.shape)};
}

void DataPool::add_states(const std::vector<State>& states, bool shared) {
  // Smaller states take less of the file than the instructions that would fill them.
  constexpr int64_t kFewestUnstoredBytes = 256;
  const auto declare = [&](const Tensor& initial, bool is_stored) {
    pte::TensorValue tensor = declare_tensor(type_of(initial));
    if (is_stored) {
      tensor.data = std::ssize(program_.initial_values);
      program_.initial_values.push_back(
          {initial.byte_count(), [initial](AtomicFile& file) { write_tensor(file, initial); }});
    }
    if (shared) {
      tensor.allocation = {pte::kSharedArena, shared_bytes_};
      shared_bytes_ += round_up(std::max<int64_t>(initial.byte_count(), 1), kAlignment);
    }
    return tensor;
  };
  bool has_unstored = false;
  for (const State& state : states) {
    const Tensor& initial = state.initial_value;
    const bool is_stored = initial.byte_count() < kFewestUnstoredBytes || !is_all_zeros(initial);
    states_[state.name] = declare(initial, is_stored);
    states_[state.name].name = state.name;
    has_unstored |= !is_stored;
  }
  if (has_unstored) unfilled_flag_ = declare(narrow<int64_t>({1}, DType::Bool, {1}), true);
}

pte::TensorValue DataPool::add_constant(const Tensor& tensor) {
  const auto [entry, is_new] = known_.try_emplace({tensor});
  if (is_new) entry->second = add(type_of(tensor), [tensor] { return tensor; }, [] {});
  return entry->second;
}

pte::TensorValue DataPool::add_computed(const std::shared_ptr<const Graph>& graph, NodeId id) {
  return add((*graph)[id].type, [graph, id] { return evaluate_constant(*graph, id); },
             [graph, id] { release_sources(*graph, id); });
}

void DataPool::add_named(const std::string& key, pte::PendingData data) {
  if (external_ != nullptr) {
    external_->try_emplace(key, ptd::Entry<pte::PendingData>{std::move(data), std::nullopt});
  } else {
    program_.named_data.try_emplace(key, std::move(data));
  }
}

std::string DataPool::add_named(const std::shared_ptr<const Graph>& graph) {
  const NodeId id = graph->outputs[0];
  std::string key = content_key(evaluate_constant(*graph, id));
  release_sources(*graph, id);
  add_named(key, {byte_count(graph->output_type(0)), [graph, id](AtomicFile& file) {
                    write_tensor(file, evaluate_constant(*graph, id));
                    release_sources(*graph, id);
                  }});
  return key;
}

int64_t DataPool::add_payload(const Bytes& bytes) {
  program_.payloads.push_back(
      {bytes.size(), [bytes](AtomicFile& file) { file.write(bytes.data(), bytes.size()); }});
  return std::ssize(program_.payloads) - 1;
}

pte::TensorValue DataPool::add(const TensorType& type, const std::function<Tensor()>& produce,
                               const std::function<void()>& release) {
  std::string key;
  if (compares_content_) {
    key = content_key(produce());
    release();
    if (const auto same = by_content_.find(key); same != by_content_.end()) return same->second;
  }
  pte::TensorValue tensor = declare_tensor(type);
  pte::PendingData data{byte_count(type), [produce, release](AtomicFile& file) {
                          write_tensor(file, produce());
                          release();
                        }};
  // A single number is part of the program rather than a weight.
  if (external_ != nullptr && product(tensor.sizes) > 1) {
    tensor.name = key;
    tensor.is_external = true;
    (*external_)[key] = {std::move(data), tensor};
  } else {
    tensor.data = std::ssize(program_.constants);
    program_.constants.push_back(std::move(data));
  }
  return by_content_[key] = tensor;
}

}  // namespace taper::emit
