//! Reads a code object's debug information into a tree that can be walked in any direction.

use std::collections::HashMap;

use gimli::{AttributeValue, DwTag, EndianSlice, LittleEndian, Reader as _};
use hipkiln_engine::error::AnyError;

use super::sections;

type Result<T> = std::result::Result<T, AnyError>;
type Bytes<'a> = EndianSlice<'a, LittleEndian>;

/// An entry's offset in `.debug_info`.
pub(super) type Id = usize;

/// What the bindings need of one debugging information entry.
#[derive(Default)]
pub(super) struct Die {
    pub id: Id,
    tag: u16,
    pub parent: Option<Id>,
    children: Vec<Id>,
    pub name: Option<String>,
    pub symbol: Option<String>,
    /// Its type, or the type that it wraps. None stands for `void`.
    pub ty: Option<Id>,
    /// The declaration that a definition completes.
    pub declaration: Option<Id>,
    /// Whether it is one compiled copy of a function that another entry describes.
    pub is_copy: bool,
    pub is_declaration: bool,
    pub is_vector: bool,
    pub is_bit_field: bool,
    pub is_virtual: bool,
    pub encoding: Option<gimli::DwAte>,
    pub size: Option<u64>,
    pub align: Option<u64>,
    pub offset: Option<u64>,
    /// The elements on one axis of an array.
    pub count: Option<u64>,
    pub value: Option<i128>,
}

impl Die {
    pub fn tag(&self) -> DwTag {
        DwTag(self.tag)
    }
}

#[derive(Default)]
pub(super) struct Tree {
    entries: HashMap<Id, Die>,
    /// The definition of each function, by its symbol.
    functions: HashMap<String, Id>,
    /// The first typedef of each type.
    aliases: HashMap<Id, Id>,
    /// Stands for an entry that a reference names, and that is not there.
    missing: Die,
}

impl Tree {
    /// Reads an ELF file or PTX.
    pub fn read(code: &[u8]) -> Result<Tree> {
        let sections = gimli::DwarfSections::load(|id| sections::load(code, id.name()))?;
        let dwarf = sections.borrow(|bytes| EndianSlice::new(bytes, LittleEndian));
        let mut tree = Tree::default();
        let mut ids = Vec::new();
        let mut units = dwarf.units();
        while let Some(header) = units.next()? {
            ids.extend(tree.add_unit(&dwarf, &dwarf.unit(header)?)?);
        }
        // An entry may refer to a later one, so none is indexed before all have been read.
        for id in ids {
            tree.index(id);
        }
        Ok(tree)
    }

    /// Adds the entries of one unit, and returns them in order.
    fn add_unit(
        &mut self,
        dwarf: &gimli::Dwarf<Bytes>,
        unit: &gimli::Unit<Bytes>,
    ) -> Result<Vec<Id>> {
        let mut ids = Vec::new();
        let mut ancestors = Vec::new();
        let mut depth = 0;
        let mut cursor = unit.entries();
        while let Some((step, raw)) = cursor.next_dfs()? {
            depth += step;
            ancestors.truncate(depth as usize);
            let mut entry = read_entry(dwarf, unit, raw)?;
            entry.parent = ancestors.last().copied();
            if let Some(parent) = entry.parent.and_then(|id| self.entries.get_mut(&id)) {
                parent.children.push(entry.id);
            }
            ancestors.push(entry.id);
            ids.push(entry.id);
            self.entries.insert(entry.id, entry);
        }
        Ok(ids)
    }

    fn index(&mut self, id: Id) {
        let entry = self.get(id);
        match entry.tag() {
            gimli::DW_TAG_typedef => {
                if let Some(ty) = entry.ty {
                    self.aliases.entry(ty).or_insert(id);
                }
            }
            gimli::DW_TAG_subprogram if !entry.is_declaration && !entry.is_copy => {
                let declared = self.declared(entry);
                // An `extern "C"` function has only its name.
                let symbol = entry.symbol.as_ref().or(declared.symbol.as_ref());
                if let Some(symbol) = symbol.or(declared.name.as_ref()).cloned() {
                    self.functions.entry(symbol).or_insert(id);
                }
            }
            _ => {}
        }
    }

    pub fn get(&self, id: Id) -> &Die {
        self.entries.get(&id).unwrap_or(&self.missing)
    }

    pub fn function(&self, symbol: &str) -> Option<&Die> {
        self.functions.get(symbol).map(|&id| self.get(id))
    }

    /// The entry that has the name, and that lies in the namespace or class.
    pub fn declared<'a>(&'a self, entry: &'a Die) -> &'a Die {
        entry.declaration.map_or(entry, |id| self.get(id))
    }

    /// Its own name, or that of the typedef which names it.
    pub fn name<'a>(&'a self, entry: &'a Die) -> Option<&'a str> {
        if let Some(name) = &self.declared(entry).name {
            return Some(name);
        }
        let alias = self.aliases.get(&entry.id)?;
        self.get(*alias).name.as_deref()
    }

    /// Its children, with the members of a parameter pack in the pack's place.
    pub fn children<'a>(&'a self, entry: &'a Die) -> Vec<&'a Die> {
        let mut children = Vec::new();
        for child in entry.children.iter().map(|&id| self.get(id)) {
            match child.tag() {
                gimli::DW_TAG_GNU_template_parameter_pack
                | gimli::DW_TAG_GNU_formal_parameter_pack => {
                    children.extend(child.children.iter().map(|&id| self.get(id)));
                }
                // g++ records no parameter of a template that has no name, so clang's must go too.
                gimli::DW_TAG_template_type_parameter | gimli::DW_TAG_template_value_parameter
                    if child.name.is_none() => {}
                _ => children.push(child),
            }
        }
        children
    }

    /// The namespaces and classes around it, outermost first, and then itself.
    pub fn path<'a>(&'a self, entry: &'a Die) -> Vec<&'a Die> {
        let mut path = vec![entry];
        let mut parent = self.declared(entry).parent;
        while let Some(id) = parent {
            let scope = self.get(id);
            // The root is the unit.
            if scope.parent.is_none() {
                break;
            }
            path.push(scope);
            parent = self.declared(scope).parent;
        }
        path.reverse();
        path
    }
}

fn read_entry(
    dwarf: &gimli::Dwarf<Bytes>,
    unit: &gimli::Unit<Bytes>,
    raw: &gimli::DebuggingInformationEntry<Bytes>,
) -> Result<Die> {
    let unit_offset = unit.header.offset().as_debug_info_offset();
    let start = unit_offset.map_or(0, |offset| offset.0);
    let mut entry = Die {
        id: start + raw.offset().0,
        tag: raw.tag().0,
        ..Die::default()
    };
    let mut attributes = raw.attrs();
    while let Some(attribute) = attributes.next()? {
        let value = attribute.value();
        let number = attribute.udata_value();
        let text = || -> Result<String> {
            let bytes = dwarf.attr_string(unit, value)?;
            Ok(bytes.to_string_lossy().into_owned())
        };
        let reference = match value {
            AttributeValue::UnitRef(offset) => Some(start + offset.0),
            AttributeValue::DebugInfoRef(offset) => Some(offset.0),
            _ => None,
        };
        match (attribute.name(), value) {
            (gimli::DW_AT_name, _) => entry.name = Some(text()?),
            (gimli::DW_AT_linkage_name | gimli::DW_AT_MIPS_linkage_name, _) => {
                entry.symbol = Some(text()?);
            }
            // A reference of another form must not be taken for `void`.
            (gimli::DW_AT_type, _) => entry.ty = reference.or(Some(Id::MAX)),
            (gimli::DW_AT_specification, _) => entry.declaration = reference,
            (gimli::DW_AT_abstract_origin, _) => entry.is_copy = true,
            (gimli::DW_AT_declaration, _) => entry.is_declaration = true,
            (gimli::DW_AT_GNU_vector, _) => entry.is_vector = true,
            (gimli::DW_AT_bit_size, _) => entry.is_bit_field = true,
            (gimli::DW_AT_virtuality, _) => entry.is_virtual = true,
            (_, AttributeValue::Encoding(encoding)) => entry.encoding = Some(encoding),
            (gimli::DW_AT_byte_size, _) => entry.size = number,
            (gimli::DW_AT_alignment, _) => entry.align = number,
            (gimli::DW_AT_count, _) => entry.count = number,
            (gimli::DW_AT_upper_bound, _) => entry.count = number.and_then(|it| it.checked_add(1)),
            (gimli::DW_AT_data_member_location, AttributeValue::Exprloc(program)) => {
                entry.offset = offset_added_by(program.0)?;
            }
            (gimli::DW_AT_data_member_location, _) => entry.offset = number,
            (gimli::DW_AT_const_value, AttributeValue::Sdata(signed)) => {
                entry.value = Some(signed.into());
            }
            (gimli::DW_AT_const_value, _) => entry.value = number.map(Into::into),
            _ => {}
        }
    }
    Ok(entry)
}

/// PTX has DWARF 2, where a member's offset is a program that adds it to the struct's address.
fn offset_added_by(mut program: Bytes) -> Result<Option<u64>> {
    if program.read_u8()? != gimli::DW_OP_plus_uconst.0 {
        return Ok(None);
    }
    Ok(program.read_uleb128().ok())
}
