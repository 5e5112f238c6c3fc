//! PTX: the declarations of its kernels and variables.

use std::collections::{HashMap, HashSet};

use super::{Argument, ArgumentKind, CodeObject, Global, Kernel};
use crate::Target;
use crate::format::{Result, bad};

pub(super) fn parse(bytes: &[u8]) -> Result<CodeObject> {
    let mut text = String::new();
    text.try_reserve_exact(bytes.len() + 1)
        .map_err(|_| bad("it does not fit in memory"))?;
    for line in String::from_utf8_lossy(bytes).lines() {
        text += line.split("//").next().unwrap_or(line);
        text.push('\n');
    }
    let (version, target) =
        header(&text).ok_or_else(|| bad("it is not a code object or a bundle"))?;

    let kernels = text
        .split(".entry ")
        .skip(1)
        .map(kernel)
        .collect::<Option<_>>();
    let mut kernels: Vec<Kernel> =
        kernels.ok_or_else(|| bad("a kernel's declaration in the PTX is damaged"))?;
    let cooperative = reaching_grid_barrier(&text);
    for kernel in &mut kernels {
        kernel.is_cooperative = cooperative.contains(&*kernel.name);
    }
    let globals = text.lines().filter_map(global).collect();
    Ok(CodeObject {
        target,
        version,
        kernels,
        globals,
    })
}

fn header(text: &str) -> Option<(u32, Target)> {
    let version = after(text, ".version")?.replace('.', "").parse().ok()?;
    let target = after(text, ".target")?
        .trim_end_matches(['a', 'f', ','])
        .parse()
        .ok()?;
    matches!(target, Target::Cuda(_)).then_some((version, target))
}

/// The word that follows `directive`.
fn after<'a>(text: &'a str, directive: &str) -> Option<&'a str> {
    text.split_whitespace()
        .skip_while(|&word| word != directive)
        .nth(1)
}

/// Reads what follows `.entry`.
fn kernel(text: &str) -> Option<Kernel> {
    let (name, rest) = text.split_once('(')?;
    let (parameters, rest) = rest.split_once(')')?;
    let (directives, body) = rest.split_once('{')?;
    let pointers = pointers(body);

    let mut arguments = Vec::new();
    let mut end = 0u32;
    for text in parameters.split(',').filter(|text| !text.trim().is_empty()) {
        let parameter = Variable::parse(text)?;
        let size = u32::try_from(parameter.size).ok()?;
        let kind = if !parameter.is_word {
            ArgumentKind::Value
        } else if text.contains(".ptr") || pointers.contains(&parameter.name) {
            ArgumentKind::Pointer
        } else {
            ArgumentKind::PointerOrValue
        };
        let offset = end.checked_next_multiple_of(parameter.align)?;
        end = offset.checked_add(size)?;
        arguments.push(Argument { offset, size, kind });
    }

    let mut max_block = 1024;
    if let Some((_, bounds)) = directives.split_once(".maxntid") {
        let mut sides = bounds.lines().next()?.split(',');
        max_block = sides.try_fold(1u32, |all, side| all.checked_mul(side.trim().parse().ok()?))?;
    }
    let name = name.trim().into();
    Some(Kernel {
        name,
        arguments,
        max_block,
        wave_size: Some(32),
        ..Kernel::default()
    })
}

/// The parameters that a kernel's body turns into global addresses.
fn pointers(body: &str) -> Vec<&str> {
    let mut loaded = HashMap::new();
    let mut found = Vec::new();
    for line in body.lines().take_while(|&line| line != "}") {
        let mut words = line
            .split([' ', '\t', ',', ';', '[', ']'])
            .filter(|word| !word.is_empty());
        match (words.next(), words.next(), words.next()) {
            (Some("ld.param.u64" | "ld.param.b64"), Some(register), Some(parameter)) => {
                loaded.insert(register, parameter);
            }
            (Some("cvta.to.global.u64"), _, Some(register)) => found.extend(loaded.get(register)),
            _ => {}
        }
    }
    found
}

/// The kernels and functions that can reach a barrier for the whole grid. hipkiln's and NVIDIA's
/// both find their counter in a register that only a cooperative launch sets.
fn reaching_grid_barrier(text: &str) -> HashSet<&str> {
    const REGISTER: &str = "%envreg2";
    /// Stands for every function whose address is taken.
    const POINTER: &str = ".callprototype";

    let mut found = HashSet::new();
    if !text.contains(REGISTER) {
        return found;
    }
    let mut users: HashMap<&str, Vec<&str>> = HashMap::new();
    for statement in statements(text) {
        let name = declared_function(statement);
        for instruction in statement.split(';') {
            let is_call = words(instruction).any(|word| matches!(word, "call" | "call.uni"));
            for word in words(instruction).filter(|&word| Some(word) != name) {
                let users = users.entry(word).or_default();
                users.extend(name);
                if !is_call && word != REGISTER {
                    users.push(POINTER);
                }
            }
        }
    }
    let mut open = vec![REGISTER];
    while let Some(name) = open.pop() {
        if found.insert(name) {
            open.extend(users.remove(name).unwrap_or_default());
        }
    }
    found
}

/// The declarations and definitions at the top level.
fn statements(text: &str) -> impl Iterator<Item = &str> {
    let mut depth = 0;
    text.split_inclusive(move |letter| {
        depth += i64::from(letter == '{') - i64::from(letter == '}');
        depth == 0 && matches!(letter, '}' | ';')
    })
}

fn declared_function(statement: &str) -> Option<&str> {
    let head = statement.split('{').next()?;
    let (_, mut rest) = head.split_once(".entry").or(head.split_once(".func"))?;
    // A function's result stands before its name.
    if rest.trim_start().starts_with('(') {
        rest = rest.split_once(')')?.1;
    }
    words(rest).next()
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    let is_in_word = |letter: char| letter.is_alphanumeric() || "_$%.".contains(letter);
    text.split(move |letter| !is_in_word(letter))
        .filter(|word| !word.is_empty())
}

fn global(line: &str) -> Option<Global> {
    let rest = line
        .strip_prefix(".visible ")
        .or(line.strip_prefix(".weak "))?;
    let rest = rest
        .strip_prefix(".global ")
        .or(rest.strip_prefix(".const "))?;
    let variable = Variable::parse(rest.split(['=', ';']).next()?)?;
    Some(Global {
        name: variable.name.into(),
        size: variable.size,
    })
}

/// A declaration such as `.u64 n` or `.align 4 .b8 weights[128]`.
struct Variable<'a> {
    name: &'a str,
    size: u64,
    align: u32,
    /// Whether it is one 64-bit integer, as a pointer is.
    is_word: bool,
}

impl Variable<'_> {
    fn parse(text: &str) -> Option<Variable<'_>> {
        let (class, bits) = text.split_whitespace().find_map(|word| {
            let (class, bits) = word.strip_prefix('.')?.split_at_checked(1)?;
            Some((class, bits.parse::<u8>().ok()?))
        })?;
        let last = text.split_whitespace().next_back()?;
        let width = u32::from(bits / 8);
        let Some((name, count)) = last.split_once('[') else {
            let is_word = bits == 64 && class != "f";
            return Some(Variable {
                name: last,
                size: width.into(),
                align: width,
                is_word,
            });
        };
        let size = count
            .strip_suffix(']')?
            .parse::<u64>()
            .ok()?
            .checked_mul(width.into())?;
        let align = after(text, ".align").map_or(Some(width), |align| align.parse().ok())?;
        Some(Variable {
            name,
            size,
            align,
            is_word: false,
        })
    }
}
