#include "formats/checksums.h"

#include <fstream>

#include "formats/flat.h"
#include "formats/program_generated.h"
#include "support/support.h"

namespace taper::test {
namespace {

class Checksummed : public ::testing::Test {
 protected:
  /// Returns the bytes of the program, or with `apart` those of its .ptd.
  std::string write(int64_t columns, bool apart) {
    Case c;
    compile(program_of(c.builder.finish({matmul(c.input({1, 4}), c.weight({4, columns}))})),
            folder_ / "model.pte", {.weights_output = apart ? folder_ / "model.ptd" : ""});
    is_apart_ = apart;
    return std::string(Bytes::map_file(folder_ / (apart ? "model.ptd" : "model.pte")).text());
  }

  std::string load(const std::string& content, Checksums checksums = Checksums::Verify) const {
    const std::filesystem::path changed = folder_ / "changed";
    std::ofstream(changed, std::ios::binary) << content;
    return error_of([&] {
      is_apart_ ? Program::load(folder_ / "model.pte", {changed}, checksums)
                : Program::load(changed, {}, checksums);
    });
  }

  TemporaryFolder folder_;
  bool is_apart_ = false;
};

TEST_F(Checksummed, EveryChangedBitAndEveryTruncationIsRefused) {
  for (const bool apart : {false, true}) {
    const std::string good = write(20, apart);
    ASSERT_EQ(load(good), "no error");
    for (size_t at = 0; at < good.size(); ++at) {
      std::string bad = good;
      bad[at] = static_cast<char>(bad[at] ^ (1 << (at % 8)));
      ASSERT_NE(load(bad), "no error") << at;
      ASSERT_NE(load(good.substr(0, at)), "no error") << at;
    }
  }
}

TEST_F(Checksummed, DamageThatHidesOneEndIsToldByTheOther) {
  const std::string good = write(20, false);
  EXPECT_THAT(load(std::string(good).replace(ChecksumMark::kOffset, 16, 16, '\0')),
              HasSubstr("its header is damaged"));
  EXPECT_THAT(load(std::string(good).replace(good.size() - 24, 24, 24, '\0')),
              HasSubstr("its checksums are not where it says"));
  EXPECT_THAT(load(good.substr(0, good.size() - 24)), HasSubstr("truncated"));
}

TEST_F(Checksummed, AFileWithoutThemOrWithPaddingAfterThemOpens) {
  const std::string good = write(20, false);
  EXPECT_EQ(load(good.substr(0, good.size() - 24).replace(ChecksumMark::kOffset, 16, 16, '\0')),
            "no error");
  EXPECT_EQ(load(good + std::string(100, '\xFF')), "no error");
}

TEST_F(Checksummed, TheErrorNamesTheBlockAndCanBeOverridden) {
  std::string bytes = write(200'000, false);
  bytes[2'500'000] ^= 1;
  EXPECT_THAT(load(bytes), HasSubstr("bytes 2097152 to 3145728 do not match their checksum"));
  EXPECT_EQ(load(bytes, Checksums::Ignore), "no error");
  const Bytes file = Bytes::holding(bytes);
  EXPECT_EQ(error_of([&] { verify_checksums(file, file.slice(0, 2 << 20)); }), "no error");
}

TEST_F(Checksummed, EachBlockOfAFileThatThreadsShareIsVerified) {
  std::string bytes = write(2'300'000, false);
  ASSERT_EQ(load(bytes), "no error");
  for (size_t start = 0; start < bytes.size() - 1000; start += 1 << 20) {
    bytes[start + 500] ^= 1;
    const Bytes file(std::as_bytes(std::span(bytes)), nullptr);
    ASSERT_THAT(error_of([&] { verify_checksums(file); }),
                HasSubstr("bytes " + std::to_string(start) + " to "));
    bytes[start + 500] ^= 1;
  }
}

TEST(Allowance, TablesMayNotRepeatOneVectorWithoutEnd) {
  flatbuffers::FlatBufferBuilder out;
  const auto text = fb::CreateString(out, out.CreateString(std::string(1 << 20, 'x')));
  const auto value = fb::CreateEValue(out, fb::KernelTypes::String, text.Union());
  const auto plan =
      fb::CreateExecutionPlan(out, 0, 0, out.CreateVector(std::vector(50'000, value)));
  fb::FinishProgramBuffer(out, fb::CreateProgram(out, 0, out.CreateVector(&plan, 1)));
  const Bytes file =
      Bytes::holding({reinterpret_cast<const char*>(out.GetBufferPointer()), out.GetSize()});
  EXPECT_THAT(error_of([&] { pte::read(file); }), HasSubstr("repeat each other"));
}

}  // namespace
}  // namespace taper::test
