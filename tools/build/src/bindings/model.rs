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
    pub ty: Type,
}

pub(super) struct Kernel {
    /// With its namespaces, but without a template's arguments.
    pub name: String,
    /// With a template's arguments.
    pub full_name: String,
    /// There may be several, as compilers do not mangle every name alike.
    pub symbols: Vec<String>,
    pub template_parameters: Vec<TemplateParameter>,
    pub parameters: Vec<Parameter>,
}

pub(super) struct Parameter {
    pub name: String,
    pub ty: Type,
}

/// A parameter of a template, with the argument that one instance has for it.
pub(super) struct TemplateParameter {
    pub name: String,
    pub argument: Generic,
}

/// One argument of a template.
pub(super) enum Generic {
    Type(Type),
    /// Its type and its value, as Rust writes them.
    Constant {
        ty: String,
        value: String,
    },
    /// Rust has no way to write it.
    Other,
}

/// PTX does not say whether an enum has a sign, and its bits are the same either way.
impl PartialEq for Enum {
    fn eq(&self, other: &Enum) -> bool {
        self.name == other.name
            && self.number.size == other.number.size
            && self.values == other.values
    }
}

/// Compilers differ in which alignments they record, but the offsets show all their effects.
impl PartialEq for Struct {
    fn eq(&self, other: &Struct) -> bool {
        self.name == other.name && self.size == other.size && self.fields == other.fields
    }
}

impl Struct {
    /// The alignment that its fields alone would give it.
    pub fn natural_align(&self) -> u64 {
        self.fields
            .iter()
            .map(|field| field.ty.align())
            .max()
            .unwrap_or(1)
    }
}

impl Number {
    pub const BYTE: Number = Number {
        family: "u",
        size: 1,
    };
    pub const HALF: Number = Number {
        family: "f",
        size: 2,
    };
    pub const BFLOAT: Number = Number {
        family: "bf",
        size: 2,
    };

    pub fn is_integer(self) -> bool {
        matches!(self.family, "i" | "u")
    }

    /// Rust's name for it.
    pub fn name(self) -> String {
        format!("{}{}", self.family, self.size * 8)
    }

    /// As many of a value's bits as it holds.
    pub fn bits(self, value: i128) -> u64 {
        let mask = u64::MAX >> (64 - self.size * 8);
        value as u64 & mask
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

    /// Whether a pointer writes. Any other type gives `None`.
    pub fn writes(&self) -> Option<bool> {
        match self {
            Type::Pointer { writes, .. } => Some(*writes),
            _ => None,
        }
    }

    /// How many pointers a value of it holds.
    pub fn pointers(&self) -> u64 {
        match self {
            Type::Pointer { .. } => 1,
            Type::Array(element, count) => element.pointers() * count,
            Type::Struct(it) => it.fields.iter().map(|field| field.ty.pointers()).sum(),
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
                let used: u64 = it.fields.iter().map(|field| field.ty.size()).sum();
                used == it.size && it.fields.iter().all(|field| field.ty.is_dense())
            }
        }
    }

    /// Visits it and each type in it. The visitor also learns whether that type lies in a buffer.
    pub fn walk(&self, is_stored: bool, visit: &mut impl FnMut(&Type, bool)) {
        visit(self, is_stored);
        match self {
            Type::Pointer { to, .. } => to.walk(true, visit),
            Type::Array(element, _) => element.walk(is_stored, visit),
            Type::Struct(it) => {
                for field in &it.fields {
                    field.ty.walk(is_stored, visit);
                }
            }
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
    /// The types of its parameters.
    pub fn types(&self) -> impl Iterator<Item = &Type> {
        self.parameters.iter().map(|parameter| &parameter.ty)
    }
}
