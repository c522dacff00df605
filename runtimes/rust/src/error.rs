use std::path::PathBuf;

/// Why a file or a record was refused.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A field is absent, or holds what its column cannot take.
    #[error("{0}")]
    Input(String),
    /// The file cannot be read, is damaged, is for another processor or fails its self-test.
    #[error("cannot use {path} as a model: {cause}")]
    Model {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        cause: Cause,
    },
    /// The file is sound, but would break the callers of the version in service.
    #[error(
        "cannot switch to {path}: it would break callers: {}; once they are ready, use force_reload",
        changes.join("; ")
    )]
    Breaking {
        /// The file.
        path: PathBuf,
        /// Each change that would break them.
        changes: Vec<String>,
    },
}

pub(crate) type Cause = Box<dyn std::error::Error + Send + Sync>;
