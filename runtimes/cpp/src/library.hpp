#pragma once

#include <gbdtlr.h>

#include <string_view>

#include "gbdtlr/scorer.hpp"

namespace gbdtlr {

// A loaded library and its workspaces. Any number of threads may score with it.
class Library {
public:
    // Takes a file whose seal has been checked, and runs its self-test.
    Library(std::string_view content, const Description &description);

    void score(std::span<const gbdtlr_value> record, double *prediction, double *raw) const;
    // `candidates` has a value for each row and each of `positions`.
    void score_candidates(std::span<const gbdtlr_value> visitor, const gbdtlr_value *candidates,
                          const std::vector<std::int64_t> &positions, std::size_t rows,
                          double *prediction, double *raw) const;

private:
    // A file that is overwritten kills whoever has it mapped, so a private copy is loaded.
    class Copy {
    public:
        explicit Copy(std::string_view content);
        Copy(const Copy &) = delete;
        ~Copy();
        std::string name() const;

    private:
        int descriptor_;
    };
    using Workspace = std::unique_ptr<std::byte[]>;

    void *find(const char *name) const;
    Workspace take_workspace() const;
    template <class Function, class... Arguments>
    void call(Function function, Arguments... arguments) const;

    // The copy outlasts the code: dlopen answers a name that it knows with the library that had it.
    Copy copy_;
    std::unique_ptr<void, int (*)(void *)> code_;
    std::int64_t outputs_;

#define GBDTLR_FUNCTION(name) \
    decltype(&gbdtlr_##name) name##_ = reinterpret_cast<decltype(name##_)>(find("gbdtlr_" #name))
    GBDTLR_FUNCTION(describe);
    GBDTLR_FUNCTION(workspace_size);
    GBDTLR_FUNCTION(init);
    GBDTLR_FUNCTION(message);
    GBDTLR_FUNCTION(self_test);
    GBDTLR_FUNCTION(score);
    GBDTLR_FUNCTION(score_candidates);
#undef GBDTLR_FUNCTION

    mutable std::mutex pooling_;
    mutable std::vector<Workspace> idle_;
};

}  // namespace gbdtlr
