// Zip archives, through libzip.
#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/memory.h"

namespace taper {

class ZipReader {
 public:
  explicit ZipReader(Bytes archive);
  ZipReader(const ZipReader&) = delete;
  ZipReader& operator=(const ZipReader&) = delete;
  ~ZipReader();

  /// In stored order.
  const std::vector<std::string>& names() const { return names_; }
  bool contains(const std::string& name) const { return entries_.contains(name); }

  /// Throws unless each entry that `map` would not verify matches its checksum.
  void verify() const;
  /// Verifies the entry's checksum.
  Bytes read(const std::string& name) const;
  /// An entry that is stored uncompressed is neither copied nor verified.
  Bytes map(const std::string& name) const;
  /// The bytes that the entry takes up in the archive, where it may be compressed.
  Bytes locate(const std::string& name) const;

 private:
  struct Source;
  struct Entry {
    uint64_t number;
    uint64_t size;
    uint64_t compressed_size;
    uint64_t checksum;
    bool is_stored;
  };

  const Entry& find(const std::string& name) const;

  std::unique_ptr<Source> source_;
  std::vector<std::string> names_;
  std::map<std::string, Entry> entries_;
};

struct ZipEntry {
  std::string name;
  std::vector<std::string_view> parts;  ///< Its content, to be joined.
};

/// Stores the entries uncompressed. Returns false, with `errno` set, if the file cannot be written.
/// A comment must be printable UTF-8.
[[nodiscard]] bool write_zip(const std::filesystem::path& path, std::span<const ZipEntry> entries,
                             std::string_view comment = "");

}  // namespace taper
