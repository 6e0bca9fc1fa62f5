super::catalogue! {
    /// Mistakes that real coordination servers have made, each switchable at its natural place.
    Bug {
        // Replication and storage.
        /// The leader sends a plain DIFF without checking that it has the follower's last zxid.
        Zk1154 = "ZK-1154",
        /// A follower acknowledges NEWLEADER while the DIFF is only in memory.
        Zk3911 = "ZK-3911",
        /// A follower stores the new epoch before the history that it was sent is on disk.
        Zk4643 = "ZK-4643",
        /// A follower acknowledges NEWLEADER once the epoch is stored, with the DIFF still queued.
        Zk4646 = "ZK-4646",
        /// The higher server id wins a vote whenever zxids are equal, even against a higher epoch.
        Zk1419 = "ZK-1419",
        /// An electing server heeds a standing leader only if that was elected in its own round.
        LeaderOfOtherRound = "leader-of-other-round",
        /// A server whose data directory was emptied votes as if it had a short history.
        Zk261 = "ZK-261",
        /// The new epoch is raised only for a follower's accepted epoch above it, not equal to it.
        Zk1343 = "ZK-1343",
        /// Start-up refuses a log that reaches beyond the stored current epoch.
        Zk1653 = "ZK-1653",
        /// An epoch counts as stored although writing its file failed.
        Zk2307 = "ZK-2307",
        /// A follower takes the target of a DIFF as its last zxid before the entries have arrived.
        Zk2355 = "ZK-2355",
        /// The leader sends a DIFF from its recent commits without checking that they reach back far enough.
        Zk2418 = "ZK-2418",
        /// A follower takes the leader's snapshot to be as of the last commit sent beside it.
        Zk3104 = "ZK-3104",
        /// A follower acknowledges entries of the DIFF, and the leader takes that for the ack of NEWLEADER.
        Zk4685 = "ZK-4685",
        /// Entries applied during sync are left out of the recent commits.
        Zk4925 = "ZK-4925",
        /// A server goes into an election with its last applied zxid, though its log holds more.
        Zk2845 = "ZK-2845",
        /// A follower reads its last zxid for an election while entries are still queued for the log.
        Zk4712 = "ZK-4712",
        /// A leader whose log write failed stops taking requests but keeps its role.
        Zk2247 = "ZK-2247",
        /// After TRUNC, the log's appender carries on from its old position.
        Zk1489 = "ZK-1489",
        /// A follower does not sync the snapshot that it received.
        Zk2872 = "ZK-2872",
        /// Recovery refuses a torn write at the end of the log.
        Zk2560 = "ZK-2560",
        /// The leader lets the zxid counter carry into the epoch.
        Zk1277 = "ZK-1277",
        /// Observers count toward the quorums that choose and accept a new epoch.
        Zk2959 = "ZK-2959",
        /// While a membership change is pending, the leader checks only for the old quorum.
        Zk1699 = "ZK-1699",

        // Requests, sessions and watches.
        /// The leader accepts a session's requests until its close is applied.
        Zk1208 = "ZK-1208",
        /// A follower's read replies do not carry its last applied zxid.
        Zk1412 = "ZK-1412",
        /// The handshake ignores the last zxid that the client has seen.
        Keeper90016 = "Keeper-90016",
        /// Transactions applied before a server serves update the tree but not the session table.
        Zk1367 = "ZK-1367",
        /// The leader accepts a session's writes from any connection, not only from its latest.
        Zk417 = "ZK-417",
        /// Watches fire for the operations of a multi that fails.
        Keeper79247 = "Keeper-79247",
        /// Undoing a failed multi drops the pending state of the parents that it touched.
        Zk1624 = "ZK-1624",
        /// A commit is matched only against the head of its connection's queue, where a read may wait.
        Zk1863 = "ZK-1863",
        /// The answer to a sync is thrown away unless the sync is at the head of its connection's queue.
        Zk108 = "ZK-108",
        /// Watch events go out with no check of the node's ACL.
        Zk4799 = "ZK-4799",
        /// A create moves its parent's counter without first giving the parent to a snapshot under way.
        Zk1046 = "ZK-1046",
        /// A session's close moves a parent's pzxid without first giving it to a snapshot under way.
        Zk3145 = "ZK-3145",
        /// A snapshot under way is shielded only from the first operation of a multi, and holds the rest.
        Zk3127 = "ZK-3127",
    }
}
