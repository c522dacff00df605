use std::fs;
use std::path::{Path, PathBuf};

use gbdtlr::{JsonRecord, Scorer, Scores};
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

pub fn file(name: &str) -> PathBuf {
    let folder = std::env::var("GBDTLR_SUITE");
    Path::new(&folder.expect("needs the models that make test-runtimes writes")).join(name)
}

pub fn lines<T: DeserializeOwned>(name: &str) -> Vec<T> {
    let text = fs::read_to_string(file(name)).unwrap();
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

pub fn open() -> (Scorer, Vec<JsonRecord>) {
    let scorer = Scorer::open(file("old.so")).unwrap();
    let text = fs::read_to_string(file("old.jsonl")).unwrap();
    let parse = |line| JsonRecord::parse(line, &scorer.columns()).unwrap();
    let records = text.lines().map(parse).collect();
    (scorer, records)
}

/// Python's scores for the records, to the bit.
pub fn expected(name: &str) -> Scores {
    #[derive(serde::Deserialize)]
    struct Answer {
        model_id: String,
        prediction: [Box<RawValue>; 1],
        raw: [Box<RawValue>; 1],
    }
    let answers = lines::<Answer>(&format!("{name}.expected.jsonl"));
    let number = |[json]: &[Box<RawValue>; 1]| json.get().parse::<f64>().unwrap();
    Scores {
        model_id: answers[0].model_id.as_str().into(),
        outputs: 1,
        prediction: answers.iter().map(|answer| number(&answer.prediction)).collect(),
        raw: answers.iter().map(|answer| number(&answer.raw)).collect(),
    }
}
