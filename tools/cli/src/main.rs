//! The `hipkiln` command.

fn main() {}
