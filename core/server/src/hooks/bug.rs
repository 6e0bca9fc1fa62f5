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
