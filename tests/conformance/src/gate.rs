//! Holds a stream up for as long as a case likes, so that it can show what does not wait.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::mpsc::{self, Sender};
use std::time::Duration;

use hipkiln::{Event, Pinned, Stream};

use crate::support::{kernel, one_thread};

/// It opens when it is dropped, or after half a minute, so that a wait for it fails and never hangs.
pub struct Gate {
    _opener: Sender<()>,
    passed: Event,
    word: Pinned<u32>,
}

impl Gate {
    pub fn on(stream: &Stream) -> hipkiln::Result<Gate> {
        let mut word = stream.device().pinned::<u32>(1)?;
        let is_open = unsafe { AtomicU32::from_ptr(word.write()?.as_mut_ptr()) };
        let gate = kernel(stream.device(), "gate/gate")?;
        unsafe { gate.launch_on(stream, one_thread(), (word.slice(..)?,))? };
        let (opener, dropped) = mpsc::channel();
        // Dropping the word waits for the kernel, and so for this store.
        std::thread::spawn(move || {
            _ = dropped.recv_timeout(Duration::from_secs(30));
            is_open.store(1, SeqCst);
        });
        Ok(Gate {
            _opener: opener,
            passed: stream.record()?,
            word,
        })
    }

    /// Opens it without waiting. Gives the event that follows it, and memory that must outlive it.
    pub fn open(self) -> (Event, Pinned<u32>) {
        (self.passed, self.word)
    }

    #[track_caller]
    pub fn assert_closed(&self) {
        assert!(
            !self.passed.is_done().unwrap(),
            "something has waited for the stream"
        );
    }
}
