#include "formats/zip/archive.h"

#include <isa-l/crc.h>
#include <zip.h>

#include <algorithm>
#include <cstring>

#include "base/cancellation.h"
#include "base/check.h"

namespace taper {
namespace {

/// Deflate's best ratio is 1032 to 1. A larger claim is damage, and must not size an allocation.
constexpr uint64_t kBestRatio = 1100;
constexpr int64_t kPieceBytes = int64_t{1} << 20;
constexpr std::string_view kClosingSignature = "PK\x05\x06";
constexpr size_t kClosingRecordBytes = 22;

/// libzip searches backwards for the directory. In a truncated archive it may find that of
/// another archive which is stored inside, as a .pt2's example inputs are.
bool ends_with_directory(const Bytes& archive, size_t comment_bytes) {
  const size_t record_bytes = kClosingRecordBytes + comment_bytes;
  const std::string_view text = archive.text();
  return text.size() >= record_bytes &&
         text.substr(text.size() - record_bytes).starts_with(kClosingSignature);
}

/// Whether the number at `field` is the offset of that signature.
template <typename Offset>
bool points_at(std::string_view archive, size_t field, std::string_view signature) {
  Offset offset = 0;
  std::memcpy(&offset, archive.data() + field, sizeof(offset));
  return offset < archive.size() && archive.substr(offset).starts_with(signature);
}

/// libzip reads a whole directory for each closing record near the end, so thousands of them would
/// hold it for minutes. Those of archives that are stored inside point at nothing, and cost little.
void require_few_directories(std::string_view archive) {
  constexpr int kMostDirectories = 4;
  constexpr size_t kSearchedBytes = size_t{65} << 10;
  constexpr size_t kOffsetField = 16;
  constexpr size_t kZip64OffsetBefore = 12;
  int directories = 0;
  for (size_t at = archive.size() - std::min(archive.size(), kSearchedBytes);
       at + kClosingRecordBytes <= archive.size(); ++at) {
    if (!archive.substr(at).starts_with(kClosingSignature)) continue;
    if (points_at<uint32_t>(archive, at + kOffsetField, "PK\x01\x02") ||
        (at >= kZip64OffsetBefore &&
         points_at<uint64_t>(archive, at - kZip64OffsetBefore, "PK\x06\x06")))
      ++directories;
  }
  require(directories <= kMostDirectories, "it is damaged: the zip archive has {} directories",
          directories);
}

using OpenEntry = std::unique_ptr<zip_file_t, int (*)(zip_file_t*)>;

/// A mapped entry is given back piece by piece, so that checking it takes no memory.
uint32_t crc_of(const Bytes& content) {
  uint32_t crc = 0;
  for (int64_t done = 0; done < content.size(); done += kPieceBytes) {
    poll_cancellation();
    const Bytes piece = content.slice(done, std::min(kPieceBytes, content.size() - done));
    crc = crc32_gzip_refl(crc, reinterpret_cast<const uint8_t*>(piece.data()), piece.size());
    piece.release_pages();
  }
  // A fault also maps the pages around it, and so brings back some of each piece before.
  if (content.size() > kPieceBytes) content.release_pages();
  return crc;
}

}  // namespace

struct ZipReader::Source {
  explicit Source(Bytes content)
      : bytes(std::move(content)),
        cursor(zip_source_buffer_create(bytes.data(), bytes.size(), 0, nullptr)),
        archive(zip_open_from_source(cursor, ZIP_RDONLY, nullptr), zip_discard) {
    if (!archive) zip_source_free(cursor);
  }

  Bytes bytes;
  zip_source_t* cursor;  ///< The archive owns it.
  std::unique_ptr<zip_t, void (*)(zip_t*)> archive;
};

ZipReader::ZipReader(Bytes archive) {
  require_few_directories(archive.text());
  source_ = std::make_unique<Source>(std::move(archive));
  zip_t* file = source_->archive.get();
  int comment_bytes = 0;
  if (file != nullptr) zip_get_archive_comment(file, &comment_bytes, ZIP_FL_ENC_RAW);
  if (file == nullptr || !ends_with_directory(source_->bytes, comment_bytes)) {
    throw Error(ErrorKind::InvalidFile,
                "it is truncated or damaged: the zip archive's directory is missing", "",
                "save or download it again");
  }
  auto unclaimed = static_cast<uint64_t>(source_->bytes.size());
  for (int64_t k = 0; k < zip_get_num_entries(file, 0); ++k) {
    zip_stat_t info;
    // Entries that overlap would let a small archive unfold into a vast one.
    require(zip_stat_index(file, k, ZIP_FL_ENC_RAW, &info) == 0 && info.comp_size <= unclaimed,
            "the zip archive's directory is damaged");
    unclaimed -= info.comp_size;
    names_.emplace_back(info.name);
    entries_[names_.back()] = {info.index, info.size, info.comp_size, info.crc,
                               info.comp_method == ZIP_CM_STORE};
  }
}

ZipReader::~ZipReader() = default;

void ZipReader::verify() const {
  for (const auto& [name, entry] : entries_) {
    if (entry.is_stored) read(name);
  }
}

Bytes ZipReader::read(const std::string& name) const {
  Bytes content = map(name);
  if (const Entry& entry = find(name); entry.is_stored && crc_of(content) != entry.checksum) {
    throw Error(ErrorKind::InvalidFile, fmt::format("the archive's entry '{}' is damaged", name),
                "", "save or download it again");
  }
  return content;
}

const ZipReader::Entry& ZipReader::find(const std::string& name) const {
  const auto found = entries_.find(name);
  require(found != entries_.end(), "the archive has no entry '{}'", name);
  return found->second;
}

Bytes ZipReader::locate(const std::string& name) const {
  const Entry& entry = find(name);
  if (entry.compressed_size == 0) return source_->bytes.slice(0, 0);
  // libzip does not tell where an entry begins, but shows it by reading the first byte.
  const OpenEntry raw(zip_fopen_index(source_->archive.get(), entry.number, ZIP_FL_COMPRESSED),
                      zip_fclose);
  char first = 0;
  require(raw && zip_fread(raw.get(), &first, 1) == 1, "the archive's entry '{}' is damaged", name);
  return source_->bytes.slice(zip_source_tell(source_->cursor) - 1, entry.compressed_size);
}

Bytes ZipReader::map(const std::string& name) const {
  const Entry& entry = find(name);
  if (entry.is_stored) return locate(name).slice(0, entry.size);

  const auto check = [&](bool intact) {
    require(intact, "the archive's entry '{}' is damaged", name);
  };
  const OpenEntry file(zip_fopen_index(source_->archive.get(), entry.number, 0), zip_fclose);
  check(file && entry.size / kBestRatio <= entry.compressed_size);
  const auto size = static_cast<int64_t>(entry.size);
  const std::shared_ptr<std::byte> inflated = allocate(size);
  for (int64_t done = 0; done < size; done += kPieceBytes) {
    poll_cancellation();
    const int64_t count = std::min(size - done, kPieceBytes);
    check(zip_fread(file.get(), inflated.get() + done, count) == count);
  }
  char beyond = 0;
  check(zip_fread(file.get(), &beyond, 1) == 0);  // The end is where it checks the CRC.
  return {{inflated.get(), entry.size}, inflated};
}

}  // namespace taper
