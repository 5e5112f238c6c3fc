//! Reads and writes the Make rules in which compilers list the files that they read.

/// The prerequisites of the first rule, or `None` if there is no rule.
pub(crate) fn parse(text: &str) -> Option<Vec<String>> {
    let mut words = Vec::new();
    let mut word = String::new();
    let mut in_targets = true;
    let mut chars = text.chars().chain(['\n']).peekable();
    while let Some(mut c) = chars.next() {
        if c == '\\' {
            let mut slashes = 1;
            while chars.next_if_eq(&'\\').is_some() {
                slashes += 1;
            }
            // Backslashes are doubled before a space, and stand for themselves elsewhere.
            let (kept, escapes) = match chars.peek() {
                Some(' ' | '\t') => (slashes / 2, slashes % 2 == 1),
                Some('#' | '\n') => (slashes - 1, true),
                _ => (slashes, false),
            };
            word.extend(std::iter::repeat_n('\\', kept));
            match chars.next_if(|_| escapes) {
                Some('\n') => c = ' ',
                escaped => {
                    word.extend(escaped);
                    continue;
                }
            }
        }
        match c {
            '$' => word.push(chars.next_if_eq(&'$').unwrap_or('$')),
            ' ' | '\t' | '\n' => {
                let word = std::mem::take(&mut word);
                if in_targets {
                    in_targets = !word.ends_with(':');
                } else if !word.is_empty() {
                    words.push(word);
                }
                if c == '\n' {
                    break;
                }
            }
            _ => word.push(c),
        }
    }
    (!in_targets).then_some(words)
}

/// A name as a rule must spell it.
pub(crate) fn escape(name: &str) -> String {
    let mut escaped = String::new();
    for c in name.chars() {
        let slashes = escaped.len() - escaped.trim_end_matches('\\').len();
        match c {
            ' ' | '\t' => escaped += &"\\".repeat(slashes + 1),
            '#' => escaped.push('\\'),
            '$' => escaped.push('$'),
            _ => {}
        }
        escaped.push(c);
    }
    escaped
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_and_continuations_are_undone() {
        let text =
            "out\\ put: a.hip my\\ dir/é.h \\\n  cost$$.h \\#1.h c:d.h back\\slash.h\nb.h:\n";
        let names = ["a.hip", "my dir/é.h", "cost$.h", "#1.h", "c:d.h", "back\\slash.h"];
        assert_eq!(parse(text).unwrap(), names);
        assert_eq!(parse(&format!("x: {}", names.map(escape).join(" "))).unwrap(), names);
    }

    #[test]
    fn no_rule_is_not_the_same_as_no_inputs() {
        assert_eq!(parse(""), None);
        assert_eq!(parse("truncat"), None);
        assert_eq!(parse("x:\n"), Some(vec![]));
    }

    #[test]
    fn hostile_depfiles() {
        let samples =
            ["a\\ b.o: a.hip my\\ dir/é.h \\\n  cost$$.h \\#1.h c:d.h back\\slash.h\nb.h:\n"];
        hipkiln_hostile::check(&samples, |bytes| {
            let Some(mut names) = parse(&String::from_utf8_lossy(bytes)) else { return false };
            // Make itself has no spelling for a name that ends in a backslash.
            names.retain(|name| !name.ends_with('\\'));
            let rule: String =
                names.iter().map(|name| format!(" \\\n  {}", escape(name))).collect();
            assert_eq!(parse(&format!("x:{rule}")), Some(names));
            true
        });
    }
}
