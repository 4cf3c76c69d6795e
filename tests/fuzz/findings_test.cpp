#include "fuzz/readers.h"
#include "support/support.h"

namespace taper::test {
namespace {

// Each file once crashed a reader, hung it or upset a sanitizer. Its folder names the reader.
TEST(Findings, AreRefusedOrRun) {
  int64_t count = 0;
  for (const auto& file :
       std::filesystem::recursive_directory_iterator(TAPER_TESTS "/fuzz/findings")) {
    if (file.is_directory()) continue;
    const fuzz::Reader reader = fuzz::readers().at(file.path().parent_path().filename());
    EXPECT_NO_THROW(fuzz::feed(reader, Bytes::map_file(file).text())) << file;
    ++count;
  }
  EXPECT_GT(count, 0);
}

}  // namespace
}  // namespace taper::test
