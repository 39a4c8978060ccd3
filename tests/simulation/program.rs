//! What an agent is to do, and the data that it saves. Each piece of data names the pod that made
//! it, so the slots alone tell what a later attempt must be given.

use std::sync::LazyLock;

use agentrun::journal::{EffectKind, Until};

use crate::dice::Dice;

/// Just over what a slot holds inline.
const LARGE: usize = 520 << 10;
pub const SIGNAL: &str = "go";
/// A signal that nobody sends.
pub const NEVER: &str = "never";
/// The key of the queue of messages.
pub const CHAT: &str = "chat";
/// The counter that a budget limits, and what one step of [`Op::Spend`] adds to it.
pub const COUNTER: &str = "tokens";
pub const COST: f64 = 10.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Op {
    /// This many plain steps at once.
    Steps(u32),
    /// This many, one after another and with no time between them.
    Burst(u32),
    Checkpoint,
    Values,
    Pay(EffectKind),
    /// Pays only if a person approves.
    AskAndPay(EffectKind),
    AwaitSignal,
    Sleep {
        seconds: u64,
    },
    /// Ends the attempt with this class, the first time that any agent gets here.
    FailOnce(&'static str),
    /// This many steps that report usage, one after another.
    Spend(u32),
    /// Spawns children, waits for them, and uses each result in a step.
    FanOut(Fan),
    /// Goes on until the run is cancelled or deleted.
    Endless,
    /// Handles each of these messages in a step.
    Receive {
        first: u64,
        last: u64,
    },
    /// Asks for this many approvals at once.
    AskAll(u32),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Fan {
    pub count: u32,
    pub limit: Option<u32>,
    pub until: Until,
    /// How many more levels the first two children try to spawn.
    pub nesting: u32,
    /// No child ends by itself, and the owner cancels or deletes the parent.
    pub doomed: bool,
}

impl Fan {
    pub fn draw(dice: &Dice, count: u32, nesting: u32) -> Self {
        let until =
            dice.pick(&[Until::All, Until::All, Until::First, Until::Race, Until::Race, Until::Cancelled]);
        Self { count, limit: dice.pick(&[None, Some(1), Some(2)]), until, nesting, doomed: false }
    }

    /// The program of the child with this number.
    pub fn program(self, dice: &Dice, number: u32) -> Vec<Op> {
        let is_endless =
            self.doomed || self.until == Until::Cancelled || (self.until == Until::Race && number > 0);
        let mut program = match dice.between(0, 9) {
            _ if is_endless => vec![],
            0..2 => vec![Op::FailOnce(dice.pick(&["permanent", "final", "final"]))],
            2..5 => vec![Op::Pay(EffectKind::Once)],
            _ => vec![Op::Spend(dice.between(1, 3) as u32)],
        };
        if number < 2 && self.nesting > 0 {
            program.push(Op::FanOut(Self { doomed: self.doomed, ..Self::draw(dice, 2, self.nesting - 1) }));
        }
        program.extend(is_endless.then_some(Op::Endless));
        program
    }
}

/// A program has at most one.
pub fn fan_of(program: &[Op]) -> Option<Fan> {
    program.iter().find_map(|op| if let Op::FanOut(fan) = op { Some(*fan) } else { None })
}

/// How many messages a program takes.
pub fn messages_of(program: &[Op]) -> u64 {
    program
        .iter()
        .map(|op| if let Op::Receive { last, .. } = op { *last } else { 0 })
        .max()
        .unwrap_or_default()
}

pub fn draw(dice: &Dice, large: bool) -> Vec<Op> {
    let kind = || dice.pick(&[EffectKind::Idempotent, EffectKind::Reconcile, EffectKind::Once]);
    let op = |_| match dice.between(0, 99) {
        0..22 => Op::Steps(dice.between(1, 3) as u32),
        22..24 => Op::Burst(dice.between(10, 30) as u32),
        24..44 => Op::Checkpoint,
        44..54 => Op::Values,
        54..80 => Op::Pay(kind()),
        80..88 => Op::AskAndPay(kind()),
        88..91 => Op::AwaitSignal,
        91..96 => Op::Sleep { seconds: dice.pick(&[2, 12]) },
        _ => Op::FailOnce(dice.pick(&["transient", "rateLimited", "permanent", "final"])),
    };
    let mut program: Vec<Op> = (0..dice.between(5, 12)).map(op).collect();
    if large {
        program.insert(1, Op::Checkpoint);
        program.insert(4, Op::Checkpoint);
        program.push(Op::Checkpoint);
    }
    program
}

pub fn payment_key(op: usize) -> String {
    format!("pay/{op}")
}

pub fn approval_key(op: usize) -> String {
    format!("approve/{op}")
}

/// Operations share these keys, and so overwrite and delete each other's values.
pub fn value_key(op: usize) -> String {
    format!("value-{}", op % 3)
}

/// A long one has its own part between two that others have too.
pub fn result(key: &str, pod: &str, long: bool) -> String {
    static COMMON: LazyLock<String> = LazyLock::new(|| (0..600).map(|line| format!("{line};")).collect());
    let common = if long { COMMON.as_str() } else { "" };
    format!("{common}{key} by {pod}{common}")
}

/// A small one begins as those before it do, and is stored as a change to them.
pub fn state(op: usize, pod: &str, large: bool) -> String {
    let own = format!("{op} by {pod};");
    if large { own.repeat(LARGE / own.len() + 1) } else { "the story so far, ".repeat(10 + op) + &own }
}
