//! `hipkiln serve-hook`, which the hook starts and asks for tokens, memory and cached results.

pub mod cache;
pub mod slots;
mod wire;
