#include "aten/operator.h"
#include "support/support.h"

namespace taper::test {
namespace {

using aten::Operator;

TEST(Signature, ParsesAliasesDefaultsAndKeywords) {
  const aten::Signature signature = aten::parse_signature(
      "f.out(Tensor(a -> *) self, SymInt[2] stride=[1, 1], *, Tensor(a!)[] out) -> ()");
  EXPECT_EQ(signature.base_name(), "f");
  ASSERT_EQ(signature.formals.size(), 3);
  EXPECT_TRUE(signature.formals[0].aliased && !signature.formals[0].written);
  EXPECT_EQ(signature.formals[1].type, "int[2]");
  EXPECT_EQ(signature.formals[1].list_length(), 2);
  EXPECT_EQ(aten::items_of(aten::default_argument(signature.formals[1])).size(), 2);
  EXPECT_EQ(signature.formals[2].type, "Tensor[]");
  EXPECT_TRUE(signature.formals[2].is_out());
}

TEST(Rules, EachTakesTheArgumentsOfARealOperator) {
  ASSERT_GT(aten::rule_table().all().size(), 200);
  for (const auto& [name, rule] : aten::rule_table().all()) {
    const std::optional<aten::Signature> signature = aten::find_signature(name);
    if (!signature) {
      ADD_FAILURE() << name << " is no ATen operator";
      continue;
    }
    EXPECT_EQ(rule.arity(),
              std::ranges::count(signature->formals, false, &aten::Formal::is_storage_option))
        << name;
    EXPECT_TRUE(std::ranges::none_of(signature->formals, &aten::Formal::is_out)) << name;
  }
}

TEST(Rules, EachComplexRuleTakesTheArgumentsOfItsOperator) {
  for (const auto& [name, real_rule] : aten::rule_table().all()) {
    const aten::Rule* rule = aten::rule_table().find_complex(name);
    if (rule == nullptr) continue;
    EXPECT_EQ(rule->arity(), real_rule.arity()) << name;
  }
}

TEST(Operator, TheLayerKernelsOfExecuTorchHaveRules) {
  for (const char* name : {"_adaptive_avg_pool2d.out",
                           "_cdist_forward.out",
                           "_fft_c2r.out",
                           "_fft_r2c.out",
                           "_log_softmax.out",
                           "_native_batch_norm_legit.out",
                           "_native_batch_norm_legit.no_stats_out",
                           "_native_batch_norm_legit_no_training.out",
                           "_pdist_forward.out",
                           "_softmax.out",
                           "_upsample_bicubic2d_aa.out",
                           "_upsample_bilinear2d_aa.out",
                           "addmm.out",
                           "avg_pool2d.out",
                           "bmm.out",
                           "convolution.out",
                           "convolution_backward.out",
                           "elu.out",
                           "gelu.out",
                           "glu.out",
                           "grid_sampler_2d.out",
                           "leaky_relu.out",
                           "linear.out",
                           "max_pool2d_with_indices.out",
                           "max_pool2d_with_indices_backward.grad_input",
                           "mm.out",
                           "native_group_norm.out",
                           "native_layer_norm.out",
                           "upsample_bilinear2d.vec_out",
                           "upsample_nearest2d.vec_out",
                           "view_as_real_copy.out",
                           "llama::custom_sdpa.out",
                           "llama::gated_delta_rule.out",
                           "llama::sdpa_with_kv_cache.out",
                           "llama::update_cache.out",
                           "llama::update_cache_with_indices.out"}) {
    EXPECT_TRUE(Operator::find(name)) << name;
  }
}

TEST(Operator, AViewOfAComplexTensorIsAViewOfItsPairs) {
  Case c;
  const Value pairs = c.input({3, 4, 2}, DType::Float32);
  const Values results = Operator::find("t")->apply(pairs.builder(), {{aten::Complex{pairs}}});
  EXPECT_EQ(results.at(0), permute(pairs, {1, 0, 2}));
}

TEST(Operator, RefusesComplexArgumentsWhereThePartsAreNotIndependent) {
  Case c;
  const Value pairs = c.input({3, 2}, DType::Float32);
  EXPECT_THROW(Operator::find("erf")->apply(pairs.builder(), {{aten::Complex{pairs}}}), Error);
}

TEST(Operator, OtherSpellingsShareTheFunctionalRule) {
  const auto functional = [](std::string_view name) {
    return std::string(Operator::find(name).value().functional().name);
  };
  EXPECT_EQ(functional("add_.Tensor"), "add.Tensor");
  EXPECT_EQ(functional("__iand__.Scalar"), "__and__.Scalar");
  EXPECT_EQ(functional("pow_.Scalar"), "pow.Tensor_Scalar");
  EXPECT_EQ(functional("mean.out"), "mean.dim");
  EXPECT_EQ(functional("arange.start_out"), "arange.start_step");
  EXPECT_EQ(functional("slice_copy.Tensor_out"), "slice.Tensor");
  EXPECT_EQ(functional("index_copy_"), "index_copy");
  EXPECT_FALSE(Operator::find("no_such_operator"));
}

TEST(Promotion, RankZeroTensorsAndNumbersDecideOnlyAHigherCategory) {
  Case c;
  const auto tensor = [&](DType dtype) { return aten::Operand(c.input({2}, dtype)); };
  const auto rank_zero = [&](DType dtype) { return aten::Operand(c.input({}, dtype)); };
  const auto number = [&](DType dtype) { return aten::Operand(c.input({}, dtype), true); };
  using enum DType;
  EXPECT_EQ(aten::result_type({tensor(UInt8), tensor(Int8)}), Int16);
  EXPECT_EQ(aten::result_type({tensor(Float16), tensor(BFloat16)}), Float32);
  EXPECT_EQ(aten::result_type({tensor(Int64), tensor(Float16)}), Float16);
  EXPECT_EQ(aten::result_type({tensor(Float16), rank_zero(Float64)}), Float16);
  EXPECT_EQ(aten::result_type({tensor(Int32), rank_zero(Float64)}), Float64);
  EXPECT_EQ(aten::result_type({tensor(Int32), number(Float64)}), Float32);
  EXPECT_EQ(aten::result_type({tensor(Bool), number(Int64)}), Int64);
}

}  // namespace
}  // namespace taper::test
