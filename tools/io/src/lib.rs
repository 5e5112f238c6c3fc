//! How hipkiln's commands read their input, write results and print.

pub mod destination;
pub mod environment;
pub mod input;
pub mod output;
pub mod status;
