//! Has the compiler run a line itself.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitStatus, exit};

use hipkiln_engine::INTERCEPT_VARIABLE;
use hipkiln_io::output::tell;
use hipkiln_io::status::{code_of_failed_start, exit_like};
use hipkiln_jobs::Slots;
use rustix::process::{Signal, set_parent_process_death_signal};

use super::held_output::HeldOutput;
use crate::line::{Line, names_stream};

/// Returns only if the compiler has succeeded, and else ends as it does. Unless it `must_return`,
/// the compiler may take this process's place. Below a run, a HIP compile first waits for a slot.
pub(super) fn run(mut compiler: Command, line: &Line, must_return: bool) {
    if line.compiles_hip() || must_return {
        // Any other line may be a wrapper's, which only becomes HIP on its way to clang.
        compiler.env_remove(INTERCEPT_VARIABLE);
    }
    let result = match slots_for(line) {
        Some(slots) => run_on_slot(&mut compiler, &slots),
        None if must_return => run_as_child(&mut compiler),
        None => exec(compiler),
    };
    match result {
        Ok(status) if status.success() => {}
        Ok(status) => exit_like(status),
        Err(error) => not_started(&compiler, &error),
    }
}

/// Replaces this process by the compiler.
pub(super) fn exec(mut compiler: Command) -> ! {
    let error = compiler.exec();
    not_started(&compiler, &error)
}

fn not_started(compiler: &Command, error: &io::Error) -> ! {
    let name = compiler.get_program().to_string_lossy();
    tell(format_args!("hipkiln: error: cannot run {name}: {error}"));
    exit(code_of_failed_start(error))
}

fn slots_for(line: &Line) -> Option<Slots> {
    if !line.compiles_hip() {
        return None;
    }
    // The other end of a pipe may be a compile too, so neither may wait for a turn or hold one.
    if line.words().any(|word| word == "-" || names_stream(word)) {
        return None;
    }
    Slots::inherited()
}

/// The launcher stays to hold the slot. If the compiler inherited it, so would a server that the
/// compiler starts, such as sccache's, and that would never give it back.
fn run_on_slot(compiler: &mut Command, slots: &Slots) -> io::Result<ExitStatus> {
    let output = HeldOutput::new(compiler)?;
    Slots::hide_from(compiler);
    let slot = slots.wait();
    let status = run_as_child(compiler)?;
    drop(slot);
    output.release();
    Ok(status)
}

fn run_as_child(compiler: &mut Command) -> io::Result<ExitStatus> {
    let end_with_us = || Ok(set_parent_process_death_signal(Some(Signal::TERM))?);
    // SAFETY: the closure makes one system call, which is safe between fork and exec.
    unsafe { compiler.pre_exec(end_with_us) }.status()
}
