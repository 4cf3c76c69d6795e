#include <zip.h>

#include <cerrno>
#include <cstdio>

#include "formats/zip/archive.h"

namespace taper {
namespace {

/// Has libzip write to an open, empty file. Given a path, it would use a temporary file of its own,
/// which an interrupt would leave behind.
zip_int64_t write_to_file(void* handle, void* data, zip_uint64_t length, zip_source_cmd_t command) {
  auto* file = static_cast<FILE*>(handle);
  switch (command) {
    case ZIP_SOURCE_SUPPORTS: return ZIP_SOURCE_SUPPORTS_WRITABLE;
    case ZIP_SOURCE_WRITE:
      return fwrite(data, 1, length, file) == length ? static_cast<zip_int64_t>(length) : -1;
    case ZIP_SOURCE_TELL_WRITE: return ftello(file);
    case ZIP_SOURCE_SEEK_WRITE: {
      const auto& seek = *static_cast<zip_source_args_seek_t*>(data);
      return fseeko(file, seek.offset, seek.whence);
    }
    case ZIP_SOURCE_ERROR: {
      const zip_error_t error{ZIP_ER_WRITE, errno, nullptr};
      return zip_error_to_data(&error, data, length);
    }
    case ZIP_SOURCE_REMOVE: {
      // What libzip asks for in place of an archive without entries.
      constexpr char kClosingRecord[22] = "PK\x05\x06";
      return fwrite(kClosingRecord, sizeof(kClosingRecord), 1, file) == 1 ? 0 : -1;
    }
    default: return 0;
  }
}

bool add(zip_t* archive, const ZipEntry& entry) {
  // A fixed date keeps equal outputs equal as files.
  constexpr zip_uint16_t kFirstOfJanuary1980 = (1 << 5) | 1;
  std::vector<zip_buffer_fragment_t> parts;
  parts.reserve(entry.parts.size());
  for (const std::string_view& part : entry.parts) {
    if (part.empty()) continue;  // libzip 1.7 loses its place after an empty fragment.
    parts.push_back({reinterpret_cast<zip_uint8_t*>(const_cast<char*>(part.data())), part.size()});
  }
  zip_source_t* content = zip_source_buffer_fragment(archive, parts.data(), parts.size(), 0);
  const zip_int64_t index = zip_file_add(archive, entry.name.c_str(), content, ZIP_FL_OVERWRITE);
  if (index < 0) zip_source_free(content);
  return index >= 0 && zip_set_file_compression(archive, index, ZIP_CM_STORE, 0) == 0 &&
         zip_file_set_dostime(archive, index, 0, kFirstOfJanuary1980, 0) == 0;
}

}  // namespace

bool write_zip(const std::filesystem::path& path, std::span<const ZipEntry> entries,
               std::string_view comment) {
  FILE* file = fopen(path.c_str(), "wbe");
  if (file == nullptr) return false;
  zip_t* archive = zip_open_from_source(zip_source_function_create(write_to_file, file, nullptr),
                                        ZIP_TRUNCATE, nullptr);
  bool written =
      archive != nullptr && zip_set_archive_comment(archive, comment.data(), comment.size()) == 0;
  for (const ZipEntry& entry : entries) written = written && add(archive, entry);
  written = written && zip_close(archive) == 0;
  if (!written) zip_discard(archive);
  return fclose(file) == 0 && written;
}

}  // namespace taper
