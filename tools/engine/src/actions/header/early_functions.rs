//! Watches a compile for the *early functions*: the few templates that clang's wrapper instantiates
//! as it is precompiled, and that device code can call.
//!
//! A plain compile instantiates them at its end, and so generates them in another order. A compile
//! that generates one is therefore repeated without the precompiled header.

/// The front end's options that make LLVM print any of these functions before it first changes it.
/// The first pass is the first of an optimising compile, and the second is in every compile.
pub fn watch_for(symbols: &[&str]) -> Vec<String> {
    if symbols.is_empty() {
        return Vec::new();
    }
    let filter = format!("-filter-print-funcs={}", symbols.join(","));
    let options = [
        "-mllvm",
        "-print-before=annotation2metadata,always-inline",
        "-mllvm",
        &filter,
    ];
    options.map(String::from).into()
}

/// Whether a compile that had those options and printed this has generated one of the functions.
pub fn were_seen(printed: &str) -> bool {
    printed.contains("*** IR Dump Before ")
}
