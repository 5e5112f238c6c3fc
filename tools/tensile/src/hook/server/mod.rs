//! `hipkiln serve-hook`, which the hook starts and asks for tokens, memory and cached results.
//!
//! A server reads requests on its standard input and answers on its standard output.

mod cache;
mod slots;
mod wire;

use std::io;
use std::path::Path;

use hipkiln_jobs::Slots;

use self::slots::Workers;
use self::wire::Reply;

/// Grants tokens to tasks that run in threads. The process must have no other thread yet.
pub fn serve_threads() -> anyhow::Result<()> {
    last_until_input_ends();
    // Threads reserve no memory. A compiler that one of them starts would otherwise wait for ever
    // for the part of the budget that its own caller holds.
    // SAFETY: `main` calls this before the process has any other thread.
    unsafe { std::env::remove_var("HIPKILN_BUDGET") };
    slots::serve(Workers::Threads)
}

/// Grants tokens and memory to tasks that run in worker processes.
pub fn serve_processes() -> anyhow::Result<()> {
    last_until_input_ends();
    slots::serve(Workers::Processes)
}

/// Waits for one of the run's slots, and holds it for a script that no jobserver knows of.
pub fn serve_slot() -> anyhow::Result<()> {
    let _slot = Slots::inherited().map(|slots| slots.wait());
    Reply::Ready { jobs: None }.send();
    io::copy(&mut io::stdin(), &mut io::sink())?;
    Ok(())
}

/// Gets and puts a generator's results in the cache in `folder`.
pub fn serve_cache(folder: &Path) -> anyhow::Result<()> {
    last_until_input_ends();
    cache::serve(folder)
}

/// Python may catch a signal and go on with its tasks, which then still need their tokens. If it
/// dies instead, the server's input ends. So the input alone decides when the server ends.
fn last_until_input_ends() {
    for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGQUIT] {
        // SAFETY: ignoring a signal installs no handler and touches no memory.
        unsafe { libc::signal(signal, libc::SIG_IGN) };
    }
}
