//! `hipkiln plan`.

use hipkiln_build::{Estimate, Forecast};
use hipkiln_engine::format_seconds;
use hipkiln_io::output::{print, print_json, table};
use hipkiln_jobs::format_size;

use crate::{build, progress};

/// Without `--all`, this many jobs are listed.
const MOST_LISTED: usize = 20;

const HEADINGS: [&str; 7] = [
    "target",
    "to run",
    "cached",
    "CPU",
    "CPU-hours",
    "wall",
    "largest job",
];

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    #[command(flatten)]
    build: build::Args,
    /// Run nothing, even where there are no recorded costs to go by
    #[arg(long)]
    no_sample: bool,
    /// List every job that would run
    #[arg(long)]
    all: bool,
    /// Print JSON, with every job
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let sample = !args.no_sample && !hipkiln_jobs::dry_run();
    let mut progress = progress::for_stderr(args.build.quiet);
    let build = args.build.describe();
    let forecast = build.plan(&args.build.out, sample, &mut *progress)?;
    if args.json {
        return print_json(&forecast);
    }
    let most = if args.all { usize::MAX } else { MOST_LISTED };
    Ok(print(describe(&forecast, most))?)
}

fn describe(forecast: &Forecast, most: usize) -> String {
    let mut rows = vec![HEADINGS.map(String::from).to_vec()];
    rows.extend(forecast.targets.iter().map(row));
    rows.push(row(&forecast.total));
    let mut text = format!(
        "{}\n\n{}\n\nWall times are for -j{}.",
        list_jobs(forecast, most),
        table(&rows, 1),
        forecast.tokens
    );
    let sampled = forecast.sampled;
    if sampled > 0 {
        text += &format!("\n{sampled} jobs were run as a sample, and count as cached.");
    }
    let unknown = forecast.total.unknown;
    if unknown > 0 {
        text += &format!(
            "\n{unknown} jobs are like none that has been measured, and are not in the figures."
        );
    }
    text
}

fn list_jobs(forecast: &Forecast, most: usize) -> String {
    let jobs = &forecast.jobs;
    if jobs.is_empty() {
        return "nothing would run".into();
    }
    let mut rows = Vec::new();
    for job in jobs.iter().take(most) {
        let cells = [&job.kind, &job.module, &job.target, &job.reason];
        rows.push(cells.map(String::clone).to_vec());
    }
    let mut text = table(&rows, 4);
    if jobs.len() > most {
        text += &format!("\n… and {} more (--all lists them)", jobs.len() - most);
    }
    text
}

fn row(estimate: &Estimate) -> Vec<String> {
    let mut cells = vec![
        estimate.target.clone().unwrap_or("total".into()),
        estimate.to_run.to_string(),
        estimate.cached.to_string(),
    ];
    if estimate.to_run > 0 && estimate.unknown == estimate.to_run {
        cells.resize(HEADINGS.len(), "?".into());
        return cells;
    }
    cells.push(format_seconds(estimate.cpu_seconds));
    cells.push(format!("{:.4}", estimate.cpu_seconds / 3600.0));
    cells.push(format_seconds(estimate.wall_seconds));
    cells.push(format_size(estimate.peak_rss_bytes));
    cells
}
