mod commits;
mod cost;
mod damage;
mod fencing;
mod housekeeping;
mod purge;
mod values;
