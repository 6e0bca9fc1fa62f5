//! A simulated network, disks and clocks for zoosim ensembles.
