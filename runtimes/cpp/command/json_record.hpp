#pragma once

#include "gbdtlr/scorer.hpp"

namespace gbdtlr {

// Reads a JSON object, keeping every bit of its ids and numbers. Only fields that are not among
// the columns may hold arrays or objects.
Record parse_record(const std::string &json, const std::vector<Column> &columns);

}  // namespace gbdtlr
