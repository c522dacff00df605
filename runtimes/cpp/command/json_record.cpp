#include "json_record.hpp"

#include <algorithm>
#include <cstdlib>
#include <nlohmann/json.hpp>

namespace gbdtlr {
namespace {

// With long double the parser lets 1e999, which stands for infinity, through.
using Json = nlohmann::basic_json<std::map, std::vector, std::string, bool, std::int64_t,
                                  std::uint64_t, long double>;

// Takes the parser's events.
struct Reader {
    const std::vector<Column> &columns;
    Record record = {};
    std::string field = {};
    int depth = 0;

    bool null() { return put(Missing{}); }
    bool boolean(bool flag) { return put(flag); }
    bool number_integer(std::int64_t integer) { return put(integer); }
    bool number_unsigned(std::uint64_t integer) { return put(integer); }
    // From the digits, since rounding twice can miss the nearest double.
    bool number_float(long double, const std::string &digits) {
        return put(std::strtod(digits.c_str(), nullptr));
    }
    bool string(std::string &text) { return put(std::move(text)); }
    bool binary(Json::binary_t &) { return false; }
    bool key(std::string &name) {
        field = std::move(name);
        return true;
    }
    bool start_object(std::size_t) { return descend(); }
    bool start_array(std::size_t) { return depth > 0 && descend(); }
    bool end_object() { return depth-- > 0; }
    bool end_array() { return depth-- > 0; }
    bool parse_error(std::size_t, const std::string &, const std::exception &error) {
        throw InputError(error.what());
    }

    bool put(Value value) {
        if (depth == 1) record[field] = std::move(value);
        return depth > 0;
    }
    bool descend() {
        if (++depth != 2) return true;
        if (std::ranges::count(columns, field, &Column::name))
            throw InputError("field '" + field + "' holds an array or an object");
        record[field] = Missing{};  // so that a sparse file sees the name
        return true;
    }
};

}  // namespace

Record parse_record(const std::string &json, const std::vector<Column> &columns) {
    Reader reader{columns};
    if (!Json::sax_parse(json, &reader)) throw InputError("a line must hold one JSON object");
    return std::move(reader.record);
}

}  // namespace gbdtlr
