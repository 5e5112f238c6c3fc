//! A user's list of kernels.

use std::collections::HashSet;

use hipkiln_engine::base::paths::read_settings;
use hipkiln_engine::{Error, Result};
use hipkiln_object::{demangle, source_name};

/// Each line is a symbol or a C++ name, in which `*` stands for any text.
#[derive(Default)]
pub struct KernelList {
    symbols: HashSet<String>,
    /// The lines that are more than a mangled symbol, without their blanks.
    patterns: Vec<String>,
}

impl KernelList {
    pub fn read(path: &str) -> Result<KernelList> {
        Ok(KernelList::parse(&read_text(path)?))
    }

    fn parse(text: &str) -> KernelList {
        let mut list = KernelList::default();
        for line in lines(text) {
            if line.starts_with("_Z") && !line.contains('*') {
                list.symbols.insert(line.into());
            } else {
                list.patterns.push(without_blanks(line));
            }
        }
        list
    }

    /// A C++ name may be given with its parameters, without them, or without its template's arguments.
    pub fn names(&self, symbol: &str) -> bool {
        if self.symbols.contains(symbol) {
            return true;
        }
        if self.patterns.is_empty() {
            return false;
        }
        let full = without_blanks(&demangle(symbol));
        let name = without_blanks(&source_name(symbol));
        let template = name.split('<').next().unwrap_or(&name);
        let spellings = [symbol, &full, &name, template];
        let mut patterns = self.patterns.iter();
        patterns.any(|pattern| spellings.iter().any(|text| matches(pattern, text)))
    }
}

pub(crate) fn read_text(path: &str) -> Result<String> {
    let cannot_read =
        |cause| Error::usage_at(format!("cannot read the list of kernels {path}"), cause);
    let text = read_settings(path).map_err(|error| cannot_read(error.to_string()))?;
    if text.contains('\0') {
        return Err(cannot_read("it is not UTF-8 text; save it as that".into()));
    }
    Ok(text)
}

/// The lines of a list, without comments.
pub(crate) fn lines(text: &str) -> impl Iterator<Item = &str> {
    let lines = text.trim_start_matches('\u{feff}').split(['\n', '\r']);
    lines.filter_map(|line| {
        // The name of a lambda has a `#` too, but not after a blank.
        let line = line.split(" #").next().unwrap_or(line).trim();
        (!line.is_empty() && !line.starts_with('#')).then_some(line)
    })
}

/// Tools differ in where they put blanks in a C++ name.
fn without_blanks(text: &str) -> String {
    text.split_whitespace().collect()
}

fn matches(pattern: &str, text: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else {
        return pattern == text;
    };
    let (middle, end) = rest.rsplit_once('*').unwrap_or(("", rest));
    let inner = text.strip_prefix(start).and_then(|it| it.strip_suffix(end));
    let Some(mut inner) = inner else {
        return false;
    };
    for piece in middle.split('*') {
        match inner.split_once(piece) {
            Some((_, after)) => inner = after,
            None => return false,
        }
    }
    true
}

#[cfg(test)]
mod tests {
    use super::*;

    const TILE: &str = "_ZN2ns4tileIfLj4EEEvPT_";

    #[test]
    fn a_kernel_is_named_by_its_symbol_or_as_its_source_does() {
        for line in [
            TILE,
            "_ZN2ns4tile*",
            "ns::tile",
            "ns::tile<float,4>",
            "ns::tile<float, 4>(float *)",
            "*tile<*, 4>",
            "*",
        ] {
            assert!(KernelList::parse(line).names(TILE), "{line}");
        }
        for line in [
            "",
            "tile",
            "ns::til",
            "ns::tile<float, 8>",
            "*tile*tile*",
            "# ns::tile",
        ] {
            assert!(!KernelList::parse(line).names(TILE), "{line}");
        }
    }

    #[test]
    fn hostile_kernel_lists() {
        hipkiln_hostile::check(&["a # b\r\n_Z1c\nns::*<f*, 4>\n"], |bytes| {
            let text = String::from_utf8_lossy(bytes);
            assert!(KernelList::parse(&format!("{text}\n{TILE}")).names(TILE));
            KernelList::parse(&text).names(TILE)
        });
    }

    #[test]
    fn a_list_may_be_saved_by_any_editor() {
        let list = KernelList::parse("\u{feff}a\r\n\r\n  b\t\r# c\nd # why\n");
        let named = ["a", "b", "c", "d"].map(|symbol| list.names(symbol));
        assert_eq!(named, [true, true, false, true]);
    }
}
