//! Tells the file systems whose change times the kernel sets from images, whose packer sets them.
//!
//! Two builds of one reproducible image give a file the same inode, size and times, whatever it
//! holds. Such a stamp only stands for the content while that very image stays mounted.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::Mutex;

use rustix::fs::{AtFlags, CWD, StatVfsMountFlags, StatxFlags};

use crate::base::digest::Key;
use crate::lock;

/// The magic numbers of NFS, Lustre, GPFS and BeeGFS, where a server keeps the times.
const SERVED: [u64; 4] = [0x6969, 0x0bd0_0bd0, 0x4750_4653, 0x1983_0326];
/// Those of ext4, XFS and Btrfs, which also serve as images.
const LOCAL: [u64; 3] = [0xef53, 0x5846_5342, 0x9123_683e];

/// Unlike a mount's ordinary id, this one is never given out again. It needs Linux 6.8.
const UNIQUE_MOUNT_ID: StatxFlags = StatxFlags::from_bits_retain(0x4000);

static BY_DEVICE: Mutex<BTreeMap<u64, u64>> = Mutex::new(BTreeMap::new());

/// For a file on `device` whose change time is a whole second, as every packer writes it: a number
/// for this mount of its image, or 0 if it is on none.
pub(super) fn image(path: &str, device: u64) -> u64 {
    *lock(&BY_DEVICE).entry(device).or_insert_with(|| {
        if is_live(path) {
            return 0;
        }
        // Failing that, no other process will trust the stamp.
        this_mount(path).unwrap_or_else(|| RandomState::new().hash_one(device))
    })
}

fn is_live(path: &str) -> bool {
    let Ok(found) = rustix::fs::statfs(path) else {
        return false;
    };
    let kind = u64::from(found.f_type as u32);
    let is_writable = found.f_flags as u64 & StatVfsMountFlags::RDONLY.bits() == 0;
    SERVED.contains(&kind) || LOCAL.contains(&kind) && is_writable
}

fn this_mount(path: &str) -> Option<u64> {
    let found = rustix::fs::statx(CWD, path, AtFlags::empty(), UNIQUE_MOUNT_ID).ok()?;
    if found.stx_mask & UNIQUE_MOUNT_ID.bits() == 0 {
        return None;
    }
    let boot = std::fs::read("/proc/sys/kernel/random/boot_id").ok()?;
    Some(
        Key::new("mount")
            .with(boot)
            .with(found.stx_mnt_id.to_le_bytes())
            .finish()
            .short(),
    )
}
