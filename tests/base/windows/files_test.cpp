#include <fstream>

#include "base/atomic_file.h"
#include "base/memory.h"
#include "base/os/windows/win32.h"
#include "base/paths.h"
#include "base/shared_library.h"
#include "support/support.h"

namespace taper::test {
namespace {

void write_atomically(const std::filesystem::path& path, const std::string& text) {
  AtomicFile file(path);
  file.write(text.data(), std::ssize(text));
  file.commit();
}

TEST(WindowsPaths, AreUtf8) {
  EXPECT_EQ(path_from_text("é模型\U0001F600").native(), L"é模型\U0001F600");
  EXPECT_EQ(path_text(L"é模型\U0001F600"), "é模型\U0001F600");
  EXPECT_EQ(error_of([] { path_from_text("mod\xe8le"); }), R"(the path mod\xe8le is not UTF-8)");
}

TEST(WindowsPaths, AreResolvedBeforeTheyAreExtended) {
  EXPECT_EQ(os::extended_path(LR"(C:/a/./b\..\c)"), LR"(\\?\C:\a\c)");
  EXPECT_EQ(os::extended_path(LR"(\\server\share/a)"), LR"(\\?\UNC\server\share\a)");
  EXPECT_EQ(os::extended_path(LR"(\\?\C:\a.)"), LR"(\\?\C:\a.)");
  EXPECT_EQ(os::extended_path("a"), os::extended_path(std::filesystem::current_path() / "a"));
}

TEST(WindowsFiles, AreReplacedUnderAnyName) {
  const TemporaryFolder folder;
  const std::filesystem::path path = folder / "" / L"é模型";
  write_atomically(path, "old");
  write_atomically(path, "new\r\n\n\x1a");
  EXPECT_EQ(Bytes::map_file(path).text(), "new\r\n\n\x1a");
  EXPECT_EQ(folder.file_count(), 1);
}

TEST(WindowsFiles, ErrorsSayWhatIsThere) {
  const TemporaryFolder folder;
  EXPECT_THAT(error_of([&] { Bytes::map_file(folder / ""); }), HasSubstr("it is a folder"));
  EXPECT_THAT(error_of([&] { Bytes::map_file("NUL"); }), HasSubstr("not a regular file"));
  EXPECT_THAT(error_of([&] { Bytes::map_file(folder / "" / L"模型"); }),
              ::testing::EndsWith("模型: " + os::error_text(ERROR_FILE_NOT_FOUND)));
  EXPECT_EQ(os::error_text(0x2000'0001), "Windows error 536870913");
}

TEST(WindowsFiles, AMappedOneCannotBeWrittenButCanMakeWayForAnother) {
  const TemporaryFolder folder;
  const std::string content(3 << 20, 'a');
  write_atomically(folder / "model", content);
  Bytes mapped = Bytes::map_file(folder / "model");
  EXPECT_FALSE(std::ofstream(folder / "model", std::ios::app).is_open());
  EXPECT_EQ(Bytes::map_file(folder / "model").size(), content.size());

  ASSERT_TRUE(MoveFileW((folder / "model").c_str(), (folder / "old").c_str()));
  write_atomically(folder / "model", "new");
  mapped.release_pages();
  EXPECT_TRUE(mapped.text() == content);
  mapped = {};
  EXPECT_TRUE(std::ofstream(folder / "old").is_open());
}

TEST(WindowsFiles, OneThatIsBeingWrittenIsRefused) {
  const TemporaryFolder folder;
  const std::ofstream writer(folder / "model");
  EXPECT_THAT(error_of([&] { Bytes::map_file(folder / "model"); }),
              HasSubstr(os::error_text(ERROR_SHARING_VIOLATION)));
}

TEST(WindowsLibraries, OpenOrSayWhatIsMissing) {
  const SharedLibrary kernel("kernel32.dll", "");
  const decltype(&GetCurrentProcessId) process_id = kernel.function("GetCurrentProcessId");
  EXPECT_EQ(process_id(), GetCurrentProcessId());
  EXPECT_THAT(error_of([&] { kernel.function("Absent"); }), HasSubstr("cannot load Absent: "));
  EXPECT_THAT(error_of([] { SharedLibrary("é.dll", ""); }),
              HasSubstr("é.dll: " + os::error_text(ERROR_MOD_NOT_FOUND)));
}

}  // namespace
}  // namespace taper::test
