#include "aten/outcome.h"

#include "graph/encodings.h"

namespace taper::aten {

bool is_written_aside(const Signature& signature, size_t formal) {
  const bool is_returned = signature.formals[formal].is_out() || formal == 0;
  return signature.formals[formal].written && !is_returned;
}

Values take_written_aside(const Signature& signature, Values& results, size_t returned) {
  int64_t count = 0;
  for (size_t k = 0; k < signature.formals.size(); ++k)
    count += is_written_aside(signature, k) ? 1 : 0;
  if (results.size() != returned + count) return {};
  Values written(results.begin(), results.begin() + count);
  results.erase(results.begin(), results.begin() + count);
  return written;
}

Value as_pairs(Value result, int64_t rank) {
  return result.rank() == rank ? pad(unsqueeze(result, -1), -1, 0, 1) : result;
}

Value as_held(Value result, DType dtype) {
  return is_encoded_as_bits(dtype) && result.dtype() != encoding_of(dtype) ? encode(result, dtype)
                                                                           : result;
}

}  // namespace taper::aten
