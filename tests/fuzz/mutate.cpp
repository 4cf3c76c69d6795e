#include "fuzz/mutate.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <vector>

#include "formats/file_kind.h"
#include "formats/zip/archive.h"
#include "fuzz/readers.h"

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t room);  // NOLINT

namespace taper::fuzz {
namespace {

constexpr std::array<int64_t, 20> kNumbers = {
    0,         1,         -1,        2,         -2,        3,         4,
    5,         8,         17,        1000,      65536,     1LL << 24, 1LL << 30,
    INT32_MAX, INT32_MIN, 1LL << 40, 1LL << 62, INT64_MAX, INT64_MIN};

auto one_of(const auto& items, std::mt19937& random) { return items[random() % items.size()]; }

/// Often small, since that is more likely to be accepted.
int64_t any_number(std::mt19937& random) {
  return random() % 2 == 0 ? static_cast<int64_t>(random() % 12) - 3 : one_of(kNumbers, random);
}

std::string mutate_bytes(std::string file, std::mt19937& random) {
  const size_t size = file.size();
  file.resize(size + 16);
  file.resize(LLVMFuzzerMutate(reinterpret_cast<uint8_t*>(file.data()), size,
                               random() % 4 == 0 ? file.size() : std::max<size_t>(size, 1)));
  return file;
}

/// Moves nothing, since offsets point across it.
std::string mutate_field(std::string file, std::mt19937& random) {
  const size_t width = random() % 3 == 0 ? 8 : 4;
  const auto any_field = [&] { return &file[random() % (file.size() / width) * width]; };
  char* field = any_field();
  uint64_t value = 0;
  std::memcpy(&value, random() % 4 == 0 ? any_field() : field, width);
  value = random() % 2 == 0 ? any_number(random) : value + (random() % 3) - 1;
  std::memcpy(field, &value, width);
  return file;
}

/// Strings, numbers and other words.
std::vector<std::string_view> words_of(std::string_view text) {
  constexpr std::string_view kSeparators = " \n,:=[]{}()\"";
  std::vector<std::string_view> words;
  for (size_t at = 0; (at = text.find_first_not_of(kSeparators, at)) != std::string_view::npos;) {
    words.push_back(text.substr(at, text.find_first_of(kSeparators, at) - at));
    at += words.back().size();
  }
  return words;
}

/// Replaces a word, mostly by one that follows the same word elsewhere, or by another number.
std::string mutate_text(std::string file, std::mt19937& random) {
  const std::vector<std::string_view> words = words_of(file);
  if (words.size() < 2) return mutate_bytes(file, random);
  const auto is_number = [](std::string_view word) {
    return word.find_first_not_of("-.0123456789") == std::string_view::npos;
  };
  // In an exported graph, the calls come before the types, and decide what the rules are given.
  const size_t calls = std::ranges::find(words, "tensor_values") - words.begin();
  const size_t end = calls > 1 && random() % 4 != 0 ? calls : words.size();
  const auto any_place = [&] { return 1 + (random() % (end - 1)); };
  size_t place = any_place();
  for (size_t tries = random() % 128; tries > 0 && !is_number(words[place]); --tries)
    place = any_place();

  std::vector<std::string_view> peers;
  for (size_t k = 1; k < words.size(); ++k) {
    if (words[k - 1] == words[place - 1] && words[k] != words[place]) peers.push_back(words[k]);
  }
  std::string other(one_of(peers.empty() ? words : peers, random));
  if (is_number(words[place])) other = std::to_string(any_number(random));
  if (random() % 16 == 0) other = mutate_bytes(std::string(words[place]), random);
  return file.replace(words[place].data() - file.data(), words[place].size(), other);
}

std::string mutate_entry(const std::string& file, std::mt19937& random) {
  const ZipReader zip(Bytes::holding(file));
  std::vector<std::string> contents;
  std::vector<double> weights;
  for (const std::string& name : zip.names()) {
    contents.emplace_back(zip.map(name).text());
    // A program beside a second file has a reader of its own.
    weights.push_back(1 +
                      (static_cast<double>(contents.back().size()) / (name == "program" ? 4 : 1)));
  }
  if (contents.empty()) return file;
  std::string& chosen =
      contents[std::discrete_distribution(weights.begin(), weights.end())(random)];
  chosen = mutate(chosen, random);
  std::vector<ZipEntry> entries;
  entries.reserve(contents.size());
  for (const std::string& name : zip.names()) entries.push_back({name, {contents[entries.size()]}});
  const std::filesystem::path path = scratch_file("mutated");
  return write_zip(path, entries) ? std::string(Bytes::map_file(path).text()) : file;
}

}  // namespace

std::string mutate(const std::string& file, std::mt19937& random) {
  if (file.size() < 8 || random() % 16 == 0) return mutate_bytes(file, random);
  if (identify(Bytes::holding(file)) == FileKind::Zip) {
    try {
      return mutate_entry(file, random);
    } catch (const Error&) {
      return mutate_bytes(file, random);
    }
  }
  if (file.find('\0') == std::string::npos) return mutate_text(file, random);
  return random() % 3 == 0 ? mutate_bytes(file, random) : mutate_field(file, random);
}

}  // namespace taper::fuzz
