//! Names and writes the structs and enums that a library's kernels take.

use std::fmt::{self, Write};

use super::names::Scope;
use crate::bindings::model::{Enum, Generic, Kernel, Number, Struct, Type};

/// A struct or enum. Modules that have equal ones share a definition.
#[derive(Clone)]
struct Definition {
    ty: Type,
    name: String,
    /// Whether some buffer holds it, in which case all its bytes must be fields.
    is_stored: bool,
    /// The modules that use it. The first one defines it.
    users: Vec<usize>,
}

#[derive(Default)]
pub(in crate::bindings) struct Definitions(Vec<Definition>);

impl Definitions {
    /// Adds the types that a kernel of a module uses, unless two would get one name. The error
    /// completes a sentence that starts with the kernel's name.
    pub fn add(&mut self, module: usize, kernel: &Kernel) -> Result<(), String> {
        let mut more = Definitions(self.0.clone());
        let mut visit = |ty: &Type, is_stored| more.add_one(module, ty, is_stored);
        for ty in kernel.types() {
            ty.walk(false, &mut visit);
        }
        for parameter in &kernel.template_parameters {
            if let Generic::Type(ty) = &parameter.argument {
                ty.walk(false, &mut visit);
            }
        }
        let mut names: Vec<&str> = more.used_by(module).map(|it| &*it.name).collect();
        names.sort_unstable();
        for pair in names.windows(2) {
            let name = pair[0];
            if name == pair[1] {
                return Err(format!("takes one of two types that would be `{name}`"));
            }
        }
        *self = more;
        Ok(())
    }

    fn add_one(&mut self, module: usize, ty: &Type, is_stored: bool) {
        if !matches!(ty, Type::Enum(_) | Type::Struct(_)) {
            return;
        }
        let Some(known) = self.0.iter_mut().find(|it| it.ty == *ty) else {
            self.0.push(Definition {
                ty: ty.clone(),
                name: Scope::of_module().add(&ty.word()),
                is_stored,
                users: vec![module],
            });
            return;
        };
        known.is_stored |= is_stored;
        if !known.users.contains(&module) {
            known.users.push(module);
        }
    }

    fn used_by(&self, module: usize) -> impl Iterator<Item = &Definition> {
        self.0.iter().filter(move |it| it.users.contains(&module))
    }

    /// The names that are taken in a module.
    pub(super) fn scope(&self, module: usize) -> Scope {
        let mut scope = Scope::of_module();
        for definition in self.used_by(module) {
            scope.add(definition.name.trim_start_matches("r#"));
        }
        scope
    }

    /// Each name that stands for one type in the whole library, with the module that defines it.
    pub(super) fn unambiguous(&self) -> Vec<(&str, usize)> {
        let mut names = Vec::new();
        for Definition { name, users, .. } in &self.0 {
            if self.0.iter().filter(|other| other.name == *name).count() == 1 {
                names.push((name.as_str(), users[0]));
            }
        }
        names
    }

    /// A type as Rust writes it. A buffer may hold any byte, so a `bool` in one is a `u8`.
    pub(super) fn spell(&self, ty: &Type, is_stored: bool) -> String {
        match ty {
            Type::Number(number) if [Number::HALF, Number::BFLOAT].contains(number) => {
                format!("hipkiln::{}", number.name())
            }
            Type::Number(number) => number.name(),
            Type::Bool if is_stored => "u8".into(),
            Type::Bool => "bool".into(),
            Type::Pointer { to, writes } => pointer(&self.spell(to, true), *writes),
            Type::Array(element, count) => format!("[{}; {count}]", self.spell(element, is_stored)),
            Type::Enum(_) | Type::Struct(_) => {
                let definition = self.0.iter().find(|it| it.ty == *ty);
                let name = definition.map_or("", |it| &it.name);
                let lifetime = if ty.pointers() > 0 { "<'a>" } else { "" };
                format!("{name}{lifetime}")
            }
        }
    }

    /// An instance's generic arguments, as Rust writes them.
    pub(super) fn spell_arguments(&self, kernel: &Kernel) -> Vec<String> {
        let mut arguments = Vec::new();
        for parameter in &kernel.template_parameters {
            arguments.push(match &parameter.argument {
                Generic::Type(ty) => self.spell(ty, false),
                Generic::Constant { value, .. } => value.clone(),
                Generic::Other => String::new(),
            });
        }
        arguments
    }

    /// Defines or imports a module's types. `modules` are the Rust names of all.
    pub(super) fn write(&self, out: &mut String, module: usize, modules: &[String]) -> fmt::Result {
        for definition in self.used_by(module) {
            let Definition { ty, name, .. } = definition;
            let owner = definition.users[0];
            if owner != module {
                writeln!(out, "pub use super::{}::{name};\n", modules[owner])?;
                continue;
            }
            match ty {
                Type::Enum(it) => write_enum(out, name, it)?,
                Type::Struct(it) if definition.is_stored || ty.is_dense() => {
                    self.write_plain(out, name, it)?
                }
                Type::Struct(it) => self.write_argument(out, ty, it)?,
                _ => {}
            }
        }
        Ok(())
    }

    /// A struct that has the same bytes in Rust, which rustc checks.
    fn write_plain(&self, out: &mut String, name: &str, it: &Struct) -> fmt::Result {
        writeln!(out, "/// A C++ struct, byte for byte.")?;
        if it.is_packed {
            writeln!(out, "#[repr(C, packed)]")?;
        } else if it.align > it.natural_align() {
            writeln!(out, "#[repr(C, align({}))]", it.align)?;
        } else {
            writeln!(out, "#[repr(C)]")?;
        }
        writeln!(out, "#[derive(Clone, Copy, Debug, PartialEq)]")?;
        writeln!(out, "pub struct {name} {{")?;
        // The fields are named first, so that none loses its name to padding.
        let mut scope = Scope::default();
        let names = field_names(it, &mut scope);
        let mut end = 0;
        for (field, name) in it.fields.iter().zip(&names) {
            write_padding(out, end, field.offset, &mut scope)?;
            writeln!(out, "    pub {name}: {},", self.spell(&field.ty, true))?;
            end = field.offset + field.ty.size();
        }
        write_padding(out, end, it.size, &mut scope)?;
        writeln!(out, "}}")?;
        writeln!(out, "hipkiln::plain!({name}, {});\n", layout(it, &names))
    }

    /// A struct that is only an argument. A launch puts each field at its offset in C++.
    fn write_argument(&self, out: &mut String, ty: &Type, it: &Struct) -> fmt::Result {
        writeln!(out, "/// A C++ struct, as a kernel's argument.")?;
        if ty.pointers() > 0 {
            writeln!(out, "#[derive(Debug)]")?;
        } else {
            writeln!(out, "#[derive(Clone, Copy, PartialEq, Debug)]")?;
        }
        let name = self.spell(ty, false);
        writeln!(out, "pub struct {name} {{")?;
        let names = field_names(it, &mut Scope::default());
        for (field, name) in it.fields.iter().zip(&names) {
            writeln!(out, "    pub {name}: {},", self.spell(&field.ty, false))?;
        }
        writeln!(out, "}}")?;
        let name = name.replace("<'a>", "<'_>");
        writeln!(out, "hipkiln::packed!({name}, {});\n", layout(it, &names))
    }
}

/// The runtime's type for a pointer to `element`.
pub(super) fn pointer(element: &str, writes: bool) -> String {
    let name = if writes { "PtrMut" } else { "Ptr" };
    format!("hipkiln::{name}<'a, {element}>")
}

fn field_names(it: &Struct, scope: &mut Scope) -> Vec<String> {
    let mut names = Vec::new();
    for field in &it.fields {
        names.push(scope.add(&field.name));
    }
    names
}

/// A struct's size and offsets in C++, as the runtime's macros take them.
fn layout(it: &Struct, field_names: &[String]) -> String {
    let mut layout = format!("{} bytes", it.size);
    for (field, name) in it.fields.iter().zip(field_names) {
        layout += &format!(", {name} at {}", field.offset);
    }
    layout
}

fn write_padding(out: &mut String, from: u64, to: u64, scope: &mut Scope) -> fmt::Result {
    if from == to {
        return Ok(());
    }
    let name = scope.add(&format!("_pad{from}"));
    writeln!(out, "    pub {name}: [u8; {}],", to - from)
}

/// A C++ enum may hold a value that has no name, which a Rust enum must not.
fn write_enum(out: &mut String, name: &str, it: &Enum) -> fmt::Result {
    writeln!(out, "/// A C++ enum.")?;
    writeln!(out, "#[repr(transparent)]")?;
    writeln!(out, "#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]")?;
    writeln!(out, "pub struct {name}(pub {});", it.number.name())?;
    writeln!(out, "impl {name} {{")?;
    let mut scope = Scope::default();
    for (constant, bits) in &it.values {
        let constant = scope.add(constant);
        let value = it.number.literal(*bits);
        writeln!(out, "    pub const {constant}: Self = Self({value});")?;
    }
    writeln!(out, "}}")?;
    writeln!(out, "hipkiln::plain!({name}, {} bytes);\n", it.number.size)
}
