//! Maps the types in debug information to Rust's, or says why one has no such form.

use std::rc::Rc;

use super::dwarf::{Die, Id, Tree};
use super::{builtin, without_arguments};
use crate::bindings::model::{Enum, Field, Generic, Number, Struct, TemplateParameter, Type};

/// The error completes the sentence "it has no Rust type, as …".
type Mapped<T> = Result<T, String>;

/// Where a type is used.
#[derive(Clone, Copy)]
struct Place<'a> {
    /// Whether it is, or is a part of, a buffer's element.
    is_stored: bool,
    /// The name to give a struct or enum that has none.
    name: &'a str,
}

impl Place<'_> {
    fn named(self, name: &str) -> Place<'_> {
        Place {
            is_stored: self.is_stored,
            name,
        }
    }
}

impl Tree {
    /// The type of a parameter. A struct or enum that has no name gets `name`.
    pub(super) fn parameter_type(&self, ty: Option<Id>, name: &str) -> Mapped<Type> {
        let place = Place {
            is_stored: false,
            name,
        };
        self.map(ty, place)
    }

    pub(super) fn template_parameters(&self, instance: &Die) -> Vec<TemplateParameter> {
        let mut parameters = Vec::new();
        for child in self.children(instance) {
            let name = child.name.as_deref().unwrap_or("T");
            // A type that holds pointers borrows, which the argument of a Rust generic must not.
            let place = Place {
                is_stored: true,
                name,
            };
            let argument = match child.tag() {
                gimli::DW_TAG_template_type_parameter => match self.map(child.ty, place) {
                    Ok(ty) => Generic::Type(ty),
                    Err(_) => Generic::Other,
                },
                gimli::DW_TAG_template_value_parameter => self.constant(child, place),
                gimli::DW_TAG_GNU_template_template_param => Generic::Other,
                _ => continue,
            };
            parameters.push(TemplateParameter {
                name: name.into(),
                argument,
            });
        }
        parameters
    }

    /// The argument of a template's value parameter.
    fn constant(&self, parameter: &Die, place: Place) -> Generic {
        let Some(value) = parameter.value else {
            return Generic::Other;
        };
        let number = match self.map(parameter.ty, place) {
            Ok(Type::Bool) => {
                return Generic::Constant {
                    ty: "bool".into(),
                    value: (value != 0).to_string(),
                };
            }
            Ok(Type::Number(number)) if number.is_integer() => number,
            Ok(Type::Enum(it)) => it.number,
            _ => return Generic::Other,
        };
        Generic::Constant {
            ty: number.name(),
            value: number.literal(number.bits(value)),
        }
    }

    /// The type as C++ writes it, near enough for a message.
    pub(super) fn spell(&self, ty: Option<Id>) -> String {
        let Some(id) = ty else {
            return "void".into();
        };
        let entry = self.get(id);
        match entry.tag() {
            gimli::DW_TAG_pointer_type => self.spell(entry.ty) + "*",
            gimli::DW_TAG_reference_type => self.spell(entry.ty) + "&",
            gimli::DW_TAG_array_type => self.spell(entry.ty) + "[]",
            gimli::DW_TAG_subroutine_type => self.spell(entry.ty) + "(…)",
            gimli::DW_TAG_const_type => self.spell(entry.ty) + " const",
            gimli::DW_TAG_restrict_type | gimli::DW_TAG_volatile_type => self.spell(entry.ty),
            _ => self.name(entry).unwrap_or("(unnamed)").into(),
        }
    }

    /// The type behind typedefs and qualifiers. It is `None` for `void`.
    fn unqualified(&self, ty: Option<Id>) -> Option<&Die> {
        let mut entry = self.get(ty?);
        while is_alias(entry) {
            entry = self.get(entry.ty?);
        }
        Some(entry)
    }

    /// An array is as `const` as its elements are.
    fn is_const(&self, mut ty: Option<Id>) -> bool {
        while let Some(id) = ty {
            let entry = self.get(id);
            if entry.tag() == gimli::DW_TAG_const_type {
                return true;
            }
            if !is_alias(entry) && entry.tag() != gimli::DW_TAG_array_type {
                return false;
            }
            ty = entry.ty;
        }
        false
    }

    fn map(&self, ty: Option<Id>, place: Place) -> Mapped<Type> {
        let refuse = |what: &str| Err(format!("`{}` is {what}", self.spell(ty)));
        let Some(entry) = self.unqualified(ty) else {
            return refuse("no value");
        };
        match entry.tag() {
            gimli::DW_TAG_base_type => match builtin::scalar(entry) {
                Some(scalar) => Ok(scalar),
                None => refuse("a number that Rust lacks"),
            },
            gimli::DW_TAG_pointer_type if place.is_stored => {
                refuse("a pointer inside a buffer, where hipkiln cannot follow what it points to")
            }
            gimli::DW_TAG_pointer_type => self.pointer(entry, place),
            gimli::DW_TAG_array_type => {
                let element = self.map(entry.ty, place)?;
                match self.array(entry, element) {
                    Some(array) => Ok(array),
                    None => refuse("of no fixed length"),
                }
            }
            // g++ describes a class with virtual functions only beside its table of them.
            _ if entry.is_declaration => refuse("only declared, or has virtual functions"),
            gimli::DW_TAG_enumeration_type => self.enumeration(entry, place),
            gimli::DW_TAG_structure_type | gimli::DW_TAG_class_type => match self.hip_type(entry) {
                Some(known) => Ok(known),
                None => Ok(self.vector_or_own(entry, self.structure(entry, place)?)),
            },
            gimli::DW_TAG_union_type => refuse("a union"),
            gimli::DW_TAG_subroutine_type => refuse("a function"),
            gimli::DW_TAG_reference_type | gimli::DW_TAG_rvalue_reference_type => {
                refuse("a reference")
            }
            _ => refuse("neither a number, a pointer, an array, an enum nor a struct"),
        }
    }

    fn pointer(&self, entry: &Die, mut place: Place) -> Mapped<Type> {
        place.is_stored = true;
        let to = match self.unqualified(entry.ty) {
            Some(_) => self.map(entry.ty, place)?,
            None => Type::Number(Number::BYTE),
        };
        Ok(Type::Pointer {
            to: Box::new(to),
            writes: !self.is_const(entry.ty),
        })
    }

    /// It is `None` if an axis has no length.
    fn array(&self, entry: &Die, element: Type) -> Option<Type> {
        let mut array = element;
        for axis in self.children(entry).iter().rev() {
            let Some(count @ 1..) = axis.count else {
                return None;
            };
            array = Type::Array(Box::new(array), count);
        }
        if entry.is_vector {
            array = builtin::native_vector(array);
        }
        Some(array)
    }

    fn enumeration(&self, entry: &Die, place: Place) -> Mapped<Type> {
        let enumerators = self.children(entry);
        let underlying = self.unqualified(entry.ty).and_then(builtin::scalar);
        let number = match (underlying, entry.size) {
            (Some(Type::Number(number)), _) => number,
            (_, Some(size @ (1 | 2 | 4 | 8))) => {
                let has_sign = enumerators.iter().any(|it| it.value < Some(0));
                let family = if has_sign { "i" } else { "u" };
                Number { family, size }
            }
            _ => {
                let spelled = self.spell(Some(entry.id));
                return Err(format!("`{spelled}` is too wide an enum"));
            }
        };
        let mut values = Vec::new();
        for enumerator in enumerators {
            if let (Some(name), Some(value)) = (&enumerator.name, enumerator.value) {
                values.push((name.clone(), number.bits(value)));
            }
        }
        Ok(Type::Enum(Rc::new(Enum {
            name: self.type_name(entry, place),
            number,
            values,
        })))
    }

    /// HIP's half and vector types, whose insides differ from target to target.
    fn hip_type(&self, entry: &Die) -> Option<Type> {
        let (element, count) = match without_arguments(self.name(entry)?) {
            "__half" => return Some(Type::Number(Number::HALF)),
            "__hip_bfloat16" | "hip_bfloat16" => return Some(Type::Number(Number::BFLOAT)),
            "__half2" => (Number::HALF, 2),
            "__hip_bfloat162" => (Number::BFLOAT, 2),
            "HIP_vector_type" => self.vector_arguments(entry)?,
            _ => return None,
        };
        Some(builtin::hip_vector(element, count, entry.size?))
    }

    /// For g++, `host` makes a struct of a small `ext_vector_type`.
    fn vector_or_own(&self, entry: &Die, own: Type) -> Type {
        let outer = entry.parent.and_then(|id| self.name(self.get(id)));
        match (&own, outer.map(without_arguments)) {
            (Type::Struct(it), Some("ExtVectorOf")) if it.fields.len() == 1 => {
                builtin::native_vector(it.fields[0].ty.clone())
            }
            _ => own,
        }
    }

    /// The element and the count of a `HIP_vector_type`.
    fn vector_arguments(&self, entry: &Die) -> Option<(Number, u64)> {
        let [element, count] = &self.template_parameters(entry)[..] else {
            return None;
        };
        let Generic::Type(Type::Number(element)) = element.argument else {
            return None;
        };
        let Generic::Constant { value, .. } = &count.argument else {
            return None;
        };
        match value.parse() {
            Ok(count @ 1..=4) => Some((element, count)),
            _ => None,
        }
    }

    fn structure(&self, entry: &Die, place: Place) -> Mapped<Type> {
        let name = self.type_name(entry, place);
        let mut fields = Vec::new();
        let stated_align = self.add_fields(entry, 0, place.named(&name), &mut fields)?;
        fields.sort_by_key(|field| field.offset);
        let mut it = Struct {
            name,
            size: entry.size.unwrap_or_default(),
            align: 1,
            is_packed: false,
            fields,
        };
        match settle_layout(&mut it, stated_align) {
            Ok(()) => Ok(Type::Struct(Rc::new(it))),
            Err(what) => Err(format!("`{}` {what}", self.spell(Some(entry.id)))),
        }
    }

    /// Adds the members of a struct that lies at `start`. Returns the highest alignment it states.
    fn add_fields(
        &self,
        entry: &Die,
        start: u64,
        place: Place,
        fields: &mut Vec<Field>,
    ) -> Mapped<u64> {
        let outer = self.spell(Some(entry.id));
        let mut align = entry.align.unwrap_or(1);
        for member in self.children(entry) {
            if member.is_virtual {
                return Err(format!("`{outer}` has a virtual function or base"));
            }
            if !takes_room(member) {
                continue;
            }
            let name = member.name.as_deref().unwrap_or_default();
            let offset = match member.offset {
                Some(offset) if !member.is_bit_field => start + offset,
                _ => return Err(format!("`{outer}::{name}` is a bit field")),
            };
            align = align.max(member.align.unwrap_or(1));
            if let Some(inner) = self.flattened(member) {
                align = align.max(self.add_fields(inner, offset, place, fields)?);
                continue;
            }
            let ty = self
                .map(member.ty, place.named(&format!("{}_{name}", place.name)))
                .map_err(|why| format!("in `{outer}::{name}`, {why}"))?;
            fields.push(Field {
                name: name.into(),
                offset,
                ty,
            });
        }
        Ok(align)
    }

    /// The base class or the nameless struct that a member is, whose fields take its place.
    fn flattened(&self, member: &Die) -> Option<&Die> {
        if member.name.as_ref().is_some_and(|name| !name.is_empty()) {
            return None;
        }
        let inner = self.unqualified(member.ty)?;
        if inner.tag() == gimli::DW_TAG_union_type || inner.is_declaration {
            return None;
        }
        Some(inner)
    }

    /// Compilers spell a template's arguments differently, so the name has Rust's words for them.
    fn type_name(&self, entry: &Die, place: Place) -> String {
        if self.name(entry).is_none() {
            return place.name.into();
        }
        let mut words = Vec::new();
        for part in self.path(entry) {
            if let Some(name) = self.name(part) {
                words.push(without_arguments(name).to_owned());
            }
            for child in self.children(part) {
                words.extend(self.argument_word(child, place));
            }
        }
        words.join("_")
    }

    /// The word for a child that is a template's argument.
    fn argument_word(&self, child: &Die, place: Place) -> Option<String> {
        match child.tag() {
            gimli::DW_TAG_template_type_parameter => self.type_word(child.ty, place),
            gimli::DW_TAG_template_value_parameter => match self.constant(child, place) {
                Generic::Constant { value, .. } => Some(value.replace('-', "minus")),
                _ => None,
            },
            _ => None,
        }
    }

    /// A struct is only named here, and not mapped, as it may hold the type that is being named.
    fn type_word(&self, ty: Option<Id>, place: Place) -> Option<String> {
        let entry = self.unqualified(ty)?;
        let word = if let Some(known) = self.hip_type(entry).or_else(|| builtin::scalar(entry)) {
            known.word()
        } else if entry.tag() == gimli::DW_TAG_pointer_type {
            self.type_word(entry.ty, place)? + "_ptr"
        } else {
            self.type_name(entry, place.named("unnamed"))
        };
        if self.is_const(ty) {
            return Some(format!("const_{word}"));
        }
        Some(word)
    }
}

/// Whether it only names or qualifies another type.
fn is_alias(entry: &Die) -> bool {
    matches!(
        entry.tag(),
        gimli::DW_TAG_typedef
            | gimli::DW_TAG_const_type
            | gimli::DW_TAG_volatile_type
            | gimli::DW_TAG_restrict_type
    )
}

/// Whether a child of a struct is a base or a field. A static member is only declared there.
fn takes_room(child: &Die) -> bool {
    let is_member = matches!(
        child.tag(),
        gimli::DW_TAG_member | gimli::DW_TAG_inheritance
    );
    is_member && !child.is_declaration
}

/// Works out a struct's alignment and packing from its fields, or says why Rust has no such layout.
fn settle_layout(it: &mut Struct, stated_align: u64) -> Result<(), &'static str> {
    let mut end = 0;
    for field in &it.fields {
        if field.offset < end {
            return Err("has members that overlap");
        }
        end = field.offset + field.ty.size();
    }
    if end > it.size || it.size == 0 {
        return Err("is smaller than its members");
    }
    let is_misaligned = |field: &Field| field.offset % field.ty.align() != 0;
    it.is_packed = it.size % it.natural_align() != 0 || it.fields.iter().any(is_misaligned);
    if !it.is_packed {
        it.align = it.natural_align().max(stated_align);
    } else if it.fields.iter().any(|field| has_stated_align(&field.ty)) {
        return Err("is packed but has an aligned member, which Rust does not allow");
    }
    Ok(())
}

fn has_stated_align(ty: &Type) -> bool {
    match ty {
        Type::Array(element, _) => has_stated_align(element),
        Type::Struct(it) => {
            it.align > it.natural_align() || it.fields.iter().any(|it| has_stated_align(&it.ty))
        }
        _ => false,
    }
}
