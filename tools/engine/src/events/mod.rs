//! What a build says of itself: its progress, its journal and its report.

pub mod history;
pub mod journal;
pub mod label;
pub mod progress;
pub mod report;
pub mod reporter;
