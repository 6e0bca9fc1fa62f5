super::catalogue! {
    /// Rare paths that a campaign should reach.
    Mark {
        // Replication and storage.
        /// Recovery discarded a write that power loss had torn.
        TornTail = "torn-tail",

        // Requests, sessions and watches.
        /// A request came through a server that its session had left.
        SessionMoved = "session-moved",
    }
}
