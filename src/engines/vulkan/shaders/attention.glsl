// The online softmax, without infinities, which a driver may assume never to occur. A peak starts
// at `kLowest`, and selects keep hidden keys out of all sums.

layout(constant_id = 16) const bool kIsSafe = false;

// A bit for each 32nd of a row's keys tells whether it shows any of those.
int segment_of(int key) { return int(uint(key) / uint(ceil_div(the.k_size, 32))); }

// exp(score - peak). Where that is too small for a float, the difference may be too large for one.
float weight_of(float score, float peak) { return score < peak - 104 ? 0 : exp(score - peak); }

// Only a row with every key hidden has a denominator of 0.
vec4 normalized(vec4 sums, float denominator) {
  return denominator != 0 ? sums * (1 / denominator) : vec4(kIsSafe ? 0 : NAN);
}
