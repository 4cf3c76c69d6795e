#include "engines/cpu/steps/int16_attention.h"

#include <utility>

#include "engines/cpu/frame.h"
#include "engines/cpu/kernels/elements.h"

namespace taper::cpu {
namespace {

WeightFormat one_group(int64_t length) {
  return {16, 1, round_up(length, kInt16GroupStep), sizeof(float)};
}

/// Whether the squares of these sizes are far from overflow.
bool are_moderate(std::span<const float> sizes) {
  return std::ranges::all_of(sizes, [](float size) { return size < 0x1p50F; });
}

/// Calls `action(tiles)` for the rows of a matrix. Their number changes with the mask, so no plan
/// could hold their tiling.
template <typename Action>
void in_tiles(int64_t rows, int64_t input_stride, int64_t output_stride, const Action& action) {
  std::array<Tile, 24> tiles;
  size_t count = 0;
  const int64_t all = ceil_div(rows, kTileRows);
  const int64_t low = rows / all;
  const int64_t higher = rows % all;
  for (int64_t index = 0, row = 0; index < all; ++index) {
    Tile& tile = tiles[count++];
    tile = {};
    tile.rows = static_cast<int32_t>(low + (index < higher ? 1 : 0));
    tile.end_run = 1;
    for (int32_t r = 0; r < tile.rows; ++r, ++row) {
      tile.input[r] = static_cast<int32_t>(row * input_stride);
      tile.output[r] = static_cast<int32_t>(row * output_stride);
    }
    if (count == tiles.size() || index + 1 == all)
      action(std::span(tiles).first(std::exchange(count, 0)));
  }
}

void round_matrix(const float* x, int64_t rows, int64_t stride, int64_t length, const float* gains,
                  const WeightFormat& format, float* rounded) {
  in_tiles(rows, stride, format.words(), [&](std::span<const Tile> tiles) {
    round_rows({tiles, format, length, gains, x, rounded});
  });
}

void multiply_rounded(const float* x, int64_t rows, const WeightFormat& format, const float* panel,
                      int64_t width, float* output, bool accumulates) {
  const Run run{0, 0, static_cast<int32_t>(format.words())};
  in_tiles(rows, run.length, width, [&](std::span<const Tile> tiles) {
    kInt16Kernel.multiply({.tiles = tiles,
                           .runs = &run,
                           .k_range = {0, run.length},
                           .input = x,
                           .weights = {format, reinterpret_cast<const std::byte*>(panel), width},
                           .to = {output},
                           .accumulates = accumulates});
  });
}

}  // namespace

Int16Attender::Int16Attender(const Sizes& sizes)
    : sizes_(sizes),
      key_format_(one_group(sizes.head_dim)),
      value_format_(one_group(sizes.block_keys)),
      ones_(reserve(sizes.head_dim + kLineFloats)),
      norms_(reserve(sizes.block_keys)),
      inverse_norms_(reserve(sizes.block_keys + kLineFloats)),
      queries_(reserve(sizes.panels * key_format_.words() * sizes.width)),
      keys_(reserve(sizes.block_keys * key_format_.words())),
      transposed_values_(reserve(sizes.value_dim * sizes.block_keys)),
      values_(reserve(sizes.value_dim * value_format_.words())),
      weights_(reserve(value_format_.words() * sizes.width)) {}

Int16Attender::Int16Attender(const Sizes& sizes, float* scratch) : Int16Attender(sizes) {
  scratch_ = scratch;
  // Gains are read in whole vectors, so those beyond the last must be finite too.
  std::fill(scratch + ones_, scratch + queries_, 1.0F);
}

int64_t Int16Attender::reserve(int64_t floats) {
  return std::exchange(end_, end_ + round_up(floats, kLineFloats));
}

float* Int16Attender::queries_of(int64_t panel) const {
  return scratch_ + queries_ + (panel * key_format_.words() * sizes_.width);
}

bool Int16Attender::round_queries(int64_t index, const QueryPanel& panel, int64_t width,
                                  float scale) {
  round_panel({panel.queries, 1, panel.head_dim, width}, scratch_ + ones_, key_format_,
              reinterpret_cast<std::byte*>(queries_of(index)));
  const std::span scales(queries_of(index), width);
  if (!are_moderate(scales)) return false;
  for (float& own : scales) own *= scale;
  return true;
}

bool Int16Attender::round_block(const KeyBlock& block) {
  round_matrix(static_cast<const float*>(block.keys), block.count, block.key_stride,
               sizes_.head_dim, nullptr, key_format_, scratch_ + keys_);
  const auto* values = static_cast<const float*>(block.values);
  row_norms(values, block.value_stride, sizes_.value_dim, std::span(scratch_ + norms_, block.count),
            scratch_ + inverse_norms_);
  if (!are_moderate(std::span(scratch_ + norms_, block.count))) return false;
  float* const transposed = scratch_ + transposed_values_;
  transpose_floats(transposed, block.count, values, block.value_stride, sizes_.value_dim,
                   block.count);
  value_format_ = one_group(block.count);
  round_matrix(transposed, sizes_.value_dim, block.count, block.count, scratch_ + inverse_norms_,
               value_format_, scratch_ + values_);
  return true;
}

void Int16Attender::attend(int64_t index, const QueryPanel& panel, int64_t width,
                           const KeyBlock& block) {
  multiply_rounded(scratch_ + keys_, block.count, key_format_, queries_of(index), width,
                   block.scores, false);
  weigh_scores(panel, block);
  round_panel({block.scores, 1, block.count, width}, scratch_ + norms_, value_format_,
              reinterpret_cast<std::byte*>(scratch_ + weights_));
  multiply_rounded(scratch_ + values_, panel.value_dim, value_format_, scratch_ + weights_, width,
                   panel.sums, true);
}

}  // namespace taper::cpu
