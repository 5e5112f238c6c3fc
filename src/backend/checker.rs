//! What the runtime does for a `host` module that checks every access: it tells the module which
//! buffers a launch has, and keeps each mistake until someone asks whom it concerns.
//!
//! A mistake does not fail its stream for good, as a fault does. Tests share the main stream, and
//! one test's mistake must reach that test and no other.

use std::collections::HashSet;
use std::ffi::CString;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::thread::{self, ThreadId};

use super::raw::Raw;
use crate::error::{ErrorKind, Result};
use crate::sync::lock;

/// Whether a checked module has been loaded.
static IS_LOADED: AtomicBool = AtomicBool::new(false);
static MISTAKES: Mutex<Vec<Mistake>> = Mutex::new(Vec::new());

/// Whether this process may run checked kernels, so that the host's memory must be made ready.
#[inline]
pub(crate) fn is_on() -> bool {
    static IS_ASKED: OnceLock<bool> = OnceLock::new();
    IS_LOADED.load(Relaxed) || *IS_ASKED.get_or_init(is_asked_for)
}

fn is_asked_for() -> bool {
    let value = std::env::var("HIPKILN_CHECK").unwrap_or_default();
    let value = value.to_ascii_lowercase();
    matches!(value.trim(), "1" | "true" | "yes" | "on")
}

pub(crate) fn turn_on() {
    IS_LOADED.store(true, Relaxed);
}

/// One report from those of blocks that were checked each by itself, with each mistake once.
pub(super) fn merge(reports: &[String]) -> Option<String> {
    let mut seen = HashSet::new();
    let mut lines: Vec<&str> = reports.iter().flat_map(|report| report.lines()).collect();
    lines.retain(|line| seen.insert(without_indices(line)));
    (!lines.is_empty()).then(|| lines.join("\n"))
}

/// The words of a mistake, but for the numbers of its threads, blocks and elements.
fn without_indices(line: &str) -> Vec<&str> {
    let mut words = Vec::new();
    for word in line.split(' ') {
        let is_number = word
            .chars()
            .all(|c| c.is_ascii_digit() || "(),-:".contains(c));
        if !is_number || words.last() == Some(&"argument") {
            words.push(word);
        }
    }
    words
}

/// Tells one stream or allocation from all others. It does not keep that alive, but no later one
/// can get the same address while it exists.
#[derive(Clone)]
pub(crate) struct Identity(Weak<dyn Send + Sync>);

impl Identity {
    pub fn of<T: Send + Sync + 'static>(resource: &Arc<T>) -> Identity {
        Identity(Arc::<T>::downgrade(resource))
    }
}

impl PartialEq for Identity {
    fn eq(&self, other: &Identity) -> bool {
        self.0.ptr_eq(&other.0)
    }
}

/// A launch, as the checker and its messages see it.
pub(crate) struct CheckedLaunch {
    /// `None` if its module does not check, so that only its writes have to be noted.
    pub kernel: Option<String>,
    pub buffers: Vec<CheckedBuffer>,
}

pub(crate) struct CheckedBuffer {
    pub name: CString,
    pub start: Raw,
    pub bytes: usize,
    pub element_bytes: usize,
    pub is_writable: bool,
    /// The allocation that it is a part of.
    pub block: Identity,
}

/// Who has queued a launch, or asks about mistakes.
#[derive(Clone)]
pub(crate) struct Caller {
    thread: ThreadId,
    stream: Option<Identity>,
    /// Whether the stream is its user's own, and not a main stream.
    owns_stream: bool,
}

impl Caller {
    /// The calling thread, in a call that names no stream.
    pub fn without_stream() -> Caller {
        Caller {
            thread: thread::current().id(),
            stream: None,
            owns_stream: false,
        }
    }

    /// The calling thread, on this stream.
    pub fn on_stream(stream: Identity, owns_stream: bool) -> Caller {
        Caller {
            thread: thread::current().id(),
            stream: Some(stream),
            owns_stream,
        }
    }

    /// Keeps the mistakes that this caller's launch has made. `what` has a line for each.
    pub(super) fn report(&self, launch: &CheckedLaunch, what: &str) {
        let kernel = launch.kernel.as_deref().unwrap_or_default();
        let message = if what.contains('\n') {
            let list = what.replace('\n', "\n- ");
            format!("the kernel {kernel} has mistakes:\n- {list}")
        } else {
            format!("the kernel {kernel} has a mistake: {what}")
        };
        // Nobody may ever wait for it.
        eprintln!("hipkiln: {message}");
        let mut written = Vec::new();
        for buffer in &launch.buffers {
            if buffer.is_writable {
                written.push(buffer.block.clone());
            }
        }
        lock(&MISTAKES).push(Mistake {
            message,
            launcher: self.clone(),
            written,
        });
    }

    /// Takes the first mistake of this caller's stream, or of a kernel that wrote `block`. Failing
    /// that it takes one from its thread's other streams, on which the awaited work may rest.
    pub fn take_mistake(&self, block: Option<Identity>) -> Result<()> {
        if !IS_LOADED.load(Relaxed) {
            return Ok(());
        }
        let mut all = lock(&MISTAKES);
        let mut found = all.iter().position(|it| it.concerns(self, block.as_ref()));
        if found.is_none() {
            found = all.iter().position(|it| it.launcher.thread == self.thread);
        }
        let Some(index) = found else {
            return Ok(());
        };
        let mistake = all.remove(index);
        // What that thread did next on that stream has worked on wrong values.
        all.retain(|later| !later.launcher.is_same(&mistake.launcher));
        Err(ErrorKind::Mistake.error(mistake.message))
    }

    fn is_same(&self, other: &Caller) -> bool {
        self.thread == other.thread && self.stream == other.stream
    }
}

struct Mistake {
    message: String,
    launcher: Caller,
    /// What the kernel may have left wrong.
    written: Vec<Identity>,
}

impl Mistake {
    /// Whether it has spoilt the stream that `caller` waits for, or the block that it reads.
    fn concerns(&self, caller: &Caller, block: Option<&Identity>) -> bool {
        if block.is_some_and(|block| self.written.contains(block)) {
            return true;
        }
        if self.launcher.stream != caller.stream {
            return false;
        }
        // On a main stream, another thread's mistake is that thread's to take.
        caller.owns_stream || self.launcher.thread == caller.thread
    }
}
