//! Builds a document from the parser's events, within limits on its depth and its size.

use std::collections::HashMap;

use saphyr_parser::{Event, Parser, ScalarStyle, Span};

use super::{Document, Form, Node, ReadError, StoredNode};

/// Logic nests six deep. The limit bounds the recursion of the code that walks a document.
const MOST_DEPTH: usize = 32;
/// How many nodes aliases may add for each byte of the text, before it is taken for a bomb.
const ALIAS_NODES_PER_BYTE: usize = 8;
/// The parser's number for the anchor of a node that has none.
const NO_ANCHOR: usize = 0;

impl Document {
    pub fn parse(text: &str) -> Result<Document, ReadError> {
        // This keeps every count of nodes and bytes within 32 bits.
        if text.len() > u32::MAX as usize / (2 * ALIAS_NODES_PER_BYTE) {
            return unknown("it is larger than 256 MiB");
        }
        let mut builder = Builder {
            document: Document {
                nodes: Vec::new(),
                scalars: String::new(),
            },
            open: Vec::new(),
            anchors: HashMap::new(),
            alias_room: text.len() * ALIAS_NODES_PER_BYTE,
        };
        for event in Parser::new_from_str(text) {
            let (event, span) = event.map_err(|error| ReadError::Damaged {
                line: error.marker().line() as u32,
                cause: format!("it is not valid YAML: {}", error.info()),
            })?;
            builder.add(event, span)?;
        }
        if builder.document.nodes.is_empty() {
            return unknown("it is empty");
        }
        Ok(builder.document)
    }
}

fn unknown<T>(cause: &str) -> Result<T, ReadError> {
    Err(ReadError::Unknown(cause.into()))
}

struct Builder {
    document: Document,
    /// The index and the anchor of each collection that has not ended.
    open: Vec<(usize, usize)>,
    /// The index of each anchor's node, once that has ended.
    anchors: HashMap<usize, usize>,
    /// How many more nodes aliases may add.
    alias_room: usize,
}

impl Builder {
    fn add(&mut self, event: Event, span: Span) -> Result<(), ReadError> {
        let line = span.start.line() as u32;
        match event {
            Event::DocumentStart(_) if !self.document.nodes.is_empty() => {
                return unknown("it holds more than one YAML document");
            }
            Event::Scalar(.., Some(_))
            | Event::SequenceStart(_, Some(_))
            | Event::MappingStart(_, Some(_)) => return unknown("it uses YAML's tags"),
            Event::Scalar(text, ScalarStyle::Plain, ..) if text == "<<" => {
                return unknown("it uses YAML's merge keys");
            }
            Event::Scalar(text, style, anchor, None) => self.add_scalar(&text, style, anchor, line),
            Event::SequenceStart(anchor, None) => {
                self.start_collection(Form::List { flow: false }, anchor, line)?;
            }
            Event::MappingStart(anchor, None) => {
                self.start_collection(Form::Map { flow: false }, anchor, line)?;
            }
            // Only a closing bracket takes up room in the text.
            Event::SequenceEnd | Event::MappingEnd => self.end_collection(!span.is_empty()),
            Event::Alias(anchor) => self.expand_alias(anchor)?,
            _ => {}
        }
        Ok(())
    }

    fn add_scalar(&mut self, text: &str, style: ScalarStyle, anchor: usize, line: u32) {
        self.set_anchor(anchor, self.document.nodes.len());
        let form = match style {
            ScalarStyle::Plain => Form::Plain,
            _ => Form::Quoted,
        };
        let start = self.document.scalars.len() as u32;
        self.document.scalars.push_str(text);
        let end = self.document.scalars.len() as u32;
        self.document.nodes.push(StoredNode {
            form,
            line,
            start,
            end,
        });
    }

    fn start_collection(&mut self, form: Form, anchor: usize, line: u32) -> Result<(), ReadError> {
        if self.open.len() >= MOST_DEPTH {
            return unknown("it nests too deeply");
        }
        self.open.push((self.document.nodes.len(), anchor));
        self.document.nodes.push(StoredNode {
            form,
            line,
            start: 0,
            end: 0,
        });
        Ok(())
    }

    fn end_collection(&mut self, has_bracket: bool) {
        let Some((index, anchor)) = self.open.pop() else {
            return;
        };
        let nodes_below = self.document.nodes.len() - index - 1;
        let collection = &mut self.document.nodes[index];
        collection.end = nodes_below as u32;
        if let Form::List { flow } | Form::Map { flow } = &mut collection.form {
            *flow = has_bracket;
        }
        self.set_anchor(anchor, index);
    }

    fn set_anchor(&mut self, anchor: usize, index: usize) {
        if anchor != NO_ANCHOR {
            self.anchors.insert(anchor, index);
        }
    }

    fn expand_alias(&mut self, anchor: usize) -> Result<(), ReadError> {
        let Some(&index) = self.anchors.get(&anchor) else {
            return unknown("it has an alias inside its own anchor");
        };
        let named = Node {
            document: &self.document,
            index,
        };
        let copied = index..named.after();
        if copied.len() > self.alias_room {
            return unknown("its aliases expand to too much");
        }
        if self.open.len() + named.depth() > MOST_DEPTH {
            return unknown("it nests too deeply");
        }
        self.alias_room -= copied.len();
        self.document.nodes.extend_from_within(copied);
        Ok(())
    }
}
