//! The traces that `hipkiln run` leaves in the environment as it intercepts clang.

/// While this names hipkiln, `hipkiln run` leads each start of clang for HIP to the launcher.
pub const INTERCEPT_VARIABLE: &str = "HIPKILN_INTERCEPT";

/// The name of the library that it preloads.
pub const INTERCEPT_LIBRARY: &str = "hipkiln-intercept.so";

/// A value of `LD_PRELOAD` without that library, which has no effect on what a compiler makes.
pub fn without_intercept(list: &str) -> String {
    let mut others = Vec::new();
    for library in list.split([':', ' ']) {
        if !library.is_empty() && !library.ends_with(INTERCEPT_LIBRARY) {
            others.push(library);
        }
    }
    others.join(":")
}
