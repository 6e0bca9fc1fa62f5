//! Plans from seeds, campaigns and shrinking.
