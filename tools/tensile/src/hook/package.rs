//! The hook's Python files, which the binary carries and unpacks.

macro_rules! embed {
    ($($name:literal),* $(,)?) => {
        &[$(($name, include_str!(concat!("../../python/", $name)))),*]
    };
}

pub const FILES: &[(&str, &str)] = embed![
    "sitecustomize.py",
    "hipkiln_hook/__init__.py",
    "hipkiln_hook/cache.py",
    "hipkiln_hook/collector.py",
    "hipkiln_hook/connection.py",
    "hipkiln_hook/logic.py",
    "hipkiln_hook/measure.py",
    "hipkiln_hook/pools.py",
    "hipkiln_hook/records.py",
    "hipkiln_hook/scheduler.py",
    "hipkiln_hook/spack.py",
    "hipkiln_hook/tally.py",
    "hipkiln_hook/tensile/__init__.py",
    "hipkiln_hook/tensile/assembler.py",
    "hipkiln_hook/tensile/deferring/__init__.py",
    "hipkiln_hook/tensile/deferring/archive.py",
    "hipkiln_hook/tensile/deferring/commands.py",
    "hipkiln_hook/tensile/deferring/kernels.py",
    "hipkiln_hook/tensile/deferring/plan.py",
    "hipkiln_hook/tensile/faster_loading.py",
    "hipkiln_hook/tensile/faster_text.py",
    "hipkiln_hook/tensile/hashing.py",
    "hipkiln_hook/tensile/kernels.py",
    "hipkiln_hook/tensile/labels.py",
    "hipkiln_hook/tensile/memo.py",
    "hipkiln_hook/tensile/operations.py",
    "hipkiln_hook/tensile/order.py",
    "hipkiln_hook/tensile/parameters.py",
    "hipkiln_hook/tensile/probes.py",
    "hipkiln_hook/tensile/recognition.py",
    "hipkiln_hook/tensile/releases.py",
    "hipkiln_hook/tensile/replay.py",
    "hipkiln_hook/tensile/sources.py",
    "hipkiln_hook/tensile/toolchain.py",
    "hipkiln_hook/tensile/unused_link.py",
    "hipkiln_hook/tensile/validation.py",
    "hipkiln_hook/tensile/whole.py",
];
