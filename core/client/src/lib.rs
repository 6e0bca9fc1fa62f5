//! A ZooKeeper client over a transport and clock that it is given.
