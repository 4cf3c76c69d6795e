#include "engines/vulkan/steps/tiling.h"

#include <algorithm>
#include <array>
#include <bit>
#include <vector>

#include "base/integers.h"
#include "engines/vulkan/shaders/interface.h"

namespace taper::vulkan {
namespace {

// The cost model counts the cycles of one compute unit. Its figures are round ones for a recent
// discrete GPU, and only their ratios matter.
constexpr int64_t kFmasPerCycle = 128;
constexpr int64_t kHalfFmasPerCycle = 1024;
/// Bytes read from the second-level cache.
constexpr int64_t kBytesPerCycle = 32;
constexpr int64_t kSharedQuadsPerCycle = 16;
constexpr int64_t kLoadLatency = 800;
constexpr int64_t kBarrierCycles = 150;
/// A dispatch costs two microseconds for the barrier before it, and the latency of its own loads.
constexpr int64_t kDispatchCycles = 5000;
/// How many workgroups a compute unit has registers for.
constexpr int64_t kResidentGroups = 4;

constexpr int64_t kQuadBytes = 16;
constexpr int64_t kGemvRows = 4;
/// A K block takes about nine iterations of a thread's loops.
constexpr int64_t kMostKBlocks = kLongestLoop / 4;

struct Tile {
  int64_t rows;
  int64_t columns;
  int64_t block_quads;
  int64_t block_cycles;
  Kernel kernel;
};

std::vector<Tile> float_tiles(const Traits& traits) {
  struct Shape {
    int64_t rows, columns, block_quads, rows_each, quads_each;
  };
  // The largest has thinner K blocks, to leave registers for its sums.
  constexpr std::array<Shape, 8> kShapes = {{{128, 64, 4, 8, 2},
                                             {64, 64, 8, 8, 1},
                                             {32, 64, 8, 4, 1},
                                             {64, 32, 8, 4, 1},
                                             {128, 16, 8, 4, 1},
                                             {32, 32, 8, 2, 1},
                                             {16, 64, 8, 2, 1},
                                             {64, 16, 8, 2, 1}}};
  std::vector<Tile> tiles;
  for (const auto& [rows, columns, quads, rows_each, quads_each] : kShapes) {
    const int64_t block_bytes = (rows + columns) * quads * kQuadBytes;
    if (block_bytes + (16 * kQuadBytes) > traits.shared_bytes) continue;
    const int64_t reads = kThreads * quads * (rows_each + (4 * quads_each)) / kSharedQuadsPerCycle;
    // Memory and arithmetic overlap by about half.
    const int64_t cycles = (rows * columns * 4 * quads / kFmasPerCycle) +
                           ((reads + (block_bytes / kBytesPerCycle)) / 2);
    tiles.push_back({rows,
                     columns,
                     quads,
                     cycles,
                     {"gemm",
                      {{"kRowsEach", rows_each},
                       {"kQuadsEach", quads_each},
                       {"kUnrolls", !traits.is_software}}}});
  }
  return tiles;
}

std::vector<Tile> cooperative_tiles(const MatrixUnit& unit, const Traits& traits) {
  std::vector<Tile> tiles;
  // Subgroups lie in a grid that is about square.
  const auto subgroups = static_cast<uint64_t>(kThreads / unit.subgroup_size);
  const int64_t down = int64_t{1} << (std::bit_width(subgroups) / 2);
  const int64_t across = static_cast<int64_t>(subgroups) / down;
  for (const int64_t rows : {64, 32}) {
    for (const int64_t columns : {64, 32}) {
      for (const int64_t quads : {16, 8}) {
        const int64_t shared =
            ((rows + columns) * (quads + 2) * kQuadBytes / 2) + (rows * (columns + 4) * 4);
        if (shared > traits.shared_bytes || rows % (down * unit.rows) != 0 ||
            columns % (across * unit.columns) != 0 || 4 * quads % unit.k_size != 0)
          continue;
        const int64_t bytes = (rows + (columns / 2)) * quads * kQuadBytes;
        tiles.push_back(
            {rows,
             columns,
             quads,
             (rows * columns * 4 * quads / kHalfFmasPerCycle) + (bytes / kBytesPerCycle),
             {std::string(kCooperativeGemm),
              {{"kUnitRows", unit.rows},
               {"kUnitColumns", unit.columns},
               {"kUnitK", unit.k_size},
               {"kConvertsToNearest", traits.converts_to_nearest},
               {"kBlocksDown", rows / down / unit.rows},
               {"kBlocksAcross", columns / across / unit.columns}}}});
      }
    }
  }
  return tiles;
}

int64_t expected_cycles(const GemmSize& size, const Tile& tile, const Tiling& tiling,
                        const Traits& traits) {
  const int64_t groups = ceil_div(tiling.groups, traits.compute_units);
  const int64_t waiting = ceil_div(groups, kResidentGroups) * kLoadLatency;
  const int64_t blocks = tiling.chunk / (4 * tile.block_quads);
  const int64_t stores = groups * tile.rows * tile.columns * 4 / kBytesPerCycle;
  // Workgroups hide each other's stalls, so a single one takes half as long again.
  const int64_t working = (groups * tile.block_cycles) + (tile.block_cycles / 2);
  const int64_t cycles =
      (blocks * (std::max(working, waiting) + kBarrierCycles)) + waiting + stores;
  if (tiling.splits == 1) return cycles;
  const int64_t bytes = (tiling.splits + 1) * size.batches * size.rows * size.columns * 4;
  return cycles + kDispatchCycles + (tiling.splits / 4 * kLoadLatency / 2) +
         (bytes / kBytesPerCycle / traits.compute_units);
}

/// As many threads share a quad of columns as it takes to fill the device.
Tiling gemv_tiling(const GemmSize& size, const Traits& traits) {
  const int64_t quads = ceil_div(size.columns, 4);
  // A lane takes a vector of quantized weights at a time, or two quads of floats.
  const int64_t at_once = size.right_bits > 0 ? 8 * kQuadBytes / size.right_bits : 8;
  const auto is_enough = [&](int64_t lanes) {
    const bool fills =
        size.batches * quads * lanes >= 2 * kResidentGroups * kThreads * traits.compute_units;
    return at_once * lanes >= size.k_size || (fills && size.k_size <= lanes * kLongestLoop);
  };
  int64_t lanes = 8;
  while (lanes < kThreads && !is_enough(lanes)) lanes *= 2;
  return {{"gemv", {{"kRows", size.rows}, {"kLanes", lanes}}},
          size.batches * ceil_div(quads * lanes, kThreads)};
}

}  // namespace

Tiling choose_tiling(const GemmSize& size, const Traits& traits, bool allows_halves) {
  if (size.rows <= kGemvRows && size.k_size <= kThreads * kLongestLoop)
    return gemv_tiling(size, traits);
  std::vector<Tile> tiles;
  if (allows_halves && traits.matrix_unit) tiles = cooperative_tiles(*traits.matrix_unit, traits);
  if (tiles.empty()) tiles = float_tiles(traits);

  Tiling best;
  int64_t fewest_cycles = INT64_MAX;
  for (const Tile& tile : tiles) {
    const int64_t blocks = ceil_div(size.k_size, 4 * tile.block_quads);
    const int64_t count =
        size.batches * ceil_div(size.rows, tile.rows) * ceil_div(size.columns, tile.columns);
    const int64_t fewest_splits = ceil_div(blocks, kMostKBlocks);
    const int64_t most_splits =
        std::min({blocks, ceil_div(kResidentGroups * traits.compute_units, count),
                  traits.largest_buffer / (size.batches * size.rows * size.columns * 4)});
    for (int64_t wanted = fewest_splits; wanted <= std::max(fewest_splits, most_splits); ++wanted) {
      const int64_t chunk = ceil_div(blocks, wanted);
      const int64_t splits = ceil_div(blocks, chunk);
      Tiling tiling{{}, count * splits, splits, chunk * 4 * tile.block_quads};
      const int64_t cycles = expected_cycles(size, tile, tiling, traits);
      if (cycles >= fewest_cycles) continue;
      fewest_cycles = cycles;
      best = std::move(tiling);
      best.kernel = tile.kernel;
      best.kernel.choices.insert({{"kTileRows", tile.rows},
                                  {"kTileColumns", tile.columns},
                                  {"kBlockQuads", tile.block_quads}});
    }
  }
  return best;
}

}  // namespace taper::vulkan
