// What lets a process fork while its other threads use the library. The child has only the thread
// that forked, so whatever the others held or had half done stays that way unless it is repaired.
#pragma once

#include <functional>
#include <mutex>

namespace taper {

/// While it lives, its function runs in each forked child, before any other code does.
/// Declare it after the members that the function uses, in an object on the heap: a child reuses
/// the stacks of the threads that it lost.
class ForkHook {
 public:
  explicit ForkHook(std::function<void()> in_child);
  ForkHook(const ForkHook&) = delete;
  ForkHook& operator=(const ForkHook&) = delete;
  ~ForkHook();

 private:
  static void run_all();
  static const bool kRegistered;

  std::function<void()> in_child_;
  ForkHook* previous_ = nullptr;
  ForkHook* next_ = nullptr;
};

/// Grows in each forked child.
int fork_generation();

/// A lock on the whole process that a fork waits for, and so for short work only.
std::unique_lock<std::mutex> delay_forks();

/// What `make` returned when it was first passed here. Unlike a static variable, which a child
/// would wait for forever, this is made again if a fork interrupted it.
template <typename Make>
const auto& made_once(Make make) {
#ifdef _WIN32
  // Nothing forks, and MinGW's `std::call_once` links only with GCC's emulated `thread_local`.
  static const auto* const value = new auto(make());
#else
  static std::once_flag flag;
  static const decltype(make())* value = nullptr;
  std::call_once(flag, [&] { value = new auto(make()); });
#endif
  return *value;
}

}  // namespace taper
