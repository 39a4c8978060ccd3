mod crashes;
mod endings;
mod operator;
mod ownership;
mod starting;
mod world;
