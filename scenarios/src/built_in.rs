//! The scenario files that are compiled into the binary.

macro_rules! files {
    ($($name:literal,)*) => { &[$(($name, include_str!(concat!("../", $name, ".toml")))),*] };
}

/// The base of scenarios with an application, by name. It does not run by itself.
pub const ACTORS: (&str, &str) = ("actors", include_str!("../actors.toml"));

/// Each name with its TOML.
pub const BUILT_IN: &[(&str, &str)] = files![
    "swarm",
    "reference",
    "calm",
    "partitions",
    "crashes",
    "elections",
    "power-loss",
    "disk-faults",
    "sessions",
    "watches",
    "observers",
    "reconfig",
    "weighted",
    "read-only",
    "rollover",
    "acl",
    "acl-race",
    "expiring-nodes",
    "lock",
    "rw-lock",
    "leader-election",
    "barrier",
    "counter",
    "membership",
    "config",
    "queue",
    "priority-queue",
    "overlord",
    "live",
    "kill-cycles",
    "feed",
];
