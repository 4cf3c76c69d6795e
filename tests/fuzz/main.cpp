// What libFuzzer calls: taper_fuzz --reader=NAME [libFuzzer's flags] CORPUS
#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>

#include "fuzz/mutate.h"
#include "fuzz/readers.h"

namespace {

taper::fuzz::Reader reader = nullptr;

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" int LLVMFuzzerInitialize(const int* count, char*** arguments) {
  std::string names;
  for (const auto& [name, candidate] : taper::fuzz::readers()) {
    if (*count > 1 && (*arguments)[1] == "--reader=" + name) reader = candidate;
    names += ' ' + name;
  }
  if (reader != nullptr) return 0;
  fmt::print(stderr, "the first argument must be --reader= and one of:{}\n", names);
  std::exit(2);
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  taper::fuzz::feed(reader, {reinterpret_cast<const char*>(data), size});
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t room, unsigned seed) {
  std::mt19937 random(seed);
  const std::string mutated = taper::fuzz::mutate({data, data + size}, random);
  if (mutated.size() > room) return size;
  std::ranges::copy(mutated, data);
  return mutated.size();
}
// NOLINTEND(readability-identifier-naming)
