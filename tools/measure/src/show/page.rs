//! A report as one HTML page, with no script and nothing to fetch.

use std::io::{self, Write};

use super::html::escape;
use super::tables::{self, Table};
use super::{charts, summary};
use crate::report::Saved;
use crate::report::split::{Split, splits};

/// Writes the page, with at most `most` named rows in each table.
pub fn write(
    saved: &Saved,
    baseline: Option<&Saved>,
    most: usize,
    out: &mut dyn Write,
) -> io::Result<()> {
    write_head(out)?;
    writeln!(
        out,
        "<h1>Build cost</h1>\n<p class=verdict>{}",
        escape(&summary::verdict(saved))
    )?;
    if let Some(mut table) = tables::of_advice(saved, most) {
        table.headings[0].clear();
        write_table("What to do next", &table, out)?;
    }
    write_summary(saved, out)?;
    if let Some(baseline) = baseline {
        for table in tables::compared(saved, baseline, most) {
            let title = format!("Against the baseline: {}", table.headings[0]);
            write_table(&title, &table, out)?;
        }
    }
    if let Some(table) = tables::packages_by_target(saved, most) {
        write_table("Packages and targets", &table, out)?;
    }
    charts::write(saved, out)?;
    for mut split in splits(saved) {
        split.shorten(most, saved);
        write_split(saved, &split, out)?;
    }
    if let Some(table) = tables::costliest_files(&saved.report.jobs, most) {
        write_table("What to cut", &table, out)?;
    }
    writeln!(out, "<p class=note>{}\n</html>", summary::SAMPLED)
}

fn write_head(out: &mut dyn Write) -> io::Result<()> {
    writeln!(
        out,
        "<!doctype html>\n<html lang=en><meta charset=utf-8>\n\
         <meta http-equiv=Content-Security-Policy \
         content=\"default-src 'none'; style-src 'unsafe-inline'\">\n\
         <meta name=viewport content=\"width=device-width, initial-scale=1\">\n\
         <title>Build cost</title>\n<style>\n{}</style>",
        include_str!("page.css")
    )
}

fn write_summary(saved: &Saved, out: &mut dyn Write) -> io::Result<()> {
    let command = escape(&saved.outside.command.join(" "));
    writeln!(out, "<h2>Totals</h2>\n<code>{command}</code>\n<dl>")?;
    for (name, value) in summary::totals(saved) {
        writeln!(out, "<div><dt>{name}<dd>{value}</div>")?;
    }
    writeln!(out, "</dl>")?;
    for finding in &saved.outside.waste {
        let text = escape(&finding.text);
        writeln!(out, "<p class=waste><b>Waste:</b> {text}.")?;
    }
    let targets = summary::about_targets(&saved.outside);
    for sentence in targets.into_iter().chain(summary::about_deferral(saved)) {
        writeln!(out, "<p><b>Targets:</b> {}.", escape(&sentence))?;
    }
    for sentence in summary::about_launcher(&saved.outside) {
        writeln!(out, "<p>{}.", escape(&sentence))?;
    }
    Ok(())
}

fn write_table(title: &str, table: &Table, out: &mut dyn Write) -> io::Result<()> {
    open_table(title, table, out)?;
    for cells in &table.rows {
        write!(out, "<tr>")?;
        write_cells("td", cells, out)?;
    }
    writeln!(out, "</table></section>")
}

/// Each row also gives its share to the style sheet, which draws it as a bar.
fn write_split(saved: &Saved, split: &Split, out: &mut dyn Write) -> io::Result<()> {
    let table = tables::of_split(saved, split);
    open_table(&format!("By {}", split.by), &table, out)?;
    for (row, cells) in split.rows.iter().zip(&table.rows) {
        let percent = 100.0 * saved.share(row.cpu_seconds);
        write!(out, "<tr style=\"--share:{percent:.1}%\">")?;
        write_cells("td", cells, out)?;
    }
    writeln!(out, "</table></section>")
}

fn open_table(title: &str, table: &Table, out: &mut dyn Write) -> io::Result<()> {
    write!(out, "<section><h2>{title}</h2><table><tr>")?;
    write_cells("th", &table.headings, out)
}

fn write_cells(tag: &str, cells: &[String], out: &mut dyn Write) -> io::Result<()> {
    for cell in cells {
        write!(out, "<{tag}>{}", escape(cell))?;
    }
    writeln!(out)
}
