//! Why HIP offers no device, or an unexpected one.

use std::fs::{self, File};
use std::{env, io};

use hipkiln_object::kfd::{Gpu, NODES};

use crate::error::list;
use crate::{Error, ErrorKind};

const HIDING: [&str; 4] =
    ["ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL"];
const RENAMING: &str = "HSA_OVERRIDE_GFX_VERSION";

pub(super) fn why_no_device() -> Error {
    let gpus = gpus();
    let nodes =
        gpus.iter().filter_map(|gpu| Some(format!("/dev/dri/renderD{}", gpu.render_minor?)));
    let fault = |node: String| {
        let opened = File::options().read(true).write(true).open(&node);
        match opened.err()?.kind() {
            io::ErrorKind::PermissionDenied => Some(ErrorKind::NoPermission.error(format_args!(
                "this user may not open {node}: join its group, usually `render` or `video`, \
                 and log in again"
            ))),
            io::ErrorKind::NotFound => Some(ErrorKind::NoDriver.error(format_args!(
                "there is no {node}: load the amdgpu driver, or give a container /dev/kfd \
                 and /dev/dri"
            ))),
            _ => None,
        }
    };
    // A container may be given only some GPUs, so their nodes are to blame only if none opens.
    let none_opens = || nodes.map(fault).collect::<Option<Vec<_>>>()?.into_iter().next();
    if let Some(error) = fault("/dev/kfd".into()).or_else(none_opens) {
        return error;
    }
    let names = list(gpus.iter().map(|gpu| gpu.processor));
    ErrorKind::NoDevice.error(match variables() {
        _ if gpus.is_empty() => "the amdgpu driver is loaded, but finds no GPU".into(),
        set if set.is_empty() => format!("this libamdhip64 does not support {names}: update ROCm"),
        set => format!("HIP offers no GPU, though the driver has {names}{set}"),
    })
}

/// The variables that change what HIP reports, as the end of a sentence. Empty if none is set.
pub(crate) fn variables() -> String {
    let set = |name| Some(format!("; {name}='{}'", env::var_os(name)?.to_string_lossy()));
    let hiding =
        HIDING.into_iter().filter_map(set).map(|set| set + " hides GPUs: check or unset it");
    let renaming = set(RENAMING).map(|set| {
        let names = list(gpus().iter().map(|gpu| gpu.processor));
        format!("{set} renames {names}: check or unset it")
    });
    hiding.chain(renaming).collect()
}

pub(crate) fn has_hardware() -> bool {
    !gpus().is_empty()
}

fn gpus() -> Vec<Gpu> {
    let node = |n| fs::read_to_string(format!("{NODES}/{n}/properties"));
    (0..).map_while(|n| node(n).ok()).filter_map(|text| Gpu::parse(&text)).collect()
}
