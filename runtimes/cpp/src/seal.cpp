// A native file ends with its description, that one's length, the SHA-256 of all before, and a mark.
#include "seal.hpp"

#include <gbdtlr.h>
#include <openssl/sha.h>

#include <cstring>
#include <nlohmann/json.hpp>

namespace gbdtlr {
namespace {

#if defined(__x86_64__)
constexpr char target[] = "linux-x86_64";
#elif defined(__aarch64__)
constexpr char target[] = "linux-aarch64";
#else
#error "A native file runs on x86-64 or aarch64."
#endif

std::string_view metadata_of(std::string_view content) {
    constexpr std::string_view mark = "GBDTLRSO";
    std::uint64_t length;
    unsigned char digest[SHA256_DIGEST_LENGTH];
    constexpr auto trailer = sizeof length + sizeof digest + mark.size();
    if (!content.starts_with("\177ELF"))
        throw ModelError("it is not a native file; write one with to_native");
    if (!content.ends_with(mark) || content.size() < trailer)
        throw ModelError(
            "it has no gbdtlr metadata: it was cut or stripped, or is not from gbdtlr-export");

    const auto end = content.size() - trailer, hashed = end + sizeof length;
    std::memcpy(&length, &content[end], sizeof length);
    SHA256(reinterpret_cast<const unsigned char *>(content.data()), hashed, digest);
    if (std::memcmp(digest, &content[hashed], sizeof digest) != 0 || length > end)
        throw ModelError("it was altered or damaged: its checksum does not match");
    return content.substr(end - length, length);
}

Class class_of(const nlohmann::json &label) {
    if (label.is_boolean()) return label.get<bool>();
    if (label.is_number()) return label.get<double>();
    return label.get<std::string>();
}

}  // namespace

Description check_seal(std::string_view content) {
    const auto metadata = nlohmann::json::parse(metadata_of(content));
    if (const auto &abi = metadata.at("abi"); abi != GBDTLR_ABI)
        throw ModelError("its interface has version " + abi.dump() + "; upgrade this program");
    if (const std::string built = metadata.at("target"); built != target)
        throw ModelError("it was built for " + built + ", and this is " + target);

    Description found{metadata.at("model_id"), metadata.at("link"), metadata.at("outputs"), {}, {}};
    for (const auto &label : metadata.at("classes")) found.classes.push_back(class_of(label));
    for (const auto &column : metadata.at("columns"))
        found.columns.push_back({column.at("name"), column.at("kind")});
    if (const auto rows = metadata.find("sparse"); rows != metadata.end())
        found.sparse =
            SparseRows{rows->at("width"), rows->at("named"), rows->at("absent_is_missing")};
    return found;
}

}  // namespace gbdtlr
