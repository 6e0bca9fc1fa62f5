//! Where a write's time goes, in simulated time, so that each figure repeats exactly.
//!
//! A [`Rig`] is a plan's hardware with the changes of a [`WhatIf`]. [`Rig::measure`] runs a steady
//! load of writes on it, with every checker on. The results make a [`Profile`], which can be saved
//! and held against a later one in a [`Comparison`].

#![warn(clippy::disallowed_macros, clippy::disallowed_methods, clippy::iter_over_hash_type)]

mod compare;
mod journey;
mod measure;
mod profile;
mod rig;

pub use compare::{Change, Comparison};
pub use profile::{BadProfile, Latency, Load, PerWrite, Profile, Role, Setup, Stage};
pub use rig::{MOST_IN_FLIGHT, Rig, RigError, USUAL_LOADS, WhatIf};
