//! Finds a module's kernels, and their types, in the code of its probes.

mod builtin;
mod dwarf;
mod sections;
mod types;

use std::fmt;

use hipkiln_engine::error::{AnyError, Error};
use hipkiln_object::{CodeObject, Target};

use self::dwarf::{Die, Tree};
use super::model::{Kernel, Parameter, Type};

/// The kernels of one module.
#[derive(Default)]
pub(super) struct Kernels {
    /// Those that get a function.
    pub bound: Vec<Kernel>,
    pub refused: Vec<Refusal>,
}

/// A kernel that gets no function.
pub(super) struct Refusal {
    full_name: String,
    symbols: Vec<String>,
    /// It completes a sentence that starts with the kernel's name.
    why: String,
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Refusal { full_name, why, .. } = self;
        write!(
            f,
            "the kernel `{full_name}` {why}. So it has no typed function: change that, or launch \
             it through `Module::kernel` and say so with `without_binding({:?})`",
            without_arguments(full_name)
        )
    }
}

impl Kernels {
    /// Adds those of one probe's code, but for the ones `left_out`. A stand-in is never launched,
    /// so it has no say on a kernel that an earlier probe has.
    pub fn add(
        &mut self,
        code: &[u8],
        is_stand_in: bool,
        left_out: &[String],
    ) -> Result<(), AnyError> {
        let object = CodeObject::parse(code)?;
        let target = object.target;
        let tree = Tree::read(code).map_err(|cause| {
            Error::usage_at(format!("cannot read the types for {target}"), cause)
        })?;
        let mut new = Kernels::default();
        for described in &object.kernels {
            let full_name = full_name(&tree, described);
            let name = without_arguments(&full_name);
            if left_out.iter().any(|it| it == name || *it == full_name) {
                continue;
            }
            let symbol = &described.name;
            if is_stand_in && self.has(&full_name) {
                continue;
            }
            if self.refused.iter().any(|it| it.symbols.contains(symbol)) {
                continue;
            }
            let read = read_kernel(&tree, described, &full_name, target);
            match read.and_then(|kernel| merge(&mut self.bound, kernel, target)) {
                Ok(kernel) => new.bound.extend(kernel),
                Err(why) => {
                    self.bound.retain(|it| !it.symbols.contains(symbol));
                    new.refused.push(Refusal {
                        full_name,
                        symbols: vec![symbol.clone()],
                        why,
                    });
                }
            }
        }
        self.bound.extend(new.bound);
        self.refused.extend(new.refused);
        Ok(())
    }

    fn has(&self, full_name: &str) -> bool {
        self.bound.iter().any(|it| it.full_name == full_name)
            || self.refused.iter().any(|it| it.full_name == full_name)
    }

    /// Refuses each kernel for which `objection` has a reason.
    pub fn refuse_if(&mut self, mut objection: impl FnMut(&Kernel) -> Option<String>) {
        for kernel in std::mem::take(&mut self.bound) {
            match objection(&kernel) {
                None => self.bound.push(kernel),
                Some(why) => self.refused.push(Refusal {
                    full_name: kernel.full_name,
                    symbols: kernel.symbols,
                    why,
                }),
            }
        }
    }
}

/// Its C++ name, with its namespaces and a template's arguments.
fn full_name(tree: &Tree, described: &hipkiln_object::Kernel) -> String {
    let demangled = described.source_name();
    match tree.function(&described.name) {
        // The demangler does not know every form, but the compiler has recorded the name too.
        Some(function) if demangled.starts_with("_Z") => {
            let path = tree.path(function);
            let names: Vec<&str> = path.iter().filter_map(|part| tree.name(part)).collect();
            names.join("::")
        }
        _ => demangled,
    }
}

/// A name without a template's arguments.
fn without_arguments(name: &str) -> &str {
    name.split('<').next().unwrap_or_default()
}

/// The error, here and below, completes a sentence that starts with the kernel's name.
fn read_kernel(
    tree: &Tree,
    described: &hipkiln_object::Kernel,
    full_name: &str,
    target: Target,
) -> Result<Kernel, String> {
    let Some(function) = tree.function(&described.name) else {
        return Err(format!("has no debug information for {target}"));
    };
    let name = without_arguments(full_name);
    let kernel = Kernel {
        name: name.into(),
        full_name: full_name.into(),
        symbols: vec![described.name.clone()],
        template_parameters: tree.template_parameters(tree.declared(function)),
        parameters: read_parameters(tree, function, name)?,
    };
    let sizes = described.arguments.iter().map(|it| u64::from(it.size));
    if !sizes.eq(kernel.types().map(Type::size)) {
        return Err(format!("takes other sizes on {target} than its types have"));
    }
    Ok(kernel)
}

fn read_parameters(tree: &Tree, function: &Die, kernel: &str) -> Result<Vec<Parameter>, String> {
    let mut parameters = Vec::new();
    for child in tree.children(function) {
        if child.tag() != gimli::DW_TAG_formal_parameter {
            continue;
        }
        let name = match &child.name {
            Some(name) => name.clone(),
            None => format!("argument_{}", parameters.len() + 1),
        };
        match tree.parameter_type(child.ty, &format!("{kernel}_{name}")) {
            Ok(ty) => parameters.push(Parameter { name, ty }),
            Err(why) => {
                let spelled = tree.spell(child.ty);
                return Err(format!(
                    "takes `{spelled} {name}`, which has no Rust type, as {why}"
                ));
            }
        }
    }
    Ok(parameters)
}

/// Returns the kernel if no earlier target has it.
fn merge(known: &mut [Kernel], kernel: Kernel, target: Target) -> Result<Option<Kernel>, String> {
    let symbol = &kernel.symbols[0];
    if let Some(earlier) = known.iter().find(|it| it.symbols.contains(symbol)) {
        return match difference(earlier, &kernel) {
            Some(what) => Err(format!(
                "takes {what} on {target} than on the other targets"
            )),
            None => Ok(None),
        };
    }
    for earlier in known {
        if earlier.full_name == kernel.full_name && difference(earlier, &kernel).is_none() {
            earlier.symbols.extend(kernel.symbols);
            return Ok(None);
        }
    }
    Ok(Some(kernel))
}

/// The first thing in which the parameters of two kernels differ.
fn difference(earlier: &Kernel, later: &Kernel) -> Option<String> {
    for (first, second) in earlier.parameters.iter().zip(&later.parameters) {
        if first.ty != second.ty {
            return Some(format!("another type or layout of `{}`", first.name));
        }
    }
    if earlier.parameters.len() != later.parameters.len() {
        return Some("another number of arguments".into());
    }
    None
}
