#include <fmt/core.h>

#include "base/integers.h"
#include "engines/vulkan/steps/steps.h"
#include "graph/ops.h"

namespace taper::vulkan {
namespace {

constexpr int64_t kLanes = kAttentionLanes;
/// A thread keeps the next block in registers, at most this many quads of it.
constexpr int64_t kMostFetches = 8;
/// A block takes up to 150 iterations of a thread's loops.
constexpr int64_t kMostBlocks = kLongestLoop / 64;
/// Joining splits takes about as long as this many blocks.
constexpr int64_t kJoinBlocks = 2;

/// The choices of shaders/attention.comp.
struct Blocking {
  int64_t head_dim;
  int64_t value_dim;
  int64_t rows_each = 1;
  int64_t keys_each = 1;

  int64_t rows() const { return kThreads / kLanes * rows_each; }
  int64_t keys() const { return kLanes * keys_each; }
  int64_t quads() const { return ceil_div(std::max(head_dim, value_dim), 4); }
  int64_t pitch() const { return quads() | 1; }

  bool fits(const Traits& traits) const {
    const int64_t shared_quads =
        (rows() * (ceil_div(head_dim, 4) + kLanes + (kLanes / 4))) + (keys() * pitch());
    return 16 * shared_quads <= traits.shared_bytes && keys() * quads() <= kMostFetches * kThreads;
  }
};

/// More rows to a workgroup read the keys less often, but there must be enough workgroups.
Blocking choose_blocking(Blocking blocking, int64_t heads, int64_t rows, int64_t keys,
                         const Traits& traits) {
  const auto try_doubling = [&](int64_t Blocking::* field) {
    Blocking larger = blocking;
    larger.*field *= 2;
    if (larger.fits(traits)) blocking = larger;
  };
  for (int round = 0; round < 2; ++round) {
    if (blocking.keys() < keys) try_doubling(&Blocking::keys_each);
  }
  for (int round = 0; round < 2; ++round) {
    const int64_t groups = heads * ceil_div(rows, 2 * blocking.rows());
    if (blocking.rows() < rows && groups >= (round + 1) * traits.compute_units)
      try_doubling(&Blocking::rows_each);
  }
  return blocking;
}

/// For GQA: [batch, head, ...] as [batch, key head, head that shares it, ...].
Place by_key_head(const Place& place, int64_t key_heads) {
  Dims shape = place.shape();
  const int64_t heads = shape[1];
  shape[1] = heads == 1 ? 1 : key_heads;
  shape.insert(shape.begin() + 2, heads / shape[1]);
  return place.with(*place.layout.reshape(shape));
}

/// Whether the mask may hide some of a query's keys, and a workgroup can go through its rows.
bool has_ranges(Planner& planner, NodeId mask) {
  const int64_t keys = planner.shape(mask)[3];
  return keys > 1 && keys <= kThreads * kLongestLoop && !splat_value(planner.graph(), mask);
}

/// As shaders/visible_keys.comp describes them. One dispatch finds them for all layers.
Place visible_keys(Planner& planner, NodeId id) {
  return planner.derived(id, "visible keys", [&] {
    Place mask = planner.place(id);
    for (int64_t axis = 0; axis < 3; ++axis) {
      if (mask.strides()[axis] == 0) mask.layout.shape[axis] = 1;
    }
    Dims shape = mask.shape();
    shape[3] = 3;
    Place ranges = planner.allocate(DType::Int32, shape, identity_order(4));
    Launch launch{"visible keys " + to_string(mask.shape()), {"visible_keys"}, 3, ranges, {mask}};
    launch.parameters.groups = static_cast<int>(launch.count());
    launch.parameters.k_size = static_cast<int>(mask.shape()[3]);
    planner.add(std::move(launch));
    return ranges;
  });
}

/// `splits` is [batch, key head, split, head, query, element], and each row ends in its running max
/// and denominator.
Launch joining(const prim::Attention& op, const Place& splits, const Place& output) {
  Launch launch{fmt::format("join {} splits of attention", splits.shape()[2]),
                {"join_attention", {{"kIsSafe", op.safe}}},
                5,
                output};
  const Layout all = splits.layout.permute({0, 1, 3, 4, 5, 2});
  const int64_t max_column = all.shape[4] - 4;
  launch.inputs = {splits.with(all.slice(4, 0, output.shape()[4])),
                   splits.with(all.slice(4, max_column, 1)),
                   splits.with(all.slice(4, max_column + 1, 1))};
  launch.parameters.splits = static_cast<int>(splits.shape()[2]);
  return launch;
}

}  // namespace

bool attention_fits(int64_t head_dim, int64_t value_dim, const Traits& traits) {
  return Blocking{head_dim, value_dim}.fits(traits);
}

void plan(Planner& planner, const prim::Attention& op, const Group& group) {
  const NodeId id = group.result();
  const std::vector<NodeId>& operands = planner.graph()[id].operands;
  const Place keys = planner.place(operands[1]);
  const int64_t key_count = keys.shape()[2];
  const int64_t key_heads = keys.shape()[1];
  const Dims shape = planner.shape(id);
  // The projection that follows wants each query's heads side by side.
  const Place output = by_key_head(
      planner.result(id, planner.is_output(id) ? identity_order(4) : Dims{0, 2, 1, 3}), key_heads);
  Launch launch{fmt::format("attention {} over {} keys", to_string(shape), key_count),
                {},
                2,
                output,
                {by_key_head(planner.place(operands[0]), key_heads), keys,
                 planner.place(operands[2]), by_key_head(planner.place(operands[3]), key_heads)}};

  const int64_t rows = shape[1] / key_heads * shape[2];
  const Traits& traits = planner.traits();
  const Blocking blocking =
      choose_blocking({keys.shape()[3], shape[3]}, launch.count(), rows, key_count, traits);
  const int64_t groups = launch.count() * ceil_div(rows, blocking.rows());
  const int64_t blocks = ceil_div(key_count, blocking.keys());
  int64_t chunk = ceil_div(blocks, std::max<int64_t>(traits.compute_units / groups, 1));
  chunk = std::min(chunk + kJoinBlocks < blocks ? chunk : blocks, kMostBlocks);
  const int64_t splits = ceil_div(blocks, chunk);
  const bool skips = blocks > 1 && has_ranges(planner, operands[3]);
  if (skips) launch.inputs.push_back(by_key_head(visible_keys(planner, operands[3]), key_heads));

  launch.kernel = {"attention",
                   {{"kHeadDim", blocking.head_dim},
                    {"kValueDim", blocking.value_dim},
                    {"kRowsEach", blocking.rows_each},
                    {"kKeysEach", blocking.keys_each},
                    {"kPitch", blocking.pitch()},
                    {"kIsSplit", splits > 1},
                    {"kHasRanges", skips},
                    {"kIsSafe", op.safe}}};
  Parameters& parameters = launch.parameters;
  parameters.groups = static_cast<int>(groups * splits);
  parameters.rows = static_cast<int>(rows);
  parameters.k_size = static_cast<int>(key_count);
  parameters.splits = static_cast<int>(splits);
  parameters.scale = static_cast<float>(op.scale);
  parameters.positions[0] = static_cast<int>(shape[2]);
  if (splits == 1) return planner.add(std::move(launch));

  launch.output = planner.allocate(
      DType::Float32,
      {shape[0], key_heads, splits, shape[1] / key_heads, shape[2], round_up(shape[3], 4) + 4},
      identity_order(6));
  planner.add(launch);
  planner.add(joining(op, launch.output, output));
}

}  // namespace taper::vulkan
