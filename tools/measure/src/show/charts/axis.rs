//! The frame that all the charts share.

use std::io::{self, Write};

/// Where the plot lies in a drawing. Labels go to its left.
pub const LEFT: f64 = 64.0;
pub const WIDTH: f64 = 1000.0;
pub const TOP: f64 = 8.0;

pub struct TimeAxis {
    pub end_seconds: f64,
}

impl TimeAxis {
    /// Turns seconds into a place.
    pub fn x(&self, seconds: f64) -> f64 {
        LEFT + WIDTH * (seconds / self.end_seconds).min(1.0)
    }

    /// Begins a drawing with its grid, for a plot of this height.
    pub fn open(&self, height: f64, label: &str, out: &mut dyn Write) -> io::Result<()> {
        let bottom = TOP + height;
        writeln!(
            out,
            "<svg viewBox=\"0 0 {} {}\" role=img aria-label={label}>",
            LEFT + WIDTH + 16.0,
            bottom + 18.0
        )?;
        let (unit_seconds, unit) = match self.end_seconds {
            ..300.0 => (1.0, "s"),
            ..18000.0 => (60.0, "min"),
            _ => (3600.0, "h"),
        };
        let end = self.end_seconds / unit_seconds;
        let step = round_step(end / 10.0);
        let decimals = (-step.log10()).ceil().max(0.0) as usize;
        for count in 0..=(end / step) as usize {
            let tick = count as f64 * step;
            let x = self.x(tick * unit_seconds);
            writeln!(
                out,
                "<line x1={x:.1} x2={x:.1} y1={TOP} y2={bottom} />\
                 <text x={x:.1} y={} text-anchor=middle>{tick:.decimals$} {unit}</text>",
                bottom + 14.0
            )?;
        }
        Ok(())
    }
}

/// Rounds up to 1, 2 or 5 times a power of ten.
fn round_step(rough: f64) -> f64 {
    let power = 10f64.powf(rough.log10().floor());
    for factor in [1.0, 2.0, 5.0] {
        if factor * power >= rough {
            return factor * power;
        }
    }
    10.0 * power
}
