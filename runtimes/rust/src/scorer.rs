use std::fmt;
use std::path::Path;
use std::sync::{Arc, Mutex, RwLock};

use crate::version::Version;
use crate::{Class, Column, Error, Record, Scores, Value};

/// Serves one model at a time. Share it among threads: it takes calls during a reload too.
pub struct Scorer {
    optional: Vec<String>,
    current: RwLock<Arc<Version>>,
    /// Gives reloads their turns, without holding up scoring.
    changing: Mutex<()>,
}

impl Scorer {
    /// Loads a native file, and refuses one that is damaged or fails its self-test.
    ///
    /// The file is code, which runs in this process: open only one that you trust.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        Self::open_with_optional(path, [""; 0])
    }

    /// The same, with fields that a record may leave out. They are then missing.
    pub fn open_with_optional(
        path: impl AsRef<Path>,
        optional: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<Self, Error> {
        let optional: Vec<String> = optional.into_iter().map(|name| name.as_ref().into()).collect();
        let version = Version::load(path.as_ref(), &optional)?;
        if let Some(name) = optional.iter().find(|name| version.description.column(name).is_none())
        {
            return Err(Error::Input(format!("the model has no field '{name}' to make optional")));
        }
        Ok(Self { optional, current: RwLock::new(Arc::new(version)), changing: Mutex::new(()) })
    }

    /// Scores one record.
    pub fn score(&self, record: &(impl Record + ?Sized)) -> Result<Scores, Error> {
        self.version().score(&record)
    }

    /// Scores records together, which is much faster than one by one.
    pub fn score_batch(&self, records: &[impl Record]) -> Result<Scores, Error> {
        self.score_candidates(&[("", Value::Missing); 0], records)
    }

    /// Scores each candidate, taking from the visitor the fields that it lacks.
    pub fn score_candidates(
        &self,
        visitor: &(impl Record + ?Sized),
        candidates: &[impl Record],
    ) -> Result<Scores, Error> {
        self.version().score_candidates(&visitor, candidates)
    }

    /// Identifies the model in service, as `Model.id` does in Python.
    pub fn model_id(&self) -> Arc<str> {
        self.version().model_id.clone()
    }

    /// The fields that the model reads.
    pub fn columns(&self) -> Vec<Column> {
        self.version().description.columns.clone()
    }

    /// The class labels; none for a regression. A lone prediction is the probability of the second.
    pub fn classes(&self) -> Vec<Class> {
        self.version().description.classes.clone().unwrap_or_default()
    }

    /// Switches to another file. It refuses one that is unsound, or that would break the callers
    /// of the model in service, which then stays.
    pub fn reload(&self, path: impl AsRef<Path>) -> Result<(), Error> {
        self.switch(path.as_ref(), false)
    }

    /// Reloads for callers that are ready for new fields or outputs. It refuses only an unsound file.
    pub fn force_reload(&self, path: impl AsRef<Path>) -> Result<(), Error> {
        self.switch(path.as_ref(), true)
    }

    fn switch(&self, path: &Path, force: bool) -> Result<(), Error> {
        let _turn = self.changing.lock().unwrap();
        // Holding the previous version keeps its unloading outside the lock that calls wait for.
        let (previous, next) = (self.version(), Version::load(path, &self.optional)?);
        let changes = previous.description.breaking_changes(&next.description, &self.optional);
        if !changes.is_empty() && !force {
            return Err(Error::Breaking { path: path.into(), changes });
        }
        *self.current.write().unwrap() = Arc::new(next);
        Ok(())
    }

    fn version(&self) -> Arc<Version> {
        self.current.read().unwrap().clone()
    }
}

impl fmt::Debug for Scorer {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Scorer").field("model_id", &self.model_id()).finish_non_exhaustive()
    }
}
