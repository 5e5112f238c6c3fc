//! Shows a build as it goes: a bar on a terminal, plain lines elsewhere.

use std::io::IsTerminal;

use hipkiln_build::Progress;
use hipkiln_engine::{Event, Job, Status, format_seconds};
use hipkiln_io::output::tell;
use indicatif::{ProgressBar, ProgressStyle};

/// A build with more jobs than this prints a line for some of them only.
const MOST_LINES: usize = 1000;

pub fn for_stderr(quiet: bool) -> Box<dyn Progress> {
    if quiet {
        return Box::new(tell_news);
    }
    let can_draw = std::env::var_os("TERM").is_some_and(|term| term != "dumb");
    if can_draw && std::io::stderr().is_terminal() {
        return Box::new(Bar(None));
    }
    Box::new(lines)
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
    let name = format!("{} {} {}", job.kind, job.module, job.target);
    match &job.node {
        Some(node) => format!("{name} on {node}"),
        None => name,
    }
}

fn lines(event: Event) {
    let Event::Finished(job, status) = event else {
        return tell_news(event);
    };
    let Status { done, total, .. } = status;
    if job.failed {
        tell(format_args!("[{done}/{total}] {} (failed)", name(job)));
    } else if done == total || done % total.div_ceil(MOST_LINES) == 0 {
        let time = format_seconds(job.wall_seconds);
        tell(format_args!("[{done}/{total}] {} ({time})", name(job)));
    }
}

/// Drawn on events only: a ticking bar would wake a build that is waiting for a token.
struct Bar(Option<ProgressBar>);

impl Progress for Bar {
    fn event(&mut self, event: Event) {
        match event {
            Event::Started(job, status) | Event::Finished(job, status) => self.draw(job, status),
            Event::Done(_) => {
                self.clear();
                tell_news(event);
            }
            _ => match &self.0 {
                Some(bar) => bar.suspend(|| tell_news(event)),
                None => tell_news(event),
            },
        }
    }
}

impl Bar {
    fn draw(&mut self, job: &Job, status: Status) {
        let bar = self.0.get_or_insert_with(new_bar);
        bar.update(|state| {
            state.set_len(status.total as u64);
            state.set_pos(status.done as u64);
        });
        let eta = match status.left {
            Some(left) => format_seconds(left.as_secs_f64()),
            None => "?".into(),
        };
        bar.set_message(format!("ETA {eta}  {}", name(job)));
    }

    fn clear(&mut self) {
        if let Some(bar) = self.0.take() {
            bar.finish_and_clear();
        }
    }
}

fn new_bar() -> ProgressBar {
    let template = "[{bar:24}] {pos}/{len} {wide_msg}";
    let style = ProgressStyle::with_template(template).expect("the template is sound");
    ProgressBar::new(0).with_style(style.progress_chars("=> "))
}

impl Drop for Bar {
    fn drop(&mut self) {
        self.clear();
    }
}
