//! Reads `clang -ast-dump` of a header, for the declarations that a precompiled header would spoil.
//!
//! What they spoil is code that comes after the header, so no trial can show it.

use std::collections::BTreeSet;

/// It follows the header, and has one of all that [`check`] looks for. If some clang prints one of
/// those in another way, the dump is then not taken for clean.
pub const CONTROL: &str = r#"
namespace __hipkiln_control {
auto __lambda = [] {};
int __placed __attribute__((section("__hipkiln")));
static const int __tag __attribute__((type_tag_for_datatype(__hipkiln, int))) = 1;
inline __attribute__((device)) int __variable;
void *__address = &__variable;
template <class __T> __attribute__((device)) __T __hipkiln_early(__T __t) { return __t; }
__attribute__((device)) int __user() { return __hipkiln_early(0); }
#if __cpp_consteval >= 202211L
consteval int __constant(int __n) { return __n; }
template <class __T> constexpr int __hipkiln_escalated(__T __t) { return __constant(__t); }
constexpr int __value = __hipkiln_escalated(0);
#endif
}
"#;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Hazard {
    /// The source's own lambdas would be numbered as if this one were not there.
    Lambda,
    /// The variable would become a constant, and conflicts between sections would go unnoticed.
    Section,
    TypeTag,
    /// Nobody would remember that host code uses it, and it would not be registered.
    InlineDeviceVariable,
    /// A source would call it at run time, although it only exists while compiling.
    Immediate,
}

impl Hazard {
    fn describe(self) -> &'static str {
        match self {
            Hazard::Lambda => "a lambda outside a function",
            Hazard::Section => "a `section` attribute",
            Hazard::TypeTag => "a type tag",
            Hazard::InlineDeviceVariable => "an inline device variable",
            Hazard::Immediate => "a function that has become consteval",
        }
    }
}

/// One line of the dump.
#[derive(Clone, Copy)]
struct Node<'a> {
    kind: &'a str,
    line: &'a str,
}

impl<'a> Node<'a> {
    /// The depth in the tree, and the node.
    fn parse(line: &'a str) -> (usize, Node<'a>) {
        let text = line.trim_start_matches([' ', '|', '`', '-']);
        let kind = text.split(' ').next().unwrap_or(text);
        ((line.len() - text.len()) / 2, Node { kind, line: text })
    }

    /// The words of a declaration before its type, of which the last is its name.
    fn head(self) -> impl DoubleEndedIterator<Item = &'a str> {
        self.line.split(" '").next().unwrap_or_default().split(' ')
    }

    fn name(self) -> &'a str {
        self.head().next_back().unwrap_or_default()
    }

    /// Whether this word comes before a declaration's name, or after its type.
    fn is(self, word: &str) -> bool {
        let tail = self.line.rsplit('\'').next().unwrap_or_default().split(' ');
        self.head()
            .rev()
            .skip(1)
            .chain(tail)
            .any(|other| other == word)
    }

    fn is_function(self) -> bool {
        let kinds = [
            "CXXMethod",
            "CXXConstructor",
            "CXXDestructor",
            "CXXConversion",
            "Function",
        ];
        self.kind
            .strip_suffix("Decl")
            .is_some_and(|kind| kinds.contains(&kind))
    }
}

/// The hazard that `node` shows, below the nodes in `above`.
fn hazard(node: Node, above: &[Node]) -> Option<Hazard> {
    match (node.kind, above) {
        // The closure of a lambda in a function only appears below its expression.
        ("DefinitionData", [.., holder, _])
            if node.line.starts_with("DefinitionData lambda") && holder.kind != "LambdaExpr" =>
        {
            Some(Hazard::Lambda)
        }
        ("SectionAttr", _) => Some(Hazard::Section),
        ("TypeTagForDatatypeAttr", _) => Some(Hazard::TypeTag),
        // HIP 7's `warpSize` is such a variable, but has no state and is never used on the host.
        ("CUDADeviceAttr" | "CUDAConstantAttr", [.., variable])
            if !node.is("Implicit")
                && variable.kind.starts_with("Var")
                && variable.is("inline")
                && variable.is("used")
                && variable.name() != "warpSize" =>
        {
            Some(Hazard::InlineDeviceVariable)
        }
        _ if node.is_function() && node.is("immediate") => Some(Hazard::Immediate),
        _ => None,
    }
}

/// Checks the dump of a header and [`CONTROL`]. Returns the names of the templates that the header
/// instantiates for the device at its end. A `constexpr` one is instantiated at its use instead.
pub fn check(dump: &str) -> Result<BTreeSet<String>, String> {
    let mut above: Vec<Node> = Vec::new();
    let mut in_control = false;
    let mut controls = BTreeSet::new();
    let mut templates = BTreeSet::new();
    for line in dump.lines() {
        let (depth, node) = Node::parse(line);
        above.truncate(depth);
        if depth == 1 {
            in_control = node.kind == "NamespaceDecl" && line.contains(" __hipkiln_control");
        }
        if let Some(hazard) = hazard(node, &above) {
            if !in_control {
                return Err(format!(
                    "it has {}{}",
                    hazard.describe(),
                    place(node, &above)
                ));
            }
            controls.insert(hazard);
        }
        if let ("CUDADeviceAttr", Some(&function)) = (node.kind, above.last()) {
            let is_instance = function.is_function() && function.is("implicit_instantiation");
            if is_instance && function.is("used") && !function.is("constexpr") {
                templates.insert(function.name().to_owned());
            }
        }
        above.push(node);
    }
    let expected = if dump.contains(" __hipkiln_escalated ") {
        5
    } else {
        4
    };
    if controls.len() < expected || !templates.remove("__hipkiln_early") {
        return Err("this clang dumps its syntax tree in an unfamiliar way".into());
    }
    Ok(templates)
}

/// The nearest name at or above a node. The dump gives a file's name only where it changes.
fn place(node: Node, above: &[Node]) -> String {
    let mut nodes = [&node].into_iter().chain(above.iter().rev());
    match nodes.find(|it| it.kind.starts_with("Var") || it.is_function()) {
        Some(declaration) => format!(", `{}`", declaration.name()),
        None => String::new(),
    }
}

/// The symbols of a function template's instances, from `-ast-dump=json` of its name.
pub fn instances(json: &str, template: &str) -> Vec<String> {
    let with_arguments = format!("{}{template}I", template.len());
    let mut symbols = Vec::new();
    for line in json.lines() {
        let Some(rest) = line.trim_start().strip_prefix("\"mangledName\": \"") else {
            continue;
        };
        let symbol = rest.trim_end_matches([',', '"']);
        if symbol.contains(&with_arguments) {
            symbols.push(symbol.to_owned());
        }
    }
    symbols
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dump_that_does_not_show_the_controls_is_not_clean() {
        let dump =
            "TranslationUnitDecl 0x1\n`-NamespaceDecl 0x2 <a.h:1:1> col:11 __hipkiln_control\n";
        assert!(check(dump).unwrap_err().contains("unfamiliar"));
    }
}
