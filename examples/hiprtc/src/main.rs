//! Applies an expression in `x`, such as `2 * x + 1`, to some numbers on an AMD GPU.

mod rtc;

use std::process::ExitCode;

use hipkiln::{Backend, Device, Grid};

fn main() -> ExitCode {
    if let Err(error) = run() {
        eprintln!("{error}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}

fn run() -> rtc::Result<()> {
    let expression = std::env::args().nth(1).ok_or("usage: hiprtc EXPRESSION")?;
    let source = format!(
        "extern \"C\" __global__ void apply(float *values, unsigned n)
        {{
            unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
            if (i < n) {{
                float x = values[i];
                values[i] = {expression};
            }}
        }}"
    );
    let device = Device::open(Backend::Hip, 0)?;
    let code = rtc::compile(&source, &format!("--offload-arch={}", device.target()))?;
    // SAFETY: a compiler has just made these bytes.
    let module = unsafe { device.load_bytes(&code)? };

    let mut values = device.upload(&[1.0f32, 2.0, 3.0])?;
    let apply = module.kernel("apply")?;
    // SAFETY: the kernel keeps to the three elements, unless the expression reaches for others.
    unsafe { apply.launch(Grid::elements(3), (&mut values, 3u32))? };
    println!("code for {} gives {:?}", module.target(), values.to_vec()?);
    Ok(())
}
