mod bodies;
mod calls;
mod interruptions;
mod output;
mod pages;
mod resending;
mod steps;
mod verbs;
