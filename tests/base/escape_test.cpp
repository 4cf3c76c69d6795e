#include "base/escape.h"

#include "support/support.h"

namespace taper::test {
namespace {

TEST(EscapeControls, KeepsTextOfAnyScript) {
  const std::string text = "a\tb\né 語 \U0001F600 \\x1b";
  EXPECT_EQ(escape_controls(text), text);
  EXPECT_EQ(escape_controls("a\tb\n", ""), R"(a\x09b\n)");
}

TEST(EscapeControls, SpellsOutControlsAndWhatIsNotUtf8) {
  EXPECT_EQ(escape_controls("\x1b\x7f\xc2\x9b"), R"(\x1b\x7f\xc2\x9b)");
  // A stray byte, an overlong escape, a surrogate, and a character that is cut short.
  EXPECT_EQ(escape_controls("\x9b \xc0\x9b \xed\xa0\x80 \xe8\xaa"),
            R"(\x9b \xc0\x9b \xed\xa0\x80 \xe8\xaa)");
  EXPECT_STREQ(Error(ErrorKind::Io, "\x1b", "\r", "\a").what(), "\\x1b\n  at \\x0d\n  help: \\x07");
}

}  // namespace
}  // namespace taper::test
