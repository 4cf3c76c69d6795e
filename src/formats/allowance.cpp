#include "formats/allowance.h"

#include "base/check.h"

namespace taper::flat {
namespace {

/// The outermost, which readers of embedded FlatBuffers share.
thread_local Allowance* allowance = nullptr;

}  // namespace

Allowance::Allowance(const Bytes& file) : bytes_left_((16 * file.size()) + (int64_t{256} << 20)) {
  if (allowance == nullptr) allowance = this;
}

Allowance::~Allowance() {
  if (allowance == this) allowance = nullptr;
}

void Allowance::spend(size_t bytes) {
  if (allowance == nullptr) return;
  allowance->bytes_left_ -= static_cast<int64_t>(bytes);
  require(allowance->bytes_left_ >= 0, "it is damaged: its tables repeat each other without end");
}

}  // namespace taper::flat
