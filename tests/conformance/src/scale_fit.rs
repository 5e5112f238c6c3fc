//! The scale fit against gemmi's results in `tests/data/scale-fit`.

use hipkiln::kernels::scale_fit::{
    Crystal, Fit, GridOptions, Reflection, ScaleFit, Solvent, Symmetry,
};
use hipkiln::{Device, ErrorKind};
use serde_json::Value;

use crate::support::{Outcome, cases, files, refused};

cases![
    scale_fit_matches_gemmi,
    scale_fit_repeats_bit_for_bit,
    scale_fit_finds_the_exact_median,
    scale_fit_keeps_to_its_grid,
    scale_fit_handles_degenerate_data,
];

struct Case {
    name: &'static str,
    crystal: Crystal,
    reflections: Vec<Reflection>,
    expected: Value,
}

fn all_cases() -> impl Iterator<Item = Case> {
    macro_rules! all {
        ($($name:literal $symmetry:ident),+) => {
            [$((Symmetry::$symmetry, files!("scale-fit": concat!($name, ".mtz"), concat!($name, ".json")))),+]
        };
    }
    let all = all!("synth-p1" Triclinic, "5e5z" MonoclinicB, "5wkd" MonoclinicB,
        "1dur" Orthorhombic, "1rx2" Orthorhombic, "1g8a" MonoclinicB, "5orl" Hexagonal,
        "thaumatin" Tetragonal, "synth-r3" Rhombohedral, "synth-p213" Cubic,
        "synth-weak" Orthorhombic);
    all.into_iter().map(|(symmetry, [(name, mtz), (_, json)])| {
        let expected: Value = serde_json::from_slice(json).unwrap();
        let cell = serde_json::from_value(expected["cell"].clone()).unwrap();
        // These files have just the nine columns, in this order, from byte 80.
        let rows = mtz[80..]
            .chunks(36)
            .take(number(&expected["n_rows"]) as usize)
            .map(|row| {
                let [h, k, l, fo, sigma, fc, fc_phase, fm, fm_phase]: [f32; 9] =
                    bytemuck::pod_read_unaligned(row);
                Reflection {
                    hkl: [h, k, l].map(|it| it as i32),
                    fo,
                    sigma,
                    fc,
                    fc_phase,
                    fm,
                    fm_phase,
                }
            });
        let crystal = Crystal::new(cell, symmetry).unwrap();
        Case {
            name,
            crystal,
            reflections: rows.collect(),
            expected,
        }
    })
}

fn first_case() -> Case {
    all_cases().next().unwrap()
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

#[track_caller]
fn agrees(name: &str, fit: &Fit, expected: &Value) {
    let near = |key: &str, found: f64, absolute: f64, relative: f64| {
        let expected = number(expected.pointer(&format!("/{key}")).unwrap());
        let is_near = (found - expected).abs() <= absolute + relative * expected.abs();
        assert!(is_near, "{name}: {key} is {found}, not {expected}");
    };
    near("k_sol", fit.solvent.k_sol, 1e-3, 0.0);
    near("b_sol", fit.solvent.b_sol, 0.5, 0.0);
    near("k_overall", fit.k_overall, 0.0, 5e-4);
    near("r", fit.r, 1e-4, 0.0);
    for element in 0..6 {
        near(&format!("b_cart/{element}"), fit.b_cart[element], 0.05, 0.0);
        near(
            &format!("b_star/{element}"),
            fit.b_star[element],
            1e-4,
            1e-2,
        );
    }
    assert_eq!(fit.c.is_some(), expected.get("c").is_some());
    if fit.r >= 1e-5 {
        near("wssr", fit.wssr, 0.0, 1e-4);
        fit.c.inspect(|&c| near("c", c, 0.0, 2e-3));
    }
}

/// Holds a pass against its table. Any pair that all but ties may win.
fn pass_agrees(name: &str, fits: &[Fit], winner: Solvent, expected: &Value) {
    let table: Vec<[f64; 3]> = serde_json::from_value(expected["table"].clone()).unwrap();
    assert_eq!(fits.len(), table.len(), "{name}");
    let best = &expected["best"];
    for (fit, [k_sol, b_sol, r]) in fits.iter().zip(table) {
        assert_eq!(fit.solvent, Solvent { k_sol, b_sol }, "{name}");
        assert!(
            (fit.r - r).abs() <= 1e-4,
            "{name}: {fit:?} should have R = {r}"
        );
        assert!(
            fit.solvent != winner || r <= number(&best["r"]) + 5e-5,
            "{name}: {fit:?} won"
        );
    }
    agrees(
        name,
        fits.iter()
            .find(|fit| fit.solvent == solvent(best))
            .unwrap(),
        best,
    );
}

fn solvent(fit: &Value) -> Solvent {
    let round = |key| (number(&fit[key]) * 1e6).round() / 1e6;
    Solvent {
        k_sol: round("k_sol"),
        b_sol: round("b_sol"),
    }
}

fn options(b_max: f64, centre: Option<Solvent>, robust: bool) -> GridOptions {
    let mut options = GridOptions::default();
    (options.b_max, options.centre, options.robust) = (b_max, centre, robust);
    options
}

fn scale_fit_matches_gemmi(device: &Device) -> Outcome {
    for Case {
        name,
        crystal,
        reflections,
        expected,
    } in all_cases()
    {
        let (mut scale, usual) = (
            ScaleFit::new(device, &crystal, &reflections)?,
            Solvent::default(),
        );
        assert_eq!(expected["n_points"], scale.points());
        assert_eq!(expected["n_strong"], scale.strong_points());
        agrees(name, &scale.start(usual)?, &expected["start"]);
        agrees(name, &scale.fixed(usual)?, &expected["fixed"]);
        let grid = scale.grid(GridOptions::default());
        if let Some(error) = expected["grid_error"].as_str() {
            refused(grid, ErrorKind::Invalid, &[error]);
            continue;
        }
        agrees(
            name,
            &scale.fixed(Solvent {
                k_sol: 0.0,
                b_sol: 0.0,
            })?,
            &expected["no_solvent"],
        );
        agrees(name, &scale.robust(usual)?, &expected["fixed_robust"]);
        agrees(name, &scale.free(usual)?, &expected["free"]);

        let (mut grid, centre) = (grid?, solvent(&expected["coarse"]["best"]));
        let winner = grid
            .coarse
            .iter()
            .min_by(|a, b| a.r.total_cmp(&b.r))
            .unwrap()
            .solvent;
        pass_agrees(name, &grid.coarse, winner, &expected["coarse"]);
        if winner == centre {
            assert_eq!(expected["n_grid"], grid.coarse.len() + grid.fine.len());
        } else {
            grid = scale.grid(options(80.0, Some(centre), false))?;
        }
        pass_agrees(name, &grid.fine, grid.best.solvent, &expected["fine"]);
        let robust = scale.grid(options(80.0, Some(centre), true))?;
        assert!(robust.coarse.is_empty());
        pass_agrees(
            name,
            &robust.fine,
            robust.best.solvent,
            &expected["fine_robust"],
        );
    }
    Ok(())
}

fn scale_fit_repeats_bit_for_bit(device: &Device) -> Outcome {
    let (
        Case {
            crystal,
            reflections,
            ..
        },
        robust,
    ) = (first_case(), options(80.0, None, true));
    let first = ScaleFit::new(device, &crystal, &reflections)?.grid(robust)?;
    ScaleFit::warm_up(device)?;
    let mut again = ScaleFit::on_device(&crystal, &device.upload(&reflections)?)?;
    assert!(again.grid(robust)? == first);
    // Nor does a fit depend on which others share its launches.
    assert_eq!(again.robust(first.best.solvent)?, first.best);
    Ok(())
}

fn cubic(
    device: &Device,
    rows: impl IntoIterator<Item = (i32, f32, f32)>,
) -> hipkiln::Result<ScaleFit> {
    let row = |(h, fo, fc)| Reflection {
        hkl: [h, 0, 0],
        fo,
        fc,
        ..Default::default()
    };
    let crystal = Crystal::new([50.0, 50.0, 50.0, 90.0, 90.0, 90.0], Symmetry::Cubic)?;
    ScaleFit::new(
        device,
        &crystal,
        &rows.into_iter().map(row).collect::<Vec<_>>(),
    )
}

fn scale_fit_finds_the_exact_median(device: &Device) -> Outcome {
    // With Fc = 0 the residuals are Fo. The larger number gives each thread a longer run.
    for count in [1, 2, 7, 70_000] {
        let mut values: Vec<_> = (0..count)
            .map(|at| 0.1 + (at * 7919 % 10007) as f32 / 3.0)
            .collect();
        let rows = values
            .iter()
            .flat_map(|&fo| [(1, fo, 0.0), (2, f32::NAN, 0.0)]);
        let fit = cubic(device, rows)?.robust(Solvent::default())?;
        let median = *values.select_nth_unstable_by(count / 2, f32::total_cmp).1;
        assert_eq!(
            (fit.c, fit.k_overall),
            (Some(3.536 * f64::from(median)), 1.0)
        );
        assert!((fit.r - 1.0).abs() < 1e-12);
    }
    Ok(())
}

fn scale_fit_keeps_to_its_grid(device: &Device) -> Outcome {
    // Without a mask all pairs tie, and the lowest wins.
    let mut scale = cubic(device, (1..30).map(|h| (h, 50.0 + h as f32 % 3.0, 10.0)))?;
    let grid = scale.grid(options(205.0, None, false))?;
    assert_eq!((grid.coarse.len(), grid.fine.len()), (220, 9));
    assert_eq!(
        grid.best.solvent,
        Solvent {
            k_sol: 0.1,
            b_sol: 10.0
        }
    );
    assert!(grid.coarse.iter().all(|fit| fit.r == grid.best.r));
    let far = Some(Solvent {
        k_sol: 0.9,
        b_sol: 40.0,
    });
    refused(
        scale.grid(options(80.0, far, false)),
        ErrorKind::Invalid,
        &["0.9, 40", "outside"],
    );
    refused(
        scale.grid(options(5.0, None, false)),
        ErrorKind::Invalid,
        &["b_max is 5"],
    );
    Ok(())
}

fn scale_fit_handles_degenerate_data(device: &Device) -> Outcome {
    let usual = Solvent::default();
    let exact = cubic(device, (1..5).map(|h| (h, 8.0, 8.0)))?.robust(usual)?;
    assert_eq!((exact.k_overall, exact.r, exact.c), (1.0, 0.0, Some(0.0)));
    let flat = cubic(device, [(3, 20.0, 10.0); 9])?.start(usual)?;
    assert_eq!((flat.k_overall, flat.b_star), (1.0, [0.0; 6]));
    let no_mask = cubic(device, (1..30).map(|h| (h, 30.0, 10.0)))?.free(usual)?;
    assert!(no_mask.solvent == usual && (no_mask.k_overall - 3.0).abs() < 1e-5);

    for (rows, fault) in [
        (&[][..], "no reflection"),
        (&[(1, f32::NAN, f32::INFINITY)], "no reflection"),
        (&[(1, 0.0, 1.0)], "sum to 0"),
        (
            &[(1, 1.0, 1.0), (7, 1.0, f32::INFINITY)],
            "reflection 7 0 0",
        ),
    ] {
        refused(
            cubic(device, rows.iter().copied()),
            ErrorKind::Invalid,
            &[fault],
        );
    }
    refused(
        cubic(device, [(1, 1.0, 1e30)])?.fixed(usual),
        ErrorKind::Invalid,
        &["overflows"],
    );
    let flat_cell = Crystal::new([9.0, 9.0, 9.0, 60.0, 60.0, 120.0], Symmetry::Triclinic);
    refused(flat_cell, ErrorKind::Invalid, &["impossible"]);
    Ok(())
}
