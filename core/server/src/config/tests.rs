use std::path::Path;
use std::time::Duration;

use proptest::prelude::*;
use zoosim_wire::Zxid;

use super::*;
use crate::rig::seeded;

const THREE: &str = "server.1=a:2888:3888\nserver.2=b:2888:3888;2181\nserver.3=c:2888:3888\n";

type Loaded = Result<(Config, Vec<String>), ConfigError>;

fn load_with(zoo_cfg: &[u8], flags: &str, files: &[(&str, &str)]) -> Loaded {
    let read = |path: &Path| {
        let found = files.iter().chain(&[("d/myid", "2\n")]).find(|f| Path::new(f.0) == path);
        found.map(|f| f.1.into()).ok_or(ConfigError(format!("{} is missing", path.display())))
    };
    let mut keys = Properties::default();
    keys.add_jvm_flags("flags", flags);
    keys.add_file("zoo.cfg", zoo_cfg)?;
    let config = Config::from_properties(&mut keys, Path::new("d"), &read)?;
    Ok((config, keys.finish()?))
}

fn load(zoo_cfg: &str) -> Loaded {
    load_with(zoo_cfg.as_bytes(), "", &[])
}

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(result: Result<T, ConfigError>, words: &str) {
    let message = result.unwrap_err().0;
    assert!(message.contains(words), "{message:?} lacks {words:?}");
}

#[test]
fn server_lines_take_their_canonical_form() {
    for (written, shown) in [
        ("h:1:2", "h:1:2:participant"),
        (" h : 1 : 2 : OBSERVER ; 3 ", "h:1:2:observer;0.0.0.0:3"),
        ("[::1]:1:2;[fe80::1%eth0]:3", "[::1]:1:2:participant;[fe80::1%eth0]:3"),
        ("a:1:2|b:3:4:observer;c:5", "a:1:2|b:3:4:observer;c:5"),
    ] {
        assert_eq!(written.parse::<Member>().unwrap().to_string(), shown);
    }
    for bad in ["", "h:1", "::1:1:2", "h:1:65536", "h:0:2", "h:1:2:boss", "a b:1:2", "h:1:2;3;4"] {
        assert!(bad.parse::<Member>().is_err(), "{bad}");
    }
}

#[test]
fn groups_are_shown_with_every_weight() {
    let text = "server.1=a:1:2:participant\nserver.2=b:1:2:participant\ngroup.7=1:2\n\
                weight.1=3\nweight.2=1\nversion=100000002";
    let membership: Membership = text.parse().unwrap();
    assert_eq!(membership.to_string(), text);
    assert!(membership.is_quorum(|id| id == 1) && !membership.is_quorum(|id| id == 2));
}

#[test]
fn memberships_that_cannot_work_are_refused() {
    for (more, words) in [
        ("server.4=a:2888:1", "both use a:2888"),
        ("server.4=d:1:1", "one port"),
        ("group.1=1:2", "server.3 is in no group"),
        ("group.1=1:2:3,group.2=3", "twice"),
        ("group.1=1:2:3:4", "server.4 has a group or weight but no line"),
        ("weight.1=2", "weights need groups"),
        ("group.1=1:2:3,weight.1=0,weight.2=0,weight.3=0", "weight 0"),
    ] {
        assert_refused(format!("{THREE}{more}").parse::<Membership>(), words);
    }
}

#[test]
fn reconfig_edits_or_replaces() {
    let old = Membership { version: Zxid(5), ..THREE.parse().unwrap() };
    let apply = |joining, leaving, new_members| {
        old.apply(Reconfig { joining, leaving, new_members }, &Config::default())
    };
    let edited = apply(Some("server.4=d:1:2;3, server.2=b:1:2:observer;3"), Some("1,9"), None);
    assert_eq!(edited.unwrap().voters().collect::<Vec<_>>(), [3, 4]);
    let replaced = apply(None, Some("7"), Some("server.7=x:1:2,server.8=y:1:2")).unwrap();
    assert_eq!((replaced.voters().collect(), replaced.version), (vec![7, 8], Zxid(5)));
    assert_refused(apply(Some("server.4=d:1:2"), None, None), "client port");
    assert_refused(apply(Some("group.1=1:2:3"), None, None), "only servers");
    assert_refused(apply(None, Some("1,2"), None), "two voters");
    assert_refused(apply(None, Some("one"), None), "number");
    assert_refused(apply(Some("server.4=d:1:2|e:1:2;3"), None, None), "multiAddress.enabled");
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let clean = format!("tickTime=500\nreconfigEnabled=true\n{THREE}");
    let utf16 = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let expected = format!("{:?}", load(&clean).unwrap());
    assert!(expected.contains("id: 2") && expected.contains("tick: 500ms"), "{expected}");
    for saved in [
        format!("\u{feff}{}", clean.replace('\n', "\r\n")).into_bytes(),
        clean.replace('=', " :\t").replace('\n', "  \n\n ").into_bytes(),
        clean.replace("tickTime", "TICKTIME").replace("true", "True").into_bytes(),
        format!("# C:\\users\n{}", clean.replace("500", "5\\\n  00")).into_bytes(),
        utf16,
    ] {
        let loaded = load_with(&saved, "", &[("d/myid", "\u{feff} 2 \r\n")]);
        assert_eq!(format!("{:?}", loaded.unwrap()), expected);
    }
}

#[test]
fn mistakes_are_named_with_their_place() {
    for (text, words) in [
        ("clientPort=1\ntickTime=2s", "zoo.cfg:2: tickTime: expected a whole number"),
        ("server.1=a:2888", "zoo.cfg:1: server.1: expected host:quorumPort"),
        ("clientPortAddress=a", "clientPort is not set"),
        ("clientPort=1\nminSessionTimeout=99999", "is above maxSessionTimeout"),
        ("server.1=a:1:2\nserver.3=c:1:2", "d/myid says 2, but there is no server.2"),
        ("server.1=a:1:2|b:1:2", "multiAddress.enabled"),
        (&format!("clientPort=9\n{THREE}"), "clientPort says 0.0.0.0:9"),
        (&format!("dynamicConfigFile=x\n{THREE}"), "zoo.cfg:2: server.1: this line belongs in x"),
    ] {
        assert_refused(load(text), words);
    }
}

#[test]
fn keys_that_set_nothing_are_accepted_warned_of_or_refused() {
    let load = |line| load(&format!("clientPort=1\n{line}"));
    let quiet = "serverCnxnFactory=x\nadmin.serverPort=1\nquorum.auth.enableSasl=false";
    assert!(load(quiet).unwrap().1.is_empty());
    assert_eq!(
        load("tikTime=5").unwrap().1,
        ["zoo.cfg:2: tikTime: unknown key, ignored; the nearest known one is tickTime"]
    );
    assert!(load("forceSync=no").unwrap().1[0].contains("always synced"));
    for line in ["quorum.auth.enableSasl=true", "authProvider.1=com.example.Mine", "ssl.crls=true"]
    {
        assert_refused(load(line), "security setting");
    }
}

#[test]
fn a_value_that_would_quietly_do_nothing_is_warned_of() {
    let warnings = |line: &str| {
        load_with(format!("clientPort=1\n{line}").as_bytes(), "", &[("j", "")]).unwrap().1.concat()
    };
    assert_eq!(warnings("4lw.commands.whitelist=MNTR, stmk, *"), "");
    assert!(warnings("4lw.commands.whitelist=stat ruok").contains("\"stat ruok\" is no four"));
    assert!(warnings("java.security.auth.login.config=j").contains("no section \"Server\""));
}

#[test]
fn jvm_flags_apply_unless_the_file_says_otherwise() {
    let flags = "-Xmx1g -Dfile.encoding=x -Djute.maxbuffer=0x10000 -Dzookeeper.snapCount=7 \
                 -Dznode.container.checkIntervalMs=200";
    let (config, warnings) = load_with(b"clientPort=1\nsnapCount=9", flags, &[]).unwrap();
    assert_eq!((config.limits.max_request, config.limits.snap_count), (65536, 9));
    assert_eq!((config.reap_interval, warnings.len()), (Duration::from_millis(200), 0));
}

#[test]
fn a_security_flag_is_never_passed_over() {
    let with = |flags| load_with(b"clientPort=1", flags, &[]);
    assert_refused(with("-Dssl.crls=true"), "unknown security setting");
    assert_refused(with("-Dcom.sun.net.ssl.checkRevocation=true"), "checkRevocation");
    let (config, _) = with("\"-Dzookeeper.sessionRequireClientSASLAuth=true\"").unwrap();
    assert_eq!(config.required_auth, ["sasl"]);
}

#[test]
fn logins_can_be_required() {
    let required = |lines| load(&format!("clientPort=1\n{lines}")).map(|c| c.0.required_auth);
    assert_eq!(required("sessionRequireClientSASLAuth=true").unwrap(), ["sasl"]);
    let both = "enforce.auth.enabled=true\nenforce.auth.schemes=digest, x509";
    assert_eq!(required(both).unwrap(), ["digest", "x509"]);
    assert!(required("enforce.auth.schemes=digest").unwrap().is_empty());
    assert_refused(required("enforce.auth.enabled=true"), "needs enforce.auth.schemes");
}

#[test]
fn purging_is_on_unless_turned_off() {
    assert!(load("clientPort=1").unwrap().0.limits.purge);
    assert!(!load("clientPort=1\nautopurge.purgeInterval=0").unwrap().0.limits.purge);
}

#[test]
fn one_participant_is_standalone_unless_told_otherwise() {
    assert!(load("server.2=a:1:2;3").unwrap().0.membership.is_none());
    assert!(load("server.2=a:1:2;3\nstandaloneEnabled=false").unwrap().0.membership.is_some());
}

#[test]
fn jaas_gives_digest_users_and_keeps_them_secret() {
    let load = |jaas| {
        load_with(b"clientPort=1\njava.security.auth.login.config=j", "", &[("j", jaas)])
            .map(|loaded| loaded.0)
    };
    let config = load(
        "Client { a.Krb5LoginModule required useKeyTab=true; }; // only Server counts\n\
         Server { /* two */ org.apache.zookeeper.server.auth.DigestLoginModule required\n\
         user_ann=\"hun;ter\\\"2\" user_bo=pw; };",
    )
    .unwrap();
    assert!(!format!("{config:?}").contains("hun;ter"));
    let users = [("ann".into(), "hun;ter\"2".into()), ("bo".into(), "pw".into())];
    assert_eq!(config.sasl_users, Some(users.into()));
    assert_eq!(load("").unwrap().sasl_users, None);
    assert_refused(load("Server {\n a.Krb5LoginModule required; };"), "j:2: only org.apache");
    assert_refused(load("Other { m required a=\"b\" };"), "j:1: expected ';'");
}

#[test]
fn a_repointed_file_loads_the_new_membership() {
    let old = b"# caf\xe9\nclientPort=7\nserver.1=a:\\\n 1:2\nserver.2=b:1:2\ntickTime=9";
    let new = Membership { version: Zxid::new(1, 10), ..THREE.parse().unwrap() };
    let (suffix, content) = new.dynamic_file();
    let path = format!("z\\\u{416}.cfg{suffix}");
    let repointed = new.repoint(2, old, &path).unwrap();
    assert!(repointed.ends_with(b".cfg.dynamic.10000000a\n# caf\xe9\ntickTime=9\n"));
    assert_eq!(new.repoint(2, &repointed, &path).unwrap(), repointed);
    let (config, _) = load_with(&repointed, "", &[(&path, &content)]).unwrap();
    assert_eq!((config.membership, config.client_address.unwrap().port), (Some(new), 2181));
}

#[test]
fn a_repointed_file_keeps_clients_to_their_interface() {
    let new: Membership = THREE.parse().unwrap();
    let repointed = new.repoint(2, b"clientPortAddress=127.0.0.1\nclientPort=7", "d").unwrap();
    assert_eq!(new.repoint(2, &repointed, "d").unwrap(), repointed);
    let (config, _) = load_with(&repointed, "", &[("d", THREE)]).unwrap();
    assert_eq!(config.client_address.unwrap().to_string(), "127.0.0.1:2181");
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn what_parses_survives_printing(
        text in r"(server\.[1-3]=(h|\[::1\]):[1-4]:[5-9](:observer)?(;(c:)?[1-9])?,){1,3}(group\.1=1(:2)?(:3)?,(weight\.1=[0-2])?)?"
    ) {
        if let Ok(membership) = text.parse::<Membership>() {
            prop_assert_eq!(membership.to_string().parse(), Ok(membership));
        }
    }

    #[test]
    fn any_text_loads_or_names_its_file(text in r#"(server\.1|tickTime|[ -~é\n\r\\]){0,30}"#) {
        if let Err(error) = load(&format!("clientPort=1\n{text}")) {
            prop_assert!(error.0.starts_with("zoo.cfg"), "{error}");
        }
    }
}
