//! Half precision, bfloat16 and CUDA's spellings, bit for bit against the `half` crate.

use hipkiln::{Device, Grid, bf16, f16};

use crate::support::{Outcome, cases, launch, one_thread};

cases![
    hips_half_types_round_to_nearest_even,
    halves_are_passed_by_value_and_shuffled,
    half_arithmetic_rounds_once,
    conversions_to_halves_round_once,
    atomics_on_halves_lose_nothing,
    eight_bit_floats_saturate,
    cudas_operations_on_bytes,
];

/// One of the two types.
struct Half {
    name: &'static str,
    /// The symbol of its instance of `basics`, which must be the same on every target.
    basics: &'static str,
    narrow: fn(f32) -> u16,
    widen: fn(u16) -> f32,
}

const HALVES: [Half; 2] = [
    Half {
        name: "half",
        basics: "halves/_Z6basicsI6__half7__half2EvPKT_Pfj",
        narrow: |x| f16::from_f32(x).to_bits(),
        widen: |bits| f16::from_bits(bits).to_f32(),
    },
    Half {
        name: "bfloat16",
        basics: "halves/_Z6basicsI14__hip_bfloat1615__hip_bfloat162EvPKT_Pfj",
        narrow: |x| bf16::from_f32(x).to_bits(),
        widen: |bits| bf16::from_bits(bits).to_f32(),
    },
];

impl Half {
    fn value(&self, bits: u16) -> f64 {
        (self.widen)(bits).into()
    }

    fn round(&self, x: f64) -> f64 {
        self.round_sum(x, -0.0)
    }

    /// Rounds the exact sum once. The crate's `from_f64` may round twice, so it is given the float
    /// that has an odd last bit if anything was lost, which cannot become a false tie.
    fn round_sum(&self, a: f64, b: f64) -> f64 {
        let sum = a + b;
        let part = sum - a;
        let mut near = sum as f32;
        let lost = (sum - f64::from(near)) + ((a - (sum - part)) + (b - part));
        if near.is_finite() && lost != 0.0 && near.to_bits() % 2 == 0 {
            let step = if (lost < 0.0) == near.is_sign_negative() {
                1
            } else {
                -1
            };
            near = f32::from_bits(near.to_bits().wrapping_add_signed(step));
        }
        self.value((self.narrow)(near))
    }

    /// Rounds a float away from zero, or else towards it.
    fn directed(&self, x: f64, away: bool) -> f64 {
        let x = x as f32;
        let bits = (self.narrow)(x);
        let size = (self.widen)(bits).abs();
        self.value(match away {
            true => bits + u16::from(size < x.abs()),
            false => bits - u16::from(size > x.abs()),
        })
    }

    /// Every triple of special values, among them factors whose product is a tie, and others at random.
    fn triples(&self) -> Vec<[u16; 3]> {
        let sizes = [0.0, 1.0, 1.015625, 1.03125, 1.0625, 2.5, f32::INFINITY].map(self.narrow);
        let sizes = sizes.into_iter().chain([1, sizes[6] - 1]);
        let special: Vec<u16> = sizes
            .flat_map(|bits| [bits, bits | 0x8000])
            .chain([0x7fff])
            .collect();
        let count = special.len();
        let pick = |i: usize| [i, i / count, i / count / count].map(|i| special[i % count]);
        let mut triples: Vec<_> = (0..count.pow(3)).map(pick).collect();
        for i in 0..8192u64 {
            let [a, b, c, _] = bytemuck::cast(i.wrapping_mul(0x9e37_79b9_7f4a_7c15));
            // Sums are only rounded if their terms are of like size.
            triples.push([a, if i % 2 == 0 { b } else { a ^ (b & 0x8fff) }, c]);
        }
        triples
    }
}

/// The name of a row of a kernel's output, and what it should hold for an input.
type Row<'a, T> = (&'a str, &'a dyn Fn(T) -> f64);

/// Runs a kernel on `inputs`, which stand for `values`. Any NaN will do for another, and a row whose
/// name starts with `about` may be off by one in bfloat16's last place.
fn compare<I: bytemuck::Pod, T: Copy + std::fmt::Debug>(
    device: &Device,
    kernel: &str,
    inputs: &[I],
    value: impl Fn(I) -> T,
    rows: &[Row<T>],
) -> Outcome {
    let n = inputs.len();
    let (input, mut out) = (device.upload(inputs)?, device.zeros::<f32>(rows.len() * n)?);
    launch(
        device,
        kernel,
        Grid::elements(n),
        (&input, &mut out, n as u32),
    )?;
    let values: Vec<T> = inputs.iter().copied().map(value).collect();
    for ((name, row), results) in rows.iter().zip(out.to_vec()?.chunks(n)) {
        for (&x, &found) in values.iter().zip(results) {
            let expected = row(x) as f32;
            let same = found.to_bits() == expected.to_bits() || found.is_nan() && expected.is_nan();
            let near =
                || expected.is_finite() && (found - expected).abs() <= expected.abs() / 128.0;
            assert!(
                same || name.starts_with("about") && near(),
                "{kernel}: {name} of {x:?} is {found:e}, not {expected:e}"
            );
        }
    }
    Ok(())
}

fn flags(all: &[bool]) -> f64 {
    all.iter()
        .rev()
        .fold(0.0, |sum, &flag| 2.0 * sum + f64::from(u8::from(flag)))
}

fn hips_half_types_round_to_nearest_even(device: &Device) -> Outcome {
    for half in &HALVES {
        let rows: &[Row<[f64; 3]>] = &[
            ("a float", &|[a, _, _]| a),
            ("a third", &|[a, _, _]| half.round((a as f32 / 3.0).into())),
            ("add", &|[a, b, _]| half.round_sum(a, b)),
            ("sub", &|[a, b, _]| half.round_sum(a, -b)),
            ("mul", &|[a, b, _]| half.round(a * b)),
            ("div", &|[a, b, _]| half.round(a / b)),
            ("neg", &|[a, _, _]| -a),
            ("abs", &|[a, _, _]| a.abs()),
            ("floor", &|[a, _, _]| a.floor()),
            ("rint", &|[a, _, _]| a.round_ties_even()),
            ("add2", &|[a, b, _]| half.round_sum(a, b)),
            ("mul2", &|[_, b, c]| half.round(b * c)),
            ("tests", &|[a, b, _]| {
                flags(&[
                    a == b,
                    a < b,
                    a >= b || a.is_nan() || b.is_nan(),
                    a.is_nan(),
                ])
            }),
        ];
        compare(
            device,
            half.basics,
            &half.triples(),
            |all| all.map(|it| half.value(it)),
            rows,
        )?;
    }
    Ok(())
}

fn halves_are_passed_by_value_and_shuffled(device: &Device) -> Outcome {
    let (a, b) = (f16::from_f32(0.3), [1.7, -0.1].map(f16::from_f32));
    let mut out = device.zeros::<[f16; 2]>(64)?;
    let kernel = "halves/_Z8by_valuec6__half7__half2PS0_";
    launch(device, kernel, Grid::new([1], [64]), (0u8, a, b, &mut out))?;
    let expected: Vec<_> = (0..64u8)
        .map(|i| [b[0] * a, b[1] * f16::from(i ^ 1)])
        .collect();
    assert_eq!(out.to_vec()?, expected);
    Ok(())
}

fn half_arithmetic_rounds_once(device: &Device) -> Outcome {
    // Of two zeros the positive one is the larger.
    let larger = |a: f64, b: f64| {
        if a == b && a.is_sign_negative() {
            b
        } else if a == b {
            a
        } else {
            a.max(b)
        }
    };
    for half in &HALVES {
        let rows: &[Row<[f64; 3]>] = &[
            ("a * b + c", &|[a, b, c]| {
                half.round_sum(half.round(a * b), c)
            }),
            ("fma", &|[a, b, c]| half.round_sum(a * b, c)),
            ("fma2", &|[a, b, c]| half.round_sum(a * b, c)),
            ("sub2", &|[a, b, _]| half.round_sum(a, -b)),
            ("div2", &|[_, b, c]| half.round(b / c)),
            ("max", &|[a, b, _]| larger(a, b)),
            ("min", &|[a, b, _]| -larger(-a, -b)),
            ("max_nan", &|[a, b, _]| {
                if a.is_nan() || b.is_nan() {
                    f64::NAN
                } else {
                    larger(a, b)
                }
            }),
            ("add_sat", &|[a, b, _]| {
                larger(half.round_sum(a, b), 0.0).min(1.0)
            }),
            ("sqrt", &|[a, _, _]| half.round(a.sqrt())),
            ("tests", &|[a, b, c]| {
                let infinite = if a.is_infinite() { a.signum() } else { 0.0 };
                let differ = a.partial_cmp(&b).is_some_and(|order| order.is_ne());
                flags(&[differ, a != b, a <= b, a > b && b > c]) + 16.0 * infinite
            }),
            ("int_rn", &|[a, _, _]| (a.round_ties_even() as i32).into()),
            ("ushort_ru", &|[a, _, _]| (a.ceil() as u16).into()),
            ("int", &|[a, _, _]| (a as i32).into()),
            ("about exp", &|[a, _, _]| half.round(a.exp())),
            ("about log2", &|[a, _, _]| half.round(a.log2())),
        ];
        let kernel = format!("spelled/arithmetic_{}", half.name);
        compare(
            device,
            &kernel,
            &half.triples(),
            |all| all.map(|it| half.value(it)),
            rows,
        )?;
    }
    Ok(())
}

/// For each pair of neighbours: the lower, the tie, and the doubles on either side of that.
fn around_ties(neighbours: impl Iterator<Item = [f64; 2]>) -> Vec<f64> {
    let mut all = vec![1e-300, 1e300, f64::INFINITY, f64::NAN];
    for [low, high] in neighbours {
        let tie = ((low + high) / 2.0).to_bits();
        all.extend([low.to_bits(), tie - 1, tie, tie + 1].map(f64::from_bits));
    }
    all.iter().flat_map(|&x| [x, -x]).collect()
}

fn conversions_to_halves_round_once(device: &Device) -> Outcome {
    for half in &HALVES {
        let last = (half.narrow)(f32::INFINITY) - 1;
        let lows = (0..8).chain((8..last).step_by(13));
        let overflow = [
            half.value(last),
            2.0 * half.value(last) - half.value(last - 1),
        ];
        let pairs = lows
            .map(|bits| [half.value(bits), half.value(bits + 1)])
            .chain([overflow]);
        let rows: &[Row<f64>] = &[
            ("a double", &|x| half.round(x)),
            ("a float", &|x| half.value((half.narrow)(x as f32))),
            ("rz", &|x| half.directed(x, false)),
            ("rd", &|x| half.directed(x, x < 0.0)),
            ("ru", &|x| half.directed(x, x > 0.0)),
            ("an integer", &|x| {
                half.round_sum(
                    if x.abs() < 2f64.powi(62) {
                        x.trunc()
                    } else {
                        0.0
                    },
                    1.0,
                )
            }),
        ];
        compare(
            device,
            &format!("spelled/convert_{}", half.name),
            &around_ties(pairs),
            |x| x,
            rows,
        )?;
    }
    Ok(())
}

fn atomics_on_halves_lose_nothing(device: &Device) -> Outcome {
    for half in &HALVES {
        let (mut counts, step) = (device.zeros::<u16>(4)?, (half.narrow)(1.0));
        let kernel = format!("spelled/count_{}", half.name);
        launch(device, &kernel, Grid::new([3], [64]), (&mut counts, step))?;
        assert_eq!(
            counts.to_vec()?,
            [192.0, 96.0, 192.0, 96.0].map(half.narrow),
            "{kernel}"
        );
    }
    Ok(())
}

fn eight_bit_floats_saturate(device: &Device) -> Outcome {
    // Every finite size of each format, in the order of its bits.
    let e4m3 = |bits: i32| match bits / 8 {
        0 => f64::from(bits) / 512.0,
        exponent => f64::from(8 + bits % 8) * 2f64.powi(exponent - 10),
    };
    let e4m3: Vec<f64> = (0..0x7f).map(e4m3).collect();
    let e5m2: Vec<f64> = (0..0x7c)
        .map(|bits| f16::from_bits(bits << 8).to_f64())
        .collect();
    let nearest = |sizes: &[f64], x: f64| {
        let passes = |&i: &usize| {
            let tie = (sizes[i - 1] + sizes[i]) / 2.0;
            x.abs() > tie || x.abs() == tie && i % 2 == 0
        };
        if x.is_nan() {
            x
        } else {
            sizes[(1..sizes.len()).take_while(passes).count()].copysign(x)
        }
    };
    let pairs = e4m3
        .windows(2)
        .chain(e5m2.windows(2))
        .map(|pair| [pair[0], pair[1]]);
    let rows: &[Row<f64>] = &[
        ("e4m3", &|x| nearest(&e4m3, x)),
        ("e5m2", &|x| nearest(&e5m2, x)),
        ("e4m3 of a float", &|x| nearest(&e4m3, (x as f32).into())),
    ];
    compare(device, "spelled/eighths", &around_ties(pairs), |x| x, rows)
}

fn cudas_operations_on_bytes(device: &Device) -> Outcome {
    let (a, b) = ([100i8, -100, 3, -128], [-100i8, 100, 5, -128]);
    let word = |bytes: [i8; 4]| bytemuck::cast::<_, i32>(bytes);
    let dot = |wide: fn(i8) -> i32| 7 + (0..4).map(|i| wide(a[i]) * wide(b[i])).sum::<i32>();
    let mut out = device.zeros::<i32>(6)?;
    launch(
        device,
        "spelled/bytes",
        one_thread(),
        (word(a), word(b), &mut out),
    )?;
    let (signed, unsigned) = (dot(i32::from), dot(|byte| (byte as u8).into()));
    let (difference, swapped) = (word([127, -128, -2, 0]), word([100, -100, 5, 0]));
    assert_eq!(
        out.to_vec()?,
        [signed, unsigned, difference, swapped, 0x8003, 1]
    );
    Ok(())
}
