//! Why HIP offers no device, or an unexpected one.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::{env, io};

use hipkiln_object::kfd::{Gpu, NODES};

use super::library;
use crate::error::{Error, ErrorKind, list};

/// The variables that hide GPUs. The others count only those that the first has left.
const HIDING: [&str; 4] = [
    "ROCR_VISIBLE_DEVICES",
    "HIP_VISIBLE_DEVICES",
    "CUDA_VISIBLE_DEVICES",
    "GPU_DEVICE_ORDINAL",
];
const RENAMING: &str = "HSA_OVERRIDE_GFX_VERSION";

pub(super) fn why_no_device() -> Error {
    let topology = Topology::read();
    if let Some(error) = why_unusable("/dev/kfd") {
        return error;
    }
    if let Some(error) = why_no_render_node(&topology.gpus) {
        return error;
    }
    if topology.gpus.is_empty() {
        if topology.is_any_withheld {
            return withheld("any GPU");
        }
        return ErrorKind::NoDevice.error("the amdgpu driver is loaded, but finds no GPU");
    }
    let names = topology.processors();
    let set = variables();
    let message = if set.is_empty() {
        let file = library_in_use();
        format!("this libamdhip64{file} does not support {names}: update ROCm")
    } else {
        format!("HIP offers no GPU, though the driver has {names}{set}")
    };
    ErrorKind::NoDevice.error(message)
}

/// A container may be given only some GPUs, so their nodes are to blame only if none opens.
fn why_no_render_node(gpus: &[Gpu]) -> Option<Error> {
    let mut first = None;
    for gpu in gpus {
        if let Some(minor) = gpu.render_minor {
            let error = why_unusable(&format!("/dev/dri/renderD{minor}"))?;
            first.get_or_insert(error);
        }
    }
    first
}

/// Why a device file cannot be opened, if that has a cure.
fn why_unusable(node: &str) -> Option<Error> {
    let cause = File::options().read(true).write(true).open(node).err()?;
    if cause.raw_os_error() == Some(libc::EPERM) {
        return Some(withheld(node));
    }
    match cause.kind() {
        io::ErrorKind::PermissionDenied => {
            let group = group_of(node).map_or(String::new(), |group| format!(", `{group}`"));
            Some(ErrorKind::NoPermission.error(format_args!(
                "this user may not open {node}: join its group{group}, and log in again"
            )))
        }
        io::ErrorKind::NotFound => Some(ErrorKind::NoDriver.error(format_args!(
            "there is no {node}: load the amdgpu driver, or give a container /dev/kfd and /dev/dri"
        ))),
        _ => None,
    }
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
    for line in groups.lines() {
        let mut fields = line.split(':');
        let name = fields.next()?;
        if fields.nth(1) == Some(&id) {
            return Some(name.into());
        }
    }
    Some(id)
}

/// Which file HIP was loaded from, in brackets.
pub(crate) fn library_in_use() -> String {
    library::held().map_or(String::new(), |path| format!(" ({})", path.display()))
}

/// The variables that change what HIP reports, as the end of a sentence. Empty if none is set.
pub(crate) fn variables() -> String {
    let mut text = String::new();
    for name in HIDING {
        let Some(setting) = setting(name) else {
            continue;
        };
        text += &format!("; {setting} hides GPUs");
        if name != HIDING[0] && env::var_os(HIDING[0]).is_some() {
            text += ", and counts only those that the first has left";
        }
        text += ": check or unset it";
    }
    if let Some(setting) = setting(RENAMING) {
        let names = Topology::read().processors();
        text += &format!("; {setting} renames {names}: check or unset it");
    }
    text
}

/// `NAME='value'`, if the variable is set.
fn setting(name: &str) -> Option<String> {
    let value = env::var_os(name)?;
    Some(format!("{name}='{}'", value.to_string_lossy()))
}

/// Whether the kernel has an AMD GPU, whatever HIP makes of it.
pub(crate) fn has_hardware() -> bool {
    let topology = Topology::read();
    topology.is_any_withheld || !topology.gpus.is_empty()
}

/// What the kernel driver lists.
#[derive(Default)]
struct Topology {
    gpus: Vec<Gpu>,
    /// The driver does not describe a GPU that the process's device cgroup denies.
    is_any_withheld: bool,
}

impl Topology {
    fn read() -> Topology {
        let mut topology = Topology::default();
        for number in 0.. {
            match fs::read_to_string(format!("{NODES}/{number}/properties")) {
                Ok(text) => topology.gpus.extend(Gpu::parse(&text)),
                Err(cause) if cause.raw_os_error() == Some(libc::EPERM) => {
                    topology.is_any_withheld = true;
                }
                Err(_) => break,
            }
        }
        topology
    }

    fn processors(&self) -> String {
        list(self.gpus.iter().map(|gpu| gpu.processor))
    }
}
