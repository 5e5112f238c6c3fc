//! The executor, the cache, observed inputs, and the shortcuts through clang's steps.

mod cache;
mod eviction;
mod faults;
mod foreign_files;
mod hidden_inputs;
mod moved;
mod remote;
mod remote_faults;
mod stages;
mod stale;
mod switches;
mod targets;
mod temporaries;

mod full {
    mod generated;
    mod headers;
    mod lost_state;
    mod named_headers;
}
