use std::collections::BTreeMap;

use serde_json::value::RawValue;

use crate::{Column, Error, Record, ToValue, Value};

/// A record read from a JSON object, with every bit of its ids and numbers kept.
#[derive(Clone, Debug)]
pub struct JsonRecord(Vec<(String, Scalar)>);

#[derive(Clone, Debug)]
enum Scalar {
    Text(String),
    Other(Value<'static>),
}

impl JsonRecord {
    /// These columns' fields must hold single values. Any other that does not is kept as its text.
    pub fn parse(json: &str, columns: &[Column]) -> Result<Self, Error> {
        let object: BTreeMap<String, &RawValue> = serde_json::from_str(json)
            .map_err(|error| Error::Input(format!("a record must be one JSON object: {error}")))?;
        let fields = object.into_iter().map(|(name, json)| match scalar(json.get()) {
            Some(value) => Ok((name, value)),
            None if columns.iter().all(|column| column.name != name) => {
                Ok((name, Scalar::Text(json.get().into())))
            }
            None => Err(Error::Input(format!(
                "field '{name}' holds {:.40}, which is neither a number nor Unicode text",
                json.get()
            ))),
        });
        fields.collect::<Result<_, _>>().map(Self)
    }
}

/// Numbers are parsed here because serde_json refuses 1e999, and may miss the nearest `f64`.
fn scalar(json: &str) -> Option<Scalar> {
    Some(Scalar::Other(match json {
        "null" => Value::Missing,
        "true" | "false" => (json == "true").into(),
        _ if json.starts_with('"') => return serde_json::from_str(json).ok().map(Scalar::Text),
        _ => (json.parse().map(Value::I64))
            .or_else(|_| json.parse().map(Value::U64))
            .or_else(|_| json.parse().map(Value::F64))
            .ok()?,
    }))
}

impl ToValue for Scalar {
    fn to_value(&self) -> Value<'_> {
        match self {
            Scalar::Text(text) => Value::Text(text),
            Scalar::Other(value) => *value,
        }
    }
}

impl Record for JsonRecord {
    fn fields(&self) -> impl Iterator<Item = (&str, Value<'_>)> {
        self.0.fields()
    }
}
