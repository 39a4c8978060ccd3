//! What a seed chooses before its history begins. Each history has only some kinds of fault, and
//! more of those: all kinds at once would mostly hide each other.

use std::time::Duration;

use agentrun::journal::Until;
use serde_json::{Value, json};
use strum::VariantArray;

use crate::{
    dice::Dice,
    model::Script,
    obstacle::{Obstacle, Verb},
    program::{self, Fan, Op},
    schedule::Cron,
    tally::{Fault, Mishap, SERVICES, Service},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, VariantArray)]
pub enum Theme {
    Storm,
    /// Outages of the operator, the API server and the store, one at a time, which must cost nothing.
    Outages,
    /// A storm over one run, beside another that it must leave alone.
    Neighbour,
    /// The agent commits flat out and for ever. A person signals it, and then cancels it.
    Runaway,
    /// A storm, in which somebody also damages the journal.
    Damage,
    /// No fault but one [`Obstacle`], on which the run must not hang.
    Obstacle,
    /// A storm over a run and its children.
    Children,
    /// A storm, in which somebody forks the run.
    Fork,
    /// A storm over a run that takes messages, and asks several things at once.
    Conversation,
    /// No run of the usual kind, but a schedule and its operators, in the night that the clocks change.
    Schedule,
    /// A storm over an agent that knows only its model and its tools.
    Gateway,
    /// A storm over a run with `durability.maxLag`.
    Lag,
    /// A storm, with upgrades from release 423e92d and rollbacks to it.
    Releases,
}

impl Theme {
    pub fn is_built(self) -> bool {
        self != Self::Releases || cfg!(feature = "released")
    }

    /// Several runs or many attempts take long to play, so the longest faults are left to other themes.
    fn is_crowded(self) -> bool {
        matches!(self, Self::Children | Self::Fork | Self::Conversation)
    }
}

#[derive(Debug)]
pub struct Settings {
    pub theme: Theme,
    pub storm: Duration,
    pub faults: Vec<Fault>,
    pub obstacle: Option<Obstacle>,
    /// The most time between two faults, and the most that one lasts, in milliseconds.
    pub gap: u64,
    pub longest: u64,
    pub mishaps: Vec<(Service, Mishap)>,
    /// In percent of requests, and of writes.
    pub mishap_chance: u64,
    pub after_write_chance: u64,
    /// The most, in milliseconds: of one way over the network, of a watch's delay, of a clock's error.
    pub latency: u64,
    pub watch_lag: u64,
    pub skew: u64,
    pub two_leaders: bool,
    pub encrypted: bool,
    /// Checkpoints and values are large enough for blobs.
    pub large: bool,
    /// The runtime takes a snapshot of its index whenever it writes a pack.
    pub snapshots: bool,
    /// The results of steps are long enough to be stored as changes to one another.
    pub long_results: bool,
    /// The agent exits with 0 whatever stops it.
    pub sloppy: bool,
    /// The agent asks for other amounts from its third attempt on.
    pub diverges: bool,
    /// The person answers nothing until the faults are over.
    pub away: bool,
    pub cron: Option<Cron>,
    pub script: Option<Script>,
    pub max_lag: Option<Duration>,
    pub spec: Value,
    pub program: Vec<Op>,
}

impl Settings {
    pub fn of(seed: u64) -> Self {
        Self::draw(&Dice::new(seed))
    }

    pub fn draw(dice: &Dice) -> Self {
        let theme = match dice.between(0, 99) {
            0..5 => Theme::Outages,
            5..8 => Theme::Neighbour,
            8..10 => Theme::Runaway,
            10..15 => Theme::Damage,
            15..23 => Theme::Obstacle,
            23..32 => Theme::Children,
            32..41 => Theme::Fork,
            41..46 => Theme::Conversation,
            46..50 => Theme::Schedule,
            50..60 => Theme::Gateway,
            60..69 => Theme::Lag,
            69..77 => Theme::Releases,
            _ => Theme::Storm,
        };
        let rough = !matches!(theme, Theme::Outages | Theme::Runaway | Theme::Obstacle);
        let obstacle = (theme == Theme::Obstacle).then(|| Obstacle::draw(dice));
        let share = dice.pick(&[20, 40, 70]);
        let mut faults: Vec<Fault> = Fault::VARIANTS.to_vec();
        faults.retain(|fault| match (theme, fault) {
            (Theme::Outages, Fault::OperatorCrash | Fault::ApiOutage | Fault::StoreOutage) => true,
            (Theme::Runaway, Fault::CutFromApi) => dice.percent(30),
            (Theme::Schedule, _) => Cron::FAULTS.contains(fault) && dice.percent(70),
            _ if !rough => false,
            // The source is deleted once it has been forked.
            (Theme::Fork, Fault::Deletion) => false,
            (_, Fault::JournalWiped | Fault::SlotCorrupted) => theme == Theme::Damage && dice.percent(70),
            // A new object knows of no earlier journal, so it could not tell that one is missing.
            (Theme::Damage, Fault::Deletion) => false,
            // These would hit the neighbour too.
            (Theme::Neighbour, Fault::OperatorCrash | Fault::OperatorPause | Fault::ApiOutage) => false,
            (_, Fault::Cancel) => dice.percent(12),
            _ => dice.percent(share),
        });
        let all = SERVICES.iter().flat_map(|service| service.mishaps().iter().map(|it| (*service, *it)));
        let large =
            rough && dice.percent(if matches!(theme, Theme::Children | Theme::Gateway) { 0 } else { 3 });
        let cron = (theme == Theme::Schedule).then(|| Cron::draw(dice));
        let mut settings = Self {
            theme,
            storm: Duration::from_secs(match theme {
                Theme::Runaway => 5,
                Theme::Obstacle => 180,
                Theme::Schedule => 4 * 3600,
                _ => dice.between(10, 50),
            }),
            faults,
            obstacle,
            gap: dice.pick(&[2_000, 5_000, 12_000]) * if cron.is_some() { 150 } else { 1 },
            longest: match theme {
                Theme::Schedule => dice.pick(&[900_000, 4_000_000]),
                _ if theme.is_crowded() => dice.pick(&[4_000, 20_000]),
                _ if rough => dice.pick(&[4_000, 20_000, 20_000, 60_000, 900_000]),
                _ => 40_000,
            },
            mishaps: all.filter(|_| rough && dice.percent(share)).collect(),
            mishap_chance: dice.pick(&[1, 4, 12]),
            after_write_chance: if rough { dice.pick(&[0, 2, 8]) } else { 0 },
            latency: if theme == Theme::Runaway { 120 } else { dice.pick(&[2, 10, 60]) },
            watch_lag: if rough { dice.pick(&[5, 500, 20_000]) } else { 50 },
            skew: if rough { dice.pick(&[0, 0, 0, 2_000, 2_000, 2_000, 20_000, 300_000]) } else { 0 },
            two_leaders: dice.percent(20),
            encrypted: dice.percent(10),
            large,
            snapshots: dice.percent(50),
            long_results: theme != Theme::Runaway && dice.percent(15),
            sloppy: dice.percent(40),
            diverges: dice.percent(15),
            away: obstacle.is_none() && !theme.is_crowded() && dice.percent(20),
            cron,
            script: None,
            max_lag: None,
            spec: if obstacle.is_some() {
                with_time_limits(dice, spec(dice, large))
            } else {
                spec(dice, large)
            },
            program: match obstacle {
                _ if theme == Theme::Runaway => vec![Op::Burst(u32::MAX)],
                // Enough slots for one pack to replace another.
                Some(Obstacle::Denied { verb: Verb::Delete, .. }) => {
                    [program::draw(dice, large), vec![Op::Burst(32)]].concat()
                }
                _ => program::draw(dice, large),
            },
        };
        // Enough slots for an early snapshot, from which later attempts resume.
        if settings.snapshots && rough && dice.percent(25) {
            settings.program.insert(0, Op::Burst(14));
        }
        match theme {
            Theme::Children => {
                settings.program.truncate(2);
                settings.add_children(dice);
            }
            Theme::Conversation => {
                settings.program.truncate(3);
                settings.add_messages(dice, dice.pick(&[3, 6, 20]));
                settings.insert(dice, Op::AskAll(3));
                settings.spec["waitFor"] = dice.pick(&["Any", "All", "All"]).into();
            }
            Theme::Fork => {
                settings.spec["runId"] = "orders".into();
                settings.program.truncate(6);
                settings.add_company(dice);
            }
            Theme::Gateway => {
                let script = Script::draw(dice);
                (settings.program, settings.spec["gateway"]) = (Script::program(dice), script.gateway());
                settings.script = Some(script);
            }
            Theme::Lag => settings.add_lag(dice),
            _ => {}
        }
        settings
    }

    fn insert(&mut self, dice: &Dice, op: Op) {
        self.program.insert(dice.between(0, self.program.len() as u64) as usize, op);
    }

    /// In half of the histories, children or messages.
    fn add_company(&mut self, dice: &Dice) {
        match dice.between(0, 3) {
            0 => self.add_children(dice),
            1 => self.add_messages(dice, 3),
            _ => {}
        }
    }

    fn add_lag(&mut self, dice: &Dice) {
        let millis = dice.pick(&[100, 1_000, 5_000]);
        self.max_lag = Some(Duration::from_millis(millis));
        self.spec["durability"] = json!({"maxLag": format!("{millis}ms")});
        self.program.truncate(6);
        for op in [Op::Burst(3), Op::Steps(2), Op::Checkpoint, Op::Spend(1)] {
            self.insert(dice, op);
        }
        if dice.percent(40) {
            self.add_company(dice);
        }
        // The agent exits while it is ahead of the store.
        self.program.extend(dice.percent(70).then_some(Op::Burst(3)));
    }

    fn add_children(&mut self, dice: &Dice) {
        let is_theme = self.theme == Theme::Children;
        let fan = Fan::draw(dice, dice.between(2, if is_theme { 5 } else { 2 }) as u32, 0);
        let fan = match dice.between(0, 9) {
            _ if !is_theme => fan,
            0..2 => Fan { until: Until::All, doomed: true, nesting: dice.between(0, 1) as u32, ..fan },
            2..6 => Fan { count: 2, nesting: dice.between(1, 2) as u32, ..fan },
            _ => fan,
        };
        self.insert(dice, Op::FanOut(fan));
        self.insert(dice, Op::Spend(1));
        self.spec["children"] = json!({"max": dice.pick(&[3, 20]), "maxDepth": dice.pick(&[1, 2, 2])});
        self.spec["budget"]["usage"] = json!({program::COUNTER: dice.pick(&[50, 1000, 1000])});
        self.spec["linger"] = dice.percent(25).then_some("8s").into();
        if is_theme && dice.percent(35) {
            self.spec["concurrency"] = json!({"key": "shared", "limit": dice.between(1, 2)});
        }
    }

    fn add_messages(&mut self, dice: &Dice, count: u64) {
        self.insert(dice, Op::Receive { first: 1, last: 2 });
        self.program.extend([Op::Checkpoint, Op::Receive { first: 3, last: count }]);
        self.spec["linger"] = dice.pick(&[None, None, Some("2s"), Some("20s"), Some("20s")]).into();
    }

    /// How long after its `begin` a payment that is to be probed for may still arrive.
    pub const PAYMENT_VALID_FOR: Duration = Duration::from_secs(3);

    /// With the margin for clocks that the manual asks for.
    pub fn effect_timeout(&self) -> Duration {
        Self::PAYMENT_VALID_FOR + Duration::from_millis(2 * self.skew + 2)
    }
}

fn spec(dice: &Dice, large: bool) -> Value {
    json!({
        "template": {"spec": {"containers": [{"name": "agent", "image": "agent"}]}},
        "runId": dice.percent(60).then_some("orders"),
        "input": dice.percent(30).then_some("an input"),
        "leaseDuration": dice.pick(&["3s", "6s", "15s"]),
        "startTimeout": dice.pick(&["20s", "10m"]),
        "backoff": {"initial": "1s", "max": "8s"},
        "budget": {"failures": dice.pick(&[0, 1, 6]), "disruptions": dice.pick(&[1, 20])},
        "retention": {
            "onDelete": dice.pick(&["Retain", "Delete"]),
            "keepCheckpoints": (large || dice.percent(30)).then(|| dice.between(1, 2)),
        },
    })
}

fn with_time_limits(dice: &Dice, mut spec: Value) -> Value {
    spec["startTimeout"] = dice.pick(&["20s", "45s"]).into();
    spec["progressTimeout"] = dice.percent(30).then_some("30s").into();
    spec["budget"]["activeTime"] = dice.percent(30).then_some("60s").into();
    spec["budget"]["deadline"] = dice.pick(&[None, Some("25s"), Some("100s")]).into();
    spec
}
