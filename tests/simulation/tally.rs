//! What happened, counted, so that a batch in which little happens cannot pass.

use std::fmt;

use strum::{EnumCount, VariantArray};

use crate::settings::Theme;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Service {
    Store,
    Api,
    /// As its agent calls it.
    Runtime,
    Provider,
}

/// What can go wrong with one request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, VariantArray, EnumCount)]
pub enum Mishap {
    LostRequest,
    LostReply,
    /// It is carried out after its sender has given up.
    LateRequest,
    LateReply,
    /// It is carried out now, and again later.
    Repeated,
    Conflict409,
    Unavailable503,
}

impl Service {
    /// A provider that is sent a payment twice by the network is beyond any caller's help.
    pub fn mishaps(self) -> &'static [Mishap] {
        match self {
            Self::Store | Self::Api => Mishap::VARIANTS,
            Self::Runtime => &Mishap::VARIANTS[..5],
            Self::Provider => &Mishap::VARIANTS[..4],
        }
    }
}

pub const SERVICES: [Service; 4] = [Service::Store, Service::Api, Service::Runtime, Service::Provider];

#[derive(Clone, Copy, Debug, PartialEq, Eq, VariantArray, EnumCount)]
pub enum Fault {
    OperatorCrash,
    RuntimeCrash,
    AgentCrash,
    PowerCut,
    OperatorPause,
    NodePause,
    AgentPause,
    ClockJump,
    CutFromApi,
    CutFromStore,
    CutFromBoth,
    ApiOutage,
    StoreOutage,
    SecondLeader,
    PodDeleted,
    PodForcedOut,
    Suspension,
    Deletion,
    Rewind,
    Cancel,
    EarlySignal,
    StrayDecision,
    JournalWiped,
    SlotCorrupted,
}

/// Those of one theme are next to each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, VariantArray, EnumCount)]
pub enum Event {
    FaultAfterWrite,
    StaleRun,
    StalePods,
    StaleLease,
    StaleDecisions,
    PassesAtOnce,
    Takeover,
    Adoption,
    FencedWrite,
    FencedCall,
    OperatorLostSlot,
    OwnWriteFound,
    RestartWithinAttempt,
    RuntimeHalted,
    SharedSlot,
    StepReplayed,
    ResumedFromCheckpoint,
    ValueRead,
    IdempotentPaid,
    ReconcilePaid,
    OncePaid,
    PaymentDeduplicated,
    Probed,
    UnknownEffect,
    DivergedEffect,
    Slept,
    Approved,
    Rejected,
    Signalled,
    MarkedApplied,
    MarkedNotApplied,
    Retried,
    Rewound,
    DecisionRefused,
    PackWritten,
    PackRead,
    SnapshotRead,
    FetchedBehindSnapshot,
    ResultShared,
    BlobPruned,
    Suspended,
    DeletedAndRetained,
    DeletedAndPurged,
    Recreated,
    RestWatched,
    OutagesAlone,
    ObstacleTimedOut,
    DeadlineInOutage,
    DeletionDenied,
    NeighbourFinished,
    RunawayCancelled,
    DamageEscalated,
    ChildSpawned,
    GrandchildSpawned,
    ChildExisted,
    ChildCreatedAgain,
    HeldByGroupLimit,
    JoinedAll,
    JoinedFirst,
    JoinedRace,
    JoinedCancelled,
    ChildFailed,
    ChildEscalated,
    CancelledWithParent,
    DeletedWithParent,
    StoppedAtMax,
    StoppedAtMaxDepth,
    StoppedAtBudget,
    QueuedBehindKin,
    Forked,
    ForkWaitedForSource,
    ForkKeptPayment,
    ForkRepeatedEffect,
    ForkInheritedDoubt,
    ForkKeptChild,
    ForkOutlivedSource,
    MessageWokeRun,
    MessageTakenLingering,
    MessagesQueuedUp,
    MessageGivenAgain,
    HeldForAll,
    TickRun,
    TickMissed,
    TickForbidden,
    TickReplaced,
    TickRunExisted,
    SummerTimeBegan,
    SummerTimeEnded,
    ModelAnswered,
    ModelFailed,
    KeysMounted,
    ModelQuotedKey,
    StreamCut,
    HungUpOnModel,
    AnswerReplayed,
    TurnsSpliced,
    ToolReleasedAgain,
    ToolInDoubt,
    ToolApproved,
    RejectionTold,
    ConversationRewound,
    ConversationEnded,
    AcknowledgedAhead,
    HeldToMaxLag,
    FlushedFirst,
    SuffixLost,
    FlushedAfterExit,
    Upgraded,
    RolledBack,
    PodOutlivedUpgrade,
    PodOutlivedRollback,
    ResumedAfterUpgrade,
    ResumedAfterRollback,
    Succeeded,
    Failed,
    Cancelled,
}

impl Event {
    /// Where to look for it.
    fn theme(self) -> Theme {
        let groups = [
            (Self::OutagesAlone..=Self::OutagesAlone, Theme::Outages),
            (Self::ObstacleTimedOut..=Self::DeletionDenied, Theme::Obstacle),
            (Self::NeighbourFinished..=Self::NeighbourFinished, Theme::Neighbour),
            (Self::RunawayCancelled..=Self::RunawayCancelled, Theme::Runaway),
            (Self::DamageEscalated..=Self::DamageEscalated, Theme::Damage),
            (Self::ChildSpawned..=Self::QueuedBehindKin, Theme::Children),
            (Self::Forked..=Self::ForkOutlivedSource, Theme::Fork),
            (Self::MessageWokeRun..=Self::HeldForAll, Theme::Conversation),
            (Self::TickRun..=Self::SummerTimeEnded, Theme::Schedule),
            (Self::ModelAnswered..=Self::ConversationEnded, Theme::Gateway),
            (Self::AcknowledgedAhead..=Self::FlushedAfterExit, Theme::Lag),
            (Self::Upgraded..=Self::ResumedAfterRollback, Theme::Releases),
        ];
        groups.into_iter().find(|(events, _)| events.contains(&self)).map_or(Theme::Storm, |(_, theme)| theme)
    }
}

impl Fault {
    fn theme(self) -> Theme {
        if matches!(self, Self::JournalWiped | Self::SlotCorrupted) { Theme::Damage } else { Theme::Storm }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Tally {
    pub mishaps: [[u64; Mishap::COUNT]; SERVICES.len()],
    pub faults: [u64; Fault::COUNT],
    pub events: [u64; Event::COUNT],
}

impl Default for Tally {
    fn default() -> Self {
        Self { mishaps: Default::default(), faults: [0; _], events: [0; _] }
    }
}

impl Tally {
    pub fn add(&mut self, other: &Self) {
        let add = |to: &mut [u64], from: &[u64]| to.iter_mut().zip(from).for_each(|(to, from)| *to += from);
        add(self.mishaps.as_flattened_mut(), other.mishaps.as_flattened());
        add(&mut self.faults, &other.faults);
        add(&mut self.events, &other.events);
    }

    fn rows(&self) -> impl Iterator<Item = ((String, Theme), u64)> {
        let mishaps = SERVICES.into_iter().flat_map(move |service| {
            let counts = service.mishaps().iter().zip(self.mishaps[service as usize]);
            counts.map(move |(mishap, count)| ((format!("{service:?}{mishap:?}"), Theme::Storm), count))
        });
        let faults =
            Fault::VARIANTS.iter().map(|fault| (format!("{fault:?}"), fault.theme())).zip(self.faults);
        let events =
            Event::VARIANTS.iter().map(|event| (format!("{event:?}"), event.theme())).zip(self.events);
        mishaps.chain(faults).chain(events).filter(|((_, theme), _)| theme.is_built())
    }

    /// What has not occurred, each with a theme that has it.
    pub fn never(&self) -> Vec<(String, Theme)> {
        self.rows().filter(|(_, count)| *count == 0).map(|(name, _)| name).collect()
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.rows().enumerate().try_for_each(|(index, ((name, _), count))| {
            write!(f, "{count:>9} {name:<24}{}", if index % 3 == 2 { "\n" } else { "" })
        })
    }
}
