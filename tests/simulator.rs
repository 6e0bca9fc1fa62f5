//! The simulator's commands, as scripts see them: exit status, JSON and files.

#![cfg(feature = "sim")]

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use serde_json::Value;
use tempfile::TempDir;

/// A working directory.
struct Shell(TempDir);

struct Ran {
    out: String,
    err: String,
}

impl Shell {
    fn new() -> Shell {
        Shell(TempDir::new().unwrap())
    }

    fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_zoosim"));
        command.args(line.split(' ')).current_dir(&self.0);
        command
    }

    #[track_caller]
    fn run(&self, line: &str, status: i32) -> Ran {
        let output = self.command(line).output().unwrap();
        let [out, err] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
        assert_eq!(output.status.code(), Some(status), "{line}\n{out}\n{err}");
        Ran { out, err }
    }

    #[track_caller]
    fn json(&self, line: &str, status: i32) -> Value {
        serde_json::from_str(&self.run(&format!("{line} --json"), status).out).unwrap()
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    fn write(&self, name: &str, text: &str) {
        fs::write(self.0.path().join(name), text).unwrap();
    }
}

#[test]
fn a_passing_campaign_has_every_key() {
    let summary = Shell::new().json("run reference --seeds 3..5", 0);
    assert_eq!((&summary["runs"], &summary["failed"]), (&2.into(), &0.into()));
    for key in ["ops", "writes", "sim_seconds", "elections"] {
        assert!(summary[key].as_f64().unwrap() > 0.0, "{key}");
    }
    assert_eq!(summary["faults"]["crash"], 2);
    assert_eq!(summary["marks"]["rollover"], 0);
    assert_eq!(summary["digest"].as_str().unwrap().len(), 16);
    assert_eq!(summary["failures"], Value::Array(Vec::new()));
}

#[test]
fn a_failure_is_shrunk_saved_and_replayed() {
    let shell = Shell::new();
    let summary = shell.json("run --bug ZK-1412 --seeds 0..5000 --junit junit.xml", 1);
    let failure = &summary["failures"][0];
    let (file, property) = (failure["file"].as_str().unwrap(), &failure["property"]);
    assert_eq!(summary["runs"], failure["seed"].as_u64().unwrap() + 1);
    assert_eq!(failure["scenario"], "swarm");
    assert!(failure["ops"].as_u64() < failure["original_ops"].as_u64());
    assert!(failure["faults"].as_u64() <= failure["original_faults"].as_u64());
    assert!(shell.read("junit.xml").contains(&format!("type={property}")));

    assert_eq!(shell.json(&format!("run {file}"), 1)["failures"][0]["message"], failure["message"]);
    let by_seed = format!("replay swarm --seed {} --bug ZK-1412", failure["seed"]);
    assert_eq!(shell.json(&by_seed, 1)["failures"][0]["property"], *property);
    let told = shell.run(failure["replay"].as_str().unwrap().trim_start_matches("zoosim "), 1);
    assert!(told.out.contains(failure["message"].as_str().unwrap()) && told.err.is_empty());
    assert!(shell.run(&format!("replay {file} --bug none"), 0).err.is_empty());

    let digest = shell.json(&format!("replay {file}"), 1)["digest"].to_string();
    shell.write("stale.toml", &shell.read(file).replace(&digest, "'0'"));
    assert!(shell.run("replay stale.toml", 1).err.contains("no longer matches"));
}

#[test]
fn a_failure_that_cannot_be_saved_is_still_reported() {
    let shell = Shell::new();
    shell.write("taken", "");
    let ran = shell.run("run --bug ZK-1412 --seeds 0..5000 --no-shrink --out taken", 1);
    assert!(ran.err.contains("cannot write") && ran.out.contains("zoosim replay swarm --seed"));
}

#[test]
fn looking_at_a_run_does_not_change_it() {
    let shell = Shell::new();
    let digest = shell.json("run reference --seed 9", 0)["digest"].clone();
    let traced =
        shell.run("replay reference --seed 9 --trace trace --history h.jsonl --html p --json", 0);
    assert_eq!(serde_json::from_str::<Value>(&traced.out).unwrap()["digest"], digest);
    assert!(traced.err.contains("s  server 1"), "{}", traced.err);
    shell.run("check h.jsonl", 0);

    let stopped = shell.json("replay reference --seed 9 --until 9s", 0);
    assert_eq!(stopped["sim_seconds"], 9.0);
    let servers = stopped["servers"].as_array().unwrap();
    assert_eq!(servers.iter().filter(|server| server["activity"] == "down").count(), 1);
}

#[test]
fn a_story_sets_the_evidence_and_the_promise_against_what_broke() {
    let shell = Shell::new();
    let failure = &shell.json("run --bug ZK-3911 --seeds 0..5000", 1)["failures"][0];
    let file = failure["file"].as_str().unwrap();
    let story = shell.run(&format!("replay {file}"), 1).out;
    let observed = format!("  observed  {}", failure["message"].as_str().unwrap());
    for part in
        ["leads epoch 1", "s  * server", " proposes 0x", "s  ! I", "  expected  ", &observed]
    {
        assert!(story.contains(part), "{part}\n{story}");
    }
    let full = shell.run(&format!("replay {file} --full"), 1).out;
    assert!(full.contains("looks for a leader") && !story.contains("looks for a leader"));
    assert!(shell.read(&file.replace(".toml", ".html")).contains("PROPOSE 0x"));
    assert!(shell.read("zoosim-out/campaign.html").contains(failure["replay"].as_str().unwrap()));
}

/// A failure file of three servers, and of one client at the leader that takes these steps.
fn case(faults: &str, steps: &[String]) -> String {
    format!(
        "format = 1
        found = {{ build = \"\\u001b[2J\", scenario = 'cut', seed = 0, property = 'C1', message = '', digest = '0', original_faults = 0, original_ops = 0 }}
        [plan]
        duration = '3s'
        ensemble.servers = [{{ id = 1 }}, {{ id = 2 }}, {{ id = 3 }}]
        faults = [{faults}]
        clients = [{{ id = 1, server = 3, timeout = '10s', window = 1, steps = [{}] }}]",
        steps.join(", ")
    )
}

fn create(at: &str, path: &str) -> String {
    format!(
        "{{ at = '{at}', send = {{ op = 'create', path = '{path}', data = 'v', flags = 0, via = 'create' }} }}"
    )
}

#[test]
fn a_story_tells_a_fault_before_what_it_causes() {
    let shell = Shell::new();
    let faults = "{ do = 'stop', target = 1, at = '1s', for = '100ms' }, \
                  { do = 'disk-error', target = 2, at = '2s', for = '900ms' }";
    shell.write("case.toml", &case(faults, &[create("2100ms", "/a")]));
    let story = shell.run("replay case.toml --until 3s", 0).out;
    let place = |part| story.find(part).unwrap_or_else(|| panic!("{part}\n{story}"));
    assert!(place("stop strikes server 1") < place("server 1 leaves server 3"), "{story}");
    assert!(place("disk-error strikes server 2") < place("server 2 fails to "), "{story}");
}

#[test]
fn no_view_of_a_run_shows_a_secret_or_steers_the_terminal() {
    let shell = Shell::new();
    let steps = [
        "{ at = '1s', send = { op = 'auth', scheme = 'digest', credentials = 'bob:hunter2' } }".into(),
        create("1s", "/\u{202e}a"),
        "{ at = '1s', send = { op = 'setAcl', path = '/', acl = [{ perms = 31, scheme = 'digest', id = 'bob:hunter3' }, { perms = 31, scheme = 'world', id = 'anyone' }], version = -1 } }".into(),
    ];
    shell.write("case.toml", &case("", &steps));
    let all = shell.run("replay case.toml --full --trace trace --html page.html", 0);
    let stopped = shell.run("replay case.toml --until 2s", 0).out;
    assert!(
        all.err.contains("setACL / [digest:bob:cdrwa") && all.err.contains("no longer matches")
    );
    assert!(
        all.err.contains("server 3  TRACE disk: sync") && all.err.contains("bytes to client 1")
    );
    assert!(stopped.contains(r"/\u{202e}a"), "{stopped}");
    for text in [&all.out, &all.err, &stopped, &shell.read("page.html")] {
        // The second is the same word as a list of bytes, and the third is any raw record.
        for secret in ["hunter", "104, 117, 110", r"\0\0\0", "\u{1b}"] {
            assert!(!text.contains(secret), "{secret}\n{text}");
        }
    }
}

#[test]
fn until_shows_what_a_server_that_was_cut_off_lacks() {
    let shell = Shell::new();
    let steps = [create("500ms", "/early"), create("1500ms", "/late")];
    shell.write("cut.toml", &case("{ do = 'partition', target = 1, at = '1s' }", &steps));
    let out = shell.run("replay cut.toml --until 2s", 0).out;
    let rows: Vec<_> =
        out.lines().map(|row| row.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    for row in [
        "0x100000002 applied applied applied create /early = v",
        "≠ 0x100000003 - applied applied create /late = v",
        "tree server 1 at 0x100000002 servers 2, 3 at 0x100000003",
        "≠ /late - v, version 0",
        "/early v, version 0 v, version 0",
        "1 following 1 0x100000002 0x100000002 intact; epoch 1; log to 0x100000002",
    ] {
        assert!(rows.iter().any(|it| it == row), "{row}\n{out}");
    }
}

#[test]
fn a_summary_counts_each_run_and_reply_in_its_service() {
    let shell = Shell::new();
    let mut summary = shell.json("run reference --seeds 0..2", 0);
    let counts = |key: &str| summary["service"][key].as_object().unwrap().iter();
    let sum = |key| counts(key).map(|(_, count)| count.as_u64().unwrap()).sum::<u64>();
    assert_eq!(summary["ops"], sum("read_micros") + sum("write_micros"));
    assert_eq!((sum("availability_percent"), sum("run_p99_micros")), (2, 2));
    // Each run loses its leader twice, for well under a second.
    assert!(counts("availability_percent").all(|(it, _)| it.parse::<u64>().unwrap() > 90));

    summary.as_object_mut().unwrap().remove("service");
    shell.write("first-release.json", &summary.to_string());
    shell.run("merge first-release.json --html page.html", 0);
    assert!(!shell.read("page.html").contains("Availability and latency"));
}

#[test]
fn merge_prints_what_one_run_would() {
    let shell = Shell::new();
    for index in 0..2 {
        let shard = shell.run(&format!("run --seeds 0..9 --shard {index}/2 --json"), 0);
        shell.write(&format!("{index}.json"), &shard.out);
    }
    let whole = shell.run("run --seeds 0..9 --json", 0).out;
    assert_eq!(shell.run("merge 1.json 0.json --json", 0).out, whole);
    assert!(shell.run("merge 0.json", 2).err.contains("shard 1/2"));
    assert!(shell.run("merge 0.json 0.json 1.json", 2).err.contains("overlap"));
}

#[test]
fn bad_usage_exits_with_2_and_names_the_cause() {
    let shell = Shell::new();
    shell.write("bad.toml", "[ensemble]\nvoters = 0\n");
    for (line, cause) in [
        ("run partitons", "Did you mean `partitions`?"),
        ("run --bug ZK-1145", "Did you mean `ZK-1154`?"),
        ("run bad.toml", "bad.toml, line 2"),
        ("run missing.toml", "missing.toml"),
        ("run calm calm", "same name"),
        ("run --seeds 5..5", "empty"),
        ("run --shard 2/2", "less than N"),
        ("run --jobs 0", "--jobs"),
        ("run --junit bad.toml/junit.xml", "cannot write"),
        ("run --html bad.toml/page.html", "cannot write"),
        ("replay calm --seed 1 --html bad.toml/page.html", "cannot write"),
        ("replay swarm", "--seed"),
        ("replay swarm --seed 1 --trace =x=", "--trace"),
        ("merge bad.toml", "not a summary"),
    ] {
        let ran = shell.run(line, 2);
        assert!(ran.err.contains(cause) && ran.out.is_empty(), "{line}: {}", ran.err);
    }
}

#[test]
fn lists_have_ids() {
    for (what, id) in [("scenarios", "swarm"), ("bugs", "ZK-1154"), ("marks", "torn-tail")] {
        let list = Shell::new().json(&format!("list {what}"), 0);
        assert!(list.as_array().unwrap().iter().any(|item| item["id"] == id));
    }
}

#[test]
fn hunt_prints_a_table_and_keeps_regressions_fresh() {
    let shell = Shell::new();
    assert!(shell.run("hunt ZK-1412 --starts 1 --for 1h", 0).out.contains("| 1/1 |"));
    let refresh = || shell.run("hunt ZK-1412 --refresh cases --for 1h", 0).out;
    assert!(refresh().contains("replaced"));
    assert!(refresh().contains("unchanged"));
    shell.run("run cases", 1);
    shell.run("run cases --bug none", 0);
}

#[test]
fn ctrl_c_gives_the_summary_so_far() {
    let shell = Shell::new();
    let mut command = shell.command("run calm --for 1h --jobs 1 --json");
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let progress = BufReader::new(child.stderr.take().unwrap()).lines().next().unwrap().unwrap();
    let kill = Command::new("sh").args(["-c", &format!("kill -INT {}", child.id())]).status();
    let output = child.wait_with_output().unwrap();
    assert!(kill.unwrap().success() && !progress.contains(char::is_control));
    let summary: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!((output.status.code(), &summary["ended"]), (Some(130), &"interrupt".into()));
}

#[test]
#[ignore = "builds the simulator again with the other profile"]
fn debug_and_release_builds_give_one_digest() {
    let other = if cfg!(debug_assertions) { "release" } else { "dev" };
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["run", "--locked", "--profile", other, "--package", "zoosim-search"]);
    cargo.args(["--example", "summary", "--", "0..100", "swarm", "reference"]);
    let printed = cargo.stderr(Stdio::inherit()).output().unwrap().stdout;
    let mut theirs: Value = serde_json::from_slice(&printed).unwrap();
    let ours = Shell::new().json("run swarm reference --seeds 0..100", 0);
    assert!(theirs["runs"] == 200 && theirs["digest"].is_string(), "{theirs}");
    // Only the command knows its commit.
    theirs["build"] = ours["build"].clone();
    assert_eq!(theirs, ours);
}

#[test]
fn profile_repeats_exactly_and_fails_against_a_better_baseline() {
    let shell = Shell::new();
    let saved = shell.json("profile --in-flight 32 --save base.json", 0);
    assert_eq!(saved["loads"][0]["stages"].as_object().unwrap().len(), 6);
    let again = shell.json("profile --baseline base.json --tolerance 0", 0);
    assert_eq!(again["loads"], saved["loads"]);

    fs::write(shell.0.path().join("slow.toml"), "[disk]\nsync_latency = \"2ms\"").unwrap();
    let slower = shell.run("profile slow.toml --baseline base.json --html page.html", 1).out;
    assert!(slower.contains("! +") && slower.contains("another setup"), "{slower}");
    assert!(fs::read_to_string(shell.0.path().join("page.html")).unwrap().contains("regressions"));
    shell.run("profile --baseline base.json --fsync 100us --tolerance 500", 0);

    let newer = saved.to_string().replace("\"zoosim_profile\":1", "\"zoosim_profile\":2");
    fs::write(shell.0.path().join("newer.json"), newer).unwrap();
    assert!(shell.run("profile --baseline newer.json", 2).err.contains("format 2"));
    shell.run("profile --baseline base.json --in-flight 8", 2);
}

#[test]
fn flame_graph_names_the_real_servers_code() {
    let shell = Shell::new();
    shell.run("profile --in-flight 256 --flamegraph cpu.svg --for 2s", 0);
    let svg = fs::read_to_string(shell.0.path().join("cpu.svg")).unwrap();
    for name in ["leader (", "followers (", "zoosim_host::", "zoosim_server::"] {
        assert!(svg.contains(&format!("<title>{name}")), "{name}");
    }
}

#[test]
fn files_of_format_1_still_open() {
    let shell = Shell::new();
    let fixtures = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures");
    std::os::unix::fs::symlink(fixtures, shell.0.path().join("old")).unwrap();
    assert_eq!(shell.json("replay old/failure-1.toml", 1)["failures"][0]["property"], "C5");
    assert!(shell.run("check old/history-1.jsonl", 1).out.contains("C5"));
    let merged = shell.json("merge old/summary-1-shard-0.json old/summary-1-shard-1.json", 0);
    assert_eq!(merged["runs"], 2);
}
