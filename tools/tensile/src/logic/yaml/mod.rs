//! A YAML document as one flat list of nodes, which is several times smaller than a tree of boxes.
//!
//! saphyr-parser reads the text. The document and its writer are our own, because the crates' trees
//! are too large for logic's tables and do not keep the layout that some generators match as text.

pub mod emit;
mod parse;

use std::fmt;
use std::str::FromStr;

/// Why a file was not read.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum ReadError {
    /// It is wrong, and a generator would fail on it too.
    #[error("line {line}: {cause}")]
    Damaged { line: u32, cause: String },
    /// It may be right, but it is not in a form that hipkiln knows.
    #[error("{0}")]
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
struct StoredNode {
    form: Form,
    line: u32,
    /// For a scalar, where its text starts in `Document::scalars`.
    start: u32,
    /// For a scalar, where its text ends. For a collection, how many nodes below it follow it.
    end: u32,
}

/// The nodes in the order of the text. An alias is replaced by a copy of what it names.
pub struct Document {
    nodes: Vec<StoredNode>,
    scalars: String,
}

#[derive(Clone, Copy)]
pub struct Node<'a> {
    document: &'a Document,
    index: usize,
}

impl Document {
    pub fn root(&self) -> Node<'_> {
        Node {
            document: self,
            index: 0,
        }
    }

    /// The line of the last node.
    pub fn last_line(&self) -> u32 {
        self.nodes.last().map_or(1, |node| node.line)
    }
}

impl<'a> Node<'a> {
    fn stored(self) -> StoredNode {
        self.document.nodes[self.index]
    }

    /// The index of the first node that is not part of this node.
    fn after(self) -> usize {
        let stored = self.stored();
        match stored.form {
            Form::Plain | Form::Quoted => self.index + 1,
            Form::List { .. } | Form::Map { .. } => self.index + 1 + stored.end as usize,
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
        self.stored().form
    }

    pub fn is_list(self) -> bool {
        matches!(self.form(), Form::List { .. })
    }

    pub fn is_map(self) -> bool {
        matches!(self.form(), Form::Map { .. })
    }

    /// A scalar's text. A collection has none.
    pub fn text(self) -> &'a str {
        let stored = self.stored();
        match stored.form {
            Form::Plain | Form::Quoted => {
                &self.document.scalars[stored.start as usize..stored.end as usize]
            }
            Form::List { .. } | Form::Map { .. } => "",
        }
    }

    pub fn number<T: FromStr>(self) -> Option<T> {
        self.text().parse().ok()
    }

    /// Whether Python would take this for true. Logic spells its flags as `true` and as `1`.
    pub fn is_set(self) -> bool {
        if self.children().next().is_some() {
            return true;
        }
        let text = self.text();
        let false_words = ["", "0", "~", "null", "false", "no"];
        !false_words
            .iter()
            .any(|word| text.eq_ignore_ascii_case(word))
    }

    /// A list's items, or a map's keys and values in turn.
    pub fn children(self) -> impl Iterator<Item = Node<'a>> {
        let mut index = self.index + 1;
        let after = self.after();
        std::iter::from_fn(move || {
            if index >= after {
                return None;
            }
            let child = Node { index, ..self };
            index = child.after();
            Some(child)
        })
    }

    /// A map's keys, each with its value. Any other node has none.
    pub fn pairs(self) -> impl Iterator<Item = (Node<'a>, Node<'a>)> {
        let is_map = self.is_map();
        let mut children = self.children();
        std::iter::from_fn(move || {
            if !is_map {
                return None;
            }
            Some((children.next()?, children.next()?))
        })
    }

    /// The value of a key. As in Python, the last of a repeated key counts.
    pub fn get(self, name: &str) -> Option<Node<'a>> {
        let mut found = None;
        for (key, value) in self.pairs() {
            if key.text() == name {
                found = Some(value);
            }
        }
        found
    }

    /// Whether it is a map in which this key is set.
    pub fn has_flag(self, name: &str) -> bool {
        self.get(name).is_some_and(Node::is_set)
    }

    /// The text of every scalar in this node, in order.
    pub fn scalars(self) -> impl Iterator<Item = &'a str> {
        (self.index..self.after()).map(move |index| Node { index, ..self }.text())
    }

    pub fn damaged(self, cause: impl fmt::Display) -> ReadError {
        ReadError::Damaged {
            line: self.stored().line,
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
        let mut wide = "- &0 [a, a]\n".to_owned();
        let mut deep = "- &0 [a]\n".to_owned();
        for level in 0..40 {
            wide += &format!("- &{} [*{level}, *{level}]\n", level + 1);
            deep += &format!("- &{} [*{level}]\n", level + 1);
        }
        for text in [wide, deep, "- ".repeat(100), "&a [*a]".into()] {
            assert!(
                matches!(Document::parse(&text), Err(ReadError::Unknown(_))),
                "{text}"
            );
        }
    }

    #[test]
    fn a_mistake_has_its_line() {
        let result = Document::parse("- a\n- b\n- [c}\n");
        assert!(matches!(result, Err(ReadError::Damaged { line: 3, .. })));
    }
}
