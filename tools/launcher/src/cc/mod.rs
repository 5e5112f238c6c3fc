//! `hipkiln cc`: reads the line, rewrites it, launches it, and else passes it through.

mod held_output;
mod pass_through;

use std::ffi::OsString;
use std::process::exit;

use hipkiln_engine::Event;
use hipkiln_engine::base::variables::Variables;
use hipkiln_io::output::tell;

use crate::launch::{Launched, Reason, launch, log_declined};
use crate::line::Invocation;
use crate::other_cache;
use crate::rewrite::{map_paths, rewrite};

/// Does what `command`, a compiler and its arguments, would do. If the compiler fails, this process
/// ends as that would have.
pub fn run(command: &[OsString]) -> anyhow::Result<()> {
    let variables = Variables::of_process();
    let (caches, command) = other_cache::split(command);
    if variables.switch("HIPKILN_DISABLE")? == Some(true) {
        log_declined(command, &variables, &Reason::Disabled);
        pass_through::exec(other_cache::command(caches, command));
    }

    let mut invocation = Invocation::read(command, &variables);
    let follow_up = rewrite(&mut invocation, &variables, &mut show)?;
    map_paths(&mut invocation, &variables, &mut show)?;
    let has_other_cache = other_cache::is_at_hand(caches, &invocation.command);
    match launch(&invocation, has_other_cache, &variables, &mut show)? {
        Launched::Compiled => {}
        Launched::Failed => exit(1),
        Launched::Declined => {
            let compiler = other_cache::command(caches, &invocation.command);
            pass_through::run(compiler, &invocation.line, follow_up.is_some());
        }
    }
    if let Some(follow_up) = follow_up {
        follow_up.run(&mut show)?;
    }
    Ok(())
}

/// Editors and build tools read the compiler's messages, so they get no heading.
fn show(event: Event) {
    match event {
        Event::Message(message) => tell(message.text.trim_end()),
        Event::Note(note) => tell(format_args!("hipkiln: {note}")),
        _ => {}
    }
}
