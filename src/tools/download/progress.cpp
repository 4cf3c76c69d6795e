#include "tools/download/progress.h"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <utility>

#include "tools/text/text.h"

namespace taper::download {
namespace {

constexpr std::chrono::milliseconds kRedrawInterval(100);

/// One cell less than the terminal has, since a full line may wrap, and then cannot be redrawn.
int64_t line_width() {
  winsize size{};
  return (ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 1 ? size.ws_col : 80) - 1;
}

}  // namespace

Progress::Progress(std::string name)
    : name_(std::move(name)), is_terminal_(isatty(STDERR_FILENO) != 0) {}

Progress::~Progress() {
  if (!is_terminal_ || received_ == 0) return;
  draw();
  std::fputc('\n', stderr);
}

void Progress::update(int64_t received, int64_t total) {
  received_ = received;
  total_ = total;
  if (!is_terminal_ || received == 0 || Clock::now() < last_drawn_ + kRedrawInterval) return;
  last_drawn_ = Clock::now();
  draw();
}

void Progress::draw() const {
  const std::chrono::duration<double> elapsed = Clock::now() - start_;
  std::string figures = "  " + text::byte_text(received_);
  if (total_ > 0)
    figures += fmt::format(" of {} ({}%)", text::byte_text(total_), 100 * received_ / total_);
  figures += fmt::format(", {}/s", text::byte_text(received_ / std::max(elapsed.count(), 1e-3)));

  const int64_t width = line_width();
  const std::string name = text::shorten(name_, std::max<int64_t>(width - std::ssize(figures), 8));
  std::fputs(("\r" + text::shorten(name + figures, width) + "\x1b[K").c_str(), stderr);
}

}  // namespace taper::download
