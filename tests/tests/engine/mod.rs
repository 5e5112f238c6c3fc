//! The executor, the cache, observed inputs, and the shortcuts through clang's steps.

mod cache;
mod faults;
mod foreign_files;
mod remote_faults;
mod stages;
mod stale;
mod switches;
mod targets;
mod temporaries;

mod full {
    mod eviction;
    mod generated;
    mod headers;
    mod hidden_inputs;
    mod lost_state;
    mod moved;
    mod named_headers;
    mod remote;
}
