#include <cmath>
#include <numbers>

#include "base/check.h"
#include "base/elements.h"
#include "openvino/translate/layers.h"

namespace taper::openvino {
namespace {

using prim::Binary;
using prim::Unary;

Operation operation_for(Unary::Kind kind) {
  switch (kind) {
    case Unary::Neg: return {"Negative"};
    case Unary::Abs: return {"Abs"};
    case Unary::Not: return {"LogicalNot"};
    case Unary::Floor: return {"Floor"};
    case Unary::Ceil: return {"Ceiling"};
    case Unary::Round: return {"Round", 5, {{"mode", "half_to_even"}}};
    case Unary::Sqrt: return {"Sqrt"};
    case Unary::Log: return {"Log"};
    case Unary::Sin: return {"Sin"};
    case Unary::Cos: return {"Cos"};
    case Unary::Tan: return {"Tan"};
    case Unary::Asin: return {"Asin"};
    case Unary::Acos: return {"Acos"};
    case Unary::Atan: return {"Atan"};
    case Unary::Sinh: return {"Sinh"};
    case Unary::Cosh: return {"Cosh"};
    case Unary::Asinh: return {"Asinh", 4};
    case Unary::Acosh: return {"Acosh", 4};
    case Unary::Atanh: return {"Atanh", 4};
    case Unary::Tanh: return {"Tanh"};
    case Unary::Erf: return {"Erf"};
    case Unary::Sigmoid: return {"Sigmoid"};
    case Unary::Silu: return {"Swish", 4};
    case Unary::Gelu: return {"Gelu", 7, {{"approximation_mode", "ERF"}}};
    case Unary::GeluTanh: return {"Gelu", 7, {{"approximation_mode", "TANH"}}};
    case Unary::HardSigmoid: return {"HSigmoid", 5};
    case Unary::HardSwish: return {"HSwish", 4};
    default: unsupported("OpenVINO has no layer for {}", to_string(kind));
  }
}

const char* type_for(Binary::Kind kind) {
  switch (kind) {
    case Binary::Add: return "Add";
    case Binary::Sub: return "Subtract";
    case Binary::Mul: return "Multiply";
    case Binary::Div: return "Divide";
    case Binary::Pow: return "Power";
    case Binary::Min: return "Minimum";
    case Binary::Max: return "Maximum";
    case Binary::And: return "LogicalAnd";
    case Binary::Or: return "LogicalOr";
    case Binary::Xor: return "LogicalXor";
    case Binary::Equal: return "Equal";
    case Binary::NotEqual: return "NotEqual";
    case Binary::Less: return "Less";
    case Binary::LessEqual: return "LessEqual";
    default: unsupported("OpenVINO has no layer for {}", to_string(kind));
  }
}

Port passing_nan(const Site& site, Port result) {
  return site.select(site.is_nan(site.in(0)), site.in(0), result);
}

/// OpenVINO's clamps turn NaN into a bound. That is put right unless it would undo a fusion.
Port as_activation(const Site& site, Port result) {
  return site.follows_matmul() ? result : passing_nan(site, result);
}

/// OpenVINO's `Exp` turns NaN into infinity, and overflows from 88.4 on, where float32 lasts until
/// 88.7.
Port exponential(const Site& site, Port x) {
  const auto number = [&](double value) { return site.network.scalar(x.dtype, value); };
  const Port is_large = site.pair("Less", number(88), x, DType::Bool);
  const Port lowered = site.pair("Subtract", x, site.select(is_large, number(1), number(0)));
  return passing_nan(site, site.pair("Multiply", site.add({"Exp"}, {lowered}),
                                     site.select(is_large, number(std::numbers::e), number(1))));
}

}  // namespace

Port layers_of(const Unary& op, const Site& site) {
  const Port x = site.in(0);
  if (op.kind == Unary::Exp) return exponential(site, x);
  if (op.kind == Unary::Rsqrt)
    return site.pair("Divide", site.network.scalar(x.dtype, 1), site.add({"Sqrt"}, {x}));
  const Port result = site.add(operation_for(op.kind), {x});
  return op.kind == Unary::HardSigmoid ? as_activation(site, result) : result;
}

Port layers_of(const Binary& op, const Site& site) {
  Port a = site.in(0);
  Port b = site.in(1);
  const DType dtype = a.dtype;
  if (op.kind >= Binary::And && op.kind <= Binary::Xor)
    return site.add({type_for(op.kind), 2, {{"auto_broadcast", "numpy"}}}, {a, b});
  if (dtype == DType::Bool) {
    a = site.convert(a, DType::Int32);
    b = site.convert(b, DType::Int32);
  }
  if (op.compares()) return site.pair(type_for(op.kind), a, b, DType::Bool);
  const Port result = site.pair(type_for(op.kind), a, b);
  const bool drops_nan = is_float(dtype) && (op.kind == Binary::Min || op.kind == Binary::Max);
  if (drops_nan) return site.select(site.is_nan(a), a, site.select(site.is_nan(b), b, result));
  return site.convert(result, dtype);
}

Port layers_of(const prim::Clamp& op, const Site& site) {
  Port x = site.in(0);
  if (op.low == 0 && std::isinf(op.high)) return as_activation(site, site.add({"Relu"}, {x}));
  if (std::isfinite(op.low) && std::isfinite(op.high) && op.low <= op.high)
    return as_activation(site, site.add({"Clamp", 1, {{"min", op.low}, {"max", op.high}}}, {x}));
  const Port low = site.network.scalar(x.dtype, op.low);
  const Port high = site.network.scalar(x.dtype, op.high);
  x = site.select(site.pair("Less", x, low, DType::Bool), low, x);
  return site.select(site.pair("Less", high, x, DType::Bool), high, x);
}

Port layers_of(const prim::Select& /*op*/, const Site& site) {
  return site.select(site.in(0), site.in(1), site.in(2));
}

Port layers_of(const prim::Cast& op, const Site& site) {
  return site.convert(site.in(0), op.dtype);
}

}  // namespace taper::openvino
