//! Shows how far a search has come.

use std::io::IsTerminal;
use std::time::{Duration, Instant};

use hipkiln_io::output::tell;
use indicatif::{ProgressBar, ProgressStyle};

const BAR_STEPS: u64 = 1000;
const LONGEST_SILENCE: Duration = Duration::from_secs(60);

pub enum Progress {
    Bar(ProgressBar),
    /// Without a terminal: a line after a second, and then ever more seldom.
    Lines {
        start: Instant,
        next: Duration,
    },
}

impl Progress {
    pub fn start() -> Progress {
        if !std::io::stderr().is_terminal() {
            return Progress::Lines {
                start: Instant::now(),
                next: Duration::from_secs(1),
            };
        }
        let style = ProgressStyle::with_template("[{bar:24}] {percent}% ETA {eta}");
        let style = style.expect("the template is sound").progress_chars("=> ");
        Progress::Bar(ProgressBar::new(BAR_STEPS).with_style(style))
    }

    /// `share` goes from 0 to 1.
    pub fn show(&mut self, share: f64) {
        match self {
            Progress::Bar(bar) => bar.set_position((share * BAR_STEPS as f64) as u64),
            Progress::Lines { start, next } => {
                let elapsed = start.elapsed();
                if elapsed >= *next {
                    let percent = (share * 100.0).floor();
                    tell(format_args!("hipkiln: {percent:.0}% compared"));
                    *next = elapsed + elapsed.min(LONGEST_SILENCE);
                }
            }
        }
    }
}
