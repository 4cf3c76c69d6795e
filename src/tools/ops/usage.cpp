#include "tools/ops/usage.h"

#include <fmt/format.h>

#include <unordered_map>

#include "formats/bpte.h"
#include "formats/file_kind.h"
#include "formats/pte.h"
#include "listing/spelling.h"

namespace taper::ops {
namespace {

pte::Program read_program(const Bytes& file, FileKind kind, Checksums checksums) {
  if (kind == FileKind::Pte || kind == FileKind::BundledProgram) {
    const Bytes stored = stored_program(file);
    pte::Program program = pte::read(stored);
    if (checksums == Checksums::Verify) pte::verify_structure(stored, program);
    return program;
  }
  if (kind != FileKind::Zip) reject_file(kind, "an ExecuTorch program (.pte or .bpte)");
  throw Error(ErrorKind::InvalidFile,
              "it is a zip archive, such as a .pt2, not an ExecuTorch program (.pte or .bpte)", "",
              "a model's kernels are chosen when it is compiled, so run "
              "`taper compile MODEL.pt2 -o MODEL.pte` and pass the .pte");
}

/// For each value, the tensor that stands for it in a kernel key, or null. A list has its first.
std::vector<const pte::TensorValue*> representative_tensors(const pte::Plan& plan) {
  std::vector<const pte::TensorValue*> tensors;
  for (const pte::Value& value : plan.values) {
    const auto* tensor = std::get_if<pte::TensorValue>(&value);
    if (const auto* list = std::get_if<pte::TensorList>(&value)) {
      for (const pte::ValueId item : list->items) {
        if (tensor == nullptr && item >= 0)
          tensor = std::get_if<pte::TensorValue>(&plan.values[item]);
      }
    }
    tensors.push_back(tensor);
  }
  return tensors;
}

class Tally {
 public:
  void add(const pte::Plan& plan, const std::string& path) {
    const auto tensors = representative_tensors(plan);
    std::vector<size_t> operators;
    for (const std::string& name : plan.operators) {
      operators.push_back(row_for(name, usage_.operators, operator_rows_));
      usage_.operators[operators.back()].programs.insert(path);
    }
    std::vector<size_t> delegates;
    delegates.reserve(plan.delegates.size());
    for (const pte::Delegate& delegate : plan.delegates)
      delegates.push_back(row_for(delegate.backend, usage_.delegates, delegate_rows_));

    for (const pte::Instruction& call : plan.instructions) {
      if (call.kind == pte::Instruction::Delegate) ++usage_.delegates[delegates[call.target]].count;
      if (call.kind == pte::Instruction::Kernel)
        add_call(usage_.operators[operators[call.target]], call, tensors);
    }
  }

  const Usage& usage() const { return usage_; }

 private:
  using Rows = std::unordered_map<std::string, size_t>;

  template <typename Use>
  static size_t row_for(const std::string& name, std::vector<Use>& uses, Rows& rows) {
    const auto [entry, is_new] = rows.emplace(name, uses.size());
    if (is_new) uses.push_back({name});
    return entry->second;
  }

  static void add_call(OperatorUse& use, const pte::Instruction& call,
                       const std::vector<const pte::TensorValue*>& tensors) {
    std::string key = "v1";
    char separator = '/';
    for (const pte::ValueId argument : call.arguments) {
      const pte::TensorValue* tensor = tensors[argument];
      if (tensor == nullptr) continue;
      key += fmt::format("{}{};{}", separator, int{tensor->dtype_code},
                         fmt::join(tensor->dim_order, ","));
      separator = '|';
      use.dtypes.insert(listing::element_type(tensor->dtype_code).name);
    }
    use.kernel_keys.insert(std::move(key));
    ++use.count;
  }

  Usage usage_;
  Rows operator_rows_;
  Rows delegate_rows_;
};

}  // namespace

Usage read_usage(const std::vector<std::string>& paths, Checksums checksums) {
  Tally tally;
  for (const std::string& path : paths) {
    const pte::Program program = read_file(path, [&](const Bytes& file, FileKind kind) {
      return read_program(file, kind, checksums);
    });
    for (const pte::Plan& plan : program.plans) tally.add(plan, path);
  }
  return tally.usage();
}

}  // namespace taper::ops
