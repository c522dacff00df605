#pragma once

#include <string_view>

#include "gbdtlr/scorer.hpp"

namespace gbdtlr {

// A native file's description. Throws if the file is not safe to load here.
Description check_seal(std::string_view content);

}  // namespace gbdtlr
