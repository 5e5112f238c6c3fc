//! Compiler flags: what they mean, which of them a user may give, and the files that hold them.

mod argument;
mod property;
mod response;
mod table;

pub use self::argument::Argument;
pub use self::property::Property;
pub use self::response::{expand, expand_for_compiler, quote, split};
pub use self::table::{Meaning, Mode, meaning_of_name, takes_next_word};
use crate::base::paths::join;

/// Refuses the flags that decide what hipkiln decides itself.
pub fn check(flags: &[String]) -> Result<(), String> {
    for argument in Argument::read_all(flags) {
        if let Some(cure) = objection(&argument) {
            return Err(format!("drop the flag `{}`: {cure}", argument.first_word()));
        }
    }
    Ok(())
}

fn objection(argument: &Argument) -> Option<&'static str> {
    const TARGET_CURE: &str = "name it in the target list";
    match argument.meaning() {
        Meaning::AddTargets | Meaning::Processor => Some(TARGET_CURE),
        // A blank in the place of the `=` is a common slip.
        _ if argument.first_word() == "--offload-arch" => Some(TARGET_CURE),
        meaning if meaning.chooses_output() => Some("hipkiln chooses the outputs"),
        Meaning::Stop(Mode::Dependencies)
        | Meaning::Depfile
        | Meaning::UserDepfile
        | Meaning::DepfilePath
        | Meaning::DepfileTarget => Some("hipkiln tracks the headers itself"),
        Meaning::Relocatable => Some("each module is linked on its own"),
        _ if argument.lacks_value() => Some("its value is missing"),
        _ => None,
    }
}

/// The flags without their `-D`s, and those as `NAME[=VALUE]`. Where order could matter, all stay.
pub fn take_defines(flags: &[String]) -> (Vec<String>, Vec<String>) {
    let arguments = Argument::read_all(flags);
    if order_of_defines_matters(&arguments) {
        return (flags.to_vec(), Vec::new());
    }
    let mut rest = Vec::new();
    let mut defines = Vec::new();
    for argument in &arguments {
        if argument.meaning() == Meaning::Define && !argument.lacks_value() {
            defines.push(argument.value().into());
        } else {
            rest.extend_from_slice(argument.words());
        }
    }
    (rest, defines)
}

/// Whether an argument may define or undefine a macro, so that the `-D`s must keep their places.
pub fn order_of_defines_matters(arguments: &[Argument]) -> bool {
    let mut words = arguments.iter().flat_map(Argument::words);
    words.any(|word| Property::OrdersMacros.of(word))
}

/// The macro's name in `NAME`, `NAME=VALUE` or `NAME(ARGS)=VALUE`.
pub fn define_name(define: &str) -> &str {
    define.split(['=', '(', ' ']).next().unwrap_or(define)
}

/// Makes the paths in flags that were written in `dir` absolute.
///
/// It goes by words and not by arguments, so that it also finds the path in `-Xarch_device -Iinc`.
pub fn rebase(flags: &[String], dir: &str) -> Vec<String> {
    let mut rebased = Vec::new();
    let mut flags = flags.iter();
    while let Some(flag) = flags.next() {
        let mut options = Property::PathValue.names();
        let Some(option) = options.find(|name| flag.starts_with(name)) else {
            rebased.push(flag.clone());
            continue;
        };
        let joined = &flag[option.len()..];
        if joined.is_empty() {
            let Some(path) = flags.next() else { break };
            rebased.push(flag.clone());
            rebased.push(rebase_path(option, path, dir));
        } else if joined.starts_with('-') {
            // It is a longer option, as `-include-pch` is.
            rebased.push(flag.clone());
        } else {
            rebased.push(format!("{option}{}", rebase_path(option, joined, dir)));
        }
    }
    rebased
}

fn rebase_path(option: &str, path: &str, dir: &str) -> String {
    if path.is_empty() {
        return String::new();
    }
    let absolute = join(dir, path);
    let is_forced_header = ["-include", "-imacros"].contains(&option);
    if is_forced_header && !std::fs::exists(&absolute).unwrap_or(false) {
        // The compiler then seeks it on the include path.
        return path.into();
    }
    absolute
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

    #[test]
    fn the_value_of_an_option_is_never_taken_for_a_define() {
        let flags = split("-I -Dir");
        assert_eq!(take_defines(&flags), (flags.clone(), vec![]));
    }

    #[test]
    fn an_output_is_refused_in_every_spelling() {
        for flags in ["-o k.o", "-ok.o", "--output k.o", "--output=k.o"] {
            let refusal = check(&split(flags)).unwrap_err();
            assert!(refusal.ends_with("hipkiln chooses the outputs"), "{flags}");
        }
    }
}
