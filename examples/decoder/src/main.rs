//! One attention layer of a decoder, in f16: typed kernels, temporaries from the pool, and a graph.
//!
//! For each row x of the input it computes `x + softmax(rmsnorm(x) Q K) V`.

mod reference;

mod kernels {
    hipkiln::include_bindings!("kernels");
}

use hipkiln::{Buffer, Device, Grid, Result, Stream, f16};

use crate::kernels::{Shape, layer};

/// The sequences that are decoded at once, the size of a token's vector, and the earlier tokens.
const ROWS: usize = 4;
const WIDTH: usize = 96;
const CONTEXT: usize = 200;

/// The layer's parameters, on the host or on a device. Matrices are stored row by row.
struct Weights<Values> {
    norm: Values,
    query: Values,
    keys: Values,
    values: Values,
}

struct Layer {
    kernels: layer::Kernels,
    weights: Weights<Buffer<f16>>,
}

impl Layer {
    /// Queues the layer. It waits for nothing, not even when it drops its temporaries.
    fn forward(&self, stream: &Stream, x: &Buffer<f16>) -> Result<Buffer<f16>> {
        let normed = self.rmsnorm(stream, x)?;
        let query = self.matmul(stream, &normed, &self.weights.query, None)?;
        let scores = self.matmul(stream, &query, &self.weights.keys, None)?;
        let attention = self.softmax(stream, &scores)?;
        self.matmul(stream, &attention, &self.weights.values, Some(x))
    }

    fn rmsnorm(&self, stream: &Stream, x: &Buffer<f16>) -> Result<Buffer<f16>> {
        let (grid, weights) = (Grid::new([ROWS as u32], [64]), &self.weights.norm);
        // SAFETY: the kernel reads ROWS rows and the weights, and writes all of y.
        unsafe {
            let mut y = stream.uninit(x.len())?;
            self.kernels
                .rmsnorm(stream, grid, x, weights, &mut y, WIDTH as u32)?;
            Ok(y)
        }
    }

    fn matmul(
        &self,
        stream: &Stream,
        a: &Buffer<f16>,
        b: &Buffer<f16>,
        addend: Option<&Buffer<f16>>,
    ) -> Result<Buffer<f16>> {
        let inner = a.len() / ROWS;
        let columns = b.len() / inner;
        let shape = Shape {
            rows: ROWS as u32,
            inner: inner as u32,
            columns: columns as u32,
        };
        // SAFETY: the shape comes from the buffers' lengths, and the kernel writes all of c.
        unsafe {
            let mut c = stream.uninit(ROWS * columns)?;
            self.kernels
                .matmul(stream, Grid::elements(c.len()), a, b, addend, &mut c, shape)?;
            Ok(c)
        }
    }

    fn softmax(&self, stream: &Stream, x: &Buffer<f16>) -> Result<Buffer<f16>> {
        let (grid, width) = (Grid::new([ROWS as u32], [64]), x.len() / ROWS);
        // SAFETY: the kernel reads ROWS rows, and writes all of y.
        unsafe {
            let mut y = stream.uninit(x.len())?;
            self.kernels
                .softmax(stream, grid, x, &mut y, width as u32)?;
            Ok(y)
        }
    }
}

/// Numbers between `-size` and `size` that look random, and are the same on every run.
fn numbers(count: usize, size: f32, seed: usize) -> Vec<f16> {
    let number = |i: usize| ((i * i * 31 + i * 17 + seed * 101) % 1009) as f32 / 504.0 - 1.0;
    (0..count)
        .map(|i| f16::from_f32(size * number(i)))
        .collect()
}

fn main() -> Result<()> {
    let weights = Weights {
        norm: numbers(WIDTH, 1.5, 1),
        query: numbers(WIDTH * WIDTH, 0.2, 2),
        keys: numbers(WIDTH * CONTEXT, 0.5, 3),
        values: numbers(CONTEXT * WIDTH, 2.0, 4),
    };
    let device = Device::best(&kernels::LIBRARY)?;
    let layer = Layer {
        kernels: layer::load(&device)?,
        weights: Weights {
            norm: device.upload(&weights.norm)?,
            query: device.upload(&weights.query)?,
            keys: device.upload(&weights.keys)?,
            values: device.upload(&weights.values)?,
        },
    };

    // The capture runs nothing. Each launch of the graph reads `input` and writes `output`.
    let (stream, mut input) = (device.stream()?, device.zeros::<f16>(ROWS * WIDTH)?);
    let (mut graph, output) = device.capture(|stream| layer.forward(stream, &input))?;
    for step in 0..3 {
        let tokens = numbers(ROWS * WIDTH, 1.0, 5 + step);
        stream.write(&tokens, &mut input)?;
        // SAFETY: no other thread uses the graph's buffers.
        unsafe { graph.launch(&stream)? };
        let error = reference::largest_error(&weights, &tokens, &output.to_vec()?);
        println!("step {step} on {device} is within {error:.4} of the reference");
        assert!(error < 0.01, "that is more than rounding to f16 explains");
    }
    Ok(())
}
