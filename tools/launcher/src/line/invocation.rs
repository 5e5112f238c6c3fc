//! A start of a compiler, as this process sees it: the program, the folder and the `@files`.

use std::ffi::{OsStr, OsString};

use hipkiln_engine::base::paths;
use hipkiln_engine::base::variables::Variables;
use hipkiln_engine::clang::flags;

use super::Line;
use super::probe::is_configure_probe;
use super::program::Program;

pub(crate) struct Invocation {
    /// The compiler and its arguments, as they are to be run.
    pub command: Vec<OsString>,
    /// The compiler's file, if there is one.
    pub compiler: Option<String>,
    /// The working folder, if it has a name in UTF-8.
    pub dir: Option<String>,
    pub line: Line,
    /// The given words that `line` does not have as they are.
    substitutions: Vec<Substitution>,
}

/// An `@file` and its words, or a word that is not UTF-8 and its nearest text.
struct Substitution {
    given: OsString,
    words: Vec<String>,
}

impl Invocation {
    /// `command` starts with the compiler.
    pub fn read(command: &[OsString], variables: &Variables) -> Invocation {
        let dir = paths::current_dir().ok();
        let name = command[0].to_string_lossy();
        let compiler = paths::which(&name, variables.path(), dir.as_deref().unwrap_or_default());
        let program = Program::at(compiler.as_deref().unwrap_or(&name), variables);

        let mut words = Vec::new();
        let mut substitutions = Vec::new();
        for given in &command[1..] {
            let expansion = expand(given);
            words.extend_from_slice(&expansion);
            if !matches!(&expansion[..], [only] if given == only.as_str()) {
                substitutions.push(Substitution {
                    given: given.clone(),
                    words: expansion,
                });
            }
        }
        Invocation {
            command: command.to_vec(),
            compiler,
            dir,
            line: Line::parse(program, &words),
            substitutions,
        }
    }

    /// Gives the compiler these words instead, which are a changed copy of the line's.
    pub fn replace_words(&mut self, words: &[String]) {
        self.command.truncate(1);
        self.command.extend(restore(words, &self.substitutions));
        self.line = Line::parse(self.line.program(), words);
    }

    /// Whether `line` has exactly what the compiler will read.
    pub fn is_fully_read(&self) -> bool {
        let is_text = self.command.iter().all(|word| word.to_str().is_some());
        is_text && !self.line.words().any(|word| word.starts_with('@'))
    }

    /// Whether it is a trial compile of the build system's.
    pub fn is_configure_probe(&self) -> bool {
        if self.dir.as_deref().is_some_and(is_configure_probe) {
            return true;
        }
        let mut inputs = self.line.inputs().iter();
        inputs.any(|input| is_configure_probe(&input.path))
    }
}

/// What a word stands for. An `@file` that cannot be read stays, for the compiler.
fn expand(given: &OsStr) -> Vec<String> {
    let word = vec![given.to_string_lossy().into_owned()];
    if !word[0].starts_with('@') {
        return word;
    }
    flags::expand_for_compiler(&word, ".").unwrap_or(word)
}

/// Puts back each given word whose substitute is still whole in `words`. So an `@file` without
/// targets still keeps the line short, and a name that is not UTF-8 keeps its bytes.
fn restore(mut words: &[String], substitutions: &[Substitution]) -> Vec<OsString> {
    let mut restored = Vec::new();
    for substitution in substitutions {
        let length = substitution.words.len();
        if length == 0 {
            continue;
        }
        let mut parts = words.windows(length);
        if let Some(start) = parts.position(|part| part == substitution.words) {
            restored.extend(words[..start].iter().map(OsString::from));
            restored.push(substitution.given.clone());
            words = &words[start + length..];
        }
    }
    restored.extend(words.iter().map(OsString::from));
    restored
}

#[cfg(test)]
mod tests {
    use std::os::unix::ffi::OsStringExt;

    use hipkiln_engine::clang::flags::split;

    use super::*;

    fn read(command: &[OsString], platform: &str) -> Invocation {
        Invocation::read(command, &Variables::new([("HIP_PLATFORM", platform)]))
    }

    #[test]
    fn a_file_is_given_back_only_if_it_is_untouched() {
        let file = |name: &str, text: &str| Substitution {
            given: name.into(),
            words: split(text),
        };
        let files = [file("@targets", "-O2 old"), file("@objects", "a.o b.o")];
        assert_eq!(
            restore(&split("-O2 new a.o b.o"), &files),
            ["-O2", "new", "@objects"]
        );
    }

    #[test]
    fn a_rewritten_line_keeps_the_bytes_of_a_name() {
        let odd = OsString::from_vec(b"\xff.hip".to_vec());
        let mut invocation = read(&["clang".into(), odd.clone()], "amd");
        invocation.replace_words(&split("-c \u{fffd}.hip"));
        assert_eq!(invocation.command, ["clang".into(), "-c".into(), odd]);
        assert!(!invocation.is_fully_read());
    }

    #[test]
    fn a_missing_file_leaves_the_line_partly_unread() {
        assert!(!read(&["clang".into(), "@/no/such/file".into()], "amd").is_fully_read());
    }

    #[test]
    fn hipcc_for_nvidia_compiles_no_hip() {
        let command = ["hipcc".into(), "k.cpp".into()];
        assert!(read(&command, "amd").line.compiles_hip());
        assert!(!read(&command, "nvidia").line.compiles_hip());
    }
}
