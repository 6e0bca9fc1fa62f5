//! Joins the summaries of the parts of a campaign.

use std::path::Path;

use serde::Deserialize;

use crate::{Ending, InputError, Seeds, Shard, Summary, input};

/// A summary, and the name of its file for messages.
pub struct Part {
    pub name: String,
    pub summary: Summary,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum MergeError {
    #[error("there is nothing to merge")]
    Nothing,
    #[error("{0} and {1} are not parts of one campaign: they differ in {2}")]
    Unlike(String, String, &'static str),
    #[error("there is a gap: no summary has {0}")]
    Gap(String),
    #[error("there is a gap: {0} was interrupted")]
    Interrupted(String),
    #[error("there is a gap: {0} ran out of time before the end of its seeds")]
    OutOfTime(String),
    #[error("{0} and {1} overlap")]
    Overlap(String, String),
}

impl Part {
    pub fn load(path: &Path) -> Result<Part, InputError> {
        #[derive(Deserialize)]
        #[serde(expecting = "the output of `zoosim run --json`")]
        struct Head {
            format: u32,
        }
        let (name, text) = (path.display().to_string(), input::read(path)?);
        let refuse = |error| InputError::new(&name, format!("not a summary: {error}"));
        let Head { format } = serde_json::from_str(&text).map_err(refuse)?;
        input::check_format(&name, format, Summary::FORMAT)?;
        let summary = serde_json::from_str(&text).map_err(refuse)?;
        Ok(Part { name, summary })
    }

    /// Its seeds, or if it is a shard its index, as a range that the next part has to continue.
    fn span(&self) -> Option<Seeds> {
        self.summary.shard.map(|shard| Seeds::one(shard.index.into())).or(self.summary.seeds)
    }
}

/// Gives what one campaign over all of the seeds would have given. The parts are either all the
/// shards of a campaign, or whole campaigns over ranges of seeds that meet.
pub fn merge(mut parts: Vec<Part>) -> Result<Summary, MergeError> {
    parts.sort_by_key(Part::span);
    for pair in parts.windows(2) {
        check_alike(&pair[0], &pair[1])?;
    }
    let seeds = check_coverage(&parts)?;

    let mut summaries = parts.into_iter().map(|part| part.summary);
    let first = summaries.next().ok_or(MergeError::Nothing)?;
    let mut whole = Summary { seeds, shard: None, ..first };
    for next in summaries {
        if whole.ended == Ending::Failure {
            break;
        }
        if next.ended != Ending::Finished {
            whole.ended = next.ended;
        }
        whole.totals.add(&next.totals);
        whole.failures.extend(next.failures);
        for (sum, more) in whole.scenarios.iter_mut().zip(next.scenarios) {
            sum.runs = sum.runs.saturating_add(more.runs);
            sum.failed = sum.failed.saturating_add(more.failed);
        }
    }
    Ok(whole)
}

fn check_alike(left: &Part, right: &Part) -> Result<(), MergeError> {
    let (a, b) = (&left.summary, &right.summary);
    let inputs = |summary: &Summary| -> Vec<_> {
        summary.scenarios.iter().map(|it| (it.name.clone(), it.checksum)).collect()
    };
    let shards = |summary: &Summary| summary.shard.map(|shard| shard.count);
    let differences = [
        (a.build != b.build, "the build of zoosim"),
        (inputs(a) != inputs(b), "their scenarios"),
        (a.bug != b.bug, "--bug"),
        (a.keep_going != b.keep_going, "--keep-going"),
        (shards(a) != shards(b), "the number of shards"),
        (a.shard.is_some() && a.seeds != b.seeds, "--seeds"),
    ];
    match differences.into_iter().find(|(differs, _)| *differs) {
        Some((_, what)) => Err(MergeError::Unlike(left.name.clone(), right.name.clone(), what)),
        None => Ok(()),
    }
}

/// Returns the seeds of the whole.
fn check_coverage(parts: &[Part]) -> Result<Option<Seeds>, MergeError> {
    let (first, last) = parts.first().zip(parts.last()).ok_or(MergeError::Nothing)?;
    let shard = first.summary.shard;
    let gap = |first: u64, last: u64| match shard {
        Some(Shard { count, .. }) => MergeError::Gap(format!("shard {first}/{count}")),
        None => MergeError::Gap(format!("seeds {}", Seeds { first, last })),
    };
    for pair in parts.windows(2) {
        match pair[0].span().zip(pair[1].span()) {
            Some((a, b)) if a.last < b.first && a.last + 1 == b.first => {}
            Some((a, b)) if a.last < b.first => return Err(gap(a.last + 1, b.first - 1)),
            _ => return Err(MergeError::Overlap(pair[0].name.clone(), pair[1].name.clone())),
        }
    }
    if let Some(part) = parts.iter().find(|part| part.summary.ended == Ending::Interrupt) {
        return Err(MergeError::Interrupted(part.name.clone()));
    }
    let cut_short = |part: &&Part| shard.is_none() && part.summary.ended == Ending::Time;
    if let Some(part) = parts[..parts.len() - 1].iter().find(cut_short) {
        return Err(MergeError::OutOfTime(part.name.clone()));
    }
    if let Some(Shard { index, count }) = shard {
        let missing = if index > 0 { 0 } else { parts.len() as u64 };
        if missing < count.into() {
            return Err(gap(missing, missing));
        }
    }
    let ends = first.summary.seeds.zip(last.summary.seeds);
    Ok(ends.map(|(a, b)| Seeds { first: a.first, last: b.last }))
}
