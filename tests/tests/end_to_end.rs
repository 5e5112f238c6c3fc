//! The end-to-end tests, with a folder for each crate or part of the product.
//!
//! They are one program, so that it is linked once and no core waits for the last test of another.
//! Those in a module named `full` are left out by `tools/test quick`.

mod build;
mod engine;
mod harness;
mod install;
mod io;
mod jobs;
mod launcher;
mod layers;
mod manual;
mod measure;
mod object;
mod ondemand;
mod released;
mod runtime;
mod tensile;
mod workloads;
