//! Scores raw records with a native file that gbdtlr-export wrote. Start at [`Scorer`].
#![warn(missing_docs)]

mod description;
mod error;
mod json;
mod library;
mod record;
mod scorer;
mod seal;
mod version;

pub use description::{Class, Column, Kind};
pub use error::Error;
pub use json::JsonRecord;
pub use record::{Record, ToValue, Value};
pub use scorer::Scorer;
pub use version::Scores;
