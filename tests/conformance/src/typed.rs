//! Launches through generated bindings, and kernels found by their C++ names.

use hipkiln::ErrorKind::{Invalid, NotFound};
use hipkiln::{Backend, Device, Grid, Pod, Ptr, PtrMut, bf16, f16};

use self::bindings::{Handle, Mode, Nothing, Operands_u32, Options, Particle, Range, Step, typed};
use self::bindings::{float2, float4, half2};
use crate::support::{Outcome, SLOW, after_slow, cases, one_thread, refused};

mod bindings {
    hipkiln::include_bindings!("typed");
}

cases![
    a_struct_arrives_whole_with_its_padding,
    a_buffer_of_structs_has_the_layout_of_its_source,
    a_template_is_generic_and_takes_null,
    half_types_are_those_of_the_half_crate,
    overloads_have_a_function_each,
    buffers_in_a_struct_are_ordered_between_streams,
    a_graph_keeps_and_orders_the_buffers_in_a_struct,
    a_raw_launch_orders_the_buffers_that_it_holds,
    kernels_are_found_by_their_source_names,
];

fn a_struct_arrives_whole_with_its_padding(device: &Device) -> Outcome {
    let options = Options {
        on: true,
        scale: 0.1,
        ranges: [Range { first: 1, end: 2 }, Range { first: 3, end: 4 }],
        mode: Mode::Negate,
        shift: float4 {
            x: 5.0,
            y: 6.0,
            z: 7.0,
            w: 8.0,
        },
        tail: [9, 10, -11],
    };
    let (stream, mut out) = (device.stream()?, device.zeros::<f64>(10)?);
    unsafe { typed::load(device)?.unpack(&stream, one_thread(), 42, options, true, &mut out)? };
    assert_eq!(
        out.to_vec()?,
        [42.0, 1.0, 0.1, 1.0, 4.0, -1.0, 5.0, 8.0, -11.0, 1.0]
    );
    Ok(())
}

fn a_buffer_of_structs_has_the_layout_of_its_source(device: &Device) -> Outcome {
    let particle = |seen, y, kind| Particle {
        seen,
        place: float2 { x: -1.0, y },
        kind,
        ..Particle::default()
    };
    let mut all = device.upload(&[particle(0, 1.0, 10), particle(0, 2.0, 20)])?;
    let (stream, step) = (device.stream()?, Step { kinds: 3, by: 0.5 });
    let (kernels, grid) = (typed::load(device)?, Grid::new([1], [2]));
    unsafe { kernels.r#move(&stream, grid, &mut all, 0, Nothing {}, step)? };
    assert_eq!(all.to_vec()?, [particle(1, 1.5, 13), particle(1, 2.5, 23)]);
    Ok(())
}

fn a_template_is_generic_and_takes_null(device: &Device) -> Outcome {
    let (kernels, stream, grid) = (typed::load(device)?, device.stream()?, Grid::new([1], [2]));
    let (x, mut y) = (device.upload(&[1.0f32, 2.0, 3.0])?, device.zeros::<f32>(6)?);
    let (whole, mut out) = (device.upload(&[1i64, 2])?, device.zeros::<i64>(2)?);
    let bias = Ptr::optional(Some(x.slice(1..)?));
    unsafe {
        kernels.scale::<f32, 2>(&stream, grid, &x, None, &mut y, 0.5)?;
        kernels.scale::<f32, 3>(
            &stream,
            grid,
            x.slice(1..)?,
            Some(&x),
            y.slice_mut(2..)?,
            0.5,
        )?;
        kernels.scale::<_, 3>(&stream, grid, &x, bias, y.slice_mut(4..)?, 0.5)?;
        kernels.scale::<i64, 2>(&stream, grid, &whole, None, &mut out, 1 << 40)?;
    }
    assert_eq!(y.to_vec()?, [2.5, 4.5, 7.0, 11.0, 5.0, 9.0]);
    assert_eq!(out.to_vec()?, [(1 << 40) + 2, (1 << 40) + 4]);

    let huge = Grid::new([1], [2048]);
    let result = unsafe { kernels.scale::<f32, 2>(&stream, huge, &x, None, &mut y, 0.5) };
    refused(
        result,
        Invalid,
        &["cannot launch scale<float, 2>: a block has 2048 threads"],
    );
    if device.backend() != Backend::Host {
        let foreign = Device::open(Backend::Host, 0)?.zeros::<f32>(2)?;
        let result = unsafe { kernels.scale::<f32, 2>(&stream, grid, &foreign, None, &mut y, 0.5) };
        refused(result, Invalid, &["the buffer is on"]);
    }
    Ok(())
}

fn half_types_are_those_of_the_half_crate(device: &Device) -> Outcome {
    fn check<T: typed::Widen + Pod>(device: &Device, narrow: fn(f32) -> T) -> Outcome {
        let (x, mut out) = (
            device.upload(&[0.0, 1.5].map(narrow))?,
            device.zeros::<f32>(3)?,
        );
        let (kernels, pair) = (
            typed::load(device)?,
            half2 {
                x: f16::ZERO,
                y: f16::MAX,
            },
        );
        unsafe {
            kernels.widen(
                &device.stream()?,
                one_thread(),
                &x,
                narrow(-3.0),
                pair,
                &mut out,
            )?
        };
        assert_eq!(out.to_vec()?, [1.5, -3.0, 65504.0]);
        Ok(())
    }
    check(device, f16::from_f32)?;
    check(device, bf16::from_f32)
}

fn overloads_have_a_function_each(device: &Device) -> Outcome {
    let (kernels, stream) = (typed::load(device)?, device.stream()?);
    let mut out = device.zeros::<i32>(2)?;
    let (first, second) = out.split_at_mut(1)?;
    unsafe {
        kernels.ops_set_i32(&stream, one_thread(), Handle { to: first.into() }, 7)?;
        kernels.ops_set_f32(&stream, one_thread(), Handle { to: second.into() }, 0.5)?;
    }
    assert_eq!(out.to_vec()?, [7, 5]);
    Ok(())
}

fn buffers_in_a_struct_are_ordered_between_streams(device: &Device) -> Outcome {
    let (kernels, side) = (typed::load(device)?, device.new_stream()?);
    let (x, mut late) = (device.upload(&[1u32])?, device.upload(&[10u32])?);
    let mut y = device.zeros::<u32>(1)?;
    let inputs = [(&x).into(), (&late).into()];
    let operands = Operands_u32 {
        inputs,
        output: (&mut y).into(),
        rounds: SLOW,
    };
    unsafe { kernels.slow_sum::<u32>(&side, one_thread(), operands)? };
    // The write must wait for the kernel's read, and the read for the kernel's write.
    device.stream()?.fill(&mut late, 0)?;
    assert_eq!(y.to_vec()?, [after_slow(1).wrapping_add(10)]);

    let inputs = [(&x).into(), None.into()];
    let operands = Operands_u32 {
        inputs,
        output: (&mut y).into(),
        rounds: SLOW,
    };
    unsafe { kernels.slow_sum::<u32>(&side, one_thread(), operands)? };
    assert_eq!(y.to_vec()?, [after_slow(1)]);
    Ok(())
}

fn a_graph_keeps_and_orders_the_buffers_in_a_struct(device: &Device) -> Outcome {
    let (kernels, side) = (typed::load(device)?, device.new_stream()?);
    let (x, mut y) = (device.upload(&[3u32])?, device.zeros::<u32>(1)?);
    let inputs = [(&x).into(), None.into()];
    let operands = Operands_u32 {
        inputs,
        output: (&mut y).into(),
        rounds: SLOW,
    };
    let (mut graph, ()) =
        device.capture(|on| unsafe { kernels.slow_sum::<u32>(on, one_thread(), operands) })?;
    // Were the input not kept, the pool would hand its memory to this buffer.
    drop(x);
    let _other = device.upload(&[4u32])?;
    unsafe { graph.launch(&side)? };
    assert_eq!(y.to_vec()?, [after_slow(3)]);
    Ok(())
}

fn a_raw_launch_orders_the_buffers_that_it_holds(device: &Device) -> Outcome {
    let (kernels, side) = (typed::load(device)?, device.new_stream()?);
    let (x, mut y) = (device.upload(&[2u32])?, device.zeros::<u32>(1)?);
    let operands = [x.as_ptr() as u64, 0, y.as_ptr() as u64, SLOW.into()];
    let kernel = kernels.kernel("slow_sum<unsigned int>")?;
    unsafe { kernel.launch_holding(&side, one_thread(), (operands,), (&x, &mut y))? };
    assert_eq!(y.to_vec()?, [after_slow(2)]);
    Ok(())
}

fn kernels_are_found_by_their_source_names(device: &Device) -> Outcome {
    let module = device.load(&bindings::LIBRARY, "typed")?;
    let (x, mut y) = (device.upload(&[5.0f32])?, device.zeros::<f32>(1)?);
    let arguments = (&x, Ptr::<f32>::from(None), PtrMut::from(&mut y), 0.5f32);
    unsafe {
        module
            .kernel("scale<float,3>")?
            .launch(one_thread(), arguments)?
    };
    assert_eq!(y.to_vec()?, [15.5]);
    assert_eq!(
        module.kernel("ops::set(Handle, float)")?.name(),
        "_ZN3ops3setE6Handlef"
    );
    refused(
        module.kernel("ops::set"),
        NotFound,
        &["one of ops::set(Handle, float), ops::set(H"],
    );
    refused(
        module.kernel("scale<double, 2>"),
        NotFound,
        &["scale<long, 2>(long const*"],
    );
    refused(module.kernel("set"), NotFound, &["the module has"]);
    Ok(())
}
