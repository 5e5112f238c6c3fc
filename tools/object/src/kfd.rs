//! The kernel driver's description of a GPU.

use crate::Processor;

/// The folder in which the driver has a numbered folder, with a file `properties`, for each node.
pub const NODES: &str = "/sys/class/kfd/kfd/topology/nodes";

/// A GPU as the kernel driver sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Gpu {
    /// Its processor, before any variable renames it.
    pub processor: Processor,
    /// The revision of its silicon, counting from 0.
    pub revision: Option<u32>,
    /// The N of its `/dev/dri/renderDN`.
    pub render_minor: Option<u32>,
}

impl Gpu {
    /// Reads a node's `properties`. A CPU's node has the version 0, and gives `None`.
    pub fn parse(properties: &str) -> Option<Gpu> {
        let get = |name: &str| -> Option<u32> {
            let mut fields = properties.lines().filter_map(|line| line.split_once(' '));
            fields.find(|(key, _)| *key == name)?.1.trim().parse().ok()
        };
        Some(Gpu {
            processor: Processor::from_kfd_version(get("gfx_target_version")?)?,
            revision: get("capability").map(|bits| bits >> 22 & 0xf),
            render_minor: get("drm_render_minor"),
        })
    }
}
