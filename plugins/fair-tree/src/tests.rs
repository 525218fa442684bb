use slotwise_sdk::Time;
use slotwise_sdk::cluster::{Account, Membership};
use slotwise_sdk::testing::{self, Usage, symbol, with_world};

use super::*;

const DAY: Time = 86_400;

/// Every member has one share, and has this account as their default.
fn account(name: &str, parent: Option<&str>, shares: u32, users: &[&str]) -> Account {
    let member = |user: &&str| Membership { user: symbol(user), shares: 1, is_default: true };
    let members = users.iter().map(member).collect();
    Account { name: symbol(name), parent: parent.map(symbol), shares, members }
}

fn used(user: &'static str, project: &'static str, used: u64) -> Usage {
    Usage { user, project, used, ..Usage::default() }
}

fn job(user: &str, project: &str) -> Job {
    Job { user: symbol(user), project: symbol(project), ..testing::job(1) }
}

/// The rank of a job of each user, with no project.
fn ranks(accounts: &[Account], usage: &[Usage], users: &[&str]) -> String {
    with_world(|world| (world.accounts, world.usage) = (accounts.into(), usage.into()));
    let jobs = Vec::from_iter(users.iter().map(|user| job(user, "")));
    FairTree::default().score(&jobs).expect("the world knows every key");
    let remarks = with_world(|world| std::mem::take(&mut world.remarks));
    Vec::from_iter(remarks.iter().filter_map(|(_, remark)| remark.split(' ').nth(3))).join(" ")
}

#[test]
fn all_users_of_the_better_account_go_before_all_of_the_other() {
    let accounts = [account("p", None, 9, &["a", "b"]), account("q", None, 1, &["c", "d"])];
    let usage = [used("a", "p", 700), used("b", "p", 100), used("c", "q", 200)];
    assert_eq!(ranks(&accounts, &usage, &["a", "b", "c", "d"]), "2 1 4 3");
}

#[test]
fn users_who_tie_share_a_rank_and_the_next_is_skipped() {
    let usage = [used("a", "p", 5), used("b", "p", 5), used("c", "p", 6)];
    let users = ["a", "b", "c"];
    assert_eq!(ranks(&[account("p", None, 1, &users)], &usage, &users), "1 1 3");
}

#[test]
fn the_members_of_accounts_that_tie_are_ranked_together() {
    let accounts = [account("p", None, 1, &["a", "b"]), account("q", None, 3, &["c", "d"])];
    let usage = [used("a", "p", 1), used("b", "p", 9), used("c", "q", 12), used("d", "q", 18)];
    assert_eq!(ranks(&accounts, &usage, &["a", "b", "c", "d"]), "1 4 2 3");
}

#[test]
fn a_user_who_ties_with_an_account_has_the_rank_of_its_best_user() {
    let accounts = [
        account("p", None, 1, &["a"]),
        account("q", Some("p"), 1, &["b", "c"]),
        account("empty", Some("q"), 1, &[]),
    ];
    let usage = [used("a", "p", 10), used("b", "q", 3), used("c", "q", 7)];
    assert_eq!(ranks(&accounts, &usage, &["a", "b", "c"]), "1 1 3");
}

#[test]
fn no_shares_go_after_any_usage_and_no_account_goes_last() {
    let accounts = [account("p", None, 1, &["a"]), account("q", None, 0, &["b"])];
    let usage = [used("a", "p", 1000), used("c", "", 1)];
    assert_eq!(ranks(&accounts, &usage, &["a", "b", "c", "d"]), "1 2 4 3");
}

#[test]
fn usage_counts_whatever_its_project_and_whoever_has_left() {
    let accounts = [account("p", None, 1, &["a"]), account("q", None, 1, &["b"])];
    for usage in [used("a", "", 1), used("a", "old", 1), used("gone", "p", 1)] {
        assert_eq!(ranks(&accounts, &[usage], &["a", "b"]), "2 1");
    }
    let usage = [used("a", "x", 2), used("a", "y", 2), used("b", "x", 3)];
    assert_eq!(ranks(&[], &usage, &["a", "b", "c"]), "3 2 1");
}

#[test]
fn usage_decays_and_running_jobs_count() -> Result {
    with_world(|world| {
        world.now = 14 * DAY + 100;
        world.usage = vec![used("a", "", 396)];
        world.running = vec![(job("b", ""), 14 * DAY)];
    });
    let jobs = [job("a", ""), job("b", "")];
    assert_eq!(FairTree::default().score(&jobs)?, [1.0, 0.5]);
    assert_eq!(FairTree { half_life_days: 0.0 }.score(&jobs)?, [0.5, 1.0]);
    Ok(())
}
