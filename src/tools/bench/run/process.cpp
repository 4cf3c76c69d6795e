#include "tools/bench/run/process.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <ranges>

#include "base/check.h"
#include "tools/text/text.h"

namespace taper::bench {
namespace {

using Clock = std::chrono::steady_clock;

constexpr int64_t kQuotedLines = 12;

/// Takes what a child prints. Unlike a pipe, it needs no reader while the child is being timed.
class Capture {
 public:
  Capture() : descriptor_(memfd_create("output", MFD_CLOEXEC)) {
    if (descriptor_ < 0) fail_with_errno("create", "a file in memory");
  }
  Capture(const Capture&) = delete;
  Capture& operator=(const Capture&) = delete;
  ~Capture() { close(descriptor_); }

  int descriptor() const { return descriptor_; }

  /// The last mebibyte of the output.
  std::string tail() const {
    const off_t size = lseek(descriptor_, 0, SEEK_END);
    std::string text(std::clamp<off_t>(size, 0, 1 << 20), '\0');
    text.resize(std::max<ssize_t>(
        pread(descriptor_, text.data(), text.size(), size - std::ssize(text)), 0));
    return text;
  }

 private:
  int descriptor_;
};

/// While this object lives, the end of a child and a request to stop are both something to wait
/// for.
class AwaitedSignals {
 public:
  AwaitedSignals() {
    sigemptyset(&awaited_);
    // Where it is ignored, as a parent may have left it, children are not kept to be waited for.
    std::signal(SIGCHLD, SIG_DFL);
    for (const int signal : {SIGCHLD, SIGINT, SIGTERM, SIGHUP}) {
      struct sigaction action{};
      sigaction(signal, nullptr, &action);
      if (action.sa_handler != SIG_IGN) sigaddset(&awaited_, signal);
    }
    sigprocmask(SIG_BLOCK, &awaited_, &before_);
  }
  AwaitedSignals(const AwaitedSignals&) = delete;
  AwaitedSignals& operator=(const AwaitedSignals&) = delete;
  ~AwaitedSignals() { release(); }

  void release() const { sigprocmask(SIG_SETMASK, &before_, nullptr); }

  /// Leaves the child to be reaped, so that its number still names its group. Returns false if it
  /// has not ended. A request to stop stays pending.
  bool wait_for(pid_t child, Deadline deadline) const {
    while (true) {
      siginfo_t ended{};
      waitid(P_PID, child, &ended, WEXITED | WNOHANG | WNOWAIT);
      if (ended.si_pid == child) return true;
      const int64_t left = std::chrono::nanoseconds(deadline - Clock::now()).count();
      if (left <= 0) return false;
      const timespec limit{left / std::nano::den, left % std::nano::den};
      if (const int signal = sigtimedwait(&awaited_, nullptr, &limit);
          signal > 0 && signal != SIGCHLD) {
        std::raise(signal);
        return false;
      }
    }
  }

 private:
  sigset_t awaited_{};
  sigset_t before_{};
};

[[noreturn]] void become(const char* program, Words words, const Capture& output,
                         const Capture& messages) {
  setpgid(0, 0);
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
  dup2(output.descriptor(), STDOUT_FILENO);
  dup2(messages.descriptor(), STDERR_FILENO);
  std::vector<char*> arguments(words.size() + 1);
  std::ranges::transform(words, arguments.begin(), [](std::string& word) { return word.data(); });
  execvp(program, arguments.data());
  dprintf(STDERR_FILENO, "cannot start %s: %s\n", program, std::strerror(errno));
  _exit(127);
}

/// Indented, to go below the first line of an error.
std::string last_lines(std::string_view text) {
  Words lines;
  for (const auto line : std::views::split(text::trim(text), '\n'))
    lines.emplace_back(line.begin(), line.end());
  std::string quoted;
  for (const std::string& line :
       lines | std::views::drop(std::max<int64_t>(std::ssize(lines) - kQuotedLines, 0)))
    quoted += "\n  | " + text::shorten(text::printable(line), 500);
  return quoted;
}

}  // namespace

Json Finished::report() const {
  const size_t start = output.rfind("\n{") + 1;  // With none, this wraps to 0.
  const auto is_shallow = [](int depth, Json::parse_event_t /*event*/, const Json& /*value*/) {
    return depth <= 8;
  };
  Json report = Json::parse(std::string_view(output).substr(start), is_shallow, false);
  return report.is_object() ? report : Json::object();
}

Finished execute(const Words& words, Deadline deadline, const std::string& own_name) {
  const Capture output;
  const Capture messages;
  const AwaitedSignals signals;
  const Clock::time_point start = Clock::now();
  const pid_t child = fork();
  if (child < 0) fail_with_errno("start", words[0]);
  if (child == 0) {
    signals.release();
    become(words[0] == own_name ? "/proc/self/exe" : words[0].c_str(), words, output, messages);
  }
  setpgid(child, child);
  const bool has_ended = signals.wait_for(child, deadline);
  const std::chrono::duration<double, std::milli> time = Clock::now() - start;
  kill(-child, SIGKILL);
  int status = 0;
  waitpid(child, &status, 0);
  if (has_ended && status == 0) return {output.tail(), time.count()};

  const std::string fate = !has_ended ? "ran past the time limit"
                           : WIFSIGNALED(status)
                               ? fmt::format("died ({})", strsignal(WTERMSIG(status)))
                               : fmt::format("exited with {}", WEXITSTATUS(status));
  fail(ErrorKind::Io, "this {}: {}{}", fate, text::shell_command(words),
       last_lines(messages.tail()));
}

}  // namespace taper::bench
