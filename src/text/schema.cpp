#include "text/schema.h"

#include "text/tokenizer.h"

namespace taper::text {
namespace {

void check_schema(shim::Reply reply) {
  shim::take(reply, ErrorKind::InvalidArgument, "cannot follow the schema");
}

}  // namespace

SchemaConstraint::SchemaConstraint(const Tokenizer& tokenizer, std::string_view schema,
                                   std::span<const Token> end_tokens)
    : constraint_(nullptr, shim::functions().free_constraint) {
  shim::Constraint* made = nullptr;
  check_schema(shim::functions().new_constraint(tokenizer.impl().tokenizer.get(),
                                                shim::slice(schema),
                                                shim::slice(shim::narrowed(end_tokens)), &made));
  constraint_.reset(made);
}

void SchemaConstraint::mask(std::span<float> logits) {
  check_schema(shim::functions().mask(constraint_.get(), logits.data(), logits.size()));
}

bool SchemaConstraint::advance(Token token) {
  bool is_complete = false;
  check_schema(
      shim::functions().advance(constraint_.get(), static_cast<uint32_t>(token), &is_complete));
  return is_complete;
}

}  // namespace taper::text
