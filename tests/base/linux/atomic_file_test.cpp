#include "base/atomic_file.h"

#include <fstream>

#include "base/memory.h"
#include "support/support.h"

namespace taper::test {
namespace {

TEST(AtomicFile, ReplacesTheOldFileOnlyOnCommit) {
  const TemporaryFolder folder;
  std::ofstream(folder / "file") << "old";
  AtomicFile(folder / "file").write("lost", 4);
  EXPECT_EQ(Bytes::map_file(folder / "file").text(), "old");
  EXPECT_EQ(folder.file_count(), 1);

  std::filesystem::create_symlink("file", folder / "link");
  AtomicFile file(folder / "link");
  file.write("new", 3);
  file.commit();
  EXPECT_EQ(Bytes::map_file(folder / "file").text(), "new");
  EXPECT_TRUE(std::filesystem::is_symlink(folder / "link"));
}

TEST(AtomicFile, NeverShowsWhatReplacesAPrivateFile) {
  namespace fs = std::filesystem;
  const TemporaryFolder folder;
  const fs::perms mode = fs::perms::owner_read | fs::perms::group_read;
  std::ofstream(folder / "file") << "old";
  fs::permissions(folder / "file", mode);
  AtomicFile file(folder / "file");
  EXPECT_EQ(fs::status(file.temporary_path()).permissions() & ~fs::perms::owner_all,
            fs::perms::none);
  file.commit();
  EXPECT_EQ(fs::status(folder / "file").permissions(), mode);
}

}  // namespace
}  // namespace taper::test
