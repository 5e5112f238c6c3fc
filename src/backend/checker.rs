//! What the runtime does for a `host` module that checks every access: it tells the module which
//! buffers a launch has, and keeps each mistake until someone asks whom it concerns.
//!
//! A mistake does not fail its stream for good, as a fault does. Tests share the main stream, and
//! one test's mistake must reach that test and no other.

use std::ffi::CString;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::thread::{self, ThreadId};

use crate::api::arguments::Span;
use crate::api::memory::Block;
use crate::backend::Raw;
use crate::resources::queue::Queue;
use crate::resources::uses::Access;
use crate::{ErrorKind, Result, lock};

static IS_LOADED: AtomicBool = AtomicBool::new(false);
static MISTAKES: Mutex<Vec<Mistake>> = Mutex::new(Vec::new());

/// Whether this process may run checked kernels, so that the host's memory must be made ready.
#[inline]
pub(crate) fn is_on() -> bool {
    static IS_ASKED: OnceLock<bool> = OnceLock::new();
    let is_asked = || {
        let value = std::env::var("HIPKILN_CHECK")
            .unwrap_or_default()
            .to_ascii_lowercase();
        matches!(value.trim(), "1" | "true" | "yes" | "on")
    };
    IS_LOADED.load(Relaxed) || *IS_ASKED.get_or_init(is_asked)
}

pub(crate) fn turn_on() {
    IS_LOADED.store(true, Relaxed);
}

/// A launch, as the checker and its messages see it.
pub(crate) struct Checked {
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
    block: Weak<Block>,
}

impl Checked {
    pub fn new(kernel: Option<String>, spans: &[Span]) -> Checked {
        let mut buffers = Vec::new();
        for (at, span) in spans.iter().enumerate() {
            let count = |spans: &[Span]| {
                spans
                    .iter()
                    .filter(|it| it.argument == span.argument)
                    .count()
            };
            let name = match (span.argument, count(&spans[..=at])) {
                (None, number) => format!("held buffer {number}"),
                (Some(argument), _) if count(spans) == 1 => format!("argument {}", argument + 1),
                (Some(argument), number) => format!("buffer {number} in argument {}", argument + 1),
            };
            buffers.push(CheckedBuffer {
                name: CString::new(name).unwrap_or_default(),
                start: span.address,
                bytes: span.bytes,
                element_bytes: span.element_bytes,
                is_writable: span.access == Access::Write,
                block: Arc::downgrade(&span.memory.block),
            });
        }
        Checked { kernel, buffers }
    }
}

/// Who has queued a launch, or asks about mistakes.
#[derive(Clone)]
pub(crate) struct Party {
    thread: ThreadId,
    stream: Weak<Queue>,
    /// Whether the stream is its user's own, and not a main stream.
    owns_stream: bool,
}

struct Mistake {
    message: String,
    party: Party,
    /// What the kernel may have left wrong.
    written: Vec<Weak<Block>>,
}

impl Party {
    /// The calling thread, on this stream.
    pub fn new(stream: Option<&Arc<Queue>>) -> Party {
        let owns_stream = stream.is_some_and(|queue| !queue.is_main);
        let stream = stream.map_or_else(Weak::new, Arc::downgrade);
        Party {
            thread: thread::current().id(),
            stream,
            owns_stream,
        }
    }

    /// Keeps a mistake that this party's launch has made.
    pub fn report(&self, launch: &Checked, what: &str) {
        let kernel = launch.kernel.as_deref().unwrap_or_default();
        let message = format!("the kernel {kernel} has a mistake: {what}");
        // Nobody may ever wait for it.
        eprintln!("hipkiln: {message}");
        let written = launch
            .buffers
            .iter()
            .filter(|it| it.is_writable)
            .map(|it| it.block.clone());
        lock(&MISTAKES).push(Mistake {
            message,
            party: self.clone(),
            written: written.collect(),
        });
    }

    /// Takes the first mistake of this party's stream, or of a kernel that wrote `block`. Failing that
    /// it takes one from its thread's other streams, on whose results the awaited work may rest.
    pub fn ask(&self, block: Option<&Arc<Block>>) -> Result<()> {
        if !IS_LOADED.load(Relaxed) {
            return Ok(());
        }
        let is_near = |Mistake { party, written, .. }: &Mistake| {
            party.stream.ptr_eq(&self.stream) && (self.owns_stream || party.thread == self.thread)
                || block
                    .is_some_and(|ours| written.iter().any(|it| it.as_ptr() == &raw const **ours))
        };
        let mut all = lock(&MISTAKES);
        let near = all.iter().position(is_near);
        let Some(first) = near.or_else(|| all.iter().position(|it| it.party.thread == self.thread))
        else {
            return Ok(());
        };
        let Mistake { message, party, .. } = all.remove(first);
        // What that thread did next on that stream has worked on wrong values.
        all.retain(|it| it.party.thread != party.thread || !it.party.stream.ptr_eq(&party.stream));
        Err(ErrorKind::Mistake.error(message))
    }
}
