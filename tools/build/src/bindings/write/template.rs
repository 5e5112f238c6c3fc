//! The trait that the instances of a template implement, by which a generic function finds the
//! kernel to launch and refuses arguments that have none.

use std::fmt::{self, Write};

use super::definitions::Definitions;
use super::functions::Function;
use super::names::{Scope, capitalised};
use crate::bindings::model::Generic;

pub(super) struct TemplateTrait {
    name: String,
    /// The names of the generic parameters.
    parameters: Vec<String>,
    /// The same with their bounds or types.
    pub declarations: Vec<String>,
    /// Which of them is the trait's `Self`: the first that is a type.
    implementor: Option<usize>,
    /// Each instance's generic arguments.
    arguments: Vec<Vec<String>>,
    associated: Vec<AssociatedType>,
    associated_names: Scope,
}

/// A type that varies among the instances, but is none of their generic arguments.
struct AssociatedType {
    name: String,
    /// What each instance has for it.
    spellings: Vec<String>,
}

impl TemplateTrait {
    /// The generic parameters are named in the function's `scope`.
    pub fn new(
        name: String,
        function: &Function,
        definitions: &Definitions,
        scope: &mut Scope,
    ) -> TemplateTrait {
        let mut parameters = Vec::new();
        let mut declarations = Vec::new();
        let mut implementor = None;
        for (at, parameter) in function.first().template_parameters.iter().enumerate() {
            let name = scope.add(&parameter.name);
            if let Generic::Constant { ty, .. } = &parameter.argument {
                declarations.push(format!("const {name}: {ty}"));
            } else {
                declarations.push(format!("{name}: hipkiln::Value"));
                implementor = implementor.or(Some(at));
            }
            parameters.push(name);
        }
        let mut arguments = Vec::new();
        for instance in &function.instances {
            arguments.push(definitions.spell_arguments(instance.kernel));
        }
        TemplateTrait {
            name,
            parameters,
            declarations,
            implementor,
            arguments,
            associated: Vec::new(),
            associated_names: Scope::default(),
        }
    }

    /// The type that implements the trait, given a word for each generic parameter.
    fn self_type<'a>(&self, words: &'a [String]) -> &'a str {
        match self.implementor {
            Some(at) => &words[at],
            None => "Kernels",
        }
    }

    /// The trait with its own arguments, given a word for each generic parameter.
    fn path(&self, words: &[String]) -> String {
        let mut others = words.to_vec();
        if let Some(at) = self.implementor {
            others.remove(at);
        }
        if others.is_empty() {
            return self.name.clone();
        }
        format!("{}<{}>", self.name, others.join(", "))
    }

    /// What the generic function asks of its arguments.
    pub fn bound(&self) -> String {
        let words = &self.parameters;
        format!("{}: {}", self.self_type(words), self.path(words))
    }

    /// One of the trait's items, as the generic function names it.
    pub fn item(&self, name: &str) -> String {
        let words = &self.parameters;
        format!(
            "<{} as {}>::{name}",
            self.self_type(words),
            self.path(words)
        )
    }

    /// One way to write a parameter's type, given what each instance has for it.
    pub fn unify(&mut self, parameter: &str, spellings: Vec<String>, is_element: bool) -> String {
        let is_fixed = spellings.iter().all(|it| *it == spellings[0]);
        if let Some(generic) = self.parameter_that_is(&spellings) {
            // With one instance both fit, and elements are more often generic than values are.
            if is_element || !is_fixed {
                return generic.into();
            }
        }
        if is_fixed {
            return spellings[0].clone();
        }
        let mut name = self.associated_names.add(&capitalised(parameter));
        if spellings.iter().any(|it| it.contains("<'a")) {
            name += "<'a>";
        }
        let item = self.item(&name);
        self.associated.push(AssociatedType { name, spellings });
        item
    }

    /// The generic parameter for which the instances have just these arguments.
    fn parameter_that_is(&self, spellings: &[String]) -> Option<&str> {
        for (at, name) in self.parameters.iter().enumerate() {
            if self.arguments.iter().map(|all| &all[at]).eq(spellings) {
                return Some(name);
            }
        }
        None
    }

    /// Writes the trait, and its implementation for each instance.
    pub fn write(&self, out: &mut String, function: &Function) -> fmt::Result {
        self.write_definition(out, &function.first().name)?;
        for (number, instance) in function.instances.iter().enumerate() {
            let words = &self.arguments[number];
            writeln!(
                out,
                "impl {} for {} {{",
                self.path(words),
                self.self_type(words)
            )?;
            writeln!(out, "    const __INDEX: usize = {};", instance.index)?;
            for AssociatedType { name, spellings } in &self.associated {
                writeln!(out, "    type {name} = {};", spellings[number])?;
            }
            writeln!(out, "}}")?;
        }
        writeln!(out)
    }

    fn write_definition(&self, out: &mut String, template: &str) -> fmt::Result {
        writeln!(
            out,
            "/// The arguments for which the template `{template}` is instantiated.\n\
             #[diagnostic::on_unimplemented(message = \"`{template}` is not instantiated for these \
             arguments\", note = \"name them with `Build::instantiate` in the build script\")]"
        )?;
        let path = self.path(&self.declarations);
        match self.implementor {
            Some(_) => writeln!(out, "pub trait {path}: hipkiln::Value {{")?,
            None => writeln!(out, "pub trait {path} {{")?,
        }
        writeln!(out, "    #[doc(hidden)]")?;
        writeln!(out, "    const __INDEX: usize;")?;
        for AssociatedType { name, .. } in &self.associated {
            writeln!(out, "    type {name}: hipkiln::Value;")?;
        }
        writeln!(out, "}}")
    }
}
