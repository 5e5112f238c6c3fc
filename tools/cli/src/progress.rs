//! Shows a build as it goes: a bar on a terminal, plain lines elsewhere.

use std::io::IsTerminal;

use hipkiln_build::Progress;
use hipkiln_engine::{Event, Job, format_seconds};
use indicatif::{ProgressBar, ProgressStyle};

use hipkiln_io::output::tell;

/// A build with more jobs than this prints a line for some of them only.
const MOST_LINES: usize = 1000;

pub fn for_stderr(quiet: bool) -> Box<dyn Progress> {
    let capable = std::env::var_os("TERM").is_some_and(|term| term != "dumb");
    match (quiet, capable && std::io::stderr().is_terminal()) {
        (true, _) => Box::new(tell_news),
        (_, true) => Box::new(Bar(None)),
        _ => Box::new(lines),
    }
}

/// Prints what is to be seen however progress is shown.
pub fn tell_news(event: Event) {
    match event {
        Event::Note(note) => tell(format_args!("hipkiln: {note}")),
        Event::Message(message) => tell(format_args!("hipkiln: {message}")),
        Event::Done(report) => tell(format_args!("hipkiln: {report}")),
        _ => {}
    }
}

fn name(job: &Job) -> String {
    let node = job
        .node
        .as_ref()
        .map(|node| format!(" on {node}"))
        .unwrap_or_default();
    format!("{} {} {}{node}", job.kind, job.module, job.target)
}

fn lines(event: Event) {
    let Event::Finished(job, status) = event else {
        return tell_news(event);
    };
    if job.failed
        || status.done == status.total
        || status.done % status.total.div_ceil(MOST_LINES) == 0
    {
        let outcome = if job.failed {
            "failed".into()
        } else {
            format_seconds(job.wall_seconds)
        };
        tell(format_args!(
            "[{}/{}] {} ({outcome})",
            status.done,
            status.total,
            name(job)
        ));
    }
}

/// Drawn on events only: a ticking bar would wake a build that is waiting for a token.
struct Bar(Option<ProgressBar>);

impl Progress for Bar {
    fn event(&mut self, event: Event) {
        match (event, &self.0) {
            (Event::Started(job, status) | Event::Finished(job, status), _) => {
                let bar = self.0.get_or_insert_with(|| {
                    let style = ProgressStyle::with_template("[{bar:24}] {pos}/{len} {wide_msg}");
                    ProgressBar::new(0)
                        .with_style(style.expect("the template is sound").progress_chars("=> "))
                });
                let eta = status
                    .left
                    .map_or("?".into(), |left| format_seconds(left.as_secs_f64()));
                bar.update(|state| {
                    state.set_len(status.total as u64);
                    state.set_pos(status.done as u64);
                });
                bar.set_message(format!("ETA {eta}  {}", name(job)));
            }
            (event @ Event::Done(_), _) => {
                self.clear();
                tell_news(event);
            }
            (event, Some(bar)) => bar.suspend(|| tell_news(event)),
            (event, None) => tell_news(event),
        }
    }
}

impl Bar {
    fn clear(&mut self) {
        self.0.take().inspect(|bar| bar.finish_and_clear());
    }
}

impl Drop for Bar {
    fn drop(&mut self) {
        self.clear();
    }
}
