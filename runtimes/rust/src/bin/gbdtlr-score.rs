//! Scores JSON Lines from standard input.

use std::error::Error;
use std::io::{self, Write};
use std::process::ExitCode;

use gbdtlr::{Column, JsonRecord, Scorer};
use serde_json::json;

type Outcome = Result<(), Box<dyn Error>>;

fn main() -> ExitCode {
    let Err(error) = run() else { return ExitCode::SUCCESS };
    eprintln!("{error}");
    ExitCode::from(2)
}

fn run() -> Outcome {
    let mut arguments = std::env::args_os().skip(1);
    let usage = "usage: gbdtlr-score MODEL.so [OPTIONAL_FIELD ...] < records.jsonl";
    let path = arguments.next().ok_or(usage)?;
    let optional = arguments.map(|name| name.to_string_lossy().into_owned());
    let scorer = Scorer::open_with_optional(path, optional)?;
    let columns = scorer.columns();
    for (line, number) in io::stdin().lines().zip(1u64..) {
        answer(&scorer, &columns, line).map_err(|error| format!("line {number}: {error}"))?;
    }
    Ok(())
}

fn answer(scorer: &Scorer, columns: &[Column], line: io::Result<String>) -> Outcome {
    let line = line?;
    let text = line.trim_start_matches('\u{feff}').trim();
    if !text.is_empty() {
        let scores = scorer.score(&JsonRecord::parse(text, columns)?)?;
        let answer = json!({"model_id": *scores.model_id, "prediction": scores.prediction, "raw": scores.raw});
        writeln!(io::stdout(), "{answer}")?;
    }
    Ok(())
}
