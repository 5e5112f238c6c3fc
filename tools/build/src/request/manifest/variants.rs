//! The `variants` of a module: each combination of their values is a module of its own.

use hipkiln_engine::error::Result;
use toml::Value;

use super::file::File;
use super::schema::Table;
use crate::generator::PLACEHOLDERS;

const MOST_AXES: usize = 1000;

/// One macro, and the values that it takes.
pub(super) struct Axis<'a> {
    pub name: &'a str,
    pub values: Vec<String>,
}

/// The axes, in the order written.
pub(super) struct Variants<'a>(pub Vec<Axis<'a>>);

impl<'a> Variants<'a> {
    pub fn read(table: &'a Table, file: File) -> Result<Variants<'a>> {
        let mut written: Vec<_> = table.variants.iter().collect();
        written.sort_by_key(|(_, values)| values.span().start);
        if let Some((_, values)) = written.get(MOST_AXES) {
            let why = format!(
                "`variants` has more than {MOST_AXES} names; define those of one value in a header"
            );
            return Err(file.mistake(values.span(), why));
        }
        let mut axes = Vec::new();
        for (name, values) in written {
            if !is_macro_name(name) || PLACEHOLDERS.contains(&name.as_str()) {
                let why =
                    format!("`{name}` cannot name a variant; use a macro name such as TILE_M");
                return Err(file.mistake(values.span(), why));
            }
            let texts: Option<Vec<String>> = values.get_ref().iter().map(macro_value).collect();
            match texts {
                Some(values) if !values.is_empty() => axes.push(Axis { name, values }),
                _ => {
                    let why =
                        format!("`{name}` needs a list of numbers, one-line strings or booleans");
                    return Err(file.mistake(values.span(), why));
                }
            }
        }
        Ok(Variants(axes))
    }

    /// How many combinations there are, or `usize::MAX` if there are more.
    pub fn count(&self) -> usize {
        let mut count: usize = 1;
        for axis in &self.0 {
            count = count.saturating_mul(axis.values.len());
        }
        count
    }

    /// Each name with its value in one combination. The last axis changes fastest.
    pub fn combination(&self, mut number: usize) -> Vec<(&str, &str)> {
        let mut chosen = Vec::new();
        for Axis { name, values } in self.0.iter().rev() {
            chosen.push((*name, values[number % values.len()].as_str()));
            number /= values.len();
        }
        chosen.reverse();
        chosen
    }

    /// `{NAME}` for each axis.
    pub fn placeholders(&self) -> Vec<String> {
        let names = self.0.iter().map(|axis| axis.name);
        names.map(|name| format!("{{{name}}}")).collect()
    }
}

fn is_macro_name(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

fn macro_value(value: &Value) -> Option<String> {
    match value {
        Value::String(text) if !text.contains(['\n', '\r', '\0']) => Some(text.clone()),
        Value::Integer(number) => Some(number.to_string()),
        Value::Float(number) => Some(format!("{number:?}")),
        Value::Boolean(truth) => Some(u8::from(*truth).to_string()),
        _ => None,
    }
}
