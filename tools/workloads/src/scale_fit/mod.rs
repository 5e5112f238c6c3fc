//! `hipkiln scale-fit`.

mod mtz;
mod plausible;
mod symmetry;

use std::path::PathBuf;

use anyhow::Context;
use hipkiln::kernels::scale_fit::{Fit, GridOptions, ScaleFit, Solvent};
use serde_json::json;

use super::{Placement, files, number, two_numbers, usage};
use hipkiln_io::output::{print, print_json, table};

#[derive(clap::Args)]
pub struct Args {
    /// Merged amplitudes, with the structure factors of the model and of its solvent mask
    #[arg(value_name = "DATA.mtz")]
    data: PathBuf,
    /// How the solvent's k_sol and b_sol are chosen [default: grid, or fixed with --k-sol 0]
    #[arg(long, value_enum)]
    mode: Option<Mode>,
    /// Give outliers less weight
    #[arg(long)]
    robust: bool,
    /// The six columns. With --k-sol 0, the first four are enough
    #[arg(long, value_name = "LABELS", value_parser = labels)]
    #[arg(default_value = "FP,SIGFP,FC,PHIC,FMASK,PHIMASK")]
    columns: Labels,
    /// k_sol of a fixed fit, or at the start of a free one; 0 for no solvent [default: 0.35]
    #[arg(long, value_name = "K", value_parser = number, allow_negative_numbers = true)]
    k_sol: Option<f64>,
    /// b_sol likewise, in Å² [default: 46]
    #[arg(long, value_name = "B", value_parser = number, allow_negative_numbers = true)]
    b_sol: Option<f64>,
    /// The grid's greatest b_sol [default: 80]
    #[arg(long, value_name = "B", value_parser = number)]
    b_max: Option<f64>,
    /// The centre of the fine grid, which skips the coarse one
    #[arg(long, alias = "center", value_name = "K,B", value_parser = two_numbers)]
    centre: Option<[f64; 2]>,
    /// The space group's number [default: the file's]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=230))]
    space_group: Option<u32>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    placement: Placement,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Mode {
    /// As given
    Fixed,
    /// Fitted too, without bounds
    Free,
    /// The pair of the lowest R on a grid
    Grid,
}

/// The labels of four or six columns.
#[derive(Clone)]
struct Labels(Vec<String>);

fn labels(text: &str) -> Result<Labels, &'static str> {
    let labels = text
        .split([',', ' '])
        .filter(|label| !label.is_empty())
        .map(String::from);
    let labels: Vec<String> = labels.collect();
    if !matches!(labels.len(), 4 | 6) {
        return Err("give six: Fo, its sigma, Fc, its phase, the mask's amplitude, its phase");
    }
    Ok(Labels(labels))
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let mode = args.mode.unwrap_or(if args.k_sol == Some(0.0) {
        Mode::Fixed
    } else {
        Mode::Grid
    });
    let is_grid = mode == Mode::Grid;
    if args.robust && mode == Mode::Free {
        return Err(usage("--robust needs --mode fixed or grid"));
    } else if is_grid && args.k_sol.or(args.b_sol).is_some() {
        return Err(usage(
            "--k-sol and --b-sol need --mode fixed or free; a grid takes --centre",
        ));
    } else if !is_grid && (args.b_max.is_some() || args.centre.is_some()) {
        return Err(usage("--b-max and --centre need --mode grid"));
    }
    let has_solvent = mode != Mode::Fixed || args.k_sol != Some(0.0);
    let Some(labels) = args.columns.0.get(..if has_solvent { 6 } else { 4 }) else {
        return Err(usage(
            "--columns names no mask: add its two, or fit without it by --k-sol 0",
        ));
    };
    let (crystal, reflections) =
        files::read(&args.data, |path| mtz::read(path, labels, args.space_group))?;
    let device = args.placement.open()?;
    let cannot_fit = || format!("cannot fit {}", args.data.display());
    let mut scale = ScaleFit::new(&device, &crystal, &reflections).with_context(cannot_fit)?;
    let (fit, pairs) = fit(&mut scale, mode, &args).with_context(cannot_fit)?;

    let Fit {
        solvent: Solvent { k_sol, b_sol },
        k_overall,
        b_star,
        b_cart,
        r,
        wssr,
        c,
        ..
    } = fit;
    let (points, strong) = (scale.points(), scale.strong_points());
    if args.json {
        let mut all = json!({
            "k_sol": k_sol, "b_sol": b_sol, "k_overall": k_overall, "b_star": b_star,
            "b_cart": b_cart, "r": r, "wssr": wssr, "n_points": points, "n_strong": strong,
        });
        c.inspect(|c| all["c"] = json!(c));
        pairs.inspect(|pairs| all["n_grid"] = json!(pairs));
        return print_json(&all);
    }
    // Rounding first keeps a zero from showing a sign.
    let b_cart = b_cart.map(|b| (b * 1e3).round() / 1e3 + 0.0);
    let rows = [
        (
            "points",
            Some(format!(
                "{points} of {} rows, {strong} strong",
                reflections.len()
            )),
        ),
        ("pairs fitted", pairs.map(|pairs| pairs.to_string())),
        ("k_sol", Some(format!("{k_sol:.3}"))),
        ("b_sol", Some(format!("{b_sol:.1} Å²"))),
        ("k_overall", Some(format!("{k_overall:.5}"))),
        (
            "B_cart",
            Some(b_cart.map(|b| format!("{b:.3}")).join(" ") + " Å² (11 22 33 12 13 23)"),
        ),
        ("Cauchy width", c.map(|c| format!("{c:.3}"))),
        ("R", Some(format!("{r:.5}"))),
    ];
    let rows = rows
        .into_iter()
        .filter_map(|(name, value)| Some(vec![name.into(), value?]));
    Ok(print(table(&rows.collect::<Vec<_>>(), 2))?)
}

/// The result, and for a grid the number of its pairs.
fn fit(scale: &mut ScaleFit, mode: Mode, args: &Args) -> hipkiln::Result<(Fit, Option<usize>)> {
    let Solvent { k_sol, b_sol } = Solvent::default();
    let solvent = Solvent {
        k_sol: args.k_sol.unwrap_or(k_sol),
        b_sol: args.b_sol.unwrap_or(b_sol),
    };
    Ok(match mode {
        Mode::Fixed if args.robust => (scale.robust(solvent)?, None),
        Mode::Fixed => (scale.fixed(solvent)?, None),
        Mode::Free => (scale.free(solvent)?, None),
        Mode::Grid => {
            let mut options = GridOptions::default();
            options.b_max = args.b_max.unwrap_or(options.b_max);
            options.centre = args.centre.map(|[k_sol, b_sol]| Solvent { k_sol, b_sol });
            options.robust = args.robust;
            let grid = scale.grid(options)?;
            (grid.best, Some(grid.coarse.len() + grid.fine.len()))
        }
    })
}
