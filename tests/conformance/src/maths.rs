//! The maths functions, against Rust's.

use std::f64::consts::PI;

use hipkiln::{Device, Grid};

use crate::support::{Outcome, cases, launch, one_thread};

cases![
    maths_in_double_precision,
    maths_in_single_precision,
    fast_maths_is_near,
    maths_beyond_the_c_library
];

type Function = (&'static str, fn(f64, f64) -> f64);

/// In the order of `hip/maths.hip`.
const FUNCTIONS: [Function; 46] = [
    ("sqrt", |x, _| x.sqrt()),
    ("rsqrt", |x, _| x.sqrt().recip()),
    ("fabs", |x, _| x.abs()),
    ("floor", |x, _| x.floor()),
    ("ceil", |x, _| x.ceil()),
    ("trunc", |x, _| x.trunc()),
    ("rint", |x, _| x.round_ties_even()),
    ("round", |x, _| x.round()),
    ("fmin", f64::min),
    ("fmax", f64::max),
    ("exp", |x, _| x.exp()),
    ("exp2", |x, _| x.exp2()),
    ("expm1", |x, _| x.exp_m1()),
    ("copysign", f64::copysign),
    ("fma", |x, y| x.mul_add(y, x)),
    ("log", |x, _| x.ln()),
    ("log2", |x, _| x.log2()),
    ("log10", |x, _| x.log10()),
    ("log1p", |x, _| x.ln_1p()),
    ("pow", f64::powf),
    ("sin", |x, _| x.sin()),
    ("cos", |x, _| x.cos()),
    ("tan", |x, _| x.tan()),
    ("asin", |x, _| x.asin()),
    ("acos", |x, _| x.acos()),
    ("atan", |x, _| x.atan()),
    ("atan2", f64::atan2),
    ("tanh", |x, _| x.tanh()),
    ("hypot", f64::hypot),
    ("erf", |x, _| erf(x)),
    ("erfc", |x, _| erfc(x)),
    ("cbrt", |x, _| x.cbrt()),
    ("rcbrt", |x, _| x.cbrt().recip()),
    ("sinh", |x, _| x.sinh()),
    ("cosh", |x, _| x.cosh()),
    ("asinh", |x, _| asinh(x)),
    ("acosh", |x, _| acosh(x)),
    ("atanh", |x, _| atanh(x)),
    ("fmod", |x, y| x % y),
    ("remainder", |x, y| remainder(x, y)),
    ("fdim", |x, y| if x <= y { 0.0 } else { x - y }),
    ("logb", |x, _| logb(x)),
    ("exp10", |x, _| 10f64.powf(x)),
    ("ldexp", |x, _| x * 0.5f64.powi(70)),
    ("tgamma", |x, _| tgamma(x)),
    ("lgamma", |x, _| lgamma(x)),
];

// The C library's, as Rust has none or a rougher one. They take any number.
unsafe extern "C" {
    safe fn erf(x: f64) -> f64;
    safe fn erfc(x: f64) -> f64;
    safe fn asinh(x: f64) -> f64;
    safe fn acosh(x: f64) -> f64;
    safe fn atanh(x: f64) -> f64;
    safe fn logb(x: f64) -> f64;
    safe fn tgamma(x: f64) -> f64;
    safe fn lgamma(x: f64) -> f64;
    safe fn remainder(x: f64, y: f64) -> f64;
}

/// Every pair of special values, and pseudo-random pairs of many sizes.
fn inputs() -> Vec<[f64; 2]> {
    let sizes = [
        0.0,
        1e-310,
        1e-30,
        0.5,
        1.0,
        2.0,
        2.5,
        3.0,
        709.7,
        745.0,
        1e12,
        f64::INFINITY,
    ];
    let special: Vec<_> = sizes
        .iter()
        .flat_map(|&x| [x, -x])
        .chain([f64::NAN])
        .collect();
    let mut pairs: Vec<_> = special
        .iter()
        .flat_map(|&x| special.iter().map(move |&y| [x, y]))
        .collect();
    let mut state = 1u64;
    let mut random = |exponents: u64| {
        state = state
            .wrapping_mul(6364136223846793005)
            .wrapping_add(1442695040888963407);
        (state as i64 as f64 / 2f64.powi(63)) * 2f64.powi(((state >> 20) % exponents) as i32 - 8)
    };
    pairs.extend((0..20_000).map(|_| [random(20), random(14)]));
    pairs
}

/// Holds each result to a few times `epsilon`. `round` rounds to the kernel's type.
fn compare(
    device: &Device,
    kernel: &str,
    round: fn(f64) -> f64,
    epsilon: f64,
    least: f64,
) -> Outcome {
    let pairs: Vec<_> = inputs().into_iter().map(|pair| pair.map(round)).collect();
    let n = pairs.len();
    let (input, mut out) = (
        device.upload(&pairs)?,
        device.zeros::<f64>(FUNCTIONS.len() * n)?,
    );
    launch(
        device,
        kernel,
        Grid::elements(n),
        (&input, &mut out, n as u32),
    )?;
    for ((name, function), results) in FUNCTIONS.iter().zip(out.to_vec()?.chunks(n)) {
        // The error of a power grows with its exponent, and `erfc` is a difference below 1.
        // `lgamma` is a difference of larger numbers near its zeros.
        let (units, least) = match *name {
            "pow" | "exp10" | "erfc" => (16.0, least),
            "tgamma" => (512.0, least),
            "lgamma" => (64.0, 1.0),
            _ => (6.0, least),
        };
        for (&[x, y], &found) in pairs.iter().zip(results) {
            let expected = round(function(x, y));
            let near = (found - expected).abs() <= units * epsilon * expected.abs().max(least);
            let same = found == expected || found.is_nan() && expected.is_nan();
            let right = same || near && expected.is_finite();
            assert!(right, "{name}({x:e}, {y:e}) is {found:e}, not {expected:e}");
        }
    }
    Ok(())
}

fn maths_in_double_precision(device: &Device) -> Outcome {
    compare(
        device,
        "maths/in_double",
        |x| x,
        f64::EPSILON,
        f64::MIN_POSITIVE,
    )
}

fn maths_in_single_precision(device: &Device) -> Outcome {
    let (epsilon, least) = (f32::EPSILON.into(), f32::MIN_POSITIVE.into());
    compare(
        device,
        "maths/in_float",
        |x| f64::from(x as f32),
        epsilon,
        least,
    )
}

fn fast_maths_is_near(device: &Device) -> Outcome {
    let (x, mut out) = (0.7f32, device.zeros::<f32>(7)?);
    launch(device, "maths/fast", one_thread(), (x, &mut out))?;
    let expected = [x.exp(), x.ln(), x.sin(), x.cos(), x.recip(), 1.0, 0.758036];
    for (found, expected) in out.to_vec()?.into_iter().zip(expected) {
        assert!((found - expected).abs() < 1e-5, "{found} is not {expected}");
    }
    let sizes = [
        0.0,
        1e-35,
        0.01,
        0.35,
        0.7,
        1.0,
        1.42,
        9.3,
        87.0,
        88.7,
        89.0,
        3e38,
        f32::INFINITY,
    ];
    for x in sizes.into_iter().flat_map(|x| [x, -x]).chain([f32::NAN]) {
        launch(device, "maths/fast", one_thread(), (x, &mut out))?;
        let expected = [(x.exp(), 1e-37), (x.ln(), 1e-6)];
        for (found, (expected, least)) in out.to_vec()?.into_iter().zip(expected) {
            let is_near =
                expected.is_finite() && (found - expected).abs() <= least + 1e-5 * expected.abs();
            let is_same = found == expected || found.is_nan() && expected.is_nan();
            assert!(is_near || is_same, "at {x}, {found} is not {expected}");
        }
    }
    Ok(())
}

fn maths_beyond_the_c_library(device: &Device) -> Outcome {
    let mut out = device.zeros::<f64>(12)?;
    for x in [0.001f64, 0.125, 0.3, 0.5, 0.7, 0.999] {
        launch(device, "maths/beyond_c", one_thread(), (x, &mut out))?;
        let expected = [
            x,
            x,
            x,
            (25.0 * x * x).exp() * erfc(5.0 * x),
            -(PI * x).sin(),
            (PI * x).cos(),
            (x * x + 13.0).sqrt(),
            x.hypot(2.0).recip(),
            (4.0 * x - 1.0).clamp(0.0, 1.0),
            x.powf(1.5),
            2.0 * x + 3.0,
            x.sqrt().recip(),
        ];
        for (at, found) in out.to_vec()?.into_iter().enumerate() {
            // The last four are in single precision.
            let bound = if at < 8 { 1e-13 } else { 1e-5 };
            let expected = expected[at];
            assert!(
                (found - expected).abs() < bound,
                "{at} of {x} is {found}, not {expected}"
            );
        }
    }
    Ok(())
}
