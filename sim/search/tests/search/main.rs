//! One test binary, as each takes long to link.

mod files;
