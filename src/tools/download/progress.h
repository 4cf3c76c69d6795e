#pragma once

#include <chrono>
#include <cstdint>
#include <string>

namespace taper::download {

/// A line on standard error that is redrawn as a file arrives. It is shown only on a terminal.
class Progress {
 public:
  explicit Progress(std::string name);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  /// Leaves the last figures on the screen.
  ~Progress();

  /// `total` is 0 if it is unknown.
  void update(int64_t received, int64_t total);

 private:
  using Clock = std::chrono::steady_clock;

  void draw() const;

  std::string name_;
  bool is_terminal_;
  Clock::time_point start_ = Clock::now();
  Clock::time_point last_drawn_;
  int64_t received_ = 0;
  int64_t total_ = 0;
};

}  // namespace taper::download
