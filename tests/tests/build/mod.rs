//! `hipkiln build`, the manifest, build scripts, and the compile for `host`.

mod basics;
mod generators;
mod manifest;
mod plan;
mod prebuilt;
mod target_flags;

mod full {
    mod bindings;
    mod cargo;
    mod doctor;
    mod hip_functions;
    mod launch_code;
    mod portable;
    mod publishing;
    mod rocprim;
}
