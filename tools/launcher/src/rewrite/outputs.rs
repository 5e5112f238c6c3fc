//! Finds the files that a HIP line writes, whether the launcher or the compiler will run it.

use std::path::Path;

use super::kind::items;
use hipkiln_engine::base::paths;

#[derive(Debug, PartialEq)]
pub(super) struct Output {
    pub path: String,
    pub depfile: Option<String>,
}

/// The outputs that hold code. `sources` are the line's HIP sources.
pub(super) fn of(args: &[String], sources: &[&str]) -> Vec<Output> {
    let mut named_output = None;
    let mut named_depfile = None;
    let mut wants_depfile = false;
    let mut suffix = None;
    for item in items(args) {
        let word = item[0].as_str();
        let value = |joined: &str| item.get(1).cloned().unwrap_or(joined.into());
        if ["-M", "-MM", "-###", "-fsyntax-only"].contains(&word) {
            return Vec::new();
        } else if word == "-MD" || word == "-MMD" {
            wants_depfile = true;
        } else if word == "-c" {
            suffix = Some("o");
        } else if word == "-S" {
            suffix = Some("s");
        } else if let Some(path) = word
            .strip_prefix("-Wp,-MD,")
            .or(word.strip_prefix("-Wp,-MMD,"))
        {
            wants_depfile = true;
            named_depfile = Some(path.into());
        } else if let Some(joined) = word.strip_prefix("-MF") {
            named_depfile = Some(value(joined));
        } else if let Some(joined) = word.strip_prefix("--output=").or(word.strip_prefix("-o")) {
            named_output = Some(value(joined));
        }
    }
    let mut paths = Vec::new();
    if let Some(path) = named_output {
        paths.push(path);
    } else if let Some(suffix) = suffix {
        paths.extend(
            sources
                .iter()
                .map(|source| format!("{}.{suffix}", paths::stem(source))),
        );
    } else if !args.iter().any(|arg| arg == "-E") {
        paths.push("a.out".into());
    }

    let mut outputs = Vec::new();
    for path in paths {
        let mut depfile = None;
        if wants_depfile && !sources.is_empty() {
            let beside = Path::new(&path).with_extension("d").display().to_string();
            depfile = Some(named_depfile.clone().unwrap_or(beside));
        }
        outputs.push(Output { path, depfile });
    }
    outputs
}

#[cfg(test)]
mod tests {
    use super::*;
    use hipkiln_engine::clang::flags::split;

    #[test]
    fn outputs_have_the_compilers_names() {
        for (line, expected) in [
            ("-c a/k.hip", &[("k.o", None)][..]),
            ("-MMD -c a/k.hip -ob/x.o", &[("b/x.o", Some("b/x.d"))]),
            ("-MD -MF deps -c a/k.hip -o x.o", &[("x.o", Some("deps"))]),
            ("-Wp,-MD,deps -c a/k.hip", &[("k.o", Some("deps"))]),
            ("a/k.hip", &[("a.out", None)]),
            ("-MM a/k.hip -o k.d", &[]),
        ] {
            let outputs = of(&split(line), &["a/k.hip"]);
            let found: Vec<_> = outputs
                .iter()
                .map(|o| (&*o.path, o.depfile.as_deref()))
                .collect();
            assert_eq!(found, expected, "{line}");
        }
    }
}
