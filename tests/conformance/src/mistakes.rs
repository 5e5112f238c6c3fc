//! The checked host finds each planted mistake at its line, and nothing in the sound kernels.

use hipkiln::ErrorKind::Mistake;
use hipkiln::{Device, Grid, Library};

use crate::support::{Outcome, cases, kernel, refused};

cases![
    each_planted_mistake_is_found_at_its_line,
    a_mistake_reaches_its_own_thread_stream_and_buffers_only,
    copies_fills_and_graphs_keep_track_of_what_is_written,
];

static MISTAKES: Library = hipkiln::include_library!("mistakes");

/// Launches the kernel of this name on the main stream, and waits for it.
fn run(device: &Device, name: &str) -> hipkiln::Result<()> {
    let (kernel, stream) = (
        device.load(&MISTAKES, "mistakes")?.kernel(name)?,
        device.stream()?,
    );
    let (input, mut out) = (device.upload(&[1i32; 256])?, device.upload(&[0i32; 256])?);
    let grid = Grid::new([2], [128]).shared_bytes(256);
    // The checker stops each mistake before it does harm.
    unsafe {
        kernel.launch(
            grid,
            (&input, &mut out, &mut stream.uninit::<i32>(256)?, 0i32),
        )?
    };
    stream.synchronize()
}

fn each_planted_mistake_is_found_at_its_line(device: &Device) -> Outcome {
    let mut kernels: Vec<(&str, Vec<String>)> = Vec::new();
    for (line, number) in include_str!("../hip/mistakes.hip").lines().zip(1..) {
        if let Some(name) = line.strip_prefix("KERNEL(") {
            kernels.push((name.trim_end_matches(')'), Vec::new()));
        } else if let (Some((_, words)), Some((_, comment))) =
            (kernels.last_mut(), line.split_once("// "))
        {
            match comment.strip_prefix("wrong: ") {
                Some(said) => words.extend([format!(" hip/mistakes.hip:{number},"), said.into()]),
                None if comment == "also" => words.push(format!(" hip/mistakes.hip:{number}")),
                None => {}
            }
        }
    }
    let (mut found, mut faults) = (0, Vec::new());
    for (name, words) in &kernels {
        assert_eq!(name.starts_with("sound_"), words.is_empty(), "{name}");
        let [first, again] = [(); 2].map(|()| run(device, name).map_err(|it| format!("{it:?}")));
        match &first {
            Ok(()) if words.is_empty() => {}
            Err(report) if !words.is_empty() && first == again => {
                let mut all = words.iter().map(String::as_str).chain([*name, "(Mistake)"]);
                faults.extend(
                    all.find(|word| !report.contains(word))
                        .map(|it| format!("`{it}` is not in: {report}")),
                );
                found += 1;
            }
            _ => faults.push(format!("{name}: {first:?}, and then {again:?}")),
        }
    }
    assert!(
        faults.is_empty() && found >= 40,
        "{found} were found\n{}",
        faults.join("\n")
    );
    Ok(())
}

fn a_mistake_reaches_its_own_thread_stream_and_buffers_only(device: &Device) -> Outcome {
    let faulty = device
        .load(&MISTAKES, "mistakes")?
        .kernel("write_past_the_end")?;
    let (main, own, input) = (
        device.stream()?,
        device.new_stream()?,
        device.zeros::<i32>(1)?,
    );
    let elsewhere = |stream: &hipkiln::Stream| {
        let launch = || {
            let (mut out, mut fresh) = (device.zeros::<i32>(4)?, device.zeros::<i32>(1)?);
            unsafe {
                faulty.launch_on(stream, Grid::elements(4), (&input, &mut out, &mut fresh, 0))?
            };
            hipkiln::Result::Ok(out)
        };
        std::thread::scope(|scope| scope.spawn(launch).join().unwrap())
    };
    let words = ["element 4 of argument 2, which has 4"];
    let out = elsewhere(&main)?;
    main.synchronize()?;
    assert_eq!(device.upload(&[1])?.to_vec()?, [1]);
    refused(out.to_vec(), Mistake, &words);
    assert_eq!(out.to_vec()?, [0, 1, 1, 1]);

    drop(elsewhere(&own)?);
    refused(own.record()?.synchronize(), Mistake, &words);
    own.synchronize()?;

    // Each of one thread's streams has its own mistake.
    let (mut short, mut long, mut fresh) = (
        own.zeros::<i32>(1)?,
        main.zeros::<i32>(4)?,
        own.zeros::<i32>(1)?,
    );
    unsafe {
        faulty.launch_on(&own, Grid::elements(4), (&input, &mut short, &mut fresh, 0))?;
        faulty.launch_on(&main, Grid::elements(4), (&input, &mut long, &mut fresh, 0))?;
    }
    refused(main.synchronize(), Mistake, &words);
    refused(own.synchronize(), Mistake, &["which has 1"]);
    Ok(())
}

fn copies_fills_and_graphs_keep_track_of_what_is_written(device: &Device) -> Outcome {
    let sum = device
        .load(&MISTAKES, "mistakes")?
        .kernel("sum_into_an_unwritten_buffer")?;
    let (stream, input, mut out) = (
        device.new_stream()?,
        device.zeros::<i32>(8)?,
        device.zeros::<i32>(1)?,
    );
    let mut read = |stream: &hipkiln::Stream, buffer: hipkiln::SliceMut<i32>| unsafe {
        sum.launch_on(stream, Grid::new([1], [8]), (&input, &mut out, buffer, 0))
    };
    let (mut partly, mut copy) = (unsafe { stream.uninit::<i32>(8)? }, stream.zeros::<i32>(8)?);
    stream.fill(partly.slice_mut(..2)?, 1)?;
    stream.write(&[1; 3], partly.slice_mut(2..5)?)?;
    stream.copy(&partly, &mut copy)?;
    read(&stream, (&mut copy).into())?;
    refused(
        stream.synchronize(),
        Mistake,
        &["element 5 of argument 3, which nothing"],
    );

    // A kernel writes the rest, whether it is checked or not.
    let (last, one) = (kernel(device, "basic/last_block")?, Grid::new([1], [1]));
    for at in 5..8 {
        unsafe { last.launch_on(&stream, one, (partly.slice_mut(at..=at)?,))? };
    }
    read(&stream, (&mut partly).into())?;
    stream.synchronize()?;

    let (mut graph, ()) =
        device.capture(|stream| read(stream, (&mut unsafe { stream.uninit(8)? }).into()))?;
    for _ in 0..2 {
        unsafe { graph.launch(&stream)? };
        refused(
            stream.synchronize(),
            Mistake,
            &["element 0 of argument 3, which nothing"],
        );
    }
    Ok(())
}
