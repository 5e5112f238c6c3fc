//! `hipkiln scale-fit`.

mod mtz;
mod plausible;
mod symmetry;

use std::path::PathBuf;

use anyhow::Context;
use hipkiln::kernels::scale_fit::{Fit, GridOptions, ScaleFit, Solvent};
use hipkiln_io::output::{print, print_json, table};
use serde_json::json;

use crate::error::usage;
use crate::files;
use crate::options::{Placement, number, two_numbers};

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
    let words = text.split([',', ' ']).filter(|word| !word.is_empty());
    let labels: Vec<String> = words.map(String::from).collect();
    if !matches!(labels.len(), 4 | 6) {
        return Err("give six: Fo, its sigma, Fc, its phase, the mask's amplitude, its phase");
    }
    Ok(Labels(labels))
}

/// What the command prints.
struct Outcome {
    fit: Fit,
    /// For a grid, the number of its pairs.
    pairs: Option<usize>,
    rows: usize,
    points: usize,
    strong_points: usize,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let mode = args.mode()?;
    let labels = args.labels(mode)?;
    let (crystal, reflections) =
        files::read(&args.data, |path| mtz::read(path, labels, args.space_group))?;
    let device = args.placement.open()?;
    let cannot_fit = || format!("cannot fit {}", args.data.display());
    let mut scale = ScaleFit::new(&device, &crystal, &reflections).with_context(cannot_fit)?;
    let (fit, pairs) = fit(&mut scale, mode, &args).with_context(cannot_fit)?;
    let outcome = Outcome {
        fit,
        pairs,
        rows: reflections.len(),
        points: scale.points(),
        strong_points: scale.strong_points(),
    };
    if args.json {
        return print_json(&outcome.to_json());
    }
    print(outcome.to_table())?;
    Ok(())
}

impl Args {
    /// The mode, if the other options suit it.
    fn mode(&self) -> anyhow::Result<Mode> {
        let mode = match self.mode {
            Some(mode) => mode,
            None if self.k_sol == Some(0.0) => Mode::Fixed,
            None => Mode::Grid,
        };
        if mode == Mode::Free && self.robust {
            return Err(usage("--robust needs --mode fixed or grid"));
        }
        if mode == Mode::Grid && (self.k_sol.is_some() || self.b_sol.is_some()) {
            return Err(usage(
                "--k-sol and --b-sol need --mode fixed or free; a grid takes --centre",
            ));
        }
        if mode != Mode::Grid && (self.b_max.is_some() || self.centre.is_some()) {
            return Err(usage("--b-max and --centre need --mode grid"));
        }
        Ok(mode)
    }

    /// The columns to read. A fit without solvent needs no mask.
    fn labels(&self, mode: Mode) -> anyhow::Result<&[String]> {
        let Labels(labels) = &self.columns;
        if mode == Mode::Fixed && self.k_sol == Some(0.0) {
            return Ok(&labels[..4]);
        }
        if labels.len() < 6 {
            return Err(usage(
                "--columns names no mask: add its two, or fit without it by --k-sol 0",
            ));
        }
        Ok(labels)
    }

    fn solvent(&self) -> Solvent {
        let default = Solvent::default();
        Solvent {
            k_sol: self.k_sol.unwrap_or(default.k_sol),
            b_sol: self.b_sol.unwrap_or(default.b_sol),
        }
    }

    fn grid_options(&self) -> GridOptions {
        let mut options = GridOptions::default();
        if let Some(b_max) = self.b_max {
            options.b_max = b_max;
        }
        if let Some([k_sol, b_sol]) = self.centre {
            options.centre = Some(Solvent { k_sol, b_sol });
        }
        options.robust = self.robust;
        options
    }
}

/// The result, and for a grid the number of its pairs.
fn fit(scale: &mut ScaleFit, mode: Mode, args: &Args) -> hipkiln::Result<(Fit, Option<usize>)> {
    match mode {
        Mode::Fixed if args.robust => Ok((scale.robust(args.solvent())?, None)),
        Mode::Fixed => Ok((scale.fixed(args.solvent())?, None)),
        Mode::Free => Ok((scale.free(args.solvent())?, None)),
        Mode::Grid => {
            let grid = scale.grid(args.grid_options())?;
            Ok((grid.best, Some(grid.coarse.len() + grid.fine.len())))
        }
    }
}

impl Outcome {
    fn to_json(&self) -> serde_json::Value {
        let fit = &self.fit;
        let mut all = json!({
            "k_sol": fit.solvent.k_sol,
            "b_sol": fit.solvent.b_sol,
            "k_overall": fit.k_overall,
            "b_star": fit.b_star,
            "b_cart": fit.b_cart,
            "r": fit.r,
            "wssr": fit.wssr,
            "n_points": self.points,
            "n_strong": self.strong_points,
        });
        if let Some(c) = fit.c {
            all["c"] = json!(c);
        }
        if let Some(pairs) = self.pairs {
            all["n_grid"] = json!(pairs);
        }
        all
    }

    fn to_table(&self) -> String {
        let fit = &self.fit;
        let mut lines = Vec::new();
        let mut add = |name: &str, value: String| lines.push(vec![name.into(), value]);
        let points = format!(
            "{} of {} rows, {} strong",
            self.points, self.rows, self.strong_points
        );
        add("points", points);
        if let Some(pairs) = self.pairs {
            add("pairs fitted", pairs.to_string());
        }
        add("k_sol", format!("{:.3}", fit.solvent.k_sol));
        add("b_sol", format!("{:.1} Å²", fit.solvent.b_sol));
        add("k_overall", format!("{:.5}", fit.k_overall));
        let b_cart = fit.b_cart.map(three_decimals).join(" ");
        add("B_cart", format!("{b_cart} Å² (11 22 33 12 13 23)"));
        if let Some(c) = fit.c {
            add("Cauchy width", format!("{c:.3}"));
        }
        add("R", format!("{:.5}", fit.r));
        table(&lines, 2)
    }
}

fn three_decimals(value: f64) -> String {
    // Rounding first, and adding 0, keeps a zero from showing a sign.
    let rounded = (value * 1e3).round() / 1e3 + 0.0;
    format!("{rounded:.3}")
}
