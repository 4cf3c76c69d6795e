#include "formats/zip/archive.h"

#include "support/support.h"

namespace taper::test {
namespace {

TEST(Zip, EntriesComeBackAsTheyWereWritten) {
  const TemporaryFolder folder;
  std::string large;  // libzip takes it in several reads.
  for (int k = 0; k < 10'000; ++k) large += std::to_string(k);
  const std::vector<ZipEntry> entries = {{"é/b", {"one", "", large}}, {"a", {}}, {"c", {"", "3"}}};
  ASSERT_TRUE(write_zip(folder / "some.zip", entries));
  const ZipReader some(Bytes::map_file(folder / "some.zip"));
  EXPECT_THAT(some.names(), ElementsAre("é/b", "a", "c"));
  EXPECT_EQ(some.read("é/b").text(), "one" + large);
  EXPECT_EQ(some.read("a").text(), "");
  EXPECT_EQ(some.read("c").text(), "3");

  ASSERT_TRUE(write_zip(folder / "none.zip", {}));
  EXPECT_THAT(ZipReader(Bytes::map_file(folder / "none.zip")).names(), ::testing::IsEmpty());
}

TEST(Zip, AFullDiskIsReported) {
  const std::string large(1 << 20, 'x');
  for (const std::string_view content : {std::string_view("small"), std::string_view(large)}) {
    const std::vector<ZipEntry> entries = {{"a", {content}}};
    errno = 0;
    const bool written = write_zip("/dev/full", entries);
    EXPECT_EQ(errno, ENOSPC);
    EXPECT_FALSE(written);
  }
}

}  // namespace
}  // namespace taper::test
