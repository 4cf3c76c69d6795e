#include "zip/archive.h"

#include <isa-l/crc.h>
#include <unzip.h>
#include <zip.h>

#include <algorithm>

#include "base/cancellation.h"
#include "base/check.h"

namespace taper {
namespace {

/// minizip counts the bytes of one call in an int.
constexpr uint64_t kLargestCall = uint64_t{1} << 30;
/// Deflate's best ratio is 1032 to 1. A larger claim is damage, and must not size an allocation.
constexpr uint64_t kBestRatio = 1100;
constexpr int64_t kClosingRecordBytes = 22;

/// minizip searches backwards for the directory. In a truncated archive it may find that of
/// another archive which is stored inside, as a .pt2's example inputs are.
bool ends_with_directory(const Bytes& archive, size_t comment_bytes) {
  const size_t record_bytes = kClosingRecordBytes + comment_bytes;
  const std::string_view text = archive.text();
  return text.size() >= record_bytes &&
         text.substr(text.size() - record_bytes).starts_with("PK\x05\x06");
}

/// A mapped entry is given back piece by piece, so that checking it takes no memory.
uint32_t crc_of(const Bytes& content) {
  constexpr int64_t kPiece = int64_t{1} << 20;
  uint32_t crc = 0;
  for (int64_t done = 0; done < content.size(); done += kPiece) {
    poll_cancellation();
    const Bytes piece = content.slice(done, std::min(kPiece, content.size() - done));
    crc = crc32_gzip_refl(crc, reinterpret_cast<const uint8_t*>(piece.data()), piece.size());
    piece.release_pages();
  }
  return crc;
}

}  // namespace

/// Lets minizip read from memory.
struct ZipReader::Source {
  Bytes bytes;
  uint64_t position = 0;
  std::unique_ptr<void, int (*)(unzFile)> archive{nullptr, unzClose};

  explicit Source(Bytes content) : bytes(std::move(content)) {
    zlib_filefunc64_def functions{};
    functions.opaque = this;
    functions.zopen64_file = [](void* self, const void*, int) { return self; };
    functions.zread_file = [](void* self, void*, void* to, uLong count) {
      return static_cast<Source*>(self)->read(to, count);
    };
    functions.ztell64_file = [](void* self, void*) -> ZPOS64_T {
      return static_cast<Source*>(self)->position;
    };
    functions.zseek64_file = [](void* self, void*, ZPOS64_T offset, int from) {
      return static_cast<Source*>(self)->seek(offset, from);
    };
    functions.zclose_file = functions.zerror_file = [](void*, void*) { return 0; };
    archive.reset(unzOpen2_64("", &functions));
  }

  uLong read(void* to, uint64_t count) {
    count = std::min(count, bytes.size() - position);
    std::copy_n(bytes.data() + position, count, static_cast<std::byte*>(to));
    position += count;
    return count;
  }

  int64_t seek(uint64_t offset, int from) {
    if (from != ZLIB_FILEFUNC_SEEK_SET)
      offset += from == ZLIB_FILEFUNC_SEEK_END ? bytes.size() : position;
    if (offset > static_cast<uint64_t>(bytes.size())) return -1;
    position = offset;
    return 0;
  }
};

ZipReader::ZipReader(Bytes archive) : source_(std::make_unique<Source>(std::move(archive))) {
  unzFile file = source_->archive.get();
  // minizip cannot open an archive without entries, which is only its closing record.
  if (source_->bytes.size() == kClosingRecordBytes && ends_with_directory(source_->bytes, 0))
    return;
  unz_global_info64 totals{};
  if (unzGetGlobalInfo64(file, &totals) != UNZ_OK ||
      !ends_with_directory(source_->bytes, totals.size_comment)) {
    throw Error(ErrorKind::InvalidFile,
                "it is truncated or damaged: the zip archive's directory is missing", "",
                "save or download it again");
  }
  std::string name(UINT16_MAX, '\0');
  auto unclaimed = static_cast<uint64_t>(source_->bytes.size());
  for (uint64_t k = 0; k < totals.number_entry; ++k) {
    unz_file_info64 info{};
    unz64_file_pos place{};
    require((k == 0 ? unzGoToFirstFile(file) : unzGoToNextFile(file)) == UNZ_OK &&
                unzGetCurrentFileInfo64(file, &info, name.data(), name.size(), nullptr, 0, nullptr,
                                        0) == UNZ_OK &&
                unzGetFilePos64(file, &place) == UNZ_OK,
            "the zip archive's directory is damaged");
    // Entries that overlap would let a small archive unfold into a vast one.
    require(info.compressed_size <= unclaimed, "the zip archive's directory is damaged");
    unclaimed -= info.compressed_size;
    names_.push_back(name.substr(0, info.size_filename));
    entries_[names_.back()] = {
        place.pos_in_zip_directory, place.num_of_file, info.uncompressed_size,
        info.compressed_size,       info.crc,          info.compression_method == 0};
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
  if (const Entry& entry = entries_.at(name);
      entry.is_stored && crc_of(content) != entry.checksum) {
    throw Error(ErrorKind::InvalidFile, fmt::format("the archive's entry '{}' is damaged", name),
                "", "save or download it again");
  }
  return content;
}

Bytes ZipReader::locate(const std::string& name) const {
  const auto found = entries_.find(name);
  require(found != entries_.end(), "the archive has no entry '{}'", name);
  const Entry& entry = found->second;
  unzFile file = source_->archive.get();
  const unz64_file_pos place{entry.directory_position, entry.number};
  require(unzGoToFilePos64(file, &place) == UNZ_OK && unzOpenCurrentFile(file) == UNZ_OK,
          "the archive's entry '{}' is damaged", name);
  return source_->bytes.slice(unzGetCurrentFileZStreamPos64(file), entry.compressed_size);
}

Bytes ZipReader::map(const std::string& name) const {
  const Bytes stored = locate(name);  // This leaves the entry open.
  const Entry& entry = entries_.at(name);
  unzFile file = source_->archive.get();
  const auto check = [&](bool intact) {
    require(intact, "the archive's entry '{}' is damaged", name);
  };
  if (entry.is_stored) return stored.slice(0, entry.size);

  check(entry.size / kBestRatio <= entry.compressed_size);
  const std::shared_ptr<std::byte> inflated = allocate(static_cast<int64_t>(entry.size));
  for (uint64_t done = 0; done < entry.size;) {
    const int count =
        unzReadCurrentFile(file, inflated.get() + done, std::min(entry.size - done, kLargestCall));
    check(count > 0);
    done += count;
  }
  check(unzCloseCurrentFile(file) == UNZ_OK);
  return {{inflated.get(), entry.size}, inflated};
}

bool write_zip(const std::filesystem::path& path, std::span<const ZipEntry> entries) {
  zipFile file = zipOpen64(path.c_str(), APPEND_STATUS_CREATE);
  if (file == nullptr) return false;
  zip_fileinfo info{};  // A fixed date keeps equal outputs equal as files.
  info.tmz_date.tm_mday = 1;
  info.tmz_date.tm_year = 1980;
  bool written = true;
  for (const ZipEntry& entry : entries) {
    written = written && zipOpenNewFileInZip64(file, entry.name.c_str(), &info, nullptr, 0, nullptr,
                                               0, nullptr, 0, 0, 1) == ZIP_OK;
    for (const std::string_view part : entry.parts) {
      for (size_t done = 0; written && done < part.size(); done += kLargestCall) {
        written = zipWriteInFileInZip(file, &part[done],
                                      std::min(part.size() - done, kLargestCall)) == ZIP_OK;
      }
    }
    written = written && zipCloseFileInZip(file) == ZIP_OK;
  }
  return zipClose(file, nullptr) == ZIP_OK && written;
}

}  // namespace taper
