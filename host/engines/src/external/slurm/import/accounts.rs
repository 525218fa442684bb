//! Associations as a tree of accounts.

use std::collections::{BTreeMap, HashMap};

use serde::Serialize;

use super::{Entry, LeftOut, Result, SlurmSite, Toml};

/// The account at the top of Slurm's tree, and the user who is in it.
pub(super) const ROOT: &str = "root";

#[derive(Serialize)]
struct Member<'a> {
    user: &'a str,
    shares: u32,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    default: bool,
}

impl SlurmSite {
    /// A saved table may have those of other clusters too.
    pub(super) fn own_associations(&self) -> impl Iterator<Item = &Entry> {
        let own = self.settings.text("ClusterName");
        let is_own = move |entry: &&Entry| {
            entry.text("Cluster").zip(own).is_none_or(|(its, own)| its.eq_ignore_ascii_case(own))
        };
        self.associations.iter().filter(is_own)
    }
}

/// `physics`, or `ada in physics`.
pub(super) fn name_of(association: &Entry) -> String {
    match ["User", "Account"].map(|key| association.name(key)) {
        ["", account] => account.into(),
        [user, account] => format!("{user} in {account}"),
    }
}

pub(super) fn write(site: &SlurmSite, toml: &mut Toml, left_out: &mut LeftOut) -> Result<()> {
    if !site.associations.is_empty() && site.own_associations().next().is_none() {
        left_out.add("the associations, since none is of the cluster that ClusterName names");
    }
    let defaults = site.users.iter().map(|user| (user.name("User"), user.name("Def Acct")));
    let (defaults, mut accounts) = (HashMap::<_, _>::from_iter(defaults), BTreeMap::new());
    let mut members = HashMap::<&str, BTreeMap<&str, Member<'_>>>::new();
    for entry in site.own_associations() {
        let [account, user] = ["Account", "User"].map(|key| entry.name(key));
        let shares = match entry.lists("Share", "parent") {
            true => {
                left_out.add_for("shares of `parent`, which count as 1", &name_of(entry));
                1
            }
            false => entry.number("Share")?.unwrap_or(1),
        };
        if user.is_empty() {
            accounts.insert(account, (entry, shares));
        } else if (account, user) != (ROOT, ROOT) {
            let member = Member { user, shares, default: defaults.get(user) == Some(&account) };
            members.entry(account).or_default().entry(user).or_insert(member);
        }
    }
    for (&account, &(entry, shares)) in &accounts {
        let members = Vec::from_iter(members.remove(account).unwrap_or_default().into_values());
        let parent = Some(entry.name("ParentName")).filter(|it| !it.is_empty() && *it != ROOT);
        if account == ROOT && members.is_empty() {
            continue;
        }
        toml.table(&["accounts", account]);
        match parent {
            Some(parent) if accounts.contains_key(parent) => toml.set("parent", &parent)?,
            Some(_) => {
                left_out.add_for("the parents of these accounts, which are not listed", account)
            }
            None => {}
        }
        // The users of the root compete with the accounts at the top.
        let together = members.iter().map(|it| it.shares).fold(0, u32::saturating_add);
        toml.set("shares", &if account == ROOT { together } else { shares })?;
        toml.set_list("members", &members)?;
    }
    for account in BTreeMap::from_iter(members).into_keys() {
        left_out.add_for("the users of these accounts, which are not listed", account);
    }
    Ok(())
}
