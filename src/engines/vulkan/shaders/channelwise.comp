// A depthwise convolution or a pool: four channels of one position to a thread.
// A convolution's filter is input 1, with the inner axes [tap, channel].
#version 450
#include "operands.glsl"
#include "epilogue.glsl"
#include "windows.glsl"

// `kFilter`, or as `prim::Pool` lists them.
const int kMaxPool = 0, kMeanPool = 2, kPaddedMeanPool = 3;
layout(constant_id = 20) const int kKind = kFilter;

const int kTaps = kSizeX * kSizeY * kSizeZ;

vec4 total;
int counted = 0;

void take_tap(Window window, int tap, int channel) {
  const ivec3 pixel = window.corner + tap_offset(tap);
  const bool inside = is_in_image(pixel);
  const int valid = the.columns - channel;
  const vec4 x = load_four(0, pixel_address(window, pixel, channel), inside ? valid : 0);
  if (kKind == kFilter) {
    total += x * load_four(1, INPUT(1).offset + tap * INPUT(1).inner.x + channel, valid);
  } else if (kKind == kMaxPool) {
    if (inside) total = counted++ == 0 ? x : with_nans_of(total, x, max(total, x));
  } else {
    total += x;
    const bool is_padded = all(lessThan(pixel, the.image.xyz + the.pad_after.xyz));
    if (kKind == kMeanPool ? inside : is_padded) ++counted;
  }
}

void main() {
  int position = global_index();
  const int channel = 4 * peel(position, the.by_column_quads);
  if (position >= the.rows) return;
  const Window window = window_at(INPUT(0).offset, position);

  total = vec4(0);
  if (kTaps <= 25) {
    [[unroll]] for (int tap = 0; tap < kTaps; ++tap) { take_tap(window, tap, channel); }
  } else {
    for (int tap = 0; tap < kTaps; ++tap) take_tap(window, tap, channel);
  }
  // A dilated window can miss the image.
  if (kKind == kMaxPool && counted == 0) total = vec4(-INFINITY);
  if (kKind == kMeanPool || kKind == kPaddedMeanPool) total = quotient(total, vec4(counted));
  finish(locate(0), 0, position, channel, total);
}
