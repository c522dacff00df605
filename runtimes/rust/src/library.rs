//! A safe face for the functions of gbdtlr.h. All of the crate's unsafe code is here.

use std::ffi::{CStr, c_char};
use std::fs::File;
use std::io::Write;
use std::marker::PhantomData;
use std::os::fd::AsRawFd;
use std::sync::Mutex;

use libloading::os::unix::{self, RTLD_LOCAL, RTLD_NOW};
use rustix::fs::{MemfdFlags, memfd_create};

use crate::Value;
use crate::description::Description;
use crate::error::Cause;

/// `gbdtlr_value`. The default is an absent value.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub(crate) struct Cell<'a> {
    holds: i32,
    length: u32,
    bits: u64,
    text: PhantomData<&'a str>,
}

impl<'a> Cell<'a> {
    /// None for text of 4 GiB or more.
    #[inline]
    pub fn new(value: Value<'a>) -> Option<Self> {
        let (holds, length, bits) = match value {
            Value::Missing => (1, 0, 0),
            Value::F64(number) => (2, 0, number.to_bits()),
            Value::F32(number) => (3, 0, f64::from(number).to_bits()),
            Value::I64(integer) => (4, 0, integer as u64),
            Value::U64(integer) => (5, 0, integer),
            Value::Text(text) => (6, text.len().try_into().ok()?, text.as_ptr() as u64),
        };
        Some(Self { holds, length, bits, text: PhantomData })
    }

    /// The sum of two entries of a sparse row. Text is kept, for the library to refuse.
    pub fn plus(self, other: Self) -> Self {
        if self.holds == 0 {
            return other;
        }
        match (self.number(), other.number()) {
            (Some(a), Some(b)) => Self { holds: 2, bits: (a + b).to_bits(), ..Self::default() },
            (None, _) => self,
            (_, None) => other,
        }
    }

    fn number(self) -> Option<f64> {
        match self.holds {
            2 | 3 => Some(f64::from_bits(self.bits)),
            4 => Some(self.bits as i64 as f64),
            5 => Some(self.bits as f64),
            _ => (self.length == 0).then_some(f64::NAN),
        }
    }
}

/// The start of `gbdtlr_model`.
#[repr(C)]
struct Model {
    id: *const c_char,
}

type Workspace = *mut u8;
type ScoreRecord = unsafe extern "C" fn(Workspace, *const Cell, i64, *mut f64, *mut f64) -> i32;
type ScoreCandidates = unsafe extern "C" fn(
    Workspace,
    *const Cell,
    i64,
    *const Cell,
    *const i64,
    i64,
    i64,
    *mut f64,
    *mut f64,
) -> i32;

pub(crate) struct Library {
    workspace_size: unsafe extern "C" fn() -> usize,
    init: unsafe extern "C" fn(Workspace, usize, i64) -> i32,
    message: unsafe extern "C" fn(Workspace) -> *const c_char,
    score_record: ScoreRecord,
    score_candidates: ScoreCandidates,
    outputs: usize,
    idle: Mutex<Vec<Vec<u8>>>,
    // Dropped in this order: dlopen answers a name that it knows with the library that had it.
    code: unix::Library,
    _copy: File,
}

impl Library {
    /// Loads a private copy, since a file that is overwritten kills whoever has it mapped.
    pub fn load(content: &[u8], description: &Description) -> Result<Self, Cause> {
        let mut copy = File::from(memfd_create("gbdtlr", MemfdFlags::CLOEXEC)?);
        copy.write_all(content)?;
        let name = format!("/proc/self/fd/{}", copy.as_raw_fd());
        // SAFETY: the seal says that this is a whole library with the functions of gbdtlr.h, and
        // they are called only while `code` keeps it loaded.
        unsafe {
            let code = unix::Library::open(Some(&name), RTLD_NOW | RTLD_LOCAL)?;
            let library = Self {
                workspace_size: *code.get(c"gbdtlr_workspace_size")?,
                init: *code.get(c"gbdtlr_init")?,
                message: *code.get(c"gbdtlr_message")?,
                score_record: *code.get(c"gbdtlr_score")?,
                score_candidates: *code.get(c"gbdtlr_score_candidates")?,
                outputs: description.outputs,
                idle: Mutex::default(),
                code,
                _copy: copy,
            };
            let code = &library.code;
            let model = &*code.get::<unsafe extern "C" fn() -> *const Model>(c"gbdtlr_describe")?();
            if CStr::from_ptr(model.id).to_bytes() != description.model_id.as_bytes() {
                return Err("its code and its metadata are of different models".into());
            }
            let self_test =
                *code.get::<unsafe extern "C" fn(Workspace) -> i32>(c"gbdtlr_self_test")?;
            let passed = library.call(|workspace| self_test(workspace));
            passed.map_err(|message| format!("it fails its self-test: {message}"))?;
            Ok(library)
        }
    }

    pub fn score(
        &self,
        record: &[Cell],
        prediction: &mut [f64],
        raw: &mut [f64],
    ) -> Result<(), String> {
        assert!(prediction.len() == self.outputs && raw.len() == self.outputs);
        // SAFETY: the results have room, and the library checks the number of fields.
        self.call(|workspace| unsafe {
            (self.score_record)(
                workspace,
                record.as_ptr(),
                record.len() as i64,
                prediction.as_mut_ptr(),
                raw.as_mut_ptr(),
            )
        })
    }

    /// `candidates` has a cell for each row and each of `positions`.
    pub fn score_candidates(
        &self,
        visitor: &[Cell],
        candidates: &[Cell],
        positions: &[i64],
        prediction: &mut [f64],
        raw: &mut [f64],
    ) -> Result<(), String> {
        let rows = prediction.len() / self.outputs;
        assert!(candidates.len() == rows * positions.len() && raw.len() == prediction.len());
        // SAFETY: the slices are as long as the counts say, and the library checks the positions.
        self.call(|workspace| unsafe {
            (self.score_candidates)(
                workspace,
                visitor.as_ptr(),
                visitor.len() as i64,
                candidates.as_ptr(),
                positions.as_ptr(),
                positions.len() as i64,
                rows as i64,
                prediction.as_mut_ptr(),
                raw.as_mut_ptr(),
            )
        })
    }

    /// Lends the function a workspace, and turns its status into the library's message.
    fn call(&self, function: impl FnOnce(Workspace) -> i32) -> Result<(), String> {
        let idle = self.idle.lock().unwrap().pop();
        let mut workspace = idle.map_or_else(|| self.new_workspace(), Ok)?;
        let result = self.outcome(function(workspace.as_mut_ptr()), &mut workspace);
        self.idle.lock().unwrap().push(workspace);
        result
    }

    fn new_workspace(&self) -> Result<Vec<u8>, String> {
        // SAFETY: the memory has the size that is asked for, and never grows, so it never moves.
        unsafe {
            let mut workspace = vec![0; (self.workspace_size)()];
            let status = (self.init)(workspace.as_mut_ptr(), workspace.len(), self.outputs as i64);
            self.outcome(status, &mut workspace)?;
            Ok(workspace)
        }
    }

    fn outcome(&self, status: i32, workspace: &mut Vec<u8>) -> Result<(), String> {
        if status == 0 {
            return Ok(());
        }
        // SAFETY: the message is never null, and lasts until the workspace's next call.
        let message = unsafe { CStr::from_ptr((self.message)(workspace.as_mut_ptr())) };
        Err(message.to_string_lossy().into_owned())
    }
}
