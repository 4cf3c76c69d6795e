// Inputs 1 to kIndices are int64 indices into axes whose sizes `the.image` has, in the same order.

layout(constant_id = 10) const int kIndices = 1;
layout(constant_id = 11) const bool kWraps = false;
layout(constant_id = 12) const int kType = kFloat32;

// The coordinates that the indices give, `ahead` elements past the point. False if one is out of
// range, which is then the dispatch's fault.
bool resolve(Point point, int ahead, out ivec4 coordinates) {
  coordinates = ivec4(0);
  bool is_valid = true;
  [[unroll]] for (int k = 0; k < kIndices; ++k) {
    const int at = 2 * (ADDRESS(INPUT(1 + k), point) + ahead);
    const int low = int(load_word(1 + k, at));
    const int high = int(load_word(1 + k, at + 1));
    coordinates[k] = kWraps && low < 0 ? low + the.image[k] : low;
    if (high != low >> 31 || uint(coordinates[k]) >= uint(the.image[k])) {
      fault = ivec4(kBadIndex, low, high, the.image[k]);
      is_valid = false;
    }
  }
  return is_valid;
}
