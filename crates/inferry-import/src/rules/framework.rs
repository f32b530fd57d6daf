//! The signatures of a framework's ops, through all their versions.

use std::collections::BTreeMap;

use inferry_ir::Signature;
use inferry_proto::nd4j::MapperDeclaration;

use crate::Result;
use crate::error::invalid;

/// The signatures of a framework's ops. A signature is parsed only when a model uses it.
pub struct Framework {
    name: &'static str,
    domains: BTreeMap<&'static str, BTreeMap<&'static str, History>>,
}

/// The versions of one op, oldest first.
#[derive(Default)]
pub(super) struct History(Vec<Version>);

struct Version {
    since: i64,
    legacy: bool,
    signature: &'static str,
}

impl Framework {
    /// Indexes lines of the form `DOMAIN SINCE STATUS SIGNATURE`; those starting with `#` are
    /// comments. The framework's own domain is `-`. The status is `current`, or `legacy` for a
    /// version so old that a declaration covers it only by naming it in `sinceVersion`.
    pub fn new(name: &'static str, signatures: &'static str) -> Result<Framework> {
        let mut framework = Framework { name, domains: BTreeMap::new() };
        for line in signatures.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
            let (domain, op, version) = split(line).ok_or_else(|| {
                invalid!("expected DOMAIN SINCE STATUS SIGNATURE, found {line:?}")
            })?;
            let History(versions) =
                framework.domains.entry(domain).or_default().entry(op).or_default();
            versions.insert(versions.partition_point(|old| old.since < version.since), version);
        }
        Ok(framework)
    }

    /// The name that declarations give as `frameworkName`.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// The last version in which an op of this domain changed, if the domain is known.
    #[cfg(feature = "onnx")]
    pub(crate) fn newest_version(&self, domain: &str) -> Option<i64> {
        self.domains.get(domain)?.values().flat_map(History::changes).max()
    }

    /// The signature that an op has in one version of its domain.
    pub fn signature(&self, domain: &str, op: &str, version: i64) -> Result<Option<Signature>> {
        self.history(domain, op).unwrap_or(History::NONE).signature(version)
    }

    /// The domain and name of every op, with each version in which it changed.
    pub fn versions(&self) -> impl Iterator<Item = (&str, &str, i64)> {
        self.domains.iter().flat_map(|(domain, ops)| {
            ops.iter()
                .flat_map(|(op, history)| history.changes().map(|since| (*domain, *op, since)))
        })
    }

    /// The names of one domain's ops.
    pub(super) fn ops(&self, domain: &str) -> impl Iterator<Item = &str> {
        self.domains.get(domain).into_iter().flat_map(|ops| ops.keys().copied())
    }

    pub(super) fn history(&self, domain: &str, op: &str) -> Option<&History> {
        self.domains.get(domain)?.get(op)
    }
}

fn split(line: &'static str) -> Option<(&'static str, &'static str, Version)> {
    let mut fields = line.splitn(4, ' ');
    let domain = fields.next().map(|domain| if domain == "-" { "" } else { domain })?;
    let since = fields.next()?.parse().ok()?;
    let legacy = fields.next()? == "legacy";
    let signature = fields.next()?;
    Some((domain, signature.split_once('(')?.0, Version { since, legacy, signature }))
}

impl History {
    /// That of an op with no known signature.
    pub(super) const NONE: &History = &History(Vec::new());

    pub(super) fn changes(&self) -> impl Iterator<Item = i64> {
        self.0.iter().map(|version| version.since)
    }

    pub(super) fn signature(&self, version: i64) -> Result<Option<Signature>> {
        Ok(self.at(version).map(|version| version.signature.parse()).transpose()?)
    }

    /// Whether `declaration` is for this version of the op.
    pub(super) fn is_covered(&self, version: i64, declaration: &MapperDeclaration) -> bool {
        let has_begun = match declaration.since_version {
            0 => self.0.is_empty() || self.at(version).is_some_and(|found| !found.legacy),
            since => since <= version,
        };
        has_begun && (declaration.until_version == 0 || version <= declaration.until_version)
    }

    fn at(&self, version: i64) -> Option<&Version> {
        self.0.iter().rfind(|candidate| candidate.since <= version)
    }
}
