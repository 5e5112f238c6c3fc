//! Groups the words of a compiler's line into arguments, by the table, and loses nothing.

use super::table::{self, Meaning};

/// An input, or an option with its value.
#[derive(Clone, Debug, PartialEq)]
pub struct Argument {
    meaning: Meaning,
    name: &'static str,
    /// One word, or two if the value is separate.
    words: Vec<String>,
    lacks_value: bool,
}

impl Argument {
    /// Reads words whose `@files` have been expanded. Each ends up in one argument, in its order.
    pub fn read_all(words: &[String]) -> Vec<Argument> {
        let mut arguments = Vec::new();
        let mut options_have_ended = false;
        let mut words = words.iter();
        while let Some(word) = words.next() {
            let mut argument = Argument {
                meaning: Meaning::Other,
                name: "",
                words: vec![word.clone()],
                lacks_value: false,
            };
            if options_have_ended || word == "-" || !word.starts_with('-') {
                argument.meaning = Meaning::Input;
            } else if let Some(spelling) = table::look_up(word) {
                argument.meaning = spelling.meaning;
                argument.name = spelling.name;
                if spelling.takes_next(word) {
                    match words.next() {
                        Some(value) => argument.words.push(value.clone()),
                        None => argument.lacks_value = true,
                    }
                }
                options_have_ended = spelling.meaning == Meaning::EndOfOptions;
            }
            arguments.push(argument);
        }
        arguments
    }

    /// What it says.
    pub fn meaning(&self) -> Meaning {
        self.meaning
    }

    /// Its words, as they were given.
    pub fn words(&self) -> &[String] {
        &self.words
    }

    /// The first of its words.
    pub fn first_word(&self) -> &str {
        &self.words[0]
    }

    /// The name under which the table has it. An input and an unknown option have none.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// What is joined to the name.
    pub fn joined(&self) -> &str {
        &self.words[0][self.name.len()..]
    }

    /// An option's value, separate or joined, or an input's path.
    pub fn value(&self) -> &str {
        match self.words.get(1) {
            Some(separate) => separate,
            None => self.joined(),
        }
    }

    /// Whether the line ends where its value should have followed.
    pub fn lacks_value(&self) -> bool {
        self.lacks_value
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::clang::flags::split;

    fn only(text: &str) -> Argument {
        let mut arguments = Argument::read_all(&split(text));
        assert_eq!(arguments.len(), 1, "{text}");
        arguments.remove(0)
    }

    #[test]
    fn every_spelling_gives_the_same_value() {
        for text in ["-o k.o", "-ok.o", "--output k.o", "--output=k.o"] {
            let output = only(text);
            assert_eq!((output.meaning(), output.value()), (Meaning::Output, "k.o"));
            assert_eq!(output.words(), split(text));
        }
    }

    #[test]
    fn the_longest_name_wins() {
        assert_eq!(only("-object-file-name=k.o").meaning(), Meaning::Other);
        assert_eq!(only("-objects/k.o").value(), "bjects/k.o");
        assert_eq!(only("-Wp,-MD,d").meaning(), Meaning::PreprocessorDepfile);
        assert_eq!(only("-Wp,-MP").meaning(), Meaning::ExtraOutput);
    }

    #[test]
    fn an_option_may_say_whom_its_value_is_for() {
        let flag = only("-Xarch_gfx90a -c");
        assert_eq!((flag.joined(), flag.value()), ("gfx90a", "-c"));
    }

    #[test]
    fn all_words_after_two_dashes_are_inputs() {
        let arguments = Argument::read_all(&split("-- k.hip -o x"));
        let meanings: Vec<_> = arguments[1..].iter().map(Argument::meaning).collect();
        assert_eq!(meanings, [Meaning::Input; 3]);
    }

    #[test]
    fn a_missing_value_is_noticed() {
        assert!(only("-o").lacks_value());
        assert!(!only("-o ''").lacks_value());
    }
}
