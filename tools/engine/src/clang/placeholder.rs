//! What a host pass embeds in the place of the bundle of device code.

/// Nothing else in an object is likely to hold these bytes, and it is checked that nothing does.
pub const BYTES: &[u8] = b"__HIPKILN_PLACEHOLDER_FOR_THE_BUNDLE__\x8f\x1d\xe2\x57\xb0\x6c\x39\xa4";

/// The function that a host pass calls if it embeds a bundle.
pub const REGISTRATION: &str = "__hipRegisterFatBinary";
