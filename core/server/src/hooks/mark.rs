super::catalogue! {
    /// Rare paths that a campaign should reach.
    Mark {
        // Replication and storage.
        /// Recovery discarded a write that power loss had torn.
        TornTail = "torn-tail",

        // Requests, sessions and watches.
        /// A request came through a server that its session had left.
        SessionMoved = "session-moved",
        /// The leader ended a session that it had not heard of.
        SessionExpired = "session-expired",
        /// A session resumed by a transaction.
        SessionRenewed = "session-renewed",
        /// A client tried to resume a session that is over, or gave a wrong password.
        ResumeRefused = "resume-refused",
        /// A session resumed on a server that still had its old connection.
        ConnectionReplaced = "connection-replaced",
        /// A write reached the leader after its session's close was proposed.
        WriteAfterClose = "write-after-close",
        /// A session's close was proposed while an ephemeral of its own was uncommitted.
        CloseBehindEphemeral = "close-behind-ephemeral",
        /// A connection closed with a write unanswered.
        WriteOutlivesConnection = "write-outlives-connection",
        /// A handshake waited for its server to serve.
        HandshakeHeld = "handshake-held",
        /// A server refused a client that had seen a later zxid.
        ClientAhead = "client-ahead",
        /// A read-only server opened a session of its own.
        ReadOnlySession = "read-only-session",
        /// A known session resumed on a read-only server.
        ReadOnlyResume = "read-only-resume",
        /// A read-only server refused a write or a sync.
        ReadOnlyRefusal = "read-only-refusal",
        /// A client had too many requests in flight, so its next one waited.
        ClientThrottled = "client-throttled",
        /// A client's requests waited for it to take its replies.
        SlowClient = "slow-client",
        /// A write waited for a sync ahead of it, or a login for all ahead of it.
        RequestParked = "request-parked",
        /// A read was served between two writes of its connection that committed together.
        ReadBetweenWrites = "read-between-writes",
        /// The leader answered a sync while reads ahead of it still waited.
        SyncAnsweredEarly = "sync-answered-early",
        /// An ACL kept an event from a watcher.
        EventWithheld = "event-withheld",
        /// A multi failed after some of its operations had succeeded.
        MultiUndone = "multi-undone",
        /// A node changed before a snapshot under way had reached it.
        NodeCopiedOut = "node-copied-out",
        /// The reaper removed an emptied container.
        ContainerReaped = "container-reaped",
        /// The reaper removed a TTL node.
        TtlReaped = "ttl-reaped",
        /// A reconfig was refused because another was pending.
        ReconfigInProgress = "reconfig-in-progress",
        /// A reconfig was refused because its members were not a synced quorum.
        NewConfigNoQuorum = "new-config-no-quorum",
    }
}
