//! Reads sources as text, to choose the headers to precompile and to guard them. What a job
//! depends on is never taken from here.

mod guard;
pub mod leading;
mod lexer;
pub mod scan;
mod scans;
pub mod words;

pub use self::scans::Scans;
