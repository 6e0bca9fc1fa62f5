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

        // Requests, sessions and watches.
        /// The leader accepts a session's requests until its close is applied.
        Zk1208 = "ZK-1208",
        /// A follower's read replies do not carry its last applied zxid.
        Zk1412 = "ZK-1412",
        /// The handshake ignores the last zxid that the client has seen.
        Keeper90016 = "Keeper-90016",
    }
}
