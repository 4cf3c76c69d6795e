#pragma once

#include <csignal>

namespace taper::download {

/// While this object lives, the signals that would end the process wait, so that its owner can
/// clean up.
class HeldSignals {
 public:
  HeldSignals();
  HeldSignals(const HeldSignals&) = delete;
  HeldSignals& operator=(const HeldSignals&) = delete;
  /// Any signals that came now take effect.
  ~HeldSignals();

  bool any_came() const;

 private:
  sigset_t held_{};
};

}  // namespace taper::download
