#include "formats/bpte.h"

#include "base/encodings.h"
#include "formats/bundle_generated.h"
#include "formats/file_kind.h"
#include "formats/flat.h"
#include "graph/model.h"

namespace taper::bpte {
namespace {

namespace fb = taper::fb::bpte;

constexpr uint32_t kVersion = 2;

Bytes bytes_in(const Bytes& file, const flatbuffers::Vector<uint8_t>* vector) {
  if (vector == nullptr) return {};
  return file.slice(reinterpret_cast<const std::byte*>(vector->Data()) - file.data(),
                    vector->size());
}

Tensor read_value(const Bytes& file, const fb::Value& value) {
  if (const auto* number = value.val_as_Int()) return to_tensor(number->int_val());
  if (const auto* flag = value.val_as_Bool()) return to_tensor(flag->bool_val());
  if (const auto* number = value.val_as_Double()) return to_tensor(number->double_val());
  const fb::Tensor* tensor = value.val_as_Tensor();
  if (tensor == nullptr) invalid("a test case has a value of no known kind");
  const pte::TensorValue layout = flat::tensor_layout(*tensor);
  return view_encoded(pte::view_data(layout, bytes_in(file, tensor->data())),
                      pte::exact_dtype(layout.dtype_code));
}

}  // namespace

Bundle read(const Bytes& file) {
  flatbuffers::Verifier verifier = flat::verifier_for(file, file.size());
  require(fb::VerifyBundledProgramBuffer(verifier),
          "it is truncated or damaged, or bundled in a format older than BP08");
  const flat::Allowance allowance(file);
  const fb::BundledProgram& stored = *fb::GetBundledProgram(file.data());
  if (stored.version() > kVersion) {
    unsupported("it has format version {}, and taper reads version {}", stored.version(), kVersion);
  }
  Bundle bundle{bytes_in(file, stored.program()), {}};
  for (const fb::TestSuite* suite : flat::tables(stored.method_test_suites())) {
    for (const fb::TestCase* test : flat::tables(suite->test_cases())) {
      Case& added = bundle.cases[flat::text(suite->method_name())].emplace_back();
      for (const fb::Value* input : flat::tables(test->inputs()))
        added.inputs.push_back(read_value(file, *input));
      for (const fb::Value* output : flat::tables(test->expected_outputs()))
        added.expected.push_back(read_value(file, *output));
    }
  }
  return bundle;
}

}  // namespace taper::bpte

taper::Bytes taper::stored_program(const Bytes& file) {
  Bytes program =
      identify(file) == FileKind::BundledProgram ? flat::aligned(bpte::read(file).program) : file;
  if (const FileKind kind = identify(program); kind != FileKind::Pte)
    reject_file(kind, "an ExecuTorch program (.pte)");
  return program;
}
