//! AMDGPU processor names, and what is known about each.

use std::fmt;
use std::sync::LazyLock;

/// An AMDGPU processor, such as `gfx90a` or `gfx11-generic`.
///
/// Any well-formed name is a `Processor`, since only a compiler can say which ones exist.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Processor {
    generic: bool,
    major: u8,
    /// Absent in a generic name that covers a whole major version.
    minor: Option<u8>,
    stepping: u8,
    /// The first silicon of gfx1250 is a processor of its own, `gfx1250-strict`.
    strict: bool,
}

/// The processors that each generic target runs on, as LLVM's AMDGPU user guide lists them.
const GENERICS: [(&str, &str); 9] = [
    ("gfx9-generic", "gfx900 gfx902 gfx904 gfx906 gfx909 gfx90c"),
    ("gfx9-4-generic", "gfx940 gfx941 gfx942 gfx950"),
    ("gfx10-1-generic", "gfx1010 gfx1011 gfx1012 gfx1013"),
    (
        "gfx10-3-generic",
        "gfx1030 gfx1031 gfx1032 gfx1033 gfx1034 gfx1035 gfx1036",
    ),
    (
        "gfx11-generic",
        "gfx1100 gfx1101 gfx1102 gfx1103 gfx1150 gfx1151 gfx1152 gfx1153 gfx1154",
    ),
    ("gfx11-7-generic", "gfx1170 gfx1171 gfx1172"),
    ("gfx12-generic", "gfx1200 gfx1201"),
    ("gfx12-5-generic", "gfx1250 gfx1250-strict gfx1251"),
    ("gfx13-generic", "gfx1310"),
];

/// The processors that belong to no generic target.
const OTHERS: &str = "gfx600 gfx601 gfx602 gfx700 gfx701 gfx702 gfx703 gfx704 gfx705 \
                      gfx801 gfx802 gfx803 gfx805 gfx810 gfx908 gfx90a";

static KNOWN: LazyLock<Vec<Processor>> = LazyLock::new(|| {
    let names = GENERICS
        .iter()
        .flat_map(|&(generic, members)| [generic, members]);
    let mut all: Vec<_> = names.chain([OTHERS]).flat_map(parse_names).collect();
    all.sort();
    all
});

/// The machine numbers in an ELF header's flags. Each row counts up from its first, and `-` is a
/// gap.
const MACHINES: [(u32, &str); 7] = [
    (
        0x20,
        "600 601 700 701 702 703 704 - 801 802 803 810 900 902 904 906",
    ),
    (
        0x30,
        "908 909 90c 1010 1011 1012 1030 1031 1032 1033 602 705 805 1035 1034 90a",
    ),
    (
        0x40,
        "940 1100 1013 1150 1103 1036 1101 1102 1200 1250 1151 941 942 - 1201 950",
    ),
    (
        0x50,
        "1310 9-generic 10-1-generic 10-3-generic 11-generic 1152 - 1154",
    ),
    (
        0x58,
        "1153 12-generic 1251 12-5-generic 1172 1170 1171 9-4-generic",
    ),
    (0x62, "11-7-generic 13-generic"),
    (0xeb, "1250-strict"),
];

impl Processor {
    /// Reads a canonical name: lower case, with no features.
    pub fn from_name(name: &str) -> Option<Processor> {
        let digits = name.strip_prefix("gfx").filter(|rest| rest.is_ascii())?;
        let hex = |digit: &str| {
            u8::from_str_radix(digit, 16)
                .ok()
                .filter(|_| digit.len() == 1)
        };
        let processor = if let Some(version) = digits.strip_suffix("-generic") {
            let (major, minor) = match version.split_once('-') {
                Some((major, minor)) => (major, Some(hex(minor)?)),
                None => (version, None),
            };
            Processor {
                generic: true,
                major: major.parse().ok()?,
                minor,
                stepping: 0,
                strict: false,
            }
        } else {
            let (digits, strict) = match digits.strip_suffix("-strict") {
                Some(digits) => (digits, true),
                None => (digits, false),
            };
            let (major, rest) = digits.split_at(digits.len().checked_sub(2)?);
            Processor {
                generic: false,
                major: major.parse().ok()?,
                minor: Some(hex(&rest[..1])?),
                stepping: hex(&rest[1..])?,
                strict,
            }
        };
        // Printing it again rejects leading zeros, signs and capitals.
        ((6..=29).contains(&processor.major) && processor.to_string() == name).then_some(processor)
    }

    /// Reads the kernel driver's `gfx_target_version`, in which 90010 is `gfx90a`.
    pub fn from_kfd_version(version: u32) -> Option<Processor> {
        let major = version / 10_000;
        let minor = version / 100 % 100;
        let stepping = version % 100;
        let name = format!("gfx{major}{minor:x}{stepping:x}");
        Processor::from_name(&name).filter(|_| minor < 16 && stepping < 16)
    }

    /// The processor that a code object's header names by this number, if it is known here.
    pub(crate) fn from_elf_machine(machine: u32) -> Option<Processor> {
        let (first, names) = MACHINES.iter().rfind(|(first, _)| *first <= machine)?;
        let name = names.split(' ').nth((machine - first) as usize)?;
        Processor::from_name(&format!("gfx{name}"))
    }

    /// Every processor that this release has heard of, generic ones included, in order.
    pub fn known() -> Vec<Processor> {
        KNOWN.clone()
    }

    /// The 9 of `gfx90a`, the 11 of `gfx1100`.
    pub fn major(self) -> u32 {
        self.major.into()
    }

    /// Whether this names a family, as `gfx11-generic` does.
    pub fn is_generic(self) -> bool {
        self.generic
    }

    /// The generic target whose code also runs on this processor.
    pub fn generic(self) -> Option<Processor> {
        let (name, _) = GENERICS
            .iter()
            .find(|(_, all)| parse_names(all).any(|p| p == self))?;
        Processor::from_name(name)
    }

    /// Threads in a wave, unless a compiler flag says otherwise.
    pub fn wave_size(self) -> u32 {
        if self.major < 10 { 64 } else { 32 }
    }

    /// Whether a target id may name `xnack`. True of a processor too new to be known here.
    pub fn has_xnack(self) -> bool {
        match (self.major, self.minor, self.stepping) {
            (9, ..) | (10, Some(1), _) | (8, Some(0), 1) | (8, Some(1), 0) => true,
            _ => !self.is_known(),
        }
    }

    /// Whether a target id may name `sramecc`. True of a processor too new to be known here.
    pub fn has_sramecc(self) -> bool {
        match (self.major, self.minor, self.stepping) {
            (9, Some(0), 6 | 8 | 10) | (9, Some(4 | 5), _) => true,
            (12, Some(5), _) => !self.generic,
            _ => !self.is_known(),
        }
    }

    /// Whether it is among [`Processor::known`].
    pub fn is_known(self) -> bool {
        KNOWN.binary_search(&self).is_ok()
    }
}

fn parse_names(names: &str) -> impl Iterator<Item = Processor> {
    names.split_whitespace().filter_map(Processor::from_name)
}

impl fmt::Display for Processor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.generic, self.minor) {
            (false, Some(minor)) => {
                let suffix = if self.strict { "-strict" } else { "" };
                write!(f, "gfx{}{minor:x}{:x}{suffix}", self.major, self.stepping)
            }
            (_, Some(minor)) => write!(f, "gfx{}-{minor:x}-generic", self.major),
            (_, None) => write!(f, "gfx{}-generic", self.major),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_known_processor_has_one_machine_number() {
        let mut numbered: Vec<_> = (0..=0xff).filter_map(Processor::from_elf_machine).collect();
        numbered.sort();
        assert_eq!(numbered, Processor::known());
    }
}
