//! The keys that each set one value of a plan. One list serves both drawing and checking them.

use std::time::Duration;

use zoosim_scenarios::Ranged;
use zoosim_world::{Plan, ServerPlan};

use super::Time;
use super::settings::{Key, Settings};

pub trait KeyVisitor {
    fn value<T: Ranged>(&mut self, name: &str, key: &Key<T>, field: fn(&mut Plan) -> &mut T);

    fn time(&mut self, name: &str, key: &Key<Time>, field: fn(&mut Plan) -> &mut Duration);
}

/// The tick comes first, since other times may be given in ticks.
pub fn visit(settings: &Settings, visitor: &mut impl KeyVisitor) {
    macro_rules! keys {
        ($method:ident [$table:ident] => $($place:ident).+: $key:ident $(, $rest:ident)*) => {
            let name = concat!(stringify!($table), ".", stringify!($key));
            visitor.$method(name, &settings.$table.$key, |plan| &mut plan.$($place).+.$key);
            keys!($method [$table] => $($place).+: $($rest),*);
        };
        ($method:ident [$table:ident] => $($place:ident).+:) => {};
    }
    keys!(time [ensemble] => ensemble: tick, reap_interval, batch_time, write_time);
    visitor.time("duration", &settings.duration, |plan| &mut plan.duration);
    keys!(value [ensemble] => ensemble:
        init_limit, sync_limit, reconfig, read_only_mode, enforce_quota);
    keys!(value [limits] => ensemble.limits:
        max_request, max_connections_per_address, max_connections, outstanding_requests,
        client_backlog, follower_backlog, recent_bytes, snap_count, snap_bytes, snapshot_slice,
        snapshots_kept, purge, log_size, epoch_length);
    keys!(time [network] => network: latency, spread, jitter, region_rtt);
    keys!(value [network] => network: fragmentation, buffer, regions);
    keys!(time [disk] => disk: latency, sync_latency);
}

/// The keys that each server draws for itself, here for the one that was added last.
pub fn visit_server(settings: &Settings, visitor: &mut impl KeyVisitor) {
    fn newest(plan: &mut Plan) -> &mut ServerPlan {
        plan.ensemble.servers.last_mut().expect("a server was just added")
    }
    visitor.time("ensemble.start", &settings.ensemble.start, |plan| &mut newest(plan).start);
    visitor.time("ensemble.distance", &settings.ensemble.distance, |it| &mut newest(it).distance);
}
