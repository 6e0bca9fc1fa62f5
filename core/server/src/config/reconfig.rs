//! Which memberships can work, and the one that a reconfig request asks for.

use std::collections::{BTreeMap, BTreeSet};

use super::error::{ConfigError, ensure, fail, number};
use super::membership_text::items;
use super::{Config, Membership};

/// Far above any real ensemble. Every server keeps a connection to every voter.
const MAX_MEMBERS: usize = 255;

/// The strings of a reconfig request. `None` is null on the wire.
#[derive(Clone, Copy, Debug, Default)]
pub struct Reconfig<'a> {
    pub joining: Option<&'a str>,
    pub leaving: Option<&'a str>,
    /// If present, the other two are ignored.
    pub new_members: Option<&'a str>,
}

impl Membership {
    /// What `request` makes of this membership. Every error is a BadArguments.
    /// The result keeps this version until the caller gives it the transaction's zxid.
    pub fn apply(&self, request: Reconfig<'_>, config: &Config) -> Result<Membership, ConfigError> {
        let next = match request.new_members {
            Some(text) => Membership { version: self.version, ..text.parse()? },
            None => self.edit(request.joining.unwrap_or(""), request.leaving.unwrap_or(""))?,
        };
        next.validate()?;
        ensure!(
            config.multi_address || next.members.values().all(|member| member.quorum.len() == 1),
            "several addresses for one server need multiAddress.enabled=true"
        );
        ensure!(
            !config.standalone_enabled || next.voters().count() >= 2,
            "an ensemble keeps two voters unless standaloneEnabled=false"
        );
        Ok(next)
    }

    fn edit(&self, joining: &str, leaving: &str) -> Result<Membership, ConfigError> {
        ensure!(self.groups.is_empty(), "an ensemble with groups needs the full list of members");
        let mut next = self.clone();
        for id in items(leaving) {
            next.members.remove(&number(id)?);
        }
        ensure!(items(joining).all(|item| item.starts_with("server.")), "only servers can join");
        let mut joiners = Membership::default();
        joiners.set_all(joining)?;
        for (id, member) in joiners.members {
            ensure!(member.client.is_some(), "server.{id} needs a client port to join");
            next.members.insert(id, member);
        }
        Ok(next)
    }

    pub fn validate(&self) -> Result<(), ConfigError> {
        ensure!(self.members.len() <= MAX_MEMBERS, "there are more than {MAX_MEMBERS} servers");
        ensure!(self.voters().next().is_some(), "no server is a participant");
        self.validate_addresses()?;
        self.validate_groups()
    }

    fn validate_addresses(&self) -> Result<(), ConfigError> {
        let mut owners = BTreeMap::new();
        for (id, member) in &self.members {
            for (quorum, election) in member.quorum.iter().zip(&member.election) {
                ensure!(quorum != election, "server.{id} has one port for quorum and election");
                for address in [quorum, election].into_iter().filter(|a| !a.is_wildcard()) {
                    if let Some(other) = owners.insert((&address.host, address.port), id) {
                        fail!("server.{other} and server.{id} both use {address}");
                    }
                }
            }
        }
        Ok(())
    }

    fn validate_groups(&self) -> Result<(), ConfigError> {
        if self.groups.is_empty() {
            ensure!(self.weights.is_empty(), "weights need groups: add group.1=ID:ID:...");
            return Ok(());
        }
        let mut grouped = BTreeSet::new();
        for id in self.groups.values().flatten() {
            ensure!(grouped.insert(*id), "server.{id} is named twice in the groups");
        }
        for id in grouped.iter().chain(self.weights.keys()) {
            ensure!(self.members.contains_key(id), "server.{id} has a group or weight but no line");
        }
        for id in self.voters() {
            ensure!(grouped.contains(&id), "server.{id} is in no group");
        }
        ensure!(self.is_quorum(|_| true), "every participant has weight 0");
        Ok(())
    }
}
