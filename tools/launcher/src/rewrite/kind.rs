//! Tells a HIP line from the other lines that a build gives its compiler.

use std::fs;

use hipkiln_engine::clang::flags::Property;

/// The suffixes that hipcc compiles as HIP.
const HIPCC_SUFFIXES: [&str; 6] = ["cu", "cuh", "cpp", "cc", "cxx", "C"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    /// It has a HIP source, whatever it does with it.
    Compile,
    /// It links HIP objects.
    Link,
    Other,
}

/// The arguments, with each option and its separate value as one item.
pub(super) fn items(mut args: &[String]) -> Vec<&[String]> {
    let mut items = Vec::new();
    while let Some(first) = args.first() {
        let length = if Property::SeparateValue.of(first) {
            args.len().min(2)
        } else {
            1
        };
        let (item, rest) = args.split_at(length);
        items.push(item);
        args = rest;
    }
    items
}

/// The words that are neither an option nor an option's value.
pub(super) fn operands(args: &[String]) -> impl Iterator<Item = &String> {
    items(args)
        .into_iter()
        .map(|item| &item[0])
        .filter(|word| !word.starts_with('-'))
}

pub(super) fn hip_sources(args: &[String], is_hipcc: bool) -> Vec<&str> {
    let mut sources = Vec::new();
    let mut language = "none";
    for item in items(args) {
        let word = item[0].as_str();
        if let Some(joined) = word.strip_prefix("-x") {
            language = item.get(1).map_or(joined, String::as_str);
        } else if word == "-" || !word.starts_with('-') {
            let suffix = word.rsplit_once('.').map_or("", |(_, suffix)| suffix);
            let by_name = suffix == "hip" || is_hipcc && HIPCC_SUFFIXES.contains(&suffix);
            if language == "hip" || language == "none" && by_name {
                sources.push(word);
            }
        }
    }
    sources
}

pub(super) fn of(args: &[String], is_hipcc: bool) -> Kind {
    let items = items(args);
    let has = |option: &str| items.iter().any(|item| item[0] == option);
    if has("-cc1") {
        return Kind::Other;
    }
    if !hip_sources(args, is_hipcc).is_empty() {
        return Kind::Compile;
    }
    let links_hip = has("--hip-link") || is_hipcc && operands(args).next().is_some();
    let stops_early = ["-c", "-S", "-E", "-M", "-MM"].into_iter().any(has);
    if links_hip && !stops_early {
        Kind::Link
    } else {
        Kind::Other
    }
}

/// Whether a word names a pipe or the like, which can be read only once and may have to be waited
/// for. The name may be joined to an option.
pub(crate) fn names_stream(word: &str) -> bool {
    let value = word.rsplit(['=', '@']).next().unwrap_or(word);
    let from_root = word.find('/').map_or(word, |slash| &word[slash..]);
    [value, from_root].into_iter().any(|path| {
        let Ok(file) = fs::metadata(path) else {
            return false;
        };
        !file.is_file() && !file.is_dir() && path != "/dev/null"
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use hipkiln_engine::clang::flags::split;

    #[test]
    fn the_language_the_suffix_and_the_program_decide() {
        for (line, under_clang, under_hipcc) in [
            ("-c k.hip", Kind::Compile, Kind::Compile),
            ("-xhip -E -", Kind::Compile, Kind::Compile),
            ("-c k.cpp", Kind::Other, Kind::Compile),
            ("-x c++ -c k.hip", Kind::Other, Kind::Other),
            ("-x hip -x none -c k.c", Kind::Other, Kind::Other),
            ("-c k.c -o k.hip -include a.hip", Kind::Other, Kind::Other),
            (
                "-fopenmp --offload-arch=gfx90a -c k.c",
                Kind::Other,
                Kind::Other,
            ),
            ("a.o b.o -o app", Kind::Other, Kind::Link),
            ("--hip-link a.o", Kind::Link, Kind::Link),
            ("--version", Kind::Other, Kind::Other),
        ] {
            let kinds = [false, true].map(|is_hipcc| of(&split(line), is_hipcc));
            assert_eq!(kinds, [under_clang, under_hipcc], "{line}");
        }
    }
}
