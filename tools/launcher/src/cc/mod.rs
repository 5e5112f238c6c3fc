//! `hipkiln cc`.

mod held_output;

use std::ffi::OsString;
use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitStatus, exit};

use crate::launch::Launched;
use crate::other_cache;
use crate::rewrite::Rewritten;
use hipkiln_engine::Event;
use hipkiln_jobs::Slots;
use rustix::process::{Signal, set_parent_process_death_signal};

use self::held_output::HeldBack;
use hipkiln_io::output::tell;
use hipkiln_io::status::exit_like;

pub fn run(command: &[OsString]) -> anyhow::Result<()> {
    // Editors and build tools read the compiler's messages, so they get no heading.
    let mut show = |event: Event| match event {
        Event::Message(message) => tell(message.text.trim_end()),
        Event::Note(note) => tell(format_args!("hipkiln: {note}")),
        _ => {}
    };
    let (cache, command) = other_cache::split(command);
    let line = crate::rewrite::rewrite(command, &mut show)?;
    match crate::launch::launch(&line.command, &mut show)? {
        Launched::Compiled => {}
        Launched::Failed => exit(1),
        _ => pass_through(other_cache::command(cache, &line.command), &line),
    }
    if let Some(finish) = &line.finish {
        finish.run(&mut show)?;
    }
    Ok(())
}

/// Returns only if the compiler has succeeded, and else ends as it does. Below a run, a HIP compile
/// first waits for a slot.
fn pass_through(mut compiler: Command, line: &Rewritten) {
    let mut slots = None;
    if line.compiles_hip && !line.names_pipe {
        slots = Slots::inherited();
    }
    if line.compiles_hip || line.finish.is_some() {
        // Any other line may be a wrapper's, which only becomes HIP on its way to clang.
        compiler.env_remove(hipkiln_engine::INTERCEPT_VARIABLE);
    }
    let result = match slots {
        Some(slots) => run_on_slot(&mut compiler, &slots),
        None if line.finish.is_some() => run_as_child(&mut compiler),
        None => Err(compiler.exec()),
    };
    match result {
        Ok(status) if status.success() => {}
        Ok(status) => exit_like(status),
        Err(error) => {
            let name = compiler.get_program().to_string_lossy();
            tell(format_args!("hipkiln: error: cannot run {name}: {error}"));
            // As a shell reports it.
            exit(if error.kind() == io::ErrorKind::NotFound {
                127
            } else {
                126
            })
        }
    }
}

/// The launcher stays to hold the slot. If the compiler inherited it, so would a server that the
/// compiler starts, such as sccache's, and that would never give it back.
fn run_on_slot(compiler: &mut Command, slots: &Slots) -> io::Result<ExitStatus> {
    let held_back = HeldBack::new(compiler)?;
    Slots::hide_from(compiler);
    let slot = slots.wait();
    let status = run_as_child(compiler)?;
    drop(slot);
    held_back.release();
    Ok(status)
}

fn run_as_child(compiler: &mut Command) -> io::Result<ExitStatus> {
    let end_with_us = || Ok(set_parent_process_death_signal(Some(Signal::TERM))?);
    // SAFETY: the closure makes one system call, which is safe between fork and exec.
    unsafe { compiler.pre_exec(end_with_us) }.status()
}
