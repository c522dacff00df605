//! Prints the nanoseconds that each call takes.
//! Arguments: model, records, records a call, calls, and the visitor's fields.

use std::error::Error;
use std::hint::black_box;
use std::time::Instant;

use gbdtlr::{JsonRecord, Record, Scorer, Value};

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().collect();
    let scorer = Scorer::open(&arguments[1])?;
    let lines = std::fs::read_to_string(&arguments[2])?;
    let (size, calls): (usize, usize) = (arguments[3].parse()?, arguments[4].parse()?);
    let columns = scorer.columns();
    let parsed: Vec<_> =
        lines.lines().map(|line| JsonRecord::parse(line, &columns)).collect::<Result<_, _>>()?;
    let (shared, own): (Vec<_>, Vec<_>) = (columns.iter().map(|column| &column.name))
        .partition(|name| size > 1 && arguments[5..].contains(name));
    let visitors: Vec<_> = parsed.iter().map(|record| built(record, &shared)).collect();
    let candidates: Vec<_> = parsed.iter().map(|record| built(record, &own)).collect();

    let mut times = Vec::with_capacity(calls);
    for call in 0..calls {
        let first = call % (candidates.len() / size) * size;
        let start = Instant::now();
        black_box(match size {
            1 => scorer.score(&candidates[first])?,
            _ => scorer.score_candidates(&visitors[first], &candidates[first..first + size])?,
        });
        times.push(start.elapsed().as_nanos().to_string());
    }
    println!("{}", times.join("\n"));
    Ok(())
}

/// These fields, as a service's code would have them, since parsing is not part of scoring.
fn built<'a>(parsed: &'a JsonRecord, names: &[&'a String]) -> Vec<(&'a str, Value<'a>)> {
    let field = |name: &&'a String| {
        let (_, value) = parsed.fields().find(|(given, _)| given == name)?;
        Some((name.as_str(), value))
    };
    names.iter().filter_map(field).collect()
}
