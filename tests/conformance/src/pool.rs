//! Memory in stream order. These cases run alone, as they count the pool's bytes and hold streams up.

use hipkiln::{Backend, Device, ErrorKind};

use crate::gate::Gate;
use crate::support::{Outcome, cases, refused};

cases![
    dropping_uploading_and_filling_wait_for_no_stream,
    a_stream_reuses_its_own_memory_at_once,
    another_stream_reuses_memory_only_after_its_last_use,
    an_address_that_was_given_out_counts_as_used_everywhere,
    trimming_and_running_out_of_memory_empty_the_pool,
];

const MIB: usize = 1 << 20;

fn dropping_uploading_and_filling_wait_for_no_stream(device: &Device) -> Outcome {
    // A driver may wait for the whole device while it sets up its own kernels.
    device.warm_up(&crate::support::KERNELS)?;
    let (main, mut copy) = (device.stream()?, device.zeros::<u16>(3)?);
    let source = device.upload(&[1u16, 2, 3])?;
    main.fill(copy.slice_mut(1..)?, 0x0102)?;
    main.synchronize()?;
    let gate = Gate::on(&main)?;
    main.copy(&source, &mut copy)?;
    drop(source);
    let other = device.upload(&[7u16, 8, 9])?;
    main.fill(copy.slice_mut(2..)?, 0x0405)?;
    gate.assert_closed();
    drop(gate);
    assert_eq!(
        (copy.to_vec()?, other.to_vec()?),
        (vec![1, 2, 0x0405], vec![7, 8, 9])
    );
    Ok(())
}

fn a_stream_reuses_its_own_memory_at_once(device: &Device) -> Outcome {
    let (stream, mut all) = (device.new_stream()?, device.zeros::<u8>(8)?);
    device.stream()?.synchronize()?;
    device.trim()?;
    let gate = Gate::on(&stream)?;
    // HIP 5 itself waits for a stream that has more than 16 fills queued.
    for at in 0..8 {
        let mut temporary = unsafe { stream.uninit::<u8>(MIB - at)? };
        stream.fill(&mut temporary, at as u8)?;
        stream.copy(temporary.slice(..1)?, all.slice_mut(at..at + 1)?)?;
    }
    assert_eq!(device.pooled_bytes(), MIB as u64);
    gate.assert_closed();
    drop(gate);
    assert!(all.to_vec()?.into_iter().eq(0..8));
    Ok(())
}

fn another_stream_reuses_memory_only_after_its_last_use(device: &Device) -> Outcome {
    let (first, second) = (device.new_stream()?, device.new_stream()?);
    let (source, mut copy) = (device.upload(&vec![5u8; MIB])?, first.zeros::<u8>(MIB)?);
    device.trim()?;
    let gate = Gate::on(&first)?;
    first.copy(&source, &mut copy)?;
    drop(source);
    let mut kept = vec![second.zeros::<u8>(MIB)?, device.upload(&vec![6; MIB])?];
    assert_eq!(device.pooled_bytes(), MIB as u64);

    // Nothing here waits through hipkiln, so the pool has to find out by itself.
    let (end, _pinned) = gate.open();
    while device.pooled_bytes() > 0 {
        assert!(kept.len() < 3000, "the memory was never used again");
        std::thread::sleep(std::time::Duration::from_millis(10));
        kept.push(unsafe { second.uninit(MIB)? });
    }
    assert!(end.is_done()? && copy.to_vec()? == vec![5; MIB]);
    Ok(())
}

fn an_address_that_was_given_out_counts_as_used_everywhere(device: &Device) -> Outcome {
    let (stream, buffer) = (device.new_stream()?, device.upload(&[5u8])?);
    device.trim()?;
    let (_gate, address) = (Gate::on(&stream)?, buffer.as_ptr());
    drop(buffer);
    assert_ne!(device.upload(&[6u8])?.as_ptr(), address);
    Ok(())
}

fn trimming_and_running_out_of_memory_empty_the_pool(device: &Device) -> Outcome {
    device.trim()?;
    drop(unsafe { device.stream()?.uninit::<u8>(64 * MIB)? });
    assert_eq!(device.pooled_bytes(), 64 << 20);
    let before = device.free_bytes()?;
    assert!(0 < before && before < device.memory_bytes());
    device.trim()?;
    assert_eq!(device.pooled_bytes(), 0);
    // The system's free memory changes with every other process.
    assert!(device.backend() == Backend::Host || device.free_bytes()? > before);

    drop(device.zeros::<u8>(MIB)?);
    refused(
        device.zeros::<u8>(1 << 50),
        ErrorKind::OutOfMemory,
        &["cannot allocate"],
    );
    assert_eq!(device.pooled_bytes(), 0);
    if device.backend() != Backend::Host {
        // Each of these fits only once the pool has given up the one before.
        let free = device.free_bytes()? as usize;
        for tenths in [6, 8] {
            drop(unsafe { device.stream()?.uninit::<u8>(free / 10 * tenths)? });
        }
        device.trim()?;
    }
    Ok(())
}
