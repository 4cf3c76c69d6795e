// kLanes threads share each line of a tensor. The outer loops list the lines, and the inner axis
// runs along one. Threads meet in shared memory, so nothing depends on the size of a subgroup.

layout(constant_id = 10) const int kLanes = 32;
// Whether neighboring threads take neighboring lines, because those are closer in memory.
layout(constant_id = 11) const bool kAcrossLines = false;

const int kLines = kThreads / kLanes;
// From a thread to the next lane of its line.
const int kLaneDistance = kAcrossLines ? kLines : 1;

int own_lane() { return int(uint(thread_index()) / kLaneDistance % kLanes); }

int own_line() {
  const uint thread = uint(thread_index());
  return group_index() * kLines + int(kAcrossLines ? thread % kLines : thread / kLanes);
}

// Threads without a line work on the last one, since all must reach the barriers.
Point own_point() { return locate(min(own_line(), the.count - 1)); }
bool has_line() { return own_line() < the.count; }

// Merges the lanes' entries in shared memory into the first, four at a time. `absorb(other)` must
// merge the entry of that thread into the caller's.
#define MERGE_LANES(absorb)                                                 \
  [[unroll]] for (int width = kLanes; width > 1; width = (width + 3) / 4) { \
    barrier();                                                              \
    const int rest = (width + 3) / 4;                                       \
    if (own_lane() < rest) {                                                \
      [[unroll]] for (int k = rest; k < width; k += rest) {                 \
        absorb(thread_index() + k * kLaneDistance);                         \
      }                                                                     \
    }                                                                       \
  }
