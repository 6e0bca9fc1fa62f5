//! The two files that mirror a reconfiguration: the new membership, and `zoo.cfg` pointing at it.

use std::collections::BTreeSet;

use super::properties::{decode, fold, pairs};
use super::{ConfigError, Membership, ServerId};

impl Membership {
    /// What to add to the name of `zoo.cfg`, and the content. The version is in the name alone.
    pub fn dynamic_file(&self) -> (String, String) {
        let mut text = self.to_string();
        text.truncate(text.rfind("version=").expect("the last line is the version"));
        (format!(".dynamic.{:x}", self.version.0), text)
    }

    /// The `zoo.cfg` of server `id`, with the file at `path` in place of the lines that it replaces.
    /// Other lines and comments stay as they are.
    pub fn repoint(
        &self,
        id: ServerId,
        zoo_cfg: &[u8],
        path: &str,
    ) -> Result<Vec<u8>, ConfigError> {
        let old = decode(zoo_cfg);
        let pairs = pairs(&old)?;
        let listed = self.members.get(&id).and_then(|own| own.client.as_ref());
        // A line that names no interface must not widen the one that the file names.
        let names_interface = pairs.iter().any(|pair| fold(&pair.1) == "clientportaddress");
        let narrowed = listed.filter(|listed| listed.is_wildcard() && names_interface);
        let replaced = |key: &str| match key {
            "dynamicconfigfile" | "peertype" => true,
            "clientport" => listed.is_some(),
            "clientportaddress" => listed.is_some() && narrowed.is_none(),
            _ => Membership::owns_key(key),
        };
        let starts: BTreeSet<_> =
            pairs.iter().filter(|p| replaced(&fold(&p.1))).map(|p| p.0).collect();

        // New lines go first, where no backslash can join them to another.
        let mut new = format!("dynamicConfigFile={}\n", escape(path));
        new.extend(narrowed.map(|listed| format!("clientPort={}\n", listed.port)));
        let mut continued = false;
        for (number, line) in (1..).zip(old.trim_end_matches('\n').lines()) {
            if continued || starts.contains(&number) {
                continued = (line.len() - line.trim_end_matches('\\').len()) % 2 == 1;
            } else {
                new.extend([line, "\n"]);
            }
        }
        Ok(match encoding_rs::Encoding::for_bom(zoo_cfg) {
            Some(_) => format!("\u{feff}{new}").into_bytes(),
            None => encoding_rs::WINDOWS_1252.encode(&new).0.into_owned(),
        })
    }
}

fn escape(value: &str) -> String {
    let escape = |unit: u16| match u8::try_from(unit) {
        Ok(byte @ (b' '..=b'[' | b']'..=b'~')) => char::from(byte).to_string(),
        _ => format!("\\u{unit:04x}"),
    };
    value.encode_utf16().map(escape).collect()
}
