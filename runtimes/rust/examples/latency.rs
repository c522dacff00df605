//! Prints the nanoseconds that each call takes.
//! Arguments: model, records, records a call, calls, and the visitor's fields.

use std::error::Error;
use std::hint::black_box;
use std::time::Instant;

use gbdtlr::{JsonRecord, Scorer};

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().collect();
    let scorer = Scorer::open(&arguments[1])?;
    let lines = std::fs::read_to_string(&arguments[2])?;
    let (size, calls): (usize, usize) = (arguments[3].parse()?, arguments[4].parse()?);
    let (shared, own): (Vec<_>, Vec<_>) = (scorer.columns().into_iter())
        .partition(|column| size > 1 && arguments[5..].contains(&column.name));
    let read = |columns| -> Result<Vec<_>, _> {
        lines.lines().map(|line| JsonRecord::parse(line, columns)).collect()
    };
    let (visitors, candidates) = (read(&shared)?, read(&own)?);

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
