//! Writes a function for each kernel, and one generic function for all the instances of a template.

use std::collections::{BTreeMap, HashSet};
use std::fmt::Write;

use super::definitions::{Definitions, pointer};
use super::model::{Generic, Kernel, Type};
use super::names::{Scope, capitalised, identifier};

/// A kernel, and its place in the module's table of symbols.
type Instance<'a> = (usize, &'a Kernel);

pub(super) struct Function<'a> {
    name: String,
    /// Just one, unless it is generic.
    instances: Vec<Instance<'a>>,
    is_generic: bool,
}

/// Decides which functions a module has, and names them.
pub(super) fn plan<'a>(
    kernels: &'a [Kernel],
    types: &Definitions,
) -> Result<Vec<Function<'a>>, String> {
    let mut groups: BTreeMap<&str, Vec<Instance>> = BTreeMap::new();
    for (index, kernel) in kernels.iter().enumerate() {
        groups
            .entry(&kernel.name)
            .or_default()
            .push((index, kernel));
    }
    let mut functions = Vec::new();
    for (name, instances) in groups {
        if can_be_generic(&instances, types) {
            functions.push(Function {
                name: identifier(name),
                instances,
                is_generic: true,
            });
            continue;
        }
        for &instance in &instances {
            let name = plain_name(instance.1, &instances);
            functions.push(Function {
                name,
                instances: vec![instance],
                is_generic: false,
            });
        }
    }
    functions.sort_by(|a, b| a.name.cmp(&b.name));
    if let Some(pair) = functions
        .windows(2)
        .find(|pair| pair[0].name == pair[1].name)
    {
        let [a, b] = [0, 1].map(|at| hipkiln_object::demangle(&pair[at].instances[0].1.symbols[0]));
        return Err(format!(
            "the kernels `{a}` and `{b}` would both be `{}`; rename one, or leave them out with \
             `without_binding`",
            pair[0].name
        ));
    }
    Ok(functions)
}

/// An overload's name also has the types of the arguments in which the overloads differ.
fn plain_name(kernel: &Kernel, group: &[Instance]) -> String {
    let mut name = kernel.full_name.replace('-', "minus");
    for (at, of) in kernel.types().enumerate() {
        let mut overloads = group
            .iter()
            .filter(|(_, it)| it.full_name == kernel.full_name);
        if overloads.any(|(_, other)| other.types().nth(at) != Some(of)) {
            name = format!("{name} {}", of.word());
        }
    }
    identifier(&name)
}

/// The instances must look alike, and Rust must be able to tell their arguments apart.
fn can_be_generic(instances: &[Instance], types: &Definitions) -> bool {
    let shape = |kernel: &Kernel| {
        let generics = kernel.generics.iter().map(|(_, generic)| match generic {
            Generic::Type(_) => Some(String::new()),
            Generic::Constant(of, _) => Some(of.clone()),
            Generic::Other => None,
        });
        let generics = generics
            .collect::<Option<Vec<_>>>()
            .filter(|all| !all.is_empty())?;
        Some((generics, kernel.types().map(writes).collect::<Vec<_>>()))
    };
    let (first, mut seen) = (shape(instances[0].1), HashSet::new());
    first.is_some()
        && instances
            .iter()
            .all(|(_, it)| shape(it) == first && seen.insert(arguments(it, types)))
}

/// Whether a pointer writes. Any other type gives `None`.
fn writes(of: &Type) -> Option<bool> {
    if let Type::Pointer { writes, .. } = of {
        Some(*writes)
    } else {
        None
    }
}

/// An instance's generic arguments in Rust.
fn arguments(kernel: &Kernel, types: &Definitions) -> Vec<String> {
    let spell = |(_, generic): &(String, Generic)| match generic {
        Generic::Type(of) => types.spell(of, false),
        Generic::Constant(_, value) => value.clone(),
        Generic::Other => String::new(),
    };
    kernel.generics.iter().map(spell).collect()
}

/// The trait that a template's instances implement. Its first type argument is the `Self`.
struct Instances {
    name: String,
    /// The names of the generic parameters, and their declarations.
    parameters: Vec<String>,
    declarations: Vec<String>,
    own: Option<usize>,
    /// Each instance's generic arguments.
    arguments: Vec<Vec<String>>,
    /// The types that vary in some other way: each one's name, and what each instance has for it.
    associated: Vec<(String, Vec<String>)>,
    scope: Scope,
}

impl Instances {
    fn new(function: &Function, types: &Definitions, name: String, scope: &mut Scope) -> Instances {
        let generics = &function.instances[0].1.generics;
        let (mut parameters, mut declarations) = (Vec::new(), Vec::new());
        for (name, generic) in generics {
            let name = scope.add(name);
            declarations.push(match generic {
                Generic::Constant(of, _) => format!("const {name}: {of}"),
                _ => format!("{name}: hipkiln::Value"),
            });
            parameters.push(name);
        }
        Instances {
            name,
            parameters,
            declarations,
            own: generics
                .iter()
                .position(|(_, generic)| matches!(generic, Generic::Type(_))),
            arguments: function
                .instances
                .iter()
                .map(|(_, it)| arguments(it, types))
                .collect(),
            associated: Vec::new(),
            scope: Scope::default(),
        }
    }

    /// The type that implements the trait, and the trait, given a word for each generic parameter.
    fn split(&self, words: &[String]) -> (String, String) {
        let mut others = words.to_vec();
        let own = self.own.map_or("Kernels".into(), |at| others.remove(at));
        match others.is_empty() {
            true => (own, self.name.clone()),
            false => (own, format!("{}<{}>", self.name, others.join(", "))),
        }
    }

    fn item(&self, name: &str) -> String {
        let (own, bound) = self.split(&self.parameters);
        format!("<{own} as {bound}>::{name}")
    }

    /// One way to write a parameter's type, given what each instance has for it.
    fn unify(&mut self, parameter: &str, spellings: Vec<String>, is_element: bool) -> String {
        let is_fixed = spellings.iter().all(|it| *it == spellings[0]);
        let follows = |&at: &usize| self.arguments.iter().map(|all| &all[at]).eq(&spellings);
        match (0..self.parameters.len()).find(follows) {
            // With one instance both fit, and elements are more often generic than values are.
            Some(at) if is_element || !is_fixed => self.parameters[at].clone(),
            _ if is_fixed => spellings[0].clone(),
            _ => {
                let borrows = spellings.iter().any(|it| it.contains("<'a"));
                let name =
                    self.scope.add(&capitalised(parameter)) + if borrows { "<'a>" } else { "" };
                self.associated.push((name.clone(), spellings));
                self.item(&name)
            }
        }
    }

    fn write(&self, out: &mut String, function: &Function) -> std::fmt::Result {
        let template = &function.instances[0].1.name;
        writeln!(
            out,
            "/// The arguments for which the template `{template}` is instantiated."
        )?;
        writeln!(
            out,
            "#[diagnostic::on_unimplemented(message = \"`{template}` is not instantiated for these \
             arguments\", note = \"name them with `Build::instantiate` in the build script\")]"
        )?;
        let base = if self.own.is_some() {
            ": hipkiln::Value"
        } else {
            ""
        };
        writeln!(
            out,
            "pub trait {}{base} {{",
            self.split(&self.declarations).1
        )?;
        writeln!(out, "    #[doc(hidden)]\n    const __INDEX: usize;")?;
        for (name, _) in &self.associated {
            writeln!(out, "    type {name}: hipkiln::Value;")?;
        }
        writeln!(out, "}}")?;
        for (number, (index, _)) in function.instances.iter().enumerate() {
            let (own, bound) = self.split(&self.arguments[number]);
            writeln!(
                out,
                "impl {bound} for {own} {{\n    const __INDEX: usize = {index};"
            )?;
            for (name, spellings) in &self.associated {
                writeln!(out, "    type {name} = {};", spellings[number])?;
            }
            writeln!(out, "}}")?;
        }
        writeln!(out)
    }
}

impl Function<'_> {
    /// Writes it as a method, after its trait if it has one. `module` has the module's names.
    pub fn write(
        &self,
        out: &mut String,
        types: &Definitions,
        module: &mut Scope,
    ) -> std::fmt::Result {
        let (index, first) = self.instances[0];
        let name = self
            .is_generic
            .then(|| module.add(&capitalised(&first.name)));
        let mut scope = module.clone();
        let mut generic = name.map(|name| Instances::new(self, types, name, &mut scope));

        let (mut parameters, mut body, mut values) = (String::new(), String::new(), Vec::new());
        for (at, (name, of)) in first.parameters.iter().enumerate() {
            let spell = |(_, kernel): &Instance| match &kernel.parameters[at].1 {
                Type::Pointer { to, .. } => types.spell(to, true),
                other => types.spell(other, false),
            };
            let mut spellings: Vec<String> = self.instances.iter().map(spell).collect();
            let mut spelled = match &mut generic {
                Some(generic) => generic.unify(name, spellings, writes(of).is_some()),
                None => spellings.remove(0),
            };
            let name = scope.add(name);
            if let Some(writes) = writes(of) {
                let pointer = pointer(&spelled, writes);
                writeln!(body, "        let {name}: {pointer} = {name}.into();")?;
                spelled = format!("impl Into<{pointer}>");
            }
            writeln!(parameters, "        {name}: {spelled},")?;
            values.push(format!("&{name}"));
        }

        let mut declarations = Vec::from_iter(parameters.contains("<'a").then(|| "'a".to_owned()));
        let (mut index, mut bound, mut title) =
            (index.to_string(), String::new(), &first.full_name);
        if let Some(generic) = &generic {
            generic.write(out, self)?;
            declarations.extend(generic.declarations.iter().cloned());
            let (own, instances) = generic.split(&generic.parameters);
            (index, title) = (generic.item("__INDEX"), &first.name);
            bound = format!(" where {own}: {instances}");
        }
        let declarations = match declarations.is_empty() {
            true => String::new(),
            false => format!("<{}>", declarations.join(", ")),
        };
        let most = |measure: fn(&Type) -> u64| {
            let sums = self
                .instances
                .iter()
                .map(|(_, it)| it.types().map(measure).sum::<u64>());
            sums.max().unwrap_or_default()
        };
        // The runtime starts each argument on a multiple of 16 bytes.
        let (bytes, buffers) = (
            most(|of| of.size().next_multiple_of(16)),
            most(Type::pointers),
        );
        let (name, stream, grid) = (&self.name, scope.add("stream"), scope.add("grid"));
        let (count, values) = (values.len(), values.join(", "));
        writeln!(
            out,
            "impl Kernels {{
    /// Queues the kernel `{title}` on `{stream}`.
    ///
    /// # Safety
    ///
    /// The kernel must stay within the buffers that it is given, and be free of data races.
    #[inline]
    pub unsafe fn {name}{declarations}(
        &self,
        {stream}: &hipkiln::Stream,
        {grid}: hipkiln::Grid,
{parameters}    ) -> hipkiln::Result<()>{bound} {{
{body}        unsafe {{ self.0.launch::<{count}, {bytes}, {buffers}>({index}, {stream}, {grid}, [{values}]) }}
    }}
}}
"
        )
    }
}
