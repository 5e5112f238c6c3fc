//! Shows a report as text, as a page or as a trace.

mod charts;
pub mod page;
pub mod text;
pub mod trace;
