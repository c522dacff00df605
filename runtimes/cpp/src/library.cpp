#include "library.hpp"

#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <fstream>
#include <system_error>

namespace gbdtlr {

Library::Copy::Copy(std::string_view content) : descriptor_(memfd_create("gbdtlr", MFD_CLOEXEC)) {
    if (descriptor_ < 0) throw std::system_error(errno, std::generic_category(), "memfd_create");
    if (!(std::ofstream(name(), std::ios::binary) << content << std::flush)) {
        const int cause = errno;
        close(descriptor_);
        throw std::system_error(cause, std::generic_category(), "cannot copy it to " + name());
    }
}

Library::Copy::~Copy() { close(descriptor_); }

std::string Library::Copy::name() const { return "/proc/self/fd/" + std::to_string(descriptor_); }

Library::Library(std::string_view content, const Description &description)
    : copy_(content),
      code_(dlopen(copy_.name().c_str(), RTLD_NOW | RTLD_LOCAL), dlclose),
      outputs_(std::int64_t(description.outputs)) {
    if (describe_()->id != description.model_id)
        throw ModelError("its code and its metadata are of different models");
    call(self_test_);
}

void Library::score(std::span<const gbdtlr_value> record, double *prediction, double *raw) const {
    call(score_, record.data(), record.size(), prediction, raw);
}

void Library::score_candidates(std::span<const gbdtlr_value> visitor,
                               const gbdtlr_value *candidates,
                               const std::vector<std::int64_t> &positions, std::size_t rows,
                               double *prediction, double *raw) const {
    call(score_candidates_, visitor.data(), visitor.size(), candidates, positions.data(),
         positions.size(), rows, prediction, raw);
}

void *Library::find(const char *name) const {
    void *function = code_ ? dlsym(code_.get(), name) : nullptr;
    if (!function) throw ModelError(dlerror());
    return function;
}

Library::Workspace Library::take_workspace() const {
    if (const std::lock_guard lock(pooling_); !idle_.empty()) {
        Workspace workspace = std::move(idle_.back());
        idle_.pop_back();
        return workspace;
    }
    auto memory = std::make_unique<std::byte[]>(workspace_size_());
    auto *workspace = reinterpret_cast<gbdtlr_workspace *>(memory.get());
    if (init_(workspace, workspace_size_(), outputs_) != GBDTLR_OK)
        throw ModelError(message_(workspace));
    return memory;
}

// Lends the function a workspace, and turns its status into an exception.
template <class Function, class... Arguments>
void Library::call(Function function, Arguments... arguments) const {
    Workspace memory = take_workspace();
    auto *workspace = reinterpret_cast<gbdtlr_workspace *>(memory.get());
    const std::int32_t status = function(workspace, arguments...);
    const std::string message = status == GBDTLR_OK ? "" : message_(workspace);
    {
        const std::lock_guard lock(pooling_);
        idle_.push_back(std::move(memory));
    }
    if (status == GBDTLR_BAD_VALUE) throw InputError(message);
    if (status == GBDTLR_SELF_TEST_FAILED) throw ModelError("it fails its self-test: " + message);
    if (status != GBDTLR_OK) throw ModelError(message);
}

}  // namespace gbdtlr
