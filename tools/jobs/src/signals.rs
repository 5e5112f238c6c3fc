//! Turns INT, TERM, HUP and QUIT into a wake-up, so that tokens and children can be dealt with.
//!
//! It calls `sigaction` itself, as a pool must give its caller's actions back when it ends:
//! signal-hook cannot, and nix would be one more crate for every build script, with calls that are
//! just as unsafe.

use std::io;
use std::marker::PhantomData;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::atomic::{AtomicI32, Ordering};
use std::sync::{Condvar, Mutex, MutexGuard, OnceLock, PoisonError};
use std::thread::{self, ThreadId};

use crate::wakeup::Wakeup;

static CAUGHT: AtomicI32 = AtomicI32::new(0);
static WAKEUPS: OnceLock<Wakeups> = OnceLock::new();

/// A process has one set of handlers and one implicit token, so only one thread at a time may have
/// pools. That thread may have several, because it could never finish waiting for itself.
static OWNER: Mutex<Option<Owner>> = Mutex::new(None);
static OWNER_LEFT: Condvar = Condvar::new();

struct Wakeups {
    /// Set by a signal and by [`wake`], and cleared by the queue that it wakes.
    queue: Wakeup,
    /// Set by a signal and left set, so that it wakes any number of threads.
    interrupted: Wakeup,
}

struct Owner {
    thread: ThreadId,
    /// How many [`Signals`] that thread has.
    count: usize,
    /// The actions that ours replaced.
    previous: Vec<(i32, libc::sigaction)>,
}

/// While this lives, the signals are caught.
pub(crate) struct Signals {
    wakeups: &'static Wakeups,
    /// Whether this thread already had one when this was made.
    pub nested: bool,
    /// Like a lock's guard, it must stay on the thread that is recorded as its owner.
    _not_send: PhantomData<MutexGuard<'static, ()>>,
}

extern "C" fn handle(signal: i32) {
    CAUGHT.store(signal, Ordering::SeqCst);
    if let Some(wakeups) = WAKEUPS.get() {
        wakeups.interrupted.set();
        wakeups.queue.set();
    }
}

/// Wakes the queue, which sleeps on [`Signals::wakeup`].
pub(crate) fn wake() {
    if let Some(wakeups) = WAKEUPS.get() {
        wakeups.queue.set();
    }
}

/// The signal that has arrived, if any.
pub(crate) fn caught() -> Option<i32> {
    Some(CAUGHT.load(Ordering::SeqCst)).filter(|&signal| signal != 0)
}

impl Signals {
    /// Waits until no other thread catches the signals.
    pub fn catch() -> io::Result<Signals> {
        let thread = thread::current().id();
        let mut owner = OWNER.lock().unwrap_or_else(PoisonError::into_inner);
        while owner.as_ref().is_some_and(|owner| owner.thread != thread) {
            owner = OWNER_LEFT
                .wait(owner)
                .unwrap_or_else(PoisonError::into_inner);
        }
        let fresh = Wakeups {
            queue: Wakeup::new()?,
            interrupted: Wakeup::new()?,
        };
        let wakeups = WAKEUPS.get_or_init(|| fresh);
        let nested = owner.is_some();
        match &mut *owner {
            Some(owner) => owner.count += 1,
            None => {
                CAUGHT.store(0, Ordering::SeqCst);
                wakeups.interrupted.clear();
                *owner = Some(Owner {
                    thread,
                    count: 1,
                    previous: install_handlers(),
                });
            }
        }
        Ok(Signals {
            wakeups,
            nested,
            _not_send: PhantomData,
        })
    }

    /// Set after a signal or a call of [`wake`].
    pub fn wakeup(&self) -> &Wakeup {
        &self.wakeups.queue
    }

    /// Readable once a signal has arrived.
    pub fn interrupted(&self) -> BorrowedFd<'_> {
        self.wakeups.interrupted.as_fd()
    }
}

/// Returns the actions that it replaced.
fn install_handlers() -> Vec<(i32, libc::sigaction)> {
    let mut previous = Vec::new();
    for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGQUIT] {
        // SAFETY: all zeroes is a valid sigaction, and the handler only stores and writes.
        unsafe {
            let [mut old, mut new]: [libc::sigaction; 2] = std::mem::zeroed();
            libc::sigaction(signal, std::ptr::null(), &mut old);
            // A signal that the caller ignores, as `nohup` does, is meant not to end the build.
            if old.sa_sigaction != libc::SIG_IGN {
                new.sa_sigaction = handle as extern "C" fn(i32) as usize;
                new.sa_flags = libc::SA_RESTART;
                libc::sigaction(signal, &new, std::ptr::null_mut());
                previous.push((signal, old));
            }
        }
    }
    previous
}

impl Drop for Signals {
    fn drop(&mut self) {
        let mut guard = OWNER.lock().unwrap_or_else(PoisonError::into_inner);
        let Some(owner) = &mut *guard else { return };
        owner.count -= 1;
        if owner.count > 0 {
            return;
        }
        for (signal, action) in &owner.previous {
            // SAFETY: this is the action that the system reported before ours replaced it.
            unsafe { libc::sigaction(*signal, action, std::ptr::null_mut()) };
        }
        *guard = None;
        OWNER_LEFT.notify_all();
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
