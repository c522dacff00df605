// Run by `make test-runtimes`, which writes the models and names their folder in GBDTLR_SUITE.
#include <gtest/gtest.h>

#include <cmath>
#include <fstream>
#include <nlohmann/json.hpp>
#include <thread>

#include "json_record.hpp"

using namespace gbdtlr;
namespace fs = std::filesystem;

namespace {

fs::path file(const std::string &name) {
    const char *folder = std::getenv("GBDTLR_SUITE");
    if (!folder) throw std::runtime_error("needs the models that make test-runtimes writes");
    return fs::path(folder) / name;
}

std::vector<std::string> lines(const fs::path &path) {
    std::vector<std::string> found;
    std::ifstream text(path);
    for (std::string line; std::getline(text, line);) found.push_back(line);
    if (found.empty()) throw std::runtime_error("cannot read " + path.string());
    return found;
}

// Python's scores for the records, to the bit.
Scores expected(const std::string &name) {
    Scores scores{"", 1, {}, {}};
    for (const auto &line : lines(file(name + ".expected.jsonl"))) {
        const auto answer = nlohmann::json::parse(line);
        scores.model_id = answer["model_id"];
        scores.prediction.push_back(answer["prediction"][0]);
        scores.raw.push_back(answer["raw"][0]);
    }
    return scores;
}

Record with(const Record &record, Record changes) {
    changes.insert(record.begin(), record.end());
    return changes;
}

struct Serving : testing::Test {
    Scorer scorer{file("old.so")};
    std::vector<Record> records;
    const std::map<std::string, Scores> answers{{"new", expected("new")}, {"old", expected("old")}};

    Serving() {
        for (const auto &line : lines(file("old.jsonl"))) records.push_back(parse_record(line, {}));
    }
};

TEST_F(Serving, DescribesTheModelAndScoresBatchesOfAnyLength) {
    const Scores &old = answers.at("old");
    EXPECT_EQ(scorer.description().model_id, old.model_id);
    EXPECT_EQ(scorer.description().columns[1].kind, "string");
    EXPECT_EQ(scorer.description().classes, (std::vector<Class>{0.0, 1.0}));
    EXPECT_EQ(scorer.score_batch(records), old);
    EXPECT_TRUE(scorer.score_batch({}).raw.empty());

    const Scorer multiclass(file("multiclass.so"));
    std::vector<Record> many;
    std::vector<double> raw;
    for (std::size_t row = 0; row < 2500; ++row) {
        many.push_back(records[row % records.size()]);
        for (const double score : multiclass.score(many.back()).raw) raw.push_back(score);
    }
    EXPECT_EQ(multiclass.score_batch(many).raw, raw);
}

TEST(SparseRows, ScoreInBatchesAndAsCandidates) {
    for (const std::string library : {"lightgbm", "xgboost"}) {
        const Scorer scorer(file(library + ".so"));
        std::vector<Record> records;
        for (const auto &line : lines(file(library + ".jsonl")))
            records.push_back(parse_record(line, {}));
        const Scores wanted = expected(library);
        EXPECT_EQ(scorer.score_batch(records), wanted);
        EXPECT_EQ(scorer.score_candidates(records[0], std::vector<Record>(2)).raw,
                  std::vector(2, wanted.raw[0]));
        EXPECT_THROW(scorer.score_candidates({{"site", 1}}, records), InputError);
        const Record visitor = parse_record(lines(file(library + "_visitor.jsonl"))[0], {});
        EXPECT_EQ(scorer.score_candidates(visitor, records), expected(library + "_visitor"));
    }
}

TEST(SparseRows, AVersionMayUseOtherColumnsButNotReadRowsInAnotherWay) {
    Scorer scorer(file("stump.so"));
    scorer.reload(file("lightgbm.so"));
    EXPECT_THROW(scorer.reload(file("xgboost.so")), BreakingChange);
    EXPECT_THROW(scorer.reload(file("old.so")), BreakingChange);
}

TEST_F(Serving, CandidatesTakeTheVisitorsFieldsUnlessTheyHaveTheirOwn) {
    std::vector<Record> candidates, whole;
    for (std::size_t row = 0; row < 64; ++row) {  // every choice of fields, starting with none
        Record own;
        for (int at = 0; const Column &column : scorer.description().columns)
            if (row >> at++ & 1) own[column.name] = records[row][column.name];
        candidates.push_back(own);
        whole.push_back(with(records[7], own));
        EXPECT_EQ(scorer.score_candidates(records[7], candidates), scorer.score_batch(whole));
    }
    EXPECT_THROW(scorer.score_candidates({{"price", 1}}, candidates), InputError);
}

TEST_F(Serving, AnErrorNamesItsRowInTheWholeBatch) {
    Record visitor = records[0];
    visitor.erase("user");
    const std::map<std::string, Record> faults{{"holds text", {{"user", "x"}}}, {"is absent", {}}};
    for (const std::size_t row : {0, 1023, 1024, 1500, 2048})
        for (const auto &[fault, own] : faults) {
            std::vector<Record> candidates(2100, {{"user", 1}});
            candidates[row] = own;
            try {
                scorer.score_candidates(visitor, candidates);
                ADD_FAILURE() << "took row " << row;
            } catch (const InputError &error) {
                const auto start = "row " + std::to_string(row) + ": field 'user' " + fault;
                EXPECT_EQ(std::string(error.what()).substr(0, start.size()), start);
            }
        }
}

TEST_F(Serving, AValuesTypeDoesNotChangeItsScore) {
    for (const Record &record : records) {
        const auto score = [&](Value price, Value site, Value user) {
            return scorer.score(with(record, {{"price", price}, {"site", site}, {"user", user}}));
        };
        EXPECT_EQ(score(2.5, "é", 3), score(2.5f, "é", std::uint64_t{3}));
        EXPECT_EQ(score(Missing{}, Missing{}, Missing{}), score("", NAN, ""));
        EXPECT_THROW(score(1, "é", 0x1p53), InputError);
        EXPECT_THROW(score(1, "é", 0x1p24f), InputError);
    }
}

TEST_F(Serving, KeepsTheOldModelWhenANewOneIsRefused) {
    for (const auto name : {"failing.so", "foreign.so", "truncated.so", "altered.so", "future.so",
                            "other_processor.so", "mislabelled.so", "absent.so", "new.onnx", "."}) {
        EXPECT_THROW(scorer.reload(file(name)), ModelError) << name;
        EXPECT_THROW(scorer.force_reload(file(name)), ModelError) << name;
    }
    EXPECT_EQ(scorer.score_batch(records), answers.at("old"));
}

TEST(Reloading, RefusesAVersionThatWouldBreakCallersUnlessForced) {
    for (const auto &line : lines(file("reloads.jsonl"))) {
        SCOPED_TRACE(line);
        const auto reload = nlohmann::json::parse(line);
        const auto path = [&](auto key) { return file(std::string(reload[key]) + ".so"); };
        Scorer scorer(file("old.so"), reload["optional"].get<std::vector<std::string>>());
        scorer.reload(path("from"));
        const std::string before = scorer.description().model_id;
        try {
            scorer.reload(path("to"));
            EXPECT_TRUE(reload["causes"].empty());
        } catch (const BreakingChange &error) {
            EXPECT_FALSE(reload["causes"].empty());
            for (const std::string cause : reload["causes"])
                EXPECT_NE(std::string(error.what()).find(cause), cause.npos) << error.what();
            EXPECT_EQ(scorer.description().model_id, before);
            scorer.force_reload(path("to"));
        }
        EXPECT_EQ(scorer.description().model_id, reload["model_id"].get<std::string>());
    }
}

TEST_F(Serving, AnswersEachCallFromOneVersionWhileItsPathIsOverwrittenAndReloaded) {
    std::vector<std::jthread> callers;
    for (int caller = 0; caller < 4; ++caller)
        callers.emplace_back([&](std::stop_token done) {
            while (!done.stop_requested()) {
                const Scores scores = scorer.score_batch(records);
                ASSERT_TRUE(scores == answers.at("old") || scores == answers.at("new"));
            }
        });
    const auto path = file("served by c++.so");
    for (int turn = 0; turn < 25; ++turn)
        for (const auto &[name, scores] : answers) {
            fs::copy_file(file(name + ".so"), path, fs::copy_options::overwrite_existing);
            scorer.reload(path);
            fs::resize_file(path, 0);
            EXPECT_EQ(scorer.score_batch(records), scores);
        }
}

TEST_F(Serving, AThousandReloadsLeaveNothingBehind) {
    const auto held_after = [&](int reloads) {
        for (int turn = 0; turn < reloads / 2; ++turn)
            for (const auto &[name, scores] : answers) {
                scorer.reload(file(name + ".so"));
                EXPECT_THROW(scorer.reload(file("failing.so")), ModelError);
                EXPECT_EQ(scorer.score(records[0]).raw[0], scores.raw[0]);
            }
        std::size_t pages;
        std::ifstream("/proc/self/statm") >> pages >> pages;
        const auto descriptors = std::distance(fs::directory_iterator("/proc/self/fd"), {});
        return std::tuple(descriptors, lines("/proc/self/maps").size(), pages);
    };
    const auto [descriptors, mappings, pages] = held_after(50);
    const auto [later_descriptors, later_mappings, later_pages] = held_after(1000);
    EXPECT_EQ(later_descriptors, descriptors);
    EXPECT_LT(later_mappings, mappings + 10);
    EXPECT_LT(later_pages, pages + 1000);
}

}  // namespace
