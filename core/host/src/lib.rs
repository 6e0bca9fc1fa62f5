//! Real sockets, files and TLS for the zoosim server.
