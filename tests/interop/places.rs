//! Ways to get code onto another thread, for the tests of what it sees there.

use tines::{fork_join, join};

use crate::common::{Flag, JoinKind, wait_for_thief};

/// Where a join can end up running its child.
#[derive(Clone, Copy, Debug)]
pub enum ExecutionSite {
    StolenFork,
    StolenChild,
    /// Stolen in turn from a thief.
    Grandchild,
    /// Woken while its sibling blocks, and so polled by another thread.
    WokenChild,
    /// Taken by the thread that stands in while its joiner blocks.
    BesideBlocker,
    OneOfMany,
    ScopedSpawn,
}

impl ExecutionSite {
    pub const ALL: [Self; 7] = [
        Self::StolenFork,
        Self::StolenChild,
        Self::Grandchild,
        Self::WokenChild,
        Self::BesideBlocker,
        Self::OneOfMany,
        Self::ScopedSpawn,
    ];

    /// Runs `probe` there.
    pub async fn run<T: Send>(self, probe: impl FnOnce() -> T + Send) -> T {
        let started = Flag::new();
        let probe = || {
            started.set();
            probe()
        };
        match self {
            Self::StolenFork => JoinKind::Sync.join_stolen(|| (), probe).await.1,
            Self::StolenChild => JoinKind::Async.join_stolen(|| (), probe).await.1,
            Self::Grandchild => {
                JoinKind::Sync.join_stolen(|| (), || fork_join(|| started.block(), probe).1).await.1
            }
            Self::WokenChild => {
                let (asleep, woken) = (Flag::new(), Flag::new());
                let sleeper = async {
                    let mut wake = std::pin::pin!(woken.suspend());
                    assert!(futures::poll!(&mut wake).is_pending());
                    asleep.set();
                    futures::pending!();
                    probe()
                };
                let waker = async {
                    wait_for_thief(&asleep);
                    woken.set();
                    started.block();
                };
                join(waker, sleeper).await.1
            }
            Self::BesideBlocker => fork_join(|| started.block(), probe).1,
            Self::OneOfMany => {
                let started = &started;
                let children = [None, None, Some(probe)].map(|probe| async move {
                    let output = probe.map(|probe| probe());
                    started.block();
                    output
                });
                tines::join_all(children).await.pop().flatten().unwrap()
            }
            Self::ScopedSpawn => {
                let mut output = None;
                tines::scope(|scope| {
                    scope.spawn(|| output = Some(probe()));
                    started.block();
                });
                output.unwrap()
            }
        }
    }
}
