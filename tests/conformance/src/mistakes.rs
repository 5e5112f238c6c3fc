//! The host finds each planted mistake at its line, and nothing in the sound kernels.

use hipkiln::ErrorKind::{Driver, Mistake};
use hipkiln::{Device, Grid, HostOptions, Library};

use crate::support::{Outcome, cases, kernel, refused};

cases![
    each_planted_mistake_is_found_at_its_line,
    an_ordinary_build_refuses_to_rely_on_lockstep,
    a_mistake_reaches_its_own_thread_stream_and_buffers_only,
    copies_fills_and_graphs_keep_track_of_what_is_written,
];

static MISTAKES: Library = hipkiln::include_library!("mistakes");
static LOCKSTEP: Library = hipkiln::include_library!("lockstep");

/// What the comments in a kernel say of its report.
#[derive(Default)]
struct Planted {
    kernel: &'static str,
    /// For each mistake, its place and words of its message.
    mistakes: Vec<[String; 2]>,
    other_places: Vec<String>,
}

impl Planted {
    fn all(path: &str, source: &'static str) -> Vec<Planted> {
        let mut all: Vec<Planted> = Vec::new();
        for (line, number) in source.lines().zip(1..) {
            if let Some((kernel, _)) = line
                .strip_prefix("KERNEL(")
                .and_then(|it| it.split_once(')'))
            {
                all.push(Planted {
                    kernel,
                    ..Planted::default()
                });
            }
            let (Some(planted), Some((_, comment))) = (all.last_mut(), line.split_once("// "))
            else {
                continue;
            };
            if let Some(words) = comment.strip_prefix("wrong: ") {
                planted
                    .mistakes
                    .push([format!(" {path}:{number},"), words.into()]);
            } else if comment == "also" {
                planted.other_places.push(format!(" {path}:{number}"));
            }
        }
        for planted in &all {
            assert_eq!(
                planted.kernel.starts_with("sound_"),
                planted.mistakes.is_empty()
            );
        }
        all
    }

    /// Whether the report has these mistakes, and no others.
    fn is_reported_by(&self, report: &str) -> bool {
        let lines: Vec<&str> = report.lines().filter(|it| it.contains(".hip:")).collect();
        for [place, words] in &self.mistakes {
            if !lines
                .iter()
                .any(|it| it.contains(place) && it.contains(words))
            {
                return false;
            }
        }
        lines.len() == self.mistakes.len() && self.other_places.iter().all(|it| report.contains(it))
    }
}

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
    let all = Planted::all("hip/mistakes.hip", include_str!("../hip/mistakes.hip"));
    let mut faults = Vec::new();
    for planted in &all {
        let name = planted.kernel;
        let [first, again] =
            [(); 2].map(|()| run(device, name).map_err(|it| (it.kind(), it.to_string())));
        let is_right = match &first {
            Ok(()) => planted.mistakes.is_empty(),
            Err((kind, report)) => {
                *kind == Mistake && report.contains(name) && planted.is_reported_by(report)
            }
        };
        if !is_right || first != again {
            faults.push(format!("{name}: {first:?}, and then {again:?}"));
        }
    }
    assert!(
        faults.is_empty() && all.len() >= 60,
        "{}",
        faults.join("\n")
    );
    Ok(())
}

fn an_ordinary_build_refuses_to_rely_on_lockstep(device: &Device) -> Outcome {
    let is_checked = option_env!("HIPKILN_CHECK") == Some("1");
    let mut options = HostOptions::default();
    // With one thread, the first block that fails is always the same.
    (options.wave_size, options.threads) = (device.wave_size(), 1);
    let sound = Device::host_with(options)?;
    let sound_module = sound.load(&LOCKSTEP, "lockstep")?;
    let all = Planted::all("host/lockstep.hip", include_str!("../host/lockstep.hip"));
    let mut faults = Vec::new();
    for planted in &all {
        // A fault stays with its stream.
        let (device, module) = if planted.mistakes.is_empty() {
            (sound.clone(), sound_module.clone())
        } else {
            let device = Device::host_with(options)?;
            let module = device.load(&LOCKSTEP, "lockstep")?;
            (device, module)
        };
        let (mut data, mut right) = (device.zeros::<i32>(256)?, device.zeros::<i32>(256)?);
        let grid = Grid::new([2], [128]).shared_bytes(512);
        unsafe {
            module
                .kernel(planted.kernel)?
                .launch(grid, (&mut data, &mut right))?
        };
        let outcome = right.to_vec();
        let is_right = match &outcome {
            Ok(right) => planted.mistakes.is_empty() && *right == [1; 256],
            Err(error) if is_checked => error.kind() == Mistake && !planted.mistakes.is_empty(),
            Err(error) => error.kind() == Driver && planted.is_reported_by(&error.to_string()),
        };
        if !is_right {
            faults.push(format!("{}: {outcome:?}", planted.kernel));
        }
    }
    assert!(
        faults.is_empty() && all.len() >= 25,
        "{}",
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
