super::catalogue! {
    /// Legal but unusual choices, which make rare paths common. None may break a guarantee.
    Buggify {
        // Replication and storage.
        /// Start a snapshot before one is due.
        EarlySnapshot = "early-snapshot",
        /// Send a snapshot where a DIFF would do.
        PreferSnap = "prefer-snap",
        /// End a vote on a bare quorum, without waiting for a better candidate.
        HastyVote = "hasty-vote",
        /// Propose a transaction at once, in a batch of its own.
        SmallBatch = "small-batch",

        // Requests, sessions and watches.
        /// Act as if a client had too many requests in flight.
        ThrottleClient = "throttle-client",
        /// Serve the reads behind a write straight after it, not at the end of the batch.
        ServeReadsAtOnce = "serve-reads-at-once",
        /// Resume a session by a transaction although its timeout is the same.
        NeedlessRenewal = "needless-renewal",
        /// Drop the leader's pending state as soon as each part of it is applied.
        EagerSweep = "eager-sweep",
    }
}
