//! The one seam between the server and a testbed: coverage marks, buggify points, known bugs
//! and a view of what the protocol does.

mod bug;
mod buggify;
mod event;
mod mark;

pub use bug::Bug;
pub use buggify::Buggify;
pub use event::{Cause, Event, Standing, StepDown, SyncKind};
pub use mark::Mark;

pub trait Hooks {
    /// Whether anyone reads events. If not, nothing is spent on preparing them.
    const OBSERVED: bool;

    /// A rare path was taken.
    fn mark(&self, mark: Mark);

    /// Whether to make a legal but unusual choice here.
    fn buggify(&self, point: Buggify) -> bool;

    /// Whether to make this known mistake.
    fn bug(&self, bug: Bug) -> bool;

    fn observe<'a>(&self, event: impl FnOnce() -> Event<'a>);
}

/// What a real server runs with. It has no state, so no setting can switch a bug on.
#[derive(Clone, Copy, Debug, Default)]
pub struct NoHooks;

impl Hooks for NoHooks {
    const OBSERVED: bool = false;

    fn mark(&self, _: Mark) {}

    fn buggify(&self, _: Buggify) -> bool {
        false
    }

    fn bug(&self, _: Bug) -> bool {
        false
    }

    fn observe<'a>(&self, _: impl FnOnce() -> Event<'a>) {}
}

/// Declares an enum whose variants have an id and, as their doc comment, a description.
macro_rules! catalogue {
    ($(#[$meta:meta])* $name:ident { $($(#[doc = $doc:literal])+ $variant:ident = $id:literal,)* }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(serde::Serialize, serde::Deserialize)]
        pub enum $name {
            $($(#[doc = $doc])+ #[serde(rename = $id)] $variant,)*
        }

        impl $name {
            /// In the order of their discriminants.
            pub const ALL: &[$name] = &[$($name::$variant),*];

            pub fn id(self) -> &'static str {
                match self { $($name::$variant => $id,)* }
            }

            pub fn description(self) -> &'static str {
                match self { $($name::$variant => concat!($($doc),+).trim_ascii(),)* }
            }
        }
    };
}
use catalogue;
