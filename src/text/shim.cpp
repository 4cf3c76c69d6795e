#include "text/shim.h"

#include <utility>

#include "base/check.h"

extern "C" const taper::text::shim::Functions text_shim_functions;

namespace taper::text::shim {

const Functions& functions() {
#if TAPER_WITH_TEXT
  return text_shim_functions;
#else
  throw Error(ErrorKind::Unsupported, "this build of taper has no tokenizer, which needs Rust", "",
              "build it with `make build`, or configure it with -DTAPER_WITH_TEXT=ON");
#endif
}

std::string take(Reply reply, ErrorKind kind, std::string_view context) {
  const auto free = [](const Reply* held) { functions().free_reply(*held); };
  const std::unique_ptr<Reply, decltype(free)> owner(&reply, free);
  std::string bytes(reply.data, reply.size);
  if (reply.is_error) fail(kind, "{}: {}", context, bytes);
  return bytes;
}

std::vector<uint32_t> narrowed(std::span<const Token> tokens) {
  std::vector<uint32_t> result;
  for (const Token token : tokens) {
    if (std::in_range<uint32_t>(token)) result.push_back(static_cast<uint32_t>(token));
  }
  return result;
}

}  // namespace taper::text::shim
