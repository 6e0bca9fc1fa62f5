//! Histories, a reference model and checkers for ZooKeeper's guarantees.
