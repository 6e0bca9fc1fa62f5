//! Every property is broken by some history here, and the traps of each raise no alarm.

mod clients;
mod file;
mod linearizability;
mod registers;
mod script;
mod servers;
