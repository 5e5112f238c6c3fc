//! `hipkiln serve-kernel`, which a running program calls for a part that it cannot find.
//!
//! Installed programs call every later release in this way: the container or the module is the
//! standard input, and the part is the standard output, after a `!` if the compiler has to start.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, bail, ensure};
use hipkiln_engine::Event;
use hipkiln_engine::base::variables::Variables;
use hipkiln_engine::events::journal::Journal;
use hipkiln_engine::graph::Job;
use hipkiln_io::input::read_rest;
use hipkiln_io::output::tell;
use hipkiln_jobs::Lock;

use crate::container::Container;
use crate::generate::Generate;
use crate::module::{Library, Module};
use crate::session::{Session, users_cache};

/// `holder` is the program or library that asks, or the folder of its module.
pub fn run(pass: &str, symbol: &str, holder: &Path) -> anyhow::Result<()> {
    let mut input = Vec::new();
    read_rest(io::stdin(), None, &mut input)?;
    let library = Module::read(&input)?.map(|module| Library {
        folder: holder.into(),
        modules: vec![Arc::new(module)],
    });
    let job = || match &library {
        Some(library) => library.job_at_first_use(pass, symbol),
        None => job_for(&input, pass, symbol),
    };

    let variables = Variables::of_process();
    let may_generate = variables.switch("HIPKILN_GENERATE")?.unwrap_or(true);
    let mut session = Session::alone(&variables, users_cache())?;

    session.options.dry_run = true;
    if answer(&session, job()?)? {
        return Ok(());
    }
    ensure!(
        may_generate,
        "no cache has {symbol}, and HIPKILN_GENERATE is off"
    );
    // Of all the ranks that share the cache, one generates it and the others then find it.
    let place = (session.key(&job()?)?.short() >> 2) as i64;
    let lock_file = session.context.state.lock_file("kernels");
    let _turn = lock_file.and_then(|file| Lock::wait(&file, place).ok());
    session.options.dry_run = false;
    ensure!(answer(&session, job()?)?, "cannot generate {symbol}");
    Ok(())
}

fn job_for(input: &[u8], id: &str, symbol: &str) -> anyhow::Result<Job> {
    let container = Container::all_in(input)?.pop();
    let container = Arc::new(container.context("only a program with deferred kernels calls this")?);
    let Some(number) = container.passes.iter().position(|pass| pass.id == id) else {
        bail!("{} is damaged; install or build it again", container.source);
    };
    let pass = &container.passes[number];
    ensure!(
        container.is_whole() || pass.symbols().any(|own| own == symbol),
        "{} does not define {symbol} for {}; define it for the host and the device alike",
        container.source,
        pass.target
    );
    Ok(Generate::new(&container, number, BTreeSet::from([symbol])).job())
}

/// Says whether there was a part to write.
fn answer(session: &Session, job: Job) -> anyhow::Result<bool> {
    let mut hear = |event: Event| match event {
        Event::Started(..) => _ = write(b"!"),
        Event::Message(message) => tell(format_args!("hipkiln: {message}")),
        _ => {}
    };
    let progress = &mut Journal::named(&mut hear);
    let mut part = None;
    let report = session.run([job], progress, |_, bytes| {
        part = Some(bytes.to_vec());
        Ok(())
    })?;
    hipkiln_engine::Progress::event(progress, Event::Done(&report));
    if let Some(part) = &part {
        write(part)?;
    }
    Ok(part.is_some())
}

fn write(bytes: &[u8]) -> io::Result<()> {
    let mut out = io::stdout();
    out.write_all(bytes)?;
    out.flush()
}
