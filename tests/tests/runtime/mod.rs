//! The runtime: on the host, and on real HIP runtimes over the mock driver.

mod checking;
mod cooperative;

mod full {
    mod hip;
    mod library;
    mod loading;
    mod recipes;
}
