//! Our flags for the system's C++ compiler, and what must be known of the user's.

use hipkiln_engine::clang::flags::takes_next_word;

/// How the options start that instrument code, without their dashes.
const INSTRUMENTING_PREFIXES: [&str; 6] = [
    "fsanitize",
    "fprofile",
    "fcs-profile",
    "fcoverage",
    "fmemory-profile",
    "fxray",
];

/// Whole options that do so too.
const INSTRUMENTING_OPTIONS: [&str; 5] = [
    "coverage",
    "ftest-coverage",
    "fcondition-coverage",
    "p",
    "pg",
];

/// The flags that affect preprocessing or code. `include` is the folder of our headers.
pub fn flags(include: &str) -> Vec<String> {
    // A GPU has no errno and no traps. Without fusing, every CPU gives the same result.
    // An attribute that the compiler does not know would change what the kernel means.
    // Kernels unpack a wide load through a pointer of another type, which g++ would drop.
    let fixed = "-x c++ -std=gnu++17 -O3 -fPIC -fvisibility=hidden -fno-exceptions -fno-rtti \
                 -fno-strict-aliasing \
                 -fno-math-errno -fno-trapping-math -ffp-contract=off -Werror=attributes \
                 -Wno-psabi -include hip/hip_runtime.h";
    let hidden = prefix_map(include, "hipkiln");
    arguments(&[], fixed, &["-isystem", include, &hidden])
}

/// Keeps a folder's path, which varies from build to build, out of the debug sections.
pub(super) fn prefix_map(folder: &str, instead: &str) -> String {
    format!("-ffile-prefix-map={folder}={instead}")
}

/// `flags`, then the `options` between spaces, then the `rest`, whose words may hold spaces.
pub(super) fn arguments(flags: &[String], options: &str, rest: &[&str]) -> Vec<String> {
    let mut arguments = flags.to_vec();
    arguments.extend(options.split(' ').map(String::from));
    arguments.extend(rest.iter().copied().map(String::from));
    arguments
}

/// The flags that instrument the code, and the others. An option's value stays with its option.
pub(super) fn split_instrumenting(flags: &[String]) -> (Vec<String>, Vec<String>) {
    let mut instrumenting = Vec::new();
    let mut others = Vec::new();
    let mut flags = flags.iter();
    while let Some(flag) = flags.next() {
        if instruments(flag) {
            instrumenting.push(flag.clone());
        } else {
            others.push(flag.clone());
        }
        if takes_next_word(flag) {
            others.extend(flags.next().cloned());
        }
    }
    (instrumenting, others)
}

/// Whether a flag is for sanitizers, coverage or profiling, whose code needs a library to run.
fn instruments(flag: &str) -> bool {
    if !flag.starts_with('-') {
        return false;
    }
    let option = flag.trim_start_matches('-').replacen("fno-", "f", 1);
    if option.starts_with("shared-lib") || option.starts_with("static-lib") {
        return option.ends_with("san");
    }
    INSTRUMENTING_OPTIONS.contains(&option.as_str())
        || INSTRUMENTING_PREFIXES
            .iter()
            .any(|prefix| option.starts_with(prefix))
}

pub(super) fn is_sanitizer(flag: &str) -> bool {
    flag.starts_with("-fsanitize")
}

/// Whether the compiler's or the module's files for gcov will lie beside the object file.
pub(super) fn is_for_gcov(flag: &str) -> bool {
    matches!(
        flag,
        "--coverage" | "-coverage" | "-ftest-coverage" | "-fprofile-arcs" | "-fprofile-generate"
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_flags_that_instrument_reach_the_link() {
        let words = |text: &str| arguments(&[], text, &[]);
        let linked = "-fsanitize=address -fno-sanitize=vptr -shared-libsan --coverage -pg";
        let others = "-ffast-math -pipe -Xclang -fcoverage-mapping -include coverage";
        let split = split_instrumenting(&words(&format!("{others} {linked}")));
        assert_eq!(split, (words(linked), words(others)));
    }
}
