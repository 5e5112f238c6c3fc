//! Turns INT, TERM and HUP into a wake-up, so that tokens and children can be dealt with.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::atomic::{AtomicI32, Ordering};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use rustix::event::{EventfdFlags, eventfd};

static CAUGHT: AtomicI32 = AtomicI32::new(0);
static BELL: OnceLock<OwnedFd> = OnceLock::new();

/// A process has one set of handlers and one implicit token, so its pools take turns.
static TURN: Mutex<()> = Mutex::new(());

/// While this lives, the signals are caught.
pub(crate) struct Signals {
    previous: Vec<(i32, libc::sigaction)>,
    bell: &'static OwnedFd,
    _turn: MutexGuard<'static, ()>,
}

extern "C" fn handle(signal: i32) {
    CAUGHT.store(signal, Ordering::SeqCst);
    ring();
}

/// Wakes the thread that sleeps on [`Signals::bell`]. Safe in a signal handler.
pub(crate) fn ring() {
    if let Some(bell) = BELL.get() {
        // It only fails when the counter is full, and then the sleeper wakes anyway.
        let _ = rustix::io::write(bell, &1u64.to_ne_bytes());
    }
}

/// The signal that has arrived, if any.
pub(crate) fn caught() -> Option<i32> {
    Some(CAUGHT.load(Ordering::SeqCst)).filter(|&signal| signal != 0)
}

impl Signals {
    pub fn catch() -> io::Result<Signals> {
        let turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        let fresh = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?;
        let bell = BELL.get_or_init(|| fresh);
        CAUGHT.store(0, Ordering::SeqCst);
        let mut previous = Vec::new();
        for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP] {
            // SAFETY: all zeroes is a valid sigaction, and the handler only stores and writes.
            unsafe {
                let [mut old, mut new]: [libc::sigaction; 2] = std::mem::zeroed();
                libc::sigaction(signal, std::ptr::null(), &mut old);
                // What `nohup` ignores stays ignored.
                if old.sa_sigaction != libc::SIG_IGN {
                    new.sa_sigaction = handle as extern "C" fn(i32) as usize;
                    new.sa_flags = libc::SA_RESTART;
                    libc::sigaction(signal, &new, std::ptr::null_mut());
                    previous.push((signal, old));
                }
            }
        }
        Ok(Signals { previous, bell, _turn: turn })
    }

    /// Readable after a signal or a [`ring`], until [`Signals::silence`].
    pub fn bell(&self) -> BorrowedFd<'_> {
        self.bell.as_fd()
    }

    pub fn silence(&self) {
        let _ = rustix::io::read(self.bell, &mut [0; 8]);
    }
}

impl Drop for Signals {
    fn drop(&mut self) {
        for (signal, action) in &self.previous {
            // SAFETY: this is the action that the system reported before ours replaced it.
            unsafe { libc::sigaction(*signal, action, std::ptr::null_mut()) };
        }
    }
}

/// Ends this process by `signal`, so that the calling shell or make sees why it ended.
pub fn die_of(signal: i32) -> ! {
    // SAFETY: restoring the default action and raising a signal touch no memory.
    unsafe {
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
    }
    std::process::exit(128 + signal)
}
