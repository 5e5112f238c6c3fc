//! Users' compiler flags: checks them, and sets the `-D`s apart.

mod property;
mod response;

pub use self::property::Property;
pub use self::response::expand_for_compiler;
pub use self::response::{expand, quote, split};
use crate::base::paths::join;

/// Refuses the flags that decide what hipkiln decides itself.
pub fn check(flags: &[String]) -> Result<(), String> {
    let mut flags = flags.iter();
    while let Some(flag) = flags.next() {
        let cure = if Property::NamesTarget.of(flag) || flag.starts_with("-mcpu=") {
            "name it in the target list"
        } else if Property::ChoosesOutput.of(flag) {
            "hipkiln chooses the outputs"
        } else if Property::Depfile.of(flag) {
            "hipkiln tracks the headers itself"
        } else if Property::Relocatable.of(flag) {
            "each module is linked on its own"
        } else if Property::SeparateValue.of(flag) && flags.next().is_none() {
            "its value is missing"
        } else {
            continue;
        };
        return Err(format!("drop the flag `{flag}`: {cure}"));
    }
    Ok(())
}

/// The flags without their `-D`s, and those as `NAME[=VALUE]`. Where order could matter, all stay.
pub fn take_defines(flags: &[String]) -> (Vec<String>, Vec<String>) {
    if flags.iter().any(|flag| Property::OrdersMacros.of(flag)) {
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
pub fn define_name(define: &str) -> &str {
    define.split(['=', '(', ' ']).next().unwrap_or(define)
}

/// Makes the paths in flags that were written in `dir` absolute.
pub fn rebase(flags: &[String], dir: &str) -> Vec<String> {
    let mut rebased = Vec::new();
    let mut flags = flags.iter();
    while let Some(mut flag) = flags.next() {
        let Some(option) = Property::PathValue
            .names()
            .find(|name| flag.starts_with(name))
        else {
            rebased.push(flag.clone());
            continue;
        };
        let mut start = option.len();
        if flag == option {
            let Some(value) = flags.next() else { break };
            rebased.push(flag.clone());
            (flag, start) = (value, 0);
        }
        let (before, path) = flag.split_at(start);
        // A forced header that is not in `dir` is sought on the include path.
        let is_searched = ["-include", "-imacros"].contains(&option)
            && !std::fs::exists(join(dir, path)).unwrap_or(false);
        if is_searched || path.is_empty() || start > 0 && path.starts_with('-') {
            rebased.push(flag.clone());
        } else {
            rebased.push(format!("{before}{}", join(dir, path)));
        }
    }
    rebased
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn defines_move_only_where_order_cannot_matter() {
        assert_eq!(
            take_defines(&split("-DA=1 -O2 -D B")),
            (split("-O2"), split("A=1 B"))
        );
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

    #[test]
    fn the_value_of_an_option_is_never_taken_for_a_flag() {
        assert_eq!(check(&split("-Xclang -S -mllvm -o")), Ok(()));
        assert!(check(&split("-Xclang -O2 -S")).is_err());
    }
}
