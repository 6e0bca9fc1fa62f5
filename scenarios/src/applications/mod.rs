//! The applications that built-in scenarios run.

mod feed;

use zoosim_app::AnyApplication;

/// A scenario picks one by its name, with the key `application`.
pub fn applications() -> Vec<AnyApplication> {
    vec![feed::application()]
}
