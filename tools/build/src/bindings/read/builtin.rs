//! The types that the compiler or HIP defines, and that are the same on every target.

use std::rc::Rc;

use super::dwarf::Die;
use crate::bindings::model::{Field, Number, Struct, Type};

/// A `bool` or a number, if Rust has it.
pub(super) fn scalar(entry: &Die) -> Option<Type> {
    let Some(size @ (1 | 2 | 4 | 8)) = entry.size else {
        return None;
    };
    let family = match (entry.encoding?, entry.name.as_deref()?) {
        (gimli::DW_ATE_boolean, _) => return Some(Type::Bool),
        (_, "__bf16") => "bf",
        (gimli::DW_ATE_float, _) if size > 1 => "f",
        // The sign of a plain `char` depends on the CPU, which the bindings must not.
        (gimli::DW_ATE_signed | gimli::DW_ATE_signed_char, _) | (_, "char") => "i",
        (gimli::DW_ATE_unsigned | gimli::DW_ATE_unsigned_char | gimli::DW_ATE_UTF, _) => "u",
        _ => return None,
    };
    Some(Type::Number(Number { family, size }))
}

/// One of HIP's vectors, such as `float4`, which takes `size` bytes.
pub(super) fn hip_vector(element: Number, count: u64, size: u64) -> Type {
    let mut fields = Vec::new();
    for (index, name) in (0..count).zip(["x", "y", "z", "w"]) {
        fields.push(Field {
            name: name.into(),
            offset: index * element.size,
            ty: Type::Number(element),
        });
    }
    let align = if size.is_power_of_two() {
        size
    } else {
        element.size
    };
    Type::Struct(Rc::new(Struct {
        name: format!("{}{count}", element_name(element)),
        size,
        align,
        is_packed: false,
        fields,
    }))
}

/// How the names of HIP's vectors of this element start.
fn element_name(element: Number) -> &'static str {
    match (element.family, element.size) {
        ("bf", _) => "bfloat16",
        ("f", 2) => "half",
        ("f", 4) => "float",
        ("f", _) => "double",
        ("i", 1) => "char",
        ("i", 2) => "short",
        ("i", 4) => "int",
        ("i", _) => "long",
        (_, 1) => "uchar",
        (_, 2) => "ushort",
        (_, 4) => "uint",
        _ => "ulong",
    }
}

/// A type with `vector_size` or `ext_vector_type`, which is an array aligned to its whole size.
pub(super) fn native_vector(lanes: Type) -> Type {
    let size = lanes.size().next_power_of_two();
    Type::Struct(Rc::new(Struct {
        name: lanes.word(),
        size,
        align: size,
        is_packed: false,
        fields: vec![Field {
            name: "lanes".into(),
            offset: 0,
            ty: lanes,
        }],
    }))
}
