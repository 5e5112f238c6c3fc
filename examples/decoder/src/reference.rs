//! The same layer in plain Rust and f32.

use hipkiln::f16;

use crate::{WIDTH, Weights};

/// How far `found` is from the layer's result for `tokens`. A NaN counts as the largest.
pub fn largest_error(weights: &Weights<Vec<f16>>, tokens: &[f16], found: &[f16]) -> f32 {
    let expected = tokens.chunks(WIDTH).flat_map(|row| forward(weights, row));
    let errors = expected
        .zip(found)
        .map(|(expected, found)| (expected - found.to_f32()).abs());
    errors.max_by(f32::total_cmp).unwrap_or(f32::NAN)
}

fn forward(weights: &Weights<Vec<f16>>, row: &[f16]) -> Vec<f32> {
    let x: Vec<f32> = row.iter().map(|x| x.to_f32()).collect();
    let scale = (x.iter().map(|x| x * x).sum::<f32>() / WIDTH as f32 + 1e-5).sqrt();
    let normed: Vec<f32> = x
        .iter()
        .zip(&weights.norm)
        .map(|(x, w)| x / scale * w.to_f32())
        .collect();
    let scores = product(&product(&normed, &weights.query), &weights.keys);
    let sum: f32 = scores.iter().map(|score| score.exp()).sum();
    let attention: Vec<f32> = scores.iter().map(|score| score.exp() / sum).collect();
    product(&attention, &weights.values)
        .iter()
        .zip(x)
        .map(|(value, x)| value + x)
        .collect()
}

fn product(row: &[f32], matrix: &[f16]) -> Vec<f32> {
    let mut result = vec![0.0; matrix.len() / row.len()];
    for (factor, line) in row.iter().zip(matrix.chunks(result.len())) {
        for (sum, element) in result.iter_mut().zip(line) {
            *sum += factor * element.to_f32();
        }
    }
    result
}
