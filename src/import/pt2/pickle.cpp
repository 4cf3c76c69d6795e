#include "import/pt2/pickle.h"

#include <algorithm>
#include <array>
#include <bit>
#include <map>
#include <string_view>
#include <variant>

#include "base/check.h"
#include "base/elements.h"
#include "base/encodings.h"
#include "base/integers.h"
#include "formats/zip/archive.h"

namespace taper::pt2 {
namespace {

/// The opcodes of pickle protocols 2 to 5 that `torch.save` uses for tensors and plain containers.
enum Opcode : uint8_t {
  kMark = '(',
  kBuild = 'b',
  kEmptyTuple = ')',
  kStop = '.',
  kBytes = 'B',
  kShortBytes = 'C',
  kFloat = 'G',
  kInt4 = 'J',
  kInt1 = 'K',
  kInt2 = 'M',
  kNone = 'N',
  kPersistentId = 'Q',
  kReduce = 'R',
  kText = 'X',
  kEmptyList = ']',
  kAppend = 'a',
  kGlobal = 'c',
  kAppends = 'e',
  kGet1 = 'h',
  kGet4 = 'j',
  kPut1 = 'q',
  kPut4 = 'r',
  kSetItem = 's',
  kTuple = 't',
  kSetItems = 'u',
  kEmptyDict = '}',
  kProtocol = 0x80,
  kNewObject = 0x81,
  kTuple1 = 0x85,
  kTuple2 = 0x86,
  kTuple3 = 0x87,
  kTrue = 0x88,
  kFalse = 0x89,
  kLong = 0x8a,
  kShortText = 0x8c,
  kEmptySet = 0x8f,
  kAddItems = 0x90,
  kFrozenSet = 0x91,
  kStackGlobal = 0x93,
  kMemoize = 0x94,
  kFrame = 0x95,
};

/// In the order of `DType`.
constexpr std::array<std::string_view, 10> kStorageClasses = {
    "BoolStorage", "ByteStorage", "CharStorage",     "ShortStorage", "IntStorage",
    "LongStorage", "HalfStorage", "BFloat16Storage", "FloatStorage", "DoubleStorage"};

std::optional<DType> dtype_named(std::string_view name) {
  for (int k = 0; k < kDTypeCount; ++k) {
    const auto dtype = static_cast<DType>(k);
    if (is_encoded_as_bits(dtype) && to_string(dtype) == name) return dtype;
  }
  return std::nullopt;
}

/// Objects refer to each other by their position in one table, so cycles and depth cost nothing.
using ObjectId = size_t;
using Items = std::vector<ObjectId>;

struct Global {
  std::string_view name;
};

struct Storage {
  std::string_view key;
  DType dtype;
  bool is_complex;
  Bytes bytes;
};

/// Keys and values in turn.
struct Dict {
  Items items;
};

/// A tensor subclass, such as a weight that torchao quantized.
struct Subclass {
  ObjectId attributes;
};

/// Any other object.
struct Unknown {};

using Object = std::variant<std::monostate, bool, int64_t, double, std::string_view, Global, Items,
                            Dict, Storage, StoredTensor, Subclass, Unknown>;

/// Thrown for valid content that is more than tensors and numbers.
struct OtherObject : std::exception {};

class Unpickler {
 public:
  /// The archive that holds `saved` has a checksum for all of it, so its own are not needed.
  explicit Unpickler(const Bytes& saved) : zip_(saved) {
    constexpr std::string_view kPickle = "data.pkl";
    const auto name = std::ranges::find_if(
        zip_.names(), [&](const std::string& entry) { return entry.ends_with(kPickle); });
    require(name != zip_.names().end(), "its pickled tensors are damaged");
    root_ = name->substr(0, name->size() - kPickle.size());
    pickle_ = zip_.map(*name);
    for (auto opcode = static_cast<uint8_t>(number(1)); opcode != kStop; opcode = number(1))
      execute(opcode);
  }

  StoredTensors named_tensors(const std::string& name) {
    StoredTensors tensors;
    std::vector<std::pair<std::string, ObjectId>> pending = {{name, top()}};
    while (!pending.empty()) {
      const auto [path, id] = std::move(pending.back());
      pending.pop_back();
      spend(1 + (path.size() / sizeof(Object)));
      const Object& object = objects_[id];
      if (const auto* stored = std::get_if<StoredTensor>(&object)) tensors.emplace(path, *stored);
      if (const auto* subclass = std::get_if<Subclass>(&object))
        pending.emplace_back(path, subclass->attributes);
      const auto* dict = std::get_if<Dict>(&object);
      for (size_t k = 0; dict != nullptr && k + 1 < dict->items.size(); k += 2) {
        const auto* key = std::get_if<std::string_view>(&objects_[dict->items[k]]);
        spend(1 + (key == nullptr ? 0 : (path.size() + key->size()) / sizeof(Object)));
        if (key != nullptr)
          pending.emplace_back(path + (path.empty() ? "" : ".") + std::string(*key),
                               dict->items[k + 1]);
      }
    }
    return tensors;
  }

  std::vector<Tensor> leaves() {
    std::vector<Tensor> found;
    Items pending = pop(1);
    while (!pending.empty()) {
      const Object& object = objects_[pending.back()];
      pending.pop_back();
      if (const auto* items = std::get_if<Items>(&object)) {
        spend(items->size());
        pending.insert(pending.end(), items->rbegin(), items->rend());
      } else if (const auto* dict = std::get_if<Dict>(&object)) {
        spend(dict->items.size());
        for (size_t k = dict->items.size(); k >= 2; k -= 2) pending.push_back(dict->items[k - 1]);
      } else if (object.index() != 0 && !std::holds_alternative<std::string_view>(object)) {
        found.push_back(as_tensor(object));
      }
    }
    return found;
  }

 private:
  static Tensor as_tensor(const Object& object) {
    if (const auto* stored = std::get_if<StoredTensor>(&object))
      return view_encoded(stored->tensor, stored->dtype);
    if (const auto* flag = std::get_if<bool>(&object))
      return narrow<int64_t>({*flag ? 1 : 0}, DType::Bool, {});
    if (const auto* whole = std::get_if<int64_t>(&object))
      return narrow<int64_t>({*whole}, DType::Int64, {});
    if (const auto* real = std::get_if<double>(&object))
      return narrow<double>({*real}, DType::Float64, {});
    throw OtherObject();
  }

  /// Objects may hold themselves, or each other many times, so work is counted in objects' worth.
  void spend(size_t objects) {
    constexpr uint64_t kMostObjects = 8'000'000;
    spent_ += objects;
    require(spent_ <= std::min<uint64_t>(kMostObjects, 4 * pickle_.size()),
            "its pickled tensors contain themselves, or are too many");
  }

  std::string_view bytes(uint64_t count) {
    const std::string_view text = pickle_.slice(position_, count).text();
    position_ += count;
    return text;
  }

  /// Little-endian and unsigned.
  uint64_t number(uint64_t width) {
    uint64_t value = 0;
    const std::string_view text = bytes(width);
    for (size_t k = 0; k < width; ++k) value |= uint64_t{static_cast<uint8_t>(text[k])} << (8 * k);
    return value;
  }

  int64_t signed_number(uint64_t width) {
    if (width > 8) throw OtherObject();
    const uint64_t spare = 64 - (8 * width);
    return width == 0 ? 0 : static_cast<int64_t>(number(width) << spare) >> spare;
  }

  std::string_view line() {
    const std::string_view text = bytes(pickle_.text().substr(position_).find('\n'));
    ++position_;
    return text;
  }

  void push(Object object) {
    stack_.push_back(objects_.size());
    objects_.push_back(std::move(object));
  }

  Items pop(size_t count) {
    require(count <= stack_.size(), "its pickled tensors are damaged");
    Items items(stack_.end() - static_cast<int64_t>(count), stack_.end());
    stack_.resize(stack_.size() - count);
    return items;
  }

  Items pop_to_mark() {
    require(!marks_.empty(), "its pickled tensors are damaged");
    const size_t mark = marks_.back();
    marks_.pop_back();
    return pop(stack_.size() - mark);
  }

  ObjectId top() const {
    require(!stack_.empty(), "its pickled tensors are damaged");
    return stack_.back();
  }

  template <typename T>
  T& get(ObjectId id) {
    auto* object = std::get_if<T>(&objects_[id]);
    if (object == nullptr) throw OtherObject();
    return *object;
  }

  void extend_top(const Items& items) {
    auto* dict = std::get_if<Dict>(&objects_[top()]);
    Items& container = dict != nullptr ? dict->items : get<Items>(top());
    container.insert(container.end(), items.begin(), items.end());
  }

  Items first_items(ObjectId tuple, size_t count) {
    require(get<Items>(tuple).size() >= count, "its pickled tensors are damaged");
    const auto first = get<Items>(tuple).begin();
    return {first, first + static_cast<int64_t>(count)};
  }

  /// The id is ("storage", class, key, device, size).
  Object load_storage(ObjectId id) {
    const Items fields = first_items(id, 3);
    constexpr std::string_view kComplex = "Complex";
    std::string_view name = get<Global>(fields[1]).name;
    const bool is_complex = name.starts_with(kComplex);
    if (is_complex) name.remove_prefix(kComplex.size());
    if (name == "UntypedStorage") name = "ByteStorage";
    const auto* kind = std::ranges::find(kStorageClasses, name);
    if (kind == kStorageClasses.end()) return Unknown();
    const std::string_view key = get<std::string_view>(fields[2]);
    const auto [known, is_new] = storages_.try_emplace(key);
    if (is_new) known->second = zip_.map(fmt::format("{}data/{}", root_, key));
    return Storage{key, static_cast<DType>(kind - kStorageClasses.begin()), is_complex,
                   known->second};
  }

  Object call(ObjectId function, ObjectId arguments) {
    const std::string_view name = get<Global>(function).name;
    if (name == "OrderedDict") return Dict();
    if (name == "_rebuild_parameter") {
      const Object& data = objects_[first_items(arguments, 1)[0]];
      if (std::holds_alternative<Items>(data) || std::holds_alternative<Dict>(data))
        throw OtherObject();
      return data;
    }
    if (name == "_rebuild_from_type_v2") {
      const Items parts = first_items(arguments, 4);
      if (get<Global>(parts[0]).name == "_rebuild_wrapper_subclass") return Subclass{parts[3]};
      // A tensor with Python attributes, such as those that export leaves on its examples.
      if (get<Global>(parts[1]).name != "Tensor" || get<Global>(parts[0]).name == name)
        throw OtherObject();
      return call(parts[0], parts[2]);
    }
    // The newer dtypes have no class of storage, and are named in the call.
    std::optional<DType> dtype;
    if (name == "_rebuild_tensor_v3")
      dtype = dtype_named(get<Global>(first_items(arguments, 7)[6]).name);
    if (name != "_rebuild_tensor_v2" && !dtype) return Unknown();
    const Items fields = first_items(arguments, 4);
    const auto dims = [&](ObjectId tuple) {
      require(get<Items>(tuple).size() <= kMaxRank, "a pickled tensor has too many dimensions");
      Dims values;
      for (const ObjectId item : get<Items>(tuple)) values.push_back(get<int64_t>(item));
      return values;
    };
    const Storage& storage = get<Storage>(fields[0]);
    return view_storage(std::string(storage.key), storage.bytes, dtype.value_or(storage.dtype),
                        storage.is_complex,
                        {dims(fields[2]), dims(fields[3]), get<int64_t>(fields[1])});
  }

  void execute(uint8_t opcode) {
    spend(1);
    switch (opcode) {
      case kProtocol: bytes(1); break;
      case kFrame: bytes(8); break;
      case kMark: marks_.push_back(stack_.size()); break;
      case kNone: push({}); break;
      case kTrue:
      case kFalse: push(opcode == kTrue); break;
      case kInt1:
      case kInt2: push(static_cast<int64_t>(number(opcode == kInt1 ? 1 : 2))); break;
      case kInt4:
      case kLong: push(signed_number(opcode == kInt4 ? 4 : number(1))); break;
      case kFloat: push(std::bit_cast<double>(__builtin_bswap64(number(8)))); break;
      case kText:
      case kBytes: push(bytes(number(4))); break;
      case kShortText:
      case kShortBytes: push(bytes(number(1))); break;
      case kEmptySet: push(Unknown()); break;
      case kAddItems: pop_to_mark(); break;
      case kFrozenSet:
        pop_to_mark();
        push(Unknown());
        break;
      case kEmptyTuple:
      case kEmptyList: push(Items()); break;
      case kEmptyDict: push(Dict()); break;
      case kBuild: pop(1); break;  // The attributes of a state dict.
      case kTuple: push(pop_to_mark()); break;
      case kTuple1:
      case kTuple2:
      case kTuple3: push(pop(opcode - kTuple1 + 1)); break;
      case kAppend: extend_top(pop(1)); break;
      case kSetItem: extend_top(pop(2)); break;
      case kAppends:
      case kSetItems: extend_top(pop_to_mark()); break;
      case kPut1:
      case kPut4: memo_[number(opcode == kPut1 ? 1 : 4)] = top(); break;
      case kMemoize: memo_.emplace(memo_.size(), top()); break;
      case kGet1:
      case kGet4: {
        const auto found = memo_.find(number(opcode == kGet1 ? 1 : 4));
        require(found != memo_.end(), "its pickled tensors are damaged");
        stack_.push_back(found->second);
        break;
      }
      case kGlobal:
        line();  // The module.
        push(Global{line()});
        break;
      case kStackGlobal: push(Global{get<std::string_view>(pop(2)[1])}); break;
      case kNewObject:
        pop(2);
        push(Unknown());
        break;
      case kPersistentId: push(load_storage(pop(1)[0])); break;
      case kReduce: {
        const Items parts = pop(2);
        push(call(parts[0], parts[1]));
        break;
      }
      default: throw OtherObject();
    }
  }

  ZipReader zip_;
  std::string root_;
  Bytes pickle_;
  std::map<std::string_view, Bytes> storages_;
  uint64_t position_ = 0;
  uint64_t spent_ = 0;
  std::vector<Object> objects_;
  Items stack_;
  std::vector<size_t> marks_;
  std::map<uint64_t, ObjectId> memo_;
};

}  // namespace

std::optional<std::vector<Tensor>> read_saved_leaves(const Bytes& saved) try {
  return Unpickler(saved).leaves();
} catch (const OtherObject&) {
  return std::nullopt;
}

StoredTensor view_storage(std::string name, const Bytes& bytes, DType dtype, bool is_complex,
                          Layout layout) {
  if (is_complex) {
    for (int64_t& stride : layout.strides) stride = checked_mul(stride, 2);
    layout.offset = checked_mul(layout.offset, 2);
    layout.shape.push_back(2);
    layout.strides.push_back(1);
  }
  Tensor tensor = bytes.as_tensor(encoding_of(dtype), layout.shape, layout.strides, layout.offset);
  if (is_complex && dtype == DType::Float32) dtype = DType::Complex64;
  if (is_complex && dtype == DType::Float64) dtype = DType::Complex128;
  return {std::move(name), std::move(layout), std::move(tensor), dtype, bytes};
}

StoredTensors read_saved_tensors(const Bytes& saved, const std::string& name) try {
  return Unpickler(saved).named_tensors(name);
} catch (const OtherObject&) {
  unsupported("{} a Python object of a kind that is not supported",
              name.empty() ? "its weights hold" : fmt::format("'{}' is", name));
}

}  // namespace taper::pt2
