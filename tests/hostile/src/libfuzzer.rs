//! Hands a property to libFuzzer, from inside a test.

use std::ffi::{CString, c_char, c_int};
use std::sync::OnceLock;

use crate::Property;

static PROPERTY: OnceLock<Property> = OnceLock::new();

unsafe extern "C" {
    fn LLVMFuzzerRunDriver(
        count: &mut c_int,
        arguments: &mut *const *const c_char,
        each: unsafe extern "C" fn(*const u8, usize) -> c_int,
    ) -> c_int;
}

/// A panic cannot leave this function, so it aborts, and libFuzzer saves the input.
unsafe extern "C" fn each(bytes: *const u8, len: usize) -> c_int {
    // SAFETY: libFuzzer passes a buffer of this length, which is never null.
    PROPERTY.wait()(unsafe { std::slice::from_raw_parts(bytes, len) });
    0
}

/// Ends the process if `HIPKILN_FUZZ` holds libFuzzer's options; the corpus is `HIPKILN_CORPUS`.
pub fn run(samples: &[&[u8]], property: Property) {
    let Ok(options) = std::env::var("HIPKILN_FUZZ") else {
        return;
    };
    let corpus = std::env::var("HIPKILN_CORPUS").unwrap();
    for (number, sample) in samples.iter().enumerate() {
        std::fs::write(format!("{corpus}/sample-{number}"), sample).unwrap();
    }
    PROPERTY.get_or_init(|| property);
    let failures = format!("-artifact_prefix={corpus}-");
    let words = ["fuzz", &corpus, &failures]
        .into_iter()
        .chain(options.split_whitespace());
    let words: Vec<CString> = words.map(|word| CString::new(word).unwrap()).collect();
    let pointers: Vec<_> = words
        .iter()
        .map(|word| word.as_ptr())
        .chain([std::ptr::null()])
        .collect();
    let (mut count, mut arguments) = (words.len() as c_int, pointers.as_ptr());
    // SAFETY: the arguments are C strings that outlive the call.
    std::process::exit(unsafe { LLVMFuzzerRunDriver(&mut count, &mut arguments, each) });
}
