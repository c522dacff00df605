use std::path::Path;
use std::sync::Arc;

use crate::description::Description;
use crate::error::Cause;
use crate::library::{Cell, Library};
use crate::{Error, Record, Value, seal};

/// A longer batch is scored in parts, which bounds the memory that a call takes.
const ROWS_AT_ONCE: usize = 1024;

/// A model's answers to one call.
#[derive(Clone, Debug, PartialEq)]
pub struct Scores {
    /// The version that gave them.
    pub model_id: Arc<str>,
    /// How many numbers each record has: 1, or one for each class of a multiclass model.
    pub outputs: usize,
    /// Probabilities or a regression's values, record by record.
    pub prediction: Vec<f64>,
    /// The scores ahead of the link function, record by record.
    pub raw: Vec<f64>,
}

/// One loaded file. It is unloaded when the last call that uses it ends.
pub(crate) struct Version {
    pub description: Description,
    pub model_id: Arc<str>,
    library: Library,
    positions: foldhash::HashMap<String, usize>,
    /// A record that gives nothing: missing where a field is optional, and otherwise absent.
    /// A sparse library knows what an absent field holds.
    blank: Vec<Cell<'static>>,
}

impl Version {
    pub fn load(path: &Path, optional: &[String]) -> Result<Self, Error> {
        Self::read(path, optional).map_err(|cause| Error::Model { path: path.into(), cause })
    }

    fn read(path: &Path, optional: &[String]) -> Result<Self, Cause> {
        // The file is read once, so that it cannot change between its checks and its use.
        let content = std::fs::read(path)?;
        let description = seal::check(&content)?;
        let names = description.columns.iter().map(|column| &column.name);
        let optional = if description.sparse.is_some() { &[] } else { optional };
        let blank = |name| Cell::new(Value::Missing).filter(|_| optional.contains(name));
        Ok(Self {
            library: Library::load(&content, &description)?,
            model_id: description.model_id.as_str().into(),
            positions: names.clone().cloned().zip(0..).collect(),
            blank: names.map(|name| blank(name).unwrap_or_default()).collect(),
            description,
        })
    }

    pub fn score(&self, record: &impl Record) -> Result<Scores, Error> {
        let mut scores = self.room_for(1);
        (self.library.score(&self.cells(record)?, &mut scores.prediction, &mut scores.raw))
            .map_err(Error::Input)?;
        Ok(scores)
    }

    pub fn score_candidates(
        &self,
        visitor: &impl Record,
        candidates: &[impl Record],
    ) -> Result<Scores, Error> {
        let visitor = self.cells(visitor)?;
        let mut scores = self.room_for(candidates.len());
        let size = ROWS_AT_ONCE * scores.outputs;
        let results = scores.prediction.chunks_mut(size).zip(scores.raw.chunks_mut(size));
        for (at, (part, (prediction, raw))) in
            candidates.chunks(ROWS_AT_ONCE).zip(results).enumerate()
        {
            let (cells, positions) = self.table(part)?;
            (self.library.score_candidates(&visitor, &cells, &positions, prediction, raw))
                .map_err(|message| Error::Input(renumbered(message, at * ROWS_AT_ONCE)))?;
        }
        Ok(scores)
    }

    fn cells<'a>(&self, record: &'a impl Record) -> Result<Vec<Cell<'a>>, Error> {
        let mut cells = self.blank.clone();
        self.read_fields(record, |at, cell| self.put(&mut cells[at], cell))?;
        Ok(cells)
    }

    /// The cells, row by row, of the fields that any candidate gives, and those fields' positions.
    fn table<'a>(&self, candidates: &'a [impl Record]) -> Result<(Vec<Cell<'a>>, Vec<i64>), Error> {
        let width = self.blank.len();
        let mut cells = vec![Cell::default(); candidates.len() * width];
        let mut is_given = vec![false; width];
        for (row, candidate) in cells.chunks_mut(width).zip(candidates) {
            self.read_fields(candidate, |at, cell| {
                self.put(&mut row[at], cell);
                is_given[at] = true;
            })?;
        }
        let positions: Vec<i64> = (0..width as i64).filter(|&at| is_given[at as usize]).collect();
        let mut kept = 0;
        for row in 0..candidates.len() {
            for &at in &positions {
                cells[kept] = cells[row * width + at as usize];
                kept += 1;
            }
        }
        cells.truncate(kept);
        Ok((cells, positions))
    }

    /// A list of pairs can name a column twice. Hashed features that collide add up.
    #[inline]
    fn put<'a>(&self, place: &mut Cell<'a>, cell: Cell<'a>) {
        let adds_up = self.description.sparse.as_ref().is_some_and(|rows| !rows.named);
        *place = if adds_up { place.plus(cell) } else { cell };
    }

    fn read_fields<'a>(
        &self,
        record: &'a impl Record,
        mut place: impl FnMut(usize, Cell<'a>),
    ) -> Result<(), Error> {
        for (name, value) in record.fields() {
            if let Some(&at) = self.positions.get(name) {
                let too_long =
                    || Error::Input(format!("field '{name}' holds 4 GiB of text or more"));
                place(at, Cell::new(value).ok_or_else(too_long)?);
            } else if let Some(sparse) = &self.description.sparse {
                sparse.check_name(name)?;
            }
        }
        Ok(())
    }

    fn room_for(&self, rows: usize) -> Scores {
        let outputs = self.description.outputs;
        let zeros = vec![0.0; rows * outputs];
        Scores { model_id: self.model_id.clone(), outputs, prediction: zeros.clone(), raw: zeros }
    }
}

/// The library's "row 3: ..." counts from the start of its part, which is the batch's row `first`.
fn renumbered(message: String, first: usize) -> String {
    let in_batch = message.strip_prefix("row ").and_then(|rest| {
        let (row, fault) = rest.split_once(':')?;
        Some(format!("row {}:{fault}", first + row.parse::<usize>().ok()?))
    });
    in_batch.unwrap_or(message)
}
