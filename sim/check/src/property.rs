//! The guarantees, by id.

use std::fmt;

macro_rules! properties {
    ($($id:ident $title:literal,)*) => {
        /// A guarantee. `C` is visible to clients, `I` is internal to ZAB, `L` is liveness and
        /// `A` is owed by an application.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(serde::Serialize, serde::Deserialize, strum::EnumString, strum::IntoStaticStr)]
        pub enum Property {
            $(#[doc = $title] $id,)*
        }

        impl Property {
            pub const ALL: &[Property] = &[$(Property::$id),*];

            pub fn title(self) -> &'static str {
                match self { $(Property::$id => $title,)* }
            }
        }
    };
}

properties! {
    C1 "Linearizable writes",
    C2 "Zxids name the write order",
    C3 "FIFO per session",
    C4 "Reads see a committed prefix",
    C5 "Monotonic reads",
    C6 "A read after a write is fresh",
    C7 "A read after a sync is fresh",
    C8 "An unknown outcome happens once or never",
    C9 "Durability",
    C10 "Multi is atomic",
    C11 "Sequential names",
    C12 "Ephemerals end with their session",
    C13 "No early expiry",
    C14 "One owner per session",
    C15 "No missed watch",
    C16 "Watch order",
    C17 "No false event",
    C18 "Watches across reconnects",
    C19 "Persistent watches",
    C20 "ACLs",
    I1 "One leader per epoch",
    I2 "Epochs only grow",
    I3 "Integrity",
    I4 "Agreement",
    I5 "Total order",
    I6 "Local primary order",
    I7 "Global primary order",
    I8 "Primary integrity",
    I9 "Leader completeness",
    I10 "An ack means durable",
    I11 "Same zxid, same state",
    I12 "Recoverable disk",
    I13 "Only voters count",
    I14 "Reconfiguration",
    L1 "A leader emerges",
    L2 "Every server rejoins",
    L3 "Every request ends",
    L4 "Staleness is bounded",
    L5 "Dead sessions end",
    L6 "A quiet cluster stays up",
    A1 "The application's invariants hold",
    A2 "The application makes progress",
    A3 "No actor fails",
    Panic "The server does not crash or hang",
}

impl Property {
    pub fn id(self) -> &'static str {
        self.into()
    }
}

impl fmt::Display for Property {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.id())
    }
}
