//! Symbols as their source spells them.

use cpp_demangle::{DemangleOptions, Symbol};

use super::Kernel;

/// A symbol as C++ writes it, such as `ns::scale<float>(float*, int)`. One that is not mangled, or
/// that cannot be read, is returned as it is.
pub fn demangle(symbol: &str) -> String {
    demangle_with(symbol, DemangleOptions::new())
}

fn demangle_with(symbol: &str, options: DemangleOptions) -> String {
    // Without the prefix a name such as `f` would be read as the type `float`.
    let parsed = symbol.starts_with("_Z").then(|| Symbol::new(symbol).ok()).flatten();
    let text = parsed.and_then(|it| it.demangle_with_options(&options.no_return_type()).ok());
    text.map_or_else(|| symbol.into(), |text| without_casts(&text))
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
        demangle_with(&self.name, DemangleOptions::new().no_params())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn symbols_read_as_their_source() {
        for (symbol, name, parameters) in [
            ("f", "f", ""),
            ("_Zbroken", "_Zbroken", ""),
            ("_ZN2ns5scaleEPKfi", "ns::scale", "(float const*, int)"),
            ("_Z4tileI6__halfLj4ELln2ELb1EEvPT_", "tile<__half, 4, -2, true>", "(__half*)"),
        ] {
            assert_eq!(Kernel { name: symbol.into(), ..Kernel::default() }.source_name(), name);
            assert_eq!(demangle(symbol), format!("{name}{parameters}"));
        }
    }
}
