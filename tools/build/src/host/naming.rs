//! Turns a kernel's symbol back into C++, by which the second pass names the kernel.

use cpp_demangle::{DemangleOptions, Symbol};
use hipkiln_engine::error::AnyError;

/// How a demangled name spells a namespace that has none.
const UNNAMED: &str = "(anonymous namespace)::";

/// An expression for the kernel's address. There is none if a template's argument is a lambda or a
/// type that is local to a function: only the source's own launch code can name that kernel.
pub(super) fn address_of(symbol: &str) -> Result<Option<String>, AnyError> {
    if !symbol.starts_with("_Z") {
        return Ok(Some(format!("&::{symbol}")));
    }
    let parsed = Symbol::new(symbol)?;
    let options = DemangleOptions::new().no_return_type();
    let whole = parsed.demangle_with_options(&options)?.replace(UNNAMED, "");
    let name = parsed.demangle_with_options(&options.no_params())?;
    // With `::`, a function of the same name outside the unnamed namespace would be taken instead.
    let scope = if name.starts_with(UNNAMED) { "" } else { "::" };
    let name = name.replace(UNNAMED, "");

    // A template's arguments pick it out. Its parameters may not read back as C++, nor a vector's.
    let is_picked_by_name = name.ends_with('>') || whole.contains("__vector(");
    if let (Some(parameters), false) = (whole.strip_prefix(&name), is_picked_by_name) {
        let address = format!("hipkiln::overload<void{parameters}>(&{scope}{name})");
        return Ok(Some(address));
    }
    let is_local = name.contains(")::") || symbol.contains("Z4mainE");
    if is_local || name.contains('{') || name.contains("$_") {
        return Ok(None);
    }
    Ok(Some(format!("&{scope}{}", without_parameters(&name))))
}

/// Makes `k<&f(int)>` into `k<&f>`. The parentheses of a cast or a type do not touch a name.
fn without_parameters(name: &str) -> String {
    let mut text = String::new();
    let mut depth = 0;
    for next in name.chars() {
        let follows_name = text.ends_with(|c: char| c.is_alphanumeric() || c == '_' || c == '>');
        match next {
            '(' if follows_name => depth += 1,
            ')' if depth > 0 => depth -= 1,
            _ if depth == 0 => text.push(next),
            _ => {}
        }
    }
    text
}
