#include "gbdtlr/scorer.hpp"

#include <algorithm>
#include <charconv>
#include <fstream>
#include <sstream>
#include <system_error>

#include "library.hpp"
#include "seal.hpp"

namespace gbdtlr {
namespace {

// A longer batch is scored in parts, which bounds the memory that a call takes.
constexpr std::size_t rows_at_once = 1024;

// The library checks each value against its column.
struct AsCell {
    const std::string &field;

    gbdtlr_value operator()(Missing) const { return gbdtlr_missing(); }
    gbdtlr_value operator()(bool flag) const { return gbdtlr_integer(flag); }
    gbdtlr_value operator()(double number) const { return gbdtlr_number(number); }
    gbdtlr_value operator()(float number) const { return {GBDTLR_FLOAT32, 0, {number}}; }
    gbdtlr_value operator()(std::int64_t integer) const { return gbdtlr_integer(integer); }
    gbdtlr_value operator()(std::uint64_t integer) const {
        return {GBDTLR_UINT64, 0, {.integer = std::int64_t(integer)}};
    }
    gbdtlr_value operator()(const std::string &text) const {
        if (text.size() > UINT32_MAX)
            throw InputError("field '" + field + "' holds 4 GiB of text or more");
        return gbdtlr_text(text.data(), std::uint32_t(text.size()));
    }
};

bool contains(const std::vector<std::string> &names, const std::string &name) {
    return std::ranges::find(names, name) != names.end();
}

const Column *find_column(const Description &description, const std::string &name) {
    const auto found = std::ranges::find(description.columns, name, &Column::name);
    return found == description.columns.end() ? nullptr : &*found;
}

// Refuses a misnamed field, which would else go unnoticed, since none is required.
void check_name(const SparseRows &rows, const std::string &name) {
    if (rows.named) return;
    std::size_t index = rows.width;
    if (!name.empty()) std::from_chars(name.data() + 1, name.data() + name.size(), index);
    if (index >= rows.width || name != 'x' + std::to_string(index))
        throw InputError("field '" + name + "' is no column of the sparse rows, which have x0 to x" +
                         std::to_string(rows.width - 1));
}

std::string form_of_rows(const Description &description) {
    if (!description.sparse) return "dense";
    const auto [width, named, absent_is_missing] = *description.sparse;
    return "sparse (" + std::to_string(width) + (named ? " named" : " numbered") +
           " columns, absent is " + (absent_is_missing ? "missing)" : "0)");
}

// What would make the old version's callers fail, or misread their scores. Each ends with "; ".
std::string breaking_changes(const Description &old, const Description &next,
                             const std::vector<std::string> &optional) {
    std::ostringstream changes;
    const auto compare = [&](const std::string &what, const auto &from, const auto &to) {
        if (from != to) changes << what << " changed from " << from << " to " << to << "; ";
    };
    for (const auto &[name, kind] : next.columns) {
        if (const Column *known = find_column(old, name))
            compare("field '" + name + "'", known->kind, kind);
        else if (!next.sparse && !contains(optional, name))
            changes << "field '" << name << "' is new and not optional; ";
    }
    compare("the form of the rows", form_of_rows(old), form_of_rows(next));
    if (old.classes != next.classes) changes << "the classes changed; ";
    compare("the number of outputs", old.outputs, next.outputs);
    compare("the link", old.link, next.link);
    return changes.str();
}

// The library's "row 3: ..." counts from the start of its part, which is the batch's row `first`.
std::string renumbered(const std::string &message, std::size_t first) {
    const std::string label = "row ";
    if (!message.starts_with(label)) return message;
    const auto row = first + std::stoul(message.substr(label.size()));
    return label + std::to_string(row) + message.substr(message.find(':'));
}

std::string read_file(const std::filesystem::path &path) {
    std::ifstream file(path, std::ios::binary);
    if (!file) throw std::system_error(errno, std::generic_category());
    return (std::ostringstream() << file.rdbuf()).str();
}

}  // namespace

// One loaded file. It is unloaded when the last call that uses it ends.
class Scorer::Version {
public:
    const Description description;

    static std::shared_ptr<const Version> load(const std::filesystem::path &path,
                                               const std::vector<std::string> &optional) {
        try {
            // The file is read once, so that it cannot change between its checks and its use.
            return std::make_shared<Version>(read_file(path), optional);
        } catch (const std::exception &error) {
            throw ModelError("cannot use " + path.string() + " as a model: " + error.what());
        }
    }

    Version(std::string_view content, const std::vector<std::string> &optional)
        : description(check_seal(content)), library_(content, description) {
        for (const Column &column : description.columns) {
            positions_.emplace(column.name, blank_.size());
            // A sparse library knows what an absent field holds.
            const bool is_missing = !description.sparse && contains(optional, column.name);
            blank_.push_back(is_missing ? gbdtlr_missing() : gbdtlr_value{});
        }
    }

    Scores score(const Record &record) const {
        Scores scores = room_for(1);
        library_.score(cells_of(record), scores.prediction.data(), scores.raw.data());
        return scores;
    }

    Scores score_candidates(const Record &visitor, std::span<const Record> candidates) const {
        Scores scores = room_for(candidates.size());
        const auto shared = cells_of(visitor);
        for (std::size_t first = 0; first < candidates.size(); first += rows_at_once) {
            const auto rows = std::min(rows_at_once, candidates.size() - first);
            const auto [cells, positions] = table_of(candidates.subspan(first, rows));
            const auto start = first * scores.outputs;
            try {
                library_.score_candidates(shared, cells.data(), positions, rows,
                                          &scores.prediction[start], &scores.raw[start]);
            } catch (const InputError &error) {
                throw InputError(renumbered(error.what(), first));
            }
        }
        return scores;
    }

private:
    using Cells = std::vector<gbdtlr_value>;

    void read_fields(const Record &record, auto place) const {
        for (const auto &[name, value] : record)
            if (const auto found = positions_.find(name); found != positions_.end())
                place(found->second, std::visit(AsCell{name}, value));
            else if (description.sparse)
                check_name(*description.sparse, name);
    }

    Cells cells_of(const Record &record) const {
        Cells cells = blank_;
        read_fields(record, [&](std::size_t at, gbdtlr_value cell) { cells[at] = cell; });
        return cells;
    }

    // The cells, row by row, of the fields that any candidate gives, and those fields' positions.
    std::pair<Cells, std::vector<std::int64_t>> table_of(std::span<const Record> candidates) const {
        const auto width = blank_.size();
        Cells cells(candidates.size() * width);
        std::vector<char> is_given(width);
        for (std::size_t row = 0; row < candidates.size(); ++row)
            read_fields(candidates[row], [&](std::size_t at, gbdtlr_value cell) {
                cells[row * width + at] = cell;
                is_given[at] = true;
            });
        std::vector<std::int64_t> positions;
        for (std::size_t at = 0; at < width; ++at)
            if (is_given[at]) positions.push_back(std::int64_t(at));
        for (std::size_t row = 0, kept = 0; row < candidates.size(); ++row)
            for (const std::size_t at : positions) cells[kept++] = cells[row * width + at];
        return {std::move(cells), std::move(positions)};
    }

    Scores room_for(std::size_t rows) const {
        const std::vector<double> zeros(rows * description.outputs);
        return {description.model_id, description.outputs, zeros, zeros};
    }

    const Library library_;
    std::unordered_map<std::string, std::size_t> positions_;
    Cells blank_;  // a record that gives nothing: missing where a field is optional, else absent
};

Scorer::Scorer(const std::filesystem::path &path, std::vector<std::string> optional)
    : optional_(std::move(optional)), current_(Version::load(path, optional_)) {
    for (const std::string &name : optional_)
        if (!find_column(current_->description, name))
            throw InputError("the model has no field '" + name + "' to make optional");
}

Scores Scorer::score(const Record &record) const { return version()->score(record); }

Scores Scorer::score_batch(std::span<const Record> records) const {
    return score_candidates({}, records);
}

Scores Scorer::score_candidates(const Record &visitor, std::span<const Record> candidates) const {
    return version()->score_candidates(visitor, candidates);
}

Description Scorer::description() const { return version()->description; }

void Scorer::reload(const std::filesystem::path &path) { switch_to(path, false); }

void Scorer::force_reload(const std::filesystem::path &path) { switch_to(path, true); }

void Scorer::switch_to(const std::filesystem::path &path, bool force) {
    const std::lock_guard turn(changing_);
    auto next = Version::load(path, optional_);
    const auto changes = breaking_changes(current_->description, next->description, optional_);
    if (!changes.empty() && !force)
        throw BreakingChange("cannot switch to " + path.string() + ": it would break callers: " +
                             changes + "once they are ready, use force_reload");
    const std::lock_guard lock(swapping_);
    current_.swap(next);  // the old version goes with `next`, after the lock is given up
}

std::shared_ptr<const Scorer::Version> Scorer::version() const {
    const std::lock_guard lock(swapping_);
    return current_;
}

}  // namespace gbdtlr
