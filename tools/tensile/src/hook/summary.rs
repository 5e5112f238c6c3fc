//! The closing lines of `hipkiln run --tensile`, which add up the tally.

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::path::Path;

use hipkiln_io::output::{printable, tell};
use serde::Deserialize;

use super::tally::{Event, Outcome, Work};
use crate::logic::record_path;

/// What the events of one run add up to. A remark that several processes made is made once.
#[derive(Default)]
pub struct Summary {
    met_generator: bool,
    pub is_stale: bool,
    counts: HashMap<(Work, Outcome), u64>,
    pruned_trees: BTreeSet<String>,
    remarks: BTreeSet<String>,
    /// Why a generator got no cache.
    declined: BTreeSet<String>,
    store_failure: Option<String>,
    pub deferred_kernels: usize,
    deferred_helpers: usize,
}

impl Summary {
    pub fn of(events: Vec<Event>) -> Summary {
        let mut summary = Summary::default();
        for event in events {
            summary.add(event);
        }
        // Only the pruning works in a generator whose modules the hook never sees.
        if !summary.met_generator && !summary.pruned_trees.is_empty() {
            let why = "this Tensile is not one that hipkiln knows";
            summary.declined.insert(why.into());
        }
        summary
    }

    fn add(&mut self, event: Event) {
        match event {
            Event::Met => self.met_generator = true,
            Event::Work(work, outcome) => {
                self.met_generator = true;
                *self.counts.entry((work, outcome)).or_default() += 1;
            }
            Event::Stale => self.is_stale = true,
            Event::NotStored(cause) => self.store_failure = Some(cause),
            Event::Declined(why) => {
                self.declined.insert(why);
            }
            Event::Pruned(tree) => {
                self.pruned_trees.insert(tree);
            }
            Event::Unknown(why) => {
                self.remark(format!("{why}, so the generator is cached as a whole run"));
            }
            Event::Missed(why) => self.remark(format!("the generator ran, as {why}")),
            Event::Deferred {
                kernels,
                python,
                assembler,
            } => {
                self.deferred_kernels += kernels;
                self.remark(format!(
                    "Tensile's deferred kernels need {python} and {assembler}; keep those until \
                     `hipkiln fill` has generated all"
                ));
            }
            Event::NotDeferred(why) => self.remark(format!(
                "warning: --on-demand deferred none of Tensile's kernels, as {why}"
            )),
            Event::HelpersDeferred(count) => self.deferred_helpers += count,
            Event::HelpersNotDeferred(why) => self.remark(format!(
                "Tensile's helper kernels were not deferred, as {why}"
            )),
            Event::Split(parts) => {
                self.remark(format!(
                    "Tensile's helper kernels were built in {parts} parts"
                ));
            }
            Event::NotSplit(why) => {
                self.remark(format!(
                    "Tensile's helper kernels were built whole, as {why}"
                ));
            }
        }
    }

    fn remark(&mut self, text: String) {
        self.remarks.insert(text);
    }

    fn count(&self, work: Work, outcome: Outcome) -> u64 {
        self.counts.get(&(work, outcome)).copied().unwrap_or(0)
    }

    pub fn has_pruned(&self) -> bool {
        !self.pruned_trees.is_empty()
    }

    pub fn print(&self) {
        for tree in &self.pruned_trees {
            print_pruning(tree);
        }
        if !self.met_generator && self.pruned_trees.is_empty() {
            tell(
                "hipkiln: warning: --tensile met no generator. If the build ran one, its Python \
                 was out of reach: run `hipkiln install-hook PYTHON` once for that",
            );
        }
        for remark in &self.remarks {
            tell(format_args!("hipkiln: {}", printable(remark)));
        }
        for why in &self.declined {
            let why = printable(why);
            tell(format_args!(
                "hipkiln: warning: Tensile's work was not cached: {why}"
            ));
        }
        if self.deferred_kernels + self.deferred_helpers > 0 {
            tell(format_args!(
                "hipkiln: Tensile: {} kernels and {} helper kernels deferred",
                self.deferred_kernels, self.deferred_helpers
            ));
        }
        self.print_runs();
        self.print_work(Work::Probe, "probes");
        self.print_work(Work::Text, "kernels");
        self.print_work(Work::Assembly, "objects");
        self.print_work(Work::Link, "links");
        if let Some(cause) = &self.store_failure {
            let cause = printable(cause);
            tell(format_args!(
                "hipkiln: some of Tensile's work was not stored ({cause}); \
                 name a cache that can be written to with HIPKILN_CACHE"
            ));
        }
    }

    fn print_runs(&self) {
        let made = self.count(Work::Run, Outcome::Made);
        let cached = self.count(Work::Run, Outcome::Cached);
        if made + cached > 0 {
            tell(format_args!(
                "hipkiln: Tensile runs: {made} made, {cached} cached"
            ));
        }
    }

    fn print_work(&self, work: Work, label: &str) {
        let made = self.count(work, Outcome::Made);
        let checked = self.count(work, Outcome::Checked);
        let hits = self.count(work, Outcome::Cached) + checked;
        if made + hits > 0 {
            tell(format_args!(
                "hipkiln: Tensile {label}: {made} made, {hits} cached ({checked} of them checked)"
            ));
            return;
        }
        let has_kernels = self.counts.keys().any(|(work, _)| *work == Work::Text);
        if has_kernels && self.count(work, Outcome::Unneeded) == 0 {
            tell(format_args!(
                "hipkiln: warning: Tensile {label}: none went through the cache, as hipkiln met \
                 no such command that it knows"
            ));
        }
    }
}

/// What the closing lines need of the record beside a pruned tree.
#[derive(Deserialize)]
struct PruningRecord {
    before: KernelCount,
    after: KernelCount,
    losses: Vec<String>,
}

#[derive(Deserialize)]
struct KernelCount {
    kernels: u64,
}

/// Repeats from a tree's record what the library will lack, as a build's own output is seldom read.
fn print_pruning(tree: &str) {
    let path = record_path(Path::new(tree));
    let text = fs::read(&path).unwrap_or_default();
    let Ok(record) = serde_json::from_slice::<PruningRecord>(&text) else {
        let tree = printable(tree);
        tell(format_args!(
            "hipkiln: Tensile was given pruned logic, in {tree}"
        ));
        return;
    };
    tell(format_args!(
        "hipkiln: Tensile was given logic for {} of {} kernels; the record is {}",
        record.after.kernels,
        record.before.kernels,
        printable(&path.to_string_lossy())
    ));
    for loss in &record.losses {
        tell(format_args!("hipkiln: {}", printable(loss)));
    }
}
