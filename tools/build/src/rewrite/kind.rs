//! Tells a HIP line from the other lines that a build gives its compiler.

use crate::flags::Property;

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
        let length = if Property::SeparateValue.of(first) { args.len().min(2) } else { 1 };
        let (item, rest) = args.split_at(length);
        items.push(item);
        args = rest;
    }
    items
}

pub(super) fn of(args: &[String], is_hipcc: bool) -> Kind {
    let (mut language, mut has_source) = ("none", false);
    let (mut links_hip, mut stops_early) = (false, false);
    for item in items(args) {
        let word = item[0].as_str();
        if let Some(joined) = word.strip_prefix("-x") {
            language = item.get(1).map_or(joined, String::as_str);
        } else if word == "-" || !word.starts_with('-') {
            let suffix = word.rsplit_once('.').map_or("", |(_, suffix)| suffix);
            let by_name = suffix == "hip" || is_hipcc && HIPCC_SUFFIXES.contains(&suffix);
            has_source |= language == "hip" || language == "none" && by_name;
            links_hip |= is_hipcc;
        } else if word == "-cc1" {
            return Kind::Other;
        } else {
            links_hip |= word == "--hip-link";
            stops_early |= ["-c", "-S", "-E", "-M", "-MM"].contains(&word);
        }
    }
    if has_source {
        Kind::Compile
    } else if links_hip && !stops_early {
        Kind::Link
    } else {
        Kind::Other
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::flags::split;

    #[test]
    fn the_language_the_suffix_and_the_program_decide() {
        for (line, under_clang, under_hipcc) in [
            ("-c k.hip", Kind::Compile, Kind::Compile),
            ("-xhip -E -", Kind::Compile, Kind::Compile),
            ("-c k.cpp", Kind::Other, Kind::Compile),
            ("-x c++ -c k.hip", Kind::Other, Kind::Other),
            ("-x hip -x none -c k.c", Kind::Other, Kind::Other),
            ("-c k.c -o k.hip -include a.hip", Kind::Other, Kind::Other),
            ("-fopenmp --offload-arch=gfx90a -c k.c", Kind::Other, Kind::Other),
            ("a.o b.o -o app", Kind::Other, Kind::Link),
            ("--hip-link a.o", Kind::Link, Kind::Link),
            ("--version", Kind::Other, Kind::Other),
        ] {
            let kinds = [false, true].map(|is_hipcc| of(&split(line), is_hipcc));
            assert_eq!(kinds, [under_clang, under_hipcc], "{line}");
        }
    }
}
