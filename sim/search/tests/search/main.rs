//! One test binary, as each takes long to link.

mod campaigns;
mod files;
mod histories;
mod regressions;
mod shrinking;
