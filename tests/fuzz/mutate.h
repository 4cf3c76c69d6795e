#pragma once

#include <random>
#include <string>

namespace taper::fuzz {

/// A small change that leaves the file's containers whole, so that it reaches what lies in them:
/// to an entry of a zip archive, a word of text, or a field of a FlatBuffer.
std::string mutate(const std::string& file, std::mt19937& random);

}  // namespace taper::fuzz
