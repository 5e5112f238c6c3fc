//! A report as one HTML page, with no script and nothing to fetch.

use std::fmt;
use std::io::{self, Write};

use super::{charts, text};
use crate::report::split::{Split, over_time, splits};
use crate::report::{Saved, comparison, files, packages, targets};

/// Writes a user's text so that it can never be markup.
pub struct Text<'a>(pub &'a str);

impl fmt::Display for Text<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        hipkiln_io::output::printable(self.0)
            .chars()
            .try_for_each(|c| match c {
                '<' | '>' | '&' | '"' | '\'' => write!(f, "&#{};", c as u32),
                _ => write!(f, "{c}"),
            })
    }
}

pub fn write(
    saved: &Saved,
    baseline: Option<&Saved>,
    most: usize,
    out: &mut dyn Write,
) -> io::Result<()> {
    writeln!(
        out,
        "<!doctype html>\n<html lang=en><meta charset=utf-8>\n\
         <meta http-equiv=Content-Security-Policy content=\"default-src 'none'; style-src 'unsafe-inline'\">\n\
         <meta name=viewport content=\"width=device-width, initial-scale=1\">\n\
         <title>Build cost</title>\n<style>\n{}</style>\n<h1>Build cost</h1>\n<code>{}</code>\n<dl>",
        include_str!("page.css"),
        Text(&saved.outside.command.join(" "))
    )?;
    for (name, value) in text::totals(saved) {
        writeln!(out, "<div><dt>{name}<dd>{value}</div>")?;
    }
    writeln!(out, "</dl>")?;
    for finding in &saved.outside.waste {
        writeln!(out, "<p class=waste><b>Waste:</b> {}.", Text(&finding.text))?;
    }
    for sentence in targets::sentences(&saved.outside) {
        writeln!(out, "<p><b>Targets:</b> {}.", Text(&sentence))?;
    }
    for line in text::launcher(saved) {
        writeln!(out, "<p>{}.", Text(&line))?;
    }
    if let Some(baseline) = baseline {
        for rows in comparison::tables(saved, baseline, most) {
            write_table(&format!("Against the baseline: {}", rows[0][0]), &rows, out)?;
        }
    }
    if let Some(rows) = packages::table(saved, most) {
        write_table("Packages and targets", &rows, out)?;
    }
    let splits = splits(saved);
    let targets = splits
        .iter()
        .filter(|split| split.by == "target")
        .flat_map(|split| &split.rows);
    charts::timeline(
        saved,
        &targets.map(|row| &*row.name).collect::<Vec<_>>(),
        out,
    )?;
    charts::usage(saved, &over_time(saved), out)?;
    splits
        .into_iter()
        .try_for_each(|split| write_split(saved, &split.shortened(most), out))?;
    if let Some(rows) = files::table(&saved.report.jobs, most) {
        write_table("What to cut", &rows, out)?;
    }
    writeln!(out, "<p class=note>{}\n</html>", text::SAMPLED)
}

/// The first row has the headings.
fn write_table(title: &str, rows: &[Vec<String>], out: &mut dyn Write) -> io::Result<()> {
    write!(out, "<section><h2>{title}</h2><table>")?;
    for (number, row) in rows.iter().enumerate() {
        write!(out, "<tr>")?;
        for cell in row {
            write!(
                out,
                "<{}>{}",
                if number == 0 { "th" } else { "td" },
                Text(cell)
            )?;
        }
        writeln!(out)?;
    }
    writeln!(out, "</table></section>")
}

fn write_split(saved: &Saved, split: &Split, out: &mut dyn Write) -> io::Result<()> {
    let table = split.table(saved);
    let headings = table[0].join("<th>");
    writeln!(
        out,
        "<section><h2>By {}</h2><table><tr><th>{headings}",
        split.by
    )?;
    for (row, cells) in split.rows.iter().zip(&table[1..]) {
        write!(
            out,
            "<tr style=\"--share:{:.1}%\">",
            100.0 * row.share(saved)
        )?;
        cells
            .iter()
            .try_for_each(|cell| write!(out, "<td>{}", Text(cell)))?;
        writeln!(out)?;
    }
    writeln!(out, "</table></section>")
}
