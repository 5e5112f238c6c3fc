//! Which of a file's sequences the user wants.

use anyhow::ensure;

/// AIRR's name and 10x's. AIRR has a `cdr3` too, but of nucleotides.
const DEFAULT_COLUMNS: [&str; 2] = ["junction_aa", "cdr3"];

#[derive(Default, clap::Args)]
pub struct Filter {
    /// Take only a table's rows of these loci (10x: chains), such as TRB
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    pub locus: Vec<String>,
    /// Take only a table's productive rows
    #[arg(long)]
    pub productive: bool,
}

pub struct Selection<'a> {
    pub column: Option<&'a str>,
    /// Whether the column was named for this very file.
    pub must_be_table: bool,
    pub filter: &'a Filter,
}

impl Selection<'_> {
    /// The names that the sequences' column may have, the best first.
    pub(super) fn column_names(&self) -> &[&str] {
        match &self.column {
            Some(name) => std::slice::from_ref(name),
            None => &DEFAULT_COLUMNS,
        }
    }

    /// Refuses what only a table can give.
    pub(super) fn check_needs_no_table(&self) -> anyhow::Result<()> {
        ensure!(
            !self.must_be_table,
            "it is no table, so it has no column to name"
        );
        ensure!(
            !self.filter.productive && self.filter.locus.is_empty(),
            "it is no table, so it has no locus or productivity"
        );
        Ok(())
    }
}
