use std::fmt;

use serde::Deserialize;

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

/// What a file says of its model.
#[derive(Debug, Deserialize)]
pub(crate) struct Description {
    pub model_id: String,
    pub link: String,
    pub outputs: usize,
    pub classes: Option<Vec<Class>>,
    pub columns: Vec<Column>,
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
                None if optional.contains(name) => None,
                None => Some(format!("field '{name}' is new and not optional")),
            });
        }
        if self.classes != next.classes {
            let [from, to] = [self, next].map(|d| d.classes.as_deref().unwrap_or_default());
            changes.push(format!("the classes changed from {from:?} to {to:?}"));
        }
        changes.extend(change("the number of outputs", self.outputs, next.outputs));
        changes.extend(change("the link", &self.link, &next.link));
        changes
    }
}

fn change<T: PartialEq + fmt::Display>(what: &str, from: T, to: T) -> Option<String> {
    (from != to).then(|| format!("{what} changed from {from} to {to}"))
}
