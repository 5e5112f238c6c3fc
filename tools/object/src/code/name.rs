//! Symbols as their source spells them.

use std::fmt;

use cpp_demangle::{DemangleOptions, Symbol};

use super::Kernel;

/// A symbol as C++ writes it, such as `ns::scale<float>(float*, int)`. One that is not mangled, or
/// that cannot be read, is returned as it is.
pub fn demangle(symbol: &str) -> String {
    demangle_with(symbol, DemangleOptions::new())
}

/// A symbol's name in the source, with namespaces and template arguments, such as `ns::scale<float>`.
pub fn source_name(symbol: &str) -> String {
    demangle_with(symbol, DemangleOptions::new().no_params())
}

fn demangle_with(symbol: &str, options: DemangleOptions) -> String {
    // Without the prefix a name such as `f` would be read as the type `float`.
    if !symbol.starts_with("_Z") {
        return symbol.into();
    }
    let Ok(parsed) = Symbol::new(symbol) else {
        return symbol.into();
    };
    let mut text = Bounded(String::new());
    match parsed.structured_demangle(&mut text, &options.no_return_type()) {
        Ok(()) => without_casts(&text.0),
        Err(_) => symbol.into(),
    }
}

/// A symbol refers back to its own parts, so a short one can stand for more text than memory holds.
struct Bounded(String);

impl fmt::Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0 += text;
        if self.0.len() > 1 << 16 {
            Err(fmt::Error)
        } else {
            Ok(())
        }
    }
}

/// A template's number comes with its type, as in `tile<(unsigned int)4>`, which nobody writes.
fn without_casts(text: &str) -> String {
    let mut plain = String::new();
    for piece in text.split_inclusive(')') {
        let is_number = piece.starts_with(|c: char| c.is_ascii_digit() || c == '-');
        if let (true, Some(cast)) = (is_number, plain.rfind('(')) {
            plain.truncate(cast);
        }
        plain += piece;
    }
    plain
}

impl Kernel {
    /// Its name in the source, with namespaces and template arguments, such as `ns::scale<float>`.
    pub fn source_name(&self) -> String {
        source_name(&self.name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_that_doubles_at_each_level_stays_mangled() {
        // Each parameter is `P<T, T>` of the one before.
        let symbol = |levels: usize| {
            let digits = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ".chars().take(levels);
            digits.fold("_Z1k1PIiiE".to_owned(), |all, at| {
                format!("{all}S_IS{at}_S{at}_E")
            })
        };
        assert_eq!(
            demangle(&symbol(1)),
            "k(P<int, int>, P<P<int, int>, P<int, int> >)"
        );
        assert_eq!(demangle(&symbol(16)), symbol(16));
    }

    #[test]
    fn symbols_read_as_their_source() {
        for (symbol, name, parameters) in [
            ("f", "f", ""),
            ("_Zbroken", "_Zbroken", ""),
            ("_ZN2ns5scaleEPKfi", "ns::scale", "(float const*, int)"),
            (
                "_Z4tileI6__halfLj4ELln2ELb1EEvPT_",
                "tile<__half, 4, -2, true>",
                "(__half*)",
            ),
        ] {
            assert_eq!(
                Kernel {
                    name: symbol.into(),
                    ..Kernel::default()
                }
                .source_name(),
                name
            );
            assert_eq!(demangle(symbol), format!("{name}{parameters}"));
        }
    }
}
