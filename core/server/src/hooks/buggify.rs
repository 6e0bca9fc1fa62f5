super::catalogue! {
    /// Legal but unusual choices, which make rare paths common. None may break a guarantee.
    Buggify {
        // Replication and storage.
        /// Start a snapshot before one is due.
        EarlySnapshot = "early-snapshot",

        // Requests, sessions and watches.
        /// Act as if a client had too many requests in flight.
        ThrottleClient = "throttle-client",
    }
}
