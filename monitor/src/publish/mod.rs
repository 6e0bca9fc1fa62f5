//! Publishers. Each is handed views, and keeps its troubles to itself.

mod graphite;
mod page;
mod web;

pub use graphite::{Graphite, plain_segment};
pub use web::Web;
