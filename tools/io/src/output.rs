//! Writes to the user. Unlike `println!`, none of this panics when the reader has gone.

use std::fmt::Display;
use std::io::{self, Write};

use tabular::{Row, Table};

/// A line on stderr, written at once so that parallel commands do not interleave within it.
pub fn tell(line: impl Display) {
    let _ = io::stderr().write_all(format!("{line}\n").as_bytes());
}

/// A line on stdout.
pub fn print(line: impl Display) -> io::Result<()> {
    writeln!(io::stdout(), "{line}")
}

/// A value on stdout, as one line of JSON.
pub fn print_json(value: &impl serde::Serialize) -> anyhow::Result<()> {
    Ok(print(serde_json::to_string(value)?)?)
}

/// Spells out control characters, so that a name cannot steer the terminal or forge a line.
pub fn printable(text: &str) -> String {
    let mut shown = String::new();
    for c in text.chars() {
        if c.is_control() {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    shown
}

/// Lines up columns: the first `left` of them on the left, the others on the right. A row may be
/// short, or empty.
pub fn table(rows: &[Vec<String>], left: usize) -> String {
    let columns = rows.iter().map(Vec::len).max().unwrap_or(0);
    let mut alignments = vec!["{:<}"; left];
    alignments.resize(columns, "{:>}");
    let mut table = Table::new(&alignments.join("  "));
    for row in rows {
        let mut cells = row.clone();
        cells.resize(columns, String::new());
        table.add_row(Row::from_cells(cells));
    }
    let text = table.to_string();
    let lines: Vec<&str> = text.lines().map(str::trim_end).collect();
    lines.join("\n")
}

/// An error and its causes. One that a message has already quoted is not repeated.
pub fn describe(error: &anyhow::Error) -> String {
    let mut text = error.to_string();
    for cause in error.chain().skip(1) {
        let cause = cause.to_string();
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rows(rows: &[&[&str]]) -> Vec<Vec<String>> {
        let row = |cells: &&[&str]| cells.iter().map(ToString::to_string).collect();
        rows.iter().map(row).collect()
    }

    #[test]
    fn a_table_has_no_blanks_at_the_ends_of_its_lines() {
        let rows = rows(&[&["name", "Å²", "n"], &[], &["a", "1"], &["b", "100", "20"]]);
        assert_eq!(table(&rows, 1), "name   Å²   n\n\na       1\nb     100  20");
    }

    #[test]
    fn a_table_without_rows_is_empty() {
        assert_eq!(table(&[], 4), "");
    }
}
