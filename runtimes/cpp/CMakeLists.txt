cmake_minimum_required(VERSION 3.21)
project(gbdtlr LANGUAGES CXX)

find_package(nlohmann_json 3.9 REQUIRED)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)
find_package(Threads REQUIRED)
# The header that to_native writes beside a library. It is the same for every model.
find_path(GBDTLR_HEADER_DIR gbdtlr.h PATHS . ../../src/gbdtlr_export/native NO_DEFAULT_PATH REQUIRED)

add_library(gbdtlr STATIC src/library.cpp src/scorer.cpp src/seal.cpp)
target_compile_features(gbdtlr PUBLIC cxx_std_20)
target_include_directories(gbdtlr PUBLIC include PRIVATE ${GBDTLR_HEADER_DIR})
target_link_libraries(gbdtlr
  PRIVATE nlohmann_json::nlohmann_json OpenSSL::Crypto Threads::Threads ${CMAKE_DL_LIBS})
set_target_properties(gbdtlr PROPERTIES POSITION_INDEPENDENT_CODE ON)

if(PROJECT_IS_TOP_LEVEL)
  add_library(json-record STATIC command/json_record.cpp)
  target_include_directories(json-record PUBLIC command)
  target_link_libraries(json-record PUBLIC gbdtlr nlohmann_json::nlohmann_json)
  add_executable(gbdtlr-score command/main.cpp)
  target_link_libraries(gbdtlr-score PRIVATE json-record)

  option(GBDTLR_TESTS "Build the tests, which need GoogleTest" OFF)
  if(GBDTLR_TESTS)
    find_package(GTest REQUIRED)
    add_executable(scorer-test test/scorer_test.cpp)
    target_link_libraries(scorer-test PRIVATE json-record GTest::gtest_main)
  endif()
endif()
