//! Renders the results of zoosim runs.
