// Scores JSON Lines from standard input.
#include <iostream>
#include <nlohmann/json.hpp>

#include "json_record.hpp"

int main(int count, char **arguments) {
    std::size_t number = 0;
    try {
        if (count < 2)
            throw std::runtime_error(
                "usage: gbdtlr-score MODEL.so [OPTIONAL_FIELD ...] < records.jsonl");
        const gbdtlr::Scorer scorer(arguments[1], {arguments + 2, arguments + count});
        const auto columns = scorer.description().columns;
        for (std::string line; std::getline(std::cin, line);) {
            ++number;
            if (line.starts_with("\xEF\xBB\xBF")) line.erase(0, 3);
            if (line.find_first_not_of(" \t\r") == line.npos) continue;
            const auto scores = scorer.score(gbdtlr::parse_record(line, columns));
            const nlohmann::json answer = {{"model_id", scores.model_id},
                                           {"prediction", scores.prediction},
                                           {"raw", scores.raw}};
            if (!(std::cout << answer << std::endl)) throw std::runtime_error("cannot write");
        }
    } catch (const std::exception &error) {
        if (number) std::cerr << "line " << number << ": ";
        std::cerr << error.what() << '\n';
        return 2;
    }
}
