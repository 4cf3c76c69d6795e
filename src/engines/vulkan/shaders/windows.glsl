// A window that slides over input 0, whose inner axes are [image, z, y, x, channel].

layout(constant_id = 10) const int kSpatialAxes = 0;
layout(constant_id = 11) const int kSizeX = 1;
layout(constant_id = 12) const int kSizeY = 1;
layout(constant_id = 13) const int kSizeZ = 1;
layout(constant_id = 14) const int kStrideX = 1;
layout(constant_id = 15) const int kStrideY = 1;
layout(constant_id = 16) const int kStrideZ = 1;
layout(constant_id = 17) const int kDilationX = 1;
layout(constant_id = 18) const int kDilationY = 1;
layout(constant_id = 19) const int kDilationZ = 1;

struct Window {
  int image;     // The address of its image.
  ivec3 corner;  // The pixel under its first tap, which may lie in the padding.
};

const bvec3 kIsSpatial = bvec3(kSpatialAxes > 0, kSpatialAxes > 1, kSpatialAxes > 2);

// Positions count through all images.
Window window_at(int first_image, int position) {
  ivec3 at = ivec3(0);
  if (kIsSpatial.x) at.x = peel(position, the.by_positions[0]) * kStrideX - the.pad_before.x;
  if (kIsSpatial.y) at.y = peel(position, the.by_positions[1]) * kStrideY - the.pad_before.y;
  if (kIsSpatial.z) at.z = peel(position, the.by_positions[2]) * kStrideZ - the.pad_before.z;
  return Window(first_image + position * INPUT(0).inner.w, at);
}

ivec3 tap_offset(int tap) {
  const uint row = uint(tap) / kSizeX;
  const ivec3 at = ivec3(uint(tap) % kSizeX, row % kSizeY, kSizeZ == 1 ? 0u : row / kSizeY);
  return at * ivec3(kDilationX, kDilationY, kDilationZ);
}

bool is_in_image(ivec3 pixel) {
  return all(mix(bvec3(true), lessThan(uvec3(pixel), uvec3(the.image.xyz)), kIsSpatial));
}

int pixel_address(Window window, ivec3 pixel, int channel) {
  return window.image + inner_product(ivec4(pixel, 0), INPUT(0).inner) + channel * INPUT(0).step;
}
