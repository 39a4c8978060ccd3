mod bodies;
mod calls;
mod interruptions;
mod resending;
mod steps;
mod verbs;
