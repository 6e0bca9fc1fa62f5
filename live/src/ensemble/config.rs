//! A plan's settings, in words that both zoosim and Apache ZooKeeper understand.

use zoosim_scenarios::SUPER_DIGEST;
use zoosim_world::{Ensemble, Seat};

use super::Server;
use super::peers::Peer;

/// `fastleader` keeps Apache from waiting up to a minute between votes after a long partition.
const FIXED: &str = "clientPortAddress=127.0.0.1
maxClientCnxns=0
4lw.commands.whitelist=*
admin.enableServer=false
extendedTypesEnabled=true
preAllocSize=1024
fastleader.maxNotificationInterval=1000
";

/// In milliseconds. The ticks are short, and clients still get the timeouts that they ask for.
const LONG_SESSION: u128 = 60_000;

/// `view` has an entry for each server of `plan`.
pub fn zoo_cfg(plan: &Ensemble, own: &Server, view: &[Peer]) -> String {
    let mut lines = vec![
        format!("dataDir={}", escaped(&own.data().to_string_lossy())),
        format!("clientPort={}", own.client_address().port()),
        format!("tickTime={}", plan.tick.as_millis()),
        format!("initLimit={}", plan.init_limit),
        format!("syncLimit={}", plan.sync_limit),
        format!("maxSessionTimeout={}", plan.max_session_timeout().as_millis().max(LONG_SESSION)),
        format!("standaloneEnabled={}", plan.standalone),
        format!("snapCount={}", plan.limits.snap_count.clamp(2, i32::MAX as u64)),
        format!("enforceQuota={}", plan.enforce_quota),
        format!("DigestAuthenticationProvider.superDigest={SUPER_DIGEST}"),
    ];
    for (server, peer) in plan.servers.iter().zip(view).filter(|_| !plan.standalone) {
        let role = if server.seat == Seat::Voter { "participant" } else { "observer" };
        lines.push(format!("server.{}={}:{}:{role}", server.id, peer.quorum, peer.election.port()));
        lines.extend((server.id == own.id).then(|| format!("peerType={role}")));
    }
    let membership = plan.first_membership();
    for (group, ids) in &membership.groups {
        let ids: Vec<_> = ids.iter().map(u64::to_string).collect();
        lines.push(format!("group.{group}={}", ids.join(":")));
    }
    lines.extend(membership.weights.iter().map(|(id, weight)| format!("weight.{id}={weight}")));
    lines.join("\n") + "\n" + FIXED
}

/// The settings that Apache takes only as system properties.
pub fn jvm_flags(plan: &Ensemble) -> String {
    format!(
        "-Dreadonlymode.enabled={} -Dznode.container.checkIntervalMs={}",
        plan.read_only_mode,
        plan.reap_interval.as_millis().clamp(1, i32::MAX as u128),
    )
}

/// A properties file is in Latin-1, and gives the backslash a meaning.
fn escaped(text: &str) -> String {
    let escape = |unit: u16| match u8::try_from(unit) {
        Ok(byte) if byte.is_ascii_graphic() && byte != b'\\' => char::from(byte).to_string(),
        _ => format!("\\u{unit:04x}"),
    };
    text.encode_utf16().map(escape).collect()
}
