//! A module's kernels and types, as Rust will see them. It is the same for every compiler.

use std::rc::Rc;

#[derive(Clone, PartialEq)]
pub(super) enum Type {
    Number(Number),
    Bool,
    Pointer { to: Box<Type>, writes: bool },
    Array(Box<Type>, u64),
    Enum(Rc<Enum>),
    Struct(Rc<Struct>),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Number {
    /// What Rust's name for it starts with: `i`, `u`, `f` or `bf`.
    pub family: &'static str,
    pub size: u64,
}

pub(super) struct Enum {
    pub name: String,
    pub number: Number,
    /// Each name, and the bits of its value.
    pub values: Vec<(String, u64)>,
}

pub(super) struct Struct {
    pub name: String,
    pub size: u64,
    pub align: u64,
    /// Whether a field lies where its alignment would not put it.
    pub is_packed: bool,
    /// In the order of their offsets, with those of base classes among them.
    pub fields: Vec<Field>,
}

#[derive(PartialEq)]
pub(super) struct Field {
    pub name: String,
    pub offset: u64,
    pub of: Type,
}

pub(super) struct Kernel {
    /// With its namespaces, but without a template's arguments.
    pub name: String,
    /// With a template's arguments.
    pub full_name: String,
    /// There may be several, as compilers do not mangle every name alike.
    pub symbols: Vec<String>,
    /// A template's parameters, by their names.
    pub generics: Vec<(String, Generic)>,
    pub parameters: Vec<(String, Type)>,
}

/// One argument of a template.
pub(super) enum Generic {
    Type(Type),
    /// Rust's name for its type, and its value.
    Constant(String, String),
    /// Rust has no way to write it.
    Other,
}

/// PTX does not say whether an enum has a sign, and its bits are the same either way.
impl PartialEq for Enum {
    fn eq(&self, other: &Enum) -> bool {
        (&self.name, self.number.size, &self.values)
            == (&other.name, other.number.size, &other.values)
    }
}

/// Compilers differ in which alignments they record, but the offsets show all their effects.
impl PartialEq for Struct {
    fn eq(&self, other: &Struct) -> bool {
        (&self.name, self.size, &self.fields) == (&other.name, other.size, &other.fields)
    }
}

impl Struct {
    /// The alignment that its fields alone would give it.
    pub fn natural_align(&self) -> u64 {
        self.fields
            .iter()
            .map(|field| field.of.align())
            .max()
            .unwrap_or(1)
    }
}

impl Number {
    pub const BYTE: Number = Number {
        family: "u",
        size: 1,
    };

    pub fn name(self) -> String {
        format!("{}{}", self.family, self.size * 8)
    }

    pub fn bits(self, value: i128) -> u64 {
        value as u64 & u64::MAX >> (64 - self.size * 8)
    }

    /// The integer with these bits.
    pub fn literal(self, bits: u64) -> String {
        let unused = 64 - self.size * 8;
        match self.family {
            "i" => ((bits << unused) as i64 >> unused).to_string(),
            _ => bits.to_string(),
        }
    }
}

impl Type {
    /// Its bytes in C++.
    pub fn size(&self) -> u64 {
        match self {
            Type::Number(number) => number.size,
            Type::Bool => 1,
            Type::Pointer { .. } => 8,
            Type::Array(element, count) => element.size() * count,
            Type::Enum(it) => it.number.size,
            Type::Struct(it) => it.size,
        }
    }

    pub fn align(&self) -> u64 {
        match self {
            Type::Array(element, _) => element.align(),
            Type::Struct(it) => it.align,
            _ => self.size(),
        }
    }

    /// How many pointers a value of it holds.
    pub fn pointers(&self) -> u64 {
        match self {
            Type::Pointer { .. } => 1,
            Type::Array(element, count) => element.pointers() * count,
            Type::Struct(it) => it.fields.iter().map(|field| field.of.pointers()).sum(),
            _ => 0,
        }
    }

    /// Whether every byte of it belongs to a number.
    pub fn is_dense(&self) -> bool {
        match self {
            Type::Number(_) | Type::Enum(_) => true,
            Type::Bool | Type::Pointer { .. } => false,
            Type::Array(element, _) => element.is_dense(),
            Type::Struct(it) => {
                it.fields.iter().all(|field| field.of.is_dense())
                    && it.fields.iter().map(|field| field.of.size()).sum::<u64>() == it.size
            }
        }
    }

    /// Visits it and each type in it. The visitor also learns whether that type lies in a buffer.
    pub fn walk(&self, is_stored: bool, visit: &mut impl FnMut(&Type, bool)) {
        visit(self, is_stored);
        match self {
            Type::Pointer { to, .. } => to.walk(true, visit),
            Type::Array(element, _) => element.walk(is_stored, visit),
            Type::Struct(it) => it
                .fields
                .iter()
                .for_each(|field| field.of.walk(is_stored, visit)),
            _ => {}
        }
    }

    /// A word for it, to be a part of a name.
    pub fn word(&self) -> String {
        match self {
            Type::Number(number) => number.name(),
            Type::Bool => "bool".into(),
            Type::Pointer { to, writes: true } => format!("mut_{}", to.word()),
            Type::Pointer { to, writes: false } => format!("const_{}", to.word()),
            Type::Array(element, count) => format!("{}x{count}", element.word()),
            Type::Enum(it) => it.name.clone(),
            Type::Struct(it) => it.name.clone(),
        }
    }
}

impl Kernel {
    pub fn types(&self) -> impl Iterator<Item = &Type> {
        self.parameters.iter().map(|(_, of)| of)
    }
}
