use std::fmt;

use serde::Deserialize;

use crate::Error;

/// A field that the model reads.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct Column {
    /// The name that records give it.
    pub name: String,
    /// What it holds.
    pub kind: Kind,
}

/// What a column holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    /// Any number or boolean.
    Numeric,
    /// Categories, as text.
    String,
    /// Categories, as signed or unsigned 64-bit ids.
    Integer,
}

impl fmt::Display for Kind {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&format!("{self:?}").to_lowercase())
    }
}

/// A class label.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(untagged)]
pub enum Class {
    /// `True` or `False` in Python.
    Bool(bool),
    /// A number, whole or not.
    Number(f64),
    /// A string, or a number that `f64` would round.
    Text(String),
}

/// Describes the records of a sparse file, which may leave out any field.
#[derive(Debug, Deserialize)]
pub(crate) struct SparseRows {
    width: u64,
    pub named: bool,
    absent_is_missing: bool,
}

impl SparseRows {
    /// Refuses a misnamed field, which would else go unnoticed, since none is required.
    pub fn check_name(&self, name: &str) -> Result<(), Error> {
        let digits = name.strip_prefix('x').filter(|&d| d == "0" || !d.starts_with(['0', '+']));
        let index = digits.and_then(|digits| digits.parse::<u64>().ok());
        if self.named || index.is_some_and(|index| index < self.width) {
            return Ok(());
        }
        Err(Error::Input(format!(
            "field '{name}' is no column of the sparse rows, which have x0 to x{}",
            self.width.saturating_sub(1)
        )))
    }
}

/// What a file says of its model.
#[derive(Debug, Deserialize)]
pub(crate) struct Description {
    pub model_id: String,
    pub link: String,
    pub outputs: usize,
    pub classes: Option<Vec<Class>>,
    pub columns: Vec<Column>,
    pub sparse: Option<SparseRows>,
}

impl Description {
    pub fn column(&self, name: &str) -> Option<&Column> {
        self.columns.iter().find(|column| column.name == name)
    }

    /// What would make this version's callers fail with the next, or misread their scores.
    pub fn breaking_changes(&self, next: &Self, optional: &[String]) -> Vec<String> {
        let mut changes = Vec::new();
        for Column { name, kind } in &next.columns {
            changes.extend(match self.column(name) {
                Some(old) => change(&format!("field '{name}'"), &old.kind, kind),
                None if next.sparse.is_some() || optional.contains(name) => None,
                None => Some(format!("field '{name}' is new and not optional")),
            });
        }
        changes.extend(change("the form of the rows", self.form_of_rows(), next.form_of_rows()));
        if self.classes != next.classes {
            let [from, to] = [self, next].map(|d| d.classes.as_deref().unwrap_or_default());
            changes.push(format!("the classes changed from {from:?} to {to:?}"));
        }
        changes.extend(change("the number of outputs", self.outputs, next.outputs));
        changes.extend(change("the link", &self.link, &next.link));
        changes
    }

    fn form_of_rows(&self) -> String {
        let Some(SparseRows { width, named, absent_is_missing }) = self.sparse else {
            return "dense".into();
        };
        format!("sparse (width {width}, named {named}, absent_is_missing {absent_is_missing})")
    }
}

fn change<T: PartialEq + fmt::Display>(what: &str, from: T, to: T) -> Option<String> {
    (from != to).then(|| format!("{what} changed from {from} to {to}"))
}
