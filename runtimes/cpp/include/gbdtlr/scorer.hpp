// Scores raw records with a native file that gbdtlr-export wrote, and reloads it under load.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <unordered_map>
#include <variant>
#include <vector>

namespace gbdtlr {

// So is NaN, and so is "" unless it is one of the field's categories.
using Missing = std::monostate;
using Value = std::variant<Missing, bool, double, float, std::int64_t, std::uint64_t, std::string>;
// Fields that the model does not have are ignored. For a sparse file: a sparse row's entries.
using Record = std::unordered_map<std::string, Value>;

struct Column {
    std::string name;
    std::string kind;  // "numeric", "string" or "integer"
};

// A class label.
using Class = std::variant<bool, double, std::string>;

// Describes the records of a sparse file, which may leave out any field.
struct SparseRows {
    std::size_t width;
    bool named;              // if not, the columns are x0, x1 and so on
    bool absent_is_missing;  // if not, it is 0
};

struct Description {
    std::string model_id;  // Model.id in Python
    std::string link;
    std::size_t outputs;         // 1, or one for each class of a multiclass model
    std::vector<Class> classes;  // none for a regression; a lone prediction is for the second
    std::vector<Column> columns;
    std::optional<SparseRows> sparse = {};
};

// The answers to one call, with `outputs` numbers for each record, record by record.
struct Scores {
    std::string model_id;
    std::size_t outputs;
    std::vector<double> prediction;
    std::vector<double> raw;  // ahead of the link function

    bool operator==(const Scores &) const = default;
};

// A field is absent, or holds what its column cannot take.
struct InputError : std::runtime_error {
    using runtime_error::runtime_error;
};

// A file cannot be read, is damaged, is for another processor or fails its self-test.
struct ModelError : std::runtime_error {
    using runtime_error::runtime_error;
};

// A file is sound, but would break the callers of the version in service.
struct BreakingChange : ModelError {
    using ModelError::ModelError;
};

// Serves one model at a time. Share it among threads: it takes calls during a reload too.
class Scorer {
public:
    // The file is code: open only one that you trust. A record may leave out the optional fields,
    // which are then missing.
    explicit Scorer(const std::filesystem::path &path, std::vector<std::string> optional = {});

    Scores score(const Record &record) const;
    Scores score_batch(std::span<const Record> records) const;
    // Each candidate takes from the visitor the fields that it lacks.
    Scores score_candidates(const Record &visitor, std::span<const Record> candidates) const;

    Description description() const;

    // If these throw, the version in service stays. Only `reload` throws BreakingChange.
    void reload(const std::filesystem::path &path);
    void force_reload(const std::filesystem::path &path);

private:
    class Version;
    std::shared_ptr<const Version> version() const;
    void switch_to(const std::filesystem::path &path, bool force);

    const std::vector<std::string> optional_;
    std::mutex changing_;  // gives reloads their turns, without holding up scoring
    mutable std::mutex swapping_;
    std::shared_ptr<const Version> current_;
};

}  // namespace gbdtlr
