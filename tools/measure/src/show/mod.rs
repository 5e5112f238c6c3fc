//! Shows a report as text, as JSON, as a page or as a trace.

mod charts;
mod html;
pub mod json;
pub mod page;
mod summary;
mod tables;
pub mod text;
pub mod trace;
