//! Maps the types in debug information to Rust's, or says why one has no such form.

use std::rc::Rc;

use super::dwarf::{Entry, Id, Tree};
use super::model::{Enum, Field, Generic, Number, Struct, Type};

/// The error completes the sentence "it has no Rust type, as …".
type Mapped<T> = Result<T, String>;

const HALF: Number = Number {
    family: "f",
    size: 2,
};
const BFLOAT: Number = Number {
    family: "bf",
    size: 2,
};

/// Where a type is used.
#[derive(Clone, Copy)]
struct Place<'a> {
    /// Whether it is, or is a part of, a buffer's element.
    is_stored: bool,
    /// The name to give a struct or enum that has none.
    name: &'a str,
}

impl Tree {
    /// The type of a parameter with this name.
    pub(super) fn parameter(&self, of: Option<Id>, name: &str) -> Mapped<Type> {
        self.map(
            of,
            Place {
                is_stored: false,
                name,
            },
        )
    }

    /// The arguments of a template, by the names of its parameters.
    pub(super) fn generics(&self, template: &Entry) -> Vec<(String, Generic)> {
        let mut generics = Vec::new();
        for child in self.children(template) {
            let name = child.name.as_deref().unwrap_or("T");
            // A type that holds pointers borrows, which the argument of a Rust generic must not.
            let of = || {
                self.map(
                    child.of,
                    Place {
                        is_stored: true,
                        name,
                    },
                )
            };
            let generic = match (child.tag(), child.value) {
                (gimli::DW_TAG_template_type_parameter, _) => {
                    of().map_or(Generic::Other, Generic::Type)
                }
                (gimli::DW_TAG_template_value_parameter, Some(value)) => constant(of(), value),
                (
                    gimli::DW_TAG_template_value_parameter
                    | gimli::DW_TAG_GNU_template_template_param,
                    _,
                ) => Generic::Other,
                _ => continue,
            };
            generics.push((name.into(), generic));
        }
        generics
    }

    /// The type as C++ writes it, near enough for a message.
    pub(super) fn spell(&self, of: Option<Id>) -> String {
        let Some(entry) = of.map(|id| self.get(id)) else {
            return "void".into();
        };
        match entry.tag() {
            gimli::DW_TAG_pointer_type => self.spell(entry.of) + "*",
            gimli::DW_TAG_reference_type => self.spell(entry.of) + "&",
            gimli::DW_TAG_array_type => self.spell(entry.of) + "[]",
            gimli::DW_TAG_subroutine_type => self.spell(entry.of) + "(…)",
            gimli::DW_TAG_const_type => self.spell(entry.of) + " const",
            gimli::DW_TAG_restrict_type | gimli::DW_TAG_volatile_type => self.spell(entry.of),
            _ => self.name(entry).unwrap_or("(unnamed)").into(),
        }
    }

    /// The type behind typedefs and qualifiers, and whether it is `const`.
    fn bare(&self, mut of: Option<Id>) -> (Option<&Entry>, bool) {
        let mut is_const = false;
        while let Some(entry) = of.map(|id| self.get(id)) {
            match entry.tag() {
                gimli::DW_TAG_const_type => is_const = true,
                gimli::DW_TAG_typedef
                | gimli::DW_TAG_volatile_type
                | gimli::DW_TAG_restrict_type => {}
                gimli::DW_TAG_array_type => {
                    return (Some(entry), is_const || self.bare(entry.of).1);
                }
                _ => return (Some(entry), is_const),
            }
            of = entry.of;
        }
        (None, is_const)
    }

    fn map(&self, of: Option<Id>, place: Place) -> Mapped<Type> {
        let refuse = |what: &str| Err(format!("`{}` is {what}", self.spell(of)));
        let Some(entry) = self.bare(of).0 else {
            return refuse("no value");
        };
        match entry.tag() {
            gimli::DW_TAG_base_type => {
                base(entry).map_or_else(|| refuse("a number that Rust lacks"), Ok)
            }
            gimli::DW_TAG_pointer_type if place.is_stored => {
                refuse("a pointer inside a buffer, where hipkiln cannot follow what it points to")
            }
            gimli::DW_TAG_pointer_type => {
                let (target, is_const) = self.bare(entry.of);
                let to = match target {
                    None => Type::Number(Number::BYTE),
                    Some(_) => self.map(
                        entry.of,
                        Place {
                            is_stored: true,
                            ..place
                        },
                    )?,
                };
                Ok(Type::Pointer {
                    to: to.into(),
                    writes: !is_const,
                })
            }
            gimli::DW_TAG_array_type => {
                let mut array = self.map(entry.of, place)?;
                for axis in self.children(entry).iter().rev() {
                    let Some(count @ 1..) = axis.count else {
                        return refuse("of no fixed length");
                    };
                    array = Type::Array(array.into(), count);
                }
                Ok(if entry.is_vector {
                    native_vector(array)
                } else {
                    array
                })
            }
            // g++ describes a class with virtual functions only beside its table of them.
            _ if entry.is_declaration => refuse("only declared, or has virtual functions"),
            gimli::DW_TAG_enumeration_type => self.enumeration(entry, place),
            gimli::DW_TAG_structure_type | gimli::DW_TAG_class_type => match self.built_in(entry) {
                Some(known) => Ok(known),
                None => self.structure(entry, place),
            },
            gimli::DW_TAG_union_type => refuse("a union"),
            gimli::DW_TAG_subroutine_type => refuse("a function"),
            gimli::DW_TAG_reference_type | gimli::DW_TAG_rvalue_reference_type => {
                refuse("a reference")
            }
            _ => refuse("neither a number, a pointer, an array, an enum nor a struct"),
        }
    }

    /// Compilers spell a template's arguments differently, so the name has Rust's words for them.
    fn type_name(&self, entry: &Entry, place: Place) -> String {
        if self.name(entry).is_none() {
            return place.name.into();
        }
        let mut words = Vec::new();
        for part in self.scopes(entry).into_iter().chain([entry]) {
            words.extend(
                self.name(part)
                    .and_then(|name| name.split('<').next())
                    .map(Into::into),
            );
            for child in self.children(part) {
                words.extend(self.argument_word(child, place));
            }
        }
        words.join("_")
    }

    /// A struct is only named here, and not mapped, as it may hold the type that is being named.
    fn argument_word(&self, argument: &Entry, place: Place) -> Option<String> {
        match (argument.tag(), argument.value) {
            (gimli::DW_TAG_template_type_parameter, _) => self.type_word(argument.of, place),
            (gimli::DW_TAG_template_value_parameter, Some(value)) => {
                let Generic::Constant(_, text) = constant(self.map(argument.of, place), value)
                else {
                    return None;
                };
                Some(text.replace('-', "minus"))
            }
            _ => None,
        }
    }

    fn type_word(&self, of: Option<Id>, place: Place) -> Option<String> {
        let (entry, is_const) = self.bare(of);
        let entry = entry?;
        let word = match (entry.tag(), self.built_in(entry).or_else(|| base(entry))) {
            (_, Some(known)) => known.word(),
            (gimli::DW_TAG_pointer_type, _) => self.type_word(entry.of, place)? + "_ptr",
            _ => self.type_name(
                entry,
                Place {
                    name: "unnamed",
                    ..place
                },
            ),
        };
        Some(if is_const {
            format!("const_{word}")
        } else {
            word
        })
    }

    fn enumeration(&self, entry: &Entry, place: Place) -> Mapped<Type> {
        let enumerators = self.children(entry);
        let has_sign = enumerators.iter().any(|it| it.value < Some(0));
        let number = match (self.bare(entry.of).0.and_then(base), entry.size) {
            (Some(Type::Number(number)), _) => number,
            (_, Some(size @ (1 | 2 | 4 | 8))) => Number {
                family: if has_sign { "i" } else { "u" },
                size,
            },
            _ => {
                return Err(format!(
                    "`{}` is too wide an enum",
                    self.spell(Some(entry.id))
                ));
            }
        };
        let value = |it: &&Entry| Some((it.name.clone()?, number.bits(it.value?)));
        let values = enumerators.iter().filter_map(value).collect();
        Ok(Type::Enum(Rc::new(Enum {
            name: self.type_name(entry, place),
            number,
            values,
        })))
    }

    /// HIP's half and vector types, whose insides differ from target to target.
    fn built_in(&self, entry: &Entry) -> Option<Type> {
        let (element, count) = match self.name(entry)?.split('<').next()? {
            "__half" => return Some(Type::Number(HALF)),
            "__hip_bfloat16" | "hip_bfloat16" => return Some(Type::Number(BFLOAT)),
            "__half2" => (HALF, 2),
            "__hip_bfloat162" => (BFLOAT, 2),
            "HIP_vector_type" => match &self.generics(entry)[..] {
                [
                    (_, Generic::Type(Type::Number(element))),
                    (_, Generic::Constant(_, count)),
                ] => (
                    *element,
                    count.parse().ok().filter(|count| (1..=4).contains(count))?,
                ),
                _ => return None,
            },
            _ => return None,
        };
        let field = |(at, name): (u64, &str)| Field {
            name: name.into(),
            offset: at * element.size,
            of: Type::Number(element),
        };
        let fields = (0..count).zip(["x", "y", "z", "w"]).map(field).collect();
        let stem = match (element.family, element.size.ilog2() as usize) {
            ("bf", _) => "bfloat16".into(),
            ("f", width) => ["", "half", "float", "double"][width].into(),
            (sign, width) => sign.replace('i', "") + ["char", "short", "int", "long"][width],
        };
        let (name, size) = (format!("{stem}{count}"), entry.size?);
        let align = if size.is_power_of_two() {
            size
        } else {
            element.size
        };
        Some(Type::Struct(Rc::new(Struct {
            name,
            size,
            align,
            is_packed: false,
            fields,
        })))
    }

    fn structure(&self, entry: &Entry, place: Place) -> Mapped<Type> {
        let (name, size) = (self.type_name(entry, place), entry.size.unwrap_or_default());
        let mut fields = Vec::new();
        let stated = self.add_fields(
            entry,
            0,
            Place {
                name: &name,
                ..place
            },
            &mut fields,
        )?;
        fields.sort_by_key(|field| field.offset);
        let refuse = |what: &str| Err(format!("`{}` {what}", self.spell(Some(entry.id))));
        let mut end = 0;
        for field in &fields {
            if field.offset < end {
                return refuse("has members that overlap");
            }
            end = field.offset + field.of.size();
        }
        if end > size || size == 0 {
            return refuse("is smaller than its members");
        }
        let mut it = Struct {
            name,
            size,
            align: 1,
            is_packed: false,
            fields,
        };
        it.is_packed = size % it.natural_align() != 0
            || it
                .fields
                .iter()
                .any(|field| field.offset % field.of.align() != 0);
        if !it.is_packed {
            it.align = it.natural_align().max(stated);
        } else if it.fields.iter().any(|field| has_stated_align(&field.of)) {
            return refuse("is packed but has an aligned member, which Rust does not allow");
        }
        Ok(Type::Struct(Rc::new(it)))
    }

    /// Adds the members of a struct that lies at `start`. Returns the highest alignment stated in it.
    fn add_fields(
        &self,
        entry: &Entry,
        start: u64,
        place: Place,
        fields: &mut Vec<Field>,
    ) -> Mapped<u64> {
        let (outer, mut align) = (self.spell(Some(entry.id)), entry.align.unwrap_or(1));
        for member in self.children(entry) {
            if member.is_virtual {
                return Err(format!("`{outer}` has a virtual function or base"));
            }
            if !matches!(
                member.tag(),
                gimli::DW_TAG_member | gimli::DW_TAG_inheritance
            ) || member.is_declaration
            {
                continue;
            }
            let name = member.name.as_deref().unwrap_or_default();
            let (Some(offset), false) = (member.offset, member.is_bit_field) else {
                return Err(format!("`{outer}::{name}` is a bit field"));
            };
            align = align.max(member.align.unwrap_or(1));
            let inner = self
                .bare(member.of)
                .0
                .filter(|it| it.tag() != gimli::DW_TAG_union_type);
            if let (Some(inner), "") = (inner.filter(|it| !it.is_declaration), name) {
                align = align.max(self.add_fields(inner, start + offset, place, fields)?);
                continue;
            }
            let of = self.map(
                member.of,
                Place {
                    name: &format!("{}_{name}", place.name),
                    ..place
                },
            );
            let of = of.map_err(|why| format!("in `{outer}::{name}`, {why}"))?;
            fields.push(Field {
                name: name.into(),
                offset: start + offset,
                of,
            });
        }
        Ok(align)
    }
}

fn has_stated_align(of: &Type) -> bool {
    match of {
        Type::Array(element, _) => has_stated_align(element),
        Type::Struct(it) => {
            it.align > it.natural_align() || it.fields.iter().any(|it| has_stated_align(&it.of))
        }
        _ => false,
    }
}

fn base(entry: &Entry) -> Option<Type> {
    let size = entry.size.filter(|size| [1, 2, 4, 8].contains(size))?;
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

fn constant(of: Mapped<Type>, value: i128) -> Generic {
    let number = match of {
        Ok(Type::Bool) => return Generic::Constant("bool".into(), (value != 0).to_string()),
        Ok(Type::Number(number)) if ["i", "u"].contains(&number.family) => number,
        Ok(Type::Enum(it)) => it.number,
        _ => return Generic::Other,
    };
    Generic::Constant(number.name(), number.literal(number.bits(value)))
}

/// A type with `vector_size` or `ext_vector_type`, which is an array aligned to its whole size.
fn native_vector(lanes: Type) -> Type {
    let (name, size) = (lanes.word(), lanes.size().next_power_of_two());
    let fields = vec![Field {
        name: "lanes".into(),
        offset: 0,
        of: lanes,
    }];
    Type::Struct(Rc::new(Struct {
        name,
        size,
        align: size,
        is_packed: false,
        fields,
    }))
}
