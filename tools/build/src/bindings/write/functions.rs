//! Decides which functions a module has: one for each kernel, or one generic function for all the
//! instances of a template.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::definitions::Definitions;
use super::names::identifier;
use crate::bindings::model::{Generic, Kernel, Type};

/// A kernel, and its place in the module's table of symbols.
#[derive(Clone, Copy)]
pub(super) struct Instance<'a> {
    pub index: usize,
    pub kernel: &'a Kernel,
}

pub(super) struct Function<'a> {
    pub name: String,
    /// Just one, unless it is generic.
    pub instances: Vec<Instance<'a>>,
    pub is_generic: bool,
}

impl Function<'_> {
    /// The instance that stands for all in what they share.
    pub fn first(&self) -> &Kernel {
        self.instances[0].kernel
    }
}

/// The functions for these kernels, sorted by name.
pub(super) fn plan<'a>(kernels: &'a [Kernel], definitions: &Definitions) -> Vec<Function<'a>> {
    let mut groups: BTreeMap<&str, Vec<Instance>> = BTreeMap::new();
    for (index, kernel) in kernels.iter().enumerate() {
        let group = groups.entry(&kernel.name).or_default();
        group.push(Instance { index, kernel });
    }
    let mut functions = Vec::new();
    for (name, instances) in groups {
        if can_be_generic(&instances, definitions) {
            functions.push(Function {
                name: identifier(name),
                instances,
                is_generic: true,
            });
            continue;
        }
        for &instance in &instances {
            functions.push(Function {
                name: plain_name(instance.kernel, &instances),
                instances: vec![instance],
                is_generic: false,
            });
        }
    }
    functions.sort_by(|a, b| a.name.cmp(&b.name));
    functions
}

/// The kernels whose function would have another's name, by their symbols. Each text completes a
/// sentence that starts with the kernel's name.
pub(in crate::bindings) fn clashes(
    kernels: &[Kernel],
    definitions: &Definitions,
) -> HashMap<String, String> {
    let mut clashes = HashMap::new();
    for pair in plan(kernels, definitions).windows(2) {
        let name = &pair[0].name;
        if *name != pair[1].name {
            continue;
        }
        for (function, other) in [(&pair[0], &pair[1]), (&pair[1], &pair[0])] {
            let other = hipkiln_object::demangle(&other.first().symbols[0]);
            for Instance { kernel, .. } in &function.instances {
                let why = format!("would be `{name}`, as `{other}` would");
                clashes.insert(kernel.symbols[0].clone(), why);
            }
        }
    }
    clashes
}

/// An overload's name also has the types of the arguments in which the overloads differ.
fn plain_name(kernel: &Kernel, group: &[Instance]) -> String {
    let mut overloads: Vec<&Kernel> = group.iter().map(|instance| instance.kernel).collect();
    overloads.retain(|other| other.full_name == kernel.full_name);
    let mut name = kernel.full_name.replace('-', "minus");
    for (at, ty) in kernel.types().enumerate() {
        if overloads
            .iter()
            .any(|other| other.types().nth(at) != Some(ty))
        {
            name = format!("{name} {}", ty.word());
        }
    }
    identifier(&name)
}

/// The instances must look alike, and Rust must be able to tell their arguments apart.
fn can_be_generic(instances: &[Instance], definitions: &Definitions) -> bool {
    let first = Signature::of(instances[0].kernel);
    if first.is_none() {
        return false;
    }
    let mut seen = HashSet::new();
    for Instance { kernel, .. } in instances {
        if Signature::of(kernel) != first {
            return false;
        }
        if !seen.insert(definitions.spell_arguments(kernel)) {
            return false;
        }
    }
    true
}

/// What the instances of one generic function must share.
#[derive(PartialEq)]
struct Signature<'a> {
    /// For each generic parameter, its type if it is a constant.
    constant_types: Vec<Option<&'a str>>,
    /// For each parameter that is a pointer, whether it writes.
    writes: Vec<Option<bool>>,
}

impl Signature<'_> {
    /// It is `None` for a kernel that is no template, or has an argument that Rust cannot write.
    fn of(kernel: &Kernel) -> Option<Signature<'_>> {
        if kernel.template_parameters.is_empty() {
            return None;
        }
        let mut constant_types = Vec::new();
        for parameter in &kernel.template_parameters {
            match &parameter.argument {
                Generic::Type(_) => constant_types.push(None),
                Generic::Constant { ty, .. } => constant_types.push(Some(ty.as_str())),
                Generic::Other => return None,
            }
        }
        Some(Signature {
            constant_types,
            writes: kernel.types().map(Type::writes).collect(),
        })
    }
}
