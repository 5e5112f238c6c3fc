//! Runs every case on every device. See `docs/reference/runtime.md`.
//!
//! A back end with no usable device is reported as ignored, unless `HIPKILN_BACKEND` names it.

// Each launch passes buffers of the sizes that its kernel in hip/ uses.
#![allow(clippy::undocumented_unsafe_blocks)]

mod amdgcn;
mod awaiting;
mod checks;
mod ecal;
mod functions;
mod gate;
mod graphs;
mod groups;
mod halves;
mod hamming;
mod hardware;
mod kernels;
mod managed;
mod maths;
mod memory;
mod mistakes;
mod modules;
mod pool;
mod scale_fit;
mod streams;
mod support;
mod typed;
mod unlaunched;
mod waves;

use std::sync::RwLock;

use hipkiln::{Backend, Device, HostOptions};
use libtest_mimic::{Arguments, Failed, Trial};

use crate::support::{Case, KERNELS, Outcome};

fn main() -> Result<(), hipkiln::Error> {
    let groups = [
        checks::CASES,
        ecal::CASES,
        functions::CASES,
        graphs::CASES,
        groups::CASES,
        halves::CASES,
        hamming::CASES,
        hardware::CASES,
        kernels::CASES,
        managed::CASES,
        maths::CASES,
        memory::CASES,
        modules::CASES,
        scale_fit::CASES,
        streams::CASES,
        typed::CASES,
        waves::CASES,
    ];
    let alone = [awaiting::CASES, pool::CASES, unlaunched::CASES].concat();
    let cases = [groups.concat(), alone.clone()].concat();
    let named = Backend::from_env()?;
    let mut trials = Vec::new();
    for &backend in Backend::ALL
        .iter()
        .filter(|&&found| named.is_none_or(|named| named == found))
    {
        let devices = match devices(backend) {
            Ok(devices) => devices,
            Err(error) if named.is_some() || backend == Backend::Host => return Err(error),
            Err(error) => {
                eprintln!("skipping {backend}: {error}");
                trials.extend(
                    cases
                        .iter()
                        .map(|(name, _)| skipped(format!("{backend}::{name}"))),
                );
                continue;
            }
        };
        for (number, device) in devices.iter().enumerate() {
            let runtime = device
                .runtime_version()
                .map(|(major, minor)| format!(", {major}.{minor}"));
            let (wave, runtime) = (device.wave_size(), runtime.unwrap_or_default());
            eprintln!("{backend}{number} is {device}, waves of {wave}{runtime}");
            let on_device = |&(name, case): &Case| {
                let (device, is_alone) = (device.clone(), alone.iter().any(|it| it.0 == name));
                trial(format!("{backend}{number}::{name}"), is_alone, move || {
                    case(&device)
                })
            };
            trials.extend(cases.iter().map(on_device));
        }
        let hosts = devices.clone();
        let name = format!("{backend}::several_devices_work_from_several_threads");
        trials.push(match devices.len() {
            1 => skipped(name),
            _ => trial(name, false, move || streams::several_devices(&devices)),
        });
        if backend == Backend::Host {
            trials.push(Trial::test(
                "host::lanes_that_diverge_are_a_fault",
                waves::divergence,
            ));
            for (number, device) in hosts.into_iter().enumerate() {
                for &(name, case) in mistakes::CASES.iter().chain(amdgcn::CASES) {
                    let device = device.clone();
                    trials.push(trial(format!("host{number}::{name}"), false, move || {
                        case(&device)
                    }));
                }
            }
        }
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit()
}

/// The devices that there is code for. The host counts twice, for its two wave sizes.
fn devices(backend: Backend) -> Result<Vec<Device>, hipkiln::Error> {
    Device::best_of(backend, &KERNELS)?;
    let mut devices = Device::all(backend)?;
    devices.retain(|device| {
        device
            .code_in(&KERNELS)
            .inspect_err(|error| eprintln!("skipping: {error}"))
            .is_ok()
    });
    if backend == Backend::Host {
        let mut options = HostOptions::default();
        (options.wave_size, options.threads) = (32, 3);
        devices.push(Device::host_with(options)?);
    }
    Ok(devices)
}

/// A case that `is_alone` runs while no other does.
fn trial(name: String, is_alone: bool, case: impl FnOnce() -> Outcome + Send + 'static) -> Trial {
    static TURNS: RwLock<()> = RwLock::new(());
    Trial::test(name, move || {
        let _turn = (
            is_alone.then(|| TURNS.write()),
            (!is_alone).then(|| TURNS.read()),
        );
        case()
    })
}

fn skipped(name: String) -> Trial {
    let absent = || -> Outcome { Err(Failed::from("the hardware is missing")) };
    Trial::test(name, absent).with_ignored_flag(true)
}
