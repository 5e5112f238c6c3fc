//! Why HIP offers no device, or an unexpected one.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::{env, io};

use hipkiln_object::kfd::{Gpu, NODES};

use crate::error::list;
use crate::{Error, ErrorKind};

const HIDING: [&str; 4] = [
    "ROCR_VISIBLE_DEVICES",
    "HIP_VISIBLE_DEVICES",
    "CUDA_VISIBLE_DEVICES",
    "GPU_DEVICE_ORDINAL",
];
const RENAMING: &str = "HSA_OVERRIDE_GFX_VERSION";

pub(super) fn why_no_device() -> Error {
    let Nodes {
        gpus,
        is_any_withheld,
    } = Nodes::read();
    let nodes = gpus
        .iter()
        .filter_map(|gpu| Some(format!("/dev/dri/renderD{}", gpu.render_minor?)));
    let fault = |node: String| {
        let opened = File::options().read(true).write(true).open(&node);
        let cause = opened.err()?;
        match cause.kind() {
            _ if cause.raw_os_error() == Some(libc::EPERM) => Some(withheld(&node)),
            io::ErrorKind::PermissionDenied => Some(ErrorKind::NoPermission.error(format_args!(
                "this user may not open {node}: join its group{}, and log in again",
                group_of(&node).map_or(String::new(), |group| format!(", `{group}`"))
            ))),
            io::ErrorKind::NotFound => Some(ErrorKind::NoDriver.error(format_args!(
                "there is no {node}: load the amdgpu driver, or give a container /dev/kfd \
                 and /dev/dri"
            ))),
            _ => None,
        }
    };
    // A container may be given only some GPUs, so their nodes are to blame only if none opens.
    let none_opens = || {
        nodes
            .map(fault)
            .collect::<Option<Vec<_>>>()?
            .into_iter()
            .next()
    };
    if let Some(error) = fault("/dev/kfd".into()).or_else(none_opens) {
        return error;
    }
    if gpus.is_empty() && is_any_withheld {
        return withheld("any GPU");
    }
    let names = list(gpus.iter().map(|gpu| gpu.processor));
    ErrorKind::NoDevice.error(match variables() {
        _ if gpus.is_empty() => "the amdgpu driver is loaded, but finds no GPU".into(),
        set if set.is_empty() => {
            format!(
                "this libamdhip64{} does not support {names}: update ROCm",
                library_in_use()
            )
        }
        set => format!("HIP offers no GPU, though the driver has {names}{set}"),
    })
}

fn withheld(what: &str) -> Error {
    ErrorKind::NoPermission.error(format_args!(
        "this process's cgroup may not use {what}: ask the scheduler for a GPU, as with Slurm's \
         --gpus=1, or give the container the device"
    ))
}

/// The name of a file's group, or its number if only a directory service knows the name.
fn group_of(path: &str) -> Option<String> {
    let id = fs::metadata(path).ok()?.gid().to_string();
    let groups = fs::read_to_string("/etc/group").unwrap_or_default();
    let entry = groups
        .lines()
        .find(|line| line.split(':').nth(2) == Some(&id));
    Some(
        entry
            .and_then(|line| line.split(':').next())
            .map_or(id, String::from),
    )
}

/// Which file HIP was loaded from, in brackets.
pub(crate) fn library_in_use() -> String {
    super::library::held().map_or(String::new(), |path| format!(" ({})", path.display()))
}

/// The variables that change what HIP reports, as the end of a sentence. Empty if none is set.
pub(crate) fn variables() -> String {
    let set = |name| {
        Some(format!(
            "; {name}='{}'",
            env::var_os(name)?.to_string_lossy()
        ))
    };
    let hiding = HIDING.into_iter().filter_map(|name| {
        let is_second = name != HIDING[0] && env::var_os(HIDING[0]).is_some();
        let among = if is_second {
            ", and counts only those that the first has left"
        } else {
            ""
        };
        Some(format!(
            "{} hides GPUs{among}: check or unset it",
            set(name)?
        ))
    });
    let renaming = set(RENAMING).map(|set| {
        let names = list(Nodes::read().gpus.iter().map(|gpu| gpu.processor));
        format!("{set} renames {names}: check or unset it")
    });
    hiding.chain(renaming).collect()
}

pub(crate) fn has_hardware() -> bool {
    let Nodes {
        gpus,
        is_any_withheld,
    } = Nodes::read();
    is_any_withheld || !gpus.is_empty()
}

/// What the kernel driver lists.
struct Nodes {
    gpus: Vec<Gpu>,
    /// The driver does not describe a GPU that the process's device cgroup denies.
    is_any_withheld: bool,
}

impl Nodes {
    fn read() -> Nodes {
        let mut nodes = Nodes {
            gpus: Vec::new(),
            is_any_withheld: false,
        };
        for number in 0.. {
            match fs::read_to_string(format!("{NODES}/{number}/properties")) {
                Ok(text) => nodes.gpus.extend(Gpu::parse(&text)),
                Err(cause) if cause.raw_os_error() == Some(libc::EPERM) => {
                    nodes.is_any_withheld = true
                }
                Err(_) => break,
            }
        }
        nodes
    }
}
