#include <sys/mman.h>

#include <csignal>
#include <fstream>

#include "base/memory.h"
#include "support/support.h"

namespace taper::test {
namespace {

namespace fs = std::filesystem;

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

  const TemporaryFolder folder_;
  const fs::path path_ = filled(folder_ / "model", 'a');
  const Bytes bytes_ = Bytes::map_file(path_);
};

constexpr const char* kChanged = "model was changed while it was in use";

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
  const auto read = [&] {
    fs::resize_file(path_, 10);
    EXPECT_EQ(bytes_.text().back(), 0);
  };
  EXPECT_THAT(error_of([&] { while_unchanged({&bytes_, 1}, read); }), HasSubstr(kChanged));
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

}  // namespace
}  // namespace taper::test
