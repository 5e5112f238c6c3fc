//! Names and writes the structs and enums that a library's kernels take.

use std::fmt::Write;

use super::model::{Enum, Generic, Kernel, Struct, Type};
use super::names::Scope;

/// A struct or enum. Modules that have equal ones share a definition.
struct Definition {
    of: Type,
    name: String,
    /// Whether some buffer holds it, in which case all its bytes must be fields.
    is_stored: bool,
    /// The modules that use it. The first one defines it.
    users: Vec<usize>,
}

#[derive(Default)]
pub(super) struct Definitions(Vec<Definition>);

impl Definitions {
    /// Adds the types that a module's kernels use.
    pub fn add(&mut self, module: usize, kernels: &[Kernel]) -> Result<(), String> {
        for kernel in kernels {
            let generics = kernel
                .generics
                .iter()
                .filter_map(|(_, generic)| match generic {
                    Generic::Type(of) => Some(of),
                    _ => None,
                });
            for of in kernel.types().chain(generics) {
                of.walk(false, &mut |of, is_stored| {
                    self.add_one(module, of, is_stored)
                });
            }
        }
        let mut names: Vec<&str> = self.used_by(module).map(|it| &*it.name).collect();
        names.sort_unstable();
        match names.windows(2).find(|pair| pair[0] == pair[1]) {
            Some(pair) => Err(format!(
                "two of its types would be `{}`; rename one",
                pair[0]
            )),
            None => Ok(()),
        }
    }

    fn add_one(&mut self, module: usize, of: &Type, is_stored: bool) {
        if !matches!(of, Type::Enum(_) | Type::Struct(_)) {
            return;
        }
        let Some(known) = self.0.iter_mut().find(|it| it.of == *of) else {
            let name = Scope::of_module().add(&of.word());
            return self.0.push(Definition {
                of: of.clone(),
                name,
                is_stored,
                users: vec![module],
            });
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
    pub fn scope(&self, module: usize) -> Scope {
        let mut scope = Scope::of_module();
        for definition in self.used_by(module) {
            scope.add(definition.name.trim_start_matches("r#"));
        }
        scope
    }

    /// Each name that stands for one type in the whole library, with the module that defines it.
    pub fn unambiguous(&self) -> impl Iterator<Item = (&str, usize)> {
        let is_alone =
            |it: &&Definition| self.0.iter().filter(|of| of.name == it.name).count() == 1;
        self.0
            .iter()
            .filter(is_alone)
            .map(|it| (&*it.name, it.users[0]))
    }

    /// A type as Rust writes it. A buffer may hold any byte, so a `bool` in one is a `u8`.
    pub fn spell(&self, of: &Type, is_stored: bool) -> String {
        match of {
            Type::Number(number) if number.size == 2 && number.family.ends_with('f') => {
                format!("hipkiln::{}", number.name())
            }
            Type::Number(number) => number.name(),
            Type::Bool => if is_stored { "u8" } else { "bool" }.into(),
            Type::Pointer { to, writes } => pointer(&self.spell(to, true), *writes),
            Type::Array(element, count) => format!("[{}; {count}]", self.spell(element, is_stored)),
            Type::Enum(_) | Type::Struct(_) => {
                let name = self
                    .0
                    .iter()
                    .find(|it| it.of == *of)
                    .map_or("", |it| &it.name);
                format!("{name}{}", if of.pointers() > 0 { "<'a>" } else { "" })
            }
        }
    }

    /// Defines or imports a module's types. `modules` are the Rust names of all.
    pub fn write(&self, out: &mut String, module: usize, modules: &[String]) -> std::fmt::Result {
        for Definition {
            of,
            name,
            is_stored,
            users,
        } in self.used_by(module)
        {
            match of {
                _ if users[0] != module => {
                    writeln!(out, "pub use super::{}::{name};\n", modules[users[0]])?;
                }
                Type::Enum(it) => write_enum(out, name, it)?,
                Type::Struct(it) if *is_stored || of.is_dense() => {
                    self.write_plain(out, name, it)?
                }
                Type::Struct(it) => self.write_argument(out, of, it)?,
                _ => {}
            }
        }
        Ok(())
    }

    /// A struct that has the same bytes in Rust, which rustc checks.
    fn write_plain(&self, out: &mut String, name: &str, it: &Struct) -> std::fmt::Result {
        let layout = match it.is_packed {
            true => ", packed".into(),
            false if it.align > it.natural_align() => format!(", align({})", it.align),
            false => String::new(),
        };
        writeln!(out, "/// A C++ struct, byte for byte.\n#[repr(C{layout})]")?;
        writeln!(
            out,
            "#[derive(Clone, Copy, Debug, PartialEq)]\npub struct {name} {{"
        )?;
        let (mut scope, mut end, mut offsets) = (Scope::default(), 0, String::new());
        let names: Vec<String> = it
            .fields
            .iter()
            .map(|field| scope.add(&field.name))
            .collect();
        let mut pad = |out: &mut String, from: u64, to: u64| {
            if from == to {
                return Ok(());
            }
            writeln!(
                out,
                "    pub {}: [u8; {}],",
                scope.add(&format!("_pad{from}")),
                to - from
            )
        };
        for (field, name) in it.fields.iter().zip(names) {
            pad(out, end, field.offset)?;
            writeln!(out, "    pub {name}: {},", self.spell(&field.of, true))?;
            write!(offsets, ", {name} at {}", field.offset)?;
            end = field.offset + field.of.size();
        }
        pad(out, end, it.size)?;
        writeln!(
            out,
            "}}\nhipkiln::plain!({name}, {} bytes{offsets});\n",
            it.size
        )
    }

    /// A struct that is only an argument. A launch puts each field at its offset in C++.
    fn write_argument(&self, out: &mut String, of: &Type, it: &Struct) -> std::fmt::Result {
        let (name, mut scope, mut offsets) =
            (self.spell(of, false), Scope::default(), String::new());
        let copy = if of.pointers() > 0 {
            ""
        } else {
            "Clone, Copy, PartialEq, "
        };
        writeln!(
            out,
            "/// A C++ struct, as a kernel's argument.\n#[derive({copy}Debug)]"
        )?;
        writeln!(out, "pub struct {name} {{")?;
        for field in &it.fields {
            let name = scope.add(&field.name);
            writeln!(out, "    pub {name}: {},", self.spell(&field.of, false))?;
            write!(offsets, ", {name} at {}", field.offset)?;
        }
        let name = name.replace("<'a>", "<'_>");
        writeln!(
            out,
            "}}\nhipkiln::packed!({name}, {} bytes{offsets});\n",
            it.size
        )
    }
}

pub(super) fn pointer(element: &str, writes: bool) -> String {
    format!(
        "hipkiln::{}<'a, {element}>",
        if writes { "PtrMut" } else { "Ptr" }
    )
}

/// A C++ enum may hold a value that has no name, which a Rust enum must not.
fn write_enum(out: &mut String, name: &str, it: &Enum) -> std::fmt::Result {
    writeln!(out, "/// A C++ enum.\n#[repr(transparent)]")?;
    writeln!(out, "#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]")?;
    writeln!(
        out,
        "pub struct {name}(pub {});\nimpl {name} {{",
        it.number.name()
    )?;
    let mut scope = Scope::default();
    for (constant, bits) in &it.values {
        let (constant, value) = (scope.add(constant), it.number.literal(*bits));
        writeln!(out, "    pub const {constant}: Self = Self({value});")?;
    }
    writeln!(
        out,
        "}}\nhipkiln::plain!({name}, {} bytes);\n",
        it.number.size
    )
}
