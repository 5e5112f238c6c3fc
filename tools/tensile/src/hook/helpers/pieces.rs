//! Cuts a source into a piece for each kernel, so that any of them can be compiled without the rest.

use std::collections::BTreeSet;

use super::parts::{directives, kernel_starts};

pub struct Pieces<'a> {
    /// What stands before the first piece.
    pub start: &'a str,
    pub kernels: Vec<Piece<'a>>,
    /// The macros that pieces keep to themselves. The start must define none of them.
    pub private_macros: BTreeSet<&'a str>,
}

pub struct Piece<'a> {
    pub name: &'a str,
    /// The kernel, with any condition around it, and all up to the next. It keeps its line numbers.
    pub text: String,
    /// What does to later pieces all that the text does. Mostly that is nothing.
    pub directives: String,
}

/// The error says why the source's kernels cannot be told apart.
pub fn cut(source: &str) -> Result<Pieces<'_>, &'static str> {
    let kernels = kernel_starts(source).ok_or("it holds more than kernels")?;
    if source[kernels[0]..].matches("__global__").count() != kernels.len() {
        return Err("one of its kernels is declared in an unknown way");
    }
    let mut cuts = Vec::new();
    let mut previous = 0;
    for &kernel in &kernels {
        let from = cuts.last().copied().unwrap_or(0);
        let cut = from + outside_conditions(&source[from..kernel]);
        if !cuts.is_empty() && cut <= previous {
            return Err("several of its kernels stand within one condition");
        }
        cuts.push(cut);
        previous = kernel;
    }
    cuts.push(source.len());

    let mut pieces = Pieces {
        start: &source[..cuts[0]],
        kernels: Vec::new(),
        private_macros: BTreeSet::new(),
    };
    let mut line = 1 + pieces.start.lines().count();
    let mut passed_on = BTreeSet::new();
    for (range, &kernel) in cuts.windows(2).zip(&kernels) {
        let text = &source[range[0]..range[1]];
        let (macros, is_tidy) = macros_of(text);
        let mut kept = String::new();
        if is_tidy && macros.is_disjoint(&passed_on) {
            pieces.private_macros.extend(macros);
        } else {
            passed_on.extend(macros);
            let lines = directives(text).filter(|line| !line.is_empty());
            kept.extend(lines.flat_map(|line| [line, "\n"]));
        }
        pieces.kernels.push(Piece {
            name: name_of(&source[kernel..]).ok_or("one of its kernels has no plain name")?,
            text: format!("#line {line}\n{text}\n"),
            directives: kept,
        });
        line += text.lines().count();
    }
    Ok(pieces)
}

fn name_of(kernel: &str) -> Option<&str> {
    let mut rest = kernel.split_once("void")?.1.trim_start();
    if rest.starts_with("__launch_bounds__") {
        rest = rest.split_once(')')?.1;
    }
    let name = rest.split_once('(')?.0.trim();
    let is_plain = name
        .bytes()
        .all(|it| it.is_ascii_alphanumeric() || it == b'_');
    (is_plain && !name.is_empty()).then_some(name)
}

/// Each directive's place in the text, its word and the name after that.
fn words(text: &str) -> impl Iterator<Item = (usize, &str, &str)> {
    directives(text).filter_map(|line| {
        let rest = line.trim_start().strip_prefix('#')?;
        let mut words = rest.split(|it: char| !it.is_alphanumeric() && it != '_');
        let mut next = || words.find(|word| !word.is_empty()).unwrap_or_default();
        Some((
            line.as_ptr() as usize - text.as_ptr() as usize,
            next(),
            next(),
        ))
    })
}

/// Follows the branches that are open, each of which is known by its place.
fn follow(branches: &mut Vec<usize>, place: usize, word: &str) {
    if word == "endif" || word.starts_with("el") {
        branches.pop();
    }
    if word.starts_with("if") || word.starts_with("el") {
        branches.push(place);
    }
}

/// The length of the text, less any condition that is still open at its end.
fn outside_conditions(text: &str) -> usize {
    let mut branches = Vec::new();
    let mut outermost = 0;
    for (place, word, _) in words(text) {
        if branches.is_empty() {
            outermost = place;
        }
        follow(&mut branches, place, word);
    }
    if branches.is_empty() {
        text.len()
    } else {
        outermost
    }
}

/// The macros that a text sets, and whether it is tidy: it undefines just what it has defined, on
/// every path, and does nothing else.
fn macros_of(text: &str) -> (BTreeSet<&str>, bool) {
    let mut macros = BTreeSet::new();
    let mut branches = Vec::new();
    let mut defined: Vec<(&str, Vec<usize>)> = Vec::new();
    let mut is_tidy = true;
    for (place, word, name) in words(text) {
        follow(&mut branches, place, word);
        match word {
            "define" => {
                macros.insert(name);
                defined.push((name, branches.clone()));
            }
            "undef" => {
                is_tidy &= !macros.insert(name);
                defined.retain(|(other, within)| *other != name || !within.starts_with(&branches));
            }
            "if" | "ifdef" | "ifndef" | "elif" | "else" | "endif" => {}
            _ => is_tidy = false,
        }
    }
    (macros, is_tidy && defined.is_empty())
}

#[cfg(test)]
mod tests {
    use super::cut;

    fn source(bodies: &[&str]) -> String {
        let mut source = "#include \"Kernels.h\"\n".to_owned();
        for (number, body) in bodies.iter().enumerate() {
            source += &format!("extern \"C\"\n__global__ void k{number}()\n{{\n{body}\n}}\n");
        }
        source
    }

    #[test]
    fn a_piece_that_is_left_out_still_has_its_effect() {
        let tidy = "#if A\n#define X 1\n#endif\n#undef X";
        let untidy = "#if A\n#define X \\\n  2\n#else\n#undef X\n#endif";
        let source = source(&[tidy, untidy, tidy]);
        let pieces = cut(&source).unwrap();
        let effects: Vec<&str> = pieces
            .kernels
            .iter()
            .map(|it| it.directives.trim())
            .collect();
        assert_eq!(effects, ["", untidy, tidy]);
        assert_eq!(Vec::from_iter(pieces.private_macros), ["X"]);
        assert_eq!(pieces.kernels[1].name, "k1");
        assert!(pieces.kernels[1].text.starts_with("#line 10\nextern"));
    }

    #[test]
    fn a_kernel_takes_its_condition_along() {
        let source = source(&["}\n#if A\n#else\n{", "}\n#endif\n{", ""]);
        let pieces = cut(&source).unwrap().kernels;
        assert!(pieces[1].text.starts_with("#line 6\n#if A\n#else\n"));
        assert!(pieces[1].text.contains("#endif") && !pieces[0].text.contains("#if"));
    }

    #[test]
    fn a_kernel_that_might_be_missed_keeps_the_source_whole() {
        for bodies in [
            ["#if A", "", "#endif"],
            ["}\n  __global__ void x() {", "", ""],
        ] {
            assert!(cut(&source(&bodies)).is_err(), "{bodies:?}");
        }
    }
}
