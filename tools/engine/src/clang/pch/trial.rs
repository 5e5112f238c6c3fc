//! The trial: a source that is compiled to IR with a precompiled header and without it.
//!
//! A precompiled header keeps the syntax tree and the macros, but not all else that the compiler
//! knew at that point. The trial shows some such losses. It cannot show that there is none, so it is
//! only one of the guards.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt::Write;

use super::Header;

/// Code whose IR depends on every state that an allowed pragma can leave behind.
const TRIAL: &str = r#"
#pragma clang diagnostic ignored "-Weverything"
struct __hipkiln_layout { char __a; long long __b; int __c : 3; char __d : 2; };
#define __HIPKILN_TRIAL(__side, __name) \
    __side float __name##_float(float __x, float __y) { return (__x * __y + __x) / __y + __x; } \
    __side int __name##_data[] = { __COUNTER__, sizeof(__hipkiln_layout) }; \
    __side int __name##_overload() { return __hipkiln_side(); } \
    __side int __name##_zero; \
    extern __side const int __name##_constant = 1;
__HIPKILN_TRIAL(, __hipkiln_host)
__HIPKILN_TRIAL(__attribute__((device)), __hipkiln_device)
#define __HIPKILN_TEXT(...) #__VA_ARGS__
#define __HIPKILN_VALUE(...) __HIPKILN_TEXT(__VA_ARGS__)
#define __HIPKILN_SHOW(__name, ...) \
    char __hipkiln_host_##__name[] = __HIPKILN_VALUE(__VA_ARGS__); \
    __attribute__((device)) char __hipkiln_device_##__name[] = __HIPKILN_VALUE(__VA_ARGS__);
"#;

/// A function that every trial defines for the device.
pub const DEVICE_FUNCTION: &str = "_Z25__hipkiln_device_overloadv";

/// The source of the trial. `pushed_macros` are all names that the headers may have pushed.
pub fn source(header: &Header, pushed_macros: &BTreeSet<String>) -> String {
    let mut source = format!("{}{TRIAL}", header.text());
    // The stack of pushed macros is not kept. If one was left on it, only the plain compile can
    // pop it, and then only the other compile defines the variable.
    for (number, name) in pushed_macros.iter().enumerate() {
        let _ = write!(
            source,
            "#undef {name}\n#define {name} 31415\n#pragma pop_macro(\"{name}\")\n\
             __HIPKILN_SHOW({number}, {name})\n"
        );
    }
    source
}

/// Checks the pragmas in the preprocessor's output, where no macro or condition can hide one.
pub fn check_pragmas(preprocessed: &str) -> Result<(), String> {
    let mut depths: BTreeMap<&str, i32> = BTreeMap::new();
    for line in preprocessed.lines() {
        let Some(pragma) = line.trim_start().strip_prefix("#pragma ") else {
            continue;
        };
        let words = pragma.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        let words: Vec<&str> = words.filter(|word| !word.is_empty()).collect();
        match words.as_slice() {
            // These concern the next statement only.
            ["unroll" | "nounroll", ..] | ["clang" | "GCC", "loop" | "unroll", ..] => {}
            // These mean nothing without `-fopenmp`, with which no header is precompiled.
            ["omp", ..] => {}
            // The trial's arithmetic shows what these leave behind. A template forgets the
            // `eval_method` that it was defined under, which shows only when it is instantiated.
            ["clang", "fp", rest @ ..] if !rest.contains(&"eval_method") => {}
            ["STDC", "FP_CONTRACT", ..] => {}
            // The trial shows the top of these stacks, but not what a later pop would uncover.
            [stack @ ("pack" | "float_control"), rest @ ..]
            | [
                "clang" | "GCC",
                stack @ ("diagnostic" | "visibility"),
                rest @ ..,
            ]
            | [
                "clang",
                stack @ ("attribute" | "force_cuda_host_device"),
                rest @ ..,
            ] => {
                let depth = depths.entry(stack).or_default();
                if rest.contains(&"push") || rest.contains(&"begin") {
                    *depth += 1;
                } else if rest.contains(&"pop") || rest.contains(&"end") {
                    *depth -= 1;
                }
            }
            _ => return Err(format!("no test can show the effect of `#pragma {pragma}`")),
        }
    }
    // HIP 7.2 leaves one open. It changes no code, and clang complains if a source pops it.
    depths.retain(|stack, depth| *stack != "diagnostic" || *depth < 0);
    match depths.iter().find(|(_, depth)| **depth != 0) {
        Some((stack, _)) => Err(format!("it leaves a `#pragma` {stack} open")),
        None => Ok(()),
    }
}

/// Checks that a precompiled header would keep this spelling of a path, which `__builtin_FILE`
/// and the names of lambdas can show. clang stores it absolute, and without `.` or `//`.
pub fn check_spelling(path: &str) -> Result<(), String> {
    if !path.starts_with('/') || path.contains("/./") || path.contains("//") {
        return Err(format!(
            "a precompiled header would spell {path} in another way"
        ));
    }
    Ok(())
}

/// Compares the trial's unoptimised IR from a plain compile with that from a shortened one.
pub fn compare_ir(plain: &str, shortened: &str) -> Result<(), String> {
    let plain = Module::parse(plain);
    let shortened = Module::parse(shortened);
    if let Some(entity) = plain
        .entities
        .symmetric_difference(&shortened.entities)
        .next()
    {
        return Err(format!("precompiling it changes `{}`", symbol(entity)));
    }
    match plain
        .order
        .iter()
        .zip(&shortened.order)
        .find(|(a, b)| a != b)
    {
        Some((name, _)) => Err(format!("precompiling it moves `{name}`")),
        None => Ok(()),
    }
}

/// How many variables of a module have an initialiser that runs as the program starts.
pub fn initialisers(ir: &str) -> usize {
    let definitions = ir.lines().filter(|line| line.starts_with("define "));
    definitions
        .filter(|line| symbol(line).starts_with("__cxx_global_var_init"))
        .count()
}

/// A module of textual IR, without what depends only on the numbering of its parts.
struct Module {
    /// Every type, variable, function and declaration, as text.
    entities: BTreeSet<String>,
    /// The definitions whose order shows in the output.
    order: Vec<String>,
}

impl Module {
    fn parse(text: &str) -> Module {
        let mut groups = HashMap::new();
        for line in text.lines() {
            groups.extend(
                line.strip_prefix("attributes ")
                    .and_then(|rest| rest.split_once(" = ")),
            );
        }
        let mut module = Module {
            entities: BTreeSet::new(),
            order: Vec::new(),
        };
        let mut variables = Vec::new();
        let mut lines = text.lines();
        while let Some(line) = lines.next() {
            if line.is_empty() || line.starts_with([';', '!']) || line.starts_with("attributes ") {
                continue;
            }
            let mut entity = without_numbers(line, &groups);
            if line.starts_with("define ") {
                for line in lines.by_ref().take_while(|line| *line != "}") {
                    entity += &without_numbers(line, &groups);
                }
                module.order.push(symbol(line).to_owned());
            } else if line.starts_with('@') && !line.contains(" = external ") {
                variables.push(symbol(line).to_owned());
            }
            module.entities.insert(entity);
        }
        module.order.extend(variables);
        module
    }
}

/// Replaces `#3` by that group of attributes, and `!7`, a reference to metadata, by `!`.
fn without_numbers(line: &str, groups: &HashMap<&str, &str>) -> String {
    let mut result = String::with_capacity(line.len());
    let mut rest = line;
    while let Some(at) = rest.find(['#', '!', '"']) {
        result += &rest[..at];
        let after = &rest[at + 1..];
        let length = match rest.as_bytes()[at] {
            b'"' => after.find('"').map_or(after.len(), |close| close + 1),
            _ => after.bytes().take_while(u8::is_ascii_digit).count(),
        };
        let token = &rest[at..=at + length];
        result += if token.starts_with('!') {
            "!"
        } else {
            groups.get(token).unwrap_or(&token)
        };
        rest = &after[length..];
    }
    result + rest + "\n"
}

/// The name that a line of IR defines.
fn symbol(line: &str) -> &str {
    let name = line.split_once('@').map_or(line, |(_, name)| name);
    name.split([' ', '(']).next().unwrap_or(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_listed_and_balanced_pragmas_pass() {
        let push = "#pragma GCC visibility push(hidden)\n";
        assert!(
            check_pragmas(&format!(
                "{push} #pragma unroll\n#pragma GCC visibility pop"
            ))
            .is_ok()
        );
        assert!(check_pragmas("#pragma pack(push, 1)\n#pragma pack(pop)\n#pragma pack(2)").is_ok());
        let renaming = "#pragma redefine_extname a b";
        let method = "#pragma clang fp eval_method(double)";
        for text in [
            push,
            "#pragma pack(push, 1)",
            renaming,
            method,
            "#pragma new",
        ] {
            assert!(check_pragmas(text).is_err(), "{text}");
        }
    }

    #[test]
    fn ir_is_compared_by_content_and_by_the_order_that_shows() {
        let function = |name, group| {
            format!("define void @{name}() #{group} {{\n  ret void, !dbg !{group}\n}}\n")
        };
        let groups = |a, b| format!("attributes #{a} = {{ cold }}\nattributes #{b} = {{ hot }}\n");
        let [f, g] = [function("f", 0), function("g", 0)];
        let plain = format!("@v = global i8 0\n{f}{g}{}", groups(0, 1));
        let renumbered = [function("f", 1), function("g", 1)].concat();
        let renumbered = format!("@v = global i8 0\n{renumbered}{}", groups(1, 0));
        assert_eq!(compare_ir(&plain, &renumbered), Ok(()));
        for (other, why) in [
            (plain.replace("@v = global i8 0\n", ""), "changes `v`"),
            (plain.replace("cold", "noinline"), "changes `f`"),
            (
                plain.replace(&format!("{f}{g}"), &format!("{g}{f}")),
                "moves `f`",
            ),
        ] {
            assert_eq!(
                compare_ir(&plain, &other),
                Err(format!("precompiling it {why}"))
            );
        }
    }
}
