#include "generate/step.h"

#include <algorithm>
#include <numeric>

#include "base/check.h"
#include "base/elements.h"
#include "graph/model.h"

namespace taper::generate {
namespace {

bool is_step(const MethodInfo& method) {
  const auto are_indices = [](const TensorInfo& input, size_t rank) {
    return (input.dtype == DType::Int64 || input.dtype == DType::Int32) &&
           input.shape.size() == rank;
  };
  const std::vector<TensorInfo>& inputs = method.inputs;
  const bool has_positions = inputs.size() == 2 && are_indices(inputs[1], 1);
  return (inputs.size() == 1 || has_positions) && are_indices(inputs[0], 2) &&
         !method.outputs.empty() && is_float(method.outputs[0].dtype) &&
         !method.outputs[0].shape.empty();
}

}  // namespace

std::optional<size_t> index_of(const Program& program, std::string_view method) {
  const std::vector<MethodInfo>& methods = program.methods();
  const auto found = std::ranges::find(methods, method, &MethodInfo::name);
  if (found == methods.end()) return std::nullopt;
  return found - methods.begin();
}

Step::Step(const Program& program, size_t method) : method_(program.methods()[method]) {
  if (!is_step(method_)) {
    throw Error(ErrorKind::Unsupported,
                fmt::format("the method '{}' is not that of a language model", method_.name), "",
                "it must take tokens int64[1, T] and positions int64[1] or [T], and give logits");
  }
  const Method& source = program.model().methods[method];
  length_ = source.input_type(0).shape[1].bounds();
  has_state_ = !source.interface.states.empty();
}

std::span<const TensorView> Step::bind(std::span<const Token> tokens, int64_t position) {
  count_ = std::ssize(tokens);
  const int64_t length = std::max(count_, length_.min);
  const bool has_positions = method_.inputs.size() == 2;
  if (buffers_.empty() || buffers_[0].element_count() != length) {
    buffers_ = {Tensor(method_.inputs[0].dtype, {1, length})};
    if (has_positions) {
      const TensorInfo& positions = method_.inputs[1];
      buffers_.emplace_back(positions.dtype, Dims{positions.shape[0] > 1 ? length : 1});
    }
    inputs_.assign(buffers_.begin(), buffers_.end());
  }
  const auto store = [this](Tensor& buffer) {
    values_.resize(buffer.element_count());
    store_elements<int64_t>(values_, buffer.dtype(), buffer.mutable_data(), 0);
  };
  values_.assign(tokens.begin(), tokens.end());
  store(buffers_[0]);
  if (has_positions) {
    std::iota(values_.begin(), values_.end(), position);
    store(buffers_[1]);
  }
  return inputs_;
}

void Step::prepare(Session& session, std::span<const Token> tokens, int64_t position) {
  session.prepare(method_.name, bind(tokens, position));
}

void Step::run(Session& session, std::span<const Token> tokens, int64_t position) {
  try {
    session.call(method_.name, bind(tokens, position), outputs_);
  } catch (const Error& error) {
    // This only explains a failure, since a model may take tokens that it has no logits for.
    const int64_t vocabulary = method_.outputs[0].shape.back();
    const Token highest = std::ranges::max(tokens);
    if (error.kind() != ErrorKind::InvalidArgument || highest < vocabulary) throw;
    throw Error(ErrorKind::InvalidArgument,
                fmt::format("the prompt has token {}, but the model has only {} tokens", highest,
                            vocabulary),
                "", "use the model's own tokenizer");
  }
}

void Step::read_logits(std::vector<float>& logits) {
  const Tensor& output = outputs_[0];
  const int64_t length = buffers_[0].element_count();
  const int64_t vocabulary = output.shape().back();
  const int64_t rows = vocabulary > 0 ? output.element_count() / vocabulary : 0;
  if (rows != length && (rows != 1 || count_ != length)) {
    unsupported("'{}' gives {}, which lacks the logits after token {} of {}", method_.name,
                describe(output), count_, length);
  }
  logits.resize(vocabulary);
  const int64_t row = rows == 1 ? 0 : count_ - 1;
  load_elements<float>(output.dtype(), output.data(), row * vocabulary, 1, logits);
  if (rows > 1) outputs_.clear();  // A whole chunk's logits are too large to keep.
}

}  // namespace taper::generate
