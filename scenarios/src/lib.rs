//! Workloads and built-in scenarios for the zoosim testbed.
