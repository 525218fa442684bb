//! The daemon's dealings with its keeper.

use slotwise_engines::local::keeper::News;

use super::Daemon;
use crate::trouble::Trouble;

impl Daemon {
    pub(super) fn on_keeper_news(&mut self, news: News) {
        match news {
            News::Connected(link) => {
                self.executors.link_keeper(link);
                self.on_keeper_answering();
            }
            News::Disconnected => self.executors.unlink(),
            News::Silent(why) => {
                self.executors.set_silent(true);
                self.shared.set_trouble(Trouble::Keeper, Some(why.to_string()));
            }
            News::Answers => self.on_keeper_answering(),
            News::Exited(exit) => {
                self.executors.acknowledge_exit(exit.attempt);
                self.on_exit(&exit);
            }
            News::Unstarted(run, cause) => {
                self.executors.acknowledge_unstarted(run);
                if self.controller.on_unstarted(run, self.shared.now()) {
                    self.pace.hasten();
                }
                // One that was called off has ended instead.
                if self.controller.state().retry_pause(run.job()).is_some() {
                    self.executors.warn_of_unstarted(run, &cause);
                }
            }
        }
    }

    fn on_keeper_answering(&mut self) {
        self.executors.set_silent(false);
        self.shared.set_trouble(Trouble::Keeper, None);
        // It must catch up before it hears of anything new, or it would take that for lost.
        self.write();
    }
}
