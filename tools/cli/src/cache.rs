//! `hipkiln cache`.

use std::path::PathBuf;

use hipkiln_engine::Cache;
use hipkiln_io::output::{print, print_json, printable};
use hipkiln_jobs::{format_size, parse_size};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    /// The cache folder [default: HIPKILN_CACHE, or the user's cache folder]
    #[arg(long, value_name = "DIR", global = true)]
    cache: Option<PathBuf>,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Show its folder, size and limit, and the launcher's counts (the default)
    Stats,
    /// Evict what was used longest ago
    Trim {
        /// What to leave, such as 5G [default: HIPKILN_CACHE_SIZE, or 20G]
        #[arg(value_parser = parse_size)]
        size: Option<u64>,
    },
    /// Remove all that is stored
    Clear,
    /// Check every file against its hash; remove the damaged ones, and fail if there were any
    Verify,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let cache = Cache::locate(args.cache.as_deref())?;
    let stats = match args.action.unwrap_or(Action::Stats) {
        Action::Stats => cache.stats(),
        Action::Trim { size } => cache.trim(size)?,
        Action::Clear => {
            cache.clear()?;
            cache.stats()
        }
        Action::Verify => return verify(&cache, args.json),
    };
    if args.json {
        return print_json(&stats);
    }
    let size = format_size(stats.bytes);
    let limit = format_size(stats.limit_bytes);
    print(format_args!(
        "{}: {} files, {size} of {limit}",
        stats.folder, stats.files
    ))?;
    if stats.compiles.total() > 0 {
        print(printable(&stats.compiles.to_string()))?;
    }
    Ok(())
}

fn verify(cache: &Cache, json: bool) -> anyhow::Result<()> {
    let checked = cache.verify()?;
    let count = checked.damaged.len();
    if json {
        print_json(&checked)?;
    } else {
        for path in &checked.damaged {
            print(format_args!("damaged: {path}"))?;
        }
        print(format_args!(
            "{} files checked, {count} damaged",
            checked.files
        ))?;
    }
    anyhow::ensure!(
        count == 0,
        "the cache was damaged; those files are removed, and the next build remakes them"
    );
    Ok(())
}
