//! The executor, the cache, observed inputs, and the shortcuts through clang's steps.

mod cache;
mod eviction;
mod faults;
mod foreign_files;
mod headers;
mod hidden_inputs;
mod lost_state;
mod moved;
mod named_headers;
mod remote;
mod remote_faults;
mod stages;
mod stale;
mod switches;
mod targets;
mod temporaries;

mod full {
    mod generated;
}
