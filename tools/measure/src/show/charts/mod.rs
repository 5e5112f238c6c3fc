//! The page's drawings, as inline SVG on one time axis.

mod axis;
mod jobs;
mod usage;

use std::io::{self, Write};

use self::axis::TimeAxis;
use crate::report::{Saved, timeline};

/// Draws the jobs, the cores and the memory, each under its heading.
pub fn write(saved: &Saved, out: &mut dyn Write) -> io::Result<()> {
    let axis = TimeAxis {
        end_seconds: timeline::end_seconds(saved),
    };
    jobs::write(saved, &axis, out)?;
    usage::write(saved, &axis, out)
}
