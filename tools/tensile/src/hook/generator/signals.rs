//! Keeps this process alive for as long as its generator, which cannot go on without its tracer.

use std::sync::atomic::{AtomicI32, Ordering};

use libc::c_int;

/// The generator's first process. It is 0 once that has ended.
static GENERATOR: AtomicI32 = AtomicI32::new(0);

/// A terminal sends its signals to both processes, and the others are passed on.
pub fn pass_on_to(generator: i32) {
    extern "C" fn pass_on(signal: c_int) {
        let generator = GENERATOR.load(Ordering::Relaxed);
        if generator > 0 && matches!(signal, libc::SIGTERM | libc::SIGHUP) {
            // SAFETY: `kill` may be called in a handler.
            unsafe { libc::kill(generator, signal) };
        }
    }
    GENERATOR.store(generator, Ordering::Relaxed);
    for signal in [libc::SIGINT, libc::SIGQUIT, libc::SIGTERM, libc::SIGHUP] {
        // SAFETY: the handler only loads an atomic and calls `kill`.
        unsafe { libc::signal(signal, pass_on as *const () as usize) };
    }
}

pub fn stop_passing_on() {
    GENERATOR.store(0, Ordering::Relaxed);
}
