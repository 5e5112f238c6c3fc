//! Writes a document again, with some nodes left out or replaced.
//!
//! Each collection keeps its style, and the indentation is PyYAML's, because some generators
//! match the first lines of a logic file as text.

use std::collections::{HashMap, HashSet};

use super::{Form, Node};

/// The changes to a document, by the ids of its nodes.
#[derive(Default)]
pub struct Edits {
    /// Items of lists that are left out.
    pub dropped: HashSet<usize>,
    /// Scalars that become these numbers.
    pub numbers: HashMap<usize, usize>,
}

pub fn emit(root: Node, edits: &Edits, out: &mut String) {
    Emitter { edits, out }.value(root, 0);
}

struct Emitter<'a> {
    edits: &'a Edits,
    out: &'a mut String,
}

impl<'a> Emitter<'a> {
    fn items<'n>(&self, list: Node<'n>) -> impl Iterator<Item = Node<'n>> + use<'a, 'n> {
        let dropped = &self.edits.dropped;
        list.children()
            .filter(move |item| !dropped.contains(&item.id()))
    }

    fn is_block(&self, node: Node) -> bool {
        match node.form() {
            // An empty collection can only be written with brackets.
            Form::List { flow } | Form::Map { flow } => !flow && self.items(node).next().is_some(),
            Form::Plain | Form::Quoted => false,
        }
    }

    fn indent(&mut self, columns: usize) {
        self.out.extend(std::iter::repeat_n(' ', columns));
    }

    /// Writes a node, whose first line has been indented already, to the end of its last line.
    fn value(&mut self, node: Node, indent: usize) {
        if !self.is_block(node) {
            self.inline(node, false);
            self.out.push('\n');
        } else if node.is_list() {
            for (number, item) in self.items(node).enumerate() {
                if number > 0 {
                    self.indent(indent);
                }
                self.out.push_str("- ");
                self.value(item, indent + 2);
            }
        } else {
            for (number, (key, value)) in node.pairs().enumerate() {
                if number > 0 {
                    self.indent(indent);
                }
                self.inline(key, false);
                let inner = if value.is_list() { indent } else { indent + 2 };
                if self.is_block(value) {
                    self.out.push_str(":\n");
                    self.indent(inner);
                } else {
                    self.out.push_str(": ");
                }
                self.value(value, inner);
            }
        }
    }

    /// Writes a node on one line. `in_flow` says that it stands between brackets.
    fn inline(&mut self, node: Node, in_flow: bool) {
        if node.is_list() {
            self.out.push('[');
            for (number, item) in self.items(node).enumerate() {
                if number > 0 {
                    self.out.push_str(", ");
                }
                self.inline(item, true);
            }
            self.out.push(']');
        } else if node.is_map() {
            self.out.push('{');
            for (number, (key, value)) in node.pairs().enumerate() {
                if number > 0 {
                    self.out.push_str(", ");
                }
                self.inline(key, true);
                self.out.push_str(": ");
                self.inline(value, true);
            }
            self.out.push('}');
        } else if let Some(number) = self.edits.numbers.get(&node.id()) {
            self.out.push_str(&number.to_string());
        } else {
            self.scalar(node, in_flow);
        }
    }

    fn scalar(&mut self, node: Node, in_flow: bool) {
        let text = node.text();
        // An alias can bring a scalar between brackets that was written outside any.
        let breaks_flow = in_flow && text.contains([',', '[', ']', '{', '}']);
        if text.contains(char::is_control) {
            // A JSON string is also a YAML one.
            *self.out += &serde_json::Value::from(text).to_string();
        } else if node.form() != Form::Plain || breaks_flow {
            *self.out += &format!("'{}'", text.replace('\'', "''"));
        } else if text.is_empty() {
            *self.out += "null";
        } else {
            *self.out += text;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::logic::yaml::Document;

    fn again(text: &str, edits: impl Fn(Node) -> Edits) -> String {
        let document = Document::parse(text).unwrap();
        let mut out = String::new();
        emit(document.root(), &edits(document.root()), &mut out);
        out
    }

    #[test]
    fn the_layout_of_logic_comes_back_unchanged() {
        let text = "- {Version: 4.33.0}\n- [Device 0050, Device 740c]\n- - Name: ''\n    Quote: 'it''s'\n    \
                    Problem:\n      Sizes: {0: 1}\n    Pairs:\n    - [1, 1]\n  - Empty: []\n\
                    - - - [1, 2]\n    - [0, 0.5]\n- null\n- \"a\\nb\"\n";
        assert_eq!(again(text, |_| Edits::default()), text);
    }

    #[test]
    fn an_alias_outlives_the_item_that_had_its_anchor() {
        let text = "- Tile: &a [4, 4]\n- Tile: *a\n  Index: 1\n";
        let out = again(text, |root| {
            let items: Vec<Node> = root.children().collect();
            let index = items[1].get("Index").unwrap();
            Edits {
                dropped: [items[0].id()].into(),
                numbers: [(index.id(), 0)].into(),
            }
        });
        assert_eq!(out, "- Tile: [4, 4]\n  Index: 0\n");
    }
}
