// The kinds of XNNPACK's nodes, and those of them that are a primitive by another name.
#pragma once

#include "formats/xnnpack.h"
#include "formats/xnnpack_generated.h"

namespace taper::xnn {

inline constexpr std::array kUnaryKinds = {
    std::pair(Kind::Abs, prim::Unary::Abs),
    std::pair(Kind::Negate, prim::Unary::Neg),
    std::pair(Kind::Floor, prim::Unary::Floor),
    std::pair(Kind::Ceiling, prim::Unary::Ceil),
    std::pair(Kind::SquareRoot, prim::Unary::Sqrt),
    std::pair(Kind::ReciprocalSquareRoot, prim::Unary::Rsqrt),
    std::pair(Kind::Exp, prim::Unary::Exp),
    std::pair(Kind::Log, prim::Unary::Log),
    std::pair(Kind::Sin, prim::Unary::Sin),
    std::pair(Kind::Cos, prim::Unary::Cos),
    std::pair(Kind::Tanh, prim::Unary::Tanh),
    std::pair(Kind::Sigmoid, prim::Unary::Sigmoid),
    std::pair(Kind::Gelu, prim::Unary::Gelu),
    std::pair(Kind::ApproxGelu, prim::Unary::GeluTanh),
    std::pair(Kind::Hardswish, prim::Unary::HardSwish)};

inline constexpr std::array kBinaryKinds = {
    std::pair(Kind::Add, prim::Binary::Add),      std::pair(Kind::Subtract, prim::Binary::Sub),
    std::pair(Kind::Multiply, prim::Binary::Mul), std::pair(Kind::Div, prim::Binary::Div),
    std::pair(Kind::Minimum, prim::Binary::Min),  std::pair(Kind::Maximum, prim::Binary::Max)};

}  // namespace taper::xnn
