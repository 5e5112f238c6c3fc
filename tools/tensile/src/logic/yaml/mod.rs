//! A YAML document as one flat list of nodes, which is several times smaller than a tree of boxes.

pub mod emit;

use std::collections::HashMap;
use std::fmt;

use saphyr_parser::{Event, Parser, ScalarStyle};

/// Logic nests six deep. The limit bounds the recursion of the code that walks a document.
const MOST_DEPTH: usize = 32;
/// How many nodes aliases may add for each byte of the text, before it is taken for a bomb.
const ALIAS_NODES_PER_BYTE: usize = 8;

/// Why a file was not read.
#[derive(Debug, PartialEq)]
pub enum Unread {
    /// It is wrong, and a generator would fail on it too.
    Damaged { line: u32, cause: String },
    /// It may be right, but it is not in a form that hipkiln knows.
    Unknown(String),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Form {
    Plain,
    Quoted,
    List { flow: bool },
    Map { flow: bool },
}

#[derive(Clone, Copy)]
struct Entry {
    form: Form,
    line: u32,
    /// For a scalar, where its text starts in `Document::scalars`.
    start: u32,
    /// For a scalar, where its text ends. For a collection, how many entries below it follow it.
    end: u32,
}

/// The nodes in the order of the text. An alias is replaced by a copy of what it names.
pub struct Document {
    entries: Vec<Entry>,
    scalars: String,
}

#[derive(Clone, Copy)]
pub struct Node<'a> {
    document: &'a Document,
    index: usize,
}

impl Document {
    pub fn parse(text: &str) -> Result<Document, Unread> {
        let unknown = |cause: &str| Err(Unread::Unknown(cause.into()));
        // This keeps every count of entries and bytes within 32 bits.
        if text.len() > u32::MAX as usize / (2 * ALIAS_NODES_PER_BYTE) {
            return unknown("it is larger than 256 MiB");
        }
        let mut document = Document {
            entries: Vec::new(),
            scalars: String::new(),
        };
        // The collections that have not ended, each with its anchor.
        let mut open: Vec<(usize, usize)> = Vec::new();
        let mut anchors = HashMap::new();
        let mut alias_room = text.len() * ALIAS_NODES_PER_BYTE;
        for event in Parser::new_from_str(text) {
            let (event, span) = event.map_err(|error| Unread::Damaged {
                line: error.marker().line() as u32,
                cause: format!("it is not valid YAML: {}", error.info()),
            })?;
            let (index, line) = (document.entries.len(), span.start.line() as u32);
            match event {
                Event::DocumentStart(_) if index > 0 => {
                    return unknown("it holds more than one YAML document");
                }
                Event::Scalar(.., Some(_))
                | Event::SequenceStart(_, Some(_))
                | Event::MappingStart(_, Some(_)) => return unknown("it uses YAML's tags"),
                Event::Scalar(value, ScalarStyle::Plain, ..) if value == "<<" => {
                    return unknown("it uses YAML's merge keys");
                }
                Event::Scalar(value, style, anchor, None) => {
                    let form = if style == ScalarStyle::Plain {
                        Form::Plain
                    } else {
                        Form::Quoted
                    };
                    let start = document.scalars.len() as u32;
                    document.scalars.push_str(&value);
                    let end = document.scalars.len() as u32;
                    document.entries.push(Entry {
                        form,
                        line,
                        start,
                        end,
                    });
                    if anchor != 0 {
                        anchors.insert(anchor, index);
                    }
                }
                Event::SequenceStart(anchor, None) | Event::MappingStart(anchor, None) => {
                    let form = match event {
                        Event::SequenceStart(..) => Form::List { flow: false },
                        _ => Form::Map { flow: false },
                    };
                    document.entries.push(Entry {
                        form,
                        line,
                        start: 0,
                        end: 0,
                    });
                    open.push((index, anchor));
                    if open.len() > MOST_DEPTH {
                        return unknown("it nests too deeply");
                    }
                }
                Event::SequenceEnd | Event::MappingEnd => {
                    let Some((first, anchor)) = open.pop() else {
                        continue;
                    };
                    let entry = &mut document.entries[first];
                    entry.end = (index - first - 1) as u32;
                    // Only a closing bracket takes up room in the text.
                    if let Form::List { flow } | Form::Map { flow } = &mut entry.form {
                        *flow = !span.is_empty();
                    }
                    if anchor != 0 {
                        anchors.insert(anchor, first);
                    }
                }
                Event::Alias(anchor) => {
                    let Some(&first) = anchors.get(&anchor) else {
                        return unknown("it has an alias inside its own anchor");
                    };
                    let named = Node {
                        document: &document,
                        index: first,
                    };
                    let after = named.after();
                    let Some(room) = alias_room.checked_sub(after - first) else {
                        return unknown("its aliases expand to too much");
                    };
                    if open.len() + named.depth() > MOST_DEPTH {
                        return unknown("it nests too deeply");
                    }
                    alias_room = room;
                    document.entries.extend_from_within(first..after);
                }
                _ => {}
            }
        }
        match document.entries.is_empty() {
            true => unknown("it is empty"),
            false => Ok(document),
        }
    }

    pub fn root(&self) -> Node<'_> {
        Node {
            document: self,
            index: 0,
        }
    }

    /// The line of the last node.
    pub fn last_line(&self) -> u32 {
        self.entries.last().map_or(1, |entry| entry.line)
    }
}

impl<'a> Node<'a> {
    fn entry(self) -> Entry {
        self.document.entries[self.index]
    }

    /// The index of the first entry that is not part of this node.
    fn after(self) -> usize {
        match self.entry() {
            Entry {
                form: Form::Plain | Form::Quoted,
                ..
            } => self.index + 1,
            Entry { end, .. } => self.index + 1 + end as usize,
        }
    }

    fn depth(self) -> usize {
        self.children()
            .map(|child| child.depth() + 1)
            .max()
            .unwrap_or(0)
    }

    /// A number that no other node of the document has.
    pub fn id(self) -> usize {
        self.index
    }

    pub fn form(self) -> Form {
        self.entry().form
    }

    pub fn is_list(self) -> bool {
        matches!(self.form(), Form::List { .. })
    }

    pub fn is_map(self) -> bool {
        matches!(self.form(), Form::Map { .. })
    }

    /// A scalar's text. A collection has none.
    pub fn text(self) -> &'a str {
        match self.entry() {
            Entry {
                form: Form::Plain | Form::Quoted,
                start,
                end,
                ..
            } => &self.document.scalars[start as usize..end as usize],
            _ => "",
        }
    }

    pub fn number<T: std::str::FromStr>(self) -> Option<T> {
        self.text().parse().ok()
    }

    /// Whether Python would take this for true. Logic spells its flags as `true` and as `1`.
    pub fn is_set(self) -> bool {
        let unset = ["", "0", "~", "null", "false", "no"];
        self.children().next().is_some()
            || !unset
                .iter()
                .any(|word| self.text().eq_ignore_ascii_case(word))
    }

    /// A list's items, or a map's keys and values in turn.
    pub fn children(self) -> impl Iterator<Item = Node<'a>> {
        let (mut index, after) = (self.index + 1, self.after());
        std::iter::from_fn(move || {
            let child = (index < after).then_some(Node {
                document: self.document,
                index,
            })?;
            index = child.after();
            Some(child)
        })
    }

    /// A map's keys, each with its value. Any other node has none.
    pub fn pairs(self) -> impl Iterator<Item = (Node<'a>, Node<'a>)> {
        let mut children = self
            .children()
            .take(if self.is_map() { usize::MAX } else { 0 });
        std::iter::from_fn(move || Some((children.next()?, children.next()?)))
    }

    /// The value of a key. As in Python, the last of a repeated key counts.
    pub fn get(self, name: &str) -> Option<Node<'a>> {
        self.pairs()
            .filter(|(key, _)| key.text() == name)
            .last()
            .map(|(_, value)| value)
    }

    /// The text of every scalar in this node, in order.
    pub fn scalars(self) -> impl Iterator<Item = &'a str> {
        (self.index..self.after()).map(move |index| Node { index, ..self }.text())
    }

    pub fn damaged(self, cause: impl fmt::Display) -> Unread {
        Unread::Damaged {
            line: self.entry().line,
            cause: cause.to_string(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_alias_reads_as_what_it_names() {
        let document = Document::parse("- A: &x [4, 2]\n- {A: *x, A: [*x, 7]}\n").unwrap();
        let second = document.root().children().nth(1).unwrap();
        let texts: Vec<&str> = second.get("A").unwrap().scalars().collect();
        assert_eq!(texts.concat(), "427");
    }

    #[test]
    fn what_would_exhaust_memory_or_the_stack_is_not_read() {
        let (mut wide, mut deep) = ("- &0 [a, a]\n".to_owned(), "- &0 [a]\n".to_owned());
        for level in 0..40 {
            wide += &format!("- &{} [*{level}, *{level}]\n", level + 1);
            deep += &format!("- &{} [*{level}]\n", level + 1);
        }
        for text in [wide, deep, "- ".repeat(100), "&a [*a]".into()] {
            assert!(
                matches!(Document::parse(&text), Err(Unread::Unknown(_))),
                "{text}"
            );
        }
    }

    #[test]
    fn a_mistake_has_its_line() {
        let result = Document::parse("- a\n- b\n- [c}\n");
        assert!(matches!(result, Err(Unread::Damaged { line: 3, .. })));
    }
}
