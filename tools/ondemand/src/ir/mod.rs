//! Reads a front end's textual IR for its kernels, and leaves some of them out.

mod locals;

use std::collections::{HashMap, HashSet};

use serde::{Deserialize, Serialize};

const KERNEL: &str = "amdgpu_kernel ";

#[derive(Clone, Serialize, Deserialize)]
pub struct Kernel {
    pub symbol: String,
    /// Its bytes of IR, once all that it calls is inlined. It only serves to share out the work.
    pub weight: u64,
}

/// A definition of a function.
struct Function<'a> {
    symbol: &'a str,
    is_kernel: bool,
    body: Vec<&'a str>,
    /// One entry for each call.
    callees: Vec<&'a str>,
}

/// The kernels of a module, or why they must stay in one code object.
///
/// Each code object has its own copy of a variable and of a function. So kernels can be parted only
/// if none can write the one, or pass on the address of the other.
pub fn separable_kernels(ir: &str) -> Result<Vec<Kernel>, String> {
    let mut functions: Vec<Function> = Vec::new();
    let mut addresses = Vec::new();
    for line in ir.lines() {
        let mut rest = line;
        if line.starts_with("define ") {
            let (symbol, after) = next_symbol(line).ok_or("it has a function without a name")?;
            functions.push(Function {
                symbol,
                is_kernel: start_of_kernel(line).is_some(),
                body: Vec::new(),
                callees: Vec::new(),
            });
            rest = after;
        } else if line.starts_with("module asm") {
            return Err("it has assembly outside its functions".into());
        } else if let Some((symbol, after)) = next_symbol(line).filter(|_| line.starts_with('@')) {
            if is_bookkeeping(symbol) {
                continue;
            }
            if is_writable(after) {
                return Err(format!(
                    "its kernels may share the variable {}",
                    name(symbol)
                ));
            }
            rest = after;
        } else if !line.starts_with(' ') || line.trim_start().starts_with("uselistorder") {
            continue;
        }
        let number = functions.len().wrapping_sub(1);
        let mut caller = functions.last_mut().filter(|_| line.starts_with(' '));
        if let Some(caller) = &mut caller {
            caller.body.push(line);
        }
        while let Some((symbol, after)) = next_symbol(rest) {
            match &mut caller {
                Some(caller) if after.starts_with('(') => caller.callees.push(symbol),
                Some(_) => addresses.push((symbol, Some((number, line)))),
                None => addresses.push((symbol, None)),
            }
            rest = after;
        }
    }
    let by_symbol: HashMap<&str, &Function> = functions.iter().map(|it| (it.symbol, it)).collect();
    for (symbol, place) in addresses {
        let is_dead =
            |(number, line): (usize, _)| locals::is_dead_store(line, &functions[number].body);
        if by_symbol.contains_key(symbol) && !place.is_some_and(is_dead) {
            return Err(format!("it takes the address of {}", name(symbol)));
        }
    }
    let mut weights = HashMap::new();
    let mut kernels = Vec::new();
    for function in functions.iter().filter(|function| function.is_kernel) {
        if function.symbol.contains('\\') {
            return Err("a kernel's name is not plain ASCII".into());
        }
        kernels.push(Kernel {
            symbol: function.symbol.into(),
            weight: weight(function.symbol, &by_symbol, &mut weights, 0),
        });
    }
    Ok(kernels)
}

/// The same module, in which every other kernel is internal. The optimiser then discards those.
pub fn with_only(ir: &str, wanted: &HashSet<&str>) -> String {
    let mut kept = String::with_capacity(ir.len());
    for line in ir.split_inclusive('\n') {
        let is_unwanted = || next_symbol(line).is_some_and(|(symbol, _)| !wanted.contains(symbol));
        match start_of_kernel(line) {
            Some(at) if is_unwanted() => kept.extend(["define internal ", &line[at..]]),
            _ => kept += line,
        }
    }
    kept
}

/// In the first line of a kernel's definition, the place after its linkage and visibility.
fn start_of_kernel(line: &str) -> Option<usize> {
    if !line.starts_with("define ") {
        return None;
    }
    line.split('@').next()?.find(KERNEL)
}

/// The first global's name in a text, and what follows it.
fn next_symbol(text: &str) -> Option<(&str, &str)> {
    let (_, rest) = text.split_once('@')?;
    if let Some(quoted) = rest.strip_prefix('"') {
        return Some(quoted.split_once('"').unwrap_or(("", quoted)));
    }
    let is_end = |letter: char| !letter.is_ascii_alphanumeric() && !"-$._".contains(letter);
    Some(rest.split_at(rest.find(is_end).unwrap_or(rest.len())))
}

/// Variables that clang adds for the linker, and that no code uses.
fn is_bookkeeping(symbol: &str) -> bool {
    ["llvm.used", "llvm.compiler.used"].contains(&symbol) || symbol.starts_with("__hip_cuid_")
}

/// Whether the rest of a variable's line defines one that is not constant, and outlasts a launch.
fn is_writable(definition: &str) -> bool {
    for word in definition.split(' ') {
        match word {
            "external" | "extern_weak" | "addrspace(3)" | "constant" | "alias" => return false,
            "global" => break,
            _ => {}
        }
    }
    true
}

fn name(symbol: &str) -> String {
    hipkiln_object::source_name(symbol)
}

fn weight<'a>(
    symbol: &'a str,
    functions: &HashMap<&str, &Function<'a>>,
    known: &mut HashMap<&'a str, u64>,
    depth: usize,
) -> u64 {
    const DEEPEST: usize = 200;
    if let Some(&weight) = known.get(symbol) {
        return weight;
    }
    let Some(function) = functions.get(symbol).filter(|_| depth < DEEPEST) else {
        return 0;
    };
    // A call that recurses adds nothing.
    known.insert(symbol, 0);
    let mut sum: u64 = function.body.iter().map(|line| line.len() as u64).sum();
    for callee in &function.callees {
        sum = sum.saturating_add(weight(callee, functions, known, depth + 1));
    }
    let sum = sum.min(u32::MAX.into());
    known.insert(symbol, sum);
    sum
}

#[cfg(test)]
mod tests {
    use super::*;

    const MODULE: &str = r#"@table = internal addrspace(4) constant [2 x i8] c"a@"
@tile = internal addrspace(3) global [32 x i32] undef
@threadIdx = extern_weak addrspace(1) global %struct.x
@__hip_cuid_1 = addrspace(1) global i8 0
define internal void @helper() {
  call void @helper()
}
define weak_odr protected amdgpu_kernel void @"k$_0"(ptr %0) comdat {
  call void @helper()
  call void @helper()
  uselistorder ptr @helper, { 1, 0 }
}
define amdgpu_kernel void @other() {
  ret void
}
uselistorder ptr @helper, { 1, 0 }
"#;

    #[test]
    fn a_kernel_weighs_what_it_calls() {
        let kernels = separable_kernels(MODULE).unwrap();
        let found: Vec<_> = kernels.iter().map(|it| (&*it.symbol, it.weight)).collect();
        let call = "  call void @helper()".len() as u64;
        assert_eq!(found, [("k$_0", 4 * call), ("other", 10)]);
    }

    #[test]
    fn shared_state_keeps_a_module_whole() {
        for (line, why) in [
            ("@n = internal addrspace(1) global i32 0", "variable n"),
            (
                "@c = addrspace(4) externally_initialized global i8 0",
                "variable c",
            ),
            ("@f = constant [1 x ptr] [ptr @helper]", "address of helper"),
            (
                "@llvm.global_ctors = appending global [0 x ptr] []",
                "global_ctors",
            ),
            ("  store ptr @helper, ptr %0", "address of helper"),
            ("  call void @helper(ptr @\"k$_0\")", "address of k$_0"),
            ("module asm \".data\"", "assembly"),
        ] {
            let found = separable_kernels(&format!("{MODULE}{line}\n")).err();
            assert!(found.is_some_and(|found| found.contains(why)), "{line}");
        }
    }

    #[test]
    fn hostile_ir() {
        hipkiln_hostile::check(&[MODULE], |bytes| {
            let ir = String::from_utf8_lossy(bytes);
            let Ok(kernels) = separable_kernels(&ir) else {
                return false;
            };
            let all = kernels.iter().map(|it| &*it.symbol).collect();
            assert_eq!(with_only(&ir, &all), ir);
            true
        });
    }

    #[test]
    fn only_the_other_kernels_become_internal() {
        let kept = with_only(MODULE, &HashSet::from(["other"]));
        assert_eq!(kept, MODULE.replace("weak_odr protected", "internal"));
    }
}
