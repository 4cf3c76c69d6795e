#include <complex>

#include "graph/encodings.h"
#include "support/support.h"

namespace taper::test {
namespace {

using ComplexDouble = std::complex<double>;

Program with_encoded_border(Graph graph, DType input, DType output) {
  Interface interface;
  interface.parameters = {{.name = "x"}};
  interface.encoded_inputs = {{0, input}};
  interface.encoded_outputs = {{0, output}};
  return Program(
      std::make_shared<Model>(Model{{{"forward", std::move(interface), std::move(graph)}}}));
}

TEST(EncodedDTypes, StridedComplexInputsGoToTheCallersBuffer) {
  Builder builder;
  const Value swapped = flip(builder.input({DType::Float64, {2, 2}}), -1);
  Session session(
      with_encoded_border(builder.finish({swapped}), DType::Complex128, DType::Complex128));
  EXPECT_EQ(session.method().outputs[0].shape, Dims{2});

  const std::vector<ComplexDouble> with_gap = {{1, 2}, {0, 0}, {3, 4}};
  const std::vector<TensorView> inputs = {{DType::Complex128, with_gap.data(), {2}, {2}}};
  std::vector<ComplexDouble> buffer(2);
  std::vector<Tensor> outputs = {{TensorView(buffer, {2}), nullptr}};
  session.run(inputs, outputs);
  EXPECT_THAT(buffer, ElementsAre(ComplexDouble(2, 1), ComplexDouble(4, 3)));
}

TEST(EncodedDTypes, UnsignedIntegersAreNotTheirBits) {
  Builder builder;
  const Value values = decode(builder.input({DType::Int16, {2}}), DType::UInt16);
  Session session(with_encoded_border(builder.finish({encode(values * 2, DType::UInt32)}),
                                      DType::UInt16, DType::UInt32));
  const std::vector<uint16_t> depths = {65535, 1};
  EXPECT_THAT(session.run({TensorView(depths, {2})})[0].values<uint32_t>(), ElementsAre(131070, 2));
  const std::vector<int16_t> bits = {-1, 1};
  EXPECT_THAT(error_of([&] { session.run({TensorView(bits, {2})}); }),
              HasSubstr("is int16[2], but uint16[2] is expected"));
}

TEST(EncodedDTypes, NoGraphHoldsOne) {
  Builder builder;
  const Value x = builder.input({DType::Float32, {2}});
  EXPECT_THAT(error_of([&] { cast(x, DType::Float8E5M2); }), HasSubstr("float8_e5m2"));
}

}  // namespace
}  // namespace taper::test
