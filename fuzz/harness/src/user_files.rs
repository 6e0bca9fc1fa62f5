//! Failure files, scenarios and `zoo.cfg`. What is accepted must be fit for use.

use std::path::Path;

use zoosim_search::{Content, Source};
use zoosim_server::config::{Config, Membership, Properties};

pub fn run(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    match Source::parse("input", &text).map(|source| source.content) {
        Ok(Content::Case(case)) => {
            Source::parse("again", &case.to_toml().expect("it is TOML")).expect("it reads back");
        }
        Ok(Content::Scenario(scenario)) => {
            scenario.plan(0).validate().expect("a scenario gives valid plans");
        }
        _ => {}
    }
    if let Ok(membership) = text.parse::<Membership>() {
        assert_eq!(membership.to_string().parse::<Membership>().ok(), Some(membership));
    }
    // After a form feed comes the content of any file that `zoo.cfg` names, but for `myid`.
    let mut files = input.split(|&byte| byte == b'\x0c');
    let [zoo_cfg, named, myid] = [(); 3].map(|()| files.next().unwrap_or(b"1"));
    let mut keys = Properties::default();
    if keys.add_file("zoo.cfg", zoo_cfg).is_ok() {
        let read = |path: &Path| Ok(if path.ends_with("myid") { myid } else { named }.to_vec());
        _ = (Config::from_properties(&mut keys, "data".as_ref(), &read), keys.finish());
    }
}
