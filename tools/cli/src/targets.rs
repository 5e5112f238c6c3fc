//! `hipkiln targets`.

use hipkiln_build::Build;
use hipkiln_io::output;

use crate::build::MergeArg;
use crate::progress;

#[derive(clap::Args)]
pub struct Args {
    /// Such as 'gfx90a;gfx1100', gfx110X, native, rocm or all [default: HIPKILN_TARGETS, GPU_TARGETS…]
    #[arg(value_name = "LIST")]
    list: Vec<String>,
    /// The same as LIST, as `build` takes it
    #[arg(short, long, value_name = "LIST")]
    targets: Vec<String>,
    #[command(flatten)]
    merge: MergeArg,
    /// Print a JSON array
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let list = [args.list, args.targets].concat().join(";");
    let targets = Build::new()
        .targets(list)
        .merge_targets(args.merge.level())
        .target_list(&mut progress::tell_news)?;
    let names: Vec<String> = targets.iter().map(ToString::to_string).collect();
    if args.json {
        return output::print_json(&names);
    }
    Ok(output::print(names.join("\n"))?)
}
