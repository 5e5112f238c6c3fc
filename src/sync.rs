//! Small helpers for locks and threads.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Locks a mutex whose contents stay whole even if a holder panicked.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The value of a joined thread or a caught call. If that panicked, the panic goes on here.
pub(crate) fn resume_panic<T>(outcome: std::thread::Result<T>) -> T {
    match outcome {
        Ok(value) => value,
        Err(panic) => std::panic::resume_unwind(panic),
    }
}
