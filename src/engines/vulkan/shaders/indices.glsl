// Inputs 1 to kIndices are int64 indices into axes whose sizes `the.image` has, in the same order.

layout(constant_id = 10) const int kIndices = 1;
layout(constant_id = 11) const bool kWraps = false;
layout(constant_id = 12) const int kType = kFloat32;

int indexed_size(int k) {
  return k == 0 ? the.image.x : k == 1 ? the.image.y : k == 2 ? the.image.z : the.image.w;
}

// The low and the high word of index k, `ahead` elements past the point.
ivec2 load_index(int k, Point point, int ahead) {
  const int at = 2 * (ADDRESS(INPUT(1 + k), point) + ahead);
  return ivec2(load_word(1 + k, at), load_word(1 + k, at + 1));
}

// The coordinates that the indices give there. Returns the first index that is out of range, or
// else kIndices.
int look_up(Point point, int ahead, out ivec4 coordinates) {
  coordinates = ivec4(0);
  int first_bad = kIndices;
  [[unroll]] for (int k = 0; k < kIndices; ++k) {
    const ivec2 index = load_index(k, point, ahead);
    coordinates[k] = kWraps && index.x < 0 ? index.x + indexed_size(k) : index.x;
    if (index.y != index.x >> 31 || uint(coordinates[k]) >= uint(indexed_size(k)))
      first_bad = min(first_bad, k);
  }
  return first_bad;
}

bool leads_to(Point point, int ahead, ivec4 coordinates) {
  ivec4 found;
  return look_up(point, ahead, found) == kIndices && found == coordinates;
}

// No buffer has 2^30 elements, so this many bits hold a thread's number.
const int kThreadBits = 30;

// The fault names the first bad element of the first index that has one, whichever thread runs
// first. A thread that raises the rank then writes the details. Those may land on top of a better
// thread's, so it looks again, and writes that thread's until the rank stands still.
void report_bad_index(int which) {
  uint rank = ~(uint(which) << kThreadBits | uint(global_index()));
  if (atomicMax(fault, rank) >= rank) return;
  for (uint written = 0u; written != rank; rank = atomicMax(fault, 0u)) {
    written = rank;
    const Point point = locate(int(bitfieldExtract(~rank, 0, kThreadBits)));
    memoryBarrierBuffer();
    [[unroll]] for (int k = 0; k < kIndices; ++k) {
      if (k != ~rank >> kThreadBits) continue;
      const ivec2 index = load_index(k, point, 0);
      atomicExchange(fault_details[0], index.x);
      atomicExchange(fault_details[1], index.y);
      atomicExchange(fault_details[2], indexed_size(k));
    }
    memoryBarrierBuffer();
  }
}

// The coordinates for the thread's own point, that of `global_index()`. False after a fault.
bool resolve(Point point, out ivec4 coordinates) {
  const int first_bad = look_up(point, 0, coordinates);
  if (first_bad < kIndices) report_bad_index(first_bad);
  return first_bad == kIndices;
}
