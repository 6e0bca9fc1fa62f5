super::catalogue! {
    /// Rare paths that a campaign should reach.
    Mark {
        // Replication and storage.
        /// Recovery discarded a write that power loss had torn.
        TornTail = "torn-tail",
        /// Recovery passed over a damaged snapshot for an older one.
        OlderSnapshot = "older-snapshot",
        /// Recovery found that part of the history was lost.
        DamageFound = "damage-found",
        /// Recovery found entries of an epoch that the server had not stored as current.
        LogAheadOfEpoch = "log-ahead-of-epoch",
        /// A disk job failed and was tried again.
        DiskRetry = "disk-retry",
        /// Writing a snapshot, or purging, failed.
        SnapshotFailed = "snapshot-failed",
        /// A log file was full.
        LogRolled = "log-rolled",
        /// A follower was sent entries that it lacked.
        SyncDiff = "sync-diff",
        /// A follower was told to drop entries.
        SyncTrunc = "sync-trunc",
        /// A follower was sent a snapshot.
        SyncSnap = "sync-snap",
        /// Transactions committed while a snapshot was on its way to a follower.
        CommitDuringSnap = "commit-during-snap",
        /// A new leader committed entries that it did not know to be committed.
        TailAdopted = "tail-adopted",
        /// A leader-to-be met a voter with a longer history.
        LongerHistory = "longer-history",
        /// A leader met a server that had accepted a later epoch.
        LaterEpoch = "later-epoch",
        /// A blank or damaged server was repaired.
        Repaired = "repaired",
        /// A leader dropped a follower that did not keep up.
        SlowFollower = "slow-follower",
        /// A leader used up its epoch's zxids.
        Rollover = "rollover",
        /// A server went into an election with a membership change in doubt.
        ElectionWithPendingMembership = "election-with-pending-membership",
        /// An election started over, as its candidate had gone.
        CandidateLost = "candidate-lost",
        /// A leader committed its own removal.
        LeaderRemoved = "leader-removed",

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

        // The change feed.
        /// A reader of the feed was too far behind for memory, and was served from the log.
        FeedFromLog = "feed-from-log",
        /// The feed passed over logged entries that a TRUNC had dropped.
        FeedPastTrunc = "feed-past-trunc",
        /// The feed followed the ACLs from a snapshot through the log.
        FeedSurvey = "feed-survey",
        /// A reader of the feed asked for a position that the server no longer has.
        FeedPurged = "feed-purged",
        /// A copy of a subtree took more than one page.
        FeedCopyInPages = "feed-copy-in-pages",
    }
}
