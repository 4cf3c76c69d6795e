#include <sys/mman.h>
#include <unistd.h>

#include <csignal>
#include <fstream>
#include <latch>

#include "base/memory.h"
#include "base/thread_pool.h"
#include "support/support.h"

namespace taper::test {
namespace {

namespace fs = std::filesystem;

constexpr const char* kChanged = "model was changed while it was in use";

class FileInUse : public ::testing::Test {
 protected:
  static constexpr size_t kSize = 3 << 20;

  static fs::path filled(const fs::path& path, char letter, size_t size = kSize) {
    std::ofstream(path) << std::string(size, letter);
    return path;
  }

  std::string complaint() const {
    return error_of([&] { bytes_.require_unchanged(); });
  }

  /// Truncates the file during a call, whose threads then all read what was cut off.
  void expect_to_survive_truncation(int threads) const {
    ThreadPool pool(threads);
    std::latch all(threads);
    const auto read = [&] {
      fs::resize_file(path_, 10);
      pool.for_each(threads, [&](int64_t /*index*/, int thread) {
        all.arrive_and_wait();
        errno = EDOM;
        EXPECT_EQ(bytes_.text()[kSize - 1 - (thread * 5000)], 0);
        EXPECT_EQ(errno, EDOM);
      });
    };
    EXPECT_THAT(error_of([&] { while_unchanged({&bytes_, 1}, read); }), HasSubstr(kChanged));
  }

  const TemporaryFolder folder_;
  const fs::path path_ = filled(folder_ / "model", 'a');
  const Bytes bytes_ = Bytes::map_file(path_);
};

TEST_F(FileInUse, SurvivesRenamingLinkingAndDeleting) {
  fs::create_hard_link(path_, folder_ / "link");
  fs::permissions(path_, fs::perms::owner_read);
  bytes_.release_pages();
  EXPECT_EQ(complaint(), "no error");
  fs::rename(filled(folder_ / "new", 'b'), path_);
  fs::remove(folder_ / "link");
  EXPECT_EQ(complaint(), "no error");
  EXPECT_EQ(bytes_.text(), std::string(kSize, 'a'));
}

TEST_F(FileInUse, NoticesACopyWithTheSameSizeAndTime) {
  const fs::file_time_type time = fs::last_write_time(path_);
  fs::last_write_time(filled(path_, 'b'), time);
  EXPECT_THAT(complaint(), HasSubstr(kChanged));
}

TEST_F(FileInUse, NoticesAWriteThatDoesNotTruncateAndRemembersIt) {
  const fs::file_time_type time = fs::last_write_time(path_);
  bytes_.require_unchanged();
  const fs::path moved = folder_ / "moved";
  fs::rename(path_, moved);
  std::fstream(moved) << 'b';
  fs::last_write_time(moved, time + std::chrono::seconds(1));  // Whatever the clock's resolution.
  EXPECT_THAT(complaint(), HasSubstr(kChanged));
  fs::last_write_time(moved, time);
  EXPECT_THAT(complaint(), HasSubstr(kChanged));
}

TEST_F(FileInUse, TruncationInTheMiddleOfReadingIsAnError) {
  std::signal(SIGBUS, SIG_DFL);  // As if another library had taken the handler's place.
  expect_to_survive_truncation(1);
}

TEST_F(FileInUse, SurvivesManyFaultsAtOnce) { expect_to_survive_truncation(16); }

// OpenVINO leaves a thread so.
TEST_F(FileInUse, SurvivesAnAlternateSignalStackThatIsGone) {
  constexpr size_t kStackSize = 1 << 20;
  void* const gone = mmap(nullptr, kStackSize, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  const stack_t stale = {.ss_sp = gone, .ss_flags = 0, .ss_size = kStackSize};
  stack_t earlier{};
  ASSERT_EQ(sigaltstack(&stale, &earlier), 0);
  expect_to_survive_truncation(1);
  sigaltstack(&earlier, nullptr);
  munmap(gone, kStackSize);
}

TEST_F(FileInUse, SurvivesAHandlerThatWasRestoredWithOtherFlags) {
  struct sigaction restored{};
  sigaction(SIGBUS, nullptr, &restored);
  restored.sa_flags = 0;  // As `signal` leaves it.
  sigaction(SIGBUS, &restored, nullptr);
  expect_to_survive_truncation(1);
}

TEST_F(FileInUse, SurvivesThatEverySignalIsBlocked) {
  sigset_t all;
  sigset_t earlier;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, &earlier);
  ThreadPool pool(2);
  std::latch both(2);
  fs::resize_file(path_, 10);
  pool.for_each(2, [&](int64_t /*index*/, int thread) {
    both.arrive_and_wait();
    if (thread == 1) {
      EXPECT_EQ(bytes_.text().back(), 0);
    }
  });

  const Bytes second = Bytes::map_file(filled(folder_ / "model", 'b'));
  pthread_sigmask(SIG_BLOCK, &all, nullptr);
  second.require_unchanged();
  fs::resize_file(path_, 10);
  EXPECT_EQ(second.text().back(), 0);
  pthread_sigmask(SIG_SETMASK, &earlier, nullptr);
}

TEST_F(FileInUse, ASmallFileKeepsItsContent) {
  const Bytes small = Bytes::map_file(filled(folder_ / "small", 'a', 5000));
  filled(folder_ / "small", 'b', 1);
  small.require_unchanged();
  EXPECT_EQ(small.text(), std::string(5000, 'a'));
}

using FileInUseDeathTest = FileInUse;

TEST_F(FileInUseDeathTest, AnotherMappingsFaultStillEndsTheProcess) {
  const auto read_past_the_end = [] {
    return *static_cast<volatile char*>(
        mmap(nullptr, 1, PROT_READ, MAP_SHARED, fileno(std::tmpfile()), 0));
  };
  EXPECT_DEATH(read_past_the_end(), "");
  EXPECT_DEATH(std::raise(SIGBUS), "");

  const auto with_another_handler = [&] {
    std::signal(SIGBUS, [](int /*number*/) { _exit(7); });
    bytes_.require_unchanged();
    read_past_the_end();
  };
  EXPECT_EXIT(with_another_handler(), ::testing::ExitedWithCode(7), "");
}

struct sigaction displaced_action;

// Python's faulthandler does this, if it is enabled after a model was loaded.
TEST_F(FileInUseDeathTest, AHandlerThatPassesTheSignalBackRunsOnce) {
  const auto chain = [&] {
    struct sigaction action{};
    action.sa_handler = [](int number) {
      std::ignore = write(STDERR_FILENO, "dump;", 5);
      sigaction(number, &displaced_action, nullptr);
      std::raise(number);
    };
    sigaction(SIGBUS, &action, &displaced_action);
    bytes_.require_unchanged();
    std::raise(SIGBUS);
  };
  EXPECT_EXIT(chain(), ::testing::KilledBySignal(SIGBUS), "^dump;[^;]*$");
}

}  // namespace
}  // namespace taper::test
