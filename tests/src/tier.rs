//! The two tiers. A test is in the quick one unless it lies in a module named `full`.

/// Whether `tools/test quick` has started this run.
pub(crate) fn is_quick() -> bool {
    std::env::var_os("HIPKILN_TEST_TIER").is_some_and(|tier| tier == "quick")
}

/// The path of the running test, after which the test runner names its thread.
pub(crate) fn test_name() -> Option<String> {
    std::thread::current().name().map(String::from)
}

/// Fails a test of the quick tier. It does so in a full run too, so that the author is the one to
/// find out, rather than someone who has installed less.
#[track_caller]
pub(crate) fn require_full(what: &str) {
    let is_full = match test_name() {
        Some(name) => name.contains("::full::"),
        // A thread that a test has started has no name.
        None => !is_quick(),
    };
    assert!(
        is_full,
        "the quick tier does without {what}: move this test into a module named `full`"
    );
}
