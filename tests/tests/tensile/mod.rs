//! Tensile's logic, and the Python hook with real joblib, make and clang.

mod helpers;
mod logic;

mod full {
    mod deferring;
    mod hook;
    mod kernels;
    mod pruning;
    mod python;
    mod server;
    mod whole_run;
    mod workers;
}
