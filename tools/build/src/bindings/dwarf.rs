//! Reads a code object's debug information into a tree that can be walked in any direction.

use std::collections::HashMap;
use std::error::Error;

use gimli::{AttributeValue, DwTag, EndianSlice, LittleEndian, Reader as _};
use object::{CompressionFormat, Object, ObjectSection};

type Result<T> = std::result::Result<T, Box<dyn Error>>;
type Bytes<'a> = EndianSlice<'a, LittleEndian>;

/// An entry's offset in `.debug_info`.
pub(super) type Id = usize;

/// What the bindings need of one entry.
#[derive(Default)]
pub(super) struct Entry {
    pub id: Id,
    tag: u16,
    pub parent: Option<Id>,
    children: Vec<Id>,
    pub name: Option<String>,
    pub symbol: Option<String>,
    /// Its type, or the type that it wraps. None stands for `void`.
    pub of: Option<Id>,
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

impl Entry {
    pub fn tag(&self) -> DwTag {
        DwTag(self.tag)
    }
}

#[derive(Default)]
pub(super) struct Tree {
    entries: HashMap<Id, Entry>,
    /// The definition of each function, by its symbol.
    functions: HashMap<String, Id>,
    /// The first typedef of each type.
    aliases: HashMap<Id, Id>,
    /// Stands for an entry that a reference names, and that is not there.
    missing: Entry,
}

impl Tree {
    /// Reads an ELF file or PTX.
    pub fn read(code: &[u8]) -> Result<Tree> {
        let sections = gimli::DwarfSections::load(|id| match code.starts_with(b"\x7fELF") {
            true => elf_section(code, id.name()),
            false => Ok(ptx_section(std::str::from_utf8(code)?, id.name())),
        })?;
        let dwarf = sections.borrow(|bytes| EndianSlice::new(bytes, LittleEndian));
        let (mut tree, mut order, mut units) = (Tree::default(), Vec::new(), dwarf.units());
        while let Some(header) = units.next()? {
            let unit = dwarf.unit(header)?;
            let (mut cursor, mut above, mut depth) = (unit.entries(), Vec::new(), 0);
            while let Some((step, raw)) = cursor.next_dfs()? {
                depth += step;
                above.truncate(depth as usize);
                let entry = Entry {
                    parent: above.last().copied(),
                    ..entry(&dwarf, &unit, raw)?
                };
                if let Some(parent) = entry.parent.and_then(|id| tree.entries.get_mut(&id)) {
                    parent.children.push(entry.id);
                }
                above.push(entry.id);
                order.push(entry.id);
                tree.entries.insert(entry.id, entry);
            }
        }
        for id in order {
            tree.index(id);
        }
        Ok(tree)
    }

    fn index(&mut self, id: Id) {
        let entry = self.get(id);
        if let (gimli::DW_TAG_typedef, Some(of)) = (entry.tag(), entry.of) {
            self.aliases.entry(of).or_insert(id);
        } else if entry.tag() == gimli::DW_TAG_subprogram && !entry.is_declaration && !entry.is_copy
        {
            let declared = self.declared(entry);
            let symbol = entry.symbol.as_ref().or(declared.symbol.as_ref());
            if let Some(symbol) = symbol.or(declared.name.as_ref()).cloned() {
                self.functions.entry(symbol).or_insert(id);
            }
        }
    }

    pub fn get(&self, id: Id) -> &Entry {
        self.entries.get(&id).unwrap_or(&self.missing)
    }

    pub fn function(&self, symbol: &str) -> Option<&Entry> {
        self.functions.get(symbol).map(|&id| self.get(id))
    }

    /// The entry that has the name, and that lies in the namespace or class.
    pub fn declared<'a>(&'a self, entry: &'a Entry) -> &'a Entry {
        entry.declaration.map_or(entry, |id| self.get(id))
    }

    /// Its own name, or that of the typedef which names it.
    pub fn name<'a>(&'a self, entry: &'a Entry) -> Option<&'a str> {
        let alias = || self.get(*self.aliases.get(&entry.id)?).name.as_deref();
        self.declared(entry).name.as_deref().or_else(alias)
    }

    /// Its children, with the members of a parameter pack in the pack's place.
    pub fn children<'a>(&'a self, entry: &'a Entry) -> Vec<&'a Entry> {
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

    /// The namespaces and classes around it, outermost first.
    pub fn scopes<'a>(&'a self, entry: &'a Entry) -> Vec<&'a Entry> {
        let (mut scopes, mut parent) = (Vec::new(), self.declared(entry).parent);
        while let Some(scope) = parent
            .map(|id| self.get(id))
            .filter(|it| it.parent.is_some())
        {
            scopes.insert(0, scope);
            parent = self.declared(scope).parent;
        }
        scopes
    }
}

fn entry(
    dwarf: &gimli::Dwarf<Bytes>,
    unit: &gimli::Unit<Bytes>,
    raw: &gimli::DebuggingInformationEntry<Bytes>,
) -> Result<Entry> {
    let start = unit
        .header
        .offset()
        .as_debug_info_offset()
        .map_or(0, |offset| offset.0);
    let mut entry = Entry {
        id: start + raw.offset().0,
        tag: raw.tag().0,
        ..Entry::default()
    };
    let mut attributes = raw.attrs();
    while let Some(attribute) = attributes.next()? {
        let (value, number) = (attribute.value(), attribute.udata_value());
        let text = || {
            dwarf
                .attr_string(unit, value)
                .map(|text| text.to_string_lossy().into())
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
            (gimli::DW_AT_type, _) => entry.of = reference.or(Some(Id::MAX)),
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
            // PTX has DWARF 2, where an offset is a program that adds it to the struct's address.
            (gimli::DW_AT_data_member_location, AttributeValue::Exprloc(mut program)) => {
                let adds = program.0.read_u8()? == gimli::DW_OP_plus_uconst.0;
                entry.offset = program.0.read_uleb128().ok().filter(|_| adds);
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

fn elf_section(code: &[u8], name: &str) -> Result<Vec<u8>> {
    let file = object::File::parse(code)?;
    let Some(section) = file.section_by_name(name) else {
        return Ok(Vec::new());
    };
    let contents = section.compressed_data()?;
    if contents.format != CompressionFormat::None {
        return Err("the linker has compressed it; tell it --compress-debug-sections=none".into());
    }
    Ok(contents.data.to_vec())
}

/// PTX spells a section out as numbers. Its labels stand for addresses of code, or for the start of
/// a section, so zero will do for all of them.
fn ptx_section(text: &str, name: &str) -> Vec<u8> {
    // The table of lines is left to NVIDIA's assembler, but gimli wants one, so this is an empty one.
    if name == ".debug_line" {
        return vec![13, 0, 0, 0, 2, 0, 7, 0, 0, 0, 1, 1, 0, 1, 1, 0, 0];
    }
    let is_start = |line: &&str| line.split_whitespace().take(2).eq([".section", name]);
    let lines = text.lines().skip_while(|line| !is_start(line));
    let mut bytes = Vec::new();
    for line in lines.map(|line| line.split("//").next().unwrap_or_default().trim()) {
        if line.ends_with('}') {
            break;
        }
        let (width, values) = line.split_once(char::is_whitespace).unwrap_or_default();
        let Some(width) = [".b8", ".b16", ".b32", ".b64"]
            .iter()
            .position(|it| *it == width)
        else {
            continue;
        };
        for value in values.split(',') {
            let sum: i128 = value
                .split('+')
                .filter_map(|it| it.trim().parse::<i128>().ok())
                .sum();
            bytes.extend(&sum.to_le_bytes()[..1 << width]);
        }
    }
    bytes
}
