//! Apache ZooKeeper's keys that set nothing here. A name that ends in `*` covers all that begin so.

#[derive(Clone, Copy)]
pub(super) enum Verdict {
    Harmless,
    /// The server starts, and warns that it does something else.
    Differs(&'static str),
    Refused(&'static str),
    Unknown,
}

/// These tune the JVM or Apache's internals, or ask for what we give in another way.
#[rustfmt::skip]
const HARMLESS: &[&str] = &[
    "admin.httpVersion", "admin.rateLimiterIntervalInMS", "admin.restore.enabled",
    "advancedFlowControlEnabled", "asyncSendingEnabled", "audit.impl.class",
    "closeSessionTxn.enabled", "cnxTimeout", "commitLogCount", "commitProcessor.*",
    "connectToLearnerMasterLimit", "connection_throttle_*", "datadir.autocreate", "db.autocreate",
    "electionPortBindRetry", "fastleader.*", "fips-mode", "flushDelay",
    "follower.nodelay", "forward_learner_requests_to_commit_processor_disabled",
    "fsync.warningthresholdms", "intBufferStartingSizeBytes", "jaasLoginRenew",
    "jmx.log4j.disable", "jute.maxbuffer.extrasize", "jvm.pause.*", "largeRequest*", "leader.*",
    "learner.*", "localSessionsEnabled", "localSessionsUpgradingEnabled", "log.*",
    "maxBatchSize", "maxGetChildrenResponseCacheSize", "maxResponseCacheSize",
    "maxWriteQueuePollTime", "messageTracker.*", "metricsProvider.exportJvmInfo",
    "metricsProvider.maxQueueSize", "metricsProvider.numWorkerThreads", "metricsProvider.ssl.*",
    "metricsProvider.workerShutdownTimeoutMs", "multiAddress.*", "netty.*",
    "nio.*", "observer.*", "observerMasterPort", "pathStats.*", "peerType",
    "quorum.auth.kerberos.servicePrincipal", "quorum.auth.learner.saslLoginContext",
    "quorum.auth.server.saslLoginContext", "quorum.cnxn.threads.size", "quorumCnxnTimeoutMs",
    "request_stale_*", "request_throttle*", "root.logger", "serializeLastProcessedZxid.enabled",
    "serverCnxnFactory", "snapshot.*", "snapshotSizeFactor", "ssl.handshakeDetectionTimeoutMillis",
    "ssl.quorum.handshakeDetectionTimeoutMillis", "ssl.sslProvider", "ssl.quorum.sslProvider",
    "syncEnabled", "tcpKeepAlive", "clientTcpKeepAlive", "throttled_op_wait_time",
    "txnLogSizeLimitInKb", "watchManagerName", "watcherCleanIntervalInSeconds",
    "watcherCleanThreadsNum", "watcherCleanThreshold", "znode.container.maxPerMinute",
];

/// The host takes these, but leaves those of a port that stays closed.
#[rustfmt::skip]
const HTTP: &[&str] = &[
    "admin.allowedHosts", "admin.commandURL", "admin.enableServer", "admin.feed.enabled",
    "admin.forceHttps", "admin.idleTimeout", "admin.needClientAuth", "admin.portUnification",
    "admin.serverAddress", "admin.serverPort", "admin.snapshot.enabled",
    "metricsProvider.className", "metricsProvider.httpHost", "metricsProvider.httpPort",
];

pub(super) const UNSUPPORTED_MESSAGE: &str =
    "this security setting is not supported, so the server does not start";
const UNSUPPORTED: Verdict = Verdict::Refused(UNSUPPORTED_MESSAGE);

/// A key, the values at which it asks for nothing, and the verdict on any other value.
const CONDITIONAL: &[(&str, &[&str], Verdict)] = &[
    ("client.certReload", &["false"], NO_RELOAD),
    ("electionAlg", &["3"], Verdict::Refused("only 3 is allowed")),
    ("forceSync", &["yes", "true"], Verdict::Differs("the log is always synced")),
    ("leaderServes", &["yes", "true"], Verdict::Differs("the leader always serves clients")),
    ("metricsProvider.httpsPort", &[], Verdict::Differs("HTTPS is on the admin port alone")),
    ("oraclePath", &[], Verdict::Refused("oracle quorums are not supported")),
    ("sslQuorumReloadCertFiles", &["false"], NO_RELOAD),
    (
        "znode.container.maxNeverUsedIntervalMs",
        &["0"],
        Verdict::Differs("a container that never had a child is kept"),
    ),
    ("allowSaslFailedClients", &["false"], UNSUPPORTED),
    ("audit.enable", &["false"], UNSUPPORTED),
    ("client.portUnification", &["false"], UNSUPPORTED),
    ("com.sun.net.ssl.checkRevocation", &["false"], UNSUPPORTED),
    ("DigestAuthenticationProvider.digestAlg", &["SHA1", "SHA-1"], UNSUPPORTED),
    ("DigestAuthenticationProvider.enabled", &["true"], UNSUPPORTED),
    ("kerberos.*", &["false"], UNSUPPORTED),
    ("portUnification", &["false"], UNSUPPORTED),
    ("quorum.auth.enableSasl", &["false"], UNSUPPORTED),
    ("quorum.auth.learnerRequireSasl", &["false"], UNSUPPORTED),
    ("quorum.auth.serverRequireSasl", &["false"], UNSUPPORTED),
    ("requireClientAuthScheme", &[], UNSUPPORTED),
    ("SASLAuthenticationProvider.superPassword", &[], UNSUPPORTED),
    ("ssl.authProvider", &["x509"], UNSUPPORTED),
    ("ssl.context.supplier.class", &[], UNSUPPORTED),
    ("ssl.crl", &["false"], UNSUPPORTED),
    ("ssl.ocsp", &["false"], UNSUPPORTED),
    ("ssl.quorum.context.supplier.class", &[], UNSUPPORTED),
    ("ssl.quorum.crl", &["false"], UNSUPPORTED),
    ("ssl.quorum.ocsp", &["false"], UNSUPPORTED),
];

const NO_RELOAD: Verdict = Verdict::Differs("certificates are read once, at the start");

/// `key` is in lower case.
pub(super) fn judge(key: &str, value: &str) -> Verdict {
    let covers = |name: &str| match name.strip_suffix('*') {
        Some(prefix) => key.starts_with(&prefix.to_ascii_lowercase()),
        None => key.eq_ignore_ascii_case(name),
    };
    let is_among = |idle: &[&str]| idle.iter().any(|idle| idle.eq_ignore_ascii_case(value));
    match CONDITIONAL.iter().find(|(name, ..)| covers(name)) {
        Some((_, idle, _)) if value.is_empty() || is_among(idle) => Verdict::Harmless,
        Some((.., verdict)) => *verdict,
        None if HARMLESS.iter().chain(HTTP).any(|name| covers(name)) => Verdict::Harmless,
        None => Verdict::Unknown,
    }
}

/// Whether a slip in this key, which is in lower case, may leave a door open.
pub(super) fn guards_access(key: &str) -> bool {
    ["ssl", "quorum.auth", "enforce.auth", "sessionrequire"].iter().any(|p| key.starts_with(p))
}

pub(super) fn names() -> impl Iterator<Item = &'static str> {
    HARMLESS.iter().copied().chain(CONDITIONAL.iter().map(|(name, ..)| *name))
}
