//! Users' compiler flags: checks them, and sets the `-D`s apart.

mod table;

pub(crate) use self::table::Property;
use crate::paths::{join, read_settings};
use crate::{Error, Result};

/// Options whose value is a path, given in the next word or joined on.
const PATH_OPTIONS: [&str; 7] =
    ["-I", "-isystem", "-iquote", "-idirafter", "-include", "-imacros", "--sysroot="];

/// Options that hand the next word to another tool.
const FORWARDING: [&str; 6] =
    ["-Xclang", "-Xpreprocessor", "-Xarch_", "-mllvm", "-Xlinker", "-Xoffload"];

/// Replaces each `@file` by its words, and adds the file to `read`.
pub(crate) fn expand(flags: &[String], dir: &str, read: &mut Vec<String>) -> Result<Vec<String>> {
    let mut words = Vec::new();
    let mut unread: Vec<(String, u32)> = flags.iter().rev().map(|flag| (flag.clone(), 0)).collect();
    while let Some((flag, depth)) = unread.pop() {
        let Some(name) = flag.strip_prefix('@') else {
            words.push(flag);
            continue;
        };
        let path = join(dir, name);
        let text = read_settings(&path).map_err(|error| error.to_string());
        let text = text
            .and_then(|text| if depth < 16 { Ok(text) } else { Err("it includes itself".into()) });
        let text = text
            .map_err(|cause| Error::Usage(format!("cannot read the flags in {path}: {cause}")))?;
        unread.extend(split(&text).into_iter().rev().map(|flag| (flag, depth + 1)));
        read.push(path);
    }
    Ok(words)
}

/// Splits as clang and GCC split a response file, which also undoes the quoting of `clang -###`.
pub(crate) fn split(text: &str) -> Vec<String> {
    let mut words = Vec::new();
    let (mut word, mut quote) = (None::<String>, None);
    let mut chars = text.trim_start_matches('\u{feff}').chars();
    while let Some(c) = chars.next() {
        match c {
            '\\' => word.get_or_insert_default().extend(chars.next()),
            _ if quote == Some(c) => quote = None,
            '"' | '\'' if quote.is_none() => {
                quote = Some(c);
                word.get_or_insert_default();
            }
            _ if quote.is_none() && c.is_ascii_whitespace() => words.extend(word.take()),
            _ => word.get_or_insert_default().push(c),
        }
    }
    words.extend(word);
    words
}

/// Refuses the flags that decide what hipkiln decides itself.
pub(crate) fn check(flags: &[String]) -> std::result::Result<(), String> {
    for (index, flag) in flags.iter().enumerate() {
        let forwarded =
            index > 0 && FORWARDING.iter().any(|option| flags[index - 1].starts_with(option));
        let cure = match flag.split('=').next().unwrap_or(flag) {
            _ if forwarded => continue,
            "--offload-arch" | "--amdgpu-target" | "--cuda-gpu-arch" | "-mcpu" => {
                "name it in the target list"
            }
            "-o" | "-c" | "-S" | "-E" | "-emit-llvm" | "-fsyntax-only" | "--gpu-bundle-output" => {
                "hipkiln chooses the outputs"
            }
            "--output" | "--compile" | "--assemble" | "--preprocess" | "--precompile" => {
                "hipkiln chooses the outputs"
            }
            "-M" | "-MM" | "-MD" | "-MMD" | "-MF" | "-MT" => "hipkiln tracks the headers itself",
            _ if index + 1 == flags.len() && takes_value(flag) => "its value is missing",
            "-fgpu-rdc" => "each module is linked on its own",
            _ => continue,
        };
        return Err(format!("drop the flag `{flag}`: {cure}"));
    }
    Ok(())
}

fn takes_value(flag: &str) -> bool {
    ["-D", "-U", "-x"].iter().chain(&PATH_OPTIONS).chain(&FORWARDING).any(|option| flag == *option)
}

/// The flags without their `-D`s, and those as `NAME[=VALUE]`. Where order could matter, all stay.
pub(crate) fn take_defines(flags: &[String]) -> (Vec<String>, Vec<String>) {
    let tangled = |flag: &String| {
        ["-U", "-Wp,", "-X", "--define", "--undefine"].iter().any(|s| flag.starts_with(s))
    };
    if flags.iter().any(tangled) {
        return (flags.to_vec(), Vec::new());
    }
    let (mut rest, mut defines) = (Vec::new(), Vec::new());
    let mut flags = flags.iter();
    while let Some(flag) = flags.next() {
        match flag.strip_prefix("-D") {
            Some("") if flags.len() > 0 => defines.extend(flags.next().cloned()),
            Some(define) if !define.is_empty() => defines.push(define.to_owned()),
            _ => rest.push(flag.clone()),
        }
    }
    (rest, defines)
}

/// The macro's name in `NAME`, `NAME=VALUE` or `NAME(ARGS)=VALUE`.
pub(crate) fn define_name(define: &str) -> &str {
    define.split(['=', '(', ' ']).next().unwrap_or(define)
}

/// Makes the paths in flags that were written in `dir` absolute.
pub(crate) fn rebase(flags: &[String], dir: &str) -> Vec<String> {
    let mut rebased: Vec<String> = Vec::new();
    let mut pending = None;
    for flag in flags {
        let (option, path) = match pending.take() {
            Some(option) => (option, flag.as_str()),
            None => match PATH_OPTIONS.iter().find_map(|&o| Some((o, flag.strip_prefix(o)?))) {
                Some((option, "")) => {
                    pending = Some(option);
                    ("", "")
                }
                Some((option, path)) if !path.starts_with('-') => (option, path),
                _ => ("", ""),
            },
        };
        // A forced header that is not in `dir` is sought on the include path.
        let searched = ["-include", "-imacros"].contains(&option)
            && !std::fs::exists(join(dir, path)).unwrap_or(false);
        rebased.push(match path.is_empty() || searched {
            true => flag.clone(),
            false => format!("{}{}", &flag[..flag.len() - path.len()], join(dir, path)),
        });
    }
    rebased
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quotes_and_backslashes_are_undone() {
        assert_eq!(
            split(r#" "a b" c\ d 'e"f' "" "\$\\" #g"#),
            ["a b", "c d", "e\"f", "", "$\\", "#g"]
        );
    }

    #[test]
    fn defines_move_only_where_order_cannot_matter() {
        assert_eq!(take_defines(&split("-DA=1 -O2 -D B")), (split("-O2"), split("A=1 B")));
        assert_eq!(take_defines(&split("-DA -UA")), (split("-DA -UA"), vec![]));
    }

    #[test]
    fn paths_follow_their_flags_to_another_folder() {
        let flags = split("-Iinc -isystem ../s -I/abs -DI=x -include on_the_path.h");
        assert_eq!(
            rebase(&flags, "/d"),
            split("-I/d/inc -isystem /d/../s -I/abs -DI=x -include on_the_path.h")
        );
    }
}
